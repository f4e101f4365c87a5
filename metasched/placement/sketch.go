package placement

import (
	"cmp"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/workflow"
)

// sketch is a plan for one reading of a request. It may be late, and holds nothing.
type sketch struct {
	Reading
	problem plan.Request
	*plan.Plan
}

// sketchAsItIs plans a reading. The best effort is spent only where asked, not on each reading that is tried.
func (p *Placer) sketchAsItIs(reading Reading, final bool) (sketch, error) {
	problem, err := p.problem(reading)
	if err != nil {
		return sketch{}, err
	}
	if p.Effort == plan.Fast || final && reading.Workflow.Repeat == nil {
		problem.Effort = p.Effort
	}
	best, err := plan.Pack(problem)
	return sketch{Reading: reading, problem: problem, Plan: best}, err
}

// problem returns what the planner needs for a reading. The tasks of a live agreement
// that need not move are fixed, and the others' room is free.
func (p *Placer) problem(reading Reading) (plan.Request, error) {
	problem := p.blankProblem(p.keptAtHome(reading.Workflow))
	if p.Prior == nil {
		p.blockRefused(problem)
		return afterGates(problem, reading.GateEnds), nil
	}
	forkViews(problem)
	pinner := newPinner(p, problem)
	// What a site has refused is looked for in the site's own free time. With envelopes,
	// that is before the planner is shown their insides. Without, it is once the tasks have let go.
	packed := p.packed()
	if packed {
		p.blockRefused(problem)
		p.envelopes.growForExtensions(problem)
	}
	p.envelopes.open(problem, packed)
	if err := pinner.pinAndFree(); err != nil {
		return problem, err
	}
	if !packed {
		p.blockRefused(problem)
	}
	if err := pinner.resizeAll(); err != nil {
		return problem, err
	}
	p.blockBarred(problem)
	return afterGates(pinner.problem, reading.GateEnds), nil
}

// blankProblem returns a problem on the snapshots' own views, which must not be changed.
func (p *Placer) blankProblem(w *workflow.Workflow) plan.Request {
	problem := plan.Request{Workflow: w, Bandwidth: p.Bandwidth, Now: p.Now, Sites: make([]plan.Site, len(p.Sites)), Abandoned: p.Abandoned}
	for i, snapshot := range p.Sites {
		site := snapshot.Site
		if site.Unlisted && site.View != nil {
			site.View = p.teamView(snapshot, w)
		}
		if fault := p.Excluded[site.Name]; fault != nil && !site.Leased {
			site.Closed = fault
		}
		if w.Leases != "" && site.Leased != (w.Leases == agreement.OnlyLeases) {
			site.Closed = agreement.NeverFits.Fault("has no room for it with leases set to %q", w.Leases)
		}
		if site.View == nil {
			site.Closed = cmp.Or(site.Closed, errUnused)
		}
		problem.Sites[i] = site
	}
	return problem
}

var errUnused error = agreement.NeverFits.Fault("is not among its sites")

func forkViews(problem plan.Request) {
	for i, site := range problem.Sites {
		if site.View != nil {
			problem.Sites[i].View = site.View.Fork()
		}
	}
}

// blockRefused keeps a site from being asked again for what it refused, if its view does not show why it did.
func (p *Placer) blockRefused(problem plan.Request) {
	for i := range problem.Sites {
		site := &problem.Sites[i]
		for _, claim := range p.Refused[site.Name] {
			if site.View != nil && site.View.Fits(claim) {
				site.View = site.View.Fork()
				site.View.Occupy(claim)
			}
		}
	}
}

// blockBarred takes what the agreement is barred from out of the views, which must be forks.
func (p *Placer) blockBarred(problem plan.Request) {
	for _, bar := range p.Prior.Bars {
		for i, site := range problem.Sites {
			if site.Name == bar.Site && site.View != nil {
				site.View.Occupy(adapters.Claim{Span: bar.Span, Hosts: adapters.Names(p.Sites[i].Hosts)})
			}
		}
	}
}

// afterGates keeps each task from starting before the agreements that it waits for are expected to end.
func afterGates(problem plan.Request, ends map[string]int64) plan.Request {
	if len(ends) == 0 {
		return problem
	}
	problem.Workflow = problem.Workflow.Clone()
	for i := range problem.Workflow.Tasks {
		task := &problem.Workflow.Tasks[i]
		for _, gate := range task.Gates {
			task.NotBefore = max(task.NotBefore, ends[gate.Agreement])
		}
	}
	return problem
}

// newTask returns a task in a place, with no reservation yet.
func newTask(asked *workflow.Task, site *sites.Snapshot, claim adapters.Claim) *timetable.Task {
	task := &timetable.Task{
		Name:     asked.Name,
		Service:  asked.Service,
		Site:     site.Name,
		Leased:   site.Leased,
		Claim:    claim,
		Tariff:   site.Rates.Tariff(claim),
		Runs:     asked.Program != nil,
		Flexible: asked.Flexible,
		IdleFor:  asked.IdleFor,
		Overrun:  asked.OverrunAt(site.Name, site.Speed),
	}
	elastic := asked.MoreNodes != nil || asked.MoreCores != nil
	task.Movable = asked.Flexible && claim.Start > asked.NotBefore && asked.StartBy == 0 && !elastic
	task.Gates = asked.Gates
	task.MemoryUncounted = (asked.Demand.Memory > 0 || asked.Demand.MemoryPerNode > 0) && claim.Memory == 0
	if task.Overrun > 0 && asked.Program.Script != nil && asked.Program.Script.Signal != nil {
		task.SignalLead = asked.Program.Script.Signal.Seconds
	}
	if task.Runs {
		task.Phase = api.Waiting
	}
	return task
}

// tasksOf returns the tasks of a sketch, for which nothing is reserved.
func (p *Placer) tasksOf(s sketch) []*timetable.Task {
	tasks := make([]*timetable.Task, len(s.Placements))
	for i, placed := range s.Placements {
		tasks[i] = newTask(&s.Workflow.Tasks[i], p.Sites[placed.Site], placed.Claim)
	}
	return tasks
}

// outline describes a sketch to a client.
func (p *Placer) outline(s sketch) api.Status {
	tasks := p.tasksOf(s)
	var envelopes []*sites.Reservation
	for _, e := range s.Envelopes {
		envelopes = append(envelopes, &sites.Reservation{Site: p.Sites[e.Site].Name, Claim: e.Claim})
	}
	schedule := timetable.Schedule{Terms: timetable.NewTerms(s.Workflow, s.Selection)}
	schedule.Envelopes = summarizeEnvelopes(tasks, envelopes)
	status := schedule.Describe(tasks, 0)
	if cost := p.costOf(nil, tasks); cost > 0 {
		status.Cost = &cost
	}
	return status
}

// costOf returns what tasks cost in all, with what is owed already.
func (p *Placer) costOf(owed map[string]api.Money, tasks []*timetable.Task) api.Money {
	account := p.Account
	account.Owed = owed
	return account.Cost(timetable.Charges(tasks, p.Now), adapters.Idle)
}

// Quote says how the request would be met. Its error is for Explain.
func (p *Placer) Quote() (api.Status, error) {
	s, err := p.withinBudget()
	if err != nil {
		return api.Status{}, err
	}
	status := p.outline(s)
	status.Bound = api.Time(s.Bound)
	for _, site := range p.Sites {
		if site.Rules.ApprovalAbove > 0 && needsApproval(site, p.tasksOf(s)) {
			status.Notes = append(status.Notes, "it would wait for an admin's approval, for its size at "+site.Name)
		}
	}
	return status, nil
}

// withinBudget plans without the dearest site, again and again, until the plan is cheap enough.
func (p *Placer) withinBudget() (sketch, error) {
	var overBudget error
	for {
		s, err := p.choose()
		if err != nil {
			return sketch{}, cmp.Or(overBudget, err)
		}
		if p.ceiling() == api.Overflow {
			return s, nil
		}
		tasks := p.tasksOf(s)
		err = p.checkBudget(p.costOf(p.Account.Owed, tasks))
		if err == nil {
			return s, nil
		}
		overBudget = cmp.Or(overBudget, err)
		if !p.excludeDearest(tasks) {
			return sketch{}, overBudget
		}
	}
}

func (p *Placer) checkBudget(cost api.Money) error {
	if cost > p.ceiling() {
		return agreement.OverBudget.Fault("it would cost %s, and may cost %s", cost, p.ceiling())
	}
	return nil
}

// excludeDearest rules out the site at which a core costs the tasks most, and reports whether that is new.
func (p *Placer) excludeDearest(tasks []*timetable.Task) bool {
	perCore := func(t *timetable.Task) int64 { return int64(t.Hourly) / max(1, t.Cores) }
	dearest := slices.MaxFunc(tasks, func(a, b *timetable.Task) int { return cmp.Compare(perCore(a), perCore(b)) })
	return p.Exclude(dearest.Site, agreement.NeverFits.Fault("costs too much"))
}
