package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/ledger"
)

const (
	inNodes     = `, "goods": {"cpu": {"units": 4}}`
	threeNodes  = `{"side": "ask", "site": "farm", "units": 3, "to": 4, "price": "1.00"}`
	twoNodesBid = `{"side": "bid", "units": 2, "to": 2, "price": "1.00"}`
	inLease     = "/v1/agreements?leases=only&for=1h&"
)

// farmIsACluster makes bob's farm a batch scheduler with four nodes of four cores.
func farmIsACluster(settings ...string) func(*world) {
	return func(w *world) {
		w.sites = w.sites[:1]
		w.addSite("farm", "fake", append(settings, "nodes=4", "cores=4", "private=bob"))
		w.batch["farm"].ShareNodes()
	}
}

// farmHolds compares the cluster's own book, a line for each reservation, once the service has had time to act.
func (w *world) farmHolds(want ...string) {
	w.t.Helper()
	time.Sleep(45 * time.Second)
	var got []string
	for _, r := range w.batch["farm"].Book() {
		user, _ := w.batch["farm"].users.Load(r.Key)
		got = append(got, fmt.Sprint(user, " ", clockSpan(time.Unix(r.Start, 0), time.Unix(r.End, 0)), " ", strings.Join(r.Hosts, ",")))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		w.t.Fatalf("the farm holds %q, want %q\n%s", got, want, &w.log)
	}
}

// removeReservationOf deletes a user's reservations at the farm, as its admin might.
func (w *world) removeReservationOf(user string) {
	farm := w.batch["farm"]
	farm.Administer(func(s *adapters.Survey) {
		s.Reservations = slices.DeleteFunc(s.Reservations, func(r adapters.Reservation) bool {
			owner, _ := farm.users.Load(r.Key)
			return owner == user
		})
	})
}

func (w *world) refuses(client, ticket, reason string) {
	w.t.Helper()
	response := w.send(client, "POST", "/v1/markets/m/orders", ticket)
	if response.Code < 400 || !strings.Contains(response.Body.String(), reason) {
		w.t.Errorf("%s: got %d %s, want %q", ticket, response.Code, response.Body, reason)
	}
}

func TestAnAskAtAClusterIsARealReservation(t *testing.T) {
	inBazaar(t, "until it is withdrawn", continuous+inNodes, func(w *world) {
		ask := w.order("bob", threeNodes)
		w.farmHolds("bob 10:00-14:00 n1,n2,n3")
		w.refuses("bob", threeNodes, "has no 3 nodes of 4 cores")
		w.send("bob", "DELETE", "/v1/agreements/"+ask, "")
		w.farmHolds()
		w.forgetAll()
	}, farmIsACluster())
	inBazaar(t, "of whole nodes", continuous, func(w *world) {
		w.refuses("bob", threeNodes, "a multiple of 4 cores, not 1")
	}, farmIsACluster())
	inBazaar(t, "under the site's policy", continuous+inNodes, func(w *world) {
		w.refuses("bob", threeNodes, "max_cores_at_once")
		w.refuses("bob", `{"side": "ask", "site": "farm", "units": 1, "to": 4, "price": "1.00"}`, "min_notice")
		w.farmHolds()
	}, farmIsACluster("max_cores_at_once=8", "min_notice=2h"))
	inBazaar(t, "or it is refused", continuous+inNodes, func(w *world) {
		w.play("> at farm fail reserve deny\n")
		w.refuses("bob", threeNodes, "denied the reservation")
		w.farmHolds()
	}, farmIsACluster())
	inBazaar(t, "and is not sold once the admin has removed that", continuous+inNodes, func(w *world) {
		w.order("bob", threeNodes)
		w.farmHolds("bob 10:00-14:00 n1,n2,n3")
		w.removeReservationOf("bob")
		w.farmHolds()
		bid := w.order("alice", twoNodesBid)
		w.farmHolds()
		w.stands("alice 100.00+0.00, Rejected", bid)
	}, farmIsACluster())
	inBazaar(t, "which only a client with a user there can buy", continuous+inNodes, func(w *world) {
		w.order("bob", threeNodes)
		w.refuses("alice", `{"side": "bid", "sites": ["farm"], "units": 1, "to": 1, "price": "1.00"}`, "no user for the client alice")
		anywhere := w.order("alice", twoNodesBid)
		w.farmHolds("bob 10:00-14:00 n1,n2,n3")
		w.stands("alice 96.00+4.00, Pending", anywhere)
	}, farmIsACluster(), func(w *world) { delete(w.sites[1].Users, "alice") })
}

func TestALeaseAtACluster(t *testing.T) {
	const paid, refunded = "alice 96.00+0.00, bob 4.00+0.00", "alice 100.00+0.00, bob 0.00+0.00"
	onSale := func(name string, run func(*world)) {
		inBazaar(t, name, continuous+inNodes, func(w *world) {
			w.order("bob", threeNodes)
			run(w)
			w.forgetAll()
		}, farmIsACluster())
	}
	onSale("is reserved for its buyer, whose tasks lie in it", func(w *world) {
		w.order("alice", twoNodesBid)
		w.farmHolds("alice 10:00-12:00 n1,n2", "bob 10:00-14:00 n3", "bob 12:00-14:00 n1,n2")
		w.stands(paid)
		w.play("> until @10:00\n")
		w.farmHolds("alice 10:00-12:00 n1,n2")
		for _, size := range []string{"nodes=1", "cores=2", "cores=2"} {
			task := decoded[api.Status](w, w.expect(201, "alice", "POST", inLease+"by=2031-03-03T11:30:00Z&"+size, "")).Tasks[0]
			if task.Reservation != w.batch["farm"].Book()[0].Name || !task.Leased {
				w.t.Errorf("it has booked %+v", task)
			}
			w.play("> start\n")
		}
		w.says("POST", inLease+"by=2031-03-03T11:30:00Z&cores=1", "", `"status":4`, "")
		w.says("POST", inLease+"nodes=3", "", `"status":4`, "")
		w.farmHolds("alice 10:00-12:00 n1,n2")
		w.play("> until @12:00\n")
		w.farmHolds()
		w.stands(paid)
	})
	onSale("never has a task in two reservations", func(w *world) {
		for range 2 {
			w.order("alice", `{"side": "bid", "units": 1, "to": 4, "price": "1.00"}`)
			time.Sleep(time.Minute)
		}
		w.farmHolds("alice 10:00-14:00 n1", "alice 10:00-14:00 n2", "bob 10:00-14:00 n3")
		w.says("POST", inLease+"nodes=2", "", `"status":4`, "")
		w.expect(201, "alice", "POST", inLease+"nodes=1", "")
	})
	onSale("has its tasks moved off a node that is down", func(w *world) {
		w.order("alice", twoNodesBid)
		w.play("> until @10:00\n")
		booked := decoded[api.Status](w, w.expect(201, "alice", "POST", inLease+"nodes=1&not_before=2031-03-03T10:30:00Z", ""))
		w.play("> at farm down n1\n> until @10:31\n")
		task := decoded[api.Status](w, w.expect(200, "alice", "GET", "/v1/agreements/"+booked.ID, "")).Tasks[0]
		if booked.Tasks[0].Hosts[0] != "n1" || task.Hosts[0] != "n2" || task.Reservation != booked.Tasks[0].Reservation {
			w.t.Errorf("it was %+v, and is %+v", booked.Tasks[0], task)
		}
	})
	onSale("gets nodes that are up", func(w *world) {
		w.play("> at farm down n1\n> wait 1m\n")
		w.order("alice", twoNodesBid)
		w.farmHolds("alice 10:00-12:00 n2,n3", "bob 10:00-14:00 n1", "bob 12:00-14:00 n2,n3")
	})
	onSale("is handed over without a moment in which a job could take its nodes", func(w *world) {
		w.batch["farm"].crowded.Store(true)
		w.order("alice", twoNodesBid)
		w.farmHolds("alice 10:00-12:00 n1,n2", "bob 10:00-14:00 n3", "bob 12:00-14:00 n1,n2")
		w.stands(paid)
	})
	for _, fault := range []string{"hang", "late"} {
		onSale("is handed over so even if a call goes unanswered: "+fault, func(w *world) {
			w.batch["farm"].crowded.Store(true)
			w.play("> at farm fail-once reserve " + fault + "\n")
			w.order("alice", twoNodesBid)
			time.Sleep(10 * time.Minute)
			w.farmHolds("alice 10:00-12:00 n1,n2", "bob 10:00-14:00 n3", "bob 12:00-14:00 n1,n2")
			w.stands(paid)
		})
	}
	onSale("is asked for again once the seller's reservation is out of the way", func(w *world) {
		w.play("> at farm fail-once reserve busy\n")
		w.order("alice", twoNodesBid)
		w.farmHolds("alice 10:00-12:00 n1,n2", "bob 10:00-14:00 n3", "bob 12:00-14:00 n1,n2")
		w.stands(paid)
	})
	onSale("is refunded if the site refuses it", func(w *world) {
		w.play("> at farm fail reserve busy\n")
		bid := w.order("alice", twoNodesBid)
		w.farmHolds()
		w.stands(refunded)
		w.says("GET", "/v1/agreements/"+bid, "", "4.00 has been refunded", "")
	})
	onSale("is asked for again if the site is silent", func(w *world) {
		w.play("> at farm fail-once reserve unheard\n")
		w.order("alice", twoNodesBid)
		time.Sleep(time.Minute)
		w.farmHolds("alice 10:00-12:00 n1,n2", "bob 10:00-14:00 n3", "bob 12:00-14:00 n1,n2")
		w.stands(paid)
	})
	onSale("is refunded in full if the site stays silent", func(w *world) {
		w.play("> at farm cut\n")
		w.order("alice", twoNodesBid)
		w.play("> until @11:05\n")
		w.stands(refunded)
		w.play("> at farm mend\n> wait 1m\n")
		w.farmHolds()
	})
	onSale("is refunded in full if the service is down until it has ended", func(w *world) {
		w.play("> at farm cut\n")
		bid := w.order("alice", twoNodesBid)
		w.play("> wait 1m\n> kill\n> until @12:05\n> at farm mend\n> start\n> wait 1m\n")
		w.stands(refunded+", Complete", bid)
		w.says("GET", "/v1/agreements/"+bid, "", `"cost":"0.00"`, "")
	})
	onSale("is refunded for the rest if the admin removes it", func(w *world) {
		w.order("alice", twoNodesBid)
		w.play("> until @10:30\n")
		booked := decoded[api.Status](w, w.expect(201, "alice", "POST", inLease+"nodes=1&not_before=2031-03-03T11:00:00Z", ""))
		w.play("> until @10:59:59\n")
		w.removeReservationOf("alice")
		w.farmHolds()
		w.says("GET", "/v1/accounts/alice", "", `"balance":"9`, `"balance":"96.00"`)
		w.says("GET", "/v1/agreements/"+booked.ID, "", "a lease that the site can no longer serve", `"held"`)
	})
}

func TestALeaseAtAClusterIsRefundedForUnusableNodes(t *testing.T) {
	// Each of the lease's four node-hours costs 1.00.
	for name, c := range map[string]struct {
		script string
		refund api.Money
	}{
		"but not one that is back in time": {"at farm down n1; until @09:50; at farm up n1", 0},
		"nor somebody else's":              {"until @10:30; at farm down n3", 0},
		"down for an hour":                 {"until @10:30; at farm down n1; until @11:00; kill; start; until @11:30; at farm up n1", 100},
		"never up again":                   {"at farm down n1; until @11:00; at farm down n2", 300},
		"while the service is down too":    {"until @11:00; at farm down n1; wait 1m; kill; until @12:00:30; start", 100},
		"taken by the admin":               {"at farm reserve @11:00 @11:30 n2", 50},
	} {
		inBazaar(t, name, continuous+inNodes, func(w *world) {
			w.order("bob", threeNodes)
			w.order("alice", twoNodesBid)
			w.play("> wait 1m\n> " + strings.ReplaceAll(c.script, "; ", "\n> ") + "\n> until @12:01\n> start\n> wait 1m\n")
			refund := decoded[ledger.Account](w, w.expect(200, "alice", "GET", "/v1/accounts/alice", "")).Balance - 9600
			slack := min(c.refund, 3) // a change is seen only at the next survey
			if refund < c.refund-slack || refund > c.refund+slack {
				w.t.Errorf("the refund is %v, want %v", refund, c.refund)
			}
			w.forgetAll()
		}, farmIsACluster())
	}
}

func TestTheBuyingAgentLeasesAtACluster(t *testing.T) {
	inBazaar(t, "and waits for the reservation", `"mechanism": "combinatorial", "clearing": {"orders": 1}`, func(w *world) {
		w.order("bob", `{"side": "ask", "site": "farm", "goods": {"cpu": {"units": 4}}, "units": 3, "to": 4, "price": 1}`)
		w.play("> at farm fail reserve slow\n")
		id := w.shop(wideJob)
		w.play("> wait 3m\n")
		got := decoded[api.Status](w, w.expect(200, "alice", "GET", "/v1/agreements/"+id, ""))
		if got.State != api.Observed || !got.Tasks[0].Leased || len(got.Tasks[0].Hosts) != 2 {
			w.t.Errorf("got %+v", got)
		}
	}, farmIsACluster())
}

func TestTheBuyingAgentAtAClusterThat(t *testing.T) {
	const market = `"mechanism": "combinatorial", "clearing": {"orders": 1}`
	const ask = `{"side": "ask", "site": "farm", "goods": {"cpu": {"units": 4}}, "units": 3, "to": 4, "price": 1}`
	inBazaar(t, "refuses the lease says that it was refunded", market, func(w *world) {
		w.order("bob", ask)
		w.play("> at farm fail reserve deny\n")
		id := w.shop(wideJob)
		w.play("> wait 3m\n")
		w.says("GET", "/v1/agreements/"+id, "", "has been refunded", "keeps")
		w.stands("alice 100.00+0.00, bob 0.00+0.00, Rejected", id)
	}, farmIsACluster())
	inBazaar(t, "runs programs leases for a bag", market, func(w *world) {
		w.order("bob", ask)
		id := w.shop(`{"budget": "50.00", "deadline": "2031-03-03T14:00:00Z", "bag": {"ranges": ["i=1..8"]},
			"tasks": [{"runtime": "10m", "sites": ["farm"], "command": ["10m"]}]}`)
		w.play("> until @14:00\n")
		got := decoded[api.Status](w, w.expect(200, "alice", "GET", "/v1/agreements/"+id, ""))
		if got.Bag == nil || got.Bag.Succeeded != 8 || !got.Tasks[0].Leased {
			w.t.Errorf("got %+v", got)
		}
	}, farmIsACluster())
}

func TestALeaseThatHasEndedStaysInTheWeeklyQuota(t *testing.T) {
	inBazaar(t, "also after a restart", continuous+inNodes, func(w *world) {
		w.order("bob", `{"side": "ask", "site": "farm", "units": 2, "to": 2, "price": "1.00"}`)
		w.order("alice", twoNodesBid)
		w.play("> until @12:01\n")
		for range 2 {
			w.says("POST", "/v1/agreements?site=farm&nodes=2&for=1h&by=2031-03-03T20:00:00Z", "", "core_hours_per_week", "")
			w.play("> kill\n> start\n")
		}
	}, farmIsACluster("core_hours_per_week=20"), func(w *world) { w.sites[1].Clients = nil })
}

func TestAFailedBookingLeavesALeaseAtAClusterFree(t *testing.T) {
	inBazaar(t, "if its other half is refused at the same site", continuous+inNodes, func(w *world) {
		w.order("bob", threeNodes)
		w.order("alice", twoNodesBid)
		w.play("> until @10:00\n> at farm fail reserve deny\n")
		const both = `{"deadline": "2031-03-03T12:00:00Z", "tasks": [
			{"name": "a", "nodes": 2, "cores_per_node": 4, "seconds": 7000}, {"name": "b", "nodes": 2, "cores_per_node": 4, "seconds": 7000}]}`
		w.says("POST", "/v1/agreements", both, `"status":4`, "")
		if !strings.Contains(w.log.String(), "did not grant") {
			w.t.Error("the site was not asked")
		}
		w.expect(201, "alice", "POST", "/v1/agreements?leases=only&nodes=2&for=7000s", "")
	}, farmIsACluster(), func(w *world) { w.sites[1].Clients = nil })
}

func TestKilledAtEachStepOfASaleAtACluster(t *testing.T) {
	killedAtEachStep(t, singleShot+inNodes, func(w *world) func() {
		w.order("bob", threeNodes)
		w.order("alice", twoNodesBid)
		return func() {
			w.farmHolds("alice 10:00-12:00 n1,n2")
			w.stands("alice 96.00+0.00, bob 4.00+0.00")
			w.expect(201, "alice", "POST", inLease+"nodes=2", "")
		}
	}, farmIsACluster())
}
