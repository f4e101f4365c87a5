package plan

import (
	"cmp"
	"slices"
)

// maxJustifications bounds the rounds of justification at the default effort.
const maxJustifications = 3

// search keeps the best of the plans that it tries.
type search struct {
	*problem
	bound int64
	// Deadlines have no say in shortest, so it is found again when they are moved.
	shortest *Plan
	thrift   []float64 // of the strategy that gave shortest
	timely   *Plan     // the shortest that meets the deadlines
}

// search returns the best plan that the request's effort finds, or nil.
func (p *problem) search() *Plan {
	s := &search{problem: p}
	heft := p.rank(rankings[0], false)
	if first := s.try(strategy{order: heft, listed: len(p.tasks) > 1}); first != nil {
		s.bound = p.bound(first)
	}
	if len(p.tasks) > 1 && !s.optimal() && (p.Effort != Fast || s.timely == nil) {
		s.deepen(heft)
	}
	best := s.leader()
	if best != nil {
		best.Bound = s.bound
	}
	return best
}

// deepen goes on from HEFT's plan.
func (s *search) deepen(heft []int) {
	s.startMeter()
	s.shorten(heft)
	if s.shortest == nil {
		return
	}
	fallback := s.shortest
	if s.timely == nil {
		for _, urgent := range s.deadlineStrategies() {
			s.try(urgent)
		}
	}
	if s.Effort == Best && !s.optimal() {
		s.refine(heft)
	}
	s.shortest = fallback
}

// shorten is the default effort. Half of its steps are kept for justification.
func (s *search) shorten(heft []int) {
	budget := defaultSteps + defaultStepsPerTask*len(s.tasks)
	if s.shortest != nil && slices.Max(s.meter.nodes)*len(s.tasks) > budget {
		return // one more pass would be too many
	}
	for other := range s.alternatives(heft) {
		s.try(other)
		if s.optimal() || s.shortest != nil && s.meter.steps > budget/2 {
			break
		}
	}
	for range maxJustifications {
		was := s.shortest
		if was == nil || was.End <= s.bound || s.meter.steps > budget {
			return
		}
		order := s.justify(s.draftOf(was))
		thrift := s.thrift
		s.try(strategy{order: order, site: was.site, thrift: thrift})
		if len(s.Sites) > 1 {
			s.try(strategy{order: order, thrift: thrift})
		}
		if s.shortest.End == was.End {
			return
		}
	}
}

// leader returns the best plan so far, or nil.
func (s *search) leader() *Plan { return cmp.Or(s.timely, s.shortest) }

func (s *search) optimal() bool { return s.timely != nil && s.timely.End <= s.bound }

// try returns the plan that a strategy gives, or nil.
func (s *search) try(how strategy) *Plan {
	plan := s.schedule(how)
	if shorter(plan, s.shortest) {
		s.shortest = plan
		s.thrift = how.thrift
	}
	if shorter(plan, s.timely) && plan.Late < 0 {
		s.timely = plan
	}
	return plan
}

// shorter reports whether a plan ends before another or, ending with it, starts
// its tasks sooner. Any plan is shorter than none.
func shorter(a, b *Plan) bool {
	return a != nil && (b == nil || cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.starts, b.starts)) < 0)
}

// better returns the plan that meets its deadlines, or else the shorter. Either may
// be nil. Among equals it keeps the first.
func better(a, b *Plan) *Plan {
	if a != nil && b != nil && (a.Late < 0) != (b.Late < 0) {
		if a.Late < 0 {
			return a
		}
		return b
	}
	if shorter(b, a) {
		return b
	}
	return a
}
