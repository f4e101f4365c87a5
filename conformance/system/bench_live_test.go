package system

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// cpuSeconds returns how much processor time the service has had.
func (s *service) cpuSeconds() float64 {
	_, stat, _ := strings.Cut(string(testenv.Read(s.t, fmt.Sprintf("/proc/%d/stat", s.process.Process.Pid))), ") ")
	user, _ := strconv.ParseFloat(strings.Fields(stat)[11], 64)
	system, _ := strconv.ParseFloat(strings.Fields(stat)[12], 64)
	return (user + system) / 100
}

func BenchmarkIdleAgreements(b *testing.B) {
	const period = 30 * time.Second
	s := serve(b, "sites: [{name: full, nodes: 128}]")
	s.flood(s.randomOffers("--not-before=+1d"), 100_000)
	for b.Loop() {
		before := s.cpuSeconds()
		time.Sleep(period)
		b.ReportMetric(100*(s.cpuSeconds()-before)/period.Seconds(), "%-of-a-core")
	}
}

// Each cancellation leaves room that later flexible bookings are pulled into.
func BenchmarkBookingAmidCancellations(b *testing.B) {
	const cancellations, measured = 1000, 40_000
	s := serve(b, "sites: [{name: full, nodes: 128}]")
	offers := s.randomOffers("--flexible", "--not-before=+1d")
	book := func() (a api.Status) {
		_, body := s.call("POST", "/v1/agreements", offers[rand.IntN(len(offers))], "Accept:application/json")
		if err := json.Unmarshal(body, &a); err != nil {
			b.Fatal(err)
		}
		return a
	}
	for b.Loop() {
		var doomed, watched []api.Status
		for range cancellations {
			doomed, watched = append(doomed, book()), append(watched, book())
			s.flood(offers, 98)
		}
		rand.Shuffle(len(doomed), func(i, j int) { doomed[i], doomed[j] = doomed[j], doomed[i] })
		done := make(chan struct{})
		go func() {
			defer close(done)
			tick := time.NewTicker(time.Second / 100)
			defer tick.Stop()
			for _, a := range doomed {
				<-tick.C
				go func() {
					if status, _ := s.call("DELETE", "/v1/agreements/"+a.ID, ""); status != http.StatusOK && b.Context().Err() == nil {
						b.Errorf("a cancellation gave %d", status)
					}
				}()
			}
		}()
		began := time.Now()
		latencies := s.flood(offers, measured)
		b.ReportMetric(measured/time.Since(began).Seconds(), "agreements/s")
		b.ReportMetric(latencies[measured*99/100].Seconds()*1000, "p99-ms")
		<-done
		moved := 0
		for _, a := range watched {
			if s.status("show", a.ID).Start.Before(a.Start) {
				moved++
			}
		}
		b.ReportMetric(100*float64(moved)/cancellations, "%-moved")
	}
}
