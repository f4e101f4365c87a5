package metasched

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

const (
	// elsewhereDistance puts the same work at the same time, at another site,
	// before all but the smallest delays and cuts.
	elsewhereDistance = 0.05
	// maxShrunk is the most tasks for which a smaller size is searched.
	maxShrunk = 2500
)

// Counter implements negotiation.Provider.
func (p *Provider) Counter(ctx context.Context, r negotiation.Request) ([]negotiation.Counter, error) {
	o, err := p.newOrder(r)
	if err != nil {
		return nil, err
	}
	err = p.withFreshViews(ctx, o, func() error {
		_, err := p.settle(o)
		return err
	})
	refusal, refused := errors.AsType[*agreement.Fault](err)
	if !refused || o.workflow == nil {
		return nil, err
	}
	var counters []negotiation.Counter
	if refusal.Alternative != nil {
		counters = append(counters, p.fromAlternative(o, refusal))
	}
	for _, propose := range []func(*order) (*agreement.Draft, negotiation.Counter){p.elsewhere, p.smaller} {
		draft, c := propose(o)
		if draft == nil {
			continue
		}
		if c.Offer, err = draft.Offer(); err != nil {
			return nil, err
		}
		r.Offer = c.Offer
		if c.Status, err = p.Quote(ctx, r); err == nil {
			counters = append(counters, c)
		}
	}
	return counters, nil
}

func (p *Provider) fromAlternative(o *order, refusal *agreement.Fault) negotiation.Counter {
	c := negotiation.Counter{Agreement: *refusal.Alternative, Concession: agreement.Later, Reason: refusal.Error()}
	tasks := o.workflow.Tasks
	start, deadline := p.now(), slices.MinFunc(tasks, func(a, b workflow.Task) int { return cmp.Compare(a.Deadline, b.Deadline) }).Deadline
	start = max(start, slices.MinFunc(tasks, func(a, b workflow.Task) int { return cmp.Compare(a.NotBefore, b.NotBefore) }).NotBefore)
	switch end := c.Status.End.Unix(); {
	case len(c.Status.Tasks) < len(tasks):
		c.Concession, c.Distance = agreement.Skipping, 1-float64(len(c.Status.Tasks))/float64(len(tasks))
	case end <= deadline:
		c.Concession, c.Distance = agreement.Shorter, 0.5
	default:
		c.Distance = float64(end-deadline) / float64(end-min(start, deadline))
	}
	return c
}

func (p *Provider) elsewhere(o *order) (*agreement.Draft, negotiation.Counter) {
	if !slices.ContainsFunc(o.workflow.Tasks, func(t workflow.Task) bool { return len(t.Sites) > 0 }) {
		return nil, negotiation.Counter{}
	}
	draft := o.Offer.Draft()
	for term := range agreement.TermsOf[*agreement.Description](draft.Terms()) {
		draft.FreeSites(term)
	}
	return draft, negotiation.Counter{Concession: agreement.Elsewhere, Distance: elsewhereDistance, Reason: "it fits if any site may be used"}
}

// smaller finds the largest share of each task's size that fits. Lengths stay.
func (p *Provider) smaller(o *order) (*agreement.Draft, negotiation.Counter) {
	var widest int64
	for _, t := range o.workflow.Tasks {
		widest = max(widest, t.Demand.Nodes, t.Demand.Cores)
	}
	if len(o.workflow.Tasks) > maxShrunk {
		return nil, negotiation.Counter{}
	}
	shrunk := func(width int64) *workflow.Workflow {
		w := *o.workflow
		w.Tasks = slices.Clone(w.Tasks)
		for i := range w.Tasks {
			t := &w.Tasks[i]
			for _, size := range []*int64{&t.Demand.Nodes, &t.Demand.Cores} {
				*size = max(min(*size, 1), *size*width/widest)
			}
			if t.MoreNodes, t.MoreCores = nil, nil; t.Demand.CoresPerNode > 0 {
				t.Demand.Cores = 0 // it follows from the nodes
			}
		}
		return &w
	}
	width := int64(sort.Search(int(widest)-1, func(n int) bool {
		s, err := p.sketch(o, shrunk(int64(n)+1))
		return err != nil || s.Late >= 0
	}))
	if width < 1 {
		return nil, negotiation.Counter{}
	}

	sizes := map[string]*agreement.Job{}
	for _, t := range shrunk(width).Tasks {
		sizes[cmp.Or(t.Service, t.Name)] = &agreement.Job{Nodes: agreement.Count(t.Demand.Nodes), Cores: agreement.Count(t.Demand.Cores)}
	}
	draft := o.Offer.Draft()
	for term := range agreement.TermsOf[*agreement.Description](draft.Terms()) {
		if size := sizes[term.Service]; size != nil && term.Job() != nil {
			draft.AmendJob(term, size)
		}
	}
	return draft, negotiation.Counter{
		Concession: agreement.Smaller, Distance: 1 - float64(width)/float64(widest),
		Reason: fmt.Sprintf("it fits at %d/%d of its size, for the same length", width, widest),
	}
}
