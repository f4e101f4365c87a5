package registry

import (
	"math"
	"slices"

	"parley.example/parley/registry/ontology"
)

// stance says which side an advertised order takes towards the query's order.
type stance int8

const (
	supplies stance = iota
	demands
	trades // it only bounds what a market deals in
)

// probe is a query's order, prepared for matching against many advertisements.
type probe struct {
	bundle
	offering bool
	now      int64
	// suits says, by stance, lot and number, whether an advertised type will do.
	suits [3][][]bool
}

func (x *index) probe(o *Order, h *ontology.Hierarchy, now int64) *probe {
	p := &probe{bundle: bundleOf(o, func(ontology.Class) int32 { return 0 }), now: now}
	lots, _ := o.Lots()
	for _, l := range lots {
		class := l.Resource.class()
		below := h.Narrower(class)
		above := h.Broader(class)
		for s := range p.suits {
			p.suits[s] = append(p.suits[s], make([]bool, len(x.classes)))
		}
		for other, n := range x.classes {
			lot := len(p.suits[supplies]) - 1
			p.suits[supplies][lot][n] = class == "" || below[other]
			p.suits[demands][lot][n] = other == "" || above[other]
			p.suits[trades][lot][n] = p.suits[supplies][lot][n] || p.suits[demands][lot][n]
		}
	}
	return p
}

// meets reports whether two orders can make a deal. They can if each allows a choice of its
// lots such that the two choices pair off. It also returns a price, for breaking ties.
func (p *probe) meets(b *bundle, s stance) (rate float64, ok bool) {
	theirs := b.rows()
	switch {
	case len(theirs) == 0:
		return math.NaN(), p.count == 0 || s == trades
	case p.count == 0:
		return theirs[0].rate, true
	case len(theirs) == 1 && p.count == 1:
		return theirs[0].rate, p.fits(0, &theirs[0], s)
	}
	pairs := max(p.least, b.least)
	if pairs > min(p.most, b.most) {
		return 0, false
	}
	m := matching{}
	for i := range int(p.count) {
		for j := range theirs {
			if p.fits(i, &theirs[j], s) {
				m.edges[i] |= 1 << j
				if rate == 0 || theirs[j].rate < rate {
					rate = theirs[j].rate
				}
			}
		}
		m.seen = 0
		if m.augment(int8(i)) {
			pairs--
		}
	}
	return rate, pairs <= 0
}

// matching pairs lots off by augmenting paths.
type matching struct {
	edges   [maxLots]uint16
	partner [maxLots]int8 // of each advertised lot, plus one
	seen    uint16
}

func (m *matching) augment(i int8) bool {
	for j := 0; m.edges[i]>>j != 0; j++ {
		if (m.edges[i]&^m.seen)>>j&1 != 0 {
			m.seen |= 1 << j
			if m.partner[j] == 0 || m.augment(m.partner[j]-1) {
				m.partner[j] = i + 1
				return true
			}
		}
	}
	return false
}

func (p *probe) fits(lot int, theirs *row, s stance) bool {
	ours := &p.rows()[lot]
	switch {
	case !p.suits[s][lot][theirs.class]:
		return false
	case s == supplies:
		return serves(theirs, ours, p.now)
	case s == demands:
		return serves(ours, theirs, p.now)
	}
	for m := range ours.low {
		if ours.low[m] > theirs.high[m] || theirs.low[m] > ours.high[m] {
			return false
		}
	}
	if p.offering {
		return shared(theirs, ours, p.now) > 0 // an offer need not be sold whole
	}
	return lasts(theirs, ours, p.now)
}

// serves reports whether an offered lot satisfies a requested lot. An amount that the offer
// leaves out counts as zero, except its quantity, which counts as one.
func serves(offer, request *row, now int64) bool {
	for m, has := range &offer.low {
		if m == 0 && has == 0 {
			has = 1
		}
		if has < request.low[m] || has > request.high[m] {
			return false
		}
	}
	if !math.IsNaN(request.rate) && !math.IsNaN(offer.rate) && offer.rate > request.rate || !lasts(offer, request, now) {
		return false
	}
	for _, name := range request.software {
		if !slices.Contains(offer.software, name) {
			return false
		}
	}
	return true
}

// lasts reports whether the time that two lots still share holds the requested slots.
func lasts(offer, request *row, now int64) bool {
	return shared(offer, request, now) >= max(1, request.seconds) && (offer.seconds == 0 || offer.seconds >= request.seconds)
}

func shared(a, b *row, now int64) int64 { return min(a.to, b.to) - max(a.from, b.from, now) }

// admits reports whether a market has the properties that v asks for, and trades during some
// of v's time.
func (v *venue) admits(m *venue) bool {
	return m.exists && (v.location == word{} || v.location == m.location) && (v.mechanism == word{} || v.mechanism == m.mechanism) &&
		(v.pricing == word{} || v.pricing == m.pricing) && (v.withdrawal == 0 || v.withdrawal == m.withdrawal) &&
		m.opens < v.closes && v.opens < m.closes
}
