package plan

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// A search has time for about this many generations, whatever its size.
	generations                  = 40
	minPopulation, maxPopulation = 4, 100
	// staleGenerations without a gain make it start again from other plans.
	staleGenerations = 15
)

// individual is a plan, and the choices from which others like it can be made.
type individual struct {
	*Plan
	order  []int // the groups, by their starts
	pins   []int // by task: its only site, or anySite
	thrift []float64
}

// evolution is the best effort: a genetic search over orders and sites, in which
// each child is justified, and replaces the worst of the population.
type evolution struct {
	*search
	random     *rand.Rand
	passes     int
	population []individual // the fittest first
}

func (s *search) evolve() {
	e := &evolution{search: s, random: rand.New(rand.NewPCG(1, 1))} // a fixed seed, for the same plan each time
	before := s.meter.steps
	founder := e.raise(individual{order: cmp.Or(s.timely, s.shortest).order, pins: e.unpinned(), thrift: s.thrift})
	children := min(bestSteps/(s.meter.steps-before), bestPassesPerTask*len(s.tasks)/e.passes)
	size := min(max(children/generations, minPopulation), maxPopulation)
	start := e.adopt(cmp.Or(s.timely, s.shortest), e.unpinned(), s.thrift)
	e.population = []individual{start}
	e.admit(founder, size)
	for leader, stale := start, 0; !s.optimal() && s.meter.steps < bestSteps && e.passes < bestPassesPerTask*len(s.tasks); stale++ {
		var child individual
		if len(e.population) < size && stale < 2*size || len(e.population) == 0 {
			child = e.scatter(start)
		} else {
			child = e.mutate(e.cross(e.parent(), e.parent()))
		}
		child = e.raise(child)
		e.admit(child, size)
		switch {
		case child.Plan != nil && (leader.Plan == nil || byFitness(child, leader) < 0):
			leader = child
			stale = 0
		case stale > staleGenerations*max(size, maxPopulation/2):
			e.population = nil
			leader = individual{}
			stale = 0
		}
	}
}

func byFitness(a, b individual) int {
	return cmp.Or(cmp.Compare(a.overrun, b.overrun), cmp.Compare(a.End, b.End))
}

func (e *evolution) unpinned() []int { return slices.Repeat([]int{anySite}, len(e.tasks)) }

func (e *evolution) adopt(plan *Plan, pins []int, thrift []float64) individual {
	return individual{plan, e.orderBy(plan, func(placed *Placement) int64 { return placed.Start }), pins, thrift}
}

// raise gives a child its plan, if it has any.
func (e *evolution) raise(child individual) individual {
	e.passes += 3
	child.Plan = e.try(strategy{order: child.order, site: func(task int) int { return child.pins[task] }, thrift: child.thrift})
	if child.Plan == nil {
		return child
	}
	justified := e.try(strategy{order: e.justify(child.Plan), site: child.site, thrift: child.thrift})
	if justified != nil && byFitness(individual{Plan: justified}, child) <= 0 {
		child.Plan = justified
	}
	return e.adopt(child.Plan, child.pins, child.thrift)
}

// admit lets a child in, unless it is the worst or has a twin there.
func (e *evolution) admit(child individual, size int) {
	if child.Plan == nil || slices.ContainsFunc(e.population, func(o individual) bool { return o.End == child.End && o.starts == child.starts }) {
		return
	}
	at, _ := slices.BinarySearchFunc(e.population, child, byFitness)
	e.population = slices.Insert(e.population, at, child)
	e.population = e.population[:min(size, len(e.population))]
}

// parent is the fitter of two.
func (e *evolution) parent() individual {
	return e.population[min(e.random.IntN(len(e.population)), e.random.IntN(len(e.population)))]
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
	child := individual{mother.Plan, make([]int, 0, n), slices.Clone(mother.pins), mother.thrift}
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
// The child still has its mother's plan.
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
