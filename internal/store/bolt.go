package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Bolt is a Store in one bbolt file. Batches that queue up during one sync
// share the next.
type Bolt struct {
	db      *bbolt.DB
	wake    chan struct{}
	failed  chan struct{}
	stopped chan struct{}
	failure error // set before failed is closed

	mu     sync.Mutex
	queued *group
	closed bool
}

// group is the batches of one transaction.
type group struct {
	writes []write
	done   chan struct{}
	err    error
}

func (g *group) wait() error {
	<-g.done
	return g.err
}

// OpenBolt opens or creates the store at path.
func OpenBolt(path string) (*Bolt, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout:         time.Second,
		NoFreelistSync:  true,
		FreelistType:    bbolt.FreelistMapType,
		InitialMmapSize: 1 << 30, // growing the mapping stalls every reader
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("open %s: another Parley is using it", path)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	s := &Bolt{
		db:      db,
		wake:    make(chan struct{}, 1),
		failed:  make(chan struct{}),
		stopped: make(chan struct{}),
	}
	go s.commitGroups()
	if err := checkFormat(s); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), s.Close())
	}
	return s, nil
}

// checkFormat stamps a new store, and refuses one that this build cannot read.
func checkFormat(s Store) error {
	const table, key = "meta", "format"
	found, err := s.Get(table, key)
	if errors.Is(err, ErrNotFound) {
		var b Batch
		b.Put(table, key, []byte(strconv.Itoa(Format)))
		return s.Submit(&b)()
	}
	if err == nil && string(found) != strconv.Itoa(Format) {
		return fmt.Errorf("it has format %s and this Parley reads format %d: upgrade Parley", found, Format)
	}
	return err
}

// Submit implements Store.
func (s *Bolt) Submit(b *Batch) Receipt {
	if b.err != nil {
		return func() error { return b.err }
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return func() error { return fmt.Errorf("%w: it is closed", ErrFailed) }
	}
	if s.queued == nil {
		s.queued = &group{done: make(chan struct{})}
		s.wake <- struct{}{} // never blocks: there is one signal for each group
	}
	s.queued.writes = append(s.queued.writes, b.writes...)
	return s.queued.wait
}

func (s *Bolt) commitGroups() {
	defer close(s.stopped)
	for range s.wake {
		s.mu.Lock()
		g := s.queued
		s.queued = nil
		s.mu.Unlock()
		if s.failure == nil && len(g.writes) > 0 {
			if err := s.db.Update(g.apply); err != nil {
				s.failure = fmt.Errorf("%w: %w", ErrFailed, err)
				close(s.failed)
			}
		}
		g.err = s.failure
		close(g.done)
	}
}

func (g *group) apply(tx *bbolt.Tx) error {
	// bbolt splits pages only on commit, so many inserts out of order cost
	// quadratic time. The stable sort keeps the last write to a key last.
	slices.SortStableFunc(g.writes, func(a, b write) int {
		return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.key, b.key))
	})
	var bucket *bbolt.Bucket
	for i, w := range g.writes {
		var err error
		if i == 0 || w.table != g.writes[i-1].table {
			if bucket, err = tx.CreateBucketIfNotExists([]byte(w.table)); err != nil {
				return fmt.Errorf("table %s: %w", w.table, err)
			}
			bucket.FillPercent = 0.9 // most keys arrive in order of time
		}
		if w.value == nil {
			err = bucket.Delete([]byte(w.key))
		} else {
			err = bucket.Put([]byte(w.key), w.value)
		}
		if err != nil {
			return fmt.Errorf("write to %s: %w", w.table, err)
		}
	}
	return nil
}

// Get implements Reader.
func (s *Bolt) Get(table, key string) ([]byte, error) {
	var value []byte
	err := s.view(table, func(b *bbolt.Bucket) { value = bytes.Clone(b.Get([]byte(key))) })
	if err == nil && value == nil {
		return nil, ErrNotFound
	}
	return value, err
}

// Scan implements Reader.
func (s *Bolt) Scan(table string, r Range) ([]Entry, error) {
	var entries []Entry
	err := s.view(table, func(b *bbolt.Bucket) {
		prefix, cursor := []byte(r.Prefix), b.Cursor()
		for k, v := cursor.Seek([]byte(max(r.Prefix, r.After))); k != nil && bytes.HasPrefix(k, prefix); k, v = cursor.Next() {
			if string(k) == r.After {
				continue
			}
			if entries = append(entries, Entry{string(k), bytes.Clone(v)}); len(entries) == r.Limit {
				return
			}
		}
	})
	return entries, err
}

// view calls read with the table's bucket, unless nothing was ever written there.
func (s *Bolt) view(table string, read func(*bbolt.Bucket)) error {
	select {
	case <-s.failed:
		return s.failure
	default:
	}
	err := s.db.View(func(tx *bbolt.Tx) error {
		if b := tx.Bucket([]byte(table)); b != nil {
			read(b)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrFailed, err)
	}
	return nil
}

// Failed implements Store.
func (s *Bolt) Failed() <-chan struct{} { return s.failed }

// Close implements Store.
func (s *Bolt) Close() error {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.wake)
	}
	s.mu.Unlock()
	<-s.stopped
	return s.db.Close()
}
