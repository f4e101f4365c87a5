package bag

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/workflow"
)

// placedAhead is how many of the tasks in a lane's queue have their inputs placed before their turn.
const placedAhead = 4

// placing is a waiting task whose inputs are being put in its folder.
type placing struct {
	files *workflow.Task
	// awaited is set once a lane has held the task. Its transfer then goes on while the task looks for another lane.
	awaited *files.Need
	// failingSince is when its transfers began to fail, or zero.
	failingSince int64
}

func (b *Bag) hasInputs() bool { return len(b.Program.Inputs) > 0 }

// folderOf returns the name under which a task's next attempt runs. Attempts that are compared each have a folder of their own.
func (b *board) folderOf(task int) string {
	if h := b.open[task]; b.Compare && h != nil && h.Attempts > 0 {
		return fmt.Sprint(b.name(task), "#", h.Attempts+1)
	}
	return b.name(task)
}

// needOf returns the inputs that a task's next attempt needs in a lane.
func (s *step) needOf(l *lane, task int) (files.Need, error) {
	if s.placing[task] == nil {
		declared, err := s.filesOf(task)
		if err != nil {
			return files.Need{}, err
		}
		s.placing[task] = &placing{files: declared}
	}
	attempt := *s.placing[task].files
	attempt.Name = s.folderOf(task)
	h := cmp.Or(s.open[task], &history{})
	return s.Need(l.place.Site, l.claim, &attempt, h.Attempts), nil
}

// startOrHold starts a task in a free lane if its inputs are there. Otherwise the lane holds
// the task until they are, unless they cannot be placed, which fails the task.
func (s *step) startOrHold(l *lane, task int) error {
	if !s.hasInputs() {
		return s.start(l, task)
	}
	need, err := s.needOf(l, task)
	if err != nil {
		return err
	}
	state := s.Inputs(need)
	p := s.placing[task]
	p.awaited = &need
	switch {
	case state.Placed:
		delete(s.placing, task)
		return s.start(l, task)
	case errors.Is(state.Err, adapters.ErrStaging):
		s.giveUp(task, state.Err.Error())
	case state.Err != nil && p.failingSince != 0 && s.Now() >= p.failingSince+patience:
		s.FailedBySites++
		s.giveUp(task, fmt.Sprint("its inputs could not be placed: ", state.Err))
	case state.Err != nil:
		p.failingSince = cmp.Or(p.failingSince, s.Now())
		s.Obstacle = fmt.Sprintf("the inputs of %s have not arrived: %v", s.name(task), state.Err)
		l.held = &task
	default:
		l.held = &task
	}
	return nil
}

// giveUp fails a task that is not to be tried again.
func (s *step) giveUp(task int, reason string) {
	h := cmp.Or(s.open[task], &history{Task: task})
	s.update(h, func() {
		h.Phase = api.Failed
		h.Reason = reason
	})
}

// placeInputs has the inputs placed for the tasks that lanes hold, and for the first few in their queues.
func (s *step) placeInputs() error {
	if !s.hasInputs() {
		return nil
	}
	lanes := s.lanesOfNextTasks()
	needs := make([]files.Need, 0, len(lanes))
	for task, l := range lanes {
		need, err := s.needOf(l, task)
		if err != nil {
			return err
		}
		needs = append(needs, need)
	}
	for task, p := range s.placing {
		switch {
		case lanes[task] != nil:
		case p.awaited != nil && !s.ended[task]:
			needs = append(needs, *p.awaited)
		default:
			delete(s.placing, task)
		}
	}
	s.PlaceInputs(needs)
	return nil
}

// lanesOfNextTasks returns the tasks that are to start soon, each with its lane. If two lanes have
// copies of one task, the second gets its inputs once the first has started.
func (s *step) lanesOfNextTasks() map[int]*lane {
	lead := int64(metasched.StagingLead)
	if s.Program.UsesRclone() {
		lead = 0 // a remote may yet change
	}
	lanes := map[int]*lane{}
	for _, l := range s.lanes {
		if l.held != nil && lanes[*l.held] == nil {
			lanes[*l.held] = l
		}
	}
	for _, l := range s.lanes {
		if l.claim.Start > s.Now()+lead {
			continue
		}
		for _, task := range l.queue[:min(placedAhead, len(l.queue))] {
			if lanes[task] == nil && !s.ended[task] {
				lanes[task] = l
			}
		}
	}
	return lanes
}

// takeHeld returns the task that a lane holds, unless it no longer suits the lane, and so must find another.
func (s *step) takeHeld(l *lane) (task int, ok bool) {
	if l.held == nil {
		return 0, false
	}
	task = *l.held
	l.held = nil
	if s.suits(l, task) {
		return task, true
	}
	s.spill = slices.Insert(s.spill, 0, task)
	return 0, false
}
