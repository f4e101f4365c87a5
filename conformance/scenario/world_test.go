package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/app"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/store"
	"parley.example/parley/market"
	"parley.example/parley/metasched"
)

var (
	epoch   = time.Date(2031, 3, 3, 9, 0, 0, 0, time.UTC)
	clients = []string{"alice", "bob", "admin"}
)

// world is a service and its sites. It must live in a synctest bubble.
type world struct {
	t         *testing.T
	path      string // of the store
	sites     []metasched.Site
	batch     map[string]*batchSite
	life      *life // nil while the service is down
	names     names
	backup    []byte
	retention app.Retention
	inbox     inbox
	log       strings.Builder
	pending   sync.WaitGroup // site calls that land late
}

func newWorld(t *testing.T) *world {
	t.Helper()
	time.Sleep(time.Until(epoch))
	w := &world{t: t, path: filepath.Join(t.TempDir(), "db"), batch: map[string]*batchSite{}}
	t.Cleanup(func() {
		w.kill()
		w.pending.Wait()
	})
	return w
}

// life is one run of the service. Once it is dead, nothing that it does
// reaches the store or a site, as after kill -9.
type life struct {
	*app.Instance
	store.Store
	dead atomic.Bool
	// fuse, if positive, counts down at each step with an effect, and kills at zero.
	fuse atomic.Int64
}

var errKilled = fmt.Errorf("%w: the service was killed", store.ErrFailed)

// step reports whether the service lives to take the next step.
func (l *life) step() bool {
	if l.fuse.Add(-1) == 0 {
		l.dead.Store(true)
	}
	return !l.dead.Load()
}

func (l *life) Submit(b *store.Batch) store.Receipt {
	if !l.step() {
		return func() error { return errKilled }
	}
	receipt := l.Store.Submit(b)
	return func() error {
		if err := receipt(); err != nil || l.step() {
			return err
		}
		return errKilled
	}
}

func (w *world) start() {
	w.t.Helper()
	opened, err := store.OpenBolt(w.path)
	if err != nil {
		w.t.Fatal(err)
	}
	l := &life{Store: opened}
	sites := make([]metasched.Site, len(w.sites))
	for i, s := range w.sites {
		if sites[i] = s; w.batch[s.Name] != nil {
			sites[i].Adapter = link{w.batch[s.Name], l, w}
		}
	}
	l.Instance, err = app.Start(w.t.Context(), app.Parts{
		Store: l, Sites: sites, Reconcile: 30 * time.Second, Penalties: metasched.Penalties{Operator: "admin", Currency: "EUR"}, Grace: time.Minute, Now: time.Now, Log: slog.New(slog.NewTextHandler(&w.log, nil)),
		Allowed: must(egress.NewList([]string{"http://client.example/"}))(w.t), Transport: &w.inbox,
		Bandwidth: func(_, _ string) float64 { return 100e6 }, Retention: w.retention,
	})
	if err != nil {
		w.t.Fatal(err)
	}
	for _, name := range clients {
		role := identity.Client
		if name == "admin" {
			role = identity.Admin
		}
		if err := l.Tokens.Add(name, identity.Grant{Subject: name, Role: role}); err != nil {
			w.t.Fatal(err)
		}
	}
	w.life = l
	synctest.Wait()
}

func (w *world) kill() {
	if l := w.life; l != nil {
		l.dead.Store(true)
		l.Stop()
		if err := l.Close(); err != nil {
			w.t.Error(err)
		}
		w.life = nil
	}
}

// send makes a request for JSON. A header is "Name:value".
func (w *world) send(client, method, target, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(w.t.Context(), method, target, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+client)
	request.Header.Set("Accept", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Set(name, value)
	}
	response := httptest.NewRecorder()
	w.life.ServeHTTP(response, request)
	return response
}

// audit checks the invariants, once everything has come to rest.
func (w *world) audit() error {
	synctest.Wait()
	if w.life == nil {
		return nil
	}
	return errors.Join(metasched.Audit(w.t.Context(), w.life.Store, w.sites, time.Now().Unix()), market.Audit(w.life.Store))
}

// batchSite is a foreign site, and the faults that are waiting for calls to it.
type batchSite struct {
	*sitetest.Fake
	mu     sync.Mutex
	faults map[string]string // by call: survey, reserve or amend
	once   bool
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

const siteTimeout = 30 * time.Second

func hang(ctx context.Context) error {
	select {
	case <-time.After(siteTimeout):
	case <-ctx.Done():
	}
	return fmt.Errorf("no answer: %w", adapters.ErrOutcomeUnknown)
}

func (l link) Survey(ctx context.Context) (*adapters.Survey, error) {
	if l.fault("survey") == "hang" {
		return nil, hang(ctx)
	}
	return l.Fake.Survey(ctx)
}

func (l link) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (held adapters.Reservation, err error) {
	switch l.fault("reserve") {
	case "busy":
		return held, adapters.ErrBusy
	case "deny":
		return held, adapters.ErrDenied
	case "short":
		want.Hosts = want.Hosts[1:]
	case "late":
		l.world.pending.Go(func() {
			time.Sleep(siteTimeout + 65*time.Second)
			_, _ = l.Fake.Reserve(context.WithoutCancel(ctx), want, user)
		})
		return held, hang(ctx)
	case "slow":
		time.Sleep(10 * time.Second)
	case "kill":
		time.Sleep(time.Second) // so that the other sites have answered
		l.life.dead.Store(true)
	}
	if !l.life.step() {
		return held, errKilled
	}
	if held, err = l.Fake.Reserve(ctx, want, user); !l.life.step() {
		return held, errors.Join(err, errKilled)
	}
	return held, err
}

func (l link) Amend(ctx context.Context, want adapters.Reservation) (held adapters.Reservation, err error) {
	if l.fault("amend") == "busy" {
		return held, adapters.ErrBusy
	}
	if !l.life.step() {
		return held, errKilled
	}
	if held, err = l.Fake.Amend(ctx, want); !l.life.step() {
		return held, errors.Join(err, errKilled)
	}
	return held, err
}

func (l link) Environment(reservation string, _ adapters.User) []agreement.Setting {
	return []agreement.Setting{{Name: "RESERVATION", Value: reservation}}
}

func (l link) Release(ctx context.Context, key string) error {
	if !l.life.step() {
		return errKilled
	}
	return l.Fake.Release(ctx, key)
}

// inbox is a client's own server, to which the service sends messages.
type inbox struct {
	mu       sync.Mutex
	down     bool
	received []string
}

func (in *inbox) RoundTrip(r *http.Request) (*http.Response, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	response := httptest.NewRecorder()
	if body, err := io.ReadAll(r.Body); err != nil || in.down {
		response.WriteHeader(http.StatusBadGateway)
	} else {
		in.received = append(in.received, fmt.Sprintf("%s %s\n", r.URL.Path, body))
	}
	return response.Result(), nil
}

// control returns what has arrived, after it has taken the server down or up.
func (in *inbox) control(state string) string {
	in.mu.Lock()
	defer in.mu.Unlock()
	slices.Sort(in.received)
	received := strings.Join(in.received, "")
	in.down, in.received = state == "down", nil
	return received
}
