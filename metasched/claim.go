package metasched

import (
	"errors"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/negotiation"
)

// smallWorkflow is the most tasks that are planned on the live views, under the
// lock, so that their plan cannot go stale.
const smallWorkflow = 4

// booking is a plan that has been taken in the live views. Until it is
// committed, the agreement also keeps all that it had.
type booking struct {
	tasks   []*task
	made    []*reservation
	amended []*reservation // each with its new claim as Pending
	dropped []*reservation
	account account
	payment *negotiation.Change // nil if no more is set aside
	serial  int                 // of the next key at a built-in site
}

// claim plans an order and takes its plan in the live views.
func (p *Provider) claim(o *order) (*booking, error) {
	w := o.workflow
	open := len(o.options) > 0 || w.Repeat != nil || o.ceiling() != agreement.Overflow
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
	if stale != nil {
		if fresh := plan.Retime(request, stale); fresh != nil {
			return fresh, nil
		}
	}
	return plan.Make(request)
}

// take enters a plan in the live views, or returns nil if it no longer fits. It
// needs p.mu.
func (p *Provider) take(o *order, best *plan.Plan) *booking {
	b, changed := p.assign(o, best)
	if !p.fits(o, b, changed) {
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
// if need be, or a new one. It also returns the tasks whose places are new.
func (p *Provider) assign(o *order, best *plan.Plan) (b *booking, changed []*task) {
	pr := o.prior
	if pr == nil {
		pr = &prior{schedule: &schedule{}}
	}
	b = &booking{serial: pr.schedule.Serial}
	kept, now := map[string]bool{}, p.now()
	for i, placed := range best.Placements {
		s, asked := o.sites[placed.Site], &o.workflow.Tasks[i]
		t, old := newTask(asked, s, placed.Claim), pr.byName[asked.Name]
		b.tasks = append(b.tasks, t)
		if old != nil && (old.Runs == t.Runs || old.begun(now)) {
			if t.progress = old.progress; !old.begun(now) && !old.over(now) && o.Offer != nil {
				t.Gates = asked.Gates
			}
		}
		if old != nil && old.at(s) && old.Equal(t.Claim) && pr.remedies[t.Name] == none && (!old.Lost || old.over(now) || o.Offer == nil) {
			t.Reservation, t.ReservationName, kept[old.Reservation] = old.Reservation, old.ReservationName, true
			t.setback, t.tariff = old.setback, old.tariff
			continue
		}
		if r := pr.amendable(old, t, now); r != nil {
			amended := *r
			t.Reservation, t.ReservationName, kept[r.Key], amended.Pending = r.Key, r.Name, true, &t.Claim
			b.amended, changed = append(b.amended, &amended), append(changed, t)
			continue
		}
		r := &reservation{Key: taskKey(o.Record.ID, b.serial), Site: s.Name, Owner: o.Record.ID, Lessee: s.lessee, State: held, Claim: t.Claim}
		if b.serial++; s.foreign() {
			r.Key, r.State, r.User = p.newKey(), intended, s.Users[o.Record.Owner]
		}
		t.Reservation, b.made, changed = r.Key, append(b.made, r), append(changed, t)
	}
	for _, old := range pr.tasks {
		if r := pr.reservations[old.Reservation]; r != nil && !kept[r.Key] {
			b.dropped, kept[r.Key] = append(b.dropped, r), true
		}
	}
	return b, changed
}

// amendable returns the reservation that a task had, if it can become the one
// that it needs. A site cannot move the start of one that has begun.
func (pr *prior) amendable(old, t *task, now int64) *reservation {
	if old == nil || old.Site != t.Site || old.Leased != t.Leased || old.Lost {
		return nil
	}
	if r := pr.reservations[old.Reservation]; r != nil && (!r.foreign() || r.Start == t.Start || r.Start > now) {
		return r
	}
	return nil
}

// fits reports whether the tasks' new places are free, once the agreement has
// let go of what it amends and drops. It leaves the views as they were.
func (p *Provider) fits(o *order, b *booking, changed []*task) bool {
	siteOf := func(t *task) *site { return o.sites[slices.IndexFunc(o.sites, t.at)] }
	if len(changed) == 1 && len(b.amended)+len(b.dropped) == 0 {
		return siteOf(changed[0]).view.Fits(changed[0].Claim)
	}
	views := map[*site]adapters.View{}
	view := func(s *site) adapters.View {
		if views[s] == nil {
			views[s] = s.view.Fork()
		}
		return views[s]
	}
	for _, r := range slices.Concat(b.amended, b.dropped) {
		if s := p.siteOf(r); s != nil && s.view != nil && r.State == held {
			view(s).Release(r.Claim)
		}
	}
	for _, t := range changed {
		if !view(siteOf(t)).Fits(from(p.now(), t.Claim)) {
			return false
		}
		view(siteOf(t)).Occupy(t.Claim)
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
		if !slices.ContainsFunc(p.sites, func(s *site) bool { return s.book[key] != nil }) {
			return key
		}
	}
}
