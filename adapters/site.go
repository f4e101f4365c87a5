// Package adapters is the contract between Parley and a site, and the views of
// a site's free time that the planner searches.
//
// An adapter only reports and obeys. It keeps no state between calls, which may
// be concurrent, and package sitetest checks it. Times are Unix seconds.
package adapters

import (
	"context"
	"errors"
	"strings"

	"parley.example/parley/internal/fence"
)

// Site is a place with capacity. If it is not also a Scheduler, then Parley's
// own records are the only authority on what is booked there.
type Site interface {
	// Survey reports what the site has, and what is using it.
	Survey(ctx context.Context) (*Survey, error)
}

// Scheduler is a foreign site: one that keeps its own book and has the last word.
type Scheduler interface {
	Site
	// Reserve makes a reservation under want.Key, and returns what the site then
	// holds under that key, as read back from it. That may be less than was
	// wanted. Repeating the call books nothing more. An error wraps ErrBusy or
	// ErrDenied if the site holds nothing; any other leaves the outcome unknown.
	Reserve(ctx context.Context, want Reservation, user User) (Reservation, error)
	// Amend gives the reservation under want.Key other times or nodes, and returns
	// it as read back. After ErrBusy or ErrDenied it is as it was.
	Amend(ctx context.Context, want Reservation) (Reservation, error)
	// Release ends the reservation under key and the jobs in it. It succeeds if
	// there is none.
	Release(ctx context.Context, key string) error
}

var (
	// ErrBusy reports that the resources are not free at that time.
	ErrBusy = errors.New("the resources are not free")
	// ErrDenied reports a refusal that another time or place would not mend.
	ErrDenied = errors.New("the site denied the reservation")
	// ErrGone reports that a site is no more, and need not be shown.
	ErrGone = errors.New("the site is gone")
	// ErrOutcomeUnknown reports that a call may have taken effect, or may yet.
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
)

// Checker is a Site that can examine its own set-up, and changes nothing in doing so.
type Checker interface {
	// Check looks at the scheduler's version, our rights there, and the users.
	Check(ctx context.Context, users []User) []Finding
}

// Relay is a Site that is reached through another Parley.
type Relay interface {
	// Route identifies this adapter and those behind it, so that a loop shows.
	Route() []string
}

// Fenced is a Site that refuses a writer once it has heard from a later one.
type Fenced interface {
	// SetFence gives the token that goes with every call. It comes before the first.
	SetFence(fence.Token)
}

// Finding is the outcome of one check.
type Finding struct {
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	Failed  bool   `json:"failed,omitzero"`
}

// KeyPrefix tags the keys of the reservations that a Parley made.
const KeyPrefix = "parley-"

// IsKey reports whether a reservation's name has Parley's tag.
func IsKey(name string) bool { return strings.HasPrefix(name, KeyPrefix) }

// User is who a client is at a site.
type User struct {
	// Name is the Unix user who runs the client's programs. With no Group, and unless
	// WholeAccount is set, the client's reservations are for that user alone.
	Name    string `json:"name" yaml:"user"`
	Account string `json:"account,omitempty" yaml:"account"`
	QOS     string `json:"qos,omitempty" yaml:"qos"`
	// Group opens the reservations to the members of a Unix group.
	Group string `json:"group,omitempty" yaml:"group"`
	// WholeAccount opens them to all users of the Account, as leaving out the Name does.
	WholeAccount bool `json:"whole_account,omitzero" yaml:"whole_account"`
}

// Class reports whether the user's reservations are for more than one person.
func (u User) Class() bool {
	return u.Group != "" || u.Account != "" && (u.Name == "" || u.WholeAccount)
}

// Reservation is a booking in a site's own book.
type Reservation struct {
	Key  string `json:"key,omitzero"`  // empty if Parley did not make it
	Name string `json:"name,omitzero"` // what the site calls it
	// HeldUntil is set while it is only a hold. A site that lists it may drop the
	// reservation after that time, unless an Amend has cleared it.
	HeldUntil int64 `json:"held_until,omitzero"`
	// Leased is set if it lies within what we have leased there. Only another Parley has leases.
	Leased bool `json:"-"`
	// Replaces has, in a request to reserve, the keys of reservations that are about to be released.
	// A site may let the new one overlap them, so that their nodes are never free in between.
	Replaces []string `json:"replaces,omitempty"`
	Claim
}
