package system

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/ledger"
	"parley.example/parley/registry/team"
)

func (s *service) workerArguments(name string, more ...string) []string {
	s.t.Helper()
	me, err := user.Current()
	if err != nil {
		s.t.Fatal(err)
	}
	return append([]string{"worker", "--name", name, "--cpus=1", "--run-as", me.Username, "--state", filepath.Join(s.dir, name), "--allow=alice"}, more...)
}

// startWorker runs one as a new provider of the same name, and waits until it is in a team.
func (s *service) startWorker(name, joins string, more ...string) *exec.Cmd {
	s.t.Helper()
	owner := s.as(name)
	owner.run("registry", "register", "provider")
	cmd := owner.command(s.workerArguments(name, more...)...)
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // it may have ended
	testenv.Eventually(s.t, name+" is in "+joins, func() bool { return s.member(joins, name).Pings > s.member(joins, name).Lost })
	return cmd
}

func (s *service) member(of, name string) api.Member {
	s.t.Helper()
	for _, m := range output[team.Status](s, "team", "show", of).Members {
		if m.Name == name {
			return m
		}
	}
	return api.Member{}
}

func (s *service) foundTeam(name, more string) {
	s.t.Helper()
	s.expectOutput(0, "team:"+name, "team", "found", testenv.Write(s.t, s.dir, name+".json", fmt.Sprintf(`{"name": %q, %s}`, name, more)))
}

func TestTeamFinishesABagThoughItsLeaderIsKilled(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	s.foundTeam("crew", `"rates": {"processor": "360"}, "testing": {"interval_ms": 200, "max_reply_ms": 1000, "down_after": 3}`)
	leader := s.startWorker("w1", "crew")
	s.startWorker("w2", "crew")
	s.startWorker("w3", "crew")
	s.run("account", "open", "alice")
	s.run("account", "deposit", "alice", "100")
	alice, results := s.as("alice"), testenv.Write(t, s.dir, "results", "")
	alice.expectOutput(1, "no site can take it: local runs no programs", "quote", "--for=1s", "--", "true") // and the team is not asked

	// The leader's tasks wait once half are done, so it is killed in the middle of one.
	const tasks, script = 18, `while [ $PARLEY_HOSTS = w1 ] && [ $(cat "$2" | wc -l) -ge 6 ]; do touch "$2.stuck"; sleep 1; done; sleep 0.3; echo $1 | tee -a "$2"`
	booked := alice.status("book", "--site=team:crew", fmt.Sprint("--range=i=1..", tasks), "--default-runtime=2s", "--budget=50", "--", "sh", "-c", script, "sh", "{i}", results)
	testenv.Eventually(t, "the leader is in a task, half-way", func() bool {
		_, err := os.Stat(results + ".stuck")
		return err == nil
	})
	if err := leader.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	done := alice.await(booked)
	expect(t, "the tally", done.Bag.Tally, api.Tally{Tasks: tasks, Succeeded: tasks})
	lines := strings.Fields(string(testenv.Read(t, results)))
	if len(lines) != tasks || len(slices.Compact(slices.Sorted(slices.Values(lines)))) != tasks {
		t.Errorf("the results are %v", lines)
	}
	expect(t, "the log of the first task, whoever ran it", alice.log(done, "1"), "1\n")

	s.kill()
	s.start()
	after := output[team.Status](s, "team", "show", "crew")
	expect(t, "the roles and the term", fmt.Sprint(s.member("crew", "w2").Role, " ", s.member("crew", "w3").Role, " ", after.Term), "leader mirror 2")
	expect(t, "the bookings that the team broke", after.Broken, 1)
	var paid api.Money
	for _, name := range []string{"w1", "w2", "w3"} {
		statement := output[ledger.Statement](s, "account", "statement", name)
		if len(statement.Rows) != 1 || statement.Rows[0].Amount <= 0 {
			t.Fatalf("%s was paid %+v", name, statement.Rows)
		}
		paid += statement.Rows[0].Amount
	}
	expect(t, "what the workers got", paid, *done.Cost)
	expect(t, "what the client has left", output[ledger.Account](s, "account", "show", "alice").Balance, 10000-paid)
}

func TestWorkerTakesTheBestProposalAndClientsTender(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	const quick = `"testing": {"interval_ms": 100, "max_reply_ms": 500, "down_after": 2, "pings": 2, "tests": 2, "to_pass": 1}`
	s.foundTeam("poor", `"rates": {"processor": "1"}, `+quick)
	s.foundTeam("rich", `"rates": {"processor": "2"}, "limit": 2, `+quick)
	s.foundTeam("picky", `"rates": {"processor": "9"}, "needs": {"software": ["Maple"]}`)
	stranger := s.as("stranger")
	stranger.expectOutput(3, "is not in the registry", s.workerArguments("x")...)
	stranger.run("registry", "register", "provider")
	stranger.expectOutput(3, "it pays 1.80 an hour", s.workerArguments("x", "--min-wage=2")...)

	pricing := testenv.Write(t, s.dir, "pricing", "#!/bin/sh\ngrep -v alice | grep -q '\"name\":\"w2\"' && echo 1.25")
	if err := os.Chmod(pricing, 0o700); err != nil {
		t.Fatal(err)
	}
	s.startWorker("w1", "rich", "--pricing", pricing)
	flaky := s.startWorker("w2", "rich")
	expect(t, "the wage that the leader named", s.member("rich", "w2").Wage.String(), "1.25")
	night := time.Now().UTC().Add(3 * time.Hour).Truncate(time.Minute)
	leaver := s.startWorker("w3", "poor", "--zone=UTC", "--hours="+night.Format("15:04-")+night.Add(time.Hour).Format("15:04"))

	was := s.member("poor", "w3")
	expect(t, "the extended term", s.status("team", "extend", was.ID, "1d").End, was.Until.Add(24*time.Hour))
	s.run("account", "open", "alice")
	s.run("account", "deposit", "alice", "100")
	alice := s.as("alice")
	soon, cheap := alice.status("team", "tender", "--for=30m", "--weights=end=3", "--book"), alice.status("team", "tender", "--for=30m", "--weights=cost=3", "--book")
	expect(t, "the soonest and the cheapest", fmt.Sprint(soon.Tasks[0].Site, " ", cheap.Tasks[0].Site, " ", cheap.Start, " ", cheap.Cost), fmt.Sprint("team:rich team:poor ", night, " 0.50"))
	stranger.expectOutput(3, "has no machine that works for the client stranger", "team", "tender", "--for=30m")

	if err := leaver.Process.Signal(syscall.SIGTERM); err != nil || flaky.Process.Signal(syscall.SIGSTOP) != nil {
		t.Fatal("cannot signal the workers")
	}
	testenv.Eventually(t, "one has left, and the poor one is removed", func() bool { return s.member("poor", "w3").ID+s.member("rich", "w2").ID == "" })
	s.expectOutput(0, "team:poor", "team", "found", testenv.Write(t, s.dir, "poor.json", `{"name": "poor", "min_reputation": 0.4}`))
	s.as("w3").expectOutput(3, "w3 has 0.33", s.workerArguments("again", "--team=poor", "--min-reputation=0")...)
}

func TestTeamKeepsAProgramAndItsFilesOnOneMachine(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	s.foundTeam("crew", `"limit": 2`)
	s.startWorker("small", "crew", "--cpus=2")
	s.startWorker("large", "crew", "--cpus=4")
	alice := s.as("alice")
	alice.expectOutput(0, "4 cores, 1 node", "quote", "--site=team:crew", "--cores=4", "--for=1m", "--", "true")
	alice.expectOutput(2, "at most 4 cores on a node", "quote", "--site=team:crew", "--cores=5", "--for=1m", "--", "true")
	done := alice.await(alice.status("book", "--site=team:crew", testenv.Write(t, s.dir, "steps.json", `{"tasks": [
		{"name": "a", "seconds": 3, "command": ["sh", "-c", "echo a >x"], "staging": [{"file": "x", "target": "a"}]},
		{"name": "b", "seconds": 3, "command": ["sh", "-c", "echo b >x"], "staging": [{"file": "x", "target": "b"}]},
		{"name": "c", "seconds": 5, "after": ["a", "b"], "command": ["cat", "a", "b"],
		 "staging": [{"file": "a", "source": "a"}, {"file": "b", "source": "b"}]}]}`)))
	expect(t, "what the last task read", alice.log(done, "c"), "a\nb\n")
}

func TestWorkerComesBackOnOtherTerms(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	s.foundTeam("crew", `"testing": {"interval_ms": 200, "down_after": 100}`)
	first, owner, alice := s.startWorker("w", "crew"), s.as("w"), s.as("alice")
	owner.expectOutput(1, "already: stop it", s.workerArguments("w")...)
	owner.expectOutput(2, "an account of its own", s.workerArguments("w", "--allow=bob")...)
	owner.expectOutput(2, "--pricing", s.workerArguments("w", "--pricing=/none")...)

	mark := filepath.Join(s.dir, "begun")
	booked := alice.status("book", "--site=team:crew", "--for=1m", "--", "sh", "-c", `[ -e "$0" ] || { touch "$0"; sleep 60; }; echo done`, mark)
	testenv.Eventually(t, "the task has begun", func() bool {
		_, err := os.Stat(mark)
		return err == nil
	})
	_, _ = first.Process.Kill(), first.Wait() // it is killed, so it fails
	owner.expectOutput(2, "parley cancel", s.workerArguments("w", "--cpus=2")...)
	s.startWorker("w", "crew", "--hours=00:00-24:00", "--zone=UTC")
	testenv.Eventually(t, "the team knows its hours", func() bool { return s.member("crew", "w").Hours == "00:00-24:00" })
	expect(t, "the log of the second attempt", alice.log(alice.await(booked), "task"), "done\n")
	alice.expectOutput(0, "team:crew lost its run", "watch", booked.ID)
}

// disbandWhileBooked returns a paid booking at a team that was then disbanded.
func disbandWhileBooked(t *testing.T) (*service, api.Status) {
	s := serve(t, "")
	s.foundTeam("crew", `"rates": {"processor": "2"}, "testing": {"interval_ms": 200}`)
	s.startWorker("w", "crew")
	s.fund("alice", "100")
	start := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	booked := s.as("alice").status("book", "--site=team:crew", "--for=1h", "--not-before="+start)
	s.expectOutput(0, "crew", "team", "disband", "crew")
	return s, booked
}

func TestDisbandingCostsOnlyTheTeamItsReputation(t *testing.T) {
	t.Parallel()
	s, _ := disbandWhileBooked(t)
	s.foundTeam("crew", `"testing": {"interval_ms": 200}`)
	expect(t, "what the team broke: a membership and a booking", output[team.Status](s, "team", "show", "crew").Broken, 2)
	again := s.as("w").command(s.workerArguments("again", "--min-reputation=0")...)
	if err := again.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = again.Process.Kill(), again.Wait() })
	testenv.Eventually(t, "the worker is back", func() bool { return s.member("crew", "again").Pings > 0 })
	expect(t, "the worker's reputation", s.member("crew", "again").Reputation, 0.5)
	s.as("alice").expectOutput(0, "team:crew", "quote", "--site=team:crew", "--for=1m")
}

func TestDisbandingEndsWhatWasBookedAndReturnsTheEscrow(t *testing.T) {
	s, booked := disbandWhileBooked(t)
	alice := s.as("alice")
	testenv.Eventually(t, "the booking has ended", func() bool { return alice.status("show", booked.ID).State.Final() })
	alice.expectOutput(0, "its team was disbanded", "show", booked.ID)
	expect(t, "what the client has", output[ledger.Account](s, "account", "show", "alice").Balance, 10000)
	if sites, _ := s.run("sites"); strings.Contains(sites, "team:crew") {
		t.Errorf("the site is still listed:\n%s", sites)
	}
}
