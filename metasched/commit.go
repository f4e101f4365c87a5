package metasched

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// approvalPatience is the most seconds that capacity waits for an admin's approval.
const approvalPatience = 7 * 24 * 60 * 60

// commit adds a booking to the step's change, and brings the timetable up to it.
// If the change is not applied, its Undo aborts the booking.
func (s *step) commit(r *request, b *booking) {
	p := s.provider
	if b.transaction != nil {
		s.change.Merge(b.transaction.Commit())
	}
	if b.deposit != nil {
		s.change.Merge(b.deposit)
	}
	if r.Prior != nil {
		p.usage.Archive(s.change, slices.Concat(b.Changes.Dropped, b.Changes.Amended), s.tasksIn(b))
		s.noteCancelledJobs(b)
	}
	nameReservations(b)
	if r.Kind.KeepsTerms() {
		s.applyMoves(b)
	} else {
		s.replaceTimetable(r, b)
	}
	s.table.Serial = b.Serial
	s.table.Account = b.Account
	s.followMoves(b)

	if r.Prior == nil {
		s.record.State = api.Observed
	}
	if b.NeedsApproval {
		s.awaitApproval()
	}
}

// tasksIn returns the prior tasks that are, or were, in the reservations that a booking changes.
func (s *step) tasksIn(b *booking) []*timetable.Task {
	if slices.ContainsFunc(b.Changes.Dropped, (*sites.Reservation).Foreign) {
		return s.table.Tasks // an envelope has had many
	}
	tasks := slices.Clone(b.Removed)
	for _, move := range b.Moves {
		if move.Was != nil {
			tasks = append(tasks, move.Was)
		}
	}
	return tasks
}

// nameReservations gives the tasks the names that the sites have just given their reservations.
func nameReservations(b *booking) {
	names := map[string]string{}
	for _, r := range slices.Concat(b.Changes.Made, b.Changes.Amended) {
		if r.Name != "" {
			names[r.Key] = r.Name
		}
	}
	for _, move := range b.Moves {
		move.Task.ReservationName = cmp.Or(names[move.Task.Reservation], move.Task.ReservationName)
	}
}

// noteCancelledJobs tells the owner of a bare task that the jobs in its old reservation end with that.
func (s *step) noteCancelledJobs(b *booking) {
	jobs := map[string]int{}
	for _, r := range b.Changes.Dropped {
		if !r.Foreign() {
			continue // jobs in a lease outlast the task
		}
		activity, _ := s.provider.sites.Activity(r.Site, r.Key)
		jobs[r.Key] = activity.Jobs
	}
	for _, move := range b.Moves {
		if move.Was != nil && !move.Was.Runs && jobs[move.Was.Reservation] > 0 {
			move.Task.CancelledJobs = jobs[move.Was.Reservation]
			s.emit(TaskWarning, move.Task, "%s", cancelledJobsWarning(move.Task))
		}
	}
}

func cancelledJobsWarning(task *timetable.Task) string {
	return fmt.Sprintf("has a new reservation, and the jobs in its old one were cancelled (%d): submit them again", task.CancelledJobs)
}

// applyMoves gives some tasks their new places.
func (s *step) applyMoves(b *booking) {
	for _, move := range b.Moves {
		s.table.Replace(move.Index, move.Task)
	}
	if slices.ContainsFunc(b.Changes.Made, (*sites.Reservation).Foreign) || s.table.Packed() && len(b.Changes.Amended) > 0 {
		s.table.Envelopes = b.Envelopes(s.table.Tasks)
		s.table.TermsChanged(&s.change.Writes)
	}
}

// replaceTimetable gives the agreement the timetable of its new terms.
func (s *step) replaceTimetable(r *request, b *booking) {
	tasks := b.Tasks(nil)
	schedule := timetable.Schedule{Terms: timetable.NewTerms(b.Workflow, b.Selection)}
	schedule.Blocks = r.blocks
	schedule.Envelopes = b.Envelopes(tasks)
	schedule.Announced = s.now
	prior := s.table
	if r.Prior != nil {
		schedule.State = prior.State
	}
	if s.provider.tenants[s.record.Provider] != nil {
		schedule.Wake = s.now
	}
	if b.Selection.Standing {
		schedule.RollAt = s.now
	}
	s.table = timetable.New(s.record.ID, schedule, tasks)
	s.newTerms = true
	if prior == nil {
		s.table.Reach = b.Workflow.Reach() // its first step links it
		return
	}
	s.table.Supersede(prior, &s.change.Writes)
	s.table.Link(b.Workflow)
}

// followMoves adds what the moved tasks need besides reservations: a step for those
// that are not on the clock, and new orders for the runs that the booking changes.
func (s *step) followMoves(b *booking) {
	for _, move := range b.Moves {
		task := move.Task
		if len(task.Gates) > 0 || task.Phase == api.Waiting && task.Start <= s.now {
			s.dueNow = true
		}
		for _, gate := range task.Gates {
			s.change.Writes.Put(waiters, gate.Agreement+"/"+s.record.ID, nil)
		}
		if task.Phase.Active() && task.End != move.Was.End {
			s.provider.dispatcher.Submit(s.change, launcher{step: s}.orderFor(move.Index))
		}
	}
	for _, task := range b.Removed {
		if task.Phase.Active() {
			s.provider.dispatcher.Cancel(s.change, s.record.ID, task.Attempt())
		}
	}
}

// awaitApproval keeps a new agreement Pending, with all that it needs, until an admin accepts it.
func (s *step) awaitApproval() {
	until := s.now + approvalPatience
	for _, task := range s.table.Tasks {
		until = min(until, task.End)
	}
	s.record.State = api.Pending
	s.record.Hold = &negotiation.Hold{Until: until, Approval: true}
}

// requestAgain returns a request for the agreement's own terms. The sites count the room that
// the step has freed until it has been saved.
func (s *step) requestAgain(ctx context.Context, kind placement.Kind) (*request, error) {
	p := s.provider
	if err := p.reader.link(s.record, s.table); err != nil {
		return nil, err
	}
	r := p.reader.newRequest(kind, s.record, s.table)
	r.Abandoned = ctx.Done()
	r.blocks = s.table.Blocks
	ends, err := p.reader.gateEnds(s.table.Gates(), s.record)
	if err != nil {
		return nil, err
	}
	r.Reading = placement.Reading{Workflow: s.table.Workflow, Selection: s.table.Selection, GateEnds: ends}
	return r, p.reader.checkSettled(s.table)
}

// maxMoveEvents is the most moves of one booking that are announced one by one.
const maxMoveEvents = 16

// announceMoves tells the client of moves that it did not ask for. Moving the start of
// a task that is not flexible breaks a promise.
func (s *step) announceMoves(moves []placement.Move, cause string) {
	moves = slices.DeleteFunc(slices.Clone(moves), func(m placement.Move) bool {
		return m.Task.Reservation == m.Was.Reservation && m.Task.Equal(m.Was.Claim)
	})
	for n, move := range moves[:min(len(moves), maxMoveEvents)] {
		task := move.Task
		others := ""
		if n == maxMoveEvents-1 && len(moves) > maxMoveEvents {
			others = fmt.Sprintf(", and %d more tasks have moved", len(moves)-maxMoveEvents)
		}
		s.emit(TaskMoved, task, "is now at %s from %s to %s (%s)%s", task.Site, api.FormatTime(task.Start), api.FormatTime(task.End), cause, others)
	}
	for _, move := range moves {
		task, was := move.Task, move.Was
		if !task.Flexible && len(was.Gates) == 0 && task.Start != was.Start {
			evidence := fmt.Sprintf("the task %q was moved from %s to %s (%s)", task.Name, api.FormatTime(was.Start), api.FormatTime(task.Start), cause)
			s.judge(unwritten, api.Violated, blame{party: api.ProviderParty, liable: s.table.LastLiable, reason: evidence})
			return
		}
	}
}
