package store

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Bolt is a Store in one bbolt file.
type Bolt struct {
	*queue
	db *bbolt.DB
}

// OpenBolt opens or creates the store at path.
func OpenBolt(path string) (*Bolt, error) {
	// The list of free pages is stored, or opening would have to read every page.
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout:         time.Second,
		FreelistType:    bbolt.FreelistMapType,
		InitialMmapSize: 1 << 30, // growing the mapping stalls every reader
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("open %s: %w", path, ErrInUse)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	s := &Bolt{db: db, queue: newQueue(func(writes []write) error {
		return db.Update(func(tx *bbolt.Tx) error { return apply(tx, writes) })
	})}
	if err := stamp(s); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), s.Close())
	}
	return s, nil
}

// apply needs its writes in order: bbolt splits pages only on commit, so many
// inserts out of order cost quadratic time.
func apply(tx *bbolt.Tx, writes []write) error {
	var bucket *bbolt.Bucket
	for i, w := range writes {
		var err error
		if i == 0 || w.table != writes[i-1].table {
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
	if err := s.failure(); err != nil {
		return err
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

// Tables implements Source.
func (s *Bolt) Tables() (names []string, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, _ *bbolt.Bucket) error {
			names = append(names, string(name))
			return nil
		})
	})
	return names, err
}

// Close implements Store.
func (s *Bolt) Close() error {
	s.drain()
	return s.db.Close()
}
