package plan

import (
	"maps"
	"math"
	"slices"
	"sort"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
)

// maxSupplyChanges bounds how far a site's bookings are read. Past that it counts
// as idle, which weakens the bound and keeps it true.
const maxSupplyChanges = 1024

var idle = adapters.Instant(adapters.Idle)

// load is the call on one resource. A unit of it counts for its site's speed.
type load struct {
	work   []float64 // by task: the least units times seconds that it takes anywhere
	supply supply
}

// supply is what all sites have free over time. The last stretch never ends.
type supply []stretch

type stretch struct {
	from         int64
	rate, before float64 // units, and the units times seconds of the earlier stretches
}

// reach returns the first time by which the work can have been supplied, from start on.
func (s supply) reach(start int64, work float64) int64 {
	first := s[sort.Search(len(s), func(i int) bool { return s[i].from > start })-1]
	total := first.before + first.rate*float64(start-first.from) + work
	total *= 1 - 1e-9 // more than rounding can have added
	last := s[sort.Search(len(s), func(i int) bool { return s[i].before >= total })-1]
	return last.from + int64(math.Ceil(min((total-last.before)/last.rate, horizon)))
}

// capacities returns what each open site has when it is idle.
func (p *problem) capacities() []api.Amounts {
	if p.capacity == nil {
		p.capacity = make([]api.Amounts, len(p.Sites))
		for i, s := range p.Sites {
			if s.Closed == nil {
				p.capacity[i] = s.View.Free(idle)
			}
		}
	}
	return p.capacity
}

// loads returns the load on each resource that a task needs, with its supply read
// up to the given time.
func (p *problem) loads(until int64) []load {
	names := []string{api.Cores, api.Memory}
	used := make([]bool, len(p.Sites))
	for _, group := range p.free {
		for _, i := range group {
			for _, r := range p.tasks[i].Demand.Resources {
				if !slices.Contains(names, r.Name) {
					names = append(names, r.Name)
				}
			}
			for _, o := range p.options[i] {
				used[o.site] = true
			}
		}
	}
	var loads []load
	var supplies []supply
	for r, work := range p.work(names) {
		if slices.Max(work) > 0 {
			if supplies == nil {
				supplies = p.supplies(names, used, until)
			}
			loads = append(loads, load{work, supplies[r]})
		}
	}
	return loads
}

func (p *problem) worth(site int) float64 { return max(p.Sites[site].Speed, 1e-3) }

// work returns each task's least work, by resource.
func (p *problem) work(names []string) [][]float64 {
	work := make([][]float64, len(names))
	amounts := make([]int64, len(names))
	least := p.leastClaims()
	for r := range work {
		work[r] = make([]float64, len(p.tasks))
	}
	for _, group := range p.free {
		for _, i := range group {
			for k, o := range p.options[i] {
				claim := least[o.site](&p.tasks[i].Demand)
				clear(amounts)
				amounts[0], amounts[1] = claim.Cores, claim.Memory
				for _, r := range claim.Resources {
					amounts[slices.Index(names, r.Name)] = r.Amount
				}
				for r, amount := range amounts {
					if here := float64(amount) * float64(o.length) * p.worth(o.site); k == 0 || here < work[r][i] {
						work[r][i] = here
					}
				}
			}
		}
	}
	return work
}

// leastClaims returns, by site, the least that a demand can take there.
func (p *problem) leastClaims() []func(*adapters.Demand) adapters.Claim {
	least := make([]func(*adapters.Demand) adapters.Claim, len(p.Sites))
	for i, capacity := range p.capacities() {
		pick := func(d *adapters.Demand) adapters.Claim {
			claim, _ := p.Sites[i].View.Pick(d, idle)
			return claim
		}
		if _, wholeNodes := capacity[api.Nodes]; !wholeNodes {
			least[i] = pick
			continue
		}
		// What a demand takes depends on the nodes that it gets. A site picks its
		// smallest first, unless it is sparing those with other resources.
		smallest := int64(1)
		if len(capacity) == len([]string{api.Nodes, api.Cores}) {
			smallest = pick(&adapters.Demand{Cores: 1}).Cores
		}
		least[i] = func(d *adapters.Demand) adapters.Claim {
			return adapters.Claim{Cores: max(d.Cores, max(1, d.Nodes)*smallest), Resources: d.Resources}
		}
	}
	return least
}

// supplies returns the supply of each resource at the sites that are used.
func (p *problem) supplies(names []string, used []bool, until int64) []supply {
	changes := map[int64][]float64{}
	for site, capacity := range p.capacities() {
		var was api.Amounts
		left := min(maxSupplyChanges, len(p.tasks)) / (1 + int(capacity[api.Nodes])/16)
		for at, done := p.Now, !used[site]; !done; left-- {
			free := capacity
			view := p.Sites[site].View
			done = left == 0 || at >= until
			if !done {
				free = view.Free(adapters.Instant(at))
			}
			if changes[at] == nil {
				changes[at] = make([]float64, len(names))
			}
			for r, name := range names {
				changes[at][r] += float64(free[name]-was[name]) * p.worth(site)
			}
			at = min(until, view.NextChange(at))
			was = free
		}
	}
	supplies := make([]supply, len(names))
	for _, at := range slices.Sorted(maps.Keys(changes)) {
		for r, s := range supplies {
			last := stretch{from: at}
			if len(s) > 0 {
				last = s[len(s)-1]
			}
			supplies[r] = append(s, stretch{at, max(0, last.rate+changes[at][r]), last.before + last.rate*float64(at-last.from)})
		}
	}
	return supplies
}
