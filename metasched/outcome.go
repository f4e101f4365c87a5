package metasched

import (
	"cmp"
	"fmt"

	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// unwritten names the promise that every agreement makes: its schedule.
const unwritten = "schedule"

// blame says who is at fault for something, and why.
type blame struct {
	party string
	// liable is the owner of the site that failed, if the party is the provider. It is
	// empty if the fault is the service's own.
	liable string
	reason string
}

func clientsFault(reason string) blame { return blame{party: api.ConsumerParty, reason: reason} }

// blameSite blames the site at which a task lies, and remembers who answers for that.
func (s *step) blameSite(task *timetable.Task, reason string) blame {
	s.table.LastLiable = s.provider.penalties.liableFor(task)
	return blame{party: api.ProviderParty, liable: s.table.LastLiable, reason: reason}
}

// finish ends a task, and frees what is left of its reservation.
func (s *step) finish(i int, phase api.Phase, reason string) {
	table, task := s.table, s.table.Tasks[i]
	if task.End > s.now || table.Open() > pullAllUpTo {
		table.PullAt = s.now
	}
	switch {
	case task.Runs && phase == api.Succeeded:
		// A program that ends in the second in which it began must not hold up its successors.
		task.End = max(task.Start, min(task.End, s.now))
	case task.Begun(s.now):
		task.End = max(task.Start+1, min(task.End, s.now))
	}
	task.Phase = phase
	task.Reason = reason
	task.Redo = ""
	task.Freed = true
	table.Changed(i)
	table.Finished++
	s.freed = append(s.freed, task)
	if phase != api.Succeeded {
		s.unlucky = append(s.unlucky, i)
	}
	switch {
	case reason != "":
		s.emit(TaskEnded, task, "%s: %s", phase, reason)
	case table.Blocks != nil: // a block's phase says nothing of the work in it
		s.emit(TaskEnded, task, "is released")
	default:
		s.emit(TaskEnded, task, "%s", phase)
	}
}

// fail is finish for a task whose promises are thereby broken.
func (s *step) fail(i int, b blame) {
	s.violate(i, b)
	s.finish(i, api.Failed, b.reason)
}

// violate records that a task's promises are broken, unless they already were.
func (s *step) violate(i int, b blame) {
	task := s.table.Tasks[i]
	if task.Fault != "" {
		return
	}
	names, covered := s.table.BrokenBy(i, b.party)
	if !covered && task.Phase != api.Skipped {
		names = []string{unwritten}
	}
	for _, name := range names {
		s.judge(name, api.Violated, blame{party: b.party, liable: b.liable, reason: fmt.Sprintf("task %q: %s", task.Name, b.reason)})
	}
	task.Fault = b.party
	task.Liable = b.liable
	task.Reason = b.reason
	s.table.Changed(i)
}

// judge gives a verdict on a guarantee.
func (s *step) judge(guarantee string, state api.GuaranteeState, b blame) {
	record := s.record
	s.change.Verdicts = append(s.change.Verdicts, negotiation.Verdict{Record: record, Guarantee: guarantee, State: state, Party: b.party, Evidence: b.reason})
	// Only an agreement that is watched has penalties.
	if state == api.Violated && b.party == api.ProviderParty && record.Watch.On {
		if record.Liable == nil {
			record.Liable = map[string]string{}
		}
		record.Liable[guarantee] = cmp.Or(b.liable, s.provider.config.Penalties.Operator)
	}
}

// skipSuccessors gives up the tasks that wait for one that will never succeed.
func (s *step) skipSuccessors() {
	s.unlucky = append(s.unlucky, s.table.TakeStranded()...)
	for len(s.unlucky) > 0 { // skipping a task adds it to the list
		next := s.unlucky[0]
		s.unlucky = s.unlucky[1:]
		cause := s.table.Tasks[next]
		for _, i := range s.table.Successors(next) {
			task := s.table.Tasks[i]
			if task.Over(s.now) || task.Begun(s.now) {
				continue
			}
			reason := fmt.Sprintf("it waits for %q, which did not succeed", cause.Name)
			s.finish(i, api.Skipped, reason)
			if cause.Fault != "" {
				s.violate(i, blame{party: cause.Fault, liable: cause.Liable, reason: reason})
			}
		}
	}
}
