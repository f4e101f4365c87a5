// Package dispatch has sites run programs, for workflows, bags and standbys alike.
//
// An order is stored before its site hears of it, under a key that the site runs
// at most once, so a restart finds the order instead of making another. Each site
// has a queue and a runner of its own, so a site that hangs delays only its own runs.
//
// Submit, Cancel and Follow add their writes to the caller's change, and take
// effect when that change is durable. The package decides who is at fault for how
// a run ended, but not what follows from that.
package dispatch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// orders has each run by its key, until the run has ended.
const orders store.Table[Order] = "runs"

// Order tells a site to run a program or, once Cancelled, to end it.
type Order struct {
	adapters.Run
	Site      string `json:"site"`
	Cancelled bool   `json:"cancelled,omitzero"`
	// Loan is the key of the reservation that the run has borrowed, if it has.
	Loan string `json:"loan,omitempty"`
}

// Attempt is what the owner of a run stores in order to follow it.
type Attempt struct {
	Key      string        `json:"key"`
	Site     string        `json:"site"`
	User     adapters.User `json:"user,omitzero"`
	Host     string        `json:"host,omitempty"`
	Ordered  int64         `json:"ordered"`
	Began    int64         `json:"began,omitzero"` // when it was first seen running
	Task     string        `json:"task,omitempty"`
	Deadline int64         `json:"deadline,omitzero"`
}

// Run returns as much of the attempt's run as an executor needs to find it.
func (a Attempt) Run(agreement string) *adapters.Run {
	run := &adapters.Run{Key: a.Key, Agreement: agreement, Task: a.Task, User: a.User, Deadline: a.Deadline}
	if a.Host != "" {
		run.Claim.Hosts = []string{a.Host}
	}
	return run
}

// Config is what a Dispatcher is made of.
type Config struct {
	Store store.Reader
	// Apply makes a change durable.
	Apply func(context.Context, *negotiation.Change) error
	// Notify tells an agreement that there is news of its runs, or a place to borrow. It must not block.
	Notify func(agreement string)
	// Collect, if set, is called for each run that has succeeded. Its errors count as those of adapters.Files.
	Collect func(context.Context, *Order) error
	Now     func() time.Time
	Log     *slog.Logger
}

// Dispatcher keeps the orders of all sites. It is safe for concurrent use.
type Dispatcher struct {
	config  Config
	started int64
	loans   *Loans

	mu     sync.Mutex
	queues map[string]*queue // by site
}

// New returns a dispatcher with no orders.
func New(config Config) *Dispatcher {
	return &Dispatcher{config: config, started: config.Now().Unix(), loans: newLoans(config.Notify), queues: map[string]*queue{}}
}

// Recover reads the orders and the loans from the store.
func (d *Dispatcher) Recover() error {
	err := orders.Each(d.config.Store, store.Range{}, func(_ string, order *Order) error {
		d.queue(order.Site).recover(order)
		return nil
	})
	if err != nil {
		return err
	}
	return d.loans.recover(d.config.Store)
}

// Loans returns the places that are lent to best-effort work.
func (d *Dispatcher) Loans() *Loans { return d.loans }

func (d *Dispatcher) queue(site string) *queue {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.queues[site] == nil {
		d.queues[site] = newQueue()
	}
	return d.queues[site]
}

// Submit orders a run, or replaces the order that has the same key.
func (d *Dispatcher) Submit(change *negotiation.Change, order *Order) {
	orders.Put(&change.Writes, order.Key, order)
	change.Merge(&negotiation.Change{After: func(context.Context) { d.queue(order.Site).put(order) }})
}

// Prolong gives a run that was ordered in an earlier change a later deadline.
func (d *Dispatcher) Prolong(change *negotiation.Change, key string, deadline int64) error {
	order, err := orders.Get(d.config.Store, key)
	if err != nil {
		return err
	}
	order.Deadline = deadline
	d.Submit(change, order)
	return nil
}

// Cancel ends a run. Nothing more is heard of it.
func (d *Dispatcher) Cancel(change *negotiation.Change, agreement string, attempt Attempt) {
	order := &Order{Site: attempt.Site, Run: *attempt.Run(agreement), Cancelled: true}
	if earlier := d.queue(attempt.Site).get(attempt.Key).order; earlier != nil {
		order.Lanes = earlier.Lanes
	}
	d.Submit(change, order)
}

// Forget drops the order of a run that has ended, or whose site is gone.
func (d *Dispatcher) Forget(change *negotiation.Change, attempt Attempt) {
	orders.Delete(&change.Writes, attempt.Key)
	change.Merge(&negotiation.Change{After: func(context.Context) { d.queue(attempt.Site).remove(attempt.Key) }})
}

// RemoveSite drops the orders of a site that is gone for good.
func (d *Dispatcher) RemoveSite(ctx context.Context, site string) error {
	change := &negotiation.Change{}
	for _, key := range d.queue(site).keys() {
		orders.Delete(&change.Writes, key)
	}
	d.mu.Lock()
	delete(d.queues, site)
	d.mu.Unlock()
	return d.config.Apply(ctx, change)
}

// Borrowed returns how many cores of a lent place are in use by the runs that have borrowed it.
func (d *Dispatcher) Borrowed(place Place) int64 { return d.queue(place.Site).coresOfLoan(place.Key) }
