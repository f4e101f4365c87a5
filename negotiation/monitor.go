package negotiation

import (
	"context"
	"errors"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/guarantee"
	"parley.example/parley/internal/agenda"
	"parley.example/parley/internal/cache"
	"parley.example/parley/internal/idempotency"
	"parley.example/parley/internal/store"
)

// reviews has empty values, by agenda.Key. A review that finds nothing does no
// harm, so these timers are never withdrawn.
const reviews = "reviews"

// Monitor judges the guarantees of agreements, and records violations, penalties
// and rewards. It takes no lock of its own: what it remembers of an agreement is
// written only in a change of that agreement.
type Monitor struct {
	agreements watchedLifecycle
	store      store.Reader
	now        func() time.Time
	settle     func(*Record, *api.Assessment) *Change // see Config.Settle
	keys       *idempotency.Keys[keyResult]
	timers     *agenda.Agenda
	compiled   *cache.Cache[revisionKey, *terms]
}

// watchedLifecycle is the lifecycle, as the monitor needs it.
type watchedLifecycle interface {
	Lifecycle
	Get(client Client, id string) (api.Status, error)
	record(client Client, id string) (*Record, error)
	ownRecord(client Client, id string) (*Record, error)
	describe(r *Record) (api.Status, error)
}

func newMonitor(config Config, agreements watchedLifecycle, keys *idempotency.Keys[keyResult]) *Monitor {
	return &Monitor{
		agreements: agreements,
		store:      config.Store,
		now:        config.Now,
		settle:     config.Settle,
		keys:       keys,
		timers:     agenda.New(config.Store, reviews, config.Now, config.Log),
		compiled:   cache.New[revisionKey, *terms](maxCached),
	}
}

// run holds each review as it falls due, until ctx ends.
func (m *Monitor) run(ctx context.Context) { m.timers.Run(ctx, m.reviewDue) }

// amend adds to a change what follows from it for the guarantees.
func (m *Monitor) amend(c *Change) error {
	if c.reviewed {
		return nil
	}
	verdicts := map[string][]Verdict{}
	for _, v := range c.Verdicts {
		verdicts[v.Record.ID] = append(verdicts[v.Record.ID], v)
	}
	for _, r := range c.Records {
		if r.Watch.On && r.Watch.Began == 0 && r.State.Agreed() {
			r.Watch.Began = m.now().Unix()
		}
		// The review follows at once, but not in this change: the provider can describe
		// the agreement only once the change has landed.
		if r.Watch.Began != 0 && (r.Watch.Standing || r.State.Final()) {
			m.reviewAt(c, r, 0)
		}
		if len(verdicts[r.ID]) == 0 {
			continue
		}
		v, err := m.openReview(r, c)
		if err != nil {
			return err
		}
		for _, verdict := range verdicts[r.ID] {
			v.takeVerdict(verdict)
		}
		v.save()
	}
	return nil
}

// reviewAt adds to a change a timer for a review of the agreement.
func (m *Monitor) reviewAt(c *Change, r *Record, due int64) {
	c.Writes.Put(reviews, agenda.Key(due, r.ID), nil)
	c.Merge(&Change{After: func(context.Context) { m.timers.WakeBy(due) }})
}

// reviewDue handles a timer: it judges the standing guarantees, and closes intervals.
func (m *Monitor) reviewDue(ctx context.Context, key string) error {
	_, id := agenda.Split(key)
	decide := func(r *Record) (*Change, error) {
		c := &Change{reviewed: true}
		c.Writes.Delete(reviews, key)
		if !r.State.Final() {
			c.Records = []*Record{r}
		}
		v, err := m.openReview(r, c)
		if err != nil || v.log.Closed {
			return c, err
		}
		// What a termination does to the agreement breaks no promise.
		if r.Watch.Standing && r.State != api.Terminated {
			if err := v.judgeStanding(); err != nil {
				return nil, err
			}
		}
		for _, a := range v.accounts {
			v.record(a.Close(v.now, r.State == api.Complete))
		}
		v.log.Closed = r.State.Final()
		v.save()
		return c, nil
	}
	r, err := ReadRecord(m.store, id)
	switch {
	case agreement.CodeOf(err) == agreement.NotFound: // the timer has outlived retention
		c := &Change{}
		c.Writes.Delete(reviews, key)
		return m.agreements.Apply(ctx, c)
	case err != nil:
		return err
	case !r.State.Final():
		return m.agreements.Update(ctx, id, decide) // if it ends first, the timer is still there
	}
	// Nothing else changes an agreement that has ended.
	c, err := decide(r)
	if err != nil {
		return err
	}
	return m.agreements.Apply(ctx, c)
}

// present completes a provider's status, and adds the states of the guarantees
// that have expressions.
func (m *Monitor) present(r *Record, status api.Status) (api.Status, error) {
	status = r.complete(status)
	if !r.Watch.On || r.Undecided {
		return status, nil
	}
	v, err := m.openReview(r, nil)
	if err != nil {
		return status, err
	}
	// A review follows each change, but a plan has had none and a reply should not wait for one.
	live := r.Watch.Standing && !v.log.Closed && r.State != api.Terminated && r.State != api.Rejected
	var values guarantee.Values
	if live {
		values = v.terms.locate(status)
	}
	status.Guarantees = slices.Clone(status.Guarantees)
	for _, a := range v.accounts {
		if live && a.Standing() {
			a.State = a.Judge(values)
		}
		if a.Expressed() {
			status.Guarantees = append(status.Guarantees, api.GuaranteeStatus{Name: a.Name, State: a.State})
		}
	}
	return status, nil
}

// presentPlan completes the status of a quote, as present does that of an agreement.
func (m *Monitor) presentPlan(r *Record, status api.Status) (api.Status, error) {
	plan := r.asQuote()
	plan.Watch = r.Watch
	plan.terms = r.terms
	plan.decline(status)
	return m.present(plan, status)
}

// Violations returns a page of an agreement's violations, oldest first, from
// after the one with a given id, and whether more follow.
func (m *Monitor) Violations(client Client, id, after string) ([]api.Violation, bool, error) {
	return readFindings(m, violations, client, id, after)
}

// Assessments returns a page of the penalties and rewards that have fallen due, in the same
// way as Violations.
func (m *Monitor) Assessments(client Client, id, after string) ([]api.Assessment, bool, error) {
	return readFindings(m, assessments, client, id, after)
}

const pageFindings = 1000

func readFindings[T any](m *Monitor, table store.Table[T], client Client, id, after string) (page []T, more bool, err error) {
	if _, err := m.agreements.ownRecord(client, id); err != nil {
		return nil, false, err
	}
	err = table.Each(m.store, store.Range{Prefix: id + ".", After: after, Limit: pageFindings + 1}, func(_ string, item *T) error {
		page = append(page, *item)
		return nil
	})
	return page[:min(len(page), pageFindings)], len(page) > pageFindings, err
}

func readLogbook(r store.Reader, id string) (*logbook, error) {
	log, err := logbooks.Get(r, id)
	if errors.Is(err, store.ErrNotFound) {
		return &logbook{Tallies: map[string]*guarantee.Tally{}, Latest: map[string]reading{}}, nil
	}
	return log, err
}

// forget adds to b the removal of the monitor's records of a finished agreement.
// It returns ErrNeeded while the agreement's last review, which may find a penalty, is still to come.
func (m *Monitor) forget(r *Record, b *store.Batch) error {
	if r.Watch.On && r.Watch.Began != 0 {
		log, err := readLogbook(m.store, r.ID)
		if err != nil {
			return err
		}
		if !log.Closed {
			return ErrNeeded
		}
	}
	logbooks.Delete(b, r.ID)
	return errors.Join(violations.DeleteAll(b, m.store, r.ID+"."), assessments.DeleteAll(b, m.store, r.ID+"."))
}
