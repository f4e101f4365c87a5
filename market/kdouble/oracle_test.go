package kdouble_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/auction/auctiontest"
	"parley.example/parley/market/kdouble"
)

// shape describes random books. A bid's range is up to slack longer than it.
type shape struct{ bids, asks, slots, length, slack, units int }

func (s shape) book(seed uint64) []auction.Order {
	random := rand.New(rand.NewPCG(seed, 7))
	book := make([]auction.Order, 0, s.asks+s.bids)
	for i := range s.asks + s.bids {
		side, n := auction.Ask, auction.Node{Units: 1 + random.Int64N(int64(s.units)), Price: auctiontest.Price(50 + random.IntN(150))}
		width := 1 + random.IntN(s.slots)
		if i >= s.asks {
			side = auction.Bid
			n.Length = 1 + random.IntN(s.length)
			n.Price = auctiontest.Price(80 + random.IntN(220))
			width = min(s.slots, n.Length+random.IntN(s.slack+1))
		}
		n.From = random.IntN(s.slots - width + 1)
		n.To = n.From + width
		book = append(book, auctiontest.Order(side, fmt.Sprint(side, i), n))
	}
	return book
}

// program is the book as an integer program, if no trader is on both sides.
func program(book []auction.Order) *auctiontest.Program {
	p := &auctiontest.Program{}
	for _, o := range book {
		var starts []string
		for start := o.From; o.Side == auction.Bid && start+o.Length <= o.To; start++ {
			starts = append(starts, p.Binary(0))
			p.Add(o.ID, 1, 1, starts[start-o.From])
		}
		for slot := o.From; slot < o.To; slot++ {
			if o.Side == auction.Ask {
				p.Add(fmt.Sprint(slot), 0, -1, p.Variable(-float64(*o.Price), float64(o.Units)))
				continue
			}
			filled, row := p.Variable(float64(*o.Price), float64(o.Units)), fmt.Sprint(o.ID, " ", slot)
			p.Add(fmt.Sprint(slot), 0, 1, filled)
			p.Add(row, 0, 1, filled)
			for _, start := range starts[max(0, slot-o.From-o.Length+1):min(len(starts), slot-o.From+1)] {
				p.Add(row, 0, -float64(o.Units), start)
			}
		}
	}
	return p
}

func mechanism(t testing.TB, config kdouble.Config) *kdouble.Auction {
	t.Helper()
	m, err := kdouble.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAgainstSolver(t *testing.T) {
	highs := testenv.Program(t, "highs")
	for s, share := range map[shape]float64{{200, 30, 8, 1, 0, 5}: 1, {60, 20, 8, 3, 0, 5}: 1, {12, 5, 6, 3, 4, 4}: 0.98, {60, 15, 12, 1, 5, 1}: 0.98} {
		for seed := range uint64(3) {
			book := s.book(seed)
			got, best := clearChecked(t, kdouble.Config{Slots: s.slots}, book), program(book).Solve(t, highs, time.Minute)
			if want := math.Round(best.Value); !best.Optimal || float64(got.Welfare) < share*want || float64(got.Welfare) > want || float64(got.Bound) < want {
				t.Errorf("%+v, seed %d: welfare %d and bound %d, against %+v", s, seed, got.Welfare, got.Bound, best)
			}
		}
	}
}

func BenchmarkBesideSolver(b *testing.B) {
	highs := testenv.Program(b, "highs")
	for _, s := range []shape{{2000, 200, 24, 1, 0, 8}, {20, 6, 12, 4, 8, 8}, {200, 40, 24, 4, 8, 8}, {2000, 400, 24, 4, 8, 8}} {
		b.Run(fmt.Sprintf("bids=%d,slack=%d", s.bids, s.slack), func(b *testing.B) {
			book := s.book(100)
			got := timeClear(b, s, book)
			best := program(book).Solve(b, highs, 10*time.Second)
			b.ReportMetric(100*float64(got.Welfare)/best.Value, "%solver")
			b.ReportMetric(100*float64(got.Welfare)/best.Bound, "%solver-bound")
			b.ReportMetric(best.Took.Seconds(), "solver-s")
		})
	}
}

func BenchmarkMillion(b *testing.B) {
	for _, s := range []shape{{1e6, 1e5, 24, 1, 0, 8}, {1e6, 1e5, 24, 4, 8, 8}} {
		b.Run(fmt.Sprint("slack=", s.slack), func(b *testing.B) { timeClear(b, s, s.book(100)) })
	}
}

func timeClear(b *testing.B, s shape, book []auction.Order) (outcome *auction.Outcome) {
	m := mechanism(b, kdouble.Config{Slots: s.slots})
	for b.Loop() {
		var err error
		outcome, err = m.Clear(book)
		if err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(100*float64(outcome.Welfare)/float64(outcome.Bound), "%bound")
	b.ReportMetric(float64(len(outcome.Trades)), "trades")
	return outcome
}
