package system

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"parley.example/parley/conformance/bench"
	"parley.example/parley/internal/testenv"
)

func BenchmarkMontage(b *testing.B) {
	offer := string(testenv.Read(b, testenv.Shared(b, "workloads/wfformat/1.5/montage-chameleon-dss-15d-001.json.gz")))
	s := serve(b, threeSites)
	for b.Loop() {
		if status, body := s.call("POST", "/v1/agreements", offer); status != http.StatusCreated {
			b.Fatalf("got %d\n%.400s", status, body)
		}
	}
}

// randomOffers returns one-task offers, in XML, for the site "full".
func (s *service) randomOffers(flags ...string) []string {
	offers := make([]string, 256)
	for i := range offers {
		offers[i], _ = s.run(append([]string{"convert", "--site=full", fmt.Sprint("--cores=", 1+rand.IntN(128)), fmt.Sprint("--for=", 600+rand.IntN(43200))}, flags...)...)
	}
	return offers
}

// flood has 32 clients book n of the offers, and returns their sorted latencies.
func (s *service) flood(offers []string, n int) []time.Duration {
	rate, err := bench.Service{URL: s.url, Token: s.token}.Flood(s.t.Context(), offers, n)
	if err != nil {
		s.t.Fatal(err)
	}
	return rate.Latencies
}

// Each request opens a negotiation whose offer fits later, smaller or elsewhere.
func BenchmarkCounterOffers(b *testing.B) {
	s := serve(b, "sites: [{name: full, nodes: 130}, {name: other, nodes: 130}]")
	s.status("book", "--site=full", "--cores=100", "--for=1d")
	s.flood(s.randomOffers("--not-before=+6h"), 10_000)
	path := "/v1/negotiations?site=full&cores=128&for=1h&by=" + time.Now().Add(12*time.Hour).UTC().Format(time.RFC3339)
	for b.Loop() {
		if _, body := s.call("POST", path, "", "Accept:application/json"); bytes.Count(body, []byte(`"concession"`)) != 3 {
			b.Fatalf("got %s", body)
		}
	}
}
