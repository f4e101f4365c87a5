package bag

import (
	"math"
	"slices"
	"sort"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/slottable"
)

const (
	// A task is planned at margin times its estimate, plus the seconds that it
	// takes to start and to be seen ending.
	margin, handover = 1.05, 0.25
	// minTail is the least seconds for which a block outlasts its plan.
	minTail = 3
	// Bounds on what is looked for at one site.
	maxOpenings, maxLanes = 16, 2048
)

// venue is a site, or a lease at one, as the bag can use it.
type venue struct {
	*sites.Snapshot
	estimate func(task int) float64
}

// allow returns the seconds to plan for a task.
func (v *venue) allow(task int) float64 {
	return v.estimate(task)*margin + handover + float64(v.StartDelay)
}

func (v *venue) tail() int64 { return max(minTail, v.MinStay) }

func (b *Bag) venues(snapshots []*sites.Snapshot) (all []*venue) {
	for _, o := range snapshots {
		if !o.Unlisted || slices.Contains(b.Sites, o.Name) || b.runtimes[o.Name] != nil {
			all = append(all, &venue{o, b.estimator(o.Name, o.Speed)})
		}
	}
	return all
}

// opening is lanes that are free side by side.
type opening struct {
	*venue
	slottable.Span
	lanes int
	hosts []string // the nodes, if the site names them
	held  bool     // the bag has them already
}

// demand returns what so many lanes take.
func (b *Bag) demand(lanes int) adapters.Demand {
	d := b.Demand
	n := int64(lanes)
	d.Nodes *= n
	d.Cores *= n
	d.Memory = min(d.Memory, math.MaxInt64/n) * n
	d.Resources = slices.Clone(d.Resources)
	for i := range d.Resources {
		d.Resources[i].Amount *= n
	}
	return d
}

// demandIn is demand with enough nodes, where tasks would leave cores of a node over.
func (b *Bag) demandIn(v *venue, lanes int) adapters.Demand {
	d := b.demand(lanes)
	each := b.Demand.Cores
	if d.Nodes > 0 || each < 2 || d.Memory > 0 || len(d.Resources) > 0 {
		return d
	}
	abreast := int64(math.MaxInt64)
	over := false
	for _, n := range v.Hosts {
		over = over || n.Cores%each != 0
		if n.Cores >= each {
			abreast = min(abreast, n.Cores/each)
		}
	}
	if over && abreast < math.MaxInt64 {
		d.Nodes = (int64(lanes) + abreast - 1) / abreast
		d.CoresPerNode = max(d.CoresPerNode, each)
	}
	return d
}

// lanesIn undoes demand.
func (b *Bag) lanesIn(d adapters.Demand) int {
	switch {
	case b.Demand.Nodes > 0:
		return int(d.Nodes / b.Demand.Nodes)
	case d.Cores > 0:
		return int(d.Cores / b.Demand.Cores)
	}
	return int(d.Resources[0].Amount / b.Demand.Resources[0].Amount)
}

// largest returns the largest n, from 1 to limit, that fits; 1 is taken to.
func largest(limit int64, fits func(n int64) bool) int64 {
	return 1 + int64(sort.Search(int(limit-1), func(i int) bool { return !fits(int64(i) + 2) }))
}

// first returns the node that a demand would be given.
func first(view adapters.View, d *adapters.Demand, span slottable.Span) string {
	claim, _ := view.Pick(d, span)
	return claim.Host()
}

// openings returns what is free for some tasks at a venue within a span, earliest
// first. Asking the view, and not counting cores, keeps to the site's nodes and rules.
func (b *Bag) openings(v *venue, tasks []int, pace float64, within slottable.Span) (all []opening) {
	shortest := math.Inf(1)
	longest := 0.0
	total := 0.0
	for _, task := range tasks {
		if time := v.allow(task) * pace; !math.IsInf(time, 1) {
			shortest = min(shortest, time)
			longest = max(longest, time)
			total += time
		}
	}
	if v.Closed != nil || v.NoPrograms != nil || total == 0 {
		return nil
	}
	view := v.View.Fork()
	length := func(seconds float64) int64 { return int64(math.Ceil(min(seconds, 1e9))) + v.tail() }
	fits := func(lanes, start, seconds int64) bool {
		d := b.demandIn(v, int(lanes))
		if view.Admit(&d, seconds) != nil {
			return false
		}
		claim, ok := view.Pick(&d, slottable.Span{Start: start, End: start + seconds})
		// Volunteers come and go, so each has blocks of its own, and one's loss costs no other its pay.
		return ok && (!v.Unlisted || lanes == 1 || len(claim.Hosts) == 1 && claim.Host() == first(view, &b.Demand, claim.Span))
	}
	least := length(shortest)
	room := int64(min(maxLanes, len(tasks)))
	limit := maxOpenings
	abreast := int64(1)
	if v.Unlisted {
		abreast = max(1, view.Free(adapters.Instant(adapters.Idle))[api.Nodes])
		limit = int(min(maxLanes, maxOpenings*abreast))
	}
	for lanes := 0; len(all) < limit && lanes < maxLanes && view.Admit(&b.Demand, least) == nil; {
		start := view.Earliest(&b.Demand, within.Start, least)
		if start > within.End-least {
			break
		}
		// No more is of use than would run all tasks on the lanes that are free then.
		width := largest(room, func(n int64) bool { return fits(n, start, least) })
		useful := min(within.End-start, max(least, length(total/float64(width)+longest)))
		seconds := largest(useful, func(n int64) bool { return n <= least || fits(1, start, n) })
		o := opening{venue: v, Span: slottable.Span{Start: start, End: start + seconds}}
		o.lanes = int(largest(width, func(n int64) bool { return fits(n, start, seconds) }))
		claim, _ := view.Pick(new(b.demandIn(v, o.lanes)), o.Span)
		view.Occupy(claim)
		o.hosts = claim.Hosts
		// After many small gaps, look only for ever longer ones.
		all = append(all, o)
		lanes += o.lanes
		if len(all) >= limit/2 {
			least = min(max(4*least, length(longest)), length(total/float64(width)+longest))
		}
		if abreast == 1 && seconds == useful && int64(o.lanes) == width && view.NextChange(start) >= o.End {
			break // nothing later could end sooner
		}
	}
	return all
}
