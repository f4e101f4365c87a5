package store

import (
	"errors"
	"fmt"
	"iter"

	"github.com/go-json-experiment/json"
)

// scanPage bounds how many entries All holds in memory at once.
const scanPage = 1024

// Table names a table whose values are records of type T, kept as JSON.
type Table[T any] string

// Put adds the writing of a record to b.
func (t Table[T]) Put(b *Batch, key string, record *T) {
	value, err := json.Marshal(record)
	if err != nil {
		b.err = errors.Join(b.err, fmt.Errorf("encode %s %q: %w", t, key, err))
	}
	b.Put(string(t), key, value)
}

// Delete adds the removal of a record to b.
func (t Table[T]) Delete(b *Batch, key string) { b.Delete(string(t), key) }

// Get returns a record, or an error that wraps ErrNotFound.
func (t Table[T]) Get(r Reader, key string) (*T, error) {
	value, err := r.Get(string(t), key)
	if err != nil {
		return nil, fmt.Errorf("read %s %q: %w", t, key, err)
	}
	return t.decode(Entry{key, value})
}

// Each calls visit with the records of a range, in order, until it fails.
func (t Table[T]) Each(r Reader, within Range, visit func(key string, record *T) error) error {
	for entry, err := range All(r, string(t), within) {
		if err != nil {
			return err
		}
		record, err := t.decode(entry)
		if err != nil {
			return err
		}
		if err := visit(entry.Key, record); err != nil {
			return err
		}
	}
	return nil
}

func (t Table[T]) decode(e Entry) (*T, error) {
	record := new(T)
	if err := json.Unmarshal(e.Value, record); err != nil {
		return nil, fmt.Errorf("decode %s %q: %w", t, e.Key, err)
	}
	return record, nil
}

// All yields the entries of a range, reading a page at a time. Batches that
// land meanwhile may show in the later pages.
func All(r Reader, table string, within Range) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for page, seen := within, 0; within.Limit == 0 || seen < within.Limit; seen += scanPage {
			page.Limit = scanPage
			if within.Limit > 0 {
				page.Limit = min(scanPage, within.Limit-seen)
			}
			entries, err := r.Scan(table, page)
			if err != nil {
				yield(Entry{}, fmt.Errorf("scan %s: %w", table, err))
				return
			}
			for _, e := range entries {
				if !yield(e, nil) {
					return
				}
			}
			if len(entries) < scanPage {
				return
			}
			page.After = entries[scanPage-1].Key
		}
	}
}
