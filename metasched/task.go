package metasched

import (
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/workflow"
)

// task is where and when one task runs, and how far it has come.
type task struct {
	Name    string `json:"name"`
	Service string `json:"service,omitempty"` // if that is not Name
	Site    string `json:"site"`
	Leased  bool   `json:"leased,omitzero"`
	Packed  bool   `json:"packed,omitzero"` // its reservation is an envelope
	adapters.Claim
	tariff
	Reservation     string `json:"reservation"`                // its key
	ReservationName string `json:"reservation_name,omitempty"` // at a foreign site

	// What following it needs of its terms, so that those need not be parsed.
	Runs     bool  `json:"runs,omitzero"` // it has a program
	Flexible bool  `json:"flexible,omitzero"`
	Movable  bool  `json:"movable,omitzero"` // it is flexible, and could start sooner
	IdleFor  int64 `json:"idle_for,omitzero"`

	progress
	setback
}

// progress is what has happened to a task.
type progress struct {
	Phase    api.Phase        `json:"phase,omitempty"`
	Gates    []agreement.Gate `json:"gates,omitempty"` // those that have not opened
	Attempts int              `json:"attempts,omitzero"`
	Failures int              `json:"failures,omitzero"` // the attempts that were its own fault
	Last     attempt          `json:"last,omitzero"`
	ExitCode *int             `json:"exit_code,omitzero"`
	Freed    bool             `json:"freed,omitzero"`    // it has given up its reservation
	Attached bool             `json:"attached,omitzero"` // its owner will say how its work ended
	Warned   int64            `json:"warned,omitzero"`
}

// attempt is one run of a task.
type attempt struct {
	Key     string        `json:"key"`
	Site    string        `json:"site"`
	User    adapters.User `json:"user,omitzero"`
	Host    string        `json:"host,omitempty"`
	Ordered int64         `json:"ordered"`
	Began   int64         `json:"began,omitzero"` // when it was first seen running
}

// setback is what is wrong with a task. A new place clears it.
type setback struct {
	Lost   bool   `json:"lost,omitzero"`  // the site no longer keeps its reservation
	Redo   string `json:"redo,omitempty"` // if it must run again: who was at fault
	Reason string `json:"reason,omitempty"`
	Fault  string `json:"fault,omitempty"` // if its promises are broken: who is at fault
}

func newTask(asked *workflow.Task, s *site, claim adapters.Claim) *task {
	t := &task{
		Name: asked.Name, Service: asked.Service, Site: s.Name, Leased: s.lessee != "", Claim: claim, tariff: s.tariff(claim),
		Runs: asked.Program != nil, Flexible: asked.Flexible, IdleFor: asked.IdleFor,
		Movable: asked.Flexible && claim.Start > asked.NotBefore && asked.StartBy == 0 && asked.MoreNodes == nil && asked.MoreCores == nil,
	}
	if t.Gates = asked.Gates; t.Runs {
		t.Phase = api.Waiting
	}
	return t
}

// inherit carries over what has happened to the task's former self, if it had one.
func (t *task) inherit(old *task, newTerms bool, now int64) {
	if old == nil || old.Runs != t.Runs && !old.begun(now) {
		return
	}
	gates := t.Gates
	if t.progress = old.progress; newTerms && !old.begun(now) && !old.over(now) {
		t.Gates = gates
	}
}

// at reports whether the task is placed at the site, or in the lease, that s stands for.
func (t *task) at(s *site) bool { return t.Site == s.Name && t.Leased == (s.lessee != "") }

// onTheClock reports whether the task begins and ends by time alone.
func (t *task) onTheClock() bool { return t.Phase == "" && len(t.Gates) == 0 }

func (t *task) over(now int64) bool { return t.Phase.Final() || t.onTheClock() && t.End <= now }

func (t *task) begun(now int64) bool {
	return t.Phase.Active() || t.Phase == api.Succeeded || t.Phase.Final() && t.Attempts > 0 || t.onTheClock() && t.Start <= now && !t.Lost
}

// succeeded reports whether those that wait for the task may go on.
func (t *task) succeeded(now int64) bool {
	return t.Phase == api.Succeeded || t.onTheClock() && t.End <= now && !t.Attached
}

func (t *task) state(now int64) api.ServiceState {
	if t.over(now) {
		return api.Completed
	} else if t.begun(now) {
		return api.Ready
	}
	return api.NotReady
}

func taskKey(id string, i int) string { return fmt.Sprintf("%s.%06d", id, i) }

func readTasks(r store.Reader, id string) ([]*task, error) {
	var all []*task
	err := tasks.Each(r, store.Range{Prefix: id + "."}, func(_ string, t *task) error {
		all = append(all, t)
		return nil
	})
	return all, err
}
