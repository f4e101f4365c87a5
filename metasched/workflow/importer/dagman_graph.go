package importer

import (
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/metasched/workflow"
)

// graph returns a task for each job of each node that is still to run.
func (d *dagman) graph() (*graph, error) {
	g := &graph{}
	declared := len(d.nodes)
	d.nodes = slices.DeleteFunc(d.nodes, func(n *dagNode) bool { return n.done })
	d.edges = slices.DeleteFunc(d.edges, func(e dagEdge) bool { return e.parent.done || e.child.done })
	d.throttle()
	for _, n := range d.nodes {
		if err := d.submit(n); err != nil {
			return nil, err
		}
		g.nodes = append(g.nodes, n.jobs...)
		if err := workflow.CheckSize(len(g.nodes)); err != nil {
			return nil, err
		}
	}
	for _, e := range d.edges {
		if len(g.links)+len(e.parent.jobs)*len(e.child.jobs) > workflow.MaxEdges {
			return nil, errTooManyEdges()
		}
		for _, parent := range e.parent.jobs {
			for _, child := range e.child.jobs {
				g.links = append(g.links, link{parent: parent.name, child: child.name, anyway: e.anyway})
			}
		}
	}
	if done := declared - len(d.nodes); done > 0 {
		g.notes = append(g.notes, fmt.Sprint("nodes left out, since they are done: ", done))
	}
	g.noteNames("files that were not read, so that one job of one core was assumed", d.unread)
	g.noteNames("values that are known only when a job runs, and were left out", d.unevaluated)
	g.noteNames("settings that were not used", d.unused)
	g.noteNames("commands that were passed over", d.ignored)
	return g, nil
}

// submit works out a node's jobs.
func (d *dagman) submit(n *dagNode) error {
	s := &submission{condorFiles: d.condorFiles, folder: n.folder, appended: n.appended}
	s.macros = map[string]string{"job": n.name, "node_name": n.name, "retry": "0"}
	maps.Copy(s.macros, n.prepended)
	description := n.description
	if !n.described && !n.noop {
		var err error
		description, _, err = d.optional(under(n.folder, n.source))
		if err != nil {
			return err
		}
	}
	if err := s.run(description, 0); err != nil {
		return err
	}
	s.noteUnused()
	n.jobs = s.jobs
	if len(n.jobs) == 0 { // a description in line need not say queue
		n.jobs = []node{s.job()}
	}
	for i := range n.jobs {
		n.jobs[i].name = n.jobName(i)
		n.jobs[i].family = n.name
		n.jobs[i].kind = n.kind()
	}
	if n.noop {
		n.jobs = []node{{name: n.name, runtime: new(1.0)}}
	}
	return d.spend(1)
}

// throttle keeps each category to its limit of N nodes at once: each node takes its turn after
// the Nth before it. The turns follow the order in which nodes become ready, so they add no cycle.
func (d *dagman) throttle() {
	if len(d.limits) == 0 {
		return
	}
	earlier := map[string][]*dagNode{}
	for _, n := range d.inOrder() {
		for _, category := range []string{n.category, allNodes} {
			limit := d.limits[category]
			if before := earlier[category]; limit > 0 && len(before) >= limit {
				d.edges = append(d.edges, dagEdge{before[len(before)-limit], n, true})
			}
			earlier[category] = append(earlier[category], n)
		}
	}
}

// inOrder returns the nodes, each after its parents. It leaves out any that are in a cycle.
func (d *dagman) inOrder() []*dagNode {
	waits := map[*dagNode]int{}
	children := map[*dagNode][]*dagNode{}
	for _, e := range d.edges {
		waits[e.child]++
		children[e.parent] = append(children[e.parent], e.child)
	}
	order := slices.DeleteFunc(slices.Clone(d.nodes), func(n *dagNode) bool { return waits[n] > 0 })
	for i := 0; i < len(order); i++ { // the order grows meanwhile
		for _, child := range children[order[i]] {
			waits[child]--
			if waits[child] == 0 {
				order = append(order, child)
			}
		}
	}
	return order
}
