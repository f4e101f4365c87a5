package combinatorial

import (
	"maps"
	"math"
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// maxClasses bounds the qualities of one resource that get prices of their own.
// Past it, neighbouring qualities share one.
const maxClasses = 16

// pricing finds a price for one unit of each resource and quality for one slot.
// Prices that explain the whole allocation seldom exist, so it minimises the
// largest gap by which
//
//   - a trade's price differs from its bundle's items,
//   - a winning job's payment differs from its own items,
//   - an unused bundle asks less than its items, in a slot, or
//   - a loser's job is worth more than its items,
//
// while each trade covers its seller's price and no job pays over its value.
// The trades' prices are eliminated, which leaves the items and, last, the gap.
type pricing struct {
	*problem
	awards  []award
	unused  []*bundle
	classes [2][]int64 // the least quality of each: cpu, and storage
	ceiling float64    // on any item
	x       []float64
}

func resources(g auction.Goods) [2]auction.Resource { return [2]auction.Resource{g.CPU, g.Storage} }

func newPricing(p *problem, awards []award) *pricing {
	pr := &pricing{problem: p, awards: awards}
	qualities := [2]map[int64]bool{{}, {}}
	note := func(goods auction.Goods, perSlot float64) {
		for kind, r := range resources(goods) {
			if r.Units > 0 {
				qualities[kind][r.Quality] = true
				pr.ceiling = max(pr.ceiling, perSlot/float64(r.Units))
			}
		}
	}
	used := make([]bool, len(p.bundles))
	for c, won := range awards {
		for _, seat := range won.seats {
			used[seat.bundle] = true
		}
		for _, j := range p.consumers[c].jobs {
			for _, b := range j.blocks {
				for _, part := range b.parts {
					note(part.Goods, float64(j.value)/float64(part.Length))
				}
			}
		}
	}
	for i := range p.bundles {
		note(p.bundles[i].goods, float64(p.bundles[i].price))
		if !used[i] {
			pr.unused = append(pr.unused, &p.bundles[i])
		}
	}
	for kind, seen := range qualities {
		for group := range slices.Chunk(slices.Sorted(maps.Keys(seen)), max(1, (len(seen)+maxClasses-1)/maxClasses)) {
			pr.classes[kind] = append(pr.classes[kind], group[0])
		}
	}
	return pr
}

// solve takes the midpoint of the lowest and highest prices that have the least
// gap, so that the freedom which is left favours neither side.
func (pr *pricing) solve() {
	const tieBreak = 1e-7
	items := len(pr.classes[0]) + len(pr.classes[1])
	pr.x = make([]float64, items+1)
	for _, way := range []struct{ cost, corner float64 }{{tieBreak, 0}, {-tieBreak, pr.ceiling}} {
		costs := append(slices.Repeat([]float64{way.cost}, items), 1)
		corner := append(slices.Repeat([]float64{way.corner}, items), 0)
		addScaled(pr.x, minimise(costs, corner, pr.violated), 0.5)
	}
}

// addItems adds the items in some goods, times a factor, to weights.
func (pr *pricing) addItems(weights []float64, goods auction.Goods, factor int) {
	for kind, r := range resources(goods) {
		if r.Units > 0 {
			class, exact := slices.BinarySearch(pr.classes[kind], r.Quality)
			if !exact {
				class--
			}
			weights[kind*len(pr.classes[0])+class] += float64(r.Units) * float64(factor)
		}
	}
}

func (pr *pricing) addJob(weights []float64, j *job, sign int) {
	for _, b := range j.blocks {
		for _, p := range b.parts {
			pr.addItems(weights, p.Goods, sign*p.Length)
		}
	}
}

func (pr *pricing) addSeat(weights []float64, s seat, sign int) {
	pr.addItems(weights, pr.bundles[s.bundle].goods, sign*s.part.Length)
}

// listed returns the price of a seat's bundle at the item prices x.
func (pr *pricing) listed(s seat, x []float64) float64 {
	var room [2*maxClasses + 1]float64
	pr.addSeat(room[:], s, 1)
	return dot(x, room[:])
}

// violated returns the constraint that x breaks by most.
func (pr *pricing) violated(x []float64) (worst cut, found bool) {
	gap := len(x) - 1
	w := make([]float64, len(x))
	most := 1e-7 + 1e-12*pr.ceiling
	// require considers the constraint whose weights are in w, with the given weight for the gap.
	require := func(gaps int, floor float64) {
		w[gap] += float64(gaps)
		if short := floor - dot(w, x); short > most {
			worst = cut{slices.Clone(w), floor}
			most = short
			found = true
		}
		clear(w)
	}
	require(1, 0)
	for item := range gap {
		w[item] = -1
		require(0, -pr.ceiling)
		w[item] = 1
		if item != 0 && item != len(pr.classes[0]) {
			w[item-1] = -1 // a better class costs no less
		}
		require(0, 0)
	}
	for _, b := range pr.unused {
		pr.addItems(w, b.goods, -1)
		require(1, -float64(b.price))
	}
	for c, won := range pr.awards {
		if won.job != nil {
			pr.requireOfWinner(won, x, w, require)
			continue
		}
		for _, j := range pr.consumers[c].jobs {
			if j.servable() {
				pr.addJob(w, j, 1)
				require(1, float64(j.value))
			}
		}
	}
	return worst, found
}

// servable is false for a job that lost for want of any bundle, whatever the prices.
func (j *job) servable() bool { return j.blocks[0].parts[0].count > 0 }

// requireOfWinner states that the range which the seats' prices can add up to
// meets the range which the job may pay.
func (pr *pricing) requireOfWinner(won award, x, w []float64, require func(gaps int, floor float64)) {
	// subtractLeast subtracts from w the least that the seats may cost at prices near x.
	subtractLeast := func() (gaps int, reserves float64) {
		for _, s := range won.seats {
			if reserve := float64(pr.reserve(s)); pr.listed(s, x)-x[len(x)-1] <= reserve {
				reserves += reserve
			} else {
				pr.addSeat(w, s, -1)
				gaps++
			}
		}
		return gaps, reserves
	}
	gaps, reserves := subtractLeast()
	require(gaps, reserves-float64(won.job.value))

	gaps, reserves = subtractLeast()
	pr.addJob(w, won.job, 1)
	require(gaps+1, reserves)

	pr.addJob(w, won.job, -1)
	require(1, -float64(won.job.value))

	for _, s := range won.seats {
		pr.addSeat(w, s, 1)
	}
	pr.addJob(w, won.job, -1)
	require(len(won.seats)+1, 0)

	for _, s := range won.seats {
		pr.addSeat(w, s, 1)
		require(1, float64(pr.reserve(s)))
	}
}

// charge returns the price of each seat. The job pays as near to midway between
// its own items and its bundles' as the gap allows. The last step is in whole
// numbers, so that rounding can leave nobody worse off.
func (pr *pricing) charge(won award) []api.Money {
	if won.job == nil {
		return nil
	}
	gap := pr.x[len(pr.x)-1]
	w := make([]float64, len(pr.x))
	pr.addJob(w, won.job, 1)
	own := dot(w, pr.x)
	var listed, least, most float64
	low, high := make([]float64, len(won.seats)), make([]float64, len(won.seats))
	for i, s := range won.seats {
		items := pr.listed(s, pr.x)
		reserve := float64(pr.reserve(s))
		low[i] = max(reserve, items-gap)
		high[i] = max(reserve, items+gap)
		listed += items
		least += low[i]
		most += high[i]
	}
	total := min(max((own+listed)/2, own-gap, least), own+gap, most, float64(won.job.value))
	share := max(0, total-least) / max(most-least, 1e-9)
	prices := make([]api.Money, len(won.seats))
	left := won.surplus
	for i, s := range won.seats {
		premium := math.Round(low[i]+share*(high[i]-low[i])) - float64(pr.reserve(s))
		paid := api.Money(min(max(0, premium), float64(left)))
		prices[i] = pr.reserve(s) + paid
		left -= paid
	}
	return prices
}

func (pr *pricing) quotes() (quotes []auction.Quote) {
	for kind, classes := range pr.classes {
		for _, quality := range classes {
			var one [2]auction.Resource
			one[kind] = auction.Resource{Units: 1, Quality: quality}
			price := api.Money(math.Round(max(0, pr.x[len(quotes)])))
			quotes = append(quotes, auction.Quote{Goods: auction.Goods{CPU: one[0], Storage: one[1]}, To: pr.slots, Buy: &price, Sell: &price})
		}
	}
	return quotes
}
