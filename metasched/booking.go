package metasched

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/negotiation"
)

// maxAttempts bounds how often one offer is planned and tried at the sites.
const maxAttempts = 3

// booking is a plan that has been taken in the live views.
type booking struct {
	tasks        []*task
	reservations []*reservation // one for each task
	end          int64
}

// Prepare implements negotiation.Provider.
func (p *Provider) Prepare(ctx context.Context, r negotiation.Request) (*negotiation.Change, agreement.Status, error) {
	o, err := p.newOrder(r)
	if err != nil {
		return nil, agreement.Status{}, err
	}
	for attempt := 1; ; attempt++ {
		var b *booking
		err := p.withFreshViews(ctx, o, func() (err error) {
			b, err = p.claim(o)
			return err
		})
		if err != nil {
			return nil, agreement.Status{}, err
		}
		failures, err := p.hold(ctx, b)
		if err != nil {
			return nil, agreement.Status{}, err
		}
		if len(failures) == 0 {
			change, status := p.commit(o, b)
			return change, status, nil
		}
		if err := p.abort(ctx, b); err != nil {
			return nil, agreement.Status{}, err
		}
		if attempt == maxAttempts {
			return nil, agreement.Status{}, agreement.SiteRefused.In("site "+failures[0].Site, "it refused the reservation, and nothing is held: %v", failures[0].err)
		}
		p.learn(ctx, o, failures)
	}
}

// take enters a plan in the live views, or returns nil if it no longer fits. It
// needs p.mu.
func (p *Provider) take(o *order, best *plan.Plan) *booking {
	b := &booking{end: best.End}
	for i, placed := range best.Placements {
		s := p.sites[placed.Site]
		if !s.view.Fits(placed.Claim) {
			for _, r := range b.reservations {
				p.site(r.Site).remove(r)
			}
			return nil
		}
		r := &reservation{Key: taskKey(o.Record.ID, i), Site: s.Name, Owner: o.Record.ID, State: held, Claim: placed.Claim}
		if s.foreign() {
			r.Key, r.State, r.User = p.newKey(), intended, s.Users[o.Record.Owner]
		}
		s.enter(r)
		b.reservations = append(b.reservations, r)
		b.tasks = append(b.tasks, &task{Name: o.workflow.Tasks[i].Name, Site: s.Name, Claim: r.Claim, Reservation: r.Key})
	}
	return b
}

// newKey needs p.mu.
func (p *Provider) newKey() string {
	for {
		key := adapters.KeyPrefix + p.config.NewKey()
		if !slices.ContainsFunc(p.sites, func(s *site) bool { return s.book[key] != nil }) {
			return key
		}
	}
}

// failure is a reservation that a site did not grant in full.
type failure struct {
	*reservation
	err error
}

// hold records the intent, and then reserves at all foreign sites at once.
func (p *Provider) hold(ctx context.Context, b *booking) ([]failure, error) {
	foreign := foreignOnly(b.reservations)
	if len(foreign) == 0 {
		return nil, nil
	}
	if err := p.save(ctx, foreign); err != nil {
		return nil, err
	}
	var group sync.WaitGroup
	outcomes := make([]failure, len(foreign))
	for i, r := range foreign {
		group.Go(func() { outcomes[i] = failure{r, p.reserve(r)} })
	}
	group.Wait()
	return slices.DeleteFunc(outcomes, func(f failure) bool { return f.err == nil }), nil
}

func foreignOnly(all []*reservation) []*reservation {
	var foreign []*reservation
	for _, r := range all {
		if r.foreign() {
			foreign = append(foreign, r)
		}
	}
	return foreign
}

var errShortGrant = errors.New("it granted less than was asked")

// reserve asks a site for r, and trusts only what the site reads back.
func (p *Provider) reserve(r *reservation) error {
	granted, err := p.site(r.Site).scheduler.Reserve(p.stopping, adapters.Reservation{Key: r.Key, Claim: r.Claim}, r.User)
	if err != nil {
		return err
	}
	if r.Name, r.Made = granted.Name, p.now(); !r.coveredBy(granted.Claim, p.now()) {
		return errShortGrant
	}
	return nil
}

// coveredBy reports whether a site's claim holds what is left of r.
func (r *reservation) coveredBy(c adapters.Claim, now int64) bool {
	rest := r.Claim
	rest.Start = max(rest.Start, now)
	return c.Covers(rest)
}

// commit returns the change that makes an agreement of a booking that all sites hold.
func (p *Provider) commit(o *order, b *booking) (*negotiation.Change, agreement.Status) {
	record := o.Record
	record.State, record.Due = agreement.Observed, b.end
	change := &negotiation.Change{Records: []*negotiation.Record{record}}
	s := &schedule{Promises: o.workflow.Promises, Notes: o.workflow.Notes}
	schedules.Put(&change.Writes, record.ID, s)
	for i, r := range b.reservations {
		r.State, b.tasks[i].ReservationName = held, r.Name
		reservations.Put(&change.Writes, r.Key, r)
		tasks.Put(&change.Writes, taskKey(record.ID, i), b.tasks[i])
	}
	change.After = func(context.Context) { p.remember(foreignOnly(b.reservations)) }
	change.Undo = func(ctx context.Context) {
		if err := p.abort(ctx, b); err != nil {
			p.config.Log.Error("cannot undo a booking", "agreement", record.ID, "error", err)
		}
	}
	return change, describe(record, s, b.tasks, p.now(), func(*task) agreement.ReservationState { return agreement.Held })
}

// abort gives up a booking that was never committed.
func (p *Provider) abort(ctx context.Context, b *booking) error {
	p.mu.Lock()
	for _, r := range b.reservations {
		if !r.foreign() {
			p.site(r.Site).remove(r)
		}
	}
	p.mu.Unlock()
	foreign := foreignOnly(b.reservations)
	for _, r := range foreign {
		r.State = releasing
	}
	if err := p.save(ctx, foreign); err != nil {
		return err
	}
	p.releaseSoon(foreign)
	return nil
}

// learn keeps the next plan from asking for what was just refused.
func (p *Provider) learn(ctx context.Context, o *order, failures []failure) {
	if o.closed == nil {
		o.closed, o.refused = map[string]error{}, map[string][]adapters.Claim{}
	}
	var rounds []*round
	for _, f := range failures {
		p.config.Log.Warn("a site did not grant a reservation", "site", f.Site, "key", f.Key, "error", f.err)
		p.mu.Lock()
		next := p.site(f.Site).nextRound(p.config.Now())
		p.mu.Unlock()
		switch {
		case errors.Is(f.err, adapters.ErrBusy) || errors.Is(f.err, errShortGrant):
			o.refused[f.Site], rounds = append(o.refused[f.Site], f.Claim), append(rounds, next)
		case errors.Is(f.err, adapters.ErrDenied):
			o.closed[f.Site] = agreement.SiteRefused.Fault("refused (%v)", f.err)
		default:
			o.closed[f.Site] = agreement.Unavailable.Fault("did not confirm the reservation (%v)", f.err)
		}
	}
	for _, r := range rounds {
		r.await(ctx, nil)
	}
}

// save stores foreign reservations that no agreement owns, and then remembers them.
func (p *Provider) save(ctx context.Context, changed []*reservation) error {
	change := &negotiation.Change{After: func(context.Context) { p.remember(changed) }}
	for _, r := range changed {
		reservations.Put(&change.Writes, r.Key, r)
	}
	if err := p.lifecycle.Apply(ctx, change); err != nil {
		return fmt.Errorf("record reservations: %w", err)
	}
	return nil
}

// remember brings memory up to what has been stored of foreign reservations.
func (p *Provider) remember(changed []*reservation) {
	if len(changed) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range changed {
		if s := p.siteOf(r); s != nil {
			s.update(r)
			if r.State == held || r.State == releasing {
				s.surveyBy(p.config.Now().Add(s.followUp()))
			}
		}
	}
}
