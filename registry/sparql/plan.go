package sparql

import (
	"cmp"
	"slices"

	"parley.example/parley/registry/rdf"
)

// A stage extends the current bindings in each way that it can, and calls the
// following stage for each. It leaves them as it found them, and returns false
// to stop the query.
type stage func() bool

// link puts a stage before another.
type link func(next stage) stage

// possible marks the slots that a solution of the group may bind.
func (g *group) possible(slots []bool) []bool {
	for _, part := range g.parts {
		for _, p := range part.patterns {
			p.mark(slots)
		}
		for _, inner := range part.union {
			inner.possible(slots)
		}
		if part.optional != nil {
			part.optional.possible(slots)
		}
	}
	return slots
}

func (p pattern) mark(slots []bool) {
	for _, slot := range p.slots {
		if slot >= 0 {
			slots[slot] = true
		}
	}
}

// planner lays out one group.
type planner struct {
	*run
	links   []link
	filters []filter // those not yet placed
	outer   []bool   // the slots that are known to be bound on entry
	certain []bool   // those that the group itself has bound so far
	// hidden has the slots that are bound outside the group and that the group could read before
	// it binds them itself. A group's answer must not depend on outside bindings, so these are
	// unbound while it runs and joined afterwards.
	hidden []int
}

// plan returns a group's stages, and the slots that all its solutions bind. The
// filters of an optional group also see what is bound outside it.
func (r *run) plan(g *group, outer []bool, optional bool) (link, []bool) {
	p := &planner{run: r, filters: slices.Clone(g.filters), outer: outer, certain: make([]bool, len(outer))}
	for _, part := range g.parts {
		switch {
		case part.optional != nil:
			p.optional(part.optional)
		case part.union != nil:
			p.union(part.union)
		default:
			p.patterns(slices.Clone(part.patterns))
		}
	}
	var after []link
	for _, f := range p.filters {
		if optional {
			after = append(after, r.filter(f))
		} else {
			p.hide(f.slots...)
			p.links = append(p.links, r.filter(f))
		}
	}
	return chain(append([]link{r.scope(p.hidden, chain(p.links))}, after...)), p.certain
}

func chain(links []link) link {
	return func(next stage) stage {
		for _, l := range slices.Backward(links) {
			next = l(next)
		}
		return next
	}
}

func (p *planner) hide(slots ...int) {
	for _, slot := range slots {
		if !p.certain[slot] && !slices.Contains(p.hidden, slot) {
			p.hidden = append(p.hidden, slot)
		}
	}
}

func (p *planner) bound() []bool {
	bound := slices.Clone(p.certain)
	for slot, is := range p.outer {
		bound[slot] = bound[slot] || is
	}
	return bound
}

// placeFilters adds the filters whose variables are all bound, so that they drop solutions early.
func (p *planner) placeFilters() {
	p.filters = slices.DeleteFunc(p.filters, func(f filter) bool {
		ready := !slices.ContainsFunc(f.slots, func(slot int) bool { return !p.certain[slot] })
		if ready {
			p.links = append(p.links, p.filter(f))
		}
		return ready
	})
}

func (p *planner) patterns(left []pattern) {
	for len(left) > 0 {
		bound := p.bound()
		best := slices.MinFunc(left, func(a, b pattern) int { return cmp.Compare(p.estimate(a, bound), p.estimate(b, bound)) })
		left = slices.DeleteFunc(left, func(other pattern) bool { return other == best })
		if best.repeat == "" {
			p.links = append(p.links, p.match(best))
		} else {
			p.links = append(p.links, p.path(best))
		}
		best.mark(p.certain)
		p.placeFilters()
	}
}

// estimate guesses how many solutions a pattern gives for each solution that reaches it.
func (p *planner) estimate(t pattern, bound []bool) int {
	given := func(place int) bool { return t.slots[place] < 0 || bound[t.slots[place]] }
	least := p.graph.Len() + 1
	for place, id := range p.constants(t) {
		if id != rdf.Any && (t.repeat == "" || place != 1) {
			least = min(least, p.graph.Count(place, id))
		}
	}
	switch {
	case given(0) && given(2):
		return 0
	case given(0):
		return min(least, 2)
	case given(2) && t.slots[2] >= 0:
		return min(least, 8)
	}
	return least
}

func (p *planner) optional(g *group) {
	for slot, may := range g.possible(make([]bool, len(p.certain))) {
		if may {
			p.hide(slot)
		}
	}
	for _, f := range g.filters {
		p.hide(f.slots...)
	}
	inner, _ := p.plan(g, slices.Clone(p.certain), true)
	p.links = append(p.links, func(next stage) stage {
		var found bool
		try := inner(func() bool { found = true; return next() })
		return func() bool {
			found = false
			return try() && (found || next())
		}
	})
}

func (p *planner) union(groups []*group) {
	branches := make([]link, len(groups))
	sharing := make([]int, len(p.certain))
	for i, g := range groups {
		var certain []bool
		branches[i], certain = p.plan(g, p.bound(), false)
		for slot, is := range certain {
			if is {
				sharing[slot]++
			}
		}
	}
	for slot, n := range sharing {
		p.certain[slot] = p.certain[slot] || n == len(groups)
	}
	p.links = append(p.links, func(next stage) stage {
		stages := make([]stage, len(branches))
		for i, branch := range branches {
			stages[i] = branch(next)
		}
		return func() bool {
			return p.spend(len(stages)) && !slices.ContainsFunc(stages, func(s stage) bool { return !s() })
		}
	})
	p.placeFilters()
}
