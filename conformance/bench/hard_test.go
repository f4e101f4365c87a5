package bench

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
)

// instance is a published problem, as a workflow and its sites.
type instance struct {
	workflow *workflow.Workflow
	sites    []plan.Site
	// seconds is how many stand for one of the file's units of time.
	seconds float64
}

// BenchmarkBestKnown plans published sets at the best effort, and compares each plan with the
// shortest that is known. A set is a folder with a file best.tsv, whose rows are a file's name
// and that length. With -v it prints each instance.
func BenchmarkBestKnown(b *testing.B) {
	for _, list := range testenv.SharedFiles(b, "workloads/hard/*/best.tsv") {
		b.Run(filepath.Base(filepath.Dir(list)), func(b *testing.B) {
			for b.Loop() {
				measureSet(b, list)
			}
		})
	}
}

func measureSet(b *testing.B, list string) {
	var count, gaps, worst, seconds, slowest float64
	for line := range strings.Lines(string(testenv.Read(b, list))) {
		var name string
		var known float64
		scan(b, strings.NewReader(line), &name, &known)
		in := readPublished(b, filepath.Join(filepath.Dir(list), name))
		result, err := grid{sites: in.sites}.measure(name, in.workflow, plan.Best)
		if err != nil {
			b.Fatal(err)
		}
		length := float64(result.Efforts[0].Length) / in.seconds
		gap := 100 * (length/known - 1)
		took := result.Efforts[0].Planning / 1000
		if testing.Verbose() {
			b.Logf("%s: %.0f for %.0f, %.2f%% above, in %.2f s", name, length, known, gap, took)
		}
		count++
		gaps += gap
		worst = max(worst, gap)
		seconds += took
		slowest = max(slowest, took)
	}
	b.ReportMetric(count, "instances")
	b.ReportMetric(gaps/count, "mean-%-above")
	b.ReportMetric(worst, "worst-%-above")
	b.ReportMetric(seconds/count, "mean-s")
	b.ReportMetric(slowest, "slowest-s")
}

func readPublished(b *testing.B, path string) instance {
	switch filepath.Ext(path) {
	case ".fjs":
		return readJobShop(b, bytes.NewReader(testenv.Read(b, path)))
	case ".etc":
		return readTimeMatrix(b, bytes.NewReader(testenv.Read(b, path)))
	}
	w, site, err := readInstance(path)
	if err != nil {
		b.Fatal(err)
	}
	return instance{w, []plan.Site{site}, 1}
}

func scan(b *testing.B, from io.Reader, into ...any) {
	b.Helper()
	if _, err := fmt.Fscan(from, into...); err != nil {
		b.Fatal(err)
	}
}

// onMachines returns an instance with no tasks, and a site of one core for each machine.
func onMachines(machines int, seconds float64) instance {
	in := instance{workflow: &workflow.Workflow{}, seconds: seconds}
	for m := range machines {
		view := adapters.NewView(&adapters.Survey{Pool: &adapters.Pool{Nodes: 1, CoresPerNode: 1}}, adapters.Policy{}, nil, nil, 0)
		in.sites = append(in.sites, plan.Site{Name: fmt.Sprint("machine", m), Speed: 1, View: view})
	}
	return in
}

// addTask returns a new task of one core, with no runtimes.
func (in instance) addTask() *workflow.Task {
	w := in.workflow
	i := len(w.Tasks)
	w.Tasks = append(w.Tasks, newTask(i, 0))
	w.Groups = append(w.Groups, []int{i})
	w.Tasks[i].Runtimes = nil
	w.Tasks[i].Demand.Cores = 1
	return &w.Tasks[i]
}

// readJobShop reads a flexible job shop in Brandimarte's format, whose machines count from 1.
func readJobShop(b *testing.B, file io.Reader) instance {
	var jobs, machines int
	var meanChoices float64
	scan(b, file, &jobs, &machines, &meanChoices)
	in := onMachines(machines, 1)
	for range jobs {
		var operations int
		scan(b, file, &operations)
		for operation := range operations {
			task := in.addTask()
			if operation > 0 {
				task.After = []workflow.Edge{{From: len(in.workflow.Tasks) - 2}}
			}
			var choices int
			scan(b, file, &choices)
			for range choices {
				var machine int
				var length int64
				scan(b, file, &machine, &length)
				task.Runtimes = append(task.Runtimes, agreement.Runtime{Site: in.sites[machine-1].Name, Seconds: length})
			}
		}
	}
	return in
}

// readTimeMatrix reads the time of each independent task on each machine, in the format of
// Braun et al. The times have fractions, so a unit is 1,000 seconds.
func readTimeMatrix(b *testing.B, file io.Reader) instance {
	var tasks, machines, unused int
	scan(b, file, &tasks, &machines, &unused)
	in := onMachines(machines, 1000)
	for range tasks {
		task := in.addTask()
		for _, site := range in.sites {
			var length float64
			scan(b, file, &length)
			task.Runtimes = append(task.Runtimes, agreement.Runtime{Site: site.Name, Seconds: int64(math.Ceil(length * in.seconds))})
		}
	}
	return in
}
