package sites

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/background"
)

// Backing says what a reservation at a cluster is for, if that is a sale and not an agreement's task.
type Backing struct {
	// Lot is set if it holds unsold nodes for their seller. Otherwise it holds leases for their buyer.
	Lot string `json:"lot,omitempty"`
	// Need is what those leases were bought for, as in a Lease.
	Need string `json:"need,omitempty"`
}

// backsLease reports whether the reservation is the one in which its client's leases lie.
func (r *Reservation) backsLease() bool { return r.Backing != nil && r.Backing.Lot == "" }

func (s *Site) newBacking(client string, backing Backing, claim adapters.Claim) *Reservation {
	return &Reservation{
		Key:     s.directory.NewKey(),
		Site:    s.Name,
		Client:  client,
		User:    s.UserFor(client),
		State:   Intended,
		Claim:   claim,
		Backing: &backing,
	}
}

// backings returns the site's reservations for lots and leases, in any state.
func (s *Site) backings() []*Reservation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.leased.backings), func(a, b *Reservation) int { return cmp.Compare(a.Key, b.Key) })
}

const (
	// gatherTime is how long the keeper waits for the rest of a clearing, so that it cuts a lot only once.
	gatherTime = 200 * time.Millisecond
	// keepInterval is the pause between the keeper's rounds while anything is on sale or leased.
	keepInterval = 10 * time.Second
)

// keeper makes a cluster's reservations match its lots and leases. Each round starts
// from what is stored, so one that a crash or a silent site cut short is simply done again.
//
// A lease is stranded if the site refuses its reservation, or the site's admin removes
// that. A reservation that is Lost is never asked for again.
type keeper struct {
	site   *Site
	caller *caller
	wake   background.Signal
	// turn is held while the site's backings are changed.
	turn sync.Mutex
}

func (k *keeper) sales() *clusterSales { return k.site.directory.leases.clusters }

// run does a round whenever there may be something to do, until ctx ends.
func (k *keeper) run(ctx context.Context) {
	d := k.site.directory
	for {
		var again <-chan time.Time
		if len(k.site.backings()) > 0 || len(k.standing().leases) > 0 {
			again = time.After(keepInterval)
		}
		select {
		case <-again:
		case <-k.wake:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(gatherTime):
		case <-ctx.Done():
			return
		}
		d.logPending("a lease at "+k.site.Name, k.round(ctx))
	}
}

// standing is a site's sales at one moment.
type standing struct {
	lots     []Lot
	leases   map[string]clusterLease // by key: those whose sale has been stored
	backings []*Reservation
}

func (k *keeper) standing() standing {
	c := k.sales()
	c.mu.Lock()
	defer c.mu.Unlock()
	st := standing{leases: map[string]clusterLease{}, backings: k.site.backings()}
	for _, id := range slices.Sorted(maps.Keys(c.lots)) {
		if lot := c.lots[id]; lot.Site == k.site.Name {
			st.lots = append(st.lots, lot.Lot)
		}
	}
	for key, lease := range c.leases {
		if lease.Site == k.site.Name && lease.durable {
			st.leases[key] = *lease
		}
	}
	return st
}

// round brings the reservations up to the sales, and then the leases up to the reservations.
func (k *keeper) round(ctx context.Context) error {
	k.turn.Lock()
	defer k.turn.Unlock()
	s := k.site
	var err error
	if s.Problem() == nil && s.directory.Guard.MayChange() == nil {
		err = k.rearrange(ctx)
	}
	s.locked(s.leased.rebuild)
	return errors.Join(err, k.judgeLeases(ctx), k.noteOutages(ctx))
}

// sort divides the backings that are Held or Lost into those that stay and those that go.
// One that is Intended belongs to a lot that is being set aside, and stays.
func (st standing) sort(now int64) (kept, unwanted []*Reservation) {
	open := map[string]bool{}
	onSale := nodeTimes{}
	for _, lot := range st.lots {
		open[lot.ID] = true
		onSale.add(lot.claim())
	}
	leased := nodeTimes{}
	for _, lease := range st.leases {
		leased.add(lease.claim())
	}
	for _, r := range st.backings {
		var stays bool
		switch {
		case r.State.tombstone():
			continue
		case r.State == Intended:
			stays = true
		case r.State == Lost: // it is the record of what must not be sold or reserved again
			stays = leased.overlaps(r.Claim) || onSale.overlaps(r.Claim)
		case r.backsLease():
			stays = r.End > now && leased.overlaps(r.Claim)
		default:
			stays = r.End > now && open[r.Backing.Lot] && !leased.overlaps(r.Claim)
		}
		if stays {
			kept = append(kept, r)
		} else {
			unwanted = append(unwanted, r)
		}
	}
	return kept, unwanted
}

// missing returns the reservations that the sales need besides the kept ones. The buyers' come first.
// Leases of one buyer that follow each other on a node get one reservation, so that a job can span them.
func (k *keeper) missing(st standing, kept []*Reservation) (missing []*Reservation) {
	s, now := k.site, k.site.directory.now()
	cores := map[string]int64{} // by node
	fromNow := func(c adapters.Claim) adapters.Claim {
		for _, host := range c.Hosts {
			cores[host] = c.Cores / int64(len(c.Hosts))
		}
		c.Start = max(c.Start, now)
		return c
	}
	reserve := func(client string, backing Backing, wanted nodeTimes) {
		for _, r := range kept {
			wanted.remove(r.Claim)
		}
		for _, claim := range wanted.claims() {
			for _, host := range claim.Hosts {
				claim.Cores += cores[host]
			}
			missing = append(missing, s.newBacking(client, backing, claim))
		}
	}

	type purchase struct{ buyer, need string }
	var purchases []purchase
	bought := map[purchase]nodeTimes{}
	for _, key := range slices.Sorted(maps.Keys(st.leases)) {
		lease := st.leases[key]
		if lease.Delivered || lease.stranded {
			continue
		}
		p := purchase{lease.Buyer, lease.Need}
		if bought[p] == nil {
			bought[p] = nodeTimes{}
			purchases = append(purchases, p)
		}
		bought[p].add(fromNow(lease.claim()))
	}
	for _, p := range purchases {
		reserve(p.buyer, Backing{Need: p.need}, bought[p])
	}
	for _, lot := range st.lots {
		unsold := nodeTimes{}
		unsold.add(fromNow(lot.claim()))
		for _, lease := range st.leases {
			unsold.remove(lease.claim())
		}
		reserve(lot.Seller, Backing{Lot: lot.ID}, unsold)
	}
	return missing
}

// mend is Owners.Mend for a reservation that backs a sale.
func (k *keeper) mend(ctx context.Context, mend func(isHold bool) (*Finding, error)) error {
	k.turn.Lock()
	defer k.turn.Unlock()
	d := k.site.directory
	finding, err := mend(false)
	if finding == nil || err != nil {
		return err
	}
	if err := d.owners.Apply(ctx, finding.Change); err != nil {
		return err
	}
	k.site.locked(k.site.leased.rebuild)
	k.wake.Raise()
	d.work.Go(d.leases.loseUnleased)
	return nil
}
