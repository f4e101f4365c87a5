package slurm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/pilot"
	"parley.example/parley/adapters/slurm"
	"parley.example/parley/adapters/supervisor"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/testenv"
)

// TestMain lets a copy of the test binary be a pilot, as Parley's is.
func TestMain(m *testing.M) {
	const supervise = "supervise"
	switch {
	case len(os.Args) == 3 && os.Args[1] == pilot.Command:
		_ = pilot.Serve(os.Args[2], []string{os.Args[0], supervise}) // the tests see what it has left
	case len(os.Args) == 2 && os.Args[1] == supervise:
		_ = supervisor.Serve(os.Stdin, os.Stdout)
	default:
		os.Exit(m.Run())
	}
}

// beside launches another program in the trial's place.
func (tr trial) beside(number int, script string) trial {
	tr.t.Helper()
	run := *tr.run
	run.Key = fmt.Sprint(run.Reservation, "-", number)
	run.Task = fmt.Sprint("task", number)
	run.Program = &agreement.Program{Executable: "sh", Arguments: []string{"-c", script}}
	tr.run = &run
	tr.await("a poll, as before any launch", func(adapters.Progress) bool { return true })
	if err := tr.executor.Launch(tr.t.Context(), tr.run); err != nil {
		tr.t.Fatal(err)
	}
	return tr
}

// jobs returns a field of each job in the trial's reservation.
func (tr trial) jobs(format string) string {
	return strings.TrimSpace(tr.cluster.Run("squeue", "--noheader", "--reservation="+tr.run.Reservation, "--format="+format))
}

func TestHowProgramsInPilotsEnd(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartSlurm(t, "pilots", 6, "LIVE=6", "CPUS=2")
	workDir := t.TempDir()
	// place reserves a node, and returns a trial that has no program yet.
	place := func(t *testing.T, node string, config slurm.Config) trial {
		t.Helper()
		t.Parallel()
		config.Conf = cluster.Conf
		site, err := slurm.New(config)
		if err != nil {
			t.Fatal(err)
		}
		user := adapters.User{Name: cluster.User}
		claim := adapters.Claim{Hosts: []string{node}, Cores: 2}
		claim.Start = time.Now().Unix()
		claim.End = claim.Start + 600
		held, err := site.Reserve(t.Context(), adapters.Reservation{Key: adapters.KeyPrefix + node, Claim: claim}, user)
		if err != nil {
			t.Fatal(err)
		}
		claim.Cores = 1
		run := &adapters.Run{Agreement: node, User: user, Reservation: held.Name, Claim: claim, Deadline: claim.End, Lanes: 2}
		return trial{t, cluster, slurm.Executor{Cluster: site}, run}
	}
	usual := slurm.Config{WorkDir: workDir}
	const stopsCleanly = "trap 'exit 0' TERM; echo up; sleep 300 & wait"

	t.Run("each by itself", func(t *testing.T) {
		node := place(t, "n1", usual)
		long := node.beside(0, "setsid sleep 300 & echo $!; wait")
		fails := node.beside(1, "echo $SLURM_CPUS_PER_TASK $PARLEY_TASK ${PWD##*/}; exit 3")
		fails.expectEnd(adapters.Exited, 3, "")
		if log := fails.log(); log != "1 task1 task1.task\n" {
			t.Errorf("it printed %q", log)
		}

		node.run.Deadline = time.Now().Unix() + 2
		extended := node.beside(2, "sleep 3")
		extended.run.Deadline += 60
		extended.expectEnd(adapters.Exited, 0, "")
		node.run.Deadline = time.Now().Unix() + 2
		node.beside(3, "sleep 300").expectEnd(adapters.Killed, 0, "")
		if cores := node.jobs("%C"); cores != "2" {
			t.Errorf("the jobs have the cores %q", cores)
		}

		if err := long.executor.Cancel(t.Context(), long.run); err != nil {
			t.Fatal(err)
		}
		long.expectEnd(adapters.Killed, 0, "")
		if _, err := os.Stat("/proc/" + strings.TrimSpace(long.log())); err == nil {
			t.Error("its child is alive")
		}
		testenv.Eventually(t, "the idle pilot ends", func() bool { return node.jobs("%i") == "" })
		node.run.Deadline = node.run.Claim.End
		node.beside(4, "true").expectEnd(adapters.Exited, 0, "")
	})
	t.Run("its user cancels the pilot", func(t *testing.T) {
		program := place(t, "n2", usual).beside(0, stopsCleanly)
		program.awaitOutput()
		cluster.Run("scancel", program.jobs("%i"))
		program.expectEnd(adapters.Cancelled, 0, "scancel")
	})
	t.Run("its node fails", func(t *testing.T) {
		program := place(t, "n3", usual).beside(0, stopsCleanly)
		program.awaitOutput()
		cluster.Run("scontrol", "update", "NodeName=n3", "State=DOWN", "Reason=test")
		program.expectEnd(adapters.Vanished, 0, "NODE_FAIL")
	})
	t.Run("the pilot never starts", func(t *testing.T) {
		cluster.Run("scontrol", "create", "PartitionName=shut", "Nodes=n4", "State=DOWN")
		program := place(t, "n4", slurm.Config{WorkDir: workDir, Partition: "shut"}).beside(0, "true")
		got := program.await("the pilot is blocked", func(p adapters.Progress) bool { return p.Blocked })
		if got.Stage != adapters.Waiting || !strings.Contains(got.Reason, "PartitionDown") {
			t.Errorf("got %+v", got)
		}
		program.run.Deadline = time.Now().Unix()
		program.expectEnd(adapters.Killed, 0, "")
		testenv.Eventually(t, "the pilot is cancelled", func() bool { return program.jobs("%i") == "" })
	})
	t.Run("the node cannot run the binary", func(t *testing.T) {
		blocked := t.TempDir()
		node := place(t, "n5", slurm.Config{WorkDir: blocked})
		root := filepath.Join(blocked, cluster.User)
		if err := os.Mkdir(root, 0o700); err != nil {
			t.Fatal(err)
		}
		testenv.Write(t, root, ".parley", "a file, where the binary's folder should be")
		program := node.beside(0, "echo $SLURM_JOB_NAME")
		program.await("the pilot gives up", func(p adapters.Progress) bool { return p.Stage == adapters.Absent })
		program = node.beside(0, "echo $SLURM_JOB_NAME")
		program.expectEnd(adapters.Exited, 0, "")
		if log := program.log(); log != program.run.Key+"\n" {
			t.Errorf("it ran in the job %q", log)
		}
	})
}

// testPilots gives back all that it reserves, since the tests after it need the nodes.
func (c current) testPilots(t *testing.T) {
	// A core has two threads here. The second client's QOS limits its CPUs.
	for client, want := range map[string]string{"free": "16 lab normal", "limited": "2 lab short"} {
		user := currentUsers[client]
		claim := adapters.Claim{Hosts: []string{"n1"}, Cores: 16}
		claim.Start = time.Now().Unix()
		claim.End = claim.Start + 600
		held, err := c.site.Reserve(t.Context(), adapters.Reservation{Key: adapters.KeyPrefix + "pilot-" + client, Claim: claim}, user)
		if err != nil {
			t.Fatal(err)
		}
		claim.Cores = 2
		claim.Processes = 1
		claim.Memory = 200 << 20
		run := &adapters.Run{Agreement: client, User: user, Reservation: held.Name, Claim: claim, Deadline: claim.End, Lanes: 1000}
		program := trial{t, c.Slurm, slurm.Executor{Cluster: c.site}, run}.beside(0, "srun id -un; sleep 300")
		program.awaitOutput()
		program.expectLog(user.Name + "\n")
		if got := program.jobs("%C %a %q"); got != want {
			t.Errorf("the pilot of %s has %q, want %q", client, got, want)
		}
		c.Run("scancel", program.jobs("%i"))
		program.expectEnd(adapters.Vanished, 0, "the site cancelled")
		if err := c.site.Release(t.Context(), held.Key); err != nil {
			t.Fatal(err)
		}
	}
}
