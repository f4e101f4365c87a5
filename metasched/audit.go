package metasched

import (
	"context"
	"errors"
	"fmt"

	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// Audit checks the invariants of the workflow agreements in a store that is not being
// written to, and returns every breach:
//
//   - no built-in site is booked past its capacity from now on, and no node twice;
//   - a live agreement has a reservation for each task, or says that it has lost one;
//   - each recorded key has a live owner, an open intent or a tombstone;
//   - a lease at a cluster has its reservations, and shares no node with another.
func Audit(ctx context.Context, r store.Reader, specs []sites.Spec, now int64) error {
	var breaches []error
	owned := map[string]bool{}
	err := negotiation.EachRecord(r, func(record *negotiation.Record) error {
		if record.State.Final() {
			return nil
		}
		tasks, err := timetable.ReadTasks(r, record.ID)
		for _, task := range tasks {
			if !task.Freed {
				owned[task.Reservation] = true
				breaches = append(breaches, auditTask(r, record, task))
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	atSites, err := sites.Audit(ctx, r, specs, now, func(key string) bool { return owned[key] })
	if err != nil {
		return err
	}
	return errors.Join(append(breaches, atSites...)...)
}

// auditTask returns what is wrong with the reservation of a live agreement's task, or nil.
func auditTask(r store.Reader, record *negotiation.Record, task *timetable.Task) error {
	held, err := sites.ReadReservation(r, task.Reservation)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return fmt.Errorf("%s: the task %q has no reservation", record.ID, task.Name)
	case err != nil:
		return err
	case held.Owner != record.ID || held.Site != task.Site || !held.Covers(task.Claim):
		return fmt.Errorf("%s: the reservation %s does not serve the task %q", record.ID, held.Key, task.Name)
	case held.State != sites.Held && (held.State != sites.Lost || record.Problem == ""):
		return fmt.Errorf("%s: the reservation %s is %s, and the agreement does not say so", record.ID, held.Key, held.State)
	}
	return nil
}
