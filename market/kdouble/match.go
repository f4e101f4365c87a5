package kdouble

import (
	"math/bits"

	"parley.example/parley/market/auction"
)

// fraction is k, exactly.
type fraction struct{ numerator, denominator uint64 }

// between returns k x high + (1 - k) x low, rounded down.
func (k fraction) between(low, high auction.Money) auction.Money {
	upper, lower := bits.Mul64(uint64(high-low), k.numerator)
	share, _ := bits.Div64(upper, lower, k.denominator)
	return low + auction.Money(share)
}

// pair is some units that pass between two leaves.
type pair struct {
	bid, ask *leaf
	units    int64
}

func (a *Auction) settle(f *floor, outcome *auction.Outcome) {
	most := 0
	for slot := range f.lanes {
		most += len(f.lanes[slot].heaps[buy][in]) + len(f.lanes[slot].heaps[sell][in])
	}
	outcome.Trades = make([]auction.Trade, 0, most)
	var pairs []pair
	for slot := range f.lanes {
		quote := auction.Quote{Goods: a.rules.Goods, From: slot, To: slot + 1}
		if price := f.lanes[slot].mth(); price < auction.Overflow {
			quote.Buy = &price
		}
		if price := f.lanes[slot].next(); price >= 0 {
			quote.Sell = &price
		}
		outcome.Quotes = append(outcome.Quotes, quote)
		for _, lane := range f.separate(&f.lanes[slot]) {
			outcome.Welfare += lane.welfare
			low, high := lane.next(), lane.mth()
			pairs = uncross(f.pair(lane, pairs[:0]))
			for _, p := range pairs {
				if !a.uniform {
					low, high = p.ask.price, p.bid.price
				}
				bid, ask := &f.book[p.bid.order], &f.book[p.ask.order]
				outcome.Trades = append(outcome.Trades, auction.Trade{
					Bid: bid.ID, Buyer: bid.Trader, BidLeaf: int(p.bid.number),
					Ask: ask.ID, Seller: ask.Trader, AskLeaf: int(p.ask.number),
					Goods: a.rules.Goods, Units: p.units, From: slot, To: slot + 1,
					Price: a.k.between(low, high).Times(p.units),
				})
			}
		}
	}
}

func (f *floor) leafOf(r rank) *leaf { return &f.leaves[f.entries[r.entry()].leaf] }

// separate returns the lane itself, unless one trader wins so much on both
// sides that it would have to trade with itself. The best that can be done then
// has that trader in every trade: one lane where it buys, and one where it sells.
func (f *floor) separate(whole *lane) []*lane {
	trader := f.dominant(whole)
	if trader == 0 {
		return []*lane{whole}
	}
	units := map[int32]int64{}
	for _, heaps := range whole.heaps {
		for heap, ranks := range heaps {
			for _, r := range ranks {
				units[r.entry()] += f.entries[r.entry()].units[heap]
				f.entries[r.entry()].units[heap] = 0
			}
		}
	}
	lanes := []*lane{{entries: f.entries}, {entries: f.entries}}
	for side, heaps := range whole.heaps {
		for _, ranks := range heaps {
			for _, r := range ranks {
				l, to := f.leafOf(r), 1-side
				if l.seller == trader {
					to = side
				}
				lanes[to].insert(side, r.entry(), l.price, units[r.entry()])
				delete(units, r.entry()) // a split entry comes up twice
			}
		}
	}
	return lanes
}

// dominant returns the seller, if any, whose winning bids and asks have more
// units than are traded in all. There cannot be two.
func (f *floor) dominant(l *lane) int32 {
	var volume int64
	won := map[int32]int64{}
	for _, r := range l.heaps[buy][in] {
		units := f.entries[r.entry()].units[in]
		volume += units
		if seller := f.leafOf(r).seller; seller != 0 {
			won[seller] += units
		}
	}
	for _, r := range l.heaps[sell][in] {
		if seller := f.leafOf(r).seller; won[seller] > 0 {
			if won[seller] += f.entries[r.entry()].units[in]; won[seller] > volume {
				return seller
			}
		}
	}
	return 0
}

// pair matches the highest winning bid with the lowest winning ask, and so on.
// It uses the lane up.
func (f *floor) pair(l *lane, pairs []pair) []pair {
	bids, asks := l.heaps[buy][in], l.heaps[sell][in]
	sortRanks(bids)
	sortRanks(asks)
	for b, a := len(bids)-1, len(asks)-1; b >= 0; {
		bid, ask := &f.entries[bids[b].entry()], &f.entries[asks[a].entry()]
		units := min(bid.units[in], ask.units[in])
		pairs = append(pairs, pair{&f.leaves[bid.leaf], &f.leaves[ask.leaf], units})
		if bid.units[in] -= units; bid.units[in] == 0 {
			b--
		}
		if ask.units[in] -= units; ask.units[in] == 0 {
			a--
		}
	}
	return pairs
}

// uncross swaps partners until no trader is paired with itself. Any winning bid
// can meet any winning ask, and separate has made sure of enough strangers.
func uncross(pairs []pair) []pair {
	searched := map[int32]int{}
	for i := range pairs {
		trader := pairs[i].ask.seller
		for pairs[i].bid.seller == trader && pairs[i].units > 0 {
			own, other := &pairs[i], &pairs[searched[trader]]
			if other.units == 0 || other.bid.seller == trader || other.ask.seller == trader {
				searched[trader]++
				continue
			}
			units := min(own.units, other.units)
			own.units, other.units = own.units-units, other.units-units
			pairs = append(pairs, pair{own.bid, other.ask, units}, pair{other.bid, own.ask, units})
		}
	}
	kept := pairs[:0]
	for _, p := range pairs {
		if p.units > 0 {
			kept = append(kept, p)
		}
	}
	return kept
}
