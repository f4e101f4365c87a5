package sites

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

const (
	// releasePatience is how long a reply waits for the sites to let go.
	releasePatience = 5 * time.Second
	// maxReleasing bounds the releases that one agreement or survey has under way. Others wait their turn.
	maxReleasing = 32
)

// Drop returns the change that gives reservations up.
func (d *Directory) Drop(owned []*Reservation) *negotiation.Change {
	change := &negotiation.Change{}
	if len(owned) == 0 {
		return change
	}
	var deleted, tombstones []*Reservation
	for _, r := range owned {
		if r.Foreign() && r.reach() > d.now() {
			tombstone := r.inState(Releasing)
			tombstones = append(tombstones, tombstone)
			reservations.Put(&change.Writes, r.Key, tombstone)
		} else {
			deleted = append(deleted, r)
			reservations.Delete(&change.Writes, r.Key)
		}
	}
	change.After = func(context.Context) {
		d.forget(deleted)
		d.remember(tombstones)
		d.releaseSoon(tombstones)
	}
	return change
}

// purge deletes tombstones that no site can bring back.
func (d *Directory) purge(ctx context.Context, tombstones []*Reservation) error {
	if len(tombstones) == 0 {
		return nil
	}
	change := &negotiation.Change{After: func(context.Context) { d.forget(tombstones) }}
	for _, r := range tombstones {
		reservations.Delete(&change.Writes, r.Key)
	}
	return d.owners.Apply(ctx, change)
}

// forget takes reservations that the store no longer has out of the sites' books.
func (d *Directory) forget(deleted []*Reservation) {
	for _, r := range deleted {
		if s := d.siteOf(r); s != nil {
			s.locked(func() {
				s.remove(r.Key)
				s.noteOpening(r.Span)
			})
		}
	}
}

// releaseSoon releases tombstones, without waiting long for a slow site.
func (d *Directory) releaseSoon(tombstones []*Reservation) {
	if len(tombstones) > 0 {
		d.work.GoAndWait(releasePatience, func(ctx context.Context) { d.release(ctx, tombstones) })
	}
}

// release deletes tombstoned keys at their sites. What fails now is left to reconciliation.
func (d *Directory) release(ctx context.Context, tombstones []*Reservation) {
	var calls errgroup.Group
	calls.SetLimit(maxReleasing)
	for _, r := range tombstones {
		s := d.siteOf(r)
		if s == nil || s.Gone() {
			continue
		}
		calls.Go(func() error {
			if err := s.foreign.scheduler.Release(ctx, r.Key); err != nil {
				return fmt.Errorf("%s at %s: %w", r.Key, r.Site, err)
			}
			return d.save(ctx, []*Reservation{r.inState(Released)})
		})
	}
	d.logPending("a release", calls.Wait())
}

// noteOpening records that room has come free. It needs s.mu.
func (s *Site) noteOpening(span slottable.Span) {
	now := s.directory.now()
	if span.End <= now {
		return
	}
	span.Start = max(span.Start, now)
	s.openings = addOpening(s.openings, span)
	if s.Foreign() {
		s.foreign.freshUntil = time.Time{} // queued jobs have first call on the room
	}
	s.opened.Raise()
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

// Opened is raised when room has come free at the site.
func (s *Site) Opened() <-chan struct{} { return s.opened }

// TakeOpenings returns the spans in which room has come free since the last call.
func (s *Site) TakeOpenings() []slottable.Span {
	s.mu.Lock()
	defer s.mu.Unlock()
	openings := s.openings
	s.openings = nil
	return openings
}

// HasRoom reports whether anything may still be free at the site during some of a span.
func (s *Site) HasRoom(span slottable.Span) bool {
	var hasLeases bool
	s.locked(func() { hasLeases = len(s.leased) > 0 })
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
