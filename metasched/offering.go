package metasched

import (
	"cmp"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
)

// Offering is what a site has to offer: so many nodes, each at least this large.
type Offering struct {
	Site          string
	Nodes         int64
	Cores, Memory int64     // memory in bytes
	NodeHour      api.Money // rounded up
}

// Offerings returns those of the sites that take bookings, as last surveyed. It calls no site.
func (p *Provider) Offerings() (all []Offering) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sites() {
		if s.survey == nil || s.problem != nil || s.paused || s.Volunteers || s.coresPerNode() == 0 {
			continue
		}
		o := Offering{Site: s.Name, Nodes: int64(len(s.survey.Nodes)), Cores: s.coresPerNode()}
		for _, n := range s.survey.Nodes {
			o.Memory = min(cmp.Or(o.Memory, n.Memory), n.Memory)
		}
		node := adapters.Claim{Hosts: []string{"any"}}
		if pool := s.survey.Pool; pool != nil {
			o.Nodes, o.Memory, node.Hosts = pool.Nodes, pool.MemoryPerNode, nil
		}
		node.Cores, node.Memory = o.Cores, o.Memory
		o.NodeHour = api.Money(s.Prices.Hourly(node)).Plus(pricePerMinorUnit-1) / pricePerMinorUnit
		all = append(all, o)
	}
	return all
}
