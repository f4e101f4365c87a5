package sitetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"parley.example/parley/adapters"
)

// broken is a Fake with one flaw.
type broken struct {
	*Fake
	flaw string
}

func (b broken) Survey(ctx context.Context) (*adapters.Survey, error) {
	s, err := b.Fake.Survey(ctx)
	if b.flaw == "lists a node twice" {
		s.Nodes = append(s.Nodes, s.Nodes[0])
	}
	return s, err
}

func (b broken) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	switch b.flaw {
	case "rounds to minutes":
		want.Start, want.End = want.Start/60*60, (want.End+59)/60*60
	case "splits a name at spaces":
		user.Name = strings.Fields(user.Name)[0]
	}
	again := slices.ContainsFunc(b.Book(), func(r adapters.Reservation) bool { return r.Key == want.Key })
	held, err := b.Fake.Reserve(ctx, want, user)
	switch busy := errors.Is(err, adapters.ErrBusy); {
	case b.flaw == "books a repeat again" && again, b.flaw == "overbooks" && busy:
		want.Name = want.Key
		b.Administer(func(s *adapters.Survey) { s.Reservations = append(s.Reservations, want) })
		return want, nil
	case b.flaw == "hides that it is busy" && busy:
		return held, errors.New("exit status 1")
	}
	return held, err
}

func (b broken) Amend(ctx context.Context, want adapters.Reservation) (adapters.Reservation, error) {
	held, err := b.Fake.Amend(ctx, want)
	if b.flaw == "loses what it cannot amend" && err != nil {
		err = errors.Join(err, b.Fake.Release(ctx, want.Key))
	}
	return held, err
}

func (b broken) Release(ctx context.Context, key string) error {
	switch known := slices.ContainsFunc(b.Book(), func(r adapters.Reservation) bool { return r.Key == key }); {
	case b.flaw == "releases nothing":
		return nil
	case b.flaw == "refuses an unknown key" && !known:
		return errors.New("no such reservation")
	}
	return b.Fake.Release(ctx, key)
}

func TestEachRuleFailsABrokenAdapter(t *testing.T) {
	flaws := map[string]string{
		"the survey shows capacity":                                              "lists a node twice",
		"a reservation is granted and listed to the second":                      "rounds to minutes",
		"repeating a reservation books it once":                                  "books a repeat again",
		"a released reservation is gone":                                         "releases nothing",
		"an amendment keeps the key, and a refused one changes nothing":          "loses what it cannot amend",
		"parts of a node fit side by side, and keep the whole from being booked": "overbooks",
		"releasing an unknown key succeeds":                                      "refuses an unknown key",
		"what is taken is refused or granted short":                              "hides that it is busy",
		"of concurrent calls for the same resources one wins":                    "overbooks",
		"a user's name stays text":                                               "splits a name at spaces",
	}
	user, sound := adapters.User{Name: "alice"}, broken{Fake: NewFake(4, 2).ShareNodes()}
	results := Check(t.Context(), sound, user)
	if len(results) != len(flaws) || len(sound.Book()) > 0 {
		t.Errorf("%d rules for %d flaws, leaving %v", len(results), len(flaws), sound.Book())
	}
	for i, result := range results {
		if result.Err != nil {
			t.Errorf("a sound adapter fails %q: %v", result.Rule, result.Err)
		}
		if flaw := flaws[result.Rule]; Check(t.Context(), broken{NewFake(4, 2).ShareNodes(), flaw}, user)[i].Err == nil {
			t.Errorf("an adapter that %s passes %q", flaw, result.Rule)
		}
	}
}
