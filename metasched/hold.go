package metasched

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/negotiation"
)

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

func (p *Provider) reserve(r *reservation) error {
	granted, err := p.site(r.Site).scheduler.Reserve(p.stopping, adapters.Reservation{Key: r.Key, Claim: r.Claim, HeldUntil: r.HeldUntil, Leased: r.Lessee != ""}, r.User)
	return p.verify(r, r.Claim, granted, err)
}

func (p *Provider) amend(r *reservation, to adapters.Claim) error {
	granted, err := p.site(r.Site).scheduler.Amend(p.stopping, adapters.Reservation{Key: r.Key, Claim: to, Leased: r.Lessee != ""})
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
