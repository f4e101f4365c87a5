package gridengine_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/gridengine"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/slottable"
)

func hour(cell *testenv.GridEngine, key string, start int64) adapters.Reservation {
	return adapters.Reservation{Key: adapters.KeyPrefix + key, Claim: adapters.Claim{Span: slottable.Span{Start: start, End: start + 3600}, Hosts: []string{cell.Host}}}
}

func submit(cell *testenv.GridEngine, options string) {
	cell.Run("qsub", strings.Fields(options+" -o /dev/null -e /dev/null -b y sleep 200")...)
}

func TestRealCell(t *testing.T) {
	cell := testenv.StartGridEngine(t)
	t.Setenv("TZ", "America/Los_Angeles")
	site, err := gridengine.New(gridengine.Config{Bin: cell.Bin, Queue: "main", PE: "smp"})
	if err != nil {
		t.Fatal(err)
	}
	user, now := adapters.User{Name: cell.User, Account: "fusion"}, time.Now().Unix()

	t.Run("contract", func(t *testing.T) {
		sitetest.Test(t, site, user)
		if len(cell.Reservations()) > 0 {
			t.Errorf("it left %v", cell.Reservations())
		}
	})

	t.Run("an unknown user is denied", func(t *testing.T) {
		if _, err := site.Reserve(t.Context(), hour(cell, "who", now+86400), adapters.User{Name: "nobody-here"}); !errors.Is(err, adapters.ErrDenied) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a silent tool does not mean that a reservation is gone", func(t *testing.T) { testSilence(t, cell) })

	t.Run("one that has begun holds its jobs, until it is released", func(t *testing.T) { testBegun(t, cell, site, user) })

	t.Run("other people's jobs and reservations are surveyed", func(t *testing.T) {
		taken := hour(cell, "taken", now+86400)
		cell.Take(cell.Host, time.Unix(taken.Start, 0), time.Unix(taken.End, 0))
		submit(cell, "-pe smp 3 -l h_rt=0:5:0")
		testenv.Eventually(t, "a job runs", func() bool { return cell.Run("qstat", "-s", "r") != "" })
		submit(cell, "-pe smp 4 -l h_rt=420")
		s, err := site.Survey(t.Context())
		if err != nil || len(s.Running) != 1 || len(s.Queued) != 1 || len(s.Reservations) != 1 {
			t.Fatalf("got %+v, %v", s, err)
		}
		if j := s.Running[0]; j.Cores != 3 || j.Seconds > 300 || j.Seconds < 200 || s.Queued[0].Seconds != 420 ||
			s.Reservations[0].Key != "" || !s.Reservations[0].Equal(taken.Claim) || s.Nodes[0].Memory < 1<<28 {
			t.Errorf("got %+v", s)
		}
		for _, want := range []adapters.Reservation{taken, hour(cell, "over", now+120)} {
			if _, err := site.Reserve(t.Context(), want, user); !errors.Is(err, adapters.ErrBusy) || !slices.Equal(cell.Reservations(), []string{"admin"}) {
				t.Errorf("%s: got %v, leaving %v", want.Key, err, cell.Reservations())
			}
		}
	})

	t.Run("a disabled host is down", func(t *testing.T) {
		cell.Run("qmod", "-d", "main")
		if s, err := site.Survey(t.Context()); err != nil || !s.Nodes[0].Down {
			t.Errorf("got %+v, %v", s, err)
		}
	})
}

func testSilence(t *testing.T, cell *testenv.GridEngine) {
	for how, script := range testenv.Silences {
		silent, err := gridengine.New(gridengine.Config{Bin: testenv.Replacing(t, cell.Bin, "qrstat", script), Queue: "main", PE: "smp"})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := silent.Survey(t.Context()); err == nil || silent.Release(t.Context(), "parley-any") == nil {
			t.Errorf("a qrstat that %s was believed", how)
		}
	}
}

func testBegun(t *testing.T, cell *testenv.GridEngine, site adapters.Scheduler, user adapters.User) {
	now := time.Now().Unix()
	want := hour(cell, "jobs", now-5)
	held, err := site.Reserve(t.Context(), want, user)
	if err != nil || held.End != want.End {
		t.Fatalf("got %+v, %v", held, err)
	}
	want.End -= 60
	if kept, err := site.Amend(t.Context(), want); err != nil || !kept.Equal(held.Claim) {
		t.Errorf("shortening it gave %+v, %v", kept, err)
	}
	submit(cell, "-ar "+held.Name+" -v ODD=\xff<&\x01")
	if s, err := site.Survey(t.Context()); err != nil || len(s.Running) != 1 || s.Running[0].Reservation != want.Key {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := site.Amend(t.Context(), hour(cell, "jobs", now+86400)); !errors.Is(err, adapters.ErrDenied) {
		t.Errorf("moving it from under its job gave %v", err)
	}
	if err := site.Release(t.Context(), want.Key); err != nil || cell.Run("qstat", "-u", "*") != "" {
		t.Errorf("Release = %v, leaving %s", err, cell.Run("qstat", "-u", "*"))
	}
}

func TestAReservationMayGoWhileItsReleaseReadsIt(t *testing.T) {
	bin := t.TempDir()
	// The list has the reservation once. It is gone before qrstat can show its details.
	qrstat := testenv.Write(t, bin, "qrstat", `#!/bin/sh
case "$*" in *-ar*) touch "$0.gone"; echo "error: failed to read the reservation" >&2; exit 1;; esac
[ -e "$0.gone" ] && echo "<qrstat/>" || echo "<qrstat><ar_summary><id>7</id><name>parley-going</name></ar_summary></qrstat>"
`)
	if err := os.Chmod(qrstat, 0o700); err != nil {
		t.Fatal(err)
	}
	site, err := gridengine.New(gridengine.Config{Bin: bin})
	if err != nil {
		t.Fatal(err)
	}
	if err := site.Release(t.Context(), "parley-going"); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(qrstat + ".gone"); err != nil {
		t.Errorf("the details were never read: %v", err)
	}
}
