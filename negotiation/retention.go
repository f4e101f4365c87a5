package negotiation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

// Forgetter is a Provider that keeps records of an agreement past its end.
type Forgetter interface {
	// Forget adds to b the removal of the provider's records of a finished agreement, which
	// may have been rejected before it had any. If it returns nil, b lands with the removal of
	// the agreement itself. ErrNeeded keeps both until a later call. Calls take turns.
	Forget(r *Record, b *store.Batch) error
}

// ErrNeeded reports that something still depends on a finished agreement.
var ErrNeeded = errors.New("the agreement is still needed")

// Forget drops the agreements that ended before a time, with all their records and
// idempotency keys, and the events from before it. Calls must take turns.
func (s *Service) Forget(ctx context.Context, before time.Time) error {
	// Ids sort by time, so the search needs no index, which every booking would pay for.
	newest := ""
	var failures []error // one bad agreement must not keep all later ones
	err := records.Sweep(ctx, s.config.Store, store.Range{}, func(b *store.Batch, id string, r *Record) (bool, error) {
		if newest = id; r.State.Final() && r.Ended < before.Unix() {
			if own, err := s.forget(r); err == nil {
				b.Append(own)
				s.forgotten.Add(1)
			} else if !errors.Is(err, ErrNeeded) && len(failures) == 0 {
				failures = append(failures, fmt.Errorf("forget %s: %w", id, err))
			}
		}
		return r.Created < before.Unix(), nil
	})
	if err != nil {
		return err
	}
	return errors.Join(append(failures, s.forgetKeys(ctx, newest), s.forgetEvents(ctx, before))...)
}

func (s *Service) forget(r *Record) (*store.Batch, error) {
	b := &store.Batch{}
	if r.Watch.On && r.Watch.Began != 0 {
		if log, err := readLogbook(s.config.Store, r.ID); err != nil {
			return nil, err
		} else if !log.Closed { // its last review may yet find a penalty
			return nil, ErrNeeded
		}
	}
	records.Delete(b, r.ID)
	logbooks.Delete(b, r.ID)
	b.Delete(owned, ownedKey(r.Owner, r.ID))
	b.Delete(offers, r.ID)
	for revision := range r.Revision {
		b.Delete(offers, priorOffer(&Record{ID: r.ID, Revision: revision}))
	}
	err := errors.Join(violations.DeleteAll(b, s.config.Store, r.ID+"."), assessments.DeleteAll(b, s.config.Store, r.ID+"."))
	if provider, ok := s.provider(r).(Forgetter); ok && err == nil {
		err = provider.Forget(r, b)
	}
	return b, err
}

// forgetKeys drops the idempotency keys whose agreements are gone. None after newest is.
func (s *Service) forgetKeys(ctx context.Context, newest string) error {
	return successes.Sweep(ctx, s.config.Store, store.Range{}, func(b *store.Batch, key string, first *success) (bool, error) {
		if newest != "" && first.Agreement > newest || s.isLive(first.Agreement) {
			return true, nil
		}
		_, err := s.config.Store.Get(string(records), first.Agreement)
		if errors.Is(err, store.ErrNotFound) {
			successes.Delete(b, key)
			return true, nil
		}
		return true, err
	})
}

func (s *Service) forgetEvents(ctx context.Context, before time.Time) error {
	return events.Sweep(ctx, s.config.Store, store.Range{}, func(b *store.Batch, key string, e *Event) (bool, error) {
		old := e.Time.Unix() < before.Unix()
		if old {
			events.Delete(b, key)
		}
		return old, nil
	})
}

// Census is the lifecycle in numbers.
type Census struct {
	Live              map[api.State]int
	Events, Forgotten uint64
}

// Census counts without reading the store.
func (s *Service) Census() Census {
	c := Census{Live: map[api.State]int{api.Pending: 0, api.Observed: 0}, Forgotten: s.forgotten.Load()}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(c.Live, s.inState)
	c.Events = s.lastEvent
	return c
}
