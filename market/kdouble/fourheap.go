package kdouble

import "parley.example/parley/agreement/api"

// The two sides of a lane, and the two heaps of each.
const (
	buy, sell = 0, 1
	out, in   = 0, 1
)

// entry is one leaf's presence in one slot. It may be split between its side's
// two heaps.
type entry struct {
	units [2]int64 // out and in
	place [2]int32 // its index in each heap where it has units
	leaf  int32
	slot  int32
}

// rank is an entry as a heap holds it: by a key, and then by arrival. A heap
// that gives its worst entry first negates both, so that all four are min-heaps.
type rank struct {
	key api.Money
	tie int32
}

func (r rank) before(other rank) bool {
	return r.key < other.key || r.key == other.key && r.tie < other.tie
}

func (r rank) negated() rank    { return rank{-r.key, -r.tie} }
func (r rank) price() api.Money { return max(r.key, -r.key) }
func (r rank) entry() int32     { return max(r.tie, -r.tie) }

// lane is the auction of one slot. The winning bids and asks have equal units,
// and no exchange with the losers would add welfare. The out heaps give their
// best entry first, and the in heaps their worst.
type lane struct {
	entries []entry // shared by all lanes
	heaps   [2][2][]rank
	welfare api.Money
}

// insert adds an entry, and returns the welfare that this gains.
func (l *lane) insert(side int, id int32, price api.Money, units int64) api.Money {
	before := l.welfare
	r := rank{price, id}
	if side == buy {
		r.key = -price
	}
	for units > 0 {
		rival := l.heaps[side][in]
		partner := l.heaps[1-side][out]
		displaces := len(rival) > 0 && r.before(rival[0].negated())
		matches := len(partner) > 0 && r.key+partner[0].key <= 0
		var moved int64
		switch {
		case matches && (!displaces || partner[0].key <= rival[0].key):
			moved = l.shift(1-side, out, units)
		case displaces:
			moved = l.shift(side, in, units)
		default:
			l.add(side, out, r, units)
			return l.welfare - before
		}
		l.add(side, in, r.negated(), moved)
		units -= moved
	}
	return l.welfare - before
}

// withdraw removes a bid's entry, and returns the change in welfare.
func (l *lane) withdraw(id int32) api.Money {
	before := l.welfare
	e := l.entries[id]
	for heap, units := range e.units {
		if units > 0 {
			l.take(buy, heap, int(l.entries[id].place[heap]), units)
		}
	}
	for units := e.units[in]; units > 0; {
		if next := l.heaps[buy][out]; len(next) > 0 && next[0].price() >= l.heaps[sell][in][0].price() {
			units -= l.shift(buy, out, units)
		} else {
			units -= l.shift(sell, in, units)
		}
	}
	return l.welfare - before
}

// mth returns the price that a new bid must beat, or api.Overflow if
// nothing is for sale.
func (l *lane) mth() api.Money {
	return min(l.top(buy, in, api.Overflow), l.top(sell, out, api.Overflow))
}

// next returns the (M+1)st price, which a new ask must undercut, or -1 if
// nothing is wanted.
func (l *lane) next() api.Money { return max(l.top(buy, out, -1), l.top(sell, in, -1)) }

func (l *lane) top(side, heap int, otherwise api.Money) api.Money {
	if h := l.heaps[side][heap]; len(h) > 0 {
		return h[0].price()
	}
	return otherwise
}

// shift moves up to so many units of a heap's first entry to the side's other heap.
func (l *lane) shift(side, from int, units int64) int64 {
	r := l.heaps[side][from][0]
	units = min(units, l.entries[r.entry()].units[from])
	l.take(side, from, 0, units)
	l.add(side, 1-from, r.negated(), units)
	return units
}

func (l *lane) add(side, heap int, r rank, units int64) {
	if heap == in {
		l.welfare += r.key * api.Money(units)
	}
	e := &l.entries[r.entry()]
	e.units[heap] += units
	if e.units[heap] == units {
		h := &l.heaps[side][heap]
		*h = append(*h, r)
		l.sift(*h, heap, len(*h)-1, r)
	}
}

func (l *lane) take(side, heap, at int, units int64) {
	h := l.heaps[side][heap]
	if heap == in {
		l.welfare -= h[at].key * api.Money(units)
	}
	e := &l.entries[h[at].entry()]
	e.units[heap] -= units
	if e.units[heap] == 0 {
		last := len(h) - 1
		l.heaps[side][heap] = h[:last]
		if at < last {
			l.sift(h[:last], heap, at, h[last])
		}
	}
}

// sift puts r in the hole at an index, and restores the heap's order. A node
// has four children, which share a cache line and halve the moves.
func (l *lane) sift(h []rank, heap, at int, r rank) {
	put := func(r rank, to int) {
		h[at] = r
		l.entries[r.entry()].place[heap] = int32(at)
		at = to
	}
	for at > 0 && r.before(h[(at-1)/4]) {
		put(h[(at-1)/4], (at-1)/4)
	}
	for first := 4*at + 1; first < len(h); first = 4*at + 1 {
		least := first
		for child := first + 1; child < min(first+4, len(h)); child++ {
			if h[child].before(h[least]) {
				least = child
			}
		}
		if !h[least].before(r) {
			break
		}
		put(h[least], least)
	}
	put(r, at)
}
