package app

import (
	"context"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market"
	"parley.example/parley/metasched"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// capacity serves the markets from the sites.
type capacity struct {
	sites  *sites.Directory
	wanted func(need string) bool
}

func spanOf(start, end time.Time) slottable.Span {
	return slottable.Span{Start: start.Unix(), End: end.Unix()}
}

func leasesOf(buyer, need string, blocks []market.Block) []sites.Lease {
	leases := make([]sites.Lease, len(blocks))
	for i, b := range blocks {
		leases[i] = sites.Lease{Buyer: buyer, Need: need, Span: spanOf(b.Start, b.End), Amounts: b.Amounts}
	}
	return leases
}

func (c capacity) HasSite(name string) bool { return c.sites.Find(name) != nil }

func (c capacity) MayChangeSites() error { return c.sites.Guard.MayChange() }

func (c capacity) Wanted(need string) bool { return c.wanted(need) }

func (c capacity) SetAside(ctx context.Context, lot, site, seller string, b market.Block, unit int64) (*negotiation.Change, error) {
	return c.sites.Leases().SetAside(ctx, sites.Lot{ID: lot, Site: site, Seller: seller, Span: spanOf(b.Start, b.End), Amounts: b.Amounts}, unit)
}

func (c capacity) Serves(site, client string) bool { return c.sites.Leases().Serves(site, client) }

func (c capacity) NodeSize(site string) int64 { return c.sites.Leases().NodeSize(site) }

func (c capacity) NewlyStranded() <-chan struct{} { return c.sites.Leases().NewlyStranded() }

func (c capacity) Withdraw(lot string) (*negotiation.Change, error) {
	return c.sites.Leases().Withdraw(lot), nil
}

func (c capacity) Lease(lot, buyer, need string, blocks []market.Block) (*negotiation.Change, error) {
	return c.sites.Leases().Sell(lot, leasesOf(buyer, need, blocks))
}

func (c capacity) LeaseAbroad(bid, site, buyer, need string, blocks []market.Block) (*negotiation.Change, error) {
	return c.sites.Leases().RecordRemote(bid, site, leasesOf(buyer, need, blocks))
}

func (c capacity) Idle(ctx context.Context, site string, from, to time.Time, slotSeconds int64) ([]api.Slot, error) {
	return c.sites.Leases().Idle(ctx, site, spanOf(from, to), slotSeconds)
}

// buyer serves workflows from the buying agent.
type buyer struct{ *market.Buyer }

func (b buyer) Buy(ctx context.Context, n billing.Need, fits metasched.Fits) (metasched.Purchase, error) {
	need := market.Need{
		ID: n.ID, Client: n.Client, Budget: n.Budget, From: n.Window.Start, To: n.Window.End, Elastic: n.Elastic,
		Fits: func(s market.Shape, from, to int64) (api.Money, bool) {
			return fits(billing.Shape(s), slottable.Span{Start: from, End: to})
		},
	}
	for _, shape := range n.Shapes {
		need.Shapes = append(need.Shapes, market.Shape(shape))
	}
	won, spent, err := b.Buyer.Buy(ctx, need)
	if won {
		return metasched.Purchase{State: metasched.Won, Spent: spent}, nil
	}
	return metasched.Purchase{State: metasched.Bidding}, err
}
