// Package kdouble is the k-double auction, for one kind of goods over many
// slots. Each slot is a double auction of its own, and a flexible bid is placed
// in the slots where it adds most welfare. Orders may be partly filled.
//
// A book with no flexible bids is cleared optimally. Otherwise the outcome's
// bound says how far from the best it can be.
package kdouble

import (
	"cmp"
	"math/big"
	"strconv"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// Pricing says which two prices k lies between.
type Pricing string

// The pricings.
const (
	Discriminatory Pricing = "discriminatory" // each trade's own ask and bid
	Uniform        Pricing = "uniform"        // the slot's (M+1)st and Mth prices
)

const defaultSteps = 3_000_000

// Config describes a market.
type Config struct {
	Slots   int           `json:"slots"`
	Goods   auction.Goods `json:"goods,omitzero"`   // one CPU if zero
	K       *float64      `json:"k,omitzero"`       // the seller's share of the surplus; a half if nil
	Pricing Pricing       `json:"pricing,omitzero"` // Discriminatory if empty
	Steps   int64         `json:"steps,omitzero"`   // effort in moving flexible bids, once all are placed
}

// Auction is the k-double auction. It implements auction.Mechanism.
type Auction struct {
	rules   auction.Rules
	k       fraction
	uniform bool
	steps   int64
}

// New returns the auction for a market, or refuses the market's settings.
func New(config Config) (*Auction, error) {
	a := &Auction{
		rules: auction.Rules{
			Name: "k-double", Slots: config.Slots, Goods: cmp.Or(config.Goods, auction.OneCPU),
			Bids: auction.FormOr | auction.FormXor | auction.FormSliding | auction.FormAnySlots | auction.FormAtMost,
			Asks: auction.FormOr,
		},
		uniform: config.Pricing == Uniform,
		steps:   cmp.Or(config.Steps, defaultSteps),
	}
	// K is taken as the decimal that was written, so that 0.29 of 100 is 29.
	k, ok := new(big.Rat).SetString(strconv.FormatFloat(*cmp.Or(config.K, new(0.5)), 'f', -1, 64))
	switch {
	case !ok || k.Sign() < 0 || k.Num().Cmp(k.Denom()) > 0 || !k.Denom().IsUint64():
		return nil, agreement.Invalid.In("k", "it must be from 0 to 1, with at most 19 decimals")
	case cmp.Or(config.Pricing, Discriminatory) != Discriminatory && !a.uniform:
		return nil, agreement.Invalid.In("pricing", "it must be %q or %q", Discriminatory, Uniform)
	case a.steps < 0:
		return nil, agreement.Invalid.In("steps", "it cannot be negative")
	}
	a.k = fraction{k.Num().Uint64(), k.Denom().Uint64()}
	return a, a.rules.Check()
}

// Admit refuses, among others, every form that needs a complete allocation.
func (a *Auction) Admit(order *auction.Order) error { return a.rules.Admit(order) }

// Exposure is the order's own limit.
func (a *Auction) Exposure(order *auction.Order) api.Money { return order.Limit() }

// Clear makes one trade for each bid, ask and slot that meet, and quotes each slot.
func (a *Auction) Clear(book []auction.Order) (*auction.Outcome, error) {
	if err := auction.AdmitBook(a, book); err != nil {
		return nil, err
	}
	f, err := newFloor(book, a.rules.Slots)
	if err != nil {
		return nil, err
	}
	bound := f.allocate(a.steps)
	outcome := &auction.Outcome{Bound: bound}
	a.settle(f, outcome)
	return outcome, nil
}
