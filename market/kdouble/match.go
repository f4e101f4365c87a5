package kdouble

import (
	"math/bits"
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// fraction is k, exactly.
type fraction struct{ numerator, denominator uint64 }

// between returns k x high + (1 - k) x low, rounded down.
func (k fraction) between(low, high api.Money) api.Money {
	upper, lower := bits.Mul64(uint64(high-low), k.numerator)
	share, _ := bits.Div64(upper, lower, k.denominator)
	return low + api.Money(share)
}

// pair is some units that pass between two leaves in a slot.
type pair struct {
	bid, ask, slot int32
	units          int64
	price          api.Money
}

func (a *Auction) settle(f *floor, outcome *auction.Outcome) {
	outcome.Quotes = make([]auction.Quote, len(f.lanes))
	pairs := make([][]pair, len(f.lanes))
	welfare := make([]api.Money, len(f.lanes))
	f.inParallel(len(f.lanes), func(from, to int) {
		for slot := from; slot < to; slot++ {
			outcome.Quotes[slot] = a.quote(&f.lanes[slot], slot)
			pairs[slot], welfare[slot] = a.match(f, &f.lanes[slot])
		}
	})
	for _, gained := range welfare {
		outcome.Welfare += gained
	}
	sorted := byBid(pairs, len(f.leaves))
	outcome.Trades = make([]auction.Trade, len(sorted))
	f.inParallel(len(sorted), func(from, to int) {
		for i, p := range sorted[from:to] {
			b := &f.leaves[p.bid]
			s := &f.leaves[p.ask]
			bid, ask := &f.book[b.order], &f.book[s.order]
			outcome.Trades[from+i] = auction.Trade{
				Bid: bid.ID, Buyer: bid.Trader, BidLeaf: int(b.number),
				Ask: ask.ID, Seller: ask.Trader, AskLeaf: int(s.number),
				Goods: a.rules.Goods, Units: p.units, From: int(p.slot), To: int(p.slot) + 1, Price: p.price,
			}
		}
	})
}

func (a *Auction) quote(l *lane, slot int) auction.Quote {
	quote := auction.Quote{Goods: a.rules.Goods, From: slot, To: slot + 1}
	if price := l.mth(); price < api.Overflow {
		quote.Buy = &price
	}
	if price := l.next(); price >= 0 {
		quote.Sell = &price
	}
	return quote
}

// match pairs and prices the winners of one slot.
func (a *Auction) match(f *floor, whole *lane) (pairs []pair, welfare api.Money) {
	pairs = make([]pair, 0, len(whole.heaps[buy][in])+len(whole.heaps[sell][in]))
	for _, lane := range f.separate(whole) {
		welfare += lane.welfare
		low := lane.next()
		high := lane.mth()
		first := len(pairs)
		pairs = f.uncross(f.pair(lane, pairs), first)
		for i := first; i < len(pairs); i++ {
			if !a.uniform {
				low, high = f.leaves[pairs[i].ask].price, f.leaves[pairs[i].bid].price
			}
			pairs[i].price = a.k.between(low, high).Times(pairs[i].units)
		}
	}
	return pairs, welfare
}

// byBid is a counting sort, after which a large book is read in order.
func byBid(slots [][]pair, leaves int) []pair {
	next := make([]int32, leaves+1)
	for _, pairs := range slots {
		for i := range pairs {
			next[pairs[i].bid+1]++
		}
	}
	for i := range leaves {
		next[i+1] += next[i]
	}
	sorted := make([]pair, next[leaves])
	for _, pairs := range slots {
		for _, p := range pairs {
			sorted[next[p.bid]] = p
			next[p.bid]++
		}
	}
	return sorted
}

func (f *floor) leafOf(r rank) *leaf { return &f.leaves[f.entries[r.entry()].leaf] }

// separate splits a lane if one trader wins so much on both sides that it would have to trade
// with itself. The best allocation then has that trader in every trade, so there is one lane
// where it buys and one where it sells. Otherwise it returns the lane itself.
func (f *floor) separate(whole *lane) []*lane {
	var trader int32
	if f.twoSided {
		trader = f.dominant(whole)
	}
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
				l := f.leafOf(r)
				to := 1 - side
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
			won[seller] += f.entries[r.entry()].units[in]
			if won[seller] > volume {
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
		pairs = append(pairs, pair{bid.leaf, ask.leaf, bid.slot, units, 0})
		bid.units[in] -= units
		if bid.units[in] == 0 {
			b--
		}
		ask.units[in] -= units
		if ask.units[in] == 0 {
			a--
		}
	}
	return pairs
}

// uncross swaps partners, from the first pair of a lane on, until no trader is
// paired with itself. Any winning bid can meet any winning ask, and separate
// has made sure of enough strangers.
func (f *floor) uncross(pairs []pair, first int) []pair {
	if !f.twoSided {
		return pairs
	}
	searched := map[int32]int{}
	for i, end := first, len(pairs); i < end; i++ {
		trader := f.leaves[pairs[i].ask].seller
		for f.leaves[pairs[i].bid].seller == trader && pairs[i].units > 0 {
			own := &pairs[i]
			other := &pairs[first+searched[trader]]
			if other.units == 0 || f.leaves[other.bid].seller == trader || f.leaves[other.ask].seller == trader {
				searched[trader]++
				continue
			}
			units := min(own.units, other.units)
			own.units, other.units = own.units-units, other.units-units
			pairs = append(pairs, pair{own.bid, other.ask, own.slot, units, 0}, pair{other.bid, own.ask, own.slot, units, 0})
		}
	}
	return pairs[:first+len(slices.DeleteFunc(pairs[first:], func(p pair) bool { return p.units == 0 }))]
}
