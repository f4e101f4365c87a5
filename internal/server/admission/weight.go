package admission

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// The cost of a request is counted in tasks. Up to Light, it needs only its turn at
// the gate. Up to Medium, it needs one of its client's few places for such work. Above
// that, it needs its client's one place for large work, and one of the service's.
const (
	Light  = 100
	Medium = 5000
)

// class is how costly a request is known to be.
type class int

const (
	light class = iota
	medium
	large
)

func classOf(tasks int) class {
	switch {
	case tasks > Medium:
		return large
	case tasks > Light:
		return medium
	}
	return light
}

// Ticket holds the places of one request, whose cost comes to light step by step:
// from its bytes, then from its tasks. It is safe for concurrent use.
//
// Places are taken in one order: the client's medium, the client's large, the service's.
// No two requests can therefore each hold a place that the other waits for.
type Ticket struct {
	gate *Gate
	lane *lane
	// wait takes a place, unless the request ends or runs out of patience first.
	wait func(*semaphore.Weighted) error
	// ended returns an error once the caller has gone.
	ended func() error

	mu        sync.Mutex
	class     class
	charged   int                 // the most tasks so far
	own       *semaphore.Weighted // the client's place that it holds, if any
	shared    bool                // it holds one of the service's places
	answering bool
}

// Ticket returns one for a request that has entered. The caller must close it before it leaves.
func (g *Gate) Ticket(ctx context.Context, client Client) *Ticket {
	g.mu.Lock()
	defer g.mu.Unlock()
	return &Ticket{gate: g, lane: g.lane(client), ended: ctx.Err, wait: func(places *semaphore.Weighted) error {
		patient, cancel := context.WithTimeout(ctx, g.limits.Patience)
		defer cancel()
		if places.Acquire(patient, 1) != nil {
			return errBusy()
		}
		return nil
	}}
}

// Charge waits until the request may do work of that many tasks, or returns a Fault.
// It returns nil at once if the request has been charged as much before.
func (t *Ticket) Charge(tasks int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if tasks <= t.charged || t.answering {
		return nil
	}
	// A hang-up shows only once the body has been read, and so may come after the places were taken.
	if classOf(tasks) == large && t.ended() != nil {
		return errBusy()
	}
	if err := t.takePlaces(tasks); err != nil {
		return err
	}
	t.charged = tasks
	return nil
}

// takePlaces needs t.mu.
func (t *Ticket) takePlaces(tasks int) error {
	if err := t.takeOwn(classOf(tasks)); err != nil {
		return err
	}
	if classOf(tasks) < large || t.shared {
		return nil
	}
	if err := t.wait(t.gate.large); err != nil {
		return err
	}
	t.shared = true
	return nil
}

// Expect is Charge for a body that is still to be read. It takes only the client's own
// place, so that a slow sender keeps no other client waiting.
func (t *Ticket) Expect(tasks int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.takeOwn(classOf(tasks))
}

// takeOwn keeps a medium place while it waits for the large one, because the request
// has a medium one's memory meanwhile. It needs t.mu.
func (t *Ticket) takeOwn(wanted class) error {
	if wanted <= t.class || t.answering {
		return nil
	}
	places := t.lane.medium
	if wanted == large {
		places = t.lane.large
	}
	if err := t.wait(places); err != nil {
		return err
	}
	t.releaseOwn()
	t.own = places
	t.class = wanted
	return nil
}

func (t *Ticket) releaseOwn() {
	if t.own != nil {
		t.own.Release(1)
		t.own = nil
	}
}

// Answer says that the work is done. It frees the service's place, so that a slow
// reader keeps no other client waiting. Later charges are free.
func (t *Ticket) Answer() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answering = true
	if t.shared {
		t.gate.large.Release(1)
		t.shared = false
	}
}

// Close frees all places. It may be called again.
func (t *Ticket) Close() {
	t.Answer()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.releaseOwn()
}
