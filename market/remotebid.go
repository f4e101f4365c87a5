package market

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

const remoteBids store.Table[remoteBid] = "commissions" // by order

// peersTemplate is that of the orders that are posted at peers. No market can have its name.
const peersTemplate = Family + "/@peers"

// Times in a remoteBid, in seconds.
const (
	// secondLook is the wait before a bid is written off, since a call may land late.
	secondLook = 10
	// maxWithdrawal is how long a peer that does not confirm a withdrawal can keep money in escrow.
	maxWithdrawal = 24 * 60 * 60
)

// Why a bid is withdrawn.
const (
	outbid   = "it was withdrawn for a higher one"
	unwanted = "the agreement that it was for no longer needs it"
)

// remoteBid is a bid that this service makes at a peer for a client. Here it is an order that
// is on no book. The order's agreement holds the client's escrow, and is the timer for
// following the bid. The bid is stored before the peer hears of it, and the order's id is its
// idempotency key there.
type remoteBid struct {
	Site      string  `json:"site"`
	SiteThere string  `json:"site_there"`
	Market    string  `json:"market"` // as the peer calls it
	Payee     string  `json:"payee"`
	Blocks    []Block `json:"blocks"` // what each of its leaves is for
	Closes    int64   `json:"closes"`
	RaiseAt   int64   `json:"raise_at,omitzero"` // as in an agentOrder

	Agreement   string `json:"agreement,omitempty"` // at the peer, once that is known
	Withdrawing int64  `json:"recalled,omitzero"`   // when its withdrawal began
	FirstDoubt  int64  `json:"doubted,omitzero"`    // when it could first have been written off
	Problem     string `json:"problem,omitempty"`   // why it buys nothing, unless it trades first
	Hopeless    bool   `json:"hopeless,omitzero"`   // the Problem would befall a higher bid too
}

// remoteBidder is the part of the buying agent that bids at peers. All its state is in the store.
type remoteBidder struct {
	*services
	peers []Peer
}

// postBid stores a bid for a prospect at a peer. The bid's first step, which is due at once, sends it.
func (rb *remoteBidder) postBid(ctx context.Context, record agentOrder, p *prospect) error {
	if err := rb.publish(peersTemplate, auction.OneCPU); err != nil {
		return err
	}
	creation := record.creation(func(_ context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
		return rb.prepare(r, p.remoteBid(record.RaiseAt), p.need.ID)
	})
	_, err := rb.post(ctx, negotiation.Client{Name: p.need.Client}, p.market.Name, peersTemplate, p.ticket(), creation)
	return err
}

func (rb *remoteBidder) prepare(r negotiation.Request, bid *remoteBid, need string) (*negotiation.Change, api.Status, error) {
	t, err := readTicket(r.Offer)
	if err != nil {
		return nil, api.Status{}, err
	}
	t.ID = r.Record.ID
	t.Trader = r.Record.Owner
	o := &Order{Ticket: t, Market: bid.Site + "/" + bid.Market, Posted: instant(rb.now()), Open: true, Escrow: t.Limit(), Need: need}
	r.Record.Due = rb.now()
	change := negotiation.ChangeOf(r.Record)
	orders.Put(&change.Writes, o.ID, o)
	remoteBids.Put(&change.Writes, o.ID, bid)
	if err := mergeInto(change)(rb.ledger.Escrow(o.ID, o.Trader, o.Escrow)); err != nil {
		return nil, api.Status{}, err
	}
	return change, o.status(rb.clock()), nil
}

// beginWithdrawal marks the bid to be withdrawn, unless it is marked already.
func (bid *remoteBid) beginWithdrawal(now int64, why string) {
	if bid.Withdrawing == 0 {
		bid.Withdrawing = now
		bid.Problem = why
	}
}

// fail records why the bid buys nothing, for a reason that a higher price would not mend.
func (bid *remoteBid) fail(why string) {
	bid.Problem = why
	bid.Hopeless = true
}

// withdraw has a bid withdrawn in its next step, which is at once.
func (rb *remoteBidder) withdraw(ctx context.Context, id string) error {
	return rb.lifecycle.Update(ctx, id, func(r *negotiation.Record) (*negotiation.Change, error) {
		bid, err := remoteBids.Get(rb.store, id)
		if err != nil || bid.Withdrawing != 0 || r.State.Agreed() {
			return nil, err
		}
		bid.beginWithdrawal(rb.now(), unwanted)
		r.Due = rb.now()
		change := negotiation.ChangeOf(r)
		remoteBids.Put(&change.Writes, id, bid)
		return change, nil
	})
}

// excludeIfHopeless keeps the buyer out of the market of a lost bid, unless the bid
// was only withdrawn to be raised.
func (rb *remoteBidder) excludeIfHopeless(record *agentOrder, lost *Order) error {
	bid, err := remoteBids.Get(rb.store, lost.ID)
	if err != nil {
		return err
	}
	if bid.Withdrawing != 0 && !bid.Hopeless {
		return nil
	}
	excluded := map[string]string{lost.Market: fmt.Sprintf("market %s: %s", lost.Market, bid.Problem)}
	maps.Copy(excluded, record.Excluded)
	record.Excluded = excluded
	return nil
}

// remoteState is how a peer says that a bid stands.
type remoteState struct {
	Open  bool   `json:"open"`
	Deals []Deal `json:"deals"`
}

// step asks the peer how a bid stands, and ends the bid or sets the time of the next look.
func (rb *remoteBidder) step(ctx context.Context, r *negotiation.Record) (*negotiation.Change, error) {
	o, err := orders.Get(rb.store, r.ID)
	if err != nil {
		return nil, err
	}
	bid, err := remoteBids.Get(rb.store, r.ID)
	if err != nil {
		return nil, err
	}
	change := negotiation.ChangeOf(r)
	over, problem := rb.takeOutcome(ctx, change, o, bid)
	if over {
		return change, rb.conclude(change, r, o, bid)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	now := rb.now()
	absent := errors.Is(problem, errNotThere)
	inDoubt := absent || bid.overdue(now)
	if inDoubt && bid.FirstDoubt == 0 {
		bid.FirstDoubt = now
	}
	if !inDoubt || now < bid.FirstDoubt+secondLook {
		r.Due = bid.nextLook(o, now)
		remoteBids.Put(&change.Writes, o.ID, bid)
		return change, nil
	}
	if !absent {
		bid.fail("the peer did not say in time what became of it")
		rb.log.Warn("a bid at a peer is written off, and its client refunded: look for it there", "site", bid.Site, "name", nameThere(o), "error", problem)
	}
	return change, rb.conclude(change, r, o, bid)
}

// takeOutcome reports whether the bid has ended at the peer, and adds any leases that it won to a change.
func (rb *remoteBidder) takeOutcome(ctx context.Context, change *negotiation.Change, o *Order, bid *remoteBid) (over bool, err error) {
	there, err := rb.sync(ctx, o, bid)
	if err != nil || there.Open {
		return false, err
	}
	if len(there.Deals) == 0 {
		return true, nil
	}
	err = rb.takeDeals(change, o, bid, there.Deals)
	return err == nil, err
}

// overdue reports whether the bid's outcome has been waited for long enough. By then any lease
// that it won would have begun.
func (bid *remoteBid) overdue(now int64) bool {
	last := slices.MaxFunc(bid.Blocks, func(a, b Block) int { return a.Start.Compare(b.Start) })
	return now >= last.Start.Unix() || bid.Withdrawing != 0 && now >= bid.Withdrawing+maxWithdrawal
}

// nextLook returns when to ask the peer again: soon after something has happened, less often
// as time passes, and as soon as trading has ended.
func (bid *remoteBid) nextLook(o *Order, now int64) int64 {
	since := max(o.Posted.Unix(), bid.Withdrawing, bid.FirstDoubt)
	if now >= bid.Closes {
		return now + min(1+(now-max(since, bid.Closes))/30, maxPause)
	}
	return min(now+min(1+(now-since)/30, maxPause), bid.Closes)
}

var errNotThere = errors.New("the peer does not have the bid")

func nameThere(o *Order) string { return "bid " + o.ID }

// sync posts the bid at the peer or withdraws it there, if either is due, and returns how it
// then stands.
func (rb *remoteBidder) sync(ctx context.Context, o *Order, bid *remoteBid) (there remoteState, err error) {
	peer := rb.peer(bid.Site)
	if rb.orphaned(o) {
		bid.beginWithdrawal(rb.now(), unwanted)
	} else if peer == nil || !peer.buys() {
		bid.beginWithdrawal(rb.now(), "the admin has stopped buying there")
		bid.Hopeless = true
	}
	if peer == nil {
		return there, errors.New("the site is no longer configured")
	}
	if err := rb.capacity.MayChangeSites(); err != nil {
		return there, err
	}
	err = peer.visit(ctx, func(ctx context.Context, service *client.Client) (err error) {
		if bid.Agreement == "" {
			bid.Agreement, err = bid.findOrPost(ctx, service, o)
			if err != nil {
				return err
			}
		}
		there, err = bid.readOrWithdraw(ctx, service, rb.now())
		return err
	})
	if refusal, ok := errors.AsType[*agreement.Problem](err); ok && bid.Agreement == "" && bid.Withdrawing == 0 && madeNoBid(refusal) {
		// The refusal's text may tell of our account at the peer, so only the admin sees it.
		rb.log.Warn("a peer refused a bid", "site", bid.Site, "market", bid.Market, "error", err)
		bid.fail(fmt.Sprintf("the peer refused this service's bid (%.30q), which its admin can look into", refusal.Code))
		return remoteState{}, nil
	}
	return there, err
}

// madeNoBid reports whether a refusal shows that the key has made no bid.
func madeNoBid(p *agreement.Problem) bool {
	return p.Code != agreement.KeyReused && slices.Contains([]int{http.StatusForbidden, http.StatusNotFound, http.StatusConflict, http.StatusUnprocessableEntity}, p.Status)
}

// findOrPost returns the id of the bid at the peer. It looks for the bid before it posts,
// because a bid that is being withdrawn must not be posted just to learn its id.
func (bid *remoteBid) findOrPost(ctx context.Context, service *client.Client, o *Order) (string, error) {
	for a, err := range service.LiveAgreements(ctx) {
		if err != nil {
			return "", fmt.Errorf("look for the bid: %s", err.Error()) // not wrapped, so that it is not taken for a refusal of the bid
		}
		if a.Name == nameThere(o) {
			return a.ID, nil
		}
	}
	if bid.Withdrawing != 0 {
		return "", errNotThere
	}
	t := o.Ticket
	t.ID = ""
	t.Trader = ""
	t.Sites = []string{bid.SiteThere}
	t.AllOrNone = true
	offer, err := t.offer(nameThere(o), Family+"/"+bid.Market)
	if err != nil {
		return "", err
	}
	a, err := service.Book(ctx, client.Offer{Document: offer.Source(), Key: o.ID})
	return a.ID, err
}

// readOrWithdraw returns how the bid stands at the peer, after withdrawing it if that is due.
func (bid *remoteBid) readOrWithdraw(ctx context.Context, service *client.Client, now int64) (remoteState, error) {
	read := func() (remoteState, error) {
		return client.Do[remoteState](ctx, service, "GET", marketPath(bid.Market)+"/orders/"+url.PathEscape(bid.Agreement), nil, nil)
	}
	there, err := read()
	if err != nil || !there.Open {
		return there, err
	}
	if bid.RaiseAt > 0 && bid.Withdrawing == 0 {
		m, err := client.Do[Status](ctx, service, "GET", marketPath(bid.Market), nil, nil)
		if err == nil && m.Clearings >= bid.RaiseAt {
			bid.beginWithdrawal(now, outbid)
		}
	}
	if bid.Withdrawing == 0 {
		return there, nil
	}
	// It may have traded first, so only the order says how it has ended.
	_, _ = service.Terminate(ctx, bid.Agreement)
	return read()
}

// takeDeals gives an order its deals, and adds their leases to a change, if they are what was bid for.
func (rb *remoteBidder) takeDeals(change *negotiation.Change, o *Order, bid *remoteBid, deals []Deal) error {
	if !bid.fills(deals, o.Escrow) {
		rb.log.Warn("a peer reports a trade that was not bid for, and the client is refunded", "site", bid.Site, "name", nameThere(o))
		bid.fail("the peer reported a trade that was not bid for")
		return nil
	}
	blocks := make([]Block, len(deals))
	for i := range deals {
		deals[i].Site = bid.Site
		deals[i].Refund = nil // only this service refunds its clients
		blocks[i] = deals[i].Block
	}
	err := mergeInto(change)(rb.capacity.LeaseAbroad(o.ID, bid.Site, o.Trader, o.Need, blocks))
	if err != nil {
		return err
	}
	o.Deals = deals
	return nil
}

// conclude adds to a change the end of a remote bid. The escrow pays for any deals, and the
// rest returns to the client.
func (rb *remoteBidder) conclude(change *negotiation.Change, r *negotiation.Record, o *Order, bid *remoteBid) error {
	payments := map[string]api.Money{}
	o.Open = false
	if len(o.Deals) > 0 {
		r.State = api.Observed
		r.Problem = ""
		r.Due = o.status(rb.clock()).End.Unix()
		payments[bid.Payee] = o.Total()
	} else {
		bid.Problem = cmp.Or(bid.Problem, "it ended there without a trade")
		r.State = api.Rejected
		r.Problem = bid.Problem
	}
	orders.Put(&change.Writes, o.ID, o)
	remoteBids.Put(&change.Writes, o.ID, bid)
	return mergeInto(change)(rb.ledger.Settle(o.ID, o.Trader, payments))
}

// fills reports whether deals make up one of the blocks, for no more than a limit.
func (bid *remoteBid) fills(deals []Deal, limit api.Money) bool {
	leaf := deals[0].Leaf
	if leaf < 0 || leaf >= len(bid.Blocks) {
		return false
	}
	want := bid.Blocks[leaf]
	coreSeconds := func(b Block) float64 {
		return float64(min(b.Amounts[api.Cores], want.Amounts[api.Cores])) * b.End.Sub(b.Start).Seconds()
	}
	lacking := coreSeconds(want)
	for _, d := range deals {
		within := !d.Start.Before(want.Start) && d.Start.Before(d.End) && !d.End.After(want.End)
		if !within || d.Site != bid.SiteThere || d.Amounts[api.Cores] <= 0 || d.Price < 0 || d.Price > limit {
			return false
		}
		limit -= d.Price
		lacking -= coreSeconds(d.Block)
	}
	return lacking <= 0
}
