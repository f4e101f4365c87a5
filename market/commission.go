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
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

const commissions store.Table[commission] = "commissions" // by order

// peersTemplate is that of the orders that are posted at peers. No market can have its name.
const peersTemplate = Family + "/@peers"

// Times in a commission, in seconds.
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

// commission is a bid that this service makes at a peer for a client. Here it is an
// order on no book, whose agreement holds the client's escrow and is the timer for
// following it. It is stored before the peer hears of it, and its id is the key there.
type commission struct {
	Site      string  `json:"site"`
	SiteThere string  `json:"site_there"`
	Market    string  `json:"market"` // as the peer calls it
	Payee     string  `json:"payee"`
	Blocks    []Block `json:"blocks"` // what each of its leaves is for
	Closes    int64   `json:"closes"`
	RaiseAt   int64   `json:"raise_at,omitzero"` // as in an errand

	Agreement string `json:"agreement,omitempty"` // at the peer, once that is known
	Recalled  int64  `json:"recalled,omitzero"`   // since when it is being withdrawn
	Doubted   int64  `json:"doubted,omitzero"`    // when it could first have been written off
	Problem   string `json:"problem,omitempty"`   // why it buys nothing, unless it trades first
}

// abroad reports whether the order is a commission's.
func (o *Order) abroad() bool { return strings.Contains(o.Market, "/") }

func (s *Server) prepareCommission(ctx context.Context, r negotiation.Request, c *commission) (*negotiation.Change, api.Status, error) {
	t, err := readTicket(r.Offer)
	if err != nil {
		return nil, api.Status{}, err
	}
	t.ID = r.Record.ID
	t.Trader = r.Record.Owner
	r.Record.Due = s.now()
	o := &Order{Ticket: t, Market: c.Site + "/" + c.Market, Posted: instant(s.now()), Open: true, Escrow: t.Limit()}
	change := negotiation.ChangeOf(r.Record)
	recordErrand(ctx, change, o)
	orders.Put(&change.Writes, o.ID, o)
	commissions.Put(&change.Writes, o.ID, c)
	return change, s.describe(o), into(change)(s.config.Ledger.Escrow(o.ID, o.Trader, o.Escrow))
}

func (c *commission) recall(now int64, why string) {
	if c.Recalled == 0 {
		c.Recalled = now
		c.Problem = why
	}
}

// recallCommission has a bid withdrawn in its next step, which is at once.
func (s *Server) recallCommission(ctx context.Context, id string) error {
	return s.lifecycle.Update(ctx, id, func(r *negotiation.Record) (*negotiation.Change, error) {
		c, err := commissions.Get(s.config.Store, id)
		if err != nil || c.Recalled != 0 || r.State.Agreed() {
			return nil, err
		}
		c.recall(s.now(), unwanted)
		r.Due = s.now()
		change := negotiation.ChangeOf(r)
		commissions.Put(&change.Writes, id, c)
		return change, nil
	})
}

// learnFrom keeps an errand out of a market where a higher bid would fare no better than its last.
func (s *Server) learnFrom(e *errand, lost *Order) error {
	c, err := commissions.Get(s.config.Store, lost.ID)
	if err == nil && c.Problem != outbid {
		shunned := map[string]string{lost.Market: fmt.Sprintf("market %s: %s", lost.Market, c.Problem)}
		maps.Copy(shunned, e.Shunned)
		e.Shunned = shunned
	}
	return err
}

// standing is how a peer says that a bid stands.
type standing struct {
	Open  bool   `json:"open"`
	Deals []Deal `json:"deals"`
}

// followCommission is the step of a bid at a peer.
func (s *Server) followCommission(ctx context.Context, r *negotiation.Record) (*negotiation.Change, error) {
	o, err := orders.Get(s.config.Store, r.ID)
	if err != nil {
		return nil, err
	}
	c, err := commissions.Get(s.config.Store, r.ID)
	if err != nil {
		return nil, err
	}
	change := negotiation.ChangeOf(r)
	there, err := s.visitCommission(ctx, o, c)
	over := err == nil && !there.Open
	if over && len(there.Deals) > 0 {
		err = s.takeDeals(change, o, c, there.Deals)
		over = err == nil
	}
	switch now, absent := s.now(), errors.Is(err, errNotThere); {
	case over:
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !absent && !c.overdue(now) || !c.doubt(now):
		r.Due = c.nextLook(o, now)
		commissions.Put(&change.Writes, o.ID, c)
		return change, nil
	case !absent:
		c.Problem = "the peer did not say in time what became of it"
		s.config.Log.Warn("a bid at a peer is written off, and its client refunded: look for it there", "site", c.Site, "name", nameThere(o), "error", err)
	}
	return change, s.conclude(change, r, o, c)
}

// overdue reports whether the bid's outcome has been waited for long enough: any lease would have begun.
func (c *commission) overdue(now int64) bool {
	last := slices.MaxFunc(c.Blocks, func(a, b Block) int { return a.Start.Compare(b.Start) })
	return now >= last.Start.Unix() || c.Recalled != 0 && now >= c.Recalled+maxWithdrawal
}

// doubt reports whether this is the second look.
func (c *commission) doubt(now int64) bool {
	if c.Doubted == 0 {
		c.Doubted = now
	}
	return now >= c.Doubted+secondLook
}

// nextLook comes soon after something has happened, and as soon as trading has ended.
func (c *commission) nextLook(o *Order, now int64) int64 {
	since := max(o.Posted.Unix(), c.Recalled, c.Doubted)
	if now >= c.Closes {
		return now + min(1+(now-max(since, c.Closes))/30, maxPause)
	}
	return min(now+min(1+(now-since)/30, maxPause), c.Closes)
}

var errNotThere = errors.New("the peer does not have the bid")

func nameThere(o *Order) string { return "bid " + o.ID }

// visitCommission posts the bid or withdraws it, if that is due, and returns how it then stands.
func (s *Server) visitCommission(ctx context.Context, o *Order, c *commission) (there standing, err error) {
	peer := s.peer(c.Site)
	if s.orphaned(o) {
		c.recall(s.now(), unwanted)
	} else if peer == nil || !peer.buys() {
		c.recall(s.now(), "the admin has stopped buying there")
	}
	if peer == nil {
		return there, errors.New("the site is no longer configured")
	}
	if err := s.capacity.MayChangeSites(); err != nil {
		return there, err
	}
	err = peer.visit(ctx, func(ctx context.Context, service *client.Client) (err error) {
		if c.Agreement == "" {
			c.Agreement, err = c.place(ctx, service, o)
			if err != nil {
				return err
			}
		}
		there, err = c.follow(ctx, service, s.now())
		return err
	})
	if refusal, ok := errors.AsType[*agreement.Problem](err); ok && c.Agreement == "" && c.Recalled == 0 && final(refusal) {
		// Its words may tell of our account there, so they are for the admin.
		s.config.Log.Warn("a peer refused a bid", "site", c.Site, "market", c.Market, "error", err)
		c.Problem = fmt.Sprintf("the peer refused this service's bid (%.30q), which its admin can look into", refusal.Code)
		return standing{}, nil
	}
	return there, err
}

// final reports whether a refusal shows that the key has made no bid.
func final(p *agreement.Problem) bool {
	return p.Code != agreement.KeyReused && slices.Contains([]int{http.StatusForbidden, http.StatusNotFound, http.StatusConflict, http.StatusUnprocessableEntity}, p.Status)
}

// place returns the id of the bid at the peer. It looks before it posts, since
// one that is being withdrawn must not be made only to learn that.
func (c *commission) place(ctx context.Context, service *client.Client, o *Order) (string, error) {
	for a, err := range service.LiveAgreements(ctx) {
		if err != nil {
			return "", fmt.Errorf("look for the bid: %s", err.Error()) // not a refusal of it
		}
		if a.Name == nameThere(o) {
			return a.ID, nil
		}
	}
	if c.Recalled != 0 {
		return "", errNotThere
	}
	t := o.Ticket
	t.ID = ""
	t.Trader = ""
	t.Sites = []string{c.SiteThere}
	t.AllOrNone = true
	offer, err := t.offer(nameThere(o), Family+"/"+c.Market)
	if err != nil {
		return "", err
	}
	a, err := service.Book(ctx, client.Offer{Document: offer.Source(), Key: o.ID})
	return a.ID, err
}

func (c *commission) follow(ctx context.Context, service *client.Client, now int64) (standing, error) {
	read := func() (standing, error) {
		return client.Do[standing](ctx, service, "GET", marketPath(c.Market)+"/orders/"+url.PathEscape(c.Agreement), nil, nil)
	}
	there, err := read()
	if err != nil || !there.Open {
		return there, err
	}
	if c.RaiseAt > 0 && c.Recalled == 0 {
		m, err := client.Do[Status](ctx, service, "GET", marketPath(c.Market), nil, nil)
		if err == nil && m.Clearings >= c.RaiseAt {
			c.recall(now, outbid)
		}
	}
	if c.Recalled == 0 {
		return there, nil
	}
	// It may have traded first, so only the order says how it has ended.
	_, _ = service.Terminate(ctx, c.Agreement)
	return read()
}

// takeDeals gives an order its deals, and adds their leases to a change, if they are what was bid for.
func (s *Server) takeDeals(change *negotiation.Change, o *Order, c *commission, deals []Deal) error {
	if !c.fills(deals, o.Escrow) {
		s.config.Log.Warn("a peer reports a trade that was not bid for, and the client is refunded", "site", c.Site, "name", nameThere(o))
		c.Problem = "the peer reported a trade that was not bid for"
		return nil
	}
	blocks := make([]Block, len(deals))
	for i := range deals {
		deals[i].Site = c.Site
		blocks[i] = deals[i].Block
	}
	err := into(change)(s.capacity.LeaseAbroad(o.ID, c.Site, o.Trader, o.Need, blocks))
	if err == nil {
		o.Deals = deals
	}
	return err
}

// conclude adds to a change the end of a commission's trading: it pays for any deals, and the rest returns.
func (s *Server) conclude(change *negotiation.Change, r *negotiation.Record, o *Order, c *commission) error {
	payments := map[string]api.Money{}
	o.Open = false
	if len(o.Deals) > 0 {
		r.State = api.Observed
		r.Problem = ""
		r.Due = s.describe(o).End.Unix()
		payments[c.Payee] = o.Total()
	} else {
		c.Problem = cmp.Or(c.Problem, "it ended there without a trade")
		r.State = api.Rejected
		r.Problem = c.Problem
	}
	orders.Put(&change.Writes, o.ID, o)
	commissions.Put(&change.Writes, o.ID, c)
	return into(change)(s.config.Ledger.Settle(o.ID, o.Trader, payments))
}

// fills reports whether deals make up one of the blocks, for no more than a limit.
func (c *commission) fills(deals []Deal, limit api.Money) bool {
	leaf := deals[0].Leaf
	if leaf < 0 || leaf >= len(c.Blocks) {
		return false
	}
	want := c.Blocks[leaf]
	coreSeconds := func(b Block) float64 {
		return float64(min(b.Amounts[api.Cores], want.Amounts[api.Cores])) * b.End.Sub(b.Start).Seconds()
	}
	lacking := coreSeconds(want)
	for _, d := range deals {
		within := !d.Start.Before(want.Start) && d.Start.Before(d.End) && !d.End.After(want.End)
		if !within || d.Site != c.SiteThere || d.Amounts[api.Cores] <= 0 || d.Price < 0 || d.Price > limit {
			return false
		}
		limit = limit - d.Price
		lacking = lacking - coreSeconds(d.Block)
	}
	return lacking <= 0
}
