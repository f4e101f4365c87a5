// Package mapping assigns independent tasks to machines of different speeds and
// hours. It is pure: the same problem always gives the same plan.
package mapping

import (
	"cmp"
	"math"
	"slices"
)

// Machine runs one task at a time, from From until To.
type Machine struct {
	Kind     int // an index into the problem's Work
	Speed    float64
	From, To float64
	Price    float64 // for a unit of time
}

// Problem is tasks and machines. A task takes Work[kind][task] / Speed, which is
// infinite where it cannot run.
type Problem struct {
	Work     [][]float64
	Machines []Machine
}

// Nowhere is the machine of a task that fits on none.
const Nowhere = -1

// Plan gives each task a machine. Their order there does not change the end.
type Plan struct {
	Machine []int32   // by task
	Ready   []float64 // by machine: when its last task ends, or its From
	// End is when the last task ends, and Unplaced counts those that are Nowhere.
	End      float64
	Unplaced int
}

func (p *Problem) tasks() int {
	if len(p.Work) == 0 {
		return 0
	}
	return len(p.Work[0])
}

// Time returns how long a task takes on a machine.
func (p *Problem) Time(task, machine int) float64 {
	m := &p.Machines[machine]
	return p.Work[m.Kind][task] / m.Speed
}

func (p *Problem) emptyPlan() *Plan {
	plan := &Plan{Machine: slices.Repeat([]int32{Nowhere}, p.tasks()), Ready: make([]float64, len(p.Machines)), Unplaced: p.tasks()}
	for i, m := range p.Machines {
		plan.Ready[i] = m.From
	}
	return plan
}

func (plan *Plan) put(task, machine int, time float64) {
	plan.Machine[task] = int32(machine)
	plan.Ready[machine] += time
	plan.End, plan.Unplaced = max(plan.End, plan.Ready[machine]), plan.Unplaced-1
}

func (plan *Plan) beats(other *Plan) bool {
	return cmp.Or(cmp.Compare(plan.Unplaced, other.Unplaced), cmp.Compare(plan.End, other.End)) < 0
}

// sorted returns the tasks in the order of a key.
func sorted(keys []float64) []int {
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(keys[a], keys[b]), a-b) })
	return order
}

// longestFirst ranks a task by the least work that it is anywhere.
func (p *Problem) longestFirst() []int {
	keys := slices.Repeat([]float64{math.Inf(-1)}, p.tasks())
	for _, work := range p.Work {
		for task, w := range work {
			keys[task] = max(keys[task], -w)
		}
	}
	return sorted(keys)
}

// list puts each task in turn where the machine's ready time, plus its weight
// times the task's time, is least.
func (p *Problem) list(order []int, weight func(Machine) float64) *Plan {
	type choice struct {
		kind             int
		pace, weight, to float64
	}
	plan, choices, work := p.emptyPlan(), make([]choice, len(p.Machines)), make([]float64, len(p.Work))
	for i, m := range p.Machines {
		choices[i] = choice{m.Kind, 1 / m.Speed, weight(m), m.To}
	}
	for _, task := range order {
		for kind := range work {
			work[kind] = p.Work[kind][task]
		}
		best, least := Nowhere, math.Inf(1)
		for i, ready := range plan.Ready {
			c := &choices[i]
			time := work[c.kind] * c.pace
			if score := ready + c.weight*time; score < least && ready+time <= c.to {
				best, least = i, score
			}
		}
		if best != Nowhere {
			plan.put(task, best, p.Time(task, best))
		}
	}
	return plan
}

// EarliestAvailable gives each task, in the order given, to the machine that is
// free first and has time for it. That is what happens when workers pull tasks.
func EarliestAvailable(p *Problem) *Plan {
	return p.list(sorted(make([]float64, p.tasks())), func(Machine) float64 { return 0 })
}

// Cheapest gives each task, longest first, to the machine on which it costs least
// among those that have time for it, and of those to the one that ends it first.
func Cheapest(p *Problem) *Plan {
	// Money must outweigh any difference in time, and leave the digits to see one.
	const moneyOverTime = 1e9
	dearest := math.SmallestNonzeroFloat64
	for _, m := range p.Machines {
		dearest = max(dearest, m.Price)
	}
	return p.list(p.longestFirst(), func(m Machine) float64 { return 1 + m.Price/dearest*moneyOverTime })
}

// MinMin again and again places the task that can end first. On each machine
// that is the shortest that is left, so it needs no more than a sort for each kind.
func MinMin(p *Problem) *Plan {
	plan, queues, shortest := p.emptyPlan(), make([][]int, len(p.Work)), make([]float64, len(p.Work))
	for kind, work := range p.Work {
		queues[kind] = sorted(work)
	}
	for plan.Unplaced > 0 {
		for kind := range queues {
			for plan.Machine[queues[kind][0]] != Nowhere {
				queues[kind] = queues[kind][1:]
			}
			shortest[kind] = p.Work[kind][queues[kind][0]]
		}
		best, least := Nowhere, math.Inf(1)
		for i, ready := range plan.Ready {
			m := &p.Machines[i]
			if end := ready + shortest[m.Kind]/m.Speed; end < least && end <= m.To {
				best, least = i, end
			}
		}
		if best == Nowhere {
			break
		}
		task := queues[p.Machines[best].Kind][0]
		plan.put(task, best, p.Time(task, best))
	}
	return plan
}

// Best places the longest tasks first, each where it ends first, and then
// improves on that if the problem is small enough for it to matter.
func Best(p *Problem) *Plan {
	plan := p.list(p.longestFirst(), func(Machine) float64 { return 1 })
	if p.tasks()*len(p.Machines) > maxImproved {
		return plan
	}
	if other := MinMin(p); other.beats(plan) {
		plan = other
	}
	return p.improve(plan)
}
