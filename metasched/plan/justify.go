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
func (p *problem) justify(d *draft) []int {
	views := make([]adapters.View, len(p.Sites))
	ready := slices.Repeat([]int64{adapters.Idle}, len(p.tasks))
	keys := make([]int64, len(p.groups))
	for _, g := range slices.Backward(p.byEnd(d)) {
		for _, i := range p.groups[g] {
			o := option{d.sites[i], d.spans[i].Length()}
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
				ready[e.From] = max(ready[e.From], start+o.length+p.lag(e, d.sites[e.From], o.site))
			}
		}
	}
	return p.sequence(keys)
}

// sequence orders the groups by their keys, which it first raises so that none
// comes before one that it waits for.
func (p *problem) sequence(keys []int64) []int {
	raised := make([]int64, len(p.tasks))
	for g, group := range p.groups {
		for _, i := range group {
			p.meter.sort(len(p.tasks[i].After))
			for _, e := range p.tasks[i].After {
				keys[g] = max(keys[g], raised[e.From])
			}
		}
		for _, i := range group {
			raised[i] = keys[g]
		}
	}
	return ascendingTimes(keys)
}

// ascendingTimes is ascending, by a radix sort. A search sorts as often as it makes a pass.
func ascendingTimes(keys []int64) []int {
	const digitBits, digitMask = 8, 1<<8 - 1
	least := slices.Min(keys)
	spread := slices.Max(keys) - least
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	sorted := make([]int, len(keys))
	for shift := 0; spread>>shift > 0; shift += digitBits {
		var next [digitMask + 2]int32 // by digit: where its next index goes
		for _, key := range keys {
			next[(key-least)>>shift&digitMask+1]++
		}
		for digit := range min(digitMask, spread>>shift) {
			next[digit+1] += next[digit]
		}
		for _, i := range order {
			digit := (keys[i] - least) >> shift & digitMask
			sorted[next[digit]] = i
			next[digit]++
		}
		order, sorted = sorted, order
	}
	return order
}
