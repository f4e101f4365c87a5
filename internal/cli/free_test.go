package cli

import (
	"strings"
	"testing"
	"time"
)

func TestEachDayIsNamedAboveItsOwnMarks(t *testing.T) {
	for hour, want := range map[int]string{
		0:  "Mon     |Tue    |Wed ",
		12: "Mon |Tue    |Wed ",
		22: " |Tue    |Wed ",
		23: "Tue     |Wed ",
	} {
		monday := time.Date(2031, 3, 3, hour, 0, 0, 0, time.UTC)
		if got := dayAxis(monday, 3*time.Hour); !strings.HasPrefix(got, want) {
			t.Errorf("from %d:00: got %q, want it to start with %q", hour, got, want)
		}
	}
}
