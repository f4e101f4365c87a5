package slurm

import (
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
)

func TestHowEachStateEndsARun(t *testing.T) {
	var (
		unseen     = workspace.Record{}
		begun      = workspace.Record{Begun: true}
		succeeded  = workspace.Record{Begun: true, Ended: true, EndedAt: 99}
		late       = workspace.Record{Begun: true, Ended: true, EndedAt: 100}
		failed     = workspace.Record{Begun: true, Ended: true, Code: 3}
		terminated = workspace.Record{Begun: true, Ended: true, Code: 143, Signalled: true}
		stopped    = workspace.Record{Begun: true, Ended: true, Signalled: true}
	)
	for _, c := range []struct {
		job    job
		record workspace.Record
		stage  adapters.Stage
		code   int
	}{
		{job{state: "COMPLETED"}, succeeded, adapters.Exited, 0},
		{job{state: "COMPLETED"}, unseen, adapters.Exited, 0},
		{job{state: "FAILED", code: 3}, failed, adapters.Exited, 3},
		{job{state: "FAILED", code: 3}, unseen, adapters.Exited, 3},
		{job{state: "FAILED", code: 137}, begun, adapters.Exited, 137},
		{job{state: "FAILED", code: 1, reason: "JobLaunchFailure"}, unseen, adapters.Vanished, 0},
		{job{state: "FAILED", code: 128 + 53}, unseen, adapters.Vanished, 0},
		{job{state: "OUT_OF_MEMORY"}, begun, adapters.Exited, 137},
		{job{state: "TIMEOUT"}, terminated, adapters.Killed, 0},
		{job{state: "TIMEOUT"}, stopped, adapters.Killed, 0},
		{job{state: "CANCELLED"}, terminated, adapters.Cancelled, 0},
		{job{state: "CANCELLED"}, late, adapters.Cancelled, 0},
		{job{state: "CANCELLED"}, unseen, adapters.Cancelled, 0},
		{job{state: "CANCELLED", canceller: byAdmin}, terminated, adapters.Vanished, 0},
		{job{state: "CANCELLED", canceller: byParley}, terminated, adapters.Killed, 0},
		{job{state: "CANCELLED", canceller: byParley}, succeeded, adapters.Exited, 0},
		{job{state: "NODE_FAIL"}, terminated, adapters.Vanished, 0},
		{job{state: "NODE_FAIL"}, failed, adapters.Vanished, 0},
		{job{state: "NODE_FAIL"}, succeeded, adapters.Exited, 0},
		{job{state: "PREEMPTED"}, stopped, adapters.Vanished, 0},
		{job{state: "BOOT_FAIL"}, unseen, adapters.Vanished, 0},
		{job{state: "DEADLINE"}, unseen, adapters.Vanished, 0},
		{job{state: "REVOKED"}, unseen, adapters.Vanished, 0},
	} {
		c.job.end = 100
		got := c.job.outcome(c.record)
		if c.job.phase() != finished || got.Stage != c.stage || got.Code != c.code {
			t.Errorf("%+v with %+v: got %+v", c.job, c.record, got)
		}
	}
}

func TestWhichWaitingJobsAreBlocked(t *testing.T) {
	for reason, want := range map[string]bool{
		"None": false, "Resources": false, "Priority": false, "Reservation": false, "ReqNodeNotAvail, May be reserved for other job": false,
		"PartitionTimeLimit": true, "PartitionDown": true, "JobHeldAdmin": true, "QOSMaxWallDurationPerJobLimit": true,
		"ReservationDeleted": true, "ReqNodeNotAvail, UnavailableNodes:n1": true, "launch failed requeued held": true,
	} {
		if got := (job{state: "PENDING", reason: reason}).waiting(); got.Blocked != want {
			t.Errorf("%s: got %+v", reason, got)
		}
	}
}

func TestTheJobThatRanSpeaksForARunThatWasSubmittedTwice(t *testing.T) {
	jobs := parseOwnJobs("7|FAILED|10|11|32000|0|key|NonZeroExitCode\n8|COMPLETED|9|20|0:0|0|key|None\n9|RUNNING|9|99|0|0|a|b|None\n", map[string]bool{"key": true})
	if len(jobs) != 1 || jobs["key"].id != "8" {
		t.Errorf("got %+v", jobs)
	}
}

func TestAccountingSaysWhoCancelled(t *testing.T) {
	for line, want := range map[string]canceller{
		"7|CANCELLED by 1001|10|20|0:0|1001\n": byItsUser,
		"7|CANCELLED by 0|None|20|0:0|1001\n":  byAdmin,
	} {
		if got := parseAccounted(line); got.state != "CANCELLED" || got.canceller != want {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}

func TestQuietJobsAreListedLessOften(t *testing.T) {
	var watch jobWatch
	start := time.Now()
	listings := 0
	for second := range 3600 {
		now := start.Add(time.Duration(second) * time.Second)
		if watch.recent("ann", now) == nil {
			watch.store("ann", map[string]job{"key": {state: "RUNNING"}}, now)
			listings++
		}
	}
	if listings < 360 || listings > 400 {
		t.Errorf("an hour took %d listings", listings)
	}
}

func TestAStoppedProgramHasNotSucceededOnceSlurmForgetsIt(t *testing.T) {
	stopped := workspace.Record{Begun: true, Ended: true, Signalled: true}
	if p := recordedOutcome(stopped, false); p.Stage != adapters.Exited || p.Code != 143 {
		t.Errorf("before its deadline: %+v", p)
	}
	if p := recordedOutcome(stopped, true); p.Stage != adapters.Killed {
		t.Errorf("after its deadline: %+v", p)
	}
	if p := recordedOutcome(workspace.Record{Begun: true, Ended: true}, true); p.Stage != adapters.Exited || p.Code != 0 {
		t.Errorf("one that was left alone: %+v", p)
	}
}
