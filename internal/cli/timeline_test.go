package cli

import (
	"strings"
	"testing"
	"time"

	"parley.example/parley/agreement/api"
)

func TestAScheduleOfNoLengthIsDrawn(t *testing.T) {
	var out strings.Builder
	at := time.Unix(2e9, 0)
	(&console{out: &out}).drawSchedule(api.Status{Start: at, End: at, Tasks: []api.TaskStatus{{Name: "quick", Start: at, End: at}}}, false)
	if text := out.String(); !strings.Contains(text, "(0s)") || !strings.Contains(text, "█") {
		t.Errorf("it is drawn as:\n%s", text)
	}
}
