package sites

import (
	"context"
	"errors"
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// pools has the pool of each foreign site at which something was leased, so that
// start-up can rebuild its leases without calling it.
const pools store.Table[adapters.Pool] = "lease-pools" // by site

// maxLeasable is more cores than an honest site has, and few enough to count with.
const maxLeasable = 1 << 30

const onlyLeases = "takes bookings only within leases, since the peer has not opened it to this token's client"

// leasesOnly reports whether the site is another Parley's, and lets us book only what we have leased.
func (s *Site) leasesOnly() bool {
	survey := s.survey.Load()
	return survey != nil && survey.LeasesOnly
}

func (f *foreign) notePool(pool *adapters.Pool) {
	if pool != nil && pool.Nodes > 0 && pool.CoresPerNode > 0 && pool.Nodes <= maxLeasable/pool.CoresPerNode {
		f.pool.Store(pool)
	}
}

func (f *foreign) loadPool() error {
	pool, err := pools.Get(f.site.directory.config.Store, f.site.Name)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	f.notePool(pool)
	return nil
}

// RecordRemote records the cores that a bid has won at a site of another Parley.
// Their buyers can book them once the change is durable.
//
// The peer sees all our clients as one account. We therefore record which of our clients owns each lease there.
func (l *Leases) RecordRemote(bid, site string, won []Lease) (*negotiation.Change, error) {
	s := l.directory.Find(site)
	if s == nil || !s.Foreign() || s.kind.leasePool() == nil {
		return nil, fmt.Errorf("the site %s has not said what it has", site)
	}
	pool := s.kind.leasePool()
	records := make([]*leaseRecord, len(won))
	change := &negotiation.Change{After: func(context.Context) { l.deliver(records...) }}
	pools.Put(&change.Writes, site, pool)
	for i, lease := range won {
		lease.Amounts = coresOnly(min(lease.Amounts[api.Cores], pool.Nodes*pool.CoresPerNode))
		records[i] = &leaseRecord{Lease: lease, Lot: bid, Site: site, Remote: true}
		leases.Put(&change.Writes, leaseKey(bid, i), records[i])
	}
	return change, nil
}

// AwaitsSite reports whether a client has leased time ahead at a site that does not answer.
func (l *Leases) AwaitsSite(client string) bool {
	awaits := false
	for _, s := range l.directory.All() {
		s.locked(func() {
			view := s.leased.views[client]
			if view != nil && s.problem() != nil && view.NextChange(l.directory.now()) < forever.End {
				awaits = true
			}
		})
	}
	return awaits
}
