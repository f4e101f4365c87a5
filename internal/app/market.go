package app

import (
	"cmp"
	"context"
	"errors"
	"time"

	"parley.example/parley/adapters/peer"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market"
	"parley.example/parley/metasched"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// sellConfig is a site's consent to have its idle cores offered in a market.
type sellConfig struct {
	Market string `yaml:"market"`
	Price  *price `yaml:"price"` // the least for a core-hour
	Cores  *count `yaml:"cores"`
	Bundle count  `yaml:"bundle"`
}

func (c *sellConfig) check(kind string) error {
	switch {
	case c == nil:
	case kind != "builtin":
		return errors.New("sell: only a built-in site can be sold")
	case !validSiteName(c.Market) || c.Price == nil:
		return errors.New("sell: it needs the name of a market, and the least price for a core-hour")
	case c.Cores != nil && *c.Cores == 0:
		return errors.New("sell: cores must be at least 1; leave it out to offer all that are idle")
	}
	return nil
}

// pricePerMinorUnit is how many millionths make a minor unit.
const pricePerMinorUnit = 10_000

func (c *Config) sellers() (all []market.SellingSite) {
	for _, site := range c.Sites {
		if sell := site.Sell; sell != nil {
			all = append(all, market.SellingSite{
				Site: site.Name, Owner: cmp.Or(site.Owner, adminName), Market: sell.Market, Speed: *cmp.Or(site.Speed, new(1.0)),
				Price: float64(*sell.Price) / pricePerMinorUnit, Cores: int64(*cmp.Or(sell.Cores, new(count))), Bundle: int64(sell.Bundle),
			})
		}
	}
	return all
}

// buyConfig is an admin's consent to spend from this service's account at a site's Parley.
type buyConfig struct {
	MaxPrice price `yaml:"max_price"` // for a core-hour
}

func (c *buyConfig) check(kind string) error {
	switch {
	case c == nil:
	case kind != "parley":
		return errors.New("buy: it is for a site of another Parley, with adapter: parley")
	case c.MaxPrice == 0:
		return errors.New("buy: it needs max_price, the most to bid for a core-hour")
	}
	return nil
}

// peerSites has those with no consent too, since they may still have bids to withdraw.
func (c *Config) peerSites(sites []metasched.Site) (all []market.Peer) {
	for i, site := range sites {
		if adapter, ok := site.Adapter.(*peer.Site); ok {
			all = append(all, market.Peer{
				Site: site.Name, SiteThere: c.Sites[i].Parley.Site, Owner: site.Owner, Visit: adapter.Visit,
				MaxPrice: float64(cmp.Or(c.Sites[i].Buy, &buyConfig{}).MaxPrice) / pricePerMinorUnit,
			})
		}
	}
	return all
}

// capacity serves the markets from the sites.
type capacity struct{ *metasched.Provider }

func spanOf(start, end time.Time) slottable.Span {
	return slottable.Span{Start: start.Unix(), End: end.Unix()}
}

func (c capacity) SetAside(lot, site, seller string, b market.Block) (*negotiation.Change, error) {
	return c.Provider.SetAside(metasched.Lot{ID: lot, Site: site, Seller: seller, Span: spanOf(b.Start, b.End), Amounts: b.Amounts})
}

func leasesOf(buyer, need string, blocks []market.Block) []metasched.Lease {
	leases := make([]metasched.Lease, len(blocks))
	for i, b := range blocks {
		leases[i] = metasched.Lease{Buyer: buyer, Need: need, Span: spanOf(b.Start, b.End), Amounts: b.Amounts}
	}
	return leases
}

func (c capacity) Lease(lot, buyer, need string, blocks []market.Block) (*negotiation.Change, error) {
	return c.Provider.Lease(lot, leasesOf(buyer, need, blocks))
}

func (c capacity) LeaseAbroad(bid, site, buyer, need string, blocks []market.Block) (*negotiation.Change, error) {
	return c.Provider.LeaseAbroad(bid, site, leasesOf(buyer, need, blocks))
}

func (c capacity) Idle(ctx context.Context, site string, from, to time.Time) ([]api.Slot, error) {
	return c.Slots(ctx, site, spanOf(from, to))
}

// procurer serves workflows from the buying agent.
type procurer struct{ *market.Buyer }

func (p procurer) Procure(ctx context.Context, n metasched.Need) (metasched.Procurement, error) {
	need := market.Need{
		ID: n.ID, Client: n.Client, Budget: n.Budget, From: n.Window.Start, To: n.Window.End, Elastic: n.Elastic,
		Fits: func(s market.Shape, from, to int64) (api.Money, bool) {
			return n.Fits(metasched.Shape(s), slottable.Span{Start: from, End: to})
		},
	}
	for _, shape := range n.Shapes {
		need.Shapes = append(need.Shapes, market.Shape(shape))
	}
	won, spent, err := p.Buy(ctx, need)
	if won {
		return metasched.Procurement{State: metasched.Won, Spent: spent}, nil
	} else if agreement.CodeOf(err) != "" {
		return metasched.Procurement{State: metasched.Lost, Reason: err.Error()}, nil
	}
	return metasched.Procurement{State: metasched.Bidding}, err
}
