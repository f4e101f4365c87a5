package system

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// startRunningGrid serves the built-in site "here" and a Slurm cluster of each name.
func startRunningGrid(t *testing.T, names ...string) *grid {
	t.Helper()
	g := &grid{clusters: map[string]*testenv.Slurm{}}
	config := []string{"reconcile: 1s", "sites:", "  - {name: here, nodes: 2, execute: [admin]}"}
	for _, name := range names {
		g.clusters[name] = testenv.StartSlurm(t, name, 4, "CPUS=4")
		config = append(config, fmt.Sprintf("  - {name: %s, adapter: slurm, slurm: {conf: %s, work_dir: %s, start_delay: 5s}, users: {admin: {user: %s}}}",
			name, g.clusters[name].Conf, t.TempDir(), g.clusters[name].User))
	}
	g.service = serve(t, strings.Join(config, "\n"))
	return g
}

// diamond returns a workflow whose last task prints the sum of the numbers to 100,
// and whose middle tasks each add half of them and say in which reservation.
func diamond(dir string) string {
	add := `echo $SLURM_JOB_RESERVATION; %s -n 50 numbers | awk '{s += $1} END {print s}' >$PARLEY_TASK`
	task := func(name, sites, after, text string) string {
		return fmt.Sprintf(`{"name": %q, "seconds": 20, "command": ["sh", "-c", %q], "directory": %q, "sites": [%s], "after": [%s]}`, name, text, dir, sites, after)
	}
	return `{"tasks": [` + strings.Join([]string{
		task("split", `"here"`, "", "sleep 3; seq 100 >numbers"),
		task("left", `"a", "b"`, `"split"`, fmt.Sprintf(add, "head")),
		task("right", `"b"`, `"split"`, fmt.Sprintf(add, "tail")),
		task("join", `"here"`, `"left", "right"`, "echo $(($(cat left) + $(cat right)))"),
	}, ",") + "]}"
}

func TestDiamondAcrossSlurmAndThisMachine(t *testing.T) {
	t.Parallel()
	g := startRunningGrid(t, "a", "b")
	book := func() api.Status {
		dir := t.TempDir()
		a := g.status("book", testenv.Write(t, dir, "offer.json", diamond(dir)), "--by=+10m")
		expect(t, "the site of left", a.Tasks[1].Site, "a")
		return a
	}
	expectKept := func(a api.Status) {
		t.Helper()
		expect(t, "state", a.State, api.Complete)
		expect(t, "tasks", outcomes(a), "split succeeded 1 exit 0; left succeeded 1 exit 0; right succeeded 1 exit 0; join succeeded 1 exit 0")
		expect(t, "sum", g.log(a, "join"), "5050\n")
		for _, task := range a.Tasks[1:3] {
			expect(t, "the reservation of "+task.Name, g.log(a, task.Name), task.Reservation+"\n")
		}
		expect(t, "guarantees", len(a.Guarantees), 4)
		for _, guarantee := range a.Guarantees {
			expect(t, guarantee.Name, guarantee.State, api.Fulfilled)
		}
		testenv.Eventually(t, "the clusters keep nothing", func() bool { return g.held() == 0 })
	}
	expectKept(g.await(book()))

	a := book()
	g.clusters["a"].Run("scontrol", "delete", "ReservationName="+a.Tasks[1].Reservation)
	a = g.await(a)
	expectKept(a)
	expect(t, "the site of left, once its reservation is deleted", a.Tasks[1].Site, "b")
}

func TestProgramsThatFillACluster(t *testing.T) {
	t.Parallel()
	g := startRunningGrid(t, "a")
	task := func(name string, seconds int, text, more string) string {
		return fmt.Sprintf(`"name": %q, "sites": ["a"], "nodes": 4, "seconds": %d, "command": ["sh", "-c", %q]%s`, name, seconds, text, more)
	}
	// Each is followed at once by another reservation, and the retry has only its own to run in.
	a := g.submit(task("long", 600, "sleep 2; [ -f tried ] || { touch tried; exit 3; }", `, "retries": 1`), task("short", 5, "true", `, "after": ["long"]`),
		`"name": "next", "sites": ["a"], "nodes": 4, "seconds": 600, "after": ["short"]`)
	testenv.Eventually(t, "the programs end", func() bool {
		a = g.status("show", a.ID)
		return a.Tasks[1].Phase.Final()
	})
	expect(t, "tasks", outcomes(a), "long succeeded 2 exit 0; short succeeded 1 exit 0; next  0")
}

func TestHundredTasksInEnvelopes(t *testing.T) {
	t.Parallel()
	g, dir := startRunningGrid(t, "a"), t.TempDir()
	task := func(name, text string, after ...string) string {
		return fmt.Sprintf(`"name": %q, "seconds": 10, "command": ["sh", "-c", %q], "directory": %q, "sites": ["a"], "after": [%s]`, name, text, dir, strings.Join(after, ","))
	}
	tasks, leaves := []string{task("seed", "echo 0 >seed")}, []string{}
	for i := 1; i <= 98; i++ {
		from := "seed"
		if i > 49 {
			from = fmt.Sprint("n", i-49)
		}
		tasks = append(tasks, task(fmt.Sprint("n", i), fmt.Sprintf("echo $(($(cat %s) + %d)) $SLURM_JOB_RESERVATION | { read n r; echo $n >n%[2]d; echo $r; }", from, i), strconv.Quote(from)))
		leaves = append(leaves, strconv.Quote(fmt.Sprint("n", i)))
	}
	booked := g.submit(append(tasks, task("sum", "cat n[5-9][0-9] | awk '{s += $1} END {print s}'", leaves...))...)
	if n := g.held(); n != len(booked.Envelopes) || n == 0 || n > 20 {
		t.Errorf("Slurm has %d reservations for %+v", n, booked.Envelopes)
	}
	a := g.await(booked)
	t.Logf("%v; planned for %v, and took %v", booked.Notes, booked.End.Sub(booked.Start), a.End.Sub(a.Start))
	expect(t, "problem", a.Problem, "")
	expect(t, "tasks that ran once and succeeded", strings.Count(outcomes(a), "succeeded 1 exit 0"), 100)
	expect(t, "sum", g.log(a, "sum"), fmt.Sprintln(98*99/2))
	for _, task := range a.Tasks[1:99] {
		expect(t, "the reservation of "+task.Name, g.log(a, task.Name), task.Reservation+"\n")
	}
	testenv.Eventually(t, "Slurm keeps nothing", func() bool { return g.held() == 0 })
}

const snakefile = `
rule all:
    input: "total.txt"

rule part:
    output: "part{n}.txt"
    shell: "echo {wildcards.n} > {output}"

rule total:
    input: expand("part{n}.txt", n=[1, 2, 3])
    output: "total.txt"
    shell: "cat {input} > {output}"
`

func TestOwnEngineOnSlurm(t *testing.T) {
	t.Parallel()
	snakemake, g := testenv.Program(t, "snakemake"), startRunningGrid(t, "a")
	cluster := g.clusters["a"]
	for name, args := range map[string][]string{"the environment": {"--cluster=sbatch", "--jobs=4"}, "a profile": {"--profile=."}} {
		t.Run("Snakemake finds the reservation through "+name, func(t *testing.T) {
			a, work := g.status("book", "--site=a", "--nodes=2", "--for=1h", "--not-before=+2s"), t.TempDir()
			profile, _ := g.run("env", a.ID, "--format=snakemake7")
			testenv.Write(t, work, "config.yaml", profile)
			testenv.Write(t, work, "Snakefile", snakefile)
			before := cluster.Run("squeue", "--noheader", "--states=all", "--sort=i", "--format=%v")

			// The reservation's name is asked for while it still exists.
			cmd := g.command(append([]string{"run", a.ID, "--", "sh", "-c", `"$@" && squeue --noheader --states=all --sort=i --format=%v >jobs`, "-", snakemake}, args...)...)
			cmd.Dir, cmd.Env = work, append(cmd.Env, "CI=true") // then Snakemake looks at its jobs every second
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			expect(t, "total.txt", string(testenv.Read(t, filepath.Join(work, "total.txt"))), "1\n2\n3\n")
			expect(t, "the jobs' reservations", string(testenv.Read(t, filepath.Join(work, "jobs"))), before+strings.Repeat(a.Tasks[0].Reservation+"\n", 4))
			expect(t, "state", g.await(a).State, api.Complete)
			testenv.Eventually(t, "the rest is released", func() bool { return g.held() == 0 })
		})
	}

	t.Run("the exit status is passed on", func(t *testing.T) {
		a := g.status("book", "--site=a", "--for=1h")
		_, exit := g.run("run", a.ID, "--", "srun", "--time=1", "sh", "-c", "exit 7")
		expect(t, "exit status", exit, 7)
		expect(t, "problem", g.await(a).Problem, `task "block": its work exited with 7`)
	})
}
