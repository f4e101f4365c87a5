package negotiation

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

// The lifecycle's tables. Ids are ordered by time, and so are the keys that end in one.
const (
	records store.Table[Record] = "agreements" // by id
	// heads has an entry for each live agreement, by agenda.Key. It serves as
	// their timers, and is all that start-up reads.
	heads store.Table[head] = "agenda"
)

// Tables of raw values.
const (
	offers = "offers" // the offered bytes, by id or priorOffer
	owned  = "owned"  // empty values, by ownedKey
)

// NotDue is the Due of an agreement that waits for no time.
const NotDue int64 = math.MaxInt64

// Record is the part of an agreement that every kind of deal has. Times are
// Unix seconds.
type Record struct {
	ID       string    `json:"id"`
	Version  int64     `json:"version"` // zero until it is stored
	State    api.State `json:"state"`
	Owner    string    `json:"owner"`
	Template string    `json:"template"`
	Provider string    `json:"provider"`
	Name     string    `json:"name,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
	Problem  string    `json:"problem,omitempty"`
	Created  int64     `json:"created"`
	Ended    int64     `json:"ended,omitzero"` // when it reached a final state
	Due      int64     `json:"due"`            // when to call Provider.Advance
	Expires  int64     `json:"expires,omitzero"`
	Revision int       `json:"revision,omitzero"`
	Size     int       `json:"size,omitzero"` // what it costs to keep and to read, in tasks

	// Undecided is set as long as the provider has not prepared the offer.
	Undecided bool      `json:"undecided,omitzero"`
	Callback  *Callback `json:"callback,omitzero"`
	Hold      *Hold     `json:"hold,omitzero"` // until it is accepted
	// AcceptedLate is set if its hold was accepted after it should have begun.
	AcceptedLate bool  `json:"accepted_late,omitzero"`
	Ending       int64 `json:"ending,omitzero"` // when its termination was asked for

	Watch Watch `json:"watch,omitzero"`
	// Compensated is what the provider has been charged in penalties.
	Compensated api.Money `json:"compensated,omitzero"`
	// Liable names, by guarantee, the client who pays the provider's penalties.
	Liable map[string]string `json:"liable,omitempty"`
	// PriorEvent is an id that all of the agreement's events are above.
	PriorEvent uint64 `json:"prior_event,omitzero"`

	terms *terms // of an offer that is not stored yet
}

// terminationGrace is how long, in seconds, a termination is left to the
// request that asked for it.
const terminationGrace = 2

// wakeAt returns when the lifecycle must next look at a live agreement.
func (r *Record) wakeAt() int64 {
	at := r.Due
	if r.State.Terminating() {
		at = r.Ending + terminationGrace
	} else if r.Hold != nil {
		at = r.Hold.Until
	}
	return min(at, cmp.Or(r.Expires, NotDue))
}

// head is what is kept in memory of a live agreement.
type head struct {
	Version int64     `json:"version"`
	State   api.State `json:"state"`
	Due     int64     `json:"due"`
	Owner   string    `json:"owner"`
	Size    int       `json:"size,omitzero"`
	Holder  string    `json:"holder,omitempty"` // the owner of an open hold
}

func (r *Record) head() head {
	h := head{Version: r.Version, State: r.State, Due: r.wakeAt(), Owner: r.Owner, Size: r.Size}
	if r.Hold != nil {
		h.Holder = r.Owner
	}
	return h
}

func ownedKey(owner, id string) string { return owner + "\x00" + id }

// ReadRecord returns an agreement's durable record, or a NotFound fault.
func ReadRecord(r store.Reader, id string) (*Record, error) {
	record, err := records.Get(r, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, notFound(id)
	}
	return record, err
}

// EachRecord calls visit with every agreement in a store.
func EachRecord(r store.Reader, visit func(*Record) error) error {
	return records.Each(r, store.Range{}, func(_ string, record *Record) error { return visit(record) })
}

// ReadOffer returns the offer from which an agreement was made.
func ReadOffer(r store.Reader, id string) (*agreement.Document, error) {
	data, err := r.Get(offers, id)
	if err != nil {
		return nil, fmt.Errorf("read the offer of %s: %w", id, err)
	}
	return agreement.Parse(data)
}

// priorOffer is the key under which a revision's offer is kept once it is replaced.
func priorOffer(r *Record) string { return fmt.Sprint(r.ID, "@", r.Revision) }

func notFound(id string) error { return agreement.NotFound.Fault("there is no agreement %.60q", id) }

// complete adds what the record knows to a provider's status.
func (r *Record) complete(s api.Status) api.Status {
	s.ID = r.ID
	s.Name = r.Name
	s.State = r.State
	s.Template = r.Template
	s.Owner = r.Owner
	s.Notes = append(r.Notes[:len(r.Notes):len(r.Notes)], s.Notes...)
	if r.Problem != "" {
		s.Problem = r.Problem
	}
	s.Revision = r.Revision
	if r.Hold != nil {
		s.Expires = time.Unix(r.Hold.Until, 0).UTC()
		s.NeedsApproval = r.Hold.Approval
	}
	if r.State.Final() {
		s.Ended = api.Time(r.Ended)
	}
	if r.ID != "" {
		s.Created = time.Unix(r.Created, 0).UTC()
		s.Progress = api.ProgressOf(s)
	}
	return s
}
