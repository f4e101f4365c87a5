package placement

import (
	"fmt"
	"reflect"
	"slices"
	"sort"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// pinner decides which tasks of a live agreement keep their places. A task stays
// unless its terms, a repair, or a task that it waits for make it move.
type pinner struct {
	placer *Placer
	// problem has the pinner's own copy of the workflow. Its views must be forks.
	problem plan.Request
	now     int64
	resized []int // the tasks that stay where they are, with another size or length
}

func newPinner(p *Placer, problem plan.Request) *pinner {
	problem.Workflow = problem.Workflow.Clone()
	problem.Fixed = make([]*plan.Placement, len(problem.Workflow.Tasks))
	return &pinner{placer: p, problem: problem, now: p.Now}
}

// task returns a task as it is now asked for, as it was placed and as it was asked for. A new task has only the first.
func (pn *pinner) task(i int) (asked *workflow.Task, old *timetable.Task, was *workflow.Task) {
	asked = &pn.problem.Workflow.Tasks[i]
	old, was = pn.placer.priorTask(asked.Name)
	return asked, old, was
}

// pinAndFree fixes the tasks that stay, and frees the room of those that may change.
func (pn *pinner) pinAndFree() error {
	for _, group := range pn.problem.Workflow.Groups {
		if err := pn.pinGroup(group); err != nil {
			return err
		}
	}
	continuing := make(map[string]bool, len(pn.problem.Fixed))
	for i, fixed := range pn.problem.Fixed {
		asked, old, _ := pn.task(i)
		continuing[asked.Name] = true
		switch {
		case old == nil:
		case fixed == nil:
			pn.free(old)
		case pn.isResized(i):
			pn.free(old)
			pn.resized = append(pn.resized, i)
		}
	}
	for _, old := range pn.placer.Prior.Tasks {
		if continuing[old.Name] {
			continue
		}
		if old.Fault != "" && old.Over(pn.now) && !pn.placer.Selection.Standing {
			return agreement.WrongState.In(fmt.Sprintf("task %q", old.Name), "it has failed, and stays in the agreement")
		}
		// A foreign site keeps a dropped reservation until the change is committed.
		if old.Packed || !adapters.IsKey(old.Reservation) {
			pn.free(old)
		}
	}
	return nil
}

func (pn *pinner) free(old *timetable.Task) {
	r := pn.placer.reservationOf(old)
	site := pn.problem.Sites[pn.placer.siteOf(old)]
	switch {
	case r == nil || r.State != sites.Held || site.View == nil || site.Leased != old.Leased:
	case old.Packed:
		site.View.Release(old.Claim)
	default:
		site.View.Release(r.Claim)
	}
}

// pinGroup pins tasks that must start together: they all stay, or all that can move do.
func (pn *pinner) pinGroup(group []int) error {
	fixed := pn.problem.Fixed
	allStay := true
	for _, i := range group {
		if err := pn.pinTask(i); err != nil {
			return err
		}
		allStay = allStay && fixed[i] != nil && fixed[i].Start == fixed[group[0]].Start
	}
	if allStay {
		return nil
	}
	for _, i := range group {
		asked, old, _ := pn.task(i)
		switch {
		case fixed[i] == nil || old.Over(pn.now):
		case !old.Begun(pn.now):
			fixed[i] = nil
		case !pn.placer.Kind.leavesFaults():
			return agreement.WrongState.In(asked.Place(), "it has started, so nothing else can start together with it")
		}
	}
	return nil
}

func (pn *pinner) pinTask(i int) error {
	asked, old, was := pn.task(i)
	if old == nil {
		return nil
	}
	over := old.Over(pn.now)
	pastDate := over && asked.Date != "" // new terms for a series apply to the dates that are to come
	if (old.Begun(pn.now) || old.Phase.Final()) && !pastDate && !reflect.DeepEqual(asked.Program, was.Program) {
		return agreement.WrongState.In(asked.Place(), "it has begun, so its program cannot change")
	}
	if old.Start > was.StartBy && asked.StartBy == was.StartBy {
		asked.StartBy = 0 // a repair has already moved it past the start of its date
	}
	pn.lengthen(asked, old)
	level := pn.placer.Repairs[asked.Name]
	if level > SpareNode || old.Lost && !over && !pn.placer.Kind.leavesFaults() || pn.isInTheWay(old) {
		setFree(asked, old, level)
		return nil
	}
	pn.problem.Fixed[i] = &plan.Placement{Site: pn.placer.siteOf(old), Claim: old.Claim}
	if !over {
		return pn.pinUnfinished(i)
	}
	if pn.isResized(i) {
		return agreement.WrongState.In(asked.Place(), "it has ended, and cannot be changed")
	}
	return nil
}

// setFree lets the planner place a task again, as near to its old place as the level says.
func setFree(asked *workflow.Task, old *timetable.Task, level RepairLevel) {
	asked.Demand.Prefer = old.Hosts
	if !old.Flexible {
		asked.NotBefore = max(asked.NotBefore, old.Start)
	}
	switch {
	case level == SameTime:
		asked.StartBy = old.Start
	case old.Flexible:
		asked.StartBy = 0 // a program of a series runs late rather than not at all
	}
}

// pinUnfinished unpins a task that its new terms, or a task that it waits for, push out of its place.
func (pn *pinner) pinUnfinished(i int) error {
	asked, old, was := pn.task(i)
	here := pn.problem.Fixed[i]
	begun, length := old.Begun(pn.now), pn.problem.Sites[here.Site].Length(asked)
	if pn.isResized(i) {
		here.End = old.Start + length
	}
	newWindow := asked.NotBefore != was.NotBefore || asked.Deadline != was.Deadline && old.End > asked.Deadline
	siteExcluded := length == 0 && !pn.placer.Kind.KeepsTerms()
	moves := siteExcluded || asked.NotBefore > old.Start || newWindow && !begun
	switch {
	case old.Phase.Active() && (moves || !asked.Demand.Equal(&was.Demand)):
		return agreement.WrongState.In(asked.Place(), "its program is running, so only its length can change")
	case moves:
		pn.problem.Fixed[i] = nil
	case !begun && !pn.predecessorsFit(asked, here):
		pn.problem.Fixed[i] = nil
		if !old.Flexible {
			asked.NotBefore = old.Start
		}
	case here.End <= pn.now && here.End != old.End:
		return agreement.Invalid.In(asked.Place(), "it has already run for longer than %s", api.FormatLength(length))
	}
	return nil
}

// predecessorsFit reports whether all that a task waits for stays, and ends in time for it.
func (pn *pinner) predecessorsFit(asked *workflow.Task, at *plan.Placement) bool {
	for _, edge := range asked.After {
		from := pn.problem.Fixed[edge.From]
		if from == nil || from.End+pn.problem.Lag(edge, from.Site, at.Site) > at.Start {
			return false
		}
	}
	return true
}

// isResized reports whether a task that stays asks for another size or length, or for other nodes.
func (pn *pinner) isResized(i int) bool {
	asked, old, was := pn.task(i)
	if asked.Date != "" && old.Over(pn.now) {
		return false
	}
	site := &pn.problem.Sites[pn.problem.Fixed[i].Site]
	if pn.placer.Repairs[asked.Name] == SpareNode || pn.placer.Extensions[asked.Name] > 0 {
		return true
	}
	return site.Length(asked) != site.Length(was) || !asked.Demand.Equal(&was.Demand)
}

func (pn *pinner) resizeAll() error {
	for _, i := range pn.resized {
		if err := pn.resize(i); err != nil {
			return err
		}
	}
	return nil
}

// resize gives a task its new size or length, at the start that it has.
func (pn *pinner) resize(i int) error {
	asked, old, was := pn.task(i)
	here := pn.problem.Fixed[i]
	site := &pn.problem.Sites[here.Site]
	if err := site.Admit(asked); err != nil {
		return agreement.CodeOf(err).In(asked.Place(), "%s %v", site.Name, err)
	}
	demand := asked.Demand
	demand.Prefer = old.Hosts
	// A task that has whole nodes keeps them, unless it asks for another size before it begins.
	if len(old.Hosts) > 0 && !old.Shared && !old.Packed && (old.Begun(pn.now) || demand.Equal(&was.Demand)) {
		demand.Exclusive = true
	}
	from := max(old.Start, pn.now)
	// Work that is under way cannot change nodes.
	keepsNodes := old.Begun(pn.now) && pn.placer.Repairs[asked.Name] != SpareNode
	pick := func(end int64) (adapters.Claim, bool) {
		claim, fits := site.View.Pick(&demand, slottable.Span{Start: from, End: end})
		claim.Start = old.Start
		return claim, fits && (!keepsNodes || startsWithin(claim.Hosts, old.Hosts))
	}
	if claim, fits := pick(here.End); fits {
		here.Claim = claim
		site.View.Occupy(claim)
		return nil
	}
	seconds := sort.Search(int(here.End-from), func(n int) bool {
		_, fits := pick(from + int64(n) + 1)
		return !fits
	})
	blocked := &blockedError{task: asked, site: here.Site, start: old.Start, latestEnd: old.Start}
	blocked.overhead = site.Length(asked) - asked.Length(site.Name, site.Speed)
	if seconds > 0 {
		blocked.latestEnd = from + int64(seconds)
	}
	return blocked
}

// startsWithin reports whether the first of some hosts, as many as old has, are all in old.
func startsWithin(hosts, old []string) bool {
	for _, host := range hosts[:min(len(hosts), len(old))] {
		if !slices.Contains(old, host) {
			return false
		}
	}
	return true
}
