package plan

import (
	"maps"
	"math"
	"math/bits"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// maxModelChanges bounds how far a site's bookings are read. Past that it counts as idle.
const maxModelChanges = 4096

// model is the problem in plain numbers, in which each site is a pool of resources. It knows
// nothing of nodes, policies or quotas, so its results are only proposals. A pass through the
// views makes a plan of one.
type model struct {
	*problem
	pools []pool   // by site
	modes [][]mode // by task, in the order of its options
}

// mode is an option, with what the task takes there.
type mode struct {
	option
	need amounts
}

// pool is a site in the model.
type pool struct {
	fields []field
	guards amounts
	booked []segment // what is free, from Now on
	idle   []segment // the same, if nothing were booked
}

// field is one resource's place in a word of amounts.
type field struct {
	name         string
	unit         int64 // it divides every task's need
	shift, width int
}

func (f field) of(a amounts) int64 { return int64(a >> f.shift & (1<<f.width - 1)) }

// percent is the unit in which the model counts cores, since a task may take part of one.
const percent = 100

// newModel reads the sites up to the given time. It returns nil if a site cannot say what a task takes.
func (p *problem) newModel(until int64) *model {
	m := &model{problem: p, pools: make([]pool, len(p.Sites)), modes: make([][]mode, len(p.tasks))}
	for site := range p.Sites {
		if !m.addSite(site, until) {
			return nil
		}
	}
	return m
}

func (m *model) addSite(site int, until int64) bool {
	var tasks []int
	var claims []adapters.Claim
	for i, options := range m.options {
		k := slices.IndexFunc(options, func(o option) bool { return o.site == site })
		if k < 0 {
			continue
		}
		m.modes[i] = append(m.modes[i], mode{option: options[k]})
		if m.kept(i) != nil {
			continue
		}
		claim, fits := m.pick(m.Sites[site].View, i, site, idle)
		if !fits {
			return false
		}
		tasks = append(tasks, i)
		claims = append(claims, claim)
	}
	if len(tasks) == 0 {
		return true
	}
	capacity := m.capacities()[site]
	pool := newPool(capacity, claims)
	all := pool.free(capacity)
	for k, i := range tasks {
		need := pool.need(claims[k])
		if (all-need)&pool.guards != pool.guards {
			return false
		}
		m.modes[i][len(m.modes[i])-1].need = need
	}
	pool.idle = []segment{{m.Now, all}, {start: slottable.Never}}
	pool.read(m.Sites[site].View, until, maxModelChanges/(1+int(capacity[api.Nodes])/16))
	m.pools[site] = pool
	return true
}

// newPool lays out a field for each resource that the claims need, as far as one word has room.
func newPool(capacity api.Amounts, claims []adapters.Claim) pool {
	var p pool
	shift := 0
	for _, name := range slices.Sorted(maps.Keys(capacity)) {
		var unit int64
		for _, claim := range claims {
			unit = gcd(unit, claimed(claim, name))
		}
		if unit == 0 {
			continue
		}
		width := bits.Len64(uint64(offered(capacity, name) / unit))
		if shift+width >= 64 {
			continue
		}
		p.fields = append(p.fields, field{name, unit, shift, width})
		p.guards |= 1 << (shift + width)
		shift += width + 1
	}
	return p
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func claimed(c adapters.Claim, resource string) int64 {
	switch resource {
	case api.Cores:
		return c.Percent()
	case api.Memory:
		return c.Memory
	}
	for _, r := range c.Resources {
		if r.Name == resource {
			return r.Amount
		}
	}
	return 0
}

func offered(free api.Amounts, resource string) int64 {
	if resource == api.Cores {
		return free[resource] * percent
	}
	return free[resource]
}

func (p *pool) need(c adapters.Claim) amounts {
	var need amounts
	for _, f := range p.fields {
		need |= amounts(claimed(c, f.name)/f.unit) << f.shift
	}
	return need
}

func (p *pool) free(free api.Amounts) amounts {
	packed := p.guards
	for _, f := range p.fields {
		packed |= amounts(min(offered(free, f.name)/f.unit, 1<<f.width-1)) << f.shift
	}
	return packed
}

// read copies what a view has free, up to a time or for so many changes.
func (p *pool) read(view adapters.View, until int64, changes int) {
	at := p.idle[0].start
	for span, free := range view.Slots(at) {
		if at >= until || changes == 0 {
			break
		}
		packed := p.free(free)
		if len(p.booked) == 0 || p.booked[len(p.booked)-1].free != packed {
			p.booked = append(p.booked, segment{at, packed})
		}
		at = min(span.End, until)
		changes--
	}
	if all := p.idle[0].free; len(p.booked) == 0 || p.booked[len(p.booked)-1].free != all {
		p.booked = append(p.booked, segment{at, all})
	}
	p.booked = append(p.booked, segment{start: slottable.Never})
}

// copies returns how many tasks with one need fit side by side in what is free.
func (p *pool) copies(need, free amounts) int {
	copies := int64(math.MaxInt32)
	for _, f := range p.fields {
		if f.of(need) > 0 {
			copies = min(copies, f.of(free)/f.of(need))
		}
	}
	return int(copies)
}
