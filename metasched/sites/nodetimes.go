package sites

import (
	"cmp"
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/slottable"
)

// nodeTimes is a set of times on named nodes. Each node's spans are sorted, and no two of them touch.
type nodeTimes map[string][]slottable.Span

// add puts a claim's time on its nodes into the set.
func (t nodeTimes) add(c adapters.Claim) {
	if c.Start >= c.End {
		return
	}
	for _, host := range c.Hosts {
		joined := c.Span
		var apart []slottable.Span
		for _, span := range t[host] {
			if span.End < c.Start || span.Start > c.End {
				apart = append(apart, span)
				continue
			}
			joined.Start = min(joined.Start, span.Start)
			joined.End = max(joined.End, span.End)
		}
		t[host] = append(apart, joined)
		slices.SortFunc(t[host], byTime)
	}
}

// remove takes a claim's time on its nodes out of the set.
func (t nodeTimes) remove(c adapters.Claim) {
	for _, host := range c.Hosts {
		var left []slottable.Span
		for _, span := range t[host] {
			if span.Start < c.Start {
				left = append(left, slottable.Span{Start: span.Start, End: min(span.End, c.Start)})
			}
			if span.End > c.End {
				left = append(left, slottable.Span{Start: max(span.Start, c.End), End: span.End})
			}
		}
		t[host] = left
	}
}

// has reports whether the set has any of a span on a node.
func (t nodeTimes) has(host string, span slottable.Span) bool {
	return slices.ContainsFunc(t[host], func(other slottable.Span) bool { return other.Start < span.End && span.Start < other.End })
}

// overlaps reports whether the set has any of a claim.
func (t nodeTimes) overlaps(c adapters.Claim) bool {
	return slices.ContainsFunc(c.Hosts, func(host string) bool { return t.has(host, c.Span) })
}

// covers reports whether the set has all of a claim.
func (t nodeTimes) covers(c adapters.Claim) bool {
	for _, host := range c.Hosts {
		if !slices.ContainsFunc(t[host], func(span slottable.Span) bool { return span.Start <= c.Start && c.End <= span.End }) {
			return false
		}
	}
	return true
}

// claims returns the set as one claim for all the nodes that have the same span, earliest first. They count no cores.
func (t nodeTimes) claims() []adapters.Claim {
	hosts := map[slottable.Span][]string{}
	for _, host := range slices.Sorted(maps.Keys(t)) {
		for _, span := range t[host] {
			hosts[span] = append(hosts[span], host)
		}
	}
	var all []adapters.Claim
	for _, span := range slices.SortedFunc(maps.Keys(hosts), byTime) {
		all = append(all, adapters.Claim{Span: span, Hosts: hosts[span]})
	}
	return all
}

func byTime(a, b slottable.Span) int {
	return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
}
