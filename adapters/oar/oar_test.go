package oar_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/oar"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/slottable"
)

func hour(key string, start int64, hosts ...string) adapters.Reservation {
	return adapters.Reservation{Key: adapters.KeyPrefix + key, Claim: adapters.Claim{Span: slottable.Span{Start: start, End: start + 3600}, Hosts: hosts}}
}

func start(t *testing.T) (*testenv.OAR, adapters.Scheduler, adapters.User) {
	t.Helper()
	t.Parallel()
	cluster := testenv.StartOAR(t)
	site, err := oar.New(oar.Config{Bin: cluster.Bin})
	if err != nil {
		t.Fatal(err)
	}
	return cluster, site, adapters.User{Name: cluster.User, Account: "fusion"}
}

func TestContract(t *testing.T) {
	cluster, site, user := start(t)
	sitetest.Test(t, site, user)
	if len(cluster.Reservations()) > 0 {
		t.Errorf("it left %v", cluster.Reservations())
	}
}

func TestBusyCluster(t *testing.T) {
	cluster, site, user := start(t)
	taken := hour("taken", time.Now().Unix()+86400, "n1")
	cluster.Take("n1", time.Unix(taken.Start, 0), time.Unix(taken.End, 0))
	if _, err := site.Reserve(t.Context(), hour("close", taken.End+60, "n1"), user); !errors.Is(err, adapters.ErrBusy) || !slices.Equal(cluster.Reservations(), []string{"admin"}) {
		t.Errorf("booking within the gap gave %v, leaving %v", err, cluster.Reservations())
	}
	if _, err := site.Reserve(t.Context(), hour("before", taken.Start-3600-61, "n1"), user); err != nil {
		t.Errorf("booking just before the gap gave %v", err)
	}

	begun := hour("begun", time.Now().Unix()-5, "n4")
	held, err := site.Reserve(t.Context(), begun, user)
	if err != nil || held.Start > time.Now().Unix() || held.End != begun.End || !slices.Equal(held.Hosts, begun.Hosts) {
		t.Fatalf("asked for %+v and got %+v, %v", begun, held, err)
	}
	for _, options := range []string{"-t inner=" + held.Name + " -l nodes=1,walltime=0:3:0", "-l nodes=2,walltime=0:5:0", "-l nodes=3,walltime=0:7:0"} {
		cluster.Run("oarsub", append(strings.Fields(options), "-O", "/dev/null", "-E", "/dev/null", "sleep 200")...)
	}
	var s *adapters.Survey
	testenv.Eventually(t, "two jobs are placed and one waits", func() bool {
		s, err = site.Survey(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return len(s.Running) == 2 && len(s.Queued) == 1
	})
	if s.Running[0].Reservation != begun.Key || len(s.Running[1].Hosts) != 2 || s.Queued[0].Nodes != 3 || s.Queued[0].Seconds != 420+61 ||
		s.Reservations[0].Key != "" || !s.Reservations[0].Equal(taken.Claim) {
		t.Errorf("got %+v", s)
	}
	if err := site.Release(t.Context(), begun.Key); err != nil || slices.Contains(cluster.Reservations(), begun.Key) {
		t.Errorf("Release = %v, leaving %v", err, cluster.Reservations())
	}
}

func TestASilentToolDoesNotMeanThatAReservationIsGone(t *testing.T) {
	cluster, site, user := start(t)
	want := hour("kept", time.Now().Unix()+86400, "n1")
	if _, err := site.Reserve(t.Context(), want, user); err != nil {
		t.Fatal(err)
	}
	scripts := maps.Clone(testenv.Silences)
	scripts["prints only its plan"] = `[ "$1" != --gantt ] || exec ` + cluster.Bin + `/oarstat "$@"`
	for how, script := range scripts {
		silent, err := oar.New(oar.Config{Bin: testenv.Replacing(t, cluster.Bin, "oarstat", script)})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := silent.Survey(t.Context()); err == nil || silent.Release(t.Context(), want.Key) == nil {
			t.Errorf("an oarstat that %s was believed", how)
		}
	}
}
