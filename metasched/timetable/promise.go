package timetable

import (
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow"
)

// Breaks reports whether a party's fault in a task breaks a promise about that
// task. A program that fails has still started when it should.
func Breaks(promise workflow.Promise, party string) bool {
	return party == api.ProviderParty || party != "" && promise.ByEnd
}

// Judge returns how a promise stands.
func Judge(promise workflow.Promise, tasks []*Task, now int64) api.GuaranteeState {
	if len(promise.Tasks) > 0 {
		scope := make([]*Task, len(promise.Tasks))
		for k, i := range promise.Tasks {
			scope[k] = tasks[i]
		}
		tasks = scope
	}
	state := api.Fulfilled
	for _, task := range tasks {
		if Breaks(promise, task.Fault) {
			return api.Violated
		}
		kept := task.Begun(now) && (!promise.ByEnd || task.Succeeded(now))
		if task.Phase == api.Skipped {
			kept = len(tasks) > 1 // the other tasks decide
		}
		if !kept {
			state = api.NotDetermined
		}
	}
	return state
}

// BrokenBy returns the names of the promises that a party's fault in a task would
// be the first to break. Covered reports whether it breaks any, first or not.
func (t *Timetable) BrokenBy(task int, party string) (names []string, covered bool) {
	for _, k := range t.promisesAbout(task) {
		promise := t.Promises[k]
		if !Breaks(promise, party) {
			continue
		}
		covered = true
		if !t.broken(promise, t.Tasks[task]) {
			names = append(names, promise.Name)
		}
	}
	return names, covered
}

// everyTask is the key in promisesOf for the promises that have no scope.
const everyTask = -1

func (t *Timetable) promisesAbout(task int) []int {
	if t.promisesOf == nil {
		t.promisesOf = map[int][]int{}
		for k, promise := range t.Promises {
			if len(promise.Tasks) == 0 {
				t.promisesOf[everyTask] = append(t.promisesOf[everyTask], k)
			}
			for _, i := range promise.Tasks {
				t.promisesOf[i] = append(t.promisesOf[i], k)
			}
		}
	}
	about := slices.Concat(t.promisesOf[everyTask], t.promisesOf[task])
	slices.Sort(about)
	return about
}

// broken reports whether a promise about a task is broken already. A standing series makes its promises anew on each date.
func (t *Timetable) broken(promise workflow.Promise, task *Task) bool {
	scope := slices.Values(promise.Tasks)
	if len(promise.Tasks) == 0 {
		scope = t.faulty.Scan
	}
	for i := range scope {
		if Breaks(promise, t.Tasks[i].Fault) && (!t.Selection.Standing || t.Tasks[i].Date() == task.Date()) {
			return true
		}
	}
	return false
}
