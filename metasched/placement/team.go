package placement

import (
	"cmp"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// teamView narrows a team's view to what a workflow can use. A team's machines share
// neither memory nor files, so a program gets one machine, and so do all the programs
// that pass files to each other.
func (p *Placer) teamView(team *sites.Snapshot, w *workflow.Workflow) adapters.View {
	if !slices.ContainsFunc(w.Tasks, func(t workflow.Task) bool { return t.Program != nil }) {
		return team.View
	}
	narrowed := *team
	narrowed.View = singleNodeView{team.View.Fork()}
	if !slices.ContainsFunc(w.Tasks, readsSharedFolder) {
		return narrowed.View
	}
	home := p.priorMachine(team)
	if home == "" {
		home = firstFreeMachine(&narrowed, w, p.Now)
	}
	narrowed.TakeOut(func(n adapters.Node) bool { return home != "" && n.Name != home })
	return narrowed.View
}

// priorMachine returns the machine that has a live agreement's files or else, while it is up, the one that is to have them.
func (p *Placer) priorMachine(team *sites.Snapshot) string {
	if p.Prior == nil {
		return ""
	}
	home := ""
	for _, task := range p.Prior.Tasks {
		isUp := func(n adapters.Node) bool { return n.Name == task.Host() && !n.Down }
		switch {
		case task.Site != team.Name:
		case task.Phase == api.Succeeded && task.Runs:
			return task.Last.Host
		case slices.ContainsFunc(team.Hosts, isUp):
			home = task.Host()
		}
	}
	return home
}

// firstFreeMachine returns the machine that is first free for all of a workflow, or else for its longest task.
func firstFreeMachine(team *sites.Snapshot, w *workflow.Workflow, now int64) string {
	var total, longest int64
	demand, from := adapters.Demand{Nodes: 1}, slottable.Never
	for i := range w.Tasks {
		task := &w.Tasks[i]
		length := task.Length(team.Name, team.Speed)
		if length == 0 {
			continue
		}
		total += length + team.StartDelay
		longest = max(longest, length+team.StartDelay)
		from = min(from, max(now, task.NotBefore))
		demand.Cores = max(demand.Cores, task.Demand.Cores, task.Demand.CoresPerNode)
		demand.Memory = max(demand.Memory, task.Demand.Memory, task.Demand.MemoryPerNode)
	}
	for _, length := range []int64{total, longest} {
		if length == 0 || team.View.Admit(&demand, length) != nil {
			continue
		}
		start := team.View.Earliest(&demand, from, length)
		if start >= adapters.Idle {
			continue
		}
		if claim, fits := team.View.Pick(&demand, slottable.Span{Start: start, End: start + length}); fits {
			return claim.Host()
		}
	}
	return ""
}

// singleNodeView is a view in which a demand that names no number of nodes gets one node.
type singleNodeView struct{ adapters.View }

func onOneNode(d *adapters.Demand) *adapters.Demand {
	one := *d
	one.Nodes = cmp.Or(one.Nodes, 1)
	return &one
}

func (v singleNodeView) Admit(d *adapters.Demand, length int64) error {
	return v.View.Admit(onOneNode(d), length)
}

func (v singleNodeView) Earliest(d *adapters.Demand, from, length int64) int64 {
	return v.View.Earliest(onOneNode(d), from, length)
}

func (v singleNodeView) Pick(d *adapters.Demand, span slottable.Span) (adapters.Claim, bool) {
	return v.View.Pick(onOneNode(d), span)
}

func (v singleNodeView) Fork() adapters.View { return singleNodeView{v.View.Fork()} }
