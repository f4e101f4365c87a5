package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/background"
)

// queue is the orders of one site, and how each stands.
type queue struct {
	changed map[track]background.Signal

	mu   sync.Mutex
	runs map[string]*run // by key
}

// track is a kind of run that has a runner of its own. Runs in pilots are asked after far more
// often than a scheduler could bear, and must not wait for its answers about other runs.
type track int

const (
	alone track = iota
	inPilots
)

func trackOf(order *Order) track {
	if order.Lanes > 0 {
		return inPilots
	}
	return alone
}

// run is an order, with what is known of it since the service started.
type run struct {
	order  *Order
	report report

	launches    int
	launchError error // of the last launch
	// mayHaveBegun is set once the site may have heard of the order.
	mayHaveBegun bool
	// evicted is set if the run was cancelled because its loan was recalled.
	evicted bool
	// interrupt is set while a launch or an upload is under way, and ends it.
	interrupt context.CancelFunc
}

// report is what a site has said of a run.
type report struct {
	adapters.Progress
	since int64 // when the run was first seen running
	alive int64 // when it was last seen not to be over
	err   error // why it could not be launched, or its files could not be sent
	// collecting is set while the files of a run that has succeeded are being sent.
	collecting bool
	// stuck is set if the site still had the run long after its deadline.
	stuck bool
}

func newQueue() *queue {
	changed := map[track]background.Signal{alone: background.NewSignal(), inPilots: background.NewSignal()}
	return &queue{changed: changed, runs: map[string]*run{}}
}

func (q *queue) recover(order *Order) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.runs[order.Key] = &run{order: order, mayHaveBegun: true}
}

// put adds an order, or replaces the one with its key.
func (q *queue) put(order *Order) {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.runs[order.Key]
	if r == nil {
		r = &run{}
		q.runs[order.Key] = r
	}
	r.order = order
	if order.Cancelled && r.interrupt != nil {
		r.interrupt()
	}
	q.changed[trackOf(order)].Raise()
}

func (q *queue) remove(key string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.runs, key)
}

func (q *queue) keys() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Keys(q.runs))
}

// get returns a copy of a run. It is the zero value if there is none with the key.
func (q *queue) get(key string) run {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r := q.runs[key]; r != nil {
		return *r
	}
	return run{}
}

// update changes a run, if the queue still has it.
func (q *queue) update(key string, change func(*run)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r := q.runs[key]; r != nil {
		change(r)
	}
}

// toPoll returns the runs that the site must be asked about.
func (q *queue) toPoll(t track) []*adapters.Run {
	q.mu.Lock()
	defer q.mu.Unlock()
	var open []*adapters.Run
	for _, r := range q.runs {
		if trackOf(r.order) == t && r.interrupt == nil && (!r.report.Over() || r.order.Cancelled) {
			open = append(open, &r.order.Run)
		}
	}
	return open
}

func (q *queue) coresOfLoan(key string) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	var cores int64
	for _, r := range q.runs {
		if r.order.Loan == key && !r.report.Over() {
			cores += r.order.Claim.Cores
		}
	}
	return cores
}
