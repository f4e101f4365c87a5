// Package wire is the adapters' contract as JSON messages, for an adapter in
// another process: a script, or an agent. docs/adapters.md describes them.
package wire

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"parley.example/parley/adapters"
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

// Request is one call.
type Request struct {
	Version     int                  `json:"version"`
	Op          Op                   `json:"op"`
	Reservation adapters.Reservation `json:"reservation,omitzero"`
	User        adapters.User        `json:"user,omitzero"`
	Key         string               `json:"key,omitzero"`
	Users       []adapters.User      `json:"users,omitempty"`
}

// Response is an Error, or the result that goes with the request's Op.
type Response struct {
	Error       *Error                `json:"error,omitzero"`
	Survey      *adapters.Survey      `json:"survey,omitzero"`
	Reservation *adapters.Reservation `json:"reservation,omitzero"`
	Released    bool                  `json:"released,omitzero"`
	Findings    []adapters.Finding    `json:"findings,omitempty"`
}

// Kind says what a failed call has left behind.
type Kind string

// The kinds. Any other counts as Unknown.
const (
	Busy    Kind = "busy"
	Denied  Kind = "denied"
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
	if errors.Is(err, adapters.ErrBusy) {
		e.Kind = Busy
	} else if errors.Is(err, adapters.ErrDenied) {
		e.Kind = Denied
	}
	return e
}

func (e *Error) Error() string {
	if e.Message == "" {
		return e.Unwrap().Error()
	}
	return fmt.Sprintf("%.400s", e.Message)
}

func (e *Error) Unwrap() error {
	switch e.Kind {
	case Busy:
		return adapters.ErrBusy
	case Denied:
		return adapters.ErrDenied
	}
	return adapters.ErrOutcomeUnknown
}

// Caller carries a request to an adapter. As an adapters.Scheduler and Checker,
// it trusts nothing in the response.
type Caller func(context.Context, Request) (Response, error)

func (call Caller) ask(ctx context.Context, request Request) (Response, error) {
	request.Version = Version
	response, err := call(ctx, request)
	if err == nil && response.Error != nil {
		err = response.Error
	}
	return response, err
}

// Survey implements adapters.Site.
func (call Caller) Survey(ctx context.Context) (*adapters.Survey, error) {
	response, err := call.ask(ctx, Request{Op: Survey})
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
	response, err := call.ask(ctx, request)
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
	response, err := call.ask(ctx, Request{Op: Release, Key: key})
	if err == nil && !response.Released {
		return fmt.Errorf("%w: the adapter's answer does not say released", adapters.ErrOutcomeUnknown)
	}
	return err
}

// Check implements adapters.Checker.
func (call Caller) Check(ctx context.Context, users []adapters.User) []adapters.Finding {
	response, err := call.ask(ctx, Request{Op: Check, Users: users})
	if err != nil {
		return []adapters.Finding{{Subject: "adapter", Detail: err.Error(), Failed: true}}
	}
	return response.Findings
}
