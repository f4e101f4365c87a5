package registry

import (
	"maps"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

const agents store.Table[Agent] = "registry-agents" // by name

// maxPreferences bounds the other agents that one agent may state a preference for. It also
// bounds the learned preferences that are kept for it.
const maxPreferences = 1000

// Role is a side of a deal.
type Role string

// The roles. An agent may have both.
const (
	Provider Role = "provider"
	Consumer Role = "consumer"
)

// Registration is what an agent says of itself.
type Registration struct {
	Roles       []Role      `json:"roles,omitempty"` // none if it is not registered
	Location    string      `json:"location,omitempty"`
	Preferences Preferences `json:"preferences,omitzero"`
}

// Agent is a client, or a part of the service, as the registry knows it. Its maps are never changed in place.
type Agent struct {
	Name string `json:"name"`
	Registration
	Standing
}

// party is an agent in memory. It stays when the agent leaves, so that numbers are never reused.
type party struct {
	Agent
	number, owned int
}

func newcomer(name string) *Agent {
	return &Agent{Name: name, Standing: Standing{Satisfaction: neutral}}
}

// party needs r.mu for writing, and agent for reading.
func (r *Registry) party(name string) *party {
	if r.parties[name] == nil {
		r.parties[name] = &party{Agent: *newcomer(name), number: len(r.parties)}
	}
	return r.parties[name]
}

func (r *Registry) agent(name string) *Agent {
	if p := r.parties[name]; p != nil {
		return &p.Agent
	}
	return newcomer(name)
}

func (r *Registry) enterAgent(a *Agent) {
	r.link("/agents/"+a.Name, a.triples())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.party(a.Name).Agent = *a
}

// save writes agents. It needs r.changing.
func (r *Registry) save(changed ...*Agent) error {
	b := &store.Batch{}
	for _, a := range changed {
		agents.Put(b, a.Name, a)
	}
	if err := r.config.Store.Submit(b)(); err != nil {
		return err
	}
	for _, a := range changed {
		r.enterAgent(a)
	}
	return nil
}

func (g *Registration) check() error {
	p := g.Preferences
	values := slices.AppendSeq(slices.Collect(maps.Values(p.Agents)), maps.Values(p.Queries))
	if p.Default != nil {
		values = append(values, *p.Default)
	}
	switch {
	case len(g.Roles) == 0 || slices.ContainsFunc(g.Roles, func(r Role) bool { return r != Provider && r != Consumer }):
		return agreement.Invalid.In("roles", "give provider, consumer or both")
	case tooLong(g.Location) || len(p.Agents) > maxPreferences || slices.ContainsFunc(slices.Collect(maps.Keys(p.Agents)), tooLong):
		return agreement.TooLarge.Fault("a location or a name may have %d bytes, and preferences may name %d agents", maxName, maxPreferences)
	case slices.ContainsFunc(values, func(v float64) bool { return v < 0 || v > 1 }):
		return agreement.Invalid.In("preferences", "each must be from 0 to 1")
	}
	for kind := range p.Queries {
		if _, known := kinds[kind]; !known {
			return agreement.Invalid.In("preferences.queries", "%.40q is not offer, request, market, service, application or team", kind)
		}
	}
	return nil
}

// Register makes the client an agent, or replaces what it has said of itself.
func (r *Registry) Register(client negotiation.Client, g Registration) (*Agent, error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	g.Roles = slices.Compact(slices.Sorted(slices.Values(g.Roles)))
	r.changing.Lock()
	defer r.changing.Unlock()
	r.mu.RLock()
	a := *r.agent(client.Name)
	r.mu.RUnlock()
	a.Registration = g
	return &a, r.save(&a)
}

// Unregister removes an agent and its advertisements. Only the agent or an admin may. The
// agent's standing is kept, so that it cannot clear its load by leaving and registering again.
func (r *Registry) Unregister(client negotiation.Client, name string) (*Agent, error) {
	if name != client.Name && !client.Admin {
		return nil, agreement.Forbidden.Fault("only an admin removes another agent")
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	a, err := r.Agent(client, name)
	if err != nil {
		return nil, err
	}
	left := &Agent{Name: name, Standing: a.Standing}
	var b store.Batch
	agents.Put(&b, name, left)
	if err := r.drop(&b, r.idsWhere(func(e *entry) bool { return e.owner.Name == name })...); err != nil {
		return nil, err
	}
	r.enterAgent(left)
	return a, nil
}

// Agent returns a registered agent. Only it and admins see its preferences and choices.
func (r *Registry) Agent(client negotiation.Client, name string) (*Agent, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if a := r.agent(name); a.Roles != nil {
		return a.seenBy(client), nil
	}
	return nil, agreement.NotFound.Fault("%.70q is not registered: see \"parley registry register\"", name)
}

func (a *Agent) seenBy(client negotiation.Client) *Agent {
	seen := *a
	if a.Name != client.Name && !client.Admin {
		seen.Preferences = Preferences{}
		seen.Choices = nil
	}
	return &seen
}

// Agents returns the registered agents, by name.
func (r *Registry) Agents(client negotiation.Client) (all []*Agent) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, p := range r.parties {
		if p.Roles != nil {
			all = append(all, p.seenBy(client))
		}
	}
	slices.SortFunc(all, func(a, b *Agent) int { return strings.Compare(a.Name, b.Name) })
	return all
}
