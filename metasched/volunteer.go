package metasched

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/workflow"
)

// anyone stands for every client in the list of those that a volunteer works for.
const anyone = "*"

// volunteers returns a site's nodes as last surveyed, if they are other people's.
func (s *site) volunteers() []adapters.Node {
	if told := s.told.Load(); told != nil && s.Volunteers {
		return told.Nodes
	}
	return nil
}

func (s *site) priced() bool {
	return len(s.Prices) > 0 || slices.ContainsFunc(s.volunteers(), func(n adapters.Node) bool { return len(n.Wages) > 0 })
}

// tariff returns what a claim costs at the site, and who is paid.
func (s *site) tariff(c adapters.Claim) (t tariff) {
	if t.Hourly = s.Prices.Hourly(c); t.Hourly > 0 {
		t.Payee = s.Owner
	}
	for _, n := range s.volunteers() {
		if slices.Contains(c.Hosts, n.Name) {
			t.Wages = append(t.Wages, n.Wages...)
		}
	}
	for _, w := range t.Wages {
		t.Hourly += Price(w.Hourly * pricePerMinorUnit)
	}
	return t
}

// withoutUnwilling returns a view in which the nodes that do not work for a client are taken for good.
func (s *site) withoutUnwilling(view adapters.View, client string) adapters.View {
	return s.without(view, func(n adapters.Node) bool {
		return !slices.Contains(n.Clients, client) && !slices.Contains(n.Clients, anyone)
	})
}

func (s *site) without(view adapters.View, unwanted func(adapters.Node) bool) adapters.View {
	taken := adapters.Claim{Span: forever}
	for _, n := range s.volunteers() {
		if unwanted(n) {
			taken.Hosts = append(taken.Hosts, n.Name)
		}
	}
	if view != nil && len(taken.Hosts) > 0 {
		view = view.Fork()
		view.Occupy(taken)
	}
	return view
}

// narrow leaves out the volunteers' sites that a workflow does not name, of which
// there may be many. Until an order's choices are made, it may name any.
func (o *order) narrow(sites []*site, w *workflow.Workflow) []*site {
	if len(o.options) > 0 || len(w.Tasks) == 0 || !slices.ContainsFunc(sites, func(s *site) bool { return s.Volunteers }) {
		return sites
	}
	named := map[string]bool{}
	for i := range w.Tasks {
		for _, name := range w.Tasks[i].NamedSites() {
			named[name] = true
		}
	}
	if o.prior != nil {
		for _, t := range o.prior.tasks {
			named[t.Site] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(sites), func(s *site) bool { return s.Volunteers && !named[s.Name] })
}
