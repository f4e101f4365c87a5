package sites

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/slottable"
)

// Sites that are partitions of one cluster may have nodes in common. Each lists the
// others' reservations in its surveys, and counts them as it does anybody's.

// countSiblings takes out of a snapshot what Parley has booked at the cluster's other
// sites since this one was surveyed.
func (d *Directory) countSiblings(s *Site, snapshot *Snapshot) {
	if snapshot.Cluster == "" || snapshot.ForAnyClient == nil {
		return
	}
	var listed map[string]slottable.Span
	for _, sibling := range d.All() {
		survey := sibling.survey.Load()
		if sibling == s || survey == nil || survey.Cluster != snapshot.Cluster {
			continue
		}
		if listed == nil {
			listed = spansByKey(snapshot.Survey)
		}
		for key, r := range sibling.Book().Scan {
			if r.sublet() {
				continue
			}
			r.eachClaim(func(c adapters.Claim) {
				if span := listed[key]; span.Start > max(c.Start, d.now()) || span.End < c.End {
					snapshot.ForAnyClient.Occupy(c.AtSibling())
				}
			})
		}
	}
}

func spansByKey(survey *adapters.Survey) map[string]slottable.Span {
	spans := map[string]slottable.Span{}
	for _, r := range survey.Reservations {
		spans[r.Key] = r.Span
	}
	return spans
}

// records reports whether the book of any foreign site has a key.
func (d *Directory) records(key string) bool {
	return slices.ContainsFunc(d.All(), func(s *Site) bool { return s.Foreign() && s.Reservation(key) != nil })
}
