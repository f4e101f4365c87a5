package metasched

import (
	"context"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// pageSlots is the most slots in one answer.
const pageSlots = 1000

// Sites says how each site stands, for a client.
func (p *Provider) Sites(ctx context.Context, client negotiation.Client) []agreement.SiteStatus {
	p.freshen(ctx, func(*site) bool { return true })
	p.mu.Lock()
	defer p.mu.Unlock()
	all := make([]agreement.SiteStatus, len(p.sites))
	for i, s := range p.sites {
		status := agreement.SiteStatus{Name: s.Name, Adapter: s.Kind, Healthy: s.problem == nil, Bookable: s.admits(client.Name), Speed: s.Speed}
		if s.view != nil {
			status.Capacity = s.view.Free(adapters.Instant(adapters.Idle))
		}
		if s.problem != nil {
			status.Problem = s.problem.Error()
		} else {
			status.Free = s.view.Free(adapters.Instant(p.now()))
		}
		for name, price := range s.Prices {
			if status.Prices == nil {
				status.Prices = map[string]string{}
			}
			status.Prices[name] = price.String()
		}
		if client.Admin {
			status.Unknown = s.unknown
		}
		all[i] = status
	}
	return all
}

// Slots returns what is free at a site within a span, cut wherever that
// changes. A long answer stops short of the span's end.
func (p *Provider) Slots(ctx context.Context, name string, within slottable.Span) ([]agreement.Slot, error) {
	s := p.site(name)
	if s == nil {
		return nil, agreement.NotFound.Fault("there is no site %.60q", name)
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
	var slots []agreement.Slot
	for start := within.Start; start < within.End && len(slots) < pageSlots; {
		end := min(view.NextChange(start), within.End)
		slots = append(slots, agreement.Slot{Start: utc(start), End: utc(end), Free: view.Free(adapters.Instant(start))})
		start = end
	}
	return slots, nil
}
