package placement

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
)

// An envelope is a reservation that many tasks share, at a site that allows an
// agreement only a few. The planner is shown just the insides of an agreement's
// envelopes, so planning, repair and moves need no second algorithm.

// packed reports whether any of the live agreement's tasks are, or were, in envelopes.
func (p *Placer) packed() bool { return p.Prior != nil && p.Prior.Packed() }

// envelopesAt returns the reservations at a site that the live agreement's tasks may share.
func (p *Placer) envelopesAt(site string) []*sites.Reservation {
	var envelopes []*sites.Reservation
	for _, key := range p.Prior.ForeignKeys() {
		if p.Prior.Share(key).Site != site {
			continue
		}
		if r := p.envelope(site, key); r != nil {
			envelopes = append(envelopes, r)
		}
	}
	return envelopes
}

// envelopeOf returns the envelope that a task lies in, or nil.
func envelopeOf(task *timetable.Task, envelopes []*sites.Reservation) *sites.Reservation {
	for _, r := range envelopes {
		if r.Site == task.Site && r.Covers(task.Claim) {
			return r
		}
	}
	return nil
}

// openEnvelopes lets a problem see into the agreement's envelopes, with its tasks in
// them. An agreement that has a reservation for each task stays that way. The views must be forks.
func (p *Placer) openEnvelopes(problem plan.Request, packed bool) {
	for i := range problem.Sites {
		site := &problem.Sites[i]
		if !packed || !p.openEmptyEnvelopes(site, p.Sites[i], problem.Tail(i)) {
			site.Nodes = nil
			continue
		}
		for _, task := range p.Prior.Tasks {
			if task.Site == site.Name && !task.Freed && !task.Lost {
				site.View.Occupy(task.Claim)
			}
		}
	}
}

// openEmptyEnvelopes replaces a site's view by the insides of the agreement's envelopes
// there. It reports whether the site can have envelopes.
func (p *Placer) openEmptyEnvelopes(site *plan.Site, snapshot *sites.Snapshot, tail int64) bool {
	if site.Nodes == nil || site.View == nil {
		return false
	}
	envelopes := p.envelopesAt(site.Name)
	site.Nodes = withoutTakenNodes(site.Nodes, envelopes, snapshot.Faults)
	packing := adapters.NewPacking(site.View, site.Nodes, tail)
	for _, envelope := range envelopes {
		packing.Add(envelope.Claim)
		if envelope.End > p.Now {
			site.Envelopes = append(site.Envelopes, envelope.Claim)
		}
	}
	site.View = packing
	site.MinGain = 0 // a move within the agreement's own envelopes asks nothing of the site
	return true
}

// withoutTakenNodes marks as down the nodes that the site's admin has taken from an envelope.
func withoutTakenNodes(nodes []adapters.Node, envelopes []*sites.Reservation, faults map[string]sites.NodeFaults) []adapters.Node {
	taken := map[string]bool{}
	for _, envelope := range envelopes {
		for host, fault := range faults[envelope.Key] {
			if fault.Certain {
				taken[host] = true
			}
		}
	}
	if len(taken) == 0 {
		return nodes
	}
	nodes = slices.Clone(nodes)
	for i, n := range nodes {
		nodes[i].Down = n.Down || taken[n.Name]
	}
	return nodes
}

// summarizeEnvelopes says how well the tasks fill the reservations that they share.
func summarizeEnvelopes(tasks []*timetable.Task, envelopes []*sites.Reservation) []api.Envelope {
	var summaries []api.Envelope
	for _, r := range envelopes {
		summary := api.Envelope{Site: r.Site, Reservation: r.Name, Start: api.Time(r.Start), End: api.Time(r.End), Hosts: r.Hosts, Cores: r.Cores}
		var used int64
		for _, task := range tasks {
			if task.Site == r.Site && r.Covers(task.Claim) {
				summary.Tasks++
				used += task.CoreSeconds()
			}
		}
		if summary.Tasks > 0 {
			summary.IdleShare = max(0, 1-float64(used)/summary.CoreSeconds())
			summaries = append(summaries, summary)
		}
	}
	return summaries
}
