package agent

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// A run's key becomes its job's name, and its agreement becomes a folder. Their forms keep the
// service away from users' own jobs and files.
var (
	validAgreement = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	validRunKey    = regexp.MustCompile(`^[A-Za-z0-9.-]{1,100}$`)
	validResource  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}$`)
)

// checkRun refuses a run that could not be one of Parley's.
func checkRun(r *adapters.Run, op wire.Op) error {
	switch {
	case r == nil || !validAgreement.MatchString(r.Agreement) || !validRunKey.MatchString(r.Key):
		return deny("the run's agreement or key is malformed")
	case !adapters.IsKey(r.Key) && !strings.HasPrefix(r.Key, r.Agreement):
		return deny("the agent touches only jobs with Parley's names")
	case op != wire.Launch && op != wire.Collect && op != wire.Folder:
		return nil
	case r.Task == "" || r.Program == nil:
		return deny("the run has no task or no program")
	case op != wire.Launch:
		return nil
	case !validKey.MatchString(r.Reservation):
		return errNotKey
	case !wire.Plausible(r.Claim) || len(r.Claim.Hosts) == 0 || r.Lanes < 0 || r.Lanes > 0 && len(r.Claim.Hosts) > 1:
		return deny("its times or size are impossible")
	}
	for _, resource := range r.Claim.Resources {
		if !validResource.MatchString(resource.Name) {
			return deny("%.64q is not a resource's name", resource.Name)
		}
	}
	return nil
}

// execution returns what the service is told of running programs here, or nil if the agent runs none.
func (a *Agent) execution() *wire.Execution {
	if a.config.Executor == nil {
		return nil
	}
	timing := a.config.Executor.Timing()
	return &wire.Execution{
		Clients: a.config.Execute, StartDelay: timing.StartDelay, MinStay: timing.MinStay, PollMS: timing.Poll.Milliseconds(),
		Pilots: timing.Pilots, Rclone: allowsRclone(a.config.Executor),
	}
}

func (a *Agent) executes(client string) bool {
	return a.config.Executor != nil && slices.Contains(a.config.Execute, client)
}

func errNotExecuted(client string) error {
	return deny("its agent runs no programs for the client %.64q", client)
}

// localRun is a run as this site has it: under the client's mapped user, and in the site's time.
type localRun struct {
	*adapters.Run
	skew int64
	// reservation is the client's own that the run names. It is zero if there is none.
	reservation adapters.Claim
}

// localize returns a run whose deadline is no later than the end of its reservation.
func (a *Agent) localize(sent *adapters.Run) localRun {
	a.mu.Lock()
	e := a.entries[sent.Reservation]
	a.mu.Unlock()
	run := *sent
	local := localRun{Run: &run, skew: a.skewOf(e)}
	limit := a.now()
	if e.isFor(sent.User.Name) {
		local.reservation = e.Claim
		limit = e.Claim.End
	}
	run.User = a.config.Users[sent.User.Name]
	run.Claim.Span = slottable.Span{Start: sent.Claim.Start + local.skew, End: sent.Claim.End + local.skew}
	run.Deadline = min(sent.Deadline+local.skew, limit)
	run.Share = nil
	return local
}

// checkPlace refuses a launch outside its client's reservation.
func (r localRun) checkPlace(now int64) error {
	if r.reservation.End <= now {
		return deny("the client has no reservation %s", r.Reservation)
	}
	for _, host := range r.Claim.Hosts {
		if !slices.Contains(r.reservation.Hosts, host) {
			return deny("the node %.64q is not in the reservation", host)
		}
	}
	return nil
}

// launch launches one run, or several that go into one client's pilots. One that fails does not stop the others.
func (a *Agent) launch(ctx context.Context, request wire.Request) error {
	runs := request.Runs
	apart := func(r *adapters.Run) bool { return r == nil || r.Lanes == 0 || r.User != runs[0].User }
	if len(runs) == 0 || len(runs) > runsPerLaunch || len(runs) > 1 && slices.ContainsFunc(runs, apart) {
		return deny("launch takes one run, or a few for one client's pilots")
	}
	var first error
	for i := range runs {
		request.Runs = runs[i : i+1]
		_, err := a.work(ctx, request)
		first = cmp.Or(first, err)
	}
	return first
}

// work carries out a request about one run.
func (a *Agent) work(ctx context.Context, request wire.Request) (response wire.Response, err error) {
	if len(request.Runs) != 1 {
		return response, deny("%s takes one run", request.Op)
	}
	sent := request.Runs[0]
	if err := checkRun(sent, request.Op); err != nil {
		return response, err
	}
	if !a.executes(sent.User.Name) {
		return response, errNotExecuted(sent.User.Name)
	}
	run := a.localize(sent)
	if request.Op == wire.Launch {
		if err := run.checkPlace(a.now()); err != nil {
			return response, err
		}
	}
	if a.config.DryRun {
		return response, errDryRun
	}
	switch request.Op {
	case wire.Launch:
		return response, a.config.Executor.Launch(ctx, run.Run)
	case wire.Folder:
		return carry(ctx, a.service, a.config.Executor, run.Run, request)
	case wire.Cancel:
		a.transfers.abandon(run.Key)
		return response, a.config.Executor.Cancel(ctx, run.Run)
	}
	files, err := a.config.Executor.Files(run.Run)
	if err != nil {
		return response, err
	}
	if request.Op == wire.Collect {
		return response, files.Collect(ctx)
	}
	response.Log, err = files.Log(ctx)
	return response, err
}

// poll asks the executor about all the runs at once. A run that the agent refuses is
// reported as lost, so that it hides nothing of the others.
func (a *Agent) poll(ctx context.Context, sent []*adapters.Run) ([]adapters.Progress, error) {
	if a.config.DryRun { // a poll ends the jobs that are overdue
		return nil, errDryRun
	}
	all := make([]adapters.Progress, len(sent))
	var asked []*adapters.Run
	var indexes []int
	var skews []int64
	for i, r := range sent {
		err := checkRun(r, wire.Poll)
		if err == nil && !a.executes(r.User.Name) {
			err = errNotExecuted(r.User.Name)
		}
		if err != nil {
			all[i] = adapters.Progress{Stage: adapters.Vanished, Reason: err.Error()}
			continue
		}
		run := a.localize(r)
		asked = append(asked, run.Run)
		indexes = append(indexes, i)
		skews = append(skews, run.skew)
	}
	if len(asked) == 0 {
		return all, nil
	}
	found, err := a.config.Executor.Poll(ctx, asked)
	if err != nil {
		return nil, err
	}
	for k, p := range found {
		for _, at := range []*int64{&p.Began, &p.Ended} {
			if *at != 0 {
				*at -= 1000 * skews[k]
			}
		}
		// A launch that still fetches files has no job yet.
		if p.Stage == adapters.Absent && a.transfers.launching(asked[k].Key) {
			p = adapters.Progress{Stage: adapters.Waiting, Reason: "its files are being fetched"}
		}
		all[indexes[k]] = p
	}
	return all, nil
}

// environment returns the variables that point a client's own jobs at its reservation.
func (a *Agent) environment(request wire.Request) ([]api.Setting, error) {
	settings := []api.Setting{{Name: adapters.SchedulerVariable, Value: a.config.Kind}}
	scheduler, ok := a.config.Scheduler.(adapters.Environment)
	if !ok {
		return settings, nil
	}
	// Such a scheduler names a reservation by its key.
	name := request.Reservation.Name
	a.mu.Lock()
	e := a.entries[name]
	a.mu.Unlock()
	if !e.isFor(request.User.Name) {
		return nil, deny("the client has no reservation %.80q", name)
	}
	user, mapped := a.config.Users[request.User.Name]
	if !mapped {
		return nil, deny("its agent has no user for the client %.64q", request.User.Name)
	}
	held := adapters.Reservation{Key: name, Name: name, Claim: e.Claim}
	return append(settings, scheduler.Environment(held, user)...), nil
}

// checkExecution says, for each client under execute, whether its programs can be run.
func (a *Agent) checkExecution(ctx context.Context) (findings []adapters.Finding) {
	for _, client := range a.config.Execute {
		user := a.config.Users[client]
		finding := adapters.Finding{Subject: "programs of " + client, Detail: fmt.Sprintf("the agent can submit them as %s", user.Name)}
		if err := a.config.Executor.Probe(ctx, user); err != nil {
			finding.Detail = err.Error()
			finding.Failed = true
		}
		findings = append(findings, finding)
	}
	return findings
}
