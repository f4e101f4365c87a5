package metasched

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/negotiation"
)

const (
	// maxLaunches is how often a site is asked to start one run.
	maxLaunches = 3
	// maxCalls bounds the launches and uploads that one site has under way.
	maxCalls = 16
)

// run is an order to a site: to run an attempt at a task or, once Cancelled, to end it.
type run struct {
	adapters.Run
	Site      string `json:"site"`
	Cancelled bool   `json:"cancelled,omitzero"`
	Loan      string `json:"loan,omitempty"` // the key of the reservation that it has borrowed
}

// report is what a site has said of a run.
type report struct {
	adapters.Progress
	since      int64 // when it was first seen running
	collecting bool  // it has succeeded, and its files are being sent
	err        error // why it could not be launched, or its files sent
}

// runner makes one site carry out its orders. A site that hangs delays only its own.
type runner struct {
	*Provider
	executor adapters.Executor
	wake     chan struct{}
	slots    chan struct{}

	orders sync.Mutex
	byKey  map[string]*ordered
}

// ordered is an order and how it stands.
type ordered struct {
	*run
	report
	launches int
	refusal  error              // of the last launch
	evicted  bool               // it was cancelled because its loan was recalled
	busy     bool               // a launch or an upload is under way
	abandon  context.CancelFunc // ends that
}

func newRunner(p *Provider, executor adapters.Executor) *runner {
	rn := &runner{Provider: p, executor: guardedExecutor{executor, p.MayChangeSites}, wake: make(chan struct{}, 1), slots: make(chan struct{}, maxCalls), byKey: map[string]*ordered{}}
	if herald, ok := executor.(adapters.Herald); ok {
		herald.OnEnd(func() { signal(rn.wake) })
	}
	return rn
}

// runnerAt returns the runner of a site, or nil.
func (p *Provider) runnerAt(name string) *runner {
	if s := p.site(name); s != nil {
		return s.runner
	}
	return nil
}

// put adds an order, or replaces the one with its key.
func (rn *runner) put(r *run) {
	rn.orders.Lock()
	defer rn.orders.Unlock()
	o := rn.byKey[r.Key]
	if o == nil {
		o = &ordered{}
		rn.byKey[r.Key] = o
	}
	if o.run = r; r.Cancelled && o.busy {
		o.abandon()
	}
	signal(rn.wake)
}

func (rn *runner) remove(key string) {
	rn.orders.Lock()
	defer rn.orders.Unlock()
	delete(rn.byKey, key)
}

func (rn *runner) report(key string) report {
	rn.orders.Lock()
	defer rn.orders.Unlock()
	if o := rn.byKey[key]; o != nil {
		return o.report
	}
	return report{}
}

// serve polls the site for as long as it has orders, until ctx ends.
func (rn *runner) serve(ctx context.Context) {
	select {
	case <-rn.confirmed.Done():
	case <-ctx.Done():
	}
	interval := rn.executor.Timing().Poll
	for ctx.Err() == nil {
		var open []*ordered
		var asked []*adapters.Run
		var next <-chan time.Time
		rn.orders.Lock()
		for _, o := range rn.byKey {
			if !o.busy && (!o.Over() || o.Cancelled) {
				open, asked = append(open, o), append(asked, &o.Run)
			}
		}
		rn.orders.Unlock()
		if len(open) > 0 {
			progress, err := rn.executor.Poll(ctx, asked)
			for i := 0; err == nil && i < len(open); i++ {
				rn.handle(ctx, open[i], progress[i])
			}
			if next = time.After(interval); err != nil {
				rn.logFailure(err, asked[0].Agreement)
				next = time.After(retryInterval)
			}
		}
		select {
		case <-next:
		case <-rn.wake:
		case <-ctx.Done():
		}
	}
}

func (rn *runner) handle(ctx context.Context, o *ordered, p adapters.Progress) {
	rn.orders.Lock()
	r, was, launches := o.run, o.Stage, o.launches
	rn.orders.Unlock()
	switch {
	case r.Cancelled && (p.Over() || p.Stage == adapters.Absent):
		done := &negotiation.Change{After: func(context.Context) { rn.remove(r.Key) }}
		runs.Delete(&done.Writes, r.Key)
		rn.logFailure(rn.lifecycle.Apply(ctx, done), r.Agreement)
	case r.Cancelled:
		rn.logFailure(rn.executor.Cancel(ctx, &r.Run), r.Agreement)
	case r.Loan != "" && !p.Over() && rn.recalled(r.Loan):
		rn.evict(ctx, o, r, p)
	case o.evicted && p.Over(): // under a scheduler it may seem lost, or exit on the signal
		rn.tell(o, adapters.Progress{Stage: adapters.Killed}, nil)
	case p.Stage == adapters.Absent && (launches == maxLaunches || rn.now() >= r.Deadline):
		rn.tell(o, adapters.Progress{Stage: adapters.Vanished}, cmp.Or(o.refusal, errors.New("the site did not take it in time")))
	case p.Stage == adapters.Absent:
		rn.call(ctx, o, func(ctx context.Context) { rn.start(ctx, o, r) })
	case p.Stage == adapters.Exited && p.Code == 0:
		rn.orders.Lock()
		o.collecting = true
		rn.orders.Unlock()
		rn.call(ctx, o, func(ctx context.Context) {
			files, err := rn.executor.Files(&r.Run)
			if err == nil {
				err = files.Collect(ctx)
			}
			if ctx.Err() == nil {
				rn.tell(o, p, err)
			}
		})
	case p.Stage == adapters.Vanished && was < adapters.Running:
		rn.tell(o, p, o.refusal)
	case p.Stage != was && p.Stage != adapters.Waiting:
		rn.tell(o, p, nil)
	}
}

func (rn *runner) evict(ctx context.Context, o *ordered, r *run, p adapters.Progress) {
	if o.evicted = true; p.Stage == adapters.Absent {
		rn.tell(o, adapters.Progress{Stage: adapters.Killed}, nil)
	} else {
		rn.logFailure(rn.executor.Cancel(ctx, &r.Run), r.Agreement)
	}
}

func (rn *runner) start(ctx context.Context, o *ordered, r *run) {
	err := rn.executor.Launch(ctx, &r.Run)
	rn.orders.Lock()
	o.launches, o.refusal = o.launches+1, err
	rn.orders.Unlock()
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, adapters.ErrStaging):
		rn.tell(o, adapters.Progress{Stage: adapters.Exited, Code: -1}, err)
	case err != nil:
		// It may have started all the same, which the next poll will show.
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// call does something slow for an order in the background, and leaves the order
// alone meanwhile.
func (rn *runner) call(ctx context.Context, o *ordered, work func(context.Context)) {
	rn.orders.Lock()
	defer rn.orders.Unlock()
	ctx, o.abandon = context.WithCancel(ctx)
	o.busy = true
	rn.calls.Go(func() {
		rn.slots <- struct{}{}
		work(ctx)
		<-rn.slots
		rn.orders.Lock()
		defer rn.orders.Unlock()
		o.abandon()
		o.busy = false
		signal(rn.wake)
	})
}

// tell passes a report on to the agreement.
func (rn *runner) tell(o *ordered, p adapters.Progress, err error) {
	rn.orders.Lock()
	o.report = report{Progress: p, since: cmp.Or(o.since, rn.now()), err: err}
	id := o.Agreement
	rn.orders.Unlock()
	rn.nudge(id)
}

// signal wakes whoever waits on a channel of capacity one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
