package timetable

import "parley.example/parley/metasched/workflow"

type workflowAt struct {
	workflow *workflow.Workflow
	site     string
}

// LeavesNodesToPilots is the Workflow's, which looks at every task, with the answer kept.
func (t *Timetable) LeavesNodesToPilots(site string, speed float64) bool {
	key := workflowAt{t.Workflow, site}
	if t.nodesToPilots == nil {
		t.nodesToPilots = map[workflowAt]bool{}
	}
	if _, known := t.nodesToPilots[key]; !known {
		t.nodesToPilots[key] = t.Workflow.LeavesNodesToPilots(site, speed)
	}
	return t.nodesToPilots[key]
}
