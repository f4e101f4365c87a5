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
func (s *Server) settle(ctx context.Context, m *market) error {
	st := m.current()
	if len(st.Unsettled) > 0 {
		won := map[string][]auction.Trade{}
		for _, t := range st.Unsettled {
			won[t.Bid] = append(won[t.Bid], t)
		}
		err := s.inChunks(ctx, m, m.orders(func(o *Order) bool { return won[o.ID] != nil }), func(c *chunk, bid *Order) error {
			return c.fill(ctx, *bid, won[bid.ID])
		})
		if err != nil {
			return err
		}
		st.Unsettled = nil
		if err := s.lifecycle.Apply(ctx, m.become(st)); err != nil {
			return err
		}
	}
	orphans := slices.DeleteFunc(m.orders(func(o *Order) bool { return o.Need != "" }), func(o *Order) bool { return !s.orphaned(o) })
	err := s.inChunks(ctx, m, orphans, func(c *chunk, o *Order) error {
		return c.end(*o, nil, unwanted)
	})
	if err != nil {
		return err
	}
	over := m.orders(func(o *Order) bool { return st.Closed || !o.Period.Equal(st.Period) })
	return s.inChunks(ctx, m, over, func(c *chunk, o *Order) error {
		return c.end(*o, nil, "trading ended before it was matched")
	})
}

// chunk is one change of a settlement, as it is put together.
type chunk struct {
	*Server
	market *market
	change *negotiation.Change
	asks   map[string]*Order // those that have sold something in it
}

func (s *Server) inChunks(ctx context.Context, m *market, all []*Order, add func(*chunk, *Order) error) error {
	for some := range slices.Chunk(all, max(smallestChunk, (len(all)+mostChunks-1)/mostChunks)) {
		err := negotiation.ErrStale
		for errors.Is(err, negotiation.ErrStale) { // a trader has asked to withdraw meanwhile
			c := &chunk{s, m, &negotiation.Change{}, map[string]*Order{}}
			err = c.build(some, add)
			if err == nil {
				err = s.lifecycle.Apply(ctx, c.change)
			} else {
				undo(ctx, c.change)
			}
			if errors.Is(err, negotiation.ErrStale) { // the change that won may not be readable yet
				if err := s.lifecycle.Apply(ctx, &negotiation.Change{}); err != nil {
					return err
				}
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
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
	return orders.Get(c.config.Store, id)
}

// fill gives a bid its leases and has it pay or, if a site refuses one, neither.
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
		if err := into(leases)(c.capacity.Lease(lot, bid.Trader, bid.Need, lots[lot])); err != nil {
			undo(ctx, leases)
			c.config.Log.Error("a site cannot deliver a lease", "bid", bid.ID, "error", err)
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
	if err := c.retire(c.change, c.market, o, payments); err != nil {
		return err
	}
	o.Open = false
	return c.advance(&o, problem)
}

// advance brings an order's agreement up to it. Problem is for one that has not traded.
func (c *chunk) advance(o *Order, problem string) error {
	r, err := negotiation.ReadRecord(c.config.Store, o.ID)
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
		r.Due = c.describe(o).End.Unix()
	}
	c.change.Records = append(c.change.Records, r)
	return nil
}
