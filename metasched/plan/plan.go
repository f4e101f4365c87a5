// Package plan decides where and when the tasks of a workflow run.
//
// It is a pure function of the workflow, the sites' views and the time: it does
// no I/O, reads no clock and changes none of its inputs, so the same request
// always gets the same plan. Times are Unix seconds.
package plan

import (
	"context"
	"iter"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// Request is what to plan, and on what.
type Request struct {
	Workflow *workflow.Workflow
	Sites    []Site
	// Bandwidth gives the bytes a second between two sites.
	Bandwidth func(from, to string) float64
	Now       int64
	// Fixed, if not nil, has an entry for each task: nil, or the place that it
	// keeps. The views must count those already.
	Fixed  []*Placement
	Effort Effort
	// Abandoned, once it is closed, ends the search with context.Canceled.
	Abandoned <-chan struct{}
}

func (r *Request) abandoned() bool {
	select {
	case <-r.Abandoned:
		return true
	default:
		return false
	}
}

// siblings yields the other sites that may have some of a site's nodes.
func (r *Request) siblings(site int) iter.Seq[int] {
	return func(yield func(int) bool) {
		cluster := r.Sites[site].Cluster
		for i := 0; cluster != "" && i < len(r.Sites); i++ {
			if i != site && r.Sites[i].Cluster == cluster && r.Sites[i].View != nil && !yield(i) {
				return
			}
		}
	}
}

// Site is a site as one client sees it.
type Site struct {
	Name  string
	Speed float64
	View  adapters.View
	// Cluster, if not empty, is the same for sites that may have nodes in common.
	Cluster string
	// MaxTasks caps the tasks that one plan may put there; zero for no cap.
	MaxTasks int
	// Nodes, if set, lets Pack keep to that cap with envelopes, of which the
	// agreement has Envelopes already.
	Nodes     []adapters.Node
	Envelopes []adapters.Claim
	// StartDelay is added to the length of a task with a program, and NoPrograms,
	// if set, is the Fault that says why none may run there.
	StartDelay int64
	NoPrograms error
	// MinStay is the least time from the start of such a task to the end of its reservation.
	MinStay int64
	// MinGain is the fewest seconds that a move to or from the site must gain.
	MinGain int64
	// Leased marks a part of another site, which a refusal does not name again.
	Leased bool
	// Unlisted keeps from it the tasks that do not name it.
	Unlisted bool
	// Closed, if set, is the Fault that says why the site cannot be used. Its
	// View may then be nil.
	Closed error
}

// Length returns how long a task needs at the site, or zero if it may not run there.
func (s *Site) Length(t *workflow.Task) int64 {
	if s.Unlisted && !slices.Contains(t.NamedSites(), s.Name) {
		return 0
	}
	length := t.Length(s.Name, s.Speed)
	if length == 0 || t.Program == nil {
		return length
	} else if _, packed := s.View.(*adapters.Packing); packed {
		return length + s.StartDelay
	}
	return max(length+s.StartDelay, s.MinStay)
}

// Admit returns the Fault that keeps a task from the site at any time, or nil.
func (s *Site) Admit(t *workflow.Task) error {
	if t.Program != nil && s.NoPrograms != nil {
		return s.NoPrograms
	}
	// What would rule a closed site out anyway is the better reason to give.
	if s.View != nil && agreement.CodeOf(s.Closed) != agreement.Forbidden {
		if err := s.View.Admit(&t.Demand, s.Length(t)); err != nil {
			return err
		}
	}
	return s.Closed
}

// Plan is a place and a time for each task.
type Plan struct {
	Placements []Placement // one for each task, in the same order
	Envelopes  []Placement // those to be reserved, if Pack made it
	Start, End int64
	// Bound is a time before which no plan for the request can end. PullForward
	// leaves it zero.
	Bound int64
	// Late is the task that is latest for its deadline, or -1. At any effort, a late
	// plan is what the workflow would get at the default effort with no deadlines.
	// Every effort therefore meets any deadlines that this plan meets.
	Late int

	order   []int // the groups, as they were placed
	starts  int64 // the sum of the tasks' starts, from the request's Now
	overrun int64 // the seconds by which the Late task is late
	// stay is how Pack carved its new envelopes, and carved has them by site, as they were before trimming.
	stay   stay
	carved [][]adapters.Claim
}

// Placement is what one task takes at one site.
type Placement struct {
	Site int // an index into the request's Sites
	adapters.Claim
}

// Make returns the plan that ends soonest of those that it finds, preferring
// one that meets the deadlines. If the workflow could not run at any time, the
// error is a Fault that says why.
func Make(r Request) (*Plan, error) {
	p, err := newProblem(r)
	if err != nil {
		return nil, err
	}
	best := p.search()
	if r.abandoned() {
		return nil, context.Canceled
	}
	if best == nil {
		return nil, p.whyNot()
	}
	return p.grow(best), nil
}

// Retime fits a plan into views that have changed since it was made, keeping
// its order and its sites. It returns nil if that is impossible or late.
func Retime(r Request, stale *Plan) *Plan {
	if stale.stay.length > 0 {
		return repack(r, stale)
	}
	p, err := newProblem(r)
	if err != nil || stale.order == nil { // a series that was planned a date at a time has no order
		return nil
	}
	fresh := p.schedule(strategy{order: stale.order, site: stale.site})
	if fresh == nil || fresh.Late >= 0 {
		return nil
	}
	fresh.Bound = p.bound(fresh)
	return p.grow(fresh)
}

func (p *Plan) site(task int) int { return p.Placements[task].Site }
