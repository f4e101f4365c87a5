package bag

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/bag/mapping"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/slottable"
)

const (
	// reviewInterval is how often, in seconds, a bag looks for capacity that has come free or joined.
	reviewInterval = 30
	// maxBlocks bounds how many a bag has in its life.
	maxBlocks = 1000
)

// pause returns the least seconds between two arrangements, which take longer for a large bag.
func (b *board) pause() int64 { return 1 + int64(b.size/20_000) }

// lead is how many seconds before its end a block with a busy lane is lengthened.
func (l *lane) lead() int64 { return max(2, l.MinStay) }

// keepLanes brings the lanes up to the places, and arranges the tasks anew if that is called for.
func (s *step) keepLanes(ctx context.Context) error {
	if s.BestEffort {
		s.borrow(ctx)
		return nil
	}
	if err := s.lengthen(ctx); err != nil {
		return err
	}
	places := map[string]dispatch.Place{}
	for _, place := range s.Places() {
		places[place.Name] = place
		if place.Fault != "" || s.shun(ctx, place) {
			s.Release(place)
			delete(places, place.Name)
		}
	}
	moved := slices.ContainsFunc(s.lanes, func(l *lane) bool { return !places[l.place.Name].Claim.Equal(l.place.Claim) })
	if age := s.Now() - s.arranged; moved || age >= reviewInterval*s.pause() || (s.stale || len(s.lanes) == 0) && age >= s.pause() {
		return s.arrange(ctx)
	}
	return nil
}

// shun reports whether a block is to be left, since it would otherwise lose all tasks in turn.
func (s *step) shun(ctx context.Context, place dispatch.Place) bool {
	task, loses := s.losers[place.Name]
	if !loses || !slices.ContainsFunc(s.trusted(ctx), func(v *venue) bool {
		return v.Name != place.Site && v.Closed == nil && v.NoPrograms == nil && !math.IsInf(v.estimate(task), 1) && v.View.Admit(&s.Demand, 1) == nil
	}) {
		return false
	}
	s.shunned[place.Site] = s.Now() + shunFor
	return true
}

// trusted returns the venues, with those that are shunned closed.
func (s *step) trusted(ctx context.Context) []*venue {
	venues := s.venues(s.Snapshots(ctx))
	for _, v := range venues {
		if s.Now() < s.shunned[v.Name] {
			v.Closed = agreement.Unavailable.Fault("keeps losing tasks")
		}
	}
	return venues
}

// rebuild makes lanes of places, and returns the waiting tasks, which are left in the spill.
func (s *step) rebuild(venues []*venue, places []dispatch.Place, width func(dispatch.Place) int) []int {
	var held []int
	for _, l := range s.lanes {
		if l.held != nil {
			held = append(held, *l.held)
		}
	}
	waiting := slices.Insert(s.spill, 0, held...)
	for _, l := range s.lanes {
		waiting = append(waiting, l.queue...)
	}
	busy := map[string]map[int]*stint{}
	for _, h := range s.running {
		for _, st := range h.Active {
			if busy[st.Place] == nil {
				busy[st.Place] = map[int]*stint{}
			}
			busy[st.Place][st.Lane] = st
		}
	}
	s.lanes = nil
	s.spill = waiting
	for _, place := range places {
		i := slices.IndexFunc(venues, func(v *venue) bool { return v.Name == place.Site && !v.Leased })
		if i < 0 || venues[i].NoPrograms != nil {
			continue
		}
		for _, l := range s.divide(venues[i], place, width(place)) {
			s.lanes = append(s.lanes, l)
			l.busy = busy[place.Name][l.index]
		}
	}
	return waiting
}

// borrow makes lanes of what standbys are lending.
func (s *step) borrow(ctx context.Context) {
	if s.stale && s.arranged == 0 {
		s.spill = s.fairOrder(s.spill, func(_, _ float64) int { return 0 })
	}
	s.arranged = s.Now()
	s.stale = false
	places := s.Loans()
	if s.Now() < s.NotBefore {
		places = nil
	}
	mine := map[string]int64{}
	for _, h := range s.running {
		for _, st := range h.Active {
			mine[st.Place]++
		}
	}
	each := max(1, s.Demand.Cores)
	s.rebuild(s.venues(s.Snapshots(ctx)), places, func(place dispatch.Place) int {
		if s.Demand.Nodes > 0 || len(s.Demand.Resources) > 0 {
			return 0
		}
		return int(min(place.Claim.Cores/each, max(0, place.Claim.Cores-s.Borrowed(place))/each+mine[place.Name]))
	})
}

// arrange lays the waiting tasks out on the blocks. It books more if they do not
// all fit, or if capacity that costs nothing lets them end much sooner.
func (s *step) arrange(ctx context.Context) error {
	venues := s.trusted(ctx)
	sv, l := s.layHeld(venues)
	obstacle := "no site has room for them"
	for _, from := range [][]*venue{venues, unpriced(venues)} { // the client may lack the money for the first
		more := s.reinforcements(sv, l, from)
		if len(more) == 0 {
			break
		}
		if len(s.Blocks())+len(more) > maxBlocks {
			obstacle = fmt.Sprintf("a bag may have %d blocks in its life, and this one needs more", maxBlocks)
			break
		}
		err := s.rebook(ctx, numbered(s.Blocks(), more))
		if err == nil {
			sv, l = s.layHeld(venues)
			break
		}
		if agreement.CodeOf(err) == "" {
			return err
		}
		obstacle = err.Error()
	}
	s.queueUp(sv, l)
	s.arranged = s.Now()
	s.stale = false
	if l.Unplaced < len(sv.tasks) || len(s.running) > 0 || l.Unplaced == 0 {
		s.Stuck = 0
		s.Obstacle = ""
	} else {
		s.Stuck = cmp.Or(s.Stuck, s.Now())
		s.Obstacle = "the tasks that are left wait for another block: " + obstacle
	}
	return nil
}

// rebook stores the step so far, in which the counts must go with the histories.
func (s *step) rebook(ctx context.Context, blocks []timetable.Block) error {
	summaries.Put(&s.Change().Writes, s.id, s.summary)
	return s.Rebook(ctx, blocks)
}

func unpriced(venues []*venue) []*venue {
	return slices.DeleteFunc(slices.Clone(venues), func(v *venue) bool { return v.Rates.Priced() })
}

// layHeld makes the lanes afresh, and lays the waiting tasks out on them.
func (s *step) layHeld(venues []*venue) (*survey, layout) {
	widths := map[string]int{}
	for _, b := range s.Blocks() {
		widths[b.Name] = s.lanesIn(b.Demand)
	}
	waiting := s.rebuild(venues, s.Places(), func(place dispatch.Place) int { return widths[place.Name] })
	// Long tasks go first, so that lanes can even out at the end.
	sv := s.newSurvey(s.fairOrder(waiting, func(x, y float64) int { return cmp.Compare(y, x) }), s.Now(), s.pace())
	for _, l := range s.lanes {
		o := opening{venue: l.venue, Span: l.claim.Span, lanes: 1, held: true}
		// The tail may be used now, since a block that is still busy is lengthened.
		o.Start, o.End = max(o.Start, s.Now()), o.End+minTail
		if l.busy != nil {
			o.Start = max(o.Start, l.busy.Ordered+int64(l.busy.Allowed*s.pace()))
		}
		sv.openings = append(sv.openings, o)
	}
	return sv, sv.lay(heuristics[s.Heuristic], len(sv.tasks), slottable.Never)
}

// reinforcements returns the blocks to add to those of a layout, if any.
func (s *step) reinforcements(held *survey, l layout, venues []*venue) []timetable.Block {
	if len(held.tasks) == 0 || l.Unplaced == 0 && s.Aim != earliest {
		return nil
	}
	sv := *held
	sv.openings = slices.Clone(held.openings)
	if l.Unplaced == 0 {
		sv.look(unpriced(venues), l.end)
		sooner := sv.lay(heuristics[s.Heuristic], len(sv.tasks), slottable.Never)
		if gain := l.end - sooner.end; gain < max(reviewInterval/3, (l.end-s.Now())/10) {
			return nil
		}
		return sooner.blocks
	}
	sv.look(venues, slottable.Never)
	late := sv.lay(mapping.Cheapest, len(sv.tasks), s.Deadline)
	if s.Aim != most && (late.Unplaced > 0 || s.Deadline == slottable.Never && late.cost == 0) {
		late = sv.lay(heuristics[s.Heuristic], len(sv.tasks), slottable.Never)
	}
	return late.blocks
}

// lacks returns how many seconds a lane's block should be lengthened by: if it is about to end
// under its task, or to become too short for the task that waits there for its inputs.
func (s *step) lacks(l *lane) int64 {
	left := l.claim.End - s.Now()
	switch {
	case left <= 0:
	case l.busy != nil && left <= l.lead() && l.busy.Limit > l.claim.End:
		return 2*l.lead() + max(10, int64(l.busy.Allowed*s.pace()/2))
	case l.held != nil:
		needed := l.MinStay + int64(math.Ceil(l.allow(*l.held)*s.pace()))
		if left < needed {
			return needed + 2*reviewInterval - left
		}
	}
	return 0
}

// lengthen gives more time to the blocks that lack it.
func (s *step) lengthen(ctx context.Context) error {
	blocks := s.Blocks()
	ending := map[string]bool{}
	for _, l := range s.lanes {
		more := s.lacks(l)
		if more == 0 || ending[l.place.Name] {
			continue
		}
		ending[l.place.Name] = true
		b := &blocks[slices.IndexFunc(blocks, func(b timetable.Block) bool { return b.Name == l.place.Name })]
		b.Seconds = l.claim.Length() + more
		b.Scaled = false
		b.Window.End = slottable.Never
	}
	if len(ending) == 0 {
		return nil
	}
	err := s.rebook(ctx, blocks)
	if agreement.CodeOf(err) != "" {
		return nil // the task is killed, and runs again elsewhere
	}
	if err != nil {
		return err
	}
	ends := map[string]int64{}
	for _, place := range s.Places() {
		ends[place.Name] = place.Claim.End
	}
	for _, task := range slices.Sorted(maps.Keys(s.running)) {
		h := s.running[task]
		for _, st := range h.Active {
			if !ending[st.Place] {
				continue
			}
			if err := s.Prolong(&st.Attempt, min(st.Limit, ends[st.Place])); err != nil {
				return err
			}
			s.update(h, func() {})
		}
	}
	return nil
}
