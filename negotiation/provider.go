// Package negotiation is the one lifecycle of every deal: an offer on a
// template becomes an agreement, which is watched until it ends.
//
// What a deal means comes from a Provider, which answers with Changes. Only the
// Service applies them. A provider takes what it needs in memory before it
// returns a change, and gives things back only in the change's After: then no
// order of batches can store two promises of the same thing.
//
// The Service has two parts with state of their own. The Monitor judges
// guarantees, and package feed keeps the events.
package negotiation

import (
	"context"
	"errors"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

// Provider gives one kind of deal its meaning. Its methods are called
// concurrently. A refusal is an *agreement.Fault.
type Provider interface {
	// Recover rebuilds the provider's memory from the store. It is called once,
	// before any other method.
	Recover(ctx context.Context, lifecycle Lifecycle) error
	// Run does the provider's own work until ctx ends.
	Run(ctx context.Context)

	// Check refuses an offer whose terms make no sense, without planning it.
	Check(r Request) error
	// Quote says how an offer would be met, and holds nothing.
	Quote(ctx context.Context, r Request) (api.Status, error)
	// Prepare takes what an offer needs. The change moves r.Record to Observed or,
	// if the provider decides later, to Pending.
	Prepare(ctx context.Context, r Request) (*Change, api.Status, error)
	// Counter returns offers near to one that Quote refused, which could be met.
	Counter(ctx context.Context, r Request) ([]Counter, error)
	// Describe says how the terms of an agreement stand.
	Describe(r *Record) (api.Status, error)
	// Advance is called once r.Due has come. Its change must move Due on, or end
	// the agreement.
	Advance(ctx context.Context, r *Record) (*Change, error)
	// End gives up all that an agreement holds. The caller has set its final
	// state. A Fault refuses a termination, and the agreement goes on.
	End(r *Record) (*Change, error)
}

// Lifecycle is what a provider may ask of the Service unprompted.
type Lifecycle interface {
	Apply(ctx context.Context, c *Change) error
	Update(ctx context.Context, id string, decide func(*Record) (*Change, error)) error
}

// Request is an offer that complies with its template.
type Request struct {
	Offer *agreement.Document
	// Record is the agreement that the offer would become. A quote's has no ID.
	Record *Record
	// Prior is set if Record is a live agreement, whose terms Offer is to replace.
	Prior *agreement.Document
	// Abandoned is closed once the caller has gone, and is nil if no caller waits. A
	// provider may then stop planning and return context.Canceled. Prepare's context
	// does not end with the caller, since a commit must not be left half done.
	Abandoned <-chan struct{}
}

// Counter is a counter-offer and its plan.
type Counter struct {
	agreement.Agreement
	Concession agreement.Concession
	Reason     string
	// Distance is how much of the request it gives up, from 0 to about 1.
	Distance float64
}

// CounterOf returns the alternative of a quote's refusal, if it has one, as the only counter-offer.
func CounterOf(refusal error, concession agreement.Concession) ([]Counter, error) {
	fault, ok := errors.AsType[*agreement.Fault](refusal)
	if !ok {
		return nil, refusal
	}
	if fault.Alternative == nil {
		return nil, nil
	}
	return []Counter{{Agreement: *fault.Alternative, Concession: concession, Reason: fault.Error()}}, nil
}

// Change is a step in the life of any number of agreements, with all that
// belongs to it. It lands whole or not at all.
type Change struct {
	// Records are the agreements as they are to be. Each has the Version at
	// which it was read, and the change is refused if that is out of date.
	Records []*Record
	// Writes are the provider's own records and ledger entries.
	Writes store.Batch
	// Events are those besides changes of state, which need no mention.
	Events []api.Event
	// Verdicts are the provider's findings on the guarantees that it judges itself.
	Verdicts []Verdict
	// After, if set, runs once the change is durable.
	After func(context.Context)
	// Undo, if set, runs if the change is refused. After a failed write, which
	// may have landed, neither runs.
	Undo func(context.Context)

	reviewed bool // the monitor made this change, and need not amend it
}

// Verdict says that a guarantee has been kept or broken. It is given once for
// each time that happens.
type Verdict struct {
	Record *Record // one of the change's
	// Guarantee names a term or, if no term covers what went wrong, is "schedule".
	Guarantee string
	State     api.GuaranteeState
	// Party and Evidence say who is at fault in a violation, and how that is known.
	Party, Evidence string
}

// Merge makes another change part of c.
func (c *Change) Merge(other *Change) {
	c.Records = append(c.Records, other.Records...)
	c.Events = append(c.Events, other.Events...)
	c.Verdicts = append(c.Verdicts, other.Verdicts...)
	c.Writes.Append(&other.Writes)
	c.After = both(c.After, other.After)
	c.Undo = both(c.Undo, other.Undo)
}

func both(first, second func(context.Context)) func(context.Context) {
	if first == nil {
		return second
	}
	if second == nil {
		return first
	}
	return func(ctx context.Context) {
		first(ctx)
		second(ctx)
	}
}

// ChangeOf returns a change of the records alone.
func ChangeOf(records ...*Record) *Change { return &Change{Records: records} }
