package market

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// Seller is an admin's consent that a site's idle cores are offered in a market.
type Seller struct {
	Site, Owner, Market string
	Price               float64 // the least for a core-hour, in minor units
	Speed               float64
	Cores               int64 // the most to offer; all, if zero
	// Bundle is the cores that are sold as one in a combinatorial market. If it
	// is zero, all that are idle together are.
	Bundle int64
}

// sell has each of a market's sellers post one ask for the period. Anyone can
// open a market under a free name, so only an admin's or the owner's will do.
func (s *Server) sell(ctx context.Context, m *market) {
	st := m.current()
	for _, seller := range s.config.Sellers {
		if seller.Market != m.Name || !m.ByAdmin && m.Opener != seller.Owner || st.Closed || s.now() >= m.closes(st.Period) {
			continue
		}
		if err := s.offerIdle(ctx, m, seller, st.Period); err != nil && ctx.Err() == nil {
			s.config.Log.Warn("cannot offer a site's idle cores", "site", seller.Site, "market", m.Name, "error", err)
		}
	}
}

func (s *Server) offerIdle(ctx context.Context, m *market, seller Seller, period time.Time) error {
	key := sellKey(seller.Site, m.Name, period)
	if _, posted, err := s.errand(key); err != nil || posted != nil {
		return err
	}
	idle, err := s.idleCores(ctx, m, seller.Site, period)
	if err != nil {
		return err
	}
	goods := m.goodsOf(&auction.Node{})
	if goods.CPU.Units == 0 {
		return agreement.Invalid.Fault("the market trades no cores")
	}
	if m.Mechanism == Combinatorial {
		goods.CPU.Units = cmp.Or(seller.Bundle, 1)
	}
	for slot := range idle {
		idle[slot] = min(idle[slot], cmp.Or(seller.Cores, math.MaxInt64)) / goods.CPU.Units
	}
	t := &Ticket{Order: auction.Order{Side: auction.Ask}, Site: seller.Site, Period: period}
	if m.Mechanism == Fitness {
		idle = slices.Repeat([]int64{slices.Min(idle)}, m.Slots)
		t.Bargain = &auction.Bargain{Area: &auction.Area{Speed: seller.Speed}}
	}
	for _, leaf := range layers(idle) {
		leaf.Goods = goods
		if m.Mechanism == Combinatorial && seller.Bundle == 0 {
			leaf.Goods.CPU.Units, leaf.Units = leaf.Units, 1
		}
		// The allowance keeps an exact price from being rounded up by a float's error.
		leaf.Price = new(api.Money(math.Ceil(seller.Price*m.unitHours(leaf.Goods, 1, 1) - 1e-6)))
		t.Or = append(t.Or, leaf)
	}
	t.Or = t.Or[:min(len(t.Or), maxLots)]
	switch len(t.Or) {
	case 0:
		return nil
	case 1:
		t.Node = t.Or[0]
	}
	return s.run(ctx, errand{key: key}, seller.Owner, m, t)
}

// idleCores returns the cores that are free throughout each slot of a period.
func (s *Server) idleCores(ctx context.Context, m *market, site string, period time.Time) ([]int64, error) {
	idle := slices.Repeat([]int64{math.MaxInt64}, m.Slots)
	end := m.slotStart(period, m.Slots)
	for from := period; from.Before(end); {
		stretches, err := s.capacity.Idle(ctx, site, from, end)
		if err != nil {
			return nil, err
		}
		for _, free := range stretches {
			for slot := int((free.Start.Unix() - period.Unix()) / m.SlotSeconds); m.slotStart(period, slot).Before(free.End); slot++ {
				idle[slot] = min(idle[slot], max(0, free.Free[api.Cores]))
			}
			from = free.End
		}
	}
	return idle, nil
}
