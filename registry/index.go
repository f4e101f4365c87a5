package registry

import (
	"math"
	"slices"
	"strings"
	"time"
	"unique"

	"parley.example/parley/registry/ontology"
	"parley.example/parley/registry/service"
)

// index has a row for each advertisement, in one array for each kind. A query
// bounds up to a dozen properties at once and must rank all that match, so it
// scans: no tree over one property would beat that.
type index struct {
	shelves map[Kind][]entry
	places  map[string]place
	// classes numbers the types in use, so that a query reasons once about each.
	classes map[ontology.Class]int32
}

type place struct {
	kind unique.Handle[Kind]
	at   int
}

// word is an interned text, which compares in constant time and ignores case. The zero value
// means that there is no text.
type word = unique.Handle[string]

func wordOf(text string) word {
	if text == "" {
		return word{}
	}
	return unique.Make(strings.ToLower(text))
}

type entry struct {
	expires int64
	owner   *party
	market  venue
	bundle
	id       string
	revision int64
	name     word
	extra    *extra // nil for orders
}

type extra struct {
	needs      *bundle
	operations []service.Operation
}

// venue is a Market.
type venue struct {
	exists                       bool
	withdrawal                   int8 // 1 or -1, if it is stated
	location, mechanism, pricing word
	opens, closes                int64
}

// bundle is an Order: from least to most of its lots are dealt in together.
type bundle struct {
	least, most, count int8
	first              [1]row // inline, since most orders have no more
	all                []row  // if there are more
}

func (b *bundle) rows() []row {
	if b.count > 1 {
		return b.all
	}
	return b.first[:b.count]
}

// row is a Lot. Amounts are kept to seven digits.
type row struct {
	class     int32 // 0 if it says nothing
	low, high [len(measures)]float32
	from, to  int64
	seconds   int64   // of all its slots, if it counts them
	rate      float64 // minor units an hour; NaN if it has no price
	software  []word
}

func newIndex() index {
	return index{shelves: map[Kind][]entry{}, places: map[string]place{}, classes: map[ontology.Class]int32{"": 0}}
}

func (x *index) get(id string) *entry {
	if p, ok := x.places[id]; ok {
		return &x.shelves[p.kind.Value()][p.at]
	}
	return nil
}

func (x *index) add(a *Advertisement, owner *party) {
	e := entry{
		id: a.ID, revision: a.Revision, name: wordOf(a.Name), expires: unixOr(a.Expires, math.MaxInt64), owner: owner,
		market: venueOf(a.Market), bundle: bundleOf(&a.Order, x.number),
	}
	if a.Needs != nil {
		e.extra = &extra{needs: new(bundleOf(&Order{And: []Lot{{Resource: *a.Needs}}}, x.number))}
	} else if a.Operations != nil {
		e.extra = &extra{operations: a.Operations}
	}
	owner.owned++
	x.places[a.ID] = place{unique.Make(a.Kind), len(x.shelves[a.Kind])}
	x.shelves[a.Kind] = append(x.shelves[a.Kind], e)
}

func (x *index) remove(id string) {
	p, ok := x.places[id]
	if !ok {
		return
	}
	shelf := x.shelves[p.kind.Value()]
	last := len(shelf) - 1
	shelf[p.at].owner.owned--
	x.places[shelf[last].id] = p
	shelf[p.at] = shelf[last]
	x.shelves[p.kind.Value()] = slices.Delete(shelf, last, last+1)
	delete(x.places, id)
}

func (x *index) number(c ontology.Class) int32 {
	if _, ok := x.classes[c]; !ok {
		x.classes[c] = int32(len(x.classes))
	}
	return x.classes[c]
}

// always stands in for a start or an end that is left open. The length from -always to always
// still fits in an int64.
const always = 1 << 61

func unixOr(t time.Time, otherwise int64) int64 {
	if t.IsZero() {
		return otherwise
	}
	return t.Unix()
}

func venueOf(m *Market) venue {
	if m == nil {
		return venue{closes: always}
	}
	v := venue{
		exists: true, location: wordOf(m.Location), mechanism: wordOf(m.Mechanism), pricing: wordOf(m.Pricing),
		opens: unixOr(m.Opens, -always), closes: unixOr(m.Closes, always),
	}
	if m.Withdrawal != nil {
		v.withdrawal = -1
		if *m.Withdrawal {
			v.withdrawal = 1
		}
	}
	return v
}

func bundleOf(o *Order, number func(ontology.Class) int32) bundle {
	lots, connective := o.Lots()
	n := int8(len(lots))
	b := bundle{least: 1, most: n, count: n}
	switch connective {
	case "and":
		b.least = n
	case "xor":
		b.most = 1
	}
	if n > 1 {
		b.all = make([]row, n)
	}
	for i := range lots {
		l := &lots[i]
		r := &b.rows()[i]
		*r = row{
			class:   number(l.Resource.class()),
			from:    unixOr(l.From, -always),
			to:      unixOr(l.To, always),
			seconds: l.Slots * l.slotSeconds(),
			rate:    math.NaN(),
		}
		for m, a := range l.amounts() {
			r.low[m] = float32(a.Min)
			r.high[m] = float32(a.most())
		}
		if l.Price != nil {
			r.rate = float64(*l.Price) * 3600 / float64(l.slotSeconds())
		}
		for _, name := range l.Resource.Software {
			r.software = append(r.software, wordOf(name))
		}
	}
	return b
}
