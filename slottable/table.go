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
	"math"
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
	profiles []profile
	// epoch marks the tree nodes that no clone shares, and that may therefore
	// be changed in place.
	epoch atomic.Uint64
	// Readers add to these, hence the atomic. Clones share them.
	misses atomic.Pointer[[]miss]
}

var epochs atomic.Uint64

// New returns a table in which all of each capacity is always free.
func New(capacity ...int64) *Table {
	t := &Table{profiles: make([]profile, len(capacity))}
	for i, c := range capacity {
		t.profiles[i].capacity = c
	}
	t.epoch.Store(epochs.Add(1))
	return t
}

// Clone returns an independent copy, in time that does not depend on how much
// is reserved.
func (t *Table) Clone() *Table {
	c := &Table{profiles: slices.Clone(t.profiles)}
	last := epochs.Add(2)
	t.epoch.Store(last - 1)
	c.epoch.Store(last)
	c.misses.Store(t.misses.Load())
	return c
}

// Fits reports whether need is free throughout span.
func (t *Table) Fits(span Span, need Amounts) bool {
	for i, units := range need {
		if units > 0 && t.profiles[i].lowest(span) < units {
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
func (t *Table) Release(span Span, held Amounts) {
	t.shift(span, held, +1)
	t.reopen(span)
}

func (t *Table) shift(span Span, amounts Amounts, sign int64) {
	if span.Start >= span.End {
		return
	}
	epoch := t.epoch.Load()
	for i, units := range amounts {
		if units != 0 {
			t.profiles[i].add(epoch, step{span.Start, sign * units})
			t.profiles[i].add(epoch, step{span.End, -sign * units})
		}
	}
}

// Earliest returns the first time, not before from, at which need stays free
// for length, which must be positive. It returns Never if need exceeds the
// capacity.
func (t *Table) Earliest(from, length int64, need Amounts) int64 {
	start, settled := t.leapfrog(from, length, need, leapsBeforeMisses)
	if settled {
		return start
	}
	known := t.skipMisses(start, length, need)
	if start, settled = t.leapfrog(known, length, need, leapsBeforeMisses); !settled {
		start, _ = t.leapfrog(start, length, need, math.MaxInt)
		t.remember(miss{Span{from, start}, length, slices.Clone(need)})
	}
	return start
}

// leapfrog has each resource in turn move the start on, until all accept the
// same one or the leaps are used up. Nothing fits before the start that it returns.
func (t *Table) leapfrog(from, length int64, need Amounts, leaps int) (start int64, settled bool) {
	for i, agreed := 0, 0; agreed < len(need) && from < Never; i++ {
		if i == len(need) {
			i = 0
		}
		if need[i] > 0 {
			if start := t.profiles[i].earliest(from, length, need[i]); start > from {
				if from, agreed, leaps = start, 0, leaps-1; leaps == 0 {
					return from, false
				}
			}
		}
		agreed++
	}
	return from, true
}

// Free returns the most of each resource that is free throughout span. It is
// negative where Occupy went past the capacity.
func (t *Table) Free(span Span) Amounts {
	free := make(Amounts, len(t.profiles))
	for i := range t.profiles {
		free[i] = t.profiles[i].lowest(span)
	}
	return free
}

// NextChange returns the first time after the given one at which the free
// amount of any resource changes, or Never.
func (t *Table) NextChange(after int64) int64 {
	next := Never
	for i := range t.profiles {
		if root := t.profiles[i].root; root != nil {
			next = min(next, root.firstAfter(after))
		}
	}
	return next
}
