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
	diaries []diary
}

// roster is the part of a nodeView that never changes.
type roster struct {
	nodes     []Node // smallest first, so that large ones are kept for those who need them
	index     map[string]int
	kinds     []kind
	divisible bool // new claims may have a part of a node
}

// kind is a run of nodes that differ only in name.
type kind struct{ from, to int }

func newNodeView(nodes, neighbours []Node, wholeNodes bool) *nodeView {
	v := &nodeView{roster: &roster{nodes: slices.Concat(neighbours, nodes), index: make(map[string]int, len(nodes))}}
	for i := range neighbours {
		v.nodes[i].neighbour = true
	}
	slices.SortStableFunc(v.nodes, func(a, b Node) int { return bySize(&a, &b) })
	v.diaries = make([]diary, len(v.nodes))
	blank := map[portion]diary{}
	for i := range v.nodes {
		n := &v.nodes[i]
		v.index[n.Name] = i
		v.divisible = v.divisible || n.Parts.Cores && !wholeNodes
		capacity := portion{n.Cores, n.Resources[GPUs]}
		if _, made := blank[capacity]; !made {
			blank[capacity] = newDiary(capacity)
		}
		v.diaries[i] = blank[capacity]
		if i == 0 || !n.resembles(&v.nodes[i-1]) {
			v.kinds = append(v.kinds, kind{from: i})
		}
		v.kinds[len(v.kinds)-1].to = i + 1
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
func (v *nodeView) candidates(d *Demand, withDown bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, k := range v.kinds {
			if n := &v.nodes[k.from]; n.Down && !withDown || !n.suits(d) {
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
}

func (d *Demand) shortfall() shortfall {
	return shortfall{d.Nodes, d.Cores, d.Memory, slices.Clone(d.Resources), d.CoresPerProcess}
}

// add reports whether the demand is met once it has the node.
func (s *shortfall) add(n *Node) bool {
	s.nodes--
	s.cores -= n.Cores
	if s.coresPerProcess > 1 {
		s.cores += n.Cores % s.coresPerProcess
	}
	s.memory -= cmp.Or(n.Memory, s.memory)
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

func (v *nodeView) earliestWhole(d *Demand, from, length int64) int64 {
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
	var nodes []*Node
	var cores int64
	for _, i := range v.enough(d, free) {
		nodes = append(nodes, &v.nodes[i])
		cores += v.nodes[i].Cores
	}
	if nodes == nil {
		return Claim{Span: span}, false
	}
	return d.claim(span, nodes, cores), true
}

// portionOf returns what a claim has of one of its nodes.
func (c Claim) portionOf(n *Node) portion {
	if !c.Shared {
		return portion{cores: n.Cores}
	}
	return portion{cores: min(c.Cores, n.Cores), gpus: min(CountGPUs(c.Resources), n.Resources[GPUs])}
}

func (v *nodeView) Fits(c Claim) bool {
	return !slices.ContainsFunc(c.Hosts, func(host string) bool {
		i, known := v.index[host]
		if !known || v.nodes[i].Down || v.nodes[i].neighbour {
			return true
		}
		if c.Shared {
			return !v.diaries[i].table.Fits(c.Span, c.portionOf(&v.nodes[i]).amounts())
		}
		return !v.diaries[i].free(c.Span)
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
	v.change(c, func(d *diary, taken portion) { d.occupy(taken, c.Span) })
}

func (v *nodeView) occupyEach(c Claim, spans []slottable.Span) {
	v.change(c, func(d *diary, taken portion) { d.occupy(taken, spans...) })
}

func (v *nodeView) Release(c Claim) {
	v.change(c, func(d *diary, taken portion) { d.release(taken, c.Span) })
}

// change edits the diary of each of a claim's nodes. Nodes that shared a table go
// on sharing one, so a claim on thousands of like nodes is worked out once.
func (v *nodeView) change(c Claim, edit func(*diary, portion)) {
	edited := map[*slottable.Table]diary{}
	for _, i := range v.known(c.Hosts) {
		d := &v.diaries[i]
		was := d.table
		if result, ok := edited[was]; ok {
			*d = result
			continue
		}
		edit(d, c.portionOf(&v.nodes[i]))
		edited[was] = *d
	}
}

func (v *nodeView) Free(span slottable.Span) api.Amounts {
	free := api.Amounts{api.Nodes: 0, api.Cores: 0}
	for i := range v.nodes {
		n := &v.nodes[i]
		switch {
		case n.Down || n.neighbour:
		case v.diaries[i].free(span):
			free[api.Nodes]++
			free[api.Cores] += n.Cores
			for name, amount := range n.Resources {
				free[name] += amount
			}
		case v.divisible && n.Parts.Cores:
			left := v.diaries[i].table.Free(span)
			if left[0] <= 0 {
				continue
			}
			free[api.Cores] += left[0]
			if n.Parts.CoresWithGPUs == 0 {
				continue
			}
			for name := range n.Resources { // its GPUs are all of one type
				free[name] += max(0, left[1])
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

func (v *nodeView) Fork() View { return &nodeView{v.roster, slices.Clone(v.diaries)} }
