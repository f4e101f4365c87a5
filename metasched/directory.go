package metasched

import (
	"cmp"
	"context"
	"errors"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// pageSlots is the most slots in one answer.
const pageSlots = 1000

// Sites says how each site stands, for a client.
func (p *Provider) Sites(ctx context.Context, client negotiation.Client) []api.SiteStatus {
	p.freshen(ctx, func(*site) bool { return true })
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []api.SiteStatus
	for _, s := range p.sites() {
		if errors.Is(s.problem, adapters.ErrGone) {
			continue
		}
		status := api.SiteStatus{Name: s.Name, Adapter: s.Kind, Healthy: s.problem == nil, Bookable: s.admits(client.Name) && !s.leasesOnly(), Speed: s.Speed}
		if s.view != nil {
			status.Capacity = s.view.Free(adapters.Instant(adapters.Idle))
		}
		switch {
		case s.problem != nil:
			status.Problem = s.problem.Error()
		case s.stinted > p.now():
			status.Healthy, status.Problem = false, errShortGrant.Error()
		default:
			status.Free = s.view.Free(adapters.Instant(p.now()))
		}
		for name, price := range s.Prices {
			if status.Prices == nil {
				status.Prices = map[string]string{}
			}
			status.Prices[name] = price.String()
		}
		if relay, ok := s.Adapter.(adapters.Relay); ok {
			status.Route = relay.Route()
		}
		if status.Paused, status.CoresPerNode = s.paused, s.coresPerNode(); client.Admin {
			status.Unknown = s.unknown
			if s.survey != nil && max(s.survey.Skew, -s.survey.Skew) > maxSkew {
				status.Warning = describeSkew(s.survey.Skew)
			}
			if s.leasesOnly() && !s.Buys {
				status.Warning = "it " + notOpened
			}
			if p.unconfirmed() && (s.foreign() || s.runner != nil) {
				status.Warning = "it " + awaitsConfirmation
			}
		}
		all = append(all, status)
	}
	return all
}

func (s *site) coresPerNode() (least int64) {
	if s.survey == nil {
		return 0
	} else if s.survey.Pool != nil {
		return s.survey.Pool.CoresPerNode
	}
	for _, n := range s.survey.Nodes {
		least = min(cmp.Or(least, n.Cores), n.Cores)
	}
	return least
}

// Slots returns what is free at a site within a span, cut wherever that
// changes. A long answer stops short of the span's end.
func (p *Provider) Slots(ctx context.Context, name string, within slottable.Span) ([]api.Slot, error) {
	s, err := p.findSite(name)
	if err != nil {
		return nil, err
	}
	p.freshen(ctx, func(other *site) bool { return other == s })
	p.mu.Lock()
	view, problem := s.view, s.problem
	if problem == nil {
		view = view.Fork()
	}
	p.mu.Unlock()
	if problem != nil {
		return nil, agreement.Unavailable.In("site "+name, "it cannot be reached (%v)", problem)
	}
	var slots []api.Slot
	for start := within.Start; start < within.End && len(slots) < pageSlots; {
		end := min(view.NextChange(start), within.End)
		slots = append(slots, api.Slot{Start: utc(start), End: utc(end), Free: view.Free(adapters.Instant(start))})
		start = end
	}
	return slots, nil
}

// Health says whether each site answered when it was last asked, and asks none.
func (p *Provider) Health() map[string]bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	healthy := map[string]bool{}
	for _, s := range p.sites() {
		healthy[s.Name] = s.problem == nil
	}
	return healthy
}
