package rdf

import "hash/maphash"

var seed = maphash.MakeSeed()

// key is a short hash of a term. A map keyed by the terms themselves would hold
// each a second time, in six times the room.
type key uint32

func keyOf(t Term) key { return key(maphash.Comparable(seed, t)) }

// ID returns a term's ID, or Any if no triple has the term.
func (g *Graph) ID(t Term) ID {
	if id := g.ids[keyOf(t)]; id != Any && g.Value(id).Term == t {
		return id
	}
	return g.clashes[t]
}

func (g *Graph) define(t Term, id ID) {
	if k := keyOf(t); g.ids[k] == Any {
		g.ids[k] = id
	} else {
		g.clashes[t] = id
	}
}

func (g *Graph) forget(t Term, id ID) {
	if k := keyOf(t); g.ids[k] == id {
		delete(g.ids, k)
	} else {
		delete(g.clashes, t)
	}
}
