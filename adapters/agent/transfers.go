package agent

import (
	"context"
	"sync"
	"time"

	"parley.example/parley/adapters/wire"
)

// answerTime is how long a launch or a collection is waited for before the service is told to ask again.
const answerTime = 20 * time.Second

// transfers are the launches and collections under way. They move files, and so may outlast a
// command. The zero value is ready to use.
type transfers struct {
	mu      sync.Mutex
	calls   map[transferKey]*transfer
	running sync.WaitGroup
}

type transferKey struct {
	op  wire.Op
	run string
}

type transfer struct {
	cancel   context.CancelFunc
	done     chan struct{}
	response wire.Response
}

// await starts a call unless it is under way, and returns its response or one that says Pending.
func (t *transfers) await(ctx context.Context, key transferKey, call func(context.Context) wire.Response) wire.Response {
	started := t.start(ctx, key, call)
	select {
	case <-started.done:
	case <-time.After(answerTime):
		return wire.Response{Pending: true}
	}
	t.forget(key, started)
	return started.response
}

func (t *transfers) start(ctx context.Context, key transferKey, call func(context.Context) wire.Response) *transfer {
	t.mu.Lock()
	defer t.mu.Unlock()
	if earlier := t.calls[key]; earlier != nil {
		return earlier
	}
	if t.calls == nil {
		t.calls = map[transferKey]*transfer{}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	started := &transfer{cancel: cancel, done: make(chan struct{})}
	t.calls[key] = started
	t.running.Go(func() {
		defer cancel()
		started.response = call(ctx)
		close(started.done)
		// The response is kept for a service that is between two questions.
		time.AfterFunc(answerTime, func() { t.forget(key, started) })
	})
	return started
}

func (t *transfers) forget(key transferKey, finished *transfer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls[key] == finished {
		delete(t.calls, key)
	}
}

// launching reports whether a run's launch is under way.
func (t *transfers) launching(run string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	launch := t.calls[transferKey{wire.Launch, run}]
	if launch == nil {
		return false
	}
	select {
	case <-launch.done:
		return false
	default:
		return true
	}
}

// abandon ends a run's transfers, and waits for them. No job is then submitted after its cancellation.
func (t *transfers) abandon(run string) {
	for _, op := range []wire.Op{wire.Launch, wire.Collect} {
		t.mu.Lock()
		call := t.calls[transferKey{op, run}]
		t.mu.Unlock()
		if call != nil {
			call.cancel()
			<-call.done
		}
	}
}

// cancelAll ends all transfers. The service will ask for each again.
func (t *transfers) cancelAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, call := range t.calls {
		call.cancel()
	}
}
