package plan

import (
	"slices"

	"parley.example/parley/slottable"
)

// modelDrafter makes passes in the model, several times as fast as through the views. It
// is the serial schedule generation scheme (Kolisch, 1996). Each group must be a single task.
type modelDrafter struct {
	*model
	search   *search
	profiles []profile // by site
}

// The cost of a pass in the model, in segments that are looked at.
const (
	segmentsPerStep = 7
	segmentsPerMode = 16
	segmentsPerEdge = 3
	segmentsPerTask = 16
)

func newModelDrafter(s *search, m *model) *modelDrafter {
	d := &modelDrafter{model: m, search: s, profiles: make([]profile, len(m.pools))}
	for site := range d.profiles {
		d.profiles[site].guards = m.pools[site].guards
	}
	return d
}

func (m *modelDrafter) holds(d *draft) bool { return m.search.confirm(d) }

func (m *modelDrafter) draft(how strategy) *draft {
	for site := range m.profiles {
		m.profiles[site].reset(m.pools[site].booked)
	}
	d := m.newDraft()
	for _, g := range how.order {
		i := m.groups[g][0]
		if kept := m.kept(i); kept != nil {
			d.sites[i] = kept.Site
			d.spans[i] = kept.Span
		} else if !m.place(d, i, &how) {
			return nil
		}
		span := d.spans[i]
		d.end = max(d.end, span.End)
		d.starts += span.Start - m.Now
		if span.End > m.Now {
			d.overrun = max(d.overrun, m.tasks[i].Lateness(span))
		}
	}
	m.charge()
	return d
}

// place chooses as pass.placeTask does.
func (m *modelDrafter) place(d *draft, task int, how *strategy) bool {
	t := &m.tasks[task]
	pinned := how.site(task)
	var best *mode
	var bestTolled slottable.Span
	var bestIndex int
	for k := range m.modes[task] {
		o := &m.modes[task][k]
		if pinned != anySite && pinned != o.site {
			continue
		}
		profile := &m.profiles[o.site]
		profile.work += segmentsPerEdge * (1 + len(t.After))
		ready := max(m.Now, t.NotBefore)
		for _, e := range t.After {
			ready = max(ready, d.spans[e.From].End+m.lag(e, d.sites[e.From], o.site))
		}
		tolled := o.length + how.toll(o.option)
		if ready > horizon || best != nil && !how.sooner(t, slottable.Span{Start: ready, End: ready + tolled}, bestTolled) {
			continue
		}
		profile.work += segmentsPerMode
		start, index := profile.earliest(ready, o.length, o.need)
		if span := (slottable.Span{Start: start, End: start + tolled}); best == nil || how.sooner(t, span, bestTolled) {
			best = o
			bestTolled = span
			bestIndex = index
		}
	}
	if best == nil {
		return false
	}
	d.sites[task] = best.site
	d.spans[task] = slottable.Span{Start: bestTolled.Start, End: bestTolled.Start + best.length}
	m.profiles[best.site].occupy(d.spans[task], bestIndex, best.need)
	return true
}

func (m *modelDrafter) justify(d *draft) []int {
	for site := range m.profiles {
		m.profiles[site].reset(m.pools[site].idle)
	}
	ready := slices.Repeat([]int64{m.Now}, len(m.tasks))
	keys := make([]int64, len(m.groups))
	for _, g := range slices.Backward(m.byEnd(d)) {
		i := m.groups[g][0]
		o := m.modeAt(i, d.sites[i])
		profile := &m.profiles[o.site]
		start := ready[i]
		if m.kept(i) == nil {
			var index int
			start, index = profile.earliest(start, o.length, o.need)
			profile.occupy(slottable.Span{Start: start, End: start + o.length}, index, o.need)
		}
		keys[g] = -(start + o.length)
		for _, e := range m.tasks[i].After {
			ready[e.From] = max(ready[e.From], start+o.length+m.lag(e, d.sites[e.From], o.site))
		}
		profile.work += segmentsPerMode + segmentsPerEdge*len(m.tasks[i].After)
	}
	m.charge()
	return m.sequence(keys)
}

// modeAt returns a task's mode at one of its sites.
func (m *model) modeAt(task, site int) *mode {
	k := 0
	for m.modes[task][k].site != site {
		k++
	}
	return &m.modes[task][k]
}

// charge enters the work of a pass in the meter.
func (m *modelDrafter) charge() {
	work := segmentsPerTask * len(m.tasks)
	for site := range m.profiles {
		work += m.profiles[site].work
		m.profiles[site].work = 0
	}
	m.meter.steps += work / segmentsPerStep
}
