// Package keyed has a lock for every string.
package keyed

import (
	"context"
	"sync"
)

// Locks is a set of locks, which cost nothing while they are free. The zero
// value is ready to use.
type Locks struct {
	mu   sync.Mutex
	held map[string]chan struct{} // closed on unlock
}

// Lock waits for the key's lock, unless ctx ends first.
func (l *Locks) Lock(ctx context.Context, key string) (unlock func(), err error) {
	for {
		l.mu.Lock()
		freed, busy := l.held[key]
		if !busy {
			freed = make(chan struct{})
			if l.held == nil {
				l.held = map[string]chan struct{}{}
			}
			l.held[key] = freed
			l.mu.Unlock()
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.held, key)
				close(freed)
			}, nil
		}
		l.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
