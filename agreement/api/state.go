package api

import "slices"

// State is the state of an agreement.
type State string

// The states of an agreement.
const (
	Pending                State = "Pending"
	PendingAndTerminating  State = "PendingAndTerminating"
	Observed               State = "Observed"
	ObservedAndTerminating State = "ObservedAndTerminating"
	Rejected               State = "Rejected"
	Complete               State = "Complete"
	Terminated             State = "Terminated"
)

// successors lists the states that may follow each state. The empty state stands for an
// agreement that does not exist yet.
var successors = map[State][]State{
	"":                     {Pending, Observed, Rejected},
	Pending:                {Observed, Rejected, PendingAndTerminating},
	PendingAndTerminating:  {Pending, ObservedAndTerminating, Rejected, Terminated},
	Observed:               {ObservedAndTerminating, Complete},
	ObservedAndTerminating: {Observed, Complete, Terminated},
}

// Agreed reports whether the agreement is in force.
func (s State) Agreed() bool { return s == Observed || s == ObservedAndTerminating }

// Terminating reports whether the initiator has asked for the end, and awaits it.
func (s State) Terminating() bool { return s == PendingAndTerminating || s == ObservedAndTerminating }

// Final reports whether the agreement has ended.
func (s State) Final() bool { return s == Rejected || s == Complete || s == Terminated }

// CanBecome reports whether an agreement may go from s to next, or stay as it is.
func (s State) CanBecome(next State) bool {
	return s == next && s != "" || slices.Contains(successors[s], next)
}

// ServiceState is the state of a service description term.
type ServiceState string

// The states of a service, in the only order in which it goes through them.
const (
	NotReady  ServiceState = "NotReady"
	Ready     ServiceState = "Ready"
	Completed ServiceState = "Completed"
)

// CanBecome reports whether a service may go from s to next, or stay as it is.
func (s ServiceState) CanBecome(next ServiceState) bool {
	order := []ServiceState{NotReady, Ready, Completed}
	return slices.Contains(order[max(0, slices.Index(order, s)):], next)
}

// GuaranteeState is the state of a guarantee term. Any of these states may follow any other.
type GuaranteeState string

// The states of a guarantee.
const (
	NotDetermined GuaranteeState = "NotDetermined"
	Fulfilled     GuaranteeState = "Fulfilled"
	Violated      GuaranteeState = "Violated"
)
