package metasched

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

// commit returns the change that makes an agreement of a booking that all sites hold.
func (p *Provider) commit(o *order, b *booking) (*negotiation.Change, *schedule) {
	record, s := o.Record, newSchedule(o.workflow, o.selection)
	record.State, s.Serial, s.Announced, s.Account = api.Observed, b.serial, p.now(), b.account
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
		if stays[t.Name] = true; len(t.Gates) > 0 || t.Phase == api.Waiting && t.Start <= now {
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
