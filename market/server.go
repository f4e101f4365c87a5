// Package market is the auction server, and the agents that trade at it for
// clients and sites. A bid or an ask is a pending agreement on its market's
// template. Escrow backs a bid, and capacity set aside at a site backs an ask.
//
// A clearing is first stored whole, and then settled in chunks. Each chunk moves
// the money, the capacity and the agreements of some bids in one change, so a
// restart takes it up at the first bid that is still open.
package market

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/ledger"
	"parley.example/parley/negotiation"
	"parley.example/parley/templates"
)

// Family is the part of every market's template id before the slash.
const Family = "market"

// maxOpen bounds the markets that one client has open.
const maxOpen = 20

// Block is an amount of resources for a time.
type Block struct {
	Start   time.Time   `json:"start"`
	End     time.Time   `json:"end"`
	Amounts api.Amounts `json:"resources"`
}

// Capacity is the sites, as markets need them. A refusal is a Fault.
type Capacity interface {
	// SetAside holds a lot at a site that the seller owns.
	SetAside(lot, site, seller string, b Block) (*negotiation.Change, error)
	// Lease gives parts of a lot to a buyer, for a need if it names one. It fails
	// only if the lot cannot serve them.
	Lease(lot, buyer, need string, blocks []Block) (*negotiation.Change, error)
	// LeaseAbroad gives a buyer what a bid has won at a site of another Parley.
	LeaseAbroad(bid, site, buyer, need string, blocks []Block) (*negotiation.Change, error)
	// MayChangeSites returns an error while this service must leave other Parleys alone.
	MayChangeSites() error
	// Wanted reports whether an agreement still waits for a need.
	Wanted(need string) bool
	// HasSite reports whether there is a site of that name.
	HasSite(name string) bool
	// Withdraw frees what has not been leased of a lot.
	Withdraw(lot string) (*negotiation.Change, error)
	// Idle returns what is free at a site, for all or the first part of a time.
	Idle(ctx context.Context, site string, from, to time.Time) ([]api.Slot, error)
}

// Agreements is how the agents trade: as any client does.
type Agreements interface {
	Create(ctx context.Context, client negotiation.Client, c negotiation.Creation) (agreement.Agreement, error)
	Terminate(ctx context.Context, client negotiation.Client, id string) (api.Status, error)
}

// Config is what a Server is made of.
type Config struct {
	Store     store.Reader
	Ledger    *ledger.Ledger
	Templates *templates.Catalog
	Sellers   []Seller
	Peers     []Peer
	Finder    Finder
	Now       func() time.Time
	Log       *slog.Logger
}

// Server implements negotiation.Provider for all markets.
type Server struct {
	config     Config
	capacity   Capacity
	agreements Agreements
	lifecycle  negotiation.Lifecycle
	errands    keyed.Locks // by errand
	forgotten  *turnover   // as it will be once Forget's batches have landed; nil until that is called

	opening sync.Mutex // held while a market is opened
	opened  chan struct{}
	mu      sync.Mutex
	markets map[string]*market
}

var _ negotiation.Provider = (*Server)(nil)

// New returns a server, which must be connected before it runs.
func New(config Config) *Server {
	return &Server{config: config, markets: map[string]*market{}, opened: make(chan struct{}, 1)}
}

// Connect gives the server the parts that are themselves made with it.
func (s *Server) Connect(agreements Agreements, capacity Capacity) {
	s.agreements = agreements
	s.capacity = capacity
}

func (s *Server) now() int64 { return s.config.Now().Unix() }

func (s *Server) market(name string) (*market, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.markets[name]; m != nil {
		return m, nil
	}
	return nil, agreement.NotFound.Fault("there is no market %.70q", name)
}

// all returns the markets, by name.
func (s *Server) all() (all []*market) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.markets)) {
		all = append(all, s.markets[name])
	}
	return all
}

// Recover implements negotiation.Provider.
func (s *Server) Recover(_ context.Context, lifecycle negotiation.Lifecycle) error {
	s.lifecycle = lifecycle
	err := charters.Each(s.config.Store, store.Range{}, func(name string, c *charter) error {
		st, err := states.Get(s.config.Store, name)
		if err == nil {
			s.markets[name], err = newMarket(*c, *st)
		}
		return err
	})
	if err != nil {
		return err
	}
	for entry, err := range store.All(s.config.Store, openOrders, store.Range{}) {
		if err != nil {
			return err
		}
		o, err := orders.Get(s.config.Store, entry.Key)
		if err != nil {
			return err
		}
		m := s.markets[o.Market]
		m.book.reserve(o)
		m.book.put(o)
		m.arrived++
	}
	return nil
}

// Run implements negotiation.Provider: it keeps each market to its schedule.
func (s *Server) Run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	for running := map[*market]bool{}; ctx.Err() == nil; {
		for _, m := range s.all() {
			if !running[m] {
				running[m] = true
				group.Go(func() { s.keep(ctx, m) })
			}
		}
		select {
		case <-s.opened:
		case <-ctx.Done():
		case <-time.After(time.Minute):
			if err := s.config.Ledger.Summarise(); err != nil {
				s.config.Log.Error("cannot summarise the ledger", "error", err)
			}
		}
	}
}

// Open opens a market, with the client as its opener.
func (s *Server) Open(ctx context.Context, client negotiation.Client, d Description) (Status, error) {
	if err := d.complete(s.now()); err != nil {
		return Status{}, err
	}
	m, err := newMarket(charter{d, client.Name, client.Admin}, state{Period: d.Start, Cleared: s.now()})
	if err != nil {
		return Status{}, err
	}
	s.opening.Lock()
	defer s.opening.Unlock()
	open := 0
	for _, other := range s.all() {
		if other.Name == d.Name {
			return Status{}, agreement.WrongState.In("name", "there is a market %s already", d.Name)
		}
		if other.Opener == client.Name && !other.current().Closed {
			open++
		}
	}
	if open >= maxOpen && !client.Admin {
		return Status{}, agreement.TooMany.Fault("you have %d open markets, which is the limit: close one", maxOpen)
	}
	if err := s.publish(m.templateID(), m.goodsOf(&auction.Node{})); err != nil {
		return Status{}, err
	}
	c := &negotiation.Change{Events: []negotiation.Event{m.event(Opened, "a %s %s market", d.Mechanism, d.Kind)}}
	charters.Put(&c.Writes, d.Name, &m.charter)
	states.Put(&c.Writes, d.Name, &m.state)
	if err := s.lifecycle.Apply(ctx, c); err != nil {
		return Status{}, err
	}
	s.mu.Lock()
	s.markets[d.Name] = m
	s.mu.Unlock()
	signal(s.opened)
	return m.status(client), nil
}

// Markets says how all markets stand, by name.
func (s *Server) Markets(client negotiation.Client) (all []Status) {
	for _, m := range s.all() {
		all = append(all, m.status(client))
	}
	return all
}

// Market says how one market stands.
func (s *Server) Market(client negotiation.Client, name string) (Status, error) {
	m, err := s.market(name)
	if err != nil {
		return Status{}, err
	}
	return m.status(client), nil
}

// govern does what only a market's opener or an admin may, between clearings.
func (s *Server) govern(ctx context.Context, client negotiation.Client, name string, act func(context.Context, *market) error) (Status, error) {
	m, err := s.market(name)
	if err != nil {
		return Status{}, err
	}
	if !m.governedBy(client) {
		return Status{}, agreement.Forbidden.Fault("only an admin, or the client that opened the market %s, may do this", name)
	}
	ctx = context.WithoutCancel(ctx)
	m.turn.Lock()
	defer m.turn.Unlock()
	defer signal(m.wake)
	if err := s.settle(ctx, m); err != nil {
		return Status{}, err
	}
	if err := act(ctx, m); err != nil {
		return Status{}, fmt.Errorf("market %s: %w", name, err)
	}
	return m.status(client), nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
