package market

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/market/auction"
)

// floor is the orders of one clearing. It wraps the market's mechanism, and adds three things
// that a mechanism does not know: asks may be partly sold, a bid may take only some sites, and
// a bid may have to be filled wholly.
type floor struct {
	auction.Mechanism
	market *market
	orders []*Order
	byID   map[string]*Order
	serves func(site, client string) bool
}

func newFloor(m *market, orders []*Order, serves func(site, client string) bool) *floor {
	f := &floor{m.mechanism, m, orders, make(map[string]*Order, len(orders)), serves}
	for _, o := range orders {
		f.byID[o.ID] = o
	}
	return f
}

// takes reports whether a bid may be filled at a site.
func (f *floor) takes(bid *Order, site string) bool {
	return (len(bid.Sites) == 0 || slices.Contains(bid.Sites, site)) && f.serves(site, bid.Trader)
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

// Clear first clears the bids that take every site on offer. It then clears each
// group of bids that take the same few sites, against the asks that are left there.
func (f *floor) Clear(book []auction.Order) (*auction.Outcome, error) {
	asks := f.copyAsks(book)
	all := &auction.Outcome{}
	for i, bids := range f.groupBids(book, asks) {
		eligible := asks
		if i > 0 {
			bid := f.byID[bids[0].ID]
			eligible = slices.DeleteFunc(slices.Clone(asks), func(ask *Order) bool { return !f.takes(bid, ask.Site) })
		}
		outcome, err := f.clearGroup(bids, eligible)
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

// copyAsks returns copies of a book's asks, to whose deals a clearing may add.
func (f *floor) copyAsks(book []auction.Order) (asks []*Order) {
	for i := range book {
		if o := *f.byID[book[i].ID]; o.Side == auction.Ask {
			o.Deals = slices.Clone(o.Deals)
			asks = append(asks, &o)
		}
	}
	return asks
}

// groupBids groups a book's bids by which of the asks' sites they take. The first
// group takes them all, and may be empty.
func (f *floor) groupBids(book []auction.Order, asks []*Order) [][]auction.Order {
	offered := map[string]bool{}
	for _, ask := range asks {
		offered[ask.Site] = true
	}
	sites := slices.Sorted(maps.Keys(offered))
	groups := [][]auction.Order{nil}
	groupOf := map[string]int{strings.Join(sites, " "): 0}
	for _, bid := range book {
		o := f.byID[bid.ID]
		if o.Side != auction.Bid {
			continue
		}
		taken := slices.DeleteFunc(slices.Clone(sites), func(site string) bool { return !f.takes(o, site) })
		key := strings.Join(taken, " ")
		i, known := groupOf[key]
		if !known {
			i = len(groups)
			groupOf[key] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], bid)
	}
	return groups
}

// clearGroup clears some bids against some asks, and adds the trades to the asks' deals.
func (f *floor) clearGroup(book []auction.Order, asks []*Order) (*auction.Outcome, error) {
	origins := map[string][]int{}
	byID := map[string]*Order{}
	for _, ask := range asks {
		if rest, from := f.market.unsold(ask); len(from) > 0 {
			book = append(book, rest)
			origins[ask.ID] = from
			byID[ask.ID] = ask
		}
	}
	// The rest of an ask that was sold in many small parts can pass the mechanism's limits.
	// Such an ask is left out, so that it does not stop the others.
	book = slices.DeleteFunc(book, func(o auction.Order) bool { return o.Side == auction.Ask && f.Admit(&o) != nil })
	slices.SortFunc(book, func(a, b auction.Order) int { return strings.Compare(a.ID, b.ID) })
	outcome, err := f.clearWhole(book)
	for agreement.CodeOf(err) == agreement.TooLarge && len(book) > 0 { // the newest orders wait for a later clearing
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

// exactRetries is how often a book is cleared again with only its partly filled bids
// left out. After that, clearWhole also leaves out the larger half of the all-or-none
// bids that got nothing, which bounds its work.
const exactRetries = 16

// clearWhole clears a book so that no all-or-none bid is partly filled. It leaves out
// any that is, and clears again, so that other bids get the capacity.
func (f *floor) clearWhole(book []auction.Order) (*auction.Outcome, error) {
	for retry := 0; ; retry++ {
		outcome, err := f.Mechanism.Clear(book)
		if err != nil {
			return nil, err
		}
		lacking := f.lacking(outcome.Trades)
		leftOut := map[string]bool{}
		for id, amount := range lacking {
			if amount > 0 {
				leftOut[id] = true
			}
		}
		if len(leftOut) == 0 {
			return outcome, nil
		}
		if retry >= exactRetries {
			// The largest bids that got nothing are the likeliest to be partly filled next.
			unfilled := f.largestUnfilled(book, lacking)
			for _, bid := range unfilled[:len(unfilled)/2] {
				leftOut[bid.ID] = true
			}
		}
		book = slices.DeleteFunc(slices.Clone(book), func(o auction.Order) bool { return leftOut[o.ID] })
	}
}

// lacking returns, for each all-or-none bid among the trades, how many unit-slots it still lacks.
func (f *floor) lacking(trades []auction.Trade) map[string]int64 {
	lacking := map[string]int64{}
	for _, t := range trades {
		bid := f.byID[t.Bid]
		if !bid.indivisible() {
			continue
		}
		if _, seen := lacking[t.Bid]; !seen {
			lacking[t.Bid] = unitSlots(&bid.Xor[t.BidLeaf])
		}
		lacking[t.Bid] -= t.Units * int64(t.To-t.From)
	}
	return lacking
}

// largestUnfilled returns a book's all-or-none bids that have no trade, largest first.
func (f *floor) largestUnfilled(book []auction.Order, traded map[string]int64) (bids []*Order) {
	for i := range book {
		o := f.byID[book[i].ID]
		if _, has := traded[o.ID]; !has && o.Side == auction.Bid && o.indivisible() {
			bids = append(bids, o)
		}
	}
	slices.SortStableFunc(bids, func(a, b *Order) int { return cmp.Compare(unitSlots(&b.Xor[0]), unitSlots(&a.Xor[0])) })
	return bids
}

func unitSlots(leaf *auction.Node) int64 { return leaf.Units * int64(leaf.Length) }

// deal returns a trade as its ask records it.
func (d *Description) deal(ask *Order, t *auction.Trade) Deal {
	return Deal{
		Block: d.block(ask.Period, &auction.Node{Goods: t.Goods}, t.Units, t.From, t.To),
		Site:  ask.Site,
		Price: t.Price,
		Leaf:  t.AskLeaf,
		Units: t.Units,
	}
}
