package adapters

import (
	"context"
	"errors"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// Executor runs programs at a site. All its calls may be repeated, also by a
// service that has restarted: a key runs at most once.
type Executor interface {
	// Permits returns why programs cannot be run as the user, or nil.
	Permits(user User) error
	// Launch starts a run, unless it has been started.
	Launch(ctx context.Context, r *Run) error
	// Poll returns how each run stands, and holds those that go on to their Deadline.
	Poll(ctx context.Context, runs []*Run) ([]Progress, error)
	// Cancel begins to end a run and all its processes.
	Cancel(ctx context.Context, r *Run) error
	// Files returns a run's files.
	Files(r *Run) (Files, error)
	Timing() Timing
}

// Herald is an Executor that knows when a run has ended, and so spares the wait for the next Poll.
type Herald interface {
	// OnEnd has it call wake from then on, in place of any earlier one.
	OnEnd(wake func())
}

// Discarder is an Executor that can remove what runs have left.
type Discarder interface {
	// Discard removes the files of a finished agreement's runs, whose keys start with
	// its id, and which ran as some of the users.
	Discard(ctx context.Context, id string, users []User) error
}

// Timing is how fast and how finely a site runs programs.
type Timing struct {
	// StartDelay is how many seconds a run may take to start, and MinStay how many
	// its reservation must then last.
	StartDelay, MinStay int64
	Poll                time.Duration
	// Pilots is set if short programs may be given Lanes.
	Pilots bool
}

// Files is what a run has left at its site.
type Files interface {
	// Collect sends on the outputs of a run that has succeeded.
	Collect(ctx context.Context) error
	// Log returns what the run has printed, up to MaxLog bytes.
	Log(ctx context.Context) ([]byte, error)
}

// MaxLog is how many bytes of a run's output are kept.
const MaxLog = 1 << 20

// ErrStaging reports that a file of the client's could not be fetched or sent.
var ErrStaging = errors.New("staging failed")

// Run is one attempt at one task.
type Run struct {
	Key       string `json:"key"` // letters, digits, '-' and '.'
	Agreement string `json:"agreement"`
	Task      string `json:"task"`
	User      User   `json:"user,omitzero"`
	// Reservation is the site's name for it, and Claim is the task's part of that.
	Reservation string             `json:"reservation"`
	Claim       Claim              `json:"claim"`
	Deadline    int64              `json:"deadline"` // when it is killed
	Program     *agreement.Program `json:"program"`
	// Before and After, if set, run around the program. Each of the three runs only if those before it succeed.
	Before *agreement.Program `json:"before,omitzero"`
	After  *agreement.Program `json:"after,omitzero"`
	// Signal, if set, is sent to the program as its Deadline nears.
	Signal *agreement.Signal `json:"signal,omitzero"`
	// Lanes, if set, has it run in a pilot: a job that runs many short programs. That job may hold the
	// cores of so many runs like this one, as far as the node has them.
	Lanes int `json:"lanes,omitzero"`
	// Share is heeded by a site that divides its cores.
	Share *Share `json:"share,omitzero"`
}

// Share is the hundredths of a core that a run is sure of, and is held to, until
// a time. After that, and with the zero value, it gets what others leave.
type Share struct {
	Percent int64     `json:"percent"`
	Until   time.Time `json:"until"`
}

// Stage is how far a run has come.
type Stage int

// The stages of a run.
const (
	Absent  Stage = iota // it was never launched
	Waiting              // for the scheduler to start it
	Running
	Exited    // with a Code
	Killed    // at its time limit, or by Executor.Cancel
	Vanished  // through a fault of the site, or an act of its admin
	Cancelled // by its own user, with the scheduler's tools: the client pays, and it is not run again
)

// Progress is how a run stands.
type Progress struct {
	Stage Stage
	Code  int
	// Began and Ended are in Unix milliseconds, if it is over and the site knows them.
	Began, Ended int64
	// Reason is the scheduler's account of why the run waits, or of how it ended. It
	// is a clause such as "Slurm ended its job as NODE_FAIL", and may be empty.
	Reason string `json:",omitzero"`
	// Blocked is set if the run is Waiting, and will not start unless somebody acts.
	Blocked bool `json:",omitzero"`
	// Folder is where a job script ran. It may be set once the run is over.
	Folder string `json:",omitzero"`
}

// Over reports whether the run has ended.
func (p Progress) Over() bool { return p.Stage >= Exited }

// MaxPath is the most bytes in the Folder of a Progress.
const MaxPath = 4096

// Implausible reports whether it has a stage, a time or a folder that no run could have.
func (p Progress) Implausible() bool {
	const latest = 1 << 46 // milliseconds
	return p.Stage < Absent || p.Stage > Cancelled || min(p.Began, p.Ended) < 0 || max(p.Began, p.Ended) > latest || len(p.Folder) > MaxPath
}

// Environment is a Scheduler whose own tools can be pointed at a reservation.
type Environment interface {
	// Environment returns the variables that do that. They give a job a time limit
	// that ends with the reservation.
	Environment(r Reservation, user User) []api.Setting
}

// RemoteEnvironment is an Environment that has to ask its site.
type RemoteEnvironment interface {
	AskEnvironment(ctx context.Context, r Reservation, user User) ([]api.Setting, error)
}

// SchedulerVariable is the variable that holds the name of a site's adapter, such as slurm.
// At an agent's site, that is the agent's own adapter.
const SchedulerVariable = "PARLEY_SCHEDULER"
