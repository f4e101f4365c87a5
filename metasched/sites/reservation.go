package sites

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
	"parley.example/parley/slottable"
)

const reservations store.Table[Reservation] = "reservations" // by key

// Reservation is capacity that Parley holds, means to hold or has held at a site.
type Reservation struct {
	Key    string `json:"key"`
	Site   string `json:"site"`
	Owner  string `json:"owner"` // an agreement's id; empty if it has a Backing
	Client string `json:"client"`
	// Backing is set if it holds a cluster's nodes for a sale.
	Backing *Backing `json:"backing,omitzero"`
	// HeldUntil is set if it was made for a hold, which by then is accepted or gone.
	HeldUntil int64  `json:"held_until,omitzero"`
	Lessee    string `json:"lessee,omitempty"` // set if it lies within that client's lease
	State     State  `json:"state"`
	adapters.Claim
	// Pending is what the site may hold in place of Claim while the reservation is
	// being amended. Until that is settled, both count.
	Pending *adapters.Claim `json:"pending,omitzero"`

	// The rest is for a foreign site only.
	User adapters.User `json:"user,omitzero"`
	Name string        `json:"name,omitempty"` // the site's own name for it
	Made int64         `json:"made,omitzero"`  // when the site last confirmed making it
	// Lapses is set if the site made it as a hold, which the site may drop unless it is confirmed.
	Lapses bool `json:"lapses,omitzero"`
	// Kept is until when the site keeps it, if the site could not shorten it.
	Kept int64 `json:"kept,omitzero"`
	// Abandoned has the claims of changes that were given up. A call that timed out
	// may still bring one about. Reach is the latest end of any such claim.
	Abandoned []adapters.Claim `json:"strays,omitempty"`
	Reach     int64            `json:"reach,omitzero"`

	version uint64 // the book's version when this entry was made; not stored
}

// State is how far a reservation has come. It never goes back. At a built-in site it is Held,
// unless its lease is revoked.
type State string

// The states of a reservation, in order.
const (
	Intended  State = "intended"  // recorded; the site may have it
	Held      State = "held"      // committed with its agreement
	Lost      State = "lost"      // removed or changed by the site's admin
	Releasing State = "releasing" // a tombstone; the site may still have it
	Released  State = "released"  // a tombstone; a late call could still bring it back
)

var stateOrder = map[State]int{Intended: 0, Held: 1, Lost: 2, Releasing: 3, Released: 4}

// Occupies reports whether a reservation in this state counts against the site's view.
func (s State) Occupies() bool { return s != Lost && s != Released }

// Live reports whether an agreement has the reservation, or is about to.
func (s State) Live() bool { return s == Intended || s == Held }

func (s State) tombstone() bool { return s == Releasing || s == Released }

// Foreign reports whether the reservation is at a site with a scheduler of its own.
func (r *Reservation) Foreign() bool { return adapters.IsKey(r.Key) }

// sublet reports whether the reservation lies inside a lease at a cluster.
func (r *Reservation) sublet() bool { return r.Lessee != "" && len(r.Hosts) > 0 && !r.Foreign() }

// Elapsed returns the core-seconds of a held reservation that have passed, without
// those that its Pending claim goes on counting.
func (r *Reservation) Elapsed(now int64) int64 {
	if r.State != Held {
		return 0
	}
	passed := func(c adapters.Claim) int64 { return c.Cores * max(0, min(now, c.End)-c.Start) }
	if r.Pending == nil {
		return passed(r.Claim)
	}
	return max(0, passed(r.Claim)-passed(*r.Pending))
}

// eachClaim visits all that the reservation counts for in the site's view.
func (r *Reservation) eachClaim(visit func(adapters.Claim)) {
	if !r.State.Occupies() {
		return
	}
	visit(r.Claim)
	if r.Pending != nil {
		visit(*r.Pending)
	}
	if r.Kept > r.End {
		rest := r.Claim
		rest.Span = slottable.Span{Start: r.End, End: r.Kept}
		visit(rest)
	}
}

// accountsFor reports whether the site's view already counts what the site lists for the reservation.
func (r *Reservation) accountsFor(listed adapters.Claim) bool {
	found := false
	r.eachClaim(func(c adapters.Claim) { found = found || c.Covers(listed) })
	return found
}

// wanted returns the claim that the reservation is to have.
func (r *Reservation) wanted() adapters.Claim {
	if r.Pending != nil {
		return *r.Pending
	}
	return r.Claim
}

// shrinks reports whether the reservation is being amended to a part of what it has.
func (r *Reservation) shrinks() bool { return r.Pending != nil && r.Covers(*r.Pending) }

func (r *Reservation) lastEnd() int64 { return max(r.End, r.Kept, r.wanted().End) }

// reach returns a time by which the site has let go, whichever of our calls it heard last.
func (r *Reservation) reach() int64 { return max(r.lastEnd(), r.Reach) }

func (r *Reservation) clone() *Reservation { return new(*r) }

// inState returns a copy in another state.
func (r *Reservation) inState(state State) *Reservation {
	next := r.clone()
	next.State = state
	return next
}

// settledOn returns a copy that holds just the given claim.
func (r *Reservation) settledOn(c adapters.Claim) *Reservation {
	next := r.clone()
	if c.Start != r.Start {
		next.Kept = 0
	}
	next.Claim = c
	next.Pending = nil
	return next
}

// maxAbandoned bounds the claims that a reservation remembers having given up. A call
// lands late by a time-out at most, and far fewer changes than this can fail within one.
const maxAbandoned = 32

// abandonPending settles the reservation on its Claim. It remembers the Pending
// one, since a call that asked for that may still land.
func (r *Reservation) abandonPending() {
	if r.Pending == nil {
		return
	}
	if !r.shrinks() && !slices.ContainsFunc(r.Abandoned, r.Pending.Equal) {
		recent := r.Abandoned[max(0, len(r.Abandoned)-maxAbandoned+1):]
		r.Abandoned = append(slices.Clip(recent), *r.Pending)
	}
	r.Reach = r.reach()
	r.Pending = nil
}

// isLateChange reports whether a claim that the site lists is one that Parley
// abandoned, and so not the doing of the site's admin.
func (r *Reservation) isLateChange(listed adapters.Claim) bool {
	return r.Kept <= r.End && !r.Equal(listed) && slices.ContainsFunc(r.Abandoned, listed.Equal)
}

// remainder returns what is left of a claim at a time.
func remainder(c adapters.Claim, now int64) adapters.Claim {
	c.Start = min(max(c.Start, now), c.End-1)
	return c
}

func foreignOnly(all []*Reservation) []*Reservation {
	var found []*Reservation
	for _, r := range all {
		if r.Foreign() {
			found = append(found, r)
		}
	}
	return found
}

func bySite(all []*Reservation) map[string][]*Reservation {
	groups := map[string][]*Reservation{}
	for _, r := range all {
		groups[r.Site] = append(groups[r.Site], r)
	}
	return groups
}
