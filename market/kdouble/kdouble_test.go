package kdouble_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/auction/auctiontest"
	"parley.example/parley/market/kdouble"
)

func leaf(units int64, from, to, length, price int) auction.Node {
	return auction.Node{Units: units, From: from, To: to, Length: length, Price: auctiontest.Price(price)}
}

func bid(id string, n auction.Node) auction.Order { return auctiontest.Order(auction.Bid, id, n) }
func ask(id string, n auction.Node) auction.Order { return auctiontest.Order(auction.Ask, id, n) }

// clearChecked also checks that each bid stays within one placement, and recounts the welfare.
func clearChecked(t *testing.T, config kdouble.Config, book []auction.Order) *auction.Outcome {
	t.Helper()
	outcome, orders := auctiontest.Clear(t, mechanism(t, config), book), auctiontest.ByID(book)
	var welfare api.Money
	taken := map[*auction.Node]map[int]int64{}
	for _, trade := range outcome.Trades {
		b, a := auctiontest.Leaf(orders[trade.Bid], trade.BidLeaf), auctiontest.Leaf(orders[trade.Ask], trade.AskLeaf)
		welfare += (*b.Price - *a.Price).Times(trade.Units)
		if taken[b] == nil {
			taken[b] = map[int]int64{}
		}
		taken[b][trade.From] += trade.Units
		for slot := range taken[b] {
			if b.Span == "" && max(slot-trade.From, trade.From-slot) >= b.Longest() {
				t.Fatalf("not adjoining: %+v", trade)
			}
		}
		if taken[b][trade.From] > b.Units || len(taken[b]) > b.Longest() || trade.Price > b.Price.Times(trade.Units) {
			t.Fatalf("past the bid: %+v", trade)
		}
	}
	if welfare != outcome.Welfare {
		t.Fatalf("the trades come to %d, not %d", welfare, outcome.Welfare)
	}
	return outcome
}

func Example() {
	m, _ := kdouble.New(kdouble.Config{Slots: 2})
	outcome, _ := m.Clear([]auction.Order{
		{ID: "a", Trader: "lab", Side: auction.Ask, Node: auction.Node{Units: 4, From: 1, To: 2, Price: new(api.Money(100))}},
		{ID: "b", Trader: "school", Side: auction.Bid, Node: auction.Node{Units: 3, To: 2, Length: 1, Price: new(api.Money(300))}},
	})
	fmt.Println(outcome.Welfare, outcome.Payments())
	// Output: 6.00 map[lab:6.00 school:-6.00]
}

// naiveBest tries every way to pair single units in one slot.
func naiveBest(bids, asks []auction.Order) (best api.Money) {
	if len(bids) == 0 {
		return 0
	}
	best = naiveBest(bids[1:], asks)
	for i, a := range asks {
		if a.Trader != bids[0].Trader && *a.Price < *bids[0].Price {
			best = max(best, *bids[0].Price-*a.Price+naiveBest(bids[1:], slices.Concat(asks[:i], asks[i+1:])))
		}
	}
	return best
}

func TestTradersOnBothSides(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 1000 {
		var book []auction.Order
		units := map[auction.Side][]auction.Order{}
		for i := range 7 {
			o := auctiontest.Order([]auction.Side{auction.Bid, auction.Ask}[i%2], fmt.Sprint(i), leaf(1+random.Int64N(2), 0, 1, 1, random.IntN(12)))
			o.Trader = fmt.Sprint(random.IntN(3))
			book, units[o.Side] = append(book, o), append(units[o.Side], slices.Repeat([]auction.Order{o}, int(o.Units))...)
		}
		config := kdouble.Config{Slots: 1, Pricing: []kdouble.Pricing{kdouble.Uniform, ""}[round%2]}
		if got, want := clearChecked(t, config, book).Welfare, naiveBest(units[auction.Bid], units[auction.Ask]); got != want {
			t.Fatalf("round %d: welfare %d, want %d", round, got, want)
		}
	}
}

func TestFlexibleBooksAreSound(t *testing.T) {
	for seed := range uint64(100) {
		book := shape{15, 6, 8, 3, 5, 4}.book(seed)
		for i := range book {
			book[i].Trader = fmt.Sprint(i % 5)
			if book[i].Side == auction.Bid && i%3 == 0 {
				book[i].Span = auction.AnySlots
			}
		}
		clearChecked(t, kdouble.Config{Slots: 8, Steps: 20_000, Pricing: kdouble.Uniform}, book)
	}
}

func TestTrades(t *testing.T) {
	anySlots := leaf(1, 0, 3, 2, 100)
	anySlots.Span = auction.AnySlots
	ends := ask("a", auction.Node{Or: []auction.Node{leaf(1, 0, 1, 0, 10), leaf(1, 2, 3, 0, 20)}})
	crowd := []auction.Order{ask("a", leaf(2, 0, 1, 0, 10)), ask("dear", leaf(1, 0, 1, 0, 70)), bid("b", leaf(1, 0, 1, 0, 100)), bid("c", leaf(1, 0, 1, 0, 80)), bid("d", leaf(1, 0, 1, 0, 40))}
	for name, test := range map[string]struct {
		config kdouble.Config
		book   []auction.Order
		want   string
	}{
		"k is exact":       {kdouble.Config{K: new(0.29)}, []auction.Order{ask("a", leaf(1, 0, 1, 0, 0)), bid("b", leaf(1, 0, 1, 0, 100))}, "b@0=29"},
		"own prices":       {kdouble.Config{}, crowd, "b@0=55 c@0=45"},
		"uniform":          {kdouble.Config{Pricing: kdouble.Uniform}, crowd, "b@0=55 c@0=55"},
		"first come":       {kdouble.Config{}, []auction.Order{ends, bid("b", leaf(1, 0, 1, 0, 50)), bid("c", leaf(1, 0, 1, 0, 50))}, "b@0=30"},
		"equal prices":     {kdouble.Config{}, []auction.Order{ask("a", leaf(1, 2, 3, 0, 9)), bid("b", leaf(1, 0, 3, 1, 9))}, "b@2=9"},
		"any slots":        {kdouble.Config{}, []auction.Order{ends, bid("b", anySlots)}, "b@0=55 b@2=60"},
		"xor wins once":    {kdouble.Config{}, []auction.Order{ends, bid("b", auction.Node{Xor: []auction.Node{leaf(1, 0, 1, 0, 50), leaf(1, 2, 3, 0, 80)}})}, "b@2=50"},
		"or wins each one": {kdouble.Config{}, []auction.Order{ends, bid("b", auction.Node{Or: []auction.Node{leaf(1, 0, 1, 0, 50), leaf(1, 2, 3, 0, 80)}})}, "b@0=30 b@2=50"},
	} {
		test.config.Slots = 3
		var got []string
		for _, trade := range clearChecked(t, test.config, test.book).Trades {
			got = append(got, fmt.Sprintf("%s@%d=%d", trade.Bid, trade.From, trade.Price))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
	if q := clearChecked(t, kdouble.Config{Slots: 2}, crowd).Quotes; *q[0].Buy != 70 || *q[0].Sell != 40 || q[1].Buy != nil || q[1].Sell != nil {
		t.Errorf("quotes: %+v", q)
	}
}

func TestLargeBookIsSharedAmongProcessors(t *testing.T) {
	book := shape{20_000, 2000, 24, 4, 1, 8}.book(1)
	if got := clearChecked(t, kdouble.Config{Slots: 24, Steps: 1}, book); got.Welfare < got.Bound/100*98 {
		t.Errorf("welfare %d, bound %d", got.Welfare, got.Bound)
	}
}
