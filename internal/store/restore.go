package store

import (
	"cmp"
	"errors"
	"io"
)

// The values of restoredKey.
const (
	unfinished  = "unfinished"
	unconfirmed = "unconfirmed"
)

var errUnfinished = errors.New(`a restore into this store did not finish: run "parley restore" again`)

// Restore fills an empty store from a backup, and leaves it Unconfirmed. If it
// fails, the store is fit only for another Restore.
func Restore(s Database, backup io.Reader) error {
	if err := prepare(s); err != nil {
		return err
	}
	// One batch is read while the one before it is written.
	landed := mark(s, unfinished)
	err := readBackup(backup, func(changes []change) error {
		var b Batch
		for _, c := range changes {
			switch {
			case c.Table == meta && c.Key == restoredKey:
			case c.Delete:
				b.Delete(c.Table, c.Key)
			default:
				b.Put(c.Table, c.Key, c.Value)
			}
		}
		err := landed()
		landed = s.Submit(&b)
		return err
	})
	if err := cmp.Or(err, landed()); err != nil {
		return err
	}
	return mark(s, unconfirmed)()
}

func mark(s Store, state string) Receipt {
	var b Batch
	b.Put(meta, restoredKey, []byte(state))
	return s.Submit(&b)
}

// prepare removes what an unfinished restore has left, and refuses any other records.
func prepare(s Database) error {
	_, err := Unconfirmed(s)
	leftovers := errors.Is(err, errUnfinished)
	tables, err := s.Tables()
	for _, table := range tables {
		for err == nil && table != meta {
			var entries []Entry
			entries, err = s.Scan(table, Range{Limit: scanPage})
			if err != nil || len(entries) == 0 {
				break
			}
			if !leftovers {
				return errors.New("the store has records, and a restore replaces none: name a new data folder or an empty Redis database")
			}
			var b Batch
			for _, e := range entries {
				b.Delete(table, e.Key)
			}
			err = s.Submit(&b)()
		}
	}
	return err
}

// Unconfirmed reports whether a store was restored, and so may be behind the
// world, and nobody has called Confirm since. It fails if the restore did.
func Unconfirmed(r Reader) (bool, error) {
	state, err := r.Get(meta, restoredKey)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	if string(state) == unfinished {
		err = errUnfinished
	}
	return true, err
}

// Confirm adds to b the admin's word that a restored store is the one in use.
func Confirm(b *Batch) { b.Delete(meta, restoredKey) }
