package metasched

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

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

// findings is how a survey differs from our records.
type findings struct {
	others  []adapters.Claim // what is taken, besides what we count already
	unknown []string

	missing   []*reservation // held, and not listed
	altered   []*reservation // held, and listed with less
	lingering []*reservation // tombstones that the site has, or may have
	expired   []*reservation // tombstones whose window has ended
	youngest  int64          // when the last of those that are held was made
}

// compare sets a survey against the book. Records that changed after the site's
// clock read since are passed over: the survey may be from before or after.
func compare(survey *adapters.Survey, book map[string]*reservation, since uint64, now int64) findings {
	var f findings
	listed := map[string]adapters.Claim{}
	for _, entry := range survey.Reservations {
		r := book[entry.Key]
		if r != nil {
			listed[r.Key] = entry.Claim
		} else if entry.Key != "" && entry.End > now {
			f.unknown = append(f.unknown, entry.Name)
		}
		if r == nil || r.changed <= since && (!r.State.occupies() || !r.Covers(entry.Claim)) {
			f.others = append(f.others, entry.Claim)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(book)) {
		r := book[key]
		if r.State == held {
			f.youngest = max(f.youngest, r.Made)
		}
		switch claim, isListed := listed[key]; {
		case r.changed > since:
		case r.State.tombstone() && r.End <= now:
			f.expired = append(f.expired, r)
		case r.State == releasing || r.State == released && isListed:
			f.lingering = append(f.lingering, r)
		case r.State != held || r.End <= now:
		case !isListed:
			f.missing = append(f.missing, r)
		case !r.coveredBy(claim, now):
			f.altered = append(f.altered, r)
		}
	}
	return f
}

// reconcile surveys a site, rebuilds its view, and mends what differs.
func (p *Provider) reconcile(ctx context.Context, s *site) {
	p.mu.Lock()
	since, began := s.clock, p.config.Now()
	p.mu.Unlock()

	survey, err := s.Adapter.Survey(ctx)
	if err == nil && s.checkpoint.Boot == 0 && survey.Boot != 0 {
		err = p.saveCheckpoint(ctx, s, checkpoint{Boot: survey.Boot})
	}
	var f findings
	if err == nil {
		f = p.rebuild(s, survey, since)
	}
	p.mu.Lock()
	p.finishRound(s, began, err)
	p.mu.Unlock()
	if err != nil {
		return
	}

	if err := p.mend(ctx, s, survey, f, began.Unix()); err != nil && ctx.Err() == nil {
		p.config.Log.Warn("cannot reconcile a site", "site", s.Name, "error", err)
	}
	if len(f.lingering)+len(f.missing) > 0 || f.youngest >= s.checkpoint.SafeBefore && f.youngest > 0 && survey.Forgets > 0 {
		p.mu.Lock()
		s.surveyBy(p.config.Now().Add(s.followUp()))
		p.mu.Unlock()
	}
}

// rebuild makes the site's view anew. Placing the queue may be slow, so that is
// done on a copy of the book, and what changed meanwhile is added afterwards.
func (p *Provider) rebuild(s *site, survey *adapters.Survey, since uint64) findings {
	p.mu.Lock()
	book := maps.Clone(s.book)
	p.mu.Unlock()

	f := compare(survey, book, since, p.now())
	var ours []adapters.Claim
	for _, r := range book {
		if r.State.occupies() {
			ours = append(ours, r.Claim)
		}
	}
	view := adapters.NewView(survey, s.Policy, f.others, ours, p.now())
	down := map[string]bool{}
	for _, n := range survey.Nodes {
		if n.Down {
			down[n.Name] = true
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for key, r := range book {
		if s.book[key] != r && r.State.occupies() {
			view.Release(r.Claim)
		}
	}
	for key, r := range s.book {
		if book[key] != r && r.State.occupies() {
			view.Occupy(r.Claim)
		}
	}
	if len(f.unknown) > 0 && !slices.Equal(f.unknown, s.unknown) {
		p.config.Log.Warn("a site has reservations with Parley's tag that are not in the records; they are left alone",
			"site", s.Name, "reservations", f.unknown)
	}
	s.view, s.down, s.unknown, s.forgets = view, down, f.unknown, survey.Forgets
	return f
}

func (p *Provider) mend(ctx context.Context, s *site, survey *adapters.Survey, f findings, began int64) error {
	// A deleted reservation that a crash brought back may be in the way of one
	// that it lost, so it goes first.
	p.release(ctx, f.lingering)
	restarted := survey.Boot != s.checkpoint.Boot
	var errs []error
	for _, r := range f.missing {
		if restarted && r.Made >= s.checkpoint.SafeBefore {
			errs = append(errs, p.remake(ctx, *r))
		} else {
			errs = append(errs, p.lose(ctx, *r, "was removed at the site"))
		}
	}
	for _, r := range f.altered {
		errs = append(errs, p.lose(ctx, *r, "was changed at the site"))
	}
	if len(f.expired) > 0 {
		purge := &negotiation.Change{After: func(context.Context) { p.forget(f.expired) }}
		for _, r := range f.expired {
			reservations.Delete(&purge.Writes, r.Key)
		}
		errs = append(errs, p.lifecycle.Apply(ctx, purge))
	}
	switch err := errors.Join(errs...); {
	case err != nil:
		return err
	case restarted:
		return p.saveCheckpoint(ctx, s, checkpoint{survey.Boot, s.checkpoint.SafeBefore})
	case survey.Forgets > 0 && f.youngest > 0 && f.youngest >= s.checkpoint.SafeBefore:
		return p.saveCheckpoint(ctx, s, checkpoint{survey.Boot, began - survey.Forgets})
	}
	return nil
}

// saveCheckpoint is called only by the site's watcher, which alone uses the checkpoint.
func (p *Provider) saveCheckpoint(ctx context.Context, s *site, c checkpoint) error {
	change := &negotiation.Change{After: func(context.Context) { s.checkpoint = c }}
	checkpoints.Put(&change.Writes, s.Name, &c)
	return p.lifecycle.Apply(ctx, change)
}

// remake asks again for a reservation that the site forgot in a crash.
func (p *Provider) remake(ctx context.Context, r reservation) error {
	switch err := p.reserve(&r); {
	case errors.Is(err, adapters.ErrBusy) || errors.Is(err, adapters.ErrDenied):
		return p.lose(ctx, r, "was lost in a crash of the site, which did not grant it again")
	case err != nil && !errors.Is(err, errShortGrant): // the next survey judges a short one
		return err
	}
	return p.amend(ctx, &r, ReservationRemade, "was made again after a crash of the site")
}

// lose records that a site no longer keeps a reservation. What its admin did is
// not undone.
func (p *Provider) lose(ctx context.Context, r reservation, what string) error {
	r.State = lost
	return p.amend(ctx, &r, ReservationLost, what)
}

// amend stores a reservation with the agreement that owns it, unless that has ended.
func (p *Provider) amend(ctx context.Context, r *reservation, event negotiation.EventType, what string) error {
	detail := fmt.Sprintf("the reservation %s at %s %s", r.Name, r.Site, what)
	p.config.Log.Warn(detail, "agreement", r.Owner)
	return p.lifecycle.Update(ctx, r.Owner, func(record *negotiation.Record) (*negotiation.Change, error) {
		all, err := readTasks(p.config.Store, record.ID)
		change := &negotiation.Change{
			Records: []*negotiation.Record{record},
			Events:  []negotiation.Event{record.Event(event, detail)},
			After:   func(context.Context) { p.remember([]*reservation{r}) },
		}
		if r.State == lost {
			record.Problem = detail
		}
		reservations.Put(&change.Writes, r.Key, r)
		for i, t := range all {
			if t.Reservation == r.Key {
				t.Lost, t.ReservationName = r.State == lost, r.Name
				tasks.Put(&change.Writes, taskKey(record.ID, i), t)
			}
		}
		return change, err
	})
}
