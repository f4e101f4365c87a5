package plan

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/slottable"
)

// bound returns a time before which no plan can end. It takes no more trouble
// once it has shown that a known plan is the shortest.
func (p *problem) bound(known *Plan) int64 {
	if len(p.tasks) == 1 && p.tasks[0].StartBy == 0 {
		return known.End
	}
	heads, bound := p.criticalPath()
	// A view of envelopes does not say what is free inside them.
	packed := slices.ContainsFunc(p.Sites, func(s Site) bool {
		_, is := s.View.(*adapters.Packing)
		return is
	})
	if bound < known.End && !packed {
		bound = max(bound, p.workBound(heads, known.End))
	}
	return min(bound, known.End)
}

// criticalPath returns when each task could first start, and when the workflow
// could end, if its tasks competed with what the sites have booked but not with
// each other.
func (p *problem) criticalPath() (heads []int64, last int64) {
	sites := len(p.Sites)
	fastest := p.fastestRates()
	heads = make([]int64, len(p.tasks))
	last = p.Now
	ends := slices.Repeat([]int64{slottable.Never}, len(p.tasks))
	endsAt := slices.Repeat([]int64{slottable.Never}, len(p.tasks)*sites)
	for _, group := range p.groups {
		together := p.Now // the group starts no sooner than any member could
		for _, i := range group {
			heads[i] = slottable.Never
			for _, o := range p.options[i] {
				start := max(together, p.tasks[i].NotBefore)
				for _, e := range p.tasks[i].After {
					start = max(start, e.Gap+min(endsAt[e.From*sites+o.site], ends[e.From]+transfer(e.Bytes, fastest[o.site])))
				}
				if kept := p.kept(i); kept != nil {
					start = kept.Start
				} else {
					start = min(horizon, p.earliest(p.Sites[o.site].View, i, o, start))
				}
				heads[i] = min(heads[i], start)
				ends[i] = min(ends[i], start+o.length)
				endsAt[i*sites+o.site] = start + o.length
			}
			last = max(last, ends[i])
			if p.kept(i) == nil {
				together = heads[i]
			}
		}
	}
	return heads, last
}

// fastestRates returns the most bytes a second that reach each site from another.
func (p *problem) fastestRates() []float64 {
	fastest := slices.Repeat([]float64{1}, len(p.Sites))
	for from, row := range p.rates {
		for to, rate := range row {
			if from != to {
				fastest[to] = max(fastest[to], rate)
			}
		}
	}
	return fastest
}

// tails returns the least time from each task's end to the workflow's.
func (p *problem) tails() []int64 {
	tails := make([]int64, len(p.tasks))
	for _, group := range slices.Backward(p.free) {
		for _, i := range group {
			for _, e := range p.tasks[i].After {
				tails[e.From] = max(tails[e.From], e.Gap+int64(shortestLength(p.options[i]))+tails[i])
			}
		}
	}
	return tails
}

// workBound sets work against capacity, for each resource. A set of tasks cannot
// begin before the first of their heads, needs time enough for the sites to supply
// all its work, and is followed by the shortest of their tails. The sets tried are
// those with the latest heads, and those with the longest tails.
func (p *problem) workBound(heads []int64, until int64) int64 {
	tails := p.tails()
	bound := p.Now
	orders := [][]int{ascending(heads), ascending(tails)}
	for _, l := range p.loads(until) {
		for _, order := range orders {
			work := 0.0
			head := slottable.Never
			tail := slottable.Never
			for k, i := range slices.Backward(order) {
				if l.work[i] > 0 {
					work += l.work[i]
					head = min(head, heads[i])
					tail = min(tail, tails[i])
				}
				// While the next task has no earlier head or shorter tail, it only adds work.
				if work > 0 && (k == 0 || heads[order[k-1]] < head || tails[order[k-1]] < tail) {
					bound = max(bound, l.supply.reach(head, work)+tail)
				}
			}
		}
	}
	return bound
}
