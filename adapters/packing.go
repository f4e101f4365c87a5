package adapters

import (
	"iter"
	"slices"
	"sort"

	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// Packing is the View of one agreement's envelopes at a site: whole-node
// reservations that each hold many tasks. A task lies within one envelope, where
// it may share a node. Claims that lie in none are passed on to the site's view.
type Packing struct {
	site  View
	nodes []Node
	tail  int64 // no task starts closer than this to the end of its envelope
	rooms []*room
}

// room is the inside of an envelope.
type room struct {
	Claim
	nodes      []Node
	partitions []string // those that have all of the nodes
	inside     *nodeView
	position   []int // of each of the nodes in inside
}

// NewPacking returns a packing with no envelopes. It takes over the view.
func NewPacking(site View, nodes []Node, tail int64) *Packing {
	return &Packing{site: site, nodes: nodes, tail: tail}
}

// Add adds an empty envelope, which the site's view must count already.
func (p *Packing) Add(envelope Claim) {
	r := p.newRoom(envelope)
	r.inside = newNodeView(r.nodes, nil, true)
	r.inside.buildIndex()
	r.position = r.inside.known(Names(r.nodes))
	p.rooms = append(p.rooms, r)
}

// newRoom returns an envelope with its nodes and their partitions.
func (p *Packing) newRoom(envelope Claim) *room {
	r := &room{Claim: envelope, nodes: make([]Node, 0, len(envelope.Hosts))}
	hosts := make(map[string]bool, len(envelope.Hosts))
	for _, host := range envelope.Hosts {
		hosts[host] = true
	}
	for _, n := range p.nodes {
		if !hosts[n.Name] {
			continue
		}
		if envelope.Shared {
			n = n.reducedTo(envelope)
		}
		if len(r.nodes) == 0 {
			r.partitions = slices.Clone(n.Partitions)
		}
		r.partitions = slices.DeleteFunc(r.partitions, func(name string) bool { return !n.in(name) })
		r.nodes = append(r.nodes, n)
	}
	return r
}

// reducedTo returns a node that has only what a shared claim holds of n.
func (n Node) reducedTo(c Claim) Node {
	n.Memory = n.Memory / n.Cores * c.Cores
	n.Cores = max(1, c.Cores)
	n.Resources = api.Amounts{}
	for _, r := range c.Resources {
		n.Resources[r.Name] = r.Amount
	}
	return n
}

// allows reports whether one of a room's partitions would run a demand. Where a
// site has only one, Admit has said so already.
func (p *Packing) allows(r *room, d *Demand, length int64) bool {
	admits := func(partition string) bool { return p.site.Admit(d.in(partition), length) == nil }
	return len(r.partitions) == 0 || slices.ContainsFunc(r.partitions, admits)
}

// Carve adds up to count envelopes from the site's free time, each of the given
// length or the longest allowed, and returns them. Each of the demands fits in
// one, as far as count allows.
func (p *Packing) Carve(demands []*Demand, from, length int64, count int) []Claim {
	length = int64(sort.Search(int(length), func(n int) bool { return p.site.Admit(&Demand{Nodes: 1}, int64(n)+1) != nil }))
	var carved []Claim
	var width int64
	for length > 0 && len(carved) < count {
		// Nodes come free a few at a time. Asking for ever more reaches them all.
		need := &Demand{Nodes: max(1, width/2)}
		for need.Nodes > 1 && p.site.Admit(need, length) != nil {
			need.Nodes /= 2
		}
		for len(demands) > 0 && slices.ContainsFunc(p.rooms[len(p.rooms)-len(carved):], func(r *room) bool { return r.inside.Admit(demands[0], length) == nil }) {
			demands = demands[1:]
		}
		if len(demands) > 0 && len(carved) > 0 {
			need, demands = demands[0], demands[1:]
		}
		if envelope, fits := p.widest(need, from, length); fits {
			p.Add(envelope)
			carved, width = append(carved, envelope), width+int64(len(envelope.Hosts))
		} else if len(demands) == 0 || len(carved) == 0 {
			break
		}
	}
	return carved
}

// widest takes from the site the first place for a demand, and all else that is free then.
func (p *Packing) widest(d *Demand, from, length int64) (Claim, bool) {
	// An envelope has whole nodes, and the limits on one job do not bind it.
	d = new(*d)
	d.Exclusive = true
	d.Job = false
	if p.site.Admit(d, length) != nil {
		return Claim{}, false
	}
	start := p.site.Earliest(d, from, length)
	if start == slottable.Never {
		return Claim{}, false
	}
	span := slottable.Span{Start: start, End: start + length}
	first, _ := p.site.Pick(d, span)
	p.site.Occupy(first)
	partition := p.partitionOf(first, d, length)
	var rest Claim
	sort.Search(len(p.nodes), func(n int) bool {
		more, fits := p.site.Pick(&Demand{Nodes: int64(n) + 1, Partition: partition}, span)
		if fits {
			rest = more
		}
		return !fits
	})
	if rest.Hosts != nil {
		p.site.Occupy(rest)
	}
	return Claim{Span: span, Hosts: slices.Concat(first.Hosts, rest.Hosts), Cores: first.Cores + rest.Cores}, true
}

// partitionOf returns a partition on offer that has all of a claim's nodes, or "" if the site names none.
func (p *Packing) partitionOf(c Claim, d *Demand, length int64) string {
	for _, name := range p.newRoom(c).partitions {
		if p.site.Admit(d.in(name), length) == nil {
			return name
		}
	}
	return ""
}

// share returns how many of a node's cores stand for a demand, with its memory in
// proportion, or zero if it cannot be served by a part of that node.
func (n *Node) share(d *Demand) int64 {
	cores := max(1, d.Cores, d.CoresPerNode)
	if n.Memory > 0 {
		cores = max(cores, ceilDiv(max(d.Memory, d.MemoryPerNode), max(1, n.Memory/n.Cores)))
	}
	if n.Grain > 0 {
		cores = ceilDiv(cores, n.Grain) * n.Grain
	}
	if n.Grain == 0 || n.Down || !d.mayShare() || len(d.Resources) > 0 || cores >= n.Cores {
		return 0
	}
	return cores
}

// Admit implements View.
func (p *Packing) Admit(d *Demand, length int64) error { return p.site.Admit(d, length) }

// Earliest implements View. It is slottable.Never if no envelope has room.
func (p *Packing) Earliest(d *Demand, from, length int64) int64 {
	best := slottable.Never
	for _, r := range p.rooms {
		from := max(from, r.Start)
		if from >= best || from+length > r.End || !p.allows(r, d, length) {
			continue
		}
		start := r.inside.Earliest(d, from, length)
		for i := 0; d.mayShare() && i < len(r.nodes) && start > from; i++ {
			if share := r.nodes[i].share(d); share > 0 {
				start = min(start, r.tableOf(i).Earliest(from, length, slottable.Amounts{share}))
			}
		}
		if start <= r.End-max(length, p.tail) {
			best = min(best, start)
		}
	}
	return best
}

// Pick implements View.
func (p *Packing) Pick(d *Demand, span slottable.Span) (Claim, bool) {
	var found Claim
	for _, r := range p.rooms {
		if span.Start < r.Start || max(span.End, span.Start+p.tail) > r.End || !p.allows(r, d, span.Length()) {
			continue
		}
		if c, fits := r.pick(d, span); fits && (len(d.Prefer) == 0 || slices.Contains(d.Prefer, c.Hosts[0])) {
			return c, true
		} else if fits && found.Hosts == nil {
			found = c
		}
	}
	return found, found.Hosts != nil
}

func (r *room) pick(d *Demand, span slottable.Span) (Claim, bool) {
	var found Claim
	for i := 0; d.mayShare() && i < len(r.nodes); i++ {
		n := &r.nodes[i]
		share := n.share(d)
		if share == 0 || found.Hosts != nil && !slices.Contains(d.Prefer, n.Name) || !r.tableOf(i).Fits(span, slottable.Amounts{share}) {
			continue
		}
		found = d.claim(span, []*Node{n}, share)
		found.Memory = n.Memory / n.Cores * share
		if len(d.Prefer) == 0 {
			break
		}
	}
	if found.Hosts == nil {
		found, _ = r.inside.Pick(d, span)
	}
	found.Shared = r.Shared
	return found, found.Hosts != nil
}

// find returns the index of the envelope that a claim lies in, or -1.
func (p *Packing) find(c Claim) int {
	return slices.IndexFunc(p.rooms, func(r *room) bool {
		return r.Start <= c.Start && c.End <= r.End && len(c.Hosts) > 0 && !slices.ContainsFunc(c.Hosts, func(host string) bool {
			_, has := r.inside.index[host]
			return !has
		})
	})
}

// tableOf returns the table of one of the room's nodes.
func (r *room) tableOf(node int) *slottable.Table { return r.inside.tables[r.position[node]] }

// coresOf returns a task's claim as a room counts it: as just its cores, on each of its nodes.
func coresOf(c Claim) Claim {
	return Claim{Span: c.Span, Hosts: c.Hosts, Cores: c.Cores, Shared: c.Cores > 0}
}

// Fits implements View.
func (p *Packing) Fits(c Claim) bool {
	i := p.find(c)
	return i >= 0 && p.rooms[i].inside.Fits(coresOf(c))
}

// Occupy implements View.
func (p *Packing) Occupy(c Claim) { p.change(c, View.Occupy) }

// Release implements View.
func (p *Packing) Release(c Claim) { p.change(c, View.Release) }

func (p *Packing) change(c Claim, edit func(View, Claim)) {
	if i := p.find(c); i >= 0 {
		edit(p.rooms[i].inside, coresOf(c))
	} else {
		edit(p.site, c)
	}
}

// Free implements View. It is what the site has free outside the envelopes.
func (p *Packing) Free(span slottable.Span) api.Amounts { return p.site.Free(span) }

// NextChange implements View.
func (p *Packing) NextChange(after int64) int64 {
	next := slottable.Never
	for _, r := range p.rooms {
		if r.Start > after {
			next = min(next, r.Start)
		}
		next = min(next, r.inside.NextChange(after))
	}
	return next
}

// Slots implements View.
func (p *Packing) Slots(from int64) iter.Seq2[slottable.Span, api.Amounts] { return slotsOf(p, from) }

// Fork implements View.
func (p *Packing) Fork() View {
	fork := &Packing{site: p.site.Fork(), nodes: p.nodes, tail: p.tail}
	for _, r := range p.rooms {
		forked := *r
		forked.inside = r.inside.fork()
		fork.rooms = append(fork.rooms, &forked)
	}
	return fork
}
