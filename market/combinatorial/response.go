package combinatorial

import (
	"math"
	"math/bits"
)

// view is how a consumer sees the market when it picks seats.
type view struct {
	open   []uint64 // the cells that it may use
	weight float64  // of the tolls, beside the prices
	// With overlap, a job's own parts may share a cell. That makes each part's
	// choice independent, and so the response exact, as a bound needs.
	overlap bool
}

// respond returns the seats of the consumer's most profitable job, and that
// profit, or nil and the floor if none passes it. The seats last until the next call.
func (s *solver) respond(c int, v view, floor float64) ([]seat, float64) {
	var found []seat
	for _, j := range s.consumers[c].jobs {
		if j.barred > 0 {
			continue
		}
		if cost, ok := s.seatJob(j, v, float64(j.value)-floor); ok {
			floor = float64(j.value) - cost
			s.chosen, s.seating = s.seating, s.chosen
			found = s.chosen
		}
	}
	return found, floor
}

// seatJob leaves a job's seats in seating, if they cost less than the ceiling.
func (s *solver) seatJob(j *job, v view, ceiling float64) (total float64, ok bool) {
	s.seating = s.seating[:0]
	for i := range j.blocks {
		b := &j.blocks[i]
		before := len(s.seating)
		least := ceiling - total
		for start := b.first; start <= b.last; start++ {
			if cost, ok := s.seatBlock(b, start, v, least); ok {
				least = cost
				s.seating = append(s.seating[:before], s.trial...)
			}
		}
		ok = len(s.seating) > before
		if !ok {
			break
		}
		total += least
		if !v.overlap {
			s.flip(v.open, s.seating[before:])
		}
	}
	if !v.overlap {
		s.flip(v.open, s.seating)
	}
	return total, ok
}

// seatBlock leaves a block's seats in trial, if they cost less than the ceiling.
func (s *solver) seatBlock(b *block, start int, v view, ceiling float64) (total float64, ok bool) {
	s.trial = s.trial[:0]
	flipped := 0
	for i, p := range b.parts {
		if i > 0 && !v.overlap {
			s.flip(v.open, s.trial[flipped:])
			flipped = i
		}
		bundle, cost := s.cheapest(p, start, v, ceiling-total, math.MaxUint64)
		if bundle < 0 {
			break
		}
		total += cost
		s.trial = append(s.trial, seat{p, bundle, start})
	}
	s.flip(v.open, s.trial[:flipped])
	return total, len(s.trial) == len(b.parts)
}

// cheapest returns the bundle that serves a part for least, or -1 if none is
// under the ceiling. It looks only at the bundles of each word that the mask has.
func (s *solver) cheapest(p *part, start int, v view, ceiling float64, mask uint64) (int, float64) {
	end := start + p.Length
	length := float64(p.Length)
	before, after := s.sums[s.cell(0, start):], s.sums[s.cell(0, end):]
	found := -1
	steps := 4
	for w, word := range p.bundles {
		if s.prices[w*64]*length >= ceiling {
			break // later bundles cost more before any toll
		}
		word &= mask
		for slot := start; slot < end && word != 0; slot++ {
			word &= v.open[slot*s.words+w]
			steps++
		}
		steps += 1 + bits.OnesCount64(word)
		for ; word != 0; word &= word - 1 {
			b := w*64 + bits.TrailingZeros64(word)
			if cost := s.prices[b]*length + v.weight*(after[b]-before[b]); cost < ceiling && s.allowed(seat{p, b, start}) {
				found = b
				ceiling = cost
			}
		}
	}
	s.steps += int64(steps)
	return found, ceiling
}
