package plan

import (
	"parley.example/parley/adapters"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// pass places the groups one by one, each where it ends soonest, in any gap
// that is left.
type pass struct {
	*problem
	strategy
	views  []adapters.View // forked when first changed
	forked []bool
	quota  quota
	placed []Placement
}

// schedule returns the plan that a strategy gives, or nil if it gets stuck.
func (p *problem) schedule(s strategy) *Plan {
	ps := p.newPass(s)
	for k, g := range s.order {
		if p.abandoned() {
			return nil
		}
		group := p.free[g]
		if len(group) == 1 && !ps.placeTask(group[0], k == len(s.order)-1) || len(group) > 1 && !ps.placeGroup(group) {
			if p.stuck == nil {
				p.stuck = group
			}
			return nil
		}
	}
	return ps.result()
}

func (p *problem) newPass(s strategy) *pass {
	ps := &pass{
		problem: p, strategy: s,
		views: make([]adapters.View, len(p.Sites)), forked: make([]bool, len(p.Sites)),
		quota:  p.quota.clone(),
		placed: make([]Placement, len(p.tasks)),
	}
	for i, site := range p.Sites {
		ps.views[i] = site.View
	}
	for i, kept := range p.Fixed {
		if kept != nil {
			ps.placed[i] = *kept
		}
	}
	return ps
}

func (ps *pass) result() *Plan {
	p := ps.problem
	plan := &Plan{Placements: ps.placed, Start: slottable.Never, Late: -1, order: ps.order}
	for i, placed := range ps.placed {
		plan.Start, plan.End = min(plan.Start, placed.Start), max(plan.End, placed.End)
		plan.starts += placed.Start - p.Now
		if overrun := p.tasks[i].Lateness(placed.Span); overrun > plan.overrun && placed.End > p.Now {
			plan.Late, plan.overrun = i, overrun
		}
	}
	return plan
}

func (ps *pass) allows(task int, o option) bool {
	return ps.quota.allows(task, o.site) && (ps.site == nil || ps.site(task) == o.site || ps.site(task) == anySite)
}

// lastEnd returns the latest time at which a task may end.
func (ps *pass) lastEnd(task int) int64 {
	if ps.strict {
		return min(horizon, ps.tasks[task].Deadline)
	}
	return horizon
}

// ready returns when a task's window and its predecessors let it start at a site.
func (ps *pass) ready(task, site int) int64 {
	t := &ps.tasks[task]
	ready := max(ps.Now, t.NotBefore)
	ps.meter.follow(len(t.After))
	for _, e := range t.After {
		from := &ps.placed[e.From]
		ready = max(ready, from.End+ps.lag(e, from.Site, site))
	}
	return ready
}

// placeTask places a task that starts with no other. The last need not be
// entered in the views, which spares most small requests a fork.
func (ps *pass) placeTask(task int, last bool) bool {
	t := &ps.tasks[task]
	site, best, bestTolled := -1, slottable.Span{}, slottable.Span{}
	for _, o := range ps.options[task] {
		if !ps.allows(task, o) {
			continue
		}
		ready, tolled := ps.ready(task, o.site), o.length+ps.toll(o)
		if site >= 0 && !ps.sooner(t, slottable.Span{Start: ready, End: ready + tolled}, bestTolled) {
			continue
		}
		start := ps.earliest(ps.views[o.site], task, o, ready)
		if span := (slottable.Span{Start: start, End: start + tolled}); start+o.length <= ps.lastEnd(task) && (site < 0 || ps.sooner(t, span, bestTolled)) {
			site = o.site
			best = slottable.Span{Start: start, End: start + o.length}
			bestTolled = span
		}
	}
	if site < 0 {
		return false
	}
	claim, fits := ps.pick(ps.views[site], task, site, best)
	ps.placed[task] = Placement{site, claim}
	if fits && !last {
		ps.take(task)
	}
	return fits
}

// sooner reports whether a task is better off in one span than in another: it
// starts on time, or else ends first, or else starts first.
func (s *strategy) sooner(t *workflow.Task, a, b slottable.Span) bool {
	if t.StartBy > 0 && (a.Start <= t.StartBy) != (b.Start <= t.StartBy) {
		return a.Start <= t.StartBy
	}
	return a.End < b.End || a.End == b.End && a.Start < b.Start && !s.listed
}

// take enters a task's placement in the views.
func (ps *pass) take(task int) {
	placed := &ps.placed[task]
	ps.edit(placed.Site).Occupy(placed.Claim)
	for sibling := range ps.siblings(placed.Site) {
		ps.edit(sibling).Occupy(placed.AtSibling())
	}
	ps.quota.move(task, placed.Site, +1)
}

func (ps *pass) giveBack(task int) {
	placed := &ps.placed[task]
	ps.edit(placed.Site).Release(placed.Claim)
	for sibling := range ps.siblings(placed.Site) {
		ps.edit(sibling).Release(placed.AtSibling())
	}
	ps.quota.move(task, placed.Site, -1)
}

func (ps *pass) edit(site int) adapters.View {
	if !ps.forked[site] {
		ps.views[site], ps.forked[site] = ps.views[site].Fork(), true
	}
	return ps.views[site]
}
