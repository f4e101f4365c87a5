package slurm_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/adapters/slurm"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/slottable"
)

func reservation(key string, start, end int64, hosts ...string) adapters.Reservation {
	return adapters.Reservation{Key: adapters.KeyPrefix + key, Claim: adapters.Claim{Span: slottable.Span{Start: start, End: end}, Hosts: hosts}}
}

// wrapped returns a folder of Slurm's tools in which a script runs before and
// after each "scontrol create".
func wrapped(t *testing.T, before, after string) string {
	t.Helper()
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\n[ $1 = create ] || exec %s \"$@\"\n%s\n%[1]s \"$@\"\n%[3]s\n", testenv.Program(t, "scontrol"), before, after)
	if err := errors.Join(os.Chmod(testenv.Write(t, dir, "scontrol", script), 0o700), os.Symlink(testenv.Program(t, "sinfo"), filepath.Join(dir, "sinfo"))); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestRealCluster(t *testing.T) {
	cluster := testenv.StartSlurm(t, "adapter", 4, "CPUS=2")
	user, tomorrow := adapters.User{Name: cluster.User}, time.Now().Unix()+86400
	open := func(t *testing.T, config slurm.Config) *slurm.Cluster {
		t.Helper()
		config.Conf = cluster.Conf
		site, err := slurm.New(config)
		if err != nil {
			t.Fatal(err)
		}
		return site
	}
	site := open(t, slurm.Config{})
	release := func(t *testing.T, r adapters.Reservation) {
		t.Helper()
		if err := site.Release(t.Context(), r.Key); err != nil || len(cluster.Reservations()) > 0 {
			t.Errorf("Release = %v, leaving %v", err, cluster.Reservations())
		}
	}

	t.Run("contract", func(t *testing.T) { sitetest.Test(t, site, user) })

	t.Run("a reservation takes the place of another", func(t *testing.T) { testReplacing(t, site, user) })

	t.Run("the night on which the site's clocks go back", func(t *testing.T) {
		t.Setenv("TZ", "America/Los_Angeles")
		start := time.Date(time.Now().Year()+1, time.November, 1, 8, 30, 0, 0, time.UTC)
		start = start.AddDate(0, 0, (7-int(start.Weekday()))%7)
		want := reservation("zone", start.Unix(), start.Unix()+45*60, "n1")
		if _, err := open(t, slurm.Config{}).Reserve(t.Context(), want, user); err != nil {
			t.Fatal(err)
		}
		if got := cluster.Reservations()[want.Key]; got["StartTime"] != fmt.Sprint(want.Start) || got["Duration"] != "00:45:00" {
			t.Errorf("Slurm holds %v", got)
		}
		release(t, want)
	})

	t.Run("a lost answer is found by name", func(t *testing.T) {
		want := reservation("lost", tomorrow, tomorrow+60, "n1", "n2")
		held, err := open(t, slurm.Config{Bin: wrapped(t, "", "exit 1")}).Reserve(t.Context(), want, user)
		if err != nil || !held.Covers(want.Claim) {
			t.Errorf("got %+v, %v", held, err)
		}
		release(t, want)
	})

	t.Run("a call that times out has no known outcome", func(t *testing.T) {
		slow := open(t, slurm.Config{Bin: wrapped(t, "exec sleep 9", ""), Timeout: time.Second})
		if _, err := slow.Reserve(t.Context(), reservation("slow", tomorrow, tomorrow+60, "n1"), user); !errors.Is(err, adapters.ErrOutcomeUnknown) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("an unknown user is denied", func(t *testing.T) {
		if _, err := site.Reserve(t.Context(), reservation("who", tomorrow, tomorrow+60, "n1"), adapters.User{Name: "nobody-here"}); !errors.Is(err, adapters.ErrDenied) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("jobs are surveyed, and leave with their reservation", func(t *testing.T) { release(t, checkJobs(t, cluster, site)) })

	t.Run("a node that is down is a short grant", func(t *testing.T) {
		cluster.Run("scontrol", "update", "NodeName=n1", "State=DOWN", "Reason=test")
		want := reservation("down", tomorrow, tomorrow+60, "n1", "n2")
		if held, err := site.Reserve(t.Context(), want, user); err != nil || held.Covers(want.Claim) {
			t.Errorf("got %+v, %v", held, err)
		}
		release(t, want)
	})
}

// checkJobs returns a reservation with a job in it.
func checkJobs(t *testing.T, cluster *testenv.Slurm, site *slurm.Cluster) adapters.Reservation {
	t.Helper()
	user := adapters.User{Name: cluster.User}
	now := time.Now().Unix()
	want := reservation("jobs", now, now+600, "n1")
	if _, err := site.Reserve(t.Context(), want, user); err != nil {
		t.Fatal(err)
	}
	for _, options := range []string{"--reservation=" + want.Key + " -t180", "-N3 --exclusive -t5", "-N3 -t7"} {
		cluster.Run("sbatch", append(strings.Fields(options), "--wrap", "sleep 300")...)
	}
	testenv.Eventually(t, "two jobs run", func() bool { return strings.Count(cluster.Run("squeue", "-h", "-o%T"), "RUNNING") == 2 })
	s, err := site.Survey(t.Context())
	if err != nil || len(s.Running) != 2 || s.Running[0].Reservation != want.Key || len(s.Running[1].Hosts) != 3 || len(s.Queued) != 1 || s.Queued[0].Seconds != 420 {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := site.Reserve(t.Context(), reservation("over", now+60, now+120, "n2"), user); !errors.Is(err, adapters.ErrBusy) {
		t.Errorf("booking over a running job gave %v", err)
	}
	next := reservation("next", want.End, want.End+600, "n1")
	if _, err := site.Reserve(t.Context(), next, user); errors.Join(err, site.Release(t.Context(), next.Key)) != nil {
		t.Errorf("a job that is too long for its reservation blocks the next: %v", err)
	}
	return want
}

func testReplacing(t *testing.T, site *slurm.Cluster, user adapters.User) {
	start := time.Now().Unix() + 2*86400
	old := reservation("old", start, start+3600, "n1", "n2")
	next := reservation("next", start, start+600, "n1")
	third := reservation("third", start, start+600, "n1")
	reserve := func(r adapters.Reservation, want error) {
		t.Helper()
		if held, err := site.Reserve(t.Context(), r, user); !errors.Is(err, want) || err == nil && !held.Covers(r.Claim) {
			t.Errorf("%s: got %+v, %v; want %v", r.Key, held, err, want)
		}
	}
	reserve(old, nil)
	reserve(next, adapters.ErrBusy)
	next.Replaces = []string{old.Key}
	reserve(next, nil)
	reserve(third, adapters.ErrBusy) // only the old one may be overlapped
	if err := errors.Join(site.Release(t.Context(), old.Key), site.Release(t.Context(), next.Key)); err != nil {
		t.Error(err)
	}
}
