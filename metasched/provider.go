// Package metasched is the provider of workflow agreements. It books an offer at all of
// its sites or at none, and then takes the agreement through its life, one step at a time.
//
// The work is done in packages that each own their state:
//
//   - sites has the views of free time, the reservations and the leases;
//   - placement turns a request and snapshots of the sites into a proposal;
//   - billing works out prices, payments and penalties;
//   - dispatch has sites run programs;
//   - files moves their inputs and outputs;
//   - timetable is one agreement's tasks, with what has happened to them;
//   - usage has the history, for calendars and reports.
//
// This package joins them. The booking sequence is in booking.go, and an agreement's step in step.go.
package metasched

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/background"
	"parley.example/parley/internal/cache"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/usage"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

// Config is what a Provider is made of.
type Config struct {
	Store store.Reader
	// Sites is recovered and run by the provider.
	Sites  *sites.Directory
	Ledger Ledger
	Buyer  Buyer
	// Bandwidth gives the bytes a second between two sites.
	Bandwidth func(from, to string) float64
	// Allowed is where files may be staged from and to.
	Allowed egress.List
	// Files moves the tasks' inputs and outputs. If it is nil, they may have none.
	Files     *files.Service
	Penalties billing.Penalties
	Now       func() time.Time
	Log       *slog.Logger
}

// Ledger keeps the money for agreements.
type Ledger interface {
	// Escrow moves more of a client's money into an agreement's escrow, or returns a Fault.
	Escrow(agreement, client string, amount api.Money) (*negotiation.Change, error)
	// Settle pays sites' owners out of an agreement's escrow, and refunds the rest.
	Settle(agreement, client string, payments map[string]api.Money) (*negotiation.Change, error)
	// Disburse pays sites' owners out of an agreement's escrow, and leaves the rest there.
	Disburse(agreement, client string, payments map[string]api.Money) (*negotiation.Change, error)
	// Charge makes one client pay another, or owe what it lacks.
	Charge(payer, payee string, amount api.Money, memo string) (*negotiation.Change, error)
	// Has reports whether a client has an open account.
	Has(client string) bool
}

// maxCachedTasks bounds the timetables that are kept in memory between steps.
const maxCachedTasks = 3 * workflow.MaxTasks

// Provider implements negotiation.Provider for workflows.
type Provider struct {
	config    Config
	lifecycle negotiation.Lifecycle
	started   int64
	tenants   map[string]Tenant // by provider

	sites      *sites.Directory
	reader     *offerReader
	booker     *booker
	penalties  *penaltyPoster
	dispatcher *dispatch.Dispatcher
	usage      *usage.Records
	nudger     *nudger
	work       *background.Group

	// timetables has the agreements that took the latest steps. A step takes its timetable
	// out, and puts it back once its change is durable, so none is ever ahead of the store.
	timetables *cache.Cache[string, *timetable.Timetable]
	// buyLocks has a lock for each client, held from a look at a bid until what it won is booked.
	buyLocks keyed.Locks
}

var _ negotiation.Provider = (*Provider)(nil)

// New returns a provider, without calling any site.
func New(config Config) *Provider {
	p := &Provider{
		config:     config,
		started:    config.Now().Unix(),
		tenants:    map[string]Tenant{},
		sites:      config.Sites,
		penalties:  &penaltyPoster{config: config, sites: config.Sites},
		booker:     &booker{sites: config.Sites, ledger: config.Ledger, bandwidth: config.Bandwidth, now: config.Now},
		usage:      usage.New(config.Store, config.Sites, config.Now),
		work:       background.NewGroup(),
		timetables: cache.New[string, *timetable.Timetable](maxCachedTasks),
	}
	p.reader = &offerReader{config: config, sites: config.Sites, tenants: p.tenants}
	p.nudger = newNudger(p.work, p.stepNow)
	p.dispatcher = dispatch.New(dispatch.Config{
		Store:   config.Store,
		Apply:   owners{p}.Apply,
		Notify:  p.nudger.nudge,
		Collect: p.collectOutputs,
		Now:     config.Now,
		Log:     config.Log,
	})
	return p
}

// Sites returns the sites at which the provider books.
func (p *Provider) Sites() *sites.Directory { return p.sites }

// Usage returns the records of what clients have had of the sites.
func (p *Provider) Usage() *usage.Records { return p.usage }

// Recover implements negotiation.Provider.
func (p *Provider) Recover(ctx context.Context, lifecycle negotiation.Lifecycle) error {
	p.lifecycle = lifecycle
	return errors.Join(p.sites.Recover(ctx, owners{p}), p.usage.Recover(), p.dispatcher.Recover())
}

// Run implements negotiation.Provider: it watches the sites, and keeps them busy.
func (p *Provider) Run(ctx context.Context) {
	// A step may be waiting for a site's answer, so the two must stop together.
	p.work.Go(func(context.Context) { p.sites.Run(ctx) })
	<-ctx.Done()
	p.work.Stop()
}

func (p *Provider) now() int64 { return p.config.Now().Unix() }

// logFailure logs the failure of background work that a later step or survey takes up again.
func (p *Provider) logFailure(id string, err error) {
	if err != nil && !errors.Is(err, context.Canceled) && p.work.Context().Err() == nil {
		p.config.Log.Warn("a step is left to reconciliation", "agreement", id, "error", err)
	}
}
