package sites

import (
	"cmp"
	"context"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// pageSlots is the most slots in one answer.
const pageSlots = 1000

// Statuses says how each site stands, for a client.
func (d *Directory) Statuses(ctx context.Context, client negotiation.Client) []api.SiteStatus {
	d.Freshen(ctx, func(*Site) bool { return true })
	var all []api.SiteStatus
	for _, s := range d.All() {
		if !s.Gone() {
			all = append(all, s.status(client))
		}
	}
	return all
}

func (s *Site) status(client negotiation.Client) api.SiteStatus {
	now := s.directory.now()
	status := api.SiteStatus{
		Name:         s.Name,
		Adapter:      s.Kind,
		Speed:        s.Speed,
		Bookable:     s.Admits(client.Name) && !s.leasesOnly(),
		Owned:        s.Owner == client.Name,
		CoresPerNode: s.smallestNode().Cores,
	}
	s.locked(func() {
		status.Paused = s.paused
		if s.problem() != nil {
			status.Problem = s.problem().Error()
		} else if s.Foreign() && s.foreign.suspendedUntil > now {
			status.Problem = errShortGrant.Error()
		}
		if s.Foreign() && client.Admin {
			status.Unknown = s.foreign.unknown
		}
	})
	status.Healthy = status.Problem == ""
	if view := s.View(); view != nil {
		status.Capacity = view.Free(adapters.Instant(adapters.Idle))
		if status.Healthy {
			status.Free = view.Free(adapters.Instant(now))
		}
	}
	if survey := s.survey.Load(); survey != nil {
		status.Notes = survey.Notes
	}
	if len(s.Prices) > 0 {
		status.Prices = map[string]string{}
	}
	for name, price := range s.Prices {
		status.Prices[name] = price.String()
	}
	if relay, ok := s.Adapter.(adapters.Relay); ok {
		status.Route = relay.Route()
	}
	if client.Admin {
		status.Warning = s.warning()
	}
	return status
}

// warning returns the most pressing thing that the site's admin should know.
func (s *Site) warning() string {
	survey := s.survey.Load()
	switch {
	case s.directory.Guard.unconfirmed() && (s.Foreign() || s.Executor != nil):
		return "it " + awaitsConfirmation
	case s.leasesOnly() && !s.Buys:
		return "it " + onlyLeases
	case survey != nil && isSkewed(survey):
		return describeSkew(survey.Skew)
	}
	return ""
}

// smallestNode returns the cores and memory that every node of the site has.
func (s *Site) smallestNode() adapters.Claim {
	survey := s.survey.Load()
	if survey == nil {
		return adapters.Claim{}
	}
	if survey.Pool != nil {
		return adapters.Claim{Cores: survey.Pool.CoresPerNode, Memory: survey.Pool.MemoryPerNode}
	}
	return smallestOf(survey.Nodes)
}

func smallestOf(nodes []adapters.Node) (node adapters.Claim) {
	for _, n := range nodes {
		node.Cores = min(cmp.Or(node.Cores, n.Cores), n.Cores)
		node.Memory = min(cmp.Or(node.Memory, n.Memory), n.Memory)
	}
	return node
}

// Slots returns what is free at a site within a span, cut wherever that changes.
// A long answer stops short of the span's end.
func (d *Directory) Slots(ctx context.Context, name string, within slottable.Span) ([]api.Slot, error) {
	s, err := d.Get(name)
	if err != nil {
		return nil, err
	}
	s.Freshen(ctx)
	if problem := s.Problem(); problem != nil {
		return nil, agreement.Unavailable.In("site "+name, "it cannot be reached (%v)", problem)
	}
	var slots []api.Slot
	for span, free := range s.View().Slots(within.Start) {
		if span.Start >= within.End || len(slots) == pageSlots {
			break
		}
		slots = append(slots, api.Slot{Start: api.Time(span.Start), End: api.Time(min(span.End, within.End)), Free: free})
	}
	return slots, nil
}

// Health says whether each site answered when it was last asked. It calls no site.
func (d *Directory) Health() map[string]bool {
	healthy := map[string]bool{}
	for _, s := range d.All() {
		healthy[s.Name] = s.Problem() == nil
	}
	return healthy
}

// Offering is what a site has to offer: a number of nodes, each at least this large.
type Offering struct {
	Site          string
	Nodes         int64
	Cores, Memory int64     // memory in bytes
	NodeHour      api.Money // rounded up
}

// Offerings returns the offerings of the sites that take bookings, as last surveyed. It calls no site.
func (d *Directory) Offerings() []Offering {
	var all []Offering
	for _, s := range d.All() {
		var available bool
		s.locked(func() { available = s.problem() == nil && !s.paused })
		node := s.smallestNode()
		if !available || s.Team || node.Cores == 0 {
			continue
		}
		survey := s.survey.Load()
		offering := Offering{Site: s.Name, Nodes: int64(len(survey.Nodes)), Cores: node.Cores, Memory: node.Memory}
		if survey.Pool != nil {
			offering.Nodes = survey.Pool.Nodes
		} else {
			node.Hosts = []string{"any"} // so that a price for nodes counts
		}
		offering.NodeHour = s.Prices.Hourly(node).For(3600)
		all = append(all, offering)
	}
	return all
}

// poolOf describes a cluster as so many of its smallest nodes. It returns nil if there are none.
func poolOf(nodes []adapters.Node) *adapters.Pool {
	if len(nodes) == 0 {
		return nil
	}
	smallest := smallestOf(nodes)
	if smallest.Cores == 0 {
		return nil
	}
	return &adapters.Pool{Nodes: int64(len(nodes)), CoresPerNode: smallest.Cores, MemoryPerNode: smallest.Memory}
}
