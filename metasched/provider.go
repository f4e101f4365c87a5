// Package metasched is the provider of workflow agreements. It plans an offer
// on views of the sites, reserves at all of them or at none, and keeps its
// records and theirs in step afterwards.
//
// No scheduler has a prepare step, so a hold at a foreign site is a real
// reservation under a fresh key, which is recorded before the call. A key that
// is not committed becomes a tombstone, and only tombstoned keys are ever
// deleted at a site.
package metasched

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// Config is what a Provider is made of.
type Config struct {
	Store store.Reader
	Sites []Site
	// Bandwidth gives the bytes a second between two sites.
	Bandwidth func(from, to string) float64
	// Reconcile is how often each foreign site is compared with our records.
	Reconcile time.Duration
	// Grace is how long one may be silent before what it holds is at risk.
	Grace time.Duration
	// Allowed is where files may be staged from and to.
	Allowed   egress.List
	Penalties Penalties
	// Lease, if set, returns an error unless this service is still the store's writer.
	Lease func() error
	Now   func() time.Time
	// NewKey returns random letters and digits for a reservation's key.
	NewKey func() string
	Log    *slog.Logger
}

// Provider implements negotiation.Provider for workflows.
type Provider struct {
	config    Config
	lifecycle negotiation.Lifecycle
	known     atomic.Pointer[[]*site] // replaced when a site is added
	biller    Biller
	procurer  Procurer
	tenants   map[string]Tenant // by provider
	started   int64
	terms     terms
	shoppers  keyed.Locks // by client: held from a look at a bid until what it won is booked

	// mu guards the state of every site, so that a plan is claimed at all of them
	// in one step. It is never held across I/O.
	mu     sync.Mutex
	leased map[string][]*site  // by client
	lots   map[string]*openLot // by id
	nudged map[string]bool     // the agreements that are about to be advanced
	// earmarked has, by need, the leases that their buyers cannot book yet.
	earmarked map[string][]*leaseEntry
	loans     map[string]*loan // by key; an entry is replaced, never changed
	borrowers map[string]bool  // the agreements that want to hear of a new one

	tending bool // while Run runs

	// calls counts the background work, and the site calls that outlast the request that began them.
	calls sync.WaitGroup
	// stopping ends with Run, and takes those calls with it.
	stopping context.Context
	stop     context.CancelFunc
	// confirmed is done once the store is known not to be an unconfirmed copy.
	confirmed context.Context
	confirm   context.CancelFunc
}

var _ negotiation.Provider = (*Provider)(nil)

// New returns a provider for the sites, without calling them.
func New(config Config) *Provider {
	p := &Provider{config: config, started: config.Now().Unix(), nudged: map[string]bool{}, leased: map[string][]*site{}, lots: map[string]*openLot{}}
	p.earmarked, p.tenants, p.loans, p.borrowers = map[string][]*leaseEntry{}, map[string]Tenant{}, map[string]*loan{}, map[string]bool{}
	p.stopping, p.stop = context.WithCancel(context.Background())
	p.confirmed, p.confirm = context.WithCancel(context.Background())
	p.known.Store(new([]*site))
	for _, s := range config.Sites {
		p.AddSite(s)
	}
	return p
}

func (p *Provider) sites() []*site { return *p.known.Load() }

// AddSite adds a site. After Recover, it must be a foreign one at which nothing is booked yet.
func (p *Provider) AddSite(config Site) {
	s := p.newSite(config)
	p.mu.Lock()
	defer p.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(p.sites()), func(other *site) bool { return other.Name == s.Name })
	if p.known.Store(new(append(others, s))); p.tending {
		p.tend(s)
	}
}

func (p *Provider) now() int64 { return p.config.Now().Unix() }

// site returns the site of that name, or nil.
func (p *Provider) site(name string) *site {
	for _, s := range p.sites() {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// Recover implements negotiation.Provider. It calls no foreign site: each takes
// bookings once it has answered.
func (p *Provider) Recover(ctx context.Context, lifecycle negotiation.Lifecycle) error {
	p.lifecycle = lifecycle
	if err := p.loadConfirmation(); err != nil {
		return err
	}
	var aborts negotiation.Change
	if err := p.openSites(ctx, &aborts.Writes); err != nil {
		return err
	}
	orphans := map[string]int{}
	err := reservations.Each(p.config.Store, store.Range{}, func(_ string, r *reservation) error {
		if r.State == intended { // and never committed
			r.State = releasing
			reservations.Put(&aborts.Writes, r.Key, r)
		}
		if s := p.siteOf(r); s != nil {
			s.enter(r)
		} else {
			orphans[r.Site]++
		}
		return nil
	})
	if err == nil {
		err = runs.Each(p.config.Store, store.Range{}, func(_ string, r *run) error {
			if runner := p.runnerAt(r.Site); runner != nil {
				runner.put(r)
			}
			return nil
		})
	}
	if err == nil {
		err = errors.Join(p.warnOfStrandedLeases(), p.recoverLoans())
	}
	if err != nil {
		return err
	}
	for name, n := range orphans {
		p.config.Log.Warn("there are reservations at a site that is no longer configured", "site", name, "reservations", n)
	}
	return lifecycle.Apply(ctx, &aborts)
}

// openSites gives each built-in site its view, with its lots and leases.
func (p *Provider) openSites(ctx context.Context, b *store.Batch) error {
	for _, s := range p.sites() {
		if err := p.open(ctx, s); err != nil {
			return fmt.Errorf("site %s: %w", s.Name, err)
		}
	}
	return p.recoverLeases(b)
}

func (p *Provider) open(ctx context.Context, s *site) error {
	if err := errors.Join(s.loadPause(p.config.Store), p.recoverWeek(s)); err != nil {
		return err
	}
	if s.foreign() {
		return errors.Join(s.loadCheckpoint(p.config.Store), s.loadPool(p.config.Store))
	}
	survey, err := s.Adapter.Survey(ctx)
	if err == nil {
		s.view, s.pool, s.survey = adapters.NewView(survey, s.Policy, nil, nil, p.now()), survey.Pool, survey
	}
	return err
}

// siteOf returns the site that holds a reservation, or nil if the configuration
// has it no longer. For one in a lease it needs p.mu.
func (p *Provider) siteOf(r *reservation) *site {
	s := p.site(r.Site)
	if s == nil || s.foreign() != r.foreign() {
		return nil
	} else if r.Lessee != "" {
		return p.leasedSite(s, r.Lessee)
	}
	return s
}

// Run implements negotiation.Provider: it watches the sites, and keeps them busy.
func (p *Provider) Run(ctx context.Context) {
	p.mu.Lock()
	for _, s := range p.sites() {
		p.tend(s)
	}
	p.tending = true
	p.mu.Unlock()
	<-ctx.Done()
	p.mu.Lock()
	p.stop()
	p.tending = false
	p.mu.Unlock()
	p.calls.Wait()
}

// tend begins a site's background work. It needs p.mu.
func (p *Provider) tend(s *site) {
	if s.foreign() {
		p.calls.Go(func() { p.watch(p.stopping, s) })
	}
	if s.runner != nil {
		p.calls.Go(func() { s.runner.serve(p.stopping) })
	}
	p.calls.Go(func() { p.fill(p.stopping, s) })
}

// detach runs work in the background, and waits for it for at most patience.
func (p *Provider) detach(patience time.Duration, work func(context.Context)) {
	done := make(chan struct{})
	p.mu.Lock()
	if p.stopping.Err() == nil {
		p.calls.Go(func() {
			defer close(done)
			work(p.stopping)
		})
	}
	p.mu.Unlock()
	select {
	case <-done:
	case <-time.After(patience):
	case <-p.stopping.Done():
	}
}
