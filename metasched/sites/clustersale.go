package sites

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/background"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// A cluster is sold in whole nodes, which real reservations back:
//
//  1. A lot is reserved for its seller before its ask is taken (clusterlot.go).
//  2. A sale only says which of the lot's nodes the buyer gets, so that a clearing waits for no site (this file).
//  3. The site's keeper makes the reservations match the sales (backing.go, handover.go).
//  4. The buyer's tasks are booked inside the buyer's reservation (leasedroom.go).
//  5. What the cluster does not serve is refunded (clusterrefund.go, outage.go).

// clusterSales is the lots and the leases at sites that name their nodes. It is safe for concurrent use.
type clusterSales struct {
	directory *Directory
	// strandedSignal is raised when a lease has been stranded.
	strandedSignal background.Signal

	// mu is taken before a site's lock, never after. It guards the lots and the leases too.
	mu     sync.Mutex
	lots   map[string]*clusterLot   // by id
	leases map[string]*clusterLease // by key
}

// clusterLease is a lease that has not ended, or that is yet to be refunded.
type clusterLease struct {
	leaseRecord
	durable  bool // its sale has been stored
	stranded bool // it awaits a refund: the site has refused or dropped its reservation, or it has ended after an outage
}

func (l *leaseRecord) claim() adapters.Claim {
	return adapters.Claim{Span: l.Span, Hosts: l.Hosts, Cores: l.Amounts[api.Cores]}
}

func newClusterSales(d *Directory) *clusterSales {
	return &clusterSales{
		directory:      d,
		strandedSignal: background.NewSignal(),
		lots:           map[string]*clusterLot{},
		leases:         map[string]*clusterLease{},
	}
}

// sell gives each lease some of a lot's nodes.
func (c *clusterSales) sell(lotID string, sold []Lease) (*negotiation.Change, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lot := c.lots[lotID]
	if lot == nil {
		return nil, fmt.Errorf("there is no open lot %s", lotID)
	}
	s := c.directory.Find(lot.Site)
	down := downNodes(s.survey.Load())
	change := &negotiation.Change{}
	var keys []string
	for _, lease := range sold {
		hosts, err := c.chooseHosts(s, lot, lease, down)
		if err != nil {
			c.forget(keys)
			return nil, fmt.Errorf("the lot %s cannot serve %s: %w", lotID, lease.Buyer, err)
		}
		key := leaseKey(lotID, lot.serial)
		lot.serial++
		record := leaseRecord{Lease: lease, Lot: lotID, Site: lot.Site, Hosts: hosts}
		c.leases[key] = &clusterLease{leaseRecord: record}
		leases.Put(&change.Writes, key, &record)
		keys = append(keys, key)
	}
	change.After = func(context.Context) { c.confirm(s, keys) }
	change.Undo = func(context.Context) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.forget(keys)
	}
	return change, nil
}

// forget needs c.mu.
func (c *clusterSales) forget(keys []string) {
	for _, key := range keys {
		delete(c.leases, key)
	}
}

// chooseHosts returns nodes of a lot that nobody has leased during a lease. It prefers those that
// the buyer has just before or after, since the two leases then share a reservation. Those that
// are down come last. It needs c.mu.
func (c *clusterSales) chooseHosts(s *Site, lot *clusterLot, lease Lease, down nodeSet) ([]string, error) {
	cores := lease.Amounts[api.Cores]
	size := lot.Amounts[api.Cores] / int64(len(lot.Hosts))
	if cores == 0 || cores%size != 0 || lease.Start < lot.Start || lease.End > lot.End || lease.Length() <= 0 {
		return nil, fmt.Errorf("it has no %d cores in whole nodes from %d to %d", cores, lease.Start, lease.End)
	}
	if err := s.checkBuyer(lease.Buyer, adapters.Claim{Span: lease.Span, Cores: cores}); err != nil {
		return nil, err
	}
	taken := nodeTimes{}
	adjoining := map[string]bool{}
	for _, other := range c.leases {
		if other.Site != lot.Site {
			continue
		}
		taken.add(other.claim())
		if other.Buyer == lease.Buyer && (other.End == lease.Start || other.Start == lease.End) {
			for _, host := range other.Hosts {
				adjoining[host] = true
			}
		}
	}
	for _, r := range s.backings() {
		if r.State == Lost {
			taken.add(r.Claim)
		}
	}
	var preferred, others, last []string
	for _, host := range lot.Hosts {
		switch {
		case taken.has(host, lease.Span):
		case down[host]:
			last = append(last, host)
		case adjoining[host]:
			preferred = append(preferred, host)
		default:
			others = append(others, host)
		}
	}
	free := slices.Concat(preferred, others, last)
	if int64(len(free)) < cores/size {
		return nil, fmt.Errorf("only %d of its nodes are free throughout", len(free))
	}
	return free[:cores/size], nil
}

// checkBuyer returns why the site would not reserve a claim for a client who has bought it, or nil.
func (s *Site) checkBuyer(client string, claim adapters.Claim) error {
	if !s.kind.knows(client) {
		return errors.New("the site has no user for that client")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.limits.rules.Affords(s.limits.usedBy(client), claim) {
		return errors.New("the site allows " + s.limits.rules.WeeklyRule())
	}
	return nil
}

// confirm hands leases whose sale has been stored to the site's keeper.
func (c *clusterSales) confirm(s *Site, keys []string) {
	var needs []string
	c.mu.Lock()
	for _, key := range keys {
		lease := c.leases[key]
		lease.durable = true
		if lease.Need != "" {
			s.locked(func() { s.leased.earmarked[lease.Need] = true })
			needs = append(needs, lease.Need)
		}
	}
	c.mu.Unlock()
	for _, need := range needs {
		// This is asked only now, so that an agreement that ends meanwhile leaves nothing earmarked.
		if !c.directory.config.Wanted(need) {
			s.locked(func() { s.leased.redeem(need) })
		}
	}
	s.foreign.keeper.wake.Raise()
}

// awaited reports whether a lease that was bought for a need has got neither its reservation nor a refund yet.
func (c *clusterSales) awaited(need string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, lease := range c.leases {
		if lease.Need == need && !lease.Delivered {
			return true
		}
	}
	return false
}

// recoverLease takes in a stored lease, or adds its removal to b if it is over.
func (c *clusterSales) recoverLease(key string, record *leaseRecord, b *store.Batch) error {
	lot := c.lots[record.Lot]
	if record.servedInFull(c.directory.now()) && lot == nil {
		leases.Delete(b, key)
		return nil
	}
	s := c.directory.Find(record.Site)
	c.leases[key] = &clusterLease{leaseRecord: *record, stranded: !s.Foreign()}
	if s.Foreign() {
		c.confirm(s, []string{key})
	}
	if lot == nil {
		return nil
	}
	n, err := serialOf(key, record.Lot)
	lot.serial = n + 1
	return err
}

// Serves reports whether a client could use a lease at a site. At a cluster that takes a user there.
func (l *Leases) Serves(site, client string) bool {
	s := l.directory.Find(site)
	return !s.Foreign() || s.kind.knows(client)
}
