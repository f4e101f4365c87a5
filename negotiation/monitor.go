package negotiation

import (
	"context"
	"errors"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/guarantee"
	"parley.example/parley/internal/agenda"
	"parley.example/parley/internal/store"
)

// reviews has empty values, by agenda.Key. A review that finds nothing does no
// harm, so these timers are never withdrawn.
const reviews = "reviews"

// monitor adds to a change what follows from it for the guarantees.
func (s *Service) monitor(c *Change) error {
	if c.reviewed {
		return nil
	}
	verdicts := map[string][]Verdict{}
	for _, v := range c.Verdicts {
		verdicts[v.Record.ID] = append(verdicts[v.Record.ID], v)
	}
	for _, r := range c.Records {
		if r.Watch.On && r.Watch.Began == 0 && r.State.Agreed() {
			r.Watch.Began = s.now()
		}
		// The provider can describe the agreement only once the change has landed.
		if r.Watch.Began != 0 && (r.Watch.Standing || r.State.Final()) {
			s.reviewAt(c, r, 0)
		}
		if len(verdicts[r.ID]) == 0 {
			continue
		}
		v, err := s.openReview(r, c)
		if err != nil {
			return err
		}
		for _, verdict := range verdicts[r.ID] {
			v.hear(verdict)
		}
		v.save()
	}
	return nil
}

func (s *Service) reviewAt(c *Change, r *Record, due int64) {
	c.Writes.Put(reviews, agenda.Key(due, r.ID), nil)
	c.Merge(&Change{After: func(context.Context) { s.reviewing.WakeBy(due) }})
}

// reviewDue handles a timer: it judges the standing guarantees, and closes intervals.
func (s *Service) reviewDue(ctx context.Context, key string) error {
	_, id := agenda.Split(key)
	decide := func(r *Record) (*Change, error) {
		c := &Change{reviewed: true}
		if c.Writes.Delete(reviews, key); !r.State.Final() {
			c.Records = []*Record{r}
		}
		v, err := s.openReview(r, c)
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
	r, err := ReadRecord(s.config.Store, id)
	switch {
	case agreement.CodeOf(err) == agreement.NotFound: // the timer has outlived retention
		c := &Change{}
		c.Writes.Delete(reviews, key)
		return s.Apply(ctx, c)
	case err != nil:
		return err
	case !r.State.Final():
		return s.Update(ctx, id, decide) // if it ends first, the timer is still there
	}
	// Nothing else changes an agreement that has ended.
	c, err := decide(r)
	if err != nil {
		return err
	}
	return s.Apply(ctx, c)
}

// present completes a provider's status, and adds the states of the guarantees
// that have expressions.
func (s *Service) present(r *Record, status api.Status) (api.Status, error) {
	if status = r.complete(status); !r.Watch.On || r.Undecided {
		return status, nil
	}
	v, err := s.openReview(r, nil)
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

// presentPlan is present for a plan that is not an agreement.
func (s *Service) presentPlan(r *Record, status api.Status) (api.Status, error) {
	plan := r.plan()
	plan.Watch, plan.terms = r.Watch, r.terms
	plan.decline(status)
	return s.present(plan, status)
}

// Violations returns a page of an agreement's violations, oldest first, from
// after the one with a given id, and whether more follow.
func (s *Service) Violations(client Client, id, after string) ([]api.Violation, bool, error) {
	return readFindings(s, violations, client, id, after)
}

// Assessments is Violations for the penalties and rewards that have fallen due.
func (s *Service) Assessments(client Client, id, after string) ([]api.Assessment, bool, error) {
	return readFindings(s, assessments, client, id, after)
}

const pageFindings = 1000

func readFindings[T any](s *Service, table store.Table[T], client Client, id, after string) (page []T, more bool, err error) {
	if _, err := s.record(client, id); err != nil {
		return nil, false, err
	}
	err = table.Each(s.config.Store, store.Range{Prefix: id + ".", After: after, Limit: pageFindings + 1}, func(_ string, item *T) error {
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
