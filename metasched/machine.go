package metasched

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// limit narrows a view to what the order may use. Volunteers' machines share neither
// memory nor files, so a program gets one machine, and so do all that pass files to each other.
func (o *order) limit(s *site, view adapters.View, w *workflow.Workflow, now int64) adapters.View {
	if !s.Volunteers || view == nil || !slices.ContainsFunc(w.Tasks, func(t workflow.Task) bool { return t.Program != nil }) {
		return s.limit(view, o.Record.Owner, now)
	}
	view = s.limit(unsplit{view}, o.Record.Owner, now)
	if !slices.ContainsFunc(w.Tasks, readsShared) {
		return view
	}
	home := o.prior.machineAt(s)
	if home == "" {
		home = s.machineFor(view, w, now)
	}
	return s.without(view, func(n adapters.Node) bool { return home != "" && n.Name != home })
}

// readsShared reports whether a task may read what an earlier one has left in the shared folder.
func readsShared(t workflow.Task) bool {
	p := t.Program
	return p != nil && len(t.After) > 0 && (strings.HasPrefix(p.Directory, "..") ||
		slices.ContainsFunc(p.Arguments, func(a string) bool { return strings.Contains(a, "PARLEY_SHARED") }) ||
		slices.ContainsFunc(p.Staging, func(t agreement.Transfer) bool {
			path, err := workspace.FilePath(t.Source)
			return err == nil && path != "" && !filepath.IsAbs(path)
		}))
}

// machineAt returns the machine that has the agreement's files or else, while it is up, the one that is to have them.
func (pr *prior) machineAt(s *site) (home string) {
	if pr == nil {
		return ""
	}
	for _, t := range pr.tasks {
		switch {
		case t.Site != s.Name:
		case t.Phase == api.Succeeded && t.Runs:
			return t.Last.Host
		case slices.ContainsFunc(s.volunteers(), func(n adapters.Node) bool { return n.Name == t.Host() && !n.Down }):
			home = t.Host()
		}
	}
	return home
}

// machineFor returns the machine that is first free for all of a workflow, or else for its longest task.
func (s *site) machineFor(view adapters.View, w *workflow.Workflow, now int64) string {
	var total, longest int64
	d, from := adapters.Demand{Nodes: 1}, slottable.Never
	for i := range w.Tasks {
		t := &w.Tasks[i]
		if length := t.Length(s.Name, s.Speed); length > 0 {
			length += s.timing().StartDelay
			total, longest, from = total+length, max(longest, length), min(from, max(now, t.NotBefore))
			d.Cores, d.Memory = max(d.Cores, t.Demand.Cores, t.Demand.CoresPerNode), max(d.Memory, t.Demand.Memory, t.Demand.MemoryPerNode)
		}
	}
	for _, length := range []int64{total, longest} {
		if length == 0 || view.Admit(&d, length) != nil {
			continue
		} else if start := view.Earliest(&d, from, length); start < adapters.Idle {
			if claim, ok := view.Pick(&d, slottable.Span{Start: start, End: start + length}); ok {
				return claim.Host()
			}
		}
	}
	return ""
}

// unsplit is a view in which a demand that names no number of nodes gets one.
type unsplit struct{ adapters.View }

func whole(d *adapters.Demand) *adapters.Demand {
	one := *d
	one.Nodes = cmp.Or(one.Nodes, 1)
	return &one
}

func (v unsplit) Admit(d *adapters.Demand, length int64) error { return v.View.Admit(whole(d), length) }

func (v unsplit) Earliest(d *adapters.Demand, from, length int64) int64 {
	return v.View.Earliest(whole(d), from, length)
}

func (v unsplit) Pick(d *adapters.Demand, span slottable.Span) (adapters.Claim, bool) {
	return v.View.Pick(whole(d), span)
}

func (v unsplit) Fork() adapters.View { return unsplit{v.View.Fork()} }
