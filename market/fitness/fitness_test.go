package fitness

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"parley.example/parley/market/auction"
	"parley.example/parley/market/auction/auctiontest"
)

func area(class string, threads int64, cost int, speed float64) auction.Order {
	order := auctiontest.Order(auction.Ask, class, auction.Node{Units: threads, To: 2, Price: auctiontest.Price(cost)})
	order.Bargain = &auction.Bargain{Area: &auction.Area{Class: class, Speed: speed}}
	return order
}

func service(id string, budget int, s auction.Service) auction.Order {
	order := auctiontest.Order(auction.Bid, id, auction.Node{Units: 10, To: 2, Price: auctiontest.Price(budget)})
	order.Bargain = &auction.Bargain{Service: &s}
	return order
}

// The service bids less than the area asks, but runs three times as fast there.
func Example() {
	m, _ := New(Config{Slots: 2})
	outcome, _ := m.Clear([]auction.Order{
		area("gpu", 8, 500, 10),
		service("render", 300, auction.Service{Type: auction.Batch, Work: 1, Rate: 60, Fitness: map[string]float64{"gpu": 3}}),
	})
	fmt.Println(outcome.Trades[0].Units, outcome.Trades[0].Price, outcome.Welfare)
	// Output: 2 28.00 16.00
}

func TestThreads(t *testing.T) {
	web := auction.Service{Type: auction.Interactive, Work: 2, Rate: 100, Seconds: 0.5, Late: 0.05} // keeps 11.98 spare
	for _, test := range []struct {
		service auction.Service
		power   float64
		want    int64
	}{
		{web, 11.9, 0}, {web, 22, 10}, {web, 21.9, 11},
		{auction.Service{Type: auction.Deadline, Work: 100, Rate: 30, Seconds: 5}, 19, 0},
		{auction.Service{Type: auction.Deadline, Work: 100, Rate: 30, Seconds: 5}, 20, 2},
		{auction.Service{Type: auction.Batch, Work: 100, Rate: 30, Power: 8}, 7, 0},
		{auction.Service{Type: auction.Batch, Work: 100, Rate: 30}, 7, 5},
	} {
		if got := threadsFor(&test.service, test.power); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestConcession(t *testing.T) {
	now := situation{elapsed: 0.25, partners: 0.5, sold: 1}
	for _, test := range []struct {
		strategy   Strategy
		weights    Weights
		beta, want float64
	}{
		{Strategy{}, Weights{Time: 1}, 2, 0.5},
		{Strategy{Curve: Exponential}, Weights{Time: 1}, 1, math.Pow(0.01, 0.75)},
		{Strategy{Weighting: Static}, Weights{2, 1, 1}, 1, 0.5*0.25 + 0.25*0.5},
		{Strategy{Weighting: Dynamic}, Weights{Time: 3, Partners: 1}, 1, 0.25*0.25 + 0.75*0.5},
	} {
		if got := test.strategy.concession(test.weights, test.beta, now); math.Abs(got-test.want) > 1e-12 {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

// A dynamic strategy ends at the limits, so no deal that is worth making is left.
func TestRandomMarkets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for seed := range uint64(200) {
		var book []auction.Order
		for i := range 16 {
			order := service(fmt.Sprint(i), 10+random.IntN(50), auction.Service{
				Type: auction.Batch, Work: 1, Rate: 1 + 50*random.Float64(), Fitness: map[string]float64{fmt.Sprint(random.IntN(4)): 0.5 + 3*random.Float64()},
			})
			order.Bargain.Opening = auctiontest.Price(5)
			if i < 4 {
				order = area(order.ID, 1+random.Int64N(12), 10+random.IntN(40), 5+20*random.Float64())
				order.Bargain.Opening = auctiontest.Price(200)
			}
			order.Trader = fmt.Sprint(i % 7)
			book = append(book, order)
		}
		m, _ := New(Config{Slots: 2, Ticks: 20, Seed: seed})
		left, dealt := map[string]int64{}, map[string]bool{}
		for _, trade := range auctiontest.Clear(t, m, book).Trades {
			bid := auctiontest.ByID(book)[trade.Bid]
			worth := float64(bid.Price.Times(2*trade.Units)) * fitnessOf(bid.Bargain.Service, &auction.Area{Class: trade.Ask})
			if dealt[trade.Bid] || float64(trade.Price) > worth {
				t.Fatalf("seed %d: %+v", seed, trade)
			}
			left[trade.Ask], dealt[trade.Bid] = left[trade.Ask]-trade.Units, true
		}
		p, _ := newPeriod(&m.config, book)
		for _, s := range p.services {
			for _, match := range s.matches {
				if !dealt[s.ID] && match.threads <= match.area.Units+left[match.area.ID] && match.value() > match.cost() {
					t.Fatalf("seed %d: %s could still deal with %s", seed, s.ID, match.area.ID)
				}
			}
		}
	}
}
