package metasched

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/negotiation"
)

// maxAttempts bounds how often one offer is planned and tried at the sites.
const maxAttempts = 3

// Prepare implements negotiation.Provider.
func (p *Provider) Prepare(ctx context.Context, r negotiation.Request) (*negotiation.Change, agreement.Status, error) {
	o, err := p.newOrder(r)
	if err != nil {
		return nil, agreement.Status{}, err
	}
	return p.prepare(ctx, o)
}

func (p *Provider) prepare(ctx context.Context, o *order) (*negotiation.Change, agreement.Status, error) {
	if o.Record.Hold != nil {
		p.forgetAccepted(o.Record.Owner)
	}
	b, err := p.book(ctx, o)
	if err != nil {
		need, err := p.needOfOffer(o, err)
		if need != nil {
			change, status := p.awaitMarket(o, need)
			return change, status, nil
		}
		return nil, agreement.Status{}, err
	}
	change, s := p.commit(o, b)
	return change, describe(o.Record, s, b.tasks, p.now(), func(*task) agreement.ReservationState { return agreement.Held }), nil
}

// book returns a booking that every site holds, or leaves all as it was.
func (p *Provider) book(ctx context.Context, o *order) (*booking, error) {
	var unpaid, refused error
	for attempt := 1; ; attempt++ {
		var b *booking
		err := p.withFreshViews(ctx, o, func() (err error) {
			b, err = p.claim(o)
			return err
		})
		if err != nil {
			return nil, cmp.Or(unpaid, refused, err)
		}
		if name, refusal := p.vet(o, b); refusal != nil {
			if err := p.abort(ctx, b); err != nil {
				return nil, err
			}
			if refused = agreement.CodeOf(refusal).In("site "+name, "it %v", refusal); !o.close(name, refusal) {
				return nil, refused
			}
			continue
		}
		if err := p.escrow(o, b); err != nil {
			if err := cmp.Or(p.abort(ctx, b), unpaid); err != nil {
				return nil, err
			}
			// A client who cannot pay may still fit at the sites that are free of charge.
			unpaid = err
			for _, s := range p.sites() {
				if s.priced() {
					o.close(s.Name, agreement.NeverFits.Fault("has a price"))
				}
			}
			continue
		}
		failures, err := p.hold(ctx, b)
		if err != nil || len(failures) == 0 {
			return b, err
		}
		if err := p.abort(ctx, b); err != nil {
			return nil, err
		}
		if attempt >= maxAttempts {
			return nil, agreement.SiteRefused.In("site "+failures[0].site, "it refused the reservation, and nothing has changed: %v", failures[0].err)
		}
		p.learn(ctx, o, failures)
	}
}

// failure is a claim that a site did not grant in full.
type failure struct {
	site  string
	claim adapters.Claim
	err   error
}

// hold records the intent, and then asks the foreign sites, all at once.
func (p *Provider) hold(ctx context.Context, b *booking) ([]failure, error) {
	foreign := foreignOnly(slices.Concat(b.amended, b.made))
	if len(foreign) == 0 {
		return nil, nil
	}
	if err := p.save(ctx, foreign); err != nil {
		return nil, err
	}
	bySite := map[string][]*reservation{}
	for _, r := range foreign {
		// What only shrinks is told to the site once that can no longer be undone.
		if r.Pending == nil || !r.Covers(*r.Pending) {
			bySite[r.Site] = append(bySite[r.Site], r)
		}
	}
	var group sync.WaitGroup
	failures := make(chan failure, len(foreign))
	for _, asked := range bySite {
		group.Go(func() { p.holdAtSite(asked, failures) })
	}
	group.Wait()
	close(failures)
	var all []failure
	for f := range failures {
		all = append(all, f)
	}
	slices.SortFunc(all, func(a, b failure) int { return strings.Compare(a.site, b.site) })
	return all, nil
}

// holdAtSite amends before it reserves, since a new reservation may take the
// room that an amended one leaves.
func (p *Provider) holdAtSite(asked []*reservation, failures chan<- failure) {
	amended := slices.DeleteFunc(slices.Clone(asked), func(r *reservation) bool { return r.Pending == nil })
	if r, err := p.amendAll(amended, func(r *reservation) adapters.Claim { return *r.Pending }); err != nil {
		failures <- failure{r.Site, *r.Pending, err}
		return
	}
	var group sync.WaitGroup
	for _, r := range asked[len(amended):] {
		group.Go(func() {
			if err := p.reserve(r); err != nil {
				failures <- failure{r.Site, r.Claim, err}
			}
		})
	}
	group.Wait()
}

// amendAll amends reservations at one site. One may be in another's way, so those
// that are refused as busy are tried again for as long as others succeed.
func (p *Provider) amendAll(waiting []*reservation, to func(*reservation) adapters.Claim) (*reservation, error) {
	for len(waiting) > 0 {
		var busy []*reservation
		for _, r := range waiting {
			if err := p.amend(r, to(r)); errors.Is(err, adapters.ErrBusy) && len(busy)+1 < len(waiting) {
				busy = append(busy, r)
			} else if err != nil {
				return r, err
			}
		}
		waiting = busy
	}
	return nil, nil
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

// distrustSeconds is how long a site takes no bookings after a short grant.
const distrustSeconds = 60

func (p *Provider) reserve(r *reservation) error {
	granted, err := p.site(r.Site).scheduler.Reserve(p.stopping, adapters.Reservation{Key: r.Key, Claim: r.Claim, HeldUntil: r.HeldUntil}, r.User)
	return p.verify(r, r.Claim, granted, err)
}

func (p *Provider) amend(r *reservation, to adapters.Claim) error {
	granted, err := p.site(r.Site).scheduler.Amend(p.stopping, adapters.Reservation{Key: r.Key, Claim: to})
	if err == nil && r.Pending != nil && to.End < r.Pending.End && r.Pending.End <= granted.End {
		r.Kept = r.Pending.End
	}
	return p.verify(r, to, granted, err)
}

// verify trusts only what the site has read back.
func (p *Provider) verify(r *reservation, want adapters.Claim, granted adapters.Reservation, err error) error {
	if err != nil {
		return err
	}
	if r.Name, r.Made = granted.Name, p.now(); !granted.Covers(from(p.now(), want)) {
		return errShortGrant
	}
	return nil
}

// commit returns the change that makes an agreement of a booking that all sites hold.
func (p *Provider) commit(o *order, b *booking) (*negotiation.Change, *schedule) {
	record, s := o.Record, newSchedule(o.workflow, o.selection)
	record.State, s.Serial, s.Announced, s.Account = agreement.Observed, b.serial, p.now(), b.account
	s.Envelopes = summariseEnvelopes(b.tasks, b.envelopes)
	if s.Blocks = o.blocks; p.tenants[record.Provider] != nil {
		s.Wake = p.now()
	}
	var before []*task
	if pr := o.prior; pr != nil {
		before, s.Runs, s.Bars, s.Movable, s.Announced = pr.tasks, pr.schedule.Runs, pr.schedule.Bars, pr.schedule.Movable, pr.schedule.Announced
		if o.Offer == nil && len(b.made) == 0 {
			s.Envelopes = pr.schedule.Envelopes
		}
	}
	if len(b.unapproved) > 0 {
		p.awaitApproval(record, b)
	}
	change := &negotiation.Change{}
	p.archive(change, slices.Concat(b.dropped, b.amended), before)
	change.Merge(p.drop(b.dropped))
	change.Records = append(change.Records, record)
	p.summarise(change, record, s, b.tasks)
	p.carryOver(change, o, b)
	if b.payment != nil {
		paid := *b.payment
		paid.Undo = nil // abort sees to that
		change.Merge(&paid)
	}

	names := map[string]string{}
	var shrunk []*reservation
	for _, r := range b.made {
		r.State, names[r.Key] = held, r.Name
		reservations.Put(&change.Writes, r.Key, r)
	}
	amended := make([]*reservation, len(b.amended))
	for i, r := range b.amended {
		names[r.Key] = r.Name // a site that cannot amend in place gives a new one
		if amended[i] = r.settled(*r.Pending); r.foreign() && r.Covers(*r.Pending) {
			amended[i].Pending, shrunk = &r.Claim, append(shrunk, amended[i])
		}
		reservations.Put(&change.Writes, r.Key, amended[i])
	}
	for i, t := range b.tasks {
		t.ReservationName = cmp.Or(names[t.Reservation], t.ReservationName)
		if i >= len(before) || !reflect.DeepEqual(t, before[i]) {
			tasks.Put(&change.Writes, taskKey(record.ID, i), t)
		}
	}
	for i := len(b.tasks); i < len(before); i++ {
		tasks.Delete(&change.Writes, taskKey(record.ID, i))
	}

	change.Merge(&negotiation.Change{
		After: func(ctx context.Context) {
			p.remember(foreignOnly(b.made))
			p.swap(b.amended, amended)
			p.logFailure(p.settleAtSites(ctx, shrunk), record.ID)
		},
		Undo: func(ctx context.Context) { p.logFailure(p.abort(ctx, b), record.ID) },
	})
	return change, s
}

// carryOver adds to a commit what its tasks need besides reservations: a first
// step for those that are not on the clock, and new orders for the runs that it changes.
func (p *Provider) carryOver(change *negotiation.Change, o *order, b *booking) {
	a, now := &live{Provider: p, record: o.Record}, p.now()
	stays := make(map[string]bool, len(b.tasks))
	for i, t := range b.tasks {
		if stays[t.Name] = true; len(t.Gates) > 0 || t.Phase == agreement.Waiting && t.Start <= now {
			o.Record.Due = now
		}
		for _, gate := range t.Gates {
			change.Writes.Put(waiters, gate.Agreement+"/"+o.Record.ID, nil)
		}
		if t.Phase.Active() && t.End != o.prior.byName[t.Name].End {
			a.order(change, t, &o.workflow.Tasks[i])
		}
	}
	if o.prior != nil {
		for _, t := range o.prior.tasks {
			if t.Phase.Active() && !stays[t.Name] {
				a.cancelRun(change, t)
			}
		}
	}
}

func (p *Provider) logFailure(err error, id string) {
	if err != nil && p.stopping.Err() == nil {
		p.config.Log.Warn("a step is left to reconciliation", "agreement", id, "error", err)
	}
}

// swap replaces reservations in memory with their next forms.
func (p *Provider) swap(was, is []*reservation) {
	if len(was) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, r := range is {
		s := p.siteOf(r)
		s.replace(was[i], r)
		if !r.Covers(was[i].Claim) {
			s.opened(was[i].Span, p.now())
		}
		s.surveyBy(p.config.Now().Add(s.followUp()))
	}
}

// abort gives up a booking that was never committed.
func (p *Provider) abort(ctx context.Context, b *booking) error {
	if b.payment != nil && b.payment.Undo != nil {
		b.payment.Undo(ctx)
	}
	p.mu.Lock()
	for _, r := range b.made {
		if !r.foreign() {
			p.siteOf(r).remove(r)
		}
	}
	for _, r := range b.amended {
		if !r.foreign() {
			p.siteOf(r).replace(r, r.settled(r.Claim))
		}
	}
	p.mu.Unlock()
	foreign := foreignOnly(b.made)
	for _, r := range foreign {
		r.State = releasing
	}
	if err := p.save(ctx, foreign); err != nil {
		return err
	}
	p.releaseSoon(foreign)
	p.logFailure(p.settleAtSites(ctx, foreignOnly(b.amended)), "")
	return nil
}

// settleAtSites makes the sites hold just the Claim of each reservation, and not
// its Pending. The caller has the turn of the agreement that owns them.
func (p *Provider) settleAtSites(ctx context.Context, unsettled []*reservation) error {
	bySite := map[string][]*reservation{}
	for _, r := range unsettled {
		bySite[r.Site] = append(bySite[r.Site], new(*r))
	}
	var errs []error
	for _, here := range bySite {
		settled, err := p.goBack(here)
		for _, r := range settled {
			r.giveUpPending()
		}
		errs = append(errs, err, p.save(ctx, settled))
	}
	return errors.Join(errs...)
}

// refused reports whether a site answered, and did not grant all.
func refused(err error) bool {
	return errors.Is(err, adapters.ErrBusy) || errors.Is(err, adapters.ErrDenied) || errors.Is(err, errShortGrant)
}

// learn keeps the next plan from asking for what was just refused.
func (p *Provider) learn(ctx context.Context, o *order, failures []failure) {
	if o.refused == nil {
		o.refused = map[string][]adapters.Claim{}
	}
	var rounds []*round
	for _, f := range failures {
		p.config.Log.Warn("a site did not grant a reservation", "site", f.site, "error", f.err)
		p.mu.Lock()
		next, stinted := p.site(f.site).nextRound(p.config.Now()), errors.Is(f.err, errShortGrant) && o.prior == nil
		if stinted {
			p.site(f.site).stinted = p.now() + distrustSeconds
		}
		p.mu.Unlock()
		switch {
		case errors.Is(f.err, adapters.ErrDenied) || stinted:
			o.close(f.site, agreement.SiteRefused.Fault("refused (%v)", f.err))
		case refused(f.err):
			o.refused[f.site], rounds = append(o.refused[f.site], f.claim), append(rounds, next)
		default:
			o.close(f.site, agreement.Unavailable.Fault("did not confirm the reservation (%v)", f.err))
		}
	}
	for _, r := range rounds {
		r.await(ctx, nil)
	}
}

// save stores foreign reservations, and then remembers them. If an agreement
// owns them, the caller has its turn.
func (p *Provider) save(ctx context.Context, changed []*reservation) error {
	if len(changed) == 0 {
		return nil
	}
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
			if s.update(r); r.State == released {
				s.opened(r.Span, p.now())
			}
			if r.State == held || r.State == releasing {
				s.surveyBy(p.config.Now().Add(s.followUp()))
			}
		}
	}
}
