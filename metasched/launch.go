package metasched

import (
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/metasched/timetable"
)

// launchSlack is how many seconds late a task may start in the place that it has.
const launchSlack = 3

// launcher starts the programs of a workflow's tasks, as a part of a step.
type launcher struct{ step *step }

// mayStart reports whether all that a task waits for has succeeded, long enough ago, and its inputs are in place.
func (l launcher) mayStart(i int) bool {
	s := l.step
	if s.table.Blocked(i) {
		return false
	}
	for _, edge := range s.table.Workflow.Tasks[i].After {
		if s.table.Tasks[edge.From].End+edge.Gap > s.now {
			return false
		}
	}
	return stager{step: s}.hasInputs(i)
}

// run starts each program whose time has come.
func (l launcher) run() {
	s := l.step
	s.dueNow = false
	for _, i := range s.table.Current(s.now) {
		task := s.table.Tasks[i]
		inItsTime := task.Start <= s.now && s.now < task.End
		if task.Phase != api.Waiting || !inItsTime || len(task.Gates) > 0 || task.Lost || task.Redo != "" || !l.mayStart(i) {
			continue
		}
		// A site that cannot be reached gets the order all the same, and hears of it when it is back.
		user, err := s.provider.sites.Find(task.Site).RunsAs(s.record.Owner)
		if err != nil && agreement.CodeOf(err) != agreement.Unavailable {
			s.fail(i, s.blameSite(task, fmt.Sprint(task.Site, " ", err)))
			continue
		}
		task.Attempts++
		task.Phase = api.Starting
		task.Reason = ""
		task.ExitCode = nil
		task.Overran = 0
		task.AskAgain = 0
		task.Last = dispatch.Attempt{User: user, Ordered: s.now}
		task.Last = s.startRun(placeOf(task), l.orderFor(i).Run)
		task.Last.Task, task.Last.Deadline = "", 0 // Task.Attempt supplies them
		s.table.Changed(i)
	}
	s.skipSuccessors()
}

func placeOf(task *timetable.Task) dispatch.Place {
	return dispatch.Place{Name: task.Name, Site: task.Site, Claim: task.Claim, Key: task.Reservation, Reservation: task.NameAtSite()}
}

// orderFor returns the order for a task's latest attempt.
func (l launcher) orderFor(i int) *dispatch.Order {
	s := l.step
	task := s.table.Tasks[i]
	run := task.Attempt().Run(s.record.ID)
	run.Reservation = task.NameAtSite()
	run.Claim = task.Claim
	run.Program = s.table.Workflow.Tasks[i].Program
	run.Lanes = l.lanesFor(i)
	run.Signal = s.table.Workflow.Tasks[i].Signal()
	if !adapters.IsKey(task.Reservation) && len(task.Hosts) == 0 {
		// At a built-in site it starts at some point in the second after its start, or a little late.
		run.Deadline += 1 + min(launchSlack, max(0, task.Last.Ordered-task.Start))
	}
	return &dispatch.Order{Site: task.Site, Run: *run}
}

// wholeNode is more lanes than any node has.
const wholeNode = 1 << 16

// lanesFor returns the Lanes of a task's run. They are zero unless it is a short program in an envelope.
//
// A pilot keeps its cores between programs. It may therefore take a whole node only if no
// job will need a part of that node. Otherwise each pilot has the cores of one program.
func (l launcher) lanesFor(i int) int {
	s := l.step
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
