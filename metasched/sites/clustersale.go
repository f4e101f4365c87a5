package sites

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/background"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// A cluster is sold in whole nodes, which real reservations back. A lot is reserved for
// its seller before its ask is taken. A sale only says which of the lot's nodes the buyer
// gets, so that a clearing waits for no site. The site's keeper (backing.go) then makes the
// reservations match. The buyer's tasks are booked inside the buyer's (sublet.go).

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

// clusterLot is a lot that has not been withdrawn.
type clusterLot struct {
	Lot
	serial int // for the key of its next lease
}

// clusterLease is a lease that has not ended, or that is yet to be refunded.
type clusterLease struct {
	leaseRecord
	durable  bool // its sale has been stored
	stranded bool // the site has refused or dropped its reservation
}

func (l *leaseRecord) claim() adapters.Claim {
	return adapters.Claim{Span: l.Span, Hosts: l.Hosts, Cores: l.Amounts[api.Cores]}
}

func (l *Lot) claim() adapters.Claim {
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

// sell gives each lease some of a lot's nodes.
func (c *clusterSales) sell(lotID string, sold []Lease) (*negotiation.Change, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lot := c.lots[lotID]
	if lot == nil {
		return nil, fmt.Errorf("there is no open lot %s", lotID)
	}
	s := c.directory.Find(lot.Site)
	change := &negotiation.Change{}
	var keys []string
	for _, lease := range sold {
		hosts, err := c.chooseHosts(s, lot, lease)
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
// the buyer has just before or after, since the two leases then share a reservation. It needs c.mu.
func (c *clusterSales) chooseHosts(s *Site, lot *clusterLot, lease Lease) ([]string, error) {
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
	var preferred, others []string
	for _, host := range lot.Hosts {
		switch {
		case taken.has(host, lease.Span):
		case adjoining[host]:
			preferred = append(preferred, host)
		default:
			others = append(others, host)
		}
	}
	free := slices.Concat(preferred, others)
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
	if !s.rules.Affords(s.tally.usedBy(client, s.rules), claim) {
		return errors.New("the site allows " + s.rules.WeeklyRule())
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
			s.locked(func() { s.foreign.earmarked[lease.Need] = true })
			needs = append(needs, lease.Need)
		}
	}
	c.mu.Unlock()
	for _, need := range needs {
		// This is asked only now, so that an agreement that ends meanwhile leaves nothing earmarked.
		if !c.directory.config.Wanted(need) {
			s.redeem(need)
		}
	}
	s.foreign.keeper.wake.Raise()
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

// recoverLot takes in a stored lot. Like recoverLease, it runs before anything else does.
func (c *clusterSales) recoverLot(lot *Lot) {
	if c.directory.Find(lot.Site).Foreign() {
		c.lots[lot.ID] = &clusterLot{Lot: *lot}
	}
}

// recoverLease takes in a stored lease, or adds its removal to b if it is over.
func (c *clusterSales) recoverLease(key string, record *leaseRecord, b *store.Batch) error {
	lot := c.lots[record.Lot]
	if record.Delivered && record.End <= c.directory.now() && lot == nil {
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
