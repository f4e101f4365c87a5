package metasched

import (
	"context"
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

const awaitsConfirmation = `is left alone until an admin confirms the restored store with "parley site confirm"`

// MayChangeSites is asked before each call that changes a site, since a batch
// scheduler obeys whoever calls it.
func (p *Provider) MayChangeSites() error {
	if p.unconfirmed() {
		return agreement.Unavailable.Fault("the site " + awaitsConfirmation)
	} else if p.config.Lease != nil {
		return p.config.Lease()
	}
	return nil
}

func (p *Provider) unconfirmed() bool { return p.confirmed.Err() == nil }

// loadConfirmation lets the provider change sites, unless its store was restored.
func (p *Provider) loadConfirmation() error {
	unconfirmed, err := store.Unconfirmed(p.config.Store)
	if err == nil && unconfirmed {
		p.config.Log.Warn("each site " + awaitsConfirmation)
	} else if err == nil {
		p.confirm()
	}
	return err
}

// Confirm lets a service on a restored store change its sites.
func (p *Provider) Confirm(ctx context.Context) error {
	change := &negotiation.Change{After: func(context.Context) { p.confirm() }}
	store.Confirm(&change.Writes)
	err := p.lifecycle.Apply(ctx, change)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sites() {
		if s.foreign() {
			s.surveyBy(p.config.Now())
		}
	}
	return err
}

// guardedScheduler makes no change that may does not allow.
type guardedScheduler struct {
	adapters.Scheduler
	may func() error
}

// refusal is not ErrDenied, which would say that the site holds nothing under the key.
func (g guardedScheduler) refusal() error {
	if err := g.may(); err != nil {
		return fmt.Errorf("it was not asked: %w", err)
	}
	return nil
}

func (g guardedScheduler) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	if err := g.refusal(); err != nil {
		return adapters.Reservation{}, err
	}
	return g.Scheduler.Reserve(ctx, want, user)
}

func (g guardedScheduler) Amend(ctx context.Context, want adapters.Reservation) (adapters.Reservation, error) {
	if err := g.refusal(); err != nil {
		return adapters.Reservation{}, err
	}
	return g.Scheduler.Amend(ctx, want)
}

func (g guardedScheduler) Release(ctx context.Context, key string) error {
	if err := g.refusal(); err != nil {
		return err
	}
	return g.Scheduler.Release(ctx, key)
}

// guardedExecutor is the same for runs.
type guardedExecutor struct {
	adapters.Executor
	may func() error
}

func (g guardedExecutor) Launch(ctx context.Context, r *adapters.Run) error {
	if err := g.may(); err != nil {
		return err
	}
	return g.Executor.Launch(ctx, r)
}

// Poll is guarded too, since it holds runs to their deadlines.
func (g guardedExecutor) Poll(ctx context.Context, runs []*adapters.Run) ([]adapters.Progress, error) {
	if err := g.may(); err != nil {
		return nil, err
	}
	return g.Executor.Poll(ctx, runs)
}

func (g guardedExecutor) Cancel(ctx context.Context, r *adapters.Run) error {
	if err := g.may(); err != nil {
		return err
	}
	return g.Executor.Cancel(ctx, r)
}
