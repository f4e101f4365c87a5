package metasched

import (
	"errors"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// Describe implements negotiation.Provider.
func (p *Provider) Describe(record *negotiation.Record) (api.Status, error) {
	schedule, err := timetable.ReadSchedule(p.config.Store, record.ID)
	if err != nil {
		return api.Status{}, err
	}
	tasks, err := timetable.ReadTasks(p.config.Store, record.ID)
	if err != nil {
		return api.Status{}, err
	}
	now := p.now()
	status := describe(record, schedule, tasks, now)
	for i, task := range tasks {
		over := record.State.Final() || task.Over(now)
		status.Tasks[i].ReservationState = p.reservationState(task, over)
		if !over {
			p.addWarnings(&status, record.ID, task, now)
		}
	}
	return status, nil
}

// addWarnings adds to a status what is in doubt about a task that is not over.
func (p *Provider) addWarnings(status *api.Status, id string, task *timetable.Task, now int64) {
	risk := p.sites.Fault(task.Site, task.Reservation, task.Hosts).Reason
	if risk == "" && task.Phase.Active() {
		risk = task.Reason
	}
	if risk != "" && status.Problem == "" {
		status.Problem = fmt.Sprintf("task %q is at risk: %s", task.Name, risk)
	}
	if task.CancelledJobs > 0 {
		status.Warnings = append(status.Warnings, task.Name+" "+cancelledJobsWarning(task))
	}
	if !task.Bare() || !task.Begun(now) {
		return
	}
	if text, _ := p.warning(id, task, now); text != "" {
		status.Warnings = append(status.Warnings, task.Name+" "+text)
	}
}

func (p *Provider) reservationState(task *timetable.Task, over bool) api.ReservationState {
	if task.Lost {
		return api.Lost
	}
	if !over {
		return api.Held
	}
	site := p.sites.Find(task.Site)
	if site == nil || !site.Foreign() {
		return api.Released
	}
	r := site.Reservation(task.Reservation)
	if r == nil || !r.State.Occupies() || r.End <= p.now() || task.Packed && r.State == sites.Held {
		return api.Released
	}
	return api.ReleasePending
}

// describe returns an agreement's status, without the states of its reservations.
func describe(record *negotiation.Record, schedule *timetable.Schedule, tasks []*timetable.Task, now int64) api.Status {
	if len(tasks) == 0 {
		return describeUnplanned(record, schedule)
	}
	final := record.State.Final()
	until := adapters.Idle // the cost is what the agreement will have cost
	if record.Hold != nil {
		now = 0 // nothing is kept or begun until a hold is accepted
	} else if final {
		now = record.Ended
	}
	if final {
		until = now
	}
	status := schedule.Describe(tasks, now)
	if record.Hold != nil && record.Hold.Approval && !final {
		status.Warnings = append(status.Warnings, "it waits for an admin's approval")
	}
	if schedule.Selection.Standing && record.Hold == nil && !final {
		status.Notes = append(status.Notes, "it is a standing series: more dates are booked as these pass")
	}
	account := schedule.Account
	cost := min(account.Cost(timetable.Charges(tasks, now), until), account.Escrowed).Plus(account.Spent)
	if cost > 0 || account.Escrowed > 0 {
		status.Cost = &cost
	}
	if final {
		for i, task := range tasks {
			status.Tasks[i].State = api.Completed
			status.Tasks[i].Outcome = task.Outcome(now)
		}
		status.Outcome = outcomeOf(record, schedule, status.Tasks)
	}
	return status
}

// describeUnplanned describes an agreement that has no tasks: it waits for a market, or its tenant needs no blocks.
func describeUnplanned(record *negotiation.Record, schedule *timetable.Schedule) api.Status {
	status := api.Status{Outcome: outcomeOf(record, schedule, nil)}
	if need := schedule.Account.Need; need != nil {
		status.Notes = []string{"bidding for " + need.String()}
	}
	if schedule.Account.Spent > 0 {
		status.Cost = &schedule.Account.Spent
	}
	return status
}

// outcomeOf returns how an agreement's work has ended. A tenant's tasks are only its blocks, so it may know better.
func outcomeOf(record *negotiation.Record, schedule *timetable.Schedule, tasks []api.TaskStatus) api.Outcome {
	has := func(outcome api.Outcome) bool {
		return slices.ContainsFunc(tasks, func(t api.TaskStatus) bool { return t.Outcome == outcome })
	}
	switch {
	case record.State == api.Terminated:
		return api.OutcomeCancelled
	case record.State != api.Complete:
		return ""
	case schedule.Blocks != nil || len(tasks) == 0:
		return api.OutcomeDone
	case has(api.OutcomeFailed):
		return api.OutcomeFailed
	case has(api.OutcomeCancelled):
		return api.OutcomeCancelled
	case !has(api.OutcomeDone):
		return api.OutcomeSkipped
	}
	return api.OutcomeDone
}

// Dependencies returns which of an agreement's tasks wait for which. One that is not a booked workflow has none.
func (p *Provider) Dependencies(id string) ([]api.Dependency, error) {
	record, err := negotiation.ReadRecord(p.config.Store, id)
	if err != nil {
		return nil, err
	}
	table, err := timetable.Load(p.config.Store, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := p.reader.link(record, table); err != nil {
		return nil, err
	}
	var all []api.Dependency
	for i, task := range table.Tasks {
		dependency := api.Dependency{Task: task.Name}
		for _, edge := range table.Workflow.Tasks[i].After {
			dependency.After = append(dependency.After, table.Tasks[edge.From].Name)
		}
		if dependency.After != nil {
			all = append(all, dependency)
		}
	}
	return all, nil
}
