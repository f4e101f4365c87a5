package slurm

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"syscall"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/adapters/workspace"
)

// job is one of our runs, as squeue or sacct lists it. The zero value is a job
// that Slurm does not know.
type job struct {
	id         string
	state      string
	reason     string
	start, end int64 // zero if Slurm gives none
	code       int   // the script's exit code, or 128 and the signal that ended it
	requeued   bool
	canceller  canceller
}

// canceller is who cancelled a job.
type canceller int

const (
	byItsUser canceller = iota
	byAdmin
	byParley
)

// phase groups the states in squeue's manual by what Parley does about them.
type phase int

const (
	forgotten phase = iota
	pending
	executing
	finishing // it has ended, and Slurm does not yet say how
	finished
)

func (j job) phase() phase {
	switch j.state {
	case "":
		return forgotten
	case "PENDING", "CONFIGURING", "POWER_UP_NODE", "EXPEDITING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT":
		return pending
	case "COMPLETING", "STAGE_OUT":
		return finishing
	case "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL",
		"LAUNCH_FAILED", "RECONFIG_FAIL", "REVOKED":
		return finished
	}
	// RUNNING, SUSPENDED, STOPPED, RESIZING, SIGNALING, and any state of a later
	// version. The run's deadline ends a job that stays in one of those.
	return executing
}

// passingReason matches the reasons for waiting that end by themselves: the job's
// turn has not come, or other jobs have to end first.
var passingReason = regexp.MustCompile(`^(None|Priority|Resources|Prolog|Cleaning|BeginTime|Reservation$|WaitingForScheduling|SchedDefer|` +
	`Licenses|BurstBuffer(Resources|StageIn)|Nodes required|ReqNodeNotAvail(, May be reserved|$)|$)`)

// waiting returns the progress of a job that is pending.
func (j job) waiting() adapters.Progress {
	reason := j.reason
	held := strings.HasSuffix(j.state, "_HOLD") || j.state == "SPECIAL_EXIT"
	if held || reason == "None" {
		reason = j.state
	}
	return adapters.Progress{
		Stage:   adapters.Waiting,
		Reason:  fmt.Sprintf("its job %s waits in Slurm (%.200s)", j.id, reason),
		Blocked: held || !passingReason.MatchString(j.reason),
	}
}

// succeededFirst reports whether the program had succeeded before Slurm ended its
// job. One that is told to stop may exit with zero too.
func (j job) succeededFirst(record workspace.Record) bool {
	return exitedCleanly(record) && record.EndedAt < j.end
}

func exitedCleanly(record workspace.Record) bool {
	return record.Ended && record.Code == 0 && !record.Signalled
}

// outcome says how a finished job's run ended.
func (j job) outcome(record workspace.Record) adapters.Progress {
	p := adapters.Progress{Began: 1000 * j.start, Ended: 1000 * j.end, Folder: record.Folder}
	switch {
	case j.state == "COMPLETED", j.succeededFirst(record):
		// Slurm's word is enough, since a shared file system may be slow to show the records.
		p.Stage = adapters.Exited
		return p
	case j.state == "FAILED" && j.reason != "JobLaunchFailure" && (record.Begun || j.reason != "RaisedSignal" && j.code > 0 && j.code < 128):
		p.Stage = adapters.Exited
		p.Code = cmp.Or(record.Code, j.code, 1)
		return p
	case j.state == "OUT_OF_MEMORY":
		p.Stage = adapters.Exited
		p.Code = cmp.Or(record.Code, 128+int(syscall.SIGKILL))
		p.Reason = fmt.Sprintf("its job %s used more memory than was agreed (OUT_OF_MEMORY)", j.id)
	case j.state == "TIMEOUT":
		p.Stage = adapters.Killed
		p.Reason = fmt.Sprintf("its job %s reached its time limit (TIMEOUT)", j.id)
	case j.state == "CANCELLED" && j.canceller == byParley:
		p.Stage = adapters.Killed
	case j.state == "CANCELLED" && j.canceller == byAdmin:
		p.Stage = adapters.Vanished
		p.Reason = fmt.Sprintf("the site cancelled its job %s", j.id)
	case j.state == "CANCELLED":
		p.Stage = adapters.Cancelled
		p.Reason = fmt.Sprintf("its job %s was cancelled with scancel", j.id)
	default:
		p.Stage = adapters.Vanished
		p.Reason = fmt.Sprintf("Slurm ended its job %s as %s", j.id, j.state)
	}
	return p
}

// supersedes reports whether j says more of a run than another job of the same
// name. A launch whose answer was lost is repeated, and the job that comes second
// to the run's folder exits at once.
func (j job) supersedes(other job) bool {
	rank := func(j job) int {
		switch {
		case j.phase() == forgotten:
			return 0
		case j.state == "FAILED" && j.code == workspace.StagingFailed:
			return 1
		case j.phase() == pending:
			return 2
		case j.phase() == finished && j.state != "COMPLETED":
			return 3
		}
		return 4
	}
	return rank(j) > rank(other)
}

// exitCode reads "code:signal", or the status of wait(2) that older versions of squeue print.
func exitCode(text string) int {
	var number command.Numbers
	first, second, paired := strings.Cut(text, ":")
	code := number.Int(first)
	signal := number.Int(second)
	if !paired {
		signal = code & 0x7f
		code >>= 8
	}
	if signal > 0 {
		return 128 + int(signal)
	}
	return int(code)
}

// ownJobFormat has the reason last, since that is free text.
const ownJobFormat = "JobID:|,State:|,StartTime:|,EndTime:|,exit_code:|,RestartCnt:|,Name:|,Reason:"

// parseOwnJobs returns the jobs that have the wanted names. A user's other jobs
// may have any name, so their lines are passed over unread.
func parseOwnJobs(out string, wanted map[string]bool) map[string]job {
	jobs := map[string]job{}
	for line := range strings.Lines(out) {
		f := strings.SplitN(strings.TrimSpace(line), "|", 8)
		if len(f) != 8 || !wanted[f[6]] {
			continue
		}
		j := job{id: f[0], state: f[1], code: exitCode(f[4]), requeued: f[5] != "0", reason: f[7]}
		if j.phase() != pending { // a pending job's times are only a forecast
			j.start = optionalNumber(f[2])
			j.end = optionalNumber(f[3])
		}
		if j.supersedes(jobs[f[6]]) {
			jobs[f[6]] = j
		}
	}
	return jobs
}

const accountedFormat = "JobIDRaw,State,Start,End,ExitCode,UID"

// parseAccounted reads what sacct says of the jobs of one run.
func parseAccounted(out string) job {
	var best job
	for line := range strings.Lines(out) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 6 {
			continue
		}
		state, uid, named := strings.Cut(f[1], " by ")
		j := job{id: f[0], state: state, start: optionalNumber(f[2]), end: optionalNumber(f[3]), code: exitCode(f[4])}
		if !named || uid != f[5] {
			j.canceller = byAdmin
		}
		if j.supersedes(best) {
			best = j
		}
	}
	return best
}
