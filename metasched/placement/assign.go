package placement

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/workflow"
)

// assigner builds a proposal. It gives each placed task a reservation: the one that
// the task has, amended if need be, a part of an envelope, or a new one.
type assigner struct {
	placer   *Placer
	proposal *Proposal
	// joined counts, by key, the tasks that hold a reservation after the change and did not before.
	joined map[string]int
}

// newAssigner begins a proposal. The plan says what else is placed, and which envelopes are new.
func (p *Placer) newAssigner(reading Reading, whole *plan.Plan) *assigner {
	a := &assigner{placer: p, proposal: &Proposal{Reading: reading, plan: whole, Sites: p.Sites}}
	if p.Prior != nil {
		a.proposal.Serial = p.Prior.Serial
		a.joined = map[string]int{}
	}
	for _, envelope := range whole.Envelopes {
		a.proposal.envelopes = append(a.proposal.envelopes, a.reserve(envelope))
	}
	if p.packed() {
		a.amendGrown()
		for _, site := range p.Sites {
			if !site.Leased {
				a.proposal.envelopes = append(a.proposal.envelopes, p.envelopes.at(site.Name)...)
			}
		}
	}
	return a
}

// assign gives the workflow's ith task a place.
func (a *assigner) assign(i int, placed plan.Placement) {
	p, asked := a.placer, &a.proposal.Workflow.Tasks[i]
	old := a.oldTask(i, asked)
	stays := old != nil && a.stays(old, placed)
	if stays && p.Kind.KeepsTerms() {
		return
	}
	task := newTask(asked, p.Sites[placed.Site], placed.Claim)
	a.inherit(task, old)
	a.proposal.Moves = append(a.proposal.Moves, Move{Index: i, Task: task, Was: old})
	if stays {
		task.Site, task.Leased = old.Site, old.Leased
		task.Reservation, task.ReservationName = old.Reservation, old.ReservationName
		task.Packed = old.Packed
		task.Setback = old.Setback
		task.Tariff = old.Tariff
		return
	}
	r := envelopeOf(task, a.proposal.envelopes)
	task.Packed = r != nil
	if r == nil {
		r = a.amend(old, task, placed)
	}
	if r == nil {
		r = a.reserve(placed)
	}
	task.Reservation, task.ReservationName = r.Key, r.Name
	if p.Prior != nil && !task.Freed {
		a.joined[r.Key]++
	}
	a.leave(old)
}

func (a *assigner) oldTask(i int, asked *workflow.Task) *timetable.Task {
	if a.placer.Kind.KeepsTerms() {
		return a.placer.Prior.Tasks[i]
	}
	old, _ := a.placer.priorTask(asked.Name)
	return old
}

// stays reports whether a task keeps its place and its reservation as they are.
func (a *assigner) stays(old *timetable.Task, placed plan.Placement) bool {
	p := a.placer
	if p.siteOf(old) != placed.Site || !old.Equal(placed.Claim) || p.Repairs[old.Name] != NoRepair {
		return false
	}
	// New terms ask again for a reservation that was lost.
	return !old.Lost || old.Over(p.Now) || p.Offer == nil
}

// inherit carries over what has happened to a task before it was placed again.
func (a *assigner) inherit(task, old *timetable.Task) {
	now := a.placer.Now
	if old == nil || old.Runs != task.Runs && !old.Begun(now) {
		return
	}
	newGates := task.Gates
	task.Progress = old.Progress
	if a.placer.Offer != nil && !old.Begun(now) && !old.Over(now) {
		task.Gates = newGates
	}
}

// leave notes that a prior task no longer holds what it had.
func (a *assigner) leave(old *timetable.Task) {
	if old != nil && !old.Freed {
		a.joined[old.Reservation]--
	}
}

// reserve adds a new reservation to the proposal.
func (a *assigner) reserve(at plan.Placement) *sites.Reservation {
	p, site := a.placer, a.placer.Sites[at.Site]
	r := &sites.Reservation{Site: site.Name, Owner: p.ID, Client: p.Client, HeldUntil: p.HeldUntil, Claim: at.Claim}
	if site.Leased {
		r.Lessee = p.Client
	}
	if site.Foreign {
		r.Key = p.NewKey()
		r.State = sites.Intended
		r.User = site.User
	} else {
		r.Key = timetable.Key(p.ID, a.proposal.Serial)
		r.State = sites.Held
	}
	a.proposal.Serial++
	a.proposal.Changes.Made = append(a.proposal.Changes.Made, r)
	return r
}

// amend adds to the proposal a change of the reservation that a task had. It returns
// nil if that reservation cannot become what the task needs now.
func (a *assigner) amend(old, task *timetable.Task, placed plan.Placement) *sites.Reservation {
	p := a.placer
	if old == nil || old.Site != task.Site || old.Leased != task.Leased || old.Lost || old.Packed {
		return nil
	}
	had := p.reservationOf(old)
	if had == nil || p.Prior.Share(had.Key).Tasks+a.joined[had.Key] > 1 {
		return nil
	}
	want := task.Claim
	if had.Foreign() && had.Start <= p.Now {
		// A site cannot move the start of a reservation that has begun, so that keeps the time up to the task's.
		want.Start = had.Start
		waitsOnOtherNodes := task.Start > p.Now && !slices.Equal(had.Hosts, task.Hosts)
		if task.Start >= had.End || waitsOnOtherNodes || !a.mayWaitIn(had, want, placed) {
			return nil
		}
	}
	r := *had
	r.Pending = &want
	a.proposal.Changes.Amended = append(a.proposal.Changes.Amended, &r)
	// Other tasks must not be packed into a reservation that is about to change.
	a.proposal.envelopes = slices.DeleteFunc(a.proposal.envelopes, func(e *sites.Reservation) bool { return e.Key == r.Key })
	return &r
}

// mayWaitIn reports whether a reservation may keep the part of a claim that lies before its task's start.
// The plan may have another use for that time, or the site's admin may have reserved it too.
func (a *assigner) mayWaitIn(had *sites.Reservation, claim adapters.Claim, placed plan.Placement) bool {
	claim.Start = max(claim.Start, a.placer.Now)
	claim.End = placed.Start
	if claim.Start >= claim.End {
		return true
	}
	overlaps := func(other plan.Placement) bool { return other.Site == placed.Site && other.Overlaps(claim) }
	whole := a.proposal.plan
	if slices.ContainsFunc(whole.Placements, overlaps) || slices.ContainsFunc(whole.Envelopes, overlaps) {
		return false
	}
	view := a.placer.Sites[placed.Site].ForAnyClient.Fork()
	view.Release(had.Claim)
	return view.Fits(claim)
}

// finish drops the reservations that no task holds any more, and prices the proposal.
func (a *assigner) finish() (*Proposal, error) {
	p, proposal := a.placer, a.proposal
	if p.Prior != nil {
		a.findRemoved()
		a.dropUnused()
	}
	if err := p.checkApproval(proposal); err != nil {
		return nil, err
	}
	if err := p.price(proposal); err != nil {
		return nil, err
	}
	return proposal, nil
}

func (a *assigner) findRemoved() {
	if a.placer.Kind.KeepsTerms() {
		return
	}
	continuing := make(map[*timetable.Task]bool, len(a.proposal.Moves))
	for _, move := range a.proposal.Moves {
		continuing[move.Was] = true
	}
	for _, old := range a.placer.Prior.Tasks {
		if !continuing[old] {
			a.proposal.Removed = append(a.proposal.Removed, old)
			a.leave(old)
		}
	}
}

func (a *assigner) dropUnused() {
	prior := a.placer.Prior
	drop := func(old *timetable.Task) {
		if old == nil || old.Freed {
			return
		}
		holders := max(1, prior.Share(old.Reservation).Tasks) + a.joined[old.Reservation]
		if holders > 0 {
			return
		}
		a.joined[old.Reservation]++ // so that another task that has left it does not drop it again
		if r := a.placer.reservationOf(old); r != nil {
			a.proposal.Changes.Dropped = append(a.proposal.Changes.Dropped, r)
		}
	}
	for _, move := range a.proposal.Moves {
		drop(move.Was)
	}
	for _, old := range a.proposal.Removed {
		drop(old)
	}
}
