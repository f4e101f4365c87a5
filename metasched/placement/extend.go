package placement

import (
	"errors"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// extend gives running programs more time where they are. It uses free room if it can,
// and otherwise has the agreement's own waiting programs make way. Other agreements' tasks never move.
func (p *Placer) extend() (*Proposal, error) {
	s, err := p.withinBudget()
	if _, blocked := errors.AsType[*blockedError](err); blocked {
		p.makesWay = true
		s, err = p.withinBudget()
	}
	if err != nil {
		return nil, err
	}
	return p.proposalOf(s)
}

// lengthen has a task ask for the time that it has, and its extension.
func (pn *pinner) lengthen(asked *workflow.Task, old *timetable.Task) {
	if more := pn.placer.Extensions[asked.Name]; more > 0 {
		site := &pn.problem.Sites[pn.placer.siteOf(old)]
		asked.Fixed = max(1, old.Length()+more-site.StartDelay)
	}
}

// isInTheWay reports whether a waiting program lies in the time and on the nodes that an extension needs.
func (pn *pinner) isInTheWay(task *timetable.Task) bool {
	if !pn.placer.makesWay || !task.Runs || task.Begun(pn.now) || task.Over(pn.now) {
		return false
	}
	for name, more := range pn.placer.Extensions {
		running, _ := pn.placer.priorTask(name)
		sharesNodes := len(running.Hosts) == 0 || slices.ContainsFunc(task.Hosts, func(host string) bool { return slices.Contains(running.Hosts, host) })
		if task.Site == running.Site && sharesNodes && task.Start < running.End+more && running.End < task.End {
			return true
		}
	}
	return false
}

// growEnvelopes has the envelopes of the tasks that are extended last longer, where the site has room:
// long enough for all their tasks to move back, or else for the extended task alone.
// The views must be forks, and show the sites' own free time.
func (p *Placer) growEnvelopes(problem plan.Request) {
	p.grown = map[string]adapters.Claim{}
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
		envelope := p.envelope(task.Site, task.Reservation)
		if view != nil && envelope != nil && !p.grow(view, envelope, lastEnds[envelope.Key]+more) {
			p.grow(view, envelope, task.End+more)
		}
	}
}

// grow has an envelope last until some time, and reports whether it can.
func (p *Placer) grow(view adapters.View, envelope *sites.Reservation, end int64) bool {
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
	p.grown[envelope.Key] = tail
	return true
}

// envelope returns a reservation of the live agreement as long as it is about to be, or nil if the site does not hold it.
func (p *Placer) envelope(site, key string) *sites.Reservation {
	r := p.Prior.Reservation(site, key)
	if r == nil || r.State != sites.Held {
		return nil
	}
	if claim, grows := p.grown[key]; grows {
		r = new(*r)
		r.Claim = claim
	}
	return r
}

// amendGrown adds the envelopes' growth to the proposal.
func (a *assigner) amendGrown() {
	prior := a.placer.Prior
	for _, key := range prior.ForeignKeys() {
		if claim, grows := a.placer.grown[key]; grows {
			r := *prior.Reservation(prior.Share(key).Site, key)
			r.Pending = &claim
			a.proposal.Changes.Amended = append(a.proposal.Changes.Amended, &r)
		}
	}
}
