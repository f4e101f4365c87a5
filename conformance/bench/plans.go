package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/slottable"
)

// Plan is the length of one workflow's plan on one set of sites, and the time that planning took.
type Plan struct {
	Workflow string `json:"workflow"`
	Sites    string `json:"sites"`
	Tasks    int    `json:"tasks"`
	Bound    int64  `json:"bound_s"`
	// Efforts starts with fast, whose plan is HEFT's.
	Efforts []Outcome `json:"efforts"`
}

// Outcome is the result of one effort.
type Outcome struct {
	Effort   string  `json:"effort"`
	Length   int64   `json:"length_s"`
	Planning float64 `json:"planning_ms"`
}

// grid is a set of sites to plan on.
type grid struct {
	name  string
	sites []plan.Site
}

// newGrid returns three unequal sites. With whole nodes, the largest has 1,024.
// A loaded site has about half of its time taken, in 2,000 random bookings.
func newGrid(wholeNodes, loaded bool) grid {
	g := grid{name: "idle"}
	random := splitMix(5)
	if loaded {
		g.name = "loaded"
	}
	if wholeNodes {
		g.name += " nodes"
	}
	for i, s := range []struct {
		cores int64
		speed float64
	}{{32, 1}, {16, 1.5}, {8, 0.75}} {
		survey := &adapters.Survey{Pool: &adapters.Pool{Nodes: s.cores, CoresPerNode: 1}}
		if wholeNodes && i == 0 {
			s.cores = 1024
			survey = &adapters.Survey{}
			for n := range s.cores {
				survey.Nodes = append(survey.Nodes, adapters.Node{Name: fmt.Sprint("n", n), Cores: 1})
			}
		}
		view := adapters.NewView(survey, adapters.Policy{}, nil, nil, 0)
		for at := int64(0); loaded && at < 2000*150; at += 150 {
			d := &adapters.Demand{Cores: random.upTo(s.cores / 2)}
			length := random.upTo(600)
			start := view.Earliest(d, at, length)
			claim, _ := view.Pick(d, slottable.Span{Start: start, End: start + length})
			view.Occupy(claim)
		}
		g.sites = append(g.sites, plan.Site{Name: fmt.Sprint("site", i), Speed: s.speed, View: view})
	}
	return g
}

func (g grid) measure(name string, w *workflow.Workflow, efforts ...plan.Effort) (Plan, error) {
	result := Plan{Workflow: name, Sites: g.name, Tasks: len(w.Tasks)}
	for _, effort := range efforts {
		var p *plan.Plan
		var err error
		runtime.GC()
		took := timed(func() {
			p, err = plan.Make(plan.Request{Workflow: w, Sites: g.sites, Bandwidth: func(_, _ string) float64 { return 50e6 }, Effort: effort})
		})
		if err != nil {
			return result, fmt.Errorf("%s: %w", name, err)
		}
		result.Bound = p.Bound
		result.Efforts = append(result.Efforts, Outcome{effort.String(), p.End, millis(took)})
	}
	return result, nil
}

// MeasurePlans plans each workflow file at each effort, on idle and on loaded
// sites. A task with no runtime counts as a minute.
func MeasurePlans(paths []string) ([]Plan, error) {
	var all []Plan
	grids := []grid{newGrid(false, false), newGrid(false, true)}
	for _, path := range paths {
		w, err := readWorkflow(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for _, g := range grids {
			result, err := g.measure(filepath.Base(path), w, plan.Fast, plan.Default, plan.Best)
			if err != nil {
				return nil, err
			}
			all = append(all, result)
		}
	}
	return all, nil
}

func readWorkflow(path string) (*workflow.Workflow, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	offer, err := importer.Import(data, importer.Options{DefaultRuntime: time.Minute})
	if err != nil {
		return nil, err
	}
	return workflow.Read(offer, workflow.Selection{})
}

// MeasureLarge plans generated workflows of so many tasks, on idle and on loaded sites.
func MeasureLarge(tasks int, wholeNodes bool, effort plan.Effort) ([]Plan, error) {
	var all []Plan
	for _, g := range []grid{newGrid(wholeNodes, false), newGrid(wholeNodes, true)} {
		for _, shape := range []struct {
			name           string
			parents, cores int64
		}{{"independent", 0, 1}, {"layered", 3, 1}, {"layered, 1-8 cores", 3, 8}} {
			result, err := g.measure(shape.name, generate(tasks, shape.parents, shape.cores), plan.Fast, effort)
			if err != nil {
				return nil, err
			}
			all = append(all, result)
		}
	}
	return all, nil
}

// generate returns 20 layers of tasks that take up to ten minutes, each waiting
// for up to 100 MB from each of a few in the layer before.
func generate(tasks int, parents, cores int64) *workflow.Workflow {
	w := &workflow.Workflow{}
	random := splitMix(6)
	width := (tasks + 19) / 20
	for i := range tasks {
		t := newTask(i, random.upTo(600))
		t.Demand.Cores = random.upTo(cores)
		for k := int64(0); k < parents && i >= width; k++ {
			t.After = append(t.After, workflow.Edge{From: i - i%width - int(random.upTo(int64(width))), Bytes: random.upTo(100e6)})
		}
		w.Tasks = append(w.Tasks, t)
		w.Groups = append(w.Groups, []int{i})
	}
	return w
}

func newTask(i int, seconds int64) workflow.Task {
	return workflow.Task{Name: fmt.Sprint("task-", i+1), Runtimes: []agreement.Runtime{{Seconds: seconds}}, Deadline: slottable.Never}
}
