package metasched

import (
	"errors"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/files"
	"parley.example/parley/negotiation"
)

const (
	// StagingLead is how many seconds before its start a task's inputs are placed, if they exist by then.
	StagingLead = 6 * 60 * 60
	// stagingAhead bounds the future tasks that one step looks at for that.
	stagingAhead = 256
	// stagingPatience is how many seconds after a task's end a transfer that keeps failing is given up.
	stagingPatience = 60 * 60
)

// stager has the inputs of one agreement's tasks placed in their folders, as a part of a step.
type stager struct{ step *step }

func (st stager) hasFiles() bool {
	return st.step.table.Workflow != nil && st.step.table.Workflow.HasFiles
}

// needOf returns the inputs that a task's next attempt needs. It reports false if there are none, or if
// the task's site will not run it, which its launch then says.
func (st stager) needOf(i int) (files.Need, bool) {
	s := st.step
	task, asked := s.table.Tasks[i], &s.table.Workflow.Tasks[i]
	if asked.Program == nil || len(asked.Program.Inputs) == 0 {
		return files.Need{}, false
	}
	user, err := s.provider.sites.Find(task.Site).RunsAs(s.record.Owner)
	if err != nil && agreement.CodeOf(err) != agreement.Unavailable {
		return files.Need{}, false
	}
	return files.Need{
		Agreement: s.record.ID,
		Owner:     s.record.Owner,
		Task:      asked,
		Place:     s.provider.placeOfFiles(task.Site, task.Claim, user, asked.Program),
		Attempt:   fmt.Sprint(s.record.Revision, ".", task.Attempts),
	}, true
}

// hasInputs reports whether a task's inputs are in its folder, and so are those of the tasks that start together with it.
func (st stager) hasInputs(i int) bool {
	if !st.hasFiles() {
		return true
	}
	if w := st.step.table.Workflow; len(w.Groups) < len(w.Tasks) {
		for _, group := range w.Groups {
			if slices.Contains(group, i) {
				return !slices.ContainsFunc(group, st.awaitsInputs)
			}
		}
	}
	return !st.awaitsInputs(i)
}

// awaitsInputs reports whether a task that has not started lacks inputs at the place that it now has.
func (st stager) awaitsInputs(i int) bool {
	need, needs := st.needOf(i)
	return needs && st.step.table.Tasks[i].Phase == api.Waiting && !st.step.provider.config.Files.State(need).Placed
}

// run has the inputs placed for the tasks that start soon, and fails the tasks whose inputs cannot be.
func (st stager) run() {
	s := st.step
	if !st.hasFiles() {
		return
	}
	var needs []files.Need
	for _, i := range st.startingSoon() {
		task := s.table.Tasks[i]
		if task.Phase != api.Waiting || task.Lost || task.Redo != "" || !st.inputsExist(i) {
			continue
		}
		need, wanted := st.needOf(i)
		if !wanted {
			continue
		}
		switch err := s.provider.config.Files.State(need).Err; {
		case errors.Is(err, adapters.ErrStaging):
			s.fail(i, clientsFault(err.Error()))
		case err != nil && s.now > task.End+stagingPatience:
			s.fail(i, s.blameSite(task, fmt.Sprint("its inputs could not be placed: ", err)))
		default:
			st.warnOfInputs(i, err)
			needs = append(needs, need)
		}
	}
	s.provider.config.Files.Stage(s.record.ID, needs, s.provider.nudger.nudge)
}

// warnOfInputs says, once for each place, that a task is late since a transfer is failing.
func (st stager) warnOfInputs(i int, err error) {
	s := st.step
	task := s.table.Tasks[i]
	if err == nil || s.now <= task.Start+launchSlack || task.Warned == task.Start {
		return
	}
	task.Warned = task.Start
	s.table.Changed(i)
	s.emit(TaskAtRisk, task, "is at risk: its inputs have not arrived: %v", err)
}

// startingSoon returns the open tasks whose start has come, and the first of those whose start is near.
func (st stager) startingSoon() []int {
	s := st.step
	var soon []int
	ahead := 0
	for i := range s.table.OpenFrom(0) {
		start := s.table.Tasks[i].Start
		if start > s.now {
			ahead++
		}
		if start > s.now+StagingLead || ahead > stagingAhead {
			break
		}
		soon = append(soon, i)
	}
	return soon
}

// inputsExist reports whether a task's inputs can be placed. Uploads can be at any time. All else waits for the
// earlier tasks, which may write it, and a remote whose size is not given is read only at the task's start.
func (st stager) inputsExist(i int) bool {
	s := st.step
	task, program := s.table.Tasks[i], s.table.Workflow.Tasks[i].Program
	if program == nil {
		return false
	}
	if !slices.ContainsFunc(program.Inputs, func(input agreement.InputFile) bool { return input.SHA256 == "" }) {
		return true
	}
	if s.table.Blocked(i) || len(task.Gates) > 0 {
		return false
	}
	return task.Start <= s.now || !slices.ContainsFunc(program.Inputs, func(input agreement.InputFile) bool { return input.From != "" && input.Bytes == 0 })
}

// nextDue returns when the next task comes near enough to its start for its inputs to be placed.
func (st stager) nextDue() int64 {
	s := st.step
	if st.hasFiles() {
		for i := range s.table.OpenFrom(s.now + StagingLead + 1) {
			return s.table.Tasks[i].Start - StagingLead
		}
	}
	return negotiation.NotDue
}

// stop ends the transfers for an agreement that is ending.
func (st stager) stop() {
	if transfers := st.step.provider.config.Files; transfers != nil {
		transfers.Stage(st.step.record.ID, nil, nil)
	}
}
