package experiments_test

import (
	"strings"
	"testing"

	"parley.example/parley/conformance/experiments"
	"parley.example/parley/internal/testenv"
)

func TestManualHasEveryFinding(t *testing.T) {
	manual := string(testenv.Read(t, testenv.Root("docs", "experiments.md")))
	for _, run := range []func(uint64) (*experiments.Report, error){experiments.KDouble, experiments.Fitness} {
		report, err := run(1)
		if err != nil || len(report.Findings) == 0 {
			t.Fatal(report, err)
		}
		for _, f := range report.Findings {
			row := "| " + f.Claim + " | " + f.Measured + " | " + map[bool]string{true: "yes", false: "**no**"}[f.Reproduced] + " |"
			if !strings.Contains(manual, row) {
				t.Errorf("the manual lacks %s", row)
			}
		}
	}
}
