package sites

import (
	"context"
	"maps"
	"slices"

	"parley.example/parley/negotiation"
)

// deliveryGrace is how many seconds after its start a lease may still get its reservation.
const deliveryGrace = 60

// judgeLeases records which leases have got their reservations. It strands those that have lost
// them or never will, and those that have ended after an outage.
func (k *keeper) judgeLeases(ctx context.Context) error {
	st, now := k.standing(), k.site.directory.now()
	held, lost := nodeTimes{}, nodeTimes{}
	for _, r := range st.backings {
		if r.State == Lost {
			lost.add(r.Claim)
		} else if r.State == Held && r.backsLease() {
			held.add(r.Claim)
		}
	}
	delivered := map[string]leaseRecord{}
	var stranded, over []string
	for key, lease := range st.leases {
		switch {
		case lease.stranded:
		case lease.servedInFull(now):
			over = append(over, key)
		case lease.Delivered && lease.End <= now, lost.overlaps(remainder(lease.claim(), now)):
			stranded = append(stranded, key)
		case lease.Delivered:
		case held.covers(remainder(lease.claim(), now)):
			lease.Delivered = true
			delivered[key] = lease.leaseRecord
		case min(lease.Start+deliveryGrace, lease.End) <= now:
			stranded = append(stranded, key)
		}
	}
	c := k.sales()
	if err := c.save(ctx, delivered); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(over)
	for _, key := range stranded {
		c.leases[key].stranded = true
		c.strandedSignal.Raise()
	}
	return nil
}

// servedInFull reports whether a lease has ended, and nothing is to be refunded.
func (l *leaseRecord) servedInFull(now int64) bool {
	return l.Delivered && l.End <= now && l.Outage.lost(l.Span, now) == 0
}

// noteOutages records how many nodes of each running lease are unusable, by the latest survey.
func (k *keeper) noteOutages(ctx context.Context) error {
	survey, now := k.site.survey.Load(), k.site.directory.now()
	if survey == nil {
		return nil
	}
	unusable := unusableNodes(survey, now)
	changed := map[string]leaseRecord{}
	for key, lease := range k.standing().leases {
		nodes := unusable.countAmong(lease.Hosts)
		if lease.Delivered && !lease.stranded && lease.End > now && nodes != lease.Outage.Nodes {
			lease.Outage = lease.Outage.changedTo(nodes, lease.Span, now)
			changed[key] = lease.leaseRecord
		}
	}
	return k.sales().save(ctx, changed)
}

// save stores leases that are not stranded, by key. The caller has their keeper's turn.
func (c *clusterSales) save(ctx context.Context, changed map[string]leaseRecord) error {
	if len(changed) == 0 {
		return nil
	}
	change := &negotiation.Change{}
	for key, record := range changed {
		leases.Put(&change.Writes, key, &record)
	}
	if err := c.directory.owners.Apply(ctx, change); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, record := range changed {
		c.leases[key].leaseRecord = record
	}
	return nil
}

// strandedLeases returns the leases that are to be refunded.
func (c *clusterSales) strandedLeases() (all []StrandedLease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(c.leases)) {
		lease := c.leases[key]
		if !lease.stranded {
			continue
		}
		lost := lease.Outage.lost(lease.Span, c.directory.now())
		all = append(all, StrandedLease{
			Lease: lease.Lease, Key: key, Lot: lease.Lot, Site: lease.Site,
			Undelivered: !lease.Delivered,
			Downtime:    lost / int64(len(lease.Hosts)),
		})
	}
	return all
}

// revoke returns the change that takes back a stranded lease, or nil if there is none under the key.
func (c *clusterSales) revoke(key string) *negotiation.Change {
	c.mu.Lock()
	defer c.mu.Unlock()
	lease := c.leases[key]
	if lease == nil || !lease.stranded {
		return nil
	}
	change := &negotiation.Change{After: func(context.Context) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.leases, key)
		if s := c.directory.Find(lease.Site); s.Foreign() {
			s.foreign.keeper.wake.Raise()
		}
	}}
	leases.Delete(&change.Writes, key)
	return change
}
