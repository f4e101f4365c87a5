package auction_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/auction/auctiontest"
	"parley.example/parley/market/combinatorial"
	"parley.example/parley/market/fitness"
	"parley.example/parley/market/kdouble"
)

func ExampleOrder() {
	var order auction.Order
	_ = json.Unmarshal([]byte(`{"side": "bid", "xor": [
		{"units": 2, "from": 12, "to": 18, "length": 2, "price": 1.5},
		{"units": 4, "to": 1, "price": "0.05"}]}`), &order)
	text, _ := json.Marshal(order)
	fmt.Println(order.Limit(), string(text))
	// Output: 6.00 {"side":"bid","xor":[{"units":2,"from":12,"to":18,"length":2,"price":"1.50"},{"units":4,"to":1,"price":"0.05"}]}
}

func TestMoney(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0.00", "12.5": "12.50", "-0.07": "-0.07", "1.230": "1.23", "92233720368547758.07": "92233720368547758.07",
		"92233720368547758.08": "", "1.234": "", "NaN": "", "1e2": "", "": "", "1,5": "",
	} {
		if got, err := api.ParseMoney(text); (err == nil) != (want != "") || err == nil && got.String() != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	k, _ := kdouble.New(kdouble.Config{Slots: 100})
	c, _ := combinatorial.New(combinatorial.Config{Slots: 100})
	f, _ := fitness.New(fitness.Config{Slots: 100})
	const leaf = `{CPU,"units":1,"to":9,"price":1}`
	for _, test := range []struct {
		mechanism   auction.Mechanism
		order, want string
	}{
		{k, `{"and":[` + leaf + `]}`, `k-double auction cannot honour "and" in bids`},
		{k, `{"xor":[{"or":[` + leaf + `]}]}`, `"or" inside "xor"`},
		{k, `{"units":1,"to":9,"price":1,"whole":true}`, `cannot honour "whole"`},
		{k, `{"units":1,"to":9,"length":2,"max_length":3,"span":"at-least","price":1}`, `cannot honour the span "at-least"`},
		{k, `{"side":"ask","units":1,"to":9,"length":2,"price":1}`, `shorter than the range in asks`},
		{k, `{"side":"buy"}`, `"bid" or "ask"`},
		{k, `{"units":1,"to":9}`, `no price`},
		{k, `{"units":1,"to":9,"price":-1}`, `negative`},
		{k, `{"to":9,"price":1}`, `units must be`},
		{k, `{"units":4294967296,"to":1,"price":42949672.96}`, `too large`},
		{k, `{"units":1,"to":101,"price":1}`, `100 slots`},
		{k, `{"units":1,"to":2,"length":3,"price":1}`, `length must be`},
		{k, `{"goods":{"storage":{"units":1}},"units":1,"to":2,"price":1}`, `does not trade`},
		{k, `{"or":[]}`, `with something in it`},
		{k, `{"or":[` + leaf + `],"price":1}`, `belong in the leaves`},
		{c, `{"units":1,"to":9,"price":1}`, `goods need`},
		{c, `{"and":[` + leaf + `],"value":1}`, `priced twice`},
		{c, `{CPU,"units":1,"to":100,"length":50,"span":"any","price":1}`, `expands`},
		{c, `{CPU,"units":1000000000,"to":1,"price":1}`, `expands`},
		{c, `{"xor":[{"or":[` + strings.Repeat(leaf+",", 60) + leaf + `]}]}`, `expands`},
		{c, strings.Repeat(`{"and":[`, 20) + leaf + strings.Repeat(`]}`, 20), `levels`},
		{c, `{"side":"ask",CPU,"units":1000000000,"to":1,"price":1}`, `bundles`},
		{f, leaf, `whole period`},
		{f, `{"units":1,"to":100,"price":1}`, `needs a "bargain"`},
		{f, `{"units":1,"to":100,"price":1,"bargain":{"service":{"type":"interactive","work":1,"rate":1,"seconds":1}}}`, `"late"`},
		{f, `{"side":"ask","units":1,"to":100,"price":2,"bargain":{"opening":1,"area":{"speed":1}}}`, `at or above`},
	} {
		order := auctiontest.Order(auction.Bid, "x", auction.Node{})
		if err := json.Unmarshal([]byte(strings.ReplaceAll(test.order, "CPU", `"goods":{"cpu":{"units":1}}`)), &order); err != nil {
			t.Fatal(err)
		}
		if err := test.mechanism.Admit(&order); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.80s: got %v, want %s", test.order, err, test.want)
		}
	}
}

func TestBookThatOverflows(t *testing.T) {
	m, _ := kdouble.New(kdouble.Config{Slots: 1})
	var book []auction.Order
	for i := range 10_000 {
		book = append(book, auctiontest.Order(auction.Bid, fmt.Sprint(i), auction.Node{Units: 1, To: 1, Price: new(auction.MaxWorth)}))
	}
	if _, err := m.Clear(book); err == nil || !strings.Contains(err.Error(), "all bids together") {
		t.Error(err)
	}
}

// The loser outbids the quote until that would pass its own limit.
func TestRoundsEndWhenNobodyRevises(t *testing.T) {
	m, _ := kdouble.New(kdouble.Config{Slots: 1})
	for limit, want := range map[int]string{100: "6 b", 2: "2 c"} {
		order := func(side auction.Side, id string, price int) auction.Order {
			return auctiontest.Order(side, id, auction.Node{Units: 1, To: 1, Price: auctiontest.Price(price)})
		}
		book, rounds := []auction.Order{order(auction.Bid, "b", 10), order(auction.Bid, "c", 5), order(auction.Ask, "a", 1)}, auction.Rounds{Limit: limit}
		for {
			outcome, final, err := rounds.Play(m, book)
			if err != nil {
				t.Fatal(err)
			}
			winner := outcome.Trades[0].Bid
			if final {
				if got := fmt.Sprint(rounds.Played, " ", winner); got != want {
					t.Errorf("limit %d: got %s, want %s", limit, got, want)
				}
				break
			}
			for i, most := range []api.Money{90, 45} {
				if offer := *outcome.Quotes[0].Buy + 10; book[i].ID != winner && offer <= most {
					book[i].Price = &offer
				}
			}
		}
	}
}
