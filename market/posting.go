package market

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

// readOrder reads an offer as an order that its market would take, given room on the book and backing.
func (x *Exchange) readOrder(r negotiation.Request) (*market, *Order, error) {
	if r.Prior != nil {
		return nil, nil, agreement.WrongState.Fault("an order cannot be renegotiated: withdraw it, and post another")
	}
	m, err := x.market(marketName(r.Record.Template))
	if err != nil {
		return nil, nil, err
	}
	t, err := readTicket(r.Offer)
	if err != nil {
		return nil, nil, err
	}
	st := m.current()
	switch {
	case t.ID != "" || t.Trader != "":
		return nil, nil, agreement.Invalid.Fault("leave out id and trader: the market gives the one, and your token the other")
	case st.Closed:
		return nil, nil, m.errClosed()
	case !t.Period.IsZero() && !t.Period.Equal(st.Period):
		return nil, nil, agreement.WrongState.In("period", "the market is trading the one from %s", st.Period.Format(time.RFC3339))
	}
	t.ID = cmp.Or(r.Record.ID, "new") // a quote has no id
	t.Trader = r.Record.Owner
	t.Period = st.Period
	m.fillEstimates(&t)
	if err := cmp.Or(m.checkTrader(m.Opener, t.Trader, t.Side), m.mechanism.Admit(&t.Order), x.checkSites(&t), t.checkAllOrNone()); err != nil {
		return nil, nil, err
	}
	return m, &Order{Ticket: t, Market: m.Name, Posted: instant(x.now()), Open: true, Escrow: m.mechanism.Exposure(&t.Order)}, nil
}

func (m *market) errClosed() error {
	return agreement.WrongState.Fault("the market %s is closed", m.Name)
}

func (x *Exchange) checkSites(t *Ticket) error {
	if (t.Side == auction.Ask) != (t.Site != "") || t.Side == auction.Ask && t.Sites != nil {
		return agreement.Invalid.Fault(`an ask names its "site", and a bid may name the "sites" that it takes`)
	}
	for _, site := range t.Sites {
		if !x.capacity.HasSite(site) {
			return agreement.UnknownSite.In("sites", "there is no site %.60q", site)
		}
		if !x.capacity.Serves(site, t.Trader) {
			return agreement.Forbidden.In("sites", "the site %s has no user for the client %s: ask its admin", site, t.Trader)
		}
	}
	for i := range t.Leaves() {
		if t.Side == auction.Ask && i == maxLots {
			return agreement.TooLarge.Fault("an ask has at most %d leaves", maxLots)
		}
	}
	return nil
}

func (t *Ticket) checkAllOrNone() error {
	if t.AllOrNone && (t.Xor == nil || slices.ContainsFunc(t.Xor, func(n auction.Node) bool { return n.Length == 0 || n.Span != "" })) {
		return agreement.Invalid.In("all_or_none", `it is for an "xor" of leaves that each have a "length" and no "span"`)
	}
	return nil
}

// fillEstimates completes a ticket's bargain from the market's measured runs.
func (m *market) fillEstimates(t *Ticket) {
	if t.Bargain == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if area := t.Bargain.Area; area != nil {
		area.Class = cmp.Or(area.Class, t.Site)
		area.Speed = cmp.Or(area.Speed, m.learned.Speed(area.Class))
	}
	if load := t.Bargain.Service; load != nil {
		given := load.Fitness
		load.Work = cmp.Or(load.Work, m.learned.Work(t.Workload))
		load.Fitness = m.learned.Fitness(t.Workload)
		maps.Copy(load.Fitness, given)
	}
}

// prepare returns the change that backs an order and puts it on its book. Need is
// empty unless the buying agent posts the order.
func (x *Exchange) prepare(ctx context.Context, r negotiation.Request, need string) (*negotiation.Change, api.Status, error) {
	m, o, err := x.readOrder(r)
	if err != nil {
		return nil, api.Status{}, err
	}
	o.Need = need
	if err := m.reserveRoom(o); err != nil {
		return nil, api.Status{}, err
	}
	c := negotiation.ChangeOf(r.Record)
	c.Undo = func(context.Context) {
		m.put(&Order{Ticket: o.Ticket}) // an order that is not open gives up its room
	}
	if err := x.back(ctx, c, m, o); err != nil {
		c.Undo(ctx)
		return nil, api.Status{}, err
	}
	m.save(c, o)
	c.Merge(&negotiation.Change{After: func(context.Context) { m.countArrival() }})
	return c, o.status(x.clock()), nil
}

// checkRoom refuses an order that the book would not take now.
func (m *market) checkRoom(o *Order) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.book.check(o)
}

// reserveRoom keeps room on the book for an order that is about to be stored.
func (m *market) reserveRoom(o *Order) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A market that has closed since the order was read may have no goroutine left to end the order.
	if m.state.Closed {
		return m.errClosed()
	}
	if err := m.book.check(o); err != nil {
		return err
	}
	m.book.reserve(o)
	return nil
}

func (m *market) countArrival() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.arrived++
	signal(m.wake)
}

// takeOffBook keeps an order from trading, and reports whether it was on the book.
// The order keeps its room until its end is stored.
func (m *market) takeOffBook(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, listed := m.book.orders[id]
	delete(m.book.orders, id)
	return listed
}

// back adds to a change the escrow of a bid, or the lots of an ask.
func (x *Exchange) back(ctx context.Context, c *negotiation.Change, m *market, o *Order) error {
	if o.Escrow > 0 {
		return mergeInto(c)(x.ledger.Escrow(o.ID, o.Trader, o.Escrow))
	}
	if o.Side == auction.Bid {
		return nil
	}
	leaves := maps.Collect(o.Leaves())
	// At a cluster each lot keeps its nodes throughout, so the longest has the first choice.
	longestFirst := func(a, b int) int {
		return cmp.Or(cmp.Compare(leaves[b].To-leaves[b].From, leaves[a].To-leaves[a].From), cmp.Compare(a, b))
	}
	for _, i := range slices.SortedFunc(maps.Keys(leaves), longestFirst) {
		leaf := leaves[i]
		block := m.block(o.Period, leaf, leaf.Units, leaf.From, leaf.To)
		if err := mergeInto(c)(x.capacity.SetAside(ctx, o.lot(i), o.Site, o.Trader, block, m.goodsOf(leaf).CPU.Units)); err != nil {
			return err
		}
	}
	return nil
}

// mergeInto returns a function that merges a call's change into c, or passes on the call's error.
func mergeInto(c *negotiation.Change) func(*negotiation.Change, error) error {
	return func(part *negotiation.Change, err error) error {
		if err != nil {
			return err
		}
		c.Merge(part)
		return nil
	}
}

// save adds an order to a change, and to the book once that is durable.
func (m *market) save(c *negotiation.Change, o *Order) {
	orders.Put(&c.Writes, o.ID, o)
	if o.Open {
		c.Writes.Put(openOrders, o.ID, nil)
	} else {
		c.Writes.Delete(openOrders, o.ID)
	}
	c.Merge(&negotiation.Change{After: func(context.Context) { m.put(o) }})
}

func (m *market) put(o *Order) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.book.put(o)
}

// withdraw returns the change that takes back the part of an order that has not
// traded. It waits for a clearing that is under way, whose trades stand.
func (x *Exchange) withdraw(r *negotiation.Record) (*negotiation.Change, error) {
	m, err := x.market(marketName(r.Template))
	if err != nil {
		return nil, err
	}
	m.turn.Lock()
	defer m.turn.Unlock()
	o, err := orders.Get(x.store, r.ID)
	switch {
	case err != nil:
		return nil, err
	case len(m.current().Unsettled) > 0:
		return nil, agreement.WrongState.Fault("the market is settling a clearing: try again")
	case !o.Open && r.State == api.Terminated:
		return nil, agreement.WrongState.Fault("it has traded, and a trade is final")
	case !o.Open:
		return negotiation.ChangeOf(r), nil
	}
	if !m.takeOffBook(o.ID) { // the change that posted the order has yet to run its After
		return nil, negotiation.ErrStale
	}
	c := negotiation.ChangeOf(r)
	c.Undo = func(context.Context) {
		m.put(o)
		signal(m.wake)
	}
	if err := x.retire(c, m, *o, nil); err != nil {
		c.Undo(context.Background())
		return nil, err
	}
	return c, nil
}

// retire adds to a change the end of an order's trading. A bid makes its payments and gets the
// rest of its escrow back. An ask gets back the capacity that it did not sell.
func (x *Exchange) retire(c *negotiation.Change, m *market, o Order, payments map[string]api.Money) error {
	o.Open = false
	m.save(c, &o)
	if o.Side == auction.Bid {
		return mergeInto(c)(x.ledger.Settle(o.ID, o.Trader, payments))
	}
	for i := range o.Leaves() {
		if err := mergeInto(c)(x.capacity.Withdraw(o.lot(i))); err != nil {
			return err
		}
	}
	return nil
}
