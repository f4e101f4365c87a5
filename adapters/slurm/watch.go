package slurm

import (
	"maps"
	"sync"
	"time"

	"parley.example/parley/adapters"
)

const (
	// A user's jobs are listed again after a tenth of the time for which they have
	// not changed, and after longestRest at the latest.
	restFraction = 10
	longestRest  = 10 * time.Second
	// rememberCancelled is how long a job may take to end once Parley has cancelled it.
	rememberCancelled = time.Hour
)

// jobWatch spares the controller questions about jobs that are not changing, and
// remembers which jobs Parley has cancelled. A restart may lose all of it.
type jobWatch struct {
	mu        sync.Mutex
	listings  map[string]listing   // by user
	cancelled map[string]time.Time // by the key of a run or a reservation
}

// listing is one user's jobs, by name, as they were last read.
type listing struct {
	jobs          map[string]job
	read, changed time.Time
}

// recent returns a user's jobs, unless it is time to read them again.
func (w *jobWatch) recent(user string, now time.Time) map[string]job {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.listings[user]
	rest := min(longestRest, last.read.Sub(last.changed)/restFraction)
	if now.Sub(last.read) >= rest {
		return nil
	}
	return last.jobs
}

func (w *jobWatch) store(user string, jobs map[string]job, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.listings == nil {
		w.listings = map[string]listing{}
	}
	next := listing{jobs: jobs, read: now, changed: now}
	if last, known := w.listings[user]; known && maps.Equal(last.jobs, jobs) {
		next.changed = last.changed
	}
	w.listings[user] = next
}

// wake has a user's jobs read at the next poll, since Parley has changed one.
func (w *jobWatch) wake(user string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.listings, user)
}

func (w *jobWatch) noteCancelled(key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cancelled == nil {
		w.cancelled = map[string]time.Time{}
	}
	maps.DeleteFunc(w.cancelled, func(_ string, at time.Time) bool { return time.Since(at) > rememberCancelled })
	w.cancelled[key] = time.Now()
}

func (w *jobWatch) wasCancelled(key string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, found := w.cancelled[key]
	return found
}

// pilotWatch remembers how the jobs of each agreement's pilots stood.
type pilotWatch struct {
	mu     sync.Mutex
	checks map[string]pilotCheck // by agreement
}

type pilotCheck struct {
	jobs          map[string]adapters.Progress // by name
	read, changed time.Time
}

// recent returns what was last found of an agreement's pilots, and whether it is time to look again.
func (w *pilotWatch) recent(agreement string, standIns map[string]*adapters.Run) (jobs map[string]adapters.Progress, due bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.checks[agreement]
	rest := min(longestRest, last.read.Sub(last.changed)/restFraction)
	for _, r := range standIns {
		if time.Now().Unix() >= r.Deadline-closeToDeadline {
			rest = 0
		}
	}
	return last.jobs, len(standIns) > 0 && time.Since(last.read) >= max(time.Second, rest)
}

func (w *pilotWatch) store(agreement string, jobs map[string]adapters.Progress) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.checks == nil {
		w.checks = map[string]pilotCheck{}
	}
	maps.DeleteFunc(w.checks, func(_ string, c pilotCheck) bool { return time.Since(c.read) > 2*longestRest })
	next := pilotCheck{jobs: jobs, read: time.Now(), changed: time.Now()}
	if last, known := w.checks[agreement]; known && maps.Equal(last.jobs, jobs) {
		next.changed = last.changed
	}
	w.checks[agreement] = next
}
