// Package combinatorial is the combinatorial exchange. Sellers offer bundles by
// the slot, and buyers bid for jobs whose parts each take one bundle. A job is
// won whole or not at all.
//
// The search is exact on small books and stops after a number of steps on large
// ones. The outcome is proven best when its welfare equals its bound.
package combinatorial

import (
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// Config describes a market.
type Config struct {
	Slots int   `json:"slots"`
	Steps int64 `json:"steps,omitzero"` // effort; if zero, it grows with the book
}

// Auction is the combinatorial auction. It implements auction.Mechanism.
type Auction struct {
	rules auction.Rules
	steps int64
}

// New returns the auction for a market, or refuses the market's settings.
func New(config Config) (*Auction, error) {
	if config.Steps < 0 {
		return nil, agreement.Invalid.In("steps", "it cannot be negative")
	}
	a := &Auction{auction.Rules{Name: "combinatorial", Slots: config.Slots, Bids: ^auction.FormBargain, Asks: auction.FormOr}, config.Steps}
	return a, a.rules.Check()
}

// Admit takes a bid in any form that does not expand too far. An ask is an OR
// of leaves, and each of a leaf's units is a bundle.
func (a *Auction) Admit(order *auction.Order) error {
	if err := a.rules.Admit(order); err != nil {
		return err
	}
	if order.Side == auction.Bid {
		_, err := auction.Expand(order)
		return err
	}
	var bundles int64
	for _, leaf := range order.Leaves() {
		bundles += leaf.Units
	}
	if most := min(auction.MaxPieces, maxCells/a.rules.Slots); bundles > int64(most) {
		return order.Refuse(agreement.TooLarge, "it offers more than %d bundles", most)
	}
	return nil
}

// Exposure is the order's own limit.
func (a *Auction) Exposure(order *auction.Order) api.Money { return order.Limit() }

// Clear makes one trade for each part of each winning job, and quotes one unit
// of each resource and quality.
func (a *Auction) Clear(book []auction.Order) (*auction.Outcome, error) {
	if err := auction.AdmitBook(a, book); err != nil {
		return nil, err
	}
	p, err := newProblem(book, a.rules.Slots)
	if err != nil {
		return nil, err
	}
	s := newSolver(p)
	bound := s.solve(a.steps)
	prices := newPricing(p, s.best)
	prices.solve()
	outcome := &auction.Outcome{Welfare: s.record, Bound: bound, Quotes: prices.quotes()}
	for c, won := range s.best {
		bid := &book[p.consumers[c].order]
		for i, price := range prices.charge(won) {
			seat := won.seats[i]
			bundle := &p.bundles[seat.bundle]
			ask := &book[bundle.order]
			outcome.Trades = append(outcome.Trades, auction.Trade{
				Bid: bid.ID, Buyer: bid.Trader, BidLeaf: seat.part.Leaf,
				Ask: ask.ID, Seller: ask.Trader, AskLeaf: bundle.leaf,
				Goods: bundle.goods, Units: 1, From: seat.start, To: seat.end(), Price: price,
			})
		}
	}
	return outcome, nil
}
