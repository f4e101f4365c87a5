// Package timetable is the record of one agreement: where and when each task
// runs, and what has happened to it.
//
// A Timetable keeps indexes, so that a step of a large agreement looks only at
// the tasks that matter now, and stores only those that changed. Whoever changes
// a task must call Changed afterwards. A Timetable is not safe for concurrent
// use: it belongs to whoever has the agreement's turn.
package timetable

import (
	"iter"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow"
)

// Timetable is an agreement's schedule and its tasks.
type Timetable struct {
	ID string
	Schedule
	Tasks []*Task
	// Workflow is what the tasks asked for, in the same order. It is nil until Link is called.
	Workflow *workflow.Workflow
	// Reach is the sites that the Workflow may use.
	Reach workflow.Reach

	entries []entry        // by task
	open    queue          // the tasks that are not over
	movable queue          // the open tasks that could start sooner
	ready   queue          // the movable programs that wait for no other task
	flagged btree.Set[int] // the open tasks that have a gate or a setback
	faulty  btree.Set[int] // the tasks that are lost, or have broken a promise
	shares  map[string]Share
	sites   []string // at which tasks are or were
	packed  bool

	successors    [][]int // by task; set by Link
	stranded      []int   // see TakeStranded
	promisesOf    map[int][]int
	nodesToPilots map[workflowAt]bool

	unsaved    map[int]bool // the tasks that have changed since Save
	termsSaved bool
}

// entry is how a task was last indexed.
type entry struct {
	start       int64
	reservation string // empty unless the task holds a part of a foreign reservation
	succeeded   bool
	waitsFor    int  // how many of the task's edges come from tasks that have not succeeded
	together    bool // the task must start together with others
}

// Share says how many tasks still hold a part of a reservation at a foreign site.
type Share struct {
	Site  string
	Tasks int
}

// New returns a timetable of which nothing is stored yet.
func New(id string, schedule Schedule, tasks []*Task) *Timetable {
	t := index(id, schedule, tasks)
	for i := range tasks {
		t.unsaved[i] = true
	}
	return t
}

func index(id string, schedule Schedule, tasks []*Task) *Timetable {
	t := &Timetable{ID: id, Schedule: schedule, Tasks: tasks, entries: make([]entry, len(tasks)), unsaved: map[int]bool{}}
	for i := range tasks {
		t.reindex(i)
	}
	return t
}

// Link gives the timetable the workflow that it was planned from, and so the tasks' dependencies.
func (t *Timetable) Link(w *workflow.Workflow) {
	t.Workflow = w
	t.Reach = w.Reach()
	t.successors = make([][]int, len(t.Tasks))
	for _, group := range w.Groups {
		for _, i := range group {
			t.entries[i].together = len(group) > 1
			t.entries[i].waitsFor = 0
			for _, edge := range w.Tasks[i].After {
				if edge.Anyway { // only the plan keeps that order
					continue
				}
				t.successors[edge.From] = append(t.successors[edge.From], i)
				if !t.entries[edge.From].succeeded {
					t.entries[i].waitsFor++
				}
			}
			t.ready.set(i, t.entries[i].start, t.isReady(i))
			if task := t.Tasks[i]; task.Phase.Final() && task.Phase != api.Succeeded {
				t.stranded = append(t.stranded, i)
			}
		}
	}
}

// TakeStranded returns, once, the tasks that had ended without success when Link was
// called. New terms may have added tasks that wait for them.
func (t *Timetable) TakeStranded() []int {
	stranded := t.stranded
	t.stranded = nil
	return stranded
}

// Gates yields the gates that have not opened, each with the name of its task.
func (t *Timetable) Gates() iter.Seq2[string, agreement.Gate] {
	return func(yield func(string, agreement.Gate) bool) {
		for i := range t.flagged.Scan {
			for _, gate := range t.Tasks[i].Gates {
				if !yield(t.Tasks[i].Name, gate) {
					return
				}
			}
		}
	}
}

// Changed brings the indexes up to a task, and has the next Save store it.
func (t *Timetable) Changed(i int) {
	t.unsaved[i] = true
	t.reindex(i)
}

// Replace gives a task a new place.
func (t *Timetable) Replace(i int, task *Task) {
	t.Tasks[i] = task
	t.Changed(i)
}

// Announce notes that all that the clock has brought by now has been dealt with.
func (t *Timetable) Announce(now int64) {
	t.Announced = max(t.Announced, now)
	for _, i := range t.Current(now) {
		if t.Tasks[i].Over(now) {
			t.reindex(i)
		}
	}
}

func (t *Timetable) reindex(i int) {
	task, entry := t.Tasks[i], &t.entries[i]
	if entry.start != task.Start {
		t.open.set(i, entry.start, false)
		t.movable.set(i, entry.start, false)
		t.ready.set(i, entry.start, false)
		entry.start = task.Start
	}
	open := !task.Over(t.Announced)
	t.open.set(i, task.Start, open)
	t.movable.set(i, task.Start, open && task.Movable && !task.Phase.Active())
	t.ready.set(i, task.Start, t.isReady(i))
	setMember(&t.flagged, i, open && (len(task.Gates) > 0 || task.Setback != Setback{}))
	setMember(&t.faulty, i, task.Lost || task.Fault != "")
	t.reindexShare(task, entry)
	t.packed = t.packed || task.Packed
	if !slices.Contains(t.sites, task.Site) {
		t.sites = append(t.sites, task.Site)
	}

	if !entry.succeeded && task.Succeeded(t.Announced) {
		entry.succeeded = true
		for _, next := range t.Successors(i) {
			t.entries[next].waitsFor--
			t.ready.set(next, t.entries[next].start, t.isReady(next))
		}
	}
}

func (t *Timetable) isReady(i int) bool {
	task, entry := t.Tasks[i], t.entries[i]
	if t.Workflow == nil || entry.waitsFor > 0 || entry.together {
		return false
	}
	return task.Phase == api.Waiting && task.Movable && len(task.Gates) == 0 && task.Setback == Setback{}
}

func (t *Timetable) reindexShare(task *Task, entry *entry) {
	if share, found := t.shares[entry.reservation]; found {
		share.Tasks--
		t.shares[entry.reservation] = share
		if share.Tasks == 0 {
			delete(t.shares, entry.reservation)
		}
	}
	entry.reservation = ""
	if task.Freed || !adapters.IsKey(task.Reservation) {
		return
	}
	if t.shares == nil {
		t.shares = map[string]Share{}
	}
	t.shares[task.Reservation] = Share{Site: task.Site, Tasks: t.shares[task.Reservation].Tasks + 1}
	entry.reservation = task.Reservation
}

// Open returns how many tasks are not over.
func (t *Timetable) Open() int { return t.open.keys.Len() }

// Exhausted reports whether all tasks are over, and no more are to come.
func (t *Timetable) Exhausted() bool { return t.Open() == 0 && t.Wake == 0 && t.RollAt == 0 }

// OpenFrom yields the tasks that are not over and start at or after a time, earliest first.
func (t *Timetable) OpenFrom(at int64) iter.Seq[int] { return t.open.from(at) }

// Ready yields the programs that start after now and wait for no other task, earliest first.
func (t *Timetable) Ready(now int64) iter.Seq[int] { return t.ready.from(now + 1) }

// FirstMovable returns the earliest start after now of a task that could start sooner, or zero.
func (t *Timetable) FirstMovable(now int64) int64 {
	for i := range t.movable.from(now + 1) {
		return t.Tasks[i].Start
	}
	return 0
}

// Current returns the open tasks that a step must look at, in the workflow's order:
// those whose start has come, and those that have a gate or a setback.
func (t *Timetable) Current(now int64) []int {
	current := t.flagged.Keys()
	for i := range t.open.from(0) {
		// The clock may have been set back since a task was started.
		if t.Tasks[i].Start > max(now, t.Announced) {
			break
		}
		current = append(current, i)
	}
	slices.Sort(current)
	return slices.Compact(current)
}

// Faulty yields the tasks that are lost or have broken a promise, in the workflow's order.
func (t *Timetable) Faulty() iter.Seq[int] { return t.faulty.Scan }

// Successors returns the tasks that wait for a task.
func (t *Timetable) Successors(i int) []int {
	if t.successors == nil {
		return nil
	}
	return t.successors[i]
}

// Blocked reports whether a task waits for one that has not succeeded.
func (t *Timetable) Blocked(i int) bool { return t.entries[i].waitsFor > 0 }

// Share returns how a reservation at a foreign site is used.
func (t *Timetable) Share(key string) Share { return t.shares[key] }

// ForeignKeys returns the keys of the reservations at foreign sites that tasks still hold.
func (t *Timetable) ForeignKeys() []string { return slices.Sorted(maps.Keys(t.shares)) }

// Sites returns the sites at which tasks are, or were. The caller must not change the list.
func (t *Timetable) Sites() []string { return t.sites }

// Packed reports whether any tasks are, or were, in envelopes.
func (t *Timetable) Packed() bool { return t.packed }

// Find returns the index of the task with a name, or -1.
func (t *Timetable) Find(name string) int {
	return slices.IndexFunc(t.Tasks, func(task *Task) bool { return task.Name == name })
}
