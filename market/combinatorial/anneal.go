package combinatorial

import (
	"cmp"
	"math"
	"slices"
)

// admit gives a consumer with no award its best job among the free cells, if
// that adds welfare.
func (s *solver) admit(c int, weight float64) {
	floor := -0.5 // a job that just covers its cost is still a trade
	if weight > 0 {
		floor = math.Inf(-1)
	}
	if seats, _ := s.respond(c, view{open: s.free, weight: weight}, floor); seats != nil {
		if won := s.award(seats); won.surplus >= 0 {
			s.grant(c, won)
		}
	}
}

// rebuild allocates from nothing, to the most profitable consumers first.
func (s *solver) rebuild() {
	order := make([]int, len(s.consumers))
	profits := make([]float64, len(s.consumers))
	for c := range order {
		order[c] = c
		s.grant(c, award{})
		_, profits[c] = s.respond(c, view{s.offered, 1, true}, math.Inf(-1))
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(profits[b], profits[a]) })
	for _, c := range order {
		s.admit(c, 1)
	}
	s.polish()
}

// polish gives each consumer its best job among the free cells, ignoring tolls.
func (s *solver) polish() {
	for c := range s.consumers {
		had := s.awards[c]
		s.grant(c, award{})
		s.admit(c, 0)
		if s.awards[c].surplus < had.surplus || s.awards[c].job == nil {
			s.grant(c, had)
		}
	}
	s.keep()
}

// change records a consumer's award before a move, so that the move can be undone.
type change struct {
	consumer int
	had      award
}

// anneal improves the allocation by simulated annealing. A move makes room for one consumer,
// and places again the consumers that it evicted. A move that loses too much welfare is
// undone.
func (s *solver) anneal(limit int64, bound float64) {
	const movesPerConsumer, heat = 600, 0.015
	s.restore()
	start := s.steps
	moves := movesPerConsumer * len(s.consumers)
	scale := heat * float64(s.record) / float64(len(s.consumers))
	var changes []change
	for move := 0; move < moves && s.steps < limit && !s.beaten(bound); move++ {
		left := 1 - max(float64(move)/float64(moves), float64(s.steps-start)/float64(limit-start))
		before := s.welfare
		weight := 0.5 + s.random.Float64()/2
		if s.random.IntN(4) == 0 {
			weight = 0
		}
		changes = s.makeRoom(s.random.IntN(len(s.consumers)), changes[:0])
		evicted := changes[1:]
		s.random.Shuffle(len(evicted), func(i, j int) { evicted[i], evicted[j] = evicted[j], evicted[i] })
		for _, change := range changes {
			s.admit(change.consumer, weight)
		}
		if other := s.random.IntN(len(s.consumers)); s.awards[other].job == nil {
			changes = append(changes, change{consumer: other})
			s.admit(other, weight)
		}
		if float64(s.welfare-before) >= scale*left*math.Log(s.random.Float64()) {
			s.keep()
			continue
		}
		for _, change := range changes {
			s.grant(change.consumer, award{})
		}
		for _, change := range slices.Backward(changes) {
			s.grant(change.consumer, change.had)
		}
	}
	s.restore()
	s.polish()
}

// restore goes back to the best allocation.
func (s *solver) restore() {
	for c := range s.consumers {
		s.grant(c, award{})
	}
	for c, won := range s.best {
		s.grant(c, won)
	}
}

// makeRoom evicts a consumer, and every consumer that holds a cell which one of its jobs might use.
func (s *solver) makeRoom(c int, changes []change) []change {
	evict := func(c int) {
		changes = append(changes, change{c, s.awards[c]})
		s.grant(c, award{})
	}
	jobs := s.consumers[c].jobs
	j := jobs[s.random.IntN(len(jobs))]
	if other := jobs[s.random.IntN(len(jobs))]; other.share > j.share {
		j = other
	}
	some := s.awards[c].job == j // then one better seat is already a gain
	evict(c)
	for _, b := range j.blocks {
		if b.first > b.last {
			break
		}
		start := b.first + s.random.IntN(b.last-b.first+1)
		for _, p := range b.parts {
			if some && s.random.IntN(2) == 0 {
				continue
			}
			bundle, _ := s.cheapest(p, start, view{open: s.offered, weight: 1}, math.Inf(1), s.random.Uint64())
			for slot := start; bundle >= 0 && slot < start+p.Length; slot++ {
				if owner := s.owners[s.cell(bundle, slot)]; owner != 0 {
					evict(int(owner - 1))
				}
			}
		}
	}
	return changes
}
