// Package app reads the configuration, and is the one place where Parley's
// parts are wired together.
package app

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/server"
	"parley.example/parley/internal/server/admission"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/server/trail"
	"parley.example/parley/internal/store"
	"parley.example/parley/market"
	"parley.example/parley/market/ledger"
	"parley.example/parley/metasched"
	"parley.example/parley/metasched/bag"
	"parley.example/parley/metasched/standby"
	"parley.example/parley/negotiation"
	"parley.example/parley/negotiation/bargain"
	"parley.example/parley/negotiation/monitored"
	"parley.example/parley/negotiation/webhook"
	"parley.example/parley/registry"
	"parley.example/parley/templates"
)

// Parts is all that the service touches outside itself.
type Parts struct {
	Store            store.Store
	Sites            []metasched.Site
	Sellers          []market.Seller
	Bandwidth        func(from, to string) float64
	Reconcile, Grace time.Duration
	Penalties        metasched.Penalties
	// Allowed is where clients may have the service call, and Transport carries those calls.
	Allowed   egress.List
	Transport http.RoundTripper
	Peers     []registry.Peer
	Location  string
	Reload    func() error
	// If these are zero, only tokens identify, nothing is limited and nothing is forgotten.
	Identity  identity.Config
	Limits    admission.Limits
	MaxOpen   int
	Retention Retention
	Trail     *trail.Trail // nil to keep none
	// Lease, if set, returns an error unless the service is still the store's writer.
	Lease func() error
	Now   func() time.Time
	Log   *slog.Logger
}

// Instance is the service, from when it is rebuilt from its store until it stops.
type Instance struct {
	http.Handler
	Tokens *identity.Tokens

	tenure     *store.Tenure // nil on the embedded store
	endStreams context.CancelFunc
	endPolls   context.CancelFunc
	stop       context.CancelFunc
	stopped    chan struct{}
}

// keyLength leaves a reservation's name at 15 characters, the most that every
// scheduler takes.
const keyLength = 8

func newID() string { return uuid.Must(uuid.NewV7()).String() }

// Start rebuilds the service from its store and starts its background work.
func Start(ctx context.Context, parts Parts) (*Instance, error) {
	tokens, err := identity.Open(parts.Store, parts.Now)
	if err != nil {
		return nil, err
	}
	callers, err := identity.NewDirectory(parts.Identity, tokens)
	if err != nil {
		return nil, err
	}
	catalog, err := templates.OpenCatalog(parts.Store)
	if err != nil {
		return nil, err
	}
	workflows := metasched.New(metasched.Config{
		Store: parts.Store, Sites: parts.Sites, Bandwidth: parts.Bandwidth, Reconcile: parts.Reconcile,
		Grace: parts.Grace, Allowed: parts.Allowed, Penalties: parts.Penalties, Lease: parts.Lease,
		Now: parts.Now, Log: parts.Log,
		NewKey: func() string { return strings.ToLower(rand.Text()[:keyLength]) },
	})
	accounts, err := ledger.Open(parts.Store, parts.Now)
	if err != nil {
		return nil, err
	}
	directory, err := openRegistry(parts)
	if err != nil {
		return nil, err
	}
	markets := market.New(market.Config{
		Finder: finder{directory, len(parts.Peers) > 0},
		Store:  parts.Store, Ledger: accounts, Templates: catalog, Sellers: parts.Sellers, Now: parts.Now, Log: parts.Log,
	})
	workflows.Connect(accounts, procurer{markets})
	standbys := standby.New(workflows, standby.Config{Store: parts.Store, Templates: catalog, Now: parts.Now})
	bags := bag.New(workflows, parts.Store, parts.Now)
	teams, err := openTeams(parts, catalog, directory, workflows)
	if err != nil {
		return nil, err
	}
	agreements, err := negotiation.Open(ctx, negotiation.Config{
		Store: parts.Store, Templates: catalog, Now: parts.Now, Log: parts.Log,
		Providers: map[string]negotiation.Provider{
			agreement.DefaultTemplate: workflows, negotiation.BagProvider: bags, standby.Family: standbys, agreement.TeamFamily: teams,
			market.Family: markets, negotiation.MonitoredTemplate: monitored.Provider{Store: parts.Store},
		},
		NewID: newID, Allowed: parts.Allowed, Transport: parts.Transport, Settle: workflows.Post, MaxOpen: parts.MaxOpen,
	})
	if err != nil {
		return nil, err
	}
	markets.Connect(agreements, capacity{workflows})
	advertise(directory, parts.Location, workflows, markets, standbys)
	directory.Include(agreement.TeamFamily, teams.Advertisements)

	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	webhooks, err := webhook.Start(ctx, webhook.Config{
		Store: parts.Store, Agreements: agreements, Allowed: parts.Allowed, Transport: parts.Transport, Now: parts.Now, NewID: newID, Log: parts.Log,
	})
	if err != nil {
		stop()
		return nil, err
	}
	streams, endStreams := context.WithCancel(ctx)
	polls, endPolls := context.WithCancel(ctx)
	negotiations := bargain.New(bargain.Config{Store: parts.Store, Agreements: agreements, Templates: catalog, Now: parts.Now, NewID: newID})
	in := &Instance{Tokens: tokens, stop: stop, endStreams: endStreams, endPolls: endPolls, stopped: make(chan struct{}), Handler: server.New(server.Services{
		Agreements: agreements, Templates: catalog, Sites: workflows, Tokens: tokens, Webhooks: webhooks, Streams: streams,
		Standbys: standbys, Teams: teams, Bags: bags,
		Markets: markets, Ledger: accounts, Reload: parts.Reload, Agents: agentLinks(parts.Sites), Polls: polls,
		Registry:     directory,
		Negotiations: negotiations, Directory: callers, Trail: parts.Trail, Limits: parts.Limits,
		Store: parts.Store, Failed: parts.Store.Failed(), Now: parts.Now, Log: parts.Log,
	})}
	go func() {
		defer close(in.stopped)
		defer parts.retain(ctx, agreements, negotiations, workflows, teams)()
		agreements.Run(ctx)
		webhooks.Wait()
	}()
	return in, nil
}

// Stop ends the background work. The caller then closes the store.
func (in *Instance) Stop() {
	in.stop()
	<-in.stopped
}
