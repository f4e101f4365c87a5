package adapters

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // so that a zone means the same to an agent and to the service

	"parley.example/parley/slottable"
)

// Period is how often a reservation recurs.
type Period string

// The periods.
const (
	Hourly   Period = "hourly"
	Daily    Period = "daily"
	Weekdays Period = "weekday"
	Weekends Period = "weekend"
	Weekly   Period = "weekly"
)

// Periods lists all of them.
var Periods = []Period{Hourly, Daily, Weekdays, Weekends, Weekly}

// Recurrence is the rule of a recurring reservation. Its start and its end keep
// their time of day in the Zone, also when the clocks change.
type Recurrence struct {
	Every Period `json:"every"`
	Zone  string `json:"zone,omitzero"` // such as Europe/Berlin; empty for UTC
}

// Check returns an error if the rule cannot be projected.
func (r Recurrence) Check() error {
	if !slices.Contains(Periods, r.Every) {
		return fmt.Errorf("there is no period %.40q", r.Every)
	}
	_, err := r.location()
	return err
}

var locations sync.Map // of *time.Location, by name

func (r Recurrence) location() (*time.Location, error) {
	if known, ok := locations.Load(r.Zone); ok {
		return known.(*time.Location), nil
	}
	location, err := time.LoadLocation(r.Zone)
	if err != nil {
		return time.UTC, fmt.Errorf("there is no time zone %.60q", r.Zone)
	}
	locations.Store(r.Zone, location)
	return location, nil
}

// step returns about how many seconds lie between two dates that the rule considers.
func (r Recurrence) step() int64 {
	switch r.Every {
	case Hourly:
		return hour
	case Weekly:
		return week
	}
	return 24 * hour
}

// advance returns the time that lies some steps after another.
func (r Recurrence) advance(from time.Time, steps int64) time.Time {
	if r.Every == Hourly {
		return time.Unix(from.Unix()+steps*hour, 0)
	}
	return from.AddDate(0, 0, int(steps*r.step()/(24*hour)))
}

// skips reports whether the rule leaves out a day.
func (r Recurrence) skips(day time.Weekday) bool {
	weekend := day == time.Saturday || day == time.Sunday
	return r.Every == Weekdays && weekend || r.Every == Weekends && !weekend
}

// Occurrences yields the spans of a claim that overlap a window, in order. Only
// a claim that recurs has more than one.
func (c Claim) Occurrences(window slottable.Span) iter.Seq[slottable.Span] {
	return func(yield func(slottable.Span) bool) {
		if c.Start < window.End && window.Start < c.End && !yield(c.Span) || c.Repeat == nil {
			return
		}
		location, _ := c.Repeat.location() // the rule was checked when it was read
		firstStart := time.Unix(c.Start, 0).In(location)
		firstEnd := time.Unix(c.End, 0).In(location)
		for steps := max(1, (window.Start-c.End)/c.Repeat.step()-1); ; steps++ {
			start := c.Repeat.advance(firstStart, steps)
			span := slottable.Span{Start: start.Unix(), End: c.Repeat.advance(firstEnd, steps).Unix()}
			if span.Start >= window.End {
				return
			}
			if span.End > window.Start && !c.Repeat.skips(start.Weekday()) && !yield(span) {
				return
			}
		}
	}
}

// MachineZone returns this machine's time zone, or "" if it has no name.
// It passes over TZ, since that is one process's own.
func MachineZone() string {
	target, _ := os.Readlink("/etc/localtime") // a copy of the zone's file has no name
	_, zone, linked := strings.Cut(target, "zoneinfo/")
	if !linked {
		text, _ := os.ReadFile("/etc/timezone")
		zone = strings.TrimSpace(string(text))
	}
	if (Recurrence{Every: Daily, Zone: zone}).Check() != nil {
		return ""
	}
	return zone
}
