package system

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/market"
	"parley.example/parley/market/ledger"
	"parley.example/parley/registry"
)

func TestMarketIsFoundOnAnotherParley(t *testing.T) {
	t.Parallel()
	far := serve(t, "")
	output[market.Status](far, "market", "open", testenv.Write(t, far.dir, "spot.json", `{"name": "spot", "mechanism": "combinatorial", "slots": 8}`))
	token := testenv.Write(t, far.dir, "token", far.as("near").token)
	near := serve(t, fmt.Sprintf(`allowed_addresses: [%[1]q]
registry: {peers: [{url: %[1]q, token_file: %[2]q}]}
sites: [{name: farm, nodes: 8, clients: [bob]}]
`, far.url, token))
	address := far.url + "/v1/markets/spot"
	if found := output[registry.Answer](near, "registry", "find", "markets", "--peers").Items; len(found) != 1 || found[0].URL != address {
		t.Errorf("found %+v", found)
	}

	output[ledger.Account](near, "account", "open", "admin")
	output[ledger.Entry](near, "account", "deposit", "admin", "100")
	booked := near.status("book", testenv.Write(t, near.dir, "wide.json", `{"budget": "30.00", "tasks": [{"name": "wide", "cores": 8, "seconds": 10}]}`))
	testenv.Eventually(t, "the buying agent has given up", func() bool { return near.status("show", booked.ID).State == api.Rejected })
	if out, _ := near.run("show", booked.ID); !strings.Contains(out, address) {
		t.Errorf("it does not name the market:\n%s", out)
	}

	far.kill()
	if answer := output[registry.Answer](near, "registry", "find", "providers", "--peers"); len(answer.Items) != 1 || len(answer.Unanswered) != 1 {
		t.Errorf("without the peer: %+v", answer)
	}
	unlisted := testenv.Write(t, near.dir, "unlisted.yaml", fmt.Sprintf("data: other\nregistry: {peers: [{url: %q, token_file: t}]}", far.url))
	if out, status := near.run("serve", "--config", unlisted); status == 0 || !strings.Contains(out, "allowed_addresses") {
		t.Errorf("a peer that is not allowed: %s", out)
	}
}

func TestSPARQLProtocol(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	const path, query = "/v1/registry/sparql", `SELECT ?n { ?a reg:name ?n FILTER(1 + 1 = 2 && true) }`
	form := url.Values{"query": {query}}.Encode()
	for _, c := range [][4]string{
		{"GET", path + "?" + form, "", "text/plain"}, {"POST", path, form, "application/x-www-form-urlencoded"},
		{"POST", path, query, "application/sparql-query"}, {"POST", path, query, "application/x-www-form-urlencoded"},
	} {
		if _, body := s.call(c[0], c[1], c[2], "Content-Type:"+c[3]); string(body) != `{"head":{"vars":["n"]},"results":{"bindings":[{"n":{"type":"literal","value":"local"}}]}}` {
			t.Errorf("%v: %s", c, body)
		}
	}
	if status, _ := s.as("alice").call("PUT", "/v1/registry/graphs/g", "<a> <b> <c> ."); status != http.StatusForbidden {
		t.Errorf("a client's upload gives %d", status)
	}
}

// 1,000 providers post 100,000 offers, nearly all unlike, of which a tenth are
// compound. Queries then go over HTTP, one at a time. Memory is the service's peak resident set.
func BenchmarkRegistry(b *testing.B) {
	s, now := serve(b, ""), time.Now().UTC().Truncate(time.Minute)
	call := func(s *service, path, body string) []byte {
		status, answer := s.call("POST", "/v1/registry/"+path, body)
		if status/100 != 2 {
			b.Errorf("%d %s", status, answer)
		}
		return answer
	}
	market := func(r *rand.Rand) string {
		return fmt.Sprintf(`{"location": "city %d", "mechanism": %q, "pricing": "IC", "withdrawal": true}`, r.IntN(20), []string{"k-double", "combinatorial"}[r.IntN(2)])
	}
	window := func(r *rand.Rand) string {
		from := now.Add(time.Duration(r.IntN(10_000)) * time.Minute)
		return fmt.Sprintf(`"from": %q, "to": %q`, from.Format(time.RFC3339), from.Add(48*time.Hour).Format(time.RFC3339))
	}
	lot := func(r *rand.Rand) string {
		return fmt.Sprintf(`"resource": {"nodes": %d, "cpus": %d, "ghz": %d.%d, "memory_mb": %d, "disks": %d, "disk_gb": %d}, "quantity": %d, %s, "slot_seconds": 1800, "price": "%d.%02d"`,
			1+r.IntN(32), 1+r.IntN(64), 1+r.IntN(3), r.IntN(10), 1024<<r.IntN(8), 1+r.IntN(4), 1+r.IntN(2000), 1+r.IntN(9), window(r), r.IntN(20), r.IntN(100))
	}
	var group sync.WaitGroup
	for worker := range 50 {
		group.Go(func() {
			r := rand.New(rand.NewPCG(9, uint64(worker)))
			for n := range 20 {
				provider := s.as(fmt.Sprint("p", worker, "-", n))
				call(provider, "agents", fmt.Sprintf(`{"roles": ["provider"], "preferences": {"default": %.3f}}`, r.Float64()))
				for i := range 100 {
					order := lot(r)
					if i%10 == 0 {
						order = fmt.Sprintf(`"xor": [{%s}, {%s}]`, order, lot(r))
					}
					call(provider, "advertisements", fmt.Sprintf(`{"kind": "offer", "url": "https://market.example/%d", "market": %s, %s}`, r.Uint32(), market(r), order))
				}
			}
		})
	}
	group.Wait()
	r := rand.New(rand.NewPCG(9, 99))
	for _, c := range []struct {
		name, path string
		body       func() string
	}{
		{"narrow", "queries", func() string {
			return fmt.Sprintf(`{"find": "markets", "market": %s, "request": {"resource": {"nodes": {"min": 3, "max": 16}, "ghz": 2}, %s, "slots": 4, "price": 30}}`, market(r), window(r))
		}},
		{"broad", "queries", func() string {
			return fmt.Sprintf(`{"find": "markets", "request": {"resource": {"nodes": 1, "cpus": %d}}}`, 1+r.IntN(8))
		}},
		{"providers", "queries", func() string {
			return fmt.Sprintf(`{"find": "providers", "request": {"resource": {"nodes": %d}, %s}}`, 1+r.IntN(32), window(r))
		}},
		{"sparql", "sparql", func() string {
			return fmt.Sprintf(`SELECT ?o { ?o reg:resource [ reg:cpus %d ; reg:ghz ?g ] ; reg:price ?p FILTER(?g >= 2) } ORDER BY ?p LIMIT 10`, 1+r.IntN(64))
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var took []time.Duration
			for b.Loop() {
				start := time.Now()
				answer := call(s, c.path, c.body())
				took = append(took, time.Since(start))
				if len(answer) < 500 {
					b.Fatalf("the answer is %s", answer)
				}
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(s.peakMB(), "peak-MB")
		})
	}
}

// peakMB is zero where there is no /proc.
func (s *service) peakMB() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Process.Pid))
	if found := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); found != nil {
		kibibytes, _ := strconv.ParseFloat(string(found[1]), 64)
		return kibibytes * 1024 / 1e6
	}
	return 0
}
