package metasched

import (
	"context"
	"fmt"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// followClock takes a bare task through its start and its end.
func (s *step) followClock(ctx context.Context, i int) {
	task := s.table.Tasks[i]
	justPassed := func(at int64) bool { return s.table.Announced < at && at <= s.now && !task.Lost }
	if justPassed(task.Start) {
		s.emit(TaskStarted, task, "has its reservation at %s", task.Site)
	}
	switch {
	case task.Attached && task.End <= s.now:
		s.fail(i, clientsFault("its work did not finish in its time"))
	case justPassed(task.End):
		s.emit(TaskEnded, task, "has reached its end")
	case task.Begun(s.now) && !task.Over(s.now):
		s.watchUse(ctx, i)
	}
}

// watchUse warns the owner of a bare task that has begun, and releases the task if it
// has been idle for as long as was agreed.
func (s *step) watchUse(ctx context.Context, i int) {
	p, task := s.provider, s.table.Tasks[i]
	if task.IdleFor > 0 {
		warn, _ := p.idleTimes(task)
		if site := p.sites.Find(task.Site); site != nil && s.now >= warn {
			site.Freshen(ctx)
		}
		_, release := p.idleTimes(task)
		_, current := p.sites.Activity(task.Site, task.Reservation)
		if current && s.now >= release && task.Warned == release {
			s.finish(i, api.Cancelled, fmt.Sprintf("it was released, as agreed, after %s with nothing running", api.FormatLength(task.IdleFor)))
			return
		}
	}
	if text, mark := p.warning(s.record.ID, task, s.now); text != "" && mark != task.Warned {
		task.Warned = mark
		s.table.Changed(i)
		s.emit(TaskWarning, task, "%s", text)
	}
}

// idleTimes returns when a task's owner is warned, and when the task is released, if
// nothing runs in it. What ran before the service started is not known.
func (p *Provider) idleTimes(task *timetable.Task) (warn, release int64) {
	activity, _ := p.sites.Activity(task.Site, task.Reservation)
	since := max(task.Start, activity.LastBusy, p.started)
	return since + task.IdleFor*2/3, since + task.IdleFor
}

// warning returns what the owner of a bare task that has begun should know, and a time that identifies the warning.
func (p *Provider) warning(id string, task *timetable.Task, now int64) (text string, mark int64) {
	activity, _ := p.sites.Activity(task.Site, task.Reservation)
	if activity.Overruns(task.End) && !task.Packed {
		more := (time.Duration(activity.Needs-task.End)*time.Second + time.Minute - 1).Truncate(time.Minute)
		return fmt.Sprintf("has a job that will be killed at %s, %s before its time limit; to avoid that: parley extend %s %s --task %s",
			api.FormatTime(task.End), more, id, more, task.Name), task.End
	}
	if warn, release := p.idleTimes(task); task.IdleFor > 0 && now >= warn {
		return fmt.Sprintf("is idle, and will be released at %s unless a job starts in it", api.FormatTime(release)), release
	}
	return "", 0
}

// Attach notes that the owner's own work has begun in a bare task, which from then on succeeds only through Finish.
func (p *Provider) Attach(ctx context.Context, id, name string) error {
	return p.changeBare(ctx, id, name, func(s *step, i int) {
		s.table.Tasks[i].Attached = true
		s.table.Changed(i)
	})
}

// Finish ends a bare task whose owner has done its work, with that work's exit code,
// and releases what is left of its reservation. Repeating the call changes nothing.
func (p *Provider) Finish(ctx context.Context, id, name string, exitCode int) error {
	return p.changeBare(ctx, id, name, func(s *step, i int) {
		s.table.Tasks[i].ExitCode = &exitCode
		if exitCode == 0 {
			s.finish(i, api.Succeeded, "")
		} else {
			s.fail(i, clientsFault(fmt.Sprint("its work exited with ", exitCode)))
		}
	})
}

func (p *Provider) changeBare(ctx context.Context, id, name string, change func(s *step, i int)) error {
	ctx = context.WithoutCancel(ctx)
	return p.lifecycle.Update(ctx, id, func(record *negotiation.Record) (*negotiation.Change, error) {
		if record.State != api.Observed || record.Provider != agreement.DefaultTemplate {
			return nil, agreement.WrongState.In("agreement "+id, "it has no task that is under way")
		}
		s, err := p.begin(record)
		if err != nil {
			return nil, err
		}
		i := s.table.Find(name)
		if i < 0 {
			return nil, agreement.NotFound.Fault("the agreement has no task %.60q", name)
		}
		task := s.table.Tasks[i]
		if task.Over(s.now) {
			return nil, nil
		}
		if task.Runs || !task.Begun(s.now) {
			return nil, agreement.WrongState.In(fmt.Sprintf("task %q", name), "this is only for a bare reservation that has begun")
		}
		change(s, i)
		return s.take(ctx)
	})
}
