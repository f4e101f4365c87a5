package workflow

import (
	"cmp"
	"iter"
	"time"
	_ "time/tzdata" // so that a zone means the same on every machine

	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

const (
	// MaxOccurrences bounds the dates that a series has booked at once.
	MaxOccurrences = 1000
	// A standing series keeps defaultAhead dates booked, or as many as its terms say, up to maxAhead.
	defaultAhead = 7
	maxAhead     = 100
)

// daysBetween is the step from one date of a series to the next, by its Every.
var daysBetween = map[string]int{"day": 1, "weekday": 1, "week": 7}

// Series is the rule by which a workflow recurs.
type Series struct {
	// Within is how many seconds after its start each date must have ended, or zero.
	Within int64
	// Ahead is how many dates to keep booked, if the series is standing.
	Ahead int

	every       string
	zone        *time.Location
	clock       time.Time // only its time of day counts
	count       int64     // zero for any number
	from, until int64
	opening     []time.Time // the first two starts
}

// DateOf returns the name of the date that begins at a time.
func DateOf(start time.Time) string { return start.Format(time.DateOnly) }

// Endless reports whether the series has neither a count nor a deadline.
func (s *Series) Endless() bool { return s.count == 0 && s.until == slottable.Never }

// Starts yields when each date starts, in the series' zone.
func (s *Series) Starts() iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		year, month, day := time.Unix(s.from, 0).In(s.zone).Date()
		for dates := int64(0); s.count == 0 || dates < s.count; {
			start := s.startOn(year, month, day)
			weekend := start.Weekday() == time.Saturday || start.Weekday() == time.Sunday
			if start.Unix() < s.from || weekend && s.every == "weekday" {
				day++
				continue
			}
			if start.Unix() >= s.until || !yield(start) {
				return
			}
			dates++
			day += daysBetween[s.every]
		}
	}
}

func (s *Series) startOn(year int, month time.Month, day int) time.Time {
	start := time.Date(year, month, day, s.clock.Hour(), s.clock.Minute(), s.clock.Second(), 0, s.zone)
	if start.Hour() != s.clock.Hour() { // the clocks skip this time: take the instant at which they jump
		_, start = start.Add(-3 * time.Hour).ZoneBounds()
	}
	return start
}

// readSeries checks the attributes of the Repeat term, and sets the workflow's Series.
func (r *reader) readSeries(origin int64) error {
	repeat := r.Repeat
	if repeat.Every == "" {
		return agreement.Invalid.Fault("a series needs a period: day, weekday or week").Lacking(agreement.Missing{Parameter: "every"})
	}
	if repeat.At == "" {
		return agreement.Invalid.Fault("a series needs a time of day, such as 09:00").Lacking(agreement.Missing{Parameter: "at"})
	}
	zone, err := time.LoadLocation(repeat.Zone)
	if err != nil || repeat.Zone == "" || repeat.Zone == "Local" {
		return agreement.Invalid.In(r.repeatAt, "%.60q is not a time zone such as America/New_York", repeat.Zone)
	}
	clock, err := time.Parse(time.TimeOnly, repeat.At)
	if err != nil {
		clock, err = time.Parse("15:04", repeat.At)
	}
	switch {
	case err != nil:
		return agreement.Invalid.In(r.repeatAt, "%.40q is not a time of day such as 09:00", repeat.At)
	case daysBetween[repeat.Every] == 0:
		return agreement.Invalid.In(r.repeatAt, "every must be day, weekday or week, not %.40q", repeat.Every)
	case !isLength(repeat.Within):
		return agreement.Invalid.In(r.repeatAt, "within must be a length of up to 10 years, such as PT1H")
	case repeat.Ahead > maxAhead:
		return agreement.TooLarge.In(r.repeatAt, "at most %d dates can be booked ahead", maxAhead)
	}
	s := &Series{
		Within: int64(repeat.Within.Seconds),
		Ahead:  int(cmp.Or(repeat.Ahead, defaultAhead)),
		every:  repeat.Every,
		zone:   zone,
		clock:  clock,
		count:  repeat.Count,
		from:   origin,
		until:  r.wholeDeadline,
	}
	for i := range r.Tasks {
		s.from = max(s.from, r.Tasks[i].NotBefore)
		if repeat.Count == 0 { // any deadline ends a series that has no count
			s.until = min(s.until, r.Tasks[i].Deadline)
		}
	}
	for start := range s.Starts() {
		s.opening = append(s.opening, start)
		if len(s.opening) == 2 {
			break
		}
	}
	r.Series = s
	return nil
}

// LongestChain returns about how many seconds the workflow takes if no task waits for room.
func (w *Workflow) LongestChain() int64 {
	ends := make([]int64, len(w.Tasks))
	var longest int64
	for _, group := range w.Groups {
		for _, i := range group {
			task := &w.Tasks[i]
			for _, edge := range task.After {
				ends[i] = max(ends[i], ends[edge.From]+edge.Gap)
			}
			length := task.Fixed
			for _, runtime := range task.Runtimes {
				length = max(length, runtime.Seconds)
			}
			ends[i] += length
			longest = max(longest, ends[i])
		}
	}
	return longest
}

// Dates returns a workflow for each date of a series, in order. Together they have its tasks, in the same order.
func (w *Workflow) Dates() []*Workflow {
	var dates []*Workflow
	dateOf := make([]int, len(w.Tasks)) // by task
	var firsts []int                    // by date
	for i, task := range w.Tasks {
		if i == 0 || task.Date != w.Tasks[i-1].Date {
			dates = append(dates, &Workflow{})
			firsts = append(firsts, i)
		}
		n := len(dates) - 1
		dateOf[i] = n
		task.After = shiftedEdges(task.After, -firsts[n])
		dates[n].Tasks = append(dates[n].Tasks, task)
	}
	for _, group := range w.Groups {
		n := dateOf[group[0]]
		dates[n].Groups = append(dates[n].Groups, shifted(group, -firsts[n]))
	}
	return dates
}
