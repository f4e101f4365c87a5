package plan

import (
	"math"
	"slices"
	"sort"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/workflow"
)

// grow gives each task whose size is a range the largest that fits in the place
// that it has. That delays nothing.
func (p *problem) grow(plan *Plan) *Plan {
	elastic := func(t workflow.Task) bool { return t.MoreNodes != nil || t.MoreCores != nil }
	if !slices.ContainsFunc(p.tasks, elastic) {
		return plan
	}
	views := make([]adapters.View, len(p.Sites))
	view := func(site int) adapters.View {
		if views[site] == nil {
			views[site] = p.Sites[site].View.Fork()
		}
		return views[site]
	}
	enter := func(placed Placement, change func(adapters.View, adapters.Claim)) {
		change(view(placed.Site), placed.Claim)
		for sibling := range p.siblings(placed.Site) {
			change(view(sibling), placed.AtSibling())
		}
	}
	for i, placed := range plan.Placements {
		if p.kept(i) == nil {
			enter(placed, adapters.View.Occupy)
		}
	}
	for i, t := range p.tasks {
		if placed := &plan.Placements[i]; elastic(t) && p.kept(i) == nil {
			enter(*placed, adapters.View.Release)
			placed.Claim = largest(view(placed.Site), t, placed.Claim)
			enter(*placed, adapters.View.Occupy)
		}
	}
	return plan
}

func largest(view adapters.View, t workflow.Task, least adapters.Claim) adapters.Claim {
	sizes, size := t.MoreCores, &t.Demand.Cores
	if t.MoreNodes != nil {
		sizes, size = t.MoreNodes, &t.Demand.Nodes
	}
	smallest, best := *size, least
	sort.Search(int(sizes.Most(math.Inf(1)))-int(smallest), func(extra int) bool {
		*size = int64(sizes.Most(float64(smallest + int64(extra) + 1)))
		if view.Admit(&t.Demand, least.Length()) != nil {
			return true
		}
		claim, fits := view.Pick(&t.Demand, least.Span)
		if fits {
			best = claim // the search never again tries a smaller size
		}
		return !fits
	})
	return best
}
