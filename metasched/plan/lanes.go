package plan

import (
	"cmp"
	"math"
	"slices"

	"parley.example/parley/metasched/bag/mapping"
	"parley.example/parley/metasched/plan/shop"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// maxLaneChoices bounds the tasks times lanes of a problem that is searched by lanes.
const maxLaneChoices = 1 << 20

// lanes is the model with each site cut into machines that run one task at a time. A
// site has as many as it can run of its largest task side by side.
type lanes struct {
	*model
	// machines are in the order of their sites. What is booked in a lane counts as if it all came first.
	machines []shop.Machine
	widths   []int // by site: its number of lanes
	// uniform is set if each task fills a lane, so that lanes leave no room unused.
	uniform bool
}

// newLanes returns nil if there would be too many.
func (m *model) newLanes() *lanes {
	l := &lanes{model: m, widths: make([]int, len(m.pools)), uniform: true}
	largest := make([]amounts, len(m.pools))
	for i, modes := range m.modes {
		if m.kept(i) != nil {
			continue
		}
		for _, o := range modes {
			width := m.sideBySide(o)
			if l.widths[o.site] != 0 && l.widths[o.site] != width {
				l.uniform = false
			}
			if l.widths[o.site] == 0 || width < l.widths[o.site] {
				l.widths[o.site] = width
				largest[o.site] = o.need
			}
		}
	}
	for site, width := range l.widths {
		if (len(l.machines)+width)*len(m.tasks) > maxLaneChoices {
			return nil
		}
		l.addLanes(site, largest[site])
	}
	return l
}

// sideBySide returns how many tasks in a mode an idle site can run at once, up to the number of tasks.
func (m *model) sideBySide(o mode) int {
	pool := &m.pools[o.site]
	return min(len(m.tasks), pool.copies(o.need, pool.idle[0].free))
}

func (l *lanes) addLanes(site int, need amounts) {
	pool := &l.pools[site]
	machines := slices.Repeat([]shop.Machine{{Site: site, From: l.Now}}, l.widths[site])
	for k := 0; k+2 < len(pool.booked); k++ {
		for lane := pool.copies(need, pool.booked[k].free); lane < len(machines); lane++ {
			machines[lane].From += pool.booked[k+1].start - pool.booked[k].start
		}
	}
	l.machines = append(l.machines, machines...)
}

// balance chooses the sites as if the tasks were a bag, with the search that bags use. That
// wins where there is much work beside the critical path, and a task's length depends on its site.
func (s *search) balance(l *lanes, heft []int) {
	free := slices.Concat(s.free...)
	bag := &mapping.Problem{Work: make([][]float64, len(s.Sites))}
	for site := range bag.Work {
		bag.Work[site] = slices.Repeat([]float64{math.Inf(1)}, len(free))
	}
	for k, i := range free {
		for _, o := range l.modes[i] {
			// A task that is smaller than a lane takes only its share of the lane's time.
			bag.Work[o.site][k] = float64(o.length) * float64(l.widths[o.site]) / float64(l.sideBySide(o))
		}
	}
	for _, lane := range l.machines {
		bag.Machines = append(bag.Machines, mapping.Machine{Kind: lane.Site, Speed: 1, From: float64(lane.From - s.Now), To: math.MaxFloat64})
	}
	mapped := mapping.Best(bag)
	s.meter.steps += mapped.Steps / mappingStepsPerStep

	sites := slices.Repeat([]int{anySite}, len(s.tasks))
	inBag := make([]int, len(s.tasks))
	for k, i := range free {
		inBag[i] = k
		sites[i] = l.machines[mapped.Machine[k]].Site
	}
	site := func(task int) int { return sites[task] }
	s.try(strategy{order: heft, site: site, thrift: s.thrift})

	// In the order of their starts in the lanes, independent tasks fit as they did in the bag.
	starts := make([]int64, len(s.groups))
	ready := slices.Clone(l.machines)
	for _, g := range heft {
		for _, i := range s.free[g] {
			lane := &ready[mapped.Machine[inBag[i]]]
			starts[g] = lane.From
			lane.From += int64(bag.Work[lane.Site][inBag[i]])
		}
	}
	s.try(strategy{order: s.sequence(starts), site: site, thrift: s.thrift})
}

// formShop reports whether the workflow on these lanes is a flexible job shop.
func (l *lanes) formShop() bool {
	anyKept := slices.ContainsFunc(l.Fixed, func(kept *Placement) bool { return kept != nil })
	return l.uniform && !l.coallocates() && !anyKept
}

// searchShop treats the workflow as a flexible job shop, and runs a tabu search from the best
// plan. After each round the views check the result. The search gives up if they cannot match it.
// It returns how many of its steps it took.
func (s *search) searchShop(l *lanes, steps int) (taken int) {
	const rounds = 32
	steps = min(steps, shopStepsPerPair*len(s.tasks)*len(s.tasks))
	tabu := shop.NewSearch(l.shop(), l.schedule(s.leader()))
	for range rounds {
		if s.optimal() || s.abandoned() {
			break
		}
		found := tabu.Run(steps/rounds*shopStepsPerStep, s.bound)
		taken += steps / rounds
		if !s.confirm(l.draft(found)) {
			break
		}
	}
	s.meter.steps += taken
	return taken
}

func (l *lanes) shop() *shop.Problem {
	p := &shop.Problem{Machines: l.machines}
	var edges []workflow.Edge
	for i := range l.tasks {
		task := shop.Task{Release: max(l.Now, l.tasks[i].NotBefore), Lengths: make([]int64, len(l.Sites))}
		for _, o := range l.options[i] {
			task.Lengths[o.site] = o.length
		}
		p.Tasks = append(p.Tasks, task)
		for _, e := range l.tasks[i].After {
			p.Edges = append(p.Edges, shop.Edge{From: e.From, To: i})
			edges = append(edges, e)
		}
	}
	p.Lag = func(edge, from, to int) int64 { return l.lag(edges[edge], from, to) }
	return p
}

// schedule puts each task of a plan, from the first to start, in the lane of its site that is free first.
func (l *lanes) schedule(plan *Plan) shop.Schedule {
	d := l.draftOf(plan)
	s := shop.Schedule{Machines: make([]int, len(l.tasks)), Starts: make([]int64, len(l.tasks))}
	free := slices.Clone(l.machines)
	for _, g := range l.byStart(d) {
		i := l.groups[g][0]
		first, _ := slices.BinarySearchFunc(free, d.sites[i], func(m shop.Machine, site int) int { return cmp.Compare(m.Site, site) })
		best := first
		for lane := first; lane < first+l.widths[d.sites[i]]; lane++ {
			if free[lane].From < free[best].From {
				best = lane
			}
		}
		free[best].From = d.spans[i].End
		s.Machines[i] = best
		s.Starts[i] = d.spans[i].Start
	}
	return s
}

// draft promises that no task is late, since the job shop knows of no deadlines.
func (l *lanes) draft(s shop.Schedule) *draft {
	d := l.newDraft()
	d.end = s.End
	for i, start := range s.Starts {
		d.sites[i] = l.machines[s.Machines[i]].Site
		d.spans[i] = slottable.Span{Start: start, End: start + l.modeAt(i, d.sites[i]).length}
	}
	return d
}
