package scenario

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market"
)

func TestTradingIsNotCutShort(t *testing.T) {
	inBazaar(t, "a small whole bid is served behind many that are too large", singleShot, func(w *world) {
		w.order("bob", askFor(4, "0.01"))
		whole := func(units int, price string) string {
			return w.order("alice", fmt.Sprintf(`{"side": "bid", "all_or_none": true, "xor": [{"units": %d, "length": 1, "to": 1, "price": %q}]}`, units, price))
		}
		for range 40 {
			whole(5, "0.20")
		}
		small := whole(4, "0.10")
		w.expect(200, "admin", "POST", "/v1/markets/m/clearings", "")
		w.stands("alice 59.60+40.00, bob 0.40+0.00, Observed", small)
	})

	inBazaar(t, "the buyer tries the smallest of many sizes of bundle", `"mechanism": "combinatorial"`, func(w *world) {
		for _, size := range []int{7, 6, 5, 3} { // one of each covers nothing
			w.order("bob", fmt.Sprintf(`{"side": "ask", "site": "farm", "goods": {"cpu": {"units": %d}}, "units": 1, "to": 4, "price": 40}`, size))
		}
		w.order("bob", `{"side": "ask", "site": "farm", "goods": {"cpu": {"units": 2}}, "units": 4, "to": 4, "price": 1}`)
		id := w.shop(wideJob)
		w.play("> until @09:59:30\n")
		w.says("GET", "/v1/agreements/"+id, "", `"Observed"`, "")
	})

	inBazaar(t, "the buyer finds a time that comes after many that would not do", singleShot, func(w *world) {
		w.expect(201, "admin", "POST", "/v1/markets", `{"name": "fine", "mechanism": "combinatorial", "slots": 200, "slot_seconds": 60, "start": "2031-03-03T15:00:00Z"}`)
		w.expect(202, "bob", "POST", "/v1/markets/fine/orders", `{"side": "ask", "site": "farm", "goods": {"cpu": {"units": 8}}, "units": 1, "to": 200, "price": "0.01"}`)
		w.expect(201, "admin", "POST", "/v1/agreements?site=home&cores=1&for=2h&not_before=2031-03-03T15:00:00Z", "")
		id := w.shop(`{"budget": 50, "not_before": "2031-03-03T15:00:00Z", "deadline": "2031-03-03T18:00:00Z", "tasks": [
			{"name": "first", "seconds": 60, "sites": ["home"]}, {"name": "wide", "cores": 8, "seconds": 600, "after": ["first"]}]}`)
		w.play("> until @14:59:30\n")
		w.says("GET", "/v1/agreements/"+id, "", `"Observed"`, "")
	})
}

func TestClosedMarketsLeaveNoGoroutinesAndStayReadable(t *testing.T) {
	inBazaar(t, "many", singleShot, func(w *world) {
		const description = `{"name": "m%d", "mechanism": "k-double", "slots": 4, "start": "2031-03-03T10:00:00Z"}`
		synctest.Wait()
		for i := range 100 {
			w.send("alice", "POST", "/v1/markets", fmt.Sprintf(description, i))
			w.send("alice", "POST", fmt.Sprintf("/v1/markets/m%d/orders", i), `{"side": "bid", "units": 1, "to": 1, "price": 1}`)
			w.send("alice", "DELETE", fmt.Sprint("/v1/markets/m", i), "")
		}
		for range 2 {
			synctest.Wait()
			stacks := make([]byte, 4<<20)
			stacks = stacks[:runtime.Stack(stacks, true)]
			if kept := strings.Count(string(stacks), ").keep("); kept != 1 {
				w.t.Errorf("%d markets have a goroutine, and one is open", kept)
			}
			all := decoded[api.Page[market.Status]](w, w.expect(200, "alice", "GET", "/v1/markets", "")).Items
			if len(all) != 101 || all[0].Closed || !all[100].Closed {
				w.t.Errorf("%d markets are listed", len(all))
			}
			w.expect(409, "alice", "POST", "/v1/markets", fmt.Sprintf(description, 7))
			w.expect(409, "alice", "POST", "/v1/markets/m7/orders", `{"side": "bid", "units": 1, "to": 1, "price": 1}`)
			w.stands("alice 100.00+0.00")
			w.play("> start\n")
		}
	})
}
