package system

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"parley.example/parley/internal/testenv"
)

func montage(b *testing.B) string {
	b.Helper()
	return string(testenv.Read(b, testenv.Shared(b, "workloads/wfformat/1.5/montage-chameleon-dss-15d-001.json.gz")))
}

// timeBooking returns how long one booking takes, with its answer in XML.
func (s *service) timeBooking(offer string) time.Duration {
	began := time.Now()
	if status, body := s.call("POST", "/v1/agreements", offer); status != http.StatusCreated {
		s.t.Errorf("got %d\n%.400s", status, body)
	}
	return time.Since(began)
}

func BenchmarkMontage(b *testing.B) {
	offer, s := montage(b), serve(b, threeSites)
	for b.Loop() {
		s.timeBooking(offer)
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

// flood has 32 clients book n one-task offers, and returns their sorted latencies.
func (s *service) flood(offers []string, n int) []time.Duration {
	latencies := make([]time.Duration, n)
	var next atomic.Int64
	var group sync.WaitGroup
	for range 32 {
		group.Go(func() {
			for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
				latencies[i] = s.timeBooking(offers[rand.IntN(len(offers))])
			}
		})
	}
	group.Wait()
	slices.Sort(latencies)
	return latencies
}

func (s *service) peakMegabytes() float64 {
	status := testenv.Read(s.t, fmt.Sprintf("/proc/%d/status", s.process.Process.Pid))
	kilobytes, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return kilobytes * 1024 / 1e6
}

// Each offer is in XML and asks for the earliest slot on one full site. Montage
// is booked on the same site in the midst of them.
func BenchmarkAgreements(b *testing.B) {
	const measured = 20_000
	for _, booked := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(booked, " booked"), func(b *testing.B) {
			workflow, s := montage(b), serve(b, "sites: [{name: full, nodes: 128}]")
			offers := s.randomOffers()
			s.flood(offers, booked)
			for b.Loop() {
				inTheMidst := make(chan time.Duration)
				time.AfterFunc(time.Second, func() { inTheMidst <- s.timeBooking(workflow) })
				began := time.Now()
				latencies := s.flood(offers, measured)
				b.ReportMetric(measured/time.Since(began).Seconds(), "agreements/s")
				b.ReportMetric(latencies[measured*99/100].Seconds()*1000, "p99-ms")
				b.ReportMetric((<-inTheMidst).Seconds(), "montage-s")
			}
			b.ReportMetric(s.peakMegabytes(), "peak-MB")
		})
	}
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
