package pbs_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/pbs"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/slottable"
)

func mock(t *testing.T) (site adapters.Scheduler, dir string) {
	t.Helper()
	dir = testenv.MockPBS(t)
	return pbs.New(pbs.Config{Bin: dir}), dir
}

func TestContract(t *testing.T) {
	site, _ := mock(t)
	sitetest.Test(t, site, adapters.User{Name: "alice"})
}

func TestLostAnswerAmendmentAndJobs(t *testing.T) {
	site, dir := mock(t)
	start := time.Now().Unix() + 86400
	want := adapters.Reservation{Key: "parley-lost", Claim: adapters.Claim{Span: slottable.Span{Start: start, End: start + 60}, Hosts: []string{"n1"}}}
	if _, err := site.Reserve(t.Context(), want, adapters.User{Name: "$(id)"}); !errors.Is(err, adapters.ErrDenied) {
		t.Errorf("a command for a name gave %v", err)
	}
	testenv.Write(t, dir, "mute", "")
	held, err := site.Reserve(t.Context(), want, adapters.User{Name: "alice"})
	if err != nil || !held.Equal(want.Claim) {
		t.Fatalf("got %+v, %v", held, err)
	}
	want.End += 60
	if longer, err := site.Amend(t.Context(), want); err != nil || longer.Name != held.Name || !longer.Equal(want.Claim) {
		t.Errorf("extending it gave %+v, %v", longer, err)
	}
	want.Hosts = []string{"n1", "n2"}
	if _, err := site.Amend(t.Context(), want); !errors.Is(err, adapters.ErrDenied) {
		t.Errorf("widening it gave %v", err)
	}
	const rest = "    ctime = Mon Feb  1 10:00:00 2027\n    Resource_List.walltime = 01:00:00\n\n"
	testenv.Write(t, dir, "jobs", "Job Id: 1.mock\n    job_state = R\n    exec_vnode = (n2:ncpus=2)+(n\n\t3:ncpus=2)\n    resources_used.walltime = 00:10:00\n"+rest+
		"Job Id: 2.mock\n    job_state = Q\n    queue = R1\n"+rest+"Job Id: 3.mock\n    job_state = Q\n"+rest+"Job Id: 4.mock\n    job_state = H\n"+rest)
	s, err := site.Survey(t.Context())
	if err != nil || len(s.Running) != 2 || len(s.Queued) != 1 || !slices.Equal(s.Running[0].Hosts, []string{"n2", "n3"}) ||
		s.Running[0].Seconds != 3000 || s.Running[1].Reservation != want.Key || s.Nodes[0].Memory != 4<<30 || !s.Nodes[3].Down {
		t.Errorf("got %+v, %v", s, err)
	}
	testenv.Write(t, dir, "jobs", "rubbish\n")
	if _, err := site.Survey(t.Context()); err == nil {
		t.Error("rubbish was read as no jobs")
	}
}

func minuteFrom(start int64) adapters.Reservation {
	return adapters.Reservation{Key: "parley-minute", Claim: adapters.Claim{Span: slottable.Span{Start: start, End: start + 60}, Hosts: []string{"n1"}}}
}

func TestAReservationForNowHasBegunWhenItIsGranted(t *testing.T) {
	t.Parallel()
	site, _ := mock(t)
	want := minuteFrom(time.Now().Unix())
	held, err := site.Reserve(t.Context(), want, adapters.User{Name: "alice"})
	if err != nil || held.Start > time.Now().Unix() || held.End != want.End {
		t.Errorf("got %+v, %v", held, err)
	}
}

func TestASilentToolDoesNotMeanThatAReservationIsGone(t *testing.T) {
	site, dir := mock(t)
	want := minuteFrom(time.Now().Unix() + 86400)
	if _, err := site.Reserve(t.Context(), want, adapters.User{Name: "alice"}); err != nil {
		t.Fatal(err)
	}
	for how, script := range testenv.Silences {
		silent := pbs.New(pbs.Config{Bin: testenv.Replacing(t, dir, "pbs_rstat", script)})
		if _, err := silent.Survey(t.Context()); err == nil || silent.Release(t.Context(), want.Key) == nil {
			t.Errorf("a pbs_rstat that %s was believed", how)
		}
	}
}

func TestRootIsToldOfAclRoots(t *testing.T) {
	_, dir := mock(t)
	site := pbs.New(pbs.Config{Bin: testenv.Replacing(t, dir, "pbs_rsub", "echo 'pbs_rsub: Bad effective UID for reservation' >&2; exit 1")})
	_, err := site.Reserve(t.Context(), minuteFrom(time.Now().Unix()+86400), adapters.User{Name: "alice"})
	if !errors.Is(err, adapters.ErrDenied) || !strings.Contains(err.Error(), "acl_roots") {
		t.Errorf("got %v", err)
	}
}

// TestRealServer needs the tools of a server with some idle vnodes, at which they may reserve for the user alice.
func TestRealServer(t *testing.T) {
	bin := os.Getenv("PARLEY_PBS_BIN")
	if bin == "" {
		t.Skip("no distribution has OpenPBS: set PARLEY_PBS_BIN to the tools of a server that may be booked whole")
	}
	sitetest.Test(t, pbs.New(pbs.Config{Bin: bin}), adapters.User{Name: "alice"})
}

func TestTheOutputOfOpenPBS2306(t *testing.T) {
	dir := t.TempDir()
	for _, tool := range []string{"pbsnodes", "pbs_rstat", "qstat"} {
		script := "#!/bin/sh\ncat " + testenv.Root("adapters", "pbs", "testdata", "23.06", tool) + "\n"
		if err := os.Chmod(testenv.Write(t, dir, tool, script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	s, err := pbs.New(pbs.Config{Bin: dir}).Survey(t.Context())
	if err != nil || len(s.Nodes) != 4 || len(s.Reservations) != 2 || len(s.Running) != 2 || len(s.Queued) != 1 {
		t.Fatalf("got %+v, %v", s, err)
	}
	begun, later := s.Reservations[0], s.Reservations[1]
	if len(begun.Hosts) != 2 || later.Length() != 3600 || s.Running[0].Reservation != begun.Key ||
		len(s.Running[1].Hosts) != 2 || s.Queued[0].Seconds != 420 || s.Nodes[0].Memory != 4<<30 {
		t.Errorf("got %+v", s)
	}
}
