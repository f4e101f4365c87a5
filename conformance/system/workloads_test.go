package system

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"encoding/xml"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// This file checks schedules against the original files. It reads them by
// itself, with the standard library, and shares no code with the planner or
// the importers.

const threeSites = `bandwidth: 50MB/s
sites:
  - {name: small, nodes: 4, cores_per_node: 4, speed: 2}
  - {name: medium, nodes: 48}
  - {name: large, nodes: 8, cores_per_node: 16, speed: 0.5}
`

const bandwidth = 50e6

var (
	siteCores = map[string]int64{"small": 16, "medium": 48, "large": 128}
	siteSpeed = map[string]float64{"small": 2, "medium": 1, "large": 0.5}
)

type sourceTask struct {
	runtime float64
	parents []string
	reads   map[string]bool
	writes  map[string]float64 // sizes, by file
}

func newSourceTask(runtime float64, parents []string) *sourceTask {
	return &sourceTask{runtime, parents, map[string]bool{}, map[string]float64{}}
}

func (t *sourceTask) use(file, link string, size float64) {
	if link == "input" {
		t.reads[file] = true
	} else {
		t.writes[file] = max(0, size)
	}
}

func readDAX(data []byte) (map[string]*sourceTask, error) {
	var dax struct {
		Jobs []struct {
			ID      string   `xml:"id,attr"`
			Runtime *float64 `xml:"runtime,attr"`
			Uses    []struct {
				File string  `xml:"file,attr"`
				Link string  `xml:"link,attr"`
				Size float64 `xml:"size,attr"`
			} `xml:"uses"`
		} `xml:"job"`
		Children []struct {
			Ref     string `xml:"ref,attr"`
			Parents []struct {
				Ref string `xml:"ref,attr"`
			} `xml:"parent"`
		} `xml:"child"`
	}
	err := xml.Unmarshal(data, &dax)
	tasks := map[string]*sourceTask{}
	for _, job := range dax.Jobs {
		tasks[job.ID] = newSourceTask(*cmp.Or(job.Runtime, new(60.0)), nil)
		for _, use := range job.Uses {
			tasks[job.ID].use(use.File, use.Link, use.Size)
		}
	}
	for _, child := range dax.Children {
		for _, parent := range child.Parents {
			tasks[child.Ref].parents = append(tasks[child.Ref].parents, parent.Ref)
		}
	}
	return tasks, err
}

func readWfFormat(data []byte) (map[string]*sourceTask, error) {
	type file struct {
		ID, Name, Link    string
		Size, SizeInBytes float64
	}
	type task struct {
		ID, Name                         string
		Runtime, RuntimeInSeconds        float64
		Parents, InputFiles, OutputFiles []string
		Files                            []file
	}
	type part struct {
		Tasks []task
		Files []file
	}
	var instance struct {
		Workflow struct {
			Jobs, Tasks              []task
			Specification, Execution part
		}
	}
	err := json.Unmarshal(data, &instance)
	w, tasks, sizes := instance.Workflow, map[string]*sourceTask{}, map[string]float64{}
	for _, t := range append(w.Jobs, w.Tasks...) {
		tasks[t.Name] = newSourceTask(t.Runtime+t.RuntimeInSeconds, t.Parents)
		for _, f := range t.Files {
			tasks[t.Name].use(f.Name, f.Link, f.Size+f.SizeInBytes)
		}
	}
	for _, f := range w.Specification.Files {
		sizes[f.ID] = f.SizeInBytes
	}
	for _, t := range w.Specification.Tasks {
		tasks[t.ID] = newSourceTask(0, t.Parents)
		for _, id := range t.InputFiles {
			tasks[t.ID].use(id, "input", 0)
		}
		for _, id := range t.OutputFiles {
			tasks[t.ID].use(id, "output", sizes[id])
		}
	}
	for _, t := range w.Execution.Tasks {
		tasks[t.ID].runtime = t.RuntimeInSeconds
	}
	return tasks, err
}

func readSource(t *testing.T, path string) map[string]*sourceTask {
	t.Helper()
	zipped, err := gzip.NewReader(bytes.NewReader(testenv.Read(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(zipped)
	if err != nil {
		t.Fatal(err)
	}
	read := readDAX
	if strings.Contains(path, ".json") {
		read = readWfFormat
	}
	tasks, err := read(data)
	if err != nil {
		t.Fatal(err)
	}
	return tasks
}

func checkOrder(t *testing.T, source map[string]*sourceTask, booked []api.TaskStatus) {
	t.Helper()
	placed := map[string]api.TaskStatus{}
	for _, task := range booked {
		placed[task.Name] = task
	}
	if len(placed) != len(source) {
		t.Fatalf("%d tasks are booked, of %d", len(placed), len(source))
	}
	for name, task := range source {
		p := placed[name]
		if want := math.Ceil(math.Ceil(max(1, task.runtime)) / siteSpeed[p.Site]); p.End.Sub(p.Start).Seconds() != want || p.Resources["cores"] < 1 {
			t.Fatalf("%s needs %v s, and has %+v", name, want, p)
		}
		for _, parent := range task.parents {
			var moved float64
			for file, size := range source[parent].writes {
				if task.reads[file] && placed[parent].Site != p.Site {
					moved += size
				}
			}
			if p.Start.Sub(placed[parent].End).Seconds() < moved/bandwidth {
				t.Fatalf("%s starts before it has the %v bytes from %s", name, moved, parent)
			}
		}
	}
}

func checkCapacity(t *testing.T, booked []api.TaskStatus) {
	t.Helper()
	for site, capacity := range siteCores {
		changes := map[int64]int64{}
		for _, task := range booked {
			if task.Site == site {
				changes[task.Start.Unix()] += task.Resources["cores"]
				changes[task.End.Unix()] -= task.Resources["cores"]
			}
		}
		var used, peak int64
		for _, at := range slices.Sorted(maps.Keys(changes)) {
			used += changes[at]
			peak = max(peak, used)
		}
		if peak != capacity {
			t.Errorf("%s has %d cores, and %d are booked at its peak", site, capacity, peak)
		}
	}
}

// All files go to one service, so that each is planned round those before it.
func TestEveryPublishedWorkflowIsBooked(t *testing.T) {
	t.Parallel()
	files := testenv.SharedFiles(t, "workloads/wfformat/*/*", "workloads/dax/*")
	s := serve(t, threeSites)
	var all []api.TaskStatus
	for _, path := range files {
		booked := s.status("book", path, "--default-runtime=60s", "--not-before=2200-01-01T00:00:00Z").Tasks
		t.Run(strings.TrimPrefix(path, testenv.Shared(t, "workloads")+"/"), func(t *testing.T) { checkOrder(t, readSource(t, path), booked) })
		all = append(all, booked...)
	}
	checkCapacity(t, all)
	t.Logf("%d files, %d tasks", len(files), len(all))
}
