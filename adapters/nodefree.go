package adapters

import (
	"iter"
	"maps"

	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// vacantPart is how much of a node can be booked at some time.
type vacantPart struct {
	whole bool
	portion
}

// vacantPart returns what can be booked of a node throughout a span.
func (v *nodeView) vacantPart(node int, span slottable.Span) vacantPart {
	n := &v.nodes[node]
	if n.Down || n.neighbour {
		return vacantPart{}
	}
	cores := v.tables[node].Lowest(0, span)
	switch {
	case cores == n.Cores:
		return vacantPart{whole: true}
	case cores <= 0 || !v.divisible || !n.Parts.Cores:
		return vacantPart{}
	case n.Parts.CoresWithGPUs == 0:
		return vacantPart{portion: portion{cores: cores}}
	}
	return vacantPart{portion: portion{cores: cores, gpus: max(0, v.tables[node].Lowest(1, span))}}
}

// total is a sum of vacant parts.
type total struct {
	nodes, cores int64
	others       api.Amounts
}

// add counts the same part of so many nodes in or, if that is negative, out again.
func (t *total) add(n *Node, part vacantPart, count int64) {
	if part == (vacantPart{}) {
		return
	}
	if part.whole {
		t.nodes += count
		part.cores = n.Cores
	}
	t.cores += count * part.cores
	for name, amount := range n.Resources {
		if !part.whole {
			amount = part.gpus // its GPUs are all of one type
		}
		t.others[name] += count * amount
	}
}

func (t *total) amounts() api.Amounts {
	amounts := api.Amounts{api.Nodes: t.nodes, api.Cores: t.cores}
	maps.Copy(amounts, t.others)
	return amounts
}

// runs yields the first node and the length of each run of nodes that are of one kind, with one table.
func (v *nodeView) runs() iter.Seq2[int, int64] {
	return func(yield func(int, int64) bool) {
		for _, k := range v.kinds {
			for first, next := k.from, k.from+1; first < k.to; next++ {
				if next < k.to && v.tables[next] == v.tables[first] {
					continue
				}
				if !yield(first, int64(next-first)) {
					return
				}
				first = next
			}
		}
	}
}

func (v *nodeView) Free(span slottable.Span) api.Amounts {
	sum := total{others: api.Amounts{}}
	for node, count := range v.runs() {
		sum.add(&v.nodes[node], v.vacantPart(node, span), count)
	}
	return sum.amounts()
}

func (v *nodeView) NextChange(after int64) int64 {
	next := slottable.Never
	for node := range v.runs() {
		next = min(next, v.tables[node].NextChange(after))
	}
	return next
}

// Slots goes from change to change, and reads only the tables of the nodes that change.
func (v *nodeView) Slots(from int64) iter.Seq2[slottable.Span, api.Amounts] {
	type run struct {
		node  int
		count int64
		part  vacantPart
	}
	return func(yield func(slottable.Span, api.Amounts) bool) {
		sum := total{others: api.Amounts{}}
		var changes minHeap[run]
		for node, count := range v.runs() {
			changes.push(from, run{node: node, count: count})
		}
		for at := from; at < slottable.Never; {
			for len(changes) > 0 && changes[0].key == at {
				r := changes.pop()
				sum.add(&v.nodes[r.node], r.part, -r.count)
				r.part = v.vacantPart(r.node, Instant(at))
				sum.add(&v.nodes[r.node], r.part, r.count)
				changes.push(v.tables[r.node].NextChange(at), r)
			}
			next := slottable.Never
			if len(changes) > 0 {
				next = changes[0].key
			}
			if !yield(slottable.Span{Start: at, End: next}, sum.amounts()) {
				return
			}
			at = next
		}
	}
}
