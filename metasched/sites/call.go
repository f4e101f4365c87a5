package sites

import (
	"context"
	"errors"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
)

// The calls in this file run on the directory's own context. A call that has begun
// is never cut short by its client, since that would leave its outcome unknown.

var errShortGrant = errors.New("it granted less than was asked")

// answered reports whether an error is a site's refusal, rather than its silence.
func answered(err error) bool {
	return errors.Is(err, adapters.ErrBusy) || errors.Is(err, adapters.ErrDenied) || errors.Is(err, errShortGrant)
}

// schedulerOf returns the scheduler that keeps a foreign reservation.
func (d *Directory) schedulerOf(r *Reservation) (adapters.Scheduler, error) {
	s := d.siteOf(r)
	if s == nil {
		return nil, adapters.ErrGone
	}
	return s.foreign.scheduler, nil
}

// reserve asks the site for a reservation, and notes the site's answer in r.
func (d *Directory) reserve(r *Reservation) error {
	scheduler, err := d.schedulerOf(r)
	if err != nil {
		return err
	}
	want := adapters.Reservation{Key: r.Key, Claim: r.Claim, HeldUntil: r.HeldUntil, Leased: r.Lessee != ""}
	granted, err := scheduler.Reserve(d.work.Context(), want, r.User)
	if err != nil {
		return err
	}
	r.Lapses = granted.HeldUntil > 0
	return d.verify(r, r.Claim, granted)
}

// ConfirmHold has the site keep a reservation that it could drop as an overdue hold. Any
// amendment does that. The caller has the turn of the reservation's agreement.
func (s *Site) ConfirmHold(key string) error {
	r := s.Reservation(key)
	if r == nil || !r.Lapses || r.State != Held {
		return nil
	}
	return s.directory.amend(r.clone(), r.Claim)
}

// amend asks the site to give a reservation another claim, and notes the site's answer in r.
func (d *Directory) amend(r *Reservation, to adapters.Claim) error {
	scheduler, err := d.schedulerOf(r)
	if err != nil {
		return err
	}
	granted, err := scheduler.Amend(d.work.Context(), adapters.Reservation{Key: r.Key, Claim: to, Leased: r.Lessee != ""})
	if err != nil {
		return err
	}
	if r.Pending != nil && to.End < r.Pending.End && r.Pending.End <= granted.End {
		r.Kept = r.Pending.End
	}
	return d.verify(r, to, granted)
}

// verify trusts only what the site has read back.
func (d *Directory) verify(r *Reservation, want adapters.Claim, granted adapters.Reservation) error {
	r.Name = granted.Name
	r.Made = d.now()
	if !granted.Covers(remainder(want, d.now())) {
		return errShortGrant
	}
	return nil
}

// amendAll amends reservations at one site, and returns the first that fails. One
// may be in another's way, so those that are refused as busy are tried again for as
// long as others succeed.
func (d *Directory) amendAll(waiting []*Reservation, to func(*Reservation) adapters.Claim) (*Reservation, error) {
	for len(waiting) > 0 {
		var busy []*Reservation
		for _, r := range waiting {
			err := d.amend(r, to(r))
			if errors.Is(err, adapters.ErrBusy) && len(busy)+1 < len(waiting) {
				busy = append(busy, r)
			} else if err != nil {
				return r, err
			}
		}
		waiting = busy
	}
	return nil, nil
}

// restoreClaims asks one site for the Claim of each reservation, and returns those
// on which the site has had the last word. If that was a refusal, the next survey finds it.
func (d *Directory) restoreClaims(waiting []*Reservation) ([]*Reservation, error) {
	var settled []*Reservation
	for {
		failed, err := d.amendAll(waiting, func(r *Reservation) adapters.Claim { return r.Claim })
		if err == nil {
			return append(settled, waiting...), nil
		}
		if !answered(err) {
			return settled, err
		}
		if !errors.Is(err, adapters.ErrBusy) || !d.inOurOwnWay(failed) {
			settled = append(settled, failed)
		}
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(r *Reservation) bool { return r == failed })
	}
}

// inOurOwnWay reports whether the site may have given a reservation's place to
// another part of a change that is being undone.
func (d *Directory) inOurOwnWay(r *Reservation) bool {
	s := d.siteOf(r)
	if s == nil {
		return false
	}
	for key, other := range s.Book().Scan {
		awaitsRelease := other.State == Releasing && other.Overlaps(r.Claim)
		awaitsAmend := other.Pending != nil && other.State.Occupies() && other.Pending.Overlaps(r.Claim)
		if key != r.Key && (awaitsRelease || awaitsAmend) {
			return true
		}
	}
	return false
}

// Learn takes in the refusals of a transaction that has been aborted, and waits until
// the sites that were merely busy have been surveyed again. It returns the Faults of
// the other sites, by name, which the booking should not ask again. If suspend is set,
// a site that granted less than was asked takes no bookings at all for a while.
func (d *Directory) Learn(ctx context.Context, refusals []Refusal, suspend bool) map[string]error {
	closed := map[string]error{}
	var surveys Surveys
	for _, refusal := range refusals {
		d.config.Log.Warn("a site did not grant a reservation", "site", refusal.Site, "error", refusal.Err)
		suspended := suspend && errors.Is(refusal.Err, errShortGrant)
		var next *round
		if s := d.Find(refusal.Site); s != nil {
			next = s.foreign.noteRefusal(suspended)
		}
		switch {
		case suspended || errors.Is(refusal.Err, adapters.ErrDenied):
			closed[refusal.Site] = agreement.SiteRefused.Fault("refused (%v)", refusal.Err)
		case next == nil || !answered(refusal.Err):
			closed[refusal.Site] = agreement.Unavailable.Fault("did not confirm the reservation (%v)", refusal.Err)
		default:
			surveys = append(surveys, next)
		}
	}
	surveys.Await(ctx)
	return closed
}

// noteRefusal has the site surveyed, since its view did not foresee a refusal.
func (f *foreign) noteRefusal(suspend bool) *round {
	f.site.mu.Lock()
	defer f.site.mu.Unlock()
	if suspend {
		f.suspendedUntil = f.site.directory.now() + suspension
	}
	return f.nextRound()
}
