package sites_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/builtin"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

const (
	now  = 1_900_000_000
	hour = 3600
)

// owners applies changes to a store in memory, and has no agreements.
type owners struct{ store.Store }

func (o owners) Apply(ctx context.Context, change *negotiation.Change) error {
	if err := o.Submit(&change.Writes)(); err != nil {
		return err
	}
	if change.After != nil {
		change.After(ctx)
	}
	return nil
}

func (owners) Notify(string) {}

func (owners) LeaseEnded(*negotiation.Change, *sites.Reservation) {}

func (owners) Mend(context.Context, string, func(bool) (*sites.Finding, error)) error { return nil }

func (owners) Attend(context.Context, *sites.Site) {}

func (owners) SiteGone(context.Context, string) error { return nil }

// world has the built-in sites a and b, of two cores each, and the foreign site f, of two nodes.
type world struct {
	*sites.Directory
	owners
	t    *testing.T
	fake *sitetest.Fake
}

func newWorld(t *testing.T, policyOfB adapters.Policy) *world {
	t.Helper()
	writer, err := (&store.Memory{}).Open()
	pool, poolErr := builtin.New(adapters.Pool{Nodes: 2, CoresPerNode: 1})
	if err := errors.Join(err, poolErr); err != nil {
		t.Fatal(err)
	}
	w := &world{t: t, owners: owners{writer}, fake: sitetest.NewFake(2, 1)}
	w.Directory = sites.New(sites.Config{
		Store: writer,
		Sites: []sites.Spec{
			{Name: "a", Adapter: pool, Speed: 1, Clients: []string{"alice"}},
			{Name: "b", Adapter: pool, Speed: 1, Policy: policyOfB},
			{Name: "f", Adapter: w.fake, Speed: 1, Users: map[string]adapters.User{"alice": {Name: "alice"}}},
		},
		Reconcile: time.Hour,
		Now:       func() time.Time { return time.Unix(now, 0) },
		Log:       slog.New(slog.DiscardHandler),
	})
	if err := w.Recover(t.Context(), w.owners); err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { w.Run(t.Context()) })
	t.Cleanup(running.Wait)
	w.Freshen(t.Context(), func(*sites.Site) bool { return true }).Await(t.Context())
	return w
}

// reservation returns alice's for some cores during some hours from now. At f it has as many nodes.
func reservation(site, key string, cores, from, to int64) *sites.Reservation {
	r := &sites.Reservation{Key: key, Site: site, Owner: key, Client: "alice", State: sites.Held}
	r.Claim = adapters.Claim{Span: slottable.Span{Start: now + from*hour, End: now + to*hour}, Cores: cores}
	if site == "f" {
		r.Key = adapters.KeyPrefix + key
		r.State = sites.Intended
		r.User = adapters.User{Name: "alice"}
		r.Hosts = []string{"n1", "n2"}[:cores]
	}
	return r
}

func made(all ...*sites.Reservation) sites.Changes { return sites.Changes{Made: all} }

func hold(r *sites.Reservation) *sites.Reservation {
	r.HeldUntil = now + 60
	return r
}

// book claims, holds and commits changes.
func (w *world) book(changes sites.Changes) error {
	ctx := w.t.Context()
	transaction, err := w.Claim("alice", changes, nil)
	if err != nil {
		return err
	}
	refusals, err := transaction.Hold(ctx)
	if err != nil {
		return err
	}
	if len(refusals) > 0 {
		return errors.Join(refusals[0].Err, transaction.Abort(ctx))
	}
	return w.Apply(ctx, transaction.Commit())
}

// free returns the cores that a, b and f have free in the first hour.
func (w *world) free() [3]int64 {
	var free [3]int64
	for i, site := range w.All() {
		free[i] = site.View().Free(slottable.Span{Start: now, End: now + hour})[api.Cores]
	}
	return free
}

func TestClaim(t *testing.T) {
	first := func() *sites.Reservation { return reservation("b", "first", 1, 0, 1) }
	amended := func(cores, to int64) sites.Changes {
		r := first()
		r.Pending = &reservation("b", "", cores, 0, to).Claim
		return sites.Changes{Amended: []*sites.Reservation{r}}
	}
	for name, c := range map[string]struct {
		policy  adapters.Policy
		changes sites.Changes
		refusal string
		free    [3]int64
	}{
		"the last core":             {changes: made(reservation("b", "x", 1, 0, 1)), free: [3]int64{2, 0, 2}},
		"one core too many":         {changes: made(reservation("b", "x", 2, 0, 1)), refusal: sites.ErrStale.Error(), free: [3]int64{2, 1, 2}},
		"back to back":              {changes: made(reservation("b", "x", 2, 1, 2)), free: [3]int64{2, 1, 2}},
		"two that fit only alone":   {changes: made(reservation("b", "x", 1, 0, 1), reservation("b", "y", 1, 0, 1)), refusal: sites.ErrStale.Error(), free: [3]int64{2, 1, 2}},
		"all sites":                 {changes: made(reservation("a", "x", 1, 0, 1), reservation("f", "y", 2, 0, 1), reservation("b", "z", 1, 0, 1)), free: [3]int64{1, 0, 0}},
		"or none":                   {changes: made(reservation("a", "x", 1, 0, 1), reservation("f", "y", 2, 0, 1), reservation("b", "z", 2, 0, 1)), refusal: sites.ErrStale.Error(), free: [3]int64{2, 1, 2}},
		"growing into its own room": {changes: amended(2, 1), free: [3]int64{2, 0, 2}},
		"the room of one dropped":   {changes: sites.Changes{Made: []*sites.Reservation{reservation("b", "x", 2, 0, 1)}, Dropped: []*sites.Reservation{first()}}, free: [3]int64{2, 0, 2}},
		"the whole quota":           {policy: adapters.Policy{CoreHoursPerWeek: 3}, changes: made(reservation("b", "x", 1, 0, 2)), free: [3]int64{2, 0, 2}},
		"past the quota":            {policy: adapters.Policy{CoreHoursPerWeek: 3}, changes: made(reservation("b", "x", 1, 0, 3)), refusal: "core_hours_per_week", free: [3]int64{2, 1, 2}},
		"a change counts once":      {policy: adapters.Policy{CoreHoursPerWeek: 3}, changes: amended(1, 3), free: [3]int64{2, 1, 2}},
		"a change past the quota":   {policy: adapters.Policy{CoreHoursPerWeek: 3}, changes: amended(2, 2), refusal: "core_hours_per_week", free: [3]int64{2, 1, 2}},
		"the last hold":             {policy: adapters.Policy{MaxOpenHolds: 1}, changes: made(hold(reservation("b", "x", 1, 0, 1))), free: [3]int64{2, 0, 2}},
		"one hold too many":         {policy: adapters.Policy{MaxOpenHolds: 1}, changes: made(hold(reservation("b", "x", 1, 0, 1)), hold(reservation("b", "y", 1, 1, 2))), refusal: "max_open_holds", free: [3]int64{2, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.policy)
			if err := w.book(made(first())); err != nil {
				t.Fatal(err)
			}
			err := w.book(c.changes)
			if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("got %v, want %q", err, c.refusal)
			}
			if free := w.free(); free != c.free {
				t.Errorf("%v are free, want %v", free, c.free)
			}
		})
	}
}

func TestARefusalByOneSiteLeavesNothingHeld(t *testing.T) {
	w := newWorld(t, adapters.Policy{})
	// The site takes a node after its last survey.
	w.fake.Administer(func(s *adapters.Survey) {
		s.Reservations = append(s.Reservations, adapters.Reservation{Name: "theirs", Claim: reservation("f", "", 1, 5, 6).Claim})
	})
	err := w.book(made(reservation("a", "x", 1, 0, 1), reservation("f", "granted", 2, 0, 1), reservation("f", "refused", 1, 5, 6)))
	if !errors.Is(err, adapters.ErrBusy) {
		t.Fatalf("got %v", err)
	}
	if free, book := w.free(), w.fake.Book(); free != [3]int64{2, 2, 2} || len(book) != 1 {
		t.Errorf("%v are free, and the site has %v", free, book)
	}
	// The keys stay as tombstones, since a call for one of them may still land.
	if r := w.Find("f").Reservation(adapters.KeyPrefix + "granted"); r == nil || r.State != sites.Released {
		t.Errorf("the record is %+v", r)
	}
}

func TestSnapshots(t *testing.T) {
	w := newWorld(t, adapters.Policy{MinNotice: hour})
	if err := w.Find("b").SetPaused(t.Context(), true); err != nil {
		t.Fatal(err)
	}
	for client, want := range map[string][]agreement.Code{
		"alice": {"", agreement.Unavailable, ""},
		"bob":   {agreement.Forbidden, agreement.Unavailable, agreement.Forbidden},
	} {
		for i, snapshot := range w.Snapshots(sites.Query{Client: client}) {
			if got := agreement.CodeOf(snapshot.Closed); got != want[i] {
				t.Errorf("%s is closed to %s with %q", snapshot.Name, client, got)
			}
		}
	}

	all := w.Snapshots(sites.Query{Client: "alice"})
	if start := all[1].View.Earliest(&adapters.Demand{Cores: 1}, now, 60); start != now+hour {
		t.Errorf("the policy's notice allows a start after %d s", start-now)
	}
	all[0].View.Occupy(reservation("a", "", 2, 0, 1).Claim)
	if free := w.free(); free[0] != 2 {
		t.Error("a change to a snapshot has reached its site")
	}
}

func TestOpeningsAreMergedAndNeverDropped(t *testing.T) {
	w := newWorld(t, adapters.Policy{})
	var all []*sites.Reservation
	for i := range int64(30) {
		all = append(all, reservation("a", fmt.Sprint(i), 1, 2*(i*7%30), 2*(i*7%30)+1))
	}
	if err := errors.Join(w.book(made(all...)), w.Apply(t.Context(), w.Drop(all))); err != nil {
		t.Fatal(err)
	}
	openings := w.Find("a").Openings.Take()
	for _, r := range all {
		if !slices.ContainsFunc(openings, func(o slottable.Span) bool { return o.Start <= r.Start && r.End <= o.End }) {
			t.Errorf("%v is in none of %v", r.Span, openings)
		}
	}
	if len(openings) > 8 {
		t.Errorf("there are %d openings", len(openings))
	}
}
