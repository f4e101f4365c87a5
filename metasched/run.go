package metasched

import (
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/dispatch"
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
	return dispatch.Attempt{
		Key:      run.Key,
		Site:     place.Site,
		User:     run.User,
		Host:     run.Claim.Host(),
		Ordered:  s.now,
		Task:     run.Task,
		Deadline: run.Deadline,
	}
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
