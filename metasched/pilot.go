package metasched

import "parley.example/parley/adapters"

// wholeNode is more lanes than any node has.
const wholeNode = 1 << 16

// lanesFor returns the Lanes of a task's run. They are zero unless it is a short program in an envelope.
//
// A pilot keeps its cores between programs. It may therefore take a whole node only if no
// job will need a part of that node. Otherwise each pilot has the cores of one program.
func (s *step) lanesFor(i int) int {
	task, asked := s.table.Tasks[i], &s.table.Workflow.Tasks[i]
	site := s.provider.sites.Find(task.Site)
	if !s.table.Packed() || !adapters.IsKey(task.Reservation) || site == nil || !site.Timing().Pilots {
		return 0
	}
	if !asked.SuitsPilot(float64(asked.Length(site.Name, site.Speed))) {
		return 0
	}
	if task.Shared || !s.table.LeavesNodesToPilots(site.Name, site.Speed) {
		return 1
	}
	return wholeNode
}
