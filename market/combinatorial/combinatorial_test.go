package combinatorial_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/auction/auctiontest"
	"parley.example/parley/market/combinatorial"
)

func mechanism(t testing.TB, slots int, steps int64) *combinatorial.Auction {
	t.Helper()
	m, err := combinatorial.New(combinatorial.Config{Slots: slots, Steps: steps})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// clearChecked also checks that each winner of a random book has exactly one
// job, whole and within its value, and recounts the welfare.
func clearChecked(t *testing.T, slots int, steps int64, book []auction.Order) *auction.Outcome {
	t.Helper()
	outcome, orders := auctiontest.Clear(t, mechanism(t, slots, steps), book), auctiontest.ByID(book)
	var welfare api.Money
	won := map[string][]auction.Trade{}
	for _, trade := range outcome.Trades {
		won[trade.Bid] = append(won[trade.Bid], trade)
		welfare -= auctiontest.Leaf(orders[trade.Ask], trade.AskLeaf).Price.Times(int64(trade.To - trade.From))
	}
	for id, trades := range won {
		slices.SortFunc(trades, func(a, b auction.Trade) int { return a.BidLeaf - b.BidLeaf })
		jobs, first := orders[id].Xor, 0
		for first < trades[0].BidLeaf {
			jobs, first = jobs[1:], first+len(jobs[0].And)
		}
		job := jobs[0]
		left := *job.Value
		for k, trade := range trades {
			left -= trade.Price
			if left < 0 || len(trades) != len(job.And) || trade.BidLeaf != first+k ||
				trade.To-trade.From != job.And[k].Length || job.Parallel && trade.From != trades[0].From {
				t.Fatalf("%s has %+v", id, trades)
			}
		}
		welfare += *job.Value
	}
	if welfare != outcome.Welfare {
		t.Fatalf("the trades come to %d, not %d", welfare, outcome.Welfare)
	}
	return outcome
}

func Example() {
	m, _ := combinatorial.New(combinatorial.Config{Slots: 4})
	outcome, _ := m.Clear([]auction.Order{
		{ID: "a", Trader: "lab", Side: auction.Ask, Node: auction.Node{Goods: auction.OneCPU, Units: 2, To: 4, Price: new(api.Money(100))}},
		{ID: "b", Trader: "school", Side: auction.Bid, Node: auction.Node{Goods: auction.OneCPU, Units: 2, To: 4, Length: 3, Value: new(api.Money(1800))}},
	})
	fmt.Println(outcome.Welfare, outcome.Bound, outcome.Payments(), outcome.Quotes[0].Buy)
	// Output: 12.00 12.00 map[lab:12.00 school:-12.00] 2.00
}

func TestAnytime(t *testing.T) {
	for seed := range uint64(15) {
		book := randomBook(16, 8, seed)
		best := clearChecked(t, 8, 0, book)
		for _, steps := range []int64{1, 100_000} {
			if got := clearChecked(t, 8, steps, book); got.Welfare > best.Welfare || got.Bound < best.Welfare || best.Bound != best.Welfare {
				t.Errorf("seed %d, %d steps: %d to %d, and in full %d to %d", seed, steps, got.Welfare, got.Bound, best.Welfare, best.Bound)
			}
		}
	}
}

func TestSameBookSameOutcome(t *testing.T) {
	book := randomBook(300, slots, 1)
	if diff := cmp.Diff(clearChecked(t, slots, 5e6, book), clearChecked(t, slots, 5e6, book)); diff != "" {
		t.Error(diff)
	}
}

func TestForms(t *testing.T) {
	parse := func(side auction.Side, text string) auction.Order {
		order := auctiontest.Order(side, string(side), auction.Node{})
		if err := json.Unmarshal([]byte(strings.ReplaceAll(text, "CPU", `"goods":{"cpu":{"units":1}},"units":1`)), &order); err != nil {
			t.Fatal(err)
		}
		return order
	}
	ask := parse(auction.Ask, `{"or":[{CPU,"to":1,"price":1},{CPU,"from":2,"to":5,"price":2}]}`)
	for bid, want := range map[string]string{
		`{CPU,"from":2,"to":4,"price":5}`:                                           "[2-4]",
		`{CPU,"to":3,"price":5,"whole":true}`:                                       "[]",
		`{CPU,"to":4,"length":2,"price":5}`:                                         "[2-4]",
		`{CPU,"to":3,"length":2,"span":"any","price":5}`:                            "[0-1 2-3]",
		`{CPU,"to":6,"length":2,"max_length":4,"span":"at-least","price":5}`:        "[2-5]",
		`{CPU,"to":3,"length":2,"max_length":3,"span":"at-least","price":5}`:        "[]",
		`{CPU,"to":3,"length":2,"span":"at-most","price":5}`:                        "[0-1]",
		`{"or":[{CPU,"to":1,"price":5},{CPU,"from":4,"to":5,"price":5}]}`:           "[0-1 4-5]",
		`{"xor":[{CPU,"to":1,"price":5},{CPU,"from":4,"to":5,"price":5}]}`:          "[0-1]",
		`{"and":[{CPU,"to":1,"price":5},{CPU,"from":1,"to":2,"price":5}]}`:          "[]",
		`{"and":[{CPU,"to":1},{CPU,"from":2,"to":3}],"value":9,"parallel":true}`:    "[]",
		`{"and":[{"or":[{CPU,"to":1,"price":5},{CPU,"from":1,"to":2,"price":5}]}]}`: "[0-1]",
	} {
		var got []string
		for _, trade := range auctiontest.Clear(t, mechanism(t, 6, 0), []auction.Order{ask, parse(auction.Bid, bid)}).Trades {
			got = append(got, fmt.Sprint(trade.From, "-", trade.To))
		}
		slices.Sort(got)
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", bid, got, want)
		}
	}
}
