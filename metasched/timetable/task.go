package timetable

import (
	"cmp"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/dispatch"
)

// Task is where and when one task runs, and how far it has come.
//
// A task with a program goes through phases. A task without one is a bare
// reservation: it has no phase unless it is cut short, and its state follows from the clock.
type Task struct {
	Name    string `json:"name"`
	Service string `json:"service,omitempty"` // set for one date of a series
	Site    string `json:"site"`
	Leased  bool   `json:"leased,omitzero"` // it lies in its client's lease at the site
	Packed  bool   `json:"packed,omitzero"` // it lies in an envelope, a reservation that tasks share
	// MemoryUncounted is set if it asks for memory, and its site does not say how much it has.
	MemoryUncounted bool `json:"memory_uncounted,omitzero"`
	adapters.Claim
	billing.Tariff
	Reservation     string `json:"reservation"`                // the key of its reservation
	ReservationName string `json:"reservation_name,omitempty"` // a foreign site's own name for it

	// These are copied from the terms, so that a bare reservation can be followed without parsing them.
	Runs     bool  `json:"runs,omitzero"` // it has a program
	Flexible bool  `json:"flexible,omitzero"`
	Movable  bool  `json:"movable,omitzero"` // it is flexible, and its terms would let it start sooner
	IdleFor  int64 `json:"idle_for,omitzero"`
	Overrun  int64 `json:"overrun,omitzero"` // how many seconds its program may run beyond its time
	// SignalLead is how many seconds before its end a program with an Overrun is signalled.
	SignalLead int64 `json:"signal_lead,omitzero"`

	Progress
	Setback
}

// Progress is what has happened to a task. It stays with the task when that moves.
type Progress struct {
	Phase    api.Phase        `json:"phase,omitempty"`
	Gates    []agreement.Gate `json:"gates,omitempty"` // the other agreements that it still waits for
	Attempts int              `json:"attempts,omitzero"`
	Failures int              `json:"failures,omitzero"` // the attempts that failed through its own fault
	Last     dispatch.Attempt `json:"last,omitzero"`
	ExitCode *int             `json:"exit_code,omitzero"`
	Folder   string           `json:"folder,omitempty"`  // where its job script ran
	Freed    bool             `json:"freed,omitzero"`    // it has given up its reservation
	Attached bool             `json:"attached,omitzero"` // its owner will say how the work in it ended
	// Overran is how many seconds its latest attempt has been given beyond its time, and
	// AskAgain is when to ask for more after a refusal.
	Overran  int64 `json:"overran,omitzero"`
	AskAgain int64 `json:"ask_again,omitzero"`
	// Warned identifies the last warning about its use, so that none is given twice.
	Warned int64 `json:"warned,omitzero"`
	// CancelledJobs counts its owner's jobs that were cancelled when its reservation was replaced.
	CancelledJobs int `json:"cancelled_jobs,omitzero"`
}

// Setback is what is wrong with a task. A new place clears it.
type Setback struct {
	Lost bool `json:"lost,omitzero"` // the site no longer keeps its reservation
	// Redo is set if the task must run again, to the party whose fault that is.
	Redo string `json:"redo,omitempty"`
	// RedoBy is when its place would have ended, if its End has been set back to that of the failed attempt.
	RedoBy int64  `json:"redo_by,omitzero"`
	Reason string `json:"reason,omitempty"`
	// Fault is set if the task's promises are broken, to the party who broke them.
	Fault string `json:"fault,omitempty"`
	// Liable is the client who pays the penalties, if the Fault is the provider's.
	Liable string `json:"liable,omitempty"`
}

// Date returns the date of a series to which the task belongs, or "".
func (t *Task) Date() string {
	if t.Service == "" {
		return ""
	}
	return strings.TrimPrefix(t.Name, t.Service+"@")
}

// Bare reports whether the task begins and ends by the clock alone.
func (t *Task) Bare() bool { return t.Phase == "" && len(t.Gates) == 0 }

// Over reports whether the task has ended, in any way.
func (t *Task) Over(now int64) bool {
	if t.Bare() {
		return t.End <= now
	}
	return t.Phase.Final()
}

// Begun reports whether the task has had any of its time.
func (t *Task) Begun(now int64) bool {
	switch {
	case t.Bare():
		return t.Start <= now && !t.Lost
	case t.Phase.Active(), t.Phase == api.Succeeded:
		return true
	}
	return t.Phase.Final() && t.Attempts > 0
}

// Succeeded reports whether the tasks that wait for this one may go on.
func (t *Task) Succeeded(now int64) bool {
	if t.Bare() {
		return t.End <= now && !t.Attached
	}
	return t.Phase == api.Succeeded
}

// State returns the task's state in the standard's terms.
func (t *Task) State(now int64) api.ServiceState {
	switch {
	case t.Over(now):
		return api.Completed
	case t.Begun(now):
		return api.Ready
	}
	return api.NotReady
}

// NameAtSite returns the name by which the site knows the task's reservation.
func (t *Task) NameAtSite() string { return cmp.Or(t.ReservationName, t.Reservation) }

// Use returns the task's time and tariff.
func (t *Task) Use() billing.Use { return billing.Use{Tariff: t.Tariff, Span: t.Span} }

// Chargeable reports whether the client pays for the task's time. It does not if
// the site failed the task, or if the task was given up before it began.
func (t *Task) Chargeable(now int64) bool {
	if t.Lost || t.Fault == api.ProviderParty || t.Redo == api.ProviderParty {
		return false
	}
	return !t.Phase.Final() || t.Begun(now)
}

// Attempt returns the task's latest run.
func (t *Task) Attempt() dispatch.Attempt {
	attempt := t.Last
	attempt.Task = t.Name
	attempt.Deadline = t.End
	return attempt
}
