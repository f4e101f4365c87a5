package plan

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// packSeries is Pack for a series. Each date that needs envelopes is planned by
// itself, since one envelope for several would hold the days between them.
func packSeries(r Request) (*Plan, error) {
	dates := r.Workflow.Dates()
	largest := slices.MaxFunc(dates, func(a, b *workflow.Workflow) int { return len(a.Tasks) - len(b.Tasks) })
	if sites, _ := r.packingSites(len(largest.Tasks)); len(sites) == 0 {
		return Make(r)
	}
	r.Sites = slices.Clone(r.Sites)
	for i, site := range r.Sites {
		if site.View != nil {
			r.Sites[i].View = site.View.Fork()
		}
	}
	whole := &Plan{Start: slottable.Never, Late: -1}
	for _, date := range dates {
		one := r.forDate(date, len(whole.Placements))
		part, err := Pack(one)
		if err != nil {
			return nil, err
		}
		one.occupy(part)
		whole.add(part)
	}
	return whole, nil
}

// forDate returns the request for one date of a series, whose tasks begin at an index.
func (r Request) forDate(date *workflow.Workflow, first int) Request {
	r.Workflow = date
	if r.Fixed != nil {
		r.Fixed = r.Fixed[first : first+len(date.Tasks)]
	}
	start := slottable.Never
	for i := range date.Tasks {
		start = min(start, date.Tasks[i].NotBefore)
	}
	r.Now = max(r.Now, start)
	r.Sites = slices.Clone(r.Sites)
	for i := range r.Sites {
		site := &r.Sites[i]
		site.Envelopes = slices.DeleteFunc(slices.Clone(site.Envelopes), func(envelope adapters.Claim) bool {
			return !slices.ContainsFunc(r.Fixed, func(kept *Placement) bool { return kept != nil && kept.Site == i && envelope.Covers(kept.Claim) })
		})
	}
	return r
}

// occupy enters what a plan adds in the request's views.
func (r *Request) occupy(p *Plan) {
	added := slices.Clone(p.Envelopes)
	for i, placed := range p.Placements {
		holds := func(envelope Placement) bool { return envelope.Site == placed.Site && envelope.Covers(placed.Claim) }
		if (r.Fixed == nil || r.Fixed[i] == nil) && !slices.ContainsFunc(p.Envelopes, holds) {
			added = append(added, placed)
		}
	}
	for _, placed := range added {
		r.Sites[placed.Site].View.Occupy(placed.Claim)
		for sibling := range r.siblings(placed.Site) {
			r.Sites[sibling].View.Occupy(placed.AtSibling())
		}
	}
}

// add appends the plan of a series' next date.
func (p *Plan) add(next *Plan) {
	if next.Late >= 0 && p.Late < 0 {
		p.Late = len(p.Placements) + next.Late
		p.overrun = next.overrun
	}
	p.Placements = append(p.Placements, next.Placements...)
	p.Envelopes = append(p.Envelopes, next.Envelopes...)
	p.Start = min(p.Start, next.Start)
	p.End = max(p.End, next.End)
	p.Bound = max(p.Bound, next.Bound)
}
