package system

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/app"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/store"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/sites"
)

// The store still takes writes here, as if the lease ended just after each.
func TestNoSchedulerIsChangedWithoutTheLease(t *testing.T) {
	t.Parallel()
	records, err := store.OpenBolt(filepath.Join(t.TempDir(), "parley.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	var deposed atomic.Bool
	site := sitetest.NewFake(4, 1)
	in, err := app.Start(t.Context(), app.Parts{
		Store: records, Reconcile: time.Hour, Grace: time.Hour, Now: time.Now, Log: slog.New(slog.DiscardHandler),
		Sites:     []sites.Spec{{Name: "a", Adapter: site, Speed: 1, Users: map[string]adapters.User{"alice": {Name: "alice"}}}},
		Bandwidth: func(_, _ string) float64 { return 1 },
		Lease: func() error {
			if deposed.Load() {
				return store.ErrDeposed
			}
			return nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer in.Stop()
	web := httptest.NewServer(in)
	defer web.Close()
	s := &service{t: t, url: web.URL, token: identity.NewToken()}
	err = in.Tokens.Add(s.token, identity.Grant{Subject: "alice", Role: identity.Client})
	booked := output[api.Status](s, "book", "--for=1h")
	atSite := func() []adapters.Reservation {
		survey, surveyErr := site.Survey(t.Context())
		if err := errors.Join(err, surveyErr); err != nil {
			t.Fatal(err)
		}
		return survey.Reservations
	}

	deposed.Store(true)
	status, _ := s.call("POST", "/v1/agreements?for=1h", "")
	expect(t, "a booking succeeds", status == http.StatusCreated, false)
	s.expectOutput(1, "site a", "extend", booked.ID, "1h")
	s.status("cancel", booked.ID)
	if all := atSite(); len(all) != 1 || all[0].End != booked.End.Unix() {
		t.Errorf("the site has %+v", all)
	}
	deposed.Store(false)
	testenv.Eventually(t, "reconciliation has released it", func() bool { return len(atSite()) == 0 })
}
