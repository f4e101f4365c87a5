package adapters

import (
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

// portionOf returns what a job has of one of its nodes. Unlike reservations, jobs
// may share any node.
func (j Job) portionOf(n *Node) portion {
	if j.Exclusive {
		return portion{cores: n.Cores}
	}
	nodes := max(1, j.Nodes)
	return portion{cores: max(1, ceilDiv(j.Cores, nodes)), gpus: min(ceilDiv(j.GPUs, nodes), n.Resources[GPUs])}
}

func (v *nodeView) place(j Job, start int64, nodes []int) {
	span := slottable.Span{Start: start, End: start + j.Seconds}
	v.change(nodes, span, func(table *slottable.Table, n *Node) { table.Occupy(span, j.portionOf(n).amounts()) })
}

func (v *nodeView) run(j Job, now int64) { v.place(j, now, v.known(j.Hosts)) }

// enqueue gives a queued job the first place that it fits, as a scheduler's backfill would.
func (v *nodeView) enqueue(j Job, now int64) {
	nodes := max(1, j.Nodes)
	d := Demand{Nodes: nodes, CoresPerNode: ceilDiv(j.Cores, nodes), Partition: j.Partition, Queued: true}
	if j.GPUs > 0 {
		d.Resources = []agreement.Resource{{Name: GPUs, Amount: j.GPUs}}
	}
	length := max(1, j.Seconds)
	mayShare := func(k kind) bool {
		n := &v.nodes[k.from]
		return n.suits(&d) && j.portionOf(n).cores < n.Cores
	}
	if slices.ContainsFunc(v.kinds, mayShare) {
		start, chosen := v.askEach(&d, now, length, j.portionOf)
		v.place(j, start, chosen)
	} else if start := v.earliestWhole(&d, now, length); start != slottable.Never {
		v.place(j, start, v.wholeNodesFor(&d, slottable.Span{Start: start, End: start + length}))
	}
}
