// Package agent puts a scheduler in the hands of its own admin. An Agent runs
// beside it and polls the service, where a Link stands for the site.
//
// The agent takes nothing that the service says on trust. Messages are in the
// service's time; the agent's records and its policy are in the site's.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/internal/fence"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
)

// Config is what the site's admin has decided.
type Config struct {
	Kind      string // the name of the scheduler's adapter
	Scheduler adapters.Scheduler
	// Executor, if set, runs the programs of the clients in Execute.
	Executor Executor
	Execute  []string
	Policy   adapters.Policy
	Users    map[string]adapters.User // by client
	State    string                   // the folder for the records and the audit log
	// DryRun has changes checked and logged, and then refused.
	DryRun bool
	Now    func() time.Time // the site's clock
	Log    *slog.Logger
}

// Agent carries out those of the service's commands that the site allows.
type Agent struct {
	config    Config
	store     store.Store
	fences    fence.Gate
	transfers transfers
	service   Service      // set by Run
	skew      atomic.Int64 // seconds that the site's clock is ahead
	heard     atomic.Int64 // when the service last answered

	// turns has a lock for each reservation that the service is changing. It is taken before mu.
	turns keyed.Locks

	// mu is held for the whole of a change to a reservation, so that no two pass a cap
	// together. Only reserve lets go of it meanwhile.
	mu        sync.Mutex
	entries   map[string]entry // by key
	reserving map[string]bool  // the keys that the scheduler is being asked to reserve
	cores     map[string]int64 // by node; nil before the first survey, and empty at a pool
}

// Open loads an agent's records. The caller must Close it.
func Open(config Config) (*Agent, error) {
	if err := os.MkdirAll(config.State, 0o700); err != nil {
		return nil, err
	}
	opened, err := store.OpenBolt(filepath.Join(config.State, "agent.db"))
	if err != nil {
		return nil, err
	}
	a := &Agent{config: config, store: opened, fences: fence.Gate{Store: opened}, entries: map[string]entry{}, reserving: map[string]bool{}}
	a.heard.Store(a.now())
	err = entries.Each(opened, store.Range{}, func(key string, e *entry) error {
		a.entries[key] = *e
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return a, nil
}

// Close releases the records.
func (a *Agent) Close() error { return a.store.Close() }

func (a *Agent) now() int64 { return a.config.Now().Unix() }

// books reports whether an operation changes a reservation, and changes whether it changes anything.
func books(op wire.Op) bool { return op == wire.Reserve || op == wire.Amend || op == wire.Release }

// keyOf returns the key of the reservation that a request changes.
func keyOf(request wire.Request) string {
	if request.Op == wire.Release {
		return request.Key
	}
	return request.Reservation.Key
}

func changes(op wire.Op) bool {
	return books(op) || op == wire.Launch || op == wire.Cancel || op == wire.Collect || op == wire.Folder
}

// obey performs a request of the service's.
func (a *Agent) obey(ctx context.Context, c Command) wire.Response {
	ctx, cancel := context.WithTimeout(ctx, commandTime) // the wait for its turn counts
	defer cancel()
	request := c.Request
	if books(request.Op) {
		unlock, err := a.turns.Lock(ctx, keyOf(request))
		if err != nil {
			return a.conclude(auditLine{By: byService, Request: request}, wire.Response{}, err)
		}
		defer unlock()
		a.mu.Lock()
		defer a.mu.Unlock()
	}
	if err := a.fences.Admit(ctx, "", c.Fence); err != nil {
		return a.conclude(auditLine{By: byService, Request: request}, wire.Response{}, deny("%v", err))
	}
	if (request.Op == wire.Launch || request.Op == wire.Collect) && len(request.Runs) == 1 && request.Runs[0] != nil {
		return a.transfers.await(ctx, transferKey{request.Op, request.Runs[0].Key}, func(ctx context.Context) wire.Response {
			return a.perform(ctx, byService, request)
		})
	}
	if request.Op == wire.Folder {
		return a.transfers.await(ctx, transferKey{request.Op, request.Key}, func(ctx context.Context) wire.Response {
			return a.perform(ctx, byService, request)
		})
	}
	return a.perform(ctx, byService, request)
}

// perform carries out a request under audit. It changes nothing that it cannot log first.
func (a *Agent) perform(ctx context.Context, by origin, request wire.Request) (response wire.Response) {
	line := auditLine{By: by, Request: request, Outcome: "begun"}
	err := ctx.Err()
	if err == nil && changes(request.Op) {
		err = a.audit(line)
	}
	if err == nil {
		response, err = a.dispatch(ctx, request)
	}
	if request.Op == wire.Poll { // there is one each second, for as long as anything runs
		response.Error = wire.ErrorOf(err)
		return response
	}
	if errors.Is(ctx.Err(), context.Canceled) && err != nil { // a transfer that was cut short has not failed
		err = ctx.Err()
	}
	return a.conclude(line, response, err)
}

// conclude logs an outcome, and returns it as a response.
func (a *Agent) conclude(line auditLine, response wire.Response, err error) wire.Response {
	line.Outcome = "done"
	line.Held = response.Reservation
	if err != nil {
		response = wire.Response{Error: wire.ErrorOf(err)}
		line.Outcome = string(response.Error.Kind)
		line.Held = nil
		line.Error = response.Error.Message
	}
	if err := a.audit(line); err != nil {
		a.config.Log.Error("an outcome is not logged", "op", line.Op, "error", err)
	}
	return response
}

func (a *Agent) dispatch(ctx context.Context, request wire.Request) (response wire.Response, err error) {
	if request.Version != wire.Version {
		return response, fmt.Errorf("the agent speaks version %d, not %d", wire.Version, request.Version)
	}
	switch request.Op {
	case wire.Survey:
		response.Survey, err = a.survey(ctx)
		response.Execution = a.execution()
	case wire.Reserve, wire.Amend:
		response.Reservation = new(adapters.Reservation)
		*response.Reservation, err = a.book(ctx, request)
	case wire.Release:
		response.Released, err = true, a.release(ctx, request.Key)
	case wire.Check:
		response.Findings = a.check(ctx)
	case wire.Poll:
		response.Progress, err = a.poll(ctx, request.Runs)
	case wire.Launch:
		err = a.launch(ctx, request)
	case wire.Cancel, wire.Collect, wire.Folder, wire.Log:
		response, err = a.work(ctx, request)
	case wire.Environment:
		response.Settings, err = a.environment(request)
	default:
		err = deny("the agent does not know %.40q", request.Op)
	}
	return response, err
}

func (a *Agent) check(ctx context.Context) []adapters.Finding {
	findings := []adapters.Finding{{Subject: "agent", Detail: "it is connected"}}
	if a.config.DryRun {
		findings[0].Detail += ", in a dry run"
	}
	if checker, ok := a.config.Scheduler.(adapters.Checker); ok {
		var users []adapters.User
		for _, client := range a.clients() {
			users = append(users, a.config.Users[client])
		}
		findings = append(findings, checker.Check(ctx, users)...)
	}
	return append(findings, a.checkExecution(ctx)...)
}

func (a *Agent) clients() []string { return slices.Sorted(maps.Keys(a.config.Users)) }

func deny(format string, args ...any) error {
	return fmt.Errorf("%w: %s", adapters.ErrDenied, fmt.Sprintf(format, args...))
}
