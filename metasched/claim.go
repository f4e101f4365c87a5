package metasched

import (
	"cmp"
	"errors"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/negotiation"
)

// smallWorkflow is the most tasks that are planned on the live views, under the
// lock, so that their plan cannot go stale.
const smallWorkflow = 4

// booking is a plan that has been taken in the live views. Until it is
// committed, the agreement also keeps all that it had.
type booking struct {
	tasks      []*task
	made       []*reservation
	amended    []*reservation // each with its new claim as Pending
	dropped    []*reservation
	envelopes  []*reservation // those that its tasks may share, new or not
	unapproved []string       // the sites whose admin must consent
	account    account
	payment    *negotiation.Change // nil if no more is set aside
	serial     int                 // of the next key at a built-in site
}

// claim plans an order and takes its plan in the live views.
func (p *Provider) claim(o *order) (*booking, error) {
	w := o.workflow
	open := len(o.options) > 0 || o.effort == plan.Best || w.Repeat != nil || o.ceiling() != api.Overflow
	if !open && len(w.Tasks) <= smallWorkflow && len(w.Groups) == len(w.Tasks) {
		return p.claimUnderLock(o, nil)
	}
	for attempt := 1; ; attempt++ {
		s, err := p.withinBudget(o)
		if err != nil {
			return nil, err
		}
		// If the choice that it made has just been taken, another may still fit.
		b, err := p.claimUnderLock(o, s.Plan)
		if !open || agreement.CodeOf(err) != agreement.DoesNotFit || attempt == maxAttempts {
			return b, err
		}
	}
}

// claimUnderLock takes a plan that was made outside the lock, if there is one
// and it still fits. Otherwise it re-times that, or plans anew, so contention
// alone never causes a refusal.
func (p *Provider) claimUnderLock(o *order, stale *plan.Plan) (*booking, error) {
	b, late, err := func() (*booking, sketch, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if stale != nil {
			if b := p.take(o, stale); b != nil {
				return b, sketch{}, nil
			}
		}
		request, err := p.request(o, o.workflow)
		if err != nil {
			return nil, sketch{}, err
		}
		best, err := replan(request, stale)
		if err != nil || best.Late >= 0 {
			return nil, sketch{fork(request), best}, err
		}
		if b := p.take(o, best); b != nil {
			return b, sketch{}, nil
		}
		return nil, sketch{}, errors.New("a plan does not fit the views that it was made on")
	}()
	if b == nil && err == nil {
		err = refuse(o, late)
	}
	return b, err
}

func replan(request plan.Request, stale *plan.Plan) (*plan.Plan, error) {
	if stale != nil && stale.Envelopes == nil {
		if fresh := plan.Retime(request, stale); fresh != nil {
			return fresh, nil
		}
	}
	return plan.Pack(request)
}

// take enters a plan in the live views, or returns nil if it no longer fits. It
// needs p.mu.
func (p *Provider) take(o *order, best *plan.Plan) *booking {
	b := p.assign(o, best)
	if !p.fits(o, b) {
		return nil
	}
	for _, r := range b.made {
		p.siteOf(r).enter(r)
	}
	for _, r := range b.amended {
		p.siteOf(r).replace(r.settled(r.Claim), r)
	}
	return b
}

// assign gives each task of a plan a reservation: the one that it has, amended
// if need be, an envelope, or a new one.
func (p *Provider) assign(o *order, best *plan.Plan) *booking {
	pr := cmp.Or(o.prior, &prior{schedule: &schedule{}})
	b, kept, now := &booking{serial: pr.schedule.Serial}, map[string]bool{}, p.now()
	for _, envelope := range best.Envelopes {
		b.envelopes = append(b.envelopes, p.add(b, o, envelope))
	}
	if pr.packed() {
		for _, s := range o.sites {
			b.envelopes = append(b.envelopes, pr.envelopesAt(s)...)
		}
	}
	for i, placed := range best.Placements {
		s, asked := o.sites[placed.Site], &o.workflow.Tasks[i]
		t, old := newTask(asked, s, placed.Claim), pr.byName[asked.Name]
		b.tasks = append(b.tasks, t)
		if t.inherit(old, o.Offer != nil, now); old != nil && old.at(s) && old.Equal(t.Claim) && pr.remedies[t.Name] == none && (!old.Lost || old.over(now) || o.Offer == nil) {
			t.Reservation, t.ReservationName, t.Packed, t.setback, t.tariff = old.Reservation, old.ReservationName, old.Packed, old.setback, old.tariff
		} else if r := envelopeOf(t, b.envelopes); r != nil {
			t.Reservation, t.ReservationName, t.Packed = r.Key, r.Name, true
		} else if r := pr.amended(old, t, now); r != nil && !waitsInTheWay(r, placed, best, now) {
			t.Reservation, t.ReservationName, b.amended = r.Key, r.Name, append(b.amended, r)
		} else {
			t.Reservation = p.add(b, o, placed).Key
		}
		kept[t.Reservation] = kept[t.Reservation] || !t.Freed
	}
	for _, old := range pr.tasks {
		if r := pr.reservations[old.Reservation]; r != nil && !kept[r.Key] {
			b.dropped, kept[r.Key] = append(b.dropped, r), true
		}
	}
	return b
}

// add gives a booking a new reservation.
func (p *Provider) add(b *booking, o *order, at plan.Placement) *reservation {
	s := o.sites[at.Site]
	r := &reservation{Key: taskKey(o.Record.ID, b.serial), Site: s.Name, Owner: o.Record.ID, Client: o.Record.Owner, Lessee: s.lessee, State: held, Claim: at.Claim}
	if b.serial++; s.foreign() {
		r.Key, r.State, r.User = p.newKey(), intended, s.userFor(o.Record.Owner)
	}
	if o.Record.Hold != nil {
		r.HeldUntil = p.now() + negotiation.MaxHoldSeconds
	}
	b.made = append(b.made, r)
	return r
}

// amended returns the reservation that a task had, with what it now needs as
// Pending, or nil if it cannot become that.
func (pr *prior) amended(old, t *task, now int64) *reservation {
	if old == nil || old.Site != t.Site || old.Leased != t.Leased || old.Lost || old.Packed || pr.reservations[old.Reservation] == nil {
		return nil
	}
	r, want := *pr.reservations[old.Reservation], t.Claim
	if r.foreign() && r.Start <= now {
		// A site cannot move the start of one that has begun, so that keeps the time up to the task's.
		if want.Start = r.Start; t.Start >= r.End || t.Start > max(now, r.Start) && !slices.Equal(r.Hosts, t.Hosts) {
			return nil
		}
	}
	r.Pending = &want
	return &r
}

// waitsInTheWay reports whether a plan has other use for the time that an amended
// reservation would keep before its task's start.
func waitsInTheWay(r *reservation, placed plan.Placement, best *plan.Plan, now int64) bool {
	wait := *r.Pending
	wait.Start, wait.End = max(wait.Start, now), placed.Start
	overlaps := func(other plan.Placement) bool { return other.Site == placed.Site && other.Overlaps(wait) }
	return wait.Start < wait.End && (slices.ContainsFunc(best.Placements, overlaps) || slices.ContainsFunc(best.Envelopes, overlaps))
}

// fits reports whether what a booking makes and amends is free, once the
// agreement has let go of what it amends and drops. It leaves the views as they were.
func (p *Provider) fits(o *order, b *booking) bool {
	if len(b.made) == 1 && len(b.amended)+len(b.dropped) == 0 {
		return o.viewOf(p.siteOf(b.made[0])).Fits(b.made[0].Claim)
	}
	views := map[*site]adapters.View{}
	view := func(s *site) adapters.View {
		if views[s] == nil {
			views[s] = o.viewOf(s).Fork()
		}
		return views[s]
	}
	for _, r := range slices.Concat(b.amended, b.dropped) {
		if s := p.siteOf(r); s != nil && s.view != nil && r.State == held {
			view(s).Release(r.Claim)
		}
	}
	for _, r := range slices.Concat(b.amended, b.made) {
		s, claim := p.siteOf(r), *cmp.Or(r.Pending, &r.Claim)
		if !view(s).Fits(from(p.now(), claim)) {
			return false
		}
		view(s).Occupy(claim)
	}
	return true
}

// from returns what is left of a claim at a time.
func from(now int64, c adapters.Claim) adapters.Claim {
	c.Start = min(max(c.Start, now), c.End-1)
	return c
}

// newKey needs p.mu.
func (p *Provider) newKey() string {
	for {
		key := adapters.KeyPrefix + p.config.NewKey()
		if !slices.ContainsFunc(p.sites(), func(s *site) bool { return s.book[key] != nil }) {
			return key
		}
	}
}
