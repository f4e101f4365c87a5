package system

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/slottable"
)

// serveBusyCluster starts the service with a built-in site, local, and behind an agent a cluster
// in memory, big. Jobs fill that cluster for up to two days, 500 are queued, and 200 reservations lie further ahead.
func serveBusyCluster(b *testing.B, nodes, jobsPerNode int) (s *service, firstSurvey time.Duration) {
	const cores, day = 128, 24 * 60 * 60
	random := rand.New(rand.NewPCG(1, 2))
	now := time.Now().Unix()
	cluster := sitetest.NewFake(nodes, cores)
	cluster.Administer(func(state *adapters.Survey) {
		names := adapters.Names(state.Nodes)
		for i := range nodes * jobsPerNode {
			state.Running = append(state.Running, adapters.Job{Nodes: 1, Cores: int64(cores / jobsPerNode), Hosts: names[i%nodes:][:1], Seconds: 60 + random.Int64N(2*day)})
		}
		for range 500 {
			width := []int64{1, 1, 1, 2, 4, 8, 16, 64, 256}[random.IntN(9)]
			state.Queued = append(state.Queued, adapters.Job{Nodes: width, Cores: width * cores, Seconds: 1800 + random.Int64N(2*day)})
		}
		for i := range 200 {
			start := now + 2*day + random.Int64N(12*day)
			claim := adapters.Claim{Span: slottable.Span{Start: start, End: start + 36000}, Hosts: names[random.IntN(nodes-32):][:32]}
			state.Reservations = append(state.Reservations, adapters.Reservation{Name: fmt.Sprint("r", i), Claim: claim})
		}
	})
	s = serve(b, "sites: [{name: big, adapter: agent}, {name: local, nodes: 128}]")
	embedAgent(b, s, "big", cluster)
	began := time.Now()
	testenv.Eventually(b, "the cluster is healthy", func() bool { return len(s.healthySites()) == 2 })
	return s, time.Since(began)
}

func (s *service) expectStatus(want int, method, path, body string) {
	if status, answer := s.callWithin(time.Minute, method, path, body, "Accept:application/json"); status != want {
		s.t.Errorf("%s: got %d\n%.400s", path, status, answer)
	}
}

func BenchmarkTenThousandNodes(b *testing.B) {
	montage := string(testenv.Read(b, testenv.Shared(b, "workloads/wfformat/1.5/montage-chameleon-dss-15d-001.json.gz")))
	s, firstSurvey := serveBusyCluster(b, 10_000, 8)
	b.Run("Montage", func(b *testing.B) {
		reportMedian(b, func() { s.expectStatus(http.StatusOK, "POST", "/v1/quotes?site=big", montage) })
		b.ReportMetric(firstSurvey.Seconds()*1000, "first-survey-ms")
	})
	b.Run("slots", func(b *testing.B) {
		reportMedian(b, func() { s.expectStatus(http.StatusOK, "GET", "/v1/sites/big/slots", "") })
	})
}

// layers returns a request for 20 layers of tasks on 1 to 8 nodes. Each waits for one in the layer before.
func layers(tasks int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	width := tasks / 20
	all := make([]string, tasks)
	for i := range all {
		after := ""
		if i >= width {
			after = fmt.Sprintf(`, "after": ["t%d"]`, i-i%width-1-random.IntN(width))
		}
		all[i] = fmt.Sprintf(`{"name": "t%d", "nodes": %d, "runtime": %d%s}`, i, 1<<random.IntN(4), 600+random.IntN(3000), after)
	}
	return `{"tasks": [` + strings.Join(all, ",") + `]}`
}

// Two workflows of 5,000 tasks are booked at once, while another client books at another site every 20 ms.
func BenchmarkTwoLargeWorkflows(b *testing.B) {
	s, _ := serveBusyCluster(b, 1500, 1)
	light := s.as("light")
	requests := []string{layers(5000, 1), layers(5000, 2)}
	var waits []time.Duration
	for b.Loop() {
		var large sync.WaitGroup
		for _, request := range requests {
			large.Go(func() { s.expectStatus(http.StatusCreated, "POST", "/v1/agreements?site=big", request) })
		}
		booked := make(chan struct{})
		go func() {
			large.Wait()
			close(booked)
		}()
		for done := false; !done; {
			began := time.Now()
			light.expectStatus(http.StatusCreated, "POST", "/v1/agreements?site=local&for=1m", "")
			waits = append(waits, time.Since(began))
			select {
			case <-booked:
				done = true
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
	b.ReportMetric(slices.Max(waits).Seconds()*1000, "others-longest-ms")
}
