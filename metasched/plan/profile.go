package plan

import "parley.example/parley/slottable"

// amounts has a quantity of each of a site's resources, in fields of one word. Above each
// field is a guard bit, so one subtraction compares them all (Lamport, 1975).
type amounts uint64

// segment is what is free from its start until the next segment's.
type segment struct {
	start int64
	free  amounts // with the guard bits set
}

// profile is a site's free capacity over time, as a flat list. It is quicker than a
// view while it is short. Its last segment starts at Never, and the one before has room for any task.
type profile struct {
	segments []segment
	guards   amounts
	work     int // the segments that it has looked at or moved
}

// reset makes the profile a copy of some segments.
func (p *profile) reset(segments []segment) {
	p.segments = append(p.segments[:0], segments...)
	p.work += len(segments) / segmentsPerMove
}

// segmentsPerMove is how many segments can be copied in the time that it takes to look at one.
const segmentsPerMove = 8

// earliest returns the first start, not before from, at which a need fits for a length,
// and the index of the segment in which that lies.
func (p *profile) earliest(from, length int64, need amounts) (start int64, index int) {
	segments, guards := p.segments, p.guards
	for size := len(segments); size > 1; {
		half := size / 2
		// The sign bit takes the place of a branch, which would be mispredicted half of the time.
		index += half &^ int((from-segments[index+half].start)>>63)
		size -= half
	}
	start = from
	first := index
	i := index
	for ; segments[i].start < start+length; i++ {
		if (segments[i].free-need)&guards != guards {
			index = i + 1
		}
		start = max(from, segments[index].start)
	}
	p.work += i - first
	return start, index
}

// occupy takes a need during a span that starts in the segment with the given index.
func (p *profile) occupy(span slottable.Span, index int, need amounts) {
	if p.segments[index].start < span.Start {
		p.split(index, span.Start)
		index++
	}
	for ; p.segments[index+1].start < span.End; index++ {
		p.segments[index].free -= need
	}
	if p.segments[index+1].start > span.End {
		p.split(index, span.End)
	}
	p.segments[index].free -= need
}

func (p *profile) split(index int, at int64) {
	p.segments = append(p.segments, segment{})
	copy(p.segments[index+1:], p.segments[index:])
	p.segments[index+1].start = at
	p.work += (len(p.segments) - index) / segmentsPerMove
}
