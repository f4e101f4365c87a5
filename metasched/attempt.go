package metasched

import (
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/dispatch"
)

// maxSiteFaults is how many attempts at one task the sites' faults may waste before it is given up.
const maxSiteFaults = 3

// follower follows the attempts at a workflow's tasks, and decides what their ends mean.
type follower struct{ step *step }

// followRun takes in what the site has reported of a task's attempt.
func (f follower) followRun(i int) {
	s := f.step
	task := s.table.Tasks[i]
	outcome := s.follow(task.Attempt())
	if task.Phase == api.Starting && outcome.Since > 0 {
		task.Phase = api.Running
		task.Last.Began = outcome.Since
		s.table.Changed(i)
		s.emit(TaskStarted, task, "is running at %s", task.Site)
	}
	if outcome.Over() {
		f.endAttempt(i, outcome)
		f.backdateEnd(i, outcome)
		f.waiveDelay(i, outcome)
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
func (f follower) endAttempt(i int, outcome dispatch.Outcome) {
	s := f.step
	task := s.table.Tasks[i]
	if outcome.Stage == adapters.Exited && outcome.Code >= 0 {
		task.ExitCode = &outcome.Code
	}
	task.Folder = outcome.Folder
	if outcome.Party == "" {
		s.finish(i, api.Succeeded, "")
		return
	}
	var b blame
	switch {
	case outcome.Stage == adapters.Killed:
		b = f.blameKill(i, outcome)
	case outcome.Party == api.ProviderParty:
		b = s.blameSite(task, outcome.Cause)
	default:
		b = clientsFault(outcome.Cause)
	}
	if b.party == api.ConsumerParty {
		task.Failures++
	}
	if outcome.Stage == adapters.Cancelled {
		s.violate(i, b)
		s.finish(i, api.Cancelled, b.reason)
		return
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

// backdateEnd has a task end when its program did. Parley hears of that later, and much later if the
// service was down or the site silent. The client does not pay for the time in between.
func (f follower) backdateEnd(i int, outcome dispatch.Outcome) {
	if outcome.Began == 0 || outcome.Ended == 0 {
		return
	}
	table := f.step.table
	task := table.Tasks[i]
	// The site's clock may be behind, and a program can write to the record of its own end.
	earliest := max(task.Start+max(1, wholeSeconds(outcome.Ended-outcome.Began)), outcome.Alive)
	ended := max(wholeSeconds(outcome.Ended), earliest)
	if ended >= min(task.End, f.step.now) {
		return
	}
	if task.Redo != "" {
		task.RedoBy = task.End
	}
	task.End = ended
	table.Changed(i)
}

// usualDelay is how many seconds a program may take to start, on the client's bill.
const usualDelay = 10

// waiveDelay takes a long wait for a program's start off the bill. The service was down then, or the site slow.
func (f follower) waiveDelay(i int, outcome dispatch.Outcome) {
	table := f.step.table
	task := table.Tasks[i]
	began := min(outcome.Began/1000, outcome.Since) // the site's clock may be ahead
	delay := began - task.Last.Ordered
	if delay > usualDelay && !fetchesInputs(table.Workflow.Tasks[i].Program) {
		task.BilledTo = max(task.BilledTo, task.Start+delay)
		table.Changed(i)
	}
}

// fetchesInputs reports whether a program's time includes fetching files from the web.
func fetchesInputs(program *agreement.Program) bool {
	return slices.ContainsFunc(program.Staging, func(t agreement.Transfer) bool { return workspace.IsWeb(t.Source) })
}

// wholeSeconds rounds milliseconds up.
func wholeSeconds(milliseconds int64) int64 { return (milliseconds + 999) / 1000 }

// blameKill says whose fault it is that a task was killed at the end of its place.
func (f follower) blameKill(i int, outcome dispatch.Outcome) blame {
	s := f.step
	task, asked := s.table.Tasks[i], &s.table.Workflow.Tasks[i]
	length := asked.Length(task.Site, s.provider.speedOf(task.Site)) + task.Overran
	ran := s.now - task.Last.Began
	if outcome.Began > 0 && outcome.Ended > 0 { // the site knows better, if the service was down or cut off
		ran = wholeSeconds(outcome.Ended - outcome.Began)
	}
	switch {
	case task.Phase == api.Running && ran+1 >= length: // whole seconds make a run seem up to one shorter than it was
		return clientsFault("it was killed after its wall time of " + api.FormatLength(length))
	case fetchesInputs(asked.Program) && task.End-task.Last.Ordered+launchSlack >= length:
		return clientsFault(fmt.Sprintf("it was killed after its wall time of %s, which includes fetching its inputs", api.FormatLength(length)))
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
