package slottable

import "slices"

// runs summarises one resource in a subtree, for every level at once. Levels are
// relative to the level before the subtree, and so stay true when a booking spans
// all of it.
type runs struct {
	falls  []mark // when each new lowest level is reached; levels descend
	open   []mark // since when each level has been kept, at the end; levels ascend
	closed []mark // the longest finished run at each level; levels ascend, lengths descend
}

// mark ties a time, or a length of time, to a level.
type mark struct{ level, time int64 }

// append adds the runs of the next child, whose first step starts from level. Only the child's
// falls and open runs are needed, since a run that crosses the child's borders sees nothing
// else.
func (r *runs) append(child *runs, level int64) {
	for _, m := range child.falls {
		r.extend(level+m.level, m.time)
	}
	for _, m := range child.open[1:] {
		r.extend(level+m.level, m.time)
	}
	for _, m := range child.closed {
		r.close(level+m.level, m.time)
	}
}

// extend notes that level holds from the given time on.
func (r *runs) extend(level, at int64) {
	if len(r.falls) == 0 || level < r.falls[len(r.falls)-1].level {
		r.falls = append(r.falls, mark{level, at})
	}
	since := at
	for len(r.open) > 0 && r.open[len(r.open)-1].level >= level {
		top := r.open[len(r.open)-1]
		r.open = r.open[:len(r.open)-1]
		if top.level > level {
			r.close(top.level, at-top.time)
		}
		since = top.time
	}
	r.open = append(r.open, mark{level, since})
}

// close notes a finished run, unless another is both as high and as long.
func (r *runs) close(level, length int64) {
	end := reaching(r.closed, level)
	if end < len(r.closed) && r.closed[end].time >= length {
		return
	}
	begin := end
	for begin > 0 && r.closed[begin-1].time <= length {
		begin--
	}
	if end < len(r.closed) && r.closed[end].level == level {
		end++
	}
	r.closed = slices.Replace(r.closed, begin, end, mark{level, length})
}

// firstBelow returns when the level first drops under floor, or Never.
func (r *runs) firstBelow(floor int64) int64 {
	for _, m := range r.falls {
		if m.level < floor {
			return m.time
		}
	}
	return Never
}

func (r *runs) longest(floor int64) int64 {
	if i := reaching(r.closed, floor); i < len(r.closed) {
		return r.closed[i].time
	}
	return 0
}

func (r *runs) openSince(floor int64) int64 {
	if i := reaching(r.open, floor); i < len(r.open) {
		return r.open[i].time
	}
	return Never
}

// reaching returns the index of the first of the ascending marks at or above level.
func reaching(marks []mark, level int64) int {
	low, high := 0, len(marks)
	for low < high {
		if mid := (low + high) / 2; marks[mid].level < level {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}
