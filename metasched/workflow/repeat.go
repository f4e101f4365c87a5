package workflow

import (
	"fmt"
	"slices"
	"time"

	"parley.example/parley/agreement"
)

// recur replaces the workflow with a copy of it for each date of its series.
func (r *reader) recur(selection Selection) error {
	if err := r.readSeries(selection.Origin); err != nil {
		return err
	}
	starts, err := r.selectDates(selection)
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
	if !selection.Standing && !r.Series.Endless() {
		r.checkCount(starts)
	}
	once, groups := r.Tasks, r.Groups
	r.Tasks, r.Groups = nil, nil
	for _, start := range starts {
		r.addDate(once, groups, start)
	}
	for i, promise := range r.Promises {
		for k := 1; k < len(starts); k++ {
			r.Promises[i].Tasks = append(r.Promises[i].Tasks, shifted(promise.Tasks, k*len(once))...)
		}
	}
	return r.applyOccurrences(selection)
}

// selectDates returns when each date that the workflow is to have starts.
func (r *reader) selectDates(selection Selection) ([]time.Time, error) {
	standing := selection.Standing || r.Series.Endless()
	var starts []time.Time
	for start := range r.Series.Starts() {
		switch date := DateOf(start); {
		case standing && len(selection.Dates) == 0:
			return []time.Time{start}, nil
		case standing && date > selection.Dates[len(selection.Dates)-1]:
			return starts, nil
		case len(starts) == MaxOccurrences:
			return nil, agreement.TooLarge.In(r.repeatAt, "it has more than %d dates", MaxOccurrences)
		case !standing || slices.Contains(selection.Dates, date):
			starts = append(starts, start)
		}
	}
	return starts, nil
}

// addDate adds a copy of the tasks for the date that begins at start.
// The tasks that wait for no other must start at that very time, unless they are
// flexible and the date has a deadline of its own.
func (r *reader) addDate(once []Task, groups [][]int, start time.Time) {
	first := len(r.Tasks)
	for _, t := range once {
		t.Service = t.Name
		t.Date = DateOf(start)
		t.Name += "@" + t.Date
		t.NotBefore = start.Unix()
		if r.isDaily(t.Deadline) {
			t.Deadline = min(r.wholeDeadline, sameTimeOn(start, r.Series.opening[0], t.Deadline))
		}
		if r.Series.Within > 0 {
			t.Deadline = min(t.Deadline, start.Unix()+r.Series.Within)
		}
		t.After = shiftedEdges(t.After, first)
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
			if r.Series.Within == 0 || !r.Tasks[i].Flexible {
				r.Tasks[i].StartBy = start.Unix()
			}
		}
	}
}

// isDaily reports whether a task's own deadline belongs to the first date, and so stands for the same time on each.
func (r *reader) isDaily(deadline int64) bool {
	starts := r.Series.opening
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
		if t.Deadline <= starts[len(starts)-1].Unix() && !r.isDaily(t.Deadline) {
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
func (r *reader) applyOccurrences(selection Selection) error {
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
		case !known && (selection.Standing || r.Series.Endless()): // its date has passed, or is not booked yet
		case !known:
			return agreement.UnknownTask.In("Occurrence", "the series has no task %.60q", o.Task)
		default:
			if err := r.applyOccurrence(i, o); err != nil {
				return err
			}
		}
	}
	r.removeTasks(func(i int) bool { return released[i] || slices.Contains(selection.Skipped, r.Tasks[i].Date) })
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
	w.Tasks = kept
	w.Groups = groups
	w.Promises = promises
}

func shifted(tasks []int, by int) []int {
	moved := make([]int, len(tasks))
	for i, task := range tasks {
		moved[i] = task + by
	}
	return moved
}

func shiftedEdges(edges []Edge, by int) []Edge {
	moved := slices.Clone(edges)
	for i := range moved {
		moved[i].From += by
	}
	return moved
}
