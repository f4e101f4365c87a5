package sites

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

const awaitsConfirmation = `is left alone until an admin confirms the restored store with "parley site confirm"`

// Guard says whether this service may change its sites. It may not once another replica has
// taken over, nor while its store is a restored copy that no admin has confirmed.
type Guard struct {
	leadership func() error
	confirmed  chan struct{}
	confirm    func() // closes confirmed, once
}

func newGuard(leadership func() error) *Guard {
	g := &Guard{leadership: leadership, confirmed: make(chan struct{})}
	g.confirm = sync.OnceFunc(func() { close(g.confirmed) })
	return g
}

// load confirms the store, unless it was restored from a backup.
func (g *Guard) load(r store.Reader, log *slog.Logger) error {
	unconfirmed, err := store.Unconfirmed(r)
	if err != nil {
		return err
	}
	if unconfirmed {
		log.Warn("each site " + awaitsConfirmation)
		return nil
	}
	g.confirm()
	return nil
}

// MayChange returns why this service must not change any site now, or nil. It is
// asked before each such call, since a batch scheduler obeys whoever calls it.
func (g *Guard) MayChange() error {
	if g.unconfirmed() {
		return agreement.Unavailable.Fault("the site " + awaitsConfirmation)
	}
	if g.leadership == nil {
		return nil
	}
	return g.leadership()
}

// Confirmed is closed once the store is known not to be a copy that awaits confirmation.
func (g *Guard) Confirmed() <-chan struct{} { return g.confirmed }

func (g *Guard) unconfirmed() bool {
	select {
	case <-g.confirmed:
		return false
	default:
		return true
	}
}

// Confirm lets a service on a restored store change its sites.
func (d *Directory) Confirm(ctx context.Context) error {
	change := &negotiation.Change{After: func(context.Context) { d.Guard.confirm() }}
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
	return guardedExecutor{s.Executor, s.directory.Guard.MayChange}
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
