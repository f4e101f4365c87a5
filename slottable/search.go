package slottable

// crossingsBeforeSummary is how often searches walk through an unchanged
// subtree before it is summarised. A summary costs about that many walks, so a
// subtree that keeps changing never pays for one.
const crossingsBeforeSummary = 8

// crossingsPerMiss is how many fruitless walks through a subtree it takes to record one miss.
// A request that recurs is thus soon recorded, and one that does not costs little.
const crossingsPerMiss = 4

// search walks through time to find a run, which is a stretch during which no resource's level
// is below its floor.
type search struct {
	from, length int64
	joint        bool  // more than one resource is needed
	start        int64 // of the run that is open at the point reached, or Never
}

// floors has the least level that will do for each resource, relative to the
// levels before the node at hand. It is about -Never for one that is not needed.
type floors []int64

func (f floors) metBy(levels []int64) bool {
	for r, floor := range f {
		if levels[r] < floor {
			return false
		}
	}
	return true
}

// walk reports whether the open run became long enough within n.
func (s *search) walk(n *node, f floors) bool {
	if n.leaf() {
		return s.walkLeaf(n.rows, f)
	}
	first := n.covering(s.from)
	if first > 0 {
		s.start = Never
		if f.metBy(n.row(first - 1)[1:]) {
			s.start = s.from
		}
	}
	for i := first; i < len(n.children); i++ {
		row := n.row(i)
		if row[0]-s.start >= s.length {
			return true
		}
		if f.metBy(row[1+len(f):]) {
			s.start = min(s.start, max(row[0], s.from))
			continue
		}
		for r := range f {
			f[r] -= n.before(i, r)
		}
		if s.cross(n.children[i], row[0], f) {
			return true
		}
		for r := range f {
			f[r] += n.before(i, r)
		}
	}
	return false
}

func (s *search) walkLeaf(rows []int64, f floors) bool {
	start := s.start
	from := s.from
	length := s.length
	for k := 0; k < len(rows); k += 1 + len(f) {
		if rows[k]-start >= length {
			s.start = start
			return true
		}
		start = min(start, max(rows[k], from))
		if !f.metBy(rows[k+1:]) {
			start = Never
		}
	}
	s.start = start
	return false
}

// cross is walk for a subtree in which some level is too low. It enters only if
// it has to.
func (s *search) cross(n *node, first int64, f floors) bool {
	if first < s.from || s.joint && n.leaf() { // a leaf is read sooner than several resources' runs
		return s.walk(n, f)
	}
	known := n.summary.Load()
	if known == nil {
		found := s.walk(n, f)
		if !found && n.crossed.Add(1) == crossingsBeforeSummary {
			n.summarise()
		}
		return found
	}
	if s.start != Never && known.firstBelow(f)-s.start >= s.length {
		return true
	}
	if since := known.openSince(f); known.lacksRun(f, s.length, since) {
		s.start = since
		return false
	}
	found := s.walk(n, f)
	if !found && n.crossed.Add(1)%crossingsPerMiss == 0 {
		known.remember(f, s.length)
	}
	return found
}
