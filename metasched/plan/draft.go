package plan

import (
	"cmp"

	"parley.example/parley/slottable"
)

// draft is the sites and times of a plan, without what its tasks claim.
type draft struct {
	sites []int            // by task
	spans []slottable.Span // by task
	// These are as in a Plan.
	end, starts, overrun int64
}

func (p *problem) newDraft() *draft {
	return &draft{sites: make([]int, len(p.tasks)), spans: make([]slottable.Span, len(p.tasks))}
}

func (p *problem) draftOf(plan *Plan) *draft {
	if plan == nil {
		return nil
	}
	d := p.newDraft()
	for i := range plan.Placements {
		d.sites[i] = plan.Placements[i].Site
		d.spans[i] = plan.Placements[i].Span
	}
	d.end = plan.End
	d.starts = plan.starts
	d.overrun = plan.overrun
	return d
}

func (d *draft) site(task int) int { return d.sites[task] }

// compare puts first the draft that is less late, or else ends sooner.
func (d *draft) compare(other *draft) int {
	return cmp.Or(cmp.Compare(d.overrun, other.overrun), cmp.Compare(d.end, other.end))
}

// byStart orders the groups by their starts in a draft.
func (p *problem) byStart(d *draft) []int {
	keys := make([]int64, len(p.groups))
	for g, group := range p.groups {
		keys[g] = d.spans[group[0]].Start
	}
	return p.sequence(keys)
}

// byEnd orders the groups by the ends of their first tasks in a draft.
func (p *problem) byEnd(d *draft) []int {
	keys := make([]int64, len(p.groups))
	for g, group := range p.groups {
		keys[g] = d.spans[group[0]].End
	}
	return p.sequence(keys)
}

// drafter makes passes, either through the views or in the model.
type drafter interface {
	// draft returns what a strategy gives, or nil if it gets stuck.
	draft(how strategy) *draft
	// justify is problem.justify.
	justify(d *draft) []int
	// holds makes sure that the search has a plan for a draft. It reports whether that plan is as good.
	holds(d *draft) bool
}

// viewDrafter makes passes through the views, so each of its drafts is a plan already.
type viewDrafter struct{ *search }

func (v viewDrafter) draft(how strategy) *draft { return v.draftOf(v.try(how)) }

func (viewDrafter) holds(*draft) bool { return true }

// confirm makes a plan of a proposal, by a pass through the views with the same order and sites.
// It reports whether the plan is as good as the proposal promised.
func (s *search) confirm(proposal *draft) bool {
	got := s.draftOf(s.try(strategy{order: s.byStart(proposal), site: proposal.site, thrift: s.thrift}))
	return got != nil && got.compare(proposal) <= 0
}
