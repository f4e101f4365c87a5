package fitness

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// agent bargains for one order.
type agent struct {
	*auction.Order
	price    float64
	left     int64    // an area's empty threads; for a service, 1 until it has dealt
	matches  []*match // the fittest first
	partners int      // how many of those are still possible
}

// match is a service and an area on which it would keep its promise.
type match struct {
	service, area *agent
	fitness       float64 // as the market sees it
	threads       int64
}

func (m *match) possible() bool { return m.service.left > 0 && m.area.left >= m.threads }

// margin is the bid less the equivalent price of the ask.
func (m *match) margin() float64 { return m.service.price - m.area.price/m.fitness }

// rent returns the cost of all the match's threads for the period, given the price of one
// thread for one slot.
func (m *match) rent(price float64) float64 {
	return price * float64(m.threads) * float64(m.area.To-m.area.From)
}

// value and cost are the two sides' limits for the deal.
func (m *match) value() api.Money {
	return api.Money(float64(m.service.Price.Times(m.threads).Times(int64(m.area.To))) * m.fitness)
}
func (m *match) cost() api.Money { return m.area.Price.Times(m.threads).Times(int64(m.area.To)) }

type deal struct {
	*match
	price api.Money
}

// period is one bargaining period.
type period struct {
	*Config
	areas, services []*agent
	elapsed         float64
	deals           []deal
	cheapest        []*match
}

func newPeriod(config *Config, book []auction.Order) (*period, error) {
	p := &period{Config: config}
	for i := range book {
		if order := &book[i]; order.Side == auction.Ask {
			p.areas = append(p.areas, &agent{Order: order, left: order.Units})
		} else {
			p.services = append(p.services, &agent{Order: order, left: 1})
		}
	}
	if len(book) > maxOrders || len(p.areas)*len(p.services) > maxPairs {
		return nil, agreement.TooLarge.Fault("the fitness auction takes at most %d orders, and %d areas times services", maxOrders, maxPairs)
	}
	for _, service := range p.services {
		for _, area := range p.areas {
			m := &match{service: service, area: area, fitness: 1}
			if !p.Blind {
				m.fitness = fitnessOf(service.Bargain.Service, area.Bargain.Area)
			}
			m.threads = threadsFor(service.Bargain.Service, area.Bargain.Area.Speed*m.fitness)
			if m.threads > 0 && m.threads <= min(service.Units, area.Units) && service.Trader != area.Trader {
				service.matches, area.matches = append(service.matches, m), append(area.matches, m)
			}
		}
	}
	for _, a := range slices.Concat(p.areas, p.services) {
		slices.SortStableFunc(a.matches, func(x, y *match) int { return cmp.Compare(y.fitness, x.fitness) })
		a.partners = len(a.matches)
	}
	return p, nil
}

func (p *period) bargain() {
	random := rand.New(rand.NewPCG(p.Seed, 0))
	queue := slices.Concat(p.areas, p.services)
	for tick := range p.Ticks + 1 {
		p.elapsed = float64(tick) / float64(p.Ticks)
		queue = slices.DeleteFunc(queue, func(a *agent) bool { return a.partners == 0 })
		for _, a := range queue {
			p.reprice(a)
		}
		random.Shuffle(len(queue), func(i, j int) { queue[i], queue[j] = queue[j], queue[i] })
		for _, a := range queue {
			// An area with threads left asks again at once.
			for m := p.propose(a); m != nil; m = p.propose(a) {
				p.strike(m)
			}
		}
	}
}

func (p *period) reprice(a *agent) {
	weights := p.Buyers
	now := situation{elapsed: p.elapsed, partners: float64(a.partners) / float64(len(p.areas))}
	if a.Side == auction.Ask {
		weights = p.Sellers
		now.partners = float64(a.partners) / float64(len(p.services))
		now.sold = 1 - float64(a.left)/float64(a.Units)
	}
	rest := 1 - p.concession(weights, cmp.Or(a.Bargain.Beta, 1), now)
	a.price = float64(*a.Price) + rest*float64(opening(a.Order)-*a.Price)
}

// propose returns the best deal in an agent's active bargaining set, which is
// the fittest partners and those with the best prices, or nil if it has none.
func (p *period) propose(a *agent) (best *match) {
	consider := func(m *match) {
		if m.margin() >= 0 && m.value() >= m.cost() && (best == nil || m.margin() > best.margin()) {
			best = m
		}
	}
	rank := func(m *match) float64 {
		if m.area == a {
			return -m.service.price
		}
		return m.area.price
	}
	seen := 0
	top := p.cheapest[:0]
	for _, m := range a.matches {
		if !m.possible() {
			continue
		}
		seen++
		if seen <= p.TopFit {
			consider(m)
		}
		at := len(top)
		for at > 0 && rank(m) < rank(top[at-1]) {
			at--
		}
		if at < p.TopPrice {
			top = slices.Insert(top[:min(len(top), p.TopPrice-1)], at, m)
		}
	}
	for _, m := range top {
		consider(m)
	}
	p.cheapest = top
	return best
}

// strike makes a deal at the price midway between the ask and the bid's offer for a real
// thread. It then reprices every agent that loses a partner by the deal.
func (p *period) strike(m *match) {
	price := api.Money(m.rent((m.service.price*m.fitness + m.area.price) / 2))
	p.deals = append(p.deals, deal{m, min(max(price, m.cost()), m.value())})
	open := slices.DeleteFunc(slices.Concat(m.service.matches, m.area.matches), func(other *match) bool { return !other.possible() })
	m.service.left, m.area.left = 0, m.area.left-m.threads
	m.area.partners++ // m is in both lists
	m.service.partners++
	for _, other := range open {
		if !other.possible() {
			other.service.partners--
			other.area.partners--
			p.reprice(other.service)
			p.reprice(other.area)
		}
	}
}

func (p *period) outcome() (outcome auction.Outcome) {
	quote := auction.Quote{Goods: p.Goods, To: p.Slots}
	for _, d := range p.deals {
		outcome.Welfare += d.value() - d.cost()
		outcome.Trades = append(outcome.Trades, auction.Trade{
			Bid: d.service.ID, Buyer: d.service.Trader, Ask: d.area.ID, Seller: d.area.Trader,
			Goods: p.Goods, Units: d.threads, To: p.Slots, Price: d.price,
		})
		// The quote is the last deal's price for a standard thread.
		quote.Buy = new(api.Money(math.Round(float64(d.price) / d.rent(d.fitness))))
		quote.Sell = quote.Buy
	}
	outcome.Quotes = []auction.Quote{quote}
	// No service can do better than it would alone on its best area.
	for _, service := range p.services {
		var best api.Money
		for _, m := range service.matches {
			best = max(best, m.value()-m.cost())
		}
		outcome.Bound += best
	}
	return outcome
}
