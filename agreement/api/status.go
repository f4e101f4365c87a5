// Package api holds the JSON types of Parley's HTTP API: statuses and their
// states, money, calendars, reports and events. It knows nothing of XML; package
// agreement writes these types as elements.
//
// The JSON names are part of the API, and some of these types are stored as they are.
package api

import "time"

// Status is how an agreement stands. It is the JSON form of an agreement, and
// of a quote, which has no ID.
type Status struct {
	ID    string `json:"id,omitempty"`
	Name  string `json:"name,omitempty"`
	State State  `json:"state"`
	// Progress says the same to people. A quote has none.
	Progress Progress `json:"progress,omitempty"`
	// Outcome is set once the work is over. Complete alone does not mean that it succeeded.
	Outcome  Outcome   `json:"outcome,omitempty"`
	Template string    `json:"template"`
	Owner    string    `json:"owner,omitempty"`
	Created  time.Time `json:"created,omitzero"`
	Start    time.Time `json:"start,omitzero"`
	End      time.Time `json:"end,omitzero"`
	// Ended is when the agreement ended, once it has. That is before End if it was cut short.
	Ended time.Time `json:"ended,omitzero"`
	// Bound, in a quote, is a time before which no plan can end.
	Bound time.Time `json:"bound,omitzero"`
	// Expires is when an open hold lapses.
	Expires time.Time `json:"expires,omitzero"`
	// NeedsApproval is set while only an admin can accept it.
	NeedsApproval bool `json:"needs_approval,omitzero"`
	// Cost is the agreement's expected final cost, leases included. It is nil if nothing has a price.
	Cost *Money `json:"cost,omitzero"`
	// Revision counts the renegotiations.
	Revision int `json:"revision,omitzero"`
	// Chosen and Declined name the terms among which the offer left a choice.
	Chosen   []string `json:"chosen,omitempty"`
	Declined []string `json:"declined,omitempty"`
	// Problem says why the agreement was rejected, or is not being kept as it was made.
	Problem string `json:"problem,omitempty"`
	// Missed has the coming dates of a standing series that could not be booked.
	Missed []MissedDate `json:"missed,omitempty"`
	// Warnings say what the client may want to act on.
	Warnings   []string          `json:"warnings,omitempty"`
	Notes      []string          `json:"notes,omitempty"`
	Tasks      []TaskStatus      `json:"tasks"`
	Guarantees []GuaranteeStatus `json:"guarantees"`
	Envelopes  []Envelope        `json:"envelopes,omitempty"`
	// Bag or Standby is set for those kinds of agreement, whose Tasks are blocks of capacity.
	Bag     *BagStatus     `json:"bag,omitzero"`
	Standby *StandbyStatus `json:"standby,omitzero"`
	// Member is set for a membership of a team.
	Member *Member `json:"member,omitzero"`
}

// Remarks words the Bag, the Standby or the Member for people.
func (s Status) Remarks() []string {
	switch {
	case s.Bag != nil:
		return s.Bag.remarks()
	case s.Standby != nil:
		return s.Standby.remarks()
	case s.Member != nil:
		return s.Member.remarks()
	}
	return nil
}

// MissedDate is a date of a standing series that does not fit.
type MissedDate struct {
	Date  string `json:"date"`
	Cause string `json:"cause"`
}

// Envelope is a reservation that several tasks share. Its figures date from the last time that
// the agreement gained an envelope.
type Envelope struct {
	Site        string    `json:"site"`
	Reservation string    `json:"reservation,omitempty"`
	Start       time.Time `json:"start"`
	End         time.Time `json:"end"`
	Hosts       []string  `json:"hosts"`
	Cores       int64     `json:"cores"`
	Tasks       int       `json:"tasks"`
	IdleShare   float64   `json:"idle_share"` // of its core-seconds, from 0 to 1
}

// CoreSeconds returns how much the envelope holds.
func (e Envelope) CoreSeconds() float64 { return float64(e.Cores) * e.End.Sub(e.Start).Seconds() }

// TaskStatus is where and when a service runs.
type TaskStatus struct {
	Name string `json:"name"`
	// Service is set if it differs from Name. Each occurrence of a recurring service is a task of its own.
	Service   string       `json:"service,omitempty"`
	State     ServiceState `json:"state"`
	Site      string       `json:"site"`
	Start     time.Time    `json:"start"`
	End       time.Time    `json:"end"`
	Resources Amounts      `json:"resources"`
	Hosts     []string     `json:"hosts,omitempty"`
	Leased    bool         `json:"leased,omitzero"` // it runs on capacity that its client has leased
	// Reservation is the site's own name for the task's reservation. It is empty in a quote.
	Reservation      string           `json:"reservation,omitempty"`
	ReservationState ReservationState `json:"reservation_state,omitempty"`

	// Outcome is set once the task is over. Completed alone does not mean that it ran.
	Outcome  Outcome `json:"outcome,omitempty"`
	Phase    Phase   `json:"phase,omitempty"`
	Attempts int     `json:"attempts,omitzero"`
	ExitCode *int    `json:"exit_code,omitzero"`
	Reason   string  `json:"reason,omitempty"` // why it failed, was skipped or was cut short
	// Folder is where its job script ran, at its site. It is set once the script has ended.
	Folder string `json:"folder,omitempty"`
}

// Outcome is how a task, or all the work of an agreement, has ended.
type Outcome string

// The outcomes.
const (
	OutcomeDone      Outcome = "done"      // a program succeeded, or a reservation ran its course
	OutcomeFailed    Outcome = "failed"    // through either party's fault
	OutcomeSkipped   Outcome = "skipped"   // it never ran, since what it waited for did not come about
	OutcomeCancelled Outcome = "cancelled" // it was given up before its end
)

// Phase is the progress of a task whose program Parley runs. A task with no program has a
// phase only if it did not simply last until the end of its reservation.
type Phase string

// The phases of a task.
const (
	Waiting   Phase = "waiting"
	Starting  Phase = "starting"
	Running   Phase = "running"
	Succeeded Phase = "succeeded"
	Failed    Phase = "failed"
	Skipped   Phase = "skipped"
	Cancelled Phase = "cancelled"
)

// Active reports whether a run has been ordered and has not ended.
func (p Phase) Active() bool { return p == Starting || p == Running }

// Final reports whether the task is over.
func (p Phase) Final() bool { return p != "" && p != Waiting && !p.Active() }

// Environment is the variables that make a workflow engine submit to one task's reservation.
type Environment struct {
	Variables []Setting  `json:"variables"`
	Task      TaskStatus `json:"task"`
}

// Setting is an environment variable.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Amounts maps the names of resources to quantities.
type Amounts map[string]int64

// The resources that Parley knows by name. Memory is in bytes.
const (
	Cores  = "cores"
	Nodes  = "nodes"
	Memory = "memory"
)

// ReservationState says whether a site keeps a task's resources for it.
type ReservationState string

// The states of a reservation that a client can see.
const (
	Held           ReservationState = "held"
	Lost           ReservationState = "lost" // removed or changed at the site
	ReleasePending ReservationState = "release pending"
	Released       ReservationState = "released"
)

// GuaranteeStatus is the state of one guarantee term.
type GuaranteeStatus struct {
	Name  string         `json:"name"`
	State GuaranteeState `json:"state"`
}

// Page is one part of a list. Next is the URL of the following part, or nil.
type Page[T any] struct {
	Items []T     `json:"items"`
	Next  *string `json:"next"`
}

// SiteStatus is what a client may know of a site.
type SiteStatus struct {
	Name     string  `json:"name"`
	Adapter  string  `json:"adapter"`
	Healthy  bool    `json:"healthy"`
	Problem  string  `json:"problem,omitempty"`
	Bookable bool    `json:"bookable"` // by this client
	Speed    float64 `json:"speed"`
	Capacity Amounts `json:"capacity"`
	Free     Amounts `json:"free"`            // now
	Paused   bool    `json:"paused,omitzero"` // it takes no new bookings
	// Owned is set if this client is the site's owner, and so may sell it.
	Owned bool `json:"owned,omitzero"`
	// CoresPerNode is the number of cores of the site's smallest node.
	CoresPerNode int64 `json:"cores_per_node,omitzero"`
	// Route identifies the chain of peers through which the site is reached.
	Route []string `json:"route,omitempty"`
	// Notes say what the numbers do not, such as that the site's cores are threads.
	Notes []string `json:"notes,omitempty"`
	// Warning is a message for the site's admin.
	Warning string `json:"warning,omitempty"`
	// Prices are for one unit of each resource for one hour. The unit of memory is a gibibyte.
	Prices map[string]string `json:"prices,omitempty"`
	// Unknown names the reservations that have Parley's tag but are not in its
	// records. Only admins see it.
	Unknown []string `json:"unknown_reservations,omitempty"`
}

// Slot is a stretch of time, and the resources that stay free throughout it.
type Slot struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	Free  Amounts   `json:"free"`
}
