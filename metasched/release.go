package metasched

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
	// maxReleasing bounds the releases that one agreement or survey has under way.
	maxReleasing = 32
)

// drop returns the change that gives reservations up.
func (p *Provider) drop(owned []*reservation) *negotiation.Change {
	change := &negotiation.Change{}
	var gone, tombstones []*reservation
	for _, r := range owned {
		if r.foreign() && r.reach() > p.now() {
			tombstone := *r
			tombstone.State, tombstones = releasing, append(tombstones, &tombstone)
			reservations.Put(&change.Writes, r.Key, &tombstone)
		} else {
			gone = append(gone, r)
			reservations.Delete(&change.Writes, r.Key)
		}
	}
	if len(owned) > 0 {
		change.After = func(context.Context) {
			p.forget(gone)
			p.remember(tombstones)
			p.releaseSoon(tombstones)
		}
	}
	return change
}

// forget drops from memory reservations that the store no longer has.
func (p *Provider) forget(gone []*reservation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range gone {
		if s := p.siteOf(r); s != nil {
			s.remove(r)
			s.opened(r.Span, p.now())
		}
	}
}

// releaseSoon releases tombstones, without waiting long for a slow site. What
// fails now is left to reconciliation.
func (p *Provider) releaseSoon(tombstones []*reservation) {
	if len(tombstones) > 0 {
		p.detach(releasePatience, func(ctx context.Context) { p.release(ctx, tombstones) })
	}
}

// release deletes tombstoned keys at their sites.
func (p *Provider) release(ctx context.Context, tombstones []*reservation) {
	var group errgroup.Group
	group.SetLimit(maxReleasing)
	for _, r := range tombstones {
		s := p.site(r.Site)
		if s == nil || !s.foreign() {
			continue
		}
		group.Go(func() error {
			if err := s.scheduler.Release(ctx, r.Key); err != nil {
				return fmt.Errorf("%s at %s: %w", r.Key, r.Site, err)
			}
			done := *r
			done.State = released
			return p.save(ctx, []*reservation{&done})
		})
	}
	if err := group.Wait(); err != nil && ctx.Err() == nil {
		p.config.Log.Warn("a release is pending", "error", err)
	}
}
