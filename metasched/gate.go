package metasched

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

// waiters has an empty value under "OTHER/ID" for each agreement that waits for
// another to end.
const waiters = "waiters"

// unknownEnd is how many seconds are allowed for an agreement whose end is not known.
const unknownEnd = 60

// gateEnds returns when each agreement that a workflow waits for is expected to end.
func (p *Provider) gateEnds(w *workflow.Workflow, of *negotiation.Record) (map[string]int64, error) {
	var ends map[string]int64
	for _, t := range w.Tasks {
		for _, gate := range t.Gates {
			if _, known := ends[gate.Agreement]; known {
				continue
			}
			other, err := negotiation.ReadRecord(p.config.Store, gate.Agreement)
			if agreement.CodeOf(err) == agreement.NotFound || err == nil && (other.Owner != of.Owner || other.ID == of.ID) {
				return nil, agreement.Invalid.In(t.Place(), "you have no other agreement %.60q for it to wait for", gate.Agreement)
			} else if err != nil {
				return nil, err
			}
			if ends == nil {
				ends = map[string]int64{}
			}
			if ends[other.ID], err = p.expectedEnd(other); err != nil {
				return nil, err
			}
		}
	}
	return ends, nil
}

func (p *Provider) expectedEnd(r *negotiation.Record) (int64, error) {
	if r.State.Final() {
		return 0, nil
	}
	all, err := readTasks(p.config.Store, r.ID)
	end := r.Expires
	if len(all) > 0 {
		end = slices.MaxFunc(all, func(a, b *task) int { return cmp.Compare(a.End, b.End) }).End
	}
	if end <= p.now() {
		end = p.now() + unknownEnd
	}
	return end, err
}

// afterGates keeps each task of a request from starting before the agreements
// that it waits for are expected to end.
func afterGates(r plan.Request, ends map[string]int64) plan.Request {
	if len(ends) == 0 {
		return r
	}
	w := *r.Workflow
	w.Tasks, r.Workflow = slices.Clone(w.Tasks), &w
	for i := range w.Tasks {
		for _, gate := range w.Tasks[i].Gates {
			w.Tasks[i].NotBefore = max(w.Tasks[i].NotBefore, ends[gate.Agreement])
		}
	}
	return r
}

// checkGates opens a task's gates whose agreements have ended as it asked, and
// skips the task if one has ended otherwise.
func (a *live) checkGates(i int) error {
	t := a.tasks[i]
	for _, gate := range slices.Clone(t.Gates) {
		other, err := negotiation.ReadRecord(a.config.Store, gate.Agreement)
		if agreement.CodeOf(err) == agreement.NotFound {
			a.finish(i, api.Skipped, fmt.Sprintf("how the agreement %s ended is no longer kept", gate.Agreement))
			return nil
		} else if err != nil {
			return err
		}
		if !other.State.Final() {
			continue
		}
		theirs, err := readTasks(a.config.Store, other.ID)
		if err != nil {
			return err
		}
		skipped := len(theirs) > 0 && !slices.ContainsFunc(theirs, func(t *task) bool { return t.Phase != api.Skipped })
		if failed := other.State != api.Complete || other.Problem != "" || skipped; failed != gate.OnFailure {
			outcome := map[bool]string{true: "failed", false: "succeeded"}[failed]
			a.finish(i, api.Skipped, fmt.Sprintf("the agreement %s %s", other.ID, outcome))
			return nil
		}
		t.Gates = slices.DeleteFunc(slices.Clone(t.Gates), func(g agreement.Gate) bool { return g == gate })
		a.touched[i], a.early = true, true
	}
	return nil
}

// openGates has the agreements that wait for this one, which is ending, look at it.
func (a *live) openGates() error {
	for entry, err := range store.All(a.config.Store, waiters, store.Range{Prefix: a.record.ID + "/"}) {
		if err != nil {
			return err
		}
		_, id, _ := strings.Cut(entry.Key, "/")
		a.change.Writes.Delete(waiters, entry.Key)
		a.change.Merge(&negotiation.Change{After: func(context.Context) { a.nudge(id) }})
	}
	return nil
}
