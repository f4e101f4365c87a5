package adapters

import (
	"iter"
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// View is a site's free time. It does no I/O. Any number of goroutines may read
// or fork a view at once; one that changes it needs it to itself.
type View interface {
	// Admit returns a Fault if the demand would not fit even when the site is idle.
	Admit(d *Demand, length int64) error
	// Earliest returns the first start, not before from, at which an admitted
	// demand fits for length.
	Earliest(d *Demand, from, length int64) int64
	// Pick says what an admitted demand would take during span, if it fits there.
	Pick(d *Demand, span slottable.Span) (Claim, bool)
	// Fits reports whether a claim is free.
	Fits(c Claim) bool
	// Occupy takes a claim, whether or not it is free.
	Occupy(c Claim)
	// Release undoes Occupy.
	Release(c Claim)
	// Free returns what is free throughout span.
	Free(span slottable.Span) api.Amounts
	// NextChange returns the first time after the given one at which what is
	// free changes, or slottable.Never.
	NextChange(after int64) int64
	// Slots yields what is free from a time on, cut at each NextChange.
	Slots(from int64) iter.Seq2[slottable.Span, api.Amounts]
	// Fork returns a cheap, independent copy.
	Fork() View
}

// Idle is a time after every booking, at which a view shows its whole capacity.
const Idle = slottable.Never / 2

// Instant returns the span of one second.
func Instant(at int64) slottable.Span { return slottable.Span{Start: at, End: at + 1} }

// book is a View that can also make room for batch jobs.
type book interface {
	View
	run(j Job, now int64)
	enqueue(j Job, now int64)
	// occupyEach takes a claim during each of the spans.
	occupyEach(c Claim, spans []slottable.Span)
	// buildIndex must be called before the first search. It is cheaper once most is booked.
	buildIndex()
}

// slotsOf is Slots for a view that is quick to ask.
func slotsOf(v View, from int64) iter.Seq2[slottable.Span, api.Amounts] {
	return func(yield func(slottable.Span, api.Amounts) bool) {
		for at := from; at < slottable.Never; {
			slot := slottable.Span{Start: at, End: v.NextChange(at)}
			if !yield(slot, v.Free(Instant(at))) {
				return
			}
			at = slot.End
		}
	}
}

// repeatHorizon is for how many seconds a recurring reservation is projected.
const repeatHorizon = 400 * 24 * hour

// NewView returns the time that a site has for Parley. From what the survey
// shows it takes the running jobs, other people's reservations and our own
// claims and, unless the policy says otherwise, the room that queued jobs need.
func NewView(s *Survey, policy Policy, others, ours []Claim, now int64) View {
	b := newBook(s, policy)
	// Recurring reservations come first, while most nodes still share one table.
	for _, c := range others {
		if c.Repeat == nil {
			continue
		}
		var spans []slottable.Span
		for span := range c.Occurrences(slottable.Span{Start: now, End: now + repeatHorizon}) {
			spans = append(spans, slottable.Span{Start: span.Start - s.Gap, End: span.End + s.Gap})
		}
		b.occupyEach(c, spans)
	}
	for _, c := range slices.Concat(others, s.Floating, bootTimes(s.Nodes, now)) {
		if c.Repeat == nil {
			b.Occupy(c.Widened(s.Gap))
		}
	}
	for _, j := range s.Running {
		if j.Reservation == "" {
			b.run(j, now)
		}
	}
	view := policy.limit(withGap(b, s.Gap))
	for _, c := range ours {
		view.Occupy(c)
	}
	b.buildIndex()
	if !policy.JumpQueue {
		for _, j := range s.Queued {
			b.enqueue(j, now)
		}
	}
	return s.partitioned(view)
}

func newBook(s *Survey, policy Policy) book {
	if s.Pool != nil {
		return newPoolView(s.Pool)
	}
	v := newNodeView(s.Nodes, s.Neighbours, policy.WholeNodes)
	if len(s.Partitions) == 1 {
		v.onlyPartition = s.Partitions[0].Name
	}
	return v
}

// bootTimes returns claims for the time that powered-down nodes would take to boot.
func bootTimes(nodes []Node, now int64) []Claim {
	hosts := map[int64][]string{}
	for _, n := range nodes {
		if n.BootSeconds > 0 {
			hosts[n.BootSeconds] = append(hosts[n.BootSeconds], n.Name)
		}
	}
	var claims []Claim
	for seconds, names := range hosts {
		claims = append(claims, Claim{Span: slottable.Span{Start: now, End: now + seconds}, Hosts: names})
	}
	return claims
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
