// Package app reads the configuration, and is the one place where Parley's
// parts are wired together.
package app

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"strings"
	"sync"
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
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/standby"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
	"parley.example/parley/negotiation/bargain"
	"parley.example/parley/negotiation/monitored"
	"parley.example/parley/negotiation/notify"
	"parley.example/parley/negotiation/webhook"
	"parley.example/parley/registry"
	"parley.example/parley/templates"
)

// Parts is all that the service touches outside itself.
type Parts struct {
	Store            store.Store
	Sites            []sites.Spec
	Sellers          []market.SellingSite
	PeerSites        []market.Peer
	Bandwidth        func(from, to string) float64
	Reconcile, Grace time.Duration
	Penalties        billing.Penalties
	Files            files.Settings
	// Mail is nil if none is sent. URL is where people reach the service, for the links in messages.
	Mail *notify.Mail
	URL  string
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
	MaxTasks  int
	MaxTeams  int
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
	s, err := parts.openServices(ctx)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.Webhooks, err = webhook.Start(ctx, webhook.Config{
		Store: parts.Store, Agreements: s.Agreements, Allowed: parts.Allowed, Transport: parts.Transport, Now: parts.Now, NewID: newID, Log: parts.Log,
	})
	if err != nil {
		stop()
		return nil, err
	}
	s.Notifications, err = notify.Start(notify.Config{
		Store: parts.Store, Agreements: s.Agreements, Mail: parts.Mail, Allowed: parts.Allowed, Transport: parts.Transport, URL: parts.URL,
		Now: parts.Now, NewID: newID, Log: parts.Log,
	})
	if err != nil {
		stop()
		return nil, err
	}
	in := &Instance{Tokens: s.Tokens, stop: stop, stopped: make(chan struct{})}
	s.Streams, in.endStreams = context.WithCancel(ctx)
	s.Polls, in.endPolls = context.WithCancel(ctx)
	in.Handler = server.New(*s)
	go func() {
		defer close(in.stopped)
		defer parts.retain(ctx, s)()
		var helpers sync.WaitGroup
		defer helpers.Wait()
		helpers.Go(func() { s.Files.Run(ctx) })
		s.Agreements.Run(ctx)
		s.Webhooks.Wait()
		s.Notifications.Stop()
	}()
	return in, nil
}

// openServices reads from the store what depends on nothing else, and then the deals.
func (p Parts) openServices(ctx context.Context) (s *server.Services, err error) {
	s = &server.Services{
		Store: p.Store, Failed: p.Store.Failed(), Reload: p.Reload, Agents: agentLinks(p.Sites), Trail: p.Trail, Limits: p.Limits, Now: p.Now, Log: p.Log,
		Currency: p.Penalties.Currency,
	}
	s.Tokens, err = identity.Open(p.Store, p.Now)
	if err != nil {
		return nil, err
	}
	s.Directory, err = identity.NewDirectory(p.Identity, s.Tokens)
	if err != nil {
		return nil, err
	}
	s.Templates, err = templates.OpenCatalog(p.Store)
	if err != nil {
		return nil, err
	}
	s.Ledger, err = ledger.Open(p.Store, p.Now)
	if err != nil {
		return nil, err
	}
	s.Registry, err = openRegistry(p)
	if err != nil {
		return nil, err
	}
	return s, p.openDeals(ctx, s)
}

// openDeals makes the providers, connects them to each other, and opens their lifecycle.
func (p Parts) openDeals(ctx context.Context, s *server.Services) (err error) {
	s.Sites = sites.New(sites.Config{
		Store: p.Store, Sites: p.Sites, Reconcile: p.Reconcile, Grace: p.Grace, Leadership: p.Lease, Now: p.Now, Log: p.Log,
		Wanted: p.wanted,
		NewKey: func() string { return strings.ToLower(rand.Text()[:keyLength]) },
	})
	markets := market.New(market.Config{
		Store: p.Store, Ledger: s.Ledger, Templates: s.Templates, Sellers: p.Sellers, Peers: p.PeerSites,
		Finder: finder{s.Registry, len(p.Peers) > 0}, Now: p.Now, Log: p.Log,
	})
	s.Markets = markets.Exchange
	s.Files = p.openFiles(s.Sites)
	s.Workflows = metasched.New(metasched.Config{
		Store: p.Store, Sites: s.Sites, Ledger: s.Ledger, Buyer: buyer{markets.Buyer}, Bandwidth: p.Bandwidth, Allowed: p.Allowed,
		Files: s.Files, Penalties: p.Penalties, Now: p.Now, Log: p.Log,
	})
	s.Usage = s.Workflows.Usage()
	s.Standbys = standby.New(s.Workflows, standby.Config{Store: p.Store, Templates: s.Templates, Now: p.Now})
	s.Bags = bag.New(s.Workflows, p.Store, p.Now)
	s.Teams, err = openTeams(p, s.Templates, s.Registry, s.Sites)
	if err != nil {
		return err
	}
	s.Agreements, err = negotiation.Open(ctx, negotiation.Config{
		Providers: map[string]negotiation.Provider{
			agreement.DefaultTemplate:     s.Workflows,
			bag.Name:                      s.Bags,
			standby.Family:                s.Standbys,
			market.Family:                 markets,
			agreement.TeamFamily:          s.Teams,
			negotiation.MonitoredTemplate: monitored.Provider{Store: p.Store},
		},
		Store: p.Store, Templates: s.Templates, Allowed: p.Allowed, Transport: p.Transport, Settle: s.Workflows.Post, MaxOpen: p.MaxOpen,
		MaxTasks: p.MaxTasks, SizeOf: sizeOf, ConfirmHold: s.Workflows.ConfirmHold,
		Now: p.Now, NewID: newID, Log: p.Log,
	})
	if err != nil {
		return err
	}
	markets.Connect(s.Agreements, capacity{sites: s.Sites, wanted: p.wanted})
	s.Negotiations = bargain.New(bargain.Config{Store: p.Store, Agreements: s.Agreements, Templates: s.Templates, Now: p.Now, NewID: newID})
	advertise(s.Registry, p.Location, s.Sites, s.Markets, s.Standbys)
	s.Registry.Include(agreement.TeamFamily, s.Teams.Advertisements)
	return nil
}

// wanted reports whether an agreement still waits for the lease that it has bid for.
func (p Parts) wanted(need string) bool { return timetable.Wanted(p.Store, need) }

// Stop ends the background work. The caller then closes the store.
func (in *Instance) Stop() {
	in.stop()
	<-in.stopped
}
