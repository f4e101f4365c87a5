package negotiation

import (
	"errors"
	"fmt"
	"math"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
)

// The lifecycle's tables. Ids are ordered by time, and so are the keys that end in one.
const (
	records store.Table[Record] = "agreements" // by id
	// agenda has an entry for each live agreement, by agendaKey. It serves as
	// their timers, and is all that start-up reads.
	agenda store.Table[head] = "agenda"
)

// Tables of raw values.
const (
	offers = "offers" // the offered bytes, by id
	owned  = "owned"  // empty values, by ownedKey
)

// NotDue is the Due of an agreement that waits for no time.
const NotDue int64 = math.MaxInt64

// Record is the part of an agreement that every kind of deal has. Times are
// Unix seconds.
type Record struct {
	ID       string          `json:"id"`
	Version  int64           `json:"version"` // zero until it is stored
	State    agreement.State `json:"state"`
	Owner    string          `json:"owner"`
	Template string          `json:"template"`
	Provider string          `json:"provider"`
	Name     string          `json:"name,omitempty"`
	Notes    []string        `json:"notes,omitempty"`
	Problem  string          `json:"problem,omitempty"`
	Created  int64           `json:"created"`
	Ended    int64           `json:"ended,omitzero"` // when it reached a final state
	Due      int64           `json:"due"`            // when to call Provider.Advance
}

// head is what is kept in memory of a live agreement.
type head struct {
	Version int64           `json:"version"`
	State   agreement.State `json:"state"`
	Due     int64           `json:"due"`
}

func ownedKey(owner, id string) string { return owner + "\x00" + id }

const dueDigits = 19

func agendaKey(due int64, id string) string { return fmt.Sprintf("%0*d%s", dueDigits, due, id) }

func agendaID(key string) string { return key[dueDigits:] }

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

func notFound(id string) error { return agreement.NotFound.Fault("there is no agreement %.60q", id) }

// complete adds what the record knows to a provider's status.
func (r *Record) complete(s agreement.Status) agreement.Status {
	s.ID, s.Name, s.State, s.Template, s.Owner = r.ID, r.Name, r.State, r.Template, r.Owner
	s.Notes = append(r.Notes[:len(r.Notes):len(r.Notes)], s.Notes...)
	if r.Problem != "" {
		s.Problem = r.Problem
	}
	if r.ID != "" {
		s.Created = time.Unix(r.Created, 0).UTC()
	}
	return s
}
