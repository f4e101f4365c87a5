package system

import (
	"bytes"
	"net/http"
	"testing"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/conformance/bench"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/workflow/importer"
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

// Each request opens a negotiation whose offer fits later, smaller or elsewhere.
func BenchmarkCounterOffers(b *testing.B) {
	s := serve(b, "sites: [{name: full, nodes: 130}, {name: other, nodes: 130}]")
	s.status("book", "--site=full", "--cores=100", "--for=1d")
	offers, err := bench.RandomOffers(importer.Options{Sites: []string{"full"}, Window: agreement.Window{NotBefore: xsd.At(time.Now().Add(6 * time.Hour))}})
	if err == nil {
		_, err = bench.Service{URL: s.url, Token: s.token}.Flood(b.Context(), offers, 10_000)
	}
	if err != nil {
		b.Fatal(err)
	}
	path := "/v1/negotiations?site=full&cores=128&for=1h&by=" + time.Now().Add(12*time.Hour).UTC().Format(time.RFC3339)
	for b.Loop() {
		if _, body := s.call("POST", path, "", "Accept:application/json"); bytes.Count(body, []byte(`"concession"`)) != 3 {
			b.Fatalf("got %s", body)
		}
	}
}
