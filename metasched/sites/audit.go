package sites

import (
	"context"
	"fmt"
	"time"

	"parley.example/parley/internal/store"
)

// ReadReservation returns a stored reservation, or an error that wraps store.ErrNotFound.
func ReadReservation(r store.Reader, key string) (*Reservation, error) {
	return reservations.Get(r, key)
}

// Audit checks the reservations in a store that is not being written to, and returns
// every breach. No site may be booked past its capacity from now on, and each
// reservation that is held or lost must be one for which owned returns true.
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
	onNode := map[string][]*Reservation{} // by "site/node"
	err = reservations.Each(r, store.Range{}, func(key string, held *Reservation) error {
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
	return breaches, err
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
