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
)

// standForecast books the forecast's four scripts for each day, from a few seconds on.
func (s *service) standForecast(folder, name string, modelSeconds int) api.Status {
	s.t.Helper()
	for _, step := range []string{"fetch", "pre", "model", "post"} {
		testenv.Write(s.t, folder, step+".sbatch", string(testenv.Read(s.t, testenv.Shared(s.t, "cases/forecast/"+step+".sbatch"))))
	}
	request := testenv.Write(s.t, folder, "forecast.yaml", fmt.Sprintf(`name: %s
tasks:
  - {script: fetch.sbatch}
  - {script: pre.sbatch, after: [fetch]}
  - {script: model.sbatch, after: [pre], overrun: 2m, environment: {MODEL_SECS: %d}}
  - {script: post.sbatch, after: [model]}
`, name, modelSeconds))
	at := time.Now().Add(10 * time.Second).UTC().Format(time.TimeOnly)
	return s.bookFrom(folder, request, "--every=day", "--at="+at, "--zone=UTC", "--within=15m", "--ahead=2")
}

// awaitFirstDate returns a series once the tasks of its first date are over, and how they ended.
func (s *service) awaitFirstDate(booked api.Status) (now api.Status, phases string) {
	s.t.Helper()
	for _, awaited := range booked.Tasks[:4] {
		testenv.Eventually(s.t, awaited.Name+" is over", func() bool {
			time.Sleep(time.Second)
			now = s.status("show", booked.ID)
			task := now.Tasks[slices.IndexFunc(now.Tasks, func(task api.TaskStatus) bool { return task.Name == awaited.Name })]
			if task.Phase.Final() {
				phases += fmt.Sprint(task.Phase, " ", task.Attempts, "; ")
			}
			return task.Phase.Final()
		})
	}
	return now, phases
}

// A test cannot wait for days, so two standing series stand for two days of one.
func TestAForecastStandsThroughTheAgent(t *testing.T) {
	t.Parallel()
	if os.Getenv("PARLEY_TEST_ALL") == "" {
		t.Skip("it waits four minutes for its reservations: set PARLEY_TEST_ALL=1")
	}
	smtp := testenv.StartSMTP(t)
	cluster := testenv.StartSlurm(t, "a", 4, "CPUS=4", "SLURM_USER="+agentAccount)
	s := serve(t, "reconcile: 5s\nsites: [{name: a, adapter: agent}]\n"+mailKeys(smtp))
	s.startSudoAgent("a", "conf: "+cluster.Conf, "")
	alice := s.as("alice")
	const address = "alice@example.org"
	alice.notifyByEmail(smtp, address, "--on=failure")

	slowFolder, brokenFolder := submitFolder(t), submitFolder(t)
	if err := os.Mkdir(filepath.Join(brokenFolder, "ic.dat"), 0o755); err != nil { // so that pre cannot write it
		t.Fatal(err)
	}
	slow := alice.standForecast(slowFolder, "slow", 70) // its script asks for a minute
	broken := alice.standForecast(brokenFolder, "broken", 1)

	brokenNow, phases := alice.awaitFirstDate(broken)
	expect(t, "the day that fails", phases, "succeeded 1; failed 1; skipped 0; skipped 0; ")
	slowNow, phases := alice.awaitFirstDate(slow)
	expect(t, "the day that overruns", phases, strings.Repeat("succeeded 1; ", 4))
	expect(t, "its product", onlyFile(t, slowFolder, "product.txt"), "fc\n")
	printed := onlyFile(t, slowFolder, "model-*.out")
	expect(t, "the model was told to wind up", strings.Contains(printed, "USR1"), false)
	expect(t, "the model had more time", slowNow.Tasks[2].End.Sub(slowNow.Tasks[2].Start) >= 70*time.Second, true)
	expect(t, "it met its deadline", slowNow.Tasks[3].End.Before(slow.Start.Add(15*time.Minute)), true)
	expect(t, "its problem", slowNow.Problem, "")

	letters := smtp.Take(address)
	if len(letters) != 1 {
		t.Fatalf("the letters are %+v", letters)
	}
	expectToContain(t, "the letter", letters[0].Body, "broken", "pre@")
	for booked, now := range map[*api.Status]api.Status{&slow: slowNow, &broken: brokenNow} {
		expect(t, "the state", now.State, api.Observed)
		expect(t, "the tasks, with those of one more date", len(now.Tasks), len(booked.Tasks)+4)
	}
}
