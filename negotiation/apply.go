package negotiation

import (
	"context"
	"errors"
	"fmt"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/agenda"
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
	s.landed.raise()
	for _, r := range c.Records {
		if s.agenda.WakeBy(r.wakeAt()); r.Callback != nil {
			s.outbox.Wake()
		}
	}
	if c.After != nil {
		c.After(ctx)
	}
	return nil
}

func (s *Service) enqueue(c *Change) (store.Receipt, error) {
	if err := s.monitor(c); err != nil {
		return nil, err
	}
	now := s.now()
	for _, r := range c.Records {
		if r.Version++; r.State.Final() {
			r.Ended, r.Due = now, NotDue
		}
		records.Put(&c.Writes, r.ID, r)
	}
	if err := c.Writes.Err(); err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range c.Records {
		if err := s.admitStep(r); err != nil {
			return nil, err
		}
	}
	events := c.Events
	for _, r := range c.Records {
		was := s.index(&c.Writes, r)
		if r.State != was {
			events = append(events, r.Event(api.StateChanged, string(r.State)))
			s.announce(&c.Writes, was, r)
		}
	}
	s.logEvents(&c.Writes, events, now)
	return s.config.Store.Submit(&c.Writes), nil
}

// admitStep needs s.mu.
func (s *Service) admitStep(r *Record) error {
	was := s.live[r.ID]
	switch {
	case was.Version != r.Version-1:
		return fmt.Errorf("%s: %w", r.ID, ErrStale)
	case !was.State.CanBecome(r.State):
		return fmt.Errorf("%s cannot go from %q to %q", r.ID, was.State, r.State)
	case was.Version == 0 && r.Hold != nil:
		return s.roomForHold(r.Owner)
	}
	return nil
}

// index brings memory and the indexes up to a record, and returns the state
// that it had. It needs s.mu.
func (s *Service) index(b *store.Batch, r *Record) api.State {
	was, existed := s.live[r.ID]
	if existed {
		heads.Delete(b, agenda.Key(was.Due, r.ID))
		delete(s.live, r.ID)
		s.count(was, -1)
		delete(s.holds[was.Holder], r.ID)
	}
	// A hold is listed once it is accepted. What waits for approval was asked for as an agreement, and is listed at once.
	if (r.Hold == nil || r.Hold.Approval) && (!existed || was.Holder != "") {
		b.Put(owned, ownedKey(r.Owner, r.ID), nil)
	}
	if h := r.head(); !r.State.Final() {
		s.remember(r.ID, h)
		heads.Put(b, agenda.Key(h.Due, r.ID), &h)
	}
	return was.State
}

func (s *Service) remember(id string, h head) {
	s.count(h, 1)
	if s.live[id] = h; h.Holder != "" {
		if s.holds[h.Holder] == nil {
			s.holds[h.Holder] = map[string]bool{}
		}
		s.holds[h.Holder][id] = true
	}
}

// Update applies the change that decide makes of an agreement's record. Decide
// may return no change, and is not called for an agreement that has ended.
//
// Updates of one agreement take turns, so decide may call a site but not Update.
// It is called again if a change of several agreements, or a request to
// terminate, gets there first.
func (s *Service) Update(ctx context.Context, id string, decide func(*Record) (*Change, error)) error {
	unlock, err := s.updating.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	return s.updateOutOfTurn(ctx, id, decide)
}

func (s *Service) updateOutOfTurn(ctx context.Context, id string, decide func(*Record) (*Change, error)) error {
	for {
		r, err := ReadRecord(s.config.Store, id)
		if err != nil || r.State.Final() {
			return err
		}
		c, err := decide(r)
		if err == nil && c != nil {
			err = s.Apply(ctx, c)
		}
		if !errors.Is(err, ErrStale) {
			return err
		}
		// The change that won may not be readable yet.
		if err := errors.Join(s.config.Store.Submit(&store.Batch{})(), ctx.Err()); err != nil {
			return err
		}
	}
}
