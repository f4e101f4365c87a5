package workflow

import (
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // so that a zone means the same on every machine

	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

// MaxOccurrences bounds the dates of a series.
const MaxOccurrences = 1000

// recur replaces the workflow with a copy of it for each date of its series.
func (r *reader) recur(selection Selection) error {
	starts, err := r.dates(selection.Origin)
	if err != nil {
		return err
	}
	if len(starts) == 0 {
		return agreement.DoesNotFit.In(r.repeatAt, "no date is left within the window")
	}
	if err := CheckSize(len(starts) * len(r.Tasks)); err != nil {
		return err
	}
	if len(starts)*r.edges > MaxEdges {
		return agreement.TooLarge.In(r.repeatAt, "the relations bind tasks more than %d times", MaxEdges)
	}
	r.checkCount(starts)
	once, groups := r.Tasks, r.Groups
	r.Tasks, r.Groups = nil, nil
	for _, start := range starts {
		r.addDate(once, groups, start, starts)
	}
	for i, promise := range r.Promises {
		for k := 1; k < len(starts); k++ {
			r.Promises[i].Tasks = append(r.Promises[i].Tasks, shifted(promise.Tasks, k*len(once))...)
		}
	}
	return r.applyOccurrences(selection.Skipped)
}

// addDate adds a copy of the tasks for the date that begins at start, which is one of starts.
// The tasks that wait for no other must start at that very time.
func (r *reader) addDate(once []Task, groups [][]int, start time.Time, starts []time.Time) {
	first := len(r.Tasks)
	for _, t := range once {
		t.Service = t.Name
		t.Date = start.Format(time.DateOnly)
		t.Name += "@" + t.Date
		t.NotBefore = start.Unix()
		if r.isDaily(t.Deadline, starts) {
			t.Deadline = min(r.wholeDeadline, sameTimeOn(start, starts[0], t.Deadline))
		}
		t.After = slices.Clone(t.After)
		for i := range t.After {
			t.After[i].From += first
		}
		r.Tasks = append(r.Tasks, t)
	}
	waits := func(i int) bool { return len(r.Tasks[i].After) > 0 }
	for _, group := range groups {
		group = shifted(group, first)
		r.Groups = append(r.Groups, group)
		if slices.ContainsFunc(group, waits) {
			continue
		}
		for _, i := range group {
			r.Tasks[i].StartBy = start.Unix()
		}
	}
}

// isDaily reports whether a task's own deadline belongs to the first date, and so stands for the same time on each.
func (r *reader) isDaily(deadline int64, starts []time.Time) bool {
	return deadline < r.wholeDeadline && len(starts) > 1 && starts[0].Unix() < deadline && deadline <= starts[1].Unix()
}

// sameTimeOn moves a time from the first date of a series to another, keeping its local time of day.
func sameTimeOn(date, first time.Time, at int64) int64 {
	const day = 24 * time.Hour
	days := int(date.Sub(first).Round(day) / day)
	return time.Unix(at, 0).In(first.Location()).AddDate(0, 0, days).Unix()
}

// checkCount notes a deadline that would leave a series fewer dates than its count.
func (r *reader) checkCount(starts []time.Time) {
	if int64(len(starts)) < r.Repeat.Count {
		r.missingDates = agreement.BadWindow.In(r.repeatAt, "only %d of its %d dates start before the deadline, %s: lower the count, or move the deadline",
			len(starts), r.Repeat.Count, format(r.wholeDeadline))
	}
	for i := range r.Tasks {
		t := &r.Tasks[i]
		if t.Deadline <= starts[len(starts)-1].Unix() && !r.isDaily(t.Deadline, starts) {
			r.missingDates = agreement.BadWindow.In(t.Place(), "its deadline, %s, is neither on the first date of the series, which starts at %s, nor after the last",
				format(t.Deadline), format(starts[0].Unix()))
		}
	}
}

// CheckDates returns a Fault if the workflow is a series that cannot have all the dates that it counts.
func (w *Workflow) CheckDates() error { return w.missingDates }

// FirstTasks returns the workflow without its tasks from the nth on. A series in a store of
// format 1 may have been booked for only the first of its dates.
func (w *Workflow) FirstTasks(n int) *Workflow {
	if n < len(w.Tasks) {
		w.removeTasks(func(i int) bool { return i >= n })
	}
	return w
}

// applyOccurrences changes single dates as the terms say, and leaves out those that are skipped.
func (r *reader) applyOccurrences(skipped []string) error {
	byName := make(map[string]int, len(r.Tasks))
	for i := range r.Tasks {
		byName[r.Tasks[i].Name] = i
	}
	released := map[int]bool{}
	for _, o := range r.occurrences {
		i, known := byName[o.Task]
		switch {
		case o.Released:
			released[i] = released[i] || known
		case !known:
			return agreement.UnknownTask.In("Occurrence", "the series has no task %.60q", o.Task)
		default:
			if err := r.applyOccurrence(i, o); err != nil {
				return err
			}
		}
	}
	r.removeTasks(func(i int) bool { return released[i] || slices.Contains(skipped, r.Tasks[i].Date) })
	if len(r.Tasks) == 0 {
		return agreement.DoesNotFit.In(r.repeatAt, "no date is left within the window")
	}
	return nil
}

func (r *reader) applyOccurrence(i int, o agreement.Occurrence) error {
	t := &r.Tasks[i]
	t.Amended = true
	if o.Seconds > MaxSeconds {
		return agreement.Invalid.In(t.Place(), "its length, %d s, is not from 1 s to 10 years", o.Seconds)
	}
	if o.Seconds > 0 {
		t.Fixed = o.Seconds
	}
	// The date's own window takes the place of the series' time of day, and of the task's deadline.
	if !o.NotBefore.IsZero() {
		t.NotBefore = 0
		t.StartBy = 0
	}
	if !o.Deadline.IsZero() {
		t.Deadline = r.wholeDeadline
	}
	return r.narrow([]int{i}, o.Window, fmt.Sprintf("task %q", o.Task))
}

// removeTasks takes tasks out of the workflow, with all that refers to them.
func (w *Workflow) removeTasks(remove func(i int) bool) {
	const gone = -1
	newIndex := make([]int, len(w.Tasks))
	var kept []Task
	for i, t := range w.Tasks {
		newIndex[i] = gone
		if !remove(i) {
			newIndex[i] = len(kept)
			kept = append(kept, t)
		}
	}
	if len(kept) == len(w.Tasks) {
		return
	}
	renumber := func(tasks []int) []int {
		var left []int
		for _, i := range tasks {
			if newIndex[i] != gone {
				left = append(left, newIndex[i])
			}
		}
		return left
	}
	for i := range kept {
		after := slices.DeleteFunc(kept[i].After, func(e Edge) bool { return newIndex[e.From] == gone })
		for k := range after {
			after[k].From = newIndex[after[k].From]
		}
		kept[i].After = after
	}
	var groups [][]int
	for _, group := range w.Groups {
		if left := renumber(group); left != nil {
			groups = append(groups, left)
		}
	}
	var promises []Promise
	for _, promise := range w.Promises {
		aboutAll := len(promise.Tasks) == 0
		promise.Tasks = renumber(promise.Tasks)
		if aboutAll || promise.Tasks != nil {
			promises = append(promises, promise)
		}
	}
	w.Tasks, w.Groups, w.Promises = kept, groups, promises
}

func shifted(tasks []int, by int) []int {
	moved := make([]int, len(tasks))
	for i, task := range tasks {
		moved[i] = task + by
	}
	return moved
}

// daysBetween is the step from one date of a series to the next, by its Every.
var daysBetween = map[string]int{"day": 1, "weekday": 1, "week": 7}

// dates returns when each date of the series starts, in the series' zone.
func (r *reader) dates(origin int64) ([]time.Time, error) {
	repeat := r.Repeat
	zone, clock, err := r.timeOfDay()
	if err != nil {
		return nil, err
	}
	from, until := origin, r.wholeDeadline
	for i := range r.Tasks {
		from = max(from, r.Tasks[i].NotBefore)
		if repeat.Count == 0 { // any deadline ends a series that has no count
			until = min(until, r.Tasks[i].Deadline)
		}
	}
	if repeat.Count == 0 && until == slottable.Never {
		return nil, agreement.Invalid.In(r.repeatAt, "it never ends: give it a count or a deadline")
	}

	var starts []time.Time
	year, month, day := time.Unix(from, 0).In(zone).Date()
	for repeat.Count == 0 || int64(len(starts)) < repeat.Count {
		start := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), 0, zone)
		if start.Hour() != clock.Hour() { // the clocks skip this time: take the instant at which they jump
			_, start = start.Add(-3 * time.Hour).ZoneBounds()
		}
		weekend := start.Weekday() == time.Saturday || start.Weekday() == time.Sunday
		switch {
		case start.Unix() >= until:
			return starts, nil
		case len(starts) == MaxOccurrences:
			return nil, agreement.TooLarge.In(r.repeatAt, "it has more than %d dates", MaxOccurrences)
		case start.Unix() < from || weekend && repeat.Every == "weekday":
			day++
		default:
			starts = append(starts, start)
			day += daysBetween[repeat.Every]
		}
	}
	return starts, nil
}

// timeOfDay checks the series' attributes, and returns its zone and the time at which each date starts.
func (r *reader) timeOfDay() (*time.Location, time.Time, error) {
	repeat := r.Repeat
	zone, err := time.LoadLocation(repeat.Zone)
	if err != nil || repeat.Zone == "" || repeat.Zone == "Local" {
		return nil, time.Time{}, agreement.Invalid.In(r.repeatAt, "%.60q is not a time zone such as America/New_York", repeat.Zone)
	}
	clock, err := time.Parse(time.TimeOnly, repeat.At)
	if err != nil {
		clock, err = time.Parse("15:04", repeat.At)
	}
	if err != nil {
		return nil, time.Time{}, agreement.Invalid.In(r.repeatAt, "%.40q is not a time of day such as 09:00", repeat.At)
	}
	if daysBetween[repeat.Every] == 0 {
		return nil, time.Time{}, agreement.Invalid.In(r.repeatAt, "every must be day, weekday or week, not %.40q", repeat.Every)
	}
	return zone, clock, nil
}
