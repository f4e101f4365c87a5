package agent

import (
	"context"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/slottable"
)

// survey returns what the service may know of the site, in the service's time.
func (a *Agent) survey(ctx context.Context) (*adapters.Survey, error) {
	a.realign(ctx)
	began := a.now()
	found, err := a.config.Scheduler.Survey(ctx)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.learn(found, began); err != nil {
		return nil, err
	}
	skew, policy := a.skew.Load(), a.config.Policy
	policy.Blackouts = nil
	for _, b := range a.config.Policy.Blackouts {
		policy.Blackouts = append(policy.Blackouts, slottable.Span{Start: b.Start - skew, End: b.End - skew})
	}
	// Boot is only compared with itself, and must not change when a clock is set.
	s := new(*found)
	s.Running = shapes(found.Running, skew)
	s.Queued = shapes(found.Queued, skew)
	s.Policy = &policy
	s.Clients = a.clients()
	s.Skew += skew
	s.Reservations = nil
	s.Floating = nil
	for _, c := range found.Floating {
		s.Floating = append(s.Floating, shift(adapters.Reservation{Claim: c}, -skew).Claim)
	}
	for _, r := range found.Reservations {
		if !adapters.IsKey(r.Key) {
			r = adapters.Reservation{Claim: r.Claim}
		}
		e := a.entries[r.Key]
		r.HeldUntil = e.HeldUntil
		s.Reservations = append(s.Reservations, shift(r, -a.skewOf(e)))
	}
	return s, nil
}

func shapes(jobs []adapters.Job, skew int64) []adapters.Job {
	jobs = slices.Clone(jobs)
	for i := range jobs {
		if !adapters.IsKey(jobs[i].Reservation) {
			jobs[i].Reservation = ""
		}
		if jobs[i].Submitted != 0 {
			jobs[i].Submitted -= skew
		}
	}
	return jobs
}
