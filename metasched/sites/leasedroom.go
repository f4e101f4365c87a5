package sites

import (
	"maps"
	"slices"

	"parley.example/parley/adapters"
)

// leasedRoom is what clients can book within their leases at one site. Site.mu guards it.
//
// At a built-in site or a peer, each lease that is delivered is added to its buyer's view.
// At a cluster the views are made from the reservations that back the leases. A task in such a
// lease is a sublet: it has a reservation that only Parley's book knows, inside the backing one.
type leasedRoom struct {
	site  *Site
	views map[string]adapters.View // by client

	// The rest is for a cluster only.
	backings  map[string]*Reservation // by key: the book's entries for lots and leases
	earmarked map[string]bool         // the needs whose leases their buyers cannot book yet
}

func newLeasedRoom(s *Site) *leasedRoom {
	return &leasedRoom{
		site:      s,
		views:     map[string]adapters.View{},
		backings:  map[string]*Reservation{},
		earmarked: map[string]bool{},
	}
}

// viewOf returns what is free within a client's leases at the site. It is nil
// if the site can have no leases.
func (l *leasedRoom) viewOf(client string) adapters.View {
	if l.views[client] == nil && l.site.kind.leasePool() != nil {
		l.views[client] = emptyView(l.site.kind.leasePool(), l.site.Policy)
	}
	return l.views[client]
}

// rebuild makes the views of the leases at a cluster anew, from the latest survey.
func (l *leasedRoom) rebuild() {
	survey := l.site.survey.Load()
	if survey == nil || len(survey.Nodes) == 0 || len(l.views)+len(l.backings) == 0 {
		return
	}
	bookable := map[string][]adapters.Claim{} // by client
	for _, key := range slices.Sorted(maps.Keys(l.backings)) {
		r := l.backings[key]
		if r.State == Held && r.backsLease() && !l.earmarked[r.Backing.Need] {
			bookable[r.Client] = append(bookable[r.Client], r.Claim)
		}
	}
	clear(l.views)
	for client, claims := range bookable {
		l.views[client] = adapters.NewViewInside(survey, l.site.limits.rules, claims)
	}
	for _, r := range l.site.book.entries.Scan {
		if view := l.views[r.Lessee]; view != nil {
			r.eachClaim(view.Occupy)
		}
	}
}

// redeem lets a client book what was bought for a need at a cluster.
func (l *leasedRoom) redeem(need string) {
	if l.earmarked[need] {
		delete(l.earmarked, need)
		l.rebuild()
	}
}

// backingOf returns the reservation in which a sublet one lies from now on, or nil.
func (l *leasedRoom) backingOf(r *Reservation) *Reservation {
	rest := remainder(r.wanted(), l.site.directory.now())
	for _, backing := range l.backings {
		if backing.State == Held && backing.backsLease() && backing.Client == r.Lessee && backing.Covers(rest) {
			return backing
		}
	}
	return nil
}

// nameSublets gives the sublet reservations among some changes the names of their
// backings. It reports whether they all have one.
func (l *leasedRoom) nameSublets(changes Changes) bool {
	for r := range changes.gaining() {
		if !r.sublet() {
			continue
		}
		backing := l.backingOf(r)
		if backing == nil || l.views[r.Lessee] == nil {
			return false
		}
		r.Name = backing.Name
	}
	return true
}

// unleased returns the reservations that lack a lease, newest first.
func (l *leasedRoom) unleased() (found []*Reservation) {
	if !l.site.Foreign() && len(l.views) == 0 {
		return nil
	}
	for _, r := range l.site.book.entries.Scan {
		if l.lacksLease(r) {
			found = append(found, r)
		}
	}
	slices.Reverse(found)
	return found
}

// lacksLease reports whether a reservation was made within leases that no longer have room for it.
func (l *leasedRoom) lacksLease(r *Reservation) bool {
	if r.Lessee == "" || r.Foreign() || r.State != Held || r.End <= l.site.directory.now() {
		return false
	}
	if r.sublet() {
		return l.backingOf(r) == nil
	}
	return !stillFits(l.viewOf(r.Lessee), r.Claim, l.site.directory.now())
}

// snapshotAtCluster returns the snapshot of a client's leases at a cluster. To a booking they are a built-in
// site with named nodes: its changes need no call, and there may be any number of them.
func (l *leasedRoom) snapshotAtCluster(site *Snapshot, client string) *Snapshot {
	view := l.views[client].Fork()
	leased := site.leaseWith(view)
	leased.View = site.Survey.For(view, client, l.site.book.claimsOf(client))
	leased.Faults = site.Faults
	leased.Foreign = false
	leased.MinGain = 0
	leased.MaxTasks = 0
	return leased
}
