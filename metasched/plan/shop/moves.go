package shop

import "sort"

// move takes a task off its machine, and then inserts it at a position on that machine or another.
type move struct {
	task, machine, position int
	estimate                int64 // of the longest path through the tasks that it moves
}

// criticalPath returns a longest path, from its last task back. It breaks ties at random.
func (s *Search) criticalPath() []int {
	s.path = s.path[:0]
	v, ties := none, 0
	tie := func(u int) {
		ties++
		if ties == 1 || s.random.IntN(ties) == 0 {
			v = u
		}
	}
	for machine, sequence := range s.sequences {
		if last := s.at(machine, len(sequence)-1); last != none && s.nodes[last].end() == s.end {
			tie(last)
		}
	}
	for ties > 0 {
		s.path = append(s.path, v)
		n := &s.nodes[v]
		ties = 0
		if n.prev != none && s.nodes[n.prev].end() == n.head {
			tie(n.prev)
		}
		for _, e := range n.in {
			if from := s.Edges[e].From; from != n.prev && s.nodes[from].end()+s.lags[e] == n.head {
				tie(from)
			}
		}
		s.steps += 2 + len(n.in)
	}
	return s.path
}

// considerMoves offers every move on one critical path to the choice. A block is a
// stretch of the path on one machine.
func (s *Search) considerMoves() {
	path := s.criticalPath()
	blockEnd := path[0]
	for i, v := range path {
		s.considerMachines(v)
		n := &s.nodes[v]
		if i+1 < len(path) && path[i+1] == n.prev {
			continue
		}
		s.considerBlock(n.machine, n.position, s.nodes[blockEnd].position)
		if i+1 < len(path) {
			blockEnd = path[i+1]
		}
	}
}

// considerBlock tries each task of a block at either end of it, and the tasks at its ends
// inside it. That is the neighbourhood N7 (Zhang, Li, Guan and Rao, 2007). No other move
// within a block can shorten the path.
func (s *Search) considerBlock(machine, first, last int) {
	for position := first + 1; position <= last; position++ {
		s.considerShift(machine, first, position)
		if position > first+1 {
			s.considerShift(machine, position, first)
		}
		if position < last {
			s.considerShift(machine, position, last)
		}
		if position < last-1 {
			s.considerShift(machine, last, position)
		}
	}
}

// considerShift tries a task at another position on its own machine.
func (s *Search) considerShift(machine, from, to int) {
	sequence := s.sequences[machine]
	v := sequence[from]
	shifted := s.shifted[:0]
	tabu := false
	if from < to {
		if s.mayLeadTo(v, sequence[to]) {
			return
		}
		for _, u := range sequence[from+1 : to+1] {
			tabu = tabu || s.tabuOrder.holds(u, v, s.iteration)
			shifted = append(shifted, u)
		}
		shifted = append(shifted, v)
	} else {
		if s.mayFollow(v, sequence[to]) {
			return
		}
		shifted = append(shifted, v)
		for _, u := range sequence[to:from] {
			tabu = tabu || s.tabuOrder.holds(v, u, s.iteration)
			shifted = append(shifted, u)
		}
	}
	s.shifted = shifted
	s.offer(move{v, machine, to, s.estimate(machine, min(from, to), shifted)}, tabu)
}

// estimate returns the longest path through some tasks if they replaced those from a position
// on, and all other heads and tails stayed the same (Balas and Vazacopoulos, 1998).
func (g *graph) estimate(machine, position int, tasks []int) int64 {
	var longest int64
	free := g.freeAfter(g.at(machine, position-1), machine)
	for _, v := range tasks {
		n := &g.nodes[v]
		free = max(free, n.ready) + n.length
		longest = max(longest, free+n.rest)
	}
	g.steps += 6 + len(tasks)
	return max(longest, free+g.tailOf(g.at(machine, position+len(tasks))))
}

// mayPrecede reports whether two tasks are the same, or their heads and tails allow a path between them.
func (g *graph) mayPrecede(u, v int) bool {
	a, b := &g.nodes[u], &g.nodes[v]
	return u == v || a.rank < b.rank && a.end() <= b.head && a.tail-a.length >= b.tail
}

// mayLeadTo reports whether there may be a path from one of a task's edges to another task.
func (g *graph) mayLeadTo(v, other int) bool {
	for _, e := range g.nodes[v].out {
		g.steps++
		if g.mayPrecede(g.Edges[e].To, other) {
			return true
		}
	}
	return false
}

// mayFollow reports whether there may be a path from another task to one of a task's edges.
func (g *graph) mayFollow(v, other int) bool {
	for _, e := range g.nodes[v].in {
		g.steps++
		if g.mayPrecede(other, g.Edges[e].From) {
			return true
		}
	}
	return false
}

// considerMachines tries a task on every other machine, by the k-insertion of Mastrolilli and
// Gambardella (2000). Its best position lies between the last task that ends before its
// predecessors do, and the first whose tail is no longer than its successors'. No position
// in that range closes a cycle.
func (s *Search) considerMachines(v int) {
	n := &s.nodes[v]
	var lastEnd, longestTail int64
	for _, e := range n.in {
		lastEnd = max(lastEnd, s.nodes[s.Edges[e].From].end())
	}
	for _, e := range n.out {
		longestTail = max(longestTail, s.nodes[s.Edges[e].To].tail)
	}
	site := none
	var ready, length, rest int64
	for _, machine := range s.eligible[v] {
		if machine == n.machine {
			continue
		}
		if s.Machines[machine].Site != site {
			site = s.Machines[machine].Site
			length = s.Tasks[v].Lengths[site]
			ready, rest = s.boundsAt(v, site)
		}
		s.steps++
		if s.choice.outdoes(ready + length + rest) {
			continue
		}
		sequence := s.sequences[machine]
		early := sort.Search(len(sequence), func(i int) bool { return s.nodes[sequence[i]].end() > lastEnd })
		urgent := sort.Search(len(sequence), func(i int) bool { return s.nodes[sequence[i]].tail <= longestTail })
		tabu := s.tabuMachine.holds(v, machine, s.iteration)
		for position := min(early, urgent); position <= max(early, urgent); position++ {
			start := max(ready, s.freeAfter(s.at(machine, position-1), machine))
			s.offer(move{v, machine, position, start + length + max(rest, s.tailOf(s.at(machine, position)))}, tabu)
			s.steps += 2
		}
		s.steps += 12
	}
}

// boundsAt returns what a task's ready and rest would be at another site.
func (g *graph) boundsAt(v, site int) (ready, rest int64) {
	n := &g.nodes[v]
	ready = g.Tasks[v].Release
	for _, e := range n.in {
		from := g.Edges[e].From
		ready = max(ready, g.nodes[from].end()+g.Lag(e, g.site(from), site))
	}
	for _, e := range n.out {
		to := g.Edges[e].To
		rest = max(rest, g.Lag(e, site, g.site(to))+g.nodes[to].tail)
	}
	g.steps += 2 * (1 + len(n.in) + len(n.out))
	return ready, rest
}
