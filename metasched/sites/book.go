package sites

import (
	"github.com/tidwall/btree"

	"parley.example/parley/adapters"
)

// entries is reservations by key. An entry is replaced, never changed.
type entries = btree.Map[string, *Reservation]

// book is Parley's reservations at one site, and the free time that they leave. Each entry
// counts in one view: the site's own, or that of the leases in which it lies. Site.mu guards it.
type book struct {
	entries entries
	version uint64        // counts the changes to the entries
	view    adapters.View // nil until the site has answered

	// These two are told of each entry that comes or goes.
	limits *limits
	leased *leasedRoom
}

// viewOf returns the view in which a reservation counts. It may be nil.
func (b *book) viewOf(r *Reservation) adapters.View {
	if r.Lessee != "" {
		return b.leased.viewOf(r.Lessee)
	}
	return b.view
}

// enter puts a copy of a reservation in the book, in place of any with its key.
func (b *book) enter(r *Reservation) {
	b.remove(r.Key)
	b.version++
	entry := r.clone()
	entry.version = b.version
	b.entries.Set(entry.Key, entry)
	b.limits.add(entry)
	if entry.Backing != nil {
		b.leased.backings[entry.Key] = entry
	}
	if view := b.viewOf(entry); view != nil {
		entry.eachClaim(view.Occupy)
	}
}

// remove undoes enter.
func (b *book) remove(key string) {
	r, found := b.entries.Delete(key)
	if !found {
		return
	}
	b.limits.remove(r)
	delete(b.leased.backings, key)
	if view := b.viewOf(r); view != nil {
		r.eachClaim(view.Release)
	}
}

// fits reports whether the new claims are free, once the agreement has let go of
// its old ones. It leaves the views as they were.
func (b *book) fits(changes Changes, siteView adapters.View, now int64) bool {
	live := func(r *Reservation) adapters.View {
		if r.Lessee != "" {
			return b.leased.viewOf(r.Lessee)
		}
		return siteView
	}
	if len(changes.Made) == 1 && len(changes.Amended)+len(changes.Dropped)+len(changes.Vacated) == 0 {
		return live(changes.Made[0]).Fits(changes.Made[0].Claim) // the usual booking needs no fork
	}
	forks := map[string]adapters.View{} // by lessee
	fork := func(r *Reservation) adapters.View {
		if forks[r.Lessee] == nil {
			forks[r.Lessee] = live(r).Fork()
		}
		return forks[r.Lessee]
	}
	for r := range changes.leaving() {
		if r.State == Held && live(r) != nil {
			fork(r).Release(r.Claim)
		}
	}
	for r := range changes.gaining() {
		if !fork(r).Fits(remainder(r.wanted(), now)) {
			return false
		}
		fork(r).Occupy(r.wanted())
	}
	return true
}

// unclaim undoes a claim of which no site has heard.
func (b *book) unclaim(changes Changes) {
	for _, r := range changes.Made {
		b.remove(r.Key)
	}
	for _, r := range changes.Amended {
		b.enter(r.settledOn(r.Claim))
	}
}

// claimsOf returns what a client has at the site, in its leases too.
func (b *book) claimsOf(client string) []adapters.Claim {
	var claims []adapters.Claim
	for _, r := range b.entries.Scan {
		if r.Client == client {
			r.eachClaim(func(c adapters.Claim) { claims = append(claims, c) })
		}
	}
	return claims
}
