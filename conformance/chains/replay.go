package chains

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// replay is one run of the log and one stream of chains, on a virtual clock.
type replay struct {
	*Options
	strategy
	workflow *workflow.Workflow
	sites    []*site
	arrivals []int64  // of the chains still to come
	active   []*chain // oldest first
	ready    []*chain // those whose task has ended at this instant
	now      int64
	outcome
}

// outcome is what a replay measured, in seconds.
type outcome struct {
	turnarounds, chains int64
	waits, jobs         int64
	missed              int
}

func siteName(i int) string { return strconv.Itoa(i) }

// newWorkflow returns the VIOLA paper's chain: three tasks of one length, the
// first with three quarters of the others' CPUs.
func (r *replay) newWorkflow(cpus, minutes int64) *workflow.Workflow {
	w := &workflow.Workflow{}
	for i, cores := range []int64{max(1, cpus*3/4), cpus, cpus} {
		t := workflow.Task{Name: strconv.Itoa(i), Demand: adapters.Demand{Cores: cores}, Fixed: minutes * 60, Deadline: slottable.Never}
		if i > 0 {
			t.After = []workflow.Edge{{From: i - 1}}
		}
		if !r.anySite {
			t.Sites = []string{siteName(r.home(i))}
		}
		w.Tasks = append(w.Tasks, t)
		w.Groups = append(w.Groups, []int{i})
	}
	return w
}

// run goes on until every job and chain has ended.
func (r *replay) run(ctx context.Context) error {
	for r.now = r.next(); r.now != slottable.Never; r.now = r.next() {
		if err := r.step(); err != nil {
			return fmt.Errorf("%s, at second %d: %w", r.name, r.now, err)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	for _, s := range r.sites {
		r.waits += s.waits
		r.jobs += s.count
	}
	return nil
}

func (r *replay) next() int64 {
	next := slottable.Never
	if len(r.arrivals) > 0 {
		next = r.arrivals[0]
	}
	for _, s := range r.sites {
		next = min(next, s.next())
	}
	for _, c := range r.active {
		if c.started < len(c.booked) {
			next = min(next, c.booked[c.started].Start)
		}
	}
	return next
}

// step does all that happens at one instant.
func (r *replay) step() error {
	ended := false
	for _, s := range r.sites {
		ended = s.finish(r.now, r.taskEnded) || ended
		s.admit(r.now)
	}
	for _, c := range r.ready {
		r.submit(c)
	}
	r.ready = r.ready[:0]
	if ended && r.moves {
		for _, c := range r.active {
			r.pull(c)
		}
	}
	if len(r.arrivals) > 0 && r.arrivals[0] == r.now {
		c := &chain{arrival: r.now}
		r.arrivals = r.arrivals[1:]
		r.active = append(r.active, c)
		if !r.books {
			r.submit(c)
		} else if err := r.book(c); err != nil {
			return err
		}
	}
	for _, c := range r.active {
		if err := r.startIfDue(c); err != nil {
			return err
		}
	}
	for i, s := range r.sites {
		s.backfill(r.now)
		if s.idle < 0 {
			return fmt.Errorf("site %d is overbooked by %d CPUs", i, -s.idle)
		}
	}
	return nil
}

func (r *replay) startIfDue(c *chain) error {
	if c.started == len(c.booked) || c.booked[c.started].Start > r.now {
		return nil
	}
	if c.done < c.started {
		return fmt.Errorf("task %d is booked to start before its predecessor ends", c.started+1)
	}
	r.sites[c.booked[c.started].Site].start(r.job(c), r.now)
	c.started++
	return nil
}

func (r *replay) taskEnded(c *chain) {
	if r.books && r.now > c.promised[c.done].End {
		r.missed++
	}
	c.done++
	if c.done == len(r.workflow.Tasks) {
		r.turnarounds = r.turnarounds + r.now - c.arrival
		r.chains++
		r.active = slices.DeleteFunc(r.active, func(other *chain) bool { return other == c })
	} else if !r.books {
		r.ready = append(r.ready, c)
	}
}
