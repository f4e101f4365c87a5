package plan

import (
	"slices"

	"parley.example/parley/metasched/workflow"
)

// PullForward moves tasks that are booked already to earlier places, one group at
// a time, and returns nil if none can move. Current has every task's place, and
// the views count them all. Those in the request's Fixed stay, and none starts or
// ends later than it did.
func PullForward(r Request, current []Placement) *Plan {
	p, err := newProblem(uncapped(r))
	if err != nil {
		return nil
	}
	starts := make([]int64, len(p.groups))
	for g, group := range p.groups {
		starts[g] = current[group[0]].Start
	}
	order := ascending(starts)
	pl := puller{pass: p.newPass(strategy{order: order}), successors: make([][]successor, len(p.tasks))}
	copy(pl.placed, current)
	for i, t := range p.tasks {
		if p.kept(i) == nil {
			pl.quota.move(i, current[i].Site, +1)
		}
		for _, e := range t.After {
			pl.successors[e.From] = append(pl.successors[e.From], successor{i, e})
		}
	}
	moved := false
	for _, g := range order {
		if group := p.groups[g]; len(p.free[g]) == len(group) {
			// The best place may be at a site from which the data would arrive too late.
			moved = pl.pull(group, nil) || pl.pull(group, func(task int) int { return current[task].Site }) || moved
		}
	}
	if !moved {
		return nil
	}
	return pl.result()
}

type successor struct {
	task int
	edge workflow.Edge
}

type puller struct {
	*pass
	successors [][]successor
}

// pull places a group again, and keeps the result only if it is a gain.
func (pl puller) pull(group []int, site func(task int) int) bool {
	was := make([]Placement, len(group))
	for k, i := range group {
		was[k] = pl.placed[i]
		pl.giveBack(i)
	}
	pl.site = site
	placed := len(group) == 1 && pl.placeTask(group[0], false) || len(group) > 1 && pl.placeGroup(group)
	gains := placed
	for k, i := range group {
		gains = gains && pl.gains(i, was[k])
	}
	for k, i := range group {
		if gains {
			break
		}
		if placed {
			pl.giveBack(i)
		}
		pl.placed[i] = was[k]
		pl.take(i)
	}
	return gains
}

func (pl puller) gains(task int, was Placement) bool {
	now := pl.placed[task]
	least := max(1, pl.Sites[was.Site].MinGain, pl.Sites[now.Site].MinGain)
	return now.Start <= was.Start && was.End-now.End >= least &&
		!slices.ContainsFunc(pl.successors[task], func(s successor) bool {
			next := pl.placed[s.task]
			return now.End+pl.lag(s.edge, now.Site, next.Site) > next.Start
		})
}
