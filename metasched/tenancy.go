package metasched

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// Tenancy is all that a tenant may do with its agreement during one step.
type Tenancy struct{ step *step }

// Record returns the agreement.
func (t *Tenancy) Record() *negotiation.Record { return t.step.record }

// Now returns the time of the step.
func (t *Tenancy) Now() int64 { return t.step.now }

// Done reports whether the tenant's last step has said that nothing is left to do.
func (t *Tenancy) Done() bool {
	return t.step.table.Wake == Done && t.step.record.State == api.Complete
}

// Change returns what the step will store. Rebook replaces it.
func (t *Tenancy) Change() *negotiation.Change { return t.step.change }

// Emit adds an event.
func (t *Tenancy) Emit(kind api.EventType, format string, args ...any) {
	t.step.announce(kind, fmt.Sprintf(format, args...))
}

// Judge gives a verdict on a guarantee or, if it has no name, on the schedule.
func (t *Tenancy) Judge(guarantee string, state api.GuaranteeState, party, evidence string) {
	s := t.step
	s.judge(cmp.Or(guarantee, unwritten), state, blame{party: party, liable: s.provider.penalties.liableForAll(s.table), reason: evidence})
}

// Places returns the blocks that are not over, as they are booked.
func (t *Tenancy) Places() []dispatch.Place {
	s := t.step
	var places []dispatch.Place
	for _, i := range slices.Sorted(s.table.OpenFrom(0)) {
		block := s.table.Tasks[i]
		if block.Over(s.now) {
			continue
		}
		place := placeOf(block)
		place.Fault = t.faultOf(block)
		if place.Fault != "" {
			s.blameSite(block, place.Fault)
		}
		places = append(places, place)
	}
	return places
}

// faultOf says why a block's site does not keep it. It is empty if the site does.
func (t *Tenancy) faultOf(block *timetable.Task) string {
	directory := t.step.provider.sites
	if block.Lost || block.Fault != "" {
		return block.Reason
	}
	if site := directory.Find(block.Site); site == nil || site.Executor == nil {
		return block.Site + " runs no programs"
	}
	fault := directory.Fault(block.Site, block.Reservation, block.Hosts)
	if fault.Gone || len(block.Hosts) == 1 { // with more nodes, a spare one may yet take over
		return fault.Reason
	}
	return ""
}

// Release gives up what is left of a block.
func (t *Tenancy) Release(place dispatch.Place) {
	s := t.step
	i := s.table.Find(place.Name)
	if s.table.Tasks[i].Begun(s.now) {
		s.finish(i, api.Succeeded, "")
	} else {
		s.finish(i, api.Cancelled, "")
	}
}

// Snapshots is the Provider's, with the sites closed whose admins have taken a block away.
func (t *Tenancy) Snapshots(ctx context.Context) []*sites.Snapshot {
	s := t.step
	all := s.provider.Snapshots(ctx, s.record)
	for _, bar := range s.table.Bars {
		for _, site := range all {
			if site.Name == bar.Site && !site.Leased && bar.End > s.now {
				site.Closed = agreement.SiteRefused.Fault("has taken a reservation away")
			}
		}
	}
	return all
}

// Blocks returns a copy of all the blocks that have been asked for.
func (t *Tenancy) Blocks() []timetable.Block { return slices.Clone(t.step.table.Blocks) }

// Rebook stores the step so far, and then has blocks added or lengthened. They cost no more
// than the budget or, without one, than was agreed. A Fault leaves the blocks as they were.
func (t *Tenancy) Rebook(ctx context.Context, blocks []timetable.Block) error {
	s := t.step
	if err := s.save(ctx); err != nil {
		return err
	}
	r, err := s.requestAgain(ctx, placement.Rebook)
	if err != nil {
		return err
	}
	r.blocks = blocks
	r.Workflow = timetable.WorkflowOf(blocks, s.table.Account.Budget)
	b, err := s.provider.booker.book(ctx, &r.Request)
	if err != nil {
		return err
	}
	s.commit(r, b)
	return s.save(ctx)
}

// Start orders a run in a place, once the step is stored. The caller says what it runs,
// as whom, on what part of the place and until when. It stores the attempt.
func (t *Tenancy) Start(place dispatch.Place, run adapters.Run) dispatch.Attempt {
	return t.step.startRun(place, run)
}

// Follow returns how a run stands. Once the outcome is Over, it must not be asked about that run again.
func (t *Tenancy) Follow(attempt dispatch.Attempt) dispatch.Outcome {
	s := t.step
	outcome := s.follow(attempt)
	if outcome.Stage != adapters.Vanished && !outcome.Silent {
		return outcome
	}
	for _, block := range s.table.Tasks {
		if block.Site == attempt.Site && (attempt.Host == "" || slices.Contains(block.Hosts, attempt.Host)) {
			s.blameSite(block, outcome.Cause)
		}
	}
	return outcome
}

// Prolong gives a run that was ordered in an earlier step a later deadline.
func (t *Tenancy) Prolong(attempt *dispatch.Attempt, deadline int64) error {
	attempt.Deadline = deadline
	return t.step.provider.dispatcher.Prolong(t.step.change, attempt.Key, deadline)
}

// Stop ends a run, of which nothing more is then heard.
func (t *Tenancy) Stop(attempt dispatch.Attempt) {
	t.step.provider.dispatcher.Cancel(t.step.change, t.step.record.ID, attempt)
}

// Lend offers a place to best-effort work.
func (t *Tenancy) Lend(place dispatch.Place) { t.Recall(place, 0) }

// Recall lets no more work into a place that was lent, and has what is there killed at a time.
func (t *Tenancy) Recall(place dispatch.Place, at int64) {
	t.step.provider.dispatcher.Loans().Set(t.step.change, dispatch.Loan{Place: place, Lender: t.step.record.Owner, Recall: at})
}

// Borrowed returns how many cores of a place are in use by others' runs.
func (t *Tenancy) Borrowed(place dispatch.Place) int64 {
	return t.step.provider.dispatcher.Borrowed(place)
}

// Loans returns the places that the agreement may borrow now, and has it take a step when there are more.
func (t *Tenancy) Loans() []dispatch.Place {
	s, client := t.step, t.step.record.Owner
	var places []dispatch.Place
	for _, loan := range s.provider.dispatcher.Loans().Open(s.record.ID, s.now) {
		site := s.provider.sites.Find(loan.Place.Site)
		if _, err := site.RunsAs(client); err != nil || !site.Admits(client) {
			continue
		}
		if site.Foreign() && loan.Lender != client {
			continue // a scheduler lets only its owner into a reservation
		}
		place := loan.Place
		place.Name = place.Key
		place.Borrowed = true
		places = append(places, place)
	}
	return places
}
