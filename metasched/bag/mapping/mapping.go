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
	// Order, if set, is what LongestFirst gave for the same Work.
	Order []int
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
	// Steps counts the moves and swaps that Best tried, of a few nanoseconds each.
	Steps int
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
	plan.End = max(plan.End, plan.Ready[machine])
	plan.Unplaced--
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

// LongestFirst ranks a task by the least work that it is anywhere.
func (p *Problem) LongestFirst() []int {
	if p.Order != nil {
		return p.Order
	}
	keys := slices.Repeat([]float64{math.Inf(-1)}, p.tasks())
	for _, work := range p.Work {
		for task, w := range work {
			keys[task] = max(keys[task], -w)
		}
	}
	return sorted(keys)
}

// pool is neighbouring machines that differ at most in their From. Of those, only
// the one that is ready first can be the best for a task.
type pool struct {
	kind                    int
	pace, weight, to, ready float64
	machines                []int // a heap, by ready time and then by number
}

func (p *Problem) pools(weight func(Machine) float64) (all []pool) {
	for i, m := range p.Machines {
		if last := len(all) - 1; last < 0 || all[last].kind != m.Kind || all[last].pace != 1/m.Speed || all[last].to != m.To || all[last].weight != weight(m) {
			all = append(all, pool{kind: m.Kind, pace: 1 / m.Speed, weight: weight(m), to: m.To})
		}
		all[len(all)-1].machines = append(all[len(all)-1].machines, i)
	}
	for i := range all {
		slices.SortStableFunc(all[i].machines, func(a, b int) int { return cmp.Compare(p.Machines[a].From, p.Machines[b].From) })
		all[i].ready = p.Machines[all[i].machines[0]].From
	}
	return all
}

// sink restores the heap once its first machine has been given a task.
func (o *pool) sink(ready []float64) {
	h := o.machines
	before := func(i, j int) bool { return ready[h[i]] < ready[h[j]] || ready[h[i]] == ready[h[j]] && h[i] < h[j] }
	for i, child := 0, 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && before(child+1, child) {
			child++
		}
		if before(i, child) {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	o.ready = ready[h[0]]
}

// list puts each task in turn where the machine's ready time, plus its weight
// times the task's time, is least.
func (p *Problem) list(order []int, weight func(Machine) float64) *Plan {
	plan := p.emptyPlan()
	pools := p.pools(weight)
	work := make([]float64, len(p.Work))
	for _, task := range order {
		for kind := range work {
			work[kind] = p.Work[kind][task]
		}
		var best *pool
		least := math.Inf(1)
		for i := range pools {
			o := &pools[i]
			time := work[o.kind] * o.pace
			if score := o.ready + o.weight*time; score < least && o.ready+time <= o.to {
				best = o
				least = score
			}
		}
		if best != nil {
			plan.put(task, best.machines[0], p.Time(task, best.machines[0]))
			best.sink(plan.Ready)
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
	return p.list(p.LongestFirst(), func(m Machine) float64 { return 1 + m.Price/dearest*moneyOverTime })
}

// MinMin again and again places the task that can end first. On each machine
// that is the shortest that is left, so it needs no more than a sort for each kind.
func MinMin(p *Problem) *Plan {
	plan := p.emptyPlan()
	queues := make([][]int, len(p.Work))
	shortest := make([]float64, len(p.Work))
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
		best := Nowhere
		least := math.Inf(1)
		for i, ready := range plan.Ready {
			m := &p.Machines[i]
			if end := ready + shortest[m.Kind]/m.Speed; end < least && end <= m.To {
				best = i
				least = end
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
	plan := p.list(p.LongestFirst(), func(Machine) float64 { return 1 })
	if p.tasks()*len(p.Machines) > maxImproved {
		return plan
	}
	if other := MinMin(p); other.beats(plan) {
		plan = other
	}
	return p.improve(plan)
}
