package system

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/ledger"
)

// ringSource is an MPI program. Its first rank prints how many there are, and the sum of their numbers.
const ringSource = `#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
	int rank, size, sum;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
	if (rank == 0) printf("%d ranks, sum %d\n", size, sum);
	return MPI_Finalize();
}
`

// openAccount gives a client 100.00.
func (s *service) openAccount(client string) {
	s.t.Helper()
	output[ledger.Account](s, "account", "open", client)
	output[ledger.Entry](s, "account", "deposit", client, "100")
}

func (s *service) balance(client string) api.Money {
	s.t.Helper()
	return output[ledger.Account](s, "account", "show", client).Balance
}

// fillQueue has somebody else run a job on a cluster's first node, and queue another behind it.
func fillQueue(t *testing.T, cluster *testenv.Slurm) {
	t.Helper()
	for range 2 {
		cluster.Run("sbatch", "--nodelist=n1", "--exclusive", "--time=30", "--output=/dev/null", "--wrap=sleep 1800")
	}
	testenv.Eventually(t, "the first job runs", func() bool { return strings.Contains(cluster.Run("squeue", "--noheader", "--format=%T"), "RUNNING") })
}

// startGPUCluster starts Slurm 24.11 on one node with eight cores and four GPUs. It enforces its accounting.
func startGPUCluster(t *testing.T) *testenv.Slurm {
	t.Helper()
	gpu := testenv.StartCurrentSlurm(t, "gpu", 1, "CPUS=8", "NODE_CONF=Sockets=2 CoresPerSocket=4 RealMemory=800", "SELECT=CR_Core_Memory",
		"GRES_CONF=Name=gpu Type=a100 File=DEVICE0 Cores=0-3\nName=gpu Type=a100 File=DEVICE1 Cores=0-3\n"+
			"Name=gpu Type=a100 File=DEVICE2 Cores=4-7\nName=gpu Type=a100 File=DEVICE3 Cores=4-7",
		"EXTRA_CONF=AccountingStorageEnforce=associations,limits\nDefMemPerCPU=20\nMaxMemPerCPU=100")
	gpu.Run("sacctmgr", "--immediate", "add", "account", "lab")
	gpu.Run("sacctmgr", "--immediate", "add", "user", userAccount, "account=lab")
	return gpu
}

// The site "cpu" is Slurm 22.05 behind an agent that is not root. The site "gpu" is
// Slurm 24.11, which enforces its accounting, and has a price.
func TestAnMPIStepAndAGPUStepOnTwoBusyClusters(t *testing.T) {
	t.Parallel()
	compiler := testenv.Program(t, "mpicc.mpich")
	gpu := startGPUCluster(t)
	// Another user's job has two of the four GPUs, and one that needs them all waits.
	gpu.Run("sbatch", "--gres=gpu:2", "--ntasks=2", "--time=30", "--output=/dev/null", "--wrap=sleep 1800")
	testenv.Eventually(t, "it runs", func() bool { return gpu.Run("squeue", "--noheader", "--format=%T") == "RUNNING\n" })
	gpu.Run("sbatch", "--gres=gpu:4", "--time=30", "--output=/dev/null", "--wrap=true")
	cpu := testenv.StartSlurm(t, "cpu", 4, "CPUS=2", "SLURM_USER="+agentAccount)
	fillQueue(t, cpu)

	s := serve(t, fmt.Sprintf(`reconcile: 1s
sites:
  - {name: cpu, adapter: agent}
  - name: gpu
    adapter: slurm
    slurm: {conf: %s, bin: %s, work_dir: %s, start_delay: 10s}
    users: {alice: {user: %s, account: lab}}
    owner: carol
    prices: {gpus: 36}
`, gpu.Conf, gpu.Bin, gpu.WorkDir(), userAccount))
	agent := s.startSudoAgent("cpu", "conf: "+cpu.Conf, "")
	testenv.Write(t, agent.dir, "ring.c", ringSource)
	agent.shell(compiler + " -o ring ring.c && chmod 755 ring")
	s.openAccount("alice")
	alice := s.as("alice")

	gate := filepath.Join(agent.dir, "gate")
	model := fmt.Sprintf("echo on $SLURM_JOB_NODELIST; until [ -e %s ]; do sleep 0.2; done; srun --mpi=pmi2 %s/ring", gate, agent.dir)
	booked := alice.submit(
		fmt.Sprintf(`"name": "model", "nodes": 2, "cores_per_node": 2, "seconds": 120, "command": ["sh", "-c", %q], "sites": ["cpu"]`, model),
		`"name": "train", "cores": 4, "memory": "300MiB", "resources": {"gpus": 2}, "seconds": 60, "after": ["model"],
		 "command": ["sh", "-c", "echo $CUDA_VISIBLE_DEVICES $SLURM_JOB_RESERVATION; sleep 3"]`)
	alice.awaitLog(booked, "model")

	failed := alice.status("show", booked.ID).Tasks[0].Hosts[1]
	cpu.Run("scontrol", "update", "NodeName="+failed, "State=DOWN", "Reason=test")
	testenv.Eventually(t, "the model runs again", func() bool {
		task := alice.status("show", booked.ID).Tasks[0]
		return task.Attempts == 2 && task.Phase == api.Running
	})
	agent.kill()
	testenv.Write(t, agent.dir, "gate", "")
	agent.start()

	done := alice.await(booked)
	expect(t, "state", done.State, api.Complete)
	expect(t, "tasks", outcomes(done), "model succeeded 2 exit 0; train succeeded 1 exit 0")
	if log := alice.log(done, "model"); !strings.HasSuffix(log, "4 ranks, sum 6\n") {
		t.Errorf("the model printed %q", log)
	}
	expect(t, "the GPUs and the reservation", alice.log(done, "train"), "2,3 "+done.Tasks[1].Reservation+"\n")
	for _, cluster := range []*testenv.Slurm{cpu, gpu} {
		expect(t, "the others' jobs", cluster.Run("squeue", "--noheader", "--user=root", "--sort=i", "--format=%T"), "RUNNING\nPENDING\n")
	}

	train := done.Tasks[1]
	var accounted []string
	testenv.Eventually(t, "the job is accounted for", func() bool {
		accounted = strings.Split(strings.TrimSpace(gpu.Run("sacct", "--noheader", "--parsable2", "--allocations", "--user="+userAccount,
			"--format=State,Account,AllocTRES,Start,End")), "|")
		return accounted[0] == "COMPLETED"
	})
	expect(t, "sacct", strings.Join(accounted[1:3], " "), "lab billing=4,cpu=4,gres/gpu:a100=2,gres/gpu=2,mem=300M,node=1")
	var began, ended int64
	if _, err := fmt.Sscan(accounted[3]+" "+accounted[4], &began, &ended); err != nil {
		t.Fatal(err)
	}
	if began < train.Start.Unix() || ended > train.End.Unix() {
		t.Errorf("the job ran from %d to %d, outside the agreement's %d to %d", began, ended, train.Start.Unix(), train.End.Unix())
	}
	// A GPU costs 0.01 a second, for as long as the task had it.
	bill := api.Money(2 * (train.End.Unix() - train.Start.Unix()))
	t.Logf("the bill begins %d s before the job, and ends %d s after it", began-train.Start.Unix(), train.End.Unix()-ended)
	expect(t, "the cost", *done.Cost, bill)
	expect(t, "what the owner was paid", s.balance("carol"), bill)
	expect(t, "what the client has left", s.balance("alice"), 10000-bill)
}

// The agent is an operator in the accounting database, as the manual advises.
func TestANodeIsSharedThroughAnAgent(t *testing.T) {
	t.Parallel()
	cluster := startGPUCluster(t)
	for _, change := range []string{
		"add user " + agentAccount + " account=lab adminlevel=operator",
		"add account course",
		"add user games,man account=course",
	} {
		cluster.Run("sacctmgr", append([]string{"--immediate"}, strings.Fields(change)...)...)
	}
	s := serve(t, "reconcile: 1s\nsites: [{name: a, adapter: agent}]")
	agent := s.startSudoAgent("a", fmt.Sprintf("conf: %s, bin: %s", cluster.Conf, cluster.Bin), "")
	agent.kill()
	agent.shell("sed -i 's/bob: {[a-z: ]*}/teacher: {account: course}/' agent.yaml")
	agent.start()
	running := func() int { return strings.Count(cluster.Run("squeue", "--noheader", "--format=%T"), "RUNNING") }

	t.Run("by two GPU bookings", func(t *testing.T) {
		alice := s.as("alice")
		var both []api.Status
		var devices []string
		for range 2 {
			booked := alice.submit(script("train", "echo $CUDA_VISIBLE_DEVICES; sleep 600") + `, "cores": 4, "resources": {"gpus": 2}`)
			both = append(both, booked)
			devices = append(devices, alice.awaitLog(booked, "train"))
		}
		slices.Sort(devices)
		expect(t, "their GPUs", strings.Join(devices, ""), "0,1\n2,3\n")
		expect(t, "running jobs", running(), 2)
		for _, booked := range both {
			alice.status("cancel", booked.ID)
		}
		testenv.Eventually(t, "the node is free", func() bool { return len(cluster.Reservations()) == 0 })
	})

	t.Run("by two users of a class", func(t *testing.T) {
		lesson := s.as("teacher").status("book", "--cores=2", "--for=1h")
		submit := []string{"--reservation=" + lesson.Tasks[0].Reservation, "--time=1", "--output=/dev/null", "--wrap=sleep 60"}
		for user, member := range map[string]bool{"games": true, "man": true, userAccount: false} {
			if out, err := cluster.RunAs(user, "sbatch", submit...); (err == nil) != member {
				t.Errorf("%s got %v: %s", user, err, out)
			}
		}
		testenv.Eventually(t, "both jobs run", func() bool { return running() == 2 })
	})
}

func TestALeaseBoughtAtAuctionRunsAJobOnSlurm(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		testenv.Lacking(t, "to run jobs as other users takes root")
	}
	// Bob sells, and only he may book the site outside a lease.
	const selling = "owner: bob, clients: [bob], sell: {market: spot, price: 1}"
	for name, start := range map[string]func(*testing.T, *testenv.Slurm) *service{
		"direct": func(t *testing.T, cluster *testenv.Slurm) *service {
			t.Helper()
			return serve(t, fmt.Sprintf(
				"reconcile: 1s\nsites: [{name: a, adapter: slurm, slurm: {conf: %s, work_dir: %s, start_delay: 5s}, users: {alice: {user: %s}, bob: {user: games}}, %s}]",
				cluster.Conf, cluster.WorkDir(), userAccount, selling))
		},
		"by agent": func(t *testing.T, cluster *testenv.Slurm) *service {
			t.Helper()
			s := serve(t, "reconcile: 1s\nsites: [{name: a, adapter: agent, "+selling+"}]")
			s.startSudoAgent("a", "conf: "+cluster.Conf, "")
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testenv.StartSlurm(t, "a", 3, "CPUS=4", "SLURM_USER="+agentAccount)
			runOnALease(t, start(t, cluster), cluster)
		})
	}
}

func runOnALease(t *testing.T, s *service, cluster *testenv.Slurm) {
	t.Helper()
	s.openAccount("alice")
	alice := s.as("alice")
	period := time.Now().Add(20 * time.Second).UTC().Format(time.RFC3339)
	s.expectOutput(0, "spot", "market", "open", testenv.Write(t, s.dir, "spot.json", fmt.Sprintf(
		`{"name": "spot", "mechanism": "combinatorial", "slots": 1, "slot_seconds": 900, "lead_seconds": 1, "start": %q, "clearing": {"orders": 1}}`, period)))
	nodesByReservation := func() string {
		var all []string
		for _, r := range cluster.Reservations() {
			all = append(all, r["Nodes"])
		}
		return strings.Join(all, " ")
	}
	testenv.Eventually(t, "the ask is backed", func() bool { return nodesByReservation() == "n[1-3]" })
	// This job would start if the node were free for a moment while it changes hands.
	cluster.Run("sbatch", "--nodelist=n1", "--time=30", "--output=/dev/null", "--wrap=sleep 1800")

	done := alice.await(alice.status("book", testenv.Write(t, s.dir, "wide.json", `{"budget": "30.00", "tasks": [
		{"name": "wide", "nodes": 2, "seconds": 120, "command": ["sh", "-c", "echo $(id -un) $SLURM_JOB_RESERVATION $SLURM_JOB_NODELIST"]},
		{"name": "small", "cores": 1, "seconds": 120, "after": ["wide"], "command": ["true"]}]}`)))
	expect(t, "tasks", outcomes(done), "wide succeeded 1 exit 0; small succeeded 1 exit 0")
	lease := done.Tasks[0].Reservation
	expect(t, "the log", alice.log(done, "wide"), userAccount+" "+lease+" n[1-2]\n")
	testenv.Eventually(t, "only the lease is left", func() bool { return nodesByReservation() == "n[1-2]" })
	expect(t, "the lease's users", cluster.Reservations()[lease]["Users"], userAccount)
	expect(t, "the other user's job", cluster.Run("squeue", "--noheader", "--user=root", "--format=%T"), "PENDING\n")
	// Eight cores for a quarter of an hour ask 2.00.
	paid := s.balance("bob")
	if paid < 200 || paid > 250 || s.balance("alice") != 10000-paid {
		t.Errorf("bob has %v, and alice %v", paid, s.balance("alice"))
	}

	cluster.Run("scontrol", "delete", "ReservationName="+lease)
	testenv.Eventually(t, "the rest of the lease is refunded", func() bool { return s.balance("bob") < paid/2 })
}
