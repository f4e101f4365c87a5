package metasched

import (
	"cmp"
	"fmt"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

// Describe implements negotiation.Provider.
func (p *Provider) Describe(record *negotiation.Record) (agreement.Status, error) {
	s, err := schedules.Get(p.config.Store, record.ID)
	if err != nil {
		return agreement.Status{}, err
	}
	all, err := readTasks(p.config.Store, record.ID)
	if err != nil {
		return agreement.Status{}, err
	}
	var problem string
	status := describe(record, s, all, p.now(), func(t *task) agreement.ReservationState {
		state, trouble := p.standing(record, t)
		problem = cmp.Or(problem, trouble)
		return state
	})
	status.Problem = problem
	return status, nil
}

// standing returns the state of a task's reservation, and any trouble with it.
func (p *Provider) standing(record *negotiation.Record, t *task) (agreement.ReservationState, string) {
	s, over := p.site(t.Site), record.State.Final() || t.End <= p.now()
	var tombstone state
	var trouble string
	if s == nil {
		trouble = fmt.Sprintf("the site %s is no longer configured", t.Site)
	} else if s.foreign() {
		p.mu.Lock()
		if r := s.book[t.Reservation]; r != nil {
			tombstone = r.State
		}
		if i := slices.IndexFunc(t.Hosts, func(host string) bool { return s.down[host] }); i >= 0 {
			trouble = fmt.Sprintf("the node %s at %s is down", t.Hosts[i], t.Site)
		}
		p.mu.Unlock()
	}
	switch {
	case t.Lost:
		return agreement.Lost, ""
	case !over:
		return agreement.Held, trouble
	case t.End > p.now() && tombstone.occupies() && tombstone != "":
		return agreement.ReleasePending, ""
	}
	return agreement.Released, ""
}

// outline describes a plan that nothing has been reserved for.
func (s sketch) outline(o *order) agreement.Status {
	all := make([]*task, len(s.Placements))
	for i, placed := range s.Placements {
		t := &s.Workflow.Tasks[i]
		all[i] = &task{Name: t.Name, Service: t.Service, Site: s.Sites[placed.Site].Name, Claim: placed.Claim}
	}
	unheld := func(*task) agreement.ReservationState { return "" }
	return describe(&negotiation.Record{}, newSchedule(s.Workflow, o.selection), all, 0, unheld)
}

// describe works out the states of tasks and guarantees. A bare reservation
// goes through them as time passes, so they are not stored.
func describe(record *negotiation.Record, s *schedule, all []*task, now int64, standing func(*task) agreement.ReservationState) agreement.Status {
	if record.Hold != nil {
		now = 0 // nothing is kept or begun until it is accepted
	} else if record.State.Final() {
		now = record.Ended
	}
	status := agreement.Status{Notes: s.Notes, Chosen: s.Chosen, Declined: s.Declined, Tasks: make([]agreement.TaskStatus, len(all))}
	start, end := all[0].Start, all[0].End
	for i, t := range all {
		start, end = min(start, t.Start), max(end, t.End)
		state := agreement.NotReady
		if record.State.Final() || now >= t.End {
			state = agreement.Completed
		} else if now >= t.Start && !t.Lost {
			state = agreement.Ready
		}
		status.Tasks[i] = agreement.TaskStatus{
			Name: t.Name, Service: t.Service, State: state, Site: t.Site, Start: utc(t.Start), End: utc(t.End),
			Resources: t.Amounts(), Hosts: t.Hosts,
			Reservation: cmp.Or(t.ReservationName, t.Reservation), ReservationState: standing(t),
		}
	}
	status.Start, status.End = utc(start), utc(end)
	for _, promise := range s.Promises {
		status.Guarantees = append(status.Guarantees, agreement.GuaranteeStatus{Name: promise.Name, State: judge(promise, all, now)})
	}
	return status
}

func judge(promise workflow.Promise, all []*task, now int64) agreement.GuaranteeState {
	scope := all
	if len(promise.Tasks) > 0 {
		scope = make([]*task, len(promise.Tasks))
		for k, i := range promise.Tasks {
			scope[k] = all[i]
		}
	}
	state := agreement.Fulfilled
	for _, t := range scope {
		if t.Lost {
			return agreement.Violated
		}
		if now < t.Start || promise.ByEnd && now < t.End {
			state = agreement.NotDetermined
		}
	}
	return state
}
