package sites

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"parley.example/parley/negotiation"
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
				s.book.remove(r.Key)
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
			if err := s.foreign.caller.release(ctx, r.Key); err != nil {
				return fmt.Errorf("%s at %s: %w", r.Key, r.Site, err)
			}
			return d.save(ctx, []*Reservation{r.inState(Released)})
		})
	}
	d.logPending("a release", calls.Wait())
}
