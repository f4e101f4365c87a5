package adapters

import (
	"cmp"
	"iter"
	"slices"

	"parley.example/parley/slottable"
)

// fewCandidates is the share of a site's nodes, as a divisor, below which asking
// each node that suits a demand is faster than reading the vacancies of all.
const fewCandidates = 16

// earliestWhole returns the first start at which enough whole nodes are free for a demand.
func (v *nodeView) earliestWhole(d *Demand, from, length int64) int64 {
	suits := make([]bool, len(v.kinds))
	candidates := 0
	for i, k := range v.kinds {
		if n := &v.nodes[k.from]; !n.Down && n.suits(d) {
			suits[i] = true
			candidates += k.to - k.from
		}
	}
	if candidates*fewCandidates < len(v.nodes) {
		start, _ := v.askEach(d, from, length, func(n *Node) portion { return portion{cores: n.Cores} })
		return start
	}
	// Each vacancy's start is a time at which more nodes are free. Those in use are ordered by their ends.
	earliest := slottable.Never
	lacks := d.shortfall()
	inUse := make(minHeap[*vacancy], 0, 16)
	v.vacancies.each(from, length, slottable.Never, func(next *vacancy) bool {
		if !suits[v.kindOf[next.from]] {
			return true
		}
		start := max(from, next.Start)
		for len(inUse) > 0 && inUse[0].key < start+length {
			short := inUse.pop()
			lacks.add(&v.nodes[short.from], short.from-short.to)
		}
		if lacks.add(&v.nodes[next.from], next.to-next.from) {
			earliest = start
			return false
		}
		inUse.push(next.End, next)
		return true
	})
	return earliest
}

// askEach returns the first start at which enough nodes have some portion free, and those nodes.
// The vacancies cannot say that, since they count only whole nodes.
func (v *nodeView) askEach(d *Demand, from, length int64, need func(*Node) portion) (int64, []int) {
	opens := func(node int, from int64) int64 {
		return v.tables[node].Earliest(from, length, need(&v.nodes[node]).amounts())
	}
	var (
		chosen  []int
		lacks   = d.shortfall()
		waiting minHeap[int] // the other nodes, by when they open
	)
	take := func(node int) bool {
		at := opens(node, from)
		if at > from {
			waiting.push(at, node)
			return false
		}
		chosen = append(chosen, node)
		return lacks.add(&v.nodes[node], 1)
	}
	for node := range v.candidates(d) {
		if take(node) {
			return from, chosen
		}
	}
	for len(waiting) > 0 {
		// No start can do before the time by which enough nodes have opened.
		for met := false; !met; {
			if len(waiting) == 0 || waiting[0].key == slottable.Never {
				return slottable.Never, nil
			}
			from = waiting[0].key
			chosen = append(chosen, waiting.pop())
			met = lacks.add(&v.nodes[chosen[len(chosen)-1]], 1)
		}
		// The nodes that opened earlier may be taken again by then.
		earlier := chosen
		chosen = nil
		lacks = d.shortfall()
		if slices.ContainsFunc(earlier, take) {
			return from, chosen
		}
	}
	return slottable.Never, nil
}

// missesBeforeIndex is how many busy nodes are asked before the vacancies are.
const missesBeforeIndex = 4

// freeCandidates yields the nodes that suit a demand and are wholly free throughout a span, in order.
func (v *nodeView) freeCandidates(d *Demand, span slottable.Span) iter.Seq[int] {
	return func(yield func(int) bool) {
		var free []bool // by node
		misses := 0
		for _, k := range v.kinds {
			if n := &v.nodes[k.from]; n.Down || !n.suits(d) {
				continue
			}
			for i := k.from; i < k.to; i++ {
				if free != nil {
					busy := slices.Index(free[i:k.to], true)
					if busy < 0 {
						break
					}
					i += busy
				} else if !v.isFree(i, span) {
					misses++
					if misses == missesBeforeIndex {
						free = v.freeDuring(span)
					}
					continue
				}
				if !yield(i) {
					return
				}
			}
		}
	}
}

// freeDuring says of each node whether it is wholly free throughout a span.
func (v *nodeView) freeDuring(span slottable.Span) []bool {
	free := make([]bool, len(v.nodes))
	v.vacancies.each(span.Start, span.Length(), span.Start, func(vacant *vacancy) bool {
		for i := vacant.from; i < vacant.to; i++ {
			free[i] = true
		}
		return true
	})
	return free
}

// wholeNodesFor returns the nodes that a demand would take during a span, or nil. It takes those that it prefers first.
func (v *nodeView) wholeNodesFor(d *Demand, span slottable.Span) []int {
	free := v.freeCandidates(d, span)
	if len(d.Prefer) > 0 {
		rank := make([]int, len(v.nodes))
		for _, i := range v.known(d.Prefer) {
			rank[i] = -1
		}
		free = slices.Values(slices.SortedStableFunc(free, func(a, b int) int { return cmp.Compare(rank[a], rank[b]) }))
	}
	return v.enough(d, free)
}
