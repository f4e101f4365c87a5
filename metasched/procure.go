package metasched

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// Procurer leases capacity for clients.
type Procurer interface {
	// Procure begins or follows the buying of a need. It is called again and
	// again, also after a restart, and buys once for each ID.
	Procure(ctx context.Context, need Need) (Procurement, error)
	// Trading reports whether any market is open.
	Trading() bool
	// Funds returns what a client can spend.
	Funds(client string) api.Money
	// Abandon withdraws any bid for a need. Procure then gives its outcome, and bids no more.
	Abandon(ctx context.Context, id string) error
}

// Procurement is how the buying of a need stands.
type Procurement struct {
	State  ProcurementState
	Spent  api.Money // once it is Won
	Reason string    // once it is Lost
}

// ProcurementState is the state of a Procurement.
type ProcurementState int

// The states of a procurement.
const (
	Bidding ProcurementState = iota
	Won
	Lost
)

// maxRounds bounds how often one agreement goes to market.
const maxRounds = 4

// Connect gives the provider its ledger and its buying agent, before Recover.
func (p *Provider) Connect(biller Biller, procurer Procurer) { p.biller, p.procurer = biller, procurer }

// Wanted reports whether an agreement still waits for a need. If that cannot be
// read, it is taken to.
func (p *Provider) Wanted(need string) bool {
	s, err := schedules.Get(p.config.Store, need[:max(0, strings.LastIndex(need, "-"))])
	if err != nil {
		return !errors.Is(err, store.ErrNotFound)
	}
	return s.Account.Need != nil && s.Account.Need.ID == need
}

// awaitMarket returns the change that keeps an offer pending while its need is bid for.
func (p *Provider) awaitMarket(o *order, need *Need) (*negotiation.Change, api.Status) {
	s := &schedule{Selection: o.selection, Account: o.account, Blocks: o.blocks}
	s.Account.Need, s.Account.Budget = need, o.workflow.Budget
	o.Record.State, o.Record.Due = api.Pending, p.now()
	change := negotiation.ChangeOf(o.Record)
	schedules.Put(&change.Writes, o.Record.ID, s)
	return change, s.waiting()
}

// waiting describes an agreement that has no plan yet.
func (s *schedule) waiting() api.Status {
	var status api.Status
	if n := s.Account.Need; n != nil {
		status.Notes = []string{"bidding for " + n.String()}
	}
	if s.Account.Spent > 0 {
		status.Cost = &s.Account.Spent
	}
	return status
}

// shop follows the bidding for the account's need, and brings the account up to its outcome.
func (a *live) shop(ctx context.Context, o *order) (Procurement, error) {
	acc := &a.schedule.Account
	need := *acc.Need
	need.Fits = func(shape Shape, span slottable.Span) (api.Money, bool) {
		used, rest := a.withLease(o, a.site(shape.Site), shape.Cores, span)
		return rest, len(used) > 0
	}
	outcome, err := a.procurer.Procure(ctx, need)
	if refusal, ok := errors.AsType[*agreement.Fault](err); ok {
		outcome, err = Procurement{State: Lost, Reason: refusal.Error()}, nil
	}
	if err == nil && outcome.State != Bidding {
		acc.Need, acc.Spent, acc.Rounds = nil, acc.Spent.Plus(outcome.Spent), acc.Rounds+1
		o.account = *acc
		a.redeem(need.ID)
	}
	return outcome, err
}

// stopBidding has any bid withdrawn once the step's change is durable. Should
// that fail, the market drops the bid itself, since its need is no longer Wanted.
func (a *live) stopBidding() {
	if acc := &a.schedule.Account; acc.Need != nil {
		id := acc.Need.ID
		acc.Need, acc.Rounds = nil, acc.Rounds+1
		a.change.Merge(&negotiation.Change{After: func(ctx context.Context) {
			a.redeem(id)
			a.logFailure(a.procurer.Abandon(ctx, id), a.record.ID)
		}})
	}
}

// closeBidding withdraws any bid at once, and accounts for what it has won.
func (a *live) closeBidding(ctx context.Context) error {
	acc := &a.schedule.Account
	if acc.Need == nil {
		return nil
	}
	if err := a.procurer.Abandon(ctx, acc.Need.ID); err != nil {
		return err
	}
	_, err := a.shop(ctx, &order{})
	return err
}

// pollIn returns the seconds until a bid is next looked at.
func (a *live) pollIn() int64 { return min(1+(a.now-a.record.Created)/30, repairInterval) }

// pendingOrder returns the order of an agreement that waits for a market.
func (a *live) pendingOrder() (*order, error) {
	if s := a.schedule; s.Blocks != nil {
		return blockOrder(a.record, s.Blocks, s.Account.Budget), nil
	}
	offer, err := negotiation.ReadOffer(a.config.Store, a.record.ID)
	if err != nil {
		return nil, err
	}
	o, err := a.newOrder(negotiation.Request{Offer: offer, Record: a.record})
	if err == nil && o.workflow == nil {
		o.workflow, err = a.read(o, a.schedule.Selection)
	}
	return o, err
}

// procure is the step of an agreement that waits for a market. It buys once.
func (a *live) procure(ctx context.Context) (*negotiation.Change, error) {
	unlock, err := a.shoppers.Lock(ctx, a.record.Owner)
	if err != nil {
		return nil, err
	}
	defer unlock()
	o, refusal := a.pendingOrder()
	var outcome Procurement
	if refusal == nil {
		o.account = a.schedule.Account
		if outcome, err = a.shop(ctx, o); err != nil || outcome.State == Bidding {
			a.record.Due = a.now + a.pollIn()
			return a.change, err
		}
		var b *booking
		if b, refusal = a.book(ctx, o); refusal == nil {
			change, _ := a.commit(o, b)
			return change, nil
		}
		if outcome.State == Won && agreement.CodeOf(refusal) == agreement.Unavailable && a.awaitsLessor(a.record.Owner) {
			// The account is not stored, so the next step is told of the same win.
			a.config.Log.Info("a lease waits for its site", "agreement", a.record.ID, "error", refusal)
			a.record.Due = a.now + a.pollIn()
			return a.change, nil
		}
	}
	if agreement.CodeOf(refusal) == "" {
		return nil, refusal
	}
	if err := a.closeBidding(ctx); err != nil {
		return nil, err
	}
	a.record.State = api.Rejected
	change, err := a.end()
	a.record.Problem = fmt.Sprint(agreement.CodeOf(refusal), ": ", refusal)
	if spent := a.schedule.Account.Spent; spent > 0 {
		a.record.Problem += fmt.Sprintf("; %s was spent on a lease, which the client keeps and can book", spent)
	} else if outcome.State == Lost {
		a.record.Problem += "; and no capacity was leased: " + outcome.Reason
	}
	return change, err
}

// buyForRepair goes to market for the tasks that no site could take again. It
// reports whether that has just won something.
func (a *live) buyForRepair(ctx context.Context, ailing map[int]*ailment, refusal *agreement.Fault) (bool, error) {
	if a.schedule.Account.Budget == nil {
		return false, nil
	}
	o, err := a.reorder()
	if err != nil {
		return false, err
	}
	for i, ail := range ailing {
		o.prior.remedies[a.tasks[i].Name] = ail.remedies[len(ail.remedies)-1]
	}
	if acc := &a.schedule.Account; acc.Need == nil {
		acc.Need = a.need(o, refusal) // it is bid for once it is stored
		return false, nil
	}
	outcome, err := a.shop(ctx, o)
	return outcome.State == Won, err
}
