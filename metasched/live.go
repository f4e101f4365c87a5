package metasched

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

// The events of a task. Their details start with its name.
const (
	TaskStarted  negotiation.EventType = "task.started"
	TaskEnded    negotiation.EventType = "task.ended"
	TaskMoved    negotiation.EventType = "task.moved"
	TaskRetrying negotiation.EventType = "task.retrying"
	TaskAtRisk   negotiation.EventType = "task.at-risk"
	TaskWarning  negotiation.EventType = "task.warning"
)

// tasksPerSecond spaces the steps of a very large agreement, each of which reads
// all of its tasks.
const tasksPerSecond = 5000

// live is an agreement during one step of its life. Whoever makes one has the
// agreement's turn.
type live struct {
	*Provider
	record   *negotiation.Record
	schedule *schedule
	tasks    []*task
	now      int64

	change  *negotiation.Change
	touched map[int]bool // the tasks to store
	freed   []*task      // those whose reservations are to be dropped
	early   bool         // a task has ended before its time
	// visitor, if set, takes the place of the tenant's Step.
	visitor func(context.Context, *Tenancy) (int64, error)
}

func (p *Provider) load(record *negotiation.Record) (*live, error) {
	a := &live{Provider: p, record: record, now: p.now(), change: negotiation.ChangeOf(record), touched: map[int]bool{}}
	var err error
	if a.schedule, err = schedules.Get(p.config.Store, record.ID); err == nil {
		a.tasks, err = readTasks(p.config.Store, record.ID)
	}
	return a, err
}

// Advance implements negotiation.Provider. It takes in what has happened, plans
// again if that calls for it, and starts what is due.
func (p *Provider) Advance(ctx context.Context, record *negotiation.Record) (*negotiation.Change, error) {
	a, err := p.load(record)
	if err != nil {
		return nil, err
	}
	return a.step(ctx)
}

func (a *live) step(ctx context.Context) (*negotiation.Change, error) {
	if len(a.tasks) == 0 && !a.record.State.Agreed() {
		return a.procure(ctx)
	}
	err := a.observe(ctx)
	if err == nil && a.record.State == api.Observed {
		if a, err = a.lodge(ctx); err == nil {
			a, err = a.replan(ctx)
		}
		if err == nil {
			err = a.launch()
		}
	}
	if err != nil {
		return nil, err
	}
	return a.conclude()
}

// nudge has an agreement advanced soon, whether or not it is due.
func (p *Provider) nudge(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.nudged[id] || p.stopping.Err() != nil {
		return
	}
	p.nudged[id] = true
	p.calls.Go(func() {
		var once sync.Once
		taken := func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.nudged, id)
		}
		defer once.Do(taken)
		p.logFailure(p.lifecycle.Update(p.stopping, id, func(r *negotiation.Record) (*negotiation.Change, error) {
			if once.Do(taken); r.State != api.Observed {
				return nil, nil
			}
			return p.Advance(p.stopping, r)
		}), id)
	})
}

func (a *live) observe(ctx context.Context) error {
	for i, t := range a.tasks {
		var err error
		switch {
		case t.Phase.Active():
			err = a.followRun(i)
		case t.Phase.Final():
		case len(t.Gates) > 0:
			err = a.checkGates(i)
		case t.onTheClock():
			a.followClock(ctx, i)
		}
		if err != nil {
			return err
		}
	}
	a.schedule.Announced = a.now
	return a.skipDependants()
}

func (a *live) emit(kind negotiation.EventType, t *task, format string, args ...any) {
	a.change.Events = append(a.change.Events, a.record.Event(kind, t.Name+" "+fmt.Sprintf(format, args...)))
}

// after has something done once the step is durable.
func (a *live) after(do func(context.Context)) { a.change.Merge(&negotiation.Change{After: do}) }

func (a *live) followClock(ctx context.Context, i int) {
	t := a.tasks[i]
	passed := func(at int64) bool { return a.schedule.Announced < at && at <= a.now && !t.Lost }
	if passed(t.Start) {
		a.emit(TaskStarted, t, "has its reservation at %s", t.Site)
	}
	if t.Attached && t.End <= a.now {
		a.fail(i, negotiation.ConsumerParty, "its work did not finish in its time")
	} else if passed(t.End) {
		a.emit(TaskEnded, t, "has reached its end")
	}
	if t.begun(a.now) && !t.over(a.now) {
		a.watchUsage(ctx, i)
	}
}

// finish ends a task, and frees what is left of its reservation.
func (a *live) finish(i int, phase api.Phase, reason string) {
	t := a.tasks[i]
	if a.early = a.early || t.End > a.now; t.begun(a.now) {
		t.End = max(t.Start+1, min(t.End, a.now))
	}
	t.Phase, t.Reason, t.Redo, t.Freed, a.touched[i] = phase, reason, "", true, true
	a.freed = append(a.freed, t)
	if reason != "" {
		reason = ": " + reason
	}
	a.emit(TaskEnded, t, "%s%s", phase, reason)
}

// fail is finish for a task whose promises are thereby broken.
func (a *live) fail(i int, party, reason string) {
	a.violate(i, party, reason)
	a.finish(i, api.Failed, reason)
}

// violate records that a task's promises are broken, unless they already were.
func (a *live) violate(i int, party, reason string) {
	t := a.tasks[i]
	if t.Fault != "" {
		return
	}
	var names []string
	covered := false
	for _, promise := range a.schedule.Promises {
		if breaks(promise, party) && (len(promise.Tasks) == 0 || slices.Contains(promise.Tasks, i)) {
			if covered = true; judge(promise, a.tasks, a.now) != api.Violated {
				names = append(names, promise.Name)
			}
		}
	}
	if !covered && t.Phase != api.Skipped {
		names = []string{unwritten}
	}
	for _, name := range names {
		a.verdict(name, api.Violated, party, fmt.Sprintf("task %q: %s", t.Name, reason))
	}
	t.Fault, t.Reason, a.touched[i] = party, reason, true
}

// unwritten names the promise that every agreement makes: its schedule.
const unwritten = "schedule"

func (a *live) verdict(guarantee string, state api.GuaranteeState, party, evidence string) {
	a.change.Verdicts = append(a.change.Verdicts, negotiation.Verdict{Record: a.record, Guarantee: guarantee, State: state, Party: party, Evidence: evidence})
}

// skipDependants gives up the tasks that wait for one that will never succeed.
func (a *live) skipDependants() error {
	hopeless := func(t *task) bool { return t.Phase.Final() && !t.succeeded(a.now) }
	if !slices.ContainsFunc(a.tasks, hopeless) || !slices.ContainsFunc(a.tasks, func(t *task) bool { return !t.over(a.now) }) {
		return nil
	}
	w, err := a.workflow()
	if err != nil {
		return err
	}
	for _, i := range slices.Concat(w.Groups...) {
		for _, e := range w.Tasks[i].After {
			if t, from := a.tasks[i], a.tasks[e.From]; hopeless(from) && !t.over(a.now) && !t.begun(a.now) {
				if a.finish(i, api.Skipped, fmt.Sprintf("it waits for %q, which did not succeed", from.Name)); from.Fault != "" {
					a.violate(i, from.Fault, t.Reason)
				}
			}
		}
	}
	return nil
}

// conclude returns the step's change, which completes the agreement if all its
// tasks are over.
func (a *live) conclude() (*negotiation.Change, error) {
	if a.schedule.Wake != Done || slices.ContainsFunc(a.tasks, func(t *task) bool { return !t.over(a.now) }) {
		return a.flush()
	}
	for _, promise := range a.schedule.Promises {
		if judge(promise, a.tasks, a.now) == api.Fulfilled {
			a.verdict(promise.Name, api.Fulfilled, "", "")
		}
	}
	a.record.State = api.Complete
	return a.end()
}

// End implements negotiation.Provider.
func (p *Provider) End(record *negotiation.Record) (*negotiation.Change, error) {
	a, err := p.load(record)
	if err != nil {
		return nil, err
	}
	return a.end()
}

func (a *live) end() (*negotiation.Change, error) {
	for i, t := range a.tasks {
		if t.Phase.Active() {
			a.cancelRun(a.change, t)
		}
		if t.Runs && !t.Phase.Final() {
			a.finish(i, api.Cancelled, "")
		} else if !t.Freed {
			a.freed = append(a.freed, t)
		}
	}
	a.stopBidding()
	err := errors.Join(a.vacate(), a.openGates())
	if err == nil {
		_, err = a.flush()
	}
	if err == nil {
		err = a.settleAccount() // last, since it takes money and nothing may fail after it
	}
	return a.change, err
}

// flush returns the change that stores what the step has done so far.
func (a *live) flush() (*negotiation.Change, error) {
	for i := range a.touched {
		tasks.Put(&a.change.Writes, taskKey(a.record.ID, i), a.tasks[i])
	}
	// An envelope is kept for as long as any task needs it.
	needed := map[string]bool{}
	for _, t := range a.tasks {
		if t.Packed && !t.Freed && !a.record.State.Final() {
			needed[t.Reservation] = true
		}
	}
	dropped, err := readReservations(a.config.Store, slices.DeleteFunc(slices.Clone(a.freed), func(t *task) bool { return needed[t.Reservation] }))
	if err != nil {
		return nil, err
	}
	for _, r := range dropped {
		a.setLoan(r.Key, nil)
	}
	a.archive(a.change, dropped, a.tasks)
	a.change.Merge(a.drop(dropped))
	a.summarise(a.change, a.record, a.schedule, a.tasks)
	return a.change, nil
}

// summarise stores the schedule, and brings the record and the indexes up to the tasks.
func (p *Provider) summarise(change *negotiation.Change, record *negotiation.Record, s *schedule, all []*task) {
	now := p.now()
	if !record.State.Final() {
		record.Due = p.nextDue(all, now)
	}
	if s.Wake != Done && (s.Wake < record.Due || record.Due <= now) && !record.State.Final() {
		record.Due = s.Wake
	}
	if s.Account.Need != nil {
		record.Due = min(record.Due, now+2)
	}
	// Why a hold ended is the lifecycle's to say, and a tenant makes up for a block that it has let go.
	if i := slices.IndexFunc(all, func(t *task) bool { return (t.Fault != "" || t.Lost) && (!t.Freed || s.Blocks == nil) }); i >= 0 {
		record.Problem = fmt.Sprintf("task %q: %s", all[i].Name, all[i].Reason)
	} else if record.Hold == nil && len(all) > 0 {
		record.Problem = ""
	}
	indexMovable(&change.Writes, record, s, all, now)
	schedules.Put(&change.Writes, record.ID, s)
}

// nextDue returns when something next happens by the clock.
func (p *Provider) nextDue(all []*task, now int64) int64 {
	due, last := negotiation.NotDue, int64(0)
	for _, t := range all {
		times := []int64{t.Start, t.End}
		switch {
		case t.over(now):
			continue
		case t.Phase.Active():
			times = []int64{max(t.End+overrunGrace, now+1)}
		case t.Reason != "":
			times = append(times, now+max(repairInterval, (t.Start-now)/20))
		case !t.onTheClock() && t.Start <= now:
			times = []int64{now + 1}
		case t.IdleFor > 0 && t.begun(now):
			warn, release := p.idleTimes(t)
			times = append(times, warn, max(release, now+1))
		}
		for _, at := range times {
			if last = max(last, at); at > now {
				due = min(due, at)
			}
		}
	}
	return min(max(due, now+int64(len(all))/tasksPerSecond), max(last, now))
}

// terms keeps the workflows of the agreements that were last worked on.
type terms struct {
	mu    sync.Mutex
	byKey map[string]*workflow.Workflow // by id and revision
	tasks int
}

const maxCachedTasks = 2 * workflow.MaxTasks

// workflow returns what the agreement's tasks asked for, in the same order. The
// caller must not change it.
func (a *live) workflow() (*workflow.Workflow, error) {
	if a.tenants[a.record.Provider] != nil {
		return workflowOf(a.schedule.Blocks, a.schedule.Account.Budget), nil
	}
	cache, key := &a.terms, fmt.Sprint(a.record.ID, "@", a.record.Revision)
	cache.mu.Lock()
	w := cache.byKey[key]
	cache.mu.Unlock()
	if w != nil {
		return w, nil
	}
	offer, err := negotiation.ReadOffer(a.config.Store, a.record.ID)
	if err != nil {
		return nil, err
	}
	if w, err = workflow.Read(offer, a.schedule.Selection); err != nil {
		return nil, fmt.Errorf("read the terms of %s: %s", a.record.ID, err.Error())
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	// Each workflow counts for a few tasks more than it has.
	const overhead = 20
	if cache.tasks += len(w.Tasks) + overhead; cache.byKey == nil || cache.tasks > maxCachedTasks {
		cache.byKey, cache.tasks = map[string]*workflow.Workflow{}, len(w.Tasks)+overhead
	}
	cache.byKey[key] = w
	return w, nil
}
