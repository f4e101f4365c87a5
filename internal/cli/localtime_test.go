package cli

import (
	"strings"
	"testing"
	"time"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	friday := time.Date(2031, 3, 28, 18, 0, 0, 0, berlin) // the clocks go forward on Sunday
	for typed, want := range map[string]string{
		"now":                       "2031-03-28T17:00:00Z",
		"+3h":                       "2031-03-28T20:00:00Z",
		"in 2 hours 30 min":         "2031-03-28T19:30:00Z",
		"19:00":                     "2031-03-28T18:00:00Z",
		"9:30":                      "2031-03-29T08:30:00Z",
		"today 09:30":               "2031-03-28T08:30:00Z",
		"Tomorrow  09:30":           "2031-03-29T08:30:00Z",
		"friday 19:00":              "2031-03-28T18:00:00Z",
		"friday 17:00":              "2031-04-04T15:00:00Z",
		"mon at 08:00:30":           "2031-03-31T06:00:30Z",
		"2031-07-01 09:00":          "2031-07-01T07:00:00Z",
		"2031-07-01T09:00":          "2031-07-01T07:00:00Z",
		"2031-07-01T09:00:00-04:00": "2031-07-01T09:00:00-04:00",
		"2031-10-26 02:30 CEST":     "2031-10-26T00:30:00Z",
		"2031-10-26 02:30:05 CET":   "2031-10-26T01:30:05Z",
		"2031-07-01 09:00 UTC":      "2031-07-01T09:00:00Z",
		"2031-07-01 09:00 EST":      "2031-07-01 09:00 EST",
		"never":                     "never",
		"sunday 02:30":              "the clocks skip",
		"2031-10-26 02:30":          "comes twice",
		"someday 10:00":             "is not a date",
		"2031-02-30 10:00":          "is not a date",
		"tomorow":                   "or +3h",
		"25:00":                     "is not a time of day",
	} {
		got, err := resolveTime(typed, friday)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", typed, got, want)
		}
	}
}
