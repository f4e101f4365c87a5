package market

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/negotiation"
)

// Need is the capacity that a client lacks. Any one of its shapes would do, at a time
// between From and To, which are Unix seconds.
type Need struct {
	ID, Client string
	Budget     api.Money
	From, To   int64
	Elastic    bool // the need is for tasks of one core each
	Shapes     []Shape
	// Fits reports whether a shape would do at that time, and what else the budget must then pay.
	Fits func(s Shape, from, to int64) (rest api.Money, ok bool)
}

// remembering returns the need with a Fits that plans each shape and time only once.
func (n Need) remembering() *Need {
	type question struct {
		shape    Shape
		from, to int64
	}
	type answer struct {
		rest api.Money
		ok   bool
	}
	fits := n.Fits
	answers := map[question]answer{}
	n.Fits = func(s Shape, from, to int64) (api.Money, bool) {
		q := question{s, from, to}
		a, known := answers[q]
		if !known {
			a.rest, a.ok = fits(s, from, to)
			answers[q] = a
		}
		return a.rest, a.ok
	}
	return &n
}

// at returns the need with only its shapes at the chosen sites.
func (n *Need) at(chosen func(site string) bool) *Need {
	part := *n
	part.Shapes = slices.DeleteFunc(slices.Clone(n.Shapes), func(s Shape) bool { return !chosen(s.Site) })
	return &part
}

// Shape is so many cores of a site for so long.
type Shape struct {
	Site           string
	Cores, Seconds int64
}

// Buyer is the buying agent. It is safe for concurrent use.
type Buyer struct {
	*services
	exchange *Exchange
	finder   Finder
	remote   *remoteBidder

	// needs has a lock for each need's id. It is held across calls to the lifecycle and the exchange.
	needs keyed.Locks
}

// Buy begins or follows the bidding for a need, and buys once for each ID. It
// reports whether it has won and for how much, or gives a Fault if it has lost.
func (b *Buyer) Buy(ctx context.Context, n Need) (won bool, spent api.Money, err error) {
	unlock, err := b.needs.Lock(ctx, n.ID)
	if err != nil {
		return false, 0, err
	}
	defer unlock()
	record, last, err := readAgentOrder(b.store, buyKey(n.ID))
	if err != nil {
		return false, 0, err
	}
	last, err = b.withdrawIfOutbid(ctx, record, last)
	switch {
	case err != nil:
		return false, 0, err
	case last != nil && last.Open:
		return false, 0, nil
	case last != nil && last.refunds() > 0 && last.refunds() == last.Total():
		return false, 0, agreement.SiteRefused.Fault("the site could not serve the lease that was bought, and %s has been refunded", last.Total())
	case last != nil && len(last.Deals) > 0:
		err := b.awaitDelivery(ctx, last)
		return err == nil, last.Total() - last.refunds(), err
	case record.Abandoned:
		return false, 0, agreement.DoesNotFit.Fault("the bid was withdrawn")
	case last != nil && last.remote():
		if err := b.remote.excludeIfHopeless(record, last); err != nil {
			return false, 0, err
		}
	}
	return false, 0, b.bid(ctx, record, n.remembering())
}

// withdrawIfOutbid withdraws an open bid here that has lost a clearing and can be
// raised. It returns the order as it then is.
func (b *Buyer) withdrawIfOutbid(ctx context.Context, record *agentOrder, o *Order) (*Order, error) {
	if o == nil || !o.Open || o.remote() || record.RaiseAt == 0 {
		return o, nil
	}
	m, err := b.exchange.fullStatus(o.Market)
	if err != nil || m.Clearings < record.RaiseAt {
		return o, err
	}
	return b.withdraw(ctx, o)
}

// awaitDelivery returns once the leases of a bid that has traded are delivered.
func (b *Buyer) awaitDelivery(ctx context.Context, o *Order) error {
	if !o.remote() {
		return b.exchange.awaitSettlement(o.Market)
	}
	// An update that changes nothing still waits for the bid's step to end.
	return b.lifecycle.Update(ctx, o.ID, func(*negotiation.Record) (*negotiation.Change, error) { return nil, nil })
}

// Funds returns what a client can spend.
func (b *Buyer) Funds(client string) api.Money {
	balance, _ := b.spendingLimits(client)
	return balance
}

// spendingLimits returns a client's balance, and the most that one bid may put in escrow.
func (b *Buyer) spendingLimits(client string) (balance, perBid api.Money) {
	a, err := b.ledger.Account(negotiation.Client{Name: client}, client)
	if err != nil {
		return 0, 0
	}
	return a.Balance, *cmp.Or(a.Limits.Transfer, &a.Balance)
}

// Abandon withdraws any bid for a need, which is then never bid for again.
func (b *Buyer) Abandon(ctx context.Context, id string) error {
	unlock, err := b.needs.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	record, last, err := readAgentOrder(b.store, buyKey(id))
	if err != nil {
		return err
	}
	if last != nil && last.Open {
		if _, err := b.withdraw(ctx, last); err != nil {
			return err
		}
	}
	record.Abandoned = true
	return b.save(ctx, record)
}

func (b *Buyer) save(ctx context.Context, record *agentOrder) error {
	var c negotiation.Change
	agentOrders.Put(&c.Writes, record.key, record)
	return b.lifecycle.Apply(ctx, &c)
}

// withdraw takes a bid back, and returns the order as it then is, since it may have
// traded first. A bid at a peer stays open until the peer has answered.
func (b *Buyer) withdraw(ctx context.Context, o *Order) (*Order, error) {
	if o.remote() {
		return o, b.remote.withdraw(ctx, o.ID)
	}
	_, err := b.agreements.Terminate(ctx, negotiation.Client{Name: o.Trader}, o.ID)
	if err != nil && agreement.CodeOf(err) != agreement.WrongState {
		return nil, err
	}
	return orders.Get(b.store, o.ID)
}

// bid posts a bid where the need is expected to cost least. If no asks cover the
// need within its budget, it posts none yet, and the caller asks again later.
func (b *Buyer) bid(ctx context.Context, record *agentOrder, n *Need) error {
	local, err := b.localProspects(ctx, n)
	if err != nil {
		return err
	}
	remote, unread := b.remote.prospects(ctx, n, record.Excluded)
	all := slices.Concat(local, remote)
	lost := func(why string) error {
		causes := slices.Concat([]string{why}, slices.Sorted(maps.Values(record.Excluded)), unread)
		return agreement.DoesNotFit.Fault("%s%s", strings.Join(causes, "; "), b.referral(ctx, n))
	}
	if record.Until == 0 {
		record.Until = lastChance(all)
		if record.Until == 0 {
			return lost("no " + n.mechanisms() + " market is trading a time that would do")
		}
		if err := b.save(ctx, record); err != nil {
			return err
		}
	}
	over := len(all)+len(unread) == 0 || b.now() >= record.Until
	if over && record.Order != "" {
		return lost("the bid was not matched")
	}
	if over {
		return lost("trading ended with no ask that covered the need within the budget and the balance")
	}
	// Only here is it known that the asks cover the need, so the peers come second.
	for _, candidates := range [][]*prospect{local, remote} {
		ranked, err := b.rank(candidates, record)
		if err != nil {
			return err
		}
		if len(ranked) > 0 {
			return b.postFirst(ctx, record, ranked)
		}
	}
	return nil
}

// mechanisms names the kinds of market in which a need can be bought.
func (n *Need) mechanisms() string {
	if n.Elastic {
		return "k-double or combinatorial"
	}
	return "combinatorial"
}

// lastChance returns when trading ends in the last market that has a time that would do, or zero.
func lastChance(all []*prospect) (until int64) {
	for _, p := range all {
		if closes := p.market.Closes.Unix(); closes > until && p.possible() {
			until = closes
		}
	}
	return until
}

// rank prices prospects, and returns those that are worth a bid, cheapest first.
func (b *Buyer) rank(all []*prospect, record *agentOrder) (ranked []*prospect, err error) {
	for _, p := range all {
		if err := b.price(p, record.Bids[p.market.Name]); err != nil {
			return nil, err
		}
		if len(p.leaves) > 0 {
			ranked = append(ranked, p)
		}
	}
	slices.SortStableFunc(ranked, func(p, q *prospect) int {
		return cmp.Or(cmp.Compare(p.expected, q.expected), p.market.Period.Compare(q.market.Period))
	})
	return ranked, nil
}

// postFirst bids for the first prospect whose bid is not refused.
func (b *Buyer) postFirst(ctx context.Context, record *agentOrder, ranked []*prospect) error {
	var refusals []string
	for _, p := range ranked {
		err := b.postBid(ctx, *record, p)
		if agreement.CodeOf(err) == "" {
			return err
		}
		refusals = append(refusals, fmt.Sprintf("market %s: %v", p.market.Name, err))
	}
	return agreement.DoesNotFit.Fault("%s", strings.Join(refusals, "; "))
}

func (b *Buyer) postBid(ctx context.Context, record agentOrder, p *prospect) error {
	bids := map[string]int{}
	maps.Copy(bids, record.Bids)
	bids[p.market.Name]++
	record.Bids = bids
	record.RaiseAt = 0
	// A round gives only quotes, so a bid in a market with rounds loses nothing and is not raised.
	canRaise := !p.capped && p.market.Clearing.Rounds == 0
	if p.remote != nil {
		if canRaise {
			record.RaiseAt = p.market.Clearings + 1
		}
		return b.remote.postBid(ctx, record, p)
	}
	// The market may have cleared while the prospects were being priced.
	m, err := b.exchange.fullStatus(p.market.Name)
	if err != nil {
		return err
	}
	if canRaise {
		record.RaiseAt = m.Clearings + 1
	}
	return b.exchange.postForAgent(ctx, record, p.need.Client, m.Name, p.ticket(), p.need.ID)
}
