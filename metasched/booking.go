package metasched

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/negotiation"
)

const (
	// maxHolds is how often one request is tried at the foreign sites before their refusal is final.
	maxHolds = 3
	// optimisticPlans is how often a large request is planned while others go on booking.
	// After that it takes the turn of its sites, so that contention never causes a refusal.
	optimisticPlans = 3
	// maxPlans is more than any request needs: once it has the turn, only a survey can make its plan stale.
	maxPlans = 20
)

// booker is the booking sequence, for every kind of request. It is safe for concurrent use.
type booker struct {
	sites     *sites.Directory
	ledger    Ledger
	bandwidth func(from, to string) float64
	now       func() time.Time
	// turns has a *sync.Mutex for each site, by name. Whoever claims room at a site has its turn.
	turns sync.Map
}

// booking is a proposal that all its sites hold. It must be committed or aborted.
type booking struct {
	*placement.Proposal
	transaction *sites.Transaction
	deposit     *negotiation.Change // nil if the escrow has enough already
}

// book places a request, and has its money and its sites held. After an error all is as it was.
func (b *booker) book(ctx context.Context, r *placement.Request) (*booking, error) {
	var firstRefusal error // if a site is ruled out and nothing else fits, this is the cause to give
	for holds := 0; ; {
		// 1. Place the request, and claim its room.
		booked, err := b.claim(ctx, r)
		if policy, ok := errors.AsType[*sites.PolicyError](err); ok {
			err = agreement.CodeOf(policy.Fault).In("site "+policy.Site, "it %v", policy.Fault)
			if r.Exclude(policy.Site, policy.Fault) {
				firstRefusal = cmp.Or(firstRefusal, err)
				continue
			}
		}
		if err != nil {
			return nil, cmp.Or(firstRefusal, err)
		}

		// 2. Set its money aside. A client who cannot pay may still fit at the sites that are free.
		if unpaid := b.takeDeposit(r, booked); unpaid != nil {
			if err := booked.abort(ctx); err != nil {
				return nil, err
			}
			if !excludePriced(r, booked) {
				return nil, unpaid
			}
			firstRefusal = cmp.Or(firstRefusal, unpaid)
			continue
		}

		// 3. Have the foreign sites hold it.
		refusals, err := booked.transaction.Hold(ctx)
		if err != nil {
			return nil, err
		}
		if len(refusals) == 0 {
			return booked, nil
		}
		if err := booked.abort(ctx); err != nil {
			return nil, err
		}
		holds++
		if holds == maxHolds || r.Kind == placement.PullForward {
			return nil, agreement.SiteRefused.In("site "+refusals[0].Site, "it refused the reservation, and nothing has changed: %v", refusals[0].Err)
		}
		b.learn(ctx, r, refusals)
	}
}

func (b *booker) takeDeposit(r *placement.Request, booked *booking) (err error) {
	if booked.Deposit > 0 {
		booked.deposit, err = b.ledger.Escrow(r.ID, r.Client, booked.Deposit)
	}
	return err
}

// excludePriced rules out the sites that have a price, and reports whether that is new.
func excludePriced(r *placement.Request, booked *booking) bool {
	isNew := false
	for _, site := range booked.Sites {
		if site.Rates.Priced() {
			isNew = r.Exclude(site.Name, agreement.NeverFits.Fault("has a price")) || isNew
		}
	}
	return isNew
}

// learn keeps the next plan from asking for what was just refused.
func (b *booker) learn(ctx context.Context, r *placement.Request, refusals []sites.Refusal) {
	closed := b.sites.Learn(ctx, refusals, r.Kind == placement.New)
	for _, refusal := range refusals {
		if fault := closed[refusal.Site]; fault != nil {
			r.Exclude(refusal.Site, fault)
			continue
		}
		if r.Refused == nil {
			r.Refused = map[string][]adapters.Claim{}
		}
		r.Refused[refusal.Site] = append(r.Refused[refusal.Site], refusal.Claim)
	}
}

// abort gives up a booking that will not be committed. An error is the store's.
func (booked *booking) abort(ctx context.Context) error {
	if booked.deposit != nil && booked.deposit.Undo != nil {
		booked.deposit.Undo(ctx)
	}
	return booked.transaction.Abort(ctx)
}

// claim places a request, and takes the room for it in the sites' views.
func (b *booker) claim(ctx context.Context, r *placement.Request) (booked *booking, err error) {
	uses := r.Uses()
	err = b.withFreshViews(ctx, r, uses, func() error {
		var stale *placement.Proposal
		for plans := range maxPlans {
			var placer *placement.Placer
			placer, booked, err = b.tryClaim(r, uses, stale, r.Quick() || plans >= optimisticPlans)
			if !errors.Is(err, sites.ErrStale) {
				r.Reading = placer.Reading
				return placer.Explain(err)
			}
			stale = booked.Proposal
		}
		return fmt.Errorf("after %d plans: %w", maxPlans, err)
	})
	return booked, err
}

// tryClaim plans once, and claims the result. If exclusive is set, nobody else claims
// at the request's sites while it plans.
func (b *booker) tryClaim(r *placement.Request, uses func(*sites.Site) bool, stale *placement.Proposal, exclusive bool) (*placement.Placer, *booking, error) {
	if exclusive {
		defer b.takeTurns(uses)()
	}
	placer := b.placer(r, uses)
	proposal, err := placer.Propose(stale)
	if err != nil {
		return placer, nil, err
	}
	if !exclusive {
		defer b.takeTurns(func(s *sites.Site) bool { return proposal.Changes.Touches(s.Name) })()
	}
	transaction, err := b.sites.Claim(r.Client, proposal.Changes, placer.Sites)
	return placer, &booking{Proposal: proposal, transaction: transaction}, err
}

// takeTurns waits for the turn of the chosen sites, in the directory's order, and returns the function that ends it.
func (b *booker) takeTurns(chosen func(*sites.Site) bool) (end func()) {
	var held []*sync.Mutex
	for _, site := range b.sites.All() {
		if !chosen(site) {
			continue
		}
		entry, found := b.turns.Load(site.Name)
		if !found {
			entry, _ = b.turns.LoadOrStore(site.Name, &sync.Mutex{})
		}
		turn, _ := entry.(*sync.Mutex)
		turn.Lock()
		held = append(held, turn)
	}
	return func() {
		for _, turn := range held {
			turn.Unlock()
		}
	}
}

// placer returns a placer on new snapshots.
func (b *booker) placer(r *placement.Request, uses func(*sites.Site) bool) *placement.Placer {
	query := sites.Query{Client: r.Client, Hold: r.HeldUntil > 0, Uses: uses, QueuedBefore: r.QueuedBefore}
	world := placement.World{Now: b.now().Unix(), Bandwidth: b.bandwidth, NewKey: b.sites.NewKey}
	world.Sites = b.sites.Snapshots(query)
	return placement.NewPlacer(*r, world)
}

// withFreshViews calls try once the foreign sites that a request may use have been surveyed,
// or have kept it waiting long enough. Only a request that cannot do without a slow site
// waits for that site to the end.
func (b *booker) withFreshViews(ctx context.Context, r *placement.Request, uses func(*sites.Site) bool, try func() error) error {
	if r.ReadyOnly {
		return try() // it takes nothing from a foreign site
	}
	unfinished := b.sites.Freshen(ctx, func(s *sites.Site) bool { return uses(s) && s.Admits(r.Client) })
	if r.Kind == placement.PullForward {
		for _, name := range unfinished.Sites() {
			r.Exclude(name, agreement.Unavailable.Fault("has not answered yet"))
		}
	}
	err := try()
	if len(unfinished) > 0 && agreement.CodeOf(err) == agreement.Unavailable {
		unfinished.Await(ctx)
		err = try()
	}
	return err
}

// quote says how a request would be met, and holds nothing.
func (b *booker) quote(ctx context.Context, r *placement.Request) (status api.Status, err error) {
	uses := r.Uses()
	err = b.withFreshViews(ctx, r, uses, func() error {
		placer := b.placer(r, uses)
		status, err = placer.Quote()
		r.Reading = placer.Reading
		return placer.Explain(err)
	})
	return status, err
}

// counters returns offers near to a request that does not fit. They may use any site.
func (b *booker) counters(ctx context.Context, r *placement.Request) ([]negotiation.Counter, error) {
	_, refusal := b.quote(ctx, r)
	if refusal == nil {
		return nil, nil
	}
	named := r.Uses()
	uses := func(s *sites.Site) bool { return !s.Team || named(s) }
	b.sites.Freshen(ctx, func(s *sites.Site) bool { return uses(s) && s.Admits(r.Client) })
	return b.placer(r, uses).Counters(refusal)
}
