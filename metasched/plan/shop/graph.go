package shop

import (
	"cmp"
	"slices"
)

// none stands for a task that does not exist, such as the one before a machine's first.
const none = -1

// node is a task in the graph.
type node struct {
	in, out    []int // its edges
	machine    int
	position   int // in its machine's sequence
	prev, next int // its neighbours there, or none
	rank       int // its place in the graph's order
	length     int64

	// head is its earliest start, and tail the longest path from its start to the end of the schedule.
	head, tail int64
	// ready is its head, and rest the longest path after its end, if it had its machine to itself.
	ready, rest int64
}

func (n *node) end() int64 { return n.head + n.length }

// graph is a schedule as a disjunctive graph (Roy and Sussmann, 1964). Each task
// starts as soon as its edges and the task before it on its machine allow.
type graph struct {
	*Problem
	nodes     []node
	lags      []int64 // by edge
	sequences [][]int // by machine: its tasks, in the order in which they run
	order     []int   // all tasks, each after those that it waits for in either way
	end       int64
	steps     int

	marked  []bool // scratch for reorder
	carried []int
}

func newGraph(p *Problem) *graph {
	g := &graph{
		Problem:   p,
		nodes:     make([]node, len(p.Tasks)),
		lags:      make([]int64, len(p.Edges)),
		sequences: make([][]int, len(p.Machines)),
		order:     make([]int, len(p.Tasks)),
		marked:    make([]bool, len(p.Tasks)),
	}
	for e, edge := range p.Edges {
		g.nodes[edge.From].out = append(g.nodes[edge.From].out, e)
		g.nodes[edge.To].in = append(g.nodes[edge.To].in, e)
	}
	return g
}

// load makes the graph that of a schedule. Only the order of its starts matters.
func (g *graph) load(s Schedule) {
	for v := range g.order {
		g.order[v] = v
	}
	slices.SortStableFunc(g.order, func(a, b int) int { return cmp.Compare(s.Starts[a], s.Starts[b]) })
	for m := range g.sequences {
		g.sequences[m] = g.sequences[m][:0]
	}
	for rank, v := range g.order {
		g.nodes[v].rank = rank
		g.sequences[s.Machines[v]] = append(g.sequences[s.Machines[v]], v)
	}
	for m := range g.sequences {
		g.link(m)
	}
	for v := range g.nodes {
		g.measure(v)
	}
	g.update(0, len(g.order)-1)
}

func (g *graph) schedule() Schedule {
	s := Schedule{Machines: make([]int, len(g.nodes)), Starts: make([]int64, len(g.nodes)), End: g.end}
	for v := range g.nodes {
		s.Machines[v] = g.nodes[v].machine
		s.Starts[v] = g.nodes[v].head
	}
	g.steps += len(g.nodes)
	return s
}

func (g *graph) site(v int) int { return g.Machines[g.nodes[v].machine].Site }

// link tells the tasks of a machine where they are.
func (g *graph) link(machine int) {
	prev := none
	for position, v := range g.sequences[machine] {
		n := &g.nodes[v]
		n.machine = machine
		n.position = position
		n.prev = prev
		n.next = none
		if prev != none {
			g.nodes[prev].next = v
		}
		prev = v
	}
	g.steps += len(g.sequences[machine])
}

// measure sets a task's length and the lags of its edges, which depend on its site.
func (g *graph) measure(v int) {
	n := &g.nodes[v]
	n.length = g.Tasks[v].Lengths[g.site(v)]
	for _, e := range n.in {
		g.lags[e] = g.Lag(e, g.site(g.Edges[e].From), g.site(v))
	}
	for _, e := range n.out {
		g.lags[e] = g.Lag(e, g.site(v), g.site(g.Edges[e].To))
	}
}

// update works out the heads from one rank on, and the tails up to another.
func (g *graph) update(first, last int) {
	for _, v := range g.order[first:] {
		n := &g.nodes[v]
		ready := g.Tasks[v].Release
		for _, e := range n.in {
			ready = max(ready, g.nodes[g.Edges[e].From].end()+g.lags[e])
		}
		n.ready = ready
		n.head = max(ready, g.freeAfter(n.prev, n.machine))
		g.steps += 1 + len(n.in)
	}
	for rank := last; rank >= 0; rank-- {
		n := &g.nodes[g.order[rank]]
		var rest int64
		for _, e := range n.out {
			rest = max(rest, g.lags[e]+g.nodes[g.Edges[e].To].tail)
		}
		n.rest = rest
		n.tail = n.length + max(rest, g.tailOf(n.next))
		g.steps += 1 + len(n.out)
	}
	g.end = 0
	for _, sequence := range g.sequences {
		if len(sequence) > 0 {
			g.end = max(g.end, g.nodes[sequence[len(sequence)-1]].end())
		}
	}
}

// freeAfter returns when a machine has finished a task or, given none, when it is first free.
func (g *graph) freeAfter(v, machine int) int64 {
	if v == none {
		return g.Machines[machine].From
	}
	return g.nodes[v].end()
}

func (g *graph) tailOf(v int) int64 {
	if v == none {
		return 0
	}
	return g.nodes[v].tail
}

// at returns the task at a position on a machine, or none.
func (g *graph) at(machine, position int) int {
	if position < 0 || position >= len(g.sequences[machine]) {
		return none
	}
	return g.sequences[machine][position]
}

// apply makes a move, which must close no cycle.
func (g *graph) apply(m move) {
	n := &g.nodes[m.task]
	from := n.machine
	touched := []int{m.task, n.prev, n.next, none, none}
	g.sequences[from] = slices.Delete(g.sequences[from], n.position, n.position+1)
	g.sequences[m.machine] = slices.Insert(g.sequences[m.machine], m.position, m.task)
	g.link(m.machine)
	if from != m.machine {
		g.link(from)
		g.measure(m.task)
	}
	if n.prev != none && g.nodes[n.prev].rank > n.rank {
		g.reorder(n.prev, m.task)
	}
	if n.next != none && g.nodes[n.next].rank < n.rank {
		g.reorder(m.task, n.next)
	}
	touched[3], touched[4] = n.prev, n.next
	first, last := n.rank, n.rank
	for _, v := range touched {
		if v != none {
			first = min(first, g.nodes[v].rank)
			last = max(last, g.nodes[v].rank)
		}
	}
	g.update(first, last)
}

// reorder mends the order once a task waits for one that is ranked after it. The task, and all
// between the two that wait for it, go behind the other (Marchetti-Spaccamela, Nanni and Rohnert, 1996).
func (g *graph) reorder(before, after int) {
	first, last := g.nodes[after].rank, g.nodes[before].rank
	g.carried = g.carried[:0]
	rank := first
	place := func(v int) {
		g.order[rank] = v
		g.nodes[v].rank = rank
		rank++
	}
	for _, v := range g.order[first : last+1] {
		if v == after || g.waitsForMarked(v) {
			g.marked[v] = true
			g.carried = append(g.carried, v)
		} else {
			place(v)
		}
	}
	for _, v := range g.carried {
		g.marked[v] = false
		place(v)
	}
}

func (g *graph) waitsForMarked(v int) bool {
	n := &g.nodes[v]
	g.steps += 2 + len(n.in)
	for _, e := range n.in {
		if g.marked[g.Edges[e].From] {
			return true
		}
	}
	return n.prev != none && g.marked[n.prev]
}
