package system

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

// tally is a file to which each of many programs appends its number.
type tally string

func newTally(t testing.TB) tally {
	t.Helper()
	path := testenv.Write(t, testenv.OpenDir(t), "ran", "")
	if err := os.Chmod(path, 0o666); err != nil {
		t.Fatal(err)
	}
	return tally(path)
}

func (f tally) script(number any) string { return fmt.Sprintf("echo %v >>%s", number, f) }

// count returns how many runs there have been, and of how many programs.
func (f tally) count() (runs, programs int) {
	text, _ := os.ReadFile(string(f)) // newTally has made it
	numbers := strings.Fields(string(text))
	slices.Sort(numbers)
	return len(numbers), len(slices.Compact(numbers))
}

// workflow returns a request for so many programs, which first run a piece of shell script.
func (f tally) workflow(programs int, first string) string {
	var tasks []string
	for i := range programs {
		tasks = append(tasks, script(fmt.Sprint("t", i), first+f.script(i)))
	}
	return `{"tasks": [{` + strings.Join(tasks, "}, {") + "}]}"
}

func (f tally) bag(programs int, first string) string {
	return fmt.Sprintf(`{"bag": {"ranges": ["i=1..%d"]}, "tasks": [{"runtime": "10s", "command": ["sh", "-c", %q]}]}`, programs, first+f.script("{i}"))
}

func (s *service) bookText(request string) api.Status {
	s.t.Helper()
	return s.status("book", testenv.Write(s.t, s.t.TempDir(), "offer.json", request))
}

func jobsSoFar(cluster *testenv.Slurm) int {
	return strings.Count(cluster.Run("squeue", "--noheader", "--states=all"), "\n")
}

func TestPilotsThroughAnAgent(t *testing.T) {
	t.Parallel()
	s, agent, cluster := startAgentSite(t, "")
	alice := s.as("alice")
	const programs = 200

	for kind, request := range map[string]func(tally, int, string) string{"workflow": tally.workflow, "bag": tally.bag} {
		t.Run("a "+kind+" outlives both ends", func(t *testing.T) {
			ran, before := newTally(t), jobsSoFar(cluster)
			booked := alice.bookText(request(ran, programs, "sleep 0.2; id -un; umask; "))
			awaitRuns := func(least int) {
				testenv.Eventually(t, "some programs have run", func() bool {
					runs, _ := ran.count()
					return runs >= least
				})
			}
			awaitRuns(programs / 4)
			agent.kill()
			agent.start()
			awaitRuns(programs / 2)
			s.kill()
			s.start()
			done := alice.await(booked)
			runs, distinct := ran.count()
			expect(t, "runs and programs", [2]int{runs, distinct}, [2]int{programs, programs})
			if done.Bag != nil {
				expect(t, "the tally", done.Bag.Tally, api.Tally{Tasks: programs, Succeeded: programs})
				expect(t, "a log", alice.log(done, "7"), userAccount+"\n0022\n")
			} else {
				expect(t, "tasks that succeeded at once", strings.Count(outcomes(done), "succeeded 1 exit 0"), programs)
			}
			if jobs := jobsSoFar(cluster) - before; jobs > 20 {
				t.Errorf("it took %d jobs", jobs)
			}
			testenv.Eventually(t, "the queue is empty", func() bool { return cluster.Run("squeue", "--noheader") == "" })
		})
	}

	t.Run("jobs get their cores beside pilots", func(t *testing.T) {
		const says = "echo $SLURM_JOB_NAME"
		var tasks []string
		for i := range 40 {
			tasks = append(tasks, script(fmt.Sprint("t", i), says))
		}
		tasks = append(tasks, script("wide", says)+`, "cores": 2, "after": ["t0"]`)
		done := alice.await(alice.submit(tasks...))
		expect(t, "tasks that succeeded at once", strings.Count(outcomes(done), "succeeded 1 exit 0"), len(tasks))
		expect(t, "the short one was in a pilot", strings.Contains(alice.log(done, "t39"), "pilot"), true)
		expect(t, "the wide one had a job", strings.HasPrefix(alice.log(done, "wide"), done.ID), true)
	})
}

// BenchmarkShortProgramsOnSlurm times 1,000 programs on 16 cores, from the request until Parley has every
// result. Its peer is a loop of sbatch, until the last program has run.
func BenchmarkShortProgramsOnSlurm(b *testing.B) {
	const programs = 1000
	measure := func(name string, start func(*testing.B) (*testenv.Slurm, func(tally))) {
		b.Run(name, func(b *testing.B) {
			cluster, run := start(b)
			for b.Loop() {
				ran := newTally(b)
				run(ran)
				runs, distinct := ran.count()
				expect(b, "runs and programs", [2]int{runs, distinct}, [2]int{programs, programs})
			}
			b.ReportMetric(float64(b.N*programs)/b.Elapsed().Seconds(), "programs/s")
			b.ReportMetric(float64(jobsSoFar(cluster))/float64(b.N), "jobs")
		})
	}
	measure("sbatch", func(b *testing.B) (*testenv.Slurm, func(tally)) {
		cluster := testenv.StartSlurm(b, "a", 4, "CPUS=4")
		return cluster, func(ran tally) {
			for i := range programs {
				cluster.Run("sbatch", "--output=/dev/null", "--time=1", "--wrap="+ran.script(i))
			}
			for runs, until := 0, time.Now().Add(10*time.Minute); runs < programs && time.Now().Before(until); runs, _ = ran.count() {
				time.Sleep(50 * time.Millisecond)
			}
		}
	})
	for kind, request := range map[string]func(tally, int, string) string{"workflow": tally.workflow, "bag": tally.bag} {
		measure(kind+"/direct", func(b *testing.B) (*testenv.Slurm, func(tally)) {
			cluster := testenv.StartSlurm(b, "a", 4, "CPUS=4")
			s := serve(b, fmt.Sprintf("sites: [{name: a, adapter: slurm, slurm: {conf: %s, work_dir: %s}, users: {admin: {user: %s}}}]",
				cluster.Conf, cluster.WorkDir(), userAccount))
			return cluster, func(ran tally) { s.runToEnd(request(ran, programs, "")) }
		})
		measure(kind+"/agent", func(b *testing.B) (*testenv.Slurm, func(tally)) {
			s, _, cluster := startAgentSite(b, "")
			return cluster, func(ran tally) { s.runToEnd(request(ran, programs, "")) }
		})
	}
}

// runToEnd books a request, and waits for its end with as little load as it can.
func (s *service) runToEnd(request string) {
	s.t.Helper()
	id := s.bookText(request).ID
	testenv.Eventually(s.t, "the agreement ends", func() bool {
		time.Sleep(200 * time.Millisecond)
		var now struct {
			State api.State `json:"state"`
		}
		_, body := s.call(http.MethodGet, "/v1/agreements/"+id, "", "Accept:application/json")
		if err := json.Unmarshal(body, &now); err != nil {
			s.t.Fatalf("%v: %.200s", err, body)
		}
		return now.State.Final()
	})
}
