package bargain

import (
	"context"
	"time"

	"parley.example/parley/internal/store"
)

// Forget drops the negotiations whose time ran out before a moment, with their offers.
func (s *Service) Forget(ctx context.Context, before time.Time) error {
	return negotiations.Sweep(ctx, s.config.Store, store.Range{}, func(b *store.Batch, id string, r *record) (bool, error) {
		if r.Expires.Before(before) {
			negotiations.Delete(b, id)
			for n := range r.Count {
				offers.Delete(b, offerKey(id, n))
			}
		}
		// Ids sort by time, so all after one that was opened since are too young.
		return r.Expires.Before(before.Add(maxLife)), nil
	})
}
