package slottable_test

import (
	"fmt"
	"testing"

	"parley.example/parley/slottable"
)

// splitMix is the SplitMix64 generator, which defines the workload.
type splitMix uint64

func (s *splitMix) next() uint64 {
	*s += 0x9e3779b97f4a7c15
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func (s *splitMix) request() (units, length int64) {
	return int64(1 + s.next()%128), int64(1 + s.next()%43200)
}

// fill places n random requests on 128 units, each at its earliest fit.
func fill(n int) (*slottable.Table, []booking) {
	table, random, held := slottable.New(128), splitMix(1), make([]booking, n)
	for i := range held {
		units, length := random.request()
		need := slottable.Amounts{units}
		start := table.Earliest(0, length, need)
		held[i] = booking{slottable.Span{Start: start, End: start + length}, need}
		table.Occupy(held[i].span, need)
	}
	return table, held
}

// The sums come from placing the same requests with Flux's planner.
func TestFillMatchesAnIndependentPlanner(t *testing.T) {
	for n, want := range map[int]int64{1000: 4822688465, 10_000: 478654520342} {
		_, held := fill(n)
		var sum int64
		for _, b := range held {
			sum += b.span.Start
		}
		if sum != want {
			t.Errorf("%d spans: the starts sum to %d, want %d", n, sum, want)
		}
	}
}

func BenchmarkTable(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		table, held := fill(n)
		random := splitMix(2)
		earliest := func() {
			units, length := random.request()
			table.Earliest(0, length, slottable.Amounts{units})
		}
		rebook := func() {
			h := held[random.next()%uint64(n)]
			table.Release(h.span, h.need)
			if err := table.Reserve(h.span, h.need); err != nil {
				b.Fatal(err)
			}
		}
		run := func(name string, op func()) {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				for b.Loop() {
					op()
				}
			})
		}
		run("earliest", earliest)
		run("release+reserve", rebook)
		run("release+reserve+earliest", func() { rebook(); earliest() })
	}
}
