package ical

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"parley.example/parley/agreement/api"
)

func TestANameStaysText(t *testing.T) {
	long := strings.Repeat("é世", 60)
	file := string(Write("mine", []api.Booking{{Agreement: "a", Name: "x,y;z\\\r\nEND:VEVENT\r\x00\u2028" + long}}, time.Time{}))
	for line := range strings.SplitSeq(file, "\r\n") {
		if len(line) > 75 || !utf8.ValidString(line) || strings.ContainsAny(line, "\r\n") {
			t.Errorf("the line %q", line)
		}
	}
	if want := "\r\nSUMMARY:" + `x\,y\;z\\\nEND:VEVENT   ` + long + "\r\n"; !strings.Contains(strings.ReplaceAll(file, "\r\n ", ""), want) {
		t.Errorf("no %q in\n%s", want, file)
	}
}

func TestAnEmptyCalendarHasAComponentAndNoEvent(t *testing.T) {
	file := string(Write("mine", nil, time.Time{}))
	if !strings.Contains(file, "\r\nBEGIN:VTIMEZONE\r\n") || strings.Contains(file, "VEVENT") {
		t.Error(file)
	}
}
