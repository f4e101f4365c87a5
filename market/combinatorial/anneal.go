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

// anneal improves the allocation by simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983).
// A move makes room for one consumer, places again the consumers that it evicted, and offers
// what is left to a few losers. A move that loses too much welfare is undone.
//
// A free cell is credited with a part of its toll, since a later move will probably fill it. In a
// tight book nearly every move would otherwise lose. The credit falls to nothing by the end.
func (s *solver) anneal(limit int64, bound float64) {
	const (
		movesPerConsumer, movesPerPair = 600, 30 // these end the search of a small book early
		losersPerMove                  = 2
		lastHeat                       = 0.12 // as a share of the first
		firstCredit                    = 0.85 // as a share of the tolls
		stepsPerMove                   = 60   // beside those of placing consumers
	)
	s.restore()
	heat := s.firstHeat(limit)
	lottery := s.lottery()
	draw := func() int { return lottery[s.random.IntN(len(lottery))] }
	start := s.steps
	moves := len(s.consumers) * max(movesPerConsumer, movesPerPair*len(s.consumers))
	var changes []change
	for move := 0; move < moves && s.steps < limit && !s.beaten(bound); move++ {
		left := 1 - max(float64(move)/float64(moves), float64(s.steps-start)/float64(limit-start))
		before := s.welfare
		tolled := s.tolled
		s.steps += stepsPerMove
		weight := 0.5 + s.random.Float64()/2
		if s.random.IntN(4) == 0 {
			weight = 0
		}
		changes = s.makeRoom(draw(), changes[:0])
		evicted := changes[1:]
		s.random.Shuffle(len(evicted), func(i, j int) { evicted[i], evicted[j] = evicted[j], evicted[i] })
		for _, change := range changes {
			s.admit(change.consumer, weight)
		}
		for range losersPerMove {
			if other := draw(); s.awards[other].job == nil {
				changes = append(changes, change{consumer: other})
				s.admit(other, weight)
			}
		}
		temperature := heat * (lastHeat + (1-lastHeat)*left)
		gain := float64(s.welfare-before) - firstCredit*math.Sqrt(left)*(s.tolled-tolled)
		if gain >= temperature*math.Log(s.random.Float64()) {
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

// firstHeat returns the temperature at which annealing starts. The more often there is time to
// visit each consumer, the more of the allocation the search can afford to melt.
func (s *solver) firstHeat(limit int64) float64 {
	const heatAtOneVisit, mostHeat = 0.0013, 0.07 // as shares of a consumer's mean welfare
	before := s.steps
	s.relax() // one visit to each consumer
	visits := float64(max(0, limit-s.steps)) / float64(max(1, s.steps-before))
	return min(mostHeat, heatAtOneVisit*math.Sqrt(visits)) * float64(s.record) / float64(len(s.consumers))
}

// lottery returns a list from which to draw consumers. One that often won in the relaxations has
// more tickets, since in a tight book most of the others have no hope.
func (s *solver) lottery() []int {
	const extraTickets, likelyShare = 8, 0.25
	var tickets []int
	for c := range s.consumers {
		share := 0.0
		for _, j := range s.consumers[c].jobs {
			share += j.share
		}
		for range 1 + int(extraTickets*min(1, share/likelyShare)) {
			tickets = append(tickets, c)
		}
	}
	return tickets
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
