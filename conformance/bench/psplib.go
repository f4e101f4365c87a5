package bench

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
)

// PSPLIB is how near one effort comes to the optima of a set of instances.
type PSPLIB struct {
	Effort    string  `json:"effort"`
	Instances int     `json:"instances"`
	Optimal   int     `json:"optimal"`
	MeanGap   float64 `json:"mean_gap_percent"`
	WorstGap  float64 `json:"worst_gap_percent"`
	Mean      float64 `json:"mean_ms"`
	Slowest   float64 `json:"slowest_ms"`
}

// MeasurePSPLIB plans every single-mode instance (*.sm) under a folder. Their
// optima are in CSV files there, whose rows are a file's name and its optimum.
func MeasurePSPLIB(dir string) ([]PSPLIB, error) {
	paths, optima, err := findInstances(dir)
	if err != nil {
		return nil, err
	}
	efforts := []plan.Effort{plan.Fast, plan.Default, plan.Best}
	results := make([]PSPLIB, len(efforts))
	for _, path := range paths {
		optimum := optima[filepath.Base(path)]
		if optimum <= 0 {
			return nil, fmt.Errorf("no CSV file under %s has the optimum of %s, as a whole number after that name", dir, filepath.Base(path))
		}
		w, site, err := readInstance(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		p, err := grid{sites: []plan.Site{site}}.measure(path, w, efforts...)
		if err != nil {
			return nil, err
		}
		for i, o := range p.Efforts {
			if o.Length < optimum || p.Bound > optimum {
				return nil, fmt.Errorf("%s: a plan of %d with a bound of %d contradicts the optimum of %d", path, o.Length, p.Bound, optimum)
			}
			r := &results[i]
			gap := 100 * float64(o.Length-optimum) / float64(optimum)
			n := float64(len(paths))
			r.Effort = o.Effort
			r.Instances = len(paths)
			r.MeanGap += gap / n
			r.Mean += o.Planning / n
			r.WorstGap = max(r.WorstGap, gap)
			r.Slowest = max(r.Slowest, o.Planning)
			if gap == 0 {
				r.Optimal++
			}
		}
	}
	return results, nil
}

func findInstances(dir string) (paths []string, optima map[string]int64, err error) {
	optima = map[string]int64{}
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case filepath.Ext(path) == ".sm":
			paths = append(paths, path)
		case filepath.Ext(path) == ".csv":
			return readOptima(path, optima)
		}
		return nil
	})
	if err != nil {
		return paths, optima, err
	}
	if paths == nil {
		return paths, optima, fmt.Errorf("there is no .sm file under %s", dir)
	}
	return paths, optima, nil
}

// optimumRow is a file's name, and a whole number in the next cell.
var optimumRow = regexp.MustCompile(`([\w-]+\.sm)[ \t",;]+(\d+)(?:[\s",;]|$)`)

func readOptima(path string, optima map[string]int64) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for _, row := range optimumRow.FindAllStringSubmatch(string(data), -1) {
		optima[row[1]], err = strconv.ParseInt(row[2], 10, 64)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// section returns the rows of whole numbers between a heading and the next line of stars.
func section(text, heading string) [][]int64 {
	_, text, _ = strings.Cut(text, heading)
	text, _, _ = strings.Cut(text, "*")
	var rows [][]int64
	for line := range strings.Lines(text) {
		var row []int64
		for field := range strings.FieldsSeq(line) {
			n, err := strconv.ParseUint(field, 10, 31)
			if err != nil {
				row = nil
				break
			}
			row = append(row, int64(n))
		}
		if row != nil {
			rows = append(rows, row)
		}
	}
	return rows
}

var errNotSingleMode = errors.New("it is not a single-mode PSPLIB instance")

// readInstance returns an instance's jobs, less the empty first and last, and a
// site that has its resources.
func readInstance(path string) (*workflow.Workflow, plan.Site, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, plan.Site{}, err
	}
	text := string(data)
	relations := section(text, "PRECEDENCE RELATIONS:")
	jobs := section(text, "REQUESTS/DURATIONS:")
	capacity := section(text, "RESOURCEAVAILABILITIES:")
	if len(jobs) < 3 || len(relations) != len(jobs) || len(capacity) != 1 {
		return nil, plan.Site{}, errNotSingleMode
	}
	pool := &adapters.Pool{Resources: api.Amounts{}}
	w := &workflow.Workflow{}
	for r, amount := range capacity[0] {
		pool.Resources[fmt.Sprint("r", r)] = amount
	}
	// Rows start with a job's number, its mode, and its length or its number of successors.
	const lead = 3
	for i, job := range jobs[1 : len(jobs)-1] {
		if len(job) != lead+len(capacity[0]) || job[2] == 0 || len(relations[i+1]) < lead {
			return nil, plan.Site{}, errNotSingleMode
		}
		t := newTask(i, job[2])
		for r, amount := range job[lead:] {
			if amount > 0 {
				t.Demand.Resources = append(t.Demand.Resources, agreement.Resource{Name: fmt.Sprint("r", r), Amount: amount})
			}
		}
		for from := range i { // jobs are numbered after those that they wait for
			if slices.Contains(relations[from+1][lead:], job[0]) {
				t.After = append(t.After, workflow.Edge{From: from})
			}
		}
		w.Tasks = append(w.Tasks, t)
		w.Groups = append(w.Groups, []int{i})
	}
	return w, plan.Site{Name: "site", Speed: 1, View: adapters.NewView(&adapters.Survey{Pool: pool}, adapters.Policy{}, nil, nil, 0)}, nil
}
