package plan

import (
	"context"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// maxStay bounds the length of an envelope that is tried, in seconds.
const maxStay = 20 * 365 * 24 * 3600

// Pack is Make for sites that cap an agreement's reservations. If there are more
// tasks than that, it puts them in envelopes wherever a site has Nodes, unless a
// reservation each does better. A site whose View is an adapters.Packing has
// envelopes already, and gets more only if those will not do.
func Pack(r Request) (*Plan, error) {
	if r.Workflow.Series != nil {
		return packSeries(r)
	}
	sites, held := r.packingSites(len(r.Workflow.Tasks))
	if len(sites) == 0 {
		return Make(r)
	}
	// The best effort is kept for the way of packing that does best at the default.
	final := r
	if r.Effort == Best {
		r.Effort = Default
	}
	best, err := Make(uncapped(r))
	if !held || err != nil || best.Late >= 0 {
		best, err = packAnew(r, sites, best, held)
	}
	if err != nil {
		return nil, err
	}
	if final.Effort == Best && best.Late < 0 {
		bound := best.Bound
		best = better(best, packInto(final, sites, best.stay))
		best.Bound = min(bound, best.End)
	}
	r.trim(best)
	return best, nil
}

// packAnew returns the best plan in new envelopes, or a plan without any if that is as good.
func packAnew(r Request, sites []int, without *Plan, held bool) (*Plan, error) {
	ideal, err := Make(unbounded(r, sites))
	if err != nil {
		return nil, err
	}
	from := ideal.Start
	if held {
		from = r.Now
	}
	best := bestStay(r, sites, without, from, ideal.End)
	if r.abandoned() {
		return nil, context.Canceled
	}
	if best == nil {
		return nil, agreement.NeverFits.Fault("its tasks do not fit in the %d reservations that an agreement may have at %s: allow other sites",
			r.Sites[sites[0]].MaxTasks, r.Sites[sites[0]].Name)
	}
	best.Bound = min(ideal.Bound, best.End) // its own holds only for its envelopes
	return best, nil
}

// repack is Retime for a plan with new envelopes. It tries just their length again.
func repack(r Request, stale *Plan) *Plan {
	sites, _ := r.packingSites(len(r.Workflow.Tasks))
	stay := stale.stay
	stay.from = max(stay.from, r.Now)
	fresh := packInto(r, sites, stay)
	if fresh == nil || fresh.Late >= 0 {
		return nil
	}
	fresh.Bound = min(stale.Bound, fresh.End)
	r.trim(fresh)
	return fresh
}

// packingSites returns the sites at which so many tasks go into envelopes. Held reports whether any has some already.
func (r *Request) packingSites(tasks int) (sites []int, held bool) {
	for i, s := range r.Sites {
		_, packed := s.View.(*adapters.Packing)
		held = held || packed
		if packed || s.Nodes != nil && s.View != nil && tasks > s.MaxTasks {
			sites = append(sites, i)
		}
	}
	return sites, held
}

// stay is the time from which new envelopes are carved, and their length. The zero value is none.
type stay struct{ from, length int64 }

// bestStay tries envelopes of several lengths, and returns the best plan. It is the one that it was given if none beats that.
func bestStay(r Request, sites []int, best *Plan, from, idealEnd int64) *Plan {
	// Short envelopes fit between others' bookings, and long ones hold what is delayed.
	ideal := idealEnd - from
	for _, length := range []int64{ideal, ideal/4 + 1, ideal * 3 / 2, ideal * 3} {
		best = better(best, packInto(r, sites, stay{from, length}))
		if best != nil && best.End <= idealEnd && best.Late < 0 {
			return best
		}
	}
	for length := ideal * 8; best == nil && length < maxStay; length *= 4 {
		best = packInto(r, sites, stay{from, length})
	}
	return best
}

// uncapped lifts the cap on tasks where they go into envelopes.
func uncapped(r Request) Request {
	r.Sites = slices.Clone(r.Sites)
	for i, s := range r.Sites {
		if _, packed := s.View.(*adapters.Packing); packed {
			r.Sites[i].MaxTasks = 0
		}
	}
	return r
}

// unbounded returns the request with all of the given sites' nodes free for ever.
func unbounded(r Request, sites []int) Request {
	r.Sites = slices.Clone(r.Sites)
	for _, i := range sites {
		s := &r.Sites[i]
		packing := adapters.NewPacking(s.View.Fork(), s.Nodes, 0)
		packing.Add(adapters.Claim{Span: slottable.Span{End: adapters.Idle}, Hosts: adapters.Names(s.Nodes)})
		s.View = packing
	}
	return uncapped(r)
}

// packInto plans in new envelopes of one length, which are still to be trimmed. It returns nil if there is no such plan.
func packInto(r Request, sites []int, how stay) *Plan {
	if how.length == 0 {
		sites = nil
	}
	carved := make([][]adapters.Claim, len(r.Sites))
	r.Sites = slices.Clone(r.Sites)
	for _, i := range sites {
		s := &r.Sites[i]
		packing, held := s.View.Fork().(*adapters.Packing)
		if !held {
			packing = adapters.NewPacking(s.View.Fork(), s.Nodes, r.Tail(i))
		}
		carved[i] = packing.Carve(demandsAt(r, s), how.from, how.length+r.Tail(i), s.MaxTasks-len(s.Envelopes))
		s.View = packing
		for sibling := range r.siblings(i) {
			view := r.Sites[sibling].View.Fork()
			for _, envelope := range carved[i] {
				view.Occupy(envelope.AtSibling())
			}
			r.Sites[sibling].View = view
		}
	}
	p, err := Make(uncapped(r))
	if err != nil {
		return nil
	}
	p.stay = how
	p.carved = carved
	return p
}

// Tail returns how long an envelope at a site must last after its last task starts.
func (r Request) Tail(site int) int64 {
	if slices.ContainsFunc(r.Workflow.Tasks, func(t workflow.Task) bool { return t.Program != nil }) {
		return r.Sites[site].MinStay
	}
	return 0
}

// demandsAt returns the different demands of the tasks that may run at a site.
func demandsAt(r Request, s *Site) []*adapters.Demand {
	var all []*adapters.Demand
	for i := range r.Workflow.Tasks {
		if t := &r.Workflow.Tasks[i]; s.Length(t) > 0 && !slices.ContainsFunc(all, t.Demand.Equal) && s.Admit(t) == nil {
			all = append(all, &t.Demand)
		}
	}
	return all
}
