package metasched

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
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
	// Abandon withdraws any bid for a need. Procure then gives its outcome, and bids no more.
	Abandon(ctx context.Context, id string) error
}

// Need is a block of capacity with which a workflow would fit.
type Need struct {
	ID      string          `json:"id"`
	Client  string          `json:"client"`
	Budget  agreement.Money `json:"budget"` // what is left of it
	Cores   int64           `json:"cores"`
	Seconds int64           `json:"seconds"`
	// Window is where the block may lie. Its End is slottable.Never if there is no deadline.
	Window slottable.Span `json:"window"`
	// Elastic is set if every task takes one core, so that a part of the block is
	// of use. The rest is then asked for under another ID.
	Elastic bool     `json:"elastic,omitzero"`
	Sites   []string `json:"sites"` // those whose capacity would do
	// Fits reports whether the workflow would fit with the block at a site during
	// a span. Some of its tasks may run elsewhere, so not every part of the window
	// need do. It takes as long as a plan.
	Fits func(site string, span slottable.Span) bool `json:"-"`
}

// Procurement is how the buying of a need stands.
type Procurement struct {
	State  ProcurementState
	Spent  agreement.Money // once it is Won
	Reason string          // once it is Lost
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

// withLease plans an order as if its client also had some cores at a site.
func (p *Provider) withLease(o *order, s *site, cores int64, span slottable.Span) *plan.Plan {
	leased := s.leasedBy(o.Record.Owner)
	leased.view.Release(s.claimOf(span, agreement.Amounts{agreement.Cores: cores}))
	p.mu.Lock()
	request, err := p.request(o, o.workflow)
	request = fork(request)
	p.mu.Unlock()
	if err != nil {
		return nil
	}
	request.Sites = append(request.Sites, leased.forPlanning(o.Record.Owner))
	if best, err := plan.Pack(request); err == nil && best.Late < 0 {
		return best
	}
	return nil
}

// need returns the block that a refused order lacks, or nil if it has no money
// or no lease would help.
func (p *Provider) need(o *order, refusal error) *Need {
	lacksRoom := slices.Contains([]agreement.Code{agreement.DoesNotFit, agreement.NeverFits, agreement.OverBudget, agreement.Forbidden}, agreement.CodeOf(refusal))
	if !lacksRoom || p.procurer == nil || o.workflow == nil || o.workflow.Budget == nil || o.ceiling() <= 0 || o.account.Rounds >= maxRounds || !p.procurer.Trading() {
		return nil
	}
	n := &Need{
		ID: fmt.Sprint(o.Record.ID, "-", o.account.Rounds), Client: o.Record.Owner, Budget: o.ceiling() - o.account.Escrowed,
		Window:  slottable.Span{Start: slottable.Never},
		Elastic: !slices.ContainsFunc(o.workflow.Tasks, func(t workflow.Task) bool { return t.Demand.Cores != 1 }) && len(o.workflow.Groups) == len(o.workflow.Tasks),
	}
	for _, t := range o.workflow.Tasks {
		n.Window = slottable.Span{Start: min(n.Window.Start, max(p.now(), t.NotBefore)), End: max(n.Window.End, t.Deadline)}
	}
	for _, s := range p.sites {
		if s.pool == nil {
			continue
		}
		if cores, seconds := p.block(o, s, n.Window); cores > 0 {
			n.Sites, n.Cores, n.Seconds = append(n.Sites, s.Name), max(n.Cores, cores), max(n.Seconds, seconds)
		}
	}
	if len(n.Sites) == 0 {
		return nil
	}
	return n
}

// block returns the cores and seconds that an order would take of a lease at a
// site, or zero if none would do. It is the narrowest that leaves half of the
// window to choose from, if any does, since a market sells only whole slots, and
// only once it has cleared.
func (p *Provider) block(o *order, s *site, window slottable.Span) (cores, seconds int64) {
	open := slottable.Span{Start: window.Start, End: min(window.End, forever.End)}
	for width, most := int64(1), s.pool.Nodes*s.pool.CoresPerNode; width < 2*most; width *= 2 {
		best := p.withLease(o, s, min(width, most), open)
		if best == nil {
			continue
		}
		p.mu.Lock()
		lease := len(p.sitesFor(o.Record.Owner))
		p.mu.Unlock()
		used, span := slottable.New(most), slottable.Span{Start: slottable.Never}
		for _, placed := range best.Placements {
			if placed.Site == lease {
				used.Occupy(placed.Span, slottable.Amounts{placed.Cores})
				span = slottable.Span{Start: min(span.Start, placed.Start), End: max(span.End, placed.End)}
			}
		}
		if span.End == 0 || cores > 0 && span.Length() >= seconds {
			break
		}
		if cores, seconds = most-used.Free(span)[0], span.Length(); seconds <= open.Length()/2 {
			break
		}
	}
	return cores, seconds
}

// awaitMarket returns the change that keeps an offer pending while its need is bid for.
func (p *Provider) awaitMarket(o *order, need *Need) (*negotiation.Change, agreement.Status) {
	s := &schedule{Selection: o.selection, Account: o.account}
	s.Account.Need, s.Account.Budget = need, o.workflow.Budget
	o.Record.State, o.Record.Due = agreement.Pending, p.now()
	change := negotiation.ChangeOf(o.Record)
	schedules.Put(&change.Writes, o.Record.ID, s)
	return change, s.waiting()
}

// waiting describes an agreement that has no plan yet.
func (s *schedule) waiting() agreement.Status {
	var status agreement.Status
	if n := s.Account.Need; n != nil {
		status.Notes = []string{fmt.Sprintf("bidding for %d cores for %d s, with at most %s", n.Cores, n.Seconds, n.Budget)}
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
	need.Fits = func(site string, span slottable.Span) bool {
		return slices.Contains(need.Sites, site) && a.site(site) != nil && a.withLease(o, a.site(site), need.Cores, span) != nil
	}
	outcome, err := a.procurer.Procure(ctx, need)
	if refusal, ok := errors.AsType[*agreement.Fault](err); ok {
		outcome, err = Procurement{State: Lost, Reason: refusal.Error()}, nil
	}
	if err == nil && outcome.State != Bidding {
		acc.Need, acc.Spent, acc.Rounds = nil, acc.Spent.Plus(outcome.Spent), acc.Rounds+1
		o.account = *acc
	}
	return outcome, err
}

// stopBidding has any bid withdrawn once the step's change is durable.
func (a *live) stopBidding() {
	if acc := &a.schedule.Account; acc.Need != nil {
		id := acc.Need.ID
		acc.Need, acc.Rounds = nil, acc.Rounds+1
		a.change.Merge(&negotiation.Change{After: func(ctx context.Context) { a.logFailure(a.procurer.Abandon(ctx, id), a.record.ID) }})
	}
}

// closeBidding withdraws any bid at once, and accounts for what it has won: a repair
// may use a lease before it has heard of it.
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

// procure is the step of an agreement that waits for a market.
func (a *live) procure(ctx context.Context) (*negotiation.Change, error) {
	offer, err := negotiation.ReadOffer(a.config.Store, a.record.ID)
	if err != nil {
		return nil, err
	}
	o, refusal := a.newOrder(negotiation.Request{Offer: offer, Record: a.record})
	var outcome Procurement
	if refusal == nil && o.workflow == nil {
		o.workflow, refusal = a.read(o, a.schedule.Selection)
	}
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
		if need := a.need(o, refusal); need != nil && outcome.State == Won {
			change, _ := a.awaitMarket(o, need)
			return change, nil
		}
	}
	if agreement.CodeOf(refusal) == "" {
		return nil, refusal
	}
	a.record.State = agreement.Rejected
	change, err := a.end()
	if a.record.Problem = fmt.Sprint(agreement.CodeOf(refusal), ": ", refusal); outcome.State == Lost {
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
