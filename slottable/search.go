package slottable

// crossingsBeforeSummary is how often searches walk through an unchanged
// subtree before it is summarised. A summary costs about that many walks, so a
// subtree that keeps changing never pays for one.
const crossingsBeforeSummary = 8

// search is a walk through time in quest of a run: a stretch during which at
// least need units are free.
type search struct {
	from, length, need int64

	level int64 // free units at the point reached
	start int64 // of the run that is open there, or Never
}

func (p *profile) earliest(from, length, need int64) int64 {
	if need > p.capacity {
		return Never
	}
	s := search{from: from, length: length, need: need, level: p.capacity, start: from}
	if p.root != nil {
		// After the last step everything is free, so the final run is long enough.
		s.walk(p.root)
	}
	return s.start
}

// walk reports whether the open run became long enough within n.
func (s *search) walk(n *node) bool {
	if n.branches == nil {
		return s.walkLeaf(n.steps)
	}
	first := n.covering(s.from)
	for i := range first {
		s.level += n.branches[i].sum
	}
	if first > 0 && s.level < s.need {
		s.start = Never
	} else if first > 0 {
		s.start = s.from
	}
	for i := first; i < len(n.branches); i++ {
		if s.cross(&n.branches[i]) {
			return true
		}
	}
	return false
}

func (s *search) walkLeaf(steps []step) bool {
	level, start := s.level, s.start
	for _, st := range steps {
		if st.at-start >= s.length {
			s.start = start
			return true
		}
		level += st.delta
		start = min(start, max(st.at, s.from))
		if level < s.need {
			start = Never
		}
	}
	s.level, s.start = level, start
	return false
}

// cross is walk for a subtree, which it enters only if it has to.
func (s *search) cross(b *branch) bool {
	if b.at-s.start >= s.length {
		return true
	}
	if b.at < s.from {
		return s.walk(b.node)
	}
	floor := s.need - s.level
	if b.low >= floor {
		s.level += b.sum
		s.start = min(s.start, b.at)
		return false
	}
	r := b.node.runs.Load()
	if r == nil {
		found := s.walk(b.node)
		if !found && b.node.crossed.Add(1) == crossingsBeforeSummary {
			b.node.summary()
		}
		return found
	}
	if r.firstBelow(floor)-s.start >= s.length {
		return true
	}
	if r.longest(floor) >= s.length {
		return s.walk(b.node)
	}
	s.level += b.sum
	s.start = r.openSince(floor)
	return false
}
