package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/bbolt"
)

// Memory stands in for a disk, or for Redis, in simulations. It outlives its
// writers, of which it has one at a time. The zero value is empty.
type Memory struct {
	mu      sync.Mutex
	tables  map[string][]Entry // each in the order of its keys
	writer  *MemoryWriter
	commits int
	written int // bytes
	fault   error
	lands   bool
}

// MemoryWriter is a Store in a Memory, until it is closed or deposed.
type MemoryWriter struct {
	*queue
	memory *Memory
}

// Open returns a new writer, and deposes the last.
func (m *Memory) Open() (*MemoryWriter, error) {
	m.Depose()
	w := &MemoryWriter{memory: m}
	w.queue = newQueue(func(writes []write) error { return m.commit(w, writes) })
	m.mu.Lock()
	m.writer = w
	m.mu.Unlock()
	if err := stamp(w); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// Depose fails the writer, as the loss of its lease would.
func (m *Memory) Depose() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.writer != nil {
		_ = m.writer.fail(ErrDeposed)
	}
}

// Break makes each write fail with fault, until that is nil. If lands is set,
// the write is made all the same.
func (m *Memory) Break(fault error, lands bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = fault
	m.lands = lands
}

// Commits counts the groups of batches that have landed.
func (m *Memory) Commits() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.commits
}

// Written counts the bytes of the keys and values that have landed.
func (m *Memory) Written() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.written
}

func (m *Memory) commit(by *MemoryWriter, writes []write) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case by.failure() != nil:
		return ErrDeposed
	case m.fault != nil && !m.lands:
		return m.fault
	case slices.ContainsFunc(writes, func(w write) bool { return w.value != nil && (w.key == "" || len(w.key) > bbolt.MaxKeySize) }):
		return fmt.Errorf("a key must have from 1 to %d bytes", bbolt.MaxKeySize)
	case m.tables == nil:
		m.tables = map[string][]Entry{}
	}
	for _, w := range writes {
		table := m.tables[w.table]
		switch i, found := seek(table, w.key); {
		case found && w.value == nil:
			table = slices.Delete(table, i, i+1)
		case found:
			table[i].Value = w.value
		case w.value != nil:
			table = slices.Insert(table, i, Entry{w.key, w.value})
		}
		m.tables[w.table] = table
		m.written += len(w.key) + len(w.value)
	}
	m.commits++
	return m.fault
}

func seek(table []Entry, key string) (int, bool) {
	return slices.BinarySearchFunc(table, key, func(e Entry, key string) int { return strings.Compare(e.Key, key) })
}

// Get implements Reader.
func (m *Memory) Get(table, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i, found := seek(m.tables[table], key); found {
		return bytes.Clone(m.tables[table][i].Value), nil
	}
	return nil, ErrNotFound
}

// Scan implements Reader.
func (m *Memory) Scan(table string, r Range) (entries []Entry, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first, _ := seek(m.tables[table], max(r.Prefix, r.After))
	for _, e := range m.tables[table][first:] {
		if !strings.HasPrefix(e.Key, r.Prefix) || r.Limit > 0 && len(entries) == r.Limit {
			break
		}
		if e.Key != r.After {
			entries = append(entries, Entry{e.Key, bytes.Clone(e.Value)})
		}
	}
	return entries, nil
}

// Get implements Reader.
func (w *MemoryWriter) Get(table, key string) ([]byte, error) {
	if err := w.failure(); err != nil {
		return nil, err
	}
	return w.memory.Get(table, key)
}

// Scan implements Reader.
func (w *MemoryWriter) Scan(table string, r Range) ([]Entry, error) {
	if err := w.failure(); err != nil {
		return nil, err
	}
	return w.memory.Scan(table, r)
}

// Tables implements Source.
func (w *MemoryWriter) Tables() ([]string, error) {
	w.memory.mu.Lock()
	defer w.memory.mu.Unlock()
	return slices.Sorted(maps.Keys(w.memory.tables)), w.failure()
}

// Verify is as a Tenure's.
func (w *MemoryWriter) Verify() error { return w.failure() }

// Close implements Store.
func (w *MemoryWriter) Close() error {
	w.drain()
	w.spoil(errClosed)
	return nil
}
