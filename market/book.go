package market

import (
	"parley.example/parley/agreement"
	"parley.example/parley/market/auction"
)

// Limits on a book.
const (
	maxOrders    = 50_000
	maxOwnOrders = 1000 // of one trader
	maxLots      = 1000 // the leaves of one ask
)

// book is a market's open orders. Room is reserved for an order from before it is stored until
// its end is stored. It can trade only while it is in the map of orders.
type book struct {
	description *Description
	orders      map[string]*Order
	reserved    map[string]map[string]claim // by trader and id
	count       map[auction.Side]int        // of the orders that have room
	stored      map[auction.Side]int        // of those that are stored too
	load        map[auction.Side]int64
}

// claim is the room that an order takes.
type claim struct {
	side     auction.Side
	period   int64
	from, to int
	load     int64
	stored   bool
}

func newBook(d *Description) book {
	return book{
		description: d,
		orders:      map[string]*Order{},
		reserved:    map[string]map[string]claim{},
		count:       map[auction.Side]int{},
		stored:      map[auction.Side]int{},
		load:        map[auction.Side]int64{},
	}
}

// maxLoad keeps each side of a book within what its mechanism clears.
func (b *book) maxLoad(side auction.Side) int64 {
	switch d := b.description; {
	case d.Mechanism == KDouble:
		return 5_000_000 // leaves times their ranges
	case d.Mechanism == Fitness:
		return 1000 // orders
	case side == auction.Ask:
		return min(10_000, 4_000_000/int64(d.Slots)) // bundles
	}
	return 500_000 // parts times their starts
}

func (b *book) claimOf(o *Order) claim {
	c := claim{side: o.Side, period: o.Period.Unix(), from: auction.MaxSlots}
	mechanism := b.description.Mechanism
	for _, leaf := range o.Leaves() {
		c.from, c.to = min(c.from, leaf.From), max(c.to, leaf.To)
		switch {
		case mechanism == KDouble:
			c.load += int64(leaf.To - leaf.From)
		case mechanism == Fitness:
			c.load++
		case o.Side == auction.Ask:
			c.load += leaf.Units
		}
	}
	if mechanism == Combinatorial && o.Side == auction.Bid {
		c.load = starts(&o.Order)
	}
	return c
}

// starts counts the possible starts of all parts of a combinatorial bid.
func starts(bid *auction.Order) (n int64) {
	choices, _ := auction.Expand(bid) // the mechanism has checked the bid
	for _, choice := range choices {
		for _, alternative := range choice {
			for _, block := range alternative.Blocks {
				for _, part := range block {
					n += int64(part.To - part.From - part.Length + 1)
				}
			}
		}
	}
	return n
}

// check refuses an order that there is no room for, or that could meet its trader's own.
func (b *book) check(o *Order) error {
	c := b.claimOf(o)
	own := b.reserved[o.Trader]
	for id, other := range own {
		if other.side != c.side && other.period == c.period && other.from < c.to && c.from < other.to {
			return agreement.Invalid.Fault("nobody trades with themselves: your %s %s is for some of the same slots", other.side, id)
		}
	}
	switch most := b.maxLoad(o.Side); {
	case c.load > most:
		return agreement.TooLarge.Fault("the %s is more than this market can clear: narrow it, or split it", o.Side)
	case len(own) >= maxOwnOrders:
		return agreement.TooMany.Fault("you have %d open orders in this market, which is the limit", maxOwnOrders)
	case b.count[o.Side] >= maxOrders || b.load[o.Side]+c.load > most:
		return agreement.TooMany.Fault("the market's book is full: try again once it has cleared")
	}
	return nil
}

func (b *book) reserve(o *Order) {
	if b.reserved[o.Trader] == nil {
		b.reserved[o.Trader] = map[string]claim{}
	}
	c := b.claimOf(o)
	b.reserved[o.Trader][o.ID] = c
	b.count[c.side]++
	b.load[c.side] += c.load
}

// put makes the book agree with an order as it is stored.
func (b *book) put(o *Order) {
	c, reserved := b.reserved[o.Trader][o.ID]
	if !reserved {
		return // the change that ended the order has landed first
	}
	if !c.stored {
		c.stored = true
		b.reserved[o.Trader][o.ID] = c
		b.stored[c.side]++
	}
	b.orders[o.ID] = o
	if !o.Open {
		delete(b.orders, o.ID)
		delete(b.reserved[o.Trader], o.ID)
		b.count[c.side]--
		b.stored[c.side]--
		b.load[c.side] -= c.load
	}
}
