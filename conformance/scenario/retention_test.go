package scenario

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// lasting is the tables that retention leaves: money, the sites' and markets' own, and messages that are still owed.
var lasting = strings.Fields(`meta counters tokens templates webhooks outbox checkpoints pauses reservations history leases lease-pools applications standby-experience
	ledger ledger-lines ledger-summaries ledger-keys markets market-states market-history market-bygones
	registry-agents registry-advertisements registry-graphs`)

// forgetAll ends every agreement, and sees that retention leaves nothing of any and breaks no invariant.
func (w *world) forgetAll() {
	w.t.Helper()
	w.kill()
	w.retention.Agreements = 10 * time.Minute
	w.start()
	source, _ := w.life.Store.(store.Source)
	ledger := must(source.Scan("ledger", store.Range{}))(w.t)
	for range 24 {
		_ = negotiation.EachRecord(source, func(r *negotiation.Record) error {
			w.send("admin", "DELETE", "/v1/agreements/"+r.ID, "")
			return nil
		})
		time.Sleep(15 * time.Minute)
		if err := w.audit(); err != nil {
			w.t.Fatalf("under retention: %v", err)
		}
		if len(w.leftovers(source)) == 0 {
			break
		}
	}
	if left := w.leftovers(source); len(left) > 0 {
		w.t.Errorf("retention leaves %v: have the provider's Forget remove them or, if they are no agreement's, add the table to lasting", left)
	}
	if kept := must(source.Scan("ledger", store.Range{}))(w.t); len(kept) < len(ledger) {
		w.t.Errorf("the ledger had %d entries, and has %d", len(ledger), len(kept))
	}
}

func (w *world) leftovers(source store.Source) (left []string) {
	for _, table := range must(source.Tables())(w.t) {
		if found := must(source.Scan(table, store.Range{Limit: 1}))(w.t); len(found) > 0 && !slices.Contains(lasting, table) {
			left = append(left, table+": "+found[0].Key)
		}
	}
	return left
}

func TestTheSidesOfATradeAreForgottenAtDifferentTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newBazaar(t, `"mechanism": "k-double"`, func(w *world) { w.retention.Agreements = 10 * time.Minute })
		ask, early := w.order("bob", hundredCores), w.order("alice", `{"side": "bid", "units": 1, "to": 1, "price": "0.30"}`)
		w.order("alice", `{"side": "bid", "units": 1, "from": 3, "to": 4, "price": "0.30"}`)
		w.play("> until @11:05\n")
		w.expect(200, "alice", "GET", "/v1/agreements/"+early, "")
		w.play("> until @11:15\n> start\n")
		w.expect(404, "alice", "GET", "/v1/agreements/"+early, "")
		w.stands("alice 99.60+0.00, bob 0.40+0.00, Observed", ask)
		w.forgetAll()
	})
}
