// Package agenda runs durable timers. A timer is an entry in a table, under a
// Key; its owner writes and removes it in its own batches. Timers that are not
// due cost nothing.
package agenda

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/internal/store"
)

const (
	// maxRunning bounds the timers that are handled at once. Their writes share syncs.
	maxRunning = 256
	// maxSleep bounds how long a step of the clock goes unnoticed, in seconds.
	maxSleep = 60
	// retryPause is the wait before a handler that failed is called again.
	retryPause = 5 * time.Second
	dueDigits  = 19
)

// Key returns the key of a timer that falls due at a time in Unix seconds.
func Key(due int64, id string) string { return fmt.Sprintf("%0*d%s", dueDigits, due, id) }

// Split undoes Key.
func Split(key string) (due int64, id string) {
	due, _ = strconv.ParseInt(key[:dueDigits], 10, 64)
	return due, key[dueDigits:]
}

// Agenda calls a handler for each timer of a table that is due.
type Agenda struct {
	store store.Reader
	table string
	now   func() time.Time
	log   *slog.Logger

	alarm atomic.Int64 // when the table is next looked at
	wake  chan struct{}
}

// New returns the agenda of a table.
func New(r store.Reader, table string, now func() time.Time, log *slog.Logger) *Agenda {
	return &Agenda{store: r, table: table, now: now, log: log, wake: make(chan struct{}, 1)}
}

// WakeBy tells the agenda of a timer that has become durable.
func (a *Agenda) WakeBy(due int64) {
	if due < a.alarm.Load() {
		select {
		case a.wake <- struct{}{}:
		default:
		}
	}
}

// Run handles timers until ctx ends. Handle must remove or move the timer, and is
// called again if it fails. It never runs twice at once for one id.
func (a *Agenda) Run(ctx context.Context, handle func(ctx context.Context, key string) error) {
	var group sync.WaitGroup
	defer group.Wait()
	running := map[string]bool{}
	finished := make(chan string, maxRunning)
	for ctx.Err() == nil {
		a.alarm.Store(math.MaxInt64) // a timer that lands during the scan must wake us
		now := a.now().Unix()
		keys, next := a.due(now, len(running)+maxRunning/8)
		for _, key := range keys {
			if _, id := Split(key); !running[id] && len(running) < maxRunning {
				running[id] = true
				group.Go(func() {
					a.attempt(ctx, key, handle)
					finished <- id
				})
			}
		}
		if len(running) == maxRunning {
			next = now + maxSleep
		}
		a.alarm.Store(next)
		select {
		case id := <-finished:
			delete(running, id)
			for len(finished) > 0 {
				delete(running, <-finished)
			}
		case <-time.After(time.Unix(next, 0).Sub(a.now())):
		case <-a.wake:
		case <-ctx.Done():
		}
	}
}

// due returns up to limit keys that are due, and when to look again.
func (a *Agenda) due(now int64, limit int) (keys []string, next int64) {
	entries, err := a.store.Scan(a.table, store.Range{Limit: limit + 1})
	if err != nil {
		a.log.Error("cannot read timers", "table", a.table, "error", err)
	}
	for i, e := range entries {
		if due, _ := Split(e.Key); due > now || i == limit {
			return keys, min(due, now+maxSleep)
		}
		keys = append(keys, e.Key)
	}
	return keys, now + maxSleep
}

func (a *Agenda) attempt(ctx context.Context, key string, handle func(context.Context, string) error) {
	if err := handle(ctx, key); err != nil && ctx.Err() == nil {
		_, id := Split(key)
		a.log.Error("a timer failed", "table", a.table, "id", id, "error", err)
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
	}
}
