package combinatorial

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/auction/auctiontest"
)

// pricingProgram is the pricing problem with each trade's price as a variable.
func pricingProgram(pr *pricing) *auctiontest.Program {
	p, rows := &auctiontest.Program{}, 0
	gap := p.Variable(-1, 1e9)
	var items []string
	for range len(pr.x) - 1 {
		items = append(items, p.Variable(0, pr.ceiling))
	}
	// near says that sign x (the goods' items, less the prices) is at most the gap and so much.
	near := func(add func([]float64), sign, most float64, prices ...string) {
		rows++
		row, w := fmt.Sprint(rows), make([]float64, len(items))
		add(w)
		p.Add(row, most, -1, gap)
		for i, item := range items {
			p.Add(row, most, sign*w[i], item)
		}
		for _, price := range prices {
			p.Add(row, most, -sign, price)
		}
	}
	for i := 1; i < len(items); i++ {
		p.Add(items[i], 0, 1, items[i-1])
		p.Add(items[i], 0, -1, items[i])
	}
	for _, b := range pr.unused {
		near(func(w []float64) { pr.addItems(w, b.goods, 1) }, 1, float64(b.price))
	}
	for c, won := range pr.awards {
		j := pr.consumers[c].jobs[0]
		addJob := func(w []float64) { pr.addJob(w, j, 1) }
		var prices []string
		for _, s := range won.seats {
			price := p.Variable(0, 1e9)
			prices = append(prices, price)
			p.Add(price, -float64(pr.reserve(s)), -1, price)
			p.Add(fmt.Sprint("job", c), float64(j.value), 1, price)
			near(func(w []float64) { pr.addSeat(w, s, 1) }, 1, 0, price)
			near(func(w []float64) { pr.addSeat(w, s, 1) }, -1, 0, price)
		}
		if won.job != nil {
			near(addJob, 1, 0, prices...)
			near(addJob, -1, 0, prices...)
		} else if j.servable() {
			near(addJob, -1, -float64(j.value))
		}
	}
	return p
}

func TestPricesHaveTheLeastGap(t *testing.T) {
	highs, random := testenv.Program(t, "highs"), rand.New(rand.NewPCG(1, 1))
	leaf := func(most int64, length int) auction.Node {
		return auction.Node{Goods: auction.Goods{CPU: auction.Resource{Units: 1 + random.Int64N(most), Quality: random.Int64N(4)}}, Units: 1, To: 4, Length: length}
	}
	for round := range 20 {
		var book []auction.Order
		for i := range 6 {
			ask := leaf(8, 0)
			ask.Price = auctiontest.Price(random.IntN(100))
			bid := auction.Node{And: []auction.Node{leaf(4, 1+random.IntN(3)), leaf(4, 2)}, Value: auctiontest.Price(random.IntN(900))}
			book = append(book, auctiontest.Order(auction.Ask, fmt.Sprint("a", i), ask), auctiontest.Order(auction.Bid, fmt.Sprint("b", i), bid))
		}
		p, _ := newProblem(book, 4)
		s := newSolver(p)
		s.solve(100_000)
		pr := newPricing(p, s.best)
		pr.solve()
		if got, best := pr.x[len(pr.x)-1], pricingProgram(pr).Solve(t, highs, time.Minute); !best.Optimal || math.Abs(got+best.Value) > 0.01 {
			t.Errorf("round %d: gap %v, against %+v", round, got, best)
		}
	}
}
