package metasched

import (
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
)

// packed reports whether any of the agreement's tasks are, or were, in envelopes.
func (pr *prior) packed() bool {
	return slices.ContainsFunc(pr.tasks, func(t *task) bool { return t.Packed })
}

// envelopesAt returns the reservations at a site that the agreement's tasks may share.
func (pr *prior) envelopesAt(s *site) []*reservation {
	var all []*reservation
	for _, key := range slices.Sorted(maps.Keys(pr.reservations)) {
		if r := pr.reservations[key]; r.Site == s.Name && r.foreign() && r.State == held {
			all = append(all, r)
		}
	}
	return all
}

// envelopeOf returns the one that a task lies in, or nil.
func envelopeOf(t *task, envelopes []*reservation) *reservation {
	if i := slices.IndexFunc(envelopes, func(r *reservation) bool { return r.Site == t.Site && r.Covers(t.Claim) }); i >= 0 {
		return envelopes[i]
	}
	return nil
}

// open lets a request see into the agreement's envelopes. Its views must be forks.
// An agreement that has a reservation for each task stays that way. It needs Provider.mu.
func (pr *prior) open(r plan.Request, sites []*site) {
	for i, s := range sites {
		ps := &r.Sites[i]
		if !pr.packed() || ps.Nodes == nil || ps.View == nil {
			ps.Nodes = nil
			continue
		}
		envelopes := pr.envelopesAt(s)
		ps.Nodes = slices.Clone(ps.Nodes)
		for k, n := range ps.Nodes {
			ps.Nodes[k].Down = n.Down || slices.ContainsFunc(envelopes, func(e *reservation) bool { return s.troubles[e.Key][n.Name].certain })
		}
		packing := adapters.NewPacking(ps.View, ps.Nodes, r.Tail(i))
		for _, e := range envelopes {
			if packing.Add(e.Claim); e.End > r.Now {
				ps.Envelopes++
			}
		}
		for _, t := range pr.tasks {
			if t.at(s) && !t.Freed && !t.Lost {
				packing.Occupy(t.Claim)
			}
		}
		// A move within its own envelopes asks nothing of the site.
		ps.View, ps.MinGain = packing, 0
	}
}

// summariseEnvelopes says how well the tasks fill the reservations that they share.
func summariseEnvelopes(all []*task, reservations []*reservation) []api.Envelope {
	var envelopes []api.Envelope
	for _, r := range reservations {
		e, used := api.Envelope{Site: r.Site, Reservation: r.Name, Start: utc(r.Start), End: utc(r.End), Hosts: r.Hosts, Cores: r.Cores}, int64(0)
		for _, t := range all {
			if t.Site == r.Site && r.Covers(t.Claim) {
				e.Tasks, used = e.Tasks+1, used+t.Cores*(t.End-t.Start)
			}
		}
		if e.IdleShare = max(0, 1-float64(used)/e.CoreSeconds()); e.Tasks > 0 {
			envelopes = append(envelopes, e)
		}
	}
	return envelopes
}

// envelopeNotes words the envelopes, a site at a time.
func envelopeNotes(envelopes []api.Envelope) []string {
	type total struct {
		reservations, tasks int
		all, idle           float64
	}
	totals := map[string]total{}
	for _, e := range envelopes {
		t := totals[e.Site]
		totals[e.Site] = total{t.reservations + 1, t.tasks + e.Tasks, t.all + e.CoreSeconds(), t.idle + e.CoreSeconds()*e.IdleShare}
	}
	var notes []string
	for _, site := range slices.Sorted(maps.Keys(totals)) {
		t := totals[site]
		notes = append(notes, fmt.Sprintf("at %s, the tasks share reservations (tasks: %d; reservations: %d; idle: %.0f%%)", site, t.tasks, t.reservations, 100*t.idle/t.all))
	}
	return notes
}
