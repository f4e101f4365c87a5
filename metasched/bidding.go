package metasched

import (
	"context"
	"errors"
	"fmt"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// Buyer leases capacity for clients.
type Buyer interface {
	// Buy begins or follows the buying of a need. It is called again and again, also
	// after a restart, and buys once for each ID.
	Buy(ctx context.Context, need billing.Need, fits Fits) (Purchase, error)
	// Trading reports whether any market is open.
	Trading() bool
	// Funds returns what a client can spend.
	Funds(client string) api.Money
	// Abandon withdraws any bid for a need. Buy then gives its outcome, and bids no more.
	Abandon(ctx context.Context, id string) error
}

// Fits reports whether a workflow would fit with a lease of some shape during a span,
// and what its tasks at other sites would then cost. It takes as long as a plan.
type Fits func(shape billing.Shape, span slottable.Span) (rest api.Money, ok bool)

// Purchase is how the buying of a need stands.
type Purchase struct {
	State  PurchaseState
	Spent  api.Money // once it is Won
	Reason string    // once it is Lost
}

// PurchaseState is the state of a Purchase.
type PurchaseState int

// The states of a purchase.
const (
	Bidding PurchaseState = iota
	Won
	Lost
)

// bidPoll is how many seconds apart a live agreement looks at its bid.
const bidPoll = 2

// LeaseRemark is a refusal that a lease could overcome. Its Fault ends with the Remark.
type LeaseRemark struct {
	Fault  *agreement.Fault
	Remark string
}

func (e *LeaseRemark) Error() string { return e.Fault.Error() }

func (e *LeaseRemark) Unwrap() error { return e.Fault }

func withRemark(refusal error, remark string) error {
	fault, ok := errors.AsType[*agreement.Fault](refusal)
	if !ok {
		return refusal
	}
	return &LeaseRemark{Fault: fault.WithRemark(remark), Remark: remark}
}

// needOf returns what a refused request lacks, or nil if it has no budget or no lease would help.
func (p *Provider) needOf(r *request, refusal error) *billing.Need {
	if !r.MayBid(refusal) || !p.config.Buyer.Trading() {
		return nil
	}
	return p.booker.placer(&r.Request, r.Uses()).Need()
}

// needOfOffer returns what the booking of a refused offer bids for, if anything, and the refusal.
func (p *Provider) needOfOffer(r *request, refusal error) (*billing.Need, error) {
	if r.Kind != placement.New || r.record.Hold != nil {
		return nil, refusal
	}
	need := p.needOf(r, refusal)
	if need != nil && p.config.Buyer.Funds(need.Client) <= 0 {
		return nil, withRemark(refusal, "a lease would do, but "+need.Client+" has no money to bid with")
	}
	return need, refusal
}

// awaitMarket returns the change that keeps an offer pending while its need is bid for.
func (p *Provider) awaitMarket(r *request, need *billing.Need) (*negotiation.Change, api.Status, error) {
	schedule := timetable.Schedule{Terms: timetable.Terms{Selection: r.Selection, Blocks: r.blocks}}
	schedule.Account = billing.Account{Need: need, Budget: r.Workflow.Budget}
	r.record.State = api.Pending
	r.record.Due = p.now()
	change := negotiation.ChangeOf(r.record)
	timetable.New(r.ID, schedule, nil).Save(&change.Writes)
	return change, describe(r.record, &schedule, nil, p.now()), nil
}

// bidding is the part of a step that follows the agreement's bid for a lease.
type bidding struct {
	step    *step
	account *billing.Account
}

func (s *step) bidding() bidding { return bidding{step: s, account: &s.table.Account} }

// follow looks at the bid for the account's need, and brings the account up to its outcome.
// The request is what the lease is for. It is nil if the bid has been withdrawn.
func (b bidding) follow(ctx context.Context, r *request) (Purchase, error) {
	p, need := b.step.provider, *b.account.Need
	fits := func(shape billing.Shape, span slottable.Span) (api.Money, bool) {
		if r == nil {
			return 0, false
		}
		return p.booker.placer(&r.Request, r.Uses()).FitsWithLease(shape, span)
	}
	// This is asked before too, since a refund that comes meanwhile is not in what the buyer says was spent.
	awaited := p.sites.Leases().Awaited(need.ID)
	purchase, err := p.config.Buyer.Buy(ctx, need, fits)
	if agreement.CodeOf(err) != "" {
		purchase = Purchase{State: Lost, Reason: err.Error()}
	} else if err != nil {
		return purchase, err
	}
	if purchase.State == Won && r != nil && (awaited || p.sites.Leases().Awaited(need.ID)) {
		return Purchase{State: Bidding}, nil // the next step is told of the same win
	}
	if purchase.State != Bidding {
		b.account.Need = nil
		b.account.Spent = b.account.Spent.Plus(purchase.Spent)
		b.account.Rounds++
		p.sites.Leases().Redeem(need.ID)
	}
	return purchase, nil
}

// stop withdraws any bid at once, and accounts for what it has won.
func (b bidding) stop(ctx context.Context) error {
	if b.account.Need == nil {
		return nil
	}
	if err := b.step.provider.config.Buyer.Abandon(ctx, b.account.Need.ID); err != nil {
		return err
	}
	_, err := b.follow(ctx, nil)
	return err
}

// stopLater has any bid withdrawn once the step's change is durable. Should that fail,
// the market drops the bid itself, since its need is no longer wanted.
func (b bidding) stopLater() {
	if b.account.Need == nil {
		return
	}
	p, need := b.step.provider, b.account.Need.ID
	b.account.Need = nil
	b.account.Rounds++
	b.step.after(func(ctx context.Context) {
		p.sites.Leases().Redeem(need)
		p.logFailure(b.step.record.ID, p.config.Buyer.Abandon(ctx, need))
	})
}

// advance is the step of an offer that waits for a market. The offer bids once, and is then booked or rejected.
func (b bidding) advance(ctx context.Context) (*negotiation.Change, error) {
	s, p := b.step, b.step.provider
	unlock, err := p.buyLocks.Lock(ctx, s.record.Owner)
	if err != nil {
		return nil, err
	}
	defer unlock()
	r, err := b.pendingRequest()
	if err != nil {
		return b.reject(ctx, err, Purchase{})
	}
	purchase, err := b.follow(ctx, r)
	if err != nil {
		return nil, err
	}
	if purchase.State == Bidding {
		return b.lookAgainLater(), nil
	}
	r.Account = *b.account
	booked, refusal := p.booker.book(ctx, &r.Request)
	if refusal == nil {
		s.commit(r, booked)
		return s.close()
	}
	if purchase.State == Won && agreement.CodeOf(refusal) == agreement.Unavailable && p.sites.Leases().AwaitsSite(s.record.Owner) {
		// The account is not stored, so the next step is told of the same win.
		p.config.Log.Info("a lease waits for its site", "agreement", s.record.ID, "error", refusal)
		return b.lookAgainLater(), nil
	}
	return b.reject(ctx, refusal, purchase)
}

// lookAgainLater returns the change that only sets the next step, the later the longer the offer has waited.
func (b bidding) lookAgainLater() *negotiation.Change {
	s := b.step
	s.record.Due = s.now + min(1+(s.now-s.record.Created)/30, repairInterval)
	return s.change
}

// pendingRequest returns the request of an offer that waits for a market.
func (b bidding) pendingRequest() (*request, error) {
	s, p := b.step, b.step.provider
	asked := negotiation.Request{Record: s.record}
	if s.table.Blocks != nil {
		return p.blockRequest(asked, s.table.Blocks, b.account.Budget)
	}
	var err error
	asked.Offer, err = negotiation.ReadOffer(p.config.Store, s.record.ID)
	if err != nil {
		return nil, err
	}
	r, err := p.reader.offerRequest(asked)
	if err == nil && r.Workflow == nil {
		r.Reading, err = r.Read(r.Offer, s.table.Selection)
	}
	return r, err
}

// reject ends an offer for which the market was no help. A refusal that is no Fault is returned as it is.
func (b bidding) reject(ctx context.Context, refusal error, purchase Purchase) (*negotiation.Change, error) {
	if agreement.CodeOf(refusal) == "" {
		return nil, refusal
	}
	if err := b.stop(ctx); err != nil {
		return nil, err
	}
	record := b.step.record
	record.State = api.Rejected
	record.Problem = fmt.Sprint(agreement.CodeOf(refusal), ": ", refusal)
	if b.account.Spent > 0 {
		record.Problem += fmt.Sprintf("; %s was spent on a lease, which the client keeps and can book", b.account.Spent)
	} else if purchase.State == Lost {
		record.Problem += "; and no capacity was leased: " + purchase.Reason
	}
	return b.step.end()
}
