// Package auction is the model that all auctions share: orders, trades and
// quotes, and the interface of a mechanism.
//
// A mechanism is pure. It reads no clock, counts its effort in steps, and gives
// the same outcome for the same book. The caller keeps the book in order of
// arrival, which breaks ties, holds the escrow, and moves the money.
package auction

import "parley.example/parley/agreement/api"

// Mechanism is one kind of auction, set up for one market. It is safe for
// concurrent use, and its errors are agreement.Faults.
type Mechanism interface {
	// Admit refuses an order that is unsound, or in a form that the mechanism
	// cannot honour.
	Admit(order *Order) error
	// Exposure returns the most that an admitted order could cost its trader.
	// For an ask that is nothing.
	Exposure(order *Order) api.Money
	// Clear decides who trades. It changes nothing, so the outcome may be
	// taken as provisional, for its quotes.
	Clear(book []Order) (*Outcome, error)
}

// Outcome is the result of clearing a book.
type Outcome struct {
	// Welfare is the trades' worth to the buyers, less their cost to the sellers. No allocation
	// has a welfare above Bound.
	Welfare api.Money `json:"welfare"`
	Bound   api.Money `json:"bound"`
	Trades  []Trade   `json:"trades"`
	Quotes  []Quote   `json:"quotes"`
}

// Trade gives a bid some units of an ask, in each slot from From up to To.
// Buyer and Seller always differ.
type Trade struct {
	Bid    string `json:"bid"`
	Ask    string `json:"ask"`
	Buyer  string `json:"buyer"`
	Seller string `json:"seller"`
	// The leaves are counted as Node.Leaves counts them.
	BidLeaf int       `json:"bid_leaf"`
	AskLeaf int       `json:"ask_leaf"`
	Goods   Goods     `json:"goods"` // in one unit
	Units   int64     `json:"units"`
	From    int       `json:"from"`
	To      int       `json:"to"`
	Price   api.Money `json:"price"` // for all the units and slots
}

// Quote is the going price of one unit of some goods for one slot, anywhere
// from From up to To. It names no trader.
type Quote struct {
	Goods Goods      `json:"goods"`
	From  int        `json:"from"`
	To    int        `json:"to"`
	Buy   *api.Money `json:"buy,omitzero"`  // what a new bid must beat; nil if nothing is for sale
	Sell  *api.Money `json:"sell,omitzero"` // what a new ask must undercut; nil if nothing is wanted
}

// Payments returns what each trader in a trade receives; buyers' amounts are
// negative. They sum to zero, and leave nobody worse off than their orders allow.
func (o *Outcome) Payments() map[string]api.Money {
	payments := map[string]api.Money{}
	for i := range o.Trades {
		trade := &o.Trades[i]
		payments[trade.Buyer] -= trade.Price
		payments[trade.Seller] += trade.Price
	}
	return payments
}
