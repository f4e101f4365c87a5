package metasched

import (
	"context"
	"errors"
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// The events of a task. Their details start with its name.
const (
	TaskStarted  = "task.started"
	TaskEnded    = "task.ended"
	TaskExtended = "task.extended"
	TaskMoved    = "task.moved"
	TaskRetrying = "task.retrying"
	TaskAtRisk   = "task.at-risk"
	TaskWarning  = "task.warning"
)

// step is one step in an agreement's life. Whoever makes one has the agreement's turn.
//
// A step looks only at the tasks whose time has come or that have a setback, and stores
// only those that change. All that it leaves to do is in what it stores.
type step struct {
	provider *Provider
	record   *negotiation.Record
	table    *timetable.Timetable
	now      int64
	change   *negotiation.Change

	freed    []*timetable.Task // tasks whose reservations are to be dropped
	unlucky  []int             // tasks that did not succeed, whose successors are to be skipped
	dueNow   bool              // the next step must follow at once
	newTerms bool              // the timetable has been replaced
	visit    tenantStep        // if set, it takes the place of the tenant's own Step
}

func (p *Provider) newStep(record *negotiation.Record, table *timetable.Timetable) *step {
	return &step{provider: p, record: record, table: table, now: p.now(), change: negotiation.ChangeOf(record)}
}

// begin starts a step. Its timetable may have no Workflow.
func (p *Provider) begin(record *negotiation.Record) (*step, error) {
	if table, cached := p.timetables.Get(record.ID); cached {
		p.timetables.Remove(record.ID)
		return p.newStep(record, table), nil
	}
	table, err := timetable.Load(p.config.Store, record.ID)
	if err != nil {
		return nil, err
	}
	return p.newStep(record, table), nil
}

// beginLinked starts a step whose timetable has its Workflow.
func (p *Provider) beginLinked(record *negotiation.Record) (*step, error) {
	s, err := p.begin(record)
	if err != nil {
		return nil, err
	}
	return s, p.reader.link(record, s.table)
}

// Advance implements negotiation.Provider.
func (p *Provider) Advance(ctx context.Context, record *negotiation.Record) (*negotiation.Change, error) {
	s, err := p.begin(record)
	if err != nil {
		return nil, err
	}
	return s.take(ctx)
}

// stepNow advances an agreement that is in force, whether or not it is due.
func (p *Provider) stepNow(ctx context.Context, id string, begun func()) {
	err := p.lifecycle.Update(ctx, id, func(record *negotiation.Record) (*negotiation.Change, error) {
		begun()
		if record.State != api.Observed {
			return nil, nil
		}
		return p.Advance(ctx, record)
	})
	p.logFailure(id, err)
}

// take takes the step, and returns its change.
func (s *step) take(ctx context.Context) (*negotiation.Change, error) {
	if len(s.table.Tasks) == 0 && !s.record.State.Agreed() {
		return s.bidding().advance(ctx)
	}
	if err := s.advance(ctx); err != nil {
		s.undo(ctx)
		return nil, err
	}
	if s.table.Exhausted() {
		return s.complete()
	}
	return s.close()
}

func (s *step) advance(ctx context.Context) error {
	// A single bare reservation, the commonest agreement, is followed without parsing its terms.
	if len(s.table.Tasks) != 1 || s.table.Tasks[0].Runs || s.table.RollAt != 0 {
		if err := s.provider.reader.link(s.record, s.table); err != nil {
			return err
		}
	}
	// 1. Take in what the clock and the sites have brought.
	if err := s.observe(ctx); err != nil {
		return err
	}
	if s.record.State != api.Observed {
		return nil // it is being terminated, so nothing more starts
	}
	// 2. Let a tenant decide what runs in its blocks.
	if err := s.stepTenant(ctx); err != nil {
		return err
	}
	// 3. Give more time to the programs that are about to need it.
	if err := (&extender{step: s}).run(ctx); err != nil {
		return err
	}
	// 4. Find new places for the tasks that cannot keep theirs.
	if err := (&repairer{step: s}).run(ctx); err != nil {
		return err
	}
	// 5. Move tasks into the room that has come free.
	if s.table.PullAt != 0 && s.table.PullAt <= s.now {
		if _, err := (puller{step: s}).run(ctx); err != nil {
			return err
		}
	}
	// 6. Keep a standing series booked ahead.
	if s.table.RollAt != 0 && s.table.RollAt <= s.now {
		if err := (&roller{step: s}).run(ctx); err != nil {
			return err
		}
	}
	// 7. Place inputs, and start the programs whose time has come.
	stager{step: s}.run()
	launcher{step: s}.run()
	return nil
}

func (s *step) observe(ctx context.Context) error {
	for _, i := range s.table.Current(s.now) {
		switch task := s.table.Tasks[i]; {
		case task.Phase.Active():
			follower{step: s}.followRun(i)
		case len(task.Gates) > 0:
			if err := s.checkGates(i); err != nil {
				return err
			}
		case task.Bare():
			s.followClock(ctx, i)
		}
	}
	s.table.Announce(s.now)
	s.skipSuccessors()
	return nil
}

// complete ends an agreement whose tasks are all over.
func (s *step) complete() (*negotiation.Change, error) {
	for _, promise := range s.table.Promises {
		if timetable.Judge(promise, s.table.Tasks, s.now) == api.Fulfilled {
			s.judge(promise.Name, api.Fulfilled, blame{})
		}
	}
	s.record.State = api.Complete
	return s.end()
}

// End implements negotiation.Provider.
func (p *Provider) End(record *negotiation.Record) (*negotiation.Change, error) {
	s, err := p.begin(record)
	if err != nil {
		return nil, err
	}
	return s.end()
}

// end gives up all that an agreement holds, and pays its sites.
func (s *step) end() (*negotiation.Change, error) {
	for i, task := range s.table.Tasks {
		if task.Phase.Active() {
			s.provider.dispatcher.Cancel(s.change, s.record.ID, task.Attempt())
		}
		if task.Runs && !task.Phase.Final() {
			s.finish(i, api.Cancelled, "")
		} else if !task.Freed {
			s.freed = append(s.freed, task)
		}
	}
	s.bidding().stopLater()
	stager{step: s}.stop()
	if err := errors.Join(s.vacate(), s.openGates()); err != nil {
		return nil, err
	}
	if err := s.flush(); err != nil {
		return nil, err
	}
	// This comes last, since it takes money in memory, and nothing may fail after that.
	return s.change, s.pay()
}

// pay adds the payments out of the escrow to the change of an agreement that is ending.
func (s *step) pay() error {
	account := s.table.Account
	if account.Escrowed == 0 {
		return nil
	}
	until := s.now
	if s.record.Hold != nil {
		until = 0 // a hold that was never accepted costs nothing
	}
	payments := account.Payments(timetable.Charges(s.table.Tasks, s.now), until)
	settlement, err := s.provider.config.Ledger.Settle(s.record.ID, s.record.Owner, payments)
	if err != nil {
		return err
	}
	s.change.Merge(settlement)
	return nil
}

// close returns the change that ends the step, after which the timetable is cached.
func (s *step) close() (*negotiation.Change, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	s.after(func(context.Context) { s.cache() })
	return s.change, nil
}

// cache keeps the timetable for the next step. It must be the same as the stored one.
func (s *step) cache() {
	const overheadInTasks = 20
	s.provider.timetables.Put(s.record.ID, s.table, len(s.table.Tasks)+overheadInTasks)
}

// save makes the step durable so far. A plan needs that, since freed room is given back only then.
func (s *step) save(ctx context.Context) error {
	if err := s.flush(); err != nil {
		return err
	}
	change := s.change
	s.change = negotiation.ChangeOf(s.record)
	if err := s.provider.lifecycle.Apply(ctx, change); err != nil {
		return err
	}
	s.now = s.provider.now()
	return nil
}

// undo gives back what the step has taken, if its change will not be applied.
func (s *step) undo(ctx context.Context) {
	if s.change.Undo != nil {
		s.change.Undo(ctx)
	}
}

// flush adds to the change all that the step has done to the timetable.
func (s *step) flush() error {
	if _, err := s.dropFreed(); err != nil {
		return err
	}
	s.indexMovable()
	if !s.record.State.Final() {
		s.record.Due = s.nextDue()
	}
	s.noteProblem()
	s.table.Save(&s.change.Writes)
	return nil
}

// dropFreed gives up the reservations of the tasks that have ended, and returns them.
// An envelope is kept while any task needs it.
func (s *step) dropFreed() ([]*sites.Reservation, error) {
	p := s.provider
	var dropped []*sites.Reservation
	seen := map[string]bool{}
	users := s.freed
	for _, task := range s.freed {
		key := task.Reservation
		if seen[key] || s.table.Share(key).Tasks > 0 && !s.record.State.Final() {
			continue
		}
		seen[key] = true
		r, err := p.sites.Reservation(task.Site, key)
		if err != nil {
			return nil, fmt.Errorf("task %q: %w", task.Name, err)
		}
		dropped = append(dropped, r)
		p.dispatcher.Loans().End(s.change, key)
		if adapters.IsKey(key) && s.table.Packed() {
			users = s.table.Tasks
		}
	}
	s.freed = nil
	p.usage.Archive(s.change, dropped, users)
	s.change.Merge(p.sites.Drop(dropped))
	return dropped, nil
}

// noteProblem has the record name the first task that is not being kept as agreed.
func (s *step) noteProblem() {
	for i := range s.table.Faulty() {
		// A tenant makes up for a block that it has let go.
		if task := s.table.Tasks[i]; !task.Freed || s.table.Blocks == nil {
			s.record.Problem = fmt.Sprintf("task %q: %s", task.Name, task.Reason)
			return
		}
	}
	// Why a hold ended, or an offer was rejected, is not ours to say.
	if s.record.Hold == nil && len(s.table.Tasks) > 0 {
		s.record.Problem = ""
	}
}

// after has something done once the step's change is durable.
func (s *step) after(do func(context.Context)) { s.change.Merge(&negotiation.Change{After: do}) }

func (s *step) announce(kind api.EventType, detail string) {
	s.change.Events = append(s.change.Events, s.record.Event(kind, detail))
}

// emit announces something about a task.
func (s *step) emit(kind api.EventType, task *timetable.Task, format string, args ...any) {
	event := s.record.Event(kind, task.Name+" "+fmt.Sprintf(format, args...))
	event.Task = task.Name
	event.Phase = task.Phase
	s.change.Events = append(s.change.Events, event)
}
