package slottable

import "slices"

const (
	// leapsBeforeMisses is how often resources may disagree on a start before the
	// search reads the misses, which costs about as much.
	leapsBeforeMisses = 8
	maxMisses         = 512
)

// miss is what a long search proved: that a request can start nowhere in a span.
// Nor, then, can one that is at least as large and as long. Summaries of single
// resources cannot show that, when each is free only while another is not.
//
// Reserving keeps a miss true, so it serves until something in its way is released.
type miss struct {
	Span
	length int64
	need   Amounts
}

// rulesOut reports whether the miss holds for a request.
func (m *miss) rulesOut(length int64, need Amounts) bool {
	if length < m.length {
		return false
	}
	for i, units := range m.need {
		if units > 0 && (i >= len(need) || need[i] < units) {
			return false
		}
	}
	return true
}

// knownMisses returns the misses, oldest first. They are never changed in place.
func (t *Table) knownMisses() []miss {
	if misses := t.misses.Load(); misses != nil {
		return *misses
	}
	return nil
}

// skipMisses moves a start past the times at which a request is known not to fit.
func (t *Table) skipMisses(from, length int64, need Amounts) int64 {
	misses := t.knownMisses()
	for i := range misses {
		if m := &misses[i]; m.Start <= from && from < m.End && m.rulesOut(length, need) {
			from = m.End
		}
	}
	return from
}

// remember adds a miss, in place of those that it implies or else of the oldest.
// If two readers do so at once, one miss is lost, which costs only time.
func (t *Table) remember(fresh miss) {
	known := t.knownMisses()
	misses := make([]miss, 0, len(known)+1)
	for _, m := range known {
		if m.Start < fresh.Start || m.End > fresh.End || !fresh.rulesOut(m.length, m.need) {
			misses = append(misses, m)
		}
	}
	misses = append(misses, fresh)
	t.misses.Store(new(misses[max(0, len(misses)-maxMisses):]))
}

// reopen cuts each miss short of the starts that a release may have made possible.
func (t *Table) reopen(released Span) {
	affected := func(m miss) bool { return m.Start < released.End && released.Start-m.length+1 < m.End }
	if !slices.ContainsFunc(t.knownMisses(), affected) {
		return
	}
	var misses []miss
	for _, m := range t.knownMisses() {
		if affected(m) {
			m.End = released.Start - m.length + 1
		}
		if m.Start < m.End {
			misses = append(misses, m)
		}
	}
	t.misses.Store(&misses)
}
