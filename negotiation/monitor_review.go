package negotiation

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/guarantee"
	"parley.example/parley/internal/store"
)

// The monitor's tables. The id of a finding starts with that of its agreement.
const (
	logbooks    store.Table[logbook]        = "logbooks"    // by agreement
	violations  store.Table[api.Violation]  = "violations"  // by id
	assessments store.Table[api.Assessment] = "assessments" // by id
)

// The events of a guarantee. Their details start with its name.
const (
	GuaranteeChanged  api.EventType = "guarantee.state"
	GuaranteeViolated api.EventType = "guarantee.violation"
	GuaranteeAssessed api.EventType = "guarantee.assessment"
)

// logbook is what the monitor remembers of an agreement. Until the agreement ends, the logbook
// is written only together with the agreement's record. The record's version check therefore
// keeps anything from being assessed twice.
type logbook struct {
	Tallies map[string]*guarantee.Tally `json:"tallies"` // by guarantee
	Latest  map[string]reading          `json:"latest"`  // by pushed variable
	// Admitted is set once the provider has found itself at fault.
	Admitted bool `json:"admitted,omitzero"`
	// Closed is set by the review that follows the agreement's end.
	Closed bool `json:"closed,omitzero"`
}

type reading struct {
	Time  time.Time      `json:"time"`
	Value jsontext.Value `json:"value"`
}

// review is one look at an agreement's guarantees. It adds its findings to a change.
type review struct {
	monitor  *Monitor
	r        *Record
	change   *Change
	now      time.Time
	terms    *terms // nil if the agreement is not watched
	log      *logbook
	accounts []guarantee.Account
	findings int
}

func (m *Monitor) openReview(r *Record, c *Change) (v *review, err error) {
	v = &review{monitor: m, r: r, change: c, now: m.now().UTC(), log: &logbook{}}
	if r.Ended != 0 {
		v.now = time.Unix(r.Ended, 0).UTC()
	}
	if !r.Watch.On {
		return v, nil
	}
	v.terms, err = m.terms(r)
	if err != nil {
		return nil, err
	}
	v.log, err = readLogbook(m.store, r.ID)
	if err != nil {
		return nil, err
	}
	for _, t := range v.terms.inForce(r) {
		a := t.Open(v.log.Tallies[t.Name], time.Unix(r.Watch.Began, 0))
		v.accounts = append(v.accounts, a)
		v.log.Tallies[t.Name] = a.Tally
	}
	return v, nil
}

// save stores the logbook, and sets the timer for the next interval that needs one.
func (v *review) save() {
	if !v.r.Watch.On {
		return
	}
	logbooks.Put(&v.change.Writes, v.r.ID, v.log)
	next := NotDue
	for _, a := range v.accounts {
		for _, at := range a.Deadlines() {
			next = min(next, at.Unix())
		}
	}
	if next != NotDue && !v.r.State.Final() {
		v.monitor.reviewAt(v.change, v.r, next)
	}
}

// takeVerdict takes in a provider's verdict.
func (v *review) takeVerdict(verdict Verdict) {
	violated := verdict.State == api.Violated
	v.log.Admitted = v.log.Admitted || violated && verdict.Party == api.ProviderParty
	v.announceState(verdict.Guarantee, verdict.State)
	i := slices.IndexFunc(v.accounts, func(a guarantee.Account) bool { return a.Name == verdict.Guarantee && !a.Expressed() })
	switch {
	case i >= 0 && violated:
		v.violate(v.accounts[i], v.now, verdict.Party, verdict.Evidence)
	case i >= 0 && verdict.State == api.Fulfilled:
		v.record(v.accounts[i].Observe(v.now, false))
	case violated:
		v.violate((&guarantee.Term{Name: verdict.Guarantee}).Open(nil, v.now), v.now, verdict.Party, verdict.Evidence)
	}
}

// locate returns the values of the variables that are read from the agreement.
func (v *review) locate() (guarantee.Values, error) {
	if len(v.terms.paths) == 0 {
		return guarantee.Values{}, nil
	}
	status, err := v.monitor.agreements.describe(v.r)
	return v.terms.locate(v.r.complete(status)), err
}

// judgeStanding judges the guarantees that need no measurements. Each change of
// state is one observation.
func (v *review) judgeStanding() error {
	values, err := v.locate()
	if err != nil {
		return err
	}
	for _, a := range v.accounts {
		if !a.Standing() {
			continue
		}
		switch state := a.Judge(values); {
		case state == a.State && state != api.NotDetermined && !v.r.State.Final():
			if kept := state == api.Fulfilled; kept || a.Blamed {
				v.record(a.Persist(v.now, !kept))
			}
		case state == a.State:
		case state == api.Violated:
			// A client writes its own expressions, and can make one fail on a plan
			// that goes as agreed. That is not the provider's doing.
			party := a.Obligated
			if v.r.Provider != MonitoredTemplate && !v.log.Admitted {
				party = api.ConsumerParty
			}
			v.enter(a, state)
			v.violate(a, v.now, party, a.Evidence(values))
		default:
			v.observe(a, v.now, state, values)
		}
	}
	return nil
}

// observe takes in one judgement of an expression.
func (v *review) observe(a guarantee.Account, at time.Time, state api.GuaranteeState, values guarantee.Values) {
	switch {
	case state == api.NotDetermined:
		v.enter(a, state)
	case state == api.Violated && a.Breach(at):
		v.enter(a, state)
		v.violate(a, at, a.Obligated, a.Evidence(values))
	default:
		// A breach that a policy tolerates does not end a violation.
		if state == api.Fulfilled || a.State != api.Violated {
			v.enter(a, api.Fulfilled)
		}
		v.record(a.Observe(at, false))
	}
}

func (v *review) enter(a guarantee.Account, state api.GuaranteeState) {
	if a.State != state {
		a.State = state
		v.announceState(a.Name, state)
	}
}

// violate records a violation. It costs the obligated party only if that is at fault.
func (v *review) violate(a guarantee.Account, at time.Time, party, evidence string) {
	found := &api.Violation{ID: v.newID(), Time: at, Guarantee: a.Name, Importance: a.Importance, Party: party, Evidence: evidence}
	v.emit(GuaranteeViolated, fmt.Sprintf("%s was violated by the %s: %s", a.Name, party, evidence)).Violation = found
	a.Blamed = party == a.Obligated
	if a.Blamed {
		due := a.Observe(at, true)
		v.record(due)
		found.Penalties = slices.DeleteFunc(due, func(d api.Assessment) bool { return d.Kind != api.Penalty })
	}
	violations.Put(&v.change.Writes, found.ID, found)
}

// record gives assessments their IDs, stores them and has them paid.
func (v *review) record(due []api.Assessment) {
	for i := range due {
		due[i].ID = v.newID()
		if v.monitor.settle != nil && due[i].Amount > 0 && v.r.Provider != MonitoredTemplate {
			if payment := v.monitor.settle(v.r, &due[i]); payment != nil {
				v.change.Merge(payment)
			}
		}
		a := due[i]
		assessments.Put(&v.change.Writes, a.ID, &a)
		v.emit(GuaranteeAssessed, fmt.Sprintf("%s has a %s: the %s owes %s", a.Guarantee, a.Kind, a.Payer, a.Owed())).Assessment = &a
	}
}

// newID returns an id for a finding. It is unique, because only one review of each version of
// a record can land.
func (v *review) newID() string {
	v.findings++
	return fmt.Sprintf("%s.%010d.%07d", v.r.ID, v.r.Version, v.findings)
}

func (v *review) announceState(name string, state api.GuaranteeState) {
	event := v.emit(GuaranteeChanged, name+" is "+string(state))
	event.Guarantee = &api.GuaranteeStatus{Name: name, State: state}
}

func (v *review) emit(kind api.EventType, detail string) *api.Event {
	v.change.Events = append(v.change.Events, v.r.Event(kind, detail))
	return &v.change.Events[len(v.change.Events)-1]
}
