// Package market is an exchange, and the two agents that trade at it.
//
// The Exchange runs the markets. A bid or an ask is a pending agreement on its
// market's template. Escrow backs a bid, and capacity set aside at a site backs an
// ask. A clearing is first stored whole, and then settled in chunks. Each chunk
// moves the money, the capacity and the agreements of some bids in one change, so
// a restart takes it up at the first bid that is still open.
//
// The Buyer bids for what a client's workflow lacks, here or at another Parley. The
// seller offers sites' idle cores. Both see markets only as a Status, and post
// orders as any client does. The Provider joins all three to the lifecycle.
package market

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/ledger"
	"parley.example/parley/negotiation"
	"parley.example/parley/templates"
)

// Family is the part of every market's template id before the slash.
const Family = "market"

// Block is an amount of resources for a time.
type Block struct {
	Start   time.Time   `json:"start"`
	End     time.Time   `json:"end"`
	Amounts api.Amounts `json:"resources"`
}

// Capacity is the sites, as markets need them. A refusal is a Fault.
type Capacity interface {
	// SetAside holds a lot at a site that the seller owns. Unit is the cores that are sold as one.
	SetAside(ctx context.Context, lot, site, seller string, b Block, unit int64) (*negotiation.Change, error)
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
	// Serves reports whether a client could use a lease at a site.
	Serves(site, client string) bool
	// NodeSize returns the cores of the nodes in which a site is sold, or zero if it is sold by the core.
	NodeSize(site string) int64
	// Withdraw frees what has not been leased of a lot.
	Withdraw(lot string) (*negotiation.Change, error)
	// Stranded returns the leases that their sites cannot all serve, the first to give up first.
	Stranded() []StrandedLease
	// NewlyStranded is raised when there are more of those.
	NewlyStranded() <-chan struct{}
	// Revoke returns the change that takes back a stranded lease, or nil if its site can now serve it.
	Revoke(key string) *negotiation.Change
	// Idle returns what could be sold of a site in slots of some seconds, for all or the first part of a time.
	Idle(ctx context.Context, site string, from, to time.Time, slotSeconds int64) ([]api.Slot, error)
}

// Agreements is the lifecycle, as a client sees it.
type Agreements interface {
	Create(ctx context.Context, client negotiation.Client, c negotiation.Creation) (agreement.Agreement, error)
	Terminate(ctx context.Context, client negotiation.Client, id string) (api.Status, error)
}

// Config is what a Provider is made of.
type Config struct {
	Store     store.Reader
	Ledger    *ledger.Ledger
	Templates *templates.Catalog
	Sellers   []SellingSite
	Peers     []Peer
	Finder    Finder
	Now       func() time.Time
	Log       *slog.Logger
}

// Provider implements negotiation.Provider for all orders.
type Provider struct {
	Exchange *Exchange
	Buyer    *Buyer
	seller   *seller

	services  *services
	forgotten *turnover // as it will be once Forget's batches have landed; nil until Forget is called
}

var _ negotiation.Provider = (*Provider)(nil)

// services is the other parts of Parley that this package calls. It has no state
// of its own, and does not change once the provider runs.
type services struct {
	store     store.Reader
	ledger    *ledger.Ledger
	templates *templates.Catalog
	clock     func() time.Time
	log       *slog.Logger

	capacity   Capacity
	agreements Agreements
	lifecycle  negotiation.Lifecycle
}

func (s *services) now() int64 { return s.clock().Unix() }

// New returns a provider, which must be connected before it runs.
func New(config Config) *Provider {
	shared := &services{store: config.Store, ledger: config.Ledger, templates: config.Templates, clock: config.Now, log: config.Log}
	exchange := newExchange(shared)
	return &Provider{
		Exchange: exchange,
		Buyer:    &Buyer{services: shared, exchange: exchange, finder: config.Finder, remote: &remoteBidder{shared, config.Peers}},
		seller:   &seller{services: shared, exchange: exchange, sites: config.Sellers},
		services: shared,
	}
}

// Connect gives the provider the parts that can only be made after it.
func (p *Provider) Connect(agreements Agreements, capacity Capacity) {
	p.services.agreements = agreements
	p.services.capacity = capacity
}

// Recover implements negotiation.Provider.
func (p *Provider) Recover(_ context.Context, lifecycle negotiation.Lifecycle) error {
	p.services.lifecycle = lifecycle
	return p.Exchange.recover()
}

// Run implements negotiation.Provider: it keeps each market to its schedule.
func (p *Provider) Run(ctx context.Context) { p.Exchange.run(ctx, p.seller.sell) }

// Check implements negotiation.Provider.
func (p *Provider) Check(r negotiation.Request) error {
	_, _, err := p.Exchange.readOrder(r)
	return err
}

// Quote implements negotiation.Provider. Only a clearing can say what an order gets.
func (p *Provider) Quote(_ context.Context, r negotiation.Request) (api.Status, error) {
	m, o, err := p.Exchange.readOrder(r)
	if err != nil {
		return api.Status{}, err
	}
	return o.status(p.services.clock()), m.checkRoom(o)
}

// Counter implements negotiation.Provider. A market's counter-offers are its quotes.
func (p *Provider) Counter(context.Context, negotiation.Request) ([]negotiation.Counter, error) {
	return nil, nil
}

// Prepare implements negotiation.Provider: it backs an order, which stays Pending.
func (p *Provider) Prepare(ctx context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
	return p.Exchange.prepare(ctx, r, "")
}

// Describe implements negotiation.Provider.
func (p *Provider) Describe(r *negotiation.Record) (api.Status, error) {
	o, err := orders.Get(p.services.store, r.ID)
	if errors.Is(err, store.ErrNotFound) { // the offer was refused before it became an order
		return api.Status{}, nil
	}
	if err != nil {
		return api.Status{}, err
	}
	return o.status(p.services.clock()), nil
}

// Advance implements negotiation.Provider. An order that has traded is due when its last lease ends.
func (p *Provider) Advance(ctx context.Context, r *negotiation.Record) (*negotiation.Change, error) {
	if r.Template == peersTemplate && !r.State.Agreed() {
		return p.Buyer.remote.step(ctx, r)
	}
	r.State = api.Complete
	return negotiation.ChangeOf(r), nil
}

// End implements negotiation.Provider.
func (p *Provider) End(r *negotiation.Record) (*negotiation.Change, error) {
	if r.Template == peersTemplate {
		return nil, agreement.WrongState.Fault("a bid at another Parley is withdrawn by cancelling the agreement that it is for, and a trade is final")
	}
	return p.Exchange.withdraw(r)
}
