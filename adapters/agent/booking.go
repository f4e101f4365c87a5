package agent

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
)

var (
	validKey  = regexp.MustCompile(`^` + adapters.KeyPrefix + `[A-Za-z0-9-]{1,64}$`)
	errNotKey = deny("the agent touches only reservations with Parley's key")
	errDryRun = deny("its agent is in a dry run, and would have done this")
)

// book makes or amends a reservation. It needs a.mu, as does release.
func (a *Agent) book(ctx context.Context, request wire.Request) (held adapters.Reservation, err error) {
	key := request.Reservation.Key
	if !validKey.MatchString(key) {
		return held, errNotKey
	}
	if a.cores == nil {
		s, err := a.config.Scheduler.Survey(ctx)
		if err == nil {
			err = a.learn(s, a.now())
		}
		if err != nil {
			return held, err
		}
	}
	was := a.entries[key]
	next, err := a.judge(request, was)
	if err != nil {
		return held, err
	} else if a.config.DryRun {
		return held, errDryRun
	}
	// It is counted first, since a call that fails may yet have booked it.
	if err := a.save(key, next); err != nil {
		return held, err
	}
	switch want := (adapters.Reservation{Key: key, Claim: next.Claim}); {
	case request.Op == wire.Reserve:
		want.Replaces = request.Reservation.Replaces
		held, err = a.reserve(ctx, want, a.config.Users[next.Client])
	case was.HeldUntil != next.HeldUntil && was.Claim.Equal(next.Claim):
		held, err = a.find(ctx, key) // a confirmation is nothing to the scheduler
	default:
		held, err = a.config.Scheduler.Amend(ctx, want)
	}
	if errors.Is(err, adapters.ErrBusy) || errors.Is(err, adapters.ErrDenied) {
		return held, errors.Join(err, a.save(key, was))
	}
	if kept, known := a.sized(held.Claim); err == nil && known && kept.CoreSeconds() > next.Claim.CoreSeconds() {
		next.Claim = kept // what a scheduler cannot give back still counts
		err = a.save(key, next)
	}
	held.HeldUntil = next.HeldUntil
	return shift(held, -next.Skew), err
}

// reserve asks the scheduler for a reservation that is counted already. Other changes
// cannot pass a cap meanwhile, so it lets go of a.mu, and bookings do not wait for each other.
func (a *Agent) reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	a.reserving[want.Key] = true
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		delete(a.reserving, want.Key)
	}()
	return a.config.Scheduler.Reserve(ctx, want, user)
}

// judge returns what a request would make of an entry, if the site allows that.
func (a *Agent) judge(request wire.Request, was entry) (entry, error) {
	skew := a.skewOf(was)
	want := shift(request.Reservation, skew)
	claim, known := a.sized(want.Claim)
	next := was.with(claim, a.now())
	next.Skew = skew
	next.HeldUntil = want.HeldUntil
	if request.Op == wire.Reserve {
		if was.live() {
			next = was.with(was.Claim, a.now()) // a repeat books nothing else
		}
		next.Client = request.User.Name
	}
	_, mapped := a.config.Users[next.Client]
	switch {
	case !wire.Plausible(claim) || claim.Length() == 0:
		return next, deny("its times or size are impossible")
	case !known:
		return next, deny("it does not name nodes that the site offers")
	case request.Op == wire.Amend && !was.live():
		return next, deny("there is no such reservation")
	case slices.ContainsFunc(want.Replaces, func(key string) bool { return !a.entries[key].live() }):
		return next, deny("it would replace a reservation that the agent has not made")
	case was.Client != "" && was.Client != next.Client:
		return next, deny("the key is another client's")
	case !mapped && (request.Op == wire.Reserve || next.Client != "" && !was.Claim.Covers(claim)):
		return next, deny("its agent has no user for the client %.64q", next.Client)
	}
	return next, a.permits(want.Key, next)
}

func (a *Agent) find(ctx context.Context, key string) (adapters.Reservation, error) {
	s, err := a.config.Scheduler.Survey(ctx)
	if err != nil {
		return adapters.Reservation{}, err
	}
	if i := slices.IndexFunc(s.Reservations, func(r adapters.Reservation) bool { return r.Key == key }); i >= 0 {
		return s.Reservations[i], nil
	}
	return adapters.Reservation{}, deny("there is no such reservation")
}

func (a *Agent) release(ctx context.Context, key string) error {
	if !validKey.MatchString(key) {
		return errNotKey
	}
	e := a.entries[key]
	if a.config.DryRun {
		if e.live() {
			return errDryRun
		}
		return nil
	}
	if err := a.config.Scheduler.Release(ctx, key); err != nil || !e.live() {
		return err
	}
	return a.save(key, e.with(adapters.Claim{}, a.now()))
}

// holdGrace is how many seconds a hold must be overdue, and the service silent,
// before the agent releases it. A service that is there may yet confirm it.
const holdGrace = 180

func (a *Agent) expireHolds(ctx context.Context) {
	a.tend(ctx, byExpiry, func(key string, e entry) (wire.Request, bool) {
		return wire.Request{Op: wire.Release, Key: key}, e.HeldUntil != 0 && max(e.HeldUntil, a.heard.Load())+holdGrace < a.now()
	})
}

// tend makes the changes that are due to live entries, which the service has not asked for.
func (a *Agent) tend(ctx context.Context, by origin, due func(key string, e entry) (wire.Request, bool)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for key, e := range a.entries {
		if request, ok := due(key, e); ok && e.live() && !a.reserving[key] && !a.config.DryRun {
			request.Version = wire.Version
			a.perform(ctx, by, request)
		}
	}
}
