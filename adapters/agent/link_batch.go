package agent

import (
	"context"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
)

const (
	// gatherTime is how long a launch into a pilot waits for the others that the same poll has brought.
	gatherTime = time.Millisecond
	// runsPerLaunch bounds a batch, since each run in it carries its whole program.
	runsPerLaunch = 16
)

// launchBatches gathers launches into pilots, so that one command serves many. The zero value is ready to use.
type launchBatches struct {
	mu   sync.Mutex
	open map[string]*launchBatch // by agreement
}

type launchBatch struct {
	runs []*adapters.Run
	done chan struct{}
	err  error
}

// launch returns the error of the whole batch, and the next poll shows which runs it has launched. It
// waits for that even if ctx ends, so that no run is launched after its cancellation.
func (b *launchBatches) launch(ctx context.Context, ask wire.Caller, r *adapters.Run) error {
	batch, first := b.join(r)
	if !first {
		<-batch.done
		return batch.err
	}
	defer close(batch.done)
	time.Sleep(gatherTime)
	b.seal(r.Agreement, batch)
	for pending := true; pending && batch.err == nil; {
		var response wire.Response
		response, batch.err = ask.Ask(context.WithoutCancel(ctx), wire.Request{Op: wire.Launch, Runs: batch.runs})
		pending = response.Pending
	}
	return batch.err
}

func (b *launchBatches) join(r *adapters.Run) (batch *launchBatch, first bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == nil {
		b.open = map[string]*launchBatch{}
	}
	batch = b.open[r.Agreement]
	if batch == nil || len(batch.runs) == runsPerLaunch {
		batch = &launchBatch{done: make(chan struct{})}
		b.open[r.Agreement] = batch
	}
	batch.runs = append(batch.runs, r)
	return batch, len(batch.runs) == 1
}

func (b *launchBatches) seal(agreement string, batch *launchBatch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open[agreement] == batch {
		delete(b.open, agreement)
	}
}
