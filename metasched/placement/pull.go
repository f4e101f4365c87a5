package placement

import (
	"cmp"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// puller places a PullForward.
type puller struct{ placer *Placer }

// propose moves flexible tasks earlier, at no more cost.
func (pl puller) propose() (*Proposal, error) {
	if pl.placer.ReadyOnly {
		return pl.startReady()
	}
	for {
		a := pl.pullAll()
		proposal, err := a.finish()
		if agreement.CodeOf(err) != agreement.OverBudget {
			return proposal, err
		}
		var dearer []*timetable.Task
		for _, move := range a.proposal.Moves {
			if move.costsMore() {
				dearer = append(dearer, move.Task)
			}
		}
		if !pl.placer.excludeDearest(dearer) {
			return nil, err
		}
	}
}

// pullAll gives every task that can move its earliest place.
func (pl puller) pullAll() *assigner {
	p := pl.placer
	problem := p.blankProblem(p.keptAtHome(p.Workflow))
	forkViews(problem)
	p.envelopes.open(problem, p.packed())
	p.blockBarred(problem)
	current := make([]plan.Placement, len(p.Prior.Tasks))
	problem.Fixed = make([]*plan.Placement, len(current))
	awaitsSite := false
	for i, task := range p.Prior.Tasks {
		current[i] = plan.Placement{Site: p.siteOf(task), Claim: task.Claim}
		site := problem.Sites[current[i].Site]
		stuck := site.Closed != nil || site.Leased != task.Leased || task.Reason != ""
		awaitsSite = awaitsSite || task.Phase == api.Waiting && pl.isAway(task)
		if stuck || !task.Movable || task.Start <= p.Now || task.Phase.Final() || task.Phase.Active() {
			problem.Fixed[i] = &current[i]
		}
	}
	sooner := cmp.Or(plan.PullForward(afterGates(problem, p.GateEnds), current), &plan.Plan{})
	a := p.newAssigner(p.Reading, sooner)
	for i, placed := range sooner.Placements {
		a.assign(i, placed)
	}
	if awaitsSite {
		a.proposal.RetryAt = p.Now + awayRetry
	}
	return a
}

// awayRetry is how many seconds later a pull is tried again if a program's site did not answer.
// Nothing else would move the program when the site is back.
const awayRetry = 5

// isAway reports whether a task's site cannot be reached just now.
func (pl puller) isAway(task *timetable.Task) bool {
	return pl.placer.Sites[pl.placer.siteOf(task)].Away
}

// maxMisses is how many ready programs may fail to fit before startReady stops looking.
// Those behind them are reached by the next pull of all tasks.
const maxMisses = 8

// startReady moves programs that wait for nothing else to the present, in the order of
// their planned starts. Its cost is in proportion to how many it moves, so a workflow
// of any size can call it whenever a task ends. The other tasks keep their places, and
// each is moved just once, when it can start.
func (pl puller) startReady() (*Proposal, error) {
	p := pl.placer
	s := pl.newStarter()
	a := p.newAssigner(p.Reading, &plan.Plan{})
	misses := 0
	for i := range p.Prior.Ready(p.Now) {
		placed, starts := s.start(i)
		if starts {
			a.assign(i, placed)
			continue
		}
		if pl.isAway(p.Prior.Tasks[i]) {
			s.nextChance = p.Now + awayRetry
		}
		misses++
		if misses == maxMisses {
			break
		}
	}
	a.proposal.RetryAt = s.nextChance
	a.proposal.Changes.Vacated = p.Vacated
	return a.finish()
}

// starter finds room for programs in the places that need no call to a site: at
// built-in sites, and inside the agreement's own envelopes.
type starter struct {
	placer  *Placer
	problem plan.Request
	usable  []bool // by site
	// Tasks that start before filledTo have been entered in the envelopes. Later ones cannot be in the way yet.
	filledTo int64
	// nextChance is the earliest that a program which did not fit could start, or zero.
	nextChance int64
}

func (pl puller) newStarter() *starter {
	p := pl.placer
	// A workflow with no tasks spares blankProblem a look at each of them.
	s := &starter{placer: p, problem: p.blankProblem(&workflow.Workflow{Leases: p.Workflow.Leases})}
	s.usable = make([]bool, len(p.Sites))
	forkViews(s.problem)
	for i, snapshot := range p.Sites {
		site := &s.problem.Sites[i]
		if site.Closed == nil {
			s.usable[i] = !snapshot.Foreign || p.packed() && p.envelopes.openEmpty(site, snapshot, site.MinStay)
		}
	}
	for _, r := range p.Vacated {
		if i := p.siteIndex(r.Site, false); i >= 0 && s.usable[i] {
			s.problem.Sites[i].View.Release(r.Claim)
		}
	}
	return s
}

// fillEnvelopes enters the tasks that start before a time in their envelopes.
func (s *starter) fillEnvelopes(until int64) {
	prior := s.placer.Prior
	if !prior.Packed() {
		return
	}
	for i := range prior.OpenFrom(s.filledTo) {
		task := prior.Tasks[i]
		if task.Start >= until {
			break
		}
		if site := s.placer.siteOf(task); s.usable[site] && s.placer.Sites[site].Foreign && !task.Lost {
			s.problem.Sites[site].View.Occupy(task.Claim)
		}
	}
	s.filledTo = max(s.filledTo, until)
}

// start returns a place for a task that begins now, and reports whether there is one.
func (s *starter) start(i int) (plan.Placement, bool) {
	task := s.placer.Prior.Tasks[i]
	home := s.placer.siteOf(task)
	if !s.usable[home] || s.placer.Sites[home].Leased != task.Leased {
		return plan.Placement{}, false
	}
	s.fillEnvelopes(task.End)
	s.problem.Sites[home].View.Release(task.Claim)
	claim, starts := s.fit(i, home)
	placed := plan.Placement{Site: home, Claim: claim}
	for site := 0; !starts && site < len(s.usable); site++ {
		if s.usable[site] && site != home && !s.sendsBytes(i) && !hasFilesInPlace(&s.placer.Workflow.Tasks[i]) {
			placed.Site = site
			placed.Claim, starts = s.fit(i, site)
		}
	}
	if !starts {
		placed = plan.Placement{Site: home, Claim: task.Claim}
	}
	s.problem.Sites[placed.Site].View.Occupy(placed.Claim)
	return placed, starts
}

// sendsBytes reports whether a task's successors count on data from the site that it has.
func (s *starter) sendsBytes(i int) bool {
	prior := s.placer.Prior
	carries := func(edge workflow.Edge) bool { return edge.From == i && edge.Bytes > 0 }
	return slices.ContainsFunc(prior.Successors(i), func(next int) bool {
		return slices.ContainsFunc(prior.Workflow.Tasks[next].After, carries)
	})
}

// fit returns what a task would take at a site if it started now, and reports whether it
// can. It must end sooner than it would have, and cost no more.
func (s *starter) fit(i, at int) (adapters.Claim, bool) {
	p, site := s.placer, &s.problem.Sites[at]
	task, asked := p.Prior.Tasks[i], &p.Workflow.Tasks[i]
	length := site.Length(asked)
	if length == 0 || site.Admit(asked) != nil {
		return adapters.Claim{}, false
	}
	ready := max(p.Now, asked.NotBefore)
	for _, edge := range asked.After {
		before := p.Prior.Tasks[edge.From]
		ready = max(ready, before.End+s.problem.Lag(edge, p.siteOf(before), at))
	}
	start := site.View.Earliest(&asked.Demand, ready, length)
	if start >= task.Start || start+length >= task.End {
		return adapters.Claim{}, false
	}
	claim, fits := site.View.Pick(&asked.Demand, slottable.Span{Start: start, End: start + length})
	if !fits || p.Sites[at].Rates.Tariff(claim).Hourly.For(length) > task.Hourly.For(task.Length()) {
		return adapters.Claim{}, false
	}
	if start > p.Now {
		s.nextChance = min(cmp.Or(s.nextChance, start), start)
	}
	return claim, start == p.Now
}
