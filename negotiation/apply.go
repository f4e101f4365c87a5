package negotiation

import (
	"context"
	"errors"
	"fmt"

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
		s.wakeBy(r.Due)
	}
	if c.After != nil {
		c.After(ctx)
	}
	return nil
}

func (s *Service) enqueue(c *Change) (store.Receipt, error) {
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
		if was := s.live[r.ID]; was.Version != r.Version-1 {
			return nil, fmt.Errorf("%s: %w", r.ID, ErrStale)
		} else if !was.State.CanBecome(r.State) {
			return nil, fmt.Errorf("%s cannot go from %q to %q", r.ID, was.State, r.State)
		}
	}
	events := c.Events
	for _, r := range c.Records {
		was, existed := s.live[r.ID]
		if existed {
			agenda.Delete(&c.Writes, agendaKey(was.Due, r.ID))
		} else {
			c.Writes.Put(owned, ownedKey(r.Owner, r.ID), nil)
		}
		if delete(s.live, r.ID); !r.State.Final() {
			h := head{r.Version, r.State, r.Due}
			s.live[r.ID] = h
			agenda.Put(&c.Writes, agendaKey(h.Due, r.ID), &h)
		}
		if r.State != was.State {
			events = append(events, r.Event(StateChanged, string(r.State)))
		}
	}
	s.logEvents(&c.Writes, events, now)
	return s.config.Store.Submit(&c.Writes), nil
}

// Update applies the change that decide makes of an agreement's record, and
// starts again if another change gets there first. Decide may return no change,
// and is not called for an agreement that has ended.
func (s *Service) Update(ctx context.Context, id string, decide func(*Record) (*Change, error)) error {
	for {
		r, err := ReadRecord(s.config.Store, id)
		if err != nil || r.State.Final() {
			return err
		}
		c, err := decide(r)
		if err != nil || c == nil {
			return err
		}
		if err := s.Apply(ctx, c); !errors.Is(err, ErrStale) {
			return err
		}
		// The change that won may not be readable yet.
		if err := errors.Join(s.config.Store.Submit(&store.Batch{})(), ctx.Err()); err != nil {
			return err
		}
	}
}
