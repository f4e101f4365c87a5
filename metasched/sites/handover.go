package sites

import (
	"context"
	"slices"
)

// rearrange gives up the reservations that are no longer wanted, and makes those that are missing.
//
// A waiting job takes a node as soon as no reservation has it. So a new reservation is first asked
// for in place of the old ones, which still stand. If the site refuses that, it is asked for again
// once they are gone. If it does not answer, they stay until a later round.
func (k *keeper) rearrange(ctx context.Context) error {
	s, d := k.site, k.site.directory
	st := k.standing()
	kept, unwanted := st.sort(d.now())
	missing := k.missing(st, kept)
	if len(unwanted)+len(missing) == 0 {
		return nil
	}
	// The new ones count first, so that the site's view never shows their nodes as free.
	s.locked(func() {
		for _, r := range missing {
			s.book.enter(r)
		}
	})
	if err := d.save(ctx, missing); err != nil {
		d.unclaim(s.Name, Changes{Made: missing})
		return err
	}
	d.release(ctx, k.releasing()) // a call that went unanswered may have landed since
	for _, r := range missing {
		r.State = k.takeOver(r, unwanted)
	}
	if slices.ContainsFunc(missing, func(r *Reservation) bool { return r.State == Releasing }) {
		return k.postpone(ctx, missing)
	}
	change := d.changeOf(missing...)
	for _, r := range unwanted {
		if r.backsLease() {
			d.owners.LeaseEnded(change, r)
		}
	}
	change.Merge(d.Drop(unwanted))
	if err := d.owners.Apply(ctx, change); err != nil {
		return err
	}
	if slices.ContainsFunc(unwanted, (*Reservation).backsLease) {
		d.work.Go(d.leases.loseUnleased)
	}
	return k.reserveFreed(ctx, slices.DeleteFunc(missing, func(r *Reservation) bool { return r.State != Intended }))
}

// postpone stores what the site has granted, and leaves the rest of a handover to a later round.
func (k *keeper) postpone(ctx context.Context, missing []*Reservation) error {
	for _, r := range missing {
		if r.State == Intended {
			r.State = Releasing
		}
	}
	return k.site.directory.save(ctx, missing)
}

// takeOver asks for a reservation in place of those that hold its nodes, if any do. It returns the
// state in which that leaves the reservation, which is Intended if the site has not granted it.
func (k *keeper) takeOver(r *Reservation, unwanted []*Reservation) State {
	var keys []string
	for _, old := range unwanted {
		if old.State == Held && old.Overlaps(r.Claim) {
			keys = append(keys, old.Key)
		}
	}
	if len(keys) == 0 {
		return Intended
	}
	err := k.caller.reserve(r, keys...)
	if answered(err) {
		return Intended
	}
	return k.stateAfter(r, err)
}

// reserveFreed asks for reservations whose nodes Parley has given up, and stores the answers.
func (k *keeper) reserveFreed(ctx context.Context, intended []*Reservation) error {
	d := k.site.directory
	d.release(ctx, k.releasing()) // those that an earlier round or a crash has left
	unreleased := nodeTimes{}
	for _, r := range k.releasing() {
		unreleased.add(r.Claim)
	}
	for _, r := range intended {
		if unreleased.overlaps(r.Claim) {
			r.State = Releasing // a refusal would be our own doing, so a later round asks
		} else {
			r.State = k.stateAfter(r, k.caller.reserve(r))
		}
	}
	return d.save(ctx, intended)
}

// releasing returns the backings that have been given up, and that the site may still have.
func (k *keeper) releasing() []*Reservation {
	return slices.DeleteFunc(k.site.backings(), func(r *Reservation) bool { return r.State != Releasing })
}

// stateAfter returns the state in which the site's last answer leaves a reservation.
func (k *keeper) stateAfter(r *Reservation, answer error) State {
	if answer == nil {
		return Held
	}
	k.site.directory.config.Log.Warn("a site did not reserve nodes that are sold or on sale", "site", r.Site, "client", r.Client, "error", answer)
	if answered(answer) {
		return Lost
	}
	return Releasing
}
