package plan_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"parley.example/parley/metasched/bag/mapping"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
)

// jobShop returns chains of one-core tasks with a time of their own at each of the processors.
func jobShop(t *testing.T, random *rand.Rand, jobs, length int) *workflow.Workflow {
	t.Helper()
	var tasks []string
	for i := range jobs * length {
		after := ""
		if i%length > 0 {
			after = fmt.Sprintf(`{"task": "task-%d", "bytes": %d}`, i, random.IntN(50))
		}
		tasks = append(tasks, fmt.Sprintf(`{"runtimes": {"a": %d, "b": %d, "c": %d}, "after": [%s]}`,
			1+random.IntN(99), 1+random.IntN(99), 1+random.IntN(99), after))
	}
	return read(t, `{"tasks": [`+strings.Join(tasks, ",")+`]}`)
}

func TestBestIsValidWhereItsModelsAreTooSimple(t *testing.T) {
	for name, change := range map[string]func(*workflow.Workflow, []testSite){
		"a plain job shop": func(*workflow.Workflow, []testSite) {},
		"two lanes":        func(_ *workflow.Workflow, sites []testSite) { sites[0].cores = 2 },
		"scattered bookings": func(_ *workflow.Workflow, sites []testSite) {
			for at := int64(20); at < 500; at += 70 {
				sites[at%3].busy = append(sites[at%3].busy, busy(at, at+15, 1))
			}
		},
		"a deadline": func(w *workflow.Workflow, _ []testSite) { w.Tasks[2].Deadline = 150 },
	} {
		w, sites := jobShop(t, rand.New(rand.NewPCG(4, 4)), 7, 3), []testSite{{"a", 1, 1, nil}, {"b", 1, 1, nil}, {"c", 1, 1, nil}}
		change(w, sites)
		r := request(w, 10, sites...)
		usual := mustPlan(t, r)
		r.Effort = plan.Best
		best := mustPlan(t, r)
		if err := check(w, 10, sites, best); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if best.Late >= 0 || best.End >= usual.End {
			t.Errorf("%s: it ends at %d (late: %d), and the default at %d", name, best.End, best.Late, usual.End)
		}
		if summary(r, best) != summary(r, mustPlan(t, r)) {
			t.Errorf("%s: the same request gave another plan", name)
		}
	}
}

func TestBestKeepsToAQuotaThatItsModelsIgnore(t *testing.T) {
	r := request(jobShop(t, rand.New(rand.NewPCG(4, 4)), 4, 3), 10, processors...)
	r.Sites[0].MaxTasks = 1
	r.Effort = plan.Best
	if got := summary(r, mustPlan(t, r)); strings.Count(got, "a@") > 1 {
		t.Errorf("got %s", got)
	}
}

func TestIndependentTasksEndNoLaterThanAsABag(t *testing.T) {
	w := jobShop(t, rand.New(rand.NewPCG(5, 5)), 40, 1)
	bag := &mapping.Problem{Work: make([][]float64, len(processors))}
	for kind, site := range processors {
		bag.Machines = append(bag.Machines, mapping.Machine{Kind: kind, Speed: 1, To: 1e9})
		for i := range w.Tasks {
			bag.Work[kind] = append(bag.Work[kind], float64(w.Tasks[i].Length(site.name, 1)))
		}
	}
	r := request(w, 10, processors...)
	r.Effort = plan.Best
	if got, want := mustPlan(t, r).End, mapping.Best(bag).End; float64(got) > want {
		t.Errorf("the workflow ends at %d, and the bag at %v", got, want)
	}
}
