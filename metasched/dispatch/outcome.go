package dispatch

import (
	"errors"
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

const (
	// Grace is how many seconds after its deadline a site should have reported a run's end.
	Grace = 90
	// Patience is how many seconds after a run's deadline Parley waits for a silent site.
	// The run may have succeeded, so it is not run again, either meanwhile or afterwards.
	Patience = 24 * 60 * 60
)

// Outcome is how a run stands.
type Outcome struct {
	adapters.Progress
	// Since is when the run was first seen running, or zero if it was not.
	Since int64
	// Alive is when the run was last seen not to be over, or zero if it was not since the service started.
	Alive int64
	// Silent is set if the run's end is overdue, and its site does not answer.
	Silent bool
	// Party and Cause are set if the run is over and has not succeeded: who is at fault, and how.
	Party, Cause string
	// Final is set if the run must not be repeated, though it has not succeeded.
	Final bool
}

// Follow returns how a run stands. Once the outcome is Over, the run's order is
// dropped with the change, and Follow must not be asked about that run again.
//
// A run that was killed is blamed on the provider. The caller knows whether the
// run had had all of its time.
func (d *Dispatcher) Follow(change *negotiation.Change, agreement string, attempt Attempt) Outcome {
	r := d.queue(attempt.Site).get(attempt.Key)
	switch {
	case r.report.stuck:
		d.Cancel(change, agreement, attempt)
	case r.report.Over():
		d.Forget(change, attempt)
	case r.report.collecting || !d.overdue(attempt.Deadline, Grace):
	case !r.mayHaveBegun:
		d.Cancel(change, agreement, attempt)
		return Lost(attempt.Site + " did not answer, so it was never started")
	case d.overdue(attempt.Deadline, Patience):
		d.Cancel(change, agreement, attempt)
		outcome := Lost(attempt.Site + " has not said how it ended, a day after its time")
		outcome.Final = true
		return outcome
	default:
		outcome := r.report.outcome(attempt.Site)
		outcome.Silent = true
		return outcome
	}
	return r.report.outcome(attempt.Site)
}

// Lost returns the outcome of a run that the provider has lost.
func Lost(cause string) Outcome {
	return Outcome{Progress: adapters.Progress{Stage: adapters.Vanished}, Party: api.ProviderParty, Cause: cause}
}

// overdue reports whether more than some seconds have passed since a deadline.
// Time in which the service was down does not count, since nobody asked the site then.
func (d *Dispatcher) overdue(deadline, seconds int64) bool {
	return d.config.Now().Unix() >= max(deadline, d.started)+seconds
}

func (r report) outcome(site string) Outcome {
	outcome := Outcome{Progress: r.Progress, Alive: r.alive, Final: r.Stage == adapters.Cancelled}
	if r.err == nil && r.Stage != adapters.Vanished {
		outcome.Since = r.since
	}
	if !r.Over() {
		return outcome
	}
	outcome.Party, outcome.Cause = r.blame(site)
	if outcome.Party != "" && r.Reason != "" {
		outcome.Cause += " (" + r.Reason + ")"
	}
	return outcome
}

// blame says who is at fault for how a run ended, and how. It returns nothing for a success.
func (r report) blame(site string) (party, cause string) {
	switch {
	case errors.Is(r.err, adapters.ErrStaging):
		return api.ConsumerParty, r.err.Error()
	case r.err != nil:
		return api.ProviderParty, fmt.Sprintf("it could not be started at %s: %v", site, r.err)
	case r.Stage == adapters.Exited && r.Code == 0:
		return "", ""
	case r.Stage == adapters.Exited && r.Code == workspace.StagingFailed:
		return api.ConsumerParty, fmt.Sprintf("it exited with %d, as it does if its folder or files cannot be set up: see its log", r.Code)
	case r.Stage == adapters.Exited:
		return api.ConsumerParty, fmt.Sprint("it exited with ", r.Code)
	case r.Stage == adapters.Cancelled:
		return api.ConsumerParty, "its user cancelled its job at " + site
	case r.Stage == adapters.Killed:
		return api.ProviderParty, "it was killed at " + site
	}
	return api.ProviderParty, site + " lost its run"
}
