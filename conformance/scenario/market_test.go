package scenario

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market"
	"parley.example/parley/market/ledger"
)

// newBazaar returns a world in which alice has 100.00 and one core at home, and
// bob keeps a farm of 200 to himself. The market "m" trades 10:00 to 14:00.
// Each adjustment is made before the service starts.
func newBazaar(t *testing.T, settings string, adjustments ...func(*world)) *world {
	t.Helper()
	w := newWorld(t)
	w.addSite("home", "builtin", nil)
	w.addSite("farm", "builtin", []string{"nodes=200"})
	w.sites[1].Owner, w.sites[1].Clients = "bob", []string{"bob"}
	for _, adjust := range adjustments {
		adjust(w)
	}
	w.start()
	w.expect(201, "alice", "POST", "/v1/accounts", "")
	w.expect(201, "admin", "POST", "/v1/accounts/alice/deposits", `{"amount": 100}`)
	w.expect(201, "admin", "POST", "/v1/markets", `{"name": "m", "slots": 4, "start": "2031-03-03T10:00:00Z", `+settings+`}`)
	return w
}

func (w *world) expect(status int, client, method, target, body string) []byte {
	w.t.Helper()
	response := w.send(client, method, target, body)
	if response.Code != status {
		w.t.Fatalf("%s %s %.200s: got %d %s", method, target, body, response.Code, response.Body)
	}
	if err := w.audit(); err != nil {
		w.t.Fatal(err)
	}
	return response.Body.Bytes()
}

func decoded[T any](w *world, body []byte) (value T) {
	w.t.Helper()
	if err := json.Unmarshal(body, &value); err != nil {
		w.t.Fatal(err)
	}
	return value
}

func (w *world) order(client, ticket string) string {
	w.t.Helper()
	return decoded[api.Status](w, w.expect(202, client, "POST", "/v1/markets/m/orders", ticket)).ID
}

// stands compares the balance and escrow of each account, and the states of agreements.
func (w *world) stands(want string, ids ...string) {
	w.t.Helper()
	var got []string
	for _, a := range decoded[api.Page[ledger.Account]](w, w.expect(200, "admin", "GET", "/v1/accounts", "")).Items {
		got = append(got, fmt.Sprintf("%s %v+%v", a.Name, a.Balance, a.Escrowed))
	}
	problems := ""
	for _, id := range ids {
		status := decoded[api.Status](w, w.expect(200, "admin", "GET", "/v1/agreements/"+id, ""))
		got, problems = append(got, string(status.State)), problems+status.Problem
	}
	if text := strings.Join(got, ", "); text != want {
		w.t.Fatalf("got %s, want %s\n%s", text, want, problems)
	}
}

func (w *world) freeAtFarm() int64 {
	w.t.Helper()
	body := w.expect(200, "bob", "GET", "/v1/sites/farm/slots?from=2031-03-03T10:00:00Z&to=2031-03-03T11:00:00Z", "")
	return decoded[api.Page[api.Slot]](w, body).Items[0].Free[api.Cores]
}

const (
	hundredCores = `{"side": "ask", "site": "farm", "units": 100, "to": 4, "price": "0.10"}`
	twoBundles   = `{"side": "ask", "site": "farm", "goods": {"cpu": {"units": 8}}, "units": 2, "to": 4, "price": 2}`
	wideJob      = `{"budget": 50, "tasks": [{"name": "wide", "cores": 8, "seconds": 3600}], "deadline": "2031-03-03T14:00:00Z"}`
)

// killedAtEachStep kills the service at each step that it takes from 09:00 to
// 09:59:30, restarts it, and calls the check that prepare returned.
func killedAtEachStep(t *testing.T, settings string, prepare func(*world) (check func()), adjustments ...func(*world)) {
	t.Helper()
	for step, survived := int64(1), false; !survived && !t.Failed(); step++ {
		synctest.Test(t, func(t *testing.T) {
			t.Log("killed at step", step)
			w := newBazaar(t, settings, adjustments...)
			check := prepare(w)
			w.life.fuse.Store(step)
			for end := epoch.Add(59*time.Minute + 30*time.Second); !w.life.dead.Load() && time.Now().Before(end); {
				time.Sleep(time.Second)
			}
			survived = !w.life.dead.Load()
			if survived && step < 8 {
				t.Fatalf("there are only %d steps", step)
			}
			w.play("> start\n> until @09:59:59\n")
			check()
			if survived {
				w.forgetAll()
			}
		})
	}
}

func TestKilledAtEachStepOfAClearing(t *testing.T) {
	killedAtEachStep(t, `"mechanism": "k-double"`, func(w *world) func() {
		ask, loser := w.order("bob", hundredCores), w.order("alice", `{"side": "bid", "units": 1, "to": 1, "price": "0.05"}`)
		for range 70 { // more than one chunk
			w.send("alice", "POST", "/v1/markets/m/orders", `{"side": "bid", "units": 1, "to": 1, "price": "0.30"}`)
		}
		w.stands("alice 78.95+21.05")
		return func() {
			w.stands("alice 86.00+0.00, bob 14.00+0.00, Observed, Rejected", ask, loser)
			info := decoded[market.Information](w, w.expect(200, "alice", "GET", "/v1/markets/m/information", ""))
			if free := w.freeAtFarm(); free != 130 || info.Volume != 70 || info.Price.Max != 0.2 || info.Demand.Max != 71 {
				w.t.Errorf("the farm has %d cores free, and the market says %+v", free, info)
			}
			const at = "/v1/quotes?for=1h&by=2031-03-03T11:00:00Z&cores="
			w.expect(200, "alice", "POST", at+"70", "")
			if w.send("alice", "POST", at+"71", "").Code == 200 || w.send("admin", "POST", at+"2", "").Code == 200 {
				w.t.Error("more can be booked than was leased")
			}
		}
	})
}

func TestKilledAtEachStepOfAPurchase(t *testing.T) {
	killedAtEachStep(t, `"mechanism": "combinatorial", "lead_seconds": 3596, "steps": 1000`, func(w *world) func() {
		w.order("bob", twoBundles)
		id := decoded[api.Status](w, w.expect(202, "alice", "POST", "/v1/agreements", wideJob)).ID
		return func() {
			status := decoded[api.Status](w, w.expect(200, "alice", "GET", "/v1/agreements/"+id, ""))
			if status.Cost == nil || *status.Cost < 200 || *status.Cost > 250 || len(w.agreements()) != 2 {
				w.t.Fatalf("got %+v", w.agreements())
			}
			w.stands(fmt.Sprintf("alice %v+0.00, bob %v+0.00, Observed", 10000-*status.Cost, *status.Cost), id)
		}
	})
}

func TestContinuousMarket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newBazaar(t, `"mechanism": "k-double", "repeat": true, "clearing": {"orders": 1}`)
		defer w.forgetAll()
		ask := w.order("bob", hundredCores)
		elsewhere := w.order("alice", `{"side": "bid", "sites": ["home"], "units": 1, "to": 1, "price": 1}`)
		first := w.order("alice", `{"side": "bid", "units": 60, "to": 1, "price": "0.30"}`)
		w.play("> start\n")
		second := w.order("alice", `{"side": "bid", "units": 60, "to": 1, "price": "0.30"}`)
		w.stands("alice 79.00+1.00, bob 20.00+0.00, Observed, Pending, Observed, Observed", ask, elsewhere, first, second)
		w.expect(409, "alice", "DELETE", "/v1/agreements/"+first, "")
		w.expect(200, "bob", "DELETE", "/v1/agreements/"+ask, "")
		w.play("> until @11:00:01\n")
		w.stands("alice 80.00+0.00, bob 20.00+0.00, Terminated, Rejected, Complete", ask, elsewhere, first)
		if m := decoded[market.Status](w, w.expect(200, "bob", "GET", "/v1/markets/m", "")); m.Period.Hour() != 14 || m.Opener != "" {
			t.Errorf("got %+v", m)
		}
	})
}

func TestRoundsGiveQuotesUntilNobodyRevises(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newBazaar(t, `"mechanism": "k-double", "clearing": {"seconds": 60, "rounds": 5}`)
		w.order("bob", hundredCores)
		bid := w.order("alice", `{"side": "bid", "units": 10, "to": 1, "price": "0.30"}`)
		w.play("> wait 90s\n")
		if m := decoded[market.Status](w, w.expect(200, "bob", "GET", "/v1/markets/m", "")); m.Round != 1 || m.Quotes[0].Buy == nil {
			t.Errorf("got %+v", m)
		}
		w.stands("alice 97.00+3.00, Pending", bid)
		w.play("> start\n> wait 60s\n")
		w.stands("alice 98.00+0.00, bob 2.00+0.00, Observed", bid)
	})
}

func TestFitnessMarketLearnsFromRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newBazaar(t, `"mechanism": "fitness"`)
		const ask = `{"side": "ask", "site": "farm", "units": 4, "to": 4, "price": 1, "bargain": {"area": {}}}`
		w.expect(422, "bob", "POST", "/v1/markets/m/orders", ask)
		w.expect(200, "admin", "POST", "/v1/markets/m/runs", `[{"service": "standard", "class": "farm", "seconds": 0.1}]`)
		w.order("bob", ask)
		bid := w.order("alice", `{"side": "bid", "units": 4, "to": 4, "price": 1, "bargain": {"service": {"type": "batch", "work": 1, "rate": 15}}}`)
		w.expect(200, "admin", "POST", "/v1/markets/m/clearings", "")
		w.stands("alice 92.00+0.00, bob 8.00+0.00, Observed", bid)
	})
}

func TestBadInputMovesNoMoney(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newBazaar(t, `"mechanism": "combinatorial"`)
		w.order("bob", twoBundles)
		const orders, transfers, cpu = "/v1/markets/m/orders", "/v1/accounts/alice/transfers", `"goods": {"cpu": {"units": 1}}, `
		bid := func(rest string) string { return `{"side": "bid", ` + cpu + `"to": 4, ` + rest + `}` }
		leaves := strings.Repeat(`{`+cpu+`"units": 1, "to": 1, "price": 0},`, 40)
		for _, test := range [][4]string{
			{"alice", orders, bid(`"units": 1, "price": -1`), "negative"},
			{"alice", orders, bid(`"units": 1, "price": "NaN"`), "not an amount"},
			{"alice", orders, bid(`"units": 1, "price": 0.001`), "two decimals"},
			{"alice", orders, bid(`"units": 9, "price": 92233720368547758`), "too large"},
			{"alice", orders, bid(`"units": 1, "price": 25.01`), "alice has 100.00"},
			{"alice", orders, bid(`"units": 1, "price": 1, "trader": "bob"`), "leave out"},
			{"alice", orders, bid(`"units": 1, "price": 1, "sites": ["nope"]`), "unknown-site"},
			{"alice", orders, `{"side": "bid", "xor": [{"or": [` + strings.TrimSuffix(leaves, ",") + `]}]}`, "expands"},
			{"alice", orders, twoBundles, "only its owner"},
			{"bob", orders, bid(`"units": 1, "price": 0`), "themselves"},
			{"bob", orders, strings.Replace(twoBundles, `"units": 2`, `"units": 24`, 1), "only 184 cores are free"},
			{"alice", transfers, `{"to": "alice", "amount": 1}`, "itself"},
			{"alice", transfers, `{"to": "bob", "amount": -1}`, "is not from"},
			{"alice", transfers, `{"to": "bob", "amount": 1e999}`, "not an amount"},
			{"alice", transfers, `{"to": "nobody", "amount": 1}`, "no account"},
			{"admin", transfers, `{"to": "bob", "amount": 1}`, "only alice"},
			{"alice", "/v1/accounts/alice/deposits", `{"amount": 1}`, "only an admin"},
			{"alice", "/v1/accounts/alice/withdrawals", `{"amount": 100.01}`, "alice has 100.00"},
			{"alice", "/v1/markets/m/clearings", ``, "only an admin"},
			{"alice", "/v1/markets", `{"name": "n", "mechanism": "dutch", "slots": 1}`, "mechanism"},
		} {
			if got := w.send(test[0], "POST", test[1], test[2]); got.Code/100 != 4 || !strings.Contains(got.Body.String(), test[3]) {
				t.Errorf("%.100s: got %d %s", test[2], got.Code, got.Body)
			}
			w.stands("alice 100.00+0.00")
		}
		if free := w.freeAtFarm(); free != 184 {
			t.Errorf("the farm has %d cores free", free)
		}
	})
}

func TestWhoMayTrade(t *testing.T) {
	const bid = `{"side": "bid", "units": 1, "to": 1, "price": 1}`
	for settings, want := range map[string][2]int{ // for bob's ask and alice's bid
		`"kind": "forward"`: {403, 202}, `"kind": "reverse"`: {202, 403}, `"traders": ["bob"]`: {202, 403},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newBazaar(t, `"mechanism": "k-double", `+settings)
			w.expect(want[0], "bob", "POST", "/v1/markets/m/orders", hundredCores)
			w.expect(want[1], "alice", "POST", "/v1/markets/m/orders", bid)
			w.expect(200, "admin", "DELETE", "/v1/markets/m", "")
			w.stands("alice 100.00+0.00")
			if w.freeAtFarm() != 200 {
				t.Errorf("%s: closing the market did not free the farm", settings)
			}
		})
	}
}

func TestRepairBuys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newBazaar(t, `"mechanism": "combinatorial"`)
		w.play("> site cluster batch nodes=8\n> start\n")
		w.order("bob", twoBundles)
		booked := decoded[api.Status](w, w.expect(201, "alice", "POST", "/v1/agreements?flexible=true&not_before=2031-03-03T13:00:00Z", wideJob))
		w.play("> wait 1m\n> at cluster delete " + booked.Tasks[0].Reservation + "\n> until @10:01\n")
		repaired := decoded[api.Status](w, w.expect(200, "alice", "GET", "/v1/agreements/"+booked.ID, ""))
		if task := repaired.Tasks[0]; repaired.Cost == nil || !task.Leased || task.Site != "farm" || !task.Start.Equal(booked.Start) {
			t.Fatalf("got %+v", repaired)
		}
		w.play("> until @14:01\n")
		w.stands(fmt.Sprintf("alice %v+0.00, bob %v+0.00, Complete", 10000-*repaired.Cost, *repaired.Cost), booked.ID)
	})
}
