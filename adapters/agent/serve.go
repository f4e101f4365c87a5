package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
)

// Service is the agent's way to its Link.
type Service interface {
	Next(ctx context.Context, poll Poll) (Command, error)
	Answer(ctx context.Context, answer Answer) error
}

const (
	// The pause after a failed poll doubles from the first to the longest, which is less than absence.
	firstPause, longestPause = 100 * time.Millisecond, 4 * time.Second
	// maxWorking bounds the commands that the service can have under way.
	maxWorking  = 256
	expiryCheck = 10 * time.Second
)

// Run serves until ctx ends or the records cannot be written, and finishes the
// commands that it has begun. It reconnects for as long as it takes.
func (a *Agent) Run(ctx context.Context, service Service) error {
	a.service = service
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		context.AfterFunc(ctx, a.transfers.cancelAll)
		Serve(ctx, service, a.config.Log, a.obey, a.measure)
		a.transfers.cancelAll()
		a.transfers.running.Wait()
		return nil
	})
	group.Go(func() error {
		for {
			select {
			case <-time.After(expiryCheck):
				a.expireHolds(ctx)
			case <-a.store.Failed():
				return errors.New("the agent cannot write its records")
			case <-ctx.Done():
				return nil
			}
		}
	})
	return group.Wait()
}

// Serve polls for commands and has them obeyed, until ctx ends. Heard, if not nil,
// is given each answer to a poll, and how long that took.
func Serve(ctx context.Context, service Service, log *slog.Logger, obey func(context.Context, Command) wire.Response, heard func(Command, time.Duration)) {
	var (
		commands errgroup.Group
		mu       sync.Mutex
		working  = map[string]bool{}
		problem  = "not yet connected"
	)
	commands.SetLimit(maxWorking)
	for pause := firstPause; ctx.Err() == nil; {
		mu.Lock()
		poll, began := Poll{slices.Collect(maps.Keys(working))}, time.Now()
		mu.Unlock()
		c, err := service.Next(ctx, poll)
		if err == nil && heard != nil {
			heard(c, time.Since(began))
		}
		if err == nil {
			if problem != "" {
				log.Info("connected to the service")
			}
			pause, problem = firstPause, ""
		} else if ctx.Err() == nil && err.Error() != problem {
			problem = err.Error()
			log.Warn("cannot reach the service; trying again", "error", err)
		}
		if c.ID == "" {
			select {
			case <-time.After(pause/2 + rand.N(pause/2)):
			case <-ctx.Done():
			}
			pause = min(2*pause, longestPause)
			continue
		}
		mu.Lock()
		working[c.ID] = true
		mu.Unlock()
		commands.Go(func() error {
			ctx := context.WithoutCancel(ctx)
			if err := service.Answer(ctx, Answer{c.ID, obey(ctx, c)}); err != nil {
				log.Warn("an answer is lost", "op", c.Request.Op, "error", err)
				// It may have been too large for the service or a proxy, which a short one can say.
				why := fmt.Errorf("%w: its agent could not send the answer: %s", adapters.ErrOutcomeUnknown, err.Error())
				_ = service.Answer(ctx, Answer{c.ID, wire.Response{Error: wire.ErrorOf(why)}}) // if not, the next poll shows the loss
			}
			mu.Lock()
			defer mu.Unlock()
			delete(working, c.ID)
			return nil
		})
	}
	_ = commands.Wait() // none returns an error
}
