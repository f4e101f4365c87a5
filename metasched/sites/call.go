package sites

import (
	"context"
	"errors"
	"slices"
	"sync"

	"parley.example/parley/adapters"
)

// caller makes, changes and deletes reservations at one site's scheduler. Nothing else does.
// It notes the scheduler's answers in the reservations that it is given, and stores nothing.
type caller struct {
	site      *Site
	scheduler adapters.Scheduler
	// context is the directory's own. A call that has begun is never cut short
	// by its client, since that would leave its outcome unknown.
	context context.Context
	now     func() int64
}

func newCaller(s *Site, scheduler adapters.Scheduler) *caller {
	d := s.directory
	return &caller{site: s, scheduler: guardedScheduler{scheduler, d.Guard.MayChange}, context: d.work.Context(), now: d.now}
}

var errShortGrant = errors.New("it granted less than was asked")

// answered reports whether an error is a site's refusal, rather than its silence.
func answered(err error) bool {
	return errors.Is(err, adapters.ErrBusy) || errors.Is(err, adapters.ErrDenied) || errors.Is(err, errShortGrant)
}

// reserve asks the site for a reservation, and notes the site's answer in r. It may
// overlap the reservations whose keys are given, which the caller must then release.
func (c *caller) reserve(r *Reservation, replaces ...string) error {
	want := adapters.Reservation{Key: r.Key, Claim: r.Claim, HeldUntil: r.HeldUntil, Leased: r.Lessee != "", Replaces: replaces}
	granted, err := c.scheduler.Reserve(c.context, want, r.User)
	if err != nil {
		return err
	}
	r.Lapses = granted.HeldUntil > 0
	return c.verify(r, r.Claim, granted)
}

// amend asks the site to give a reservation another claim, and notes the site's answer in r.
func (c *caller) amend(r *Reservation, to adapters.Claim) error {
	granted, err := c.scheduler.Amend(c.context, adapters.Reservation{Key: r.Key, Claim: to, Leased: r.Lessee != ""})
	if err != nil {
		return err
	}
	if r.Pending != nil && to.End < r.Pending.End && r.Pending.End <= granted.End {
		r.Kept = r.Pending.End
	}
	return c.verify(r, to, granted)
}

// release asks the site to delete the reservation with a key.
func (c *caller) release(ctx context.Context, key string) error { return c.scheduler.Release(ctx, key) }

// verify trusts only what the site has read back.
func (c *caller) verify(r *Reservation, want adapters.Claim, granted adapters.Reservation) error {
	r.Name = granted.Name
	r.Made = c.now()
	if !granted.Covers(remainder(want, c.now())) {
		return errShortGrant
	}
	return nil
}

// amendAll amends reservations, and returns the first that fails. One
// may be in another's way, so those that are refused as busy are tried again for as
// long as others succeed.
func (c *caller) amendAll(waiting []*Reservation, to func(*Reservation) adapters.Claim) (*Reservation, error) {
	for len(waiting) > 0 {
		var busy []*Reservation
		for _, r := range waiting {
			err := c.amend(r, to(r))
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

// restoreClaims asks the site for the Claim of each reservation, and returns those
// on which the site has had the last word. If that was a refusal, the next survey finds it.
func (c *caller) restoreClaims(waiting []*Reservation) ([]*Reservation, error) {
	var settled []*Reservation
	for {
		failed, err := c.amendAll(waiting, func(r *Reservation) adapters.Claim { return r.Claim })
		if err == nil {
			return append(settled, waiting...), nil
		}
		if !answered(err) {
			return settled, err
		}
		if !errors.Is(err, adapters.ErrBusy) || !c.inOurOwnWay(failed) {
			settled = append(settled, failed)
		}
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(r *Reservation) bool { return r == failed })
	}
}

// inOurOwnWay reports whether the site may have given a reservation's place to
// another part of a change that is being undone.
func (c *caller) inOurOwnWay(r *Reservation) bool {
	for key, other := range c.site.Book().Scan {
		awaitsRelease := other.State == Releasing && other.Overlaps(r.Claim)
		awaitsAmend := other.Pending != nil && other.State.Occupies() && other.Pending.Overlaps(r.Claim)
		if key != r.Key && (awaitsRelease || awaitsAmend) {
			return true
		}
	}
	return false
}

// hold amends before it reserves, since a new reservation may take the room
// that an amended one leaves. The amended ones come first in asked.
func (c *caller) hold(asked []*Reservation, refusals chan<- Refusal) {
	amended := slices.DeleteFunc(slices.Clone(asked), func(r *Reservation) bool { return r.Pending == nil })
	if r, err := c.amendAll(amended, (*Reservation).wanted); err != nil {
		refusals <- Refusal{Site: r.Site, Claim: r.wanted(), Err: err}
		return
	}
	var calls sync.WaitGroup
	for _, r := range asked[len(amended):] {
		calls.Go(func() {
			if err := c.reserve(r); err != nil {
				refusals <- Refusal{Site: r.Site, Claim: r.Claim, Err: err}
			}
		})
	}
	calls.Wait()
}
