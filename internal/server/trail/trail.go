// Package trail keeps the audit trail: who asked for what, and how it went.
//
// Entries are stored a page at a time, so that they add no write to a request.
// A crash loses those of its last moment, which the log still has.
package trail

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/store"
)

const pages store.Table[[]Entry] = "audit" // by the keyOf a time that no entry is after

const (
	maxDelay = 250 * time.Millisecond
	maxPage  = 256
	// enough is how many entries end an answer.
	enough = 1000
)

// Entry is one request.
type Entry struct {
	Time       time.Time       `json:"time"`
	Request    string          `json:"request"`
	Subject    string          `json:"subject"`
	Role       identity.Role   `json:"role"`
	Group      string          `json:"group,omitempty"`
	By         identity.Method `json:"by"`
	Credential string          `json:"credential"`
	From       string          `json:"from"`
	Method     string          `json:"method"`
	Path       string          `json:"path"`
	Status     int             `json:"status"`
	Code       agreement.Code  `json:"code,omitempty"`
	Made       string          `json:"made,omitempty"` // the path of what it made
}

// Trail is safe for concurrent use.
type Trail struct {
	store store.Store

	mu      sync.Mutex
	open    []Entry // not yet given to the store
	lastKey time.Time
}

// New returns the trail in a store. Call Flush before closing that.
func New(s store.Store) *Trail { return &Trail{store: s} }

func keyOf(t time.Time) string { return fmt.Sprintf("%012d.%09d", t.Unix(), t.Nanosecond()) }

// Add appends an entry, and does not wait for the store.
func (t *Trail) Add(e Entry) {
	t.mu.Lock()
	t.open = append(t.open, e)
	n := len(t.open)
	t.mu.Unlock()
	switch n {
	case 1:
		time.AfterFunc(maxDelay, func() { t.Flush() })
	case maxPage:
		t.Flush()
	}
}

// Flush gives the store all that was added. A failure fails the store, which reports it.
func (t *Trail) Flush() store.Receipt {
	t.mu.Lock()
	defer t.mu.Unlock()
	var b store.Batch
	if len(t.open) > 0 {
		t.lastKey = t.lastKey.Add(1)
		for _, e := range t.open {
			if e.Time.After(t.lastKey) {
				t.lastKey = e.Time
			}
		}
		pages.Put(&b, keyOf(t.lastKey), &t.open)
		t.open = t.open[:0]
	}
	return t.store.Submit(&b)
}

// Query selects entries. Times are Unix seconds.
type Query struct {
	From, To int64
	Subject  string // or a group's name; empty for all
	After    string // the next of the answer before
}

var errStop = errors.New("no more pages are needed")

// Read returns some of the entries that a query selects, oldest first, and where to go on if more may follow.
func (t *Trail) Read(q Query) (found []Entry, next string, err error) {
	if err := t.Flush()(); err != nil {
		return nil, "", err
	}
	within := store.Range{After: max(q.After, keyOf(time.Unix(q.From, -1)))}
	err = pages.Each(t.store, within, func(key string, page *[]Entry) error {
		if (*page)[0].Time.Unix()-1 > q.To {
			return errStop
		}
		found = append(found, slices.DeleteFunc(*page, func(e Entry) bool {
			return e.Time.Unix() < q.From || e.Time.Unix() >= q.To || q.Subject != "" && e.Subject != q.Subject && e.Group != q.Subject
		})...)
		if len(found) >= enough {
			next = key
			return errStop
		}
		return nil
	})
	if errors.Is(err, errStop) {
		err = nil
	}
	return found, next, err
}

// Forget drops the entries from before a time.
func (t *Trail) Forget(ctx context.Context, before time.Time) error {
	return store.Sweep(ctx, t.store, string(pages), store.Range{}, func(b *store.Batch, e store.Entry) (bool, error) {
		old := e.Key < keyOf(before)
		if old {
			pages.Delete(b, e.Key)
		}
		return old, nil
	})
}
