package adapters

import (
	"cmp"
	"sync/atomic"

	"parley.example/parley/slottable"
)

// vacancy is a run of like nodes that are wholly free from one booking to the next.
type vacancy struct {
	slottable.Span
	from, to int // the nodes' indexes, without to
}

func (a *vacancy) compare(b *vacancy) int {
	switch {
	case a.Start != b.Start:
		return cmp.Compare(a.Start, b.Start)
	case a.End != b.End:
		return cmp.Compare(a.End, b.End)
	}
	return cmp.Compare(a.from, b.from)
}

// vacancies is the index of when a site's nodes are free. With it, a search reads only
// the vacancies that are long enough, instead of every node's table.
//
// It is a treap in the order of the starts. Forks share entries, and copy those that they change.
type vacancies struct {
	root *entry
	// owner marks the entries that no fork shares, and that may therefore be changed in place.
	owner atomic.Uint64
}

type entry struct {
	vacancy
	// lastEnd and longest are the greatest end and length in the entry's subtree.
	lastEnd, longest int64
	left, right      *entry
	priority, owner  uint64
}

var owners atomic.Uint64

func (vs *vacancies) fork() *vacancies {
	fork := &vacancies{root: vs.root}
	vs.owner.Store(owners.Add(1))
	fork.owner.Store(owners.Add(1))
	return fork
}

// each visits the vacancies that have room for a length at or after a time, earliest
// first, until visit returns false. It passes over those that start after until.
func (vs *vacancies) each(from, length, until int64, visit func(*vacancy) bool) {
	vs.root.each(from+length, length, until, visit)
}

func (e *entry) each(leastEnd, length, until int64, visit func(*vacancy) bool) bool {
	for ; e != nil && e.lastEnd >= leastEnd && e.longest >= length; e = e.right {
		if !e.left.each(leastEnd, length, until, visit) || e.Start > until {
			return false
		}
		if e.End >= leastEnd && e.Length() >= length && !visit(&e.vacancy) {
			return false
		}
	}
	return true
}

func (vs *vacancies) add(v vacancy) {
	// The priority need only look random, and this keeps the tree the same on every run.
	priority := uint64(v.Start)*0x9e3779b97f4a7c15 + uint64(v.End)*0xc2b2ae3d27d4eb4f + uint64(v.from)*0x165667b19e3779f9
	priority = (priority ^ priority>>29) * 0xbf58476d1ce4e5b9
	vs.root = vs.insert(vs.root, &entry{vacancy: v, priority: priority ^ priority>>32, owner: vs.owner.Load()})
}

// remove takes some nodes out of the vacancies with just their span. Each of the nodes must be in one.
func (vs *vacancies) remove(v vacancy) {
	for v.from < v.to {
		held := vs.atOrBefore(&v)
		vs.root = vs.delete(vs.root, &held)
		if held.from < v.from {
			vs.add(vacancy{held.Span, held.from, v.from})
		}
		if held.to > v.to {
			vs.add(vacancy{held.Span, v.to, held.to})
		}
		v.from = held.to
	}
}

func (vs *vacancies) atOrBefore(v *vacancy) vacancy {
	var found *entry
	for e := vs.root; e != nil; {
		if e.compare(v) <= 0 {
			found = e
			e = e.right
		} else {
			e = e.left
		}
	}
	return found.vacancy
}

// editable returns an entry, or a copy of it if a fork may share it.
func (vs *vacancies) editable(e *entry) *entry {
	if owner := vs.owner.Load(); e.owner != owner {
		e = new(*e)
		e.owner = owner
	}
	return e
}

// summarize works out an entry's lastEnd and longest from its children's.
func (e *entry) summarize() *entry {
	e.lastEnd = e.End
	e.longest = e.Length()
	for _, child := range [...]*entry{e.left, e.right} {
		if child != nil {
			e.lastEnd = max(e.lastEnd, child.lastEnd)
			e.longest = max(e.longest, child.longest)
		}
	}
	return e
}

func (vs *vacancies) insert(tree, added *entry) *entry {
	if tree == nil || added.priority > tree.priority {
		added.left, added.right = vs.split(tree, &added.vacancy)
		return added.summarize()
	}
	tree = vs.editable(tree)
	if added.compare(&tree.vacancy) < 0 {
		tree.left = vs.insert(tree.left, added)
	} else {
		tree.right = vs.insert(tree.right, added)
	}
	tree.lastEnd = max(tree.lastEnd, added.End)
	tree.longest = max(tree.longest, added.Length())
	return tree
}

func (vs *vacancies) delete(tree *entry, v *vacancy) *entry {
	order := v.compare(&tree.vacancy)
	if order == 0 {
		return vs.join(tree.left, tree.right)
	}
	tree = vs.editable(tree)
	if order < 0 {
		tree.left = vs.delete(tree.left, v)
	} else {
		tree.right = vs.delete(tree.right, v)
	}
	return tree.summarize()
}

// split parts a tree into the entries before a vacancy and the others.
func (vs *vacancies) split(tree *entry, at *vacancy) (before, after *entry) {
	if tree == nil {
		return nil, nil
	}
	tree = vs.editable(tree)
	if tree.compare(at) < 0 {
		tree.right, after = vs.split(tree.right, at)
		return tree.summarize(), after
	}
	before, tree.left = vs.split(tree.left, at)
	return before, tree.summarize()
}

// join undoes split.
func (vs *vacancies) join(before, after *entry) *entry {
	switch {
	case before == nil || after == nil:
		return cmp.Or(before, after)
	case before.priority > after.priority:
		before = vs.editable(before)
		before.right = vs.join(before.right, after)
		return before.summarize()
	}
	after = vs.editable(after)
	after.left = vs.join(before, after.left)
	return after.summarize()
}
