package negotiation

import (
	"context"
	"errors"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

// ErrStale reports that an agreement changed after it was read.
var ErrStale = errors.New("the agreement has changed")

// Apply makes a change durable, and then runs its After. It raises the Version
// of each of the change's records.
func (s *Service) Apply(ctx context.Context, c *Change) error {
	receipt, err := s.enqueue(c)
	if err != nil {
		if c.Undo != nil {
			c.Undo(ctx)
		}
		return err
	}
	if err := receipt(); err != nil {
		return err
	}
	for _, r := range c.Records {
		s.timers.WakeBy(r.wakeAt())
		if r.Callback != nil {
			s.outbox.Wake()
		}
	}
	if c.After != nil {
		c.After(ctx)
	}
	return nil
}

// enqueue completes a change, checks it and queues its batch.
func (s *Service) enqueue(c *Change) (store.Receipt, error) {
	if err := s.monitor.amend(c); err != nil {
		return nil, err
	}
	now := s.now()
	for _, r := range c.Records {
		r.Version++
		if r.State.Final() {
			r.Ended = now
			r.Due = NotDue
		}
		records.Put(&c.Writes, r.ID, r)
	}
	if err := c.Writes.Err(); err != nil {
		return nil, err
	}
	return s.live.commit(c, func(transitions []transition) store.Receipt {
		events := c.Events
		for _, t := range transitions {
			events = append(events, t.record.Event(api.StateChanged, string(t.record.State)))
			s.queueCallback(&c.Writes, t)
		}
		return s.events.Submit(&c.Writes, events, time.Unix(now, 0).UTC())
	})
}

// Update applies the change that decide makes of an agreement's record. Decide
// may return no change, and is not called for an agreement that has ended.
//
// Updates of one agreement take turns, so decide may call a site but not Update.
// It is called again if a change of several agreements, or a request to
// terminate, gets there first.
func (s *Service) Update(ctx context.Context, id string, decide func(*Record) (*Change, error)) error {
	unlock, err := s.turns.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	return s.updateOutOfTurn(ctx, id, decide)
}

// updateOutOfTurn is Update without waiting for the agreement's turn.
func (s *Service) updateOutOfTurn(ctx context.Context, id string, decide func(*Record) (*Change, error)) error {
	for {
		r, err := ReadRecord(s.config.Store, id)
		if err != nil || r.State.Final() {
			return err
		}
		err = s.applyDecision(ctx, r, decide)
		if !errors.Is(err, ErrStale) {
			return err
		}
		// The change that won may not be readable yet, so wait for it to land.
		if err := errors.Join(s.config.Store.Submit(&store.Batch{})(), ctx.Err()); err != nil {
			return err
		}
	}
}

func (s *Service) applyDecision(ctx context.Context, r *Record, decide func(*Record) (*Change, error)) error {
	c, err := decide(r)
	if err != nil || c == nil {
		return err
	}
	return s.Apply(ctx, c)
}
