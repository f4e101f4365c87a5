package sites

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/slottable"
)

const leases store.Table[leaseRecord] = "leases" // by leaseKey

// Lease is a part of a lot that only its buyer can book.
type Lease struct {
	Buyer string `json:"buyer"`
	// Need, if set, is what the lease was bought for. Nothing else books it while that need is wanted.
	Need string `json:"need,omitempty"`
	slottable.Span
	Amounts api.Amounts `json:"amounts"`
}

type leaseRecord struct {
	Lease
	Lot  string `json:"lot"`
	Site string `json:"site"`
	// Remote is set if another Parley has sold the lease, and keeps its lot.
	Remote bool `json:"abroad,omitzero"`
	// Hosts is set if it is at a cluster, and Delivered once the cluster has reserved them for the buyer.
	Hosts     []string `json:"hosts,omitempty"`
	Delivered bool     `json:"delivered,omitzero"`
	// Outage is the time that those nodes have been unusable, which is refunded when the lease ends.
	Outage outage `json:"outage,omitzero"`
}

func leaseKey(lot string, n int) string { return fmt.Sprintf("%s.%06d", lot, n) }

// serialOf undoes leaseKey.
func serialOf(key, lot string) (int, error) { return strconv.Atoi(strings.TrimPrefix(key, lot+".")) }

// Leases keeps the lots that are for sale, and hands leases to their buyers. It is safe for concurrent use.
type Leases struct {
	directory *Directory
	// clusters has the lots and the leases at clusters. The fields below have all others.
	clusters *clusterSales

	// losing is held by loseUnleased, across its calls to the owners.
	losing sync.Mutex

	// mu is taken before a site's lock, never after.
	mu   sync.Mutex
	lots map[string]*openLot // by id
	// earmarked has, by need, the leases that their buyers cannot book yet.
	earmarked map[string][]*leaseRecord
	// stranded has, by key, the leases that their sites could not all serve at start-up.
	stranded map[string]*leaseRecord
}

func newLeases(d *Directory) *Leases {
	return &Leases{
		directory: d,
		clusters:  newClusterSales(d),
		lots:      map[string]*openLot{},
		earmarked: map[string][]*leaseRecord{},
		stranded:  map[string]*leaseRecord{},
	}
}

func coresOnly(cores int64) api.Amounts { return api.Amounts{api.Cores: cores} }

// leaseClaim returns what some amounts take of a pool.
func leaseClaim(pool *adapters.Pool, span slottable.Span, amounts api.Amounts) adapters.Claim {
	c := adapters.Claim{Span: span, Cores: amounts[api.Cores]}
	c.Memory = c.Cores * (pool.MemoryPerNode / pool.CoresPerNode)
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		if name != api.Cores && name != api.Memory {
			c.Resources = append(c.Resources, agreement.Resource{Name: name, Amount: amounts[name]})
		}
	}
	return c
}

func (s *Site) leaseClaim(span slottable.Span, amounts api.Amounts) adapters.Claim {
	return leaseClaim(s.kind.leasePool(), span, amounts)
}

// emptyView returns a view of a pool in which nothing is free yet. Of the site's policy it
// has only the longest reservation, since the site's own view counts the leased cores.
func emptyView(pool *adapters.Pool, policy adapters.Policy) adapters.View {
	view := adapters.NewView(&adapters.Survey{Pool: pool}, adapters.Policy{MaxDuration: policy.MaxDuration}, nil, nil, 0)
	all := leaseClaim(pool, forever, view.Free(adapters.Instant(adapters.Idle)))
	all.Memory = pool.Nodes * pool.MemoryPerNode
	view.Occupy(all)
	return view
}

// deliver lets the buyers book their leases, or earmarks those whose need is still wanted.
func (l *Leases) deliver(bought ...*leaseRecord) {
	for _, lease := range bought {
		l.mu.Lock()
		l.earmarked[lease.Need] = append(l.earmarked[lease.Need], lease)
		l.mu.Unlock()
		// This is asked only now, so that an agreement that ends meanwhile leaves nothing earmarked.
		if lease.Need == "" || !l.directory.config.Wanted(lease.Need) {
			l.Redeem(lease.Need)
		}
	}
}

// Awaited reports whether a cluster has yet to reserve some of what was bought for a need.
func (l *Leases) Awaited(need string) bool { return l.clusters.awaited(need) }

// Redeem lets a client book what was bought for a need.
func (l *Leases) Redeem(need string) {
	for _, s := range l.directory.All() {
		if need != "" && s.Foreign() {
			s.locked(func() { s.leased.redeem(need) })
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lease := range l.earmarked[need] {
		s := l.directory.Find(lease.Site)
		s.locked(func() { s.leased.viewOf(lease.Buyer).Release(s.leaseClaim(lease.Span, lease.Amounts)) })
	}
	delete(l.earmarked, need)
}

// recover rebuilds the lots and the leases, and adds to b the removal of the leases that are over.
// Nothing else runs yet, so it takes no locks of its own.
func (l *Leases) recover(b *store.Batch) error {
	d := l.directory
	err := lots.Each(d.config.Store, store.Range{}, func(_ string, lot *Lot) error {
		if len(lot.Hosts) > 0 {
			l.clusters.recoverLot(lot)
		} else if s := d.Find(lot.Site); s != nil && !s.Foreign() {
			l.open(s, *lot)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return leases.Each(d.config.Store, store.Range{}, func(key string, lease *leaseRecord) error {
		if len(lease.Hosts) > 0 {
			return l.clusters.recoverLease(key, lease, b)
		}
		if lease.End <= d.now() && l.lots[lease.Lot] == nil {
			leases.Delete(b, key)
			return nil
		}
		l.stranded[key] = lease // until findStranded has looked at it
		return l.recoverLease(key, lease)
	})
}

func (l *Leases) recoverLease(key string, lease *leaseRecord) error {
	s := l.siteOf(lease)
	if s == nil {
		return nil
	}
	l.deliver(lease)
	if lease.Remote {
		return nil
	}
	claim, lot := s.leaseClaim(lease.Span, lease.Amounts), l.lots[lease.Lot]
	if lot == nil {
		s.book.view.Occupy(claim)
		return nil
	}
	n, err := serialOf(key, lease.Lot)
	lot.unsold.Occupy(claim)
	lot.sold = append(lot.sold, lease)
	lot.serial = n + 1
	return err
}

// siteOf returns the site of a lease, or nil if the configuration no longer has a site that could serve it.
func (l *Leases) siteOf(lease *leaseRecord) *Site {
	s := l.directory.Find(lease.Site)
	if s == nil || s.Foreign() != lease.Remote || s.kind.leasePool() == nil {
		return nil
	}
	return s
}
