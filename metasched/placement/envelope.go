package placement

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/slottable"
)

// An envelope is a reservation that many tasks share, at a site that allows an
// agreement only a few. The planner is shown just the insides of an agreement's
// envelopes, so planning, repair and moves need no second algorithm.

// envelopeSet is the envelopes of the live agreement that a placer places again.
type envelopeSet struct {
	placer *Placer
	grown  map[string]adapters.Claim // those that must last longer for an Extend, by key
}

// packed reports whether any of the live agreement's tasks are, or were, in envelopes.
func (p *Placer) packed() bool { return p.Prior != nil && p.Prior.Packed() }

// at returns the reservations at a site that the live agreement's tasks may share.
func (es *envelopeSet) at(site string) []*sites.Reservation {
	var envelopes []*sites.Reservation
	for _, key := range es.placer.Prior.ForeignKeys() {
		if es.placer.Prior.Share(key).Site != site {
			continue
		}
		if r := es.find(site, key); r != nil {
			envelopes = append(envelopes, r)
		}
	}
	return envelopes
}

// growForExtensions has the envelopes of the tasks that are extended last longer, where the site has room:
// long enough for all their tasks to move back, or else for the extended task alone.
// The views must be forks, and show the sites' own free time.
func (es *envelopeSet) growForExtensions(problem plan.Request) {
	p := es.placer
	es.grown = map[string]adapters.Claim{}
	if len(p.Extensions) == 0 {
		return
	}
	lastEnds := map[string]int64{} // by reservation
	for _, task := range p.Prior.Tasks {
		lastEnds[task.Reservation] = max(lastEnds[task.Reservation], task.End)
	}
	for _, task := range p.Prior.Tasks {
		more := p.Extensions[task.Name]
		if more == 0 || !task.Packed {
			continue
		}
		view := problem.Sites[p.siteOf(task)].View
		envelope := es.find(task.Site, task.Reservation)
		if view != nil && envelope != nil && !es.grow(view, envelope, lastEnds[envelope.Key]+more) {
			es.grow(view, envelope, task.End+more)
		}
	}
}

// grow has an envelope last until some time, and reports whether it can.
func (es *envelopeSet) grow(view adapters.View, envelope *sites.Reservation, end int64) bool {
	if end <= envelope.End {
		return true
	}
	tail := envelope.Claim
	tail.Span = slottable.Span{Start: envelope.End, End: end}
	if !view.Fits(tail) || view.Admit(&adapters.Demand{Nodes: 1}, end-envelope.Start) != nil {
		return false
	}
	view.Occupy(tail)
	tail.Start = envelope.Start
	es.grown[envelope.Key] = tail
	return true
}

// find returns a reservation of the live agreement as long as it is about to be, or nil if the site does not hold it.
func (es *envelopeSet) find(site, key string) *sites.Reservation {
	r := es.placer.Prior.Reservation(site, key)
	if r == nil || r.State != sites.Held {
		return nil
	}
	if claim, grows := es.grown[key]; grows {
		r = new(*r)
		r.Claim = claim
	}
	return r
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

// open lets a problem see into the agreement's envelopes, with its tasks in
// them. An agreement that has a reservation for each task stays that way. The views must be forks.
func (es *envelopeSet) open(problem plan.Request, packed bool) {
	for i := range problem.Sites {
		site := &problem.Sites[i]
		if !packed || !es.openEmpty(site, es.placer.Sites[i], problem.Tail(i)) {
			site.Nodes = nil
			continue
		}
		for _, task := range es.placer.Prior.Tasks {
			if task.Site == site.Name && !task.Freed && !task.Lost {
				site.View.Occupy(task.Claim)
			}
		}
	}
}

// openEmpty replaces a site's view by the insides of the agreement's envelopes
// there. It reports whether the site can have envelopes.
func (es *envelopeSet) openEmpty(site *plan.Site, snapshot *sites.Snapshot, tail int64) bool {
	if site.Nodes == nil || site.View == nil {
		return false
	}
	envelopes := es.at(site.Name)
	site.Nodes = withoutTakenNodes(site.Nodes, envelopes, snapshot.Faults)
	packing := adapters.NewPacking(site.View, site.Nodes, tail)
	for _, envelope := range envelopes {
		packing.Add(envelope.Claim)
		if envelope.End > es.placer.Now {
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
