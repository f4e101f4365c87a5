// Package wire is the adapters' contract as JSON messages, for an adapter in
// another process: a script, or an agent. docs/adapters.md describes them.
package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
)

// Version is raised by a change that an older adapter would misread.
const Version = 1

// MaxMessage is the most bytes that a message may have.
const MaxMessage = 16 << 20

// Op names a method of adapters.Scheduler or adapters.Checker.
type Op string

// The operations.
const (
	Survey  Op = "survey"
	Reserve Op = "reserve"
	Amend   Op = "amend"
	Release Op = "release"
	Check   Op = "check"
)

// The operations of an adapters.Executor, for an agent or a team's worker. Environment
// is only for an agent, and Ping and Price are only for a worker.
const (
	Launch      Op = "launch"
	Poll        Op = "poll"
	Cancel      Op = "cancel"
	Collect     Op = "collect"
	Log         Op = "log"
	Folder      Op = "folder"
	Environment Op = "environment"
	Ping        Op = "ping"
	Price       Op = "price"
)

// Pricing asks a team's leader what to pay an applicant for an hour.
type Pricing struct {
	Rates     api.Rates      `json:"rates"`
	Applicant api.Membership `json:"applicant"`
}

// Execution says whose programs an agent runs, and with what adapters.Timing.
type Execution struct {
	Clients    []string `json:"clients"`
	StartDelay int64    `json:"start_delay"`
	MinStay    int64    `json:"min_stay"`
	PollMS     int64    `json:"poll_ms"`
	Pilots     bool     `json:"pilots,omitzero"`
	Rclone     bool     `json:"rclone,omitzero"`
}

// Request is one call.
type Request struct {
	Version     int                  `json:"version"`
	Op          Op                   `json:"op"`
	Reservation adapters.Reservation `json:"reservation,omitzero"`
	User        adapters.User        `json:"user,omitzero"`
	Key         string               `json:"key,omitzero"`
	Users       []adapters.User      `json:"users,omitempty"`

	// For an agent or a worker.
	Runs    []*adapters.Run `json:"runs,omitempty"`
	Role    api.Role        `json:"role,omitzero"`
	Term    int             `json:"term,omitzero"`
	Pricing *Pricing        `json:"pricing,omitzero"`
	// Folder goes with a Key, which names the transfer and its stream.
	Folder *adapters.FolderRequest `json:"folder,omitzero"`
}

// Response is an Error, or the result that goes with the request's Op.
type Response struct {
	Error       *Error                `json:"error,omitzero"`
	Survey      *adapters.Survey      `json:"survey,omitzero"`
	Reservation *adapters.Reservation `json:"reservation,omitzero"`
	Released    bool                  `json:"released,omitzero"`
	Findings    []adapters.Finding    `json:"findings,omitempty"`

	// From an agent. Execution goes with a survey. Pending says that a launch or a
	// collection goes on, and is to be asked for again.
	Execution *Execution    `json:"execution,omitzero"`
	Pending   bool          `json:"pending,omitzero"`
	Settings  []api.Setting `json:"settings,omitempty"`

	// From an agent or a worker.
	Progress []adapters.Progress      `json:"progress,omitempty"`
	Log      []byte                   `json:"log,omitempty"`
	Wage     *api.Money               `json:"wage,omitzero"`
	Folder   *adapters.FolderResponse `json:"folder,omitzero"`
}

// Kind says what a failed call has left behind.
type Kind string

// The kinds. Any other counts as Unknown.
const (
	Busy    Kind = "busy"
	Denied  Kind = "denied"
	Staging Kind = "staging"
	Unknown Kind = "unknown"
)

// Error is a failed call. It wraps the error of package adapters that its Kind names.
type Error struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
}

// ErrorOf returns err as a message, or nil.
func ErrorOf(err error) *Error {
	if err == nil {
		return nil
	}
	e := &Error{Unknown, strings.ToValidUTF8(err.Error(), "?")}
	for kind, cause := range causes {
		if errors.Is(err, cause) {
			e.Kind = kind
		}
	}
	return e
}

var causes = map[Kind]error{Busy: adapters.ErrBusy, Denied: adapters.ErrDenied, Staging: adapters.ErrStaging}

func (e *Error) Error() string {
	if e.Message == "" {
		return e.Unwrap().Error()
	}
	return fmt.Sprintf("%.400s", e.Message)
}

func (e *Error) Unwrap() error { return cmp.Or(causes[e.Kind], adapters.ErrOutcomeUnknown) }

// Caller carries a request to an adapter. As an adapters.Scheduler and Checker,
// it trusts nothing in the response.
type Caller func(context.Context, Request) (Response, error)

// Ask makes one call. An Error in the response is returned as the error.
func (call Caller) Ask(ctx context.Context, request Request) (Response, error) {
	request.Version = Version
	response, err := call(ctx, request)
	if err == nil && response.Error != nil {
		err = response.Error
	}
	return response, err
}

// Survey implements adapters.Site.
func (call Caller) Survey(ctx context.Context) (*adapters.Survey, error) {
	response, err := call.Ask(ctx, Request{Op: Survey})
	if err != nil {
		return nil, err
	}
	if err := checkSurvey(response.Survey); err != nil {
		return nil, fmt.Errorf("the adapter's survey %w", err)
	}
	return response.Survey, nil
}

// Reserve implements adapters.Scheduler.
func (call Caller) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	return call.book(ctx, Request{Op: Reserve, Reservation: want, User: user})
}

// Amend implements adapters.Scheduler.
func (call Caller) Amend(ctx context.Context, want adapters.Reservation) (adapters.Reservation, error) {
	return call.book(ctx, Request{Op: Amend, Reservation: want})
}

func (call Caller) book(ctx context.Context, request Request) (adapters.Reservation, error) {
	response, err := call.Ask(ctx, request)
	if err != nil {
		return adapters.Reservation{}, err
	}
	if held := response.Reservation; held != nil && held.Key == request.Reservation.Key && held.Name != "" && Plausible(held.Claim) {
		return *held, nil
	}
	return adapters.Reservation{}, fmt.Errorf("%w: the adapter's answer lacks a reservation with the key, a name and its times", adapters.ErrOutcomeUnknown)
}

// Release implements adapters.Scheduler.
func (call Caller) Release(ctx context.Context, key string) error {
	response, err := call.Ask(ctx, Request{Op: Release, Key: key})
	if err == nil && !response.Released {
		return fmt.Errorf("%w: the adapter's answer does not say released", adapters.ErrOutcomeUnknown)
	}
	return err
}

// Check implements adapters.Checker.
func (call Caller) Check(ctx context.Context, users []adapters.User) []adapters.Finding {
	response, err := call.Ask(ctx, Request{Op: Check, Users: users})
	if err != nil {
		return []adapters.Finding{{Subject: "adapter", Detail: err.Error(), Failed: true}}
	}
	return response.Findings
}
