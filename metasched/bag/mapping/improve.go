package mapping

import (
	"math"
	"slices"
)

const (
	// maxImproved bounds the tasks times machines of a problem that is improved.
	maxImproved = 1 << 18
	// The sharpness rises by sharpening from a level at which the sum is about the
	// mean end, to one at which it is about the last.
	bluntest, sharpest, sharpening = 4, 1500, 1.1
	// maxSweeps bounds the passes at one sharpness, and maxPairs the swaps that one pass tries.
	maxSweeps = 8
	maxPairs  = 1 << 18
	// tolerance is the share of a plan's length that is not worth a search. Estimates are much coarser.
	tolerance = 0.005
)

// search lowers the sum, over the machines, of weight × exp(sharpness × ready). Unlike
// the last end, which that approaches, it gains from a step on any machine: slack that
// is won elsewhere is there for the last machine's tasks later.
type search struct {
	*Problem
	*Plan
	sharpness, origin float64
	strain            []float64 // by machine: its term of the sum
	bias              []float64 // by machine: the logarithm of its weight in the sum
	stride            int       // moves the partners of a swap on between passes
	steps             int
}

// improve returns a plan that is no worse.
func (p *Problem) improve(start *Plan) *Plan {
	first := math.Inf(1)
	for _, m := range p.Machines {
		first = min(first, m.From)
	}
	if !(start.End > first) {
		return start
	}
	best := start
	bound := p.bound()
	good := func() bool { return best.Unplaced == 0 && bound.excludes(best.End-tolerance*(best.End-first)) }
	s := &search{Problem: p, Plan: start.clone(), strain: make([]float64, len(p.Machines)), bias: make([]float64, len(p.Machines))}
	for level := float64(bluntest); level < sharpest && !good(); level *= sharpening {
		s.sharpness = level / (best.End - first)
		s.origin = best.End
		for m := range s.strain {
			s.strain[m] = s.strainWith(m, 0)
		}
		for sweep := 0; sweep < maxSweeps && !good() && s.sweep(); sweep++ {
			s.sum()
			if s.beats(best) {
				best = s.clone()
			}
		}
		s.reweigh()
	}
	best.Steps = s.steps
	return best
}

// reweigh gives more weight to the machines that end late, by the exponential method of
// multipliers (Kort and Bertsekas, 1972). The weights come to say what each machine's time is
// worth. The ends then even out while the sum is still blunt enough to let long tasks move.
func (s *search) reweigh() {
	const damping, maxBias = 0.5, 5
	mean := 0.0
	for _, ready := range s.Ready {
		mean += ready / float64(len(s.Ready))
	}
	for m, ready := range s.Ready {
		bias := s.bias[m] + damping*s.sharpness*(ready-mean)
		s.bias[m] = min(maxBias, max(-maxBias, bias))
	}
}

func (plan *Plan) clone() *Plan {
	return &Plan{Machine: slices.Clone(plan.Machine), Ready: slices.Clone(plan.Ready), End: plan.End, Unplaced: plan.Unplaced}
}

// sum works the times out afresh, so that rounding does not build up.
func (s *search) sum() {
	fresh := s.emptyPlan()
	for task, m := range s.Machine {
		if m != Nowhere {
			fresh.put(task, int(m), s.Time(task, int(m)))
		}
	}
	s.Plan = fresh
}

func (s *search) strainWith(machine int, more float64) float64 {
	return math.Exp(s.sharpness*(s.Ready[machine]+more-s.origin) + s.bias[machine])
}

// shift adds time to two machines, if that fits and lowers the sum.
func (s *search) shift(a int, toA float64, b int, toB float64) bool {
	// The sum is convex, so its slope rules out most steps at little cost.
	if !(s.strain[a]*toA+s.strain[b]*toB < 0) || s.Ready[a]+toA > s.Machines[a].To || s.Ready[b]+toB > s.Machines[b].To {
		return false
	}
	strainA := s.strainWith(a, toA)
	strainB := s.strainWith(b, toB)
	if strainA+strainB >= (s.strain[a]+s.strain[b])*(1-1e-9) {
		return false
	}
	s.strain[a], s.strain[b] = strainA, strainB
	s.Ready[a], s.Ready[b] = s.Ready[a]+toA, s.Ready[b]+toB
	return true
}

// sweep tries to move each task, and to swap it. It reports whether any did.
func (s *search) sweep() (changed bool) {
	n := len(s.Machine)
	partners := max(1, min(n/2, maxPairs/n))
	for task := range n {
		changed = s.move(task) || changed
		for k := range partners {
			changed = s.swap(task, (task+s.stride+k+1)%n) || changed
		}
	}
	s.steps += n * (partners + len(s.Machines))
	s.stride = (s.stride + partners) % n
	return changed
}

func (s *search) move(task int) (moved bool) {
	for to := range s.Machines {
		from := int(s.Machine[task])
		time := s.Time(task, to)
		switch {
		case from == Nowhere && s.Ready[to]+time <= s.Machines[to].To && !math.IsInf(time, 1):
			s.put(task, to, time)
			s.strain[to] = s.strainWith(to, 0)
			moved = true
		case from != Nowhere && from != to && s.shift(from, -s.Time(task, from), to, time):
			s.Machine[task] = int32(to)
			moved = true
		}
	}
	return moved
}

func (s *search) swap(x, y int) bool {
	a, b := int(s.Machine[x]), int(s.Machine[y])
	if a == b || a == Nowhere || b == Nowhere || !s.shift(a, s.Time(y, a)-s.Time(x, a), b, s.Time(x, b)-s.Time(y, b)) {
		return false
	}
	s.Machine[x], s.Machine[y] = s.Machine[y], s.Machine[x]
	return true
}
