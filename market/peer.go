package market

import (
	"context"
	"math"
	"slices"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

const (
	// peerPatience bounds all the calls of one look at a peer.
	peerPatience = 5 * time.Second
	// maxListings bounds the markets that are considered at one peer. Each costs a call, and plans.
	maxListings = 10
)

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

// peer returns the one behind a site, or nil.
func (s *Server) peer(site string) *Peer {
	if i := slices.IndexFunc(s.config.Peers, func(p Peer) bool { return p.Site == site }); i >= 0 {
		return &s.config.Peers[i]
	}
	return nil
}

// listing is what a peer shows any trader of one of its markets.
type listing struct {
	peer  Peer
	name  string // there
	asks  int
	depth Depth
}

func marketPath(name string) string { return "/v1/markets/" + name }

// scout returns a need's prospects at the peers, and words for those that did not answer.
func (s *Server) scout(ctx context.Context, n *Need, shunned map[string]string) (all []*prospect, silent []string) {
	for _, p := range s.config.Peers {
		part := n.at(func(site string) bool { return site == p.Site })
		if !p.buys() || len(part.Shapes) == 0 {
			continue
		}
		err := p.visit(ctx, func(ctx context.Context, there *client.Client) error {
			found, err := p.prospects(ctx, there, part, shunned, s.now())
			all = append(all, found...)
			return err
		})
		if err != nil {
			s.config.Log.Warn("cannot read a peer's markets", "site", p.Site, "error", err)
			silent = append(silent, "the markets of "+p.Site+" could not be read")
		}
	}
	return all, silent
}

func (p Peer) prospects(ctx context.Context, there *client.Client, n *Need, shunned map[string]string, now int64) (all []*prospect, err error) {
	listed := 0
	for status, err := range client.List[Status](ctx, there, "/v1/markets") {
		if err != nil {
			return all, err
		}
		m := p.mirror(status, now)
		if m == nil || shunned[m.Name] != "" {
			continue
		}
		here := slices.DeleteFunc(prospects(n, []*market{m}), func(one *prospect) bool { return len(one.starts()) == 0 })
		if len(here) == 0 {
			continue
		}
		l := &listing{peer: p, name: status.Name, asks: status.Asks}
		l.depth, err = client.Do[Depth](ctx, there, "GET", marketPath(l.name)+"/book", nil, nil)
		if err != nil {
			return all, err
		}
		for _, one := range here {
			all = append(all, one)
			one.abroad = l
		}
		listed++
		if listed == maxListings {
			break
		}
	}
	return all, nil
}

// mirror returns a peer's market with an empty book, under the name SITE/NAME. It is
// nil if the market is not trading, or is not one that could be opened here.
func (p Peer) mirror(status Status, now int64) *market {
	d := status.Description
	d.Start = status.Period
	d.Traders = nil // the peer knows us by another name
	if status.Closed || d.Start.IsZero() || d.Mechanism == Fitness || d.complete(now) != nil {
		return nil
	}
	d.Name = p.Site + "/" + d.Name
	m, err := newMarket(charter{Description: d}, state{Period: d.Start, Clearings: status.Clearings})
	if err != nil {
		return nil
	}
	return m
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

// commission returns the terms on which a prospect at a peer is bid for.
func (p *prospect) commission(raiseAt int64) *commission {
	peer := p.abroad.peer
	c := &commission{Site: peer.Site, SiteThere: peer.SiteThere, Market: p.abroad.name, Payee: peer.Owner, Closes: p.closes(p.state.Period), RaiseAt: raiseAt}
	for _, leaf := range p.leaves {
		c.Blocks = append(c.Blocks, p.block(p.state.Period, &leaf, leaf.Units, leaf.From, leaf.To))
	}
	return c
}
