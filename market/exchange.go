package market

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

// maxOpen bounds the markets that one client has open.
const maxOpen = 20

// Exchange runs the markets. It is safe for concurrent use.
//
// Its locks are taken in this order: opening, a market's turn, mu, a market's mu.
type Exchange struct {
	*services

	opening sync.Mutex    // held while a market is opened
	opened  chan struct{} // wakes run

	mu sync.Mutex
	// active has the markets that are open, or still have orders to settle. Every
	// other market is read from the store when it is asked for.
	active    map[string]*market
	unstarted []*market // active markets that have no goroutine yet
}

func newExchange(s *services) *Exchange {
	return &Exchange{services: s, opened: make(chan struct{}, 1), active: map[string]*market{}}
}

// market returns the market with a name, or a NotFound fault.
func (x *Exchange) market(name string) (*market, error) {
	x.mu.Lock()
	m := x.active[name]
	x.mu.Unlock()
	if m != nil {
		return m, nil
	}
	m, err := readMarket(x.store, name)
	// A stored market that is open but not active is still being opened.
	if errors.Is(err, store.ErrNotFound) || err == nil && !m.state.Closed {
		return nil, agreement.NotFound.Fault("there is no market %.70q", name)
	}
	return m, err
}

func (x *Exchange) activate(m *market) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.active[m.Name] = m
	x.unstarted = append(x.unstarted, m)
	signal(x.opened)
}

func (x *Exchange) deactivate(m *market) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.active, m.Name)
}

func (x *Exchange) takeUnstarted() []*market {
	x.mu.Lock()
	defer x.mu.Unlock()
	taken := x.unstarted
	x.unstarted = nil
	return taken
}

// open returns the markets that have not closed, by name.
func (x *Exchange) open() (open []*market) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(x.active)) {
		if m := x.active[name]; !m.current().Closed {
			open = append(open, m)
		}
	}
	return open
}

// recover rebuilds the active markets and their books from the store.
func (x *Exchange) recover() error {
	books := map[string][]*Order{}
	for entry, err := range store.All(x.store, openOrders, store.Range{}) {
		if err != nil {
			return err
		}
		o, err := orders.Get(x.store, entry.Key)
		if err != nil {
			return err
		}
		books[o.Market] = append(books[o.Market], o)
	}
	return states.Each(x.store, store.Range{}, func(name string, st *state) error {
		if st.Closed && len(st.Unsettled) == 0 && len(books[name]) == 0 {
			return nil
		}
		m, err := readMarket(x.store, name)
		if err != nil {
			return err
		}
		for _, o := range books[name] {
			m.book.reserve(o)
			m.book.put(o)
			m.arrived++
		}
		x.activate(m)
		return nil
	})
}

// run gives each active market a goroutine, until ctx ends. BeforeStep is called on
// that goroutine, with no lock held, each time that the market is looked at.
func (x *Exchange) run(ctx context.Context, beforeStep func(context.Context, Status)) {
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { x.keepRefunding(ctx) })
	minutes := time.NewTicker(time.Minute)
	defer minutes.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-x.opened:
			for _, m := range x.takeUnstarted() {
				group.Go(func() { x.keep(ctx, m, beforeStep) })
			}
		case <-minutes.C:
			if err := x.ledger.Summarise(); err != nil {
				x.log.Error("cannot summarise the ledger", "error", err)
			}
		}
	}
}

// Open opens a market, with the client as its opener.
func (x *Exchange) Open(ctx context.Context, client negotiation.Client, d Description) (Status, error) {
	if err := d.complete(x.now()); err != nil {
		return Status{}, err
	}
	m, err := newMarket(spec{d, client.Name, client.Admin}, state{Period: d.Start, Cleared: x.now()})
	if err != nil {
		return Status{}, err
	}
	x.opening.Lock()
	defer x.opening.Unlock()
	if err := x.checkOpening(client, d.Name); err != nil {
		return Status{}, err
	}
	if err := x.publish(marketTemplate(d.Name), m.goodsOf(&auction.Node{})); err != nil {
		return Status{}, err
	}
	c := &negotiation.Change{Events: []api.Event{m.event(Opened, "a %s %s market", d.Mechanism, d.Kind)}}
	specs.Put(&c.Writes, d.Name, &m.spec)
	states.Put(&c.Writes, d.Name, &m.state)
	if err := x.lifecycle.Apply(ctx, c); err != nil {
		return Status{}, err
	}
	x.activate(m)
	return m.statusFor(client), nil
}

// checkOpening refuses a name that is taken, and a client at its limit. It needs x.opening.
func (x *Exchange) checkOpening(client negotiation.Client, name string) error {
	_, err := x.store.Get(string(specs), name)
	if err == nil {
		return agreement.WrongState.In("name", "there is a market %s already", name)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	own := slices.DeleteFunc(x.open(), func(m *market) bool { return m.Opener != client.Name })
	if len(own) >= maxOpen && !client.Admin {
		return agreement.TooMany.Fault("you have %d open markets, which is the limit: close one", maxOpen)
	}
	return nil
}

// Markets says how all markets stand, closed ones too, by name.
func (x *Exchange) Markets(client negotiation.Client) (all []Status, err error) {
	for entry, err := range store.All(x.store, string(states), store.Range{}) {
		if err != nil {
			return nil, err
		}
		status, err := x.Market(client, entry.Key)
		if agreement.CodeOf(err) == agreement.NotFound { // it is still being opened
			continue
		}
		if err != nil {
			return nil, err
		}
		all = append(all, status)
	}
	return all, nil
}

// OpenMarkets says how the markets that have not closed stand, by name, as anyone may see them.
func (x *Exchange) OpenMarkets() (all []Status) {
	for _, m := range x.open() {
		all = append(all, m.statusFor(negotiation.Client{}))
	}
	return all
}

// Market says how one market stands.
func (x *Exchange) Market(client negotiation.Client, name string) (Status, error) {
	m, err := x.market(name)
	if err != nil {
		return Status{}, err
	}
	return m.statusFor(client), nil
}

// fullStatus says how one market stands, with the names that only its opener sees.
func (x *Exchange) fullStatus(name string) (Status, error) {
	m, err := x.market(name)
	if err != nil {
		return Status{}, err
	}
	return m.status(), nil
}

// awaitSettlement returns once any clearing that is under way in a market has been settled.
func (x *Exchange) awaitSettlement(name string) error {
	m, err := x.market(name)
	if err != nil {
		return err
	}
	m.turn.Lock()
	defer m.turn.Unlock()
	return nil
}

// unsoldLeaves returns the leaves that a site's asks for a period have not sold.
func (x *Exchange) unsoldLeaves(name, site string, period time.Time) (leaves []*auction.Node, err error) {
	m, err := x.market(name)
	if err != nil {
		return nil, err
	}
	for _, ask := range m.orders(func(o *Order) bool { return o.Site == site && o.Period.Equal(period) }) {
		rest, origins := m.unsold(ask)
		if len(origins) == 0 {
			continue
		}
		for _, leaf := range rest.Leaves() {
			leaves = append(leaves, leaf)
		}
	}
	return leaves, nil
}

// administer does something that only a market's opener or an admin may do. It acts between clearings.
func (x *Exchange) administer(ctx context.Context, client negotiation.Client, name string, act func(context.Context, *market) error) (Status, error) {
	m, err := x.market(name)
	if err != nil {
		return Status{}, err
	}
	if !m.administeredBy(client) {
		return Status{}, agreement.Forbidden.Fault("only an admin, or the client that opened the market %s, may do this", name)
	}
	ctx = context.WithoutCancel(ctx)
	m.turn.Lock()
	defer m.turn.Unlock()
	defer signal(m.wake)
	if err := x.settle(ctx, m); err != nil {
		return Status{}, err
	}
	if err := act(ctx, m); err != nil {
		return Status{}, fmt.Errorf("market %s: %w", name, err)
	}
	return m.statusFor(client), nil
}

// signal wakes the reader of a channel that has a buffer of one, without waiting.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
