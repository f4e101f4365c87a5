package experiments

import (
	"math/rand/v2"
	"strconv"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
)

// cents is the minor units in one of the Fitness paper's units of money.
const cents = 100

// areas is the Fitness paper's table 1. An area's opening price is its markup times r.
var areas = [...]struct {
	name, class         string
	speed, cost, markup float64
	threads             int64
}{
	{"A1", "plain", 12, 25, 50, 500},
	{"A2", "plain", 40, 25, 62.5, 200},
	{"A3", "io", 24, 25, 100, 200},
	{"A4", "media", 20, 25, 100, 250},
	{"A5", "io", 36, 30, 150, 100},
}

// supply is the number of threads in each area.
type supply [len(areas)]int64

func usualSupply() (s supply) {
	for i, area := range areas {
		s[i] = area.threads
	}
	return s
}

func (s supply) asks(r float64) (asks []auction.Order) {
	for i, area := range areas {
		if s[i] > 0 {
			asks = append(asks, auction.Order{
				ID: area.name, Trader: area.name, Side: auction.Ask,
				Node:    auction.Node{Units: s[i], To: 1, Price: new(api.Money(area.cost * cents))},
				Bargain: &auction.Bargain{Opening: new(api.Money(area.markup * r * cents)), Area: &auction.Area{Class: area.class, Speed: area.speed}},
			})
		}
	}
	return asks
}

var budgets = [...]api.Money{30 * cents, 50 * cents, 80 * cents}

// population draws 60 services. The paper gives their types and budgets, and
// the rest is ours.
func population(random *rand.Rand) (bids []auction.Order) {
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	for i, place := range random.Perm(60) {
		s := &auction.Service{Rate: between(100, 400)}
		trait := []string{"io", "media"}[random.IntN(2)]
		switch {
		case i < 45:
			s.Type = auction.Interactive
			s.Work = between(0.5, 2)
			s.Seconds = between(0.25, 1)
			s.Late = 0.05
			if random.Float64() < 0.4 {
				s.Fitness = map[string]float64{trait: between(1.2, 2)}
			}
		case i < 57:
			s.Type = auction.Deadline
			s.Work = between(200, 600)
			s.Fitness = map[string]float64{trait: between(2, 4)}
			s.Seconds = s.Work / between(15, 45)
		default:
			s.Type = auction.Batch
			s.Work = between(200, 600)
			s.Fitness = map[string]float64{trait: between(2, 4)}
			s.Power = between(15, 45)
		}
		id := "S" + strconv.Itoa(i)
		budget := budgets[place/28] // 28, 28 and 4
		bids = append(bids, auction.Order{
			ID: id, Trader: id, Side: auction.Bid,
			Node:    auction.Node{Units: 500, To: 1, Price: &budget},
			Bargain: &auction.Bargain{Opening: new(budget / 2), Service: s},
		})
	}
	return bids
}
