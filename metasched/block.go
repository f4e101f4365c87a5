package metasched

import (
	"context"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// Block is capacity that a tenant wants. It is booked as a bare task is.
type Block struct {
	Name   string          `json:"name"`
	Sites  []string        `json:"sites"`
	Demand adapters.Demand `json:"demand"`
	// Window is where it may lie.
	Window slottable.Span `json:"window"`
	// Seconds is its length. If Scaled is set, that is divided by the site's speed.
	Seconds int64 `json:"seconds"`
	Scaled  bool  `json:"scaled,omitzero"`
}

func workflowOf(blocks []Block, budget *api.Money) *workflow.Workflow {
	w := &workflow.Workflow{Budget: budget}
	for i, b := range blocks {
		t := workflow.Task{Name: b.Name, Sites: b.Sites, Demand: b.Demand, Fixed: b.Seconds, NotBefore: b.Window.Start, Deadline: b.Window.End}
		if b.Scaled {
			t.Fixed, t.Runtimes = 0, []agreement.Runtime{{Seconds: b.Seconds}}
		}
		w.Tasks, w.Groups = append(w.Tasks, t), append(w.Groups, []int{i})
	}
	return w
}

// blockOrder has no offer, since the client's is not about blocks.
func blockOrder(record *negotiation.Record, blocks []Block, budget *api.Money) *order {
	return &order{Request: negotiation.Request{Record: record}, blocks: blocks, workflow: workflowOf(blocks, budget)}
}

// tenantOrder is blockOrder for a request, which may be to change a live agreement.
func (p *Provider) tenantOrder(r negotiation.Request, blocks []Block, budget *api.Money) (*order, error) {
	if r.Prior == nil {
		return blockOrder(r.Record, blocks, budget), nil
	}
	a, err := p.load(r.Record)
	if err != nil {
		return nil, err
	}
	o, err := a.reorder()
	if err != nil {
		return nil, err
	}
	o.Prior, o.blocks, o.workflow = r.Prior, blocks, workflowOf(blocks, budget)
	return o, nil
}

// Blocks returns those that a tenant's agreement has asked for.
func (p *Provider) Blocks(id string) ([]Block, error) {
	s, err := schedules.Get(p.config.Store, id)
	if err != nil {
		return nil, err
	}
	return s.Blocks, nil
}

// QuoteBlocks is Quote for a tenant.
func (p *Provider) QuoteBlocks(ctx context.Context, r negotiation.Request, blocks []Block, budget *api.Money) (api.Status, error) {
	o, err := p.tenantOrder(r, blocks, budget)
	if err != nil || len(blocks) == 0 {
		return api.Status{}, err
	}
	status, err := p.quote(ctx, o)
	status.Bound = time.Time{} // of the blocks, which says nothing of the work
	return status, err
}

// PrepareBlocks is Prepare for a tenant, whose next Step follows once the change
// is in force.
func (p *Provider) PrepareBlocks(ctx context.Context, r negotiation.Request, blocks []Block, budget *api.Money) (*negotiation.Change, api.Status, error) {
	o, err := p.tenantOrder(r, blocks, budget)
	if err != nil {
		return nil, api.Status{}, err
	}
	if len(blocks) == 0 {
		change, _ := p.commit(o, &booking{})
		return change, api.Status{}, nil
	}
	return p.prepare(ctx, o)
}

// Outlook is a site, or a lease at one, as a client sees it. Its View is a copy,
// and is nil if the site has never answered.
type Outlook struct {
	plan.Site
	// Hourly returns what a claim costs. It is nil if nothing does.
	Hourly   func(adapters.Claim) Price
	Foreign  bool
	Shares   Shares
	Eviction int64
	// Hosts is set if the site names its nodes. The caller must not change it.
	Hosts []adapters.Node
}

// Shares is how a site divides a core, in hundredths. The zero value is a site that does not.
type Shares struct {
	// System is the part that applications never get, and Minimum is the least share of the rest.
	System, Minimum int64
}

// Outlooks returns all sites and leases, also those that are Closed to the client.
func (p *Provider) Outlooks(ctx context.Context, record *negotiation.Record) []Outlook {
	p.freshen(ctx, func(s *site) bool { return s.admits(record.Owner) })
	o := blockOrder(record, nil, nil)
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []Outlook
	for i, seen := range fork(p.views(o, o.workflow)).Sites {
		host := p.site(seen.Name)
		outlook := Outlook{Site: seen, Foreign: host.foreign(), Shares: host.Shares, Eviction: host.Eviction}
		if host.survey != nil {
			outlook.Hosts = host.survey.Nodes
		}
		if s := o.sites[i]; s.priced() {
			outlook.Hourly = func(c adapters.Claim) Price { return s.tariff(c).Hourly }
		}
		all = append(all, outlook)
	}
	return all
}

// RunsAs returns the user as whom a site runs a client's programs, or a Fault.
func (p *Provider) RunsAs(site, client string) (adapters.User, error) {
	return p.site(site).runsAs(client)
}

// IsForeign reports whether a site has a scheduler of its own.
func (p *Provider) IsForeign(name string) bool {
	s := p.site(name)
	return s != nil && s.foreign()
}
