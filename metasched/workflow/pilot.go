package workflow

import (
	"slices"

	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
)

// longestInPilot is the most seconds for a program in a pilot. A longer one gains little
// there, and its user would miss it in the scheduler's accounts.
const longestInPilot = 600

// SuitsPilot reports whether a task that takes so many seconds needs no job of its own.
func (t *Task) SuitsPilot(seconds float64) bool {
	if t.Program == nil || t.Program.Script != nil || seconds > longestInPilot || !t.Demand.OneCore() {
		return false
	}
	// A download would hold up the orders for all the other programs.
	return !slices.ContainsFunc(t.Program.Staging, func(t agreement.Transfer) bool { return workspace.IsWeb(t.Source) })
}

// LeavesNodesToPilots reports whether each task at a site either suits a pilot, or shares no node with one that does.
func (w *Workflow) LeavesNodesToPilots(site string, speed float64) bool {
	for i := range w.Tasks {
		t := &w.Tasks[i]
		length := t.Length(site, speed)
		if length > 0 && !t.SuitsPilot(float64(length)) && !t.Demand.AloneInEnvelope() {
			return false
		}
	}
	return true
}
