package mapping

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"parley.example/parley/internal/testenv"
)

func Example() {
	p := &Problem{
		Work:     [][]float64{{2, 2, 2, 2, 8}},
		Machines: []Machine{{Speed: 1, To: math.Inf(1)}, {Speed: 1, To: math.Inf(1)}},
	}
	fmt.Println(MinMin(p).End, Best(p).End)
	// Output: 12 8
}

func TestEarliestAvailableReportsWhatFitsNowhere(t *testing.T) {
	p := &Problem{Work: [][]float64{{4, 9, 4, 1}}, Machines: []Machine{{Speed: 1, From: 1, To: 6}, {Speed: 2, From: 0, To: 3}}}
	if plan := EarliestAvailable(p); !slices.Equal(plan.Machine, []int32{1, Nowhere, 0, 1}) || plan.Unplaced != 1 || plan.End != 5 {
		t.Errorf("got %+v", plan)
	}
}

func TestCheapestPaysOnlyForWhatTheDeadlineNeeds(t *testing.T) {
	p := &Problem{Work: [][]float64{{3, 3, 3, 3}}, Machines: []Machine{{Speed: 9, To: 9, Price: 90}, {Speed: 1, To: 9, Price: 1}, {Speed: 1, To: 6}}}
	if plan := Cheapest(p); !slices.Equal(plan.Ready, []float64{0, 6, 6}) {
		t.Errorf("got %+v", plan)
	}
}

func randomProblem(r *rand.Rand, tasks, machines, kinds int, hours float64) *Problem {
	p := &Problem{Work: make([][]float64, kinds)}
	for kind := range p.Work {
		for range tasks {
			p.Work[kind] = append(p.Work[kind], 1+r.Float64()*99)
		}
	}
	for range machines {
		from := r.Float64() * 50
		p.Machines = append(p.Machines, Machine{r.IntN(kinds), 0.5 + r.Float64()*3, from, from + r.Float64()*hours, float64(r.IntN(3))})
	}
	return p
}

// naiveMinMin looks at every pair for each task that it places.
func naiveMinMin(p *Problem) *Plan {
	for plan := p.emptyPlan(); ; {
		task, machine, least := Nowhere, 0, math.Inf(1)
		for i, placed := range plan.Machine {
			for m, ready := range plan.Ready {
				if end := ready + p.Time(i, m); placed == Nowhere && end < least && end <= p.Machines[m].To {
					task = i
					machine = m
					least = end
				}
			}
		}
		if task == Nowhere {
			return plan
		}
		plan.put(task, machine, p.Time(task, machine))
	}
}

func TestLikeMachinesAreFilledEvenly(t *testing.T) {
	p := randomProblem(rand.New(rand.NewPCG(5, 6)), 500, 0, 1, 0)
	apart := *p
	for i := range 20 {
		m := Machine{Speed: 2, From: float64(i % 7), To: 9000}
		p.Machines = append(p.Machines, m)
		m.To += float64(i) // which changes nothing but keeps them out of one pool
		apart.Machines = append(apart.Machines, m)
	}
	if got, want := EarliestAvailable(p), EarliestAvailable(&apart); !slices.Equal(got.Machine, want.Machine) {
		t.Errorf("as a pool they end at %v, and apart at %v", got.End, want.End)
	}
}

func TestPlansAreSoundAndBestIsNeverWorseThanMinMin(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		p := randomProblem(r, 1+r.IntN(25), 1+r.IntN(5), 1+r.IntN(3), 600)
		p.Work[0][0] = math.Inf(1)
		twin := naiveMinMin(p)
		if got := MinMin(p); !slices.Equal(got.Machine, twin.Machine) {
			t.Fatalf("Min-Min gives %v, and its twin %v", got.Machine, twin.Machine)
		}
		if best := Best(p); twin.beats(best) {
			t.Fatalf("Min-Min's %+v beats %+v", twin, best)
		}
		for _, heuristic := range []func(*Problem) *Plan{MinMin, EarliestAvailable, Cheapest, Best} {
			check(t, p, heuristic(p))
		}
	}
}

func check(t testing.TB, p *Problem, plan *Plan) {
	t.Helper()
	loads, unplaced, end := make([]float64, len(p.Machines)), 0, 0.0
	for task, m := range plan.Machine {
		if m == Nowhere {
			unplaced++
			continue
		}
		loads[m] += p.Time(task, int(m))
		end = max(end, p.Machines[m].From+loads[m])
		if p.Machines[m].From+loads[m] > p.Machines[m].To+1e-6 {
			t.Fatalf("machine %d works past its hours", m)
		}
	}
	if unplaced != plan.Unplaced || math.Abs(end-plan.End) > 1e-9*end {
		t.Fatalf("it leaves out %d and ends at %v, but says %d and %v", unplaced, end, plan.Unplaced, plan.End)
	}
}

// instance is one of Braun et al., with its published makespans.
type instance struct {
	*Problem
	name         string
	minMin, best float64
}

func braun(t testing.TB) (all []instance) {
	t.Helper()
	read := func(name string) []byte {
		return testenv.Read(t, testenv.Shared(t, "workloads/reference/braun/"+name))
	}
	for _, line := range slices.Collect(strings.Lines(string(read("makespans.tsv"))))[1:] {
		in := instance{Problem: &Problem{}}
		var tasks, machines, unused int
		_, err := fmt.Sscan(line, &in.name, &in.minMin, &in.best)
		if err != nil {
			t.Fatal(err)
		}
		text, err := gzip.NewReader(bytes.NewReader(read(in.name + ".gz")))
		if err == nil {
			_, err = fmt.Fscan(text, &tasks, &machines, &unused)
		}
		for m := range machines {
			in.Work, in.Machines = append(in.Work, make([]float64, tasks)), append(in.Machines, Machine{Kind: m, Speed: 1, To: math.Inf(1)})
		}
		for i := 0; err == nil && i < tasks*machines; i++ {
			_, err = fmt.Fscan(text, &in.Work[i%machines][i/machines])
		}
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, in)
	}
	return all
}

func TestBraunInstances(t *testing.T) {
	for _, in := range braun(t) {
		plan := Best(in.Problem)
		check(t, in.Problem, plan)
		if got := MinMin(in.Problem).End; math.Abs(got-in.minMin) > 0.001 || plan.End > in.best*1.02 {
			t.Errorf("%s: Min-Min gives %.3f for %.3f, and the default %.1f for %.1f", in.name, got, in.minMin, plan.End, in.best)
		}
	}
}

func BenchmarkBraun(b *testing.B) {
	for _, in := range braun(b) {
		b.Run(in.name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(100*(Best(in.Problem).End/in.best-1), "%-above-best")
			}
		})
	}
}

func Benchmark100000TasksOn1000Machines(b *testing.B) {
	p := randomProblem(rand.New(rand.NewPCG(3, 4)), 100_000, 1000, 1, 20_000)
	for name, heuristic := range map[string]func(*Problem) *Plan{"best": Best, "min-min": MinMin, "earliest-available": EarliestAvailable, "cheapest": Cheapest} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				b.ReportMetric(heuristic(p).End, "end")
			}
		})
	}
}
