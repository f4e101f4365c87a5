package system

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/ledger"
)

func TestWorkflowRunsOnLeasedNodes(t *testing.T) {
	t.Parallel()
	s := serve(t, `sites:
  - {name: home, nodes: 1, execute: [admin]}
  - {name: farm, nodes: 8, owner: bob, clients: [bob], execute: [admin], sell: {market: spot, price: 90}}
`)
	output[ledger.Account](s, "account", "open", "admin")
	output[ledger.Entry](s, "account", "deposit", "admin", "100")
	start := time.Now().Add(6 * time.Second).UTC().Format(time.RFC3339)
	if out, status := s.run("market", "open", testenv.Write(t, s.dir, "spot.json", fmt.Sprintf(
		`{"name": "spot", "mechanism": "combinatorial", "slots": 3, "slot_seconds": 20, "lead_seconds": 1, "start": %q, "clearing": {"orders": 1}}`, start))); status != 0 {
		t.Fatal(out)
	}
	booked := s.status("book", testenv.Write(t, s.dir, "wide.json",
		`{"budget": "30.00", "tasks": [{"name": "wide", "cores": 8, "seconds": 10, "command": ["echo", "on leased nodes"]}]}`))
	var done api.Status
	testenv.Eventually(t, "the workflow has ended", func() bool {
		done = s.status("show", booked.ID)
		return done.State.Final()
	})
	if booked.State != api.Pending || done.State != api.Complete || !done.Tasks[0].Leased || done.Tasks[0].Phase != api.Succeeded {
		t.Fatalf("it was %s, and ended as %+v", booked.State, done)
	}
	if log, _ := s.run("logs", booked.ID, "wide"); !strings.Contains(log, "on leased nodes") {
		t.Errorf("its log is %q", log)
	}
	s.kill()
	s.start()
	// Eight cores for a slot ask 4.00.
	cost, accounts := *done.Cost, output[api.Page[ledger.Account]](s, "account", "list").Items
	if cost < 400 || cost > 500 || len(accounts) != 2 ||
		accounts[0] != (ledger.Account{Name: "admin", Balance: 10000 - cost}) || accounts[1] != (ledger.Account{Name: "bob", Balance: cost}) {
		t.Errorf("it cost %v, and the accounts are %+v", cost, accounts)
	}
	for command, want := range map[string]string{
		"account statement bob --csv": "settlement,admin," + cost.String(), "market info spot": "0.0444444 unit-hours", "market list": "3 of 20 s",
	} {
		if out, _ := s.run(strings.Fields(command)...); !strings.Contains(out, want) {
			t.Errorf("%s: got %s, want %s", command, out, want)
		}
	}
}

// 64 clients make transfers over HTTP, each with an idempotency key. The service
// is then killed, to show that they were durable.
func BenchmarkTransfers(b *testing.B) {
	const measured = 50_000
	s := serve(b, "")
	output[ledger.Account](s, "account", "open", "admin")
	output[ledger.Account](s, "account", "open", "bob")
	output[ledger.Entry](s, "account", "deposit", "admin", "1000000000")
	var sent atomic.Int64
	for b.Loop() {
		var group sync.WaitGroup
		began, before := time.Now(), sent.Load()
		for range 64 {
			group.Go(func() {
				for sent.Load() < before+measured {
					key := fmt.Sprintf("Idempotency-Key:%012d", sent.Add(1))
					if status, body := s.call("POST", "/v1/accounts/admin/transfers", `{"to": "bob", "amount": "0.01"}`, key); status != http.StatusCreated {
						b.Errorf("got %d %s", status, body)
					}
				}
			})
		}
		group.Wait()
		b.ReportMetric(float64(sent.Load()-before)/time.Since(began).Seconds(), "transfers/s")
	}
	s.kill()
	s.start()
	if got := output[ledger.Account](s, "account", "show", "bob").Balance; int64(got) != sent.Load() {
		b.Errorf("%d transfers left %v", sent.Load(), got)
	}
}
