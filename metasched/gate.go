package metasched

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// A gate makes a task wait for another agreement to succeed, or to fail.

// waiters has an empty value under "OTHER/ID" for each agreement that waits for another to end.
const waiters = "waiters"

// unknownEnd is how many seconds are allowed for an agreement whose end is not known.
const unknownEnd = 60

// gateEnds returns when each agreement behind some gates is expected to end. Each gate comes with its task's name.
func (reader *offerReader) gateEnds(gates iter.Seq2[string, agreement.Gate], waiter *negotiation.Record) (map[string]int64, error) {
	var ends map[string]int64
	for task, gate := range gates {
		if _, known := ends[gate.Agreement]; known {
			continue
		}
		other, err := negotiation.ReadRecord(reader.config.Store, gate.Agreement)
		if err != nil && agreement.CodeOf(err) != agreement.NotFound {
			return nil, err
		}
		if err != nil || other.Owner != waiter.Owner || other.ID == waiter.ID {
			return nil, agreement.Invalid.In(fmt.Sprintf("task %q", task), "you have no other agreement %.60q for it to wait for", gate.Agreement)
		}
		if ends == nil {
			ends = map[string]int64{}
		}
		ends[other.ID], err = reader.expectedEnd(other)
		if err != nil {
			return nil, err
		}
	}
	return ends, nil
}

func (reader *offerReader) expectedEnd(record *negotiation.Record) (int64, error) {
	if record.State.Final() {
		return 0, nil
	}
	tasks, err := timetable.ReadTasks(reader.config.Store, record.ID)
	if err != nil {
		return 0, err
	}
	var end int64
	for _, task := range tasks {
		end = max(end, task.End)
	}
	if len(tasks) == 0 {
		end = record.Expires
	}
	if end <= reader.config.Now().Unix() {
		end = reader.config.Now().Unix() + unknownEnd
	}
	return end, nil
}

// checkGates opens a task's gates whose agreements have ended as it asked, and skips the task if one has ended otherwise.
func (s *step) checkGates(i int) error {
	task := s.table.Tasks[i]
	for _, gate := range task.Gates {
		other, err := negotiation.ReadRecord(s.provider.config.Store, gate.Agreement)
		if agreement.CodeOf(err) == agreement.NotFound {
			s.finish(i, api.Skipped, fmt.Sprintf("how the agreement %s ended is no longer kept", gate.Agreement))
			return nil
		}
		if err != nil {
			return err
		}
		if !other.State.Final() {
			continue
		}
		failed, err := hasFailed(s.provider.config.Store, other)
		if err != nil {
			return err
		}
		if failed != gate.OnFailure {
			outcome := "succeeded"
			if failed {
				outcome = "failed"
			}
			s.finish(i, api.Skipped, fmt.Sprintf("the agreement %s %s", other.ID, outcome))
			return nil
		}
		task.Gates = slices.DeleteFunc(slices.Clone(task.Gates), func(g agreement.Gate) bool { return g == gate })
		s.table.Changed(i)
		s.table.PullAt = s.now
	}
	return nil
}

// hasFailed reports whether an agreement that has ended did not succeed. One whose tasks were all skipped has not.
func hasFailed(records store.Reader, record *negotiation.Record) (bool, error) {
	if record.State != api.Complete || record.Problem != "" {
		return true, nil
	}
	tasks, err := timetable.ReadTasks(records, record.ID)
	ran := func(task *timetable.Task) bool { return task.Phase != api.Skipped }
	return len(tasks) > 0 && !slices.ContainsFunc(tasks, ran), err
}

// waitersOf yields the ids of the agreements that wait for one.
func waitersOf(records store.Reader, id string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for entry, err := range store.All(records, waiters, store.Range{Prefix: id + "/"}) {
			_, waiter, _ := strings.Cut(entry.Key, "/")
			if !yield(waiter, err) {
				return
			}
		}
	}
}

// openGates has the agreements that wait for this one, which is ending, look at it.
func (s *step) openGates() error {
	for waiter, err := range waitersOf(s.provider.config.Store, s.record.ID) {
		if err != nil {
			return err
		}
		s.change.Writes.Delete(waiters, s.record.ID+"/"+waiter)
		s.after(func(context.Context) { s.provider.nudger.nudge(waiter) })
	}
	return nil
}
