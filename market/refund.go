package market

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

// Refunded is the event of a bid that has had one of its leases refunded.
const Refunded api.EventType = "agreement.refunded"

// StrandedLease is a lease that has been paid for, and that its site may be unable to serve in full.
type StrandedLease struct {
	Block
	Key   string // identifies the lease to Capacity.Revoke
	Lot   string // as given to Capacity.Lease or, at a peer, the id of the bid
	Site  string
	Buyer string
	// SiteOwner is the site's present owner. It is empty if the site has gone.
	SiteOwner string
	// Undelivered is set if the buyer could never use it, and so is repaid in full.
	Undelivered bool
	// Downtime is how many seconds its nodes have been unusable so far, on average. Those are repaid too.
	Downtime int64
}

// keepRefunding refunds the leases that are stranded, now and later, until ctx ends.
func (x *Exchange) keepRefunding(ctx context.Context) {
	for ctx.Err() == nil {
		var again <-chan time.Time
		if err := x.refundStranded(ctx); err != nil && ctx.Err() == nil {
			x.log.Error("cannot refund a lease that its site no longer serves, and will try again", "error", err)
			again = time.After(time.Minute)
		}
		select {
		case <-again:
		case <-x.capacity.NewlyStranded():
		case <-ctx.Done():
		}
	}
}

// refundStranded takes back each lease that its site cannot serve, and refunds it.
func (x *Exchange) refundStranded(ctx context.Context) error {
	stranded := x.capacity.Stranded()
	if len(stranded) == 0 {
		return nil
	}
	bids, err := x.tradedBids()
	if err != nil {
		return err
	}
	var failures []error // one bad lease must not keep the others from being refunded
	for _, lease := range stranded {
		if err := x.refund(ctx, lease, bids[lease.Buyer]); err != nil {
			failures = append(failures, fmt.Errorf("lease %s: %w", lease.Key, err))
		}
	}
	return errors.Join(failures...)
}

// tradedBids returns the bids that have deals, by trader.
func (x *Exchange) tradedBids() (map[string][]*Order, error) {
	bids := map[string][]*Order{}
	err := orders.Each(x.store, store.Range{}, func(_ string, o *Order) error {
		if o.Side == auction.Bid && len(o.Deals) > 0 {
			bids[o.Trader] = append(bids[o.Trader], o)
		}
		return nil
	})
	return bids, err
}

// refund revokes a lease and repays its buyer, in one change. It notes the refund in the bid that bought the lease.
func (x *Exchange) refund(ctx context.Context, lease StrandedLease, bids []*Order) error {
	bid, deal := lease.findDeal(bids)
	if bid == nil {
		return errors.New("no bid has a deal for it")
	}
	payer, err := x.payeeOf(bid, lease)
	if err != nil {
		return err
	}
	owed := debt{lease: lease, bid: bid, deal: deal, payer: payer}
	err = x.lifecycle.Update(ctx, bid.ID, func(r *negotiation.Record) (*negotiation.Change, error) {
		return x.repay(ctx, owed, r)
	})
	if err != nil {
		return err
	}
	// Update passes over an agreement that has ended, as a bid's does with its last lease.
	r, err := negotiation.ReadRecord(x.store, bid.ID)
	if err != nil || !r.State.Final() {
		return err
	}
	change, err := x.repay(ctx, owed, r)
	if change == nil {
		return err
	}
	return x.lifecycle.Apply(ctx, change)
}

// debt is a stranded lease, with the deal that bought it and the client who was paid.
type debt struct {
	lease StrandedLease
	bid   *Order
	deal  int // an index of bid.Deals
	payer string
}

// repay returns the change that revokes a lease and repays its buyer. It is nil if the lease
// is revoked already, or if revoking others has made room for it.
func (x *Exchange) repay(ctx context.Context, owed debt, r *negotiation.Record) (*negotiation.Change, error) {
	lease, bid, name := owed.lease, owed.bid, leaseName(owed.deal)
	change := x.capacity.Revoke(lease.Key)
	if change == nil {
		return nil, nil
	}
	amount := bid.Deals[owed.deal].priceFrom(x.now(), lease.Downtime)
	if lease.Undelivered {
		amount = bid.Deals[owed.deal].Price
	}
	memo := fmt.Sprintf("refund of %s of agreement %s", name, bid.ID)
	if err := mergeInto(change)(x.ledger.Charge(owed.payer, bid.Trader, amount, memo)); err != nil {
		undo(ctx, change)
		return nil, err
	}
	refunded := *bid
	refunded.Deals = slices.Clone(bid.Deals)
	refunded.Deals[owed.deal].Refund = &amount
	orders.Put(&change.Writes, bid.ID, &refunded)
	change.Merge(&negotiation.Change{After: func(context.Context) { *bid = refunded }})

	detail := fmt.Sprintf("the site %s can no longer serve %s", lease.Site, name)
	if lease.End.Unix() <= x.now() {
		detail = fmt.Sprintf("the site %s did not serve all of %s", lease.Site, name)
	}
	change.Events = append(change.Events, r.Event(Refunded, fmt.Sprintf("%s, so %s refunds %v", detail, owed.payer, amount)))
	if !r.State.Final() {
		r.Problem = fmt.Sprintf("%v has been refunded for leased time that was not served", refunded.refunds())
		change.Records = append(change.Records, r)
	}
	return change, nil
}

// findDeal returns the bid that bought the lease, and the index of its deal. A lease does not
// record its bid, so of several equal deals the buyer is refunded the dearest.
func (lease StrandedLease) findDeal(bids []*Order) (found *Order, index int) {
	for _, bid := range bids {
		for i, d := range bid.Deals {
			same := d.Site == lease.Site && d.Start.Equal(lease.Start) && d.End.Equal(lease.End)
			// At a peer only the cores of a deal are leased, and no more than the site has.
			same = same && (bid.ID == lease.Lot || maps.Equal(d.Amounts, lease.Amounts))
			if same && d.Refund == nil && (found == nil || d.Price > found.Deals[index].Price) {
				found = bid
				index = i
			}
		}
	}
	return found, index
}

// payeeOf returns the client who was paid for a lease.
func (x *Exchange) payeeOf(bid *Order, lease StrandedLease) (string, error) {
	if bid.remote() {
		remote, err := remoteBids.Get(x.store, bid.ID)
		if err != nil {
			return "", err
		}
		return remote.Payee, nil
	}
	ask, err := orders.Get(x.store, askOf(lease.Lot))
	// An ask may be forgotten once its leases have ended, and by an older Parley before that.
	if errors.Is(err, store.ErrNotFound) && lease.SiteOwner != "" {
		return lease.SiteOwner, nil
	}
	if err != nil {
		return "", err
	}
	return ask.Trader, nil
}

// priceFrom returns the part of a deal's price that is for the time from now on, and for
// some seconds of downtime before now. It is rounded up.
func (d Deal) priceFrom(now, downtime int64) api.Money {
	length := d.End.Unix() - d.Start.Unix()
	passed := min(now-d.Start.Unix(), length)
	served := max(0, passed-downtime)
	used := new(big.Int).Mul(big.NewInt(int64(d.Price)), big.NewInt(served))
	return d.Price - api.Money(used.Quo(used, big.NewInt(length)).Int64())
}

// refunds returns how much of a bid's Total has been repaid.
func (o *Order) refunds() (total api.Money) {
	for _, d := range o.Deals {
		if d.Refund != nil {
			total += *d.Refund
		}
	}
	return total
}
