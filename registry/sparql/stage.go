package sparql

import (
	"slices"

	"parley.example/parley/registry/rdf"
)

func (r *run) filter(f filter) link {
	return func(next stage) stage {
		return func() bool {
			if is, _ := truth(f.test(r)); is {
				return next()
			}
			return r.spend(1)
		}
	}
}

// scope runs a group with some slots unbound, and keeps the solutions that agree with them.
func (r *run) scope(hidden []int, inner link) link {
	if len(hidden) == 0 {
		return inner
	}
	return func(next stage) stage {
		saved := make([]rdf.ID, len(hidden))
		own := make([]rdf.ID, len(hidden))
		solve := inner(func() bool { return r.join(hidden, saved, own, next) })
		return func() bool {
			for i, slot := range hidden {
				saved[i], r.bindings[slot] = r.bindings[slot], rdf.Any
			}
			defer r.restore(hidden, saved)
			return solve()
		}
	}
}

// join calls next with slots bound to ids, unless one is bound otherwise. Before is scratch space.
func (r *run) join(slots []int, ids, before []rdf.ID, next stage) bool {
	agree := true
	for i, slot := range slots {
		if slot >= 0 {
			before[i] = r.bindings[slot]
			if before[i] == rdf.Any {
				r.bindings[slot] = ids[i]
			} else if ids[i] != rdf.Any && ids[i] != before[i] {
				agree = false
			}
		}
	}
	more := r.spend(1) && (!agree || next())
	r.restore(slots, before)
	return more
}

// restore goes backwards, since a pattern may have a variable twice.
func (r *run) restore(slots []int, ids []rdf.ID) {
	for i, slot := range slices.Backward(slots) {
		if slot >= 0 {
			r.bindings[slot] = ids[i]
		}
	}
}

// constants returns the IDs of a pattern's constants, and Any for its variables.
func (r *run) constants(p pattern) (ids [3]rdf.ID) {
	for place, term := range p.terms {
		if p.slots[place] < 0 {
			ids[place] = r.id(term)
		}
	}
	return ids
}

func (r *run) fill(ids [3]rdf.ID, slots *[3]int) [3]rdf.ID {
	for place, slot := range slots {
		if slot >= 0 {
			ids[place] = r.bindings[slot]
		}
	}
	return ids
}

func (r *run) match(p pattern) link {
	constants := r.constants(p)
	return func(next stage) stage {
		return func() bool {
			var before [3]rdf.ID
			c := r.graph.Match(r.fill(constants, &p.slots))
			for c.Next() {
				if !r.join(p.slots[:], c.Terms[:], before[:], next) {
					return false
				}
			}
			return r.spend(1 + c.Visited)
		}
	}
}

func (r *run) path(p pattern) link {
	constants := r.constants(p)
	isNode := func(id rdf.ID) bool { return r.graph.Count(0, id)+r.graph.Count(2, id) > 0 }
	return func(next stage) stage {
		// follow joins the paths that have start in one place, the subject's or the object's.
		follow := func(ids [3]rdf.ID, place int, start rdf.ID) bool {
			var before [3]rdf.ID
			goal := ids[2-place]
			itself := p.repeat == "*" && (p.slots[0] < 0 || p.slots[2] < 0 || isNode(start))
			for _, end := range r.reach(start, ids[1], place, itself) {
				ids[place], ids[2-place] = start, end
				if (goal == rdf.Any || goal == end) && !r.join(p.slots[:], ids[:], before[:], next) {
					return false
				}
			}
			return r.spend(1)
		}
		return func() bool {
			ids := r.fill(constants, &p.slots)
			if ids[0] != rdf.Any {
				return follow(ids, 0, ids[0])
			}
			if ids[2] != rdf.Any {
				return follow(ids, 2, ids[2])
			}
			for start := range r.graph.Last() {
				if !follow(ids, 0, start+1) {
					return false
				}
			}
			return true
		}
	}
}

// reach returns each node that a predicate leads to from start, once, so that cycles end.
func (r *run) reach(start, predicate rdf.ID, place int, itself bool) []rdf.ID {
	found := []rdf.ID{start}
	seen := map[rdf.ID]bool{start: itself}
	for i := 0; i < len(found) && r.spend(pathSteps); i++ {
		step := [3]rdf.ID{1: predicate}
		step[place] = found[i]
		c := r.graph.Match(step)
		for c.Next() {
			if end := c.Terms[2-place]; !seen[end] {
				seen[end] = true
				found = append(found, end)
			}
		}
		r.spend(c.Visited)
	}
	if itself {
		return found
	}
	return found[1:]
}

// pathSteps is the price of remembering a node on a path.
const pathSteps = 4
