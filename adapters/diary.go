package adapters

import (
	"sort"

	"parley.example/parley/slottable"
)

// diary is one node's bookings, with an outline that answers most questions about
// the whole node. A search of a thousand nodes then reads few of their tables.
type diary struct {
	first, last int64 // the whole node is free before first, and from last on
	hole        int64 // between those it is never free for longer
	solid       int64 // and not at all from here on

	cores int64
	// The table counts cores and GPUs. It is never changed, only replaced, since forks
	// share it, as do nodes with the same bookings.
	table *slottable.Table
}

// portion is some of a node's cores and GPUs. Whoever has a GPU has a core too, so
// to take all of the cores is to take the whole node.
type portion struct{ cores, gpus int64 }

func (p portion) amounts() slottable.Amounts { return slottable.Amounts{p.cores, p.gpus} }

func newDiary(capacity portion) diary {
	return blankDiary(capacity.cores, slottable.New(capacity.cores, capacity.gpus))
}

func blankDiary(cores int64, table *slottable.Table) diary {
	return diary{first: slottable.Never, last: -slottable.Never, cores: cores, table: table}
}

// opens returns the first start, not before from, at which the whole node is free for length.
func (d *diary) opens(from, length int64) int64 {
	switch {
	case from+length <= d.first:
		return from
	case length > d.hole || from+length > d.solid:
		return max(from, d.last)
	}
	return d.table.Earliest(from, length, slottable.Amounts{d.cores})
}

// opensFor is opens for a portion that the node has.
func (d *diary) opensFor(need portion, from, length int64) int64 {
	switch {
	case need.cores >= d.cores:
		return d.opens(from, length)
	case from+length <= d.first || from >= d.last:
		return from
	}
	return d.table.Earliest(from, length, need.amounts())
}

// free reports whether the whole node is free throughout a span.
func (d *diary) free(span slottable.Span) bool {
	if span.End <= d.first || span.Start >= d.last {
		return true
	}
	return span.Length() <= d.hole && span.End <= d.solid && d.table.Fits(span, slottable.Amounts{d.cores})
}

// occupy takes a portion during each of the spans.
func (d *diary) occupy(taken portion, spans ...slottable.Span) {
	if taken.cores == 0 {
		return
	}
	d.table = d.table.Clone()
	filled := false
	for _, span := range spans {
		if span.Length() <= 0 {
			continue
		}
		d.table.Occupy(span, taken.amounts())
		switch {
		case d.first == slottable.Never:
			d.first = span.Start
			d.solid = span.Start
		case span.Start > d.last:
			d.hole = max(d.hole, span.Start-d.last)
			d.solid = span.Start
		case span.Start < d.last:
			d.hole = max(d.hole, d.first-span.End)
			d.first = min(d.first, span.Start)
			filled = true
		}
		d.last = max(d.last, span.End)
	}
	if filled {
		d.narrow()
	}
}

func (d *diary) release(taken portion, span slottable.Span) {
	if taken.cores == 0 {
		return
	}
	d.table = d.table.Clone()
	d.table.Release(span, taken.amounts())
	d.first = d.table.NextChange(-slottable.Never)
	if d.first == slottable.Never {
		*d = blankDiary(d.cores, d.table)
		return
	}
	d.last = d.table.Earliest(d.first, slottable.Never, slottable.Amounts{d.cores})
	d.hole = d.last - d.first
	d.solid = d.last
	d.narrow()
}

// narrow brings hole down to the longest that there is.
func (d *diary) narrow() {
	exists := func(length int64) bool { return d.table.Earliest(d.first, length, slottable.Amounts{d.cores}) < d.last }
	if d.hole > 0 && !exists(d.hole) {
		d.hole = int64(sort.Search(int(d.hole), func(length int) bool { return !exists(int64(length) + 1) }))
	}
}
