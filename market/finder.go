package market

import (
	"context"
	"slices"
	"strings"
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

// find returns the markets that the registry has for a need.
func (s *Server) find(ctx context.Context, n *Need) (found []*market, err error) {
	names, err := s.config.Finder.Here(ctx, n)
	for _, name := range names {
		if m, err := s.market(name); err == nil {
			found = append(found, m)
		}
	}
	return found, err
}

// referral tells a client where else it could bid. The agent bids only at
// the Peers, where this service has an account that it may spend from.
func (s *Server) referral(ctx context.Context, n *Need) string {
	addresses := s.config.Finder.Elsewhere(ctx, n)
	if len(addresses) == 0 {
		return ""
	}
	return "; with an account on another Parley, you can bid for that time at " + strings.Join(addresses[:min(len(addresses), maxReferrals)], " or ")
}

// Trading reports whether any market is open, or one could be found elsewhere.
func (s *Server) Trading() bool {
	return s.config.Finder.Federated() || slices.ContainsFunc(s.config.Peers, Peer.buys) ||
		slices.ContainsFunc(s.all(), func(m *market) bool { return !m.current().Closed })
}
