package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/workflow/importer"
)

// dayAndClock matches a time in the user's zone: an optional day, and a time of day.
var dayAndClock = regexp.MustCompile(`^(?:(\d{4}-\d\d-\d\d)[ t]|([a-z]+) (?:at )?)?(\d\d?:\d\d(?::\d\d)?)$`)

var startsWithYear = regexp.MustCompile(`^\d{4}`)

const timeExamples = `"tomorrow 09:30", "2031-03-03 10:00" or +3h`

// resolveTime writes a time that a person typed as the service takes it: "now", "+3h", "in 2 hours",
// "2031-07-01 09:00", "tomorrow 09:30", "friday 17:00" or "17:00". It leaves "never" and other dates, for the service to judge.
func resolveTime(text string, now time.Time) (string, error) {
	spaced := strings.Join(strings.Fields(text), " ")
	if at, ok := printedTime(spaced, now.Location()); ok {
		return at.UTC().Format(time.RFC3339), nil
	}
	typed := strings.ToLower(spaced)
	if match := dayAndClock.FindStringSubmatch(typed); match != nil {
		at, err := localTime(match[1]+match[2], match[3], now)
		return at.UTC().Format(time.RFC3339), err
	}
	length := typed
	for _, prefix := range []string{"now", "+", "in "} {
		length = strings.TrimPrefix(length, prefix)
	}
	wait, err := importer.ParseLength(length)
	hasUnit := strings.ContainsAny(length, "smhd")
	switch {
	case typed == "now" || err == nil && hasUnit:
		return now.Add(wait).UTC().Format(time.RFC3339), nil
	case typed == "never" || startsWithYear.MatchString(typed):
		return text, nil
	}
	return text, errors.New("it is not a time such as " + timeExamples)
}

// printedTime reads a time as the commands print it, with the abbreviation of the user's zone or of UTC.
func printedTime(text string, zone *time.Location) (time.Time, bool) {
	for _, layout := range []string{"2006-01-02 15:04 MST", "2006-01-02 15:04:05 MST"} {
		// Any other abbreviation is parsed too, but into a made-up zone with no offset.
		if at, err := time.ParseInLocation(layout, text, zone); err == nil {
			return at, at.Location() == zone || at.Location() == time.UTC
		}
	}
	return time.Time{}, false
}

// localTime returns a time of day in now's zone. With no day, or a day of the week, it is the next such time.
func localTime(day, clockText string, now time.Time) (time.Time, error) {
	clock, err := time.Parse("15:04", clockText)
	if err != nil {
		clock, err = time.Parse(time.TimeOnly, clockText)
	}
	if err != nil {
		return clock, fmt.Errorf("%s is not a time of day", clockText)
	}
	on := func(date time.Time) time.Time {
		return time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
	}
	date, err := dateOf(day, now, func(date time.Time) bool { return on(date).After(now) })
	if err != nil {
		return date, err
	}
	at := on(date)
	if at.Hour() != clock.Hour() {
		return at, fmt.Errorf("the clocks skip %s on %s", clockText, date.Format(time.DateOnly))
	}
	if at.Add(time.Hour).Hour() == at.Hour() || at.Add(-time.Hour).Hour() == at.Hour() {
		return at, fmt.Errorf("%s comes twice on %s: give its offset too, as in %s", clockText, date.Format(time.DateOnly), at.Format(time.RFC3339))
	}
	return at, nil
}

func dateOf(day string, now time.Time, isAhead func(date time.Time) bool) (time.Time, error) {
	if date, err := time.Parse(time.DateOnly, day); err == nil {
		return date, nil
	}
	noon := time.Date(now.Year(), now.Month(), now.Day(), 12, 0, 0, 0, now.Location())
	switch day {
	case "today":
		return noon, nil
	case "tomorrow":
		return noon.AddDate(0, 0, 1), nil
	}
	for days := range 8 {
		date := noon.AddDate(0, 0, days)
		weekday := strings.ToLower(date.Weekday().String())
		if (day == "" || day == weekday || day == weekday[:3]) && isAhead(date) {
			return date, nil
		}
	}
	return noon, fmt.Errorf("%q is not a date, today, tomorrow or a day of the week", day)
}

// localZone returns the name of the user's time zone, or "" if the system does not say it.
func localZone() string {
	return cmp.Or(strings.TrimPrefix(os.Getenv("TZ"), ":"), adapters.MachineZone())
}
