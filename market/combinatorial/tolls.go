package combinatorial

import (
	"math"
	"slices"
)

func (s *solver) sumTolls() {
	for cell, toll := range s.tolls {
		s.sums[cell+len(s.bundles)] = s.sums[cell] + toll
	}
	s.steps += int64(len(s.tolls))
}

// estimateTolls finds rough tolls. Each consumer in turn raises the tolls of the cells that it
// would take, and all tolls fall after each pass. Since the next consumer sees the rise, a few
// passes spread demand over thousands of bundles.
func (s *solver) estimateTolls(limit int64) {
	const passes, firstRise, lastRise = 100, 0.1, 0.002
	var value, slots float64
	for _, seat := range s.relaxed {
		slots += float64(seat.part.Length)
	}
	for _, seats := range byJob(s.relaxed) {
		value += float64(s.award(seats).surplus)
	}
	start := s.steps
	for pass := 0; pass < passes && s.steps < limit; pass++ {
		progress := max(float64(pass)/passes, float64(s.steps-start)/float64(limit-start))
		rise := value / max(1, slots) * firstRise * math.Pow(lastRise/firstRise, progress)
		for _, c := range s.random.Perm(len(s.consumers)) {
			seats, _ := s.respond(c, view{open: s.offered, weight: 1}, 0)
			for _, seat := range seats {
				for slot := seat.start; slot < s.slots; slot++ {
					if slot < seat.end() {
						s.tolls[s.cell(seat.bundle, slot)] += rise
					}
					s.sums[s.cell(seat.bundle, slot+1)] += rise * float64(min(slot+1, seat.end())-seat.start)
				}
				s.steps += int64(s.slots - seat.start)
			}
		}
		for cell, toll := range s.tolls {
			s.tolls[cell] = max(0, toll-rise)
		}
		s.sumTolls()
	}
}

// byJob cuts a list of seats where the job changes.
func byJob(seats []seat) (jobs [][]seat) {
	for start, end := 0, 1; end <= len(seats); end++ {
		if end == len(seats) || seats[end].part.job != seats[start].part.job {
			jobs = append(jobs, seats[start:end])
			start = end
		}
	}
	return jobs
}

// relax lets every consumer take its best cells at their tolls, even if others take them too.
// The consumers' profits plus all tolls bound the welfare. It leaves their seats in relaxed,
// and the number of takers of each cell in demand.
func (s *solver) relax() (bound float64) {
	clear(s.demand)
	s.relaxed = s.relaxed[:0]
	for _, sum := range s.sums[len(s.tolls):] {
		bound += sum
	}
	for c := range s.consumers {
		floor := 0.0
		if s.consumers[c].required > 0 {
			floor = math.Inf(-1)
		}
		seats, profit := s.respond(c, view{s.offered, 1, true}, floor)
		bound += profit
		s.relaxed = append(s.relaxed, seats...)
		for _, seat := range seats {
			for slot := seat.start; slot < seat.end(); slot++ {
				s.demand[s.cell(seat.bundle, slot)]++
			}
		}
	}
	return bound
}

// tighten lowers the bound by deflected subgradient steps, and keeps the tolls
// that gave the lowest.
func (s *solver) tighten(rounds int, limit int64) float64 {
	const memory, patience = 0.7, 8
	best := math.Inf(1)
	tolls := slices.Clone(s.tolls)
	pace := 1.0
	stalled := 0
	clear(s.direction)
	for round := 0; round == 0 || round < rounds && s.steps < limit; round++ {
		bound := s.relax()
		stalled++
		if bound < best {
			best = bound
			stalled = 0
			copy(tolls, s.tolls)
		} else if stalled%patience == 0 {
			pace /= 2
		}
		if s.beaten(best) {
			break
		}
		s.countShares(round)
		norm := 0.0
		for cell, takers := range s.demand {
			d := memory*s.direction[cell] + takers - 1
			if d < 0 && s.tolls[cell] == 0 {
				d = 0
			}
			s.direction[cell] = d
			norm += d * d
		}
		step := pace * (bound - float64(s.record)) / max(1, norm)
		for cell, d := range s.direction {
			s.tolls[cell] = max(0, s.tolls[cell]+step*d)
		}
		s.steps += int64(len(s.tolls))
		s.sumTolls()
	}
	copy(s.tolls, tolls)
	s.sumTolls()
	return best
}

// countShares adds the latest relaxation to each job's mean.
func (s *solver) countShares(round int) {
	weight := 1 / float64(round+1)
	for _, c := range s.consumers {
		for _, j := range c.jobs {
			j.share *= 1 - weight
		}
	}
	for i, seat := range s.relaxed {
		if i == 0 || seat.part.job != s.relaxed[i-1].part.job {
			seat.part.job.share += weight
		}
	}
}
