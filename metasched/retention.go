package metasched

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// Forget implements negotiation.Forgetter. Tombstones need no owner, and stay until their time has passed.
func (p *Provider) Forget(record *negotiation.Record, b *store.Batch) error {
	for id, err := range waitersOf(p.config.Store, record.ID) {
		if err != nil {
			return err
		}
		waiter, err := negotiation.ReadRecord(p.config.Store, id)
		if err != nil && agreement.CodeOf(err) != agreement.NotFound {
			return err
		}
		if err == nil && !waiter.State.Final() {
			return negotiation.ErrNeeded
		}
		b.Delete(waiters, record.ID+"/"+id)
	}
	// The files go before the records do, since nothing else says whose they are.
	if err := p.discardFiles(record.ID); err != nil {
		return err
	}
	if err := files.Forget(b, p.config.Store, record.ID); err != nil {
		return err
	}
	return timetable.Delete(b, p.config.Store, record.ID)
}

// discardFiles removes what an agreement's runs have left at the sites.
func (p *Provider) discardFiles(id string) error {
	schedule, err := timetable.ReadSchedule(p.config.Store, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	case schedule.Runs == 0:
		return nil
	case p.sites.Guard.MayChange() != nil:
		return negotiation.ErrNeeded
	}
	for _, site := range p.sites.All() {
		executor, ok := site.Executor.(adapters.Discarder)
		if !ok {
			continue
		}
		if err := executor.Discard(p.work.Context(), id, slices.Collect(maps.Values(site.Users))); err != nil {
			return fmt.Errorf("its files at %s: %w", site.Name, err)
		}
	}
	return nil
}
