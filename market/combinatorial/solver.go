package combinatorial

import (
	"math"
	"math/rand/v2"
	"slices"

	"parley.example/parley/agreement/api"
)

// The default effort, in steps of a few nanoseconds.
const (
	leastSteps   = 150_000_000
	stepsPerPart = 100_000
	mostSteps    = 1_400_000_000
	smallBook    = 200 // parts, up to which a proof is worth more steps
	proofSteps   = 1_000_000_000
)

// solver determines the winners, by Lagrangian relaxation. It puts a toll on each cell, which
// is the multiplier of that cell's constraint and stands for its worth to others. Tolls guide
// the search for allocations, and bound the welfare of any allocation.
type solver struct {
	*problem
	random *rand.Rand
	steps  int64

	prices  []float64 // by bundle
	tolls   []float64 // by cell
	sums    []float64 // by cell: the bundle's tolls in earlier slots
	offered []uint64  // a set of bundles for each slot
	rules   [][]rule  // by bundle
	pinned  map[*part]int

	free    []uint64 // offered, less what awards take
	owners  []int32  // by cell: the consumer, plus one
	awards  []award  // by consumer
	welfare api.Money
	tolled  float64 // on the cells that awards take; only its changes while the tolls stand still mean anything

	best   []award
	record api.Money // the welfare of best

	demand, direction []float64 // by cell
	relaxed           []seat
	trial, chosen     []seat
	seating           []seat
}

func newSolver(p *problem) *solver {
	cells := len(p.bundles) * p.slots
	s := &solver{
		problem: p, random: rand.New(rand.NewPCG(1, 1)),
		tolls: make([]float64, cells), sums: make([]float64, cells+len(p.bundles)),
		demand: make([]float64, cells), direction: make([]float64, cells),
		offered: make([]uint64, p.words*p.slots), rules: make([][]rule, len(p.bundles)), pinned: map[*part]int{},
		owners: make([]int32, cells), awards: make([]award, len(p.consumers)), best: make([]award, len(p.consumers)),
	}
	for i, b := range p.bundles {
		s.prices = append(s.prices, float64(b.price))
		for slot := b.from; slot < b.to; slot++ {
			s.offered[slot*p.words+i/64] |= 1 << (i % 64)
		}
	}
	s.free = slices.Clone(s.offered)
	return s
}

// solve leaves its allocation in best, and returns a bound on welfare.
func (s *solver) solve(steps int64) api.Money {
	proof := int64(0)
	if steps == 0 {
		steps = min(max(leastSteps, stepsPerPart*int64(s.parts)), mostSteps)
		if s.parts <= smallBook {
			proof = proofSteps
		}
	}
	s.rebuild()
	bound := s.relax()
	if !s.beaten(bound) {
		s.estimateTolls(s.steps + steps/100*35)
		s.rebuild()
		bound = min(bound, s.tighten(300, s.steps+steps/10))
		s.rebuild()
		s.anneal(steps/100*95, bound)
	}
	if s.beaten(bound) || s.branch(steps+proof) {
		return s.record
	}
	return max(s.record, api.Money(math.Floor(padded(bound))))
}

// padded allows for rounding in the sums that make a bound.
func padded(bound float64) float64 { return bound + math.Abs(bound)*1e-12 + 1e-6 }

// beaten reports whether nothing under a bound can pass the record. Welfare is
// a whole number.
func (s *solver) beaten(bound float64) bool {
	return math.IsInf(bound, -1) || padded(bound) < float64(s.record+1)
}

// grant replaces what a consumer has won.
func (s *solver) grant(c int, won award) {
	s.occupy(s.awards[c].seats, 0)
	s.occupy(won.seats, int32(c+1))
	s.tolled += s.toll(won.seats) - s.toll(s.awards[c].seats)
	s.welfare += won.surplus - s.awards[c].surplus
	s.awards[c] = won
}

// toll returns the tolls on the cells of some seats.
func (s *solver) toll(seats []seat) (sum float64) {
	for _, seat := range seats {
		sum += s.sums[s.cell(seat.bundle, seat.end())] - s.sums[s.cell(seat.bundle, seat.start)]
	}
	return sum
}

func (s *solver) occupy(seats []seat, owner int32) {
	s.flip(s.free, seats)
	for _, seat := range seats {
		for slot := seat.start; slot < seat.end(); slot++ {
			s.owners[s.cell(seat.bundle, slot)] = owner
		}
	}
}

// flip takes seats out of the open cells, or puts them back.
func (s *solver) flip(open []uint64, seats []seat) {
	for _, seat := range seats {
		s.steps += int64(seat.part.Length)
		for slot := seat.start; slot < seat.end(); slot++ {
			open[slot*s.words+seat.bundle/64] ^= 1 << (seat.bundle % 64)
		}
	}
}

// award copies a consumer's seats.
func (s *solver) award(seats []seat) award {
	won := award{seats[0].part.job, slices.Clone(seats), seats[0].part.job.value}
	for _, seat := range seats {
		won.surplus -= s.reserve(seat)
	}
	return won
}

// keep saves the allocation if it is the best so far. While the welfare is zero it saves each
// one, since a later one may have more trades.
func (s *solver) keep() {
	if s.welfare > s.record || s.record == 0 && s.welfare == 0 {
		s.record = s.welfare
		copy(s.best, s.awards)
		s.steps += int64(len(s.best))
	}
}
