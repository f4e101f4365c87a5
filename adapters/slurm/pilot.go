package slurm

import (
	"context"
	"fmt"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/pilot"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

var _ pilot.Scheduler = Executor{}

// AskPilots implements pilot.Asker.
func (e Executor) AskPilots(ctx context.Context, request pilot.Request) ([]pilot.Status, error) {
	if e.Pilots != nil {
		return e.Pilots.AskPilots(ctx, request)
	}
	w, err := e.workspace(request.Runs[0])
	if err != nil {
		return nil, err
	}
	return e.desk.Do(ctx, e, w, request)
}

// SubmitPilot implements pilot.Scheduler. The job may last as long as its reservation. Where a limit
// could bind a wide or a long job, it asks only for what the run's own job would.
func (e Executor) SubmitPilot(ctx context.Context, w workspace.Workspace, name, script string) (pilot.Job, error) {
	r := *w.Run
	job := pilot.Job{Reservation: r.Reservation, Host: r.Claim.Host(), Lanes: 1}
	q, err := e.requestFor(ctx, &r)
	if err != nil {
		return job, err
	}
	reservations, err := e.readReservations(ctx)
	if err != nil {
		return job, err
	}
	if held, err := find(reservations, r.Reservation); err == nil {
		r.Deadline = max(r.Deadline, held.End)
	}
	now := time.Now().Unix()
	most := q.layout.mostMinutes(q.limits)
	switch {
	case most < defaultMinutes(slottable.Span{Start: now, End: r.Deadline}, q.layout.startDelay):
		job.Until = now + most*minute
	case !q.limited(api.Cores) && !q.limited(api.Memory):
		all, _ := q.cores()
		job.Lanes = int(max(1, min(int64(r.Lanes), all/max(1, r.Claim.Cores))))
	}
	r.Key = name
	r.Claim.Processes = 1
	r.Claim.Cores *= int64(job.Lanes)
	r.Claim.Memory *= int64(job.Lanes)
	return job, e.submit(ctx, w, q, script)
}

// CancelPilot implements pilot.Scheduler.
func (e Executor) CancelPilot(ctx context.Context, w workspace.Workspace, name string) error {
	return e.cancelJob(ctx, &adapters.Run{Key: name, User: w.Run.User})
}

// pollPilots says how the runs of one agreement and user stand.
func (e Executor) pollPilots(ctx context.Context, runs []*adapters.Run) ([]pilot.Status, error) {
	request := pilot.Request{Op: pilot.Poll, Runs: runs}
	statuses, err := e.AskPilots(ctx, request)
	if err != nil {
		return nil, err
	}
	// Each pilot's job stands for a run that lasts as long as the last of those in it.
	standIns := map[string]*adapters.Run{}
	for i, status := range statuses {
		if other := standIns[status.Pilot]; status.Pilot != "" && (other == nil || other.Deadline < runs[i].Deadline) {
			standIn := *runs[i]
			standIn.Key = status.Pilot
			standIns[status.Pilot] = &standIn
		}
	}
	jobs := e.checkPilots(ctx, runs[0], standIns)
	request.Ended = map[string]adapters.Progress{}
	for i, status := range statuses {
		job, known := jobs[status.Pilot]
		switch {
		case known && job.Over():
			request.Ended[status.Pilot] = job
		case known && job.Stage == adapters.Waiting && status.Progress.Stage == adapters.Waiting:
			statuses[i].Progress = job
		}
	}
	if len(request.Ended) == 0 {
		return statuses, nil
	}
	return e.AskPilots(ctx, request) // a run may have ended by itself just before its pilot did
}

// checkPilots returns how the jobs of pilots stand, as far as is known. Their runs are
// asked after many times a second, so the controller is asked only now and then.
func (e Executor) checkPilots(ctx context.Context, first *adapters.Run, standIns map[string]*adapters.Run) map[string]adapters.Progress {
	known, due := e.pilotWatch.recent(first.Agreement, standIns)
	if !due {
		return known
	}
	wanted := map[string]bool{}
	for name := range standIns {
		wanted[name] = true
	}
	jobs, err := e.listJobs(ctx, first.User.Name, wanted)
	if err != nil { // the files still tell of the runs, while the controller is away
		e.pilotWatch.store(first.Agreement, known)
		return known
	}
	found := map[string]adapters.Progress{}
	for name, standIn := range standIns {
		if progress, err := e.pilotProgress(ctx, standIn, jobs[name]); err == nil {
			found[name] = progress
		}
	}
	e.pilotWatch.store(first.Agreement, found)
	return found
}

// pilotProgress says what the state of a pilot's job means for the runs in it that have not ended.
func (e Executor) pilotProgress(ctx context.Context, r *adapters.Run, j job) (adapters.Progress, error) {
	var err error
	switch {
	case j.phase() == pending && j.requeued:
		return adapters.Progress{Stage: adapters.Vanished, Reason: fmt.Sprintf("Slurm stopped and requeued its job %s", j.id)}, e.cancelJob(ctx, r)
	case j.phase() == pending:
		return j.waiting(), nil
	case j.phase() == executing:
		e.extend(ctx, r, j)
	case j.phase() == forgotten:
		j, _ = e.accounted(ctx, r) // there may be no accounting database
	case j.state == "CANCELLED":
		j.canceller, err = e.whoCancelled(ctx, r, j)
	}
	if j.phase() == forgotten {
		return adapters.Progress{Stage: adapters.Vanished, Reason: "Slurm no longer knows its pilot job"}, nil
	}
	if j.phase() != finished {
		return adapters.Progress{Stage: adapters.Running}, nil
	}
	outcome := j.outcome(workspace.Record{})
	outcome.Began, outcome.Ended = 0, 0
	if j.state == "COMPLETED" || j.state == "FAILED" || j.state == "TIMEOUT" { // none of these is a program's doing
		outcome = adapters.Progress{Stage: adapters.Vanished, Reason: fmt.Sprintf("its pilot job %s ended as %s", j.id, j.state)}
	}
	return outcome, err
}
