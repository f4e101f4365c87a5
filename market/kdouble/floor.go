package kdouble

import (
	"runtime"
	"sync"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// maxEntries bounds a book, in leaves times their slots.
const maxEntries = 20_000_000

// leaf is a leaf of an order. It keeps the fields that clearing needs close together in memory.
type leaf struct {
	price            api.Money
	units            int64
	order, number    int32
	from, to, length int32
	seller           int32 // its trader's number among those who sell, from 1; otherwise 0
	side             uint8
	scattered        bool
}

// claim is some consecutive leaves that exclude each other: at most one of them is in the lanes.
type claim struct {
	first, end int32 // its leaves
	entry      int32 // the first of its entries
	placed     int32 // how many of those are in lanes
}

// floor is a book, laid out in lanes.
type floor struct {
	book     []auction.Order
	leaves   []leaf
	claims   []claim
	flexible []*claim
	entries  []entry
	lanes    []lane
	welfare  api.Money
	steps    int64
	twoSided bool // some trader both bids and asks
}

func newFloor(book []auction.Order, slots int) (*floor, error) {
	f := &floor{book: book, leaves: make([]leaf, 0, len(book)), claims: make([]claim, 0, len(book)), lanes: make([]lane, slots)}
	sellers := map[string]int32{}
	for i := range book {
		if book[i].Side == auction.Ask {
			sellers[book[i].Trader] = int32(i + 1)
		}
	}
	for i := range book {
		base := leaf{order: int32(i), seller: sellers[book[i].Trader]}
		if book[i].Side == auction.Ask {
			base.side = sell
		} else if base.seller != 0 {
			f.twoSided = true
		}
		f.addClaims(&book[i].Node, &base)
	}
	entries := 1 // a rank cannot negate entry 0
	for i := range f.claims {
		c := &f.claims[i]
		longest := int32(0)
		for _, l := range f.leaves[c.first:c.end] {
			longest = max(longest, l.length)
		}
		c.entry = int32(entries)
		entries += int(longest)
		if entries > maxEntries {
			return nil, agreement.TooLarge.Fault("the orders cover more than %d slots between them", maxEntries)
		}
	}
	f.entries = make([]entry, entries)
	for i := range f.lanes {
		f.lanes[i].entries = f.entries
	}
	return f, nil
}

func (f *floor) addClaims(n *auction.Node, base *leaf) {
	if n.Or != nil {
		for i := range n.Or {
			f.addClaims(&n.Or[i], base)
		}
		return
	}
	first := len(f.leaves)
	for _, node := range n.Leaves() {
		l := *base
		l.price = *node.Price
		l.units = node.Units
		l.scattered = node.Span == auction.AnySlots
		l.from = int32(node.From)
		l.to = int32(node.To)
		l.length = int32(node.Longest())
		f.leaves = append(f.leaves, l)
		base.number++
	}
	f.claims = append(f.claims, claim{first: int32(first), end: int32(len(f.leaves))})
}

// spot is a place for a claim: one of its leaves, in some slots.
type spot struct {
	leaf  int32
	slots []int32
}

func (s *spot) window(leaf, start, length int32) {
	s.leaf = leaf
	s.slots = s.slots[:0]
	for slot := range length {
		s.slots = append(s.slots, start+slot)
	}
}

func (f *floor) entriesOf(c *claim) []entry { return f.entries[c.entry : c.entry+c.placed] }

// locate sets s to where a claim is.
func (f *floor) locate(c *claim, s *spot) {
	s.leaf = f.entries[c.entry].leaf
	s.slots = s.slots[:0]
	for _, e := range f.entriesOf(c) {
		s.slots = append(s.slots, e.slot)
	}
}

func (f *floor) lift(c *claim) {
	for i := range c.placed {
		f.welfare += f.lanes[f.entries[c.entry+i].slot].withdraw(c.entry + i)
	}
	c.placed = 0
}

// move takes a claim from wherever it is to a spot.
func (f *floor) move(c *claim, to *spot) {
	f.lift(c)
	l := &f.leaves[to.leaf]
	for _, slot := range to.slots {
		id := c.entry + c.placed
		f.entries[id] = entry{leaf: to.leaf, slot: slot}
		f.welfare += f.lanes[slot].insert(int(l.side), id, l.price, l.units)
		c.placed++
	}
	f.steps += 4 * int64(c.placed)
}

// inParallel splits a range among the processors if the book is large. No two
// lanes share an entry, so work on them gives the same result in any order.
func (f *floor) inParallel(count int, work func(from, to int)) {
	const large = 50_000 // entries
	if len(f.entries) < large {
		work(0, count)
		return
	}
	var group sync.WaitGroup
	for i, shares := 0, runtime.GOMAXPROCS(0); i < shares; i++ {
		group.Go(func() { work(count*i/shares, count*(i+1)/shares) })
	}
	group.Wait()
}

// placeFixed puts the claims that have no choice in their lanes, and returns
// the others by price, the highest first.
func (f *floor) placeFixed() []rank {
	flexible := func(c *claim, l *leaf) bool { return c.end-c.first > 1 || l.length < l.to-l.from }
	f.inParallel(len(f.lanes), func(from, to int) {
		for i := range f.claims {
			c := &f.claims[i]
			l := &f.leaves[c.first]
			for slot := max(l.from, int32(from)); slot < min(l.to, int32(to)) && !flexible(c, l); slot++ {
				id := c.entry + slot - l.from
				f.entries[id] = entry{leaf: c.first, slot: slot}
				f.lanes[slot].insert(int(l.side), id, l.price, l.units)
			}
		}
	})
	for i := range f.lanes {
		f.welfare += f.lanes[i].welfare
	}
	var queue []rank
	for i := range f.claims {
		if c := &f.claims[i]; flexible(c, &f.leaves[c.first]) {
			queue = append(queue, rank{-f.leaves[c.first].price, int32(i)})
		}
	}
	sortRanks(queue)
	return queue
}
