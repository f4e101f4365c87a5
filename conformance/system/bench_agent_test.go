package system

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/adapters/slurm"
	"parley.example/parley/internal/app"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/store"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/slottable"
)

var (
	quiet     = slog.New(slog.DiscardHandler)
	onlyAdmin = map[string]adapters.User{"admin": {Name: "somebody"}}
)

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// embedAgent runs an agent in this process, until the benchmark ends.
func embedAgent(b *testing.B, s *service, site string, scheduler adapters.Scheduler) {
	web, err := agent.NewWeb(s.url, site, s.agentToken(site), nil)
	must(b, err)
	a, err := agent.Open(agent.Config{Scheduler: scheduler, Users: onlyAdmin, State: b.TempDir(), Now: time.Now, Log: quiet})
	must(b, err)
	ended := make(chan error)
	go func() { ended <- errors.Join(a.Run(b.Context(), web), a.Close()) }()
	b.Cleanup(func() { must(b, <-ended) })
}

// serveAgents starts the service with n sites, s0 and so on, that are behind agents.
func serveAgents(b *testing.B, n int, delay time.Duration) *service {
	config := []string{"sites:"}
	for i := range n {
		config = append(config, fmt.Sprintf("  - {name: s%d, adapter: agent}", i))
	}
	s := serve(b, strings.Join(config, "\n"))
	for i := range n {
		embedAgent(b, s, fmt.Sprint("s", i), slowSite{sitetest.NewFake(64, 8), delay})
	}
	testenv.Eventually(b, "all sites are healthy", func() bool { return len(s.healthySites()) == n })
	return s
}

// slowSite is a scheduler whose own time for a booking is known.
type slowSite struct {
	adapters.Scheduler
	delay time.Duration
}

func (s slowSite) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	time.Sleep(s.delay)
	return s.Scheduler.Reserve(ctx, want, user)
}

// bookAcross books a node at each of the first n sites at once, and reports the median time.
func bookAcross(b *testing.B, s *service, n int) {
	var tasks, names []string
	for i := range n {
		tasks = append(tasks, fmt.Sprintf(`{"name": "t%d", "sites": ["s%[1]d"], "nodes": 1, "seconds": 600}`, i))
		names = append(names, fmt.Sprintf(`"t%d"`, i))
	}
	offer := `{"not_before": "2200-01-01T00:00:00Z", "tasks": [` + strings.Join(tasks, ",") + `]`
	if n > 1 {
		offer += `, "together": [[` + strings.Join(names, ",") + `]]`
	}
	reportMedian(b, func() {
		if status, body := s.call("POST", "/v1/agreements", offer+"}"); status != http.StatusCreated {
			b.Fatalf("got %d\n%.800s", status, body)
		}
	})
}

func reportMedian(b *testing.B, act func()) {
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		act()
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
}

// The scheduler is in memory and takes no time, so all of this is Parley's, with its syncs.
func BenchmarkAddedTime(b *testing.B) {
	b.Run("direct", func(b *testing.B) {
		records, err := store.OpenBolt(filepath.Join(b.TempDir(), "parley.db"))
		must(b, err)
		defer records.Close()
		site := sites.Spec{Name: "s0", Adapter: sitetest.NewFake(64, 8), Speed: 1, Users: onlyAdmin}
		in, err := app.Start(b.Context(), app.Parts{
			Store: records, Sites: []sites.Spec{site}, Bandwidth: func(_, _ string) float64 { return 1e8 },
			Reconcile: time.Minute, Grace: time.Minute, Now: time.Now, Log: quiet,
		})
		must(b, err)
		defer in.Stop()
		front := httptest.NewServer(in)
		defer front.Close()
		s := &service{t: b, url: front.URL, token: identity.NewToken()}
		must(b, in.Tokens.Add(s.token, identity.Grant{Subject: "admin", Role: identity.Admin}))
		bookAcross(b, s, 1)
	})
	b.Run("agent", func(b *testing.B) { bookAcross(b, serveAgents(b, 1, 0), 1) })
}

// Beyond the create, the adapter reads the reservation back, and the service surveys the cluster.
func BenchmarkBookingAtSlurm(b *testing.B) {
	b.Run("scontrol", func(b *testing.B) {
		cluster, hours := testenv.StartSlurm(b, "a", 4), 0
		reportMedian(b, func() {
			hours++
			cluster.Run("scontrol", "create", "reservation", "Users="+cluster.User, "Nodes=n1", "Duration=10", fmt.Sprintf("StartTime=now+%dhours", hours))
		})
	})
	b.Run("adapter", func(b *testing.B) {
		cluster, start := testenv.StartSlurm(b, "a", 4), time.Now().Unix()
		site, err := slurm.New(slurm.Config{Conf: cluster.Conf})
		must(b, err)
		reportMedian(b, func() {
			start += 3600
			claim := adapters.Claim{Span: slottable.Span{Start: start, End: start + 600}, Hosts: []string{"n1"}}
			_, err := site.Reserve(b.Context(), adapters.Reservation{Key: fmt.Sprint(adapters.KeyPrefix, start), Claim: claim}, adapters.User{Name: cluster.User})
			must(b, err)
		})
	})
	b.Run("direct", func(b *testing.B) {
		bookAcross(b, serve(b, "sites: [{name: s0, "+slurmKeys(testenv.StartSlurm(b, "a", 4))+"}]"), 1)
	})
	b.Run("agent", func(b *testing.B) {
		cluster, s := testenv.StartSlurm(b, "a", 4), serve(b, "sites: [{name: s0, adapter: agent}]")
		s.startAgent("s0", slurmKeys(cluster))
		bookAcross(b, s, 1)
	})
}

func BenchmarkSlowSites(b *testing.B) {
	for _, n := range []int{1, 8} {
		b.Run(fmt.Sprint(n), func(b *testing.B) { bookAcross(b, serveAgents(b, n, 200*time.Millisecond), n) })
	}
}

// It reports the most memory that the service has had, with bookings under way.
func BenchmarkTwoHundredAgents(b *testing.B) {
	s := serveAgents(b, 200, 0)
	bookAcross(b, s, 8)
	_, peak, _ := strings.Cut(string(testenv.Read(b, fmt.Sprintf("/proc/%d/status", s.process.Process.Pid))), "VmHWM:")
	var kibibytes float64
	_, err := fmt.Sscan(peak, &kibibytes)
	must(b, err)
	b.ReportMetric(kibibytes*1024/1e6, "peak-MB")
}
