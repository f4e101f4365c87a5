package shop

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// randomProblem has sites of one or two machines, and edges whose lags depend on the sites. Its
// schedule runs the tasks in their order, each on the first machine.
func randomProblem(random *rand.Rand) (*Problem, Schedule) {
	const sites = 3
	p := &Problem{Lag: func(edge, from, to int) int64 { return int64(edge % 3 * (from + 2*to)) }}
	for site := range sites {
		for range 1 + random.IntN(2) {
			p.Machines = append(p.Machines, Machine{site, random.Int64N(10)})
		}
	}
	var serial Schedule
	for v := range 2 + random.IntN(30) {
		lengths := []int64{1 + random.Int64N(9), random.Int64N(9), random.Int64N(3)}
		p.Tasks = append(p.Tasks, Task{random.Int64N(15), lengths})
		for range min(v, random.IntN(3)) {
			p.Edges = append(p.Edges, Edge{random.IntN(v), v})
		}
		serial.Machines = append(serial.Machines, 0)
		serial.Starts = append(serial.Starts, int64(v))
	}
	return p, serial
}

// check returns the first way in which a schedule breaks its problem, or leaves a task waiting for nothing.
func check(p *Problem, s Schedule) error {
	site := func(v int) int { return p.Machines[s.Machines[v]].Site }
	end := func(v int) int64 { return s.Starts[v] + p.Tasks[v].Lengths[site(v)] }
	var last int64
	for v, start := range s.Starts {
		earliest := max(p.Tasks[v].Release, p.Machines[s.Machines[v]].From)
		for e, edge := range p.Edges {
			if edge.To == v {
				earliest = max(earliest, end(edge.From)+p.Lag(e, site(edge.From), site(v)))
			}
		}
		for u := range s.Starts {
			if u != v && s.Machines[u] == s.Machines[v] && s.Starts[u] <= start {
				earliest = max(earliest, end(u))
			}
		}
		if start != earliest || end(v) == start {
			return fmt.Errorf("task %d runs from %d to %d, and could start at %d", v, start, end(v), earliest)
		}
		last = max(last, end(v))
	}
	if last != s.End {
		return fmt.Errorf("it ends at %d, not %d", last, s.End)
	}
	return nil
}

func TestEveryMoveLeavesAValidSchedule(t *testing.T) {
	for seed := range uint64(100) {
		p, serial := randomProblem(rand.New(rand.NewPCG(seed, 0)))
		s := NewSearch(p, serial)
		for range 200 {
			s.iterate()
			if err := check(p, s.schedule()); err != nil {
				t.Fatalf("seed %d, iteration %d: %v", seed, s.iteration, err)
			}
		}
	}
}

// Johnson's rule gives the optimum of a flow shop of two machines: here the order 2, 0, 3, 4, 1.
func TestItFindsTheOptimumOfAFlowShop(t *testing.T) {
	p := &Problem{Machines: []Machine{{Site: 0}, {Site: 1}}, Lag: func(_, _, _ int) int64 { return 0 }}
	var serial Schedule
	for job, lengths := range [][2]int64{{3, 6}, {5, 2}, {1, 2}, {6, 6}, {7, 5}} {
		p.Tasks = append(p.Tasks, Task{Lengths: []int64{lengths[0], 0}}, Task{Lengths: []int64{0, lengths[1]}})
		p.Edges = append(p.Edges, Edge{2 * job, 2*job + 1})
		serial.Machines = append(serial.Machines, 0, 1)
		serial.Starts = append(serial.Starts, int64(2*job), int64(2*job+1))
	}
	if got := NewSearch(p, serial).Run(100_000, 0); got.End != 24 {
		t.Errorf("it ends at %d, and the optimum at 24", got.End)
	}
}
