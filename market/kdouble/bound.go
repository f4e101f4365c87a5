package kdouble

import (
	"math"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// bound returns an upper bound on the welfare of any placement. At any prices, traders who
// could each deal as they liked would together gain at least the best welfare. It starts at
// the lanes' quotes, and moves the prices against excess demand.
func (p *placer) bound(limit int64) api.Money {
	const rounds, patience = 400, 10
	prices := make([]float64, len(p.lanes))
	rounded := make([]api.Money, len(p.lanes))
	excess := make([]float64, len(p.lanes))
	for slot := range prices {
		lane := &p.lanes[slot]
		prices[slot] = float64(lane.next())
		if len(lane.heaps[sell][in]) == 0 {
			prices[slot] = float64(min(lane.mth(), auction.MaxWorth))
		}
	}
	best := api.Overflow
	pace := 1.0
	stalled := 0
	for round := 0; round == 0 || round < rounds && p.steps < limit && best > p.welfare; round++ {
		for slot, price := range prices {
			rounded[slot] = api.Money(math.Round(price))
		}
		total := p.surplus(rounded, excess)
		stalled++
		if total < best {
			best = total
			stalled = 0
		} else if stalled%patience == 0 {
			pace /= 2
		}
		norm := 0.0
		for _, units := range excess {
			norm += units * units
		}
		for slot, units := range excess {
			prices[slot] += pace * float64(total-p.welfare) * units / max(1, norm)
			prices[slot] = min(max(0, prices[slot]), float64(auction.MaxWorth))
		}
	}
	return best
}

// surplus returns what all claims would gain at some prices, and sets excess to
// the units that they would demand in each slot, less those supplied.
func (p *placer) surplus(prices []api.Money, excess []float64) (total api.Money) {
	clear(excess)
	gain := func(l *leaf, slot int32) api.Money {
		return max(0, l.price-prices[slot]) * api.Money(l.units)
	}
	var s spot
	for i := range p.claims {
		c := &p.claims[i]
		if l := &p.leaves[c.first]; l.side == sell {
			p.steps += int64(l.length)
			for slot := l.from; slot < l.to; slot++ {
				if prices[slot] > l.price {
					total = total.Plus((prices[slot] - l.price).Times(l.units))
					excess[slot] -= float64(l.units)
				}
			}
			continue
		}
		total = total.Plus(p.choose(c, gain, &s))
		for _, slot := range s.slots {
			if l := &p.leaves[s.leaf]; l.price > prices[slot] {
				excess[slot] += float64(l.units)
			}
		}
	}
	return total
}
