package plan

import (
	"cmp"
	"math"
	"slices"

	"parley.example/parley/slottable"
)

// effort is about how many placements a search may make. It is counted in
// steps, not seconds, so that a plan can be reproduced.
const effort = 20_000

// strategy is one way to make a plan.
type strategy struct {
	order  []int              // the groups, each after those that it waits for
	site   func(task int) int // if set, the only site for each task
	strict bool               // give up rather than miss a deadline
}

// weights says what a task and a transfer count for, in ranking the tasks.
type weights struct {
	length    func(options []option) float64
	transfers bool
}

// The first weights give HEFT (Topcuoglu, Hariri and Wu, 2002), which is always
// tried. No plan is therefore longer than HEFT's.
var rankings = []weights{{meanLength, true}, {shortestLength, false}, {longestLength, true}, {meanLength, false}}

func meanLength(options []option) float64 {
	var sum int64
	for _, o := range options {
		sum += o.length
	}
	return float64(sum) / float64(len(options))
}

func byLength(a, b option) int { return cmp.Compare(a.length, b.length) }

func shortestLength(options []option) float64 {
	return float64(slices.MinFunc(options, byLength).length)
}

func longestLength(options []option) float64 {
	return float64(slices.MaxFunc(options, byLength).length)
}

// strategies returns the ways to try that pay no heed to deadlines.
func (p *problem) strategies() []strategy {
	all := []strategy{{order: p.rank(rankings[0], false)}}
	if len(p.tasks) == 1 {
		return all
	}
	passes := max(1, effort/len(p.tasks))
	for _, w := range rankings[1:min(passes, len(rankings))] {
		order := p.rank(w, false)
		if !slices.ContainsFunc(all, func(s strategy) bool { return slices.Equal(s.order, order) }) {
			all = append(all, strategy{order: order})
		}
	}
	// A greedy choice of site can scatter tasks whose transfers then cost more than it saved.
	for site := 0; site < len(p.Sites) && len(p.Sites) > 1 && len(all) < passes; site++ {
		here := func(o option) bool { return o.site == site }
		if !slices.ContainsFunc(p.options, func(options []option) bool { return !slices.ContainsFunc(options, here) }) {
			all = append(all, strategy{order: all[0].order, site: func(int) int { return site }})
		}
	}
	return all
}

// deadlineStrategies returns ways that serve the most urgent tasks first.
func (p *problem) deadlineStrategies() []strategy {
	return []strategy{{order: p.rank(rankings[0], true), strict: true}, {order: p.rank(rankings[1], true), strict: true}}
}

// rank orders the groups by the longest path from their start to the end of the
// workflow or, if urgent, by the latest time at which they could start.
func (p *problem) rank(w weights, urgent bool) []int {
	rate := p.meanRate()
	tail := make([]float64, len(p.tasks)) // the longest path after a task's end
	ranks, order := make([]float64, len(p.groups)), make([]int, len(p.groups))
	for g, group := range slices.Backward(p.groups) {
		order[g] = g
		for _, i := range group {
			if deadline := p.tasks[i].Deadline; urgent && deadline != slottable.Never {
				tail[i] = max(tail[i], float64(horizon-deadline))
			}
			ranks[g] = max(ranks[g], w.length(p.options[i])+tail[i])
			if startBy := p.tasks[i].StartBy; urgent && startBy > 0 {
				ranks[g] = max(ranks[g], float64(horizon-startBy))
			}
		}
		for _, i := range group {
			for _, e := range p.tasks[i].After {
				lag := float64(e.Gap)
				if w.transfers && rate > 0 {
					lag += min(float64(e.Bytes)/rate, horizon)
				}
				tail[e.From] = max(tail[e.From], lag+ranks[g])
			}
		}
	}
	// Ranks that differ only by rounding are ties, and keep the workflow's order.
	const tolerance = 1 << 20
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Compare(math.Round(ranks[b]*tolerance), math.Round(ranks[a]*tolerance))
	})
	return order
}

// meanRate returns the mean bandwidth between two sites, or zero if there is one site.
func (p *problem) meanRate() float64 {
	var sum, pairs float64
	for from, row := range p.rates {
		for to, rate := range row {
			if from != to {
				sum, pairs = sum+rate, pairs+1
			}
		}
	}
	return sum / max(1, pairs)
}
