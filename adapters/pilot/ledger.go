package pilot

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"parley.example/parley/adapters"
)

// rescanAfter is how often a ledger looks for pilots that another process has submitted.
const rescanAfter = time.Second

// ledger is what the files of one agreement's pilots say. It learns even of its
// own process's orders by reading them, so a restart changes nothing.
type ledger struct {
	folder  string
	pilots  []*entry // in the order in which they were found
	runs    map[string]*run
	scanned time.Time
}

// entry is one pilot.
type entry struct {
	name   string
	orders *journal[order]
	news   *journal[news]

	job   *Job // nil until it is known to have been submitted
	state state
	ended *adapters.Progress
	// given has the runs that it was ordered to run, less some that have ended.
	given map[string]*run
}

type run struct {
	deadline  int64
	orderedTo []*entry
	begunIn   *entry
	cancelled bool
	result    *adapters.Progress
}

func (l *ledger) run(key string) *run {
	if l.runs[key] == nil {
		l.runs[key] = &run{}
	}
	return l.runs[key]
}

func (l *ledger) find(name string) *entry {
	if i := slices.IndexFunc(l.pilots, func(e *entry) bool { return e.name == name }); i >= 0 {
		return l.pilots[i]
	}
	return nil
}

func (l *ledger) add(name string) *entry {
	folder := filepath.Join(l.folder, name)
	e := &entry{name: name, orders: ordersIn(folder), news: newsIn(folder), given: map[string]*run{}}
	l.pilots = append(l.pilots, e)
	return e
}

// refresh reads all that is new.
func (l *ledger) refresh() error {
	if time.Since(l.scanned) >= rescanAfter {
		found, err := os.ReadDir(l.folder)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, folder := range found {
			if l.find(folder.Name()) == nil {
				l.add(folder.Name())
			}
		}
		l.scanned = time.Now()
	}
	for _, e := range l.pilots {
		if e.ended != nil || !e.takesOrders() && e.load() == 0 {
			continue
		}
		if err := l.read(e); err != nil {
			return err
		}
	}
	return nil
}

// read reads one pilot's files. One that is missing is still to be made, or the user has deleted it.
func (l *ledger) read(e *entry) error {
	// The pilot's end counts only once its last news has been read.
	var ended *adapters.Progress
	err := e.orders.read(func(o order) {
		if o.Ended != nil {
			ended = o.Ended
		}
		l.noteOrder(e, o)
	})
	if err == nil {
		err = e.news.read(func(n news) { l.noteNews(e, n) })
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if ended != nil {
		e.ended = ended
	}
	return nil
}

func (l *ledger) noteOrder(e *entry, o order) {
	switch {
	case o.Job != nil:
		e.job = o.Job
	case o.Run != nil:
		r := l.run(o.Run.Key)
		r.deadline = o.Run.Deadline
		r.orderedTo = append(r.orderedTo, e)
		e.given[o.Run.Key] = r
	case o.Withdrawn:
		l.run(o.Key).result = &adapters.Progress{Stage: adapters.Killed}
	case o.Cancel:
		l.run(o.Key).cancelled = true
	case o.Deadline != 0:
		l.run(o.Key).deadline = o.Deadline
	}
}

func (l *ledger) noteNews(e *entry, n news) {
	switch {
	case n.Key == "":
		e.state = n.State
	case n.Result == nil:
		l.run(n.Key).begunIn = e
	case l.run(n.Key).result == nil && n.Result.Over():
		l.run(n.Key).result = n.Result
	}
}

func (e *entry) takesOrders() bool { return e.state != closed && e.state != unfit }

// load returns how many runs the pilot has that are not over.
func (e *entry) load() int {
	maps.DeleteFunc(e.given, func(_ string, r *run) bool { return r.result != nil || r.pilot() != e })
	return len(e.given)
}

// pilot returns the pilot that answers for a run. It is nil if each that was ordered to has closed first.
func (r *run) pilot() *entry {
	if r.begunIn != nil {
		return r.begunIn
	}
	if i := slices.IndexFunc(r.orderedTo, (*entry).takesOrders); i >= 0 {
		return r.orderedTo[i]
	}
	return nil
}

func (l *ledger) status(key string) Status {
	r := l.run(key)
	e := r.pilot()
	switch {
	case r.result != nil:
		return Status{Progress: *r.result}
	case e == nil:
		return Status{AsJob: slices.ContainsFunc(l.pilots, func(e *entry) bool { return e.state == unfit })}
	case e.ended != nil:
		return Status{Progress: *e.ended}
	case r.begunIn != nil:
		return Status{Progress: adapters.Progress{Stage: adapters.Running}, Pilot: e.name}
	}
	return Status{Progress: adapters.Progress{Stage: adapters.Waiting}, Pilot: e.name}
}

// roomFor returns a pilot that can take a run, or nil. It is the first such, so that any that are not needed fall idle.
func (l *ledger) roomFor(r *adapters.Run) *entry {
	for _, e := range l.pilots {
		job := e.job
		if job == nil || e.ended != nil || !e.takesOrders() || job.Reservation != r.Reservation || job.Host != r.Claim.Host() {
			continue
		}
		if job.Lanes > r.Lanes || job.Until != 0 && job.Until < r.Deadline {
			continue
		}
		// A wide pilot has all the cores, so another could not start. It is full only while a cancelled run is ending.
		if job.Lanes > 1 || e.load() == 0 {
			return e
		}
	}
	return nil
}
