package system

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/peer"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// asPeer returns the settings of a site that books at one of the service's.
func (s *service) asPeer(name, site string) string {
	return fmt.Sprintf("{name: %s, adapter: parley, parley: {url: %q, token_file: %s, site: %s}}", name, s.url, filepath.Join(s.dir, "data", "admin.token"), site)
}

// reconfigure replaces the configuration, and returns what reloading it says.
func (s *service) reconfigure(config string) (string, int) {
	s.t.Helper()
	testenv.Write(s.t, s.dir, "parley.yaml", fmt.Sprintf("listen: %s\ndata: data\n%s", strings.TrimPrefix(s.url, "http://"), config))
	return s.run("site", "reload")
}

func (s *service) expectOutput(exit int, want string, args ...string) {
	s.t.Helper()
	if out, got := s.run(args...); got != exit || !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
		s.t.Errorf("parley %v: exit %d, want %d and %q:\n%s", args, got, exit, want, out)
	}
}

func TestAnotherParleyKeepsTheContract(t *testing.T) {
	t.Parallel()
	far := serve(t, "sites: [{name: far, nodes: 4, cores_per_node: 2, resources: {gpus: 2}}]")
	site, err := peer.New(peer.Config{URL: far.url, TokenFile: filepath.Join(far.dir, "data", "admin.token"), Site: "far"})
	if err != nil {
		t.Fatal(err)
	}
	sitetest.Test(t, site, adapters.User{})
}

func TestBookingAtAnotherParley(t *testing.T) {
	t.Parallel()
	far := serve(t, "sites: [{name: far, nodes: 4, cores_per_node: 2}]")
	near := serve(t, "sites: ["+far.asPeer("partner", "far")+"]")
	theirs := far.status("book", "--nodes=3", "--for=1h")

	now, later := near.status("book", "--nodes=1", "--for=10m"), near.status("book", "--nodes=2", "--for=10m")
	expect(t, "the start of what must wait", later.Start, theirs.End)
	extended := near.status("extend", now.ID, "5m")
	there := far.status("show", now.Tasks[0].Reservation)
	expect(t, "the end at the peer", there.End, extended.End)
	expect(t, "the cores at the peer", there.Tasks[0].Resources[api.Cores], 2)
	near.status("cancel", now.ID)
	expect(t, "the state at the peer", far.status("show", there.ID).State, api.Terminated)

	if out, exit := far.reconfigure("sites: [" + near.asPeer("far", "partner") + "]"); exit != 0 {
		t.Fatal(out)
	}
	testenv.Eventually(t, "the loop is found", func() bool {
		out, _ := near.run("sites")
		return strings.Contains(out, "loop of peers")
	})
}

func TestSitesChangeWithoutARestart(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: a, nodes: 1}]")
	booked := s.status("book", "--for=1h")
	out, exit := s.reconfigure("sites: [{name: a, nodes: 1, policy: {max_durration: 1h}}]")
	if exit == 0 || !strings.Contains(out, "max_durration") {
		t.Errorf("a misspelt key gave %d: %s", exit, out)
	}

	var busy sync.WaitGroup
	busy.Go(func() {
		for range 100 {
			if status, body := s.call("POST", "/v1/agreements?site=a&for=1m", ""); status != http.StatusCreated {
				t.Errorf("a booking during the reload gave %d: %s", status, body)
			}
		}
	})
	s.reconfigure("sites: [{name: a, nodes: 1, policy: {max_duration: 2h}}, {name: b, nodes: 8}]")
	busy.Wait()
	expect(t, "the new site", s.status("book", "--cores=8", "--for=1h").Tasks[0].Site, "b")
	expect(t, "the old booking", s.status("show", booked.ID).State, api.Observed)
	s.expectOutput(2, "(max_duration)", "book", "--site=a", "--for=3h")
}

func TestAdministeringSlurm(t *testing.T) {
	t.Parallel()
	g := startRunningGrid(t, "a")
	cluster := g.clusters["a"]
	g.expectOutput(0, "ok version Slurm", "site", "check", "a")
	g.expectOutput(0, "ok the survey shows capacity", "site", "selftest", "a")
	expect(t, "reservations after the self-test", g.held(), 0)

	booked := g.status("book", "--site=a", "--for=1h")
	g.expectOutput(0, booked.Tasks[0].Reservation+" held", "site", "audit", "a")
	g.expectOutput(0, "admin 0.00", "site", "report", "a")
	g.expectOutput(0, "paused", "site", "pause", "a")
	g.expectOutput(1, "paused by its admin", "book", "--site=a", "--for=1h")

	for _, name := range []string{"parley-stray", "theirs"} {
		cluster.Run("scontrol", "create", "reservation", "ReservationName="+name, "Users=root", "NodeCnt=1", "StartTime=now", "Duration=10")
	}
	g.expectOutput(1, "parley-stray unknown", "site", "gc", "a")
	expect(t, "reservations with no confirmation", g.held(), 3)
	g.expectOutput(0, "parley-stray deleted", "site", "gc", "a", "--yes")
	expect(t, "reservations after gc", g.held(), 2)
}
