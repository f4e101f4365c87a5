package plan

import (
	"cmp"
	"context"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

const (
	// maxStay bounds the length of an envelope that is tried, in seconds.
	maxStay = 20 * 365 * 24 * 3600
	// minSaving is the fewest idle node-seconds that are worth another reservation.
	minSaving = 120
)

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
	effort := r.Effort
	if effort == Best {
		r.Effort = Default
	}
	best, err := Make(uncapped(r))
	from, stay := r.Now, int64(0)
	if !held || err != nil || best.Late >= 0 {
		ideal, refusal := Make(unbounded(r, sites))
		if refusal != nil {
			return best, refusal
		}
		if !held {
			from = ideal.Start
		}
		best, stay = bestStay(r, sites, best, from, ideal.End)
		if r.abandoned() {
			return nil, context.Canceled
		}
		if best == nil {
			return nil, agreement.NeverFits.Fault("its tasks do not fit in the %d reservations that an agreement may have at %s: allow other sites",
				r.Sites[sites[0]].MaxTasks, r.Sites[sites[0]].Name)
		}
		defer func() { best.Bound = min(ideal.Bound, best.End) }() // its own holds only for its envelopes
	}
	if r.Effort = effort; effort == Best && best.Late < 0 {
		best = better(best, packInto(r, sites, from, stay))
	}
	return best, nil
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

// bestStay tries envelopes of several lengths. It returns the best plan and its
// length, which is zero if none beats the plan that it was given.
func bestStay(r Request, sites []int, best *Plan, from, idealEnd int64) (*Plan, int64) {
	var chosen int64
	try := func(stay int64) {
		if p := better(best, packInto(r, sites, from, stay)); p != best {
			best, chosen = p, stay
		}
	}
	// Short envelopes fit between others' bookings, and long ones hold what is delayed.
	length := idealEnd - from
	for _, stay := range []int64{length, length/4 + 1, length * 3 / 2, length * 3} {
		if try(stay); best != nil && best.End <= idealEnd && best.Late < 0 {
			break
		}
	}
	for stay := length * 8; best == nil && stay < maxStay; stay *= 4 {
		try(stay)
	}
	return best, chosen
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

// packInto plans in envelopes of one length, and cuts them down to what is used.
// With no length, it plans without new envelopes.
func packInto(r Request, sites []int, from, length int64) *Plan {
	if length == 0 {
		sites = nil
	}
	carved := map[int][]adapters.Claim{}
	r.Sites = slices.Clone(r.Sites)
	for _, i := range sites {
		s := &r.Sites[i]
		packing, held := s.View.Fork().(*adapters.Packing)
		if !held {
			packing = adapters.NewPacking(s.View.Fork(), s.Nodes, r.Tail(i))
		}
		carved[i] = packing.Carve(demandsAt(r, s), from, length+r.Tail(i), s.MaxTasks-len(s.Envelopes))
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
	for _, i := range sites {
		var groups [][]adapters.Claim
		tail := r.Tail(i)
		for _, envelope := range carved[i] {
			var inside []adapters.Claim
			for k, placed := range p.Placements {
				if placed.Site == i && envelope.Covers(placed.Claim) && (r.Fixed == nil || r.Fixed[k] == nil) {
					placed.End = max(placed.End, placed.Start+tail)
					inside = append(inside, placed.Claim)
				}
			}
			if inside != nil {
				groups = append(groups, inside)
			}
		}
		// A quarter of the reservations are left for repairs.
		for _, group := range divide(groups, r.Sites[i].MaxTasks*3/4-len(r.Sites[i].Envelopes)) {
			p.Envelopes = append(p.Envelopes, Placement{Site: i, Claim: enclose(group, r.Sites[i].Nodes)})
		}
	}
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

// box is the least envelope for some claims.
type box struct {
	slottable.Span
	hosts int
}

func (b box) area() int64 { return (b.End - b.Start) * int64(b.hosts) }

// boxes returns the box of each prefix of the claims.
func boxes(claims []adapters.Claim) []box {
	all, span, hosts := make([]box, len(claims)), claims[0].Span, map[string]bool{}
	for i, c := range claims {
		for _, host := range c.Hosts {
			hosts[host] = true
		}
		span.Start, span.End = min(span.Start, c.Start), max(span.End, c.End)
		all[i] = box{span, len(hosts)}
	}
	return all
}

func enclose(claims []adapters.Claim, nodes []adapters.Node) adapters.Claim {
	envelope := adapters.Claim{Span: boxes(claims)[len(claims)-1].Span}
	used := map[string]bool{}
	for _, c := range claims {
		for _, host := range c.Hosts {
			used[host] = true
		}
	}
	for _, n := range nodes {
		if used[n.Name] {
			envelope.Hosts = append(envelope.Hosts, n.Name)
			envelope.Cores += n.Cores
		}
	}
	return envelope
}

// cut is a way to make two envelopes of one.
type cut struct {
	first, second []adapters.Claim
	saving        int64
}

// divide cuts groups of claims in two, the most wasteful first, until there are
// as many as limit or no cut is worth it.
func divide(groups [][]adapters.Claim, limit int) [][]adapters.Claim {
	var cuts []cut
	for _, group := range groups {
		cuts = append(cuts, bestCut(group))
	}
	for len(groups) > 0 && len(groups) < limit {
		best := slices.MaxFunc(cuts, func(a, b cut) int { return cmp.Compare(a.saving, b.saving) })
		if best.saving < minSaving {
			break
		}
		i := slices.IndexFunc(cuts, func(c cut) bool { return c.saving == best.saving })
		groups, cuts = slices.Replace(groups, i, i+1, best.first, best.second), slices.Replace(cuts, i, i+1, bestCut(best.first), bestCut(best.second))
	}
	return groups
}

// bestCut tries each time that no claim spans, and each way to part the nodes
// that are done early, or needed late, from the others.
func bestCut(claims []adapters.Claim) (best cut) {
	used := map[string]slottable.Span{}
	for _, c := range claims {
		for _, host := range c.Hosts {
			span := cmp.Or(used[host], c.Span)
			used[host] = slottable.Span{Start: min(span.Start, c.Start), End: max(span.End, c.End)}
		}
	}
	for _, key := range []func(adapters.Claim) int64{
		func(c adapters.Claim) int64 { return c.Start },
		func(c adapters.Claim) int64 { return used[c.Hosts[0]].Start },
		func(c adapters.Claim) int64 { return used[c.Hosts[0]].End },
	} {
		sorted := slices.SortedStableFunc(slices.Values(claims), func(a, b adapters.Claim) int {
			return cmp.Or(cmp.Compare(key(a), key(b)), cmp.Compare(a.Hosts[0], b.Hosts[0]))
		})
		reversed := slices.Clone(sorted)
		slices.Reverse(reversed)
		heads, tails, n := boxes(sorted), boxes(reversed), len(sorted)
		for k := 1; k < n; k++ {
			a, b, whole := heads[k-1], tails[n-k-1], heads[n-1]
			if saving := whole.area() - a.area() - b.area(); saving > best.saving && (a.End <= b.Start || a.hosts+b.hosts == whole.hosts) {
				best = cut{sorted[:k], sorted[k:], saving}
			}
		}
	}
	return best
}
