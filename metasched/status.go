package metasched

import (
	"cmp"
	"fmt"
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

// Describe implements negotiation.Provider.
func (p *Provider) Describe(record *negotiation.Record) (api.Status, error) {
	s, err := schedules.Get(p.config.Store, record.ID)
	if err != nil {
		return api.Status{}, err
	}
	all, err := readTasks(p.config.Store, record.ID)
	if err != nil {
		return api.Status{}, err
	}
	now := p.now()
	status := describe(record, s, all, now, func(t *task) api.ReservationState { return p.standing(record, t) })
	for _, t := range all {
		if record.State.Final() || t.over(now) {
			continue
		}
		if trouble := p.troubleWith(t); trouble.reason != "" && status.Problem == "" {
			status.Problem = fmt.Sprintf("task %q is at risk: %s", t.Name, trouble.reason)
		}
		if !t.onTheClock() || !t.begun(now) {
			continue
		}
		if text, _ := p.warning(record.ID, t, now); text != "" {
			status.Warnings = append(status.Warnings, t.Name+" "+text)
		}
	}
	return status, nil
}

// standing returns the state of a task's reservation.
func (p *Provider) standing(record *negotiation.Record, t *task) api.ReservationState {
	if t.Lost {
		return api.Lost
	} else if !record.State.Final() && !t.over(p.now()) {
		return api.Held
	}
	if s := p.site(t.Site); s != nil && s.foreign() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if r := s.book[t.Reservation]; r != nil && r.State.occupies() && (!t.Packed || r.State != held) && r.End > p.now() {
			return api.ReleasePending
		}
	}
	return api.Released
}

// tasks returns the tasks of a plan that nothing has been reserved for.
func (s sketch) tasks(o *order) []*task {
	all := make([]*task, len(s.Placements))
	for i, placed := range s.Placements {
		all[i] = newTask(&s.Workflow.Tasks[i], o.sites[placed.Site], placed.Claim)
	}
	return all
}

// outline describes such a plan.
func (s sketch) outline(o *order) api.Status {
	unheld := func(*task) api.ReservationState { return "" }
	schedule, all := newSchedule(s.Workflow, o.selection), s.tasks(o)
	var envelopes []*reservation
	for _, e := range s.Envelopes {
		envelopes = append(envelopes, &reservation{Site: s.Sites[e.Site].Name, Claim: e.Claim})
	}
	schedule.Envelopes = summariseEnvelopes(all, envelopes)
	return describe(&negotiation.Record{}, schedule, all, 0, unheld)
}

// describe works out the states of tasks and guarantees. A bare reservation
// goes through them as time passes, so they are not stored.
func describe(record *negotiation.Record, s *schedule, all []*task, now int64, standing func(*task) api.ReservationState) api.Status {
	if len(all) == 0 {
		return s.waiting()
	}
	hold := record.Hold
	if hold != nil {
		now = 0 // nothing is kept or begun until it is accepted
	} else if record.State.Final() {
		now = record.Ended
	}
	status := api.Status{Chosen: s.Chosen, Declined: s.Declined, Tasks: make([]api.TaskStatus, len(all))}
	status.Envelopes, status.Notes = s.Envelopes, slices.Concat(s.Notes, envelopeNotes(s.Envelopes))
	if hold != nil && hold.Approval && !record.State.Final() {
		status.Warnings = []string{"it waits for an admin's approval"}
	}
	status.Cost = s.Account.cost(all, record, now)
	start, end := all[0].Start, all[0].End
	for i, t := range all {
		start, end = min(start, t.Start), max(end, t.End)
		state := t.state(now)
		if record.State.Final() {
			state = api.Completed
		}
		status.Tasks[i] = api.TaskStatus{
			Name: t.Name, Service: t.Service, State: state, Site: t.Site, Start: utc(t.Start), End: utc(t.End),
			Resources: t.Amounts(), Hosts: t.Hosts, Leased: t.Leased,
			Reservation: cmp.Or(t.ReservationName, t.Reservation), ReservationState: standing(t),
			Phase: t.Phase, Attempts: t.Attempts, ExitCode: t.ExitCode, Reason: t.Reason,
		}
	}
	status.Start, status.End = utc(start), utc(end)
	for _, promise := range s.Promises {
		status.Guarantees = append(status.Guarantees, api.GuaranteeStatus{Name: promise.Name, State: judge(promise, all, now)})
	}
	return status
}

func judge(promise workflow.Promise, all []*task, now int64) api.GuaranteeState {
	scope := all
	if len(promise.Tasks) > 0 {
		scope = make([]*task, len(promise.Tasks))
		for k, i := range promise.Tasks {
			scope[k] = all[i]
		}
	}
	state := api.Fulfilled
	for _, t := range scope {
		if breaks(promise, t.Fault) {
			return api.Violated
		}
		if t.Phase != api.Skipped && (!t.begun(now) || promise.ByEnd && !t.succeeded(now)) || t.Phase == api.Skipped && len(scope) == 1 {
			state = api.NotDetermined
		}
	}
	return state
}

// breaks reports whether a party's fault in a task breaks a promise about it. A
// program that fails has still started when it should.
func breaks(promise workflow.Promise, party string) bool {
	return party == negotiation.ProviderParty || party != "" && promise.ByEnd
}
