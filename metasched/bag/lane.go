package bag

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/bag/mapping"
	"parley.example/parley/metasched/dispatch"
)

// A task with no limit of its own is killed after limitFactor times its estimate, plus limitSeconds.
const limitFactor, limitSeconds = 10, 60

// lane is a part of a place that runs one task at a time.
type lane struct {
	*venue
	place   dispatch.Place
	index   int
	claim   adapters.Claim
	queue   []int
	backlog float64 // the seconds that are planned for its queue
	busy    *stint
	held    *int // the task that it starts as soon as the inputs are in place
	// pilotLanes is the Lanes of its runs.
	pilotLanes int
}

// node names the machine that it is on. A site that does not name them is taken to have one for each lane.
func (l *lane) node() string {
	if len(l.claim.Hosts) > 0 {
		return l.place.Site + "/" + l.claim.Hosts[0]
	}
	return fmt.Sprint(l.place.Name, "/", l.index)
}

// seats returns a node for each task that fits in some at once, taking them in turn.
// It returns none unless a task asks for cores, and some node has as many.
func (b *Bag) seats(v *venue, hosts []string) (seats []string) {
	if b.Demand.Nodes > 0 || b.Demand.Cores == 0 {
		return nil
	}
	nodes := map[string]adapters.Node{}
	for _, n := range v.Hosts {
		nodes[n.Name] = n
	}
	for tasks := int64(1); ; tasks++ {
		before := len(seats)
		for _, host := range hosts {
			if b.fitOn(nodes[host], tasks) {
				seats = append(seats, host)
			}
		}
		if len(seats) == before {
			return seats
		}
	}
}

// fitOn reports whether a node can run so many tasks at once.
func (b *Bag) fitOn(node adapters.Node, tasks int64) bool {
	if node.Cores/tasks < b.Demand.Cores {
		return false
	}
	if node.Memory > 0 && node.Memory/tasks < max(b.Demand.Memory, b.Demand.MemoryPerNode) {
		return false
	}
	for _, wanted := range b.Demand.Resources {
		if node.Resources[wanted.Name]/tasks < wanted.Amount {
			return false
		}
	}
	return true
}

// divide returns a place's lanes, which are n unless its nodes hold fewer.
func (b *Bag) divide(v *venue, place dispatch.Place, n int) []*lane {
	hosts := place.Claim.Hosts
	if seats := b.seats(v, hosts); len(seats) > 0 {
		n = min(n, len(seats))
		hosts = seats[:n]
	}
	lanes := make([]*lane, n)
	for i := range lanes {
		claim := adapters.Claim{
			Span:      place.Claim.Span,
			Cores:     cmp.Or(b.Demand.Cores, place.Claim.Cores/int64(n)),
			Resources: b.Demand.Resources,
		}
		if first := i * len(hosts) / n; len(hosts) > 0 {
			claim.Hosts = hosts[first:max(first+1, (i+1)*len(hosts)/n)]
		}
		claim.Memory = max(b.Demand.Memory, b.Demand.MemoryPerNode*int64(len(claim.Hosts)))
		lanes[i] = &lane{venue: v, place: place, index: i, claim: claim}
	}
	b.allowPilots(v, lanes)
	return lanes
}

// vacate frees the lane of an attempt that has ended.
func (b *board) vacate(st *stint) {
	if i := slices.IndexFunc(b.lanes, func(l *lane) bool { return l.busy == st }); i >= 0 {
		b.lanes[i].busy = nil
	}
}

// dispatch starts a task in each free lane, and returns when to look again.
func (s *step) dispatch(ctx context.Context) (next int64, err error) {
	if err := s.keepLanes(ctx); err != nil {
		return 0, err
	}
	if s.Stuck == 0 {
		s.Obstacle = "" // inputs that are still late say so again
	}
	for _, l := range s.lanes {
		for l.busy == nil && l.claim.Start <= s.Now() {
			task, ok := s.take(l)
			if !ok {
				break
			}
			if s.ended[task] { // its other copy has failed it
				continue
			}
			if err := s.startOrHold(l, task); err != nil {
				return 0, err
			}
			if l.held != nil {
				break
			}
		}
	}
	next = s.trim()
	return next, s.placeInputs()
}

// take returns a lane's next task: the one that it holds, one that has no lane, its own, or the last of the longest queue.
func (s *step) take(l *lane) (task int, ok bool) {
	if task, ok := s.takeHeld(l); ok {
		return task, true
	}
	// A queue is searched only so far, so that a step stays short.
	const depth = 64
	suits := func(task int) bool { return s.suits(l, task) }
	if i := slices.IndexFunc(s.spill[:min(depth, len(s.spill))], suits); i >= 0 {
		task = s.spill[i]
		s.spill = remove(s.spill, i)
		return task, true
	}
	if i := slices.IndexFunc(l.queue[:min(depth, len(l.queue))], suits); i >= 0 {
		return l.pop(i), true
	}
	s.stale = s.stale || len(l.queue)+len(s.spill) > 0 && !s.Compare
	var fullest *lane
	for _, other := range s.lanes {
		if n := len(other.queue); n > 0 && (fullest == nil || other.backlog > fullest.backlog) && suits(other.queue[n-1]) {
			fullest = other
		}
	}
	if fullest == nil {
		return 0, false
	}
	return fullest.pop(len(fullest.queue) - 1), true
}

// remove is quick near either end.
func remove(queue []int, i int) []int {
	if i == len(queue)-1 {
		return queue[:i]
	}
	copy(queue[1:], queue[:i])
	return queue[1:]
}

func (l *lane) pop(i int) int {
	task := l.queue[i]
	l.queue = remove(l.queue, i)
	l.backlog -= l.allow(task)
	return task
}

// suits reports whether a task can end in a lane, and has not run on its node if there is another.
func (s *step) suits(l *lane, task int) bool {
	if float64(s.Now()+l.MinStay)+l.estimate(task)*s.pace() > float64(l.claim.End) {
		return false
	}
	h := s.open[task]
	if h == nil || !s.Compare {
		return true
	}
	used := func(l *lane) bool {
		return slices.ContainsFunc(h.Results, func(r result) bool { return r.Node == l.node() }) ||
			slices.ContainsFunc(h.Active, func(st *stint) bool { return st.Node == l.node() })
	}
	return !used(l) || !slices.ContainsFunc(s.lanes, func(other *lane) bool { return !used(other) })
}

func (s *step) start(l *lane, task int) error {
	h := cmp.Or(s.open[task], &history{Task: task})
	program, err := s.program(task)
	if err != nil {
		return err
	}
	st := &stint{Place: l.place.Name, Lane: l.index, Node: l.node(), Allowed: l.allow(task)}
	st.Limit = s.Now() + l.StartDelay + s.Fixed + 1
	if s.Fixed == 0 {
		st.Limit += int64(math.Ceil(limitFactor*l.estimate(task))) + limitSeconds
	}
	run := adapters.Run{
		Task:     s.folderOf(task),
		Claim:    l.claim,
		Lanes:    l.pilotLanes,
		Program:  program,
		Signal:   s.Signal(),
		Deadline: min(st.Limit, l.claim.End),
	}
	run.User, err = s.host.Sites().Find(l.place.Site).RunsAs(s.Record().Owner)
	if err != nil {
		return err // there are lanes only where it may run
	}
	if s.BestEffort {
		run.Share = &adapters.Share{}
	}
	l.busy = st
	st.Attempt = s.Start(l.place, run)
	s.update(h, func() {
		h.Attempts++
		h.Active = append(h.Active, st)
		h.Last = st.Attempt
	})
	return nil
}

// trim releases the blocks that have nothing more to do, and returns when to look again.
func (s *step) trim() int64 {
	next := s.Now() + reviewInterval
	needed := map[string]bool{}
	if s.stale {
		next = s.arranged + s.pause()
	}
	for _, l := range s.lanes {
		// What is still to be compared may need this block for its second node.
		mayCompare := s.Compare && l.claim.Start <= s.Now()
		if l.busy != nil || l.held != nil || len(l.queue)+len(s.spill) > 0 || mayCompare {
			needed[l.place.Name] = true
		}
		if (l.busy != nil || l.held != nil) && !s.BestEffort {
			next = min(next, l.claim.End-l.lead())
		}
	}
	s.lanes = slices.DeleteFunc(s.lanes, func(l *lane) bool {
		if l.index == 0 && !needed[l.place.Name] && !s.BestEffort {
			s.Release(l.place)
		}
		return !needed[l.place.Name]
	})
	return max(next, s.Now()+1)
}

// queueUp gives the lanes the waiting tasks, as a layout of a survey of those lanes has them.
func (s *step) queueUp(sv *survey, l layout) {
	s.spill = nil
	for i, m := range l.Machine {
		if task := sv.tasks[i]; m == mapping.Nowhere {
			s.spill = append(s.spill, task)
		} else {
			s.lanes[m].backlog += s.lanes[m].allow(task)
			s.lanes[m].queue = append(s.lanes[m].queue, task)
		}
	}
}
