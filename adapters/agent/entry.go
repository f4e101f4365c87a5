package agent

import (
	"maps"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
)

const entries store.Table[entry] = "reservations" // by key

// entry is the agent's record of one reservation. It outlives that, for as long
// as it counts towards its client's week.
type entry struct {
	Client    string         `json:"client"` // empty if the agent found it at the scheduler
	Claim     adapters.Claim `json:"claim"`  // zero once it is gone
	HeldUntil int64          `json:"held_until,omitzero"`
	// Skew is what was added to the service's times to make Claim.
	Skew int64 `json:"skew,omitzero"`
	// Spent is time that has passed, and that Claim no longer shows.
	Spent   adapters.Usage `json:"spent,omitempty"`
	Changed int64          `json:"changed"`
}

func (e entry) live() bool { return e.Claim.End > 0 }

// isFor reports whether a client may use the reservation. One that the agent only found
// has no known client, and is left to the scheduler's own list of its users.
func (e entry) isFor(client string) bool { return e.live() && (e.Client == client || e.Client == "") }

// with returns the entry with another claim. What has been used is not given back.
func (e entry) with(c adapters.Claim, now int64) entry {
	past := func(c adapters.Claim) int64 { return c.Cores * max(0, min(now, c.End)-c.Start) }
	if lost := past(e.Claim) - past(c); lost > 0 {
		spent := adapters.Usage{}
		maps.Copy(spent, e.Spent)
		spent[adapters.Week(e.Claim.Start)] += lost
		e.Spent = spent
	}
	e.Claim = c
	e.Changed = now
	if !e.live() {
		e.HeldUntil = 0
	}
	return e
}

// save needs a.mu, as does all that follows.
func (a *Agent) save(key string, e entry) error {
	var b store.Batch
	entries.Put(&b, key, &e)
	a.entries[key] = e
	return a.store.Submit(&b)()
}

// permits applies the policy to what would become of the entry under key.
func (a *Agent) permits(key string, next entry) error {
	var was *adapters.Claim
	var ours []adapters.Claim
	used := adapters.Usage{}
	for k, e := range a.entries {
		if k == key {
			if e.live() {
				was = new(e.Claim)
			}
			e = entry{Client: next.Client, Spent: next.Spent}
		}
		if e.Claim.Start < next.Claim.End && next.Claim.Start < e.Claim.End {
			ours = append(ours, e.Claim)
		}
		if e.Client == next.Client {
			used.Add(e.Claim, +1)
			for week, seconds := range e.Spent {
				used[week] += seconds
			}
		}
	}
	return a.config.Policy.Permits(next.Claim, was, ours, used, a.now())
}

// sized counts the cores of a claim's nodes, and reports whether the site has them all.
func (a *Agent) sized(c adapters.Claim) (_ adapters.Claim, known bool) {
	if len(a.cores) == 0 {
		return c, len(c.Hosts) == 0
	}
	if c.Shared {
		return c, len(c.Hosts) == 1 && 0 < c.Cores && c.Cores <= a.cores[c.Host()]
	}
	c.Cores, known = 0, len(c.Hosts) > 0
	for _, host := range c.Hosts {
		c.Cores, known = c.Cores+a.cores[host], known && a.cores[host] > 0
	}
	return c, known
}

// settling is how many seconds a change may take to show at the scheduler.
const settling = 120

// learn brings the records into line with a survey that began at the given time.
func (a *Agent) learn(s *adapters.Survey, began int64) error {
	a.cores = make(map[string]int64, len(s.Nodes))
	for _, n := range s.Nodes {
		a.cores[n.Name] = n.Cores
	}
	listed := map[string]adapters.Claim{}
	for _, r := range s.Reservations {
		if !adapters.IsKey(r.Key) {
			continue
		}
		listed[r.Key], _ = a.sized(r.Claim)
		if _, known := a.entries[r.Key]; !known {
			a.entries[r.Key] = entry{Skew: a.skew.Load()}
		}
	}
	var b store.Batch
	changed := false // even an empty batch costs a sync
	for key, e := range a.entries {
		switch claim := listed[key]; {
		case e.Changed > began-settling:
		case claim.Span != e.Claim.Span || claim.Cores != e.Claim.Cores:
			e = e.with(claim, began)
			a.entries[key], changed = e, true
			entries.Put(&b, key, &e)
		case !e.live() && (len(e.Spent) == 0 || adapters.Week(e.Changed) < adapters.Week(began)):
			delete(a.entries, key)
			entries.Delete(&b, key)
			changed = true
		}
	}
	if !changed {
		return nil
	}
	return a.store.Submit(&b)()
}
