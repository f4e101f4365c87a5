package metasched

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sort"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// prior is a live agreement that is being planned again.
type prior struct {
	schedule     *schedule
	tasks        []*task
	byName       map[string]*task
	asked        map[string]*workflow.Task   // what its tasks asked for, by name
	reservations map[string]*reservation     // by key
	remedies     map[string]remedy           // for the tasks that are being repaired, by name
	barred       map[string][]adapters.Claim // what it must keep out of, by site
}

func (a *live) prior() (*prior, error) {
	pr := &prior{
		schedule: a.schedule, tasks: a.tasks, byName: map[string]*task{}, asked: map[string]*workflow.Task{},
		reservations: map[string]*reservation{}, remedies: map[string]remedy{}, barred: map[string][]adapters.Claim{},
	}
	w, err := a.workflow()
	if err != nil {
		return nil, err
	}
	for i, t := range a.tasks {
		pr.byName[t.Name], pr.asked[t.Name] = t, &w.Tasks[i]
	}
	a.mu.Lock()
	for _, b := range a.schedule.Bars {
		if s := a.site(b.Site); s != nil && s.survey != nil {
			pr.barred[b.Site] = append(pr.barred[b.Site], adapters.Claim{Span: b.Span, Hosts: adapters.Names(s.survey.Nodes)})
		}
	}
	a.mu.Unlock()
	all, err := readReservations(a.config.Store, slices.DeleteFunc(slices.Clone(a.tasks), func(t *task) bool { return t.Freed }))
	for _, r := range all {
		if pr.reservations[r.Key] = r; r.Pending != nil {
			return nil, agreement.Unavailable.In("site "+r.Site, "it has not yet confirmed an earlier change")
		}
	}
	return pr, err
}

// keepOut takes what the agreement is barred from out of a request's views, which must be forks.
func (pr *prior) keepOut(r plan.Request) {
	for _, s := range r.Sites {
		for _, claim := range pr.barred[s.Name] {
			if s.View != nil {
				s.View.Occupy(claim)
			}
		}
	}
}

// pinner decides which tasks keep their places under new terms. A task stays
// unless the terms, or a task that it waits for, make it move.
type pinner struct {
	*prior
	plan.Request
	sites []*site
}

// pin fixes the tasks that stay, and frees in the request's views, which must be
// forks, the room of those that may change. It calls freed in between.
func (pr *prior) pin(r plan.Request, sites []*site, freed func(plan.Request)) (plan.Request, error) {
	w := *r.Workflow
	w.Tasks = slices.Clone(w.Tasks)
	r.Workflow, r.Fixed = &w, make([]*plan.Placement, len(w.Tasks))
	pn := &pinner{pr, r, sites}
	for _, group := range w.Groups {
		if err := pn.pinGroup(group); err != nil {
			return r, err
		}
	}

	var resized []int
	continuing := map[string]bool{}
	for i, t := range w.Tasks {
		old := pr.byName[t.Name]
		if continuing[t.Name] = true; old == nil || r.Fixed[i] != nil && !pn.resized(i) {
			continue
		}
		if pn.free(old); r.Fixed[i] != nil {
			resized = append(resized, i)
		}
	}
	for _, old := range pr.tasks {
		if !continuing[old.Name] && old.Fault != "" && old.over(r.Now) {
			return r, agreement.WrongState.In(fmt.Sprintf("task %q", old.Name), "it has failed, and stays in the agreement")
		}
		// A foreign site keeps a dropped reservation until the change is committed.
		if !continuing[old.Name] && (old.Packed || !adapters.IsKey(old.Reservation)) {
			pn.free(old)
		}
	}
	freed(r)
	for _, i := range resized {
		if err := pn.resize(i); err != nil {
			return r, err
		}
	}
	pr.keepOut(r)
	return r, nil
}

func (pn *pinner) free(t *task) {
	r, i := pn.reservations[t.Reservation], slices.IndexFunc(pn.sites, t.at)
	switch {
	case r == nil || t.Freed || r.State != held || i < 0 || pn.Sites[i].View == nil:
	case t.Packed:
		pn.Sites[i].View.Release(t.Claim)
	default:
		pn.Sites[i].View.Release(r.Claim)
	}
}

func (pn *pinner) pinGroup(group []int) error {
	stays := true
	for _, i := range group {
		if err := pn.pinTask(i); err != nil {
			return err
		}
		first := pn.Fixed[group[0]]
		stays = stays && pn.Fixed[i] != nil && pn.Fixed[i].Start == first.Start
	}
	for _, i := range group {
		old := pn.byName[pn.Workflow.Tasks[i].Name]
		switch {
		case stays || pn.Fixed[i] == nil:
		case !old.begun(pn.Now) && !old.over(pn.Now):
			pn.Fixed[i] = nil
		case len(pn.remedies) == 0 && !old.over(pn.Now):
			return agreement.WrongState.In(pn.Workflow.Tasks[i].Place(), "it has started, so nothing else can start together with it")
		}
	}
	return nil
}

func (pn *pinner) pinTask(i int) error {
	t := &pn.Workflow.Tasks[i]
	old := pn.byName[t.Name]
	if old == nil {
		return nil
	}
	if (old.begun(pn.Now) || old.Phase.Final()) && (t.Date == "" || !old.over(pn.Now)) && !reflect.DeepEqual(t.Program, pn.asked[t.Name].Program) {
		return agreement.WrongState.In(t.Place(), "it has begun, so its program cannot change")
	}
	if remedy := pn.remedies[t.Name]; remedy > spare || old.Lost && len(pn.remedies) == 0 && !old.over(pn.Now) {
		if t.Demand.Prefer = old.Hosts; !old.Flexible {
			t.NotBefore = max(t.NotBefore, old.Start)
		}
		if remedy == sameTime {
			t.StartBy = old.Start
		}
		return nil
	}
	site := slices.IndexFunc(pn.sites, old.at)
	if site < 0 {
		return agreement.UnknownSite.In(t.Place(), "its site, %s, is no longer configured", old.Site)
	}
	pn.Fixed[i] = &plan.Placement{Site: site, Claim: old.Claim}
	if !old.over(pn.Now) {
		return pn.pinUnfinished(i, old)
	}
	if t.Date == "" && pn.resized(i) {
		return agreement.WrongState.In(t.Place(), "it has ended, and cannot be changed")
	}
	return nil
}

func (pn *pinner) pinUnfinished(i int, old *task) error {
	t, here := &pn.Workflow.Tasks[i], pn.Fixed[i]
	begun, length := old.begun(pn.Now), pn.Sites[here.Site].Length(t)
	if pn.resized(i) {
		here.End = old.Start + length
	}
	moved := length == 0 || t.NotBefore > old.Start ||
		!begun && (t.NotBefore != pn.asked[t.Name].NotBefore || old.End > t.Deadline && t.Deadline != pn.asked[t.Name].Deadline)
	switch {
	case old.Phase.Active() && (moved || !t.Demand.Equal(&pn.asked[t.Name].Demand)):
		return agreement.WrongState.In(t.Place(), "its program is running, so only its length can change")
	case moved:
		pn.Fixed[i] = nil
	case !begun && !pn.ready(t, here):
		if pn.Fixed[i] = nil; !old.Flexible {
			t.NotBefore = old.Start
		}
	case here.End <= pn.Now && here.End != old.End:
		return agreement.Invalid.In(t.Place(), "it has already run for longer than %d s", length)
	}
	return nil
}

// ready reports whether all that a task waits for stays, and ends in time for it.
func (pn *pinner) ready(t *workflow.Task, at *plan.Placement) bool {
	return !slices.ContainsFunc(t.After, func(e workflow.Edge) bool {
		from := pn.Fixed[e.From]
		return from == nil || from.End+pn.Lag(e, from.Site, at.Site) > at.Start
	})
}

// resized reports whether a task that stays asks for another size or length.
func (pn *pinner) resized(i int) bool {
	t, site := &pn.Workflow.Tasks[i], pn.Sites[pn.Fixed[i].Site]
	if t.Date != "" && pn.byName[t.Name].over(pn.Now) {
		return false
	}
	was := pn.asked[t.Name]
	return pn.remedies[t.Name] == spare || site.Length(t) != site.Length(was) || !t.Demand.Equal(&was.Demand)
}

// blocked reports a task that cannot have its new size or length where it is.
type blocked struct {
	task       *workflow.Task
	site       string
	start, end int64 // the latest end that its new size could have; start if none
	delay      int64 // the part of its time that is not its own
}

func (b *blocked) Error() string { return b.task.Place() + " does not fit in its place" }

func (pn *pinner) resize(i int) error {
	t, here := &pn.Workflow.Tasks[i], pn.Fixed[i]
	site, old := pn.Sites[here.Site], pn.byName[t.Name]
	if err := site.Admit(t); err != nil {
		return agreement.CodeOf(err).In(t.Place(), "%s %v", site.Name, err)
	}
	demand, from := t.Demand, max(old.Start, pn.Now)
	demand.Prefer = old.Hosts
	pick := func(end int64) (adapters.Claim, bool) {
		c, fits := site.View.Pick(&demand, slottable.Span{Start: from, End: end})
		// Work that is under way cannot change nodes.
		kept := min(len(c.Hosts), len(old.Hosts))
		fits = fits && (!old.begun(pn.Now) || pn.remedies[t.Name] == spare || !slices.ContainsFunc(c.Hosts[:kept], func(host string) bool { return !slices.Contains(old.Hosts, host) }))
		c.Start = old.Start
		return c, fits
	}
	claim, fits := pick(here.End)
	if !fits {
		seconds := sort.Search(int(here.End-from), func(n int) bool {
			_, fits := pick(from + int64(n) + 1)
			return !fits
		})
		b := &blocked{t, site.Name, old.Start, old.Start, site.Length(t) - t.Length(site.Name, site.Speed)}
		if seconds > 0 {
			b.end = from + int64(seconds)
		}
		return b
	}
	here.Claim = claim
	site.View.Occupy(claim)
	return nil
}

// refuseResize words the refusal for a blocked task. Its alternative is the
// longest that fits.
func (p *Provider) refuseResize(o *order, b *blocked) error {
	if o.Prior == nil {
		return agreement.DoesNotFit.In(b.task.Place(), "%s has no spare node", b.site)
	}
	if b.end == b.start {
		return agreement.DoesNotFit.In(b.task.Place(), "its new size is not free at %s at %s: move it too", b.site, formatTime(b.start))
	}
	fault := agreement.DoesNotFit.In(b.task.Place(), "%s is taken after it: the latest possible end is %s", b.site, formatTime(b.end))
	if o.Offer == nil {
		return fault
	}
	draft := o.Offer.Draft()
	draft.SetLength(cmp.Or(b.task.Service, b.task.Name), b.end-b.start-b.delay)
	shorter := o.Request
	var err error
	if shorter.Offer, err = draft.Offer(); err != nil {
		return fmt.Errorf("draft an alternative: %w", err)
	}
	if o, err := p.newOrder(shorter); err == nil {
		if s, err := p.settle(o); err == nil {
			fault.Alternative = &agreement.Agreement{Offer: shorter.Offer, Status: s.outline(o)}
		}
	}
	return fault
}
