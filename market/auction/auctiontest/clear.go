// Package auctiontest holds what the tests of all mechanisms share: a check of
// the promises of auction.Mechanism, and a way to ask a solver for the truth.
package auctiontest

import (
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// Order returns an order whose trader is its id.
func Order(side auction.Side, id string, node auction.Node) auction.Order {
	return auction.Order{ID: id, Trader: id, Side: side, Node: node}
}

// Price returns a pointer to an amount.
func Price(minor int) *api.Money { return new(api.Money(minor)) }

// Leaf returns one of an order's leaves.
func Leaf(order *auction.Order, number int) *auction.Node {
	for i, leaf := range order.Leaves() {
		if i == number {
			return leaf
		}
	}
	return nil
}

// Clear clears a book, and fails the test if a trade is outside its orders, an
// ask is oversold or underpaid, a bid pays past its exposure, or a trader deals
// with itself.
func Clear(t testing.TB, m auction.Mechanism, book []auction.Order) *auction.Outcome {
	t.Helper()
	outcome, err := m.Clear(book)
	if err != nil {
		t.Fatal(err)
	}
	type cell struct {
		ask  *auction.Node
		slot int
	}
	orders := ByID(book)
	sold := map[cell]int64{}
	paid := map[string]api.Money{}
	for _, trade := range outcome.Trades {
		bid, ask := orders[trade.Bid], orders[trade.Ask]
		wanted := Leaf(bid, trade.BidLeaf)
		offered := Leaf(ask, trade.AskLeaf)
		paid[bid.ID] += trade.Price
		for slot := trade.From; slot < trade.To; slot++ {
			sold[cell{offered, slot}] += trade.Units
			if sold[cell{offered, slot}] > offered.Units {
				t.Fatalf("oversold: %+v", trade)
			}
		}
		switch {
		case bid.Side != auction.Bid || ask.Side != auction.Ask || trade.Buyer != bid.Trader || trade.Seller != ask.Trader || bid.Trader == ask.Trader:
			t.Fatalf("wrong parties: %+v", trade)
		case trade.From < max(wanted.From, offered.From) || trade.To > min(wanted.To, offered.To) || trade.Units < 1 || !trade.Goods.Covers(wanted.Goods):
			t.Fatalf("outside its orders: %+v", trade)
		case trade.Price < offered.Price.Times(trade.Units*int64(trade.To-trade.From)) || paid[bid.ID] > m.Exposure(bid):
			t.Fatalf("someone is worse off: %+v", trade)
		}
	}
	if outcome.Welfare > outcome.Bound {
		t.Fatalf("welfare %d is past the bound %d", outcome.Welfare, outcome.Bound)
	}
	return outcome
}

// ByID indexes a book.
func ByID(book []auction.Order) map[string]*auction.Order {
	orders := map[string]*auction.Order{}
	for i := range book {
		orders[book[i].ID] = &book[i]
	}
	return orders
}
