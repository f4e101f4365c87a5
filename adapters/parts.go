package adapters

import (
	"iter"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

// partFor returns the part of a node that serves a demand, and whether there is one.
func (n *Node) partFor(d *Demand) (portion, bool) {
	part := portion{cores: max(1, d.Cores, d.CoresPerNode), gpus: CountGPUs(d.Resources)}
	memory := max(d.Memory, d.MemoryPerNode)
	indivisible := func(r agreement.Resource) bool { return r.Amount > n.Resources[r.Name] || !IsGPU(r.Name) }
	switch {
	case !n.Parts.Cores || slices.ContainsFunc(d.Resources, indivisible):
		return part, false
	case part.gpus > 0 && n.Parts.CoresWithGPUs == 0:
		return part, false
	case memory > 0 && !n.Parts.Memory:
		return part, false
	}
	if part.gpus > 0 {
		part.cores = max(part.cores, n.Parts.CoresWithGPUs)
	}
	part.cores = max(part.cores, ceilDiv(memory, max(1, n.Memory/n.Cores)))
	grain := max(1, n.Grain)
	part.cores = ceilDiv(part.cores, grain) * grain
	return part, part.cores < n.Cores
}

// parts yields the nodes of which a part would serve a demand, in order, each with that part.
func (v *nodeView) parts(d *Demand) iter.Seq2[int, portion] {
	return func(yield func(int, portion) bool) {
		if !v.divisible || !d.mayShare() {
			return
		}
		for _, k := range v.kinds {
			n := &v.nodes[k.from]
			part, ok := n.partFor(d)
			if !ok || n.Down || !n.serves(d) {
				continue
			}
			for i := k.from; i < k.to; i++ {
				if !yield(i, part) {
					return
				}
			}
		}
	}
}

// earliestPart returns the first start at which a part of some node is free for a demand.
func (v *nodeView) earliestPart(d *Demand, from, length int64) int64 {
	earliest := slottable.Never
	for i, part := range v.parts(d) {
		earliest = min(earliest, v.tables[i].Earliest(from, length, part.amounts()))
		if earliest == from {
			break
		}
	}
	return earliest
}

// pickPart returns a claim on a part of a node. It takes a node that the demand
// prefers or else, of the smallest kind, one that is in use already, so that others stay whole.
func (v *nodeView) pickPart(d *Demand, span slottable.Span) (Claim, bool) {
	const (
		none = iota
		untouched
		inUse
		preferred
	)
	var (
		bestRank = none
		best     *Node
		bestPart portion
	)
	for i, part := range v.parts(d) {
		n := &v.nodes[i]
		rank := inUse
		switch {
		case slices.Contains(d.Prefer, n.Name):
			rank = preferred
		case v.isFree(i, span):
			rank = untouched
		}
		larger := best != nil && bySize(best, n) < 0
		if len(d.Prefer) == 0 && (larger || bestRank == inUse) {
			break
		}
		if rank <= bestRank || larger && rank != preferred || !v.tables[i].Fits(span, part.amounts()) {
			continue
		}
		bestRank = rank
		best = n
		bestPart = part
	}
	if best == nil {
		return Claim{}, false
	}
	c := d.claim(span, []*Node{best}, bestPart.cores)
	c.Shared = true
	return c, true
}
