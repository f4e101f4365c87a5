package negotiation

import (
	"context"
	"errors"
	"fmt"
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
	var failure error // the first one; one bad agreement must not keep all later ones
	err := records.Sweep(ctx, s.config.Store, store.Range{}, func(b *store.Batch, id string, r *Record) (bool, error) {
		newest = id
		further := r.Created < before.Unix()
		if !r.State.Final() || r.Ended >= before.Unix() {
			return further, nil
		}
		removal, err := s.removalOf(r)
		switch {
		case err == nil:
			b.Append(removal)
			s.forgotten.Add(1)
		case failure == nil && !errors.Is(err, ErrNeeded):
			failure = fmt.Errorf("forget %s: %w", id, err)
		}
		return further, nil
	})
	if err != nil {
		return err
	}
	return errors.Join(failure, s.forgetKeys(ctx, newest), s.events.Forget(ctx, before))
}

// removalOf returns the writes that remove a finished agreement and all its records.
func (s *Service) removalOf(r *Record) (*store.Batch, error) {
	b := &store.Batch{}
	if err := s.monitor.forget(r, b); err != nil {
		return nil, err
	}
	records.Delete(b, r.ID)
	b.Delete(owned, ownedKey(r.Owner, r.ID))
	b.Delete(offers, r.ID)
	for revision := range r.Revision {
		b.Delete(offers, priorOffer(&Record{ID: r.ID, Revision: revision}))
	}
	if provider, ok := s.provider(r).(Forgetter); ok {
		return b, provider.Forget(r, b)
	}
	return b, nil
}

// Census is the lifecycle in numbers.
type Census struct {
	Live              map[api.State]int
	Events, Forgotten uint64
}

// Census counts without reading the store.
func (s *Service) Census() Census {
	return Census{Live: s.live.countByState(), Events: s.events.Last(), Forgotten: s.forgotten.Load()}
}
