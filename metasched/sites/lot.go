package sites

import (
	"context"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

const lots store.Table[Lot] = "lots" // by id, until each is withdrawn

// Lot is capacity that its site's owner has put up for sale.
type Lot struct {
	ID     string `json:"id"`
	Site   string `json:"site"`
	Seller string `json:"seller"`
	slottable.Span
	// Amounts has cores, which come with their share of memory, and named resources.
	Amounts api.Amounts `json:"amounts"`
	// Hosts is the nodes that were set aside, if the site is a cluster.
	Hosts []string `json:"hosts,omitempty"`
}

// openLot is a lot that has not been withdrawn. Its site's view counts all of the
// lot, and none of the lot's leases. Leases.mu guards it.
type openLot struct {
	Lot
	site   *Site
	unsold adapters.View
	sold   []*leaseRecord
	serial int // for the key of its next lease
	// oversized is set if the site has shrunk, and no longer has room for all of the lot.
	oversized bool
}

// SetAside takes a lot out of what its site can book, or returns a Fault. Unit is the
// cores that are sold as one. A cluster is asked for a reservation.
func (l *Leases) SetAside(ctx context.Context, lot Lot, unit int64) (*negotiation.Change, error) {
	s, place := l.directory.Find(lot.Site), "site "+lot.Site
	switch {
	case s == nil:
		return nil, agreement.UnknownSite.Fault("there is no site %.60q", lot.Site)
	case s.Owner != lot.Seller:
		return nil, agreement.Forbidden.In(place, "only its owner can sell it")
	case s.Team:
		return nil, agreement.Invalid.In(place, "a team cannot be sold")
	case lot.Start >= lot.End || lot.End <= l.directory.now():
		return nil, agreement.BadWindow.In(place, "the time to sell is empty, or has passed")
	case s.Foreign():
		return l.clusters.setAside(ctx, s, lot, unit)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lots[lot.ID] != nil {
		return nil, fmt.Errorf("the lot %s is set aside already", lot.ID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRoomFor(lot); err != nil {
		return nil, err
	}
	l.open(s, lot)
	change := &negotiation.Change{Undo: func(context.Context) { l.close(lot.ID) }}
	lots.Put(&change.Writes, lot.ID, &lot)
	return change, nil
}

// checkRoomFor needs s.mu.
func (s *Site) checkRoomFor(lot Lot) error {
	place := "site " + lot.Site
	capacity := s.book.view.Free(adapters.Instant(adapters.Idle))
	for name, amount := range lot.Amounts {
		if amount < 0 || amount > capacity[name] {
			return agreement.NeverFits.In(place, "it has %d %s, not %d", capacity[name], name, amount)
		}
	}
	if !s.book.view.Fits(remainder(s.leaseClaim(lot.Span, lot.Amounts), s.directory.now())) {
		return agreement.DoesNotFit.In(place, "only %d cores are free from %s to %s", s.book.view.Free(lot.Span)[api.Cores], api.FormatTime(lot.Start), api.FormatTime(lot.End))
	}
	return nil
}

// open needs l.mu and s.mu.
func (l *Leases) open(s *Site, lot Lot) {
	claim := s.leaseClaim(lot.Span, lot.Amounts)
	s.book.view.Occupy(claim)
	unsold := emptyView(s.kind.leasePool(), s.Policy)
	unsold.Release(claim)
	l.lots[lot.ID] = &openLot{Lot: lot, site: s, unsold: unsold}
}

// close has the site count a lot's leases in place of the lot.
func (l *Leases) close(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lot := l.lots[id]
	if lot == nil {
		return
	}
	delete(l.lots, id)
	s := lot.site
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lease := range lot.sold {
		s.book.view.Occupy(s.leaseClaim(lease.Span, lease.Amounts))
	}
	s.book.view.Release(s.leaseClaim(lot.Span, lot.Amounts))
	s.noteOpening(lot.Span)
}

// Sell carves leases out of a lot. Their buyers can book them once the change is durable.
func (l *Leases) Sell(lotID string, sold []Lease) (*negotiation.Change, error) {
	if l.clusters.hasLot(lotID) {
		return l.clusters.sell(lotID, sold)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	lot := l.lots[lotID]
	if lot == nil {
		return nil, fmt.Errorf("there is no open lot %s", lotID)
	}
	if err := l.checkOversized(lot, sold); err != nil {
		return nil, err
	}
	change := &negotiation.Change{}
	unsold := lot.unsold.Fork()
	var carved []*leaseRecord
	for i, lease := range sold {
		claim := lot.site.leaseClaim(lease.Span, lease.Amounts)
		if lease.Start >= lease.End || !unsold.Fits(claim) {
			return nil, fmt.Errorf("the lot %s does not have %v from %d to %d", lotID, lease.Amounts, lease.Start, lease.End)
		}
		unsold.Occupy(claim)
		record := &leaseRecord{Lease: lease, Lot: lotID, Site: lot.Site}
		carved = append(carved, record)
		leases.Put(&change.Writes, leaseKey(lotID, lot.serial+i), record)
	}
	lot.unsold = unsold
	lot.sold = append(lot.sold, carved...)
	lot.serial += len(sold)
	change.After = func(context.Context) { l.deliver(carved...) }
	change.Undo = func(context.Context) { l.unsell(lot, carved) }
	return change, nil
}

func (l *Leases) unsell(lot *openLot, carved []*leaseRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lot.sold = slices.DeleteFunc(lot.sold, func(lease *leaseRecord) bool { return slices.Contains(carved, lease) })
	for _, lease := range carved {
		lot.unsold.Release(lot.site.leaseClaim(lease.Span, lease.Amounts))
	}
}

// Withdraw gives what has not been leased of a lot back to its site.
func (l *Leases) Withdraw(lotID string) *negotiation.Change {
	change := &negotiation.Change{After: func(context.Context) {
		l.close(lotID)
		l.clusters.close(lotID)
	}}
	lots.Delete(&change.Writes, lotID)
	return change
}
