package combinatorial

import (
	"cmp"
	"math/bits"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// Limits on a book.
const (
	maxCells = 8_000_000 // bundles times slots
	maxParts = 1_000_000
	maxSeats = 10_000_000_000 // parts times their starts times bundles, which bounds one pass
)

type bundle struct {
	order, leaf int
	goods       auction.Goods
	from, to    int
	price       api.Money
}

// fit is the set of bundles that can serve some goods for some trader.
type fit struct {
	bundles []uint64
	count   int
}

type part struct {
	auction.Part
	*fit
	job *job
}

// block is a set of parts that start together, in any slot from first to last.
type block struct {
	parts       []*part
	first, last int
}

type job struct {
	value    api.Money
	blocks   []block
	consumer int
	barred   int     // by so many branches of the search
	share    float64 // of recent relaxations in which it won
}

// consumer wins at most one of its jobs.
type consumer struct {
	order    int
	jobs     []*job
	required int // to win, by so many branches of the search
}

// seat is a part on a bundle.
type seat struct {
	part          *part
	bundle, start int
}

func (s seat) end() int { return s.start + s.part.Length }

// award is the job and the seats that a consumer wins. If job is nil, it wins nothing.
type award struct {
	job     *job
	seats   []seat
	surplus api.Money
}

// problem is a book as the solver sees it. A cell is one bundle in one slot.
type problem struct {
	slots     int
	words     int      // in a set of bundles
	bundles   []bundle // the cheapest first
	consumers []consumer
	parts     int
	starts    int // summed over the parts
}

func (p *problem) cell(bundle, slot int) int { return slot*len(p.bundles) + bundle }

func (p *problem) reserve(s seat) api.Money {
	return p.bundles[s.bundle].price * api.Money(s.part.Length)
}

func newProblem(book []auction.Order, slots int) (*problem, error) {
	p := &problem{slots: slots}
	sells := map[string]bool{}
	for i := range book {
		if book[i].Side != auction.Ask {
			continue
		}
		sells[book[i].Trader] = true
		for number, leaf := range book[i].Leaves() {
			p.bundles = append(p.bundles, slices.Repeat([]bundle{{i, number, leaf.Goods, leaf.From, leaf.To, *leaf.Price}}, int(leaf.Units))...)
		}
		if len(p.bundles)*slots > maxCells {
			return nil, agreement.TooLarge.Fault("the bundles times the market's slots come to more than %d", maxCells)
		}
	}
	slices.SortStableFunc(p.bundles, func(a, b bundle) int { return cmp.Compare(a.price, b.price) })
	p.words = (len(p.bundles) + 63) / 64
	fits := fitter{p, book, sells, map[want]*fit{}}
	for i := range book {
		if book[i].Side != auction.Bid {
			continue
		}
		choices, err := auction.Expand(&book[i])
		if err != nil {
			return nil, err
		}
		for _, alternatives := range choices {
			c := consumer{order: i}
			for _, alternative := range alternatives {
				c.jobs = append(c.jobs, p.newJob(alternative, book[i].Trader, fits))
			}
			p.consumers = append(p.consumers, c)
		}
		if p.parts > maxParts || p.starts*max(64, len(p.bundles)) > maxSeats {
			return nil, agreement.TooLarge.Fault("the bids have more than %d parts, or more than %d ways to place one", maxParts, maxSeats)
		}
	}
	return p, nil
}

// newJob puts the parts that are hardest to place first.
func (p *problem) newJob(alternative auction.Alternative, trader string, fits fitter) *job {
	j := &job{value: alternative.Value, consumer: len(p.consumers)}
	for _, parts := range alternative.Blocks {
		b := block{last: p.slots}
		for _, wanted := range parts {
			b.parts = append(b.parts, &part{wanted, fits.of(wanted.Goods, trader), j})
			b.first, b.last = max(b.first, wanted.From), min(b.last, wanted.To-wanted.Length)
		}
		slices.SortStableFunc(b.parts, func(x, y *part) int { return x.count - y.count })
		j.blocks = append(j.blocks, b)
		p.parts += len(parts)
		p.starts += len(parts) * max(1, b.last-b.first+1)
	}
	slices.SortStableFunc(j.blocks, func(x, y block) int { return x.parts[0].count - y.parts[0].count })
	return j
}

type want struct {
	goods  auction.Goods
	trader string // if it also sells
}

// fitter shares one fit among all parts that want the same goods.
type fitter struct {
	*problem
	book  []auction.Order
	sells map[string]bool
	known map[want]*fit
}

func (f fitter) of(goods auction.Goods, trader string) *fit {
	if !f.sells[trader] {
		trader = ""
	}
	if found := f.known[want{goods, trader}]; found != nil {
		return found
	}
	made := &fit{bundles: make([]uint64, f.words)}
	for i := range f.bundles {
		if b := &f.bundles[i]; b.goods.Covers(goods) && (trader == "" || f.book[b.order].Trader != trader) {
			made.bundles[i/64] |= 1 << (i % 64)
		}
	}
	for _, word := range made.bundles {
		made.count += bits.OnesCount64(word)
	}
	f.known[want{goods, trader}] = made
	return made
}
