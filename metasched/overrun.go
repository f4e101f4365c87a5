package metasched

import (
	"context"
	"errors"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

const (
	// A program asks for more time when a fifth of its place is left, or longestLead seconds if that is less.
	leadFraction = 5
	longestLead  = 120
	// shortestRun is how many seconds must have passed since a program was ordered. Seconds are
	// whole, so with less, a program that has only just begun could seem to be near its end.
	shortestRun = 2
	// An overrun is taken in so many parts, so that the tasks behind it move no further than they must.
	overrunParts = 4
	// maxHalvings is how often a part that does not fit is halved.
	maxHalvings = 4
	// askInterval is the seconds from a refusal to the next request.
	askInterval = 15
)

// leadOf returns how many seconds before its end a task asks for more time.
func leadOf(task *timetable.Task) int64 {
	length := task.Length() - task.Overran
	// It asks before its job script is told to wind up, unless the script would then have hardly begun.
	return min(longestLead, (length+leadFraction-1)/leadFraction) + min(task.SignalLead, length/2)
}

// asksForMoreAt returns when a task next asks for more time, or NotDue.
func asksForMoreAt(task *timetable.Task, now int64) int64 {
	if !task.Phase.Active() || task.Overrun == 0 {
		return negotiation.NotDue
	}
	at := max(task.End-leadOf(task), task.Last.Ordered+shortestRun, task.AskAgain)
	if max(at, now) > task.End {
		return negotiation.NotDue
	}
	return at
}

// nextPart returns how many seconds a task asks for. It is zero if its terms allow no more.
func nextPart(task *timetable.Task, deadline int64) int64 {
	part := max(task.Overrun/overrunParts, 2*leadOf(task))
	return max(0, min(part, task.Overrun-task.Overran, deadline-task.End))
}

// extender gets more time for the programs of one step that are near the end of theirs.
type extender struct{ step *step }

// run extends all such programs together if it can, and otherwise each by as much as fits.
func (e *extender) run(ctx context.Context) error {
	s := e.step
	wanted := map[int]int64{}
	var order []int
	for _, i := range s.table.Current(s.now) {
		task := s.table.Tasks[i]
		if asksForMoreAt(task, s.now) > s.now {
			continue
		}
		switch part := nextPart(task, s.table.Workflow.Tasks[i].Deadline); {
		case part > 0:
			wanted[i] = part
			order = append(order, i)
		case task.Overran >= task.Overrun:
			e.refuse(i, "it has had all of its overrun")
		default:
			e.refuse(i, "that is its deadline")
		}
	}
	if len(wanted) > 1 {
		if refusal, err := e.extend(ctx, wanted); refusal == nil || err != nil {
			return err
		}
	}
	for _, i := range order {
		if err := e.extendByMost(ctx, i, wanted[i]); err != nil {
			return err
		}
	}
	return nil
}

func (e *extender) extendByMost(ctx context.Context, i int, seconds int64) error {
	for halvings := 0; ; halvings++ {
		refusal, err := e.extend(ctx, map[int]int64{i: seconds})
		if refusal == nil || err != nil {
			return err
		}
		seconds /= 2
		if seconds == 0 || halvings == maxHalvings || refusal.Code == agreement.Unavailable {
			e.refuse(i, "there is no room for more: "+refusal.Error())
			return nil
		}
	}
}

// extend books more seconds for some tasks, by index. If they do not fit, it returns the refusal.
func (e *extender) extend(ctx context.Context, seconds map[int]int64) (*agreement.Fault, error) {
	s := e.step
	if err := s.save(ctx); err != nil {
		return nil, err
	}
	r, b, err := e.book(ctx, seconds)
	if refusal, refused := errors.AsType[*agreement.Fault](err); refused {
		return refusal, nil
	}
	if err != nil {
		return nil, err
	}
	var others []placement.Move
	for _, move := range b.Moves {
		if seconds[move.Index] == 0 {
			others = append(others, move)
			continue
		}
		move.Task.Overran += move.Task.End - move.Was.End
		s.emit(TaskExtended, move.Task, "has more time, until %s", api.FormatTime(move.Task.End))
	}
	s.commit(r, b)
	s.announceMoves(others, "a program needs more time")
	return nil, s.save(ctx)
}

func (e *extender) book(ctx context.Context, seconds map[int]int64) (*request, *booking, error) {
	s := e.step
	r, err := s.requestAgain(ctx, placement.Extend)
	if err != nil {
		return nil, nil, err
	}
	r.Extensions = map[string]int64{}
	for i, more := range seconds {
		task := s.table.Tasks[i]
		r.Extensions[task.Name] = more
		r.AgreedCost = r.AgreedCost.Plus(task.Hourly.For(more) + 1) // one more for rounding
	}
	b, err := s.provider.booker.book(ctx, &r.Request)
	return r, b, err
}

// refuse warns a task's owner, once, that its program is about to be stopped.
func (e *extender) refuse(i int, cause string) {
	s, task := e.step, e.step.table.Tasks[i]
	task.AskAgain = s.now + askInterval
	if task.Warned != task.End {
		task.Warned = task.End
		s.emit(TaskWarning, task, "will be stopped at %s unless it has ended, since %s", api.FormatTime(task.End), cause)
	}
	s.table.Changed(i)
}
