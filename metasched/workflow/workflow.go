// Package workflow reads the terms of an offer as tasks and the relations
// between them. Times are Unix seconds.
package workflow

import (
	"iter"
	"math"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// Limits on a workflow.
const (
	MaxTasks   = 50_000
	MaxEdges   = 1_000_000
	MaxSeconds = 10 * 365 * 24 * 60 * 60 // for a length or a gap
	MaxCount   = 1_000_000_000           // of nodes or cores
	MaxBytes   = 1 << 60                 // and of any other resource
	MaxRetries = 10
	maxName    = 500 // bytes
)

// Workflow is a set of tasks, with no cycle among them.
type Workflow struct {
	Tasks []Task
	// Groups puts each task in exactly one set of tasks that start together. A
	// group comes after all those that its tasks wait for.
	Groups   [][]int
	Promises []Promise
	Notes    []string // what was assumed in reading it
	// HasFiles is set if any task declares inputs or outputs.
	HasFiles bool

	// Chosen and Declined name the optional terms, and Utility is what the
	// offer's preferences say that this choice is worth.
	Chosen, Declined []string
	Utility          float64
	Repeat           *agreement.Repeat // nil if it runs once
	Series           *Series           // nil if it runs once
	Budget           *api.Money        // nil if it has none
	Leases           agreement.Leases

	// firstDeadline is the earliest deadline, and firstDeadlineAt its place.
	firstDeadline   int64
	firstDeadlineAt string
	// missingDates is the Fault for a series that a deadline cuts short of its count, or nil.
	missingDates error
}

// Task is work that runs at one site without a break.
type Task struct {
	Name string
	// Service and Date are set if the task is one occurrence of a service that recurs.
	Service, Date string
	// Amended is set if the terms give this one date of the service a window or a length of its own.
	Amended bool

	Demand adapters.Demand // at its smallest
	// MoreNodes or MoreCores is set if the task would take a larger size.
	MoreNodes, MoreCores agreement.Range
	Sites                []string // empty for any

	Fixed    int64 // its length anywhere; zero if Runtimes decide
	Runtimes []agreement.Runtime

	NotBefore, Deadline int64 // zero and slottable.Never if there are none
	StartBy             int64 // zero if it may start at any time
	After               []Edge
	Gates               []agreement.Gate

	Program  *agreement.Program // nil for a bare reservation
	Flexible bool
	Retries  int    // after a failure of its own
	Overrun  *int64 // see OverrunAt; nil for the default
	IdleFor  int64  // seconds without work after which it is released; zero for never
}

// Edge is a wait for another task to end.
type Edge struct {
	From  int // an index into Tasks
	Gap   int64
	Bytes int64
	// Anyway is set if the other task need not succeed.
	Anyway bool
}

// Promise is a guarantee term about when some tasks run.
type Promise struct {
	Name  string `json:"name"`
	Tasks []int  `json:"tasks,omitempty"` // empty for all
	// ByEnd is set if it is kept only once its tasks have ended, not started.
	ByEnd bool `json:"by_end,omitzero"`
}

// Length returns how long the task takes at a site, or zero if it may not run there.
func (t *Task) Length(site string, speed float64) int64 {
	if len(t.Sites) > 0 && !slices.Contains(t.Sites, site) {
		return 0
	}
	var length int64
	for _, r := range t.Runtimes {
		if r.Site == site {
			length = r.Seconds
			break
		}
		if r.Site == "" {
			// The factor keeps 11/1.1 from rounding up to 11.
			length = int64(math.Ceil(float64(r.Seconds) / speed * (1 - 1e-12)))
		}
	}
	if t.Fixed > 0 && (length > 0 || len(t.Runtimes) == 0) {
		return t.Fixed
	}
	return length
}

// OverrunAt returns how much longer than its Length the task's program may run at a site. Unless
// the terms say otherwise, an estimate may be taken twice, and a fixed length is a limit.
func (t *Task) OverrunAt(site string, speed float64) int64 {
	switch {
	case t.Program == nil:
		return 0
	case t.Overrun != nil:
		return *t.Overrun
	case t.Fixed > 0:
		return 0
	}
	return t.Length(site, speed)
}

// Lateness returns by how much a task that ran during span would be late.
func (t *Task) Lateness(span slottable.Span) int64 {
	if t.StartBy > 0 {
		return max(0, span.End-t.Deadline, span.Start-t.StartBy)
	}
	return max(0, span.End-t.Deadline)
}

// NamedSites returns the sites that the task mentions.
func (t *Task) NamedSites() []string {
	names := slices.Clip(t.Sites)
	for _, r := range t.Runtimes {
		if r.Site != "" {
			names = append(names, r.Site)
		}
	}
	return names
}

// Reach is the sites at which a workflow's tasks may run.
type Reach struct {
	// Named has the sites that some task names.
	Named map[string]bool
	// Anywhere is set if some task may run at sites that it does not name.
	Anywhere bool
}

// Reach returns the sites at which the tasks may run.
func (w *Workflow) Reach() Reach {
	var reach Reach
	for i := range w.Tasks {
		t := &w.Tasks[i]
		for _, name := range t.NamedSites() {
			if reach.Named == nil {
				reach.Named = map[string]bool{}
			}
			reach.Named[name] = true
		}
		const unnamed = ""
		reach.Anywhere = reach.Anywhere || t.Length(unnamed, 1) > 0
	}
	return reach
}

// Clone returns a copy whose tasks' own fields can be changed.
func (w *Workflow) Clone() *Workflow {
	clone := *w
	clone.Tasks = slices.Clone(w.Tasks)
	return &clone
}

// Gates yields each task's gates, with the task's name.
func (w *Workflow) Gates() iter.Seq2[string, agreement.Gate] {
	return func(yield func(string, agreement.Gate) bool) {
		for i := range w.Tasks {
			for _, gate := range w.Tasks[i].Gates {
				if !yield(w.Tasks[i].Name, gate) {
					return
				}
			}
		}
	}
}

// CheckDeadlines returns a Fault if a deadline has passed.
func (w *Workflow) CheckDeadlines(now int64) error {
	if w.firstDeadline != slottable.Never && w.firstDeadline <= now {
		return agreement.BadWindow.In(w.firstDeadlineAt, "the deadline, %s, has passed", format(w.firstDeadline))
	}
	return nil
}
