package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/agreement/api"
)

// batchSite is a foreign site, and the faults that are waiting for calls to it.
type batchSite struct {
	*sitetest.Fake
	mu     sync.Mutex
	faults map[string]string // by call: survey, reserve, amend or release
	once   bool
	users  sync.Map // for whom each reservation was asked, by key
	// crowded is set if jobs wait there. They take what a release frees, after which the site is always busy.
	crowded atomic.Bool
}

// wouldFree reports whether the site has a reservation with the key, and no other that covers it.
func (s *batchSite) wouldFree(key string) bool {
	book := s.Book()
	i := slices.IndexFunc(book, func(r adapters.Reservation) bool { return r.Key == key })
	covers := func(r adapters.Reservation) bool { return r.Key != key && r.Covers(book[i].Claim) }
	return i >= 0 && !slices.ContainsFunc(book, covers)
}

func (s *batchSite) fault(call string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	fault := s.faults[call]
	if s.once {
		delete(s.faults, call)
	}
	return fault
}

// link is one life's connection to a foreign site.
type link struct {
	*batchSite
	life  *life
	world *world
}

const (
	siteTimeout = 30 * time.Second
	slowCall    = 10 * time.Second
	lateCall    = siteTimeout + 65*time.Second
)

func hang(ctx context.Context) error {
	select {
	case <-time.After(siteTimeout):
	case <-ctx.Done():
	}
	return fmt.Errorf("no answer: %w", adapters.ErrOutcomeUnknown)
}

// carry takes a call that changes a site there and back, through a fault.
func (l link) carry(ctx context.Context, call, fault string, land func() error) error {
	if l.life.dead.Load() {
		return errKilled
	}
	l.world.watchFence(l.life, call)
	switch fault {
	case "busy":
		return adapters.ErrBusy
	case "deny":
		return adapters.ErrDenied
	case "hang":
		return hang(ctx)
	case "late":
		l.world.pending.Go(func() {
			time.Sleep(lateCall)
			_ = land()
		})
		return hang(ctx)
	case "slow":
		time.Sleep(slowCall)
	case "kill":
		time.Sleep(time.Second) // so that the other sites have answered
		l.life.dead.Store(true)
	}
	if !l.life.step() {
		return errKilled
	}
	err := land()
	if !l.life.step() {
		return errors.Join(err, errKilled)
	} else if fault == "unheard" {
		return hang(ctx)
	}
	return err
}

// grant is carry for a call that returns a reservation.
func (l link) grant(ctx context.Context, call, fault string, land func() (adapters.Reservation, error)) (adapters.Reservation, error) {
	answer := make(chan adapters.Reservation, 1)
	err := l.carry(ctx, call, fault, func() error {
		held, err := land()
		answer <- held
		return err
	})
	if err != nil {
		return adapters.Reservation{}, err
	}
	return <-answer, nil
}

func (l link) Survey(ctx context.Context) (*adapters.Survey, error) {
	switch l.fault("survey") {
	case "hang":
		return nil, hang(ctx)
	case "slow": // and so out of date
		defer time.Sleep(slowCall)
	case "late": // and so it shows changes that came after the call
		time.Sleep(slowCall)
	}
	return l.Fake.Survey(ctx)
}

func (l link) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	fault := l.fault("reserve")
	l.users.Store(want.Key, user.Name)
	if fault == "short" {
		want.Hosts = want.Hosts[1:]
	}
	return l.grant(ctx, "reserve "+want.Key, fault, func() (adapters.Reservation, error) { return l.Fake.Reserve(ctx, want, user) })
}

func (l link) Amend(ctx context.Context, want adapters.Reservation) (adapters.Reservation, error) {
	return l.grant(ctx, "amend "+want.Key, l.fault("amend"), func() (adapters.Reservation, error) { return l.Fake.Amend(ctx, want) })
}

func (l link) Release(ctx context.Context, key string) error {
	if l.crowded.Load() && l.wouldFree(key) {
		l.world.atSite(l.batchSite, "fail", []string{"reserve", "busy"})
	}
	return l.carry(ctx, "release "+key, l.fault("release"), func() error { return l.Fake.Release(ctx, key) })
}

func (l link) Environment(r adapters.Reservation, _ adapters.User) []api.Setting {
	return []api.Setting{{Name: "RESERVATION", Value: r.Name}}
}
