package market

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

const (
	// maxStarts bounds the starts that are tried for one prospect. Each costs a plan.
	maxStarts = 48
	// A first bid is margin times the going price, and each later one raise times more.
	margin, raise = 1.25, 1.5
	// maxPremium bounds how far history, which sellers can stage, lifts the going price above the asks.
	maxPremium = 2
	// A need is made up of at most maxBundles of one size, and the largest maxSizes on offer are tried.
	maxBundles, maxSizes = 256, 4
	// maxExact is where a float stops holding every amount.
	maxExact = 1 << 53
)

// prospect is how one shape of a need could be bought in one market.
type prospect struct {
	*market
	state  state
	need   *Need
	shape  Shape
	leaf   auction.Node // with no range and no price
	abroad *listing     // nil in this service's own markets

	// Set by price.
	leaves   []auction.Node // one for each start that is worth a bid
	capped   bool           // the client can bid no more
	expected float64        // the workflow's cost, in minor units
}

// prospects returns those in the markets that suit a need and admit its client.
func prospects(n *Need, markets []*market) (all []*prospect) {
	for _, m := range markets {
		st := m.current()
		if st.Closed || m.checkTrader(n.Client, auction.Bid) != nil {
			continue
		}
		for _, shape := range n.Shapes {
			for _, size := range m.unitSizes(n, shape, st.Period) {
				leaf := auction.Node{Units: (shape.Cores + size - 1) / size, Length: int((shape.Seconds + m.SlotSeconds - 1) / m.SlotSeconds)}
				if m.Mechanism == Combinatorial {
					leaf.Goods.CPU.Units = size
				}
				all = append(all, &prospect{market: m, state: st, need: n, shape: shape, leaf: leaf})
			}
		}
	}
	return all
}

// unitSizes returns the cores in each kind of unit of which a shape could be made up.
func (m *market) unitSizes(n *Need, shape Shape, period time.Time) []int64 {
	if each := m.goodsOf(&auction.Node{}).CPU.Units; m.Mechanism == KDouble && n.Elastic && each > 0 {
		return []int64{each}
	}
	if m.Mechanism != Combinatorial {
		return nil
	}
	sizes := map[int64]bool{shape.Cores: true}
	for _, leaf := range m.onOffer(shape.Site, period) {
		if size := leaf.Goods.CPU.Units; size < shape.Cores && size*maxBundles >= shape.Cores {
			sizes[size] = true
		}
	}
	all := slices.Sorted(maps.Keys(sizes))
	slices.Reverse(all)
	return all[:min(len(all), maxSizes)]
}

// onOffer returns the leaves that a site's asks have not sold.
func (m *market) onOffer(site string, period time.Time) (all []*auction.Node) {
	for _, ask := range m.orders(func(o *Order) bool { return o.Site == site && o.Period.Equal(period) }) {
		if rest, origins := m.unsold(ask); len(origins) > 0 {
			for _, leaf := range rest.Leaves() {
				all = append(all, leaf)
			}
		}
	}
	return all
}

func (p *prospect) span(start int) (from, to int64) {
	return p.slotStart(p.state.Period, start).Unix(), p.slotStart(p.state.Period, start+p.leaf.Length).Unix()
}

// starts returns the slots from which the shape lies within the need's window.
func (p *prospect) starts() (all []int) {
	for start := 0; start+p.leaf.Length <= p.Slots; start++ {
		if from, to := p.span(start); min(to, p.need.To)-max(from, p.need.From) >= p.shape.Seconds {
			all = append(all, start)
		}
	}
	return all
}

func (p *prospect) fits(start int) (rest api.Money, ok bool) {
	from, to := p.span(start)
	return p.need.Fits(p.shape, from, to)
}

// possible reports whether the period has a time that would do, whatever is for sale.
func (p *prospect) possible() bool {
	starts := p.starts()
	return slices.ContainsFunc(starts[:min(len(starts), maxStarts)], func(start int) bool {
		_, ok := p.fits(start)
		return ok
	})
}

// asked returns, by start, the least price for a unit and a slot at which the
// site's standing asks fill the whole leaf. A start that they do not cover is left out.
func (p *prospect) asked() map[int]api.Money {
	if p.abroad != nil {
		return p.abroad.asked(p)
	}
	offered := p.onOffer(p.shape.Site, p.state.Period)
	slices.SortFunc(offered, func(a, b *auction.Node) int { return cmp.Compare(*a.Price, *b.Price) })
	prices := map[int]api.Money{}
	units := make([]int64, p.Slots)
	covered := func(start int, price api.Money) {
		if _, cheaper := prices[start]; !cheaper {
			prices[start] = price
		}
	}
	for _, leaf := range offered {
		for slot := leaf.From; slot < leaf.To; slot++ {
			if p.Mechanism == Combinatorial { // each bundle serves it throughout
				if slot+p.leaf.Length <= leaf.To && leaf.Goods.Covers(p.leaf.Goods) {
					units[slot] += leaf.Units
				}
				if units[slot] >= p.leaf.Units {
					covered(slot, *leaf.Price)
				}
				continue
			}
			short := units[slot] < p.leaf.Units
			units[slot] += leaf.Units
			if !short || units[slot] < p.leaf.Units {
				continue
			}
			for start := max(0, slot-p.leaf.Length+1); start <= min(slot, p.Slots-p.leaf.Length); start++ {
				if !slices.ContainsFunc(units[start:start+p.leaf.Length], func(n int64) bool { return n < p.leaf.Units }) {
					covered(start, *leaf.Price)
				}
			}
		}
	}
	return prices
}

// going returns the price to expect at each start that is asked for. Where bids
// meet in one clearing, the last 30 days tell of the competition at that hour.
func (s *Server) going(p *prospect, asked map[int]api.Money) (map[int]float64, error) {
	prices := make(map[int]float64, len(asked))
	for start, price := range asked {
		prices[start] = float64(price)
		if p.abroad != nil && p.abroad.depth.Sealed {
			prices[start] = math.Inf(1) // there is nothing to go by, and no second try
		}
	}
	if len(asked) == 0 || p.abroad != nil || p.Clearing.Orders == 1 {
		return prices, nil
	}
	info, err := s.Information(p.Name, s.config.Now().Add(-30*24*time.Hour).Unix(), math.MaxInt64)
	if err != nil || info.Price.Count == 0 {
		return prices, err
	}
	for start, least := range prices {
		hourly := cmp.Or(info.Hours[p.slotStart(p.state.Period, start).Hour()], info.Price).Average
		prices[start] = min(max(least, hourly*100*p.coreHours()), maxPremium*least)
	}
	return prices, nil
}

// coreHours returns the core-hours in one unit and one slot of the leaf.
func (p *prospect) coreHours() float64 { return p.unitHours(p.goodsOf(&p.leaf), 1, 1) }

// ceiling returns the most that the admin lets a unit and a slot cost.
func (p *prospect) ceiling() api.Money {
	if p.abroad == nil {
		return api.Overflow
	}
	// The allowance keeps an exact price from being rounded down by a float's error.
	return api.Money(min(p.abroad.peer.MaxPrice*p.coreHours()+1e-6, maxExact))
}

// price works out a prospect's bid, after so many were lost in its market. The
// cheapest start that would do sets one price for all, so that the auction
// prefers the cheaper asks.
func (s *Server) price(p *prospect, lost int) error {
	asked := p.asked()
	going, err := s.going(p, asked)
	if err != nil {
		return err
	}
	balance, perBid := s.means(p.need.Client)
	quantity := api.Money(p.leaf.Units) * api.Money(p.leaf.Length)
	affordable := func(rest api.Money) api.Money {
		return min(min(min(p.need.Budget, balance)-rest, perBid)/quantity, p.ceiling())
	}
	starts := slices.DeleteFunc(p.starts(), func(start int) bool {
		price, covered := asked[start]
		return !covered || price > affordable(0)
	})
	slices.SortStableFunc(starts, func(a, b int) int { return cmp.Compare(going[a], going[b]) })
	leaf := p.leaf
	for _, start := range starts[:min(len(starts), maxStarts)] {
		if leaf.Price != nil && asked[start] > *leaf.Price {
			continue
		}
		rest, ok := p.fits(start)
		most := affordable(rest)
		if !ok || most < *cmp.Or(leaf.Price, new(asked[start])) {
			continue
		}
		if leaf.Price == nil {
			bid := min(math.Ceil(max(1, going[start])*margin*math.Pow(raise, float64(lost))), float64(most))
			k := *cmp.Or(p.K, new(0.5))
			leaf.Price = new(api.Money(bid))
			p.capped = bid == float64(most)
			p.expected = (k*bid+(1-k)*min(bid, going[start]))*float64(quantity) + float64(rest)
		}
		leaf.From, leaf.To = start, start+leaf.Length
		p.leaves = append(p.leaves, leaf)
	}
	return nil
}

func (p *prospect) ticket() *Ticket {
	return &Ticket{Order: auction.Order{Side: auction.Bid, Node: auction.Node{Xor: p.leaves}}, Sites: []string{p.shape.Site}, Period: p.state.Period}
}
