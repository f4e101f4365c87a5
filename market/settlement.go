package market

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

// Bids are settled, or orders ended, some at a time, so that other changes get their
// turn. An ask is stored again in each chunk that it sells in, so there are few chunks.
const (
	smallestChunk = 64
	mostChunks    = 16
)

// settle carries out the stored trades, and then ends the orders whose period
// is no longer traded or whose need is gone. It may be cut short anywhere. It needs m.turn.
func (x *Exchange) settle(ctx context.Context, m *market) error {
	st := m.current()
	if len(st.Unsettled) > 0 {
		won := map[string][]auction.Trade{}
		for _, t := range st.Unsettled {
			won[t.Bid] = append(won[t.Bid], t)
		}
		err := x.inChunks(ctx, m, m.orders(func(o *Order) bool { return won[o.ID] != nil }), func(c *chunk, bid *Order) error {
			return c.fill(ctx, *bid, won[bid.ID])
		})
		if err != nil {
			return err
		}
		st.Unsettled = nil
		if err := x.lifecycle.Apply(ctx, m.changeState(st)); err != nil {
			return err
		}
	}
	orphans := slices.DeleteFunc(m.orders(func(o *Order) bool { return o.Need != "" }), func(o *Order) bool { return !x.orphaned(o) })
	err := x.inChunks(ctx, m, orphans, func(c *chunk, o *Order) error {
		return c.end(*o, nil, unwanted)
	})
	if err != nil {
		return err
	}
	over := m.orders(func(o *Order) bool { return st.Closed || !o.Period.Equal(st.Period) })
	return x.inChunks(ctx, m, over, func(c *chunk, o *Order) error {
		return c.end(*o, nil, "trading ended before it was matched")
	})
}

// chunk is one change of a settlement, as it is put together.
type chunk struct {
	exchange *Exchange
	market   *market
	change   *negotiation.Change
	asks     map[string]*Order // the asks that have sold something in this chunk
}

// inChunks calls add for each order, and applies the resulting changes a chunk at a time.
func (x *Exchange) inChunks(ctx context.Context, m *market, all []*Order, add func(*chunk, *Order) error) error {
	size := max(smallestChunk, (len(all)+mostChunks-1)/mostChunks)
	for some := range slices.Chunk(all, size) {
		if err := x.applyChunk(ctx, m, some, add); err != nil {
			return err
		}
	}
	return nil
}

// applyChunk builds its change again if a trader has meanwhile asked to withdraw one of the orders.
func (x *Exchange) applyChunk(ctx context.Context, m *market, some []*Order, add func(*chunk, *Order) error) error {
	for {
		c := &chunk{x, m, &negotiation.Change{}, map[string]*Order{}}
		if err := c.build(some, add); err != nil {
			undo(ctx, c.change)
			return err
		}
		if err := x.lifecycle.Apply(ctx, c.change); !errors.Is(err, negotiation.ErrStale) {
			return err
		}
		// The change that won may not be readable yet, so wait for it to land.
		if err := x.lifecycle.Apply(ctx, &negotiation.Change{}); err != nil {
			return err
		}
	}
}

func undo(ctx context.Context, c *negotiation.Change) {
	if c.Undo != nil {
		c.Undo(ctx)
	}
}

func (c *chunk) build(some []*Order, add func(*chunk, *Order) error) error {
	for _, o := range some {
		if err := add(c, o); err != nil {
			return fmt.Errorf("order %s: %w", o.ID, err)
		}
	}
	for _, ask := range c.asks {
		var err error
		if _, left := c.market.unsold(ask); len(left) == 0 {
			err = c.end(*ask, nil, "")
		} else {
			c.market.save(c.change, ask)
			err = c.advance(ask, "")
		}
		if err != nil {
			return fmt.Errorf("order %s: %w", ask.ID, err)
		}
	}
	return nil
}

func (c *chunk) ask(id string) (*Order, error) {
	if ask := c.asks[id]; ask != nil {
		return ask, nil
	}
	return orders.Get(c.exchange.store, id)
}

// fill gives a bid its leases and has it pay for them. If a site refuses one lease, the bid
// gets none and pays nothing.
func (c *chunk) fill(ctx context.Context, bid Order, trades []auction.Trade) error {
	asks := map[string]*Order{}
	lots := map[string][]Block{}
	deals := make([]Deal, len(trades))
	for i, t := range trades {
		if asks[t.Ask] == nil {
			ask, err := c.ask(t.Ask)
			if err != nil {
				return err
			}
			asks[t.Ask] = ask
		}
		deals[i] = c.market.deal(asks[t.Ask], &t)
		lot := asks[t.Ask].lot(t.AskLeaf)
		lots[lot] = append(lots[lot], deals[i].Block)
	}
	leases := &negotiation.Change{}
	for _, lot := range slices.Sorted(maps.Keys(lots)) {
		if err := mergeInto(leases)(c.exchange.capacity.Lease(lot, bid.Trader, bid.Need, lots[lot])); err != nil {
			undo(ctx, leases)
			c.exchange.log.Error("a site cannot deliver a lease", "bid", bid.ID, "error", err)
			return c.end(bid, nil, "it won, but the site could not deliver")
		}
	}
	c.change.Merge(leases)
	payments := map[string]api.Money{}
	for i, t := range trades {
		ask := asks[t.Ask]
		deal := deals[i]
		c.asks[t.Ask] = ask
		ask.Deals = append(ask.Deals, deal)
		deal.Leaf = t.BidLeaf
		bid.Deals = append(bid.Deals, deal)
		payments[t.Seller] += t.Price
	}
	return c.end(bid, payments, "")
}

func (c *chunk) end(o Order, payments map[string]api.Money, problem string) error {
	if err := c.exchange.retire(c.change, c.market, o, payments); err != nil {
		return err
	}
	o.Open = false
	return c.advance(&o, problem)
}

// advance brings an order's agreement up to date with the order. Problem is the reason to give
// if the order has not traded.
func (c *chunk) advance(o *Order, problem string) error {
	r, err := negotiation.ReadRecord(c.exchange.store, o.ID)
	if err != nil {
		return err
	}
	switch {
	case len(o.Deals) == 0:
		r.State = api.Rejected
		r.Problem = problem
	case r.State.Terminating():
		r.State = api.ObservedAndTerminating
	default:
		r.State = api.Observed
	}
	if len(o.Deals) > 0 && !o.Open {
		r.Due = o.status(c.exchange.clock()).End.Unix()
	}
	c.change.Records = append(c.change.Records, r)
	return nil
}

// orphaned reports whether an order is the buying agent's bid for a need that is gone.
// Such a bid never trades, even if a crash has kept it from being withdrawn.
func (s *services) orphaned(o *Order) bool { return o.Need != "" && !s.capacity.Wanted(o.Need) }
