// Package feed is the log of events, and the readers that follow it.
//
// A writer appends events to the batch of the change that they tell of, and says
// when that batch has landed. Readers read the store at their own pace, so no
// writer waits for one. An index by owner lets a reader skip other clients'
// events, and those events do not wake it.
package feed

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

const (
	events   store.Table[api.Event] = "events" // by number
	counters store.Table[uint64]    = "counters"
	// index has an empty value, under indexKey, for each page in which an owner has an event.
	index = "event-index"
)

// The keys in counters. The last indexed event is behind the last event only in a
// store that an older Parley has written to.
const (
	lastEvent   = "events"
	lastIndexed = "events-indexed"
)

// pageSize is how many consecutive ids make a page.
const pageSize = 256

// The owners that are not clients. No client's name is empty or has a slash.
const (
	public   = ""
	everyone = "/"
)

func number(n uint64) string { return fmt.Sprintf("%020d", n) }

func indexPrefix(owner string) string { return owner + "\x00" }

func indexKey(owner string, page uint64) string { return indexPrefix(owner) + number(page) }

func pageOf(indexKey string) uint64 {
	_, digits, _ := strings.Cut(indexKey, "\x00")
	page, _ := strconv.ParseUint(digits, 10, 64) // number wrote the digits
	return page
}

// Log is all events. It is safe for concurrent use.
type Log struct {
	store store.Store

	mu      sync.Mutex
	last    uint64                   // the id of the last event that was appended
	durable uint64                   // the id up to which events have landed
	indexed map[string]bool          // the owners that have an index entry for the last event's page
	waiting map[string]chan struct{} // by owner; closed when an event of that owner lands
}

// Open returns the log in a store. It indexes any events that an older Parley wrote.
func Open(ctx context.Context, s store.Store) (*Log, error) {
	last, err := readCounter(s, lastEvent)
	if err != nil {
		return nil, err
	}
	l := &Log{store: s, last: last, durable: last, indexed: map[string]bool{}, waiting: map[string]chan struct{}{}}
	if err := l.indexOldEvents(ctx); err != nil {
		return nil, fmt.Errorf("index the events: %w", err)
	}
	return l, nil
}

func readCounter(r store.Reader, key string) (uint64, error) {
	value, err := counters.Get(r, key)
	if errors.Is(err, store.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return *value, nil
}

func (l *Log) indexOldEvents(ctx context.Context) error {
	done, err := readCounter(l.store, lastIndexed)
	if err != nil || done == l.last {
		return err
	}
	written := map[string]bool{}
	err = events.Sweep(ctx, l.store, store.Range{After: number(done)}, func(b *store.Batch, _ string, e *api.Event) (bool, error) {
		if key := indexKey(e.Owner, e.ID/pageSize); !written[key] {
			written[key] = true
			b.Put(index, key, nil)
		}
		return true, nil
	})
	if err != nil {
		return err
	}
	var b store.Batch
	counters.Put(&b, lastIndexed, &l.last)
	return l.store.Submit(&b)()
}

// Last returns the id of the last event that was appended, which may not have landed yet.
func (l *Log) Last() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}

// Submit gives events their ids and time, adds them to a batch, and queues the
// batch. The caller must wait for the receipt, which wakes the events' readers.
func (l *Log) Submit(b *store.Batch, happened []api.Event, now time.Time) store.Receipt {
	if len(happened) == 0 {
		return l.store.Submit(b)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range happened {
		l.last++
		e.ID = l.last
		e.Time = now
		events.Put(b, number(e.ID), &e)
		if e.ID%pageSize == 0 {
			clear(l.indexed)
		}
		if !l.indexed[e.Owner] {
			l.indexed[e.Owner] = true
			b.Put(index, indexKey(e.Owner, e.ID/pageSize), nil)
		}
	}
	if b.Err() != nil {
		clear(l.indexed) // the batch will not be written, and neither will its index entries
	}
	last := l.last
	counters.Put(b, lastEvent, &last)
	counters.Put(b, lastIndexed, &last)
	// The batch is queued under the lock, so that events land in the order of their ids.
	receipt := l.store.Submit(b)
	return func() error {
		if err := receipt(); err != nil {
			return err
		}
		l.landed(happened, last)
		return nil
	}
}

func (l *Log) landed(happened []api.Event, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable = max(l.durable, last)
	l.wake(everyone)
	for i := range happened {
		l.wake(happened[i].Owner)
	}
}

// wake needs l.mu.
func (l *Log) wake(owner string) {
	if waiting := l.waiting[owner]; waiting != nil {
		close(waiting)
		delete(l.waiting, owner)
	}
}

// watch returns a channel that is closed when the owner's next event lands.
func (l *Log) watch(owner string) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting[owner] == nil {
		l.waiting[owner] = make(chan struct{})
	}
	return l.waiting[owner]
}

func (l *Log) lastDurable() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.durable
}

// Forget drops the events from before a time, and their index entries.
func (l *Log) Forget(ctx context.Context, before time.Time) error {
	var dropped uint64 // the id of the last event that is gone
	err := events.Sweep(ctx, l.store, store.Range{}, func(b *store.Batch, key string, e *api.Event) (bool, error) {
		if e.Time.Unix() >= before.Unix() {
			return false, nil
		}
		events.Delete(b, key)
		dropped = e.ID
		return true, nil
	})
	if err != nil || dropped == 0 {
		return err
	}
	var lastPage store.Batch
	err = store.Sweep(ctx, l.store, index, store.Range{}, func(b *store.Batch, entry store.Entry) (bool, error) {
		switch page := pageOf(entry.Key); {
		case page < dropped/pageSize:
			b.Delete(index, entry.Key)
		case page == dropped/pageSize:
			lastPage.Delete(index, entry.Key)
		}
		return true, nil
	})
	if err != nil {
		return err
	}
	return l.submitIfEmpty(&lastPage, dropped)()
}

// submitIfEmpty removes the last page's index entries, if no event follows the last that was dropped.
func (l *Log) submitIfEmpty(removal *store.Batch, dropped uint64) store.Receipt {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last != dropped {
		return func() error { return nil }
	}
	clear(l.indexed)
	return l.store.Submit(removal)
}
