package shop

import "math/rand/v2"

// These are numbers of iterations. A tenure is for how long undoing a move is tabu: its least, and up to its spread more.
const (
	orderTenure, orderSpread     = 4, 8
	machineTenure, machineSpread = 20, 20
	patience                     = 10_000 // without a record, before a restart
)

// Search is a tabu search (Glover, 1989). It always makes the most promising move, even
// if that lengthens the schedule, and then forbids the way back for a while.
type Search struct {
	*graph
	random   *rand.Rand
	eligible [][]int // by task: the machines that can run it
	best     Schedule

	iteration   int
	lastGain    int      // the iteration of the latest record or restart
	tabuOrder   tabuList // one task may not go before another
	tabuMachine tabuList // a task may not go to a machine
	choice      choice

	path, shifted []int // scratch
}

// NewSearch starts from a schedule in which each task starts later than those that it waits for.
// The tasks of a machine may overlap there.
func NewSearch(p *Problem, start Schedule) *Search {
	s := &Search{
		graph:       newGraph(p),
		random:      rand.New(rand.NewPCG(1, 1)),
		eligible:    make([][]int, len(p.Tasks)),
		tabuOrder:   newTabuList(len(p.Tasks), len(p.Tasks)),
		tabuMachine: newTabuList(len(p.Tasks), len(p.Machines)),
	}
	for v, task := range p.Tasks {
		for m, machine := range p.Machines {
			if task.Lengths[machine.Site] > 0 {
				s.eligible[v] = append(s.eligible[v], m)
			}
		}
	}
	s.load(start)
	s.best = s.schedule()
	return s
}

// Run goes on for about so many steps, of a few nanoseconds each, or until a schedule ends
// by the bound. It returns the shortest schedule so far.
func (s *Search) Run(steps int, bound int64) Schedule {
	limit := s.steps + steps
	for s.steps < limit && s.best.End > bound {
		s.iterate()
		if s.iteration-s.lastGain > patience {
			s.restart()
		}
	}
	return s.best
}

func (s *Search) iterate() {
	s.iteration++
	s.steps++
	s.choice = choice{}
	s.considerMoves()
	m, found := s.choice.result()
	if !found {
		return
	}
	s.forbidUndoing(m)
	s.apply(m)
	if s.end < s.best.End {
		s.lastGain = s.iteration
	}
	if s.end <= s.best.End {
		s.best = s.schedule()
	}
}

// restart goes back to the best schedule. Chance then leads the search another way from there.
func (s *Search) restart() {
	s.load(s.best)
	s.lastGain = s.iteration
}

func (s *Search) forbidUndoing(m move) {
	n := &s.nodes[m.task]
	if m.machine != n.machine {
		s.tabuMachine.add(m.task, n.machine, s.iteration+machineTenure+s.random.IntN(machineSpread))
		return
	}
	until := s.iteration + orderTenure + s.random.IntN(orderSpread)
	sequence := s.sequences[n.machine]
	for position := n.position + 1; position <= m.position; position++ {
		s.tabuOrder.add(m.task, sequence[position], until)
	}
	for position := m.position; position < n.position; position++ {
		s.tabuOrder.add(sequence[position], m.task, until)
	}
}

// choice is the best of the moves that one iteration has seen.
type choice struct {
	best, anyTabu move
	ties, tabus   int
}

// outdoes reports whether the choice has a move that is better than an estimate.
func (c *choice) outdoes(estimate int64) bool { return c.ties > 0 && c.best.estimate < estimate }

// result returns the best move or, if all are tabu, any one.
func (c *choice) result() (m move, found bool) {
	if c.ties > 0 {
		return c.best, true
	}
	return c.anyTabu, c.tabus > 0
}

// offer enters a move in the choice, in which equals have the same chance. A move that
// promises a record is not held to be tabu.
func (s *Search) offer(m move, tabu bool) {
	c := &s.choice
	if c.outdoes(m.estimate) {
		return
	}
	if tabu && m.estimate >= s.best.End {
		c.tabus++
		if c.ties == 0 && s.random.IntN(c.tabus) == 0 {
			c.anyTabu = m
		}
		return
	}
	if m.estimate < c.best.estimate {
		c.ties = 0
	}
	c.ties++
	s.steps += 2
	if c.ties == 1 || s.random.IntN(c.ties) == 0 {
		c.best = m
	}
}

// tabuList has, for pairs of numbers, the iteration until which they are tabu. In a large
// problem several pairs share an entry, which now and then forbids a harmless move.
type tabuList struct {
	until   []int
	columns int
}

func newTabuList(rows, columns int) tabuList {
	const maxEntries = 1 << 18
	entries := 1
	for entries < min(rows*columns, maxEntries) {
		entries *= 2
	}
	return tabuList{make([]int, entries), columns}
}

func (l tabuList) entry(row, column int) int { return (row*l.columns + column) & (len(l.until) - 1) }

func (l tabuList) add(row, column, until int) { l.until[l.entry(row, column)] = until }

func (l tabuList) holds(row, column, iteration int) bool {
	return l.until[l.entry(row, column)] >= iteration
}
