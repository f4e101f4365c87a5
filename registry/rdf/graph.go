package rdf

import (
	"slices"
	"strings"
)

// ID stands for a term in one Graph. The ID of every term is positive.
type ID int32

// Any matches every term.
const Any ID = 0

// Graph is a set of triples. Each triple is a record that is linked into the lists of its
// three terms, so it can be added and removed without a rebuild. Records have no pointers, so
// the garbage collector never visits them. The zero value is empty. Readers may share a graph,
// but not with a writer.
type Graph struct {
	ids     map[key]ID
	clashes map[Term]ID // the few terms whose key was taken
	nodes   slab[node]
	records slab[record]
	shared  map[int32]int // how many more claims than one a record has
	size    int
}

type node struct {
	value        *Value // nil if it is blank
	first, count [3]int32
}

// record is one triple, in 32 bytes. The subject's list has no backward link, because that
// list is either short or taken apart from its head.
type record struct {
	terms [3]ID
	next  [3]int32
	prev  [2]int32 // in the lists of its predicate and its object
}

// Claim identifies the triples that one call to Add added, so that they can be removed. It
// stores runs of consecutive records, and usually has only one.
type Claim []run

type run struct{ first, last int32 }

// Len returns the number of triples that were added.
func (c Claim) Len() (n int) {
	for _, r := range c {
		n += int(r.last-r.first) + 1
	}
	return n
}

// Len returns the number of triples.
func (g *Graph) Len() int { return g.size }

// Add merges triples into the graph. Their blank nodes are new ones.
func (g *Graph) Add(triples []Triple) (claim Claim) {
	if g.ids == nil {
		g.ids = map[key]ID{}
		g.clashes = map[Term]ID{}
		g.shared = map[int32]int{}
	}
	blanks := map[string]ID{}
	for _, t := range triples {
		var terms [3]ID
		for place, term := range t {
			if term.Kind != Blank {
				terms[place] = g.intern(term)
				continue
			}
			terms[place] = blanks[term.Value]
			if terms[place] == Any {
				terms[place] = ID(g.nodes.take())
				blanks[term.Value] = terms[place]
			}
		}
		at := g.insert(terms)
		n := len(claim)
		if n > 0 && claim[n-1].last+1 == at {
			claim[n-1].last = at
		} else {
			claim = append(claim, run{at, at})
		}
	}
	return claim
}

func (g *Graph) intern(t Term) ID {
	id := g.ID(t)
	if id == Any {
		t.Value = strings.Clone(t.Value) // it may be a slice of a whole document
		id = ID(g.nodes.take())
		g.node(id).value = new(ValueOf(t))
		g.define(t, id)
	}
	return id
}

func (g *Graph) node(id ID) *node { return g.nodes.at(int32(id)) }

func (g *Graph) insert(terms [3]ID) int32 {
	if c := g.Match(terms); c.Next() {
		g.shared[c.at]++
		return c.at
	}
	at := g.records.take()
	r := g.records.at(at)
	r.terms = terms
	for place, id := range terms {
		n := g.node(id)
		r.next[place] = n.first[place]
		if n.first[place] != 0 && place > 0 {
			g.records.at(n.first[place]).prev[place-1] = at
		}
		n.first[place] = at
		n.count[place]++
	}
	g.size++
	return at
}

// Remove removes a claim's triples, except those that another claim has too.
func (g *Graph) Remove(claim Claim) {
	for _, r := range slices.Backward(claim) {
		for at := r.last; at >= r.first; at-- {
			g.release(at)
		}
	}
}

func (g *Graph) release(at int32) {
	if g.shared[at] > 0 {
		g.shared[at]--
		if g.shared[at] == 0 {
			delete(g.shared, at)
		}
		return
	}
	for place := range 3 {
		g.unlink(at, place)
	}
	g.records.give(at)
	g.size--
}

func (g *Graph) unlink(at int32, place int) {
	r := g.records.at(at)
	n := g.node(r.terms[place])
	prev := int32(0)
	next := r.next[place]
	if place == 0 {
		for i := n.first[0]; i != at; i = g.records.at(i).next[0] {
			prev = i
		}
	} else {
		prev = r.prev[place-1]
		if next != 0 {
			g.records.at(next).prev[place-1] = prev
		}
	}
	if prev == 0 {
		n.first[place] = next
	} else {
		g.records.at(prev).next[place] = next
	}
	n.count[place]--
	if n.count == [3]int32{} {
		if n.value != nil {
			g.forget(n.value.Term, r.terms[place])
		}
		g.nodes.give(int32(r.terms[place]))
	}
}

// Last returns an upper bound on the IDs of the graph's terms.
func (g *Graph) Last() ID { return ID(g.nodes.last) }

// Value returns the term of an ID, or nil for a blank node. It must not be changed.
func (g *Graph) Value(id ID) *Value { return g.node(id).value }

// Count returns how many triples have a term in a place, from 0 for the subject.
func (g *Graph) Count(place int, id ID) int {
	if id <= 0 {
		return 0
	}
	return int(g.node(id).count[place])
}

// Cursor steps through the triples that match a pattern.
type Cursor struct {
	Terms   [3]ID // of the current triple
	Visited int   // records, whether they matched or not

	graph    *Graph
	pattern  [3]ID
	list     int // the place whose list it follows; -1 for all records
	at, next int32
}

// Match returns a cursor that follows the shortest list of the pattern's terms.
func (g *Graph) Match(pattern [3]ID) Cursor {
	c := Cursor{graph: g, pattern: pattern, list: -1, next: g.records.last}
	shortest := 0
	for place, id := range pattern {
		if n := g.Count(place, id); id != Any && (c.list < 0 || n < shortest) {
			c.list = place
			shortest = n
			c.next = 0
			if n > 0 {
				c.next = g.node(id).first[place]
			}
		}
	}
	return c
}

// Next moves to the next match, and reports whether there is one.
func (c *Cursor) Next() bool {
	for p := c.pattern; c.next != 0; {
		c.at = c.next
		r := c.graph.records.at(c.at)
		c.next--
		if c.list >= 0 {
			c.next = r.next[c.list]
		}
		c.Visited++
		if t := r.terms; t[0] != Any && (p[0] == Any || p[0] == t[0]) && (p[1] == Any || p[1] == t[1]) && (p[2] == Any || p[2] == t[2]) {
			c.Terms = t
			return true
		}
	}
	return false
}

const pageSize = 1024

// slab hands out numbered places, from 1. It grows by pages, so nothing is ever copied.
type slab[T any] struct {
	pages []*[pageSize]T
	free  []int32
	last  int32
}

func (s *slab[T]) at(i int32) *T { return &s.pages[uint32(i)/pageSize][uint32(i)%pageSize] }

func (s *slab[T]) take() (i int32) {
	if n := len(s.free); n > 0 {
		i = s.free[n-1]
		s.free = s.free[:n-1]
		return i
	}
	s.last++
	if int(s.last)/pageSize == len(s.pages) {
		s.pages = append(s.pages, new([pageSize]T))
	}
	return s.last
}

func (s *slab[T]) give(i int32) {
	var zero T
	*s.at(i) = zero
	s.free = append(s.free, i)
}
