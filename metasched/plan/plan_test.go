package plan_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/slottable"
)

// testSite is a pool of cores, as both the planner and the naive twin see it.
type testSite struct {
	name  string
	cores int64
	speed float64
	busy  []adapters.Claim
}

func busy(start, end, cores int64) adapters.Claim {
	return adapters.Claim{Span: slottable.Span{Start: start, End: end}, Cores: cores}
}

func request(w *workflow.Workflow, bandwidth float64, sites ...testSite) plan.Request {
	r := plan.Request{Workflow: w, Bandwidth: func(_, _ string) float64 { return bandwidth }}
	for _, s := range sites {
		survey := &adapters.Survey{Pool: &adapters.Pool{Nodes: s.cores, CoresPerNode: 1}}
		r.Sites = append(r.Sites, plan.Site{Name: s.name, Speed: s.speed, View: adapters.NewView(survey, adapters.Policy{}, s.busy, nil, 0)})
	}
	return r
}

func read(t testing.TB, file string) *workflow.Workflow {
	t.Helper()
	offer, err := importer.Import([]byte(file), importer.Options{DefaultRuntime: 60e9})
	if err != nil {
		t.Fatal(err)
	}
	w, err := workflow.Read(offer, workflow.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func mustPlan(t testing.TB, r plan.Request) *plan.Plan {
	t.Helper()
	p, err := plan.Make(r)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func summary(r plan.Request, p *plan.Plan) string {
	var parts []string
	for _, placed := range p.Placements {
		parts = append(parts, fmt.Sprintf("%s@%d", r.Sites[placed.Site].Name, placed.Start))
	}
	return strings.Join(parts, " ")
}

func TestPlans(t *testing.T) {
	idle, fast := testSite{"a", 4, 1, nil}, testSite{"b", 4, 2, nil}
	for name, c := range map[string]struct {
		file  string
		sites []testSite
		want  string
	}{
		"a later start at a faster site may end sooner": {
			`{"tasks": [{"runtime": 100}]}`, []testSite{idle, {"b", 4, 2, []adapters.Claim{busy(0, 40, 4)}}}, "b@40",
		},
		"among equal ends the earlier start wins": {
			`{"tasks": [{"runtime": 100}]}`, []testSite{{"b", 4, 2, []adapters.Claim{busy(0, 50, 4)}}, idle}, "a@0",
		},
		"data keeps a chain at one site": {
			`{"tasks": [{"name": "x", "runtimes": {"a": 10, "b": 9}}, {"runtimes": {"a": 10, "b": 90}, "after": [{"task": "x", "bytes": 500, "gap": 3}]}]}`,
			[]testSite{idle, fast}, "a@0 a@13",
		},
		"a group backtracks to fit": {
			`{"tasks": [{"name": "x", "cores": 3, "runtime": 8}, {"name": "y", "cores": 2, "runtime": 8}, {"name": "z", "cores": 2, "runtime": 8}], "together": [["x", "y"], ["y", "z"]]}`,
			[]testSite{{"a", 3, 1, nil}, fast}, "a@0 b@0 b@0",
		},
		"a group on one site waits until all of it fits": {
			`{"tasks": [{"name": "x", "cores": 2, "seconds": 5}, {"name": "y", "cores": 2, "seconds": 50}], "together": [["x", "y"]]}`,
			[]testSite{{"a", 4, 1, []adapters.Claim{busy(0, 20, 1), busy(25, 90, 2)}}}, "a@20 a@20",
		},
		"a group waits for a faster site": {
			`{"tasks": [{"name": "x", "runtime": 100}, {"name": "y", "runtime": 100}], "together": [["x", "y"]]}`,
			[]testSite{idle, {"b", 4, 2, []adapters.Claim{busy(0, 30, 4)}}}, "b@30 b@30",
		},
		"an urgent task goes before a longer one": {
			`{"tasks": [{"cores": 4, "seconds": 100}, {"cores": 4, "seconds": 10, "deadline": "1970-01-01T00:00:30Z"}]}`, []testSite{idle}, "a@10 a@0",
		},
		"a speed divides without a rounding error": {
			`{"tasks": [{"name": "x", "runtime": 11}, {"runtime": 1, "after": ["x"]}]}`, []testSite{{"a", 1, 1.1, nil}}, "a@0 a@10",
		},
	} {
		r := request(read(t, c.file), 1, c.sites...)
		if p := mustPlan(t, r); summary(r, p) != c.want || p.Late >= 0 {
			t.Errorf("%s: got %s (late: %d), want %s", name, summary(r, p), p.Late, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for file, want := range map[string]string{
		`{"tasks": [{"cores": 9}]}`:         "never-fits: task \"task-1\": no site can take it: a has 4 cores, not 9; b has 8 cores, not 9",
		`{"tasks": [{"sites": ["c"]}]}`:     "unknown-site: task \"task-1\": there is no site \"c\"",
		`{"tasks": [{"cores": 5}]}`:         "unavailable: task \"task-1\": no site can take it: a has 4 cores, not 5; b is down",
		`{"tasks": [{}, {}, {"name":"z"}]}`: "never-fits: task \"z\": an agreement may have at most 2 reservations at a",
		`{"tasks": [{"name": "x", "cores": 3}, {"name": "y", "cores": 3}], "together": [["x", "y"]]}`: "never-fits: task \"x\": it must start together with 1 more",
	} {
		r := request(read(t, file), 1, testSite{"a", 4, 1, nil}, testSite{"b", 8, 1, nil})
		r.Sites[0].MaxTasks, r.Sites[1].Closed = 2, agreement.Unavailable.Fault("is down")
		_, err := plan.Make(r)
		if got := fmt.Sprint(agreement.CodeOf(err), ": ", err); !strings.HasPrefix(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestTasksWithAChoiceLeaveACappedSiteToThoseWithout(t *testing.T) {
	r := request(read(t, `{"tasks": [{"runtime": 90}, {"runtime": 80}, {"runtime": 2, "sites": ["b"]}]}`), 1, testSite{"a", 4, 1, nil}, testSite{"b", 4, 2, nil})
	r.Sites[1].MaxTasks = 2
	if got := summary(r, mustPlan(t, r)); got != "b@0 a@0 b@0" {
		t.Errorf("got %s", got)
	}
}

func TestRetimeKeepsTheSites(t *testing.T) {
	w := read(t, `{"tasks": [{"name": "x", "runtime": 10}, {"runtime": 10, "after": ["x"]}], "deadline": "1970-01-01T00:01:00Z"}`)
	stale := mustPlan(t, request(w, 1, testSite{"a", 1, 1, nil}, testSite{"b", 1, 2, nil}))
	r := request(w, 1, testSite{"a", 1, 1, nil}, testSite{"b", 1, 2, []adapters.Claim{busy(0, 50, 1)}})
	if got := summary(r, plan.Retime(r, stale)); got != "b@50 b@55" {
		t.Errorf("got %s", got)
	}
	r.Now = 51
	if plan.Retime(r, stale) != nil {
		t.Error("a late plan was returned")
	}
}

func heftExample(t testing.TB) plan.Request {
	t.Helper()
	var example struct {
		Cost  [][]int
		Edges [][]int `json:"edges_from_to_cost"`
	}
	if err := json.Unmarshal(testenv.Read(t, testenv.Shared(t, "workloads/reference/heft-example.json")), &example); err != nil {
		t.Fatal(err)
	}
	var tasks []string
	for i, cost := range example.Cost {
		var after []string
		for _, e := range example.Edges {
			if e[1] == i+1 {
				after = append(after, fmt.Sprintf(`{"task": "task-%d", "bytes": %d}`, e[0], e[2]))
			}
		}
		tasks = append(tasks, fmt.Sprintf(`{"runtimes": {"a": %d, "b": %d, "c": %d}, "after": [%s]}`, cost[0], cost[1], cost[2], strings.Join(after, ",")))
	}
	return request(read(t, `{"tasks": [`+strings.Join(tasks, ",")+`]}`), 1, processors...)
}

var processors = []testSite{{"a", 1, 1, nil}, {"b", 1, 1, nil}, {"c", 1, 1, nil}}

func TestTheHEFTPapersExample(t *testing.T) {
	r := heftExample(t)
	if twin := heft(r.Workflow, 1, processors); twin != 80 {
		t.Errorf("our twin of HEFT gives %d, and the paper 80", twin)
	}
	if p := mustPlan(t, r); p.End > 80 {
		t.Errorf("the plan ends at %d", p.End)
	}
	r.Effort = plan.Best
	if mustPlan(t, r).End != 73 {
		t.Errorf("the best plan ends at %d, and the optimum at 73", mustPlan(t, r).End)
	}
}

func randomSites(random *rand.Rand, loaded bool) []testSite {
	sites := []testSite{{"a", 8, 1, nil}, {"b", 4, 1.5, nil}, {"c", 6, 0.75, nil}}
	for i := range sites {
		for at := int64(0); loaded && at < 2000; at += 60 {
			sites[i].busy = append(sites[i].busy, busy(at, at+1+random.Int64N(60), 1+random.Int64N(sites[i].cores)))
		}
	}
	return sites
}

func randomWorkflow(t *testing.T, random *rand.Rand, groups bool) *workflow.Workflow {
	t.Helper()
	var tasks, together []string
	for layer, earlier := 0, 0; layer < 1+random.IntN(6); layer, earlier = layer+1, len(tasks) {
		width := 1 + random.IntN(5)
		for range width {
			var after []string
			for range min(earlier, random.IntN(4)) {
				after = append(after, fmt.Sprintf(`{"task": "task-%d", "bytes": %d, "gap": %d}`, 1+random.IntN(earlier), random.IntN(400), random.IntN(3)))
			}
			sites := []string{``, ``, `"a"`, `"b", "c"`}[random.IntN(4)]
			tasks = append(tasks, fmt.Sprintf(`{"cores": %d, "runtime": %d, "sites": [%s], "after": [%s]}`, 1+random.IntN(4), 1+random.IntN(90), sites, strings.Join(after, ",")))
		}
		if groups && width > 1 {
			together = append(together, fmt.Sprintf(`["task-%d", "task-%d"]`, len(tasks), len(tasks)-1))
		}
	}
	return read(t, fmt.Sprintf(`{"tasks": [%s], "together": [%s]}`, strings.Join(tasks, ","), strings.Join(together, ",")))
}

func TestRandomPlansAreValidAndNoLongerThanHEFT(t *testing.T) {
	for seed := range uint64(300) {
		random, groups := rand.New(rand.NewPCG(seed, 0)), seed%3 == 0
		w, sites := randomWorkflow(t, random, groups), randomSites(random, seed%2 == 0)
		r := request(w, 10, sites...)
		efforts := []plan.Effort{plan.Fast, plan.Default}
		if seed%25 == 0 {
			efforts = append(efforts, plan.Best)
		}
		checkEfforts(t, fmt.Sprint("seed ", seed), r, sites, efforts)
	}
}

// checkEfforts checks that each plan is valid and can be reproduced, and that none is
// longer than HEFT's or the one before, or shorter than another's bound.
func checkEfforts(t *testing.T, name string, r plan.Request, sites []testSite, efforts []plan.Effort) {
	t.Helper()
	bandwidth, longest, bound := r.Bandwidth("a", "b"), slottable.Never, int64(1)
	if len(r.Workflow.Groups) == len(r.Workflow.Tasks) {
		longest = heft(r.Workflow, bandwidth, sites)
	}
	for _, r.Effort = range efforts {
		p := mustPlan(t, r)
		if err := check(r.Workflow, bandwidth, sites, p); err != nil {
			t.Fatalf("%s, %v: %v", name, r.Effort, err)
		}
		if p.End > longest || p.End < bound || p.Bound < bound {
			t.Errorf("%s, %v: it ends at %d with a bound of %d, outside %d to %d", name, r.Effort, p.End, p.Bound, bound, longest)
		}
		if summary(r, p) != summary(r, mustPlan(t, r)) || summary(r, p) != summary(r, plan.Retime(r, p)) {
			t.Errorf("%s, %v: the same request gave another plan", name, r.Effort)
		}
		longest, bound = p.End, p.Bound
	}
}

func TestPublishedWorkflowsAreNoLongerThanHEFT(t *testing.T) {
	for _, path := range testenv.SharedFiles(t, "workloads/wfformat/*/*", "workloads/dax/*") {
		w := read(t, string(testenv.Read(t, path)))
		for _, loaded := range []bool{false, true} {
			sites := randomSites(rand.New(rand.NewPCG(1, 0)), loaded)
			sites[0].cores = 64
			checkEfforts(t, path, request(w, 5e7, sites...), sites, []plan.Effort{plan.Fast, plan.Default})
		}
	}
}

func TestBounds(t *testing.T) {
	idle := testSite{"a", 2, 1, nil}
	for name, c := range map[string]struct {
		file  string
		sites []testSite
		want  int64
	}{
		"a chain waits for a gap": {`{"tasks": [{"name": "x", "runtime": 5}, {"runtime": 9, "after": ["x"]}]}`, []testSite{{"a", 1, 1, []adapters.Claim{busy(10, 20, 1)}}}, 29},
		"work over capacity":      {`{"tasks": [{"runtime": 10}, {"runtime": 10}, {"runtime": 10}]}`, []testSite{idle}, 15},
		"bookings take capacity":  {`{"tasks": [{"runtime": 10}, {"runtime": 10}, {"runtime": 10}]}`, []testSite{{"a", 2, 1, []adapters.Claim{busy(0, 10, 1)}}}, 20},
		"speeds add up":           {`{"tasks": [{"runtime": 12}, {"runtime": 12}, {"runtime": 12}, {"runtime": 12}]}`, []testSite{{"a", 1, 1, nil}, {"b", 1, 2, nil}}, 16},
		"work, then a tail": {
			`{"tasks": [{"runtime": 10}, {"runtime": 10}, {"runtime": 10}, {"runtime": 7, "after": ["task-1", "task-2", "task-3"]}]}`, []testSite{idle}, 22,
		},
	} {
		if got := mustPlan(t, request(read(t, c.file), 1, c.sites...)).Bound; got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestALatePlanIsBookableWithItsOwnDeadlines(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		w := randomWorkflow(t, random, seed%3 == 0)
		r := request(w, 10, randomSites(random, seed%2 == 0)...)
		r.Effort = []plan.Effort{plan.Fast, plan.Default}[seed/2%2]
		if seed%13 == 0 {
			r.Effort = plan.Best
		}
		w.Tasks[0].Deadline = -1
		late, asked := mustPlan(t, r), r.Effort
		for i, placed := range late.Placements {
			w.Tasks[i].Deadline = placed.End
		}
		if again := mustPlan(t, r); late.Late < 0 || again.Late >= 0 {
			t.Errorf("seed %d, %v: task %d was late, and then task %d", seed, asked, late.Late, again.Late)
		}
		r.Effort = plan.Default
		if summary(r, mustPlan(t, r)) != summary(r, late) {
			t.Errorf("seed %d, %v: the default effort gives another plan", seed, asked)
		}
	}
}

func BenchmarkMontage(b *testing.B) {
	w := read(b, string(testenv.Read(b, testenv.Shared(b, "workloads/wfformat/1.5/montage-chameleon-dss-15d-001.json.gz"))))
	r := request(w, 1e8, testSite{"a", 128, 1, nil}, testSite{"b", 64, 1.5, nil}, testSite{"c", 32, 0.75, nil})
	for b.Loop() {
		mustPlan(b, r)
	}
}

func ExampleMake() {
	w := &workflow.Workflow{
		Tasks:  []workflow.Task{{Name: "solve", Demand: adapters.Demand{Cores: 4}, Fixed: 600, Deadline: slottable.Never}},
		Groups: [][]int{{0}},
	}
	p, err := plan.Make(request(w, 1e8, testSite{"alpha", 4, 1, []adapters.Claim{busy(0, 60, 1)}}))
	if err == nil {
		fmt.Println(p.Start, p.End)
	}
	// Output: 60 660
}
