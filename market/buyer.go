package market

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

const errands store.Table[errand] = "errands" // by what the agent was asked to do

const (
	// maxStarts bounds the starts that the buying agent tries in one market. Each costs a plan.
	maxStarts = 48
	// probeMargin is how far above the estimate a probe bids.
	probeMargin = 1.25
)

// errand is the order that an agent has posted for one purpose. It is stored in
// the order's own change, so no crash leaves an order that its agent forgets.
type errand struct {
	key   string
	Order string `json:"order,omitempty"`
	// Probe, if set, is the market's clearing after which a cheap first bid is given up.
	Probe     int64 `json:"probe,omitzero"`
	Abandoned bool  `json:"abandoned,omitzero"`
}

// errandKey carries an errand through the lifecycle, from an agent to Prepare.
type errandKey struct{}

func (s *Server) run(ctx context.Context, e errand, client string, m *market, t *Ticket) error {
	_, err := s.Post(context.WithValue(ctx, errandKey{}, e), negotiation.Client{Name: client}, m.Name, t, "")
	return err
}

func recordErrand(ctx context.Context, c *negotiation.Change, o *Order) {
	if e, ok := ctx.Value(errandKey{}).(errand); ok {
		e.Order = o.ID
		errands.Put(&c.Writes, e.key, &e)
	}
}

// errand returns the order that was posted under a key, if any was.
func (s *Server) errand(key string) (*errand, *Order, error) {
	e, err := errands.Get(s.config.Store, key)
	if errors.Is(err, store.ErrNotFound) {
		return &errand{}, nil, nil
	} else if err != nil || e.Order == "" {
		return e, nil, err
	}
	o, err := orders.Get(s.config.Store, e.Order)
	return e, o, err
}

// Need is a block of cores that a client wants, anywhere from From to To, in Unix seconds.
type Need struct {
	ID, Client               string
	Budget                   agreement.Money
	Cores, Seconds, From, To int64
	Elastic                  bool // a part of it is of use
	Sites                    []string
	// Fits reports whether the block would do at a site, at that time.
	Fits func(site string, from, to int64) bool
}

// Buy begins or follows the bidding for a need, and buys once for each ID. It
// reports whether it has won and for how much, or gives a Fault if it has lost.
//
// Where a market has a history and will clear again, it first probes the best
// hours near their usual price. Then it bids for any hours, with all it may spend.
func (s *Server) Buy(ctx context.Context, n Need) (won bool, spent agreement.Money, err error) {
	key := "buy/" + n.ID
	unlock, err := s.errands.Lock(ctx, key)
	if err != nil {
		return false, 0, err
	}
	defer unlock()
	e, o, err := s.errand(key)
	if err == nil && o != nil && o.Open && e.Probe > 0 {
		if m, _ := s.market(o.Market); m.current().Clearings >= e.Probe {
			o, err = s.withdraw(ctx, o)
		}
	}
	switch {
	case err != nil || o != nil && o.Open:
		return false, 0, err
	case o != nil && len(o.Deals) > 0:
		return true, o.Total(), nil
	case e.Abandoned || o != nil && e.Probe == 0:
		return false, 0, agreement.DoesNotFit.Fault("the bid was not matched")
	}
	return false, 0, s.bid(ctx, key, n, o == nil)
}

// Abandon withdraws any bid for a need, which is then never bid for again.
func (s *Server) Abandon(ctx context.Context, id string) error {
	key := "buy/" + id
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
	var c negotiation.Change
	e.Abandoned = true
	errands.Put(&c.Writes, key, e)
	return s.lifecycle.Apply(ctx, &c)
}

// withdraw returns the order as it then is: it may have traded first.
func (s *Server) withdraw(ctx context.Context, o *Order) (*Order, error) {
	_, err := s.agreements.Terminate(ctx, negotiation.Client{Name: o.Trader}, o.ID)
	if err != nil && agreement.CodeOf(err) != agreement.WrongState {
		return nil, err
	}
	return orders.Get(s.config.Store, o.ID)
}

// prospect is how a need could be met in one market.
type prospect struct {
	*market
	status   Status
	sites    []string
	leaf     auction.Node // with no price
	best     int          // the start that has been cheapest
	estimate float64      // the cost from there, in minor units; infinite with no history
}

// rank is lower for a market that has something for sale, and then for one that suits the need.
func (p *prospect) rank(n *Need) (rank int) {
	if p.status.Asks == 0 {
		rank += 2
	}
	if n.Elastic != (p.Mechanism == KDouble) {
		rank++
	}
	return rank
}

func (s *Server) bid(ctx context.Context, key string, n Need, mayProbe bool) error {
	account, err := s.config.Ledger.Account(negotiation.Client{Name: n.Client}, n.Client)
	if n.Budget = min(n.Budget, account.Balance, *cmp.Or(account.Limits.Transfer, &n.Budget)); err != nil || n.Budget <= 0 {
		return agreement.InsufficientFunds.Fault("%s has no money to bid with", n.Client)
	}
	var all []*prospect
	for _, m := range s.all() {
		if p := m.prospect(&n); p != nil {
			if err := s.estimate(p); err != nil {
				return err
			}
			all = append(all, p)
		}
	}
	slices.SortStableFunc(all, func(a, b *prospect) int {
		return cmp.Or(a.rank(&n)-b.rank(&n), cmp.Compare(a.estimate, b.estimate), a.status.Closes.Compare(b.status.Closes))
	})
	var refusals []string
	for _, p := range all {
		e, leaf, limit := errand{key: key}, p.leaf, n.Budget
		if probe := math.Ceil(p.estimate * probeMargin); mayProbe && probe < float64(limit) && p.clearsAgain(s.now()) {
			leaf.From, leaf.To, limit, e.Probe = p.best, p.best+leaf.Length, agreement.Money(probe), p.status.Clearings+1
		}
		if p.Mechanism == KDouble {
			leaf.Price = new(limit / agreement.Money(leaf.Units) / agreement.Money(leaf.Length))
		} else {
			leaf.Value = &limit
		}
		err := s.run(ctx, e, n.Client, p.market, &Ticket{Order: auction.Order{Side: auction.Bid, Node: leaf}, Sites: p.sites, Period: p.status.Period})
		if agreement.CodeOf(err) == "" {
			return err
		}
		refusals = append(refusals, fmt.Sprintf("market %s: %v", p.Name, err))
	}
	if refusals != nil {
		return agreement.DoesNotFit.Fault("%s", strings.Join(refusals, "; "))
	}
	kinds := map[bool]string{false: "combinatorial", true: "k-double or combinatorial"}
	return agreement.DoesNotFit.Fault("no %s market is trading %d cores for %d s at a time that would do", kinds[n.Elastic], n.Cores, n.Seconds)
}

// clearsAgain reports whether a bid that loses now leaves time for another.
func (p *prospect) clearsAgain(now int64) bool {
	c := p.Clearing
	return c.Rounds == 0 && (c.Orders == 1 || c.Seconds > 0) && now+3*max(c.Seconds, maxPause) < p.status.Closes.Unix()
}

// prospect returns nil if the market is of no use. A k-double auction may fill
// a part of a bid, from several sites, so only an elastic need goes there.
func (m *market) prospect(n *Need) *prospect {
	p := &prospect{market: m, status: m.status(negotiation.Client{})}
	switch each := m.goodsOf(&p.leaf).CPU.Units; {
	case p.status.Closed || m.checkTrader(n.Client, auction.Bid) != nil:
		return nil
	case m.Mechanism == Combinatorial:
		p.leaf = auction.Node{Goods: auction.Goods{CPU: auction.Resource{Units: n.Cores}}, Units: 1}
	case m.Mechanism == KDouble && n.Elastic && each > 0:
		p.leaf = auction.Node{Units: (n.Cores + each - 1) / each}
	default:
		return nil
	}
	p.leaf.Length = int((n.Seconds + m.SlotSeconds - 1) / m.SlotSeconds)
	for start, tried := 0, 0; start+p.leaf.Length <= m.Slots && tried < maxStarts; start++ {
		from, to := m.slotStart(p.status.Period, start).Unix(), m.slotStart(p.status.Period, start+p.leaf.Length).Unix()
		if min(to, n.To)-max(from, n.From) < n.Seconds {
			continue
		}
		tried++
		unfit := func(site string) bool { return !n.Fits(site, from, to) }
		if len(p.sites) == 0 {
			p.sites, p.leaf.From = slices.DeleteFunc(slices.Clone(n.Sites), unfit), start
		} else if slices.ContainsFunc(p.sites, unfit) {
			break
		}
		p.leaf.To = start + p.leaf.Length
	}
	if len(p.sites) == 0 {
		return nil
	}
	return p
}

// estimate finds a prospect's best hours and their cost, from the last 30 days.
func (s *Server) estimate(p *prospect) error {
	info, err := s.Information(p.Name, s.config.Now().Add(-30*24*time.Hour).Unix(), math.MaxInt64)
	p.estimate = math.Inf(1)
	for start := p.leaf.From; info.Price.Count > 0 && start+p.leaf.Length <= p.leaf.To; start++ {
		cost := 0.0
		for slot := start; slot < start+p.leaf.Length; slot++ {
			price := cmp.Or(info.Hours[p.slotStart(p.status.Period, slot).Hour()], info.Price).Average
			cost += price * 100 * p.unitHours(p.goodsOf(&p.leaf), p.leaf.Units, 1)
		}
		if cost < p.estimate {
			p.best, p.estimate = start, cost
		}
	}
	return err
}
