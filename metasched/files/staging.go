package files

import (
	"context"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/workflow"
)

// Need is a task that is to have its inputs in a place. Those that make them have succeeded.
type Need struct {
	Agreement, Owner string
	Task             *workflow.Task
	Place            Place
	// Attempt differs for each attempt at the task, and for each revision of its terms.
	Attempt string
}

func (n Need) same(other Need) bool { return n.Place == other.Place && n.Attempt == other.Attempt }

func (n Need) run() *adapters.Run { return n.Place.run(n.Agreement, n.Task.Name, n.Attempt) }

// State is how a Need stands.
type State struct {
	// Placed is set once the task has its inputs.
	Placed bool
	// Err is why the last attempt failed. If it wraps adapters.ErrStaging there will be no other.
	Err error
}

type staging struct {
	need   Need
	cancel context.CancelFunc
	state  State // needs Service.mu
}

// Stage sets which of an agreement's tasks are to have their inputs placed, and ends the work for any others.
// It does not block. Notify is called whenever one of them is placed, or fails for good.
func (s *Service) Stage(id string, needs []Need, notify func(id string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier := s.stagings[id]
	wanted := make(map[string]*staging, len(needs))
	for _, need := range needs {
		name := need.Task.Name
		if st := earlier[name]; st != nil && st.need.same(need) {
			wanted[name] = st
			delete(earlier, name)
		} else {
			wanted[name] = s.startStaging(need, notify)
		}
	}
	for _, st := range earlier {
		st.cancel()
	}
	s.stagings[id] = wanted
	if len(wanted) == 0 {
		delete(s.stagings, id)
	}
}

// State returns how a need stands. It is the zero value unless the need was given to the last call of Stage.
func (s *Service) State(need Need) State {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.stagings[need.Agreement][need.Task.Name]; st != nil && st.need.same(need) {
		return st.state
	}
	return State{}
}

func (s *Service) startStaging(need Need, notify func(id string)) *staging {
	ctx, cancel := context.WithCancel(s.work.Context())
	st := &staging{need: need, cancel: cancel}
	s.work.Go(func(context.Context) {
		defer cancel()
		_ = persist(ctx, func() error { // the state has the error
			err := s.place(ctx, need)
			s.mu.Lock()
			defer s.mu.Unlock()
			st.state = State{Placed: err == nil, Err: err}
			return err
		})
		if ctx.Err() == nil {
			notify(need.Agreement)
		}
	})
	return st
}
