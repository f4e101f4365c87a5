package adapters

import (
	"iter"
	"maps"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// poolView is the view of a Pool: one slot table.
type poolView struct {
	pool  *Pool
	names []string // of the table's resources; cores, in hundredths, and memory come first
	table *slottable.Table
}

// amountsBuffer keeps the amounts of most sites off the heap.
type amountsBuffer [8]int64

func newPoolView(p *Pool) *poolView {
	v := &poolView{pool: p, names: []string{api.Cores, api.Memory}}
	capacity := []int64{100 * p.Nodes * p.CoresPerNode, p.Nodes * p.MemoryPerNode}
	for _, name := range slices.Sorted(maps.Keys(p.Resources)) {
		v.names, capacity = append(v.names, name), append(capacity, p.Resources[name])
	}
	v.table = slottable.New(capacity...)
	return v
}

// size turns a demand into cores and memory. The pool must have nodes, unless
// the demand needs none.
func (v *poolView) size(d *Demand) Claim {
	c := Claim{Cores: d.Cores, Spare: d.Spare, Resources: d.Resources}
	if d.Nodes == 0 && d.Cores == 0 {
		return c
	}
	nodes, each := d.Nodes, v.pool.CoresPerNode
	if nodes == 0 {
		nodes = ceilDiv(d.Cores, each)
	}
	if d.CoresPerNode > 0 && !d.Exclusive {
		each = d.CoresPerNode
	}
	if d.Nodes > 0 || d.Exclusive {
		c.Cores = max(c.Cores, nodes*each)
	}
	if v.pool.MemoryPerNode > 0 {
		c.Memory = max(d.Memory, nodes*d.MemoryPerNode)
	}
	return c
}

// amounts leaves out resources that the pool no longer has.
func (v *poolView) amounts(c Claim, buffer *amountsBuffer) slottable.Amounts {
	amounts := buffer[:2]
	amounts[0], amounts[1] = c.Percent(), c.Memory
	for _, r := range c.Resources {
		if i := slices.Index(v.names, r.Name); i >= 0 {
			for len(amounts) <= i {
				amounts = append(amounts, 0)
			}
			amounts[i] = r.Amount
		}
	}
	return amounts
}

func (v *poolView) Admit(d *Demand, _ int64) error {
	p := v.pool
	type limit struct {
		unit       string
		need, have int64
	}
	limits := append(make([]limit, 0, len(amountsBuffer{})),
		limit{"nodes", d.Nodes, p.Nodes},
		limit{"cores", d.Cores, p.Nodes * p.CoresPerNode},
		limit{"cores on a node", d.perNode(d.CoresPerNode, d.Cores), p.CoresPerNode})
	if p.MemoryPerNode > 0 {
		limits = append(limits,
			limit{"bytes of memory on a node", d.perNode(d.MemoryPerNode, d.Memory), p.MemoryPerNode},
			limit{"bytes of memory", d.Memory, p.Nodes * p.MemoryPerNode})
	}
	for _, r := range d.Resources {
		limits = append(limits, limit{r.Name, r.Amount, p.Resources[r.Name]})
	}
	for _, l := range limits {
		if l.need > l.have {
			return agreement.NeverFits.Fault("has %d %s, not %d", l.have, l.unit, l.need)
		}
	}
	return nil
}

// perNode returns what each node must offer, given a need for each and one for all.
func (d *Demand) perNode(each, total int64) int64 {
	if d.Nodes == 0 {
		return each
	}
	return max(each, ceilDiv(total, d.Nodes))
}

func (v *poolView) Earliest(d *Demand, from, length int64) int64 {
	return v.table.Earliest(from, length, v.amounts(v.size(d), new(amountsBuffer)))
}

func (v *poolView) Pick(d *Demand, span slottable.Span) (Claim, bool) {
	c := v.size(d)
	c.Span = span
	return c, v.Fits(c)
}

func (v *poolView) Fits(c Claim) bool { return v.table.Fits(c.Span, v.amounts(c, new(amountsBuffer))) }
func (v *poolView) Occupy(c Claim)    { v.table.Occupy(c.Span, v.amounts(c, new(amountsBuffer))) }
func (v *poolView) Release(c Claim)   { v.table.Release(c.Span, v.amounts(c, new(amountsBuffer))) }

func (v *poolView) Free(span slottable.Span) api.Amounts {
	free, capacity := api.Amounts{}, v.table.Free(Instant(Idle))
	for i, amount := range v.table.Free(span) {
		if i == 0 {
			amount /= 100
		}
		if capacity[i] > 0 {
			free[v.names[i]] = max(0, amount)
		}
	}
	return free
}

func (v *poolView) NextChange(after int64) int64 { return v.table.NextChange(after) }

func (v *poolView) Fork() View { return &poolView{v.pool, v.names, v.table.Clone()} }

func (v *poolView) run(j Job, now int64) {
	v.table.Occupy(slottable.Span{Start: now, End: now + j.Seconds}, slottable.Amounts{100 * j.Cores})
}

func (v *poolView) enqueue(j Job, now int64) {
	if start := v.table.Earliest(now, j.Seconds, slottable.Amounts{100 * j.Cores}); start != slottable.Never {
		v.run(j, start)
	}
}

func (v *poolView) occupyEach(c Claim, spans []slottable.Span) {
	for _, span := range spans {
		c.Span = span
		v.Occupy(c)
	}
}

func (v *poolView) Slots(from int64) iter.Seq2[slottable.Span, api.Amounts] { return slotsOf(v, from) }

func (v *poolView) buildIndex() {} // one table needs none
