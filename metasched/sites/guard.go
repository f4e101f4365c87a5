package sites

import (
	"context"
	"fmt"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

const awaitsConfirmation = `is left alone until an admin confirms the restored store with "parley site confirm"`

// MayChange returns why this service must not change any site now, or nil. It is
// asked before each such call, since a batch scheduler obeys whoever calls it.
func (d *Directory) MayChange() error {
	if d.unconfirmed() {
		return agreement.Unavailable.Fault("the site " + awaitsConfirmation)
	}
	if d.config.Leadership == nil {
		return nil
	}
	return d.config.Leadership()
}

// Confirmed is closed once the store is known not to be a copy that awaits confirmation.
func (d *Directory) Confirmed() <-chan struct{} { return d.confirmed }

func (d *Directory) unconfirmed() bool {
	select {
	case <-d.confirmed:
		return false
	default:
		return true
	}
}

// loadConfirmation lets the directory change sites, unless its store was restored from a backup.
func (d *Directory) loadConfirmation() error {
	unconfirmed, err := store.Unconfirmed(d.config.Store)
	if err != nil {
		return err
	}
	if unconfirmed {
		d.config.Log.Warn("each site " + awaitsConfirmation)
	} else {
		d.confirm()
	}
	return nil
}

// Confirm lets a service on a restored store change its sites.
func (d *Directory) Confirm(ctx context.Context) error {
	change := &negotiation.Change{After: func(context.Context) { d.confirm() }}
	store.Confirm(&change.Writes)
	if err := d.owners.Apply(ctx, change); err != nil {
		return err
	}
	for _, s := range d.All() {
		d.Resurvey(s.Name)
	}
	return nil
}

// guardedScheduler makes no change while mayChange returns an error.
type guardedScheduler struct {
	adapters.Scheduler
	mayChange func() error
}

// refusal does not wrap ErrDenied, which would say that the site holds nothing under the key.
func (g guardedScheduler) refusal() error {
	if err := g.mayChange(); err != nil {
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

// GuardedExecutor returns the site's executor, which does nothing while MayChange returns an error.
func (s *Site) GuardedExecutor() adapters.Executor {
	return guardedExecutor{s.Executor, s.directory.MayChange}
}

type guardedExecutor struct {
	adapters.Executor
	mayChange func() error
}

func (g guardedExecutor) Launch(ctx context.Context, r *adapters.Run) error {
	if err := g.mayChange(); err != nil {
		return err
	}
	return g.Executor.Launch(ctx, r)
}

// Poll is guarded too, since it holds runs to their deadlines.
func (g guardedExecutor) Poll(ctx context.Context, runs []*adapters.Run) ([]adapters.Progress, error) {
	if err := g.mayChange(); err != nil {
		return nil, err
	}
	return g.Executor.Poll(ctx, runs)
}

func (g guardedExecutor) Cancel(ctx context.Context, r *adapters.Run) error {
	if err := g.mayChange(); err != nil {
		return err
	}
	return g.Executor.Cancel(ctx, r)
}

// OnEnd implements adapters.Herald, and does nothing unless the site's executor is one.
func (g guardedExecutor) OnEnd(wake func()) {
	if herald, ok := g.Executor.(adapters.Herald); ok {
		herald.OnEnd(wake)
	}
}
