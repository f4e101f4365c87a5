// Package slottable records how much of several counted resources is free at
// every instant, and finds the earliest time at which a request fits.
//
// Times are whole numbers in any unit, between -Never and Never. Spans are
// half-open. A table keeps totals, not bookings: the caller remembers what it
// reserved, and releases exactly that.
//
// Any number of goroutines may read or clone a table at once. A goroutine that
// changes one needs it to itself; its clones are unaffected.
package slottable

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
)

// Never is later than every time that a table holds.
const Never int64 = 1 << 62

// ErrFull reports that a request does not fit in the span it asked for.
var ErrFull = errors.New("not enough is free")

// Span is the interval from Start up to, but not including, End.
type Span struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// Length returns End - Start.
func (s Span) Length() int64 { return s.End - s.Start }

// Amounts holds a non-negative quantity of each of a table's resources, in the
// order given to New. Resources past its end count as zero.
type Amounts []int64

// Table is the free capacity of a fixed set of resources over time.
type Table struct {
	capacity []int64
	root     *node // nil while nothing is reserved
	// epoch marks the tree nodes that no clone shares, and that may therefore
	// be changed in place.
	epoch atomic.Uint64
}

var epochs atomic.Uint64

// New returns a table in which all of each capacity is always free.
func New(capacity ...int64) *Table {
	t := &Table{capacity: slices.Clone(capacity)}
	t.epoch.Store(epochs.Add(1))
	return t
}

// Clone returns an independent copy, in time that does not depend on how much
// is reserved.
func (t *Table) Clone() *Table {
	c := &Table{capacity: t.capacity, root: t.root}
	last := epochs.Add(2)
	t.epoch.Store(last - 1)
	c.epoch.Store(last)
	return c
}

// Fits reports whether need is free throughout span.
func (t *Table) Fits(span Span, need Amounts) bool {
	for i, units := range need {
		if units > 0 && t.Lowest(i, span) < units {
			return false
		}
	}
	return true
}

// Reserve takes need throughout span, or returns ErrFull and takes nothing.
func (t *Table) Reserve(span Span, need Amounts) error {
	if span.Start >= span.End {
		return fmt.Errorf("reserve from %d to %d: the span is empty", span.Start, span.End)
	}
	if !t.Fits(span, need) {
		return ErrFull
	}
	t.shift(span, need, -1)
	return nil
}

// Occupy takes need whether or not it is free. It records a fact, such as a
// booking made before the capacity shrank.
func (t *Table) Occupy(span Span, need Amounts) { t.shift(span, need, -1) }

// Release gives back what Reserve or Occupy took, or a part of it.
func (t *Table) Release(span Span, held Amounts) { t.shift(span, held, +1) }

func (t *Table) shift(span Span, amounts Amounts, sign int64) {
	if span.Start >= span.End {
		return
	}
	t.apply(&change{span.Start, sign, amounts})
	t.apply(&change{span.End, -sign, amounts})
}

func (t *Table) apply(c *change) {
	epoch := t.epoch.Load()
	if t.root == nil {
		t.root = &node{width: 1 + len(t.capacity), epoch: epoch}
	}
	t.root = t.root.apply(epoch, c)
}

// Lowest returns the fewest units of a resource that are free at any instant of span.
func (t *Table) Lowest(resource int, span Span) int64 {
	if t.root == nil || span.Start >= span.End {
		return t.capacity[resource]
	}
	return t.capacity[resource] + t.root.lowest(resource, span, Never)
}

// Earliest returns the first time, not before from, at which need stays free
// for length, which must be positive. It returns Never if need exceeds the
// capacity.
func (t *Table) Earliest(from, length int64, need Amounts) int64 {
	f := make(floors, 0, 8)
	needed := 0 // on the stack, for most tables
	for r, capacity := range t.capacity {
		switch {
		case r >= len(need) || need[r] == 0:
			f = append(f, -Never)
		case need[r] > capacity:
			return Never
		default:
			f = append(f, need[r]-capacity)
			needed++
		}
	}
	s := search{from: from, length: length, joint: needed > 1, start: from}
	if t.root != nil {
		// After the last step everything is free, so the final run is long enough.
		s.walk(t.root, f)
	}
	return s.start
}

// Free returns the most of each resource that is free throughout span. It is
// negative where Occupy went past the capacity.
func (t *Table) Free(span Span) Amounts {
	free := make(Amounts, len(t.capacity))
	for r := range free {
		free[r] = t.Lowest(r, span)
	}
	return free
}

// NextChange returns the first time after the given one at which the free
// amount of any resource changes, or Never.
func (t *Table) NextChange(after int64) int64 {
	if t.root == nil {
		return Never
	}
	return t.root.firstAfter(after)
}

// LastChange returns the last time, up to and including the given one, at which the
// free amount of any resource changes, or -Never.
func (t *Table) LastChange(at int64) int64 {
	n := t.root
	if n == nil || n.at(0) > at {
		return -Never
	}
	for !n.leaf() {
		n = n.children[n.covering(at)]
	}
	return n.at(n.covering(at))
}
