package timetable

import (
	"errors"
	"fmt"
	"reflect"

	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/billing"
)

const (
	// schedules has each agreement's whole schedule, by id, as its last booking left it.
	schedules store.Table[Schedule] = "schedules"
	// states has the State, by id, if a step has changed it since. A step thus never rewrites the Terms.
	states store.Table[State] = "schedule-states"
	tasks  store.Table[Task]  = "tasks" // by Key
)

// Key returns the key of the nth item of an agreement. Keys sort by n.
func Key(id string, n int) string { return fmt.Sprintf("%s.%06d", id, n) }

// ReadSchedule returns an agreement's schedule, or an error that wraps store.ErrNotFound.
func ReadSchedule(r store.Reader, id string) (*Schedule, error) {
	schedule, err := schedules.Get(r, id)
	if err != nil {
		return nil, err
	}
	state, err := states.Get(r, id)
	if errors.Is(err, store.ErrNotFound) {
		return schedule, nil
	}
	if err != nil {
		return nil, err
	}
	schedule.State = *state
	return schedule, nil
}

// ReadTasks returns an agreement's tasks, in the workflow's order.
func ReadTasks(r store.Reader, id string) ([]*Task, error) {
	var all []*Task
	err := tasks.Each(r, store.Range{Prefix: id + "."}, func(_ string, task *Task) error {
		all = append(all, task)
		return nil
	})
	return all, err
}

// Load reads an agreement's timetable.
func Load(r store.Reader, id string) (*Timetable, error) {
	schedule, err := ReadSchedule(r, id)
	if err != nil {
		return nil, err
	}
	all, err := ReadTasks(r, id)
	if err != nil {
		return nil, err
	}
	t := index(id, *schedule, all)
	t.termsSaved = true
	return t, nil
}

// Save adds to a batch what has changed since the timetable was loaded or last saved.
func (t *Timetable) Save(b *store.Batch) {
	for i := range t.unsaved {
		tasks.Put(b, Key(t.ID, i), t.Tasks[i])
	}
	t.unsaved = map[int]bool{}
	if t.termsSaved {
		states.Put(b, t.ID, &t.State)
		return
	}
	schedules.Put(b, t.ID, &t.Schedule)
	t.termsSaved = true
}

// Supersede prepares a new timetable to be saved in place of the agreement's prior
// one. It deletes what the prior one had beyond it, and spares the tasks that are the same.
func (t *Timetable) Supersede(prior *Timetable, b *store.Batch) {
	states.Delete(b, t.ID)
	for i, task := range prior.Tasks {
		if i >= len(t.Tasks) {
			tasks.Delete(b, Key(t.ID, i))
		} else if !prior.unsaved[i] && reflect.DeepEqual(task, t.Tasks[i]) {
			delete(t.unsaved, i)
		}
	}
}

// TermsChanged has the next Save store the whole schedule, in the given batch.
func (t *Timetable) TermsChanged(b *store.Batch) {
	states.Delete(b, t.ID)
	t.termsSaved = false
}

// Delete adds the removal of an agreement's timetable to a batch.
func Delete(b *store.Batch, r store.Reader, id string) error {
	schedules.Delete(b, id)
	states.Delete(b, id)
	return tasks.DeleteAll(b, r, id+".")
}

// Wanted reports whether an agreement still waits for a need. If the store cannot
// be read, the answer is yes, so that nothing that was paid for is given away.
func Wanted(r store.Reader, need string) bool {
	schedule, err := ReadSchedule(r, billing.AgreementOf(need))
	if err != nil {
		return !errors.Is(err, store.ErrNotFound)
	}
	return schedule.Account.Need != nil && schedule.Account.Need.ID == need
}
