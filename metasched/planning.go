package metasched

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

// smallWorkflow is the most tasks that are planned on the live views, under the
// lock, so that their plan cannot go stale.
const smallWorkflow = 4

// order is an offer on its way to a plan.
type order struct {
	negotiation.Request
	workflow *workflow.Workflow

	// What sites have refused it, by site.
	closed  map[string]error
	refused map[string][]adapters.Claim
}

func (p *Provider) newOrder(r negotiation.Request) (*order, error) {
	w, err := workflow.Read(r.Offer)
	if err == nil {
		err = w.CheckDeadlines(p.now())
	}
	if fault, ok := errors.AsType[*agreement.Fault](err); ok && fault.Code == agreement.BadWindow {
		fault.Cause += fmt.Sprintf(" (the service's time is %s)", formatTime(p.now()))
	}
	return &order{Request: r, workflow: w}, err
}

// mayUse reports whether any task could be placed at the site.
func (o *order) mayUse(s *site) bool {
	return s.admits(o.Record.Owner) && slices.ContainsFunc(o.workflow.Tasks, func(t workflow.Task) bool { return t.Length(s.Name, s.Speed) > 0 })
}

// request returns what the planner needs, on the live views. It needs p.mu.
func (p *Provider) request(o *order) plan.Request {
	r := plan.Request{Workflow: o.workflow, Bandwidth: p.config.Bandwidth, Now: p.now(), Sites: make([]plan.Site, len(p.sites))}
	for i, s := range p.sites {
		ps := s.forPlanning(o.Record.Owner)
		if err := o.closed[s.Name]; err != nil {
			ps.Closed = err
		}
		for _, claim := range o.refused[s.Name] {
			// If the view does not show why the site refused, it must not be asked again.
			if ps.View.Fits(claim) {
				ps.View = ps.View.Fork()
				ps.View.Occupy(claim)
			}
		}
		r.Sites[i] = ps
	}
	return r
}

// snapshot is request for use without p.mu.
func (p *Provider) snapshot(o *order) plan.Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fork(p.request(o))
}

func fork(r plan.Request) plan.Request {
	for i, s := range r.Sites {
		if s.View != nil {
			r.Sites[i].View = s.View.Fork()
		}
	}
	return r
}

// withFreshViews calls try once the foreign sites that the order may use have
// been surveyed, or have kept it waiting long enough. Only an order that cannot
// do without a slow site waits for it to the end.
func (p *Provider) withFreshViews(ctx context.Context, o *order, try func() error) error {
	pending := p.freshen(ctx, o.mayUse)
	err := try()
	if code := agreement.CodeOf(err); len(pending) == 0 || code != agreement.Unavailable {
		return err
	}
	for _, r := range pending {
		r.await(ctx, nil)
	}
	return try()
}

// Quote implements negotiation.Provider.
func (p *Provider) Quote(ctx context.Context, r negotiation.Request) (agreement.Status, error) {
	o, err := p.newOrder(r)
	if err != nil {
		return agreement.Status{}, err
	}
	var status agreement.Status
	err = p.withFreshViews(ctx, o, func() error {
		request := p.snapshot(o)
		best, err := plan.Make(request)
		if err != nil {
			return err
		}
		if best.Late >= 0 {
			return refuse(o, request, best)
		}
		status = outline(o.workflow, request, best)
		return nil
	})
	return status, err
}

// claim plans an order and takes its plan in the live views.
func (p *Provider) claim(o *order) (*booking, error) {
	var best *plan.Plan
	if w := o.workflow; len(w.Tasks) > smallWorkflow || len(w.Groups) < len(w.Tasks) {
		request := p.snapshot(o)
		var err error
		if best, err = plan.Make(request); err != nil {
			return nil, err
		}
		if best.Late >= 0 {
			return nil, refuse(o, request, best)
		}
	}

	p.mu.Lock()
	if best != nil {
		if b := p.take(o, best); b != nil {
			p.mu.Unlock()
			return b, nil
		}
	}
	request := p.request(o)
	best, err := replan(request, best)
	var b *booking
	if err == nil && best.Late < 0 {
		b = p.take(o, best)
	} else {
		request = fork(request)
	}
	p.mu.Unlock()

	switch {
	case err != nil:
		return nil, err
	case best.Late >= 0:
		return nil, refuse(o, request, best)
	case b == nil:
		return nil, errors.New("a plan does not fit the views that it was made on")
	}
	return b, nil
}

// replan re-times a plan that has gone stale, if there is one, and otherwise
// plans anew. Contention alone therefore never causes a refusal.
func replan(request plan.Request, stale *plan.Plan) (*plan.Plan, error) {
	if stale != nil {
		if fresh := plan.Retime(request, stale); fresh != nil {
			return fresh, nil
		}
	}
	return plan.Make(request)
}

func formatTime(unix int64) string { return utc(unix).Format(time.RFC3339) }

func utc(unix int64) time.Time { return time.Unix(unix, 0).UTC() }
