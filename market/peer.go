package market

import (
	"context"
	"math"
	"slices"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

// peerPatience bounds all the calls of one look at a peer.
const peerPatience = 5 * time.Second

// Peer is a site of another Parley, where this service has an account.
type Peer struct {
	Site, SiteThere string
	// Owner funds that account, and so is paid here for what is spent from it.
	Owner string
	// MaxPrice is the most to bid for a core-hour, in minor units. If it is zero, nothing is bought.
	MaxPrice float64
	// Visit has work call the peer as the client that books the site.
	Visit func(ctx context.Context, work func(context.Context, *client.Client) error) error
}

func (p Peer) buys() bool { return p.MaxPrice > 0 }

func (p Peer) visit(ctx context.Context, work func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	return p.Visit(ctx, work)
}

// peer returns the peer that has a site, or nil if the site is not a peer's.
func (rb *remoteBidder) peer(site string) *Peer {
	if i := slices.IndexFunc(rb.peers, func(p Peer) bool { return p.Site == site }); i >= 0 {
		return &rb.peers[i]
	}
	return nil
}

// listing is what a peer shows any trader of one of its markets.
type listing struct {
	peer  Peer
	name  string // as the peer calls the market
	asks  int
	depth Depth
}

func marketPath(name string) string { return "/v1/markets/" + name }

// prospects returns a need's prospects at the peers, and a message for each peer that did not answer.
func (rb *remoteBidder) prospects(ctx context.Context, n *Need, excluded map[string]string) (all []*prospect, unread []string) {
	for _, p := range rb.peers {
		part := n.at(func(site string) bool { return site == p.Site })
		if !p.buys() || len(part.Shapes) == 0 {
			continue
		}
		err := p.visit(ctx, func(ctx context.Context, there *client.Client) error {
			found, err := p.prospects(ctx, there, part, excluded, rb.now())
			all = append(all, found...)
			return err
		})
		if err != nil {
			rb.log.Warn("cannot read a peer's markets", "site", p.Site, "error", err)
			unread = append(unread, "the markets of "+p.Site+" could not be read")
		}
	}
	return all, unread
}

// prospects returns a need's prospects at one peer. With an error, it returns those found so far.
func (p Peer) prospects(ctx context.Context, there *client.Client, n *Need, excluded map[string]string, now int64) (all []*prospect, err error) {
	for status, err := range client.List[Status](ctx, there, "/v1/markets") {
		if err != nil {
			return all, err
		}
		m := p.mirror(status, now)
		if m == nil || excluded[m.Name] != "" {
			continue
		}
		var found []*prospect
		for _, shape := range n.Shapes {
			found = append(found, newProspects(m, n, shape, nil)...)
		}
		found = slices.DeleteFunc(found, func(one *prospect) bool { return len(one.starts()) == 0 })
		l := &listing{peer: p, name: status.Name, asks: status.Asks}
		if len(found) > 0 && l.asks > 0 {
			l.depth, err = client.Do[Depth](ctx, there, "GET", marketPath(l.name)+"/book", nil, nil)
			if err != nil {
				return all, err
			}
		}
		for _, one := range found {
			one.remote = l
			all = append(all, one)
		}
	}
	return all, nil
}

// mirror returns a peer's market under the name SITE/NAME. It returns nil if the buyer
// cannot bid there, or if the description is not one that could be opened here.
func (p Peer) mirror(status Status, now int64) *Status {
	d := status.Description
	d.Start = status.Period
	if status.Closed || d.Start.IsZero() || d.Mechanism == Fitness || d.Kind == Reverse || d.complete(now) != nil {
		return nil
	}
	if _, err := d.build(); err != nil {
		return nil
	}
	d.Name = p.Site + "/" + d.Name
	return &Status{Description: d, Period: d.Start, Closes: instant(d.closes(d.Start)), Clearings: status.Clearings}
}

// asked returns the least that a prospect could cost, for a unit and a slot. A book
// does not say for which site or time its asks are, so that is the same at each start.
func (l *listing) asked(p *prospect) map[int]api.Money {
	least := 1.0
	if len(l.depth.Asks) > 0 {
		least = min(max(least, math.Round(l.depth.Asks[0].Price*100*p.coreHours())), maxExact)
	} else if !l.depth.Sealed || l.asks == 0 {
		return nil
	}
	prices := map[int]api.Money{}
	for _, start := range p.starts() {
		prices[start] = api.Money(least)
	}
	return prices
}

// remoteBid returns the terms on which a prospect at a peer is bid for.
func (p *prospect) remoteBid(raiseAt int64) *remoteBid {
	peer := p.remote.peer
	bid := &remoteBid{
		Site:      peer.Site,
		SiteThere: peer.SiteThere,
		Market:    p.remote.name,
		Payee:     peer.Owner,
		Closes:    p.market.Closes.Unix(),
		RaiseAt:   raiseAt,
	}
	for _, leaf := range p.leaves {
		bid.Blocks = append(bid.Blocks, p.market.block(p.market.Period, &leaf, leaf.Units, leaf.From, leaf.To))
	}
	return bid
}
