package sites

import (
	"context"
	"fmt"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
)

// ReadReservation returns a stored reservation, or an error that wraps store.ErrNotFound.
func ReadReservation(r store.Reader, key string) (*Reservation, error) {
	return reservations.Get(r, key)
}

// Audit checks the reservations in a store that is not being written to, and returns
// every breach. No site may be booked past its capacity from now on, and each
// reservation that is held or lost must be one for which owned returns true, or back a sale.
// At a cluster, no node may be leased twice, and each lease must have its reservations.
func Audit(ctx context.Context, r store.Reader, specs []Spec, now int64, owned func(key string) bool) (breaches []error, err error) {
	d := New(Config{
		Store:  r,
		Sites:  specs,
		Now:    func() time.Time { return time.Unix(now, 0) },
		Wanted: func(string) bool { return false },
	})
	if err := d.openSites(ctx, &store.Batch{}); err != nil {
		return nil, err
	}
	onNode := map[string][]*Reservation{}   // by "site/node"
	backings := map[string][]*Reservation{} // by site
	err = reservations.Each(r, store.Range{}, func(key string, held *Reservation) error {
		if held.Backing != nil {
			backings[held.Site] = append(backings[held.Site], held)
		}
		if (held.State == Held || held.State == Lost) && held.Backing == nil && !owned(key) {
			breaches = append(breaches, fmt.Errorf("the reservation %s is %s, but no live agreement has it", key, held.State))
		}
		if held.State != Held || held.End <= now {
			return nil
		}
		for _, place := range overbookedBy(held, d, onNode) {
			breaches = append(breaches, fmt.Errorf("the reservation %s takes %s past its capacity", key, place))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	ofLeases, err := auditLeases(r, backings, now)
	return append(breaches, ofLeases...), err
}

// auditLeases checks the leases at clusters that have not ended. Backings is by site.
func auditLeases(r store.Reader, backings map[string][]*Reservation, now int64) (breaches []error, err error) {
	leased := map[string]nodeTimes{} // by site
	err = leases.Each(r, store.Range{}, func(key string, lease *leaseRecord) error {
		if len(lease.Hosts) == 0 || lease.End <= now {
			return nil
		}
		rest := remainder(lease.claim(), now)
		if leased[lease.Site] == nil {
			leased[lease.Site] = nodeTimes{}
		}
		if leased[lease.Site].overlaps(rest) {
			breaches = append(breaches, fmt.Errorf("a node of the lease %s is leased twice", key))
		}
		leased[lease.Site].add(rest)
		if lease.Delivered && !backed(rest, lease.Buyer, backings[lease.Site]) {
			breaches = append(breaches, fmt.Errorf("the lease %s has no reservation for some of its nodes", key))
		}
		return nil
	})
	return breaches, err
}

// backed reports whether a buyer's reservations have all of a claim. Those that are Lost count, since they bring a refund.
func backed(claim adapters.Claim, buyer string, backings []*Reservation) bool {
	reserved := nodeTimes{}
	for _, r := range backings {
		if r.backsLease() && r.Client == buyer && (r.State == Held || r.State == Lost) {
			reserved.add(r.Claim)
		}
	}
	return reserved.covers(claim)
}

// overbookedBy counts a reservation in, and returns the places that have no room for it.
func overbookedBy(r *Reservation, d *Directory, onNode map[string][]*Reservation) (places []string) {
	claim := remainder(r.Claim, d.now())
	if s := d.siteOf(r); s != nil && !s.Foreign() {
		view := s.book.viewOf(r)
		if !view.Fits(claim) {
			places = append(places, r.Site)
		}
		view.Occupy(claim)
	}
	for _, host := range r.Hosts {
		place := r.Site + "/" + host
		if r.sublet() {
			place += " in a lease"
		}
		for _, other := range onNode[place] {
			if other.Displaces(claim) {
				places = append(places, place)
				break
			}
		}
		onNode[place] = append(onNode[place], r)
	}
	return places
}
