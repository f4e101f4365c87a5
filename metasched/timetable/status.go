package timetable

import (
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/agreement/api"
)

// Describe returns how the tasks and the promises stand at a time. A bare reservation
// goes through its states as time passes, so they are worked out here and not stored.
func (s *Schedule) Describe(tasks []*Task, now int64) api.Status {
	status := api.Status{
		Chosen:    s.Chosen,
		Declined:  s.Declined,
		Envelopes: s.Envelopes,
		Notes:     slices.Concat(s.Notes, envelopeNotes(s.Envelopes)),
		Warnings:  memoryWarnings(tasks),
		Tasks:     make([]api.TaskStatus, len(tasks)),
	}
	start, end := tasks[0].Start, tasks[0].End
	for i, task := range tasks {
		start = min(start, task.Start)
		end = max(end, task.End)
		status.Tasks[i] = api.TaskStatus{
			Name:        task.Name,
			Service:     task.Service,
			State:       task.State(now),
			Site:        task.Site,
			Start:       api.Time(task.Start),
			End:         api.Time(task.End),
			Resources:   task.Amounts(),
			Hosts:       task.Hosts,
			Leased:      task.Leased,
			Reservation: task.NameAtSite(),
			Phase:       task.Phase,
			Attempts:    task.Attempts,
			ExitCode:    task.ExitCode,
			Reason:      task.Reason,
			Folder:      task.Folder,
		}
		if task.Over(now) {
			status.Tasks[i].Outcome = task.Outcome(now)
		}
	}
	status.Start = api.Time(start)
	status.End = api.Time(end)
	for _, missed := range s.Missed {
		status.Warnings = append(status.Warnings, missed.String())
		status.Missed = append(status.Missed, api.MissedDate(missed))
	}
	for _, promise := range s.Promises {
		status.Guarantees = append(status.Guarantees, api.GuaranteeStatus{Name: promise.Name, State: Judge(promise, tasks, now)})
	}
	return status
}

// Outcome returns how the task ended, given that it or its agreement is over.
func (t *Task) Outcome(now int64) api.Outcome {
	switch {
	case t.Phase == api.Skipped:
		return api.OutcomeSkipped
	case t.Phase == api.Cancelled && t.Fault == api.ConsumerParty && !t.Lost:
		return api.OutcomeCancelled
	case t.Phase == api.Failed, t.Lost, t.Fault != "" && t.Phase != api.Succeeded:
		return api.OutcomeFailed
	case t.Succeeded(now):
		return api.OutcomeDone
	}
	return api.OutcomeCancelled
}

// memoryWarnings names the sites at which a task asks for memory that is not counted.
func memoryWarnings(tasks []*Task) []string {
	sites := map[string]bool{}
	for _, task := range tasks {
		if task.MemoryUncounted {
			sites[task.Site] = true
		}
	}
	var warnings []string
	for _, site := range slices.Sorted(maps.Keys(sites)) {
		warnings = append(warnings, site+" does not say how much memory it has, so the memory that you asked for is neither checked nor reserved there")
	}
	return warnings
}

// envelopeNotes words the envelopes, a site at a time.
func envelopeNotes(envelopes []api.Envelope) []string {
	type total struct {
		reservations, tasks int
		reserved, idle      float64 // core-seconds
	}
	totals := map[string]total{}
	for _, e := range envelopes {
		sum := totals[e.Site]
		sum.reservations++
		sum.tasks += e.Tasks
		sum.reserved += e.CoreSeconds()
		sum.idle += e.CoreSeconds() * e.IdleShare
		totals[e.Site] = sum
	}
	var notes []string
	for _, site := range slices.Sorted(maps.Keys(totals)) {
		sum := totals[site]
		notes = append(notes, fmt.Sprintf("at %s, the tasks share reservations (tasks: %d; reservations: %d; idle: %.0f%%)",
			site, sum.tasks, sum.reservations, 100*sum.idle/sum.reserved))
	}
	return notes
}
