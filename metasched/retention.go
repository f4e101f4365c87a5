package metasched

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// Forget implements negotiation.Forgetter. Tombstones need no owner, and stay until their windows end.
func (p *Provider) Forget(record *negotiation.Record, b *store.Batch) error {
	for entry, err := range store.All(p.config.Store, waiters, store.Range{Prefix: record.ID + "/"}) {
		if err != nil {
			return err
		}
		_, id, _ := strings.Cut(entry.Key, "/")
		if waiter, err := negotiation.ReadRecord(p.config.Store, id); err == nil && !waiter.State.Final() {
			return negotiation.ErrNeeded
		} else if err != nil && agreement.CodeOf(err) != agreement.NotFound {
			return err
		}
		b.Delete(waiters, entry.Key)
	}
	if err := p.discardRuns(record.ID); err != nil {
		return err
	}
	schedules.Delete(b, record.ID)
	return tasks.DeleteAll(b, p.config.Store, record.ID+".")
}

// discardRuns goes before the records do, since nothing else says whose the files are.
func (p *Provider) discardRuns(id string) error {
	switch s, err := schedules.Get(p.config.Store, id); {
	case errors.Is(err, store.ErrNotFound) || err == nil && s.Runs == 0:
		return nil
	case err != nil:
		return err
	case p.MayChangeSites() != nil:
		return negotiation.ErrNeeded
	}
	for _, site := range p.sites() {
		if executor, ok := site.Executor.(adapters.Discarder); ok {
			if err := executor.Discard(p.stopping, id, slices.Collect(maps.Values(site.Users))); err != nil {
				return fmt.Errorf("its files at %s: %w", site.Name, err)
			}
		}
	}
	return nil
}

// ForgetStays drops from the sites' history what ended before a time. This week's stays count towards quotas, and are kept.
func (p *Provider) ForgetStays(ctx context.Context, s store.Store, before time.Time) error {
	end := min(before.Unix(), adapters.Week(p.now()))
	for _, site := range p.sites() {
		err := history.Sweep(ctx, s, store.Range{Prefix: site.Name + "/"}, func(b *store.Batch, key string, past *stay) (bool, error) {
			if past.End < end {
				history.Delete(b, key)
			}
			return past.Start < end, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
