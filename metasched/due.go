package metasched

import (
	"cmp"

	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// nextDue returns when the agreement must take its next step, unless it is nudged sooner.
func (s *step) nextDue() int64 {
	table := s.table
	if s.dueNow || table.Exhausted() {
		return s.now
	}
	due := stager{step: s}.nextDue()
	for _, at := range []int64{table.Wake, table.PullAt, table.RollAt} {
		due = min(due, cmp.Or(at, due))
	}
	if table.Account.Need != nil {
		due = min(due, s.now+bidPoll)
	}
	if table.RepairFrom != 0 {
		due = min(due, s.now+repairPause(len(table.Tasks)))
	}
	for _, i := range table.Current(s.now) {
		due = min(due, s.taskDue(i))
	}
	for i := range table.OpenFrom(s.now + 1) {
		return min(due, table.Tasks[i].Start)
	}
	return due
}

// taskDue returns when the clock next matters to a task that has a gate or a setback, or whose start has come.
func (s *step) taskDue(i int) int64 {
	task := s.table.Tasks[i]
	if task.Phase.Active() {
		// The site's report brings a step. These are in case the site stays silent.
		since := max(task.End, s.provider.started)
		silent := min(firstAfter(s.now, since+dispatch.Grace, since+dispatch.Patience), max(s.now+1, since+dispatch.Patience))
		return min(silent, max(s.now+1, asksForMoreAt(task, s.now)))
	}
	due := firstAfter(s.now, task.Start, task.End)
	if task.Bare() {
		due = firstAfter(s.table.Announced, task.Start, task.End)
	}
	switch {
	case task.Reason != "":
		// The nearer its start, the more often a repair is tried.
		return min(due, s.now+max(repairInterval, (task.Start-s.now)/20))
	case task.Bare():
		return min(due, s.idleDue(task))
	case task.Start > s.now:
		return due
	case s.table.Blocked(i):
		return negotiation.NotDue // the end of what it waits for brings a step
	}
	return s.now + 1
}

// idleDue returns when a bare task is next looked at for being idle.
func (s *step) idleDue(task *timetable.Task) int64 {
	if task.IdleFor == 0 || !task.Begun(s.now) {
		return negotiation.NotDue
	}
	warn, release := s.provider.idleTimes(task)
	return firstAfter(s.now, warn, max(release, s.now+1))
}

// firstAfter returns the first of two times that is after a third, or NotDue.
func firstAfter(after, first, second int64) int64 {
	switch {
	case first > after:
		return first
	case second > after:
		return second
	}
	return negotiation.NotDue
}
