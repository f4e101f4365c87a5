package kdouble

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"parley.example/parley/agreement/api"
)

// allocate puts every claim in the lanes, and returns a bound on welfare.
func (f *floor) allocate(steps int64) api.Money {
	queue := f.placeFixed()
	if len(queue) == 0 {
		return f.welfare
	}
	// The highest bids go first, so that few are displaced later.
	var s spot
	p := placer{floor: f, random: rand.New(rand.NewPCG(1, 1)), gains: make([]api.Money, len(f.lanes))}
	f.flexible = make([]*claim, 0, len(queue))
	for batch := range slices.Chunk(queue, 64) {
		// Touching a batch in one short loop overlaps its cache misses.
		for _, r := range batch {
			c := &f.claims[r.tie]
			f.flexible = append(f.flexible, c)
			f.entries[c.entry].slot = f.leaves[c.first].from
		}
		for _, c := range f.flexible[len(f.flexible)-len(batch):] {
			p.choose(c, p.quoted, &s)
			f.move(c, &s)
		}
	}
	f.steps = 0
	if int64(len(queue)) < steps/8 { // or it would reach too few to matter
		p.descend(steps / 2)
	}
	bound := p.bound(f.steps + steps/2)
	p.anneal(f.steps+steps, bound)
	return bound
}

func sortRanks(ranks []rank) {
	slices.SortFunc(ranks, func(a, b rank) int {
		if a.before(b) {
			return -1
		}
		return 1 // no two are equal
	})
}

// placer finds places for flexible claims.
type placer struct {
	*floor
	random *rand.Rand
	gains  []api.Money // by slot
	order  []int32
}

// quoted is the most that a leaf would gain in a slot, from its quote alone.
func (p *placer) quoted(l *leaf, slot int32) api.Money {
	return max(0, l.price-p.lanes[slot].mth()) * api.Money(l.units)
}

// choose sets best to the spot whose slots gain most, and returns that gain.
func (p *placer) choose(c *claim, gain func(*leaf, int32) api.Money, best *spot) api.Money {
	most := api.Money(-1)
	for i := c.first; i < c.end; i++ {
		l := &p.leaves[i]
		p.steps += int64(l.to - l.from)
		for slot := l.from; slot < l.to; slot++ {
			p.gains[slot] = gain(l, slot)
		}
		if !l.scattered {
			if start, sum := p.bestWindow(l); sum > most {
				most = sum
				best.window(i, start, l.length)
			}
		} else if slots, sum := p.bestSlots(l); sum > most {
			most = sum
			best.leaf = i
			best.slots = append(best.slots[:0], slots...)
		}
	}
	return most
}

// bestWindow breaks a tie towards a slot where the bid meets its price exactly,
// since that is still a trade.
func (p *placer) bestWindow(l *leaf) (start int32, most api.Money) {
	var sum api.Money
	most = -1
	for slot := l.from; slot < l.to; slot++ {
		sum += p.gains[slot]
		if first := slot + 1 - l.length; first >= l.from {
			if sum > most || most == 0 && p.lanes[slot].top(sell, out, -1) == l.price {
				start = first
				most = sum
			}
			sum -= p.gains[first]
		}
	}
	return start, most
}

func (p *placer) bestSlots(l *leaf) (slots []int32, sum api.Money) {
	p.order = p.order[:0]
	for slot := l.from; slot < l.to; slot++ {
		p.order = append(p.order, slot)
	}
	slices.SortStableFunc(p.order, func(a, b int32) int { return cmp.Compare(p.gains[b], p.gains[a]) })
	for _, slot := range p.order[:l.length] {
		sum += p.gains[slot]
	}
	return p.order[:l.length], sum
}

// respond moves a claim to where it adds most welfare, given all the others.
func (p *placer) respond(c *claim, s *spot) {
	p.lift(c)
	p.choose(c, func(l *leaf, slot int32) api.Money {
		if gain := p.quoted(l, slot); gain == 0 || l.units == 1 {
			return gain
		}
		p.steps += 4
		return -p.trial(c.entry, l, slot)
	}, s)
	p.move(c, s)
}

// trial puts a leaf in a lane, and returns the change from taking it out again.
func (p *placer) trial(id int32, l *leaf, slot int32) api.Money {
	p.lanes[slot].insert(buy, id, l.price, l.units)
	return p.lanes[slot].withdraw(id)
}

// descend lets each claim respond in turn, until none gains.
func (p *placer) descend(limit int64) {
	var s spot
	for before := api.Money(-1); p.welfare > before; {
		before = p.welfare
		for _, c := range p.flexible {
			if p.steps >= limit {
				return
			}
			p.respond(c, &s)
		}
	}
}

// anneal escapes from placements in which no single claim gains by moving. It moves one claim
// to a random spot, and lets the claims near it respond.
func (p *placer) anneal(limit int64, bound api.Money) {
	const movesPerClaim, followers, heat = 1000, 3, 0.03
	type step struct {
		claim *claim
		from  spot
	}
	var journal []step // all moves since the best placement
	var s spot
	record := func(c *claim) {
		journal = slices.Grow(journal, 1)[:len(journal)+1]
		journal[len(journal)-1].claim = c
		p.locate(c, &journal[len(journal)-1].from)
	}
	rewind := func(to int) {
		for ; len(journal) > to; journal = journal[:len(journal)-1] {
			p.move(journal[len(journal)-1].claim, &journal[len(journal)-1].from)
		}
	}
	near := p.neighbours(limit - p.steps)
	if near == nil {
		return
	}
	best := p.welfare
	start := p.steps
	moves := movesPerClaim * len(p.flexible)
	scale := heat * float64(bound) / float64(len(p.claims))
	for move := 0; move < moves && p.steps < limit && best < bound; move++ {
		before := p.welfare
		mark := len(journal)
		c := p.flexible[p.random.IntN(len(p.flexible))]
		record(c)
		vacated := journal[mark].from.slots
		p.choose(c, func(*leaf, int32) api.Money { return api.Money(p.random.Uint32()) }, &s)
		p.move(c, &s)
		touched := [...]int32{s.slots[p.random.IntN(len(s.slots))], vacated[p.random.IntN(len(vacated))]}
		for i := range p.random.IntN(followers + 1) {
			others := near[touched[i%2]]
			other := others[p.random.IntN(len(others))]
			record(other)
			p.respond(other, &s)
		}
		left := 1 - max(float64(move)/float64(moves), float64(p.steps-start)/float64(limit-start))
		switch {
		case p.welfare >= best:
			best = p.welfare
			journal = journal[:0]
		case float64(p.welfare-before) < scale*max(0, left)*math.Log(p.random.Float64()):
			rewind(mark)
		}
	}
	rewind(0)
}

// neighbours lists the flexible claims that could use each slot. It returns nil
// if the steps are too few for random moves to reach each of them.
func (p *placer) neighbours(steps int64) [][]*claim {
	near := make([][]*claim, len(p.lanes))
	for _, c := range p.flexible {
		for _, l := range p.leaves[c.first:c.end] {
			steps -= 16 * int64(l.to-l.from)
			if steps < 0 {
				return nil
			}
			for slot := l.from; slot < l.to; slot++ {
				near[slot] = append(near[slot], c)
			}
		}
	}
	return near
}
