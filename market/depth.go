package market

import (
	"maps"
	"math"
	"slices"
	"time"

	"parley.example/parley/market/auction"
)

const (
	maxLevels = 50 // of each side
	maxParts  = 10 // of each level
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
	// Parts say when the quantity is for. A level that has more than ten lists those of its oldest orders.
	Parts []Part `json:"parts"`
}

// Part is the quantity of a level that is for one stretch of time.
type Part struct {
	Start    time.Time `json:"start"`
	End      time.Time `json:"end"`
	Quantity float64   `json:"quantity"`
	// Bundle, in a combinatorial market, is the cores that are traded as one.
	Bundle int64 `json:"bundle,omitzero"`
}

func (l *Level) add(part Part) {
	l.Quantity += part.Quantity
	alike := func(p Part) bool {
		return p.Start.Equal(part.Start) && p.End.Equal(part.End) && p.Bundle == part.Bundle
	}
	if i := slices.IndexFunc(l.Parts, alike); i >= 0 {
		l.Parts[i].Quantity += part.Quantity
	} else if len(l.Parts) < maxParts {
		l.Parts = append(l.Parts, part)
	}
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
	bids, asks := map[float64]Level{}, map[float64]Level{}
	for _, o := range m.orders(func(*Order) bool { return true }) {
		if o.Side == auction.Bid {
			m.addLevels(bids, o.Period, &o.Node)
		} else if rest, left := m.unsold(o); len(left) > 0 {
			m.addLevels(asks, o.Period, &rest.Node)
		}
	}
	falling := slices.Sorted(maps.Keys(bids))
	slices.Reverse(falling)
	return Depth{Bids: levels(bids, falling), Asks: levels(asks, slices.Sorted(maps.Keys(asks)))}, nil
}

// addLevels adds a node's quantities by price. Of choices that exclude each other, the first counts.
func (d *Description) addLevels(to map[float64]Level, period time.Time, n *auction.Node) {
	add := func(minorUnits float64) {
		price := math.Round(minorUnits*100) / 10000
		level := to[price]
		level.Price = price
		level.add(d.partOf(period, n))
		to[price] = level
	}
	switch {
	case d.quantity(n) == 0:
	case n.Value != nil:
		add(float64(*n.Value) / d.quantity(n))
	case n.Price != nil:
		add(float64(*n.Price) / d.unitHours(d.goodsOf(n), 1, 1))
	case n.Xor != nil:
		d.addLevels(to, period, &n.Xor[0])
	default:
		for _, child := range n.Children() {
			d.addLevels(to, period, &child)
		}
	}
}

// partOf returns a node's quantity, and the time from its first slot to its last.
func (d *Description) partOf(period time.Time, n *auction.Node) Part {
	from, to := d.Slots, 0
	for _, leaf := range n.Leaves() {
		from = min(from, leaf.From)
		to = max(to, leaf.To)
	}
	part := Part{Start: d.slotStart(period, from), End: d.slotStart(period, to), Quantity: d.quantity(n)}
	if d.Mechanism == Combinatorial {
		part.Bundle = n.Goods.CPU.Units
	}
	return part
}

func levels(byPrice map[float64]Level, prices []float64) (all []Level) {
	for _, price := range prices[:min(len(prices), maxLevels)] {
		all = append(all, byPrice[price])
	}
	return all
}
