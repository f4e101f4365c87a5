package sites

import (
	"slices"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/background"
	"parley.example/parley/slottable"
)

// Openings is the spans in which room has come free at a site. It is safe for concurrent use.
type Openings struct {
	added background.Signal

	mu    sync.Mutex // no other lock is taken while it is held
	spans []slottable.Span
}

func newOpenings() *Openings { return &Openings{added: background.NewSignal()} }

// Added is raised when there is something to Take.
func (o *Openings) Added() <-chan struct{} { return o.added }

// Take returns the spans that have been added since the last call.
func (o *Openings) Take() []slottable.Span {
	o.mu.Lock()
	defer o.mu.Unlock()
	spans := o.spans
	o.spans = nil
	return spans
}

func (o *Openings) add(span slottable.Span) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.spans = addOpening(o.spans, span)
	o.added.Raise()
}

// maxOpenings is how many openings are kept apart. Further ones are merged with a neighbour.
const maxOpenings = 8

// addOpening adds a span to a short list that is sorted by start. Whatever the list covered, it still covers.
func addOpening(openings []slottable.Span, span slottable.Span) []slottable.Span {
	at := slices.IndexFunc(openings, func(other slottable.Span) bool { return other.Start > span.Start })
	if at < 0 {
		at = len(openings)
	}
	if at > 0 && openings[at-1].End >= span.Start {
		openings[at-1].End = max(openings[at-1].End, span.End)
		return openings
	}
	openings = slices.Insert(openings, at, span)
	if len(openings) > maxOpenings {
		last := &openings[maxOpenings-1]
		last.End = max(last.End, openings[maxOpenings].End)
		openings = openings[:maxOpenings]
	}
	return openings
}

// noteOpening records that room has come free. It needs s.mu.
func (s *Site) noteOpening(span slottable.Span) {
	now := s.directory.now()
	if span.End <= now {
		return
	}
	span.Start = max(span.Start, now)
	if s.Foreign() {
		s.foreign.freshUntil = time.Time{} // queued jobs have first call on the room
	}
	s.Openings.add(span)
}

// HasRoom reports whether anything may still be free at the site during some of a span.
func (s *Site) HasRoom(span slottable.Span) bool {
	var hasLeases bool
	s.locked(func() { hasLeases = len(s.leased.views) > 0 })
	view := s.View()
	if hasLeases || view == nil {
		return hasLeases
	}
	for at := max(span.Start, s.directory.now()); at < span.End; at = view.NextChange(at) {
		for name, amount := range view.Free(adapters.Instant(at)) {
			if amount > 0 && name != api.Memory { // memory is of no use without a core
				return true
			}
		}
	}
	return false
}
