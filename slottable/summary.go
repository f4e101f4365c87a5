package slottable

import "sync/atomic"

// missGrowth is how many times more misses a node keeps than its child does. Reading
// them then costs less than the walk that they may save.
const missGrowth = 4

// summary lets a search pass a subtree without looking inside.
type summary struct {
	runs []runs // by resource
	last int64  // the time of the last step

	// The runs of single resources say little when each resource is free only while another is
	// not. A search that walks the subtree in vain may therefore record a miss, which is a row
	// with its length and its floors. No request that is at least as long and as large fits in the
	// subtree.
	misses    atomic.Pointer[[]int64]
	maxMisses int
}

// summarise returns n's summary, working it out if need be.
func (n *node) summarise() *summary {
	if s := n.summary.Load(); s != nil {
		return s
	}
	s := &summary{runs: make([]runs, n.resources())}
	for i := range n.size() {
		if n.leaf() {
			s.last = n.at(i)
			for r, level := range n.row(i)[1:] {
				s.runs[r].extend(level, s.last)
			}
			continue
		}
		child := n.children[i].summarise()
		s.last = child.last
		s.maxMisses = missGrowth * max(missGrowth, child.maxMisses)
		for r := range s.runs {
			s.runs[r].append(&child.runs[r], n.before(i, r))
		}
	}
	n.summary.Store(s)
	return s
}

// firstBelow returns when a level first drops under its floor.
func (s *summary) firstBelow(f floors) int64 {
	first := Never
	for r, floor := range f {
		first = min(first, s.runs[r].firstBelow(floor))
	}
	return first
}

// openSince returns the start of the run that is open at the end, or Never.
func (s *summary) openSince(f floors) int64 {
	since := -Never
	for r, floor := range f {
		since = max(since, s.runs[r].openSince(floor))
	}
	return since
}

// lacksRun reports whether it is known that no run of the length ends before the
// one that is open since the given time.
func (s *summary) lacksRun(f floors, length, since int64) bool {
	for r, floor := range f {
		if s.runs[r].longest(floor) < length && (len(f) == 1 || min(since, s.last)-s.runs[r].openSince(floor) < length) {
			return true
		}
	}
	for misses := s.knownMisses(); len(misses) > 0; misses = misses[1+len(f):] {
		if misses[0] <= length && floors(misses[1:1+len(f)]).metBy(f) {
			return true
		}
	}
	return false
}

func (s *summary) knownMisses() []int64 {
	if misses := s.misses.Load(); misses != nil {
		return *misses
	}
	return nil
}

// remember adds a miss. It replaces the misses that the new one implies or, if there are none,
// the oldest. If two readers do so at once, one miss is lost, which costs only time.
func (s *summary) remember(f floors, length int64) {
	if s.maxMisses == 0 {
		return
	}
	known := s.knownMisses()
	width := 1 + len(f)
	misses := make([]int64, 0, len(known)+width)
	for ; len(known) > 0; known = known[width:] {
		if known[0] < length || !f.metBy(known[1:]) {
			misses = append(misses, known[:width]...)
		}
	}
	misses = append(append(misses, length), f...)
	s.misses.Store(new(misses[max(0, len(misses)-s.maxMisses*width):]))
}
