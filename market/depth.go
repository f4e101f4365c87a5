package market

import (
	"maps"
	"math"
	"slices"
	"time"

	"parley.example/parley/market/auction"
)

const (
	maxLevels = 50  // of each side
	maxTicks  = 500 // in one answer
)

// Depth is a market's book, without its traders. Quantities are in unit-hours, and prices are for one.
type Depth struct {
	// Sealed is set if the market shows no orders, since a trader who saw them could outbid the others at the last moment.
	Sealed bool `json:"sealed"`
	// Bids and Asks are the best prices first.
	Bids []Level `json:"bids"`
	Asks []Level `json:"asks"`
}

// Level is what the orders at one price come to.
type Level struct {
	Price    float64 `json:"price"`
	Quantity float64 `json:"quantity"`
}

// Depth returns the book of a market that trades as it goes. Any other market's book is
// sealed.
func (x *Exchange) Depth(name string) (Depth, error) {
	m, err := x.market(name)
	if err != nil {
		return Depth{}, err
	}
	if m.Mechanism == Fitness || m.Clearing.Rounds > 0 || m.Clearing == (Schedule{}) {
		return Depth{Sealed: true}, nil
	}
	bids, asks := map[float64]float64{}, map[float64]float64{}
	for _, o := range m.orders(func(*Order) bool { return true }) {
		if o.Side == auction.Bid {
			m.addLevels(bids, &o.Node)
		} else if rest, left := m.unsold(o); len(left) > 0 {
			m.addLevels(asks, &rest.Node)
		}
	}
	falling := slices.Sorted(maps.Keys(bids))
	slices.Reverse(falling)
	return Depth{Bids: levels(bids, falling), Asks: levels(asks, slices.Sorted(maps.Keys(asks)))}, nil
}

// addLevels adds a node's quantities by price. Of choices that exclude each other, the first counts.
func (d *Description) addLevels(to map[float64]float64, n *auction.Node) {
	add := func(minorUnits float64) { to[math.Round(minorUnits*100)/10000] += d.quantity(n) }
	switch {
	case d.quantity(n) == 0:
	case n.Value != nil:
		add(float64(*n.Value) / d.quantity(n))
	case n.Price != nil:
		add(float64(*n.Price) / d.unitHours(d.goodsOf(n), 1, 1))
	case n.Xor != nil:
		d.addLevels(to, &n.Xor[0])
	default:
		for _, child := range n.Children() {
			d.addLevels(to, &child)
		}
	}
}

func levels(quantities map[float64]float64, prices []float64) (all []Level) {
	for _, price := range prices[:min(len(prices), maxLevels)] {
		all = append(all, Level{price, quantities[price]})
	}
	return all
}

// Tick is one clearing, or several in a row. Its supply and demand are those of the last.
type Tick struct {
	Time   time.Time `json:"time"`
	Supply float64   `json:"supply"`
	Demand float64   `json:"demand"`
	Volume float64   `json:"volume"`
	Price  Figure    `json:"price"`
}

// Ticks returns the clearings from one time up to another, merged so that they are few enough to draw.
func (x *Exchange) Ticks(name string, from, to int64) (ticks []Tick, err error) {
	var reports []clearingReport
	err = x.eachClearing(name, from, to, func(t *clearingReport) {
		reports = append(reports, clearingReport{Time: t.Time, Supply: t.Supply, Demand: t.Demand, Prices: t.Prices})
	})
	for run := range slices.Chunk(reports, len(reports)/maxTicks+1) {
		var prices sample
		for _, t := range run {
			prices.merge(t.Prices)
		}
		last := run[len(run)-1]
		ticks = append(ticks, Tick{instant(last.Time), last.Supply, last.Demand, prices.Weight, prices.figure()})
	}
	return ticks, err
}
