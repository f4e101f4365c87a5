package market

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

const (
	// maxStarts bounds the starts that are tried for a bid, once one has been found that would do. Each costs a plan.
	maxStarts = 48
	// A first bid is margin times the going price, and each later one is raise times the last.
	margin = 1.25
	raise  = 1.5
	// maxPremium bounds how far history, which sellers can stage, lifts the going price above the asks.
	maxPremium = 2
	// maxBundles bounds the bundles of one size that make up a need.
	maxBundles = 256
	// maxExact is where a float stops holding every amount.
	maxExact = 1 << 53
)

// prospect is one way to buy one shape of a need in one market.
type prospect struct {
	market *Status
	need   *Need
	shape  Shape
	leaf   auction.Node // what a bid asks for, with no range and no price yet

	offered []*auction.Node // in a market here, the unsold leaves of the site's asks, cheapest first
	remote  *listing        // nil in a market here

	// Buyer.price sets the other fields.
	leaves   []auction.Node // one for each start that is worth a bid
	capped   bool           // the client can bid no more
	expected float64        // the workflow's cost, in minor units
}

// localProspects returns a need's prospects in this service's own markets.
func (b *Buyer) localProspects(ctx context.Context, n *Need) (all []*prospect, err error) {
	markets, err := b.localMarkets(ctx, n)
	if err != nil {
		return nil, err
	}
	local := n.at(func(site string) bool { return b.remote.peer(site) == nil })
	for _, m := range markets {
		for _, shape := range local.Shapes {
			offered, err := b.exchange.unsoldLeaves(m.Name, shape.Site, m.Period)
			if err != nil {
				return nil, err
			}
			slices.SortFunc(offered, func(a, b *auction.Node) int { return cmp.Compare(*a.Price, *b.Price) })
			all = append(all, newProspects(m, local, shape, offered)...)
		}
	}
	return all, nil
}

// newProspects returns a prospect for each size of unit of which a shape could be made up.
func newProspects(m *Status, n *Need, shape Shape, offered []*auction.Node) (all []*prospect) {
	slots := int((shape.Seconds + m.SlotSeconds - 1) / m.SlotSeconds)
	for _, size := range unitSizes(m, n, shape, offered) {
		leaf := auction.Node{Units: (shape.Cores + size - 1) / size, Length: slots}
		if m.Mechanism == Combinatorial {
			leaf.Goods.CPU.Units = size
		}
		all = append(all, &prospect{market: m, need: n, shape: shape, leaf: leaf, offered: offered})
	}
	return all
}

// unitSizes returns the cores in each kind of unit of which a shape could be made up, largest first.
func unitSizes(m *Status, n *Need, shape Shape, offered []*auction.Node) []int64 {
	each := m.goodsOf(&auction.Node{}).CPU.Units
	if m.Mechanism == KDouble && n.Elastic && each > 0 {
		return []int64{each}
	}
	if m.Mechanism != Combinatorial {
		return nil
	}
	sizes := map[int64]bool{shape.Cores: true}
	for _, leaf := range offered {
		if size := leaf.Goods.CPU.Units; size < shape.Cores && size*maxBundles >= shape.Cores {
			sizes[size] = true
		}
	}
	all := slices.Sorted(maps.Keys(sizes))
	slices.Reverse(all)
	return all
}

// span returns the time that the leaf covers if it starts in a slot.
func (p *prospect) span(start int) (from, to int64) {
	m := p.market
	return m.slotStart(m.Period, start).Unix(), m.slotStart(m.Period, start+p.leaf.Length).Unix()
}

// starts returns the slots from which the shape lies within the need's window.
func (p *prospect) starts() (all []int) {
	for start := 0; start+p.leaf.Length <= p.market.Slots; start++ {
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
	return slices.ContainsFunc(p.starts(), func(start int) bool {
		_, ok := p.fits(start)
		return ok
	})
}

// asked returns, by start, the least price for a unit and a slot at which the
// site's standing asks fill the whole leaf. A start that they do not cover is left out.
func (p *prospect) asked() map[int]api.Money {
	if p.remote != nil {
		return p.remote.asked(p)
	}
	addLeaf := p.addSlots
	if p.market.Mechanism == Combinatorial {
		addLeaf = p.addBundles
	}
	prices := map[int]api.Money{}
	units := make([]int64, p.market.Slots)
	for _, leaf := range p.offered {
		for _, start := range addLeaf(units, leaf) {
			if _, cheaper := prices[start]; !cheaper {
				prices[start] = *leaf.Price
			}
		}
	}
	return prices
}

// addBundles adds an ask's leaf to the number of bundles that could serve the
// prospect throughout, by start. It returns starts that then have enough.
func (p *prospect) addBundles(units []int64, leaf *auction.Node) (covered []int) {
	if !leaf.Goods.Covers(p.leaf.Goods) {
		return nil
	}
	for start := leaf.From; start+p.leaf.Length <= leaf.To; start++ {
		units[start] += leaf.Units
		if units[start] >= p.leaf.Units {
			covered = append(covered, start)
		}
	}
	return covered
}

// addSlots adds an ask's leaf to the units that are on offer in each slot. It
// returns the starts that had too few units in some slot, and now have enough in all.
func (p *prospect) addSlots(units []int64, leaf *auction.Node) (covered []int) {
	tooFew := func(n int64) bool { return n < p.leaf.Units }
	length := p.leaf.Length
	for slot := leaf.From; slot < leaf.To; slot++ {
		before := units[slot]
		units[slot] += leaf.Units
		if !tooFew(before) || tooFew(units[slot]) {
			continue
		}
		for start := max(0, slot-length+1); start <= min(slot, len(units)-length); start++ {
			if !slices.ContainsFunc(units[start:start+length], tooFew) {
				covered = append(covered, start)
			}
		}
	}
	return covered
}

// going returns the price to expect at each start that the asks cover. In a market where bids
// compete in one clearing, the last 30 days show what that hour tends to cost.
func (b *Buyer) going(p *prospect, asked map[int]api.Money) (map[int]float64, error) {
	prices := make(map[int]float64, len(asked))
	for start, price := range asked {
		prices[start] = float64(price)
		if p.remote != nil && p.remote.depth.Sealed {
			prices[start] = math.Inf(1) // a sealed market shows no price, and allows no second bid
		}
	}
	if len(asked) == 0 || p.remote != nil || p.market.Clearing.Orders == 1 {
		return prices, nil
	}
	info, err := b.exchange.Information(p.market.Name, b.clock().Add(-30*24*time.Hour).Unix(), math.MaxInt64)
	if err != nil || info.Price.Count == 0 {
		return prices, err
	}
	for start, least := range prices {
		hourly := cmp.Or(info.Hours[p.market.slotStart(p.market.Period, start).Hour()], info.Price).Average
		prices[start] = min(max(least, hourly*100*p.coreHours()), maxPremium*least)
	}
	return prices, nil
}

// coreHours returns the core-hours in one unit and one slot of the leaf.
func (p *prospect) coreHours() float64 { return p.market.unitHours(p.market.goodsOf(&p.leaf), 1, 1) }

// ceiling returns the most that the admin lets a unit and a slot cost.
func (p *prospect) ceiling() api.Money {
	if p.remote == nil {
		return api.Overflow
	}
	// The allowance keeps an exact price from being rounded down by a float's error.
	return api.Money(min(p.remote.peer.MaxPrice*p.coreHours()+1e-6, maxExact))
}

// price works out a prospect's bid, given how many bids were lost in its market. The cheapest
// start that would do sets one price for all starts, so that the auction prefers the cheaper
// asks.
func (b *Buyer) price(p *prospect, lost int) error {
	asked := p.asked()
	going, err := b.going(p, asked)
	if err != nil {
		return err
	}
	balance, perBid := b.spendingLimits(p.need.Client)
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
	tried := 0 // since the first start that would do
	for _, start := range starts {
		if tried == maxStarts {
			break
		}
		if leaf.Price != nil && asked[start] > *leaf.Price {
			continue
		}
		if leaf.Price != nil {
			tried++
		}
		rest, ok := p.fits(start)
		most := affordable(rest)
		if !ok || most < *cmp.Or(leaf.Price, new(asked[start])) {
			continue
		}
		if leaf.Price == nil {
			bid := min(math.Ceil(max(1, going[start])*margin*math.Pow(raise, float64(lost))), float64(most))
			tried = 1
			k := *cmp.Or(p.market.K, new(0.5))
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
	return &Ticket{Order: auction.Order{Side: auction.Bid, Node: auction.Node{Xor: p.leaves}}, Sites: []string{p.shape.Site}, Period: p.market.Period}
}
