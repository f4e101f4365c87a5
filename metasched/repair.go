package metasched

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

const (
	// repairInterval is the least time between attempts at a repair, in seconds.
	repairInterval = 30
	// lastMoment is how many seconds before its start a task gives up hoping that
	// its node or site comes back.
	lastMoment = 15 * 60
	// maxSingleRepairs bounds the tasks that are tried alone when not all can be repaired.
	maxSingleRepairs = 8
)

// remedy is how far a repair may go for one task.
type remedy int

const (
	none     remedy = iota
	spare           // other nodes in the same reservation
	sameTime        // any site, at the same time
	anyTime         // any site and time that its terms allow
)

// ailment is what is wrong with a task's place, and the remedies to try, in order.
type ailment struct {
	reason   string
	remedies []remedy
	// certain is set if the place is of no use. Otherwise the trouble may pass.
	certain bool
	// overdue is set if the place is sound, and the task is late for it.
	overdue bool
}

// diagnose returns what is wrong with a task's place, if anything.
func (a *live) diagnose(i int) (*ailment, error) {
	t := a.tasks[i]
	if t.over(a.now) || t.Phase.Active() {
		return nil, nil
	}
	moves := []remedy{sameTime, anyTime}
	if t.Flexible || t.Start < a.now {
		moves = moves[1:]
	}
	if t.Lost || t.Redo != "" {
		return &ailment{reason: t.Reason, remedies: moves, certain: true}, nil
	}
	if trouble := a.troubleWith(t); trouble.reason != "" {
		if t.begun(a.now) {
			moves = nil
		} else if !trouble.certain && !t.Flexible && t.Start > a.now+lastMoment {
			moves = moves[:1]
		}
		return &ailment{reason: trouble.reason, remedies: append([]remedy{spare}, moves...), certain: trouble.certain}, nil
	}
	if t.onTheClock() || a.now <= t.Start+launchSlack+a.site(t.Site).timing().StartDelay/2 && a.now < t.End {
		return nil, nil
	}
	w, err := a.workflow()
	if err != nil || len(t.Gates) == 0 && !a.released(&w.Tasks[i]) {
		return nil, err // what it waits for is on its way, or is being repaired itself
	}
	return &ailment{reason: "it could not start on time", remedies: moves, overdue: true}, nil
}

func (a *live) ailments() (map[int]*ailment, error) {
	all := map[int]*ailment{}
	for i, t := range a.tasks {
		found, err := a.diagnose(i)
		if err != nil {
			return nil, err
		}
		if found != nil {
			all[i] = found
		} else if t.Reason != "" && !t.over(a.now) && !t.Phase.Active() {
			t.setback, a.touched[i] = setback{}, true // it has passed
		}
	}
	return all, nil
}

// replan repairs what is ailing, and pulls work forward if some has ended early.
// It returns the agreement as it then stands.
func (a *live) replan(ctx context.Context) (*live, error) {
	ailing, err := a.ailments()
	if err == nil && len(ailing) == 0 {
		err = a.closeBidding(ctx)
	}
	if err != nil || len(ailing) == 0 && (!a.early || a.schedule.Movable == 0) {
		return a, err
	}
	// A plan is made from what is stored, and needs the room that has been freed.
	if a, err = a.apply(ctx, a.flush); err != nil {
		return nil, err
	}
	if len(ailing) == 0 {
		return a.pullForward(ctx)
	}
	a, refusal, err := a.repair(ctx, ailing)
	for _, i := range slices.Sorted(maps.Keys(ailing))[:min(len(ailing), maxSingleRepairs)] {
		if err == nil && refusal != nil && len(ailing) > 1 {
			a, _, err = a.repair(ctx, map[int]*ailment{i: ailing[i]})
		}
	}
	if err != nil {
		return nil, err
	} else if refusal == nil {
		return a, a.closeBidding(ctx)
	}
	if won, err := a.buyForRepair(ctx, ailing, refusal); err != nil {
		return nil, err
	} else if won {
		return a.replan(ctx)
	}
	return a, a.admit(refusal)
}

// apply makes a change durable within a step, and returns the agreement afresh.
func (a *live) apply(ctx context.Context, change func() (*negotiation.Change, error)) (*live, error) {
	c, err := change()
	if err == nil {
		err = a.lifecycle.Apply(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	return a.load(a.record)
}

// repair tries the remedies for some tasks, all together and from the mildest
// up. If none works, it returns the last refusal.
func (a *live) repair(ctx context.Context, ailing map[int]*ailment) (*live, *agreement.Fault, error) {
	var refusal *agreement.Fault
	for level, more := 0, true; more; level++ {
		o, err := a.reorder()
		if err != nil {
			return nil, nil, err
		}
		more = false
		for i, ail := range ailing {
			o.prior.remedies[a.tasks[i].Name] = ail.remedies[min(level, len(ail.remedies)-1)]
			more = more || level+1 < len(ail.remedies)
		}
		b, err := a.book(ctx, o)
		if err == nil {
			a, err = a.apply(ctx, func() (*negotiation.Change, error) { return a.commitMove(o, b, ailing), nil })
			return a, nil, err
		}
		var refused bool
		if refusal, refused = errors.AsType[*agreement.Fault](err); !refused {
			return nil, nil, err
		}
	}
	return a, refusal, nil
}

// reorder returns an order for the agreement's own terms.
func (a *live) reorder() (*order, error) {
	w, err := a.workflow()
	if err != nil {
		return nil, err
	}
	o := &order{Request: negotiation.Request{Record: a.record}, selection: a.schedule.Selection, workflow: w, blocks: a.schedule.Blocks, account: a.schedule.Account}
	if o.prior, err = a.prior(); err == nil {
		o.gates, err = a.gateEnds(w, a.record)
	}
	return o, err
}

// commitMove returns the change for a booking that the client did not ask for.
// Moving a task that is not flexible breaks a promise.
func (a *live) commitMove(o *order, b *booking, ailing map[int]*ailment) *negotiation.Change {
	change, _ := a.commit(o, b)
	cause := "room was freed"
	for _, i := range slices.Sorted(maps.Keys(ailing))[:min(1, len(ailing))] {
		cause = fmt.Sprintf("task %q: %s", a.tasks[i].Name, ailing[i].reason)
	}
	broken := false
	for i, t := range b.tasks {
		was := a.tasks[i]
		if t.Site == was.Site && t.Equal(was.Claim) && t.Reservation == was.Reservation {
			continue
		}
		a.emit(TaskMoved, t, "is now at %s from %s to %s (%s)", t.Site, formatTime(t.Start), formatTime(t.End), cause)
		if !t.Flexible && len(was.Gates) == 0 && t.Start != was.Start && !broken {
			broken = true
			a.verdict(unwritten, api.Violated, negotiation.ProviderParty,
				fmt.Sprintf("the task %q was moved from %s to %s (%s)", t.Name, formatTime(was.Start), formatTime(t.Start), cause))
		}
	}
	change.Events, change.Verdicts = append(change.Events, a.change.Events...), a.change.Verdicts
	return change
}

// admit records what could not be repaired, as soon as that is known.
func (a *live) admit(refusal *agreement.Fault) error {
	ailing, err := a.ailments()
	for _, i := range slices.Sorted(maps.Keys(ailing)) {
		t, ail := a.tasks[i], ailing[i]
		reason := t.Reason
		if !strings.Contains(reason, unmendable) || !strings.HasPrefix(reason, ail.reason) {
			reason = ail.reason + unmendable + refusal.Error()
		}
		switch hopeless := a.now >= t.End; {
		case t.Redo != "" && (hopeless || refusal.Code != agreement.Unavailable && a.schedule.Account.Need == nil):
			a.fail(i, t.Redo, reason)
		case hopeless && len(t.Gates) > 0:
			a.fail(i, negotiation.ConsumerParty, "the agreement that it waits for did not end in time")
		case hopeless && ail.overdue && a.record.AcceptedLate:
			a.fail(i, negotiation.ConsumerParty, "its hold was accepted too late")
		case hopeless:
			a.fail(i, negotiation.ProviderParty, reason)
		case ail.overdue || t.Redo != "": // it starts in the time that is left, or when its site is back
		case ail.certain || t.Start <= a.now:
			a.violate(i, negotiation.ProviderParty, reason)
		case t.Reason == "":
			t.Reason, a.touched[i] = ail.reason, true
			a.emit(TaskAtRisk, t, "is at risk: %s", ail.reason)
		}
	}
	if err != nil {
		return err
	}
	return a.skipDependants()
}

const unmendable = ", and it cannot be placed again: "

// bar keeps an agreement from a site and a time that the site's admin took from
// it. With no deadline and no leave to move it, there is no other time either.
func (s *schedule) bar(r *reservation, asked *workflow.Task) {
	b := bar{r.Site, r.Span}
	if !asked.Flexible && asked.Deadline == slottable.Never {
		b.End = forever.End
	}
	if !slices.Contains(s.Bars, b) {
		s.Bars = append(s.Bars, b)
	}
}
