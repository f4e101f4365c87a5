package plan_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
)

// usage is the cores in use at a site, as a sorted list of steps.
type usage []step

type step struct{ at, cores int64 }

func usageOf(claims []adapters.Claim) usage {
	u := usage{{0, 0}}
	for _, c := range claims {
		u = u.with(c.Start, c.End, c.Cores)
	}
	return u
}

func (u usage) with(start, end, cores int64) usage {
	for _, at := range []int64{start, end} {
		if i, found := slices.BinarySearchFunc(u, at, func(s step, at int64) int { return cmp.Compare(s.at, at) }); !found {
			u = slices.Insert(u, i, step{at, u[i-1].cores})
		}
	}
	for i := range u {
		if u[i].at >= start && u[i].at < end {
			u[i].cores += cores
		}
	}
	return u
}

// earliest returns the first start from which at most limit cores are in use for length.
func (u usage) earliest(start, length, limit int64) int64 {
	for i := 0; i+1 < len(u) && u[i].at < start+length; i++ {
		if u[i].cores > limit {
			start = max(start, u[i+1].at)
		}
	}
	return start
}

func lag(e workflow.Edge, bandwidth float64, sameSite bool) int64 {
	if sameSite {
		return e.Gap
	}
	return e.Gap + int64(math.Ceil(float64(e.Bytes)/bandwidth))
}

// heft returns the length of the plan that insertion-based HEFT gives, written
// straight from the paper.
func heft(w *workflow.Workflow, bandwidth float64, sites []testSite) int64 {
	ranks, order := make([]float64, len(w.Tasks)), slices.Concat(w.Groups...)
	for _, i := range slices.Backward(order) {
		var sum, n float64
		for _, s := range sites {
			if length := w.Tasks[i].Length(s.name, s.speed); length > 0 && w.Tasks[i].Demand.Cores <= s.cores {
				sum, n = sum+float64(length), n+1
			}
		}
		ranks[i] += sum / n
		for _, e := range w.Tasks[i].After {
			ranks[e.From] = max(ranks[e.From], ranks[i]+float64(e.Gap)+float64(e.Bytes)/bandwidth)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(math.Round(ranks[b]*1e9), math.Round(ranks[a]*1e9)) })

	used, where, ends := make([]usage, len(sites)), make([]int, len(w.Tasks)), make([]int64, len(w.Tasks))
	for k, s := range sites {
		used[k] = usageOf(s.busy)
	}
	for _, i := range order {
		t, begin := &w.Tasks[i], int64(0)
		ends[i] = math.MaxInt64
		for k, s := range sites {
			length, ready := t.Length(s.name, s.speed), int64(0)
			for _, e := range t.After {
				ready = max(ready, ends[e.From]+lag(e, bandwidth, where[e.From] == k))
			}
			if start := used[k].earliest(ready, length, s.cores-t.Demand.Cores); length > 0 && t.Demand.Cores <= s.cores && start+length < ends[i] {
				where[i] = k
				begin = start
				ends[i] = start + length
			}
		}
		used[where[i]] = used[where[i]].with(begin, ends[i], t.Demand.Cores)
	}
	return slices.Max(ends)
}

// check returns the first way in which a plan breaks its workflow or a site's capacity.
func check(w *workflow.Workflow, bandwidth float64, sites []testSite, p *plan.Plan) error {
	for i, placed := range p.Placements {
		t, s := &w.Tasks[i], sites[placed.Site]
		if placed.Length() != t.Length(s.name, s.speed) || placed.Cores != t.Demand.Cores || placed.Start < t.NotBefore || placed.End > p.End {
			return fmt.Errorf("%s is placed as %+v", t.Name, placed)
		}
		for _, e := range t.After {
			if from := p.Placements[e.From]; placed.Start < from.End+lag(e, bandwidth, from.Site == placed.Site) {
				return fmt.Errorf("%s starts too soon after %s", t.Name, w.Tasks[e.From].Name)
			}
		}
	}
	for _, group := range w.Groups {
		if slices.ContainsFunc(group, func(i int) bool { return p.Placements[i].Start != p.Placements[group[0]].Start }) {
			return fmt.Errorf("the tasks %v do not start together", group)
		}
	}
	for k, s := range sites {
		claims := slices.Clone(s.busy)
		for _, placed := range p.Placements {
			if placed.Site == k {
				claims = append(claims, placed.Claim)
			}
		}
		if slices.ContainsFunc(usageOf(claims), func(st step) bool { return st.cores > s.cores }) {
			return fmt.Errorf("%s is past its capacity", s.name)
		}
	}
	return nil
}
