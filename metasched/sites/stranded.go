package sites

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/negotiation"
)

// StrandedLease is a lease that its site, as now configured, may be unable to serve.
type StrandedLease struct {
	Lease
	Key  string
	Lot  string
	Site string
	// Undelivered is set if the site never reserved it for its buyer.
	Undelivered bool
	// Downtime is how many seconds its nodes have been unusable so far, on average.
	Downtime int64
}

// findStranded notes the leases and the lots for which a site that has
// shrunk or gone has no room. It runs at start-up, once the reservations are counted.
func (l *Leases) findStranded() {
	l.mu.Lock()
	defer l.mu.Unlock()
	views := map[*Site]adapters.View{}
	maps.DeleteFunc(l.stranded, func(_ string, lease *leaseRecord) bool { return l.served(lease, views) })
	for _, lot := range l.lots {
		lot.oversized = !stillFits(lot.site.View(), lot.site.leaseClaim(lot.Span, lot.Amounts), l.directory.now())
	}
}

// served reports whether a lease is over, or its site has the capacity for it. It keeps
// the sites' views that it makes in views, and needs l.mu.
func (l *Leases) served(lease *leaseRecord, views map[*Site]adapters.View) bool {
	if lease.End <= l.directory.now() {
		return true
	}
	s := l.siteOf(lease)
	if s == nil {
		return false
	}
	if lease.Remote {
		return true
	}
	if views[s] == nil {
		views[s] = l.viewWithoutUnsold(s)
	}
	return stillFits(views[s], s.leaseClaim(lease.Span, lease.Amounts), l.directory.now())
}

// viewWithoutUnsold returns a fork of a site's view that counts each open lot's
// leases in place of the lot. It needs l.mu.
func (l *Leases) viewWithoutUnsold(s *Site) adapters.View {
	view := s.View()
	for _, lot := range l.lots {
		if lot.site != s {
			continue
		}
		view.Release(s.leaseClaim(lot.Span, lot.Amounts))
		for _, lease := range lot.sold {
			view.Occupy(s.leaseClaim(lease.Span, lease.Amounts))
		}
	}
	return view
}

// stillFits reports whether a view has room for the rest of a claim that it already counts.
func stillFits(view adapters.View, counted adapters.Claim, now int64) bool {
	rest := remainder(counted, now)
	fork := view.Fork()
	fork.Release(rest)
	return fork.Fits(rest)
}

// checkOversized refuses leases for which the site of an oversized lot has no room. It needs l.mu.
func (l *Leases) checkOversized(lot *openLot, sold []Lease) error {
	if !lot.oversized {
		return nil
	}
	view := l.viewWithoutUnsold(lot.site)
	for _, lease := range sold {
		claim := lot.site.leaseClaim(lease.Span, lease.Amounts)
		if !view.Fits(claim) {
			return fmt.Errorf("the site %s has shrunk since the lot %s was set aside", lot.Site, lot.ID)
		}
		view.Occupy(claim)
	}
	return nil
}

// Stranded returns the leases that their sites cannot all serve. Those of the newest lot come first.
func (l *Leases) Stranded() (all []StrandedLease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(l.stranded))) {
		lease := l.stranded[key]
		all = append(all, StrandedLease{Lease: lease.Lease, Key: key, Lot: lease.Lot, Site: lease.Site})
	}
	return append(all, l.clusters.strandedLeases()...)
}

// NewlyStranded is raised when Stranded has a lease that it did not have at start-up.
func (l *Leases) NewlyStranded() <-chan struct{} { return l.clusters.strandedSignal }

// Revoke returns the change that takes back a stranded lease, or nil if its site can
// now serve it. The buyer cannot book the lease from now on. Calls must take turns, each with its change.
func (l *Leases) Revoke(key string) *negotiation.Change {
	if change := l.clusters.revoke(key); change != nil {
		return change
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	lease := l.stranded[key]
	if lease == nil || l.served(lease, map[*Site]adapters.View{}) {
		delete(l.stranded, key)
		return nil
	}
	change := &negotiation.Change{After: func(context.Context) { l.drop(key, lease) }}
	leases.Delete(&change.Writes, key)
	if s := l.siteOf(lease); s != nil {
		l.takeFromBuyer(s, lease)
		change.Undo = func(context.Context) { l.deliver(lease) }
	}
	return change
}

// takeFromBuyer undoes deliver. It needs l.mu.
func (l *Leases) takeFromBuyer(s *Site, lease *leaseRecord) {
	if i := slices.Index(l.earmarked[lease.Need], lease); i >= 0 {
		l.earmarked[lease.Need] = slices.Delete(l.earmarked[lease.Need], i, i+1)
		return
	}
	s.locked(func() { s.leased.viewOf(lease.Buyer).Occupy(s.leaseClaim(lease.Span, lease.Amounts)) })
}

// drop has the site stop counting a revoked lease, and has the work that was booked in it repaired.
func (l *Leases) drop(key string, lease *leaseRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.stranded, key)
	s := l.siteOf(lease)
	if s == nil {
		return
	}
	if lot := l.lots[lease.Lot]; lot != nil {
		lot.sold = slices.DeleteFunc(lot.sold, func(other *leaseRecord) bool { return other == lease })
	} else {
		s.locked(func() {
			s.book.view.Release(s.leaseClaim(lease.Span, lease.Amounts))
			s.noteOpening(lease.Span)
		})
	}
	l.directory.work.Go(l.loseUnleased)
}

// loseUnleased marks as lost the reservations that their clients' leases no longer have
// room for, so that their owners repair them.
func (l *Leases) loseUnleased(ctx context.Context) {
	l.losing.Lock()
	defer l.losing.Unlock()
	d := l.directory
	for _, s := range d.All() {
		var unleased []*Reservation
		s.locked(func() { unleased = s.leased.unleased() })
		for _, r := range unleased {
			err := d.owners.Mend(ctx, r.Owner, func(bool) (*Finding, error) {
				// Losing an earlier one may have made room for this one.
				current := s.Reservation(r.Key)
				lacks := false
				s.locked(func() { lacks = current != nil && s.leased.lacksLease(current) })
				if !lacks {
					return nil, nil
				}
				return d.lose(current.clone(), "lay in a lease that the site can no longer serve"), nil
			})
			if err != nil && ctx.Err() == nil {
				d.config.Log.Error("cannot give up a reservation whose lease was revoked", "key", r.Key, "error", err)
			}
		}
	}
}
