package metasched

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

// order is an offer on its way to a plan.
type order struct {
	negotiation.Request
	options   []int // how many each of its choice points has
	selection workflow.Selection
	workflow  *workflow.Workflow // nil until its choices are made
	blocks    []Block            // what that was made of, if it is a tenant's
	effort    plan.Effort
	account   account
	thrifty   bool             // it only gains time, which is worth no money
	sites     []*site          // those of its requests, in the same order
	gates     map[string]int64 // when the agreements that it waits for should end
	prior     *prior           // nil for a new agreement

	// ahead has views that a move may use in place of the live ones.
	ahead map[*site]outlook

	// What sites have refused it, by site.
	closed  map[string]error
	refused map[string][]adapters.Claim
}

func (p *Provider) newOrder(r negotiation.Request) (*order, error) {
	o := &order{Request: r, options: workflow.ChoicePoints(r.Offer), selection: workflow.Selection{Origin: p.now()}}
	var err error
	if o.effort, err = plan.ParseEffort(r.Offer.Context.Effort); err != nil {
		return nil, agreement.Invalid.In("effort", "%v", err)
	}
	if r.Prior != nil {
		a, err := p.load(r.Record)
		if err == nil {
			o.prior, err = a.prior()
		}
		if err != nil {
			return nil, err
		}
		was := o.prior.schedule.Selection
		o.account = o.prior.schedule.Account
		o.selection.Origin, o.selection.Skipped = was.Origin, was.Skipped
		if slices.Equal(o.options, workflow.ChoicePoints(r.Prior)) {
			o.options, o.selection.Choices = nil, was.Choices
		}
	}
	if len(o.options) == 0 {
		o.workflow, err = p.read(o, o.selection)
	}
	return o, err
}

// read returns the workflow that a selection makes of the order's offer.
func (p *Provider) read(o *order, selection workflow.Selection) (*workflow.Workflow, error) {
	w, err := workflow.Read(o.Offer, selection)
	if err == nil && o.prior == nil { // in a live agreement, some deadlines may be behind us
		err = w.CheckDeadlines(p.now())
	}
	if fault, ok := errors.AsType[*agreement.Fault](err); ok && fault.Code == agreement.BadWindow {
		fault.Cause += fmt.Sprintf(" (the service's time is %s)", formatTime(p.now()))
	}
	for i := 0; err == nil && i < len(w.Tasks); i++ {
		if w.Tasks[i].Program != nil {
			err = p.CheckStaging(&w.Tasks[i])
		}
	}
	if err != nil {
		return nil, err
	}
	gates, err := p.gateEnds(w, o.Record)
	if o.gates == nil {
		o.gates = gates
	} else {
		maps.Copy(o.gates, gates)
	}
	return w, err
}

// Check implements negotiation.Provider.
func (p *Provider) Check(r negotiation.Request) error {
	_, err := p.newOrder(r)
	return err
}

// mayUse reports whether any task could be placed at the site.
func (o *order) mayUse(s *site) bool {
	return s.admits(o.Record.Owner) && (len(o.options) > 0 ||
		slices.ContainsFunc(o.workflow.Tasks, func(t workflow.Task) bool { return t.Length(s.Name, s.Speed) > 0 }))
}

// request returns what the planner needs for one reading of an order. Its views
// may be the live ones, so it needs p.mu.
func (p *Provider) request(o *order, w *workflow.Workflow) (r plan.Request, err error) {
	switch r = p.views(o, w); {
	case o.prior == nil:
		o.blockRefused(r)
	case o.prior.packed():
		o.blockRefused(fork(r))
		o.prior.open(r, o.sites)
		r, err = o.prior.pin(r, o.sites, func(plan.Request) {})
	default:
		o.prior.open(fork(r), o.sites)
		r, err = o.prior.pin(r, o.sites, o.blockRefused)
	}
	return afterGates(r, o.gates), err
}

// views returns a request on the live views. It needs p.mu.
func (p *Provider) views(o *order, w *workflow.Workflow) plan.Request {
	if o.sites == nil { // plans point into it, so a new lease must not shift it
		o.sites = o.narrow(p.sitesFor(o.Record.Owner), w)
	}
	r := plan.Request{Workflow: w, Bandwidth: p.config.Bandwidth, Now: p.now(), Sites: make([]plan.Site, len(o.sites))}
	for i, s := range o.sites {
		ps := s.forPlanning(o.Record.Owner, r.Now)
		if ps.View = o.limit(s, ps.View, w, r.Now); o.Record.Hold != nil && s.rules.MaxOpenHolds > 0 &&
			int64(len(s.openHolds(o.Record.Owner))) >= s.rules.MaxOpenHolds {
			ps.Closed = cmp.Or(ps.Closed, s.tooManyHolds())
		}
		if err := o.closed[s.Name]; err != nil && s.lessee == "" {
			ps.Closed = err
		}
		if w.Leases != "" && ps.Leased != (w.Leases == agreement.OnlyLeases) {
			ps.Closed = agreement.NeverFits.Fault("has no room for it with leases set to %q", w.Leases)
		}
		if r.Sites[i] = ps; w.Repeat != nil {
			r.Sites[i].Nodes = nil // envelopes would hold the days between
		}
	}
	return r
}

// close rules a site out for the order, and reports whether that is new.
func (o *order) close(site string, reason error) bool {
	if o.closed == nil {
		o.closed = map[string]error{}
	}
	isNew := o.closed[site] == nil
	o.closed[site] = reason
	return isNew
}

// blockRefused keeps a site from being asked again for what it refused, if its
// view does not show why it did.
func (o *order) blockRefused(r plan.Request) {
	for i := range r.Sites {
		s := &r.Sites[i]
		for _, claim := range o.refused[s.Name] {
			if s.View.Fits(claim) {
				s.View = s.View.Fork()
				s.View.Occupy(claim)
			}
		}
	}
}

func fork(r plan.Request) plan.Request {
	for i, s := range r.Sites {
		if s.View != nil {
			r.Sites[i].View = s.View.Fork()
		}
	}
	return r
}

// sketch is a plan that holds nothing, and what it was made of.
type sketch struct {
	plan.Request
	*plan.Plan
}

// sketch plans one reading of an order on a snapshot of the views.
func (p *Provider) sketch(o *order, w *workflow.Workflow) (sketch, error) {
	p.mu.Lock()
	request, err := p.request(o, w)
	request = fork(request)
	p.mu.Unlock()
	if err != nil {
		return sketch{}, err
	}
	// The best effort is spent on one reading of an offer, not on each that is tried.
	if o.effort == plan.Fast || w == o.workflow && w.Repeat == nil {
		request.Effort = o.effort
	}
	best, err := plan.Pack(request)
	return sketch{request, best}, err
}

// withFreshViews calls try once the foreign sites that the order may use have
// been surveyed, or have kept it waiting long enough. Only an order that cannot
// do without a slow site waits for it to the end.
func (p *Provider) withFreshViews(ctx context.Context, o *order, try func() error) error {
	pending := p.freshen(ctx, o.mayUse)
	err := try()
	if len(pending) > 0 && agreement.CodeOf(err) == agreement.Unavailable {
		for _, r := range pending {
			r.await(ctx, nil)
		}
		err = try()
	}
	if b, ok := errors.AsType[*blocked](err); ok {
		err = p.refuseResize(o, b)
	}
	if fault, ok := errors.AsType[*agreement.Fault](err); ok && (fault.Code == agreement.DoesNotFit || fault.Code == agreement.NeverFits) {
		p.withRules(o, fault)
	}
	return err
}

// Quote implements negotiation.Provider.
func (p *Provider) Quote(ctx context.Context, r negotiation.Request) (api.Status, error) {
	o, err := p.newOrder(r)
	if err != nil {
		return api.Status{}, err
	}
	return p.quote(ctx, o)
}

func (p *Provider) quote(ctx context.Context, o *order) (api.Status, error) {
	var s sketch
	if err := p.withFreshViews(ctx, o, func() (err error) {
		s, err = p.withinBudget(o)
		return err
	}); err != nil {
		return api.Status{}, p.mentionLease(o, err)
	}
	status := s.outline(o)
	status.Bound = utc(s.Bound)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, site := range p.sites() {
		if site.rules.ApprovalAbove > 0 && site.needsApproval(s.tasks(o)) {
			status.Notes = append(status.Notes, "it would wait for an admin's approval, for its size at "+site.Name)
		}
	}
	return status, nil
}

func formatTime(unix int64) string { return utc(unix).Format(time.RFC3339) }

func utc(unix int64) time.Time { return time.Unix(unix, 0).UTC() }
