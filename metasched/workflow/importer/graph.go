package importer

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// graph is a workflow as other tools describe one: tasks that pass files on.
type graph struct {
	name  string
	nodes []node
	links []link
	sizes map[string]float64 // of files, where their users give none
	notes []string
}

type node struct {
	name                      string
	kind                      string   // what it shares with like tasks: its rule or its program
	family                    string   // the node of its file, if that stands for several tasks
	runtime                   *float64 // seconds; nil if the file has none
	cores, memory             float64  // zero if the file has none
	nodes, coresPerNode, gpus float64  // likewise
	oneProcess                bool     // its cores must all be on one node, unless it states its nodes
	inputs, outputs           []file
	command                   []string  // the program and its arguments; empty if the file has none
	streams                   [3]string // the files of its standard input, output and error
}

// use notes a file that the node reads, writes or both, in Pegasus's words.
func (n *node) use(f file, direction string) {
	if direction == "input" || direction == "inout" {
		n.inputs = append(n.inputs, f)
	}
	if direction == "output" || direction == "inout" {
		n.outputs = append(n.outputs, f)
	}
}

type file struct {
	name string
	size float64 // bytes
}

// link says that child waits for parent.
type link struct {
	parent, child string
	anyway        bool // the parent need not succeed
}

// noteNames adds a note that lists some things, if there are any.
func (g *graph) noteNames(what string, names map[string]bool) {
	const most = 40
	var listed []string
	for _, name := range slices.Sorted(maps.Keys(names))[:min(most, len(names))] {
		listed = append(listed, fmt.Sprintf("%.80s", strings.ToValidUTF8(name, "?")))
	}
	if len(names) > most {
		listed = append(listed, fmt.Sprintf("and %d more", len(names)-most))
	}
	if len(listed) > 0 {
		g.notes = append(g.notes, what+": "+strings.Join(listed, ", "))
	}
}

// tally counts how often an importer had to assume something.
type tally struct{ rounded, clamped, defaulted, measured, commands int }

func (g *graph) draft(options Options) (*agreement.Draft, error) {
	if err := workflow.CheckSize(len(g.nodes)); err != nil {
		return nil, err
	}
	if options.Runtimes != nil {
		var unused []string
		options.Runtimes, unused = options.Runtimes.resolve(g.nodes)
		if len(unused) >= len(options.Runtimes) {
			return nil, agreement.Invalid.Fault("none of the runtimes is for a task such as %q, or for its kind, %q", g.nodes[0].name, g.nodes[0].kind)
		} else if len(unused) > 0 {
			g.notes = append(g.notes, fmt.Sprintf("names in side files that match no task: %d, such as %.60q", len(unused), unused[0]))
		}
	}
	draft, index := agreement.NewDraft(g.name, agreement.DefaultTemplate), make(map[string]int, len(g.nodes))
	var assumed tally
	for i, n := range g.nodes {
		if _, taken := index[n.name]; taken {
			return nil, agreement.Invalid.In(fmt.Sprintf("task %q", n.name), "two tasks have this name")
		}
		index[n.name] = i
		job, err := n.job(options, &assumed)
		if err != nil {
			return nil, err
		}
		term := draft.AddJob(n.name, job)
		if options.Execute && len(n.command) == 0 {
			return nil, agreement.Invalid.In(fmt.Sprintf("task %q", n.name), "the file gives it no command to execute")
		} else if options.Execute {
			// These formats pass files on by name, so all tasks work in the shared folder.
			draft.SetProgram(term, &agreement.Program{
				Executable: n.command[0], Arguments: n.command[1:], Directory: "..", Input: n.streams[0], Output: n.streams[1], Error: n.streams[2],
			})
		}
	}

	parents := make([][]int, len(g.nodes))
	turns := make([][]int, len(g.nodes))
	for _, l := range g.links {
		for _, name := range []string{l.parent, l.child} {
			if _, known := index[name]; !known {
				return nil, agreement.UnknownTask.In(fmt.Sprintf("the dependency of %q on %q", l.child, l.parent), "there is no task %q", name)
			}
		}
		list := &parents[index[l.child]]
		if l.anyway {
			list = &turns[index[l.child]]
		}
		*list = append(*list, index[l.parent])
	}
	writers := g.writers(&assumed)
	for i, n := range g.nodes {
		slices.Sort(parents[i])
		bytes := g.bytesInto(n, writers)
		var waits []agreement.Relation
		parents[i] = slices.Compact(parents[i])
		for _, parent := range parents[i] {
			waits = append(waits, agreement.After{Service: g.nodes[parent].name, Bytes: ceiling(bytes[parent])})
		}
		slices.Sort(turns[i])
		for _, earlier := range slices.Compact(turns[i]) {
			if _, isParent := slices.BinarySearch(parents[i], earlier); !isParent {
				waits = append(waits, agreement.After{Service: g.nodes[earlier].name, Anyway: true})
			}
		}
		addWaits(draft, n.name, waits)
	}
	for _, note := range append(g.notes, assumed.notes(options)...) {
		draft.AddNote(note)
	}
	return draft, nil
}

// ceiling rounds up, and keeps an absurd number absurd without overflowing.
func ceiling(n float64) int64 { return int64(math.Ceil(min(n, 2*workflow.MaxBytes))) }

// size returns the node's job, without a length.
func (n node) size() *agreement.Job {
	if n.nodes <= 0 && n.oneProcess && (n.cores > 1 || n.gpus > 1) {
		n.nodes = 1
	}
	if n.nodes > 0 && n.coresPerNode <= 0 && (n.cores > 0 || n.oneProcess) {
		n.coresPerNode = max(1, n.cores/n.nodes)
	}
	whole := func(amount float64) agreement.Range {
		if amount <= 0 {
			return nil
		}
		return agreement.Exactly(math.Ceil(amount))
	}
	job := &agreement.Job{Nodes: whole(n.nodes), Cores: whole(n.cores), CoresPerNode: whole(n.coresPerNode), Memory: whole(n.memory)}
	if n.gpus > 0 {
		job.Resources = []agreement.Resource{{Name: gpuResource(""), Amount: ceiling(n.gpus)}}
		job.Cores = whole(max(1, n.cores, n.nodes*n.coresPerNode))
	}
	return job
}

func (n node) job(options Options, assumed *tally) (*agreement.Job, error) {
	job := n.size()
	if n.cores < 0 || n.memory < 0 {
		assumed.clamped++
	}
	if len(n.command) > 0 && !options.Execute {
		assumed.commands++
	}
	if measured := options.Runtimes.of(n); measured != nil {
		n.runtime = measured
		assumed.measured++
	}
	var seconds int64
	switch {
	case n.runtime != nil:
		seconds = ceiling(max(1, *n.runtime))
		if *n.runtime < 0 {
			assumed.clamped++
		} else if float64(seconds) != *n.runtime {
			assumed.rounded++
		}
	case options.For > 0:
		return job, nil
	case options.DefaultRuntime > 0:
		seconds = wholeSeconds(options.DefaultRuntime)
		assumed.defaulted++
	default:
		fault := agreement.NeverFits.In(fmt.Sprintf("task %q", n.name), "the file gives it no runtime, and there is no default or measured one for %q", cmp.Or(n.kind, n.name))
		return nil, fault.Lacking(agreement.Missing{Parameter: "default_runtime"})
	}
	job.Runtimes = []agreement.Runtime{{Seconds: seconds}}
	return job, nil
}

// output is a file as one task writes it.
type output struct {
	task int
	size float64
}

func (g *graph) writers(assumed *tally) map[string][]output {
	writers := map[string][]output{}
	for i, n := range g.nodes {
		for _, f := range n.outputs {
			if f.size < 0 || g.sizes[f.name] < 0 {
				assumed.clamped++
			}
			if w := writers[f.name]; len(w) == 0 || w[len(w)-1].task != i {
				writers[f.name] = append(w, output{i, f.size})
			}
		}
	}
	return writers
}

// bytesInto sums, for each task that writes a node's inputs, their sizes. Where
// writer and reader disagree, it takes the larger.
func (g *graph) bytesInto(n node, writers map[string][]output) map[int]float64 {
	bytes, seen := map[int]float64{}, map[string]bool{}
	for _, f := range n.inputs {
		if seen[f.name] {
			continue
		}
		seen[f.name] = true
		for _, w := range writers[f.name] {
			bytes[w.task] += max(0, f.size, w.size, g.sizes[f.name])
		}
	}
	return bytes
}

func (t tally) notes(options Options) []string {
	var notes []string
	add := func(n int, format string) {
		if n > 0 {
			notes = append(notes, fmt.Sprintf(format, n))
		}
	}
	add(t.rounded, "runtimes rounded up to whole seconds: %d")
	add(t.clamped, "negative runtimes and sizes clamped to 1 s or to nothing: %d")
	add(t.defaulted, "tasks given the default runtime of "+options.DefaultRuntime.String()+": %d")
	add(t.measured, MeasuredNote+"%d")
	add(t.commands, "commands left out, since this is a bare reservation: %d")
	return notes
}
