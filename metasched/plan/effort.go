package plan

import (
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// Effort is how hard Make searches.
type Effort int

// The efforts. None gives a longer plan than HEFT, unless that meets a deadline
// which HEFT's would miss.
const (
	Default Effort = iota // a few passes
	Fast                  // one pass, and Default if that plan is late
	Best                  // Default, then thousands of passes
)

var effortNames = []string{Default: "default", Fast: "fast", Best: "best"}

func (e Effort) String() string { return effortNames[e] }

// ParseEffort returns the effort with a name. No name means Default.
func ParseEffort(name string) (Effort, error) {
	if name == "" {
		return Default, nil
	}
	if i := slices.Index(effortNames, name); i >= 0 {
		return Effort(i), nil
	}
	return Default, fmt.Errorf("there is no effort %.60q: use fast, default or best", name)
}

// Effort is counted in steps, not seconds, so that a plan can be reproduced. A
// step is about the work of following one edge.
const (
	defaultSteps        = 1_400_000
	defaultStepsPerTask = 150
	bestSteps           = 110_000_000
	// viewSteps is the most of bestSteps that goes on passes through the views.
	viewSteps = 70_000_000
	// These searches count in smaller steps of their own.
	shopStepsPerStep    = 6
	mappingStepsPerStep = 2
	startsPerStep       = 16 // that a population compares
	// A small workflow has few plans. These end its searches early, by its tasks or its pairs of tasks.
	childrenPerTask  = 150
	childrenPerPair  = 8
	shopStepsPerPair = 10_000

	stepsPerResource = 10 // of a question to a view
	// A question about whole nodes looks at each, and at its table if it has bookings.
	nodesPerStep       = 2
	stepsPerBookedNode = 3
)

// meter counts the work done on a problem.
type meter struct {
	steps int
	nodes []int // by site: the steps that looking at its nodes takes; nil until a search needs it
}

func (m *meter) follow(edges int) { m.steps += 1 + edges }

// sort counts one task's share of putting the groups in order.
func (m *meter) sort(edges int) { m.steps += 1 + edges/4 }

func (m *meter) ask(site int, d *adapters.Demand) {
	m.steps += stepsPerResource * (1 + len(d.Resources) + int(min(1, d.Memory+d.MemoryPerNode)))
	if m.nodes != nil {
		m.steps += m.nodes[site] * int(min(16, max(1, d.Nodes*d.Nodes)))
	}
}

// startMeter counts from zero, knowing which sites are slow to ask.
func (p *problem) startMeter() {
	p.meter = meter{nodes: make([]int, len(p.Sites))}
	for i, capacity := range p.capacities() {
		nodes := int(capacity[api.Nodes])
		p.meter.nodes[i] = nodes / nodesPerStep
		if nodes > 0 && p.Sites[i].View.NextChange(p.Now) != slottable.Never {
			p.meter.nodes[i] = nodes * stepsPerBookedNode
		}
	}
}

func (p *problem) earliest(view adapters.View, task int, o option, from int64) int64 {
	p.meter.ask(o.site, &p.tasks[task].Demand)
	return view.Earliest(&p.tasks[task].Demand, from, o.length)
}

// pick counts twice, for the claim is then entered in the view.
func (p *problem) pick(view adapters.View, task, site int, span slottable.Span) (adapters.Claim, bool) {
	p.meter.ask(site, &p.tasks[task].Demand)
	p.meter.ask(site, &p.tasks[task].Demand)
	return view.Pick(&p.tasks[task].Demand, span)
}
