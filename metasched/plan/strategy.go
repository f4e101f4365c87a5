package plan

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"parley.example/parley/slottable"
)

// strategy is one way to make a plan.
type strategy struct {
	order  []int              // the groups, each after those that it waits for
	site   func(task int) int // if set, the only site for each task, or anySite
	thrift []float64          // if set, by site: how much later each second there makes a task seem to end
	strict bool               // give up rather than miss a deadline
	// listed gives a tie between ends to the first site, as HEFT does, not to the earlier start.
	listed bool
}

const anySite = -1

// toll keeps a task from a slow site that would end it a little sooner, but
// whose time other tasks would use better.
func (s *strategy) toll(o option) int64 {
	if s.thrift == nil {
		return 0
	}
	return int64(min(s.thrift[o.site]*float64(o.length), horizon))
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

// alternatives yields the ways to try after HEFT, whose order it is given, that
// pay no heed to deadlines. The likeliest to gain come first.
func (p *problem) alternatives(heft []int) iter.Seq[strategy] {
	return func(yield func(strategy) bool) {
		if p.unequalSites() {
			for _, thrift := range []float64{0, 1, 8, 64} {
				if !yield(strategy{order: heft, thrift: slices.Repeat([]float64{thrift}, len(p.Sites))}) {
					return
				}
			}
		}
		orders := [][]int{heft}
		for _, w := range rankings[1:] {
			order := p.rank(w, false)
			if slices.ContainsFunc(orders, func(tried []int) bool { return slices.Equal(tried, order) }) {
				continue
			}
			orders = append(orders, order)
			if !yield(strategy{order: order}) {
				return
			}
		}
		// A greedy choice of site can scatter tasks whose transfers then cost more than it saved.
		for site := 0; site < len(p.Sites) && len(p.Sites) > 1; site++ {
			here := func(o option) bool { return o.site == site }
			takesAll := !slices.ContainsFunc(p.options, func(options []option) bool { return !slices.ContainsFunc(options, here) })
			if takesAll && !yield(strategy{order: heft, site: func(int) int { return site }}) {
				return
			}
		}
	}
}

// unequalSites reports whether any task's length depends on its site.
func (p *problem) unequalSites() bool {
	return slices.ContainsFunc(p.options, func(options []option) bool { return shortestLength(options) < longestLength(options) })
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
	ranks := make([]float64, len(p.groups))
	for g, group := range slices.Backward(p.groups) {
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
	const tolerance = 1 << 30
	for g, rank := range ranks {
		ranks[g] = -math.Round(rank * tolerance)
	}
	return ascending(ranks)
}

// ascending returns the indexes of the keys, from the least key up. Ties keep their order.
func ascending[K cmp.Ordered](keys []K) []int {
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(keys[a], keys[b]), a-b) })
	return order
}

// meanRate returns the mean bandwidth between two sites, or zero if there is one site.
func (p *problem) meanRate() float64 {
	var sum, pairs float64
	for from, row := range p.rates {
		for to, rate := range row {
			if from != to {
				sum += rate
				pairs++
			}
		}
	}
	return sum / max(1, pairs)
}
