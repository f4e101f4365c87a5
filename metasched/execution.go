package metasched

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

const (
	// maxMishaps is how many attempts at a task a site's faults may waste.
	maxMishaps = 3
	// overrunGrace is how long after its end, in seconds, a run whose site has
	// said nothing is given up.
	overrunGrace = 90
	// launchSlack is how many seconds late a task may start in the place that it has.
	launchSlack = 3
)

// CheckStaging refuses addresses that could not be used when the time came.
func (p *Provider) CheckStaging(t *workflow.Task) error {
	for _, transfer := range t.Program.Staging {
		for _, uri := range []string{transfer.Source, transfer.Target} {
			_, err := workspace.FilePath(uri)
			if workspace.IsWeb(uri) {
				err = p.config.Allowed.Check(uri)
			}
			if err != nil {
				return agreement.Invalid.In(t.Place(), "staging %.60q: %v", transfer.File, err)
			}
		}
	}
	return nil
}

// released reports whether all that a task waits for has succeeded, long enough ago.
func (a *live) released(asked *workflow.Task) bool {
	return !slices.ContainsFunc(asked.After, func(e workflow.Edge) bool {
		from := a.tasks[e.From]
		return !from.succeeded(a.now) || from.End+e.Gap > a.now
	})
}

// launch orders a run of each task whose time has come. The order is stored
// before the site hears of it, so a restart finds it instead of making another.
func (a *live) launch() error {
	for i, t := range a.tasks {
		if t.Phase != api.Waiting || t.Start > a.now || t.End <= a.now || len(t.Gates) > 0 || t.Lost || t.Redo != "" {
			continue
		}
		w, err := a.workflow()
		if err != nil {
			return err
		}
		if !a.released(&w.Tasks[i]) {
			continue
		}
		s := a.site(t.Site)
		user, err := s.runsAs(a.record.Owner)
		if err != nil {
			a.fail(i, negotiation.ProviderParty, fmt.Sprint(t.Site, " ", err))
			continue
		}
		t.Attempts++
		t.Phase, t.Reason, t.ExitCode, a.touched[i] = api.Starting, "", nil, true
		t.Last = attempt{Key: fmt.Sprint(t.Reservation, "-", a.schedule.Runs), Site: t.Site, User: user, Host: t.Host(), Ordered: a.now}
		a.schedule.Runs++
		a.order(a.change, t, &w.Tasks[i])
	}
	return nil
}

// order adds to a change the order for a task's present attempt.
func (a *live) order(change *negotiation.Change, t *task, asked *workflow.Task) {
	r := &run{Site: t.Site, Run: t.run(a.record.ID)}
	r.Reservation, r.Claim, r.Program, r.Deadline = cmp.Or(t.ReservationName, t.Reservation), t.Claim, asked.Program, t.End
	if !adapters.IsKey(t.Reservation) {
		// It starts at some point in the second after its start, or a little late.
		r.Deadline += 1 + min(launchSlack, max(0, t.Last.Ordered-t.Start))
	}
	a.send(change, r)
}

// send adds an order to a change.
func (a *live) send(change *negotiation.Change, r *run) {
	runs.Put(&change.Writes, r.Key, r)
	if runner := a.runnerAt(r.Site); runner != nil {
		change.Merge(&negotiation.Change{After: func(context.Context) { runner.put(r) }})
	}
}

func (t *task) run(id string) adapters.Run {
	return Attempt{t.Last, t.Name, t.End}.run(id)
}

// cancelRun adds to a change the order to end a task's present attempt.
func (a *live) cancelRun(change *negotiation.Change, t *task) {
	a.send(change, &run{Site: t.Last.Site, Run: t.run(a.record.ID), Cancelled: true})
}

// hear returns what a site has reported of a run, and whether that is the end of
// it. It is also if the site has been silent for too long.
func (a *live) hear(r adapters.Run, site string) (seen report, over bool) {
	runner := a.runnerAt(site)
	if runner != nil {
		seen = runner.report(r.Key)
	}
	switch {
	case seen.Over():
		runs.Delete(&a.change.Writes, r.Key)
		a.after(func(context.Context) { runner.remove(r.Key) })
	case seen.collecting || a.now < max(r.Deadline, a.started)+overrunGrace: // a service that has just started has not asked yet
		return seen, false
	default:
		a.send(a.change, &run{Site: site, Run: r, Cancelled: true})
	}
	return seen, true
}

// followRun takes in what the site has reported of a task's attempt.
func (a *live) followRun(i int) error {
	t := a.tasks[i]
	seen, over := a.hear(t.run(a.record.ID), t.Last.Site)
	if t.Phase == api.Starting && seen.Stage >= adapters.Running && seen.Stage != adapters.Vanished && seen.err == nil {
		t.Phase, t.Last.Began, a.touched[i] = api.Running, seen.since, true
		a.emit(TaskStarted, t, "is running at %s", t.Site)
	}
	if !over {
		return nil
	}
	w, err := a.workflow()
	if err != nil {
		return err
	}
	if a.touched[i] = true; seen.Stage == adapters.Exited && seen.Code >= 0 {
		t.ExitCode = &seen.Code
	}
	party, reason := seen.blame(t.Site)
	if seen.Stage == adapters.Killed && seen.err == nil {
		party, reason = a.blameKill(t, &w.Tasks[i])
	}
	if party == negotiation.ConsumerParty {
		t.Failures++
	}
	switch {
	case party == "":
		a.finish(i, api.Succeeded, "")
	case t.Failures > w.Tasks[i].Retries || t.Attempts-t.Failures >= maxMishaps:
		a.fail(i, party, reason)
	default:
		t.Phase, t.Redo, t.Reason = api.Waiting, party, reason
		a.emit(TaskRetrying, t, "will run again: %s", reason)
	}
	return nil
}

// blame says who is at fault for how an attempt ended, and why. It returns
// nothing for a success.
func (seen report) blame(site string) (party, reason string) {
	switch {
	case errors.Is(seen.err, adapters.ErrStaging):
		return negotiation.ConsumerParty, seen.err.Error()
	case seen.err != nil:
		return negotiation.ProviderParty, fmt.Sprintf("it could not be started at %s: %v", site, seen.err)
	case seen.Stage == adapters.Exited && seen.Code == 0:
		return "", ""
	case seen.Stage == adapters.Exited && seen.Code == workspace.StagingFailed:
		return negotiation.ConsumerParty, fmt.Sprintf("it exited with %d, as it does if its folder or files cannot be set up: see its log", seen.Code)
	case seen.Stage == adapters.Exited:
		return negotiation.ConsumerParty, fmt.Sprint("it exited with ", seen.Code)
	case seen.Stage == adapters.Killed:
		return negotiation.ProviderParty, "it was killed at " + site
	}
	return negotiation.ProviderParty, fmt.Sprintf("%s lost its run", site)
}

func (a *live) blameKill(t *task, asked *workflow.Task) (party, reason string) {
	// Whole seconds make a run seem up to one shorter than it was.
	length := asked.Length(t.Site, a.site(t.Site).Speed)
	fetches := slices.ContainsFunc(asked.Program.Staging, func(s agreement.Transfer) bool { return workspace.IsWeb(s.Source) })
	switch {
	case t.Phase == api.Running && a.now-t.Last.Began+1 >= length:
		return negotiation.ConsumerParty, fmt.Sprintf("it was killed after its wall time of %d s", length)
	case fetches && t.End-t.Last.Ordered+launchSlack >= length:
		return negotiation.ConsumerParty, fmt.Sprintf("it was killed after its wall time of %d s, which includes fetching its inputs", length)
	case a.record.AcceptedLate:
		return negotiation.ConsumerParty, "its hold was accepted too late for it to have its whole time"
	}
	return negotiation.ProviderParty, fmt.Sprintf("%s started it too late for it to have its whole time", t.Site)
}

// Log returns what the last attempt at one of an agreement's tasks has printed.
func (p *Provider) Log(ctx context.Context, id, name string) ([]byte, error) {
	all, err := readTasks(p.config.Store, id)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(t *task) bool { return t.Name == name })
	if i < 0 {
		return nil, agreement.NotFound.Fault("the agreement has no task %.60q", name)
	}
	return p.Output(ctx, id, Attempt{attempt: all[i].Last, Task: name})
}
