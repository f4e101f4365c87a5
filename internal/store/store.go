// Package store keeps records durably and changes them in atomic batches.
//
// Batches land in the order in which they were submitted. A caller must wait
// for its batch before it tells anyone, or any site, about it. Once one write
// has failed, nobody knows whether it landed: every later call fails too, and
// the caller must open the store again and rebuild what it held in memory.
package store

import "errors"

var (
	// ErrNotFound reports that a table has no such key.
	ErrNotFound = errors.New("no such record")
	// ErrFailed wraps the cause for which a store takes no more calls.
	ErrFailed = errors.New("the store has failed")
	// ErrInUse reports that a store has its one writer already.
	ErrInUse = errors.New("another Parley is using it")
)

// Reader reads what is durable.
type Reader interface {
	// Get returns a value, or ErrNotFound.
	Get(table, key string) ([]byte, error)
	// Scan returns the entries of a range, in the byte order of their keys.
	Scan(table string, r Range) ([]Entry, error)
}

// Store is a set of tables of ordered keys.
type Store interface {
	Reader
	// Submit queues a batch without blocking. The receipt of an empty batch
	// tells when all earlier ones are durable.
	Submit(b *Batch) Receipt
	// Failed is closed when a write has failed.
	Failed() <-chan struct{}
	// Close writes what is queued and releases the store.
	Close() error
}

// Receipt waits until a batch is durable, or says why it may not be.
type Receipt func() error

// Range selects the keys that have Prefix and come after After.
type Range struct {
	Prefix string
	After  string
	Limit  int // zero for all
}

// Entry is a key and its value.
type Entry struct {
	Key   string
	Value []byte
}

// Batch is a list of writes that land together or not at all. The zero value
// is empty.
type Batch struct {
	writes []write
	err    error // from encoding a record; Submit reports it
}

type write struct {
	table, key string
	value      []byte // nil to delete
}

// Put sets a key. The batch keeps value, which must not change afterwards.
func (b *Batch) Put(table, key string, value []byte) {
	if value == nil {
		value = []byte{}
	}
	b.writes = append(b.writes, write{table, key, value})
}

// Delete removes a key, if it exists.
func (b *Batch) Delete(table, key string) {
	b.writes = append(b.writes, write{table: table, key: key})
}

// Append adds another batch's writes.
func (b *Batch) Append(other *Batch) {
	b.writes = append(b.writes, other.writes...)
	b.err = errors.Join(b.err, other.err)
}

// Err reports a record that could not be encoded. Such a batch is never written.
func (b *Batch) Err() error { return b.err }
