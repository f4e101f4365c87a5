package adapters

import (
	"slices"

	"parley.example/parley/slottable"
)

// portion is some of a node's cores and GPUs. Whoever has a GPU has a core too, so
// to take all of the cores is to take the whole node.
type portion struct{ cores, gpus int64 }

func (p portion) amounts() slottable.Amounts { return slottable.Amounts{p.cores, p.gpus} }

// always is all the time that a view knows of. Its length does not overflow.
var always = slottable.Span{Start: -Idle, End: slottable.Never}

// isFree reports whether the whole of a node is free throughout a span.
func (v *nodeView) isFree(node int, span slottable.Span) bool {
	return v.tables[node].Fits(span, slottable.Amounts{v.nodes[node].Cores})
}

// freeSpans appends the longest spans in which all of a table's cores are free, of those that meet or touch a span.
func freeSpans(spans []slottable.Span, table *slottable.Table, cores int64, near slottable.Span) []slottable.Span {
	for at := near.Start - 1; at <= near.End && at < slottable.Never; {
		at = table.Earliest(at, 1, slottable.Amounts{cores})
		if at > near.End {
			break
		}
		span := slottable.Span{Start: max(always.Start, table.LastChange(at)), End: table.NextChange(at)}
		spans = append(spans, span)
		at = span.End
	}
	return spans
}

// runEnd returns how many of some nodes, from the first on, follow each other and are of one kind, with one table.
func (v *nodeView) runEnd(nodes []int) int {
	first := nodes[0]
	n := 1
	for n < len(nodes) && nodes[n] == first+n && v.kindOf[first+n] == v.kindOf[first] && v.tables[first+n] == v.tables[first] {
		n++
	}
	return n
}

// buildIndex indexes the vacancies, which every change keeps up from then on.
func (v *nodeView) buildIndex() {
	v.vacancies = &vacancies{}
	nodes := make([]int, len(v.nodes))
	for i := range nodes {
		nodes[i] = i
	}
	var spans []slottable.Span
	for len(nodes) > 0 {
		first, n := nodes[0], v.runEnd(nodes)
		spans = freeSpans(spans[:0], v.tables[first], v.nodes[first].Cores, always)
		for _, span := range spans {
			v.vacancies.add(vacancy{span, first, first + n})
		}
		nodes = nodes[n:]
	}
}

// change edits the tables of some nodes within a span. Nodes that shared a table go
// on sharing one, so a claim on thousands of like nodes is worked out once.
func (v *nodeView) change(nodes []int, within slottable.Span, edit func(*slottable.Table, *Node)) {
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	var was, edited *slottable.Table
	for len(nodes) > 0 {
		first, n := nodes[0], v.runEnd(nodes)
		if v.tables[first] != was {
			was = v.tables[first]
			edited = was.Clone()
			edit(edited, &v.nodes[first])
		}
		for i := range n {
			v.tables[first+i] = edited
		}
		if v.vacancies != nil {
			v.reindex(first, first+n, was, within)
		}
		nodes = nodes[n:]
	}
}

// reindex brings the vacancies of a run of nodes up to their table, which has changed only within a span.
func (v *nodeView) reindex(from, to int, was *slottable.Table, within slottable.Span) {
	var room [2][4]slottable.Span // on the stack, for most changes
	before := freeSpans(room[0][:0], was, v.nodes[from].Cores, within)
	after := freeSpans(room[1][:0], v.tables[from], v.nodes[from].Cores, within)
	for _, span := range before {
		if !slices.Contains(after, span) {
			v.vacancies.remove(vacancy{span, from, to})
		}
	}
	for _, span := range after {
		if !slices.Contains(before, span) {
			v.vacancies.add(vacancy{span, from, to})
		}
	}
}

func (v *nodeView) Occupy(c Claim) {
	v.change(v.known(c.Hosts), c.Span, func(table *slottable.Table, n *Node) { table.Occupy(c.Span, c.portionOf(n).amounts()) })
}

func (v *nodeView) Release(c Claim) {
	v.change(v.known(c.Hosts), c.Span, func(table *slottable.Table, n *Node) { table.Release(c.Span, c.portionOf(n).amounts()) })
}

func (v *nodeView) occupyEach(c Claim, spans []slottable.Span) {
	v.change(v.known(c.Hosts), always, func(table *slottable.Table, n *Node) {
		for _, span := range spans {
			table.Occupy(span, c.portionOf(n).amounts())
		}
	})
}

// portionOf returns what a claim has of one of its nodes.
func (c Claim) portionOf(n *Node) portion {
	if !c.Shared {
		return portion{cores: n.Cores}
	}
	if c.Cores == 0 {
		return portion{}
	}
	return portion{cores: min(c.Cores, n.Cores), gpus: min(CountGPUs(c.Resources), n.Resources[GPUs])}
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
