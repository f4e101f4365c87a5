package metasched

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// prior is a live agreement that is being planned again.
type prior struct {
	schedule     *schedule
	tasks        []*task
	byName       map[string]*task
	asked        map[string]*workflow.Task // what its tasks asked for, by name
	reservations map[string]*reservation   // by key
}

func (p *Provider) readPrior(record *negotiation.Record, offer *agreement.Document) (*prior, error) {
	pr := &prior{byName: map[string]*task{}, asked: map[string]*workflow.Task{}, reservations: map[string]*reservation{}}
	var err error
	if pr.schedule, err = schedules.Get(p.config.Store, record.ID); err != nil {
		return nil, err
	}
	w, err := workflow.Read(offer, pr.schedule.Selection)
	if err != nil {
		return nil, err
	}
	for i := range w.Tasks {
		pr.asked[w.Tasks[i].Name] = &w.Tasks[i]
	}
	if pr.tasks, err = readTasks(p.config.Store, record.ID); err != nil {
		return nil, err
	}
	for _, t := range pr.tasks {
		pr.byName[t.Name] = t
	}
	all, err := readReservations(p.config.Store, pr.tasks)
	for _, r := range all {
		if pr.reservations[r.Key] = r; r.Pending != nil {
			return nil, agreement.Unavailable.In("site "+r.Site, "it has not yet confirmed an earlier change")
		}
	}
	return pr, err
}

// pinner decides which tasks keep their places under new terms. A task stays
// unless the terms, or a task that it waits for, make it move.
type pinner struct {
	*prior
	plan.Request
}

// pin fixes the tasks that stay, and frees in the request's views, which must be
// forks, the room of those that may change. It calls freed in between.
func (pr *prior) pin(r plan.Request, freed func(plan.Request)) (plan.Request, error) {
	w := *r.Workflow
	w.Tasks = slices.Clone(w.Tasks)
	r.Workflow, r.Fixed = &w, make([]*plan.Placement, len(w.Tasks))
	pn := &pinner{pr, r}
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
		// A foreign site keeps a dropped reservation until the change is committed.
		if !continuing[old.Name] && !adapters.IsKey(old.Reservation) {
			pn.free(old)
		}
	}
	freed(r)
	for _, i := range resized {
		if err := pn.resize(i); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (pn *pinner) site(name string) int {
	return slices.IndexFunc(pn.Sites, func(s plan.Site) bool { return s.Name == name })
}

func (pn *pinner) free(t *task) {
	r := pn.reservations[t.Reservation]
	if i := pn.site(t.Site); r != nil && r.State == held && i >= 0 && pn.Sites[i].View != nil {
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
		if !stays && pn.Fixed[i] != nil && pn.Fixed[i].Start <= pn.Now {
			return agreement.WrongState.In(pn.Workflow.Tasks[i].Place(), "it has started, so nothing else can start together with it")
		} else if !stays {
			pn.Fixed[i] = nil
		}
	}
	return nil
}

func (pn *pinner) pinTask(i int) error {
	t := &pn.Workflow.Tasks[i]
	old := pn.byName[t.Name]
	if old == nil || old.Lost {
		return nil
	}
	site := pn.site(old.Site)
	if site < 0 {
		return agreement.UnknownSite.In(t.Place(), "its site, %s, is no longer configured", old.Site)
	}
	here := &plan.Placement{Site: site, Claim: old.Claim}
	if pn.Fixed[i] = here; old.End <= pn.Now {
		if t.Date == "" && pn.resized(i) {
			return agreement.WrongState.In(t.Place(), "it has ended, and cannot be changed")
		}
		return nil
	}
	started, length := old.Start <= pn.Now, t.Length(old.Site, pn.Sites[site].Speed)
	here.End = old.Start + length
	switch {
	case length == 0 || t.NotBefore > old.Start || !started && (t.NotBefore != pn.asked[t.Name].NotBefore || t.Overrun(here.Span) > 0 && old.End > t.Deadline):
		pn.Fixed[i] = nil // the client moved it
	case !pn.ready(t, here):
		pn.Fixed[i], t.NotBefore = nil, old.Start
	case here.End <= pn.Now:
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
	if t.Date != "" && pn.byName[t.Name].End <= pn.Now {
		return false
	}
	was := pn.asked[t.Name]
	return t.Length(site.Name, site.Speed) != was.Length(site.Name, site.Speed) || !t.Demand.Equal(&was.Demand)
}

// blocked reports a task that cannot have its new size or length where it is.
type blocked struct {
	task       *workflow.Task
	site       string
	start, end int64 // the latest end that its new size could have; start if none
}

func (b *blocked) Error() string { return b.task.Place() + " does not fit in its place" }

func (pn *pinner) resize(i int) error {
	t, here := &pn.Workflow.Tasks[i], pn.Fixed[i]
	site, old := pn.Sites[here.Site], pn.byName[t.Name]
	err := site.Closed
	if err == nil {
		err = site.View.Admit(&t.Demand, here.Length())
	}
	if err != nil {
		return agreement.CodeOf(err).In(t.Place(), "%s %v", site.Name, err)
	}
	demand, from := t.Demand, max(old.Start, pn.Now)
	demand.Prefer = old.Hosts
	pick := func(end int64) (adapters.Claim, bool) {
		c, fits := site.View.Pick(&demand, slottable.Span{Start: from, End: end})
		// Work that is under way cannot change nodes.
		kept := min(len(c.Hosts), len(old.Hosts))
		fits = fits && (old.Start > pn.Now || !slices.ContainsFunc(c.Hosts[:kept], func(host string) bool { return !slices.Contains(old.Hosts, host) }))
		c.Start = old.Start
		return c, fits
	}
	claim, fits := pick(here.End)
	if !fits {
		seconds := sort.Search(int(here.End-from), func(n int) bool {
			_, fits := pick(from + int64(n) + 1)
			return !fits
		})
		b := &blocked{t, site.Name, old.Start, old.Start}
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
	if b.end == b.start {
		return agreement.DoesNotFit.In(b.task.Place(), "its new size is not free at %s at %s: move it too", b.site, formatTime(b.start))
	}
	fault := agreement.DoesNotFit.In(b.task.Place(), "%s is taken after it: the latest possible end is %s", b.site, formatTime(b.end))
	draft := o.Offer.Draft()
	draft.SetLength(cmp.Or(b.task.Service, b.task.Name), b.end-b.start)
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
