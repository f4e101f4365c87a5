package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xsd"
)

// wfInstance has the fields of every version of WfFormat that Parley uses.
type wfInstance struct {
	Name     string         `json:"name"`
	Version  jsontext.Value `json:"schemaVersion"`
	Workflow struct {
		Jobs          []wfTask `json:"jobs"`  // to 1.2
		Tasks         []wfTask `json:"tasks"` // 1.3 and 1.4
		Specification struct { // from 1.5
			Tasks []wfTask `json:"tasks"`
			Files []wfFile `json:"files"`
		} `json:"specification"`
		Execution struct {
			Tasks []wfTask `json:"tasks"`
		} `json:"execution"`
	} `json:"workflow"`
}

type wfTask struct {
	Name             string    `json:"name"`
	ID               string    `json:"id"`
	Parents          []string  `json:"parents"`
	Children         []string  `json:"children"`
	Files            []wfFile  `json:"files"`
	InputFiles       []string  `json:"inputFiles"`
	OutputFiles      []string  `json:"outputFiles"`
	Runtime          *wfNumber `json:"runtime"`
	RuntimeInSeconds *wfNumber `json:"runtimeInSeconds"`
	Cores            wfNumber  `json:"cores"`
	CoreCount        wfNumber  `json:"coreCount"`
	Kilobytes        wfNumber  `json:"memory"`
	MemoryInBytes    wfNumber  `json:"memoryInBytes"`
	Machines         []string  `json:"machines"`
	Command          struct {
		Program   string   `json:"program"`
		Arguments []string `json:"arguments"`
	} `json:"command"`
}

type wfFile struct {
	Name        string   `json:"name"`
	ID          string   `json:"id"`
	Link        string   `json:"link"`
	Size        wfNumber `json:"size"`
	SizeInBytes wfNumber `json:"sizeInBytes"`
}

// wfNumber is a number that some tracers write as a string.
type wfNumber float64

func (n *wfNumber) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return decodeScalar(d, n, func(text string) (wfNumber, error) {
		value, err := parseFinite(text)
		return wfNumber(value), err
	})
}

func fromWfFormat(data []byte, options Options) (*agreement.Draft, error) {
	var instance wfInstance
	if err := json.Unmarshal(data, &instance); err != nil {
		return nil, JSONFault(data, err)
	}
	version, _ := jsontext.AppendUnquote(nil, instance.Version)
	if n, err := xsd.ParseDouble(string(version)); err == nil && (n < 1 || n > 1.6) {
		return nil, agreement.Invalid.In("schemaVersion", "Parley reads WfFormat 1.0 to 1.6, not %s", version)
	}
	w := &instance.Workflow
	g := &graph{name: instance.Name, sizes: map[string]float64{}}
	for _, f := range w.Specification.Files {
		g.sizes[f.ID] = float64(f.SizeInBytes)
	}
	runs := make(map[string]*wfTask, len(w.Execution.Tasks))
	for i := range w.Execution.Tasks {
		runs[w.Execution.Tasks[i].ID] = &w.Execution.Tasks[i]
	}
	tasks := slices.Concat(w.Jobs, w.Tasks, w.Specification.Tasks)
	byID := len(w.Specification.Tasks) > 0 || referToIDs(tasks)
	for i := range tasks {
		t := &tasks[i]
		name := cmp.Or(t.Name, t.ID)
		if byID {
			name = cmp.Or(t.ID, t.Name)
		}
		g.nodes = append(g.nodes, t.node(name, cmp.Or(runs[t.ID], t)))
		for _, parent := range t.Parents {
			g.links = append(g.links, link{parent: parent, child: name})
		}
		for _, child := range t.Children {
			g.links = append(g.links, link{parent: name, child: child})
		}
	}
	return g.draft(options)
}

// referToIDs reports whether a file from before 1.5 links its tasks by id, not by name.
func referToIDs(tasks []wfTask) bool {
	i := slices.IndexFunc(tasks, func(t wfTask) bool { return len(t.Parents)+len(t.Children) > 0 })
	if i < 0 {
		return false
	}
	key := slices.Concat(tasks[i].Parents, tasks[i].Children)[0]
	return !slices.ContainsFunc(tasks, func(t wfTask) bool { return t.Name == key }) &&
		slices.ContainsFunc(tasks, func(t wfTask) bool { return t.ID == key })
}

// node joins a task with the record of its run, which before 1.5 is itself.
func (t *wfTask) node(name string, run *wfTask) node {
	n := node{
		name:       name,
		oneProcess: len(run.Machines) <= 1,
		kind:       run.Command.Program,
		runtime:    (*float64)(cmp.Or(run.RuntimeInSeconds, run.Runtime)),
		cores:      float64(cmp.Or(run.CoreCount, run.Cores)),
		memory:     float64(cmp.Or(run.MemoryInBytes, run.Kilobytes*1000)),
	}
	switch c := run.Command; {
	case strings.ContainsAny(c.Program, " \n") && len(c.Arguments) == 0: // Nextflow's traces hold a script
		n.command = []string{"bash", "-ec", c.Program}
	case c.Program != "":
		n.command = append([]string{c.Program}, c.Arguments...)
	}
	for _, f := range t.Files {
		// The published traces give "size" in bytes, whatever its version's schema says.
		used := file{cmp.Or(f.Name, f.ID), float64(cmp.Or(f.SizeInBytes, f.Size))}
		if f.Link == "output" {
			n.outputs = append(n.outputs, used)
		} else {
			n.inputs = append(n.inputs, used)
		}
	}
	for _, id := range t.InputFiles {
		n.inputs = append(n.inputs, file{name: id})
	}
	for _, id := range t.OutputFiles {
		n.outputs = append(n.outputs, file{name: id})
	}
	return n
}
