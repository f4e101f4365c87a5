package negotiation_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/templates"
)

// hourly is a provider whose agreements complete after an hour.
type hourly struct{ negotiation.Provider }

func (hourly) Recover(context.Context, negotiation.Lifecycle) error { return nil }
func (hourly) Run(context.Context)                                  {}

func (hourly) Describe(*negotiation.Record) (api.Status, error) { return api.Status{}, nil }

func (h hourly) Prepare(_ context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
	r.Record.State, r.Record.Due = api.Observed, r.Record.Created+3600
	return negotiation.ChangeOf(r.Record), api.Status{}, nil
}

func (hourly) Advance(_ context.Context, r *negotiation.Record) (*negotiation.Change, error) {
	r.State = api.Complete
	return negotiation.ChangeOf(r), nil
}

var alice = negotiation.Client{Name: "alice"}

type fixture struct {
	*negotiation.Service
	t     *testing.T
	store store.Store
}

func open(t *testing.T) fixture {
	t.Helper()
	s, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	catalog, err := templates.OpenCatalog(s)
	if err != nil {
		t.Fatal(err)
	}
	var ids atomic.Int64
	service, err := negotiation.Open(t.Context(), negotiation.Config{
		Store: s, Templates: catalog, Now: time.Now, Log: slog.New(slog.DiscardHandler),
		Providers: map[string]negotiation.Provider{agreement.DefaultTemplate: hourly{}},
		Settle: func(_ *negotiation.Record, a *api.Assessment) *negotiation.Change {
			c := &negotiation.Change{}
			c.Writes.Put("paid", a.ID, []byte(a.Payer+" "+a.Owed()))
			return c
		},
		NewID: func() string { return fmt.Sprintf("%06d", ids.Add(1)) },
	})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { service.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		_ = s.Close()
	})
	return fixture{service, t, s}
}

func (f fixture) create() string {
	offer, _ := agreement.NewDraft("", agreement.DefaultTemplate).Offer()
	a, err := f.Create(f.t.Context(), alice, negotiation.Creation{Offer: offer})
	if err != nil {
		f.t.Error(err)
	}
	return a.Status.ID
}

func (f fixture) record(id string) *negotiation.Record {
	f.t.Helper()
	r, err := negotiation.ReadRecord(f.store, id)
	if err != nil {
		f.t.Fatal(err)
	}
	return r
}

func TestAChangeLandsWholeOrNotAtAll(t *testing.T) {
	f := open(t)
	a, b := f.create(), f.create()
	fresh, stale := f.record(a), f.record(b)
	if err := f.Apply(t.Context(), negotiation.ChangeOf(f.record(b))); err != nil {
		t.Fatal(err)
	}
	fresh.State = api.Complete
	change, undone := negotiation.ChangeOf(fresh, stale), false
	change.Undo = func(context.Context) { undone = true }
	change.After = func(context.Context) { t.Error("a refused change ran its After") }
	if err := f.Apply(t.Context(), change); !errors.Is(err, negotiation.ErrStale) || !undone || f.record(a).State != api.Observed {
		t.Errorf("got %v, undone: %v, leaving %s", err, undone, f.record(a).State)
	}

	rejected := f.record(a)
	rejected.State = api.Rejected
	if err := f.Apply(t.Context(), negotiation.ChangeOf(rejected)); err == nil {
		t.Error("an observed agreement was rejected")
	}
}

func TestConcurrentUpdatesAllLand(t *testing.T) {
	f := open(t)
	id := f.create()
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() {
			if err := f.Update(t.Context(), id, func(r *negotiation.Record) (*negotiation.Change, error) {
				r.Due++
				return negotiation.ChangeOf(r), nil
			}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if r := f.record(id); r.Due != r.Created+3620 {
		t.Errorf("%d of 20 updates landed", r.Due-r.Created-3600)
	}
}

func TestEveryAgreementIsAdvancedOnTimeAndListedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 700
		f := open(t)
		var group sync.WaitGroup
		for range n {
			group.Go(func() { f.create() })
		}
		group.Wait()
		for _, want := range []api.State{api.Observed, api.Complete} {
			time.Sleep(map[api.State]time.Duration{api.Observed: time.Hour - time.Second, api.Complete: time.Second}[want])
			synctest.Wait()
			seen := map[string]bool{}
			for query, more := (negotiation.Query{}), true; more; {
				page, follows, err := f.List(alice, query)
				for _, s := range page {
					if seen[s.ID] || s.State != want || err != nil {
						t.Fatalf("%s is %s, or listed twice: %v", s.ID, s.State, err)
					}
					seen[s.ID], query.After = true, s.ID
				}
				more = follows
			}
			if len(seen) != n {
				t.Fatalf("%d are listed", len(seen))
			}
		}
	})
}
