package adapters

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sort"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// nodeView is the view of a site whose nodes are reserved whole. Each has its
// own slot table, because two nodes that are each free half of the time do not
// make one that is free throughout.
type nodeView struct {
	nodes   []Node // smallest first, so that large ones are kept for those who need them
	index   map[string]int
	kinds   []int // where each run of nodes that differ only in name ends
	diaries []diary
}

func newNodeView(nodes []Node) *nodeView {
	v := &nodeView{nodes: slices.Clone(nodes), index: make(map[string]int, len(nodes))}
	slices.SortStableFunc(v.nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(len(a.Resources), len(b.Resources)), cmp.Compare(a.Cores, b.Cores), cmp.Compare(a.Memory, b.Memory))
	})
	for i, n := range v.nodes {
		v.index[n.Name] = i
		v.diaries = append(v.diaries, newDiary(n.Cores))
		if i+1 == len(v.nodes) || !n.resembles(&v.nodes[i+1]) {
			v.kinds = append(v.kinds, i+1)
		}
	}
	return v
}

func (n *Node) resembles(o *Node) bool {
	return n.Cores == o.Cores && n.Memory == o.Memory && n.Down == o.Down && maps.Equal(n.Resources, o.Resources)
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

// candidates yields the nodes that suit a demand, in order.
func (v *nodeView) candidates(d *Demand, withDown bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		from := 0
		for _, to := range v.kinds {
			if n := &v.nodes[from]; (withDown || !n.Down) && n.suits(d) {
				for i := from; i < to; i++ {
					if !yield(i) {
						return
					}
				}
			}
			from = to
		}
	}
}

// shortfall is what a demand still lacks, as it is given nodes.
type shortfall struct {
	nodes, cores, memory int64
	others               []agreement.Resource
}

func (d *Demand) shortfall() shortfall {
	return shortfall{d.Nodes, d.Cores, d.Memory, slices.Clone(d.Resources)}
}

// add reports whether the demand is met once it has the node.
func (s *shortfall) add(n *Node) bool {
	s.nodes, s.cores, s.memory = s.nodes-1, s.cores-n.Cores, s.memory-cmp.Or(n.Memory, s.memory)
	met := s.nodes <= 0 && s.cores <= 0 && s.memory <= 0
	for r := range s.others {
		s.others[r].Amount -= n.Resources[s.others[r].Name]
		met = met && s.others[r].Amount <= 0
	}
	return met
}

// enough returns the first of the nodes that between them meet the demand, or nil.
func (v *nodeView) enough(d *Demand, nodes iter.Seq[int]) []int {
	var chosen []int
	lacks := d.shortfall()
	for i := range nodes {
		if chosen = append(chosen, i); lacks.add(&v.nodes[i]) {
			return chosen
		}
	}
	return nil
}

func (v *nodeView) Admit(d *Demand, _ int64) error {
	if v.enough(d, v.candidates(d, false)) != nil {
		return nil
	}
	if v.enough(d, v.candidates(d, true)) != nil {
		return agreement.Unavailable.Fault("has too many nodes down")
	}
	var suited, cores int64
	for i := range v.candidates(d, true) {
		suited, cores = suited+1, cores+v.nodes[i].Cores
	}
	return agreement.NeverFits.Fault("has %d suitable nodes, with %d cores in all", suited, cores)
}

func (v *nodeView) Earliest(d *Demand, from, length int64) int64 {
	// Most demands fit at once, or need only the node that is free first.
	lacks, first, opens := d.shortfall(), -1, slottable.Never
	for i := range v.candidates(d, false) {
		at := v.diaries[i].opens(from, length)
		if at == from && lacks.add(&v.nodes[i]) {
			return from
		}
		if at < opens {
			first, opens = i, at
		}
	}
	if lacks = d.shortfall(); first < 0 || lacks.add(&v.nodes[first]) {
		return opens
	}
	start, _ := v.search(d, opens, func(node int, from int64) int64 { return v.diaries[node].opens(from, length) })
	return start
}

// opening is when a node is next free.
type opening struct {
	at   int64
	node int
}

// search returns the first start at which enough nodes open, and those nodes.
func (v *nodeView) search(d *Demand, from int64, opens func(node int, from int64) int64) (int64, []int) {
	openings := make([]opening, 0, len(v.nodes))
	for i := range v.candidates(d, false) {
		openings = append(openings, opening{opens(i, from), i})
	}
	for {
		var last int64
		slices.SortFunc(openings, func(a, b opening) int {
			if a.at != b.at {
				return cmp.Compare(a.at, b.at)
			}
			return a.node - b.node
		})
		chosen := v.enough(d, func(yield func(int) bool) {
			for _, o := range openings {
				if last = o.at; !yield(o.node) {
					return
				}
			}
		})
		if chosen == nil {
			return slottable.Never, nil
		}
		if last == from {
			return from, chosen
		}
		from = last
		for k := 0; k < len(openings) && openings[k].at < from; k++ {
			openings[k].at = opens(openings[k].node, from)
		}
	}
}

func (v *nodeView) free(node int, span slottable.Span) bool {
	return v.diaries[node].free(span) && !v.nodes[node].Down
}

func (v *nodeView) Pick(d *Demand, span slottable.Span) (Claim, bool) {
	free := func(yield func(int) bool) {
		for i := range v.candidates(d, false) {
			if v.diaries[i].free(span) && !yield(i) {
				return
			}
		}
	}
	if len(d.Prefer) > 0 {
		rank := make([]int, len(v.nodes))
		for _, i := range v.known(d.Prefer) {
			rank[i] = -1
		}
		free = slices.Values(slices.SortedStableFunc(free, func(a, b int) int { return rank[a] - rank[b] }))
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
		v.diaries[i].occupy(c.Span, v.nodes[i].Cores)
	}
}

func (v *nodeView) Release(c Claim) {
	for _, i := range v.known(c.Hosts) {
		v.diaries[i].release(c.Span)
	}
}

func (v *nodeView) Free(span slottable.Span) api.Amounts {
	free := api.Amounts{api.Nodes: 0, api.Cores: 0}
	for i, n := range v.nodes {
		if v.free(i, span) {
			free[api.Nodes]++
			free[api.Cores] += n.Cores
			for name, amount := range n.Resources {
				free[name] += amount
			}
		}
	}
	return free
}

func (v *nodeView) NextChange(after int64) int64 {
	next := slottable.Never
	for i := range v.diaries {
		next = min(next, v.diaries[i].table.NextChange(after))
	}
	return next
}

func (v *nodeView) Fork() View { return &nodeView{v.nodes, v.index, v.kinds, slices.Clone(v.diaries)} }

// Unlike reservations, jobs may share a node.
func (j Job) coresPerNode() int64 { return max(1, ceilDiv(j.Cores, max(1, j.Nodes))) }

func (v *nodeView) place(j Job, start int64, nodes []int) {
	for _, i := range nodes {
		v.diaries[i].occupy(slottable.Span{Start: start, End: start + j.Seconds}, j.coresPerNode())
	}
}

func (v *nodeView) run(j Job, now int64) { v.place(j, now, v.known(j.Hosts)) }

func (v *nodeView) enqueue(j Job, now int64) {
	d := Demand{Nodes: max(1, j.Nodes), CoresPerNode: j.coresPerNode()}
	start, nodes := v.search(&d, now, func(node int, from int64) int64 {
		return v.diaries[node].table.Earliest(from, j.Seconds, slottable.Amounts{d.CoresPerNode})
	})
	v.place(j, start, nodes)
}

// diary is one node's bookings, with an outline that answers most questions about
// the whole node. A search of a thousand nodes then reads few of their tables.
type diary struct {
	first, last int64 // the node is free before first, and from last on
	hole        int64 // between those it is never free for longer
	solid       int64 // and not at all from here on

	cores int64
	table *slottable.Table // never changed, only replaced, since forks share it
}

func newDiary(cores int64) diary {
	return diary{first: slottable.Never, last: -slottable.Never, cores: cores, table: slottable.New(cores)}
}

// opens returns the first start, not before from, at which the node is free for length.
func (d *diary) opens(from, length int64) int64 {
	switch {
	case from+length <= d.first:
		return from
	case length > d.hole || from+length > d.solid:
		return max(from, d.last)
	}
	return d.table.Earliest(from, length, slottable.Amounts{d.cores})
}

func (d *diary) free(span slottable.Span) bool {
	if span.End <= d.first || span.Start >= d.last {
		return true
	}
	return span.Length() <= d.hole && span.End <= d.solid && d.table.Fits(span, slottable.Amounts{d.cores})
}

func (d *diary) occupy(span slottable.Span, cores int64) {
	if span.Length() <= 0 || d.cores == 0 {
		return
	}
	d.table = d.table.Clone()
	d.table.Occupy(span, slottable.Amounts{cores})
	switch {
	case d.first == slottable.Never:
		d.first, d.solid, d.last = span.Start, span.Start, span.End
	case span.Start > d.last:
		d.hole, d.solid, d.last = max(d.hole, span.Start-d.last), span.Start, span.End
	case span.Start == d.last:
		d.last = span.End
	default:
		d.hole = max(d.hole, d.first-span.End)
		d.first, d.last = min(d.first, span.Start), max(d.last, span.End)
		d.narrow()
	}
}

func (d *diary) release(span slottable.Span) {
	d.table = d.table.Clone()
	d.table.Release(span, slottable.Amounts{d.cores})
	if d.first = d.table.NextChange(-slottable.Never); d.first == slottable.Never {
		*d = newDiary(d.cores)
		return
	}
	d.last = d.table.Earliest(d.first, slottable.Never, slottable.Amounts{d.cores})
	d.hole, d.solid = d.last-d.first, d.last
	d.narrow()
}

// narrow brings hole down to the longest that there is.
func (d *diary) narrow() {
	exists := func(length int64) bool { return d.table.Earliest(d.first, length, slottable.Amounts{d.cores}) < d.last }
	if d.hole > 0 && !exists(d.hole) {
		d.hole = int64(sort.Search(int(d.hole), func(length int) bool { return !exists(int64(length) + 1) }))
	}
}
