package adapters

import (
	"cmp"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

// nodeView is the view of a site whose nodes are reserved whole. Each has its
// own slot table, because two nodes that are each free half of the time do not
// make one that is free throughout.
type nodeView struct {
	nodes  []Node // smallest first, so that large ones are kept for those who need them
	index  map[string]int
	tables []*slottable.Table // of cores; never changed, only replaced, since forks share them
}

func newNodeView(nodes []Node) *nodeView {
	v := &nodeView{nodes: slices.Clone(nodes), index: make(map[string]int, len(nodes))}
	slices.SortStableFunc(v.nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(len(a.Resources), len(b.Resources)), cmp.Compare(a.Cores, b.Cores), cmp.Compare(a.Memory, b.Memory))
	})
	for i, n := range v.nodes {
		v.index[n.Name] = i
		v.tables = append(v.tables, slottable.New(n.Cores))
	}
	return v
}

// suits reports whether a node could be one of those that serve the demand.
func (n *Node) suits(d *Demand) bool {
	for _, r := range d.Resources {
		if n.Resources[r.Name] < d.perNode(min(1, r.Amount), r.Amount) {
			return false
		}
	}
	return n.Cores >= d.perNode(d.CoresPerNode, d.Cores) &&
		(n.Memory == 0 || n.Memory >= d.perNode(d.MemoryPerNode, d.Memory))
}

func (v *nodeView) candidates(d *Demand, withDown bool) []int {
	suited := make([]int, 0, len(v.nodes))
	for i := range v.nodes {
		if n := &v.nodes[i]; (withDown || !n.Down) && n.suits(d) {
			suited = append(suited, i)
		}
	}
	return suited
}

// enough returns the shortest prefix of the nodes that meets the demand, or nil.
func (v *nodeView) enough(d *Demand, nodes []int) []int {
	cores, memory, others := d.Cores, d.Memory, slices.Clone(d.Resources)
	for k, i := range nodes {
		n, short := &v.nodes[i], false
		cores, memory = cores-n.Cores, memory-cmp.Or(n.Memory, memory)
		for r := range others {
			others[r].Amount -= n.Resources[others[r].Name]
			short = short || others[r].Amount > 0
		}
		if !short && cores <= 0 && memory <= 0 && int64(k+1) >= d.Nodes {
			return nodes[:k+1]
		}
	}
	return nil
}

func (v *nodeView) Admit(d *Demand, _ int64) error {
	if v.enough(d, v.candidates(d, false)) != nil {
		return nil
	}
	suited := v.candidates(d, true)
	if v.enough(d, suited) != nil {
		return agreement.Unavailable.Fault("has too many nodes down")
	}
	var cores int64
	for _, i := range suited {
		cores += v.nodes[i].Cores
	}
	return agreement.NeverFits.Fault("has %d suitable nodes, with %d cores in all", len(suited), cores)
}

func (v *nodeView) Earliest(d *Demand, from, length int64) int64 {
	start, _ := v.search(d, from, length, v.whole)
	return start
}

func (v *nodeView) whole(node int) int64 { return v.nodes[node].Cores }

// search returns the first start at which enough nodes each have their share of
// cores free, and those nodes.
func (v *nodeView) search(d *Demand, from, length int64, share func(node int) int64) (int64, []int) {
	nodes := v.candidates(d, false)
	opens := make([]int64, len(v.nodes)) // a node's next opening
	for {
		for _, i := range nodes {
			if opens[i] <= from {
				opens[i] = v.tables[i].Earliest(from, length, slottable.Amounts{share(i)})
			}
		}
		slices.SortFunc(nodes, func(a, b int) int { return cmp.Or(cmp.Compare(opens[a], opens[b]), a-b) })
		chosen := v.enough(d, nodes)
		if chosen == nil {
			return slottable.Never, nil
		}
		last := opens[chosen[len(chosen)-1]]
		if last == from {
			return from, chosen
		}
		from = last
	}
}

func (v *nodeView) free(node int, span slottable.Span) bool {
	return !v.nodes[node].Down && v.tables[node].Fits(span, slottable.Amounts{v.whole(node)})
}

func (v *nodeView) Pick(d *Demand, span slottable.Span) (Claim, bool) {
	free := slices.DeleteFunc(v.candidates(d, false), func(i int) bool { return !v.free(i, span) })
	if len(d.Prefer) > 0 {
		rank := make([]int, len(v.nodes))
		for _, i := range v.known(d.Prefer) {
			rank[i] = -1
		}
		slices.SortStableFunc(free, func(a, b int) int { return rank[a] - rank[b] })
	}
	c := Claim{Span: span, Resources: d.Resources}
	for _, i := range v.enough(d, free) {
		c.Hosts = append(c.Hosts, v.nodes[i].Name)
		c.Cores += v.nodes[i].Cores
	}
	return c, c.Hosts != nil
}

func (v *nodeView) Fits(c Claim) bool {
	return !slices.ContainsFunc(c.Hosts, func(host string) bool {
		i, known := v.index[host]
		return !known || !v.free(i, c.Span)
	})
}

func (v *nodeView) edit(node int) *slottable.Table {
	v.tables[node] = v.tables[node].Clone()
	return v.tables[node]
}

// known returns the indexes of those hosts that the view has.
func (v *nodeView) known(hosts []string) []int {
	nodes := make([]int, 0, len(hosts))
	for _, host := range hosts {
		if i, ok := v.index[host]; ok {
			nodes = append(nodes, i)
		}
	}
	return nodes
}

func (v *nodeView) Occupy(c Claim) {
	for _, i := range v.known(c.Hosts) {
		v.edit(i).Occupy(c.Span, slottable.Amounts{v.whole(i)})
	}
}

func (v *nodeView) Release(c Claim) {
	for _, i := range v.known(c.Hosts) {
		v.edit(i).Release(c.Span, slottable.Amounts{v.whole(i)})
	}
}

func (v *nodeView) Free(span slottable.Span) agreement.Amounts {
	free := agreement.Amounts{agreement.Nodes: 0, agreement.Cores: 0}
	for i, n := range v.nodes {
		if v.free(i, span) {
			free[agreement.Nodes]++
			free[agreement.Cores] += n.Cores
			for name, amount := range n.Resources {
				free[name] += amount
			}
		}
	}
	return free
}

func (v *nodeView) NextChange(after int64) int64 {
	next := slottable.Never
	for _, table := range v.tables {
		next = min(next, table.NextChange(after))
	}
	return next
}

func (v *nodeView) Fork() View { return &nodeView{v.nodes, v.index, slices.Clone(v.tables)} }

// Unlike reservations, jobs may share a node.
func (j Job) coresPerNode() int64 { return max(1, ceilDiv(j.Cores, max(1, j.Nodes))) }

func (v *nodeView) place(j Job, start int64, nodes []int) {
	for _, i := range nodes {
		v.edit(i).Occupy(slottable.Span{Start: start, End: start + j.Seconds}, slottable.Amounts{j.coresPerNode()})
	}
}

func (v *nodeView) run(j Job, now int64) { v.place(j, now, v.known(j.Hosts)) }

func (v *nodeView) enqueue(j Job, now int64) {
	d := Demand{Nodes: max(1, j.Nodes), CoresPerNode: j.coresPerNode()}
	start, nodes := v.search(&d, now, j.Seconds, func(int) int64 { return d.CoresPerNode })
	v.place(j, start, nodes)
}
