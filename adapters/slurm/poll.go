package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/adapters/workspace"
)

const (
	// accountingLag is how many seconds the accounting database is given to learn of a job's end.
	accountingLag = 30
	// closeToDeadline is how many seconds before its deadline a run is looked at in every poll.
	closeToDeadline = 30
	// longestEpilog is how many seconds a success waits for Slurm to confirm it. A job
	// whose node has died may be COMPLETING for ever.
	longestEpilog = 5
)

// Poll implements adapters.Executor.
func (e Executor) Poll(ctx context.Context, runs []*adapters.Run) ([]adapters.Progress, error) {
	type owner struct{ user, agreement string }
	inPilots := map[owner][]*adapters.Run{}
	var jobs []*adapters.Run
	for _, r := range runs {
		if of := (owner{r.User.Name, r.Agreement}); r.Lanes > 0 {
			inPilots[of] = append(inPilots[of], r)
		} else {
			jobs = append(jobs, r)
		}
	}
	found := map[*adapters.Run]adapters.Progress{}
	for _, theirs := range inPilots {
		statuses, err := e.pollPilots(ctx, theirs)
		for i, r := range theirs {
			switch {
			case err != nil:
				found[r] = unreadable(err)
			case statuses[i].AsJob:
				jobs = append(jobs, r)
			case statuses[i].Progress.Implausible(): // the files are the user's to change
				found[r] = unreadable(errors.New("its pilot's files are damaged"))
			default:
				statuses[i].Progress.Reason = fmt.Sprintf("%.400s", statuses[i].Progress.Reason)
				found[r] = statuses[i].Progress
			}
		}
	}
	if err := e.pollJobs(ctx, jobs, found); err != nil {
		return nil, err
	}
	all := make([]adapters.Progress, len(runs))
	for i, r := range runs {
		all[i] = found[r]
	}
	return all, ctx.Err()
}

// unreadable keeps trouble with one run from hiding the others. Waiting claims nothing of that one.
func unreadable(err error) adapters.Progress {
	return adapters.Progress{Stage: adapters.Waiting, Reason: fmt.Sprint("its state cannot be read: ", err)}
}

// pollJobs adds to found how the runs stand that are jobs of their own.
func (e Executor) pollJobs(ctx context.Context, runs []*adapters.Run, found map[*adapters.Run]adapters.Progress) error {
	byUser := map[string][]*adapters.Run{}
	for _, r := range runs {
		byUser[r.User.Name] = append(byUser[r.User.Name], r)
	}
	for user, theirs := range byUser {
		jobs, err := e.jobsOf(ctx, user, theirs)
		if err != nil {
			return err
		}
		for _, r := range theirs {
			found[r], err = e.progress(ctx, r, jobs[r.Key])
			if err != nil {
				found[r] = unreadable(err)
			}
		}
	}
	return nil
}

// jobsOf returns the jobs of one user's runs, by key. Asked for one user, the
// controller sends only that user's jobs; asked for several, it sends the whole queue.
func (e Executor) jobsOf(ctx context.Context, user string, runs []*adapters.Run) (map[string]job, error) {
	now := time.Now()
	recent := e.watch.recent(user, now)
	needsNews := func(r *adapters.Run) bool {
		phase := recent[r.Key].phase()
		return phase != pending && phase != executing || now.Unix() >= r.Deadline-closeToDeadline
	}
	if !slices.ContainsFunc(runs, needsNews) {
		return recent, nil
	}
	wanted := map[string]bool{}
	for _, r := range runs {
		wanted[r.Key] = true
	}
	jobs, err := e.listJobs(ctx, user, wanted)
	if err != nil {
		return nil, err
	}
	e.watch.store(user, jobs, now)
	return jobs, nil
}

// listJobs returns those of a user's jobs that have the wanted names.
func (e Executor) listJobs(ctx context.Context, user string, wanted map[string]bool) (map[string]job, error) {
	out, err := e.tools.Run(ctx, "squeue", "--noheader", "--all", "--states=all", "--sort=i", "--user="+user, "--Format="+ownJobFormat)
	return parseOwnJobs(out, wanted), err
}

func (e Executor) progress(ctx context.Context, r *adapters.Run, j job) (adapters.Progress, error) {
	overdue := time.Now().Unix() >= r.Deadline
	switch {
	case j.phase() == executing && overdue:
		return adapters.Progress{Stage: adapters.Running}, e.cancelJob(ctx, r)
	case j.phase() == executing:
		e.extend(ctx, r, j)
		e.warn(ctx, r, j)
		return adapters.Progress{Stage: adapters.Running}, nil
	case j.phase() == pending && overdue:
		return j.waiting(), e.cancelJob(ctx, r)
	case j.phase() == pending && !j.requeued:
		return j.waiting(), nil
	}
	record, err := e.Record(ctx, r)
	if err != nil && j.state != "COMPLETED" {
		return adapters.Progress{}, err
	}
	switch {
	case j.phase() == pending:
		return e.afterRequeue(ctx, r, j, record)
	case j.phase() == finishing && exitedCleanly(record) && time.Now().Unix() > j.end+longestEpilog:
		return record.Progress(), nil
	case j.phase() == finishing: // only its last state tells a failure from a cancellation
		return adapters.Progress{Stage: adapters.Running}, nil
	case j.phase() == forgotten:
		return e.afterPurge(ctx, r, record)
	case j.state == "CANCELLED" && !j.succeededFirst(record):
		j.canceller, err = e.whoCancelled(ctx, r, j)
	default:
		err = nil
	}
	return j.outcome(record), err
}

// extend raises the time limit of a running job to its run's deadline. The last second is added
// only when the deadline is close, so that until then the time after it can be booked.
// If Slurm refuses, the next poll asks again.
func (e Executor) extend(ctx context.Context, r *adapters.Run, j job) {
	end := r.Deadline
	if time.Now().Unix() < r.Deadline-closeToDeadline {
		end -= endSecond
	}
	if j.end == 0 || j.end >= end {
		return
	}
	if _, err := e.tools.Run(ctx, "scontrol", "update", "JobId="+j.id, "EndTime="+timestamp(end)); err == nil {
		e.watch.wake(r.User.Name)
	}
}

// afterRequeue judges a job that Slurm has put back in the queue. If its script had
// begun, it would not run the program a second time, so the job is cancelled.
func (e Executor) afterRequeue(ctx context.Context, r *adapters.Run, j job, record workspace.Record) (adapters.Progress, error) {
	if !record.Begun {
		return j.waiting(), nil
	}
	progress := record.Progress()
	if !record.Ended || record.Signalled {
		progress = adapters.Progress{Stage: adapters.Vanished, Reason: fmt.Sprintf("Slurm stopped and requeued its job %s", j.id)}
	}
	return progress, e.cancelJob(ctx, r)
}

// afterPurge judges a run that the controller does not know. It forgets a job
// MinJobAge after its end, but the accounting database and the run's records do not.
func (e Executor) afterPurge(ctx context.Context, r *adapters.Run, record workspace.Record) (adapters.Progress, error) {
	now := time.Now().Unix()
	if !record.Begun && now < r.Claim.Start+e.Timing().StartDelay { // it is about to be launched
		return record.Progress(), nil
	}
	j, err := e.accounted(ctx, r)
	if err == nil && j.phase() == finished {
		if e.cancelledByParley(r, j) {
			j.canceller = byParley
		}
		return j.outcome(record), nil
	}
	if err == nil && j.phase() == executing && !record.Ended && now < r.Deadline { // squeue may have failed without a word
		return adapters.Progress{Stage: adapters.Running}, nil
	}
	return recordedOutcome(record, now >= r.Deadline), nil
}

// recordedOutcome judges a run by its own records alone. A program that was told
// to stop may exit with zero, but it has not succeeded.
func recordedOutcome(record workspace.Record, timeIsUp bool) adapters.Progress {
	cutShort := record.Begun && (!record.Ended || record.Signalled)
	switch {
	case cutShort && timeIsUp:
		return adapters.Progress{Stage: adapters.Killed}
	case record.Ended && record.Signalled:
		code := cmp.Or(record.Code, 128+int(syscall.SIGTERM))
		return adapters.Progress{Stage: adapters.Exited, Code: code, Reason: "its job was told to stop, and Slurm no longer says why"}
	}
	return record.Progress()
}

// accounted returns a run's job as the accounting database has it.
func (e Executor) accounted(ctx context.Context, r *adapters.Run) (job, error) {
	since := min(r.Claim.Start, time.Now().Unix()) - day
	out, err := e.tools.Run(ctx, "sacct", "--noheader", "--parsable2", "--allocations", "--user="+r.User.Name, "--name="+r.Key,
		"--starttime="+timestamp(max(0, since)), "--format="+accountedFormat)
	return parseAccounted(out), err
}

func (e Executor) cancelledByParley(r *adapters.Run, j job) bool {
	return j.end >= r.Deadline || e.watch.wasCancelled(r.Key) || e.watch.wasCancelled(r.Reservation)
}

// whoCancelled asks the accounting database, since only that records it. Without
// one, a cancellation is the user's unless the job's reservation has gone too.
func (e Executor) whoCancelled(ctx context.Context, r *adapters.Run, j job) (canceller, error) {
	if e.cancelledByParley(r, j) {
		return byParley, nil
	}
	accounted, err := e.accounted(ctx, r)
	if accounted.state == "CANCELLED" {
		return accounted.canceller, nil
	}
	if !command.Says(err, "storage is disabled") && time.Now().Unix() < j.end+accountingLag {
		return byItsUser, errors.New("the accounting database does not yet say who cancelled its job")
	}
	all, err := e.readReservations(ctx)
	if err != nil {
		return byItsUser, err
	}
	if _, err := find(all, r.Reservation); errors.Is(err, command.ErrNotFound) {
		return byAdmin, nil
	}
	return byItsUser, nil
}
