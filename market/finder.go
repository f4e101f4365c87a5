package market

import (
	"context"
	"slices"
	"strings"

	"parley.example/parley/market/auction"
)

// Finder is the registry, as the buying agent needs it.
type Finder interface {
	// Here returns the names of this service's markets that trade a need's time, best for its client first.
	Here(ctx context.Context, n *Need) ([]string, error)
	// Elsewhere returns the addresses of such markets on other Parleys.
	Elsewhere(ctx context.Context, n *Need) []string
	// Federated reports whether there are other Parleys to ask.
	Federated() bool
}

// maxReferrals bounds the markets that a refusal names.
const maxReferrals = 3

// localMarkets returns the open markets here that trade a need's time and admit its client.
func (b *Buyer) localMarkets(ctx context.Context, n *Need) (found []*Status, err error) {
	names, err := b.finder.Here(ctx, n)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		m, err := b.exchange.fullStatus(name)
		if err != nil {
			return nil, err
		}
		if !m.Closed && m.checkTrader(m.Opener, n.Client, auction.Bid) == nil {
			found = append(found, &m)
		}
	}
	return found, nil
}

// referral tells a client where else it could bid. The agent bids only at
// the Peers, where this service has an account that it may spend from.
func (b *Buyer) referral(ctx context.Context, n *Need) string {
	addresses := b.finder.Elsewhere(ctx, n)
	if len(addresses) == 0 {
		return ""
	}
	return "; with an account on another Parley, you can bid for that time at " + strings.Join(addresses[:min(len(addresses), maxReferrals)], " or ")
}

// Trading reports whether any market is open, or one could be found elsewhere.
func (b *Buyer) Trading() bool {
	return b.finder.Federated() || slices.ContainsFunc(b.remote.peers, Peer.buys) || len(b.exchange.open()) > 0
}
