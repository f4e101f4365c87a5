package slottable

import (
	"slices"
	"sync/atomic"
)

const (
	maxSteps    = 32 // in a leaf
	maxBranches = 16 // in an inner node
)

// profile is the free units of one resource over time: a copy-on-write B+tree
// of changes. Holding changes, not levels, lets a booking touch only the two
// paths to its ends, however many others it spans.
type profile struct {
	capacity int64
	root     *node // nil while nothing is reserved
}

// step is a change in the free units. Its delta is never zero.
type step struct{ at, delta int64 }

// branch describes a subtree. Its levels are relative to the level before it.
type branch struct {
	at   int64 // of the first step
	sum  int64 // the level after the last step
	low  int64 // the lowest level after any step
	node *node
}

// node holds steps or branches, never both, in order of time.
type node struct {
	steps    []step
	branches []branch
	epoch    uint64

	// Readers fill these in, hence the atomics. A change resets them.
	runs    atomic.Pointer[runs]
	crossed atomic.Int32
}

func (p *profile) add(epoch uint64, s step) {
	if p.root == nil {
		p.root = &node{epoch: epoch}
	}
	p.root = p.root.editable(epoch)
	if upper := p.root.add(s); upper != nil {
		p.root = &node{epoch: epoch, branches: []branch{p.root.describe(), upper.describe()}}
	}
	for len(p.root.branches) == 1 {
		p.root = p.root.branches[0].node
	}
	if p.root.empty() {
		p.root = nil
	}
}

func (n *node) empty() bool { return len(n.steps) == 0 && len(n.branches) == 0 }

// editable returns n, or a copy of it if a clone may share it.
func (n *node) editable(epoch uint64) *node {
	if n.epoch != epoch {
		return &node{epoch: epoch, steps: withRoom(n.steps), branches: withRoom(n.branches)}
	}
	if n.crossed.Load() != 0 {
		n.crossed.Store(0)
	}
	if n.runs.Load() != nil {
		n.runs.Store(nil)
	}
	return n
}

// withRoom copies s, leaving space for both ends of a span.
func withRoom[E step | branch](s []E) []E {
	if s == nil {
		return nil
	}
	return append(make([]E, 0, len(s)+2), s...)
}

// add merges s into an editable subtree. If n overflows, it returns n's upper half.
func (n *node) add(s step) *node {
	if n.branches == nil {
		return n.addToLeaf(s)
	}
	i := n.covering(s.at)
	child := n.branches[i].node.editable(n.epoch)
	upper := child.add(s)
	if child.empty() {
		n.branches = slices.Delete(n.branches, i, i+1)
		return nil
	}
	n.branches[i] = child.describe()
	if upper != nil {
		n.branches = slices.Insert(n.branches, i+1, upper.describe())
	}
	if len(n.branches) <= maxBranches {
		return nil
	}
	return &node{epoch: n.epoch, branches: halve(&n.branches)}
}

func (n *node) addToLeaf(s step) *node {
	i := 0
	for i < len(n.steps) && n.steps[i].at < s.at {
		i++
	}
	switch {
	case i == len(n.steps) || n.steps[i].at != s.at:
		n.steps = slices.Insert(n.steps, i, s)
	case n.steps[i].delta == -s.delta:
		n.steps = slices.Delete(n.steps, i, i+1)
	default:
		n.steps[i].delta += s.delta
	}
	if len(n.steps) <= maxSteps {
		return nil
	}
	return &node{epoch: n.epoch, steps: halve(&n.steps)}
}

// halve leaves the lower half in *s and returns the upper.
func halve[E step | branch](s *[]E) []E {
	all := *s
	*s = withRoom(all[:len(all)/2])
	return withRoom(all[len(all)/2:])
}

// covering returns the last branch that starts by the given time, or else the first.
func (n *node) covering(at int64) int {
	i := 0
	for i+1 < len(n.branches) && n.branches[i+1].at <= at {
		i++
	}
	return i
}

// describe returns the branch for a node that is not empty.
func (n *node) describe() branch {
	sum, low := int64(0), Never
	if n.branches == nil {
		for _, s := range n.steps {
			sum += s.delta
			low = min(low, sum)
		}
		return branch{n.steps[0].at, sum, low, n}
	}
	for i := range n.branches {
		low = min(low, sum+n.branches[i].low)
		sum += n.branches[i].sum
	}
	return branch{n.branches[0].at, sum, low, n}
}

func (n *node) firstAfter(after int64) int64 {
	if n.branches == nil {
		for _, s := range n.steps {
			if s.at > after {
				return s.at
			}
		}
		return Never
	}
	i := n.covering(after)
	next := n.branches[i].node.firstAfter(after)
	if next == Never && i+1 < len(n.branches) {
		return n.branches[i+1].at
	}
	return next
}

// lowest returns the fewest units that are free at any instant of span.
func (p *profile) lowest(span Span) int64 {
	if p.root == nil {
		return p.capacity
	}
	return p.root.lowest(span, Never, p.capacity, p.capacity)
}

// lowest carries low, the lowest level seen in span so far, through a subtree
// that is entered at level and whose steps all come before until.
func (n *node) lowest(span Span, until, level, low int64) int64 {
	for _, s := range n.steps {
		if s.at >= span.End {
			break
		}
		if level += s.delta; s.at <= span.Start || level < low {
			low = level
		}
	}
	for i := 0; i < len(n.branches) && n.branches[i].at < span.End; i++ {
		b, next := &n.branches[i], until
		if i+1 < len(n.branches) {
			next = n.branches[i+1].at
		}
		switch {
		case next <= span.Start:
			low = level + b.sum
		case b.at > span.Start && next <= span.End:
			low = min(low, level+b.low)
		default:
			low = b.node.lowest(span, next, level, low)
		}
		level += b.sum
	}
	return low
}
