package scenario

import (
	"testing"
	"testing/synctest"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/builtin"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/ledger"
)

// shrinkFarm restarts the service with fewer nodes at the farm.
func (w *world) shrinkFarm(nodes int64) {
	w.kill()
	w.sites[1].Adapter = must(builtin.New(adapters.Pool{Nodes: nodes, CoresPerNode: 1}))(w.t)
	w.start()
	synctest.Wait()
}

func TestALeaseThatItsSiteCannotServeIsRefunded(t *testing.T) {
	const eightCores = `{"side": "bid", "units": 8, "to": 4, "price": "0.10"}`
	const quote = "/v1/quotes?leases=only&for=1h&cores="
	leased := func(name string, run func(w *world, ask, bid string)) {
		inBazaar(t, name, continuous, func(w *world) {
			ask := w.order("bob", hundredCores)
			bid := w.order("alice", eightCores)
			synctest.Wait()
			w.stands("alice 96.80+0.00, bob 3.20+0.00")
			run(w, ask, bid)
			w.forgetAll()
		})
	}
	leased("once, and it cannot be booked", func(w *world, _, bid string) {
		for range 2 {
			w.shrinkFarm(4)
			w.stands("alice 100.00+0.00, bob 0.00+0.00")
			w.says("GET", "/v1/agreements/"+bid, "", "3.20 has been refunded", "")
			w.says("POST", quote+"2", "", `"status":4`, "")
		}
	})
	leased("for the time that is left", func(w *world, _, bid string) {
		w.play("> until @11:00\n")
		w.shrinkFarm(4)
		w.stands("alice 99.20+0.00, bob 0.80+0.00")
		w.says("GET", "/v1/agreements/"+bid, "", `"cost":"0.80"`, "")
	})
	leased("if the site has gone, as a debt if the seller has spent the money", func(w *world, _, _ string) {
		w.expect(201, "bob", "POST", "/v1/accounts/bob/withdrawals", `{"amount": 3}`)
		w.kill()
		w.sites = w.sites[:1]
		w.start()
		synctest.Wait()
		w.stands("alice 97.00+0.00, bob 0.00+0.00")
		bob := decoded[ledger.Account](w, w.expect(200, "bob", "GET", "/v1/accounts/bob", ""))
		if bob.Owes != 300 {
			w.t.Errorf("bob has %+v", bob)
		}
	})
	leased("but not while only unsold cores are missing, which are then not sold", func(w *world, _, _ string) {
		w.shrinkFarm(12)
		late := w.order("alice", eightCores)
		synctest.Wait()
		w.stands("alice 96.80+0.00, bob 3.20+0.00, Rejected", late)
		w.expect(200, "alice", "POST", quote+"8", "")
	})
	leased("newest first, and no more than must be", func(w *world, _, first string) {
		second := w.order("alice", `{"side": "bid", "units": 6, "to": 4, "price": "0.10"}`)
		synctest.Wait()
		w.shrinkFarm(12)
		w.stands("alice 96.80+0.00, bob 3.20+0.00")
		w.says("GET", "/v1/agreements/"+first, "", `"Observed"`, "refund")
		w.says("GET", "/v1/agreements/"+second, "", "2.40 has been refunded", "")
		w.expect(200, "alice", "POST", quote+"8", "")
		w.says("POST", quote+"9", "", `"status":4`, "")
	})
	leased("and what was booked in it is repaired or ended", func(w *world, _, _ string) {
		const book = "/v1/agreements?not_before=2031-03-03T10:00:00Z&by=2031-03-03T14:00:00Z&for=1h&cores="
		wide := decoded[api.Status](w, w.expect(201, "alice", "POST", book+"8", ""))
		w.shrinkFarm(4)
		w.play("> until @10:30\n")
		w.says("GET", "/v1/agreements/"+wide.ID, "", "a lease that the site can no longer serve", `"held"`)
	})
}
