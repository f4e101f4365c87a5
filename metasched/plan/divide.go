package plan

import (
	"cmp"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/slottable"
)

// minSaving is the fewest idle node-seconds that are worth another reservation.
const minSaving = 120

// trim sets a plan's Envelopes: it cuts those that it was planned in down to what its tasks use.
func (r *Request) trim(p *Plan) {
	for site, carved := range p.carved {
		var groups [][]adapters.Claim
		for _, envelope := range carved {
			if inside := r.newClaimsIn(p, site, envelope); inside != nil {
				groups = append(groups, inside)
			}
		}
		// A quarter of the reservations are left for repairs.
		s := &r.Sites[site]
		for _, group := range divide(groups, s.MaxTasks*3/4-len(s.Envelopes)) {
			p.Envelopes = append(p.Envelopes, Placement{Site: site, Claim: enclose(group, s.Nodes)})
		}
	}
}

// newClaimsIn returns what an envelope must hold for the tasks that a plan has put into it.
func (r *Request) newClaimsIn(p *Plan, site int, envelope adapters.Claim) []adapters.Claim {
	hosts := make(map[string]bool, len(envelope.Hosts))
	for _, host := range envelope.Hosts {
		hosts[host] = true
	}
	tail := r.Tail(site)
	var inside []adapters.Claim
	for i, placed := range p.Placements {
		isNew := r.Fixed == nil || r.Fixed[i] == nil
		// Envelopes do not overlap, so a task that begins in one lies in it.
		begins := placed.Site == site && envelope.Start <= placed.Start && placed.Start < envelope.End && hosts[placed.Host()]
		if isNew && begins {
			placed.End = max(placed.End, placed.Start+tail)
			inside = append(inside, placed.Claim)
		}
	}
	return inside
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
