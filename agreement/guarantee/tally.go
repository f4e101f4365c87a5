package guarantee

import (
	"fmt"
	"slices"
	"time"

	"parley.example/parley/agreement/api"
)

// Tally is the state that a term keeps between observations. The caller stores it.
type Tally struct {
	State api.GuaranteeState `json:"state"`
	// Blamed says that the latest violation was the obligated party's fault.
	Blamed bool `json:"blamed,omitzero"`
	// Objective and Clauses identify the version of the term for which the other fields were counted.
	Objective string `json:"objective,omitempty"`
	Clauses   string `json:"clauses,omitempty"`

	Breaches [][]time.Time `json:"breaches,omitempty"` // for each policy
	Meters   []meter       `json:"meters,omitempty"`   // for each clause
}

// meter is a clause's current assessment interval.
type meter struct {
	Index   int64       `json:"index,omitzero"`
	Seen    int64       `json:"seen,omitzero"`    // observations in it
	Settled bool        `json:"settled,omitzero"` // nothing more can be owed for it
	Recent  []time.Time `json:"recent,omitempty"` // violations towards a burst
}

// Account is a term and its tally, in an agreement that came into force at Began.
type Account struct {
	*Term
	*Tally
	Began time.Time
}

// Open returns the term's account. The tally may be nil, or come from an earlier revision of
// the term. The counts that still apply are kept, so that a renegotiation does not have an
// interval assessed again.
func (t *Term) Open(tally *Tally, began time.Time) Account {
	if tally == nil {
		tally = &Tally{State: api.NotDetermined}
	}
	var objective, clauses string
	if t.Expressed() {
		objective = fmt.Sprint(t.objective.text, t.policies)
	}
	for _, c := range t.clauses {
		clauses += fmt.Sprintln(c.kind, c.count, c.every, c.burst)
	}
	if tally.Objective != objective {
		tally.State = api.NotDetermined
		tally.Objective = objective
		tally.Breaches = make([][]time.Time, len(t.policies))
	}
	if tally.Clauses != clauses {
		tally.Clauses = clauses
		tally.Meters = make([]meter, len(t.clauses))
	}
	return Account{t, tally, began.UTC()}
}

// Breach notes that the objective did not hold, and reports whether that is a violation. If
// the term has a policy, only enough breaches close together make a violation.
func (a Account) Breach(at time.Time) bool {
	violated := len(a.policies) == 0
	for i, policy := range a.policies {
		violated = policy.add(&a.Breaches[i], at) || violated
	}
	return violated
}

// Observe counts one use of the service, and returns the assessments that fall due, without
// IDs. A penalty is due at an interval's first violation. A reward is due at the end of an
// interval that had observations and no violation.
func (a Account) Observe(at time.Time, violated bool) []api.Assessment {
	return a.observe(at, violated, func(clause) bool { return true })
}

// Persist notes that a state has lasted since the last observation. The state counts in each
// interval of time, but does not count as a new use of the service.
func (a Account) Persist(at time.Time, violated bool) []api.Assessment {
	return a.observe(at, violated, clause.timed)
}

func (c clause) timed() bool { return c.every != period{} }

func (a Account) observe(at time.Time, violated bool, counts func(clause) bool) []api.Assessment {
	due := a.Close(at, false)
	for i, c := range a.clauses {
		m := &a.Meters[i]
		switch {
		case !counts(c):
			continue
		case c.burst.count > 0:
			if violated && c.burst.add(&m.Recent, at) {
				due = append(due, a.assess(c, m, at))
			}
			continue
		case c.timed():
			if index := c.every.index(a.Began, at); index > m.Index {
				*m = meter{Index: index}
			} else if index < m.Index {
				continue // too late
			}
		}
		m.Seen++
		if owed := violated && c.kind == api.Penalty || !violated && c.kind == api.Reward && m.Seen == c.count; owed && !m.Settled {
			due = append(due, a.assess(c, m, at))
		}
		m.Settled = m.Settled || violated
		if m.Seen == c.count {
			*m = meter{Index: m.Index + 1}
		}
	}
	return due
}

// Close returns the rewards for the intervals of time that have ended. The last
// one ends early if the agreement is complete.
func (a Account) Close(at time.Time, complete bool) []api.Assessment {
	var due []api.Assessment
	for i, c := range a.clauses {
		if m := &a.Meters[i]; c.earning(m) && (complete || !at.Before(c.every.after(a.Began, m.Index+1))) {
			due = append(due, a.assess(c, m, at))
			m.Settled = true
		}
	}
	return due
}

func (c clause) earning(m *meter) bool {
	return c.timed() && c.kind == api.Reward && m.Seen > 0 && !m.Settled
}

// Deadlines returns the times at which something may fall due with no new measurement.
func (a Account) Deadlines() []time.Time {
	var times []time.Time
	lasting := a.State == api.Fulfilled || a.State == api.Violated && a.Blamed
	for i, c := range a.clauses {
		if m := &a.Meters[i]; c.earning(m) || c.timed() && a.Standing() && lasting {
			times = append(times, c.every.after(a.Began, m.Index+1))
		}
	}
	return times
}

// Rewarded reports whether the term has a reward.
func (t *Term) Rewarded() bool {
	return slices.ContainsFunc(t.clauses, func(c clause) bool { return c.kind == api.Reward })
}

func (a Account) assess(c clause, m *meter, at time.Time) api.Assessment {
	due := api.Assessment{Time: at, Guarantee: a.Name, Kind: c.kind, Payer: api.ConsumerParty, Amount: c.amount, Unit: c.unit, Remedy: c.remedy}
	if (c.kind == api.Penalty) == (a.Obligated == api.ProviderParty) {
		due.Payer = api.ProviderParty
	}
	switch {
	case c.timed():
		due.Interval = c.every.after(a.Began, m.Index).Format(time.RFC3339) + "/" + c.every.after(a.Began, m.Index+1).Format(time.RFC3339)
	case c.count > 0:
		due.Interval = fmt.Sprintf("observations %d to %d", m.Index*c.count+1, (m.Index+1)*c.count)
	default:
		due.Interval = fmt.Sprint("violations: ", c.burst)
	}
	return due
}
