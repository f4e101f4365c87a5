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
	"parley.example/parley/negotiation"
)

// Need is what a client lacks: any one of some shapes, anywhere from From to To, in Unix seconds.
type Need struct {
	ID, Client string
	Budget     api.Money
	From, To   int64
	Elastic    bool // it is for tasks of one core each
	Shapes     []Shape
	// Fits reports whether a shape would do at that time, and what else the budget must then pay.
	Fits func(s Shape, from, to int64) (rest api.Money, ok bool)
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

// Buy begins or follows the bidding for a need, and buys once for each ID. It
// reports whether it has won and for how much, or gives a Fault if it has lost.
func (s *Server) Buy(ctx context.Context, n Need) (won bool, spent api.Money, err error) {
	key := buyKey(n.ID)
	unlock, err := s.errands.Lock(ctx, key)
	if err != nil {
		return false, 0, err
	}
	defer unlock()
	e, o, err := s.errand(key)
	if err == nil && o != nil && o.Open && !o.abroad() && e.RaiseAt > 0 && s.marketOf(o).current().Clearings >= e.RaiseAt {
		o, err = s.withdraw(ctx, o)
	}
	switch {
	case err != nil || o != nil && o.Open:
		return false, 0, err
	case o != nil && len(o.Deals) > 0:
		err = s.awaitDelivery(ctx, o)
		return err == nil, o.Total(), err
	case e.Abandoned:
		return false, 0, agreement.DoesNotFit.Fault("the bid was withdrawn")
	}
	e.key = key
	e.need = n.ID
	if o != nil && o.abroad() {
		if err := s.learnFrom(e, o); err != nil {
			return false, 0, err
		}
	}
	return false, 0, s.bid(ctx, e, &n)
}

// awaitDelivery returns once the settlement of a bid that has traded is over, and its leases are delivered.
func (s *Server) awaitDelivery(ctx context.Context, o *Order) error {
	if o.abroad() {
		return s.lifecycle.Update(ctx, o.ID, func(*negotiation.Record) (*negotiation.Change, error) { return nil, nil })
	}
	m := s.marketOf(o)
	m.turn.Lock()
	defer m.turn.Unlock()
	return nil
}

func (s *Server) marketOf(o *Order) *market {
	m, _ := s.market(o.Market) // none is ever removed
	return m
}

// Funds returns what a client can spend.
func (s *Server) Funds(client string) api.Money {
	balance, _ := s.means(client)
	return balance
}

// means returns a client's balance, and the most that one bid may put in escrow.
func (s *Server) means(client string) (balance, perBid api.Money) {
	a, err := s.config.Ledger.Account(negotiation.Client{Name: client}, client)
	if err != nil {
		return 0, 0
	}
	return a.Balance, *cmp.Or(a.Limits.Transfer, &a.Balance)
}

// Abandon withdraws any bid for a need, which is then never bid for again.
func (s *Server) Abandon(ctx context.Context, id string) error {
	key := buyKey(id)
	unlock, err := s.errands.Lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	e, o, err := s.errand(key)
	if err == nil && o != nil && o.Open {
		_, err = s.withdraw(ctx, o)
	}
	if err != nil {
		return err
	}
	e.Abandoned = true
	return s.saveErrand(ctx, key, e)
}

// orphaned reports whether an order is the agent's bid for a need that is gone.
// Such a bid never trades, even if a crash has kept it from being withdrawn.
func (s *Server) orphaned(o *Order) bool { return o.Need != "" && !s.capacity.Wanted(o.Need) }

// withdraw returns the order as it then is: it may have traded first. One at a
// peer stays open until the peer has answered.
func (s *Server) withdraw(ctx context.Context, o *Order) (*Order, error) {
	if o.abroad() {
		return o, s.recallCommission(ctx, o.ID)
	}
	_, err := s.agreements.Terminate(ctx, negotiation.Client{Name: o.Trader}, o.ID)
	if err != nil && agreement.CodeOf(err) != agreement.WrongState {
		return nil, err
	}
	return orders.Get(s.config.Store, o.ID)
}

// bid posts a bid where the need is expected to cost least. If no asks cover it
// within its budget, it waits for some.
func (s *Server) bid(ctx context.Context, e *errand, n *Need) error {
	markets, err := s.find(ctx, n)
	if err != nil {
		return err
	}
	abroad, silent := s.scout(ctx, n, e.Shunned)
	all := append(prospects(n.at(func(site string) bool { return s.peer(site) == nil }), markets), abroad...)
	lost := func(why string) error {
		causes := slices.Concat([]string{why}, slices.Sorted(maps.Values(e.Shunned)), silent)
		return agreement.DoesNotFit.Fault("%s%s", strings.Join(causes, "; "), s.referral(ctx, n))
	}
	if e.Until == 0 {
		e.Until = lastChance(all)
		if e.Until == 0 {
			kinds := map[bool]string{false: "combinatorial", true: "k-double or combinatorial"}
			return lost("no " + kinds[n.Elastic] + " market is trading a time that would do")
		}
		if err := s.saveErrand(ctx, e.key, e); err != nil {
			return err
		}
	}
	switch over := len(all)+len(silent) == 0 || s.now() >= e.Until; {
	case over && e.Order != "":
		return lost("the bid was not matched")
	case over:
		return lost("trading ended with no ask that covered the need within the budget and the balance")
	}
	for _, p := range all {
		if err := s.price(p, e.Bids[p.Name]); err != nil {
			return err
		}
	}
	all = slices.DeleteFunc(all, func(p *prospect) bool { return len(p.leaves) == 0 })
	// Only at home is it known that the asks cover the need, so those markets come first.
	if home := slices.IndexFunc(all, func(p *prospect) bool { return p.abroad != nil }); home > 0 {
		all = all[:home]
	}
	slices.SortStableFunc(all, func(a, b *prospect) int {
		return cmp.Or(cmp.Compare(a.expected, b.expected), a.state.Period.Compare(b.state.Period))
	})
	return s.postFirst(ctx, e, all)
}

// lastChance returns when trading ends in the last market that has a time that would do, or zero.
func lastChance(all []*prospect) (until int64) {
	for _, p := range all {
		if closes := p.closes(p.state.Period); closes > until && p.possible() {
			until = closes
		}
	}
	return until
}

// postFirst bids for the first prospect that is not refused.
func (s *Server) postFirst(ctx context.Context, e *errand, all []*prospect) error {
	var refusals []string
	for _, p := range all {
		next := *e
		next.RaiseAt = 0
		next.Bids = map[string]int{}
		maps.Copy(next.Bids, e.Bids)
		// A round gives only quotes, so nothing is lost in one.
		next.Bids[p.Name]++
		if !p.capped && p.Clearing.Rounds == 0 {
			next.RaiseAt = p.current().Clearings + 1
		}
		if p.abroad != nil {
			next.commission = p.commission(next.RaiseAt)
		}
		err := s.run(ctx, next, p.need.Client, p.market, p.ticket())
		if agreement.CodeOf(err) == "" {
			return err
		}
		refusals = append(refusals, fmt.Sprintf("market %s: %v", p.Name, err))
	}
	if refusals != nil {
		return agreement.DoesNotFit.Fault("%s", strings.Join(refusals, "; "))
	}
	return nil
}
