package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/background"
	"parley.example/parley/negotiation"
)

const (
	// maxLaunches is how often a site is asked to start one run.
	maxLaunches = 3
	// maxCalls bounds each kind of call that one site has under way. Others wait their turn.
	maxCalls = 16
	// retryInterval is the pause before a site that failed is polled again.
	retryInterval = 2 * time.Second
	// Runs in pilots are polled after a tenth of the time since one last began or ended, but no sooner than this.
	quickestPoll = 10 * time.Millisecond
)

var errNotTaken = errors.New("the site did not take it in time")

// runner makes one site carry out the orders in its queue.
type runner struct {
	dispatcher *Dispatcher
	queue      *queue
	executor   adapters.Executor
	track      track
	// lastNews is when a poll last found a run to start, or one that had begun or ended.
	lastNews time.Time

	calls sync.WaitGroup
	// An upload to an outside address may take hours, so each kind of call has its own turns.
	launchTurns, collectTurns, uploadTurns chan struct{}
}

// Serve carries out a site's orders until ctx ends.
func (d *Dispatcher) Serve(ctx context.Context, site string, executor adapters.Executor) {
	q := d.queue(site)
	if herald, ok := executor.(adapters.Herald); ok {
		herald.OnEnd(q.changed[alone].Raise)
	}
	var runners sync.WaitGroup
	for t := range q.changed {
		rn := &runner{
			dispatcher:   d,
			queue:        q,
			executor:     executor,
			track:        t,
			launchTurns:  make(chan struct{}, maxCalls),
			collectTurns: make(chan struct{}, maxCalls),
			uploadTurns:  make(chan struct{}, maxCalls),
		}
		runners.Go(func() { rn.serve(ctx) })
	}
	runners.Wait()
}

func (rn *runner) serve(ctx context.Context) {
	defer rn.calls.Wait()
	for ctx.Err() == nil {
		next := rn.poll(ctx)
		if rn.track == inPilots {
			background.Sleep(ctx, quickestPoll) // so that one poll serves all the changes that come meanwhile
		}
		select {
		case <-next:
		case <-rn.queue.changed[rn.track]:
		case <-ctx.Done():
		}
	}
}

// poll asks the site about its runs and acts on the answers. It returns the timer
// for the next poll, which is nil if there are no runs.
func (rn *runner) poll(ctx context.Context) <-chan time.Time {
	runs := rn.queue.toPoll(rn.track)
	if len(runs) == 0 {
		return nil
	}
	progress, err := rn.executor.Poll(ctx, runs)
	if err != nil {
		rn.logFailure(ctx, runs[0], err)
		return time.After(retryInterval)
	}
	for i, polled := range runs {
		r := rn.queue.get(polled.Key)
		if r.order == nil {
			continue
		}
		if !progress[i].Over() {
			rn.queue.update(polled.Key, func(r *run) { r.report.alive = rn.now() })
		}
		if !r.order.Cancelled && (progress[i].Stage == adapters.Absent || isNews(r.report.Progress, progress[i])) {
			rn.lastNews = time.Now()
		}
		rn.logFailure(ctx, polled, rn.handle(ctx, r, progress[i]))
	}
	return time.After(rn.pause())
}

func (rn *runner) pause() time.Duration {
	usual := rn.executor.Timing().Poll
	if rn.track == alone {
		return usual
	}
	return min(usual, max(quickestPoll, time.Since(rn.lastNews)/10))
}

func (rn *runner) logFailure(ctx context.Context, run *adapters.Run, err error) {
	if err != nil && ctx.Err() == nil {
		rn.dispatcher.config.Log.Warn("a call about a run failed, and will be repeated", "agreement", run.Agreement, "error", err)
	}
}

func (rn *runner) now() int64 { return rn.dispatcher.config.Now().Unix() }

// handle acts on what the site has just said of a run.
func (rn *runner) handle(ctx context.Context, r run, p adapters.Progress) error {
	order := r.order
	switch {
	case order.Cancelled:
		return rn.cancel(ctx, order, p)
	case order.Loan != "" && !p.Over() && rn.dispatcher.loans.recalled(order.Loan, rn.now()):
		return rn.evict(ctx, order, p)
	case r.evicted && p.Over():
		// A scheduler may say that it was lost, or that it exited on the signal.
		rn.tell(order, report{Progress: adapters.Progress{Stage: adapters.Killed}})
	case p.Stage == adapters.Absent && (r.launches == maxLaunches || rn.now() >= order.Deadline):
		rn.tell(order, report{Progress: adapters.Progress{Stage: adapters.Vanished}, err: cmp.Or(r.launchError, errNotTaken)})
	case p.Stage == adapters.Absent:
		rn.call(ctx, order, rn.launchTurns, rn.launch)
	case p.Stage == adapters.Exited && p.Code == 0:
		rn.queue.update(order.Key, func(r *run) { r.report.collecting = true })
		rn.call(ctx, order, rn.turnsToCollect(order), func(ctx context.Context, order *Order) { rn.collect(ctx, order, p) })
	case p.Stage == adapters.Vanished && r.report.Stage < adapters.Running:
		rn.tell(order, report{Progress: p, err: r.launchError})
	case !p.Over() && rn.dispatcher.overdue(order.Deadline, Grace):
		rn.tell(order, report{Progress: adapters.Progress{Stage: adapters.Vanished, Reason: p.Reason}, stuck: true})
	case isNews(r.report.Progress, p):
		rn.tell(order, report{Progress: p})
	}
	return nil
}

func isNews(was, is adapters.Progress) bool {
	if is.Stage == adapters.Waiting {
		return was.Stage < adapters.Running && is.Blocked != was.Blocked
	}
	return is.Stage != was.Stage
}

// cancel asks the site to end a run, and drops the order once the run has ended.
func (rn *runner) cancel(ctx context.Context, order *Order, p adapters.Progress) error {
	if !p.Over() && p.Stage != adapters.Absent {
		return rn.executor.Cancel(ctx, &order.Run)
	}
	done := &negotiation.Change{}
	rn.dispatcher.Forget(done, Attempt{Key: order.Key, Site: order.Site})
	return rn.dispatcher.config.Apply(ctx, done)
}

func (rn *runner) evict(ctx context.Context, order *Order, p adapters.Progress) error {
	rn.queue.update(order.Key, func(r *run) { r.evicted = true })
	if p.Stage != adapters.Absent {
		return rn.executor.Cancel(ctx, &order.Run)
	}
	rn.tell(order, report{Progress: adapters.Progress{Stage: adapters.Killed}})
	return nil
}

func (rn *runner) launch(ctx context.Context, order *Order) {
	err := rn.executor.Launch(ctx, &order.Run)
	rn.queue.update(order.Key, func(r *run) {
		r.launches++
		r.launchError = err
	})
	switch {
	case err == nil || ctx.Err() != nil:
	case errors.Is(err, adapters.ErrStaging):
		rn.tell(order, report{Progress: adapters.Progress{Stage: adapters.Exited, Code: -1}, err: err})
	default:
		// The run may have started all the same, which the next poll will show.
		background.Sleep(ctx, time.Second)
	}
}

// collect sends on the outputs of a run that has succeeded. If the site cannot be
// reached, the run is left to the next poll, since it must not be run again.
func (rn *runner) collect(ctx context.Context, order *Order, p adapters.Progress) {
	files, err := rn.executor.Files(&order.Run)
	if err == nil {
		err = files.Collect(ctx)
	}
	if collect := rn.dispatcher.config.Collect; err == nil && collect != nil {
		err = collect(ctx, order)
	}
	switch {
	case ctx.Err() != nil:
	case err == nil || errors.Is(err, adapters.ErrStaging):
		rn.tell(order, report{Progress: p, err: err})
	default:
		rn.logFailure(ctx, &order.Run, err)
		rn.queue.update(order.Key, func(r *run) { r.report.collecting = false })
		background.Sleep(ctx, retryInterval)
	}
}

func (rn *runner) turnsToCollect(order *Order) chan struct{} {
	byRclone := slices.ContainsFunc(order.Program.Outputs, func(o agreement.OutputFile) bool { return o.To != "" })
	byStaging := slices.ContainsFunc(order.Program.Staging, func(t agreement.Transfer) bool { return t.Target != "" })
	if byRclone || byStaging {
		return rn.uploadTurns
	}
	return rn.collectTurns
}

// call does something slow for an order in the background. The order is not polled meanwhile.
func (rn *runner) call(ctx context.Context, order *Order, turns chan struct{}, work func(context.Context, *Order)) {
	ctx, interrupt := context.WithCancel(ctx)
	rn.queue.update(order.Key, func(r *run) {
		r.interrupt = interrupt
		r.mayHaveBegun = true
	})
	rn.calls.Go(func() {
		turns <- struct{}{}
		work(ctx, order)
		<-turns
		interrupt()
		rn.queue.update(order.Key, func(r *run) { r.interrupt = nil })
		rn.queue.changed[rn.track].Raise()
	})
}

// tell records a report, and lets the run's agreement know.
func (rn *runner) tell(order *Order, news report) {
	rn.queue.update(order.Key, func(r *run) {
		if news.Stage >= adapters.Running {
			news.since = cmp.Or(r.report.since, rn.now())
		}
		news.alive = r.report.alive
		r.report = news
	})
	rn.dispatcher.config.Notify(order.Agreement)
}
