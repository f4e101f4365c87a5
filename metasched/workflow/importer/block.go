package importer

import (
	"cmp"
	"container/heap"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

const (
	// BlockTask is the name of a task that is a block.
	BlockTask = "block"
	// handover is the seconds that an engine is given to submit each job, and to notice that it has ended.
	handover = 30
	// blockMargin is added to a block's length, since the engine may take its jobs in another order.
	blockMargin = 0.25
)

// importBlock returns an offer for one reservation, in which an engine can run a document's tasks itself.
// The options' size and length are the block's, not each task's.
func importBlock(data []byte, options Options) (*agreement.Document, error) {
	reading := Options{DefaultRuntime: options.DefaultRuntime, Runtimes: maps.Clone(options.Runtimes), Local: options.Local}
	earlier, repeated := reading.Runtimes[BlockTask]
	delete(reading.Runtimes, BlockTask)
	if len(reading.Runtimes) == 0 {
		reading.Runtimes = nil
	}
	if repeated || options.For > 0 { // then the runtimes bear only on the size
		reading.DefaultRuntime = cmp.Or(reading.DefaultRuntime, time.Minute)
	}
	offer, err := Import(data, reading)
	if err != nil {
		return nil, err
	}
	w, err := workflow.Read(offer, workflow.Selection{Origin: time.Now().Unix()})
	if err != nil {
		return nil, err
	}
	if agreement.BagTerm(offer.Terms) != nil || w.Repeat != nil || len(w.Groups) < len(w.Tasks) {
		return nil, agreement.Invalid.In("block", "it is for a graph of tasks, and not for a bag, a series or tasks that start together")
	}
	b, err := newBlock(w, options)
	if err != nil {
		return nil, err
	}
	job, seconds := b.job()
	note := fmt.Sprintf("the block is sized for %d tasks, with %d s more for each and a margin of %.0f%%: --cores or --nodes sets another size", len(w.Tasks), handover, 100*blockMargin)
	if repeated {
		seconds = earlier
		note = MeasuredNote + "the block has the length of the earlier one"
	}
	job.Runtimes = []agreement.Runtime{{Seconds: 60 * ceiling(seconds/60)}}

	draft := agreement.NewDraft(offer.Name, agreement.DefaultTemplate)
	draft.AddJob(BlockTask, job)
	for _, note := range append(offer.Context.Notes, note) {
		draft.AddNote(note)
	}
	if window := windowOf(w); window != (agreement.Window{}) {
		draft.SetWindow(window)
	}
	if w.Budget != nil {
		draft.SetRelation(agreement.Budget{Amount: *w.Budget})
	}
	options.Nodes = 0
	options.Cores = 0
	return options.amend(draft)
}

// windowOf returns the window that is inside those of all the tasks.
func windowOf(w *workflow.Workflow) (window agreement.Window) {
	notBefore, deadline := int64(0), slottable.Never
	for _, t := range w.Tasks {
		notBefore = max(notBefore, t.NotBefore)
		deadline = min(deadline, t.Deadline)
	}
	if notBefore > 0 {
		window.NotBefore = xsd.At(time.Unix(notBefore, 0))
	}
	if deadline != slottable.Never {
		window.Deadline = xsd.At(time.Unix(deadline, 0))
	}
	return window
}

// block is a workflow in one reservation. Its width counts cores or, if any task needs whole nodes, nodes.
type block struct {
	*workflow.Workflow
	inNodes       bool
	width, widest int64
}

// newBlock takes the workflow's average parallelism as the width, unless the options give one.
// A wider block would mostly stand idle, and a narrower one would take much longer.
func newBlock(w *workflow.Workflow, options Options) (*block, error) {
	needsNodes := func(t workflow.Task) bool {
		return t.Demand.Nodes > 1 || t.Demand.Nodes == 1 && t.Demand.CoresPerNode == 0 || t.Demand.Exclusive
	}
	b := &block{Workflow: w, inNodes: options.Nodes > 0 || slices.ContainsFunc(w.Tasks, needsNodes)}
	ends := make([]float64, len(w.Tasks))
	var work float64
	for _, group := range w.Groups {
		i := group[0]
		for _, edge := range w.Tasks[i].After {
			ends[i] = max(ends[i], ends[edge.From])
		}
		ends[i] += b.lengthOf(i)
		work += b.lengthOf(i) * float64(b.widthOf(i))
		b.widest = max(b.widest, b.widthOf(i))
	}
	b.width = b.widest * ceiling(work/slices.Max(ends)/float64(b.widest))
	switch asked := cmp.Or(options.Nodes, options.Cores); {
	case b.inNodes && options.Cores > 0:
		return nil, agreement.Invalid.In("cores", "the block is of whole nodes, so give its size with --nodes alone")
	case asked > 0 && asked < b.widest:
		return nil, agreement.NeverFits.In("block", "its widest task needs %d, and the block would have %d", b.widest, asked)
	case asked > 0:
		b.width = asked
	}
	return b, nil
}

func (b *block) widthOf(i int) int64 {
	d := b.Tasks[i].Demand
	if b.inNodes {
		return max(1, d.Nodes)
	}
	return max(1, d.Cores, d.CoresPerNode)
}

// lengthOf takes the longest of a task's lengths, and its longest wait for another.
func (b *block) lengthOf(i int) float64 {
	t := &b.Tasks[i]
	var longest, gap int64
	for _, r := range t.Runtimes {
		longest = max(longest, r.Seconds)
	}
	for _, edge := range t.After {
		gap = max(gap, edge.Gap)
	}
	return float64(cmp.Or(t.Fixed, longest) + gap + handover)
}

// job returns the block's size, and the seconds that it needs.
func (b *block) job() (*agreement.Job, float64) {
	seconds, peak := b.rehearse()
	job := &agreement.Job{}
	var memoryPerNode, together int64
	for _, t := range b.Tasks {
		memoryPerNode = max(memoryPerNode, t.Demand.MemoryPerNode)
		together = max(together, t.Demand.CoresPerNode, t.Demand.CoresPerProcess)
		if t.Demand.Nodes == 1 || t.Demand.Cores == 1 {
			memoryPerNode = max(memoryPerNode, t.Demand.Memory)
		}
	}
	if memoryPerNode > 0 {
		job.MemoryPerNode = agreement.Count(memoryPerNode)
	}
	switch {
	case !b.inNodes:
		job.Cores = agreement.Count(b.width)
		job.CoresPerProcess = together
	case together > 0:
		job.CoresPerNode = agreement.Count(together)
		fallthrough
	default:
		job.Nodes = agreement.Count(b.width)
		job.Exclusive = true
	}
	for _, name := range slices.Sorted(maps.Keys(peak)) {
		switch {
		case peak[name] == 0:
		case name == memoryKey:
			job.Memory = agreement.Count(peak[name])
		default:
			job.Resources = append(job.Resources, agreement.Resource{Name: name, Amount: peak[name]})
		}
	}
	return job, seconds * (1 + blockMargin)
}

// memoryKey stands for memory among the named resources.
const memoryKey = ""

// rehearse runs the tasks in the order in which they become ready. It returns how long that
// takes, and the most that they use at once of memory and of each named resource.
func (b *block) rehearse() (seconds float64, peak map[string]int64) {
	waits := make([]int, len(b.Tasks))
	successors := make([][]int, len(b.Tasks))
	var ready []int
	for i, t := range b.Tasks {
		waits[i] = len(t.After)
		for _, edge := range t.After {
			successors[edge.From] = append(successors[edge.From], i)
		}
		if waits[i] == 0 {
			ready = append(ready, i)
		}
	}
	free := b.width
	used, peak := map[string]int64{}, map[string]int64{}
	take := func(i int, sign int64) {
		d := b.Tasks[i].Demand
		free -= sign * b.widthOf(i)
		memory := agreement.Resource{Name: memoryKey, Amount: max(d.Memory, times(d.MemoryPerNode, max(1, d.Nodes)))}
		for _, r := range append([]agreement.Resource{memory}, d.Resources...) {
			used[r.Name] += sign * r.Amount
			peak[r.Name] = max(peak[r.Name], used[r.Name])
		}
	}
	var running endings
	for len(ready)+len(running) > 0 {
		if len(ready) > 0 && b.widthOf(ready[0]) <= free {
			take(ready[0], 1)
			heap.Push(&running, ending{seconds + b.lengthOf(ready[0]), ready[0]})
			ready = ready[1:]
			continue
		}
		first := running[0]
		heap.Pop(&running)
		seconds = math.Max(seconds, first.at)
		take(first.task, -1)
		for _, next := range successors[first.task] {
			waits[next]--
			if waits[next] == 0 {
				ready = append(ready, next)
			}
		}
	}
	return seconds, peak
}

type ending struct {
	at   float64
	task int
}

// endings is a heap, with the first on top.
type endings []ending

func (e *endings) Len() int           { return len(*e) }
func (e *endings) Less(i, j int) bool { return (*e)[i].at < (*e)[j].at }
func (e *endings) Swap(i, j int)      { (*e)[i], (*e)[j] = (*e)[j], (*e)[i] }

func (e *endings) Push(x any) {
	if pushed, ok := x.(ending); ok {
		*e = append(*e, pushed)
	}
}

func (e *endings) Pop() any {
	*e = (*e)[:len(*e)-1]
	return nil
}
