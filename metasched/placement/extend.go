package placement

import (
	"errors"
	"slices"

	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/workflow"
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

// amendGrown adds the envelopes' growth to the proposal.
func (a *assigner) amendGrown() {
	prior := a.placer.Prior
	for _, key := range prior.ForeignKeys() {
		if claim, grows := a.placer.envelopes.grown[key]; grows {
			r := *prior.Reservation(prior.Share(key).Site, key)
			r.Pending = &claim
			a.proposal.Changes.Amended = append(a.proposal.Changes.Amended, &r)
		}
	}
}
