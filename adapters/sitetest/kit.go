// Package sitetest checks that an adapter keeps the contract of package
// adapters, and has a scheduler in memory for the tests of everything else.
package sitetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// Result is the verdict on one rule of the contract. Err is nil if it holds.
type Result struct {
	Rule string
	Err  error
}

// T is what Test needs of a *testing.T, which programs should not link.
type T interface {
	Helper()
	Context() context.Context
	Errorf(format string, args ...any)
}

// Test fails t for each rule that Check finds broken.
func Test(t T, site adapters.Site, user adapters.User) {
	t.Helper()
	for _, result := range Check(t.Context(), site, user) {
		if result.Err != nil {
			t.Errorf("%s: %v", result.Rule, result.Err)
		}
	}
}

// Check tries each rule that applies to the site. At a Scheduler it makes short
// reservations for user, a week or more from now, and releases them all, even
// if ctx ends.
func Check(ctx context.Context, site adapters.Site, user adapters.User) []Result {
	results := []Result{{"the survey shows capacity", checkCapacity(ctx, site)}}
	scheduler, foreign := site.(adapters.Scheduler)
	if !foreign || results[0].Err != nil {
		return results
	}
	for _, r := range rules {
		t := &trial{ctx: ctx, site: scheduler, user: user, from: time.Now().AddDate(0, 0, 7).Unix()}
		results = append(results, Result{r.name, errors.Join(r.check(t), t.cleanUp())})
	}
	return results
}

func checkCapacity(ctx context.Context, site adapters.Site) error {
	s, err := site.Survey(ctx)
	if err != nil {
		return err
	}
	if (s.Pool == nil) == (len(s.Nodes) == 0) {
		return errors.New("it must have either a pool or nodes")
	}
	seen := map[string]bool{}
	for _, n := range s.Nodes {
		if seen[n.Name] || n.Name == "" || n.Cores < 1 {
			return fmt.Errorf("the node %q has no name or cores, or is listed twice", n.Name)
		}
		seen[n.Name] = true
	}
	if len(adapters.NewView(s, adapters.Policy{}, nil, nil, 0).Free(adapters.Instant(adapters.Idle))) == 0 {
		return errors.New("it has nothing to book")
	}
	return nil
}

var rules = []struct {
	name  string
	check func(*trial) error
}{
	{"a reservation is granted and listed to the second", func(t *trial) error {
		r, err := t.reserveSmall()
		if err != nil {
			return err
		}
		return t.expectListed(r, 1)
	}},
	{"repeating a reservation books it once", func(t *trial) error {
		r, err := t.reserveSmall()
		if err == nil {
			err = t.reserve(r)
		}
		if err != nil {
			return err
		}
		return t.expectListed(r, 1)
	}},
	{"a released reservation is gone", func(t *trial) error {
		r, err := t.reserveSmall()
		if err == nil {
			err = t.site.Release(t.ctx, r.Key)
		}
		if err != nil {
			return err
		}
		return t.expectListed(r, 0)
	}},
	{"an amendment keeps the key, and a refused one changes nothing", func(t *trial) error {
		r, err := t.reserveSmall()
		if err != nil {
			return err
		}
		t.from = r.End + 3600
		all, err := t.plan(true)
		if err == nil {
			err = t.reserve(all)
		}
		if err != nil {
			return err
		}
		blocked := r
		blocked.End = all.End
		if _, err := t.site.Amend(t.ctx, blocked); !errors.Is(err, adapters.ErrBusy) {
			return errors.Join(errors.New("an extension over another reservation was not refused as busy"), err)
		}
		if err := t.expectListed(r, 1); err != nil {
			return err
		}
		r.Span, r.Hosts = slottable.Span{Start: all.End + t.gap, End: all.End + t.gap + 61}, all.Hosts[max(0, len(all.Hosts)-2):]
		r.Shared = false
		if _, err := t.site.Amend(t.ctx, r); err != nil {
			return err
		}
		return t.expectListed(r, 1)
	}},
	{"parts of a node fit side by side, and keep the whole from being booked", checkParts},
	{"releasing an unknown key succeeds", func(t *trial) error { return t.site.Release(t.ctx, newKey()) }},
	{"what is taken is refused or granted short", func(t *trial) error {
		all, err := t.plan(true)
		if err == nil {
			err = t.reserve(all)
		}
		if err != nil {
			return err
		}
		again := t.keyed(all.Claim)
		held, err := t.site.Reserve(t.ctx, again, t.user)
		switch {
		case errors.Is(err, adapters.ErrBusy):
			return t.expectListed(again, 0)
		case err != nil:
			return fmt.Errorf("the error does not wrap ErrBusy: %w", err)
		case held.Covers(again.Claim):
			return errors.New("the same resources were granted twice")
		}
		return nil
	}},
	{"of concurrent calls for the same resources one wins", func(t *trial) error {
		all, err := t.plan(true)
		if err != nil {
			return err
		}
		var group sync.WaitGroup
		answers := make([]error, 4)
		for i := range answers {
			r := t.keyed(all.Claim)
			group.Go(func() { answers[i] = t.reserve(r) })
		}
		group.Wait()
		switch refusals := slices.DeleteFunc(slices.Clone(answers), func(err error) bool { return err == nil }); {
		case len(refusals) == len(answers):
			return fmt.Errorf("none won: %w", refusals[0])
		case len(refusals) < len(answers)-1:
			return fmt.Errorf("%d won", len(answers)-len(refusals))
		}
		return nil
	}},
	{"a user's name stays text", func(t *trial) error {
		r, err := t.plan(false)
		if err != nil {
			return err
		}
		if _, err := t.site.Reserve(t.ctx, r, adapters.User{Name: t.user.Name + " Flags=MAINT"}); !errors.Is(err, adapters.ErrDenied) {
			return errors.Join(errors.New("a user who cannot exist was not denied"), err)
		}
		return t.expectListed(r, 0)
	}},
}

// checkParts passes at a site that reserves only whole nodes.
func checkParts(t *trial) error {
	first, err := t.reserveSmall()
	if err != nil || !first.Shared {
		return err
	}
	whole := t.keyed(adapters.Claim{Span: first.Span, Hosts: first.Hosts})
	if _, err := t.site.Reserve(t.ctx, whole, t.user); !errors.Is(err, adapters.ErrBusy) {
		return errors.Join(errors.New("the whole node was not refused as busy"), err)
	}
	if err := t.expectListed(whole, 0); err != nil {
		return err
	}
	second, err := t.plan(false)
	if err != nil {
		return err
	}
	if err := t.reserve(second); err != nil {
		return err
	}
	return errors.Join(t.expectListed(first, 1), t.expectListed(second, 1))
}

// trial is the state of one rule's check.
type trial struct {
	ctx  context.Context
	site adapters.Scheduler
	user adapters.User
	from int64
	gap  int64
	keys []string
}

func newKey() string { return adapters.KeyPrefix + strings.ToLower(rand.Text()[:8]) }

func (t *trial) keyed(c adapters.Claim) adapters.Reservation {
	t.keys = append(t.keys, newKey())
	return adapters.Reservation{Key: t.keys[len(t.keys)-1], Claim: c}
}

// plan finds room for one core, or for all of them. Its odd times catch a site
// that rounds to minutes.
func (t *trial) plan(everything bool) (adapters.Reservation, error) {
	const length = 7*60 + 13
	s, err := t.site.Survey(t.ctx)
	if err != nil {
		return adapters.Reservation{}, err
	}
	t.gap = s.Gap
	var taken []adapters.Claim
	for _, r := range s.Reservations {
		taken = append(taken, r.Claim)
	}
	view, d := adapters.NewView(s, adapters.Policy{}, taken, nil, time.Now().Unix()), &adapters.Demand{Cores: 1}
	if everything {
		// One claim may not have all of a site that has several partitions.
		all := view.Free(adapters.Instant(adapters.Idle))[api.Cores]
		d.Exclusive = true
		d.Cores = int64(sort.Search(int(all), func(n int) bool {
			return view.Admit(&adapters.Demand{Cores: int64(n) + 1, Exclusive: true}, length) != nil
		}))
	}
	start := view.Earliest(d, t.from/60*60+77, length)
	claim, ok := view.Pick(d, slottable.Span{Start: start, End: start + length})
	if !ok {
		return adapters.Reservation{}, errors.New("the site has no room for the test")
	}
	return t.keyed(claim), nil
}

func (t *trial) reserve(want adapters.Reservation) error {
	held, err := t.site.Reserve(t.ctx, want, t.user)
	if err == nil && (!held.Covers(want.Claim) || held.Key != want.Key || held.Name == "") {
		return fmt.Errorf("asked for %+v and got %+v", want, held)
	}
	return err
}

func (t *trial) reserveSmall() (adapters.Reservation, error) {
	r, err := t.plan(false)
	if err != nil {
		return r, err
	}
	return r, t.reserve(r)
}

func (t *trial) expectListed(want adapters.Reservation, times int) error {
	s, err := t.site.Survey(t.ctx)
	if err != nil {
		return err
	}
	found := slices.DeleteFunc(s.Reservations, func(r adapters.Reservation) bool { return r.Key != want.Key })
	if len(found) != times {
		return fmt.Errorf("the key is listed %d times, not %d", len(found), times)
	}
	if times > 0 && (!found[0].Covers(want.Claim) || found[0].Span != want.Span) {
		return fmt.Errorf("asked for %+v and the site lists %+v", want, found[0])
	}
	return nil
}

func (t *trial) cleanUp() error {
	var errs []error
	for _, key := range t.keys {
		errs = append(errs, t.site.Release(context.WithoutCancel(t.ctx), key))
	}
	return errors.Join(errs...)
}
