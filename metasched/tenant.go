package metasched

import (
	"context"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// Tenant is a provider that has this one book blocks for its agreements, and decides
// itself what runs in them. It passes Advance, Describe and End on to this one.
type Tenant interface {
	// Step takes in what the runs have reported, and starts others. It is called when a
	// run or a block changes, and at the time that it last returned. Done completes the agreement.
	Step(ctx context.Context, t *Tenancy) (next int64, err error)
	// Vacate stops the runs of an agreement that is ending.
	Vacate(t *Tenancy) error
}

// tenantStep is the form of Tenant.Step.
type tenantStep = func(context.Context, *Tenancy) (next int64, err error)

// Done is what a Step returns once nothing is left to do.
const Done int64 = 0

// Host makes a tenant of the provider with a name. It comes before Recover.
func (p *Provider) Host(provider string, t Tenant) { p.tenants[provider] = t }

// blockRequest returns the request for a tenant's blocks. It has no offer, since the client's is not about blocks.
func (p *Provider) blockRequest(asked negotiation.Request, blocks []timetable.Block, budget *api.Money) (*request, error) {
	r, err := p.reader.requestOf(asked)
	if err != nil {
		return nil, err
	}
	r.blocks = blocks
	r.Workflow = timetable.WorkflowOf(blocks, budget)
	return r, nil
}

// QuoteBlocks is Quote for a tenant.
func (p *Provider) QuoteBlocks(ctx context.Context, asked negotiation.Request, blocks []timetable.Block, budget *api.Money) (api.Status, error) {
	r, err := p.blockRequest(asked, blocks, budget)
	if err != nil || len(blocks) == 0 {
		return api.Status{}, err
	}
	status, err := p.quote(ctx, r)
	status.Bound = time.Time{} // it is the blocks' bound, which says nothing of the work
	return status, err
}

// PrepareBlocks is Prepare for a tenant, whose next Step follows once the change is in force.
func (p *Provider) PrepareBlocks(ctx context.Context, asked negotiation.Request, blocks []timetable.Block, budget *api.Money) (*negotiation.Change, api.Status, error) {
	r, err := p.blockRequest(asked, blocks, budget)
	if err != nil {
		return nil, api.Status{}, err
	}
	if len(blocks) > 0 {
		return p.prepare(ctx, r)
	}
	s := p.newStep(r.record, nil)
	s.commit(r, &booking{Proposal: &placement.Proposal{Reading: r.Reading}})
	return s.change, api.Status{}, s.flush()
}

// Blocks returns the blocks that a tenant's agreement has asked for.
func (p *Provider) Blocks(id string) ([]timetable.Block, error) {
	schedule, err := timetable.ReadSchedule(p.config.Store, id)
	if err != nil {
		return nil, err
	}
	return schedule.Blocks, nil
}

// Snapshots returns all sites and leases as an agreement's client sees them, also those that are Closed to it.
func (p *Provider) Snapshots(ctx context.Context, record *negotiation.Record) []*sites.Snapshot {
	p.sites.Freshen(ctx, func(s *sites.Site) bool { return s.Admits(record.Owner) })
	return p.sites.Snapshots(sites.Query{Client: record.Owner, Hold: record.Hold != nil})
}

// Visit takes a step out of time, with act in place of the tenant's Step. It does
// nothing unless the agreement is in force and belongs to the provider.
func (p *Provider) Visit(ctx context.Context, provider, id string, act tenantStep) error {
	ctx = context.WithoutCancel(ctx)
	return p.lifecycle.Update(ctx, id, func(record *negotiation.Record) (*negotiation.Change, error) {
		if record.State != api.Observed || record.Provider != provider {
			return nil, nil
		}
		s, err := p.begin(record)
		if err != nil {
			return nil, err
		}
		s.visit = act
		return s.take(ctx)
	})
}

// stepTenant lets the agreement's tenant, if it has one, take its step.
func (s *step) stepTenant(ctx context.Context) error {
	tenant := s.provider.tenants[s.record.Provider]
	if tenant == nil {
		return nil
	}
	act := tenant.Step
	if s.visit != nil {
		act = s.visit
	}
	tenancy := &Tenancy{step: s}
	next, err := act(ctx, tenancy)
	if err != nil {
		return err
	}
	s.table.Wake = next
	if next == Done {
		for _, place := range tenancy.Places() {
			tenancy.Release(place)
		}
	}
	return nil
}

// vacate lets the tenant of an agreement that is ending stop its runs.
func (s *step) vacate() error {
	tenant := s.provider.tenants[s.record.Provider]
	if tenant == nil {
		return nil
	}
	s.provider.dispatcher.Loans().Leave(s.record.ID)
	return tenant.Vacate(&Tenancy{step: s})
}
