package chains

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/slottable"
)

// strategy is a way to get a chain's tasks run.
type strategy struct {
	name                  string
	books, moves, anySite bool
}

// The gains of the others are measured against the first.
var strategies = []strategy{
	{name: "best-effort"},
	{name: "fixed", books: true},
	{name: "flexible", books: true, moves: true},
	{name: "flexible-any-site", books: true, moves: true, anySite: true},
	{name: "best-effort-any-site", anySite: true},
}

// chain is one run of the workflow.
type chain struct {
	arrival       int64
	started, done int // tasks

	booked   []plan.Placement // nil under best effort
	promised []plan.Placement // as first booked
	sites    []plan.Site
	seen     []int // for each site, the state that its view shows
}

// home returns the site at which a task runs, unless it has the choice.
func (r *replay) home(task int) int { return task % len(r.sites) }

func (r *replay) job(c *chain) job {
	t := &r.workflow.Tasks[c.done]
	return job{submit: r.now, cpus: t.Demand.Cores, runtime: t.Fixed, estimate: t.Fixed, chain: c, reserved: r.books}
}

// submit puts a chain's next task at the tail of a queue.
func (r *replay) submit(c *chain) {
	j := r.job(c)
	best := r.home(c.done)
	soonest := slottable.Never
	for k := 0; r.anySite && k < len(r.sites); k++ {
		i := r.home(c.done + k)
		if start := r.sites[i].view(r.now, r.now).Earliest(&adapters.Demand{Cores: j.cpus}, r.now, j.estimate); start < soonest {
			best = i
			soonest = start
		}
	}
	r.sites[best].enqueue(j)
}

// look renews a chain's views of the sites that its waiting tasks may use, and
// reports whether any has changed.
func (r *replay) look(c *chain) (changed bool) {
	for i, s := range r.sites {
		state := s.changes
		submittedBy := c.arrival
		if r.YieldToAll {
			state = s.changes - len(s.arrivals)
			submittedBy = r.now
		}
		wanted := r.anySite || slices.ContainsFunc(c.booked[min(c.started, len(c.booked)):], func(p plan.Placement) bool { return p.Site == i })
		if c.sites[i].View == nil || wanted && c.seen[i] != state {
			c.sites[i].View = s.view(r.now, submittedBy)
			c.seen[i] = state
			changed = true
		}
	}
	return changed
}

func (r *replay) request(c *chain) plan.Request {
	return plan.Request{Workflow: r.workflow, Sites: c.sites, Now: r.now, Bandwidth: func(string, string) float64 { return 1 }}
}

// book reserves all of a chain's tasks.
func (r *replay) book(c *chain) error {
	c.seen = make([]int, len(r.sites))
	c.sites = make([]plan.Site, len(r.sites))
	for i := range c.sites {
		c.sites[i] = plan.Site{Name: siteName(i), Speed: 1, MinGain: int64(r.MinGain.Seconds())}
	}
	r.look(c)
	p, err := plan.Make(r.request(c))
	if err != nil {
		return err
	}
	c.booked = p.Placements
	c.promised = p.Placements
	for _, placed := range c.booked {
		r.sites[placed.Site].reserve(placed.Claim)
	}
	return nil
}

// pull moves a chain's waiting tasks earlier, if there is room.
func (r *replay) pull(c *chain) {
	if !c.hasGap(r.now) || !r.look(c) {
		return
	}
	request := r.request(c)
	request.Fixed = make([]*plan.Placement, len(c.booked))
	for i := range c.booked {
		if c.booked[i].Start <= r.now {
			request.Fixed[i] = &c.booked[i]
		}
	}
	sooner := plan.PullForward(request, c.booked)
	if sooner == nil {
		return
	}
	for i := c.started; i < len(c.booked); i++ {
		was := c.booked[i]
		now := sooner.Placements[i]
		if was.Start != now.Start {
			r.sites[was.Site].release(was.Claim)
			r.sites[now.Site].reserve(now.Claim)
		}
	}
	c.booked = sooner.Placements
}

// hasGap reports whether the chain is booked to wait at any time from now on.
func (c *chain) hasGap(now int64) bool {
	for _, placed := range c.booked {
		if placed.Start > now {
			return true
		}
		now = max(now, placed.End)
	}
	return false
}
