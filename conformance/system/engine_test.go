package system

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"parley.example/parley/internal/testenv"
)

// asUser runs the command line in a folder, as the user whom the agent maps its clients to.
func (a *sudoAgent) asUser(client *service, dir string, args ...string) (string, int) {
	t := client.t
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "setpriv", "--reuid="+userAccount, "--regid=65534", "--clear-groups", filepath.Join(a.dir, "parley"))
	cmd.Args = append(cmd.Args, args...)
	cmd.Dir = dir
	// With CI set, Snakemake looks at its jobs every second.
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + dir, "CI=true", "PARLEY_URL=" + client.url, "PARLEY_TOKEN=" + client.token}
	out, _ := cmd.CombinedOutput() // the exit status says how it went
	return string(out), cmd.ProcessState.ExitCode()
}

func TestOwnJobsAtAnAgentsSite(t *testing.T) {
	t.Parallel()
	s, agent, cluster := startAgentSite(t, "")
	bob, work := s.as("bob"), cluster.WorkDir()
	run := func(t *testing.T, wantExit int, want string, command ...string) (reservation string) {
		t.Helper()
		booked := bob.status("book", "--nodes=2", "--for=1h")
		out, exit := agent.asUser(bob, work, append([]string{"run", booked.ID, "--"}, command...)...)
		if exit != wantExit || !strings.Contains(out, want) {
			t.Fatalf("exit %d, want %d and %q:\n%s", exit, wantExit, want, out)
		}
		return booked.Tasks[0].Reservation
	}

	t.Run("run waits for what sbatch has submitted", func(t *testing.T) {
		reservation := run(t, 0, "waiting for the jobs", "sbatch", "--output=waited", "--wrap=sleep 2; echo $SLURM_JOB_RESERVATION")
		expect(t, "the job's output", string(testenv.Read(t, filepath.Join(work, "waited"))), reservation+"\n")
	})

	t.Run("run fails if a job does, and does not wait for what needed that", func(t *testing.T) {
		run(t, 5, "ended as FAILED", "sh", "-c", `sbatch --dependency=afterok:$(sbatch --parsable --array=1-2 --wrap='exit 5') --wrap=true`)
	})

	t.Run("a retry makes up for a failure", func(t *testing.T) {
		run(t, 0, "", "sh", "-c", `sbatch --wait --wrap=false; sleep 1; sbatch --wrap=true`)
	})

	t.Run("an unmodified Snakefile", func(t *testing.T) {
		testenv.Program(t, "snakemake")
		testenv.Write(t, work, "Snakefile", strings.Replace(snakefile, "echo {wildcards.n}", "printenv SLURM_JOB_RESERVATION", 1))
		agent.shell("chmod 644 " + filepath.Join(work, "Snakefile"))
		reservation := run(t, 0, "given a profile", "snakemake")
		expect(t, "where its jobs ran", string(testenv.Read(t, filepath.Join(work, "total.txt"))), strings.Repeat(reservation+"\n", 3))
	})

	t.Run("of several reservations none is picked", func(*testing.T) {
		booked := bob.submit(`"name": "one", "seconds": 600`, `"name": "two", "seconds": 600`)
		bob.expectOutput(2, "say which task", "env", booked.ID)
		bob.expectOutput(2, "say which task", "run", booked.ID, "--", "true")
		bob.expectOutput(0, "SBATCH_RESERVATION='"+booked.Tasks[1].Reservation, "env", booked.ID, "--task=two")
	})
}

func TestEnvNamesTheReservationAndRunRefusesAtOtherSchedulers(t *testing.T) {
	t.Parallel()
	pbs := func() string {
		return fmt.Sprintf("adapter: pbs, pbs: {bin: %s}, users: {admin: {user: root}}", testenv.MockPBS(t))
	}
	s := serve(t, fmt.Sprintf("sites: [{name: behind, adapter: agent}, {name: direct, %s}]", pbs()))
	s.startAgent("behind", pbs())
	for _, site := range []string{"direct", "behind"} {
		booked := s.status("book", "--site="+site, "--for=1h", "--not-before=+1d")
		queue, _, _ := strings.Cut(booked.Tasks[0].Reservation, ".")
		for _, format := range []string{"sh", "snakemake", "snakemake7", "nextflow"} {
			s.expectOutput(0, "-q "+queue, "env", booked.ID, "--format="+format)
		}
		s.expectOutput(2, "qsub -q "+queue, "run", booked.ID, "--", "true")
	}
}

func TestAJobUnderEnvRunsInItsGridEngineReservation(t *testing.T) {
	t.Parallel()
	cell := testenv.StartGridEngine(t)
	s := serve(t, fmt.Sprintf("sites: [{name: a, adapter: gridengine, gridengine: {bin: %s, queue: main, pe: smp}, users: {admin: {user: root}}}]", cell.Bin))
	booked := s.status("book", "--for=1h")
	script := fmt.Sprintf(`PATH=%s:$PATH; eval "$(%s env %s)" && qstat -j $(qsub -terse -b y sleep 60)`, cell.Bin, binary, booked.ID)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Env = s.command().Env
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(strings.Join(strings.Fields(string(out)), " "), "ar_id: "+booked.Tasks[0].Reservation) {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestParslRunsInItsReservation(t *testing.T) {
	t.Parallel()
	parsl := testenv.Program(t, "process_worker_pool.py")
	cluster := testenv.StartSlurm(t, "a", 2, "CPUS=2")
	s := serve(t, fmt.Sprintf("sites: [{name: a, adapter: slurm, slurm: {conf: %s}, users: {admin: {user: %s}}}]", cluster.Conf, cluster.User))
	work := t.TempDir()
	booked := s.status("book", "--cores=1", "--for=10m")
	config, _ := s.run("env", booked.ID, "--format=parsl")
	testenv.Write(t, work, "parley_config.py", config)
	testenv.Write(t, work, "flow.py", `import parsl
from parley_config import config

@parsl.python_app
def where():
    import os
    return os.environ["SLURM_JOB_RESERVATION"]

with parsl.load(config):
    print(where().result())
`)
	// Without parley run, only the module names the reservation.
	cmd := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(parsl), "python"), "flow.py")
	cmd.Dir = work
	cmd.Env = append(os.Environ(), "SLURM_CONF="+cluster.Conf)
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), booked.Tasks[0].Reservation+"\n") {
		t.Fatalf("%v\n%s\n%s", err, out, config)
	}
}
