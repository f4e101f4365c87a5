package bag

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/bag/mapping"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/slottable"
)

// survey is tasks, and the openings among which to place them. A task that must
// run twice is listed twice.
type survey struct {
	*Bag
	tasks    []int
	openings []opening
	origin   int64   // the time that is zero to the mapping
	pace     float64 // how much longer tasks take than they should
	work     map[*venue][]float64
	earliest map[int64]layout // by deadline
	// order is the sort that layouts share while they have as many tasks, and ordered openings.
	order   []int
	ordered int
}

func (b *Bag) newSurvey(tasks []int, now int64, pace float64) *survey {
	return &survey{Bag: b, tasks: tasks, origin: now, pace: pace, work: map[*venue][]float64{}, earliest: map[int64]layout{}}
}

// look adds what is free at the venues.
func (s *survey) look(venues []*venue, deadline int64) {
	for _, v := range venues {
		s.openings = append(s.openings, s.Bag.openings(v, s.tasks, s.pace, slottable.Span{Start: max(s.origin, s.NotBefore), End: deadline})...)
	}
}

// layout is a plan for a survey's first tasks. Its machines are the openings' lanes, in order.
type layout struct {
	*mapping.Plan
	blocks []timetable.Block // for the lanes that it uses and does not hold
	end    int64
	cost   api.Money
}

// lay places the first n tasks, so that their blocks end by a deadline.
func (s *survey) lay(heuristic func(*mapping.Problem) *mapping.Plan, n int, deadline int64) layout {
	// A first kind with no machines gives the mapping its number of tasks, even if there is no opening.
	p := &mapping.Problem{Work: [][]float64{slices.Repeat([]float64{math.Inf(1)}, n)}}
	kinds := map[*venue]int{}
	for _, o := range s.openings {
		if s.work[o.venue] == nil {
			for _, task := range s.tasks {
				s.work[o.venue] = append(s.work[o.venue], o.allow(task)*s.pace)
			}
		}
		if kinds[o.venue] == 0 {
			kinds[o.venue] = len(p.Work)
			p.Work = append(p.Work, s.work[o.venue][:n])
		}
		m := mapping.Machine{Kind: kinds[o.venue], Speed: 1, From: float64(o.Start - s.origin), To: float64(min(o.End, deadline) - o.tail() - s.origin)}
		if !o.held {
			m.Price = float64(s.price(o, o.lanes)) / float64(o.lanes)
		}
		p.Machines = append(p.Machines, slices.Repeat([]mapping.Machine{m}, o.lanes)...)
	}
	if len(s.order) != n || s.ordered != len(s.openings) {
		s.order = p.LongestFirst()
		s.ordered = len(s.openings)
	}
	p.Order = s.order
	l := layout{Plan: heuristic(p)}
	loads := make([]float64, len(p.Machines))
	for task, m := range l.Machine {
		if m != mapping.Nowhere {
			loads[m] += p.Time(task, int(m))
		}
	}
	for _, o := range s.openings {
		used := slices.DeleteFunc(loads[:o.lanes:o.lanes], func(load float64) bool { return load == 0 })
		loads = loads[o.lanes:]
		if len(used) == 0 {
			continue
		}
		seconds := min(int64(math.Ceil(slices.Max(used)))+o.tail(), o.Length())
		l.end = max(l.end, o.Start+seconds)
		if !o.held {
			l.cost = l.cost.Plus(s.price(o, len(used)).For(seconds))
			l.blocks = append(l.blocks, timetable.Block{
				Sites: []string{o.Name}, Demand: s.demandAt(o, len(used)), Seconds: seconds, Window: slottable.Span{Start: o.Start, End: deadline},
			})
		}
	}
	return l
}

// price returns what some of an opening's lanes cost for an hour.
func (s *survey) price(o opening, lanes int) billing.Price {
	if !o.Rates.Priced() {
		return 0
	}
	claim, _ := o.View.Pick(new(s.demandAt(o, lanes)), o.Span)
	return o.Rates.Tariff(claim).Hourly
}

func (s *survey) demandAt(o opening, lanes int) adapters.Demand {
	d := s.demandIn(o.venue, lanes)
	d.Prefer = o.hosts
	return d
}

func (s *survey) affords(l layout) bool {
	return l.Unplaced == 0 && (s.budget == nil || l.cost <= *s.budget)
}

// soonest returns the earliest layout of all tasks. The survey must look no further afterwards.
func (s *survey) soonest(deadline int64) layout {
	if _, known := s.earliest[deadline]; !known {
		s.earliest[deadline] = s.lay(heuristics[s.Heuristic], len(s.tasks), deadline)
	}
	return s.earliest[deadline]
}

// thrifty returns the cheapest layout of the first n tasks within a deadline.
func (s *survey) thrifty(n int, deadline int64) layout {
	if l := s.lay(mapping.Cheapest, n, deadline); l.Unplaced == 0 {
		return l
	}
	return s.lay(heuristics[s.Heuristic], n, deadline)
}

// aimed returns the layout that the bag aims for. It may leave tasks out, or cost too much.
func (s *survey) aimed(deadline int64) layout {
	n := len(s.tasks)
	switch s.Aim {
	case cheapest:
		return s.thrifty(n, deadline)
	case most:
		k := s.copies()
		return s.thrifty(k*int(largest(int64(n/k), func(tasks int64) bool { return s.affords(s.thrifty(k*int(tasks), deadline)) })), deadline)
	}
	soonest := s.soonest(deadline)
	if soonest.Unplaced > 0 || s.affords(soonest) {
		return soonest
	}
	// The earliest that the budget allows lies between that and the cheapest.
	const steps = 64
	best := s.thrifty(n, deadline)
	span := best.end - soonest.end
	sort.Search(steps, func(i int) bool {
		l := s.thrifty(n, soonest.end+span*int64(i)/steps)
		if s.affords(l) {
			best = l
		}
		return s.affords(l)
	})
	for i := range best.blocks {
		best.blocks[i].Window.End = deadline
	}
	return best
}

// points returns ways to run all tasks, from the earliest to the cheapest.
func (s *survey) points() (all []api.Point) {
	const steps = 5
	n := len(s.tasks)
	soonest := s.soonest(slottable.Never)
	if soonest.Unplaced > 0 || soonest.cost == 0 {
		return nil
	}
	last := s.thrifty(n, slottable.Never)
	from, to := float64(soonest.end-s.origin), float64(last.end-s.origin)
	for i := range steps + 1 {
		l := soonest
		if i > 0 {
			l = s.thrifty(n, s.origin+int64(math.Ceil(from*math.Pow(to/from, float64(i)/steps))))
		}
		if l.Unplaced == 0 && (i == 0 || l.cost < all[len(all)-1].Cost) {
			all = append(all, api.Point{End: utc(l.end), Cost: l.cost})
		}
	}
	return all
}

// maxLeased bounds the blocks of a shortfall.
const maxLeased = 64

// shortfall returns blocks, at any site that runs the client's programs, for the
// tasks that a layout leaves out. They are to be leased.
func (s *survey) shortfall(l layout, venues []*venue, window slottable.Span) (blocks []timetable.Block) {
	var names []string
	standard := &venue{Snapshot: &sites.Snapshot{}, estimate: s.estimator("", 1)}
	for _, v := range venues {
		if v.ForSale != nil && !v.Leased && v.NoPrograms == nil && (len(s.Sites) == 0 || slices.Contains(s.Sites, v.Name)) {
			names = append(names, v.Name)
			// The blocks must be long enough wherever they are leased.
			standard.StartDelay = max(standard.StartDelay, v.StartDelay)
			standard.MinStay = max(standard.MinStay, v.MinStay)
		}
	}
	if len(names) > 0 && len(s.Sites) > 0 {
		standard.estimate = s.estimator(names[0], 1)
	}
	p := &mapping.Problem{Work: [][]float64{nil}}
	total := 0.0
	for i, m := range l.Machine {
		if m == mapping.Nowhere {
			p.Work[0] = append(p.Work[0], standard.allow(s.tasks[i]))
			total += standard.allow(s.tasks[i])
		}
	}
	if len(names) == 0 || math.IsInf(total, 1) {
		return nil
	}
	lanes := min(len(p.Work[0]), maxLanes, int(math.Ceil(total/float64(max(1, window.Length()/2-standard.tail())))))
	width := (lanes + maxLeased - 1) / maxLeased
	p.Machines = slices.Repeat([]mapping.Machine{{Speed: 1, To: math.Inf(1)}}, lanes)
	seconds := int64(math.Ceil(mapping.Best(p).End)) + standard.tail()
	for ; lanes > 0; lanes -= width {
		blocks = append(blocks, timetable.Block{Sites: names, Demand: s.demand(min(lanes, width)), Window: window, Seconds: seconds, Scaled: true})
	}
	return blocks
}

// numbered adds blocks to those that an agreement has, and names them.
func numbered(had, more []timetable.Block) []timetable.Block {
	for _, b := range more {
		b.Name = fmt.Sprint("block-", len(had)+1)
		had = append(had, b)
	}
	return had
}
