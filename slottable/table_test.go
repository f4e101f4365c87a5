package slottable_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"parley.example/parley/slottable"
)

// twin is the obvious table: the free amounts at every instant.
type twin []slottable.Amounts

func newTwin(horizon int, capacity slottable.Amounts) twin {
	tw := make(twin, horizon)
	for i := range tw {
		tw[i] = slices.Clone(capacity)
	}
	return tw
}

func (tw twin) clone() twin {
	c := make(twin, len(tw))
	for i := range tw {
		c[i] = slices.Clone(tw[i])
	}
	return c
}

func (tw twin) shift(b booking, sign int64) {
	for _, free := range tw[b.span.Start:b.span.End] {
		for r, units := range b.need {
			free[r] += sign * units
		}
	}
}

func (tw twin) free(span slottable.Span) slottable.Amounts {
	least := slices.Clone(tw[span.Start])
	for _, free := range tw[span.Start:span.End] {
		for r := range least {
			least[r] = min(least[r], free[r])
		}
	}
	return least
}

func covers(free, need slottable.Amounts) bool {
	for r, units := range need {
		if units > 0 && units > free[r] {
			return false
		}
	}
	return true
}

func (tw twin) earliest(from, length int64, need slottable.Amounts) int64 {
	start := from
	for at := from; at < int64(len(tw)) && at-start < length; at++ {
		if !covers(tw[at], need) {
			start = at + 1
		}
	}
	return start
}

func (tw twin) nextChange(after int64) int64 {
	for at := after + 1; at < int64(len(tw)); at++ {
		if !slices.Equal(tw[at], tw[at-1]) {
			return at
		}
	}
	return slottable.Never
}

type booking struct {
	span slottable.Span
	need slottable.Amounts
}

// pair drives a table and its twin with the same random operations.
type pair struct {
	table    *slottable.Table
	twin     twin
	held     []booking
	capacity slottable.Amounts
	rand     *rand.Rand
}

func (p *pair) draw() booking {
	length := 1 + p.rand.Int64N(1+p.rand.Int64N(40))
	start := p.rand.Int64N(int64(len(p.twin)) - length - 1)
	need := make(slottable.Amounts, len(p.capacity))
	for r, c := range p.capacity {
		need[r] = p.rand.Int64N(1 + p.rand.Int64N(c+1))
	}
	return booking{slottable.Span{Start: start, End: start + length}, need}
}

func (p *pair) change(t *testing.T, releasePercent int) {
	t.Helper()
	b := p.draw()
	switch roll := p.rand.IntN(100); {
	case roll < releasePercent && len(p.held) > 0:
		i := p.rand.IntN(len(p.held))
		p.table.Release(p.held[i].span, p.held[i].need)
		p.twin.shift(p.held[i], +1)
		p.held = slices.Delete(p.held, i, i+1)
		return
	case roll == 99:
		p.table.Occupy(b.span, b.need)
	default:
		err := p.table.Reserve(b.span, b.need)
		if fits := covers(p.twin.free(b.span), b.need); fits != (err == nil) {
			t.Fatalf("Reserve(%v) = %v, but fitting is %v", b, err, fits)
		}
		if err != nil {
			return
		}
	}
	p.twin.shift(b, -1)
	p.held = append(p.held, b)
}

func (p *pair) compare(t *testing.T, queries int) {
	t.Helper()
	for range queries {
		b := p.draw()
		from, length := b.span.Start/(1+p.rand.Int64N(9)), b.span.Length()*(1+p.rand.Int64N(6))
		if got, want := p.table.Earliest(from, length, b.need), p.twin.earliest(from, length, b.need); got != want {
			t.Fatalf("Earliest(%d, %d, %v) = %d, want %d", from, length, b.need, got, want)
		}
		window := slottable.Span{Start: max(from, b.span.End-900), End: b.span.End}
		if got, want := p.table.Free(window), p.twin.free(window); !slices.Equal(got, want) {
			t.Fatalf("Free(%v) = %v, want %v", window, got, want)
		}
		if got, want := p.table.NextChange(from), p.twin.nextChange(from); got != want {
			t.Fatalf("NextChange(%d) = %d, want %d", from, got, want)
		}
	}
}

func TestTableAgreesWithItsTwin(t *testing.T) {
	for seed, capacity := range []slottable.Amounts{{1}, {7}, {128}, {1 << 40}, {16, 4}, {9, 200, 3, 5}} {
		t.Run(fmt.Sprint(capacity), func(t *testing.T) {
			p := &pair{
				table: slottable.New(capacity...), twin: newTwin(20_000, capacity),
				capacity: capacity, rand: rand.New(rand.NewPCG(uint64(seed), 1)),
			}
			var clones []*pair
			for round := range 120 {
				releasePercent := 10
				if round >= 80 {
					releasePercent = 95
				}
				for range 100 {
					p.change(t, releasePercent)
				}
				p.compare(t, 40)
				if round%20 == 10 {
					c := *p
					c.table = p.table.Clone()
					c.twin = p.twin.clone()
					c.held = slices.Clone(p.held)
					clones = append(clones, &c)
				}
				for _, c := range clones {
					c.change(t, 50)
					c.compare(t, 2)
				}
			}
			for _, b := range p.held {
				p.table.Release(b.span, b.need)
			}
			if next := p.table.NextChange(-1); next != slottable.Never {
				t.Errorf("with everything released, the table still changes at %d", next)
			}
		})
	}
}

// Each resource is free only while the other is not, so searches pass subtrees by
// what earlier ones missed.
func TestResourcesThatAreTightInTurn(t *testing.T) {
	capacity := slottable.Amounts{9, 9}
	p := &pair{table: slottable.New(capacity...), twin: newTwin(20_000, capacity), capacity: capacity, rand: rand.New(rand.NewPCG(9, 1))}
	for at := int64(0); at < 19_000; at += 2 {
		first := p.rand.Int64N(10)
		b := booking{slottable.Span{Start: at, End: at + 2}, slottable.Amounts{first, 9 - first}}
		p.table.Occupy(b.span, b.need)
		p.twin.shift(b, -1)
		p.held = append(p.held, b)
	}
	for range 20 {
		p.compare(t, 200)
		p.change(t, 100)
	}
}

func TestImpossibleRequests(t *testing.T) {
	table := slottable.New(4, 2)
	if got := table.Earliest(0, 1, slottable.Amounts{1, 3}); got != slottable.Never {
		t.Errorf("Earliest past the capacity = %d, want Never", got)
	}
	if err := table.Reserve(slottable.Span{End: 5}, slottable.Amounts{1, 3}); !errors.Is(err, slottable.ErrFull) {
		t.Errorf("Reserve past the capacity = %v, want ErrFull", err)
	}
	if err := table.Reserve(slottable.Span{Start: 5, End: 5}, slottable.Amounts{1}); err == nil {
		t.Error("Reserve took an empty span")
	}
	if free := table.Free(slottable.Span{End: 9}); !slices.Equal(free, slottable.Amounts{4, 2}) {
		t.Errorf("refusals left %v free", free)
	}
}

func TestClonesAreUsedConcurrently(t *testing.T) {
	table, two := slottable.New(2), slottable.Amounts{2}
	for at := int64(0); at < 9000; at += 3 {
		table.Occupy(slottable.Span{Start: at, End: at + 2}, slottable.Amounts{1})
	}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			c := table.Clone()
			for want := int64(8999); want < 9200; want += 2 {
				if got := c.Earliest(0, 2, two); got != want {
					t.Errorf("Earliest = %d, want %d", got, want)
					return
				}
				c.Occupy(slottable.Span{Start: want, End: want + 2}, two)
			}
		})
	}
	group.Wait()
}

func Example() {
	const cores, gpus = 16, 2
	table := slottable.New(cores, gpus)
	if err := table.Reserve(slottable.Span{Start: 0, End: 3600}, slottable.Amounts{8, 2}); err != nil {
		fmt.Println(err)
	}
	fmt.Println(table.Earliest(0, 600, slottable.Amounts{8, 0}))
	fmt.Println(table.Earliest(0, 600, slottable.Amounts{4, 1}))
	fmt.Println(table.Free(slottable.Span{Start: 1800, End: 7200}))
	// Output:
	// 0
	// 3600
	// [8 0]
}
