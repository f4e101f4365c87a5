// Package adapters is the contract between Parley and a site, and the views of
// a site's free time that the planner searches.
//
// An adapter only reports and obeys. It keeps no state between calls, which may
// be concurrent, and package sitetest checks it. Times are Unix seconds.
package adapters

import (
	"context"
	"errors"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/fence"
	"parley.example/parley/slottable"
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
	Name    string `json:"name" yaml:"user"`
	Account string `json:"account,omitempty" yaml:"account"`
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
	Claim
}

// Survey is the state of a site at one moment. It has a Pool or Nodes.
type Survey struct {
	Pool  *Pool  `json:"pool,omitzero"`
	Nodes []Node `json:"nodes,omitempty"`

	Reservations []Reservation `json:"reservations,omitempty"`
	Running      []Job         `json:"running,omitempty"` // and those that wait in one of our reservations
	Queued       []Job         `json:"queued,omitempty"`  // those that wait only for room, next to start first

	// Boot is when the scheduler last started, and Forgets is how many seconds
	// of answered calls it may lose in a crash.
	Boot    int64 `json:"boot,omitzero"`
	Forgets int64 `json:"forgets,omitzero"`
	// Gap is how many seconds it keeps free between two bookings of a node.
	Gap int64 `json:"gap,omitzero"`

	// Policy and Clients are set by a site that enforces its own: only those
	// clients may book there, and Reserve is given their names as the User.
	Policy  *Policy  `json:"policy,omitzero"`
	Clients []string `json:"clients,omitempty"`
	// LeasesOnly is set by another Parley that lets us book only what we have leased.
	LeasesOnly bool `json:"-"`
	// Skew is how many seconds the site's clock is ahead of ours.
	Skew int64 `json:"skew,omitzero"`
}

// Pool is capacity that is only counted: no task is tied to a node.
type Pool struct {
	Nodes         int64       `json:"nodes,omitzero"`
	CoresPerNode  int64       `json:"cores_per_node,omitzero"`
	MemoryPerNode int64       `json:"memory_per_node,omitzero"` // bytes; zero if memory is not counted
	Resources     api.Amounts `json:"resources,omitempty"`
}

// Node is a machine that is reserved whole, by name.
type Node struct {
	Name      string      `json:"name,omitzero"`
	Cores     int64       `json:"cores,omitzero"`
	Memory    int64       `json:"memory,omitzero"` // bytes; zero if unknown
	Resources api.Amounts `json:"resources,omitempty"`
	Down      bool        `json:"down,omitzero"`
	// Grain is how many cores a job is given at a time, or zero if it gets them all.
	Grain int64 `json:"grain,omitzero"`
	// Clients and Wages are for a node that has an owner of its own: whom it works
	// for, where "*" is anyone, and who is paid what for it.
	Clients []string `json:"-"`
	Wages   []Wage   `json:"-"`
}

// Wage is what somebody is paid for an hour.
type Wage struct {
	Payee  string    `json:"payee"`
	Hourly api.Money `json:"hourly"`
}

// Names returns the names of nodes.
func Names(nodes []Node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name
	}
	return names
}

// Job is the shape of somebody's batch job.
type Job struct {
	Nodes     int64    `json:"nodes,omitzero"`
	Cores     int64    `json:"cores,omitzero"`
	Seconds   int64    `json:"seconds,omitzero"` // its time limit or, once it runs, what is left of that
	Hosts     []string `json:"hosts,omitempty"`  // where it runs
	Submitted int64    `json:"submitted,omitzero"`
	// Reservation is the key of the one that it is in, with which it is counted.
	Reservation string `json:"reservation,omitzero"`
}

// Demand is what a task needs at whichever site it runs. Zero means no need.
type Demand struct {
	Nodes, Cores, CoresPerNode int64
	Memory, MemoryPerNode      int64 // bytes
	Exclusive                  bool  // shares no node
	Resources                  []agreement.Resource
	Prefer                     []string // nodes to take before others
	Spare                      int64    // as in a Claim
}

// Equal reports whether two demands need the same.
func (d *Demand) Equal(o *Demand) bool {
	return d.Nodes == o.Nodes && d.Cores == o.Cores && d.CoresPerNode == o.CoresPerNode && d.Exclusive == o.Exclusive && d.Spare == o.Spare &&
		d.Memory == o.Memory && d.MemoryPerNode == o.MemoryPerNode && slices.Equal(d.Resources, o.Resources)
}

// Claim is what a demand takes at one site.
type Claim struct {
	slottable.Span
	Cores     int64                `json:"cores,omitzero"`
	Memory    int64                `json:"memory,omitzero"`
	Hosts     []string             `json:"hosts,omitempty"`
	Resources []agreement.Resource `json:"resources,omitempty"`
	// Spare is the hundredths of a core, of Cores, that it leaves to others. Only a Pool divides cores.
	Spare int64 `json:"spare,omitzero"`
}

// Host returns the first of its nodes, on which a program starts, if its site names them.
func (c Claim) Host() string {
	if len(c.Hosts) == 0 {
		return ""
	}
	return c.Hosts[0]
}

// Percent returns how many hundredths of a core the claim holds.
func (c Claim) Percent() int64 { return 100*c.Cores - c.Spare }

// Amounts returns the claim's resources by name.
func (c Claim) Amounts() api.Amounts {
	amounts := api.Amounts{}
	add := func(name string, amount int64) {
		if amount > 0 {
			amounts[name] = amount
		}
	}
	add(api.Cores, c.Cores)
	add(api.Memory, c.Memory)
	add(api.Nodes, int64(len(c.Hosts)))
	for _, r := range c.Resources {
		add(r.Name, r.Amount)
	}
	return amounts
}

// Equal reports whether two claims hold the same, at the same time.
func (c Claim) Equal(o Claim) bool {
	return c.Span == o.Span && c.Percent() == o.Percent() && c.Memory == o.Memory && slices.Equal(c.Hosts, o.Hosts) && slices.Equal(c.Resources, o.Resources)
}

// Overlaps reports whether two claims hold the same node at the same time.
func (c Claim) Overlaps(o Claim) bool {
	return c.Start < o.End && o.Start < c.End && slices.ContainsFunc(c.Hosts, func(host string) bool { return slices.Contains(o.Hosts, host) })
}

// Covers reports whether c holds all of want, for all of its time.
func (c Claim) Covers(want Claim) bool {
	if c.Start > want.Start || c.End < want.End {
		return false
	}
	if len(want.Hosts) == 0 {
		have := c.Amounts()
		for name, amount := range want.Amounts() {
			if have[name] < amount {
				return false
			}
		}
		return true
	}
	if len(want.Hosts) == 1 {
		return slices.Contains(c.Hosts, want.Hosts[0])
	}
	missing := make(map[string]bool, len(want.Hosts))
	for _, host := range want.Hosts {
		missing[host] = true
	}
	for _, host := range c.Hosts {
		delete(missing, host)
	}
	return len(missing) == 0
}
