package plan

import (
	"math"
	"math/rand/v2"
	"slices"
)

// individual is a draft, and the choices from which others like it can be made.
type individual struct {
	*draft
	order  []int // the groups, by their starts
	pins   []int // by task: its only site, or anySite
	thrift []float64
}

// evolution is a genetic search over orders and sites (Hartmann, 1998), in which each
// child is justified (Valls, Ballestín and Quintanilla, 2005).
type evolution struct {
	*search
	drafter    drafter
	random     *rand.Rand
	population population
}

// evolve searches for about so many steps. It returns false if it stopped early, because
// the drafter promised more than the views could match.
func (s *search) evolve(drafter drafter, steps int) bool {
	if s.optimal() {
		return true
	}
	e := &evolution{search: s, drafter: drafter, random: rand.New(rand.NewPCG(1, 1))} // a fixed seed, for the same plan each time
	leader := s.leader()
	start := e.adopt(s.draftOf(leader), e.unpinned(), s.thrift)

	// The first child shows what one costs, and whether the drafter can be trusted.
	before := s.meter.steps
	first := e.raise(individual{order: leader.order, pins: e.unpinned(), thrift: s.thrift})
	cost := s.meter.steps - before
	if first.draft != nil && !drafter.holds(first.draft) {
		return false
	}
	tasks := len(s.tasks)
	steps = min(steps, cost*tasks*max(childrenPerTask, childrenPerPair*tasks))
	e.population = newPopulation(start, steps/cost, start.end-s.Now)

	child := first
	for born := 0; s.meter.steps-before < steps && !s.optimal() && !s.abandoned(); born++ {
		if child.draft != nil {
			if child.compare(e.population.fittest().draft) < 0 && !drafter.holds(child.draft) {
				return false
			}
			s.meter.steps += e.population.admit(child, float64(s.meter.steps-before)/float64(steps)) / startsPerStep
		}
		if born < e.population.size {
			child = e.raise(e.scatter(start))
		} else {
			child = e.raise(e.mutate(e.cross(e.population.parent(e.random), e.population.parent(e.random))))
		}
	}
	return true
}

func (e *evolution) unpinned() []int { return slices.Repeat([]int{anySite}, len(e.tasks)) }

func (e *evolution) adopt(d *draft, pins []int, thrift []float64) individual {
	return individual{d, e.byStart(d), pins, thrift}
}

// raise gives a child its draft, if it has any.
func (e *evolution) raise(child individual) individual {
	child.draft = e.drafter.draft(strategy{order: child.order, site: func(task int) int { return child.pins[task] }, thrift: child.thrift})
	if child.draft == nil {
		return child
	}
	justified := e.drafter.draft(strategy{order: e.drafter.justify(child.draft), site: child.site, thrift: child.thrift})
	if justified != nil && justified.compare(child.draft) <= 0 {
		child.draft = justified
	}
	return e.adopt(child.draft, child.pins, child.thrift)
}

// scatter returns choices far from an individual's, or near if there is little time
// to come back.
func (e *evolution) scatter(from individual) individual {
	reach := float64(len(from.order)) * math.Pow(float64(len(from.order))/32+1, -2*e.random.Float64()) * 2
	keys := make([]int64, len(from.order))
	for k, g := range from.order {
		keys[g] = int64(k) + int64(e.random.Float64()*reach)
	}
	child := individual{order: e.sequence(keys), pins: e.unpinned(), thrift: from.thrift}
	if e.random.IntN(2) == 0 {
		child.thrift = e.varyThrift(from.thrift)
	}
	return child
}

// cross takes the two ends of the order from the mother, and fills the middle
// in the father's order, with his sites (Hartmann, 1998).
func (e *evolution) cross(mother, father individual) individual {
	n := len(mother.order)
	from, to := e.random.IntN(n+1), e.random.IntN(n+1)
	from, to = min(from, to), max(from, to)
	child := individual{mother.draft, make([]int, 0, n), slices.Clone(mother.pins), mother.thrift}
	taken := make([]bool, n)
	for _, part := range []struct {
		parent individual
		upTo   int
	}{{mother, from}, {father, to}, {mother, n}} {
		for _, g := range part.parent.order {
			if !taken[g] && len(child.order) < part.upTo {
				taken[g] = true
				child.order = append(child.order, g)
				for _, i := range e.groups[g] {
					child.pins[i] = part.parent.pins[i]
				}
			}
		}
	}
	return child
}

// mutate moves a few groups in a child's order, and changes how it chooses sites.
// The child still has its mother's draft.
func (e *evolution) mutate(child individual) individual {
	n := len(child.order)
	keys := make([]int64, n)
	for k, g := range child.order {
		keys[g] = int64(k)
	}
	for range 1 + e.random.IntN(3) {
		keys[e.random.IntN(n)] = int64(e.random.IntN(n))
	}
	child.order = e.sequence(keys)
	if len(e.Sites) == 1 {
		return child
	}
	switch task := e.random.IntN(len(e.tasks)); e.random.IntN(5) {
	case 0:
		child.pins = e.unpinned()
		child.thrift = e.varyThrift(child.thrift)
	case 1:
		child.pins[task] = anySite
	case 2:
		child.pins[task] = e.anyOption(task)
	case 3: // a task moves, and takes along those that it waits for
		site := e.anyOption(task)
		child.pins[task] = site
		for _, edge := range e.tasks[task].After {
			if slices.ContainsFunc(e.options[edge.From], func(o option) bool { return o.site == site }) {
				child.pins[edge.From] = site
			}
		}
	case 4: // most tasks stay, so that the others can fill in round them
		for i := range child.pins {
			child.pins[i] = child.site(i)
			if e.random.IntN(8) == 0 {
				child.pins[i] = anySite
			}
		}
	}
	return child
}

func (e *evolution) anyOption(task int) int {
	return e.options[task][e.random.IntN(len(e.options[task]))].site
}

// varyThrift scales all sites' tolls together, and each a little by itself.
func (e *evolution) varyThrift(was []float64) []float64 {
	thrift := make([]float64, len(e.Sites))
	all := math.Exp(e.random.NormFloat64() / 2)
	each := e.random.Float64() / 4
	copy(thrift, was)
	for i := range thrift {
		thrift[i] = max(0, (thrift[i]+1)*all*math.Exp(e.random.NormFloat64()*each)-1)
	}
	return thrift
}
