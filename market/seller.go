package market

import (
	"cmp"
	"context"
	"math"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// SellingSite is an admin's consent that a site's idle cores are offered in a market.
type SellingSite struct {
	Site, Owner, Market string
	Price               float64 // the least for a core-hour, in minor units
	Speed               float64
	Cores               int64 // the most to offer; all, if zero
	// Bundle is the cores that are sold as one in a combinatorial market. If it
	// is zero, all the cores that are idle together make one bundle. At a cluster each node does.
	Bundle int64
}

// seller is the selling agent. It offers the idle cores of sites, once for each period.
type seller struct {
	*services
	exchange *Exchange
	sites    []SellingSite
}

// sell posts the asks of the sites that sell in a market, unless they are posted already.
func (s *seller) sell(ctx context.Context, m Status) {
	if m.Closed || s.now() >= m.Closes.Unix() {
		return
	}
	for _, site := range s.sites {
		// Anyone can open a market under a free name, so only an admin's or the owner's will do.
		trusted := m.openedByAdmin || m.Opener == site.Owner
		if site.Market != m.Name || !trusted {
			continue
		}
		if err := s.offerIdle(ctx, &m, site); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot offer a site's idle cores", "site", site.Site, "market", m.Name, "error", err)
		}
	}
}

func (s *seller) offerIdle(ctx context.Context, m *Status, site SellingSite) error {
	record, posted, err := readAgentOrder(s.store, sellKey(site.Site, m.Name, m.Period))
	if err != nil || posted != nil {
		return err
	}
	idle, err := s.idleCores(ctx, m, site.Site)
	if err != nil {
		return err
	}
	site.Bundle = cmp.Or(site.Bundle, s.capacity.NodeSize(site.Site))
	leaves, err := site.leaves(&m.Description, idle)
	if err != nil {
		return err
	}
	// A site whose idle time is very broken up needs more than one ask.
	for some := range slices.Chunk(leaves, maxLots) {
		if err := s.exchange.postForAgent(ctx, *record, site.Owner, m.Name, site.ticket(m, some), ""); err != nil {
			return err
		}
	}
	return nil
}

// leaves prices the cores that are idle in each slot, as the leaves of an ask.
func (site SellingSite) leaves(d *Description, idle []int64) ([]auction.Node, error) {
	goods := d.goodsOf(&auction.Node{})
	if goods.CPU.Units == 0 {
		return nil, agreement.Invalid.Fault("the market trades no cores")
	}
	if d.Mechanism == Combinatorial {
		goods.CPU.Units = cmp.Or(site.Bundle, 1)
	}
	units := make([]int64, len(idle))
	for slot, cores := range idle {
		units[slot] = min(cores, cmp.Or(site.Cores, math.MaxInt64)) / goods.CPU.Units
	}
	if d.Mechanism == Fitness { // its asks are for the whole period
		units = slices.Repeat([]int64{slices.Min(units)}, d.Slots)
	}
	leaves := layers(units)
	for i := range leaves {
		leaf := &leaves[i]
		leaf.Goods = goods
		if d.Mechanism == Combinatorial && site.Bundle == 0 {
			leaf.Goods.CPU.Units = leaf.Units
			leaf.Units = 1
		}
		// The allowance keeps an exact price from being rounded up by a float's error.
		leaf.Price = new(api.Money(math.Ceil(site.Price*d.unitHours(leaf.Goods, 1, 1) - 1e-6)))
	}
	return leaves, nil
}

func (site SellingSite) ticket(m *Status, leaves []auction.Node) *Ticket {
	t := &Ticket{Order: auction.Order{Side: auction.Ask, Node: auction.Node{Or: leaves}}, Site: site.Site, Period: m.Period}
	if len(leaves) == 1 {
		t.Node = leaves[0]
	}
	if m.Mechanism == Fitness {
		t.Bargain = &auction.Bargain{Area: &auction.Area{Speed: site.Speed}}
	}
	return t
}

// idleCores returns the cores that are free throughout each slot of the period that is being traded.
func (s *seller) idleCores(ctx context.Context, m *Status, site string) ([]int64, error) {
	period := m.Period
	idle := slices.Repeat([]int64{math.MaxInt64}, m.Slots)
	end := m.slotStart(period, m.Slots)
	for from := period; from.Before(end); {
		stretches, err := s.capacity.Idle(ctx, site, from, end, m.SlotSeconds)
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
