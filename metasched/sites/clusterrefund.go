package sites

import (
	"context"
	"maps"
	"slices"

	"parley.example/parley/negotiation"
)

// deliveryGrace is how many seconds after its start a lease may still get its reservation.
const deliveryGrace = 60

// judgeLeases records which leases have got their reservations, and strands those that have lost them or never will.
func (k *keeper) judgeLeases(ctx context.Context) error {
	c, d := k.sales(), k.site.directory
	st, now := k.standing(), d.now()
	held, lost := nodeTimes{}, nodeTimes{}
	for _, r := range st.backings {
		if r.State == Lost {
			lost.add(r.Claim)
		} else if r.State == Held && r.backsLease() {
			held.add(r.Claim)
		}
	}
	change := &negotiation.Change{}
	var delivered, stranded, over []string
	for key, lease := range st.leases {
		switch {
		case lease.stranded:
		case lease.Delivered && lease.End <= now:
			over = append(over, key)
		case lost.overlaps(remainder(lease.claim(), now)):
			stranded = append(stranded, key)
		case lease.Delivered:
		case held.covers(remainder(lease.claim(), now)):
			lease.Delivered = true
			leases.Put(&change.Writes, key, &lease.leaseRecord)
			delivered = append(delivered, key)
		case min(lease.Start+deliveryGrace, lease.End) <= now:
			stranded = append(stranded, key)
		}
	}
	if len(delivered) > 0 {
		if err := d.owners.Apply(ctx, change); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(over)
	for _, key := range delivered {
		c.leases[key].Delivered = true
	}
	for _, key := range stranded {
		c.leases[key].stranded = true
		c.strandedSignal.Raise()
	}
	return nil
}

// strandedLeases returns the leases that are to be refunded.
func (c *clusterSales) strandedLeases() (all []StrandedLease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(c.leases)) {
		if lease := c.leases[key]; lease.stranded {
			all = append(all, StrandedLease{Lease: lease.Lease, Key: key, Lot: lease.Lot, Site: lease.Site, Undelivered: !lease.Delivered})
		}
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
