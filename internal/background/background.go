// Package background runs the goroutines that outlive a request, and stops them together.
package background

import (
	"context"
	"sync"
	"time"
)

// Group is a set of goroutines that share one context.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex // orders Go and Stop, so that nothing starts once Stop waits
	running sync.WaitGroup
}

// NewGroup returns an empty group.
func NewGroup() *Group {
	ctx, cancel := context.WithCancel(context.Background())
	return &Group{ctx: ctx, cancel: cancel}
}

// Context returns the context that Stop ends.
func (g *Group) Context() context.Context { return g.ctx }

// Go runs work in a new goroutine. It does nothing once the group has stopped.
func (g *Group) Go(work func(context.Context)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() == nil {
		g.running.Go(func() { work(g.ctx) })
	}
}

// GoAndWait is Go, but waits up to patience for the work to end.
func (g *Group) GoAndWait(patience time.Duration, work func(context.Context)) {
	done := make(chan struct{})
	g.Go(func(ctx context.Context) {
		defer close(done)
		work(ctx)
	})
	select {
	case <-done:
	case <-time.After(patience):
	case <-g.ctx.Done():
	}
}

// Stop ends the group's context and waits for its goroutines.
func (g *Group) Stop() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.running.Wait()
}

// Signal wakes one goroutine. Signals that are raised before it wakes count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep returns after the given time, or as soon as ctx ends.
func Sleep(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}
