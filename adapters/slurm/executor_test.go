package slurm_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/slurm"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/testenv"
)

// trial is one program in a reservation of its own.
type trial struct {
	t        *testing.T
	cluster  *testenv.Slurm
	executor slurm.Executor
	run      *adapters.Run
}

// launch reserves a claim for ten minutes from now, and runs a shell script in it.
func launch(t *testing.T, cluster *testenv.Slurm, site *slurm.Cluster, user adapters.User, claim adapters.Claim, script string) trial {
	t.Helper()
	name := strings.ToLower(strings.NewReplacer("/", "-", "_", "-", ",", "", "'", "").Replace(t.Name()))
	return launchAs(t, name, cluster, site, user, claim, script)
}

// launchAs is launch for a test that has several runs, and so names them.
func launchAs(t *testing.T, name string, cluster *testenv.Slurm, site *slurm.Cluster, user adapters.User, claim adapters.Claim, script string) trial {
	t.Helper()
	claim.Start = time.Now().Unix()
	claim.End = claim.Start + 600
	want := adapters.Reservation{Key: adapters.KeyPrefix + name, Claim: claim}
	held, err := site.Reserve(t.Context(), want, user)
	if err != nil || !held.Covers(claim) {
		t.Fatalf("Reserve = %+v, %v", held, err)
	}
	run := &adapters.Run{
		Key: want.Key + "-0", Agreement: name, Task: "task", User: user, Reservation: held.Name, Claim: claim, Deadline: claim.End,
		Program: &agreement.Program{Executable: "sh", Arguments: []string{"-c", script}},
	}
	executor := slurm.Executor{Cluster: site}
	if err := executor.Launch(t.Context(), run); err != nil {
		t.Fatal(err)
	}
	return trial{t, cluster, executor, run}
}

func (tr trial) await(what string, reached func(adapters.Progress) bool) adapters.Progress {
	tr.t.Helper()
	var last adapters.Progress
	testenv.Eventually(tr.t, what, func() bool {
		time.Sleep(200 * time.Millisecond)
		all, err := tr.executor.Poll(tr.t.Context(), []*adapters.Run{tr.run})
		if err != nil {
			tr.t.Fatal(err)
		}
		last = all[0]
		return reached(last) || last.Over()
	})
	return last
}

func (tr trial) log() string {
	tr.t.Helper()
	files, err := tr.executor.Files(tr.run)
	if err != nil {
		tr.t.Fatal(err)
	}
	log, err := files.Log(tr.t.Context())
	if err != nil {
		tr.t.Fatal(err)
	}
	return string(log)
}

// awaitOutput waits until the program has printed something.
func (tr trial) awaitOutput() {
	tr.t.Helper()
	tr.await("the program prints", func(adapters.Progress) bool { return tr.log() != "" })
}

func (tr trial) expectEnd(stage adapters.Stage, code int, reason string) {
	tr.t.Helper()
	got := tr.await("the run ends", adapters.Progress.Over)
	if got.Stage != stage || got.Code != code || !strings.Contains(got.Reason, reason) {
		tr.t.Errorf("got %+v, and the log %q", got, tr.log())
	}
}

func (tr trial) jobID() string {
	return strings.TrimSpace(tr.cluster.Run("squeue", "--noheader", "--states=all", "--name="+tr.run.Key, "--format=%i"))
}

func TestCoresCanBeBookedAsSoonAsTheyAreSeenToBeFree(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartSlurm(t, "follow", 1, "CPUS=2")
	site, err := slurm.New(slurm.Config{Conf: cluster.Conf, WorkDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	user := adapters.User{Name: cluster.User}
	oneCore := adapters.Claim{Hosts: []string{"n1"}, Cores: 1, Shared: true}
	ours := launch(t, cluster, site, user, oneCore, "echo up; sleep 300")
	ours.awaitOutput()
	ours.await("its limit is raised", func(p adapters.Progress) bool { return p.Stage == adapters.Running })
	cluster.Run("sbatch", "--time=60", "--output=/dev/null", "--wrap", "sleep 300")
	testenv.Eventually(t, "two jobs run", func() bool { return strings.Count(cluster.Run("squeue", "-h", "-o%T"), "RUNNING") == 2 })

	bookFrom := func(key string, start int64) {
		t.Helper()
		want := adapters.Reservation{Key: adapters.KeyPrefix + key, Claim: oneCore}
		want.Start = start
		want.End = start + 86400
		if _, err := site.Reserve(t.Context(), want, user); err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}
	bookFrom("after-our-job", ours.run.Deadline)

	survey, err := site.Survey(t.Context())
	now := time.Now().Unix()
	if err != nil {
		t.Fatal(err)
	}
	theirs := slices.IndexFunc(survey.Running, func(j adapters.Job) bool { return j.Reservation == "" })
	bookFrom("after-their-job", now+survey.Running[theirs].Seconds)
}

func TestHowRealJobsEnd(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartSlurm(t, "endings", 6, "LIVE=6")
	workDir := t.TempDir()
	site, err := slurm.New(slurm.Config{Conf: cluster.Conf, WorkDir: workDir})
	if err != nil {
		t.Fatal(err)
	}
	start := func(t *testing.T, node, script string) trial {
		t.Helper()
		t.Parallel()
		return launch(t, cluster, site, adapters.User{Name: cluster.User}, adapters.Claim{Hosts: []string{node}, Cores: 1}, script)
	}
	const stopsCleanly = "trap 'exit 0' TERM; echo up; sleep 300 & wait"

	t.Run("its user cancels it", func(t *testing.T) {
		job := start(t, "n1", stopsCleanly)
		job.awaitOutput()
		cluster.Run("scancel", job.jobID())
		job.expectEnd(adapters.Cancelled, 0, "scancel")
	})
	t.Run("Parley cancels it", func(t *testing.T) {
		job := start(t, "n2", stopsCleanly)
		job.awaitOutput()
		if err := job.executor.Cancel(t.Context(), job.run); err != nil {
			t.Fatal(err)
		}
		job.expectEnd(adapters.Killed, 0, "")
	})
	t.Run("its node fails", func(t *testing.T) {
		job := start(t, "n3", "echo up; sleep 300")
		job.awaitOutput()
		cluster.Run("scontrol", "update", "NodeName=n3", "State=DOWN", "Reason=test")
		job.expectEnd(adapters.Vanished, 0, "NODE_FAIL")
	})
	t.Run("it fails", func(t *testing.T) {
		start(t, "n4", "exit 3").expectEnd(adapters.Exited, 3, "")
	})
	t.Run("Slurm forgets that it succeeded", func(t *testing.T) {
		job := start(t, "n5", "true")
		job.expectEnd(adapters.Exited, 0, "")
		// An squeue that lists nothing stands for a controller that has purged the job.
		other, err := slurm.New(slurm.Config{Conf: cluster.Conf, WorkDir: workDir, Bin: cluster.Tools(map[string]string{"squeue": "exit 0"})})
		if err != nil {
			t.Fatal(err)
		}
		job.executor = slurm.Executor{Cluster: other}
		job.run.Deadline = time.Now().Unix() - 1
		job.expectEnd(adapters.Exited, 0, "")
	})
	t.Run("its partition is down", func(t *testing.T) {
		t.Parallel()
		cluster.Run("scontrol", "create", "PartitionName=shut", "Nodes=n6", "State=DOWN")
		shut, err := slurm.New(slurm.Config{Conf: cluster.Conf, WorkDir: t.TempDir(), Partition: "shut"})
		if err != nil {
			t.Fatal(err)
		}
		job := launch(t, cluster, shut, adapters.User{Name: cluster.User}, adapters.Claim{Hosts: []string{"n6"}, Cores: 1}, "true")
		got := job.await("the job is blocked", func(p adapters.Progress) bool { return p.Blocked })
		if got.Stage != adapters.Waiting || !strings.Contains(got.Reason, "PartitionDown") {
			t.Errorf("got %+v", got)
		}
		cluster.Run("scancel", job.jobID())
	})
}
