// Package fitness is the fitness-enabled auction: a continuous double auction
// for the threads of one renting period, in which prices count how well a
// service suits an area.
//
// An ask is per real thread and a bid per standard thread. A thread of fitness
// f does the work of f standard ones, so a deal is struck when bid >= ask / f.
// Agents bargain for the traders, from their opening prices towards their limits.
package fitness

import (
	"cmp"
	"math"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// Limits.
const (
	maxTicks   = 10_000
	maxOrders  = 20_000
	maxPairs   = 1_000_000 // areas times services
	maxFitness = 1000
)

// Config describes a market.
type Config struct {
	Slots    int           `json:"slots"`              // in the renting period
	Goods    auction.Goods `json:"goods,omitzero"`     // one thread; one CPU if zero
	Ticks    int           `json:"ticks,omitzero"`     // steps of the bargaining period; 100 if zero
	TopPrice int           `json:"top_price,omitzero"` // N, of the active bargaining set; 5 if zero
	TopFit   int           `json:"top_fit,omitzero"`   // M, likewise
	Blind    bool          `json:"blind,omitzero"`     // bargain as if all fitness were 1
	Seed     uint64        `json:"seed,omitzero"`      // of the order in which agents speak
	Strategy
}

// Auction is the fitness auction. It implements auction.Mechanism.
type Auction struct {
	rules  auction.Rules
	config Config
}

// New returns the auction for a market, or refuses the market's settings.
func New(config Config) (*Auction, error) {
	config.Goods = cmp.Or(config.Goods, auction.OneCPU)
	config.Ticks = cmp.Or(config.Ticks, 100)
	config.TopPrice = cmp.Or(config.TopPrice, 5)
	config.TopFit = cmp.Or(config.TopFit, 5)
	if min(config.Ticks, config.TopPrice, config.TopFit) < 0 || config.Ticks > maxTicks {
		return nil, agreement.Invalid.Fault("ticks, top_price and top_fit must be positive, and ticks at most %d", maxTicks)
	}
	if err := config.settle(); err != nil {
		return nil, err
	}
	a := &Auction{auction.Rules{
		Name: "fitness", Slots: config.Slots, Goods: config.Goods,
		Bids: auction.FormBargain | auction.FormWhole, Asks: auction.FormBargain,
	}, config}
	return a, a.rules.Check()
}

// Admit takes an order of one leaf for the whole period, with a Bargain. A bid's units are the
// most threads that it will rent. It gets all the threads that it needs, or none.
func (a *Auction) Admit(order *auction.Order) error {
	if err := a.rules.Admit(order); err != nil {
		return err
	}
	b := order.Bargain
	sells := order.Side == auction.Ask
	complaint := ""
	switch {
	case order.To-order.From != a.config.Slots:
		complaint = "the fitness auction trades only the whole period"
	case b == nil || (b.Area != nil) != sells || (b.Service != nil) == sells:
		complaint = `the fitness auction needs a "bargain", with an "area" in an ask and a "service" in a bid`
	case b.Beta != 0 && !positive(b.Beta):
		complaint = "beta must be positive"
	case sells && opening(order) < *order.Price, !sells && opening(order) > *order.Price, opening(order) < 0:
		complaint = "an ask opens at or above its price, and a bid from zero up to its price"
	case sells && !positive(b.Area.Speed):
		complaint = "its speed must be positive"
	case !sells:
		complaint = checkService(b.Service)
	}
	if complaint == "" && max(a.Exposure(order), opening(order)) > auction.MaxWorth {
		complaint = "its amounts are too large"
	}
	if complaint != "" {
		return order.Refuse(agreement.Invalid, "%s", complaint)
	}
	return nil
}

func positive(x float64) bool { return x > 0 && !math.IsInf(x, 1) }

func opening(order *auction.Order) api.Money {
	return *cmp.Or(order.Bargain.Opening, order.Price)
}

// Exposure is the bid's limit times its best fitness, since it pays for each
// real thread as for that many standard ones.
func (a *Auction) Exposure(order *auction.Order) api.Money {
	if order.Side != auction.Bid {
		return 0
	}
	best := 1.0
	for _, fitness := range order.Bargain.Service.Fitness {
		best = max(best, fitness)
	}
	return api.Money(math.Ceil(float64(order.Worth()) * best))
}

// Clear makes one trade for each service that gets its threads, and quotes one
// standard thread.
func (a *Auction) Clear(book []auction.Order) (*auction.Outcome, error) {
	result, err := a.Run(book)
	if err != nil {
		return nil, err
	}
	return &result.Outcome, nil
}

// Result is an outcome, and how good it is.
type Result struct {
	auction.Outcome
	Measures Measures
}

// Run is Clear, with the measures.
func (a *Auction) Run(book []auction.Order) (*Result, error) {
	if err := auction.AdmitBook(a, book); err != nil {
		return nil, err
	}
	p, err := newPeriod(&a.config, book)
	if err != nil {
		return nil, err
	}
	p.bargain()
	return &Result{p.outcome(), p.measures()}, nil
}
