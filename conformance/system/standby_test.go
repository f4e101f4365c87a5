package system

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/cgroup"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/ledger"
)

func TestStandbyRunsAnApplication(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: here, nodes: 1, execute: [admin], shares: {cgroup: /nowhere}}]")
	s.expectOutput(0, "Parameter word (text)", "app", "publish", testenv.Write(t, s.dir, "echo.json", `{"name": "echo",
		"parameters": [{"name": "word", "type": "text"}, {"name": "n", "type": "integer", "default": 2}],
		"milestones": [{"name": "prepared", "prints": "before"}, {"name": "never", "prints": "no such text"}],
		"configurations": [{"site": "here", "quality": 7, "seconds": 1, "before": ["echo", "before"], "after": ["echo", "after"],
			"command": ["printf", "<%s>\\n", "{word}", "{n}x{quality}"]}]}`))
	alice := s.as("alice")
	a := alice.status("app", "book", "echo", "--within=30s", "--for=1h")
	expect(t, "the share where nothing enforces one", a.Standby.Provisions[0].Share, 0)
	out, exit := alice.run("app", "run", a.ID, "word=$(id); 'a' b", "--wait")
	if exit != 0 || !strings.HasPrefix(out, "before\n<$(id); 'a' b>\n<2x7>\nafter\n") || !strings.Contains(out, "[x] prepared\n[ ] never") {
		t.Errorf("exit %d:\n%s", exit, out)
	}
	alice.expectOutput(2, "start with '-'", "app", "run", a.ID, "word=--help")
	expect(t, "the runs learned from", alice.status("app", "quote", "echo", "--from=+2h", "--for=1h").Standby.Provisions[0].Samples, 1)
	_, document := alice.call("GET", "/v1/agreements/"+a.ID, "")
	_, template := alice.call("GET", "/v1/templates/application/echo", "")
	if err := testenv.Validate(t, document, template); err != nil {
		t.Error(err)
	}
}

func TestARunThatEndsWhileTheServiceIsDownHasMetItsBound(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: here, nodes: 1, execute: [admin]}]")
	s.run("app", "publish", testenv.Write(t, s.dir, "nap.json", `{"name": "nap", "configurations": [{"site": "here", "seconds": 1, "command": ["sleep", "1"]}]}`))
	a := s.status("app", "book", "nap", "--within=5s", "--for=1h")
	run := output[api.Run](s, "app", "run", a.ID)
	await := func(phase api.Phase) {
		testenv.Eventually(t, "the run is "+string(phase), func() bool {
			run = output[api.Run](s, "app", "status", a.ID, "1")
			return run.Phase == phase || run.Phase.Final()
		})
	}
	await(api.Running)
	s.kill()
	time.Sleep(time.Until(run.Due) + time.Second)
	s.start()
	await(api.Succeeded)
	expect(t, "whether it met its bound", run.Verdict == api.Met, !run.Ended.After(run.Due))
}

func TestAShareIsEnforcedUntilItsSlotEnds(t *testing.T) {
	t.Parallel()
	i := slices.IndexFunc(cgroup.Roots, func(g cgroup.Group) bool { return g.Probe() == nil })
	if i < 0 {
		testenv.Lacking(t, "no control group can be written to")
	}
	s := serve(t, "sites: [{name: here, nodes: 1, execute: [admin], shares: {}}]")
	s.run("app", "publish", testenv.Write(t, s.dir, "nap.json", `{"name": "nap",
		"configurations": [{"site": "here", "seconds": 1, "command": ["sh", "-c", "echo $$; exec sleep 60"]}]}`))
	a := s.status("app", "book", "nap", "--within=3s", "--for=1h")
	expect(t, "the share", a.Standby.Provisions[0].Share, 49)
	s.run("app", "run", a.ID)
	group := string(cgroup.Roots[i].Child("parley-" + a.ID + "-0"))
	read := func(files ...string) (text string) {
		for _, file := range files {
			content, _ := os.ReadFile(filepath.Join(group, file)) // each version has its own
			text += string(content)
		}
		return text
	}
	testenv.Eventually(t, "the program is held to 45% of a core", func() bool {
		pid, _ := s.run("app", "output", a.ID, "1")
		return pid != "" && strings.Contains(read("cgroup.procs"), pid) && strings.HasPrefix(read("cpu.cfs_quota_us", "cpu.max"), "9000")
	})
	testenv.Eventually(t, "it goes on without its share", func() bool {
		run := output[api.Run](s, "app", "status", a.ID, "1")
		return strings.ContainsAny(read("cpu.cfs_quota_us", "cpu.max"), "-m") && run.Phase == api.Running && run.Verdict == api.Missed
	})
	s.expectOutput(0, "cancelled", "app", "stop", a.ID, "1")
	testenv.Eventually(t, "its group is gone", func() bool { return read("cpu.stat") == "" })
}

func TestBagMeetsItsDeadlineOnLeasedNodesThoughOneIsKilled(t *testing.T) {
	t.Parallel()
	s := serve(t, `sites:
  - {name: home, nodes: 1, execute: [admin]}
  - {name: farm, nodes: 8, owner: bob, clients: [bob], execute: [admin], sell: {market: spot, price: 90}}
`)
	output[ledger.Account](s, "account", "open", "admin")
	output[ledger.Entry](s, "account", "deposit", "admin", "100")
	s.expectOutput(0, "spot", "market", "open", testenv.Write(t, s.dir, "spot.json", fmt.Sprintf(
		`{"name": "spot", "mechanism": "combinatorial", "slots": 5, "slot_seconds": 10, "lead_seconds": 1, "start": %q, "clearing": {"orders": 1}}`,
		time.Now().Add(6*time.Second).UTC().Format(time.RFC3339))))
	// The last task's first run says which supervisor is its node (the leader of its session), and waits to be killed.
	const tasks, script = 24, `if [ "$1" = 24 ] && mkdir "$2/doomed"; then echo $(cut -d" " -f6 /proc/$$/stat) $$ >"$2/doomed/pids"; exec sleep 60; fi; sleep 1; echo "$1" >>"$2/results"`
	booked := s.status("book", fmt.Sprint("--range=i=1..", tasks), "--default-runtime=3s", "--by=+50s", "--budget=50", "--", "sh", "-c", script, "sh", "{i}", s.dir)
	expect(t, "its state while it bids", booked.State, api.Pending)
	var pids []string
	testenv.Eventually(t, "the doomed task runs", func() bool {
		text, _ := os.ReadFile(filepath.Join(s.dir, "doomed", "pids"))
		pids = strings.Fields(string(text))
		return len(pids) == 2
	})
	for _, text := range pids {
		if pid, err := strconv.Atoi(text); err != nil || syscall.Kill(pid, syscall.SIGKILL) != nil {
			t.Fatalf("cannot kill %q", text)
		}
	}
	done := s.await(booked)
	expect(t, "the tally", done.Bag.Tally, api.Tally{Tasks: tasks, Succeeded: tasks})
	expect(t, "the deadline", done.Guarantees[0], api.GuaranteeStatus{Name: "deadline", State: api.Fulfilled})
	expect(t, "a block is leased", slices.ContainsFunc(done.Tasks, func(t api.TaskStatus) bool { return t.Leased }), true)
	expect(t, "the last task's attempts", output[api.Page[api.BagTask]](s, "tasks", done.ID).Items[tasks-1].Attempts, 2)
	results := strings.Fields(string(testenv.Read(t, filepath.Join(s.dir, "results"))))
	if len(results) != tasks || len(slices.Compact(slices.Sorted(slices.Values(results)))) != tasks {
		t.Errorf("the results are %v", results)
	}
}

func TestBagFromASpreadsheetComparesItsResults(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: here, nodes: 3, execute: [admin]}]")
	table := testenv.Write(t, s.dir, "sheet.csv", "\ufeffRuns for March;;\r\n\r\nName;Rate;Noise\r\nsteady;0,5;\r\n;;\r\nnoisy;1,25;yes\r\n")
	done := s.await(s.status("book", "--bag", table, "--for=20s", "--compare", "--", "sh", "-c", `echo "$1" ${2:+$$}`, "sh", "{rate}", "{noise}"))
	expect(t, "the log", s.log(done, "steady"), "0.5\n")
	s.expectOutput(0, "steady succeeded here 2 noisy failed here 3 no two of its 3 runs printed the same", "tasks", done.ID)
	_, document := s.call("GET", "/v1/agreements/"+done.ID, "")
	if err := testenv.Validate(t, document); err != nil {
		t.Error(err)
	}
}
