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
	s := &adapters.Survey{
		Pool: found.Pool, Nodes: found.Nodes, Running: shapes(found.Running, skew), Queued: shapes(found.Queued, skew),
		// Boot is only compared with itself, and must not change when a clock is set.
		Boot: found.Boot, Forgets: found.Forgets, Gap: found.Gap, Policy: &policy, Clients: a.clients(), Skew: skew + found.Skew,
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
