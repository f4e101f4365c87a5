package plan

import (
	"cmp"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/slottable"
)

const (
	// maxBacktracks bounds the search for sites at one instant, which is bin packing.
	maxBacktracks = 1000
	// maxImprovements bounds how often a group that fits is tried for an earlier end.
	maxImprovements = 8
)

// member is a task of a group, with its options from the shortest up.
type member struct {
	task    int
	options []timedOption
}

type timedOption struct {
	option
	ready int64
}

// groupSearch finds one start for tasks that must share it, and a site for each.
type groupSearch struct {
	*pass
	members    []member
	limit      int64 // no member may end after it
	backtracks int
}

func (ps *pass) placeGroup(group []int) bool {
	s := &groupSearch{pass: ps, limit: horizon}
	for _, task := range group {
		m := member{task: task}
		for _, o := range ps.options[task] {
			m.options = append(m.options, timedOption{o, ps.ready(task, o.site)})
		}
		slices.SortStableFunc(m.options, func(a, b timedOption) int { return byLength(a.option, b.option) })
		s.members = append(s.members, m)
	}
	// Those with the least choice, then the largest, go first.
	slices.SortStableFunc(s.members, func(a, b member) int {
		x, y := &ps.tasks[a.task].Demand, &ps.tasks[b.task].Demand
		return cmp.Or(len(a.options)-len(b.options), cmp.Compare(y.Nodes, x.Nodes), cmp.Compare(y.Cores, x.Cores))
	})
	if s.try(adapters.Idle) == nil {
		return false
	}

	var best []Placement
	for at, improvements := s.align(ps.Now), 0; at != slottable.Never && improvements < maxImprovements; at = s.align(at) {
		if startBy := ps.tasks[group[0]].StartBy; best != nil && startBy > 0 && at > startBy {
			break
		}
		found := s.try(at)
		if found == nil {
			at = s.nextChance(at)
			continue
		}
		// A later start at faster sites may still end sooner.
		best = found
		improvements++
		s.limit = slices.MaxFunc(best, func(a, b Placement) int { return cmp.Compare(a.End, b.End) }).End - 1
	}
	for i, placed := range best {
		ps.placed[s.members[i].task] = placed
		ps.take(s.members[i].task)
	}
	return best != nil
}

// inTime reports whether a member that starts then ends in time. Time does not
// count on an idle site, which is only asked if the group fits at all.
func (s *groupSearch) inTime(m *member, o timedOption, start int64) bool {
	return start == adapters.Idle || start >= o.ready && start+o.length <= min(s.limit, s.lastEnd(m.task))
}

// align returns the first time, from at on, at which each member could start if
// it were alone, or Never.
func (s *groupSearch) align(at int64) int64 {
	for i, agreed := 0, 0; agreed < len(s.members) && at != slottable.Never; i = (i + 1) % len(s.members) {
		m := &s.members[i]
		first := slottable.Never
		for _, o := range m.options {
			if first == at || !s.allows(m.task, o.option) {
				continue
			}
			if start := s.earliest(s.views[o.site], m.task, o.option, max(at, o.ready)); s.inTime(m, o, start) {
				first = min(first, start)
			}
		}
		if first > at {
			at = first
			agreed = 0
		}
		agreed++
	}
	return at
}

// nextChance returns the next time at which something changes for the group.
// Between two such times it cannot begin to fit.
func (s *groupSearch) nextChance(after int64) int64 {
	next := slottable.Never
	asked := make([]bool, len(s.views))
	for _, m := range s.members {
		for _, o := range m.options {
			if o.ready > after {
				next = min(next, o.ready)
			} else if !asked[o.site] {
				next = min(next, s.views[o.site].NextChange(after))
				asked[o.site] = true
			}
		}
	}
	return next
}

// try returns a placement for each member at one instant, or nil. It leaves the
// views as they were.
func (s *groupSearch) try(at int64) []Placement {
	s.backtracks = 0
	if !s.assign(s.members, at) {
		return nil
	}
	found := make([]Placement, len(s.members))
	for i, m := range s.members {
		found[i] = s.placed[m.task]
		s.giveBack(m.task)
	}
	return found
}

func (s *groupSearch) assign(members []member, at int64) bool {
	if len(members) == 0 {
		return true
	}
	m := &members[0]
	for _, o := range m.options {
		if s.backtracks > maxBacktracks || !s.allows(m.task, o.option) || !s.inTime(m, o, at) {
			continue
		}
		claim, fits := s.pick(s.views[o.site], m.task, o.site, slottable.Span{Start: at, End: at + o.length})
		if !fits {
			continue
		}
		s.placed[m.task] = Placement{o.site, claim}
		s.take(m.task)
		if s.assign(members[1:], at) {
			return true
		}
		s.giveBack(m.task)
		s.backtracks++
	}
	return false
}
