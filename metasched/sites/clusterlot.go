package sites

import (
	"context"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// clusterLot is a lot that has not been withdrawn.
type clusterLot struct {
	Lot
	serial int // for the key of its next lease
}

func (l *Lot) claim() adapters.Claim {
	return adapters.Claim{Span: l.Span, Hosts: l.Hosts, Cores: l.Amounts[api.Cores]}
}

// maxLotTries is how often a lot's nodes are chosen before a refusal is final.
const maxLotTries = 3

// setAside reserves a lot's nodes for its seller. Unit is the cores that are sold as one.
func (c *clusterSales) setAside(ctx context.Context, s *Site, lot Lot, unit int64) (*negotiation.Change, error) {
	d := c.directory
	s.Freshen(ctx)
	var refusal error
	for range maxLotTries {
		snapshot, _ := s.snapshot(Query{Client: lot.Seller}, true)
		d.countSiblings(s, snapshot)
		claim, err := snapshot.pickLot(lot, unit, d.now())
		if err != nil {
			return nil, agreement.CodeOf(err).In("site "+s.Name, "it %v", err)
		}
		r := s.newBacking(lot.Seller, Backing{Lot: lot.ID}, claim)
		transaction, err := d.Claim(lot.Seller, Changes{Made: []*Reservation{r}}, nil)
		if err != nil {
			refusal = err
			continue
		}
		refusals, err := transaction.Hold(ctx)
		if err != nil {
			return nil, err
		}
		if len(refusals) == 0 {
			lot.Hosts = claim.Hosts
			return c.open(lot, transaction), nil
		}
		if err := transaction.Abort(ctx); err != nil {
			return nil, err
		}
		refusal = refusals[0].Err
		if fault := d.Learn(ctx, refusals, false)[s.Name]; fault != nil {
			return nil, agreement.CodeOf(fault).In("site "+s.Name, "it %v", fault)
		}
	}
	return nil, agreement.SiteRefused.In("site "+s.Name, "it did not reserve the nodes: %v", refusal)
}

// open returns the change that commits a lot together with its reservation. The lot is
// known before the reservation is Held, so that the keeper never takes that for a leftover.
func (c *clusterSales) open(lot Lot, reserved *Transaction) *negotiation.Change {
	change := &negotiation.Change{After: func(context.Context) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lots[lot.ID] = &clusterLot{Lot: lot}
	}}
	lots.Put(&change.Writes, lot.ID, &lot)
	change.Merge(reserved.Commit())
	return change
}

// pickLot chooses free nodes of one size for a lot. The error is a Fault, worded to follow the site's name.
func (s *Snapshot) pickLot(lot Lot, unit, now int64) (adapters.Claim, error) {
	if s.Closed != nil {
		return adapters.Claim{}, s.Closed
	}
	if len(s.Hosts) == 0 || s.Survey.Gap > 0 {
		return adapters.Claim{}, agreement.Invalid.Fault("cannot be sold: that takes a scheduler that reserves named nodes back to back")
	}
	for name := range lot.Amounts {
		if name != api.Cores {
			return adapters.Claim{}, agreement.NeverFits.Fault("sells whole nodes, and no %s", name)
		}
	}
	sizes := nodeSizes(s.Hosts)
	var refusal error = agreement.NeverFits.Fault("sells whole nodes, so a unit must be a multiple of %d cores, not %d", sizes[0], unit)
	for _, size := range sizes {
		if unit%size != 0 {
			continue
		}
		ofSize := *s
		ofSize.View = s.View.Fork()
		ofSize.TakeOut(func(n adapters.Node) bool { return n.Cores != size })
		demand := &adapters.Demand{Nodes: lot.Amounts[api.Cores] / size, CoresPerNode: size, Exclusive: true}
		refusal = ofSize.View.Admit(demand, lot.Length())
		if refusal != nil {
			continue
		}
		// Unlike Pick, Earliest heeds the site's notice.
		if ofSize.View.Earliest(demand, lot.Start, lot.Length()) == lot.Start {
			claim, _ := ofSize.View.Pick(demand, lot.Span)
			return claim, nil
		}
		refusal = agreement.DoesNotFit.Fault("has no %d nodes of %d cores that are free from %s to %s%s",
			demand.Nodes, size, api.FormatTime(lot.Start), api.FormatTime(lot.End), orForbids(s.Rules.Rules(now)))
	}
	return adapters.Claim{}, refusal
}

func orForbids(rules []string) string {
	if len(rules) == 0 {
		return ""
	}
	return ", and allows " + strings.Join(rules, ", and ")
}

// nodeSizes returns the numbers of cores that the nodes have, smallest first.
func nodeSizes(nodes []adapters.Node) []int64 {
	sizes := map[int64]bool{}
	for _, n := range nodes {
		sizes[max(1, n.Cores)] = true
	}
	return slices.Sorted(maps.Keys(sizes))
}

func (c *clusterSales) hasLot(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lots[id] != nil
}

// close has the keeper give back what has not been leased of a lot.
func (c *clusterSales) close(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if lot := c.lots[id]; lot != nil {
		delete(c.lots, id)
		c.directory.Find(lot.Site).foreign.keeper.wake.Raise()
	}
}

// recoverLot takes in a stored lot. Like recoverLease, it runs before anything else does.
func (c *clusterSales) recoverLot(lot *Lot) {
	if c.directory.Find(lot.Site).Foreign() {
		c.lots[lot.ID] = &clusterLot{Lot: *lot}
	}
}

// NodeSize returns the cores of the nodes in which a site is sold, or zero if it is sold by the core.
func (l *Leases) NodeSize(site string) int64 {
	s := l.directory.Find(site)
	if !s.Foreign() {
		return 0
	}
	return s.smallestNode().Cores
}

// Idle returns what could be sold of a site within a span, for all or the first part of it.
//
// A lot has the same nodes throughout, so at a cluster a node counts only from
// the time at which it is free to the span's end. Only the smallest nodes count.
func (l *Leases) Idle(ctx context.Context, site string, within slottable.Span, step int64) ([]api.Slot, error) {
	s := l.directory.Find(site)
	if !s.Foreign() {
		return l.directory.Slots(ctx, site, within)
	}
	s.Freshen(ctx)
	snapshot, _ := s.snapshot(Query{Client: s.Owner}, true)
	if snapshot.Closed != nil {
		return nil, agreement.CodeOf(snapshot.Closed).In("site "+site, "it %v", snapshot.Closed)
	}
	size := s.smallestNode().Cores
	snapshot.TakeOut(func(n adapters.Node) bool { return n.Cores != size })
	var slots []api.Slot
	for start := within.Start; start < within.End; start += step {
		nodes := snapshot.View.Free(slottable.Span{Start: start, End: within.End})[api.Nodes]
		slots = append(slots, api.Slot{Start: api.Time(start), End: api.Time(start + step), Free: coresOnly(nodes * size)})
	}
	return slots, nil
}
