package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// checkedAtOnce is the size up to which a file is checked before it is used. A
// larger file is checked while it is used, so that a start does not wait for it.
var checkedAtOnce int64 = 256 << 20

// growthStep is how many bytes are added to a file that is full.
const growthStep = 4 << 20

// Bolt is a Store in one bbolt file. It fails with ErrDamaged as soon as it finds the file so.
type Bolt struct {
	*queue
	db  *bbolt.DB
	sum checksum // after the last commit

	checked   chan struct{} // closed when the check of the file has ended
	stopCheck context.CancelFunc
}

// OpenBolt opens or creates the store at path.
func OpenBolt(path string) (*Bolt, error) {
	s, err := openBolt(path)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return s, nil
}

func openBolt(path string) (*Bolt, error) {
	if err := ensureFile(path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	db, err := mapFile(file)
	if err != nil {
		return nil, err
	}
	db.AllocSize = growthStep
	s := &Bolt{db: db, checked: make(chan struct{})}
	s.queue = newQueue(s.commit)
	if err := s.check(file); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := stamp(s); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// ensureFile makes a new store under another name first. An empty file is
// therefore never a new store, but one that has lost its records.
func ensureFile(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.Size() == 0 {
		return damaged(errors.New("it is empty"))
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".new-store-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	db, err := mapFile(draft)
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil // another process was first
}

// mapFile takes over a file, which is closed with the result or on an error.
func mapFile(file *os.File) (db *bbolt.DB, err error) {
	err = guarded(func() (err error) {
		// The list of free pages is stored, or opening would have to read every page.
		db, err = bbolt.Open(file.Name(), 0o600, &bbolt.Options{
			Timeout:         time.Second,
			FreelistType:    bbolt.FreelistMapType,
			InitialMmapSize: 1 << 30, // growing the mapping stalls every reader
			OpenFile:        func(string, int, os.FileMode) (*os.File, error) { return file, nil },
		})
		return err
	})
	_, bySystem := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil || bySystem:
		return db, err
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrInUse
	case errors.Is(err, ErrDamaged): // bbolt has panicked, and so has not closed the file
		return nil, errors.Join(err, file.Close())
	}
	return nil, damaged(err)
}

// check looks for damage, and learns the checksum. It leaves the records of a large file to the background.
func (s *Bolt) check(file *os.File) error {
	var ctx context.Context
	ctx, s.stopCheck = context.WithCancel(context.Background())
	later := false
	err := s.read(func(tx *bbolt.Tx) (err error) {
		if err := checkOutline(tx, file); err != nil {
			return err
		}
		var known bool
		s.sum, known = storedChecksum(tx)
		later = known && tx.Size() > checkedAtOnce
		if later {
			return nil
		}
		s.sum, err = checkRecords(ctx, tx)
		if err != nil {
			return err
		}
		return checkFreePages(tx)
	})
	if !later {
		close(s.checked)
		return err
	}
	go func() {
		defer close(s.checked)
		_ = s.read(func(tx *bbolt.Tx) error { // damage fails the store
			_, err := checkRecords(ctx, tx)
			return err
		})
	}()
	return nil
}

// Checked waits until the whole file has been checked, and returns why the store has failed, if it has.
func (s *Bolt) Checked() error {
	<-s.checked
	return s.failure()
}

// read runs a transaction that only reads. If that meets damage, the store fails.
func (s *Bolt) read(use func(*bbolt.Tx) error) error {
	err := guarded(func() error { return s.db.View(use) })
	if errors.Is(err, ErrDamaged) {
		_ = s.fail(err) // the caller gets the cause itself
	}
	return err
}

func (s *Bolt) commit(writes []write) error {
	return guarded(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error { return s.apply(tx, writes) })
	})
}

// apply needs its writes in order: bbolt splits pages only on commit, so many
// inserts out of order cost quadratic time.
func (s *Bolt) apply(tx *bbolt.Tx, writes []write) error {
	var table []byte
	var bucket *bbolt.Bucket
	for i, w := range writes {
		var err error
		if i == 0 || w.table != writes[i-1].table {
			table = []byte(w.table)
			bucket, err = tx.CreateBucketIfNotExists(table)
			if err != nil {
				return fmt.Errorf("table %s: %w", w.table, err)
			}
			bucket.FillPercent = 0.9 // most keys arrive in order of time
		}
		key := []byte(w.key)
		old := bucket.Get(key)
		if old != nil && len(w.value) > len(old) {
			// Its neighbours are likely to grow too. Full pages would then split into many nearly empty ones.
			bucket.FillPercent = bbolt.DefaultFillPercent
		}
		s.sum += checksumOf(table, key, w.value) - checksumOf(table, key, old)
		if w.value == nil {
			err = bucket.Delete(key)
		} else {
			err = bucket.Put(key, w.value)
		}
		if err != nil {
			return fmt.Errorf("write to %s: %w", w.table, err)
		}
	}
	return s.sum.store(tx)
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
		prefix := []byte(r.Prefix)
		cursor := b.Cursor()
		for k, v := cursor.Seek([]byte(max(r.Prefix, r.After))); k != nil && bytes.HasPrefix(k, prefix); k, v = cursor.Next() {
			if string(k) == r.After {
				continue
			}
			entries = append(entries, Entry{string(k), bytes.Clone(v)})
			if len(entries) == r.Limit {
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
	err := s.read(func(tx *bbolt.Tx) error {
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
	err = s.read(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, _ *bbolt.Bucket) error {
			if string(name) != checksumBucket {
				names = append(names, string(name))
			}
			return nil
		})
	})
	return names, err
}

// Close implements Store.
func (s *Bolt) Close() error {
	s.stopCheck()
	<-s.checked
	s.drain()
	return s.db.Close()
}
