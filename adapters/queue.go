package adapters

import (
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
	for _, i := range nodes {
		v.diaries[i].occupy(j.portionOf(&v.nodes[i]), slottable.Span{Start: start, End: start + j.Seconds})
	}
}

func (v *nodeView) run(j Job, now int64) { v.place(j, now, v.known(j.Hosts)) }

// enqueue gives a queued job the first place that it fits, as a scheduler's backfill would.
func (v *nodeView) enqueue(j Job, now int64) {
	nodes := max(1, j.Nodes)
	d := Demand{Nodes: nodes, CoresPerNode: ceilDiv(j.Cores, nodes), Partition: j.Partition, Queued: true}
	if j.GPUs > 0 {
		d.Resources = []agreement.Resource{{Name: GPUs, Amount: j.GPUs}}
	}
	start, chosen := v.search(&d, now, func(node int, from int64) int64 {
		return v.diaries[node].opensFor(j.portionOf(&v.nodes[node]), from, j.Seconds)
	})
	v.place(j, start, chosen)
}
