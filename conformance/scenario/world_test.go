package scenario

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/internal/app"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/store"
	"parley.example/parley/market"
	"parley.example/parley/metasched"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/sites"
)

var (
	epoch   = time.Date(2031, 3, 3, 9, 0, 0, 0, time.UTC)
	clients = []string{"alice", "bob", "admin"}
)

// world is a service and its sites. It must live in a synctest bubble.
type world struct {
	t         *testing.T
	path      string // of the store
	sites     []sites.Spec
	batch     map[string]*batchSite
	life      *life // nil while the service is down
	names     names
	backup    []byte
	retention app.Retention
	files     files.Settings
	inbox     inbox
	log       strings.Builder
	logger    *slog.Logger   // one for all lives, since they may overlap
	pending   sync.WaitGroup // site calls that land late
	hazards
}

func newWorld(t *testing.T) *world {
	t.Helper()
	time.Sleep(time.Until(epoch))
	w := &world{t: t, batch: map[string]*batchSite{}}
	w.logger = slog.New(slog.NewTextHandler(&w.log, nil))
	t.Cleanup(func() {
		w.kill()
		w.retireDeposed()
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
	// blow, if set, is what the fuse does instead.
	blow atomic.Pointer[func()]
	// reads counts the entries that it has read from the store.
	reads atomic.Int64
	// deposed is when it lost its lease, if it has.
	deposed atomic.Pointer[time.Time]
}

var errKilled = fmt.Errorf("%w: the service was killed", store.ErrFailed)

// step reports whether the service lives to take the next step.
func (l *life) step() bool {
	if l.fuse.Add(-1) == 0 && l.intact() {
		if blow := l.blow.Load(); blow != nil {
			(*blow)()
		} else {
			l.dead.Store(true)
		}
	}
	return !l.dead.Load()
}

func (l *life) Get(table, key string) ([]byte, error) {
	l.reads.Add(1)
	return l.Store.Get(table, key)
}

func (l *life) Scan(table string, r store.Range) ([]store.Entry, error) {
	entries, err := l.Store.Scan(table, r)
	l.reads.Add(int64(len(entries)))
	return entries, err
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
	if err := w.boot(0); err != nil {
		w.t.Fatal(err)
	}
}

// boot starts a life with its fuse already lit.
func (w *world) boot(fuse int64) error {
	opened, lease, err := w.openStore()
	if err != nil {
		return err
	}
	l := &life{Store: opened}
	l.fuse.Store(fuse)
	specs := make([]sites.Spec, len(w.sites))
	for i, s := range w.sites {
		specs[i] = s
		if w.batch[s.Name] != nil {
			specs[i].Adapter = link{w.batch[s.Name], l, w}
		}
		if e, ok := s.Executor.(*executor); ok {
			specs[i].Executor = runLink{e, link{life: l, world: w}}
		}
	}
	l.Instance, err = app.Start(w.t.Context(), app.Parts{
		Store: l, Lease: lease, Sites: specs, Reconcile: 30 * time.Second, Penalties: billing.Penalties{Operator: "admin", Currency: "EUR"}, Grace: time.Minute, Now: w.now, Log: w.logger,
		Allowed: must(egress.NewList([]string{"http://client.example/"}))(w.t), Transport: &w.inbox,
		Bandwidth: func(_, _ string) float64 { return 100e6 }, Retention: w.retention, Files: w.files,
	})
	if err != nil {
		return errors.Join(err, l.Close())
	}
	w.life = l
	for _, name := range clients {
		role := identity.Client
		if name == "admin" {
			role = identity.Admin
		}
		if err := l.Tokens.Add(name, identity.Grant{Subject: name, Role: role}); err != nil {
			w.kill()
			return err
		}
	}
	synctest.Wait()
	return nil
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
	return w.sendTo(w.life, client, method, target, body, headers...)
}

func (w *world) sendTo(l *life, client, method, target, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(w.t.Context(), method, target, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+client)
	request.Header.Set("Accept", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Set(name, value)
	}
	response := httptest.NewRecorder()
	l.ServeHTTP(response, request)
	return response
}

// audit checks the invariants, once everything has come to rest.
func (w *world) audit() error {
	synctest.Wait()
	var r store.Reader = w.memory
	if w.memory == nil && w.life == nil {
		return nil
	} else if w.memory == nil {
		r = w.life.Store
	}
	return errors.Join(metasched.Audit(w.t.Context(), r, w.sites, w.now().Unix()), market.Audit(r), w.trespassed())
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
