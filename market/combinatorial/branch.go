package combinatorial

import (
	"math"
	"slices"
)

// rule says that a part must, or must not, have a bundle in a slot.
type rule struct {
	part *part
	slot int
	must bool
}

// allowed reports whether a seat keeps the rules of the current branch.
func (s *solver) allowed(seat seat) bool {
	if len(s.pinned) > 0 {
		if bundle, ok := s.pinned[seat.part]; ok && bundle != seat.bundle {
			return false
		}
	}
	for _, r := range s.rules[seat.bundle] {
		covers := seat.start <= r.slot && r.slot < seat.end()
		if r.part == seat.part && covers != r.must || r.part != seat.part && covers && r.must {
			return false
		}
	}
	return true
}

// branch searches all allocations that keep the current rules, and reports
// whether it finished within the limit.
func (s *solver) branch(limit int64) bool {
	const rounds = 40
	if s.steps >= limit {
		return false
	}
	bound := s.tighten(rounds, limit)
	if s.beaten(bound) {
		return true
	}
	s.rebuild()
	if s.beaten(bound) {
		return true
	}
	tolls := slices.Clone(s.tolls)
	explore := func() bool {
		copy(s.tolls, tolls)
		s.sumTolls()
		return s.branch(limit)
	}
	if j := s.undecided(); j != nil {
		if !s.requiring(j, explore) {
			return false
		}
		j.barred++
		defer func() { j.barred-- }()
		return explore()
	}
	taker, slot, contested := s.conflict()
	if !contested {
		return true
	}
	with := func(must bool) bool {
		rules := s.rules[taker.bundle]
		s.rules[taker.bundle] = append(rules, rule{taker.part, slot, must})
		defer func() { s.rules[taker.bundle] = rules }()
		if _, already := s.pinned[taker.part]; must && !already {
			s.pinned[taker.part] = taker.bundle
			defer delete(s.pinned, taker.part)
		}
		return explore()
	}
	return s.requiring(taker.part.job, func() bool { return with(true) }) && with(false)
}

// requiring explores the allocations in which a job wins.
func (s *solver) requiring(j *job, explore func() bool) bool {
	c := &s.consumers[j.consumer]
	adjust := func(by int) {
		c.required += by
		for _, other := range c.jobs {
			if other != j {
				other.barred += by
			}
		}
	}
	adjust(1)
	defer adjust(-1)
	return explore()
}

// undecided returns the job with most at stake among those that the
// relaxations only sometimes choose.
func (s *solver) undecided() (found *job) {
	const leastDoubt = 0.05
	most := 0.0
	for _, c := range s.consumers {
		for _, j := range c.jobs {
			if doubt := math.Min(j.share, 1-j.share); doubt > leastDoubt && doubt*float64(j.value) > most {
				found = j
				most = doubt * float64(j.value)
			}
		}
	}
	return found
}

// conflict returns a seat of the relaxation, and a slot in which another seat wants the same
// bundle. While there is no conflict, the relaxation is an allocation, and the tolls on unused
// cells are dropped. When no such toll is left, that allocation is the best of this branch.
func (s *solver) conflict() (taker seat, at int, contested bool) {
	for dropped := true; dropped; {
		s.relax()
		highest := -1.0
		for _, seat := range s.relaxed {
			for slot := seat.start; slot < seat.end(); slot++ {
				cell := s.cell(seat.bundle, slot)
				if stake := (1 + s.tolls[cell]) * float64(seat.part.Length); s.demand[cell] > 1 && stake > highest {
					taker = seat
					at = slot
					highest = stake
				}
			}
		}
		if highest >= 0 {
			return taker, at, true
		}
		for c := range s.consumers {
			s.grant(c, award{})
		}
		for _, seats := range byJob(s.relaxed) {
			if won := s.award(seats); won.surplus >= 0 {
				s.grant(won.job.consumer, won)
			}
		}
		s.keep()
		dropped = false
		for cell, takers := range s.demand {
			if takers == 0 && s.tolls[cell] > 0 {
				s.tolls[cell] = 0
				dropped = true
			}
		}
		s.sumTolls()
	}
	return seat{}, 0, false
}
