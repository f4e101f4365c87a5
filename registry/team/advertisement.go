package team

import (
	"net/url"

	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
	"parley.example/parley/registry"
)

// Resource returns a machine in the registry's terms.
func Resource(m api.Machine) registry.Resource {
	return registry.Resource{
		CPUs:     registry.Of(m.CPUs),
		GHz:      registry.Of(m.GHz),
		MemoryMB: registry.Of(m.MemoryMB),
		DiskGB:   registry.Of(m.DiskGB),
		Software: m.Software,
	}
}

// Advertisements is a registry.Source. A team offers so many machines, each at
// least like its smallest, and names its needs for as long as it has room.
func (s *Service) Advertisements() (all []registry.Advertisement) {
	for _, t := range s.Teams(negotiation.Client{}) {
		a := registry.Advertisement{Kind: registry.Team, Name: t.Name, Owner: t.Founder, URL: "/v1/teams/" + url.PathEscape(t.Name)}
		if len(t.Members) < t.Limit {
			t.Needs.CPUs = max(1, t.Needs.CPUs)
			a.Needs = new(Resource(t.Needs))
		}
		if leader := t.Leader(); leader != nil {
			least := leader.Machine
			for _, m := range t.Members {
				least = api.Machine{
					CPUs: min(least.CPUs, m.Machine.CPUs), GHz: min(least.GHz, m.Machine.GHz), MemoryMB: min(least.MemoryMB, m.Machine.MemoryMB),
					DiskGB: min(least.DiskGB, m.Machine.DiskGB), Software: t.Needs.Software,
				}
			}
			a.Owner = leader.Owner
			a.Resource = Resource(least)
			a.Quantity = registry.Of(len(t.Members))
		}
		all = append(all, a)
	}
	return all
}
