package metasched

import (
	"context"
	"errors"
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// The events of reconciliation.
const (
	ReservationLost   negotiation.EventType = "reservation.lost"
	ReservationRemade negotiation.EventType = "reservation.remade"
)

// checkpoint tells a reservation that a crash lost from one that the site's
// admin removed.
type checkpoint struct {
	Boot int64 `json:"boot"` // the scheduler's start, as last seen
	// SafeBefore: what was made before this time had reached the site's disk.
	SafeBefore int64 `json:"safe_before"`
}

func (s *site) loadCheckpoint(r store.Reader) error {
	c, err := checkpoints.Get(r, s.Name)
	if err == nil {
		s.checkpoint = *c
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}

// saveCheckpoint needs the site's mending lock.
func (p *Provider) saveCheckpoint(ctx context.Context, s *site, c checkpoint) error {
	change := &negotiation.Change{After: func(context.Context) { s.checkpoint = c }}
	checkpoints.Put(&change.Writes, s.Name, &c)
	return p.lifecycle.Apply(ctx, change)
}

// mend acts on the findings of a survey that began at the given time. It reports
// whether the site should be looked at again soon.
func (p *Provider) mend(ctx context.Context, s *site, survey *adapters.Survey, f findings, began int64) (again bool, err error) {
	// A deleted reservation that a crash brought back may be in the way of one
	// that it lost, so it goes first.
	p.release(ctx, f.lingering)
	restarted := survey.Boot != s.checkpoint.Boot
	var errs []error
	for _, d := range f.differences {
		forgotten := restarted && d.Made >= s.checkpoint.SafeBefore
		if forgotten || d.Pending != nil || !d.covered || d.strayed(d.at) {
			again = true
			errs = append(errs, p.lifecycle.Update(ctx, d.Owner, func(record *negotiation.Record) (*negotiation.Change, error) {
				return p.mendOne(ctx, s, record, d, forgotten)
			}))
		}
	}
	for _, r := range f.unconfirmed {
		errs = append(errs, p.lifecycle.Update(ctx, r.Owner, func(record *negotiation.Record) (*negotiation.Change, error) {
			p.mu.Lock()
			current := s.book[r.Key]
			p.mu.Unlock()
			if record.Hold != nil || current != r || r.Pending != nil {
				return nil, nil
			}
			return nil, p.amend(new(r.confirmed()), r.Claim)
		}))
	}
	if len(f.expired) > 0 {
		purge := &negotiation.Change{After: func(context.Context) { p.forget(f.expired) }}
		for _, r := range f.expired {
			reservations.Delete(&purge.Writes, r.Key)
		}
		errs = append(errs, p.lifecycle.Apply(ctx, purge))
	}
	young := func() bool { return survey.Forgets > 0 && f.youngest > 0 && f.youngest >= s.checkpoint.SafeBefore }
	switch err = errors.Join(errs...); {
	case err != nil:
	case restarted:
		err = p.saveCheckpoint(ctx, s, checkpoint{survey.Boot, s.checkpoint.SafeBefore})
	case young():
		err = p.saveCheckpoint(ctx, s, checkpoint{survey.Boot, began - survey.Forgets})
	}
	return again || young() || len(f.lingering) > 0, err
}

// mendOne asks again for what the site forgot in a crash, or never confirmed.
// Anything else is its admin's doing, which is recorded and not undone.
func (p *Provider) mendOne(ctx context.Context, s *site, record *negotiation.Record, d difference, forgotten bool) (*negotiation.Change, error) {
	p.mu.Lock()
	current := s.book[d.Key]
	p.mu.Unlock()
	if current != d.reservation {
		return nil, nil // it has changed since the survey
	}
	r := *current
	if record.Hold == nil {
		r = r.confirmed()
	}
	var err error
	why := "a crash of the site"
	switch {
	case d.listed && r.Pending != nil:
		return nil, p.settleAtSites(ctx, []*reservation{&r})
	case r.End <= p.now(): // it has run its course, so nothing is lost
		r.giveUpPending()
		r.Kept = 0
		return nil, p.save(ctx, []*reservation{&r})
	case r.strayed(d.at):
		return p.recall(ctx, record, &r, d.at)
	case !forgotten && d.listed:
		return p.lose(record, &r, "was changed at the site")
	case r.Pending != nil && r.Pending.End <= p.now(): // it may have run out in a place that was never agreed
		err, why = p.reserve(&r), "a change that was cut short"
	case !forgotten:
		return p.lose(record, &r, "was removed at the site")
	case d.listed:
		err = p.amend(&r, r.Claim)
	default:
		err = p.reserve(&r)
	}
	switch {
	case err == nil || errors.Is(err, errShortGrant): // the next survey judges a short one
		return p.report(record, r.settled(r.Claim), ReservationRemade, "was made again after "+why)
	case refused(err):
		return p.lose(record, &r, "was lost in "+why+", and the site did not grant it again")
	}
	return nil, err
}

func (p *Provider) lose(record *negotiation.Record, r *reservation, what string) (*negotiation.Change, error) {
	r.giveUpPending()
	r.State = lost
	return p.report(record, r, ReservationLost, what)
}

// report returns the change that stores what became of a reservation.
func (p *Provider) report(record *negotiation.Record, r *reservation, event negotiation.EventType, what string) (*negotiation.Change, error) {
	detail := fmt.Sprintf("the reservation %s at %s %s", r.Name, r.Site, what)
	p.config.Log.Warn(detail, "agreement", record.ID)
	a, err := p.load(record)
	if err != nil {
		return nil, err
	}
	w, err := a.workflow()
	if err != nil {
		return nil, err
	}
	for i, t := range a.tasks {
		if t.Reservation != r.Key || t.Freed || t.over(a.now) {
			continue
		}
		if t.ReservationName, a.touched[i] = r.Name, true; r.State == lost {
			t.Lost, t.Reason = true, detail
			a.schedule.bar(r, &w.Tasks[i])
		}
	}
	reservations.Put(&a.change.Writes, r.Key, r)
	a.change.Events = append(a.change.Events, record.Event(event, detail))
	a.change.After = func(context.Context) { p.remember([]*reservation{r}) }
	change, err := a.flush()
	record.Due = a.now // for the repair
	return change, err
}
