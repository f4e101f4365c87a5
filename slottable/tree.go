package slottable

import (
	"slices"
	"sync/atomic"
)

const (
	maxSteps    = 32 // in a leaf
	maxChildren = 16 // of an inner node
)

// node is part of a copy-on-write B+tree of the times at which anything changes.
//
// A leaf has a row for each such step: its time, and each resource's level from
// then on. An inner node has a row for each child: the time of its first step,
// the levels after its last, and then the lowest levels within it.
//
// Levels are relative to those before the node. A booking therefore touches only
// the two paths to its ends, however many others it spans.
type node struct {
	rows     []int64
	width    int // of a row
	children []*node
	epoch    uint64

	// Readers fill these in, hence the atomics. A change resets them.
	summary atomic.Pointer[summary]
	crossed atomic.Int32
}

// change is a step in the levels, of sign times amounts.
type change struct {
	at, sign int64
	amounts  Amounts
}

func (n *node) leaf() bool        { return n.children == nil }
func (n *node) size() int         { return len(n.rows) / n.width }
func (n *node) at(i int) int64    { return n.rows[i*n.width] }
func (n *node) row(i int) []int64 { return n.rows[i*n.width:][:n.width] }

func (n *node) resources() int {
	if n.leaf() {
		return n.width - 1
	}
	return n.width / 2
}

// before returns a resource's level before a row.
func (n *node) before(i, resource int) int64 {
	if i == 0 {
		return 0
	}
	return n.rows[(i-1)*n.width+1+resource]
}

// covering returns the last row that starts by the given time, or else the first.
func (n *node) covering(at int64) int {
	i := 0
	for next := n.width; next < len(n.rows) && n.rows[next] <= at; next += n.width {
		i++
	}
	return i
}

// editable returns n, or a copy of it if a clone may share it.
func (n *node) editable(epoch uint64) *node {
	if n.epoch != epoch {
		return &node{rows: withRoom(n.rows, n.width), width: n.width, children: withRoom(n.children, 1), epoch: epoch}
	}
	if n.crossed.Load() != 0 {
		n.crossed.Store(0)
	}
	if n.summary.Load() != nil {
		n.summary.Store(nil)
	}
	return n
}

// withRoom copies s, leaving space for both ends of a span.
func withRoom[E int64 | *node](s []E, width int) []E {
	if s == nil {
		return nil
	}
	return append(make([]E, 0, len(s)+2*width), s...)
}

// apply returns the root of the tree after a change, or nil if it is empty.
func (n *node) apply(epoch uint64, c *change) *node {
	root := n.editable(epoch)
	if upper := root.add(c); upper != nil {
		width := 1 + 2*root.resources()
		root = &node{rows: make([]int64, 2*width), width: width, children: []*node{root, upper}, epoch: epoch}
		root.describe(0)
		root.describe(1)
	}
	for len(root.children) == 1 {
		root = root.children[0]
	}
	if len(root.rows) == 0 {
		return nil
	}
	return root
}

// add makes a change in an editable subtree. If n overflows, it returns n's upper half.
func (n *node) add(c *change) *node {
	i := n.covering(c.at)
	if n.leaf() {
		return n.addStep(i, c)
	}
	child := n.children[i].editable(n.epoch)
	n.children[i] = child
	upper := child.add(c)
	n.raise(i+1, c.amounts, c.sign)
	if len(child.rows) == 0 {
		n.children = slices.Delete(n.children, i, i+1)
		n.deleteRow(i)
		return nil
	}
	n.describe(i)
	if upper != nil {
		n.children = slices.Insert(n.children, i+1, upper)
		n.insertRow(i + 1)
		n.describe(i + 1)
	}
	if len(n.children) <= maxChildren {
		return nil
	}
	return n.split()
}

func (n *node) addStep(i int, c *change) *node {
	if len(n.rows) > 0 && n.at(i) < c.at {
		i++
	}
	if i*n.width == len(n.rows) || n.at(i) != c.at {
		n.insertRow(i)
		n.row(i)[0] = c.at
		for r := range n.width - 1 {
			n.row(i)[1+r] = n.before(i, r)
		}
	}
	n.raise(i, c.amounts, c.sign)
	changes := false
	for r, level := range n.row(i)[1:] {
		changes = changes || level != n.before(i, r)
	}
	if !changes {
		n.deleteRow(i)
	}
	if len(n.rows) <= maxSteps*n.width {
		return nil
	}
	return n.split()
}

// insertRow makes room for a row, which the caller fills.
func (n *node) insertRow(i int) {
	n.rows = slices.Grow(n.rows, n.width)[:len(n.rows)+n.width]
	copy(n.rows[(i+1)*n.width:], n.rows[i*n.width:])
}

func (n *node) deleteRow(i int) { n.rows = slices.Delete(n.rows, i*n.width, (i+1)*n.width) }

// raise adds sign times amounts to all the levels from a row on.
func (n *node) raise(from int, amounts []int64, sign int64) {
	rows := n.rows
	width := n.width
	resources := n.resources()
	for r, units := range amounts {
		for column := 1 + r; units != 0 && column < width; column += resources {
			for k := from*width + column; k < len(rows); k += width {
				rows[k] += sign * units
			}
		}
	}
}

// split leaves the lower half in n and returns the upper.
func (n *node) split() *node {
	half := n.size() / 2
	upper := &node{rows: withRoom(n.rows[half*n.width:], n.width), width: n.width, epoch: n.epoch}
	n.rows = withRoom(n.rows[:half*n.width], n.width)
	if !n.leaf() {
		n.children, upper.children = withRoom(n.children[:half], 1), withRoom(n.children[half:], 1)
	}
	upper.raise(0, n.row(half - 1)[1:][:n.resources()], -1)
	return upper
}

// describe fills in the row of a child that is not empty.
func (n *node) describe(i int) {
	row := n.row(i)
	resources := n.resources()
	rows := n.children[i].rows
	width := n.children[i].width
	row[0] = rows[0]
	for r := range resources {
		low := Never
		for k := width - resources + r; k < len(rows); k += width {
			low = min(low, rows[k])
		}
		base := n.before(i, r)
		row[1+r], row[1+resources+r] = base+rows[len(rows)-width+1+r], base+low
	}
}

func (n *node) firstAfter(after int64) int64 {
	i := n.covering(after)
	if n.at(i) > after {
		return n.at(i)
	}
	next := Never
	if !n.leaf() {
		next = n.children[i].firstAfter(after)
	}
	if next == Never && (i+1)*n.width < len(n.rows) {
		return n.at(i + 1)
	}
	return next
}

// lowest returns a resource's lowest level during span, in a subtree whose steps
// all come before until.
func (n *node) lowest(resource int, span Span, until int64) int64 {
	low := Never
	i := n.covering(span.Start)
	if n.at(0) > span.Start {
		low = 0
	}
	lows := n.width - n.resources() + resource
	for k := i * n.width; k < len(n.rows) && n.rows[k] < span.End; i, k = i+1, k+n.width {
		next := until
		if k+n.width < len(n.rows) {
			next = n.rows[k+n.width]
		}
		if n.leaf() || n.rows[k] >= span.Start && next <= span.End {
			low = min(low, n.rows[k+lows])
		} else {
			low = min(low, n.before(i, resource)+n.children[i].lowest(resource, span, next))
		}
	}
	return low
}
