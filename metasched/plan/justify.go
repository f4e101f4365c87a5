package plan

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/slottable"
)

// justify packs a plan's tasks against its end, last first, and returns the groups
// in the order in which they then start. Placed in that order they close up gaps
// (Valls, Ballestín and Quintanilla, 2005).
//
// Views only search forward, so it packs the mirror image of the workflow, at a
// time when the sites are idle.
func (p *problem) justify(plan *Plan) []int {
	views := make([]adapters.View, len(p.Sites))
	ready := slices.Repeat([]int64{adapters.Idle}, len(p.tasks))
	keys := make([]int64, len(p.groups))
	for _, g := range slices.Backward(p.orderBy(plan, func(placed *Placement) int64 { return placed.End })) {
		for _, i := range p.groups[g] {
			o := option{plan.site(i), plan.Placements[i].Length()}
			start := ready[i]
			if p.kept(i) == nil {
				if views[o.site] == nil {
					views[o.site] = p.Sites[o.site].View.Fork()
				}
				if at := p.earliest(views[o.site], i, o, start); at != slottable.Never {
					start = at
					claim, _ := p.pick(views[o.site], i, o.site, slottable.Span{Start: at, End: at + o.length})
					views[o.site].Occupy(claim)
				}
			}
			keys[g] = min(keys[g], -(start + o.length))
			p.meter.follow(len(p.tasks[i].After))
			for _, e := range p.tasks[i].After {
				ready[e.From] = max(ready[e.From], start+o.length+p.lag(e, plan.site(e.From), o.site))
			}
		}
	}
	return p.sequence(keys)
}

// orderBy orders the groups by a time in a plan.
func (p *problem) orderBy(plan *Plan, time func(*Placement) int64) []int {
	keys := make([]int64, len(p.groups))
	for g, group := range p.groups {
		keys[g] = time(&plan.Placements[group[0]])
	}
	return p.sequence(keys)
}

// sequence orders the groups by their keys, which it first raises so that none
// comes before one that it waits for.
func (p *problem) sequence(keys []int64) []int {
	raised := make([]int64, len(p.tasks))
	for g, group := range p.groups {
		for _, i := range group {
			p.meter.follow(len(p.tasks[i].After) + stepsPerResource) // and the sort
			for _, e := range p.tasks[i].After {
				keys[g] = max(keys[g], raised[e.From])
			}
		}
		for _, i := range group {
			raised[i] = keys[g]
		}
	}
	return ascending(keys)
}
