package market

import (
	"testing"

	"parley.example/parley/market/auction"
)

// An admin who sees a bid and then clears the market expects that bid to take part.
func TestABidIsCountedOnlyWhileItIsStoredAndOpen(t *testing.T) {
	m := &market{book: newBook(&Description{Mechanism: KDouble})}
	bid := &Order{Open: true}
	bid.Side = auction.Bid
	expect := func(when string, want int) {
		t.Helper()
		if got := m.status().Bids; got != want {
			t.Errorf("%s: %d bids, want %d", when, got, want)
		}
	}
	m.book.reserve(bid)
	expect("before it is stored", 0)
	m.put(bid)
	m.put(bid)
	expect("once it is stored", 1)
	bid.Open = false
	m.put(bid)
	expect("after its end", 0)
}
