package workflow

import (
	"slices"
	"time"
	_ "time/tzdata" // so that a zone means the same on every machine

	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

// MaxOccurrences bounds a recurrence.
const MaxOccurrences = 1000

// recur replaces the workflow with a copy of it for each date. The tasks that
// wait for no other must start at the very time that the recurrence names.
func (r *reader) recur(selection Selection) error {
	starts, err := r.occurrences(selection.Origin)
	if err != nil {
		return err
	}
	starts = slices.DeleteFunc(starts, func(t time.Time) bool { return slices.Contains(selection.Skipped, t.Format(time.DateOnly)) })
	if len(starts) == 0 {
		return agreement.DoesNotFit.In(r.repeatAt, "no date is left within the window")
	}
	if err := CheckSize(len(starts) * len(r.Tasks)); err != nil {
		return err
	}
	if len(starts)*r.edges > MaxEdges {
		return agreement.TooLarge.In(r.repeatAt, "the relations bind tasks more than %d times", MaxEdges)
	}
	once, groups, n := r.Tasks, r.Groups, len(r.Tasks)
	r.Tasks, r.Groups = nil, nil
	for k, start := range starts {
		for _, t := range once {
			t.Service, t.Date = t.Name, start.Format(time.DateOnly)
			t.Name, t.NotBefore, t.After = t.Name+"@"+t.Date, start.Unix(), slices.Clone(t.After)
			for i := range t.After {
				t.After[i].From += k * n
			}
			r.Tasks = append(r.Tasks, t)
		}
		for _, group := range groups {
			group = shifted(group, k*n)
			if r.Groups = append(r.Groups, group); !slices.ContainsFunc(group, func(i int) bool { return len(r.Tasks[i].After) > 0 }) {
				for _, i := range group {
					r.Tasks[i].StartBy = start.Unix()
				}
			}
		}
	}
	for i, promise := range r.Promises {
		for k := 1; k < len(starts); k++ {
			r.Promises[i].Tasks = append(r.Promises[i].Tasks, shifted(promise.Tasks, k*n)...)
		}
	}
	return nil
}

func shifted(tasks []int, by int) []int {
	moved := make([]int, len(tasks))
	for i, task := range tasks {
		moved[i] = task + by
	}
	return moved
}

// occurrences returns the starts within the workflow's window, in the
// recurrence's zone.
func (r *reader) occurrences(origin int64) ([]time.Time, error) {
	repeat := r.Repeat
	zone, err := time.LoadLocation(repeat.Zone)
	if err != nil || repeat.Zone == "" || repeat.Zone == "Local" {
		return nil, agreement.Invalid.In(r.repeatAt, "%.60q is not a time zone such as America/New_York", repeat.Zone)
	}
	clock, err := time.Parse(time.TimeOnly, repeat.At)
	if err != nil {
		if clock, err = time.Parse("15:04", repeat.At); err != nil {
			return nil, agreement.Invalid.In(r.repeatAt, "%.40q is not a time of day such as 09:00", repeat.At)
		}
	}
	days := map[string]int{"day": 1, "weekday": 1, "week": 7}[repeat.Every]
	from, until := origin, slottable.Never
	for _, t := range r.Tasks {
		from, until = max(from, t.NotBefore), min(until, t.Deadline)
	}
	switch {
	case days == 0:
		return nil, agreement.Invalid.In(r.repeatAt, "every must be day, weekday or week, not %.40q", repeat.Every)
	case repeat.Count == 0 && until == slottable.Never:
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
			starts, day = append(starts, start), day+days
		}
	}
	return starts, nil
}
