package plan

import "slices"

// refine is the best effort. It shares its steps among the searches that suit the workflow.
// All work in the model where they can, since a pass through the views costs several times as much.
func (s *search) refine(heft []int) {
	// Plans that are half as long again as the best are of no interest, so later bookings are not read.
	end := s.leader().End
	m := s.newModel(end + (end-s.Now)/2)
	if m == nil {
		s.evolve(viewDrafter{s}, viewSteps)
		return
	}
	l := m.newLanes()
	if l != nil && s.unequalSites() {
		s.balance(l, heft)
	}
	steps := max(bestSteps/2, bestSteps-s.meter.steps)
	switch {
	case l == nil || !l.formShop():
		s.evolveInModel(m, steps)
	case slices.Max(l.widths) == 1:
		// In a true job shop, moves on the critical path gain most.
		steps -= s.searchShop(l, steps/8*7)
		s.evolveInModel(m, steps)
	default:
		// Where sites have many lanes, many paths are critical at once, and one move seldom shortens them all.
		s.evolveInModel(m, steps/4*3)
		s.searchShop(l, steps/4)
	}
}

// evolveInModel runs the genetic search in the model, and through the views if the model proves too simple.
func (s *search) evolveInModel(m *model, steps int) {
	limit := s.meter.steps + steps
	if !s.coallocates() && s.evolve(newModelDrafter(s, m), steps) {
		return
	}
	s.evolve(viewDrafter{s}, min(viewSteps, max(steps/2, limit-s.meter.steps)))
}

// coallocates reports whether any tasks must start together.
func (p *problem) coallocates() bool { return len(p.groups) < len(p.tasks) }
