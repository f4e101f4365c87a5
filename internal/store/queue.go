package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// queue is the writing half of a Store. Batches that queue up during one sync
// share the next.
type queue struct {
	// commit lands writes, which are in the order of table and key, one for each.
	commit  func([]write) error
	wake    chan struct{}
	stopped chan struct{}
	landing atomic.Pointer[group] // the last that was given to commit

	sound context.Context // ends with the failure as its cause
	spoil context.CancelCauseFunc

	mu     sync.Mutex
	queued *group
	closed bool
	tails  map[*tail]bool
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

func newQueue(commit func([]write) error) *queue {
	q := &queue{commit: commit, wake: make(chan struct{}, 1), stopped: make(chan struct{}), tails: map[*tail]bool{}}
	q.sound, q.spoil = context.WithCancelCause(context.Background())
	go q.commitGroups()
	return q
}

// Submit implements Store.
func (q *queue) Submit(b *Batch) Receipt {
	if b.err != nil {
		return func() error { return b.err }
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return func() error { return errClosed }
	}
	if q.queued == nil {
		q.queued = &group{done: make(chan struct{})}
		q.wake <- struct{}{} // never blocks: there is one signal for each group
	}
	q.queued.writes = append(q.queued.writes, b.writes...)
	return q.queued.wait
}

var errClosed = fmt.Errorf("%w: it is closed", ErrFailed)

func (q *queue) commitGroups() {
	defer close(q.stopped)
	for range q.wake {
		q.mu.Lock()
		g := q.queued
		q.queued = nil
		q.mu.Unlock()
		g.err = q.failure()
		if g.err == nil && len(g.writes) > 0 {
			q.landing.Store(g)
			g.err = q.land(lastToEachKey(g.writes))
		}
		g.writes = nil
		close(g.done)
	}
}

func (q *queue) land(writes []write) error {
	if err := q.commit(writes); err != nil {
		return q.fail(err)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for t := range q.tails {
		t.add(writes)
	}
	return nil
}

func lastToEachKey(writes []write) []write {
	slices.Reverse(writes)
	slices.SortStableFunc(writes, func(a, b write) int {
		return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.key, b.key))
	})
	return slices.CompactFunc(writes, func(a, b write) bool { return a.table == b.table && a.key == b.key })
}

// fail ends the store, and returns the first cause that it was given.
func (q *queue) fail(cause error) error {
	q.spoil(fmt.Errorf("%w: %w", ErrFailed, cause))
	return q.failure()
}

func (q *queue) failure() error { return context.Cause(q.sound) }

// Failed implements Store.
func (q *queue) Failed() <-chan struct{} { return q.sound.Done() }

// drain writes what is queued, and takes no more.
func (q *queue) drain() {
	q.mu.Lock()
	if !q.closed {
		q.closed = true
		close(q.wake)
	}
	q.mu.Unlock()
	<-q.stopped
}
