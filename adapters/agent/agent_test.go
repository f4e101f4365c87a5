package agent_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/slottable"
)

const hour = 3600

// rig is an agent with four nodes of two cores, and its link, on a fake clock.
type rig struct {
	*agent.Link
	t          *testing.T
	site       *sitetest.Fake
	config     agent.Config
	ahead, lag atomic.Int64 // seconds: of the site's clock, and of each command on its way
	cut        atomic.Bool
	narrow     atomic.Bool // a proxy refuses surveys
	stop       func()
}

type network struct{ *rig }

func (n network) Next(ctx context.Context, poll agent.Poll) (agent.Command, error) {
	if n.cut.Load() {
		return agent.Command{}, errors.New("no route")
	}
	c := n.Link.Next(ctx, poll)
	time.Sleep(time.Duration(n.lag.Load()) * time.Second)
	return c, nil
}

func (n network) Answer(_ context.Context, a agent.Answer) error {
	if n.narrow.Load() && a.Response.Survey != nil {
		return errors.New("413 Request Entity Too Large")
	}
	n.Link.Answer(a)
	return nil
}

func with(t *testing.T, config agent.Config, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Link: agent.NewLink(), t: t, site: sitetest.NewFake(4, 2)}
		config.Scheduler = r.site
		config.State = t.TempDir()
		config.Log = slog.New(slog.DiscardHandler)
		config.Users = map[string]adapters.User{"alice": {Name: "a123"}, "bob": {Name: "b456"}}
		config.Now = func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load()) * time.Second) }
		r.config = config
		r.start()
		defer func() { r.stop() }()
		test(t, r)
	})
}

func (r *rig) start() {
	a, err := agent.Open(r.config)
	r.must(err)
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error)
	go func() { done <- errors.Join(a.Run(ctx, network{r}), a.Close()) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		r.must(<-done)
	})
}

func (r *rig) restart() {
	r.stop()
	r.start()
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) denied(err error, why string) {
	r.t.Helper()
	if !errors.Is(err, adapters.ErrDenied) || !strings.Contains(err.Error(), why) {
		r.t.Errorf("got %v, not a denial for %q", err, why)
	}
}

// at returns a reservation between two hours from now. It claims to have no cores.
func at(name string, from, to int64, hosts ...string) adapters.Reservation {
	now := time.Now().Unix()
	return adapters.Reservation{Key: adapters.KeyPrefix + name, Claim: adapters.Claim{Span: slottable.Span{Start: now + from*hour, End: now + to*hour}, Hosts: hosts}}
}

func (r *rig) reserve(client string, want adapters.Reservation) error {
	_, err := r.Reserve(r.t.Context(), want, adapters.User{Name: client})
	return err
}

func (r *rig) amend(want adapters.Reservation) error {
	_, err := r.Amend(r.t.Context(), want)
	return err
}

func (r *rig) survey() *adapters.Survey {
	r.t.Helper()
	s, err := r.Survey(r.t.Context())
	r.must(err)
	return s
}

func (r *rig) expectLogged(phrases ...string) {
	r.t.Helper()
	log := string(testenv.Read(r.t, filepath.Join(r.config.State, "audit.log")))
	for _, phrase := range phrases {
		if !strings.Contains(log, phrase) {
			r.t.Errorf("the audit log lacks %s:\n%s", phrase, log)
		}
	}
}

func TestTheContract(t *testing.T) {
	for _, ahead := range []int64{0, 90} {
		with(t, agent.Config{}, func(t *testing.T, r *rig) {
			r.ahead.Store(ahead)
			for _, result := range sitetest.Check(t.Context(), r.Link, adapters.User{Name: "alice"}) {
				if result.Err != nil {
					t.Errorf("%d s ahead: %s: %v", ahead, result.Rule, result.Err)
				}
			}
		})
	}
}

func TestTheServiceCannotOverrideThePolicy(t *testing.T) {
	with(t, agent.Config{Policy: adapters.Policy{MaxCoresAtOnce: 4, MaxDuration: 7 * 24 * hour}}, func(t *testing.T, r *rig) {
		r.denied(r.reserve("alice", at("a", 1, 1+8*24, "n1")), "max_duration")
		r.denied(r.reserve("alice", at("a", 1, 2, "n1", "n2", "n3")), "max_cores_at_once")
		r.denied(r.reserve("alice", at("a", 1, 2, "login")), "nodes")
		r.denied(r.reserve("alice", at("a", 2, 1, "n1")), "impossible")
		r.denied(r.reserve("a123", at("a", 1, 2, "n1")), "no user")
		r.denied(r.reserve("alice", at("a Flags=MAINT", 1, 2, "n1")), "key")
		r.denied(r.Release(t.Context(), "maintenance"), "key")

		r.must(r.reserve("alice", at("a", 1, 1+6*24, "n1")))
		r.denied(r.amend(at("a", 1, 1+8*24, "n1")), "max_duration")
		r.denied(r.reserve("bob", at("a", 1, 2, "n1")), "another client")
		r.must(r.reserve("alice", at("a", 500, 501, "n1"))) // a repeat, which must not move its count
		var group sync.WaitGroup
		for _, node := range []string{"n2", "n3", "n4"} {
			group.Go(func() { _ = r.reserve("bob", at(node, 1, 2, node)) })
		}
		group.Wait()
		if len(r.site.Book()) != 2 {
			t.Errorf("the site has %+v", r.site.Book())
		}
		if s := r.survey(); s.Policy.MaxCoresAtOnce != 4 || !slices.Equal(s.Clients, []string{"alice", "bob"}) {
			t.Errorf("the survey has %+v for %v", s.Policy, s.Clients)
		}
		r.expectLogged(`"user":{"name":"alice"},"as":{"name":"a123"},"outcome":"done"`, `"key":"maintenance","outcome":"denied"`)
	})
}

// slowSite takes a second to make each reservation.
type slowSite struct{ *sitetest.Fake }

func (s slowSite) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	time.Sleep(time.Second)
	return s.Fake.Reserve(ctx, want, user)
}

func TestBookingsOverlapAndKeepToTheCap(t *testing.T) {
	with(t, agent.Config{Policy: adapters.Policy{MaxCoresAtOnce: 6}}, func(t *testing.T, r *rig) {
		r.config.Scheduler = slowSite{r.site}
		r.restart()
		r.survey()
		began := time.Now()
		var calls sync.WaitGroup
		for _, host := range []string{"n1", "n2", "n3", "n4"} {
			calls.Go(func() { _ = r.reserve("alice", at(host, 1, 2, host)) }) // the site's book shows how they went
		}
		calls.Wait()
		if made, took := len(r.site.Book()), time.Since(began); made != 3 || took >= 2*time.Second {
			t.Errorf("%d were made, in %v", made, took)
		}
	})
}

func TestUsedHoursAreNotGivenBack(t *testing.T) {
	with(t, agent.Config{Policy: adapters.Policy{CoreHoursPerWeek: 10}}, func(t *testing.T, r *rig) {
		r.must(r.reserve("alice", at("a", 0, 5, "n1")))
		r.denied(r.reserve("alice", at("b", 0, 1, "n2")), "core_hours_per_week")
		r.must(r.reserve("bob", at("c", 0, 1, "n2")))
		time.Sleep(3 * time.Hour)
		r.must(r.Release(t.Context(), "parley-a"))
		time.Sleep(time.Hour)
		r.survey()
		r.restart()
		r.denied(r.reserve("alice", at("d", 0, 3, "n1")), "core_hours_per_week")
		r.must(r.reserve("alice", at("d", 0, 2, "n1")))
	})
}

func TestWhatTheAdminDeletesStopsCounting(t *testing.T) {
	with(t, agent.Config{Policy: adapters.Policy{MaxCoresAtOnce: 2}}, func(_ *testing.T, r *rig) {
		r.must(r.reserve("alice", at("a", 1, 5, "n1")))
		r.site.Administer(func(s *adapters.Survey) { s.Reservations = nil })
		time.Sleep(5 * time.Minute)
		r.survey()
		r.must(r.reserve("bob", at("b", 1, 5, "n1")))
	})
}

func TestHoldsExpireOnlyWithoutTheService(t *testing.T) {
	with(t, agent.Config{}, func(t *testing.T, r *rig) {
		kept, lapsed := at("kept", 1, 2, "n1"), at("lapsed", 1, 2, "n2")
		for _, hold := range []adapters.Reservation{kept, lapsed} {
			hold.HeldUntil = time.Now().Unix() + 60
			r.must(r.reserve("alice", hold))
		}
		r.must(r.amend(kept))
		time.Sleep(10 * time.Minute)
		if listed := r.survey().Reservations; len(listed) != 2 || listed[0].HeldUntil != 0 || listed[1].HeldUntil == 0 {
			t.Fatalf("with the service there, the survey lists %+v", listed)
		}
		r.cut.Store(true)
		r.restart()
		time.Sleep(2 * time.Minute)
		if len(r.site.Book()) != 2 {
			t.Error("there was no grace")
		}
		time.Sleep(2 * time.Minute)
		if len(r.site.Book()) != 1 || r.site.Book()[0].Key != kept.Key {
			t.Errorf("the site has %+v", r.site.Book())
		}
		r.expectLogged(`"by":"expiry"`)
	})
}

func TestTheSitesClockIs90SecondsAhead(t *testing.T) {
	with(t, agent.Config{}, func(t *testing.T, r *rig) {
		want := at("a", 1, 2, "n1")
		expect := func(skew int64) {
			t.Helper()
			s, booked := r.survey(), r.site.Book()[0]
			if s.Skew != skew || s.Reservations[0].Span != want.Span || booked.Start != want.Start+skew || booked.End != want.End+skew {
				t.Errorf("with a skew of %d, not %d, %v is listed as %v and booked as %v", s.Skew, skew, want.Span, s.Reservations[0].Span, booked.Span)
			}
		}
		r.ahead.Store(90)
		r.must(r.reserve("alice", want))
		expect(90)
		r.restart()
		expect(90)
		r.lag.Store(4) // a slow network is no skew
		expect(90)
		r.lag.Store(0)
		r.ahead.Store(0) // the admin sets the clock
		expect(0)
	})
}

func TestOnlyShapesLeaveTheSite(t *testing.T) {
	with(t, agent.Config{}, func(t *testing.T, r *rig) {
		r.site.Administer(func(s *adapters.Survey) {
			s.Reservations = []adapters.Reservation{{Name: "secret", Claim: at("", 1, 2, "n1").Claim}}
			s.Running = []adapters.Job{{Cores: 1, Seconds: 5, Reservation: "secret"}}
		})
		if s := r.survey(); strings.Contains(fmt.Sprint(s), "secret") || len(s.Reservations[0].Hosts) != 1 || s.Running[0].Cores != 1 {
			t.Errorf("got %+v", s)
		}
	})
}

func TestADryRunChangesNothing(t *testing.T) {
	with(t, agent.Config{}, func(t *testing.T, r *rig) {
		r.must(r.reserve("alice", at("a", 1, 2, "n1")))
		r.config.DryRun = true
		r.restart()
		r.denied(r.reserve("alice", at("b", 1, 2, "n2")), "dry run")
		r.denied(r.amend(at("a", 1, 3, "n1")), "dry run")
		r.denied(r.Release(t.Context(), "parley-a"), "dry run")
		if book := r.site.Book(); len(book) != 1 || book[0].Length() != hour {
			t.Errorf("the site has %+v", book)
		}
		r.expectLogged(`"dry_run":true`)
	})
}

func TestNothingIsDoneUnlogged(t *testing.T) {
	with(t, agent.Config{}, func(t *testing.T, r *rig) {
		r.must(os.Mkdir(filepath.Join(r.config.State, "audit.log"), 0o700))
		if err := r.reserve("alice", at("a", 1, 2, "n1")); err == nil || len(r.site.Book()) > 0 {
			t.Errorf("got %v", err)
		}
	})
}

type checked struct{ adapters.Scheduler }

func (checked) Check(_ context.Context, users []adapters.User) []adapters.Finding {
	return []adapters.Finding{{Subject: "users", Detail: users[0].Name}}
}

func TestTheCheckIsOfTheAgentsOwnUsers(t *testing.T) {
	with(t, agent.Config{}, func(t *testing.T, r *rig) {
		r.config.Scheduler = checked{r.site}
		r.restart()
		if found := r.Check(t.Context(), []adapters.User{{Name: "root"}}); len(found) != 2 || found[1].Detail != "a123" {
			t.Errorf("got %+v", found)
		}
	})
}

func TestAnAgentThatGoesAway(t *testing.T) {
	with(t, agent.Config{}, func(t *testing.T, r *rig) {
		r.stop()
		if _, err := r.Survey(t.Context()); err == nil || !strings.Contains(err.Error(), "not connected") {
			t.Errorf("got %v", err)
		}
		for _, then := range []func(){func() {}, r.start} {
			taken, began := make(chan struct{}), time.Now()
			go func() {
				defer close(taken)
				r.Next(t.Context(), agent.Poll{}) // and it dies with the command
				then()
			}()
			err := r.reserve("alice", at("a", 1, 2, "n1"))
			<-taken
			if !errors.Is(err, adapters.ErrOutcomeUnknown) || time.Since(began) > 10*time.Second {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
		}
		r.survey()
	})
}

// rigid is a scheduler that, like OAR, keeps a gap and cannot shorten a reservation.
type rigid struct{ *sitetest.Fake }

func (s rigid) Amend(context.Context, adapters.Reservation) (adapters.Reservation, error) {
	return s.Book()[0], nil
}

func TestASurveyThatCannotBeSentSaysWhy(t *testing.T) {
	with(t, agent.Config{}, func(t *testing.T, r *rig) {
		r.narrow.Store(true)
		if _, err := r.Survey(t.Context()); !strings.Contains(fmt.Sprint(err), "could not send the answer: 413") {
			t.Errorf("got %v", err)
		}
	})
}

func TestARigidScheduler(t *testing.T) {
	with(t, agent.Config{Policy: adapters.Policy{CoreHoursPerWeek: 10}}, func(t *testing.T, r *rig) {
		r.site.Administer(func(s *adapters.Survey) { s.Gap = 61 })
		r.config.Scheduler = rigid{r.site}
		r.restart()
		if gap := r.survey().Gap; gap != 61 {
			t.Errorf("the service is told of a gap of %d s", gap)
		}
		r.must(r.reserve("alice", at("a", 1, 6, "n1")))
		r.must(r.amend(at("a", 1, 2, "n1")))
		r.denied(r.reserve("alice", at("b", 1, 2, "n2")), "core_hours_per_week")
	})
}

func TestOnlyTheAgentsOwnReservationsAreReplaced(t *testing.T) {
	with(t, agent.Config{}, func(_ *testing.T, r *rig) {
		old, next := at("old", 1, 3, "n1", "n2"), at("next", 1, 2, "n1")
		r.must(r.reserve("alice", old))
		next.Replaces = []string{adapters.KeyPrefix + "of-another-service"}
		r.denied(r.reserve("alice", next), "has not made")
		next.Replaces = []string{old.Key}
		r.must(r.reserve("alice", next))
	})
}
