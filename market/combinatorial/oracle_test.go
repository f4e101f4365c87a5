package combinatorial_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/auction/auctiontest"
)

const slots, tightSlots = 24, 8

// randomBook has one supplier, of one to three bundles, for every three
// consumers, each of one to three jobs of one to three parts.
func randomBook(agents, slots int, seed uint64) []auction.Order {
	return bookWithParts(agents, slots, 3, seed)
}

// tightBook has 200 agents and few slots, so its jobs ask for much more than there is.
func tightBook(seed uint64) []auction.Order { return bookWithParts(200, tightSlots, 2, seed) }

func bookWithParts(agents, slots, mostParts int, seed uint64) (book []auction.Order) {
	random := rand.New(rand.NewPCG(seed, 7))
	goods := func(most int64) (g auction.Goods, worth float64) {
		g.CPU = auction.Resource{Units: 1 + random.Int64N(most), Quality: 1 + random.Int64N(3)}
		g.Storage = auction.Resource{Units: random.Int64N(most), Quality: 1 + random.Int64N(2)}
		return g, float64(10*g.CPU.Units*(1+g.CPU.Quality) + 4*g.Storage.Units*g.Storage.Quality)
	}
	window := func(least, most int) (from, to int) {
		width := min(slots, least+random.IntN(most-least+1))
		from = random.IntN(slots - width + 1)
		return from, from + width
	}
	for i := range agents {
		var n auction.Node
		for range 1 + random.IntN(3) {
			if i%4 == 0 {
				g, worth := goods(12)
				from, to := window(slots/3, slots)
				n.Or = append(n.Or, auction.Node{Goods: g, Units: 1, From: from, To: to, Price: auctiontest.Price(int(worth * (0.2 + 0.4*random.Float64())))})
				continue
			}
			job, value := auction.Node{Parallel: random.IntN(2) == 0}, 0.0
			from, to := window(5, 12)
			for range 1 + random.IntN(mostParts) {
				g, worth := goods(6)
				job.And = append(job.And, auction.Node{Goods: g, Units: 1, From: from, To: to, Length: 1 + random.IntN(5)})
				value += (60 + worth) * float64(job.And[len(job.And)-1].Length)
			}
			job.Value = auctiontest.Price(int(value * (0.8 + 1.2*random.Float64())))
			n.Xor = append(n.Xor, job)
		}
		side := auction.Bid
		if n.Or != nil {
			side = auction.Ask
		}
		book = append(book, auctiontest.Order(side, fmt.Sprint(side, i), n))
	}
	return book
}

// program is the winner determination problem of a random book.
func program(book []auction.Order) *auctiontest.Program {
	p := &auctiontest.Program{}
	for _, bid := range book {
		for j, job := range bid.Xor {
			won := p.Binary(float64(*job.Value))
			p.Add(bid.ID, 1, 1, won)
			// Each part is seated if the job wins: at any start or, in parallel, at the one chosen.
			row := func(part, start int) string {
				if !job.Parallel {
					start = -1
				}
				return fmt.Sprint(bid.ID, " ", j, part, start)
			}
			last := slots
			for k, part := range job.And {
				last = min(last, part.To-part.Length)
				if !job.Parallel {
					p.Add(row(k, 0), 0, 1, won)
				}
			}
			if job.Parallel {
				p.Add(row(-1, 0), 0, 1, won)
				for start := job.And[0].From; start <= last; start++ {
					chosen := p.Binary(0)
					p.Add(row(-1, 0), 0, -1, chosen)
					for k := range job.And {
						p.Add(row(k, start), 0, 1, chosen)
					}
				}
			}
			for k, part := range job.And {
				if job.Parallel {
					part.To = last + part.Length
				}
				addSeats(p, book, bid.Trader, *job.Value, part, func(start int) string { return row(k, start) })
			}
		}
	}
	return p
}

func addSeats(p *auctiontest.Program, book []auction.Order, buyer string, value api.Money, part auction.Node, row func(start int) string) {
	for _, ask := range book {
		for b, bundle := range ask.Or {
			cost := bundle.Price.Times(int64(part.Length))
			if ask.Trader == buyer || cost >= value || !bundle.Goods.Covers(part.Goods) {
				continue
			}
			for start := max(part.From, bundle.From); start+part.Length <= min(part.To, bundle.To); start++ {
				seat := p.Binary(-float64(cost))
				p.Add(row(start), 0, -1, seat)
				for slot := start; slot < start+part.Length; slot++ {
					p.Add(fmt.Sprint(ask.ID, " ", b, slot), 1, 1, seat)
				}
			}
		}
	}
}

func TestAgainstSolver(t *testing.T) {
	highs := testenv.Program(t, "highs")
	for seed := range uint64(6) {
		book := randomBook(20, slots, seed)
		book[1].Trader = book[0].Trader
		got, best := clearChecked(t, slots, 0, book), program(book).Solve(t, highs, time.Minute)
		if !best.Optimal || float64(got.Welfare) != math.Round(best.Value) || got.Bound != got.Welfare {
			t.Errorf("seed %d: welfare %d and bound %d, against %+v", seed, got.Welfare, got.Bound, best)
		}
	}
}

func timeClear(b *testing.B, slots int, books ...[]auction.Order) []*auction.Outcome {
	m, outcomes := mechanism(b, slots, 0), make([]*auction.Outcome, len(books))
	for b.Loop() {
		for i, book := range books {
			var err error
			outcomes[i], err = m.Clear(book)
			if err != nil {
				b.Fatal(err)
			}
		}
	}
	return outcomes
}

func BenchmarkTwentyBesideSolver(b *testing.B) {
	highs := testenv.Program(b, "highs")
	var books [][]auction.Order
	for seed := range uint64(50) {
		books = append(books, randomBook(20, slots, 100+seed))
	}
	var optimal, proven, seconds float64
	for i, got := range timeClear(b, slots, books...) {
		best := program(books[i]).Solve(b, highs, time.Minute)
		seconds += best.Took.Seconds()
		if best.Optimal && float64(got.Welfare) == math.Round(best.Value) {
			optimal++
		}
		if got.Welfare == got.Bound {
			proven++
		}
	}
	b.ReportMetric(optimal, "optimal-of-50")
	b.ReportMetric(proven, "proven-of-50")
	b.ReportMetric(seconds, "solver-s")
}

func BenchmarkLargeBesideSolver(b *testing.B) {
	highs := testenv.Program(b, "highs")
	for _, agents := range []int{100, 500} {
		b.Run(fmt.Sprint("agents=", agents), func(b *testing.B) {
			book := randomBook(agents, slots, 100)
			got := timeClear(b, slots, book)[0]
			best := program(book).Solve(b, highs, time.Minute)
			b.ReportMetric(float64(got.Welfare), "welfare")
			b.ReportMetric(float64(got.Bound), "bound")
			b.ReportMetric(best.Value, "solver-welfare")
			b.ReportMetric(best.Bound, "solver-bound")
			b.ReportMetric(best.Took.Seconds(), "solver-s")
		})
	}
}

func BenchmarkTightBesideCBC(b *testing.B) {
	cbc := testenv.Program(b, "cbc")
	for seed := range uint64(5) {
		b.Run(fmt.Sprint("seed=", 100+seed), func(b *testing.B) {
			book := tightBook(100 + seed)
			got := timeClear(b, tightSlots, book)[0]
			peer := program(book).SolveWithCBC(b, cbc, 25*time.Second)
			b.ReportMetric(100*float64(got.Welfare)/peer, "%cbc")
			b.ReportMetric(100*float64(got.Welfare)/float64(got.Bound), "%bound")
		})
	}
}

func BenchmarkAlone(b *testing.B) {
	for _, agents := range []int{100, 500, 5000} {
		b.Run(fmt.Sprint("agents=", agents), func(b *testing.B) {
			b.ReportAllocs()
			got := timeClear(b, slots, randomBook(agents, slots, 1))[0]
			b.ReportMetric(float64(got.Welfare), "welfare")
			b.ReportMetric(100*float64(got.Welfare)/float64(got.Bound), "%bound")
		})
	}
}
