package experiments

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"parley.example/parley/agreement/api"
	"parley.example/parley/conformance/plot"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/kdouble"
)

// The inputs of Grid4All's appendix B.2. Prices are in dollars.
const (
	dollar     = 10_000 // minor units, so that rounding does not show
	traders    = 100    // on each side
	usualSigma = 0.125
	usualShape = 1.2
	highestBid = 1e9 // ours: a shape of 0.5 has no mean
	rounds     = 500
)

// KDouble reruns the sigma, shape and k experiments, and sets continuous
// against scheduled clearing.
func KDouble(seed uint64) (*Report, error) {
	report := &Report{}
	for i, experiment := range []func(*Report, *rand.Rand) error{varySigma, varyShape, varyK, varyClearing} {
		if err := experiment(report, rand.New(rand.NewPCG(seed, uint64(i)))); err != nil {
			return nil, err
		}
	}
	return report, nil
}

func unitOrder(side auction.Side, number int, dollars float64) auction.Order {
	id := string(side) + strconv.Itoa(number)
	return auction.Order{ID: id, Trader: id, Side: side, Node: auction.Node{Units: 1, To: 1, Price: new(api.Money(math.Round(dollars * dollar)))}}
}

// gaussianAsks have a mean of one dollar. A negative one is drawn again.
func gaussianAsks(random *rand.Rand, count int, sigma float64) (asks []auction.Order, average float64) {
	for len(asks) < count {
		if price := 1 + sigma*random.NormFloat64(); price >= 0 {
			asks = append(asks, unitOrder(auction.Ask, len(asks), price))
			average += price / float64(count)
		}
	}
	return asks, average
}

func paretoBids(random *rand.Rand, count int, base, shape float64) (bids []auction.Order) {
	for i := range count {
		bids = append(bids, unitOrder(auction.Bid, i, min(highestBid, base*math.Pow(1-random.Float64(), -1/shape))))
	}
	return bids
}

var sweepColumns = []string{"trades", "price", "welfare", "welfare per trade", "welfare per order", "sellers", "buyers"}

// clearInto clears one book, and adds a row of sweepColumns.
func clearInto(t *Table, x, k float64, book []auction.Order) error {
	mechanism, err := kdouble.New(kdouble.Config{Slots: 1, K: &k})
	if err != nil {
		return err
	}
	outcome, err := mechanism.Clear(book)
	if err != nil {
		return err
	}
	var paid, sellers float64
	payments := outcome.Payments()
	for _, order := range book {
		if received, traded := payments[order.Trader]; traded && order.Side == auction.Ask {
			paid += float64(received) / dollar
			sellers += float64(received-*order.Price) / dollar
		}
	}
	trades := float64(len(outcome.Trades))
	welfare := float64(outcome.Welfare) / dollar
	t.add(x, trades, paid/trades, welfare, welfare/trades, welfare/float64(len(book)), sellers, welfare-sellers)
	return nil
}

func newSweep(title, varied string) *Table {
	return &Table{Title: title, Columns: append([]string{varied}, sweepColumns...)}
}

func varySigma(r *Report, random *rand.Rand) error {
	t := newSweep("The spread of asks", "sigma")
	_, base := gaussianAsks(random, traders, usualSigma)
	bids := paretoBids(random, traders, base, usualShape)
	for thousandths := 125.0; thousandths < 1000; thousandths++ {
		asks, _ := gaussianAsks(random, traders, thousandths/1000)
		if err := clearInto(t, thousandths/1000, 0.5, append(asks, bids...)); err != nil {
			return err
		}
	}
	r.Tables = append(r.Tables, *t)
	r.chart("sigma-prices", t, plot.Axis{}, plot.Axis{Label: "dollars"}, "price", "welfare per trade", "welfare per order")
	r.chart("sigma-totals", t, plot.Axis{}, plot.Axis{Label: "trades, or dollars"}, "trades", "welfare", "sellers", "buyers")
	r.trend("As sigma grows, trades fall", falls, t.column("trades"))
	r.trend("As sigma grows, the price rises", rises, t.column("price"))
	r.trend("As sigma grows, welfare per trade rises", rises, t.column("welfare per trade"))
	r.trend("As sigma grows, welfare per order is steady", steady, t.column("welfare per order"))
	r.trend("As sigma grows, sellers gain more", rises, t.column("sellers"))
	r.trend("As sigma grows, buyers gain more", rises, t.column("buyers"))
	return nil
}

// roughness is the mean change from one value to the next, as a factor.
func roughness(values []float64) float64 {
	var changes []float64
	for i := range len(values) - 1 {
		changes = append(changes, math.Abs(math.Log(values[i+1]/values[i])))
	}
	return math.Exp(mean(changes))
}

func varyShape(r *Report, random *rand.Rand) error {
	const first, settled = 50, 120 // hundredths
	t := newSweep("The Pareto shape of bids", "shape")
	asks, base := gaussianAsks(random, traders, usualSigma)
	for hundredths := float64(first); hundredths < 1000; hundredths++ {
		if err := clearInto(t, hundredths/100, 0.5, append(paretoBids(random, traders, base, hundredths/100), asks...)); err != nil {
			return err
		}
	}
	r.Tables = append(r.Tables, *t)
	r.chart("shape-prices", t, plot.Axis{}, plot.Axis{Label: "dollars", Log: true}, "price", "welfare per order")
	r.chart("shape-trades", t, plot.Axis{}, plot.Axis{Label: "trades"}, "trades")
	prices := t.column("price")
	r.trend("As the shape grows, trades fall", falls, t.column("trades"))
	r.compare("From a shape of 1.2, the price jumps less between runs (factor)", falls, roughness(prices[:settled-first]), roughness(prices[settled-first:]))
	r.trend("From a shape of 1.2, the price is steady", steady, prices[settled-first:])
	return nil
}

func varyK(r *Report, random *rand.Rand) error {
	t := newSweep("The pricing policy", "k")
	asks, base := gaussianAsks(random, traders, usualSigma)
	book := append(paretoBids(random, traders, base, usualShape), asks...)
	for hundredths := 0.0; hundredths <= 100; hundredths++ {
		if err := clearInto(t, hundredths/100, hundredths/100, book); err != nil {
			return err
		}
	}
	r.Tables = append(r.Tables, *t)
	r.chart("k", t, plot.Axis{}, plot.Axis{Label: "dollars"}, "welfare", "sellers", "buyers")
	r.trend("As k grows, the price rises", rises, t.column("price"))
	r.trend("As k grows, sellers gain more", rises, t.column("sellers"))
	r.trend("As k grows, buyers gain less", falls, t.column("buyers"))
	r.trend("As k grows, welfare is steady", steady, t.column("welfare"))
	return nil
}

// clearEvery clears the standing orders each time that so many more have come.
func clearEvery(m auction.Mechanism, arrivals []auction.Order, batch int) (trades, welfare float64, err error) {
	var standing []auction.Order
	for orders := range slices.Chunk(arrivals, batch) {
		standing = append(standing, orders...)
		outcome, err := m.Clear(standing)
		if err != nil {
			return 0, 0, err
		}
		for _, trade := range outcome.Trades {
			standing = slices.DeleteFunc(standing, func(o auction.Order) bool { return o.ID == trade.Bid || o.ID == trade.Ask })
		}
		trades += float64(len(outcome.Trades))
		welfare += float64(outcome.Welfare) / dollar
	}
	return trades, welfare, nil
}

func varyClearing(r *Report, random *rand.Rand) error {
	mechanism, err := kdouble.New(kdouble.Config{Slots: 1})
	if err != nil {
		return err
	}
	t := &Table{Title: "Continuous, delayed and scheduled clearing: running totals", Columns: []string{
		"round", "continuous trades", "continuous welfare", "delayed trades", "delayed welfare", "scheduled trades", "scheduled welfare",
	}}
	totals := make([]float64, len(t.Columns))
	for range rounds {
		asks, base := gaussianAsks(random, traders/2, usualSigma)
		arrivals := append(paretoBids(random, traders/2, base, usualShape), asks...)
		random.Shuffle(len(arrivals), func(i, j int) { arrivals[i], arrivals[j] = arrivals[j], arrivals[i] })
		totals[0]++
		for i, batch := range []int{1, 4, len(arrivals)} {
			trades, welfare, err := clearEvery(mechanism, arrivals, batch)
			if err != nil {
				return err
			}
			totals[1+2*i] += trades
			totals[2+2*i] += welfare
		}
		t.add(slices.Clone(totals)...)
	}
	r.Tables = append(r.Tables, *t)
	r.chart("clearing-trades", t, plot.Axis{}, plot.Axis{Label: "trades"}, "continuous trades", "delayed trades", "scheduled trades")
	r.chart("clearing-welfare", t, plot.Axis{}, plot.Axis{Label: "dollars"}, "continuous welfare", "delayed welfare", "scheduled welfare")
	total := func(column string) float64 { return last(t.column(column)) }
	trades := total("scheduled trades")
	best := total("scheduled welfare")
	lost := best - total("continuous welfare")
	lostDelayed := best - total("delayed welfare")
	r.compare("From scheduled to continuous clearing, trades rise", rises, trades, total("continuous trades"))
	r.find("Continuous clearing has slightly less welfare", lost > 0, "%s less, of %s", lost, best)
	r.compare("Clearing every 4 orders still trades more than scheduled clearing", rises, trades, total("delayed trades"))
	r.compare("Clearing every 4 orders loses less welfare than continuous clearing", falls, lost, lostDelayed)
	r.compare("It loses nearly half as much (at most 60%)", func(a, b float64) bool { return b <= 0.6*a }, lost, lostDelayed)
	return nil
}
