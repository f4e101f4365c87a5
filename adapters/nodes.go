package adapters

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// nodeView is the view of a site whose nodes are reserved by name. Each has its
// own slot table, because two nodes that are each free half of the time do not
// make one that is free throughout.
type nodeView struct {
	*roster
	// tables counts each node's cores and GPUs. A table is never changed, only replaced,
	// since forks share it, as do nodes with the same bookings.
	tables []*slottable.Table
	// vacancies is nil only while NewView enters what a survey shows.
	vacancies *vacancies
}

// roster is the part of a nodeView that never changes.
type roster struct {
	nodes     []Node // smallest first, so that large ones are kept for those who need them
	index     map[string]int
	kinds     []kind
	kindOf    []int // by node
	divisible bool  // new claims may have a part of a node
	// onlyPartition is set if the site offers just one. Its nodes then name none.
	onlyPartition string
}

// kind is a run of nodes that differ only in name.
type kind struct{ from, to int }

func newNodeView(nodes, neighbours []Node, wholeNodes bool) *nodeView {
	v := &nodeView{roster: &roster{nodes: slices.Concat(neighbours, nodes), index: make(map[string]int, len(nodes))}}
	for i := range neighbours {
		v.nodes[i].neighbour = true
	}
	slices.SortStableFunc(v.nodes, func(a, b Node) int { return bySize(&a, &b) })
	v.tables = make([]*slottable.Table, len(v.nodes))
	v.kindOf = make([]int, len(v.nodes))
	blank := map[portion]*slottable.Table{}
	for i := range v.nodes {
		n := &v.nodes[i]
		v.index[n.Name] = i
		v.divisible = v.divisible || n.Parts.Cores && !wholeNodes
		capacity := portion{n.Cores, n.Resources[GPUs]}
		if _, made := blank[capacity]; !made {
			blank[capacity] = slottable.New(capacity.cores, capacity.gpus)
		}
		v.tables[i] = blank[capacity]
		if i == 0 || !n.resembles(&v.nodes[i-1]) {
			v.kinds = append(v.kinds, kind{from: i})
		}
		v.kindOf[i] = len(v.kinds) - 1
		v.kinds[v.kindOf[i]].to = i + 1
	}
	return v
}

func bySize(a, b *Node) int {
	return cmp.Or(cmp.Compare(len(a.Resources), len(b.Resources)), cmp.Compare(a.Cores, b.Cores), cmp.Compare(a.Memory, b.Memory))
}

func (n *Node) resembles(o *Node) bool {
	return n.Cores == o.Cores && n.Memory == o.Memory && n.Down == o.Down && n.Grain == o.Grain && n.Parts == o.Parts &&
		n.neighbour == o.neighbour && maps.Equal(n.Resources, o.Resources) && slices.Equal(n.Partitions, o.Partitions)
}

// serves reports whether a node is open to the demand, whatever its size.
func (n *Node) serves(d *Demand) bool { return (!n.neighbour || d.Queued) && n.in(d.Partition) }

// suits reports whether a node could be one of those that serve the demand.
func (n *Node) suits(d *Demand) bool {
	for _, r := range d.Resources {
		if n.Resources[r.Name] < d.perNode(min(1, r.Amount), r.Amount) {
			return false
		}
	}
	return n.serves(d) && n.Cores >= max(d.CoresPerProcess, d.perNode(d.CoresPerNode, d.Cores)) &&
		(n.Memory == 0 || n.Memory >= d.perNode(d.MemoryPerNode, d.Memory))
}

// candidates yields the nodes that suit a demand, in order.
func (v *nodeView) candidates(d *Demand) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, k := range v.kinds {
			if n := &v.nodes[k.from]; n.Down || !n.suits(d) {
				continue
			}
			for i := k.from; i < k.to; i++ {
				if !yield(i) {
					return
				}
			}
		}
	}
}

// shortfall is what a demand still lacks, as it is given nodes.
type shortfall struct {
	nodes, cores, memory int64
	others               []agreement.Resource
	coresPerProcess      int64 // a node's cores count only in multiples of this
	unmeasured           int64 // the nodes given whose memory is not known, and is taken to be enough
}

func (d *Demand) shortfall() shortfall {
	return shortfall{nodes: d.Nodes, cores: d.Cores, memory: d.Memory, others: slices.Clone(d.Resources), coresPerProcess: d.CoresPerProcess}
}

// add gives the demand so many like nodes or, if that is negative, takes them away. It reports whether the demand is then met.
func (s *shortfall) add(n *Node, nodes int) bool {
	count := int64(nodes)
	s.nodes -= count
	s.cores -= count * (n.Cores - n.Cores%max(1, s.coresPerProcess))
	s.memory -= count * n.Memory
	if n.Memory == 0 {
		s.unmeasured += count
	}
	met := s.nodes <= 0 && s.cores <= 0 && (s.memory <= 0 || s.unmeasured > 0)
	for r := range s.others {
		s.others[r].Amount -= count * n.Resources[s.others[r].Name]
		met = met && s.others[r].Amount <= 0
	}
	return met
}

// enough returns the first of the nodes that between them meet the demand, or nil.
func (v *nodeView) enough(d *Demand, nodes iter.Seq[int]) []int {
	chosen := make([]int, 0, min(d.Nodes, int64(len(v.nodes))))
	lacks := d.shortfall()
	for i := range nodes {
		chosen = append(chosen, i)
		if lacks.add(&v.nodes[i], 1) {
			return chosen
		}
	}
	return nil
}

// hasEnough reports whether all the nodes that suit a demand would meet it.
func (v *nodeView) hasEnough(d *Demand, withDown bool) bool {
	lacks := d.shortfall()
	for _, k := range v.kinds {
		n := &v.nodes[k.from]
		if (withDown || !n.Down) && n.suits(d) && lacks.add(n, k.to-k.from) {
			return true
		}
	}
	return false
}

func (v *nodeView) Admit(d *Demand, _ int64) error {
	if d.Partition != "" && v.onlyPartition != "" && d.Partition != v.onlyPartition {
		return agreement.NeverFits.Fault("offers only the partition %s, not %.60q", v.onlyPartition, d.Partition)
	}
	if v.hasEnough(d, false) {
		return nil
	}
	if v.hasEnough(d, true) {
		return agreement.Unavailable.Fault("has too many nodes down")
	}
	return v.whyNever(d)
}

// whyNever names what the site has too little of for a demand.
func (v *nodeView) whyNever(d *Demand) error {
	largest := api.Amounts{}
	suitable := api.Amounts{}
	for i := range v.nodes {
		n := &v.nodes[i]
		if !n.serves(d) {
			continue
		}
		amounts := api.Amounts{api.Nodes: 1, api.Cores: n.Cores, api.Memory: cmp.Or(n.Memory, max(d.Memory, d.MemoryPerNode))}
		maps.Copy(amounts, n.Resources)
		for name, amount := range amounts {
			largest[name] = max(largest[name], amount)
			if n.suits(d) {
				suitable[name] += amount
			}
		}
	}
	onEach := []agreement.Resource{
		{Name: api.Cores, Amount: max(d.CoresPerProcess, d.perNode(d.CoresPerNode, d.Cores))},
		{Name: api.Memory, Amount: d.perNode(d.MemoryPerNode, d.Memory)},
	}
	for _, r := range d.Resources {
		if largest[r.Name] == 0 {
			return agreement.NeverFits.Fault("has no %s", r.Name)
		}
		onEach = append(onEach, agreement.Resource{Name: r.Name, Amount: d.perNode(0, r.Amount)})
	}
	for _, r := range onEach {
		if r.Amount > largest[r.Name] {
			return agreement.NeverFits.Fault("has at most %s on a node, not %s", quantity(r.Name, largest[r.Name]), quantity(r.Name, r.Amount))
		}
	}
	if suitable[api.Nodes] >= max(1, d.Nodes) && suitable[api.Cores] >= d.Cores {
		for _, r := range append([]agreement.Resource{{Name: api.Memory, Amount: d.Memory}}, d.Resources...) {
			if r.Amount > suitable[r.Name] {
				return agreement.NeverFits.Fault("has %s on its suitable nodes, not %s", quantity(r.Name, suitable[r.Name]), quantity(r.Name, r.Amount))
			}
		}
	}
	return agreement.NeverFits.Fault("has %d suitable nodes, with %d cores in all", suitable[api.Nodes], suitable[api.Cores])
}

func (v *nodeView) Earliest(d *Demand, from, length int64) int64 {
	part := v.earliestPart(d, from, length)
	if part == from {
		return from
	}
	return min(part, v.earliestWhole(d, from, length))
}

// Pick takes a part of a node, unless whole nodes would take no more, or are preferred.
func (v *nodeView) Pick(d *Demand, span slottable.Span) (Claim, bool) {
	whole, wholeFits := v.pickWhole(d, span)
	part, partFits := v.pickPart(d, span)
	wholePreferred := slices.Contains(d.Prefer, whole.Host())
	partPreferred := slices.Contains(d.Prefer, part.Host())
	switch {
	case !partFits:
		return whole, wholeFits
	case !wholeFits || partPreferred && !wholePreferred:
		return part, true
	case whole.Cores <= part.Cores || wholePreferred && !partPreferred:
		return whole, true
	}
	return part, true
}

func (v *nodeView) pickWhole(d *Demand, span slottable.Span) (Claim, bool) {
	chosen := v.wholeNodesFor(d, span)
	if chosen == nil {
		return Claim{Span: span}, false
	}
	nodes := make([]*Node, len(chosen))
	var cores int64
	for k, i := range chosen {
		nodes[k] = &v.nodes[i]
		cores += v.nodes[i].Cores
	}
	return d.claim(span, nodes, cores), true
}

func (v *nodeView) Fits(c Claim) bool {
	return !slices.ContainsFunc(c.Hosts, func(host string) bool {
		i, known := v.index[host]
		if !known || v.nodes[i].Down || v.nodes[i].neighbour {
			return true
		}
		return !v.tables[i].Fits(c.Span, c.portionOf(&v.nodes[i]).amounts())
	})
}

func (v *nodeView) Fork() View { return v.fork() }

func (v *nodeView) fork() *nodeView {
	return &nodeView{roster: v.roster, tables: slices.Clone(v.tables), vacancies: v.vacancies.fork()}
}
