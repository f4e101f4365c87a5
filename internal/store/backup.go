package store

import (
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Source is a store that can be read whole.
type Source interface {
	Reader
	// Tables returns the names of all tables that were ever written to.
	Tables() ([]string, error)
}

// Database is a Store that can be backed up and restored.
type Database interface {
	Store
	Source
}

// A backup is gzip, whose comment is backupMark and the format. It holds lists
// of changes in gob, to be made in their order.
const backupMark = "Parley backup, format "

type change struct {
	Table, Key string
	Value      []byte
	Delete     bool
}

// maxTail bounds, in bytes, the writes that wait for a backup's reader.
const maxTail = 256 << 20

// tail is the writes that have landed since a backup last looked. queue.mu guards it.
type tail struct {
	changes []change
	size    int
}

func (t *tail) add(writes []write) {
	for _, w := range writes {
		t.size += len(w.key) + len(w.value)
		if t.size <= maxTail {
			t.changes = append(t.changes, change{w.table, w.key, w.value, w.value == nil})
		}
	}
}

// follow returns a function that takes the writes that have landed since it was last called.
func (q *queue) follow() (take func() ([]change, error), stop func()) {
	t := &tail{}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tails[t] = true
	take = func() ([]change, error) {
		// A write can be read a moment before it is in the tail.
		if err := q.Submit(&Batch{})(); err != nil {
			return nil, err
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		if t.size > maxTail {
			return nil, errors.New("the store changes faster than the backup is read")
		}
		taken := t.changes
		*t = tail{}
		return taken, nil
	}
	return take, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.tails, t)
	}
}

// Backup writes out a store as it stands when the backup ends. It holds up no
// writer: each page is followed by the writes that landed while it was read.
func Backup(w io.Writer, s Source) error {
	landed := func() ([]change, error) { return nil, nil }
	if live, ok := s.(interface {
		follow() (func() ([]change, error), func())
	}); ok {
		var stop func()
		landed, stop = live.follow()
		defer stop()
	}
	tables, err := s.Tables()
	if err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	zipped.Comment = backupMark + strconv.Itoa(Format)
	encoder := gob.NewEncoder(zipped)
	var page []change
	flush := func() error {
		later, err := landed()
		if err != nil {
			return err
		}
		err = encoder.Encode(append(page, later...))
		page = page[:0]
		return err
	}
	for _, table := range tables {
		for e, err := range All(s, table, Range{}) {
			if err != nil {
				return err
			}
			page = append(page, change{Table: table, Key: e.Key, Value: e.Value})
			if len(page) == scanPage {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		// No entry that was read before a write may come after it.
		if err := flush(); err != nil {
			return err
		}
	}
	return zipped.Close() // without which the backup reads as cut short
}

// ErrBadBackup reports a file that cannot be restored.
var ErrBadBackup = errors.New("it is not a whole backup that this Parley can read")

// readBackup calls apply with each list of changes.
func readBackup(r io.Reader, apply func([]change) error) error {
	zipped, err := gzip.NewReader(r)
	var format string
	if err != nil {
		return fmt.Errorf(`%w: "parley backup" did not write it, or it was unpacked since`, ErrBadBackup)
	}
	_, err = fmt.Sscanf(zipped.Comment, backupMark+"%s", &format)
	if err != nil {
		return fmt.Errorf(`%w: "parley backup" did not write it, or it was unpacked since`, ErrBadBackup)
	}
	if err := readable(format); err != nil {
		return fmt.Errorf("%w: %w", ErrBadBackup, err)
	}
	for decoder := gob.NewDecoder(zipped); ; {
		var changes []change
		err := decoder.Decode(&changes)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("%w: it is damaged or cut short (%w)", ErrBadBackup, err)
		}
		if err := apply(changes); err != nil {
			return err
		}
	}
}

// IsBackup reports whether r starts as a backup of any format does.
func IsBackup(r io.Reader) bool {
	zipped, err := gzip.NewReader(r)
	return err == nil && strings.HasPrefix(zipped.Comment, backupMark)
}

// CheckBackup reads a backup to its end, where its checksum is.
func CheckBackup(r io.Reader) error { return readBackup(r, func([]change) error { return nil }) }
