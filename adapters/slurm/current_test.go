package slurm_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/adapters/slurm"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/slottable"
)

// current is a cluster of Slurm 24.11 that enforces its accounting. Each node has
// two sockets of four cores, with two threads each.
type current struct {
	*testenv.Slurm
	site *slurm.Cluster
}

// The users are among those that every Debian system has.
var currentUsers = map[string]adapters.User{
	"free":     {Name: "nobody", Account: "lab"},
	"limited":  {Name: "daemon", Account: "lab", QOS: "short"},
	"walled":   {Name: "games", Account: "course"},
	"wrongQOS": {Name: "games", Account: "course", QOS: "short"},
	"stranger": {Name: "mail"},
	"course":   {Account: "course"},
	"group":    {Group: "nogroup"},
}

func startCurrent(t *testing.T) current {
	t.Helper()
	// On n1, a line of gres.conf lists two GPUs. On the others each has its own, as with AutoDetect.
	const gres = `GRES_CONF=NodeName=n1 Name=gpu Type=a100 File=DEVICE[0-1] Cores=0-3
NodeName=n1 Name=gpu Type=a100 File=DEVICE[2-3] Cores=4-7
NodeName=n[2-6] Name=gpu Type=a100 File=DEVICE0 Cores=0-3
NodeName=n[2-6] Name=gpu Type=a100 File=DEVICE1 Cores=0-3
NodeName=n[2-6] Name=gpu Type=a100 File=DEVICE2 Cores=4-7
NodeName=n[2-6] Name=gpu Type=a100 File=DEVICE3 Cores=4-7`
	cluster := testenv.StartCurrentSlurm(t, "current", 6, gres, "LIVE=6", "CPUS=16", "NODE_CONF=Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=1600",
		"SELECT=CR_Core_Memory", "EXTRA_CONF=AccountingStorageEnforce=associations,limits,qos\nDefMemPerCPU=20\nMaxMemPerCPU=100")
	for _, change := range []string{
		"add qos short MaxWall=30 MaxTRESPerJob=gres/gpu=2 MaxTRESPerUser=cpu=8",
		"add account lab",
		"add account course GrpTRES=node=2",
		"add user nobody account=lab",
		"add user daemon account=lab qos=normal,short",
		"add user games,man,sync account=course MaxWall=60",
	} {
		cluster.Run("sacctmgr", append([]string{"--immediate"}, strings.Fields(change)...)...)
	}
	site, err := slurm.New(slurm.Config{Conf: cluster.Conf, Bin: cluster.Bin, WorkDir: cluster.WorkDir(), Users: currentUsers})
	if err != nil {
		t.Fatal(err)
	}
	return current{cluster, site}
}

func gpus(name string, count int64) []agreement.Resource {
	return []agreement.Resource{{Name: name, Amount: count}}
}

// viewOf returns the site's free time as a client sees it.
func viewOf(t *testing.T, site *slurm.Cluster, client string) adapters.View {
	t.Helper()
	s, err := site.Survey(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var taken []adapters.Claim
	for _, r := range s.Reservations {
		taken = append(taken, r.Claim)
	}
	return s.For(adapters.NewView(s, adapters.Policy{}, taken, nil, time.Now().Unix()), client, nil)
}

// claimFor returns what one job with the demand takes now, on the nodes that it prefers.
func claimFor(t *testing.T, site *slurm.Cluster, client string, d adapters.Demand) adapters.Claim {
	t.Helper()
	d.Job = true
	view := viewOf(t, site, client)
	now := time.Now().Unix()
	claim, fits := view.Pick(&d, slottable.Span{Start: now, End: now + 600})
	if !fits || claim.Host() != d.Prefer[0] {
		t.Fatalf("%+v got %+v: %v", d, claim, view.Admit(&d, 600))
	}
	return claim
}

func (tr trial) expectLog(want string) {
	tr.t.Helper()
	if got := tr.log(); got != want {
		tr.t.Errorf("the log is %q, want %q", got, want)
	}
}

func TestCurrentSlurm(t *testing.T) {
	t.Parallel()
	c := startCurrent(t)
	t.Run("contract", func(t *testing.T) { sitetest.Test(t, c.site, currentUsers["free"]) })
	t.Run("a reservation takes the place of another", func(t *testing.T) { testReplacing(t, c.site, currentUsers["free"]) })
	t.Run("pilots", c.testPilots)
	t.Run("limits are named", c.testLimits)
	t.Run("site check", c.testCheck)
	t.Run("a part of a node is changed", c.testAmendingParts)
	t.Run("GPUs that no job could use are not granted", c.testUnusableGPUs)
	t.Run("reserved GPUs are kept from others", c.testGPUsAreKept)
	t.Run("two GPU bookings share a node", c.testSharedGPUs)
	t.Run("a job has its shape", c.testShape)
	t.Run("a class shares a reservation", c.testClass)
	t.Run("accounting says who cancelled", c.testCancelling)
}

func (c current) testLimits(t *testing.T) {
	for _, test := range []struct {
		client  string
		demand  adapters.Demand
		minutes int64
		says    string
	}{
		{"free", adapters.Demand{Nodes: 6, Job: true}, 600, "<nil>"},
		{"limited", adapters.Demand{Cores: 8, Resources: gpus("gpus", 2), Job: true}, 30, "<nil>"},
		{"limited", adapters.Demand{Cores: 1, Job: true}, 31, "MaxWall 00:30:00 of the QOS short"},
		{"limited", adapters.Demand{Cores: 1}, 600, "<nil>"},
		{"limited", adapters.Demand{Resources: gpus("gpus:a100", 3), Job: true}, 5, "3 gpus (MaxTRESPerJob gres/gpu=2 of the QOS short)"},
		{"limited", adapters.Demand{Cores: 9}, 5, "9 cores (MaxTRESPerUser cpu=8 of the QOS short)"},
		{"walled", adapters.Demand{Cores: 1, Job: true}, 61, "MaxWall 01:00:00 of the user games in the account course"},
		{"course", adapters.Demand{Nodes: 3}, 5, "3 nodes (GrpTRES node=2 of the account course)"},
		{"wrongQOS", adapters.Demand{Cores: 1}, 5, "allows the QOS normal, not short"},
		{"stranger", adapters.Demand{Cores: 1}, 5, "no association of the user mail"},
		{"free", adapters.Demand{Resources: gpus("gpus:h100", 1)}, 5, "has no gpus:h100"},
	} {
		got := fmt.Sprint(viewOf(t, c.site, test.client).Admit(&test.demand, test.minutes*60))
		if !strings.Contains(got, test.says) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func (c current) testCheck(t *testing.T) {
	var failed []string
	for _, finding := range c.site.Check(t.Context(), []adapters.User{currentUsers["limited"], currentUsers["course"], currentUsers["stranger"]}) {
		if finding.Failed {
			failed = append(failed, finding.Subject)
		}
	}
	if fmt.Sprint(failed) != "[jobs of mail]" {
		t.Errorf("these failed: %q", failed)
	}
}

func (c current) testAmendingParts(t *testing.T) {
	tomorrow := time.Now().Unix() + 86400
	part := func(key string, start, end, cores int64) adapters.Reservation {
		r := reservation(key, tomorrow+start, tomorrow+end, "n1")
		r.Shared = true
		r.Cores = cores
		return r
	}
	// One after the other, both get the node's first cores.
	for _, r := range []adapters.Reservation{part("early", 0, 600, 8), part("late", 600, 1200, 8)} {
		if _, err := c.site.Reserve(t.Context(), r, currentUsers["free"]); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := c.site.Amend(t.Context(), part("early", 0, 900, 10)); !errors.Is(err, adapters.ErrBusy) {
		t.Errorf("18 of 16 cores gave %v", err)
	}
	if got := c.Reservations()["parley-early"]; got["EndTime"] != fmt.Sprint(tomorrow+600) || got["CoreCnt"] != "4" || got["Accounts"] != "lab" {
		t.Errorf("after a refusal, Slurm holds %v", got)
	}
	longer := part("early", 0, 900, 8)
	held, err := c.site.Amend(t.Context(), longer)
	all := c.Reservations()
	if err != nil || !held.Equal(longer.Claim) || all["parley-early"]["CoreIDs"] == all["parley-late"]["CoreIDs"] {
		t.Errorf("got %+v, %v, and Slurm holds %v", held, err, all)
	}
}

// gpuPart returns a reservation of two cores and some GPUs of a node, for ten minutes.
func gpuPart(key, host string, start, count int64) adapters.Reservation {
	r := reservation(key, start, start+600, host)
	r.Shared = true
	r.Cores = 2
	r.Resources = gpus("gpus", count)
	return r
}

func (c current) testUnusableGPUs(t *testing.T) {
	nextWeek := time.Now().Unix() + 7*86400
	if held, err := c.site.Reserve(t.Context(), gpuPart("usable", "n1", nextWeek, 1), currentUsers["free"]); err != nil || !held.Shared {
		t.Fatalf("got %+v, %v", held, err)
	}
	if _, err := c.site.Reserve(t.Context(), gpuPart("unusable", "n1", nextWeek, 1), currentUsers["free"]); !errors.Is(err, adapters.ErrBusy) {
		t.Errorf("got %v", err)
	}
	if left := c.Reservations()["parley-unusable"]; left != nil {
		t.Errorf("Slurm keeps %v", left)
	}
}

func (c current) testGPUsAreKept(t *testing.T) {
	want := gpuPart("kept", "n2", time.Now().Unix(), 2)
	if _, err := c.site.Reserve(t.Context(), want, currentUsers["free"]); err != nil {
		t.Fatal(err)
	}
	for gres, starts := range map[string]bool{"gpu:2": true, "gpu:3": false, "gpu:a100:3": false} {
		if out, err := c.RunAs("daemon", "srun", "--immediate=1", "--time=1", "--nodelist=n2", "--gres="+gres, "true"); (err == nil) != starts {
			t.Errorf("somebody else's job with %s: %v: %s", gres, err, out)
		}
	}
	if err := c.site.Release(t.Context(), want.Key); err != nil {
		t.Error(err)
	}
}

func (c current) testSharedGPUs(t *testing.T) {
	t.Parallel()
	const report = `echo $CUDA_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE $SLURM_JOB_ACCOUNT $SLURM_JOB_QOS $(umask); sleep 300`
	var jobs []trial
	for _, client := range []string{"free", "limited"} {
		resource := map[string]string{"free": "gpus", "limited": "gpus:a100"}[client]
		claim := claimFor(t, c.site, client, adapters.Demand{Cores: 4, Memory: 300 << 20, Resources: gpus(resource, 2), Prefer: []string{"n2"}})
		jobs = append(jobs, launchAs(t, "gpus-"+client, c.Slurm, c.site, currentUsers[client], claim, report))
	}
	for _, job := range jobs {
		job.awaitOutput()
	}
	jobs[0].expectLog("0,1 4 300 lab normal 0022\n")
	jobs[1].expectLog("2,3 4 300 lab short 0022\n")
	if running := c.Run("squeue", "--noheader", "--nodelist=n2", "--format=%T"); running != "RUNNING\nRUNNING\n" {
		t.Errorf("the node has %q", running)
	}
	// The other half of the cores is free, but not a GPU.
	view := viewOf(t, c.site, "free")
	for count, want := range map[int64]bool{0: true, 1: false} {
		if got := view.Fits(adapters.Claim{Span: adapters.Instant(time.Now().Unix()), Hosts: []string{"n2"}, Shared: true, Cores: 8, Resources: gpus("gpus", count)}); got != want {
			t.Errorf("with %d GPUs, Fits = %v", count, got)
		}
	}
}

func (c current) testShape(t *testing.T) {
	t.Parallel()
	claim := claimFor(t, c.site, "free", adapters.Demand{Nodes: 2, CoresPerNode: 2, Resources: gpus("gpus", 2), Prefer: []string{"n3", "n4"}})
	job := launch(t, c.Slurm, c.site, currentUsers["free"], claim, `echo $PARLEY_CORES; srun sh -c 'echo $SLURMD_NODENAME $SLURM_GPUS_ON_NODE' | sort`)
	job.expectEnd(adapters.Exited, 0, "")
	job.expectLog("4\nn3 1\nn3 1\nn4 1\nn4 1\n")
}

func (c current) testClass(t *testing.T) {
	t.Parallel()
	now := time.Now().Unix()
	for client, members := range map[string][]string{"course": {"games", "man"}, "group": {"nobody", "sync"}} {
		want := reservation(client, now, now+600, "n5")
		want.Shared = true
		want.Cores = 4
		if _, err := c.site.Reserve(t.Context(), want, currentUsers[client]); err != nil {
			t.Fatal(err)
		}
		submit := []string{"--reservation=" + want.Key, "--time=1", "--output=/dev/null", "--wrap=sleep 300"}
		for _, member := range members {
			if out, err := c.RunAs(member, "sbatch", submit...); err != nil {
				t.Fatalf("%s: %s", member, out)
			}
		}
		if out, _ := c.RunAs("daemon", "sbatch", submit...); !strings.Contains(out, "Access denied") {
			t.Errorf("somebody outside the %s got %q", client, out)
		}
	}
	testenv.Eventually(t, "all four jobs run", func() bool {
		return strings.Count(c.Run("squeue", "--noheader", "--nodelist=n5", "--format=%T"), "RUNNING") == 4
	})
}

func (c current) testCancelling(t *testing.T) {
	t.Parallel()
	jobs := map[string]trial{}
	for _, canceller := range []string{"nobody", "root"} {
		claim := claimFor(t, c.site, "free", adapters.Demand{Cores: 1, Prefer: []string{"n6"}})
		jobs[canceller] = launchAs(t, "cancel-"+canceller, c.Slurm, c.site, currentUsers["free"], claim, "echo up; sleep 300")
	}
	for canceller, job := range jobs {
		job.awaitOutput()
		if out, err := c.RunAs(canceller, "scancel", job.jobID()); err != nil {
			t.Fatal(out)
		}
	}
	expect := func() {
		t.Helper()
		jobs["nobody"].expectEnd(adapters.Cancelled, 0, "scancel")
		jobs["root"].expectEnd(adapters.Vanished, 0, "the site cancelled")
	}
	expect()

	// An squeue that lists nothing stands for a controller that has purged the jobs.
	forgetful, err := slurm.New(slurm.Config{Conf: c.Conf, WorkDir: c.WorkDir(), Bin: c.Tools(map[string]string{"squeue": "exit 0"})})
	if err != nil {
		t.Fatal(err)
	}
	for canceller, job := range jobs {
		job.executor = slurm.Executor{Cluster: forgetful}
		jobs[canceller] = job
	}
	expect()
}
