package placement

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

const (
	// elsewhereDistance ranks the same work at the same time, at another site, before
	// all but the smallest delays and cuts.
	elsewhereDistance = 0.05
	// maxShrunk is the most tasks for which a smaller size is searched, since each size is a plan.
	maxShrunk = 2500
)

// negotiator finds what a client could concede to make a refused offer fit.
type negotiator struct{ placer *Placer }

// Counters returns offers that could be met, near to one that was refused. The refusal
// comes from Explain. The placer needs snapshots of all sites, not only of those that the offer names.
func (p *Placer) Counters(refusal error) ([]negotiation.Counter, error) {
	fault, refused := errors.AsType[*agreement.Fault](refusal)
	if !refused || p.Workflow == nil {
		return nil, refusal
	}
	n := negotiator{placer: p}
	var counters []negotiation.Counter
	if fault.Alternative != nil {
		counters = append(counters, n.counterOf(fault))
	}
	for _, concede := range []func() (*agreement.Draft, negotiation.Counter){n.elsewhere, n.smaller} {
		draft, counter := concede()
		if draft == nil {
			continue
		}
		var err error
		counter.Offer, err = draft.Offer()
		if err != nil {
			return nil, err
		}
		counter.Status, err = p.quoteInstead(counter.Offer)
		if err == nil {
			counters = append(counters, counter)
		}
	}
	return counters, nil
}

// counterOf makes a counter-offer of a refusal's alternative.
func (n negotiator) counterOf(refusal *agreement.Fault) negotiation.Counter {
	c := negotiation.Counter{Agreement: *refusal.Alternative, Concession: agreement.Later, Reason: refusal.Error()}
	tasks := n.placer.Workflow.Tasks
	start, deadline := slottable.Never, slottable.Never
	for _, task := range tasks {
		start = min(start, max(n.placer.Now, task.NotBefore))
		deadline = min(deadline, task.Deadline)
	}
	switch end := c.Status.End.Unix(); {
	case len(c.Status.Tasks) < len(tasks):
		c.Concession = agreement.Skipping
		c.Distance = 1 - float64(len(c.Status.Tasks))/float64(len(tasks))
	case end <= deadline:
		c.Concession = agreement.Shorter
		c.Distance = 0.5
	default:
		c.Distance = float64(end-deadline) / float64(end-min(start, deadline))
	}
	return c
}

// elsewhere lets the tasks run at any site.
func (n negotiator) elsewhere() (*agreement.Draft, negotiation.Counter) {
	if !slices.ContainsFunc(n.placer.Workflow.Tasks, func(t workflow.Task) bool { return len(t.Sites) > 0 }) {
		return nil, negotiation.Counter{}
	}
	draft := n.placer.Offer.Draft()
	for term := range agreement.TermsOf[*agreement.Description](draft.Terms()) {
		draft.FreeSites(term)
	}
	return draft, negotiation.Counter{Concession: agreement.Elsewhere, Distance: elsewhereDistance, Reason: "it fits if any site may be used"}
}

// smaller finds the largest share of each task's size that fits. The lengths stay.
func (n negotiator) smaller() (*agreement.Draft, negotiation.Counter) {
	p := n.placer
	if len(p.Workflow.Tasks) > maxShrunk {
		return nil, negotiation.Counter{}
	}
	var widest int64
	for _, task := range p.Workflow.Tasks {
		widest = max(widest, task.Demand.Nodes, task.Demand.Cores)
	}
	width := int64(sort.Search(int(widest)-1, func(i int) bool {
		reading := p.Reading
		reading.Workflow = shrunk(p.Workflow, int64(i)+1, widest)
		s, err := p.sketch(reading, false)
		return err != nil || s.Late >= 0
	}))
	if width < 1 {
		return nil, negotiation.Counter{}
	}
	sizes := map[string]*agreement.Job{}
	for _, task := range shrunk(p.Workflow, width, widest).Tasks {
		sizes[cmp.Or(task.Service, task.Name)] = &agreement.Job{Nodes: agreement.Count(task.Demand.Nodes), Cores: agreement.Count(task.Demand.Cores)}
	}
	draft := p.Offer.Draft()
	for term := range agreement.TermsOf[*agreement.Description](draft.Terms()) {
		if size := sizes[term.Service]; size != nil && term.Job() != nil {
			draft.AmendJob(term, size)
		}
	}
	return draft, negotiation.Counter{
		Concession: agreement.Smaller,
		Distance:   1 - float64(width)/float64(widest),
		Reason:     fmt.Sprintf("it fits at %d/%d of its size, for the same length", width, widest),
	}
}

// shrunk returns a workflow whose tasks have a fraction of their nodes and cores, but at least one.
func shrunk(w *workflow.Workflow, numerator, denominator int64) *workflow.Workflow {
	scale := func(size int64) int64 { return max(min(size, 1), size*numerator/denominator) }
	w = w.Clone()
	for i := range w.Tasks {
		task := &w.Tasks[i]
		task.MoreNodes, task.MoreCores = nil, nil
		task.Demand.Nodes = scale(task.Demand.Nodes)
		task.Demand.Cores = scale(task.Demand.Cores)
		if task.Demand.CoresPerNode > 0 {
			task.Demand.Cores = 0 // it follows from the nodes
		}
	}
	return w
}
