package app

import (
	"cmp"
	"errors"
	"time"

	"parley.example/parley/adapters/peer"
	"parley.example/parley/market"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/negotiation"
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
	case kind == "parley" || kind == "oar":
		return errors.New("sell: another Parley's site cannot be sold, nor can an OAR cluster")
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
func (c *Config) peerSites(specs []sites.Spec) (all []market.Peer) {
	for i, site := range specs {
		if adapter, ok := site.Adapter.(*peer.Site); ok {
			all = append(all, market.Peer{
				Site: site.Name, SiteThere: c.Sites[i].Parley.Site, Owner: site.Owner, Visit: adapter.Visit,
				MaxPrice: float64(cmp.Or(c.Sites[i].Buy, &buyConfig{}).MaxPrice) / pricePerMinorUnit,
			})
		}
	}
	return all
}

func (c capacity) Stranded() (all []market.StrandedLease) {
	for _, lease := range c.sites.Leases().Stranded() {
		block := market.Block{Start: time.Unix(lease.Start, 0), End: time.Unix(lease.End, 0), Amounts: lease.Amounts}
		stranded := market.StrandedLease{
			Block: block, Key: lease.Key, Lot: lease.Lot, Site: lease.Site, Buyer: lease.Buyer,
			Undelivered: lease.Undelivered, Downtime: lease.Downtime,
		}
		if site := c.sites.Find(lease.Site); site != nil {
			stranded.SiteOwner = site.Owner
		}
		all = append(all, stranded)
	}
	return all
}

func (c capacity) Revoke(key string) *negotiation.Change { return c.sites.Leases().Revoke(key) }
