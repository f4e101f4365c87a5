package metasched

import (
	"context"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/metasched/timetable"
)

const (
	// maxSiteFaults is how many attempts at one task the sites' faults may waste before it is given up.
	maxSiteFaults = 3
	// launchSlack is how many seconds late a task may start in the place that it has.
	launchSlack = 3
)

// startRun orders a run in a place that the agreement holds or has borrowed. It is
// how workflows and tenants alike start programs.
func (s *step) startRun(place dispatch.Place, run adapters.Run) dispatch.Attempt {
	run.Key = fmt.Sprint(s.record.ID, "-", s.table.Runs)
	run.Agreement = s.record.ID
	run.Reservation = place.Reservation
	s.table.Runs++
	order := &dispatch.Order{Site: place.Site, Run: run}
	if place.Borrowed {
		order.Loan = place.Key
	}
	s.provider.dispatcher.Submit(s.change, order)
	return dispatch.Attempt{Key: run.Key, Site: place.Site, User: run.User, Host: run.Claim.Host(), Ordered: s.now, Task: run.Task, Deadline: run.Deadline}
}

// follow returns how a run stands. Once the outcome is Over, it must not be asked about that run again.
func (s *step) follow(attempt dispatch.Attempt) dispatch.Outcome {
	dispatcher := s.provider.dispatcher
	outcome := dispatcher.Follow(s.change, s.record.ID, attempt)
	if outcome.Over() {
		return outcome
	}
	// Nothing more will be heard from a site that is gone, or that is no longer set up to run programs.
	if fault := s.provider.sites.Fault(attempt.Site, "", nil); fault.Gone {
		dispatcher.Forget(s.change, attempt)
		return dispatch.Lost(fault.Reason)
	}
	if site := s.provider.sites.Find(attempt.Site); outcome.Silent && (site == nil || site.Executor == nil) {
		dispatcher.Cancel(s.change, s.record.ID, attempt)
		return dispatch.Lost(attempt.Site + " no longer runs programs")
	}
	return outcome
}

// mayStart reports whether all that a task waits for has succeeded, long enough ago, and its inputs are in place.
func (s *step) mayStart(i int) bool {
	if s.table.Blocked(i) {
		return false
	}
	for _, edge := range s.table.Workflow.Tasks[i].After {
		if s.table.Tasks[edge.From].End+edge.Gap > s.now {
			return false
		}
	}
	return s.hasInputs(i)
}

// launch starts each program whose time has come.
func (s *step) launch() {
	s.dueNow = false
	for _, i := range s.table.Current(s.now) {
		task := s.table.Tasks[i]
		inItsTime := task.Start <= s.now && s.now < task.End
		if task.Phase != api.Waiting || !inItsTime || len(task.Gates) > 0 || task.Lost || task.Redo != "" || !s.mayStart(i) {
			continue
		}
		// A site that cannot be reached gets the order all the same, and hears of it when it is back.
		user, err := s.provider.sites.Find(task.Site).RunsAs(s.record.Owner)
		if err != nil && agreement.CodeOf(err) != agreement.Unavailable {
			s.fail(i, s.blameSite(task, fmt.Sprint(task.Site, " ", err)))
			continue
		}
		task.Attempts++
		task.Phase = api.Starting
		task.Reason = ""
		task.ExitCode = nil
		task.Overran = 0
		task.AskAgain = 0
		task.Last = dispatch.Attempt{User: user, Ordered: s.now}
		task.Last = s.startRun(placeOf(task), s.orderFor(i).Run)
		task.Last.Task, task.Last.Deadline = "", 0 // Task.Attempt supplies them
		s.table.Changed(i)
	}
	s.skipSuccessors()
}

func placeOf(task *timetable.Task) dispatch.Place {
	return dispatch.Place{Name: task.Name, Site: task.Site, Claim: task.Claim, Key: task.Reservation, Reservation: task.NameAtSite()}
}

// orderFor returns the order for a task's latest attempt.
func (s *step) orderFor(i int) *dispatch.Order {
	task := s.table.Tasks[i]
	run := task.Attempt().Run(s.record.ID)
	run.Reservation = task.NameAtSite()
	run.Claim = task.Claim
	run.Program = s.table.Workflow.Tasks[i].Program
	run.Lanes = s.lanesFor(i)
	run.Signal = s.table.Workflow.Tasks[i].Signal()
	if !adapters.IsKey(task.Reservation) && len(task.Hosts) == 0 {
		// At a built-in site it starts at some point in the second after its start, or a little late.
		run.Deadline += 1 + min(launchSlack, max(0, task.Last.Ordered-task.Start))
	}
	return &dispatch.Order{Site: task.Site, Run: *run}
}

// followRun takes in what the site has reported of a task's attempt.
func (s *step) followRun(i int) {
	task := s.table.Tasks[i]
	outcome := s.follow(task.Attempt())
	if task.Phase == api.Starting && outcome.Since > 0 {
		task.Phase = api.Running
		task.Last.Began = outcome.Since
		s.table.Changed(i)
		s.emit(TaskStarted, task, "is running at %s", task.Site)
	}
	if outcome.Over() {
		s.endAttempt(i, outcome)
		return
	}
	risk := ""
	if outcome.Silent {
		risk = fmt.Sprintf("%s has not said how it ended", task.Site)
	} else if outcome.Blocked {
		risk = outcome.Reason
	}
	if risk == task.Reason {
		return
	}
	task.Reason = risk
	s.table.Changed(i)
	if risk != "" {
		s.blameSite(task, risk)
		s.emit(TaskAtRisk, task, "is at risk: %s", risk)
	}
}

// endAttempt decides what the end of an attempt means for its task.
func (s *step) endAttempt(i int, outcome dispatch.Outcome) {
	task := s.table.Tasks[i]
	if outcome.Stage == adapters.Exited && outcome.Code >= 0 {
		task.ExitCode = &outcome.Code
	}
	if outcome.Party == "" {
		s.finish(i, api.Succeeded, "")
		return
	}
	var b blame
	switch {
	case outcome.Stage == adapters.Killed:
		b = s.blameKill(i, outcome)
	case outcome.Party == api.ProviderParty:
		b = s.blameSite(task, outcome.Cause)
	default:
		b = clientsFault(outcome.Cause)
	}
	if b.party == api.ConsumerParty {
		task.Failures++
	}
	if outcome.Final || task.Failures > s.table.Workflow.Tasks[i].Retries || task.Attempts-task.Failures >= maxSiteFaults {
		s.fail(i, b)
		return
	}
	task.Phase = api.Waiting
	task.Redo = b.party
	task.Reason = b.reason
	s.table.Changed(i)
	s.emit(TaskRetrying, task, "will run again: %s", b.reason)
}

// blameKill says whose fault it is that a task was killed at the end of its place.
func (s *step) blameKill(i int, outcome dispatch.Outcome) blame {
	task, asked := s.table.Tasks[i], &s.table.Workflow.Tasks[i]
	length := asked.Length(task.Site, s.provider.speedOf(task.Site)) + task.Overran
	ran := s.now - task.Last.Began
	if outcome.Began > 0 && outcome.Ended > 0 { // the site knows better, if the service was down or cut off
		ran = (outcome.Ended - outcome.Began + 999) / 1000
	}
	fetches := slices.ContainsFunc(asked.Program.Staging, func(t agreement.Transfer) bool { return workspace.IsWeb(t.Source) })
	switch {
	case task.Phase == api.Running && ran+1 >= length: // whole seconds make a run seem up to one shorter than it was
		return clientsFault(fmt.Sprintf("it was killed after its wall time of %d s", length))
	case fetches && task.End-task.Last.Ordered+launchSlack >= length:
		return clientsFault(fmt.Sprintf("it was killed after its wall time of %d s, which includes fetching its inputs", length))
	case s.record.AcceptedLate:
		return clientsFault("its hold was accepted too late for it to have its whole time")
	case task.Reason != "":
		return s.blameSite(task, "it did not get its whole time: "+task.Reason)
	}
	return s.blameSite(task, fmt.Sprintf("%s started it too late for it to have its whole time", task.Site))
}

// speedOf returns the speed of a site, which is 1 if the site is gone.
func (p *Provider) speedOf(name string) float64 {
	if site := p.sites.Find(name); site != nil {
		return site.Speed
	}
	return 1
}

// Log returns what the last attempt at one of an agreement's tasks has printed.
func (p *Provider) Log(ctx context.Context, id, name string) ([]byte, error) {
	tasks, err := timetable.ReadTasks(p.config.Store, id)
	if err != nil {
		return nil, err
	}
	for _, task := range tasks {
		if task.Name == name {
			return p.Output(ctx, id, task.Attempt())
		}
	}
	return nil, agreement.NotFound.Fault("the agreement has no task %.60q: parley show lists its tasks", name)
}

// Output returns what a run of an agreement has printed.
func (p *Provider) Output(ctx context.Context, id string, attempt dispatch.Attempt) ([]byte, error) {
	site, place := p.sites.Find(attempt.Site), fmt.Sprintf("task %q", attempt.Task)
	if attempt.Key == "" {
		return nil, agreement.WrongState.In(place, "Parley has not run it, so it has no log")
	}
	if site == nil || site.Executor == nil {
		return nil, agreement.WrongState.In(place, "its log was at %s, which no longer runs programs", attempt.Site)
	}
	files, err := site.Executor.Files(attempt.Run(id))
	if err != nil {
		return nil, err
	}
	return files.Log(ctx)
}
