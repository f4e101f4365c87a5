package sites

import (
	"maps"
	"slices"

	"parley.example/parley/adapters"
)

// A task in a lease at a cluster has a reservation that only Parley's book knows, as at a
// built-in site. It lies inside the one that backs the lease, and goes by that one's name.

// sublet reports whether the reservation lies inside a lease at a cluster.
func (r *Reservation) sublet() bool { return r.Lessee != "" && len(r.Hosts) > 0 && !r.Foreign() }

// sublets is what a cluster's leases add to its site. Site.mu guards it.
type sublets struct {
	backings  map[string]*Reservation // by key: the book's entries for lots and leases
	earmarked map[string]bool         // the needs whose leases their buyers cannot book yet
	// forSale is the cluster as the buying agent sees it, or nil.
	forSale *adapters.Pool
}

func newSublets() sublets {
	return sublets{backings: map[string]*Reservation{}, earmarked: map[string]bool{}}
}

// backingOf returns the reservation in which a sublet one lies from now on, or nil. It needs s.mu.
func (s *Site) backingOf(r *Reservation) *Reservation {
	rest := remainder(r.wanted(), s.directory.now())
	for _, backing := range s.foreign.backings {
		if backing.State == Held && backing.backsLease() && backing.Client == r.Lessee && backing.Covers(rest) {
			return backing
		}
	}
	return nil
}

// nameSublets gives the sublet reservations among some changes the names of their
// backings. It reports whether they all have one, and needs s.mu.
func (s *Site) nameSublets(changes Changes) bool {
	for r := range changes.gaining() {
		if !r.sublet() {
			continue
		}
		backing := s.backingOf(r)
		if backing == nil || s.leased[r.Lessee] == nil {
			return false
		}
		r.Name = backing.Name
	}
	return true
}

// rebuildLeasedViews makes the views of the leases at a cluster anew, from the latest survey. It needs s.mu.
func (s *Site) rebuildLeasedViews() {
	survey := s.survey.Load()
	if survey == nil || len(survey.Nodes) == 0 || len(s.leased)+len(s.foreign.backings) == 0 {
		return
	}
	bookable := map[string][]adapters.Claim{} // by client
	for _, key := range slices.Sorted(maps.Keys(s.foreign.backings)) {
		r := s.foreign.backings[key]
		if r.State == Held && r.backsLease() && !s.foreign.earmarked[r.Backing.Need] {
			bookable[r.Client] = append(bookable[r.Client], r.Claim)
		}
	}
	clear(s.leased)
	for client, claims := range bookable {
		s.leased[client] = adapters.NewViewInside(survey, s.rules, claims)
	}
	for _, r := range s.book.Scan {
		if view := s.leased[r.Lessee]; view != nil {
			r.eachClaim(view.Occupy)
		}
	}
}

// redeem lets a client book what was bought for a need at a cluster.
func (s *Site) redeem(need string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.foreign.earmarked[need] {
		delete(s.foreign.earmarked, need)
		s.rebuildLeasedViews()
	}
}

// poolOf describes a cluster as so many of its smallest nodes. It returns nil if there are none.
func poolOf(nodes []adapters.Node) *adapters.Pool {
	if len(nodes) == 0 {
		return nil
	}
	smallest := smallestOf(nodes)
	if smallest.Cores == 0 {
		return nil
	}
	return &adapters.Pool{Nodes: int64(len(nodes)), CoresPerNode: smallest.Cores, MemoryPerNode: smallest.Memory}
}

// subletLease returns the snapshot of a client's leases at a cluster. To a booking they are a built-in
// site with named nodes: its changes need no call, and there may be any number of them. It needs s.mu.
func (s *Site) subletLease(site *Snapshot, client string) *Snapshot {
	view := s.leased[client].Fork()
	leased := site.leaseWith(view)
	leased.View = site.Survey.For(view, client, s.claimsOf(client))
	leased.Faults = site.Faults
	leased.Foreign = false
	leased.MinGain = 0
	leased.MaxTasks = 0
	return leased
}
