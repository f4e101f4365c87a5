package market

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

const history store.Table[clearingReport] = "market-history" // by historyKey and the clearing's number

func historyKey(name string, at int64) string { return fmt.Sprintf("%s\x00%019d", name, max(0, at)) }

// clearingReport is the public record of one clearing. Quantities are in unit-hours of cores
// or, for goods that have no cores, of storage.
type clearingReport struct {
	Time   int64           `json:"time"`
	Supply float64         `json:"supply"`
	Demand float64         `json:"demand"`
	Prices sample          `json:"prices"` // of a unit-hour, weighted by volume
	Waits  sample          `json:"waits"`  // from a bid to its trade, in seconds
	Hours  map[int]*sample `json:"hours"`  // Prices, by the hour of the day in UTC that was rented
}

// sample sums up weighted values, and can be merged with another.
type sample struct {
	Count   int64   `json:"count"`
	Weight  float64 `json:"weight"`
	Weight2 float64 `json:"weight2"` // the sum of the squared weights
	Mean    float64 `json:"mean"`
	Spread  float64 `json:"spread"` // the weighted sum of squared deviations
	Min     float64 `json:"min"`
	Max     float64 `json:"max"`
}

func (s *sample) add(value, weight float64) {
	s.merge(sample{1, weight, weight * weight, value, 0, value, value})
}

func (s *sample) merge(o sample) {
	if s.Count == 0 || o.Count == 0 {
		*s = cmp.Or(*s, o)
		return
	}
	weight := s.Weight + o.Weight
	gap := o.Mean - s.Mean
	*s = sample{
		s.Count + o.Count, weight, s.Weight2 + o.Weight2, s.Mean + gap*o.Weight/weight,
		s.Spread + o.Spread + gap*gap*s.Weight*o.Weight/weight, min(s.Min, o.Min), max(s.Max, o.Max),
	}
}

// Figure sums up the values of one quantity.
type Figure struct {
	Count   int64   `json:"count"`
	Average float64 `json:"average"`
	Min     float64 `json:"min"`
	Max     float64 `json:"max"`
	// Interval holds the true average with 95% confidence. One value gives none.
	Interval *[2]float64 `json:"interval,omitzero"`
}

func (s *sample) figure() Figure {
	f := Figure{Count: s.Count, Average: s.Mean, Min: s.Min, Max: s.Max}
	if s.Count > 1 {
		// Unequal weights make a sample worth fewer values than it has.
		freedom := max(1, s.Weight*s.Weight/s.Weight2-1)
		margin := student(freedom) * math.Sqrt(s.Spread/s.Weight/freedom)
		f.Interval = &[2]float64{max(0, s.Mean-margin), s.Mean + margin}
	}
	return f
}

// student returns the 97.5th percentile of Student's t: from a table for few
// degrees of freedom, and otherwise by its expansion around the normal.
func student(freedom float64) float64 {
	few := [...]float64{12.706, 4.303, 3.182, 2.776}
	if n := int(freedom + 1e-9); n <= len(few) {
		return few[n-1]
	}
	return 1.96 + (2.372+(2.823+2.556/freedom)/freedom)/freedom
}

func (d *Description) unitHours(goods auction.Goods, units int64, slots int) float64 {
	return float64(cmp.Or(goods.CPU.Units, goods.Storage.Units)) * float64(units) * float64(slots) * float64(d.SlotSeconds) / 3600
}

// quantity returns the most unit-hours that a node can trade.
func (d *Description) quantity(n *auction.Node) (total float64) {
	children := n.Children()
	if children == nil {
		return d.unitHours(d.goodsOf(n), n.Units, n.Longest())
	}
	for i := range children {
		if n.Xor != nil {
			total = max(total, d.quantity(&children[i]))
		} else {
			total += d.quantity(&children[i])
		}
	}
	return total
}

// report adds a clearing's clearingReport and event to the change that stores it.
func (f *floor) report(c *negotiation.Change, st *state) {
	m := f.market
	t := clearingReport{Time: st.Cleared, Hours: map[int]*sample{}}
	for _, o := range f.orders {
		if o.Side == auction.Bid {
			t.Demand += m.quantity(&o.Node)
		} else if rest, left := m.unsold(o); len(left) > 0 {
			t.Supply += m.quantity(&rest.Node)
		}
	}
	for i, trade := range st.Unsettled {
		volume := m.unitHours(trade.Goods, trade.Units, trade.To-trade.From)
		price := float64(trade.Price) / 100 / volume
		t.Prices.add(price, volume)
		start, end := m.slotStart(st.Period, trade.From), m.slotStart(st.Period, trade.To)
		for at := start.Truncate(time.Hour); at.Before(end) && at.Sub(start) < 23*time.Hour+1; at = at.Add(time.Hour) {
			t.Hours[at.Hour()] = cmp.Or(t.Hours[at.Hour()], &sample{})
			t.Hours[at.Hour()].add(price, m.unitHours(trade.Goods, trade.Units, 1))
		}
		if i == 0 || st.Unsettled[i-1].Bid != trade.Bid {
			t.Waits.add(float64(max(0, st.Cleared-f.byID[trade.Bid].Posted.Unix())), 1)
		}
	}
	history.Put(&c.Writes, fmt.Sprintf("%s%019d", historyKey(m.Name, t.Time), st.Clearings), &t)
	event := m.event(Quoted, "supply %.6g, demand %.6g", t.Supply, t.Demand)
	if t.Prices.Count > 0 {
		event = m.event(Cleared, "%s, volume %.6g, price %.6g", event.Detail, t.Prices.Weight, t.Prices.Mean)
	}
	c.Events = append(c.Events, event)
}

// Information is what a market's clearings came to over some time. Quantities
// are in unit-hours, and prices are for one.
type Information struct {
	Market string  `json:"market"`
	Volume float64 `json:"volume"`
	Price  Figure  `json:"price"`
	// Supply and Demand are what stood on the book at each clearing.
	Supply Figure `json:"supply"`
	Demand Figure `json:"demand"`
	// ClearingTime is the seconds from a bid to its trade.
	ClearingTime Figure `json:"clearing_time"`
	// Hours is the price by the hour of the day, in UTC, that was rented.
	Hours map[int]Figure `json:"hours"`
}

var errEnough = errors.New("read far enough")

func (x *Exchange) eachClearing(name string, from, to int64, visit func(*clearingReport)) error {
	if _, err := x.market(name); err != nil {
		return err
	}
	err := history.Each(x.store, store.Range{Prefix: name + "\x00", After: historyKey(name, from)}, func(_ string, t *clearingReport) error {
		if t.Time >= to {
			return errEnough
		}
		visit(t)
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// Information sums up the clearings from one time up to another, in Unix seconds.
func (x *Exchange) Information(name string, from, to int64) (Information, error) {
	var prices, supply, demand, waits sample
	var hours [24]sample
	err := x.eachClearing(name, from, to, func(t *clearingReport) {
		prices.merge(t.Prices)
		waits.merge(t.Waits)
		supply.add(t.Supply, 1)
		demand.add(t.Demand, 1)
		for hour, s := range t.Hours {
			hours[hour].merge(*s)
		}
	})
	if err != nil {
		return Information{}, err
	}
	info := Information{name, prices.Weight, prices.figure(), supply.figure(), demand.figure(), waits.figure(), map[int]Figure{}}
	for hour := range hours {
		if hours[hour].Count > 0 {
			info.Hours[hour] = hours[hour].figure()
		}
	}
	return info, nil
}
