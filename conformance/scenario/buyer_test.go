package scenario

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"parley.example/parley/agreement/api"
)

const (
	singleShot = `"mechanism": "k-double", "k": 1`
	continuous = singleShot + `, "clearing": {"orders": 1}`
	firstHour  = `"not_before": "2031-03-03T10:00:00Z", "deadline": "2031-03-03T11:00:00Z"`
)

// bag returns a workflow of n tasks that each take one core from 10:00 to 11:00.
func bag(budget string, n int) string {
	tasks := make([]string, n)
	for i := range tasks {
		tasks[i] = fmt.Sprintf(`{"name": "t%d", "seconds": 3600}`, i)
	}
	return fmt.Sprintf(`{"budget": %s, %s, "tasks": [%s]}`, budget, firstHour, strings.Join(tasks, ","))
}

func askFor(units int, price string) string {
	return fmt.Sprintf(`{"side": "ask", "site": "farm", "units": %d, "to": 4, "price": %q}`, units, price)
}

// shop offers a workflow of alice's that has to wait for a market.
func (w *world) shop(workflow string) string {
	w.t.Helper()
	return decoded[api.Status](w, w.expect(202, "alice", "POST", "/v1/agreements", workflow)).ID
}

func (w *world) openMarket(name, settings, ask string) {
	w.t.Helper()
	w.expect(201, "admin", "POST", "/v1/markets", fmt.Sprintf(`{"name": %q, "slots": 4, "start": "2031-03-03T10:00:00Z", %s}`, name, settings))
	w.expect(202, "bob", "POST", "/v1/markets/"+name+"/orders", ask)
}

// rival gives the admin money, and has it bid for one core in the first hour.
func (w *world) rival(price string) {
	w.t.Helper()
	w.send("admin", "POST", "/v1/accounts", "")
	w.expect(201, "admin", "POST", "/v1/accounts/admin/deposits", `{"amount": 10}`)
	w.order("admin", fmt.Sprintf(`{"side": "bid", "units": 1, "to": 1, "price": %q}`, price))
}

// says checks the text of an answer to alice.
func (w *world) says(method, target, body, want, unwanted string) {
	w.t.Helper()
	if got := w.send("alice", method, target, body).Body.String(); !strings.Contains(got, want) || unwanted != "" && strings.Contains(got, unwanted) {
		w.t.Errorf("%s: got %s, want %q and not %q", target, got, want, unwanted)
	}
}

func inBazaar(t *testing.T, name, settings string, run func(*world), adjustments ...func(*world)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { run(newBazaar(t, settings, adjustments...)) })
	})
}

// With k = 1 the buyer pays its own bid.
func TestBuyerPricesItsBid(t *testing.T) {
	inBazaar(t, "waits for an ask and bids a quarter more", continuous, func(w *world) {
		id := w.shop(bag("100", 2))
		w.play("> wait 5m\n> start\n")
		w.stands("alice 100.00+0.00, Pending", id)
		w.order("bob", askFor(9, "0.20"))
		w.play("> wait 1m\n")
		w.stands("alice 99.75+0.00, bob 0.25+0.00, Observed", id)
	})
	inBazaar(t, "raises a bid that lost", singleShot+`, "clearing": {"seconds": 600}`, func(w *world) {
		w.order("bob", askFor(1, "0.20"))
		w.rival("0.30")
		id := w.shop(bag("100", 2))
		w.play("> until @09:11\n")
		w.stands("admin 9.70+0.00, alice 100.00+0.00, bob 0.30+0.00, Pending", id)
		w.order("bob", askFor(1, "0.40"))
		w.play("> until @09:21\n")
		w.stands("admin 9.70+0.00, alice 99.25+0.00, bob 1.05+0.00, Observed", id)
	})
	inBazaar(t, "trusts history up to twice the ask", singleShot, func(w *world) {
		w.order("bob", askFor(9, "0.20"))
		w.rival("9.00")
		w.expect(200, "admin", "POST", "/v1/markets/m/clearings", "")
		w.stands("admin 1.00+0.00, alice 99.50+0.50, bob 9.00+0.00, Pending", w.shop(bag("100", 2)))
	})
	inBazaar(t, "counts k", continuous, func(w *world) {
		w.order("bob", askFor(9, "0.20"))
		w.openMarket("n", `"mechanism": "k-double", "k": 0, "clearing": {"orders": 1}`, askFor(9, "0.22"))
		id := w.shop(bag("100", 2))
		w.play("> wait 10s\n")
		w.stands("alice 99.78+0.00, bob 0.22+0.00, Observed", id)
	})
	inBazaar(t, "passes over asks that do not cover it", continuous, func(w *world) {
		w.order("bob", askFor(2, "0.04"))
		w.openMarket("n", continuous, askFor(3, "0.20"))
		id := w.shop(bag("100", 4))
		w.play("> wait 10s\n")
		w.stands("alice 99.25+0.00, bob 0.75+0.00, Observed", id)
	})
	inBazaar(t, "leaves at home what fits there", `"mechanism": "combinatorial", "clearing": {"orders": 1}`, func(w *world) {
		w.order("bob", twoBundles)
		id := w.shop(`{"budget": 3, ` + firstHour + `, "tasks": [{"name": "small", "seconds": 3600}, {"name": "wide", "cores": 8, "seconds": 3000}]}`)
		w.play("> wait 10s\n")
		w.stands("alice 98.00+0.00, bob 2.00+0.00, Observed", id)
	})
	inBazaar(t, "makes up a wide task of several bundles", `"mechanism": "combinatorial", "clearing": {"orders": 1}`, func(w *world) {
		w.order("bob", `{"side": "ask", "site": "farm", "goods": {"cpu": {"units": 3}}, "units": 3, "to": 2, "price": "0.40"}`)
		id := w.shop(wideJob)
		w.play("> wait 10s\n")
		w.stands("alice 98.65+0.00, bob 1.35+0.00, Observed", id)
	})
	inBazaar(t, "sizes for the site that sells", `"mechanism": "combinatorial", "clearing": {"orders": 1}`, func(w *world) {
		w.order("bob", twoBundles)
		id := w.shop(wideJob)
		w.play("> wait 10s\n")
		w.stands("alice 98.00+0.00, bob 2.00+0.00, Observed", id)
	}, func(w *world) {
		w.addSite("slow", "builtin", []string{"nodes=8", "speed=0.25"})
		w.sites[2].Clients = []string{"bob"}
	})
}

// pricedHome puts two cores at 1.00 in the place of alice's free one.
func pricedHome(w *world) {
	w.sites = w.sites[1:]
	w.addSite("dear", "builtin", []string{"nodes=2", "price=1"})
}

// Two of four tasks can run at a site that charges 1.00, and two cores are for sale at 1.00.
func TestBuyerKeepsBackWhatPricedSitesCost(t *testing.T) {
	for _, test := range []struct{ budget, withdrawn, want string }{
		{"4.20", "1", "alice 94.80+0.00, bob 4.20+0.00, Complete"},
		{"3.99", "1", "alice 99.00+0.00, Rejected"},
		{"50", "96.01", "alice 3.99+0.00, Rejected"},
	} {
		inBazaar(t, test.budget, continuous, func(w *world) {
			w.expect(201, "alice", "POST", "/v1/accounts/alice/withdrawals", `{"amount": `+test.withdrawn+`}`)
			w.order("bob", askFor(2, "1.00"))
			id := w.shop(bag(test.budget, 4))
			w.play("> until @11:01\n")
			w.stands(test.want, id)
		}, pricedHome)
	}
}

func TestBuyerBuysOnceAndWhole(t *testing.T) {
	inBazaar(t, "takes no fragment", singleShot, func(w *world) {
		w.order("bob", askFor(4, "0.20"))
		id := w.shop(bag("100", 5))
		w.rival("0.50")
		w.rival("0.21") // is behind the agent's bid, and gets what that cannot use
		w.play("> until @10:01\n")
		w.stands("admin 19.29+0.00, alice 100.00+0.00, bob 0.71+0.00, Rejected", id)
		w.says("GET", "/v1/agreements/"+id, "", "no capacity was leased: the bid was not matched", "")
	})
	inBazaar(t, "owns up to a lease that no longer does", singleShot, func(w *world) {
		w.order("bob", askFor(9, "0.20"))
		id := w.shop(bag("100", 2))
		w.expect(201, "admin", "POST", "/v1/agreements", bag("1", 1)) // takes home
		w.expect(200, "admin", "POST", "/v1/markets/m/clearings", "")
		w.play("> wait 1m\n")
		w.stands("alice 99.75+0.00, bob 0.25+0.00, Rejected", id)
		w.says("GET", "/v1/agreements/"+id, "", "0.25 was spent on a lease", "no capacity")
		w.expect(201, "alice", "POST", "/v1/agreements", bag("1", 1))
	})
	inBazaar(t, "keeps a lease for its workflow", singleShot, func(w *world) {
		w.order("bob", askFor(9, "0.20"))
		w.expect(201, "admin", "POST", "/v1/agreements", bag("1", 1))
		first := w.shop(bag("100", 2))
		w.play("> wait 10m\n")
		w.expect(200, "admin", "POST", "/v1/markets/m/clearings", "")
		w.play("> start\n")
		w.stands("alice 99.50+0.00, bob 0.50+0.00, Pending", first)
		second := w.shop(bag("100", 1))
		w.play("> until @10:00\n")
		w.stands("alice 99.18+0.00, bob 0.82+0.00, Observed, Observed", first, second)
		w.forgetAll()
	})
}

func TestCancelledWorkflowBuysNothing(t *testing.T) {
	for step, survived := int64(1), false; !survived && !t.Failed(); step++ {
		survived = true // or a step that -run leaves out would be followed by others for ever
		inBazaar(t, fmt.Sprint("killed at step ", step), singleShot, func(w *world) {
			w.order("bob", askFor(9, "0.20"))
			id := w.shop(bag("100", 2))
			w.stands("alice 99.75+0.25")
			w.life.fuse.Store(step)
			w.send("alice", "DELETE", "/v1/agreements/"+id, "")
			synctest.Wait()
			survived = !w.life.dead.Load()
			w.play("> start\n")
			w.send("alice", "DELETE", "/v1/agreements/"+id, "") // as a client does that got no answer
			w.play("> until @10:01\n")
			w.stands("alice 100.00+0.00, Terminated", id)
			if w.freeAtFarm() != 200 {
				w.t.Error("the farm is still set aside")
			}
		})
	}
}

func TestRefusalsSpeakOfLeasing(t *testing.T) {
	inBazaar(t, "quote and no money", continuous, func(w *world) {
		w.says("POST", "/v1/quotes", bag("7", 3), "booking it would bid for a lease of 2 cores for 1 hour or more, with at most 7.00", "")
		w.expect(201, "alice", "POST", "/v1/accounts/alice/withdrawals", `{"amount": 100}`)
		w.says("POST", "/v1/agreements", bag("7", 3), "alice has no money to bid with", "")
	})
}

func TestLeases(t *testing.T) {
	const quote = "/v1/quotes?not_before=2031-03-03T10:00:00Z&"
	leased := func(name string, run func(*world), adjustments ...func(*world)) {
		inBazaar(t, name, continuous, func(w *world) {
			w.order("bob", hundredCores)
			w.order("alice", `{"side": "bid", "units": 8, "to": 4, "price": "0.10"}`)
			run(w)
		}, adjustments...)
	}
	leased("come before priced cores", func(w *world) {
		status := decoded[api.Status](w, w.expect(200, "alice", "POST", quote+"for=1h&cores=2", ""))
		if !status.Tasks[0].Leased || status.Cost != nil {
			w.t.Errorf("got %+v", status)
		}
	}, pricedHome)
	leased("keep to max_duration", func(w *world) {
		w.expect(200, "alice", "POST", quote+"for=1h&cores=8", "")
		w.says("POST", quote+"for=2h&cores=8", "", "no site can take it", "")
	}, func(w *world) { w.sites[1].Policy.MaxDuration = 3600 })
	leased("stay out of refusals", func(w *world) {
		w.says("POST", quote+"for=1h&cores=16", "", "home has 1 cores, not 16", "any time left")
		w.says("POST", quote+"for=1h&cores=300", "", "farm is not open", "farm has 200")
		w.play("> until @14:01\n")
		w.says("POST", "/v1/quotes?for=1h&cores=8", "", "home has 1 cores, not 8", "any time left")
	})
}
