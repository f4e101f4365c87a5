package system

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

const coupled = `{"not_before": "2200-01-01T10:00:07Z", "tasks": [
	{"name": "x", "sites": ["a"], "nodes": 3, "seconds": 1234},
	{"name": "y", "sites": ["b"], "cores": 3, "seconds": 600},
	{"name": "z", "sites": ["c"], "nodes": 4, "seconds": 61}],
	"together": [["x", "y", "z"]]}`

// grid is a service with three Slurm clusters. Its scontrol runs the shell
// commands in the files "before" and "after" around each create at c.
type grid struct {
	*service
	clusters map[string]*testenv.Slurm
	hooks    string
}

func startGrid(t *testing.T) *grid {
	t.Helper()
	g := &grid{clusters: map[string]*testenv.Slurm{}, hooks: t.TempDir()}
	config := []string{"reconcile: 1s", "sites:"}
	for _, name := range []string{"a", "b", "c"} {
		g.clusters[name] = testenv.StartSlurm(t, name, 4, "CPUS=2")
		bin := map[string]string{"c": g.hooks}[name]
		config = append(config, fmt.Sprintf("  - {name: %s, adapter: slurm, slurm: {conf: %s, bin: %q}, users: {admin: {user: %s}}}",
			name, g.clusters[name].Conf, bin, g.clusters[name].User))
	}
	script := fmt.Sprintf("#!/bin/sh\n[ $1 = create ] || exec %s \"$@\"\n. %s/before\n%[1]s \"$@\" || exit\n. %[2]s/after\n", testenv.Program(t, "scontrol"), g.hooks)
	err := os.Chmod(testenv.Write(t, g.hooks, "scontrol", script), 0o700)
	for _, tool := range []string{"sinfo", "squeue", "scancel"} {
		err = errors.Join(err, os.Symlink(testenv.Program(t, tool), filepath.Join(g.hooks, tool)))
	}
	if err != nil {
		t.Fatal(err)
	}
	g.service = serve(t, strings.Join(config, "\n"))
	g.hook("", "")
	return g
}

func (g *grid) hook(before, after string) {
	testenv.Write(g.t, g.hooks, "before", before)
	testenv.Write(g.t, g.hooks, "after", after)
}

func (g *grid) held() int {
	n := 0
	for _, cluster := range g.clusters {
		n += len(cluster.Reservations())
	}
	return n
}

// expectAsAgreed checks that scontrol shows what the agreement says, and nothing else.
func (g *grid) expectAsAgreed(t *testing.T, a api.Status) {
	t.Helper()
	for _, task := range a.Tasks {
		cluster := g.clusters[task.Site]
		r := cluster.Reservations()[task.Reservation]
		got := fmt.Sprintln(r["StartTime"], r["EndTime"], r["NodeCnt"], r["CoreCnt"], r["Users"], strings.Fields(cluster.Run("scontrol", "show", "hostnames", r["Nodes"])))
		want := fmt.Sprintln(task.Start.Unix(), task.End.Unix(), task.Resources["nodes"], task.Resources["cores"], cluster.User, task.Hosts)
		if got != want {
			t.Errorf("%s: Slurm has %sand the agreement says %s", task.Name, got, want)
		}
	}
	if g.held() != len(a.Tasks) {
		t.Errorf("the clusters hold %d reservations for %d tasks", g.held(), len(a.Tasks))
	}
}

func TestThreeSlurmClusters(t *testing.T) {
	t.Parallel()
	g := startGrid(t)
	offer := testenv.Write(t, g.dir, "offer.json", coupled)
	expectNothing := func(t *testing.T) {
		t.Helper()
		if n := g.held(); n > 0 {
			t.Fatalf("the clusters keep %d reservations", n)
		}
	}

	t.Run("one offer is held at all three, and released", func(t *testing.T) {
		a := g.status("book", offer)
		g.expectAsAgreed(t, a)
		if !a.Tasks[2].Start.Equal(a.Tasks[0].Start) || a.Start.Second() != 7 || a.Tasks[1].Resources["cores"] != 4 {
			t.Errorf("got %+v", a.Tasks)
		}
		g.status("cancel", a.ID)
		expectNothing(t)
	})

	t.Run("a renegotiation keeps the reservations' names", func(t *testing.T) {
		a := g.status("book", offer)
		for _, change := range [][]string{
			{"extend", a.ID, "10m"}, {"change", a.ID, "--task=z", "--nodes=2"}, {"change", a.ID, "--not-before=2200-01-01T10:05:00Z"},
		} {
			changed := g.status(change...)
			g.expectAsAgreed(t, changed)
			if changed.Tasks[0].Reservation != a.Tasks[0].Reservation || changed.Tasks[2].Reservation != a.Tasks[2].Reservation {
				t.Errorf("%v: got %+v", change, changed.Tasks)
			}
		}
		g.status("cancel", a.ID)

		running := g.status("book", "--site=a", "--nodes=1", "--for=10m")
		g.clusters["a"].Run("sbatch", "--reservation="+running.Tasks[0].Reservation, "-t5", "--wrap=sleep 300")
		testenv.Eventually(t, "the job runs", func() bool { return strings.Contains(g.clusters["a"].Run("squeue", "-o%T"), "RUNNING") })
		g.status("extend", running.ID, "1h")
		g.expectAsAgreed(t, g.status("change", running.ID, "--nodes=2"))
		g.status("cancel", running.ID)
		expectNothing(t)
	})

	t.Run("a hold lapses at the clusters", func(t *testing.T) {
		g.expectAsAgreed(t, g.status("hold", offer, "--keep=2s"))
		testenv.Eventually(t, "the clusters keep nothing", func() bool { return g.held() == 0 })
	})

	t.Run("when one refuses, the others keep nothing", func(t *testing.T) {
		// Somebody takes a node between our survey and our call.
		g.hook(testenv.Program(t, "scontrol")+" create reservation ReservationName=theirs Users=root Nodes=n4 StartTime=2200-01-01T00:00:00 Duration=1440", "")
		out, exit := g.run("book", offer, "--by=2200-01-01T12:00:00Z")
		if exit != 3 || !strings.Contains(out, "2200-01-02 00:00:00") {
			t.Errorf("exit %d, and no alternative after their reservation:\n%s", exit, out)
		}
		g.clusters["c"].Run("scontrol", "delete", "ReservationName=theirs")
		expectNothing(t)
	})

	for when, hooks := range map[string][2]string{"before": {"kill -9 $PPID; exit 1", ""}, "after": {"", "kill -9 $PPID"}} {
		t.Run("the service is killed "+when+" the last create", func(t *testing.T) {
			for i, hook := range hooks {
				if hook != "" {
					hooks[i] = fmt.Sprintf("until SLURM_CONF=%s %s show reservation | grep -q parley; do sleep 0.05; done; %s",
						g.clusters["a"].Conf, testenv.Program(t, "scontrol"), hook)
				}
			}
			g.hook(hooks[0], hooks[1])
			if status, _ := g.call("POST", "/v1/agreements", coupled); status != 0 || g.held() == 0 {
				t.Fatalf("the booking gave %d, with %d reservations made", status, g.held())
			}
			g.hook("", "")
			g.kill()
			g.start()
			testenv.Eventually(t, "the clusters keep nothing", func() bool { return g.held() == 0 })
		})
	}

	t.Run("what a crash loses is made again, and what the admin deletes is not", func(t *testing.T) {
		c := g.clusters["c"]
		testenv.Eventually(t, "a crash cannot bring back the reservation that was in the way", func() bool {
			saved, err := os.ReadFile(filepath.Join(filepath.Dir(c.Conf), "state", "resv_state"))
			return err == nil && !strings.Contains(string(saved), "theirs")
		})
		// Slurm saves at once after a quiet spell, and then not for 5 s.
		g.status("cancel", g.status("book", offer).ID)
		a := g.status("book", offer)
		c.KillController()
		c.Start()
		testenv.Eventually(t, "c has it again", func() bool { return c.Reservations()[a.Tasks[2].Reservation] != nil })
		g.expectAsAgreed(t, a)

		g.clusters["a"].Run("scontrol", "delete", "ReservationName="+a.Tasks[0].Reservation)
		testenv.Eventually(t, "the agreement says so", func() bool { return g.status("show", a.ID).Problem != "" })
		if len(g.clusters["a"].Reservations()) > 0 {
			t.Error("the admin's act was undone")
		}
		t.Logf("the crash had lost it: %v", strings.Contains(string(testenv.Read(t, filepath.Join(g.dir, "log"))), "made again"))
	})
}
