package market

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

// Pauses of a market's own work, in seconds.
const (
	maxPause   = 30 // bounds how long a step of the clock, or a site's new idle time, goes unnoticed
	retryPause = 2
)

// keep runs a market until it has closed, and its last order has ended.
func (s *Server) keep(ctx context.Context, m *market) {
	for ctx.Err() == nil {
		s.sell(ctx, m)
		next, err := s.step(ctx, m)
		if err != nil && ctx.Err() == nil {
			s.config.Log.Error("a market cannot go on, and will try again", "market", m.Name, "error", err)
			next = s.now() + retryPause
		}
		if status := m.status(negotiation.Client{}); err == nil && status.Closed && status.Bids+status.Asks == 0 {
			return
		}
		select {
		case <-time.After(instant(min(next, s.now()+maxPause)).Sub(s.config.Now())):
		case <-m.wake:
		case <-ctx.Done():
		}
	}
}

// step does what is due in a market, and says when to look again.
func (s *Server) step(ctx context.Context, m *market) (next int64, err error) {
	m.turn.Lock()
	defer m.turn.Unlock()
	if err := s.settle(ctx, m); err != nil {
		return 0, err
	}
	m.mu.Lock()
	st := m.state
	arrived := m.arrived
	now := s.now()
	schedule := m.Clearing
	// A round is played on time even if nothing has changed, since that ends the rounds.
	waiting := arrived > 0 || st.Rounds.Played > 0
	m.mu.Unlock()
	next = m.closes(st.Period)
	if st.Closed {
		return negotiation.NotDue, nil
	}
	if schedule.Seconds > 0 && waiting {
		next = min(next, (st.Cleared/schedule.Seconds+1)*schedule.Seconds)
	}
	if now < next && (schedule.Orders == 0 || arrived < schedule.Orders) {
		return next, nil
	}
	return now, s.clear(ctx, m)
}

// Clear clears a market now, or plays a round of it.
func (s *Server) Clear(ctx context.Context, client negotiation.Client, name string) (Status, error) {
	return s.govern(ctx, client, name, s.clear)
}

// Close ends a market without clearing it. The trades that it has made stand.
func (s *Server) Close(ctx context.Context, client negotiation.Client, name string) (Status, error) {
	return s.govern(ctx, client, name, func(ctx context.Context, m *market) error {
		st := m.current()
		if st.Closed {
			return nil
		}
		st.Closed = true
		st.Quotes = nil
		if err := s.lifecycle.Apply(ctx, m.become(st, m.event(Closed, "it was closed"))); err != nil {
			return err
		}
		return s.settle(ctx, m)
	})
}

// clear decides who trades, stores that, and settles it. It needs m.turn.
func (s *Server) clear(ctx context.Context, m *market) error {
	m.mu.Lock()
	st := m.state
	arrived := m.arrived
	now := s.now()
	m.mu.Unlock()
	if st.Closed {
		return m.errClosed()
	}
	// Once the period has begun, as after an outage, its slots are no longer whole.
	current := m.orders(func(o *Order) bool { return o.Period.Equal(st.Period) && now <= st.Period.Unix() })
	f := newFloor(m, slices.DeleteFunc(current, s.orphaned))
	outcome, final, err := f.play(&st.Rounds)
	if err != nil {
		return err
	}
	last := now >= m.closes(st.Period) || final
	if last || m.Clearing.Rounds == 0 {
		st.Unsettled = outcome.Trades
	}
	st.Clearings = st.Clearings + 1
	st.Cleared = now
	st.Quotes = outcome.Quotes
	c := &negotiation.Change{}
	if len(f.orders) > 0 {
		f.report(c, &st)
	}
	if last {
		m.endPeriod(c, &st, now)
	}
	c.Merge(m.become(st))
	if err := s.lifecycle.Apply(ctx, c); err != nil {
		return err
	}
	m.mu.Lock()
	m.arrived -= arrived
	m.mu.Unlock()
	return s.settle(ctx, m)
}

// endPeriod moves a state on to the next period that can still be traded.
func (m *market) endPeriod(c *negotiation.Change, st *state, now int64) {
	st.Rounds = auction.Rounds{}
	st.Quotes = nil
	st.Closed = !m.Repeat
	if st.Closed {
		c.Events = append(c.Events, m.event(Closed, "its period has been traded"))
		return
	}
	length := m.periodSeconds()
	st.Period = instant(st.Period.Unix() + (max(0, now-m.closes(st.Period))/length+1)*length)
}

// floor is the orders of one clearing. As a mechanism, it adds to the market's
// own that asks have been partly sold, and that a bid may take only some sites.
type floor struct {
	auction.Mechanism
	market *market
	orders []*Order
	byID   map[string]*Order
}

func newFloor(m *market, orders []*Order) *floor {
	f := &floor{m.mechanism, m, orders, make(map[string]*Order, len(orders))}
	for _, o := range orders {
		f.byID[o.ID] = o
	}
	return f
}

// play clears the floor, and reports whether that was the last of its rounds.
// Rounds begin once there are both bids and asks.
func (f *floor) play(rounds *auction.Rounds) (outcome *auction.Outcome, final bool, err error) {
	book := make([]auction.Order, len(f.orders))
	sides := map[auction.Side]bool{}
	for i, o := range f.orders {
		book[i] = o.Order
		sides[o.Side] = true
	}
	rounds.Limit = f.market.Clearing.Rounds
	if rounds.Limit > 0 && (len(sides) == 2 || rounds.Played > 0) {
		return rounds.Play(f, book)
	}
	outcome, err = f.Clear(book)
	return outcome, false, err
}

// Clear first clears the bids that take every site on offer, and then each
// group of those that take the same few, against what is left there.
func (f *floor) Clear(book []auction.Order) (*auction.Outcome, error) {
	var asks []*Order
	offered := map[string]bool{}
	for i := range book {
		if o := *f.byID[book[i].ID]; o.Side == auction.Ask {
			o.Deals = slices.Clone(o.Deals)
			asks = append(asks, &o)
			offered[o.Site] = true
		}
	}
	sites := slices.Sorted(maps.Keys(offered))
	groups := [][]auction.Order{nil}
	places := map[string]int{strings.Join(sites, " "): 0}
	for _, bid := range book {
		if o := f.byID[bid.ID]; o.Side == auction.Bid {
			key := strings.Join(slices.DeleteFunc(slices.Clone(sites), func(site string) bool { return !o.takes(site) }), " ")
			if _, known := places[key]; !known {
				places[key] = len(groups)
				groups = append(groups, nil)
			}
			groups[places[key]] = append(groups[places[key]], bid)
		}
	}
	all := &auction.Outcome{}
	for i, bids := range groups {
		outcome, err := f.pass(bids, slices.DeleteFunc(slices.Clone(asks), func(ask *Order) bool { return i > 0 && !f.byID[bids[0].ID].takes(ask.Site) }))
		if err != nil {
			return nil, err
		}
		all.Trades = append(all.Trades, outcome.Trades...)
		if i == 0 {
			all.Quotes = outcome.Quotes
		}
	}
	slices.SortStableFunc(all.Trades, func(a, b auction.Trade) int { return strings.Compare(a.Bid, b.Bid) })
	return all, nil
}

// pass clears some bids against some asks, to whose deals it adds.
func (f *floor) pass(book []auction.Order, asks []*Order) (*auction.Outcome, error) {
	origins := map[string][]int{}
	byID := map[string]*Order{}
	for _, ask := range asks {
		if rest, from := f.market.unsold(ask); len(from) > 0 {
			book = append(book, rest)
			origins[ask.ID] = from
			byID[ask.ID] = ask
		}
	}
	// An ask that is sold in shreds can outgrow what was admitted. It must not stop the rest.
	book = slices.DeleteFunc(book, func(o auction.Order) bool { return o.Side == auction.Ask && f.Admit(&o) != nil })
	slices.SortFunc(book, func(a, b auction.Order) int { return strings.Compare(a.ID, b.ID) })
	outcome, err := f.clearWhole(book)
	for agreement.CodeOf(err) == agreement.TooLarge && len(book) > 0 { // the newest wait their turn
		book = book[:len(book)/2]
		outcome, err = f.clearWhole(book)
	}
	if err != nil {
		return nil, err
	}
	for i := range outcome.Trades {
		t := &outcome.Trades[i]
		ask := byID[t.Ask]
		t.AskLeaf = origins[t.Ask][t.AskLeaf]
		ask.Deals = append(ask.Deals, f.market.deal(ask, t))
	}
	return outcome, nil
}

// maxRetries bounds how often a book is cleared again to give others what a partly filled bid cannot use.
const maxRetries = 3

// clearWhole clears a book without those of the agent's bids that would be only partly filled.
func (f *floor) clearWhole(book []auction.Order) (*auction.Outcome, error) {
	for retry := 0; ; retry++ {
		outcome, err := f.Mechanism.Clear(book)
		if err != nil {
			return nil, err
		}
		lacking := map[string]int64{}
		for _, t := range outcome.Trades {
			if bid := f.byID[t.Bid]; bid.Need != "" || bid.AllOrNone {
				leaf := &bid.Xor[t.BidLeaf]
				lacking[t.Bid] = cmp.Or(lacking[t.Bid], leaf.Units*int64(leaf.Length)) - t.Units*int64(t.To-t.From)
			}
		}
		all := len(outcome.Trades)
		outcome.Trades = slices.DeleteFunc(outcome.Trades, func(t auction.Trade) bool { return lacking[t.Bid] > 0 })
		if len(outcome.Trades) == all || retry == maxRetries {
			return outcome, nil
		}
		book = slices.DeleteFunc(slices.Clone(book), func(o auction.Order) bool { return lacking[o.ID] > 0 })
	}
}

// deal returns a trade as its ask records it.
func (d *Description) deal(ask *Order, t *auction.Trade) Deal {
	return Deal{d.block(ask.Period, &auction.Node{Goods: t.Goods}, t.Units, t.From, t.To), ask.Site, t.Price, t.AskLeaf, t.Units}
}
