package metasched

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// pools has each foreign site at which something was leased, so that start-up can rebuild its leases without calling it.
const pools store.Table[adapters.Pool] = "lease-pools" // by site

// maxLeasable is more cores than an honest site has, and few enough to count with.
const maxLeasable = 1 << 30

// leasePool returns the shape of the site's leases, or nil if it can have none.
func (s *site) leasePool() *adapters.Pool {
	if s.foreign() {
		return s.leasable.Load()
	}
	return s.pool
}

// sellsTo reports whether the buying agent may lease at the site for a client.
func (s *site) sellsTo(client string) bool {
	return s.leasePool() != nil && (!s.foreign() || s.Buys && s.admits(client))
}

const notOpened = "takes bookings only within leases, since the peer has not opened it to this token's client"

// leasesOnly needs Provider.mu.
func (s *site) leasesOnly() bool { return s.survey != nil && s.survey.LeasesOnly }

func (s *site) notePool(pool *adapters.Pool) {
	if pool != nil && pool.Nodes > 0 && pool.CoresPerNode > 0 && pool.Nodes <= maxLeasable/pool.CoresPerNode {
		s.leasable.Store(pool)
	}
}

func (s *site) loadPool(r store.Reader) error {
	pool, err := pools.Get(r, s.Name)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err == nil {
		s.notePool(pool)
	}
	return err
}

// awaitsLessor reports whether a client has leased time ahead at a site that does not answer.
func (p *Provider) awaitsLessor(client string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.leased[client], func(s *site) bool {
		return s.host.problem != nil && s.view.NextChange(p.now()) < forever.End
	})
}

// LeaseAbroad records the cores that a bid has won at a site of another Parley.
// Their buyers can book them once the change is durable.
func (p *Provider) LeaseAbroad(bid, name string, won []Lease) (*negotiation.Change, error) {
	s := p.site(name)
	if s == nil || !s.foreign() || s.leasePool() == nil {
		return nil, fmt.Errorf("the site %s has not said what it has", name)
	}
	pool, change := s.leasePool(), &negotiation.Change{}
	pools.Put(&change.Writes, name, pool)
	entries := make([]*leaseEntry, len(won))
	for i, l := range won {
		l.Amounts = api.Amounts{api.Cores: min(l.Amounts[api.Cores], pool.Nodes*pool.CoresPerNode)}
		entries[i] = &leaseEntry{Lease: l, Lot: bid, Site: name, Abroad: true}
		leases.Put(&change.Writes, taskKey(bid, i), entries[i])
	}
	change.After = func(context.Context) {
		for _, l := range entries {
			p.deliver(l)
		}
	}
	return change, nil
}
