package metasched

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/timetable"
)

const (
	// repairInterval is the least time between attempts at a repair, in seconds.
	repairInterval = 30
	// lastMoment is how many seconds before its start a task stops hoping that its node or site comes back.
	lastMoment = 15 * 60
	// repairEffort is about how many tasks one step may plan while it repairs tasks one by one.
	// A large workflow's other faults are left to the steps that follow.
	repairEffort = 20_000
)

// repairPause returns the seconds between the steps of one round of repairs.
func repairPause(tasks int) int64 { return 1 + int64(tasks)/1000 }

// fault is what is wrong with a task's place.
type fault struct {
	task   int
	reason string
	levels []placement.RepairLevel // to try, in order
	kind   faultKind
}

type faultKind int

const (
	mayPass faultKind = iota // such as a node that is down
	certain                  // the place is of no use
	gone                     // and neither is the site, ever again
	overdue                  // the place is sound, and the task is late for it
)

// repairer finds new places for the tasks of one step that cannot keep theirs.
type repairer struct {
	step *step
	// refusals has, by task, why the last try at it failed.
	refusals map[int]*agreement.Fault
}

// run repairs what it can, and records what it cannot.
func (rp *repairer) run(ctx context.Context) error {
	s := rp.step
	faults := rp.diagnoseAll()
	if len(faults) == 0 {
		s.table.RepairFrom = 0
		return s.bidding().stop(ctx)
	}
	if err := s.save(ctx); err != nil {
		return err
	}
	refusal, err := rp.repair(ctx, faults)
	if err != nil {
		return err
	}
	if refusal == nil {
		s.table.RepairFrom = 0
		return s.bidding().stop(ctx)
	}
	if err := rp.repairEach(ctx, faults, refusal); err != nil {
		return err
	}
	faults = rp.diagnoseAll()
	if len(faults) == 0 {
		return s.bidding().stop(ctx)
	}
	won, err := rp.buy(ctx, faults, refusal)
	if err != nil {
		return err
	}
	if won {
		return rp.run(ctx)
	}
	for _, f := range faults {
		rp.recordUnrepaired(f, refusal)
	}
	s.skipSuccessors()
	return nil
}

// diagnoseAll returns the faults of all tasks, and clears the setbacks that have passed.
func (rp *repairer) diagnoseAll() []fault {
	s := rp.step
	suspects := s.table.Current(s.now)
	if slices.ContainsFunc(s.table.Sites(), func(site string) bool { return s.provider.sites.HasFaults(site, s.record.ID) }) {
		suspects = slices.Sorted(s.table.OpenFrom(0))
	}
	var faults []fault
	for _, i := range suspects {
		task := s.table.Tasks[i]
		if task.Over(s.now) || task.Phase.Active() {
			continue
		}
		if f, found := rp.diagnose(i); found {
			faults = append(faults, f)
		} else if task.Reason != "" {
			task.Setback = timetable.Setback{}
			s.table.Changed(i)
		}
	}
	return faults
}

// diagnose returns what is wrong with the place of a task that is neither running nor over.
func (rp *repairer) diagnose(i int) (f fault, found bool) {
	s, task := rp.step, rp.step.table.Tasks[i]
	moves := []placement.RepairLevel{placement.SameTime, placement.AnyTime}
	if task.Flexible || task.Start < s.now {
		moves = moves[1:]
	}
	atSite := s.provider.sites.Fault(task.Site, task.Reservation, task.Hosts)
	switch {
	case atSite.Gone:
		return fault{task: i, reason: atSite.Reason, levels: moves, kind: gone}, true
	case task.Lost || task.Redo != "":
		return fault{task: i, reason: task.Reason, levels: moves, kind: certain}, true
	case atSite.Reason != "":
		f = fault{task: i, reason: atSite.Reason, levels: []placement.RepairLevel{placement.SpareNode}}
		if atSite.Certain {
			f.kind = certain
		}
		switch {
		case task.Begun(s.now): // work that is under way stays at its site and time
		case f.kind == mayPass && !task.Flexible && task.Start > s.now+lastMoment:
			f.levels = append(f.levels, placement.SameTime)
		default:
			f.levels = append(f.levels, moves...)
		}
		return f, true
	case rp.isOverdue(i):
		return fault{task: i, reason: "it could not start on time", levels: moves, kind: overdue}, true
	}
	return fault{}, false
}

func (rp *repairer) isOverdue(i int) bool {
	s, task := rp.step, rp.step.table.Tasks[i]
	if task.Bare() || task.Start > s.now {
		return false
	}
	slack := launchSlack + s.provider.sites.Find(task.Site).Timing().StartDelay/2
	if s.now <= task.Start+slack && s.now < task.End {
		return false
	}
	// A predecessor that has not ended is on its way, or is being repaired itself.
	return len(task.Gates) > 0 || launcher{step: s}.mayStart(i)
}

// repair places some tasks again, all together, from the mildest level up. If no level works, it returns the last refusal.
func (rp *repairer) repair(ctx context.Context, faults []fault) (*agreement.Fault, error) {
	s := rp.step
	levels := 0
	for _, f := range faults {
		levels = max(levels, len(f.levels))
	}
	var refusal *agreement.Fault
	for level := range levels {
		r, err := rp.request(ctx, faults, level)
		if err != nil {
			return nil, err
		}
		b, err := s.provider.booker.book(ctx, &r.Request)
		if err == nil {
			return nil, rp.commit(ctx, r, b, faults[0])
		}
		var refused bool
		refusal, refused = errors.AsType[*agreement.Fault](err)
		if !refused {
			return nil, err
		}
	}
	return refusal, nil
}

// request returns the request to repair each fault at its nth level, or at its last.
func (rp *repairer) request(ctx context.Context, faults []fault, n int) (*request, error) {
	r, err := rp.step.requestAgain(ctx, placement.Repair)
	if err != nil {
		return nil, err
	}
	r.Repairs = make(map[string]placement.RepairLevel, len(faults))
	for _, f := range faults {
		task := rp.step.table.Tasks[f.task]
		r.Repairs[task.Name] = f.levels[min(n, len(f.levels)-1)]
		if task.Redo == api.ConsumerParty {
			r.AgreedCost = r.AgreedCost.Plus(task.Hourly.For(task.Length()))
		}
	}
	return r, nil
}

func (rp *repairer) commit(ctx context.Context, r *request, b *booking, first fault) error {
	s := rp.step
	cause := fmt.Sprintf("task %q: %s", s.table.Tasks[first.task].Name, first.reason)
	rp.blame(first, first.reason)
	s.commit(r, b)
	s.announceMoves(b.Moves, cause)
	return s.save(ctx)
}

// repairEach tries the tasks one by one, after they could not all be repaired together.
// It goes on from where the last step left off, so that every task gets its try.
func (rp *repairer) repairEach(ctx context.Context, faults []fault, together *agreement.Fault) error {
	table := rp.step.table
	rp.refusals = map[int]*agreement.Fault{}
	from := table.RepairFrom
	table.RepairFrom = 0
	if len(faults) == 1 {
		rp.refusals[faults[0].task] = together
		return nil
	}
	tries := max(8, repairEffort/len(table.Tasks))
	for _, earlier := range faults {
		if earlier.task < from {
			continue
		}
		if tries == 0 {
			table.RepairFrom = earlier.task
			return nil
		}
		// The repair of another task may have moved this one.
		f, found := rp.diagnose(earlier.task)
		if !found {
			continue
		}
		tries--
		refusal, err := rp.repair(ctx, []fault{f})
		if err != nil {
			return err
		}
		rp.refusals[f.task] = refusal
	}
	return nil
}

// buy goes to market for the tasks that no site could take. It reports whether that has just won a lease.
func (rp *repairer) buy(ctx context.Context, faults []fault, refusal *agreement.Fault) (bool, error) {
	s := rp.step
	if s.table.Account.Budget == nil {
		return false, nil
	}
	const lastLevel = math.MaxInt // whichever that is for each fault
	r, err := rp.request(ctx, faults, lastLevel)
	if err != nil {
		return false, err
	}
	if s.table.Account.Need == nil {
		s.table.Account.Need = s.provider.needOf(r, refusal) // it is bid for once it is stored
		return false, nil
	}
	outcome, err := s.bidding().follow(ctx, r)
	return outcome.State == Won, err
}

// recordUnrepaired records a fault that could not be repaired, as soon as that is known.
func (rp *repairer) recordUnrepaired(f fault, together *agreement.Fault) {
	s, task := rp.step, rp.step.table.Tasks[f.task]
	outOfTime := s.now >= max(task.End, task.RedoBy)
	refusal := rp.refusals[f.task]
	if refusal == nil && !outOfTime {
		return // it has not had its own try yet
	}
	if refusal == nil {
		refusal = together
	}
	reason := fmt.Sprintf("%s, and it cannot be placed again: %v", f.reason, refusal)
	if task.Fault != "" && f.kind != gone {
		reason = task.Reason // the first account stands
	}
	mayYetFit := refusal.Code == agreement.Unavailable || s.table.Account.Need != nil
	switch {
	case outOfTime, (task.Redo != "" || f.kind == gone) && !mayYetFit:
		s.fail(f.task, rp.blame(f, reason))
	case f.kind == overdue || task.Redo != "":
		// It starts in the time that is left, or when its site is back.
	case f.kind != mayPass || task.Start <= s.now:
		s.violate(f.task, rp.blame(f, reason))
	case task.Reason == "":
		task.Reason = f.reason
		s.table.Changed(f.task)
		s.emit(TaskAtRisk, task, "is at risk: %s", f.reason)
	}
}

// blame says whose fault it is that a task cannot keep its place.
func (rp *repairer) blame(f fault, reason string) blame {
	s, task := rp.step, rp.step.table.Tasks[f.task]
	switch {
	case task.Redo == api.ConsumerParty:
		return clientsFault(reason)
	case len(task.Gates) > 0 && s.now >= task.End:
		return clientsFault("the agreement that it waits for did not end in time")
	case f.kind != overdue:
		return s.blameSite(task, reason)
	case s.record.AcceptedLate:
		return clientsFault("its hold was accepted too late")
	}
	// Its own site is sound, so either another has held it up or the service was down.
	return blame{party: api.ProviderParty, liable: s.table.LastLiable, reason: reason}
}
