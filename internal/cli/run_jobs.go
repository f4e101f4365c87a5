package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/adapters/command"
)

const (
	// While the command runs, the jobs are listed often enough that Slurm forgets none unseen. It keeps
	// them for MinJobAge, 300 s by default. Afterwards the pause grows from the first to the longest.
	listInterval             = time.Minute
	firstPause, longestPause = 250 * time.Millisecond, 10 * time.Second
)

// reservedJobs follows the Slurm jobs in a reservation, with this machine's own tools.
type reservedJobs struct {
	reservation string
	tools       command.Runner
	earlier     map[string]bool // the ids of those that had ended before the command began
	jobs        map[string]reservedJob
}

type reservedJob struct {
	id, name, state, reason string
	submitted, ended        int64
	code                    int
	// batch is unset for a job of srun or salloc, whose exit status the command has had already.
	batch bool
}

// forgotten is the state of a job that Slurm dropped before its end was seen.
const forgotten = "FORGOTTEN"

var finalStates = []string{
	"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "REVOKED", forgotten,
}

func (j reservedJob) final() bool { return slices.Contains(finalStates, j.state) }

// awaited is unset for a job that waits for something which can no longer happen.
func (j reservedJob) awaited() bool { return !j.final() && j.reason != "DependencyNeverSatisfied" }

// followJobs notes which of a reservation's jobs have ended already.
func followJobs(ctx context.Context, reservation string, env []string) (*reservedJobs, error) {
	// A user's defaults for squeue could hide jobs.
	env = slices.DeleteFunc(slices.Concat(os.Environ(), env), func(v string) bool { return strings.HasPrefix(v, "SQUEUE_") })
	r := &reservedJobs{
		reservation: reservation, tools: command.Runner{Env: append(env, "SLURM_TIME_FORMAT=%s")},
		earlier: map[string]bool{}, jobs: map[string]reservedJob{},
	}
	if err := r.list(ctx); err != nil {
		return nil, fmt.Errorf("cannot follow the reservation's jobs: run this where Slurm's tools reach its site: %w", err)
	}
	for id, j := range r.jobs {
		if j.final() {
			r.earlier[id] = true
			delete(r.jobs, id)
		}
	}
	return r, nil
}

// list brings the jobs up to date.
func (r *reservedJobs) list(ctx context.Context) error {
	out, err := r.tools.Run(ctx, "squeue", "--noheader", "--all", "--array", "--states=all", "--reservation="+r.reservation,
		"--Format=JobArrayID:|,State:|,SubmitTime:|,EndTime:|,exit_code:|,BatchFlag:|,Reason:|,Name:")
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for line := range strings.Lines(out) {
		f := strings.SplitN(strings.TrimSpace(line), "|", 8)
		if len(f) != 8 || r.earlier[f[0]] {
			continue
		}
		var number command.Numbers
		listed[f[0]] = true
		r.jobs[f[0]] = reservedJob{
			id: f[0], state: f[1], submitted: number.Int(f[2]), ended: number.Int(f[3]), code: exitCodeOf(f[4]),
			batch: f[5] != "0", reason: f[6], name: f[7],
		}
	}
	for id, j := range r.jobs {
		if !listed[id] && !j.final() {
			r.jobs[id] = r.accounted(ctx, j)
		}
	}
	return nil
}

// accounted returns a job that squeue no longer lists, as the accounting database has it, if there is one.
func (r *reservedJobs) accounted(ctx context.Context, j reservedJob) reservedJob {
	out, _ := r.tools.Run(ctx, "sacct", "--noheader", "--parsable2", "--allocations", "--jobs="+j.id, "--format=State,ExitCode")
	state, code, _ := strings.Cut(strings.TrimSpace(out), "|")
	state, _, _ = strings.Cut(state, " ") // as in "CANCELLED by 1000"
	j.state = cmp.Or(state, forgotten)
	j.code = exitCodeOf(code)
	return j
}

// exitCodeOf reads "code:signal", or the status of wait(2) that older versions of squeue print.
func exitCodeOf(text string) int {
	first, _, paired := strings.Cut(text, ":")
	code, _ := strconv.Atoi(first)
	if !paired {
		code >>= 8
	}
	return code & 0xff
}

// track lists the jobs now and then, until ctx ends.
func (r *reservedJobs) track(ctx context.Context) {
	for {
		select {
		case <-time.After(listInterval):
			_ = r.list(ctx) // the next listing makes up for it
		case <-ctx.Done():
			return
		}
	}
}

// await returns once no job is left to wait for, or with the cause for which ctx has ended.
// It calls tell with news for the user.
func (r *reservedJobs) await(ctx context.Context, tell func(string)) error {
	for pause := firstPause; ; pause = min(pause*5/4, longestPause) {
		err := r.list(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			tell(fmt.Sprint("cannot list the reservation's jobs, and will try again: ", err))
		case slices.ContainsFunc(slices.Collect(maps.Values(r.jobs)), reservedJob.awaited):
			tell("waiting for the jobs in the reservation " + r.reservation)
		default:
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// failures returns the batch jobs that did not succeed, oldest first. An engine's retry makes up
// for a failure: a job of the same name that was submitted after it, and succeeded.
func (r *reservedJobs) failures() []reservedJob {
	lastSuccess := map[string]int64{} // by name: when it was submitted
	for _, j := range r.jobs {
		if j.state == "COMPLETED" {
			lastSuccess[j.name] = max(lastSuccess[j.name], j.submitted)
		}
	}
	var failed []reservedJob
	for _, j := range r.jobs {
		retried := lastSuccess[j.name] >= j.ended && lastSuccess[j.name] > j.submitted
		if j.batch && j.final() && j.state != "COMPLETED" && !retried {
			failed = append(failed, j)
		}
	}
	slices.SortFunc(failed, func(a, b reservedJob) int { return cmp.Or(cmp.Compare(a.ended, b.ended), cmp.Compare(a.id, b.id)) })
	return failed
}

func (j reservedJob) describeFailure() string {
	if j.state == forgotten {
		return fmt.Sprintf("Slurm no longer says how the job %s (%s) ended", j.id, j.name)
	}
	return fmt.Sprintf("the job %s (%s) ended as %s, with the exit code %d", j.id, j.name, j.state, j.code)
}
