package sites

import (
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
)

// Fault is what a site's state means for a reservation. The zero value is no fault.
type Fault struct {
	Reason string
	// Certain is set if the fault will not pass by itself.
	Certain bool
	// Gone is set if the whole site will never answer again.
	Gone bool
}

// NodeFaults are the faults of one reservation, by node.
type NodeFaults map[string]Fault

// Activity is what surveys have shown of the jobs in a reservation.
type Activity struct {
	// Jobs counts those that run or wait in it now.
	Jobs int
	// LastBusy is when it last had a job, and Needs is when the longest would reach its time limit.
	LastBusy, Needs int64
	// CoreSeconds is what jobs have had of it since the service started.
	CoreSeconds int64
}

// overrunSlack is how many seconds a job's limit may reach past its reservation
// without a warning. Limits are whole minutes.
const overrunSlack = 2 * 60

// Overruns reports whether a job will be killed if the reservation ends at a time.
func (a Activity) Overruns(end int64) bool { return a.Needs > end+overrunSlack }

// health is how a foreign site is keeping Parley's reservations. Site.mu guards it.
type health struct {
	heard  int64 // when the site last answered
	silent bool  // that was longer ago than the grace period
	// The maps are replaced with each survey, and never changed.
	faults   map[string]NodeFaults // by key
	faulty   map[string]bool       // the owners of the keys in faults
	activity map[string]Activity   // by key
}

// findFaults returns the faults that a survey shows for the held reservations, by key.
func findFaults(survey *adapters.Survey, ours *entries, site string, now int64) map[string]NodeFaults {
	down := downNodes(survey)
	othersOn := map[string][]*adapters.Reservation{}
	for i, entry := range survey.Reservations {
		for _, host := range entry.Hosts {
			if entry.Key == "" {
				othersOn[host] = append(othersOn[host], &survey.Reservations[i])
			}
		}
	}
	found := map[string]NodeFaults{}
	for key, r := range ours.Scan {
		if r.State != Held || r.End <= now {
			continue
		}
		collides := func(other *adapters.Reservation) bool { return other.Displaces(remainder(r.Claim, now)) }
		faults := NodeFaults{}
		for _, host := range r.Hosts {
			if slices.ContainsFunc(othersOn[host], collides) {
				faults[host] = Fault{Reason: fmt.Sprintf("the admin of %s has reserved its node %s for something else", site, host), Certain: true}
			} else if down[host] {
				faults[host] = Fault{Reason: fmt.Sprintf("its node %s at %s is down", host, site)}
			}
		}
		if len(faults) > 0 {
			found[key] = faults
		}
	}
	return found
}

// noteHealth takes in a survey's faults and jobs, and returns the owners for whom
// something is new. It needs Site.mu.
func (f *foreign) noteHealth(survey *adapters.Survey, faults map[string]NodeFaults) (affected []string) {
	now := f.site.directory.now()
	activity := f.activityIn(survey, now)
	faulty := map[string]bool{}
	for key, r := range f.site.book.entries.Scan {
		if faults[key] != nil {
			faulty[r.Owner] = true
		}
		beginsToOverrun := activity[key].Overruns(r.End) && !f.activity[key].Overruns(r.End)
		if r.State == Held && (beginsToOverrun || f.silent || !maps.Equal(faults[key], f.faults[key])) {
			affected = append(affected, r.Owner)
		}
	}
	f.health = health{heard: now, faults: faults, faulty: faulty, activity: activity}
	return affected
}

func (f *foreign) activityIn(survey *adapters.Survey, now int64) map[string]Activity {
	activity := map[string]Activity{}
	for key, was := range f.activity {
		if _, held := f.site.book.entries.Get(key); held {
			activity[key] = Activity{LastBusy: was.LastBusy, CoreSeconds: was.CoreSeconds}
		}
	}
	for _, job := range survey.Running {
		if job.Reservation == "" {
			continue
		}
		a := activity[job.Reservation]
		a.Jobs++
		a.LastBusy = now
		a.Needs = max(a.Needs, now+job.Seconds)
		if job.Seconds > 0 && len(job.Hosts) > 0 {
			a.CoreSeconds += job.Cores * (now - f.heard)
		}
		activity[job.Reservation] = a
	}
	return activity
}

// noteSilence returns the owners at a site that has just been silent for longer than
// the grace period. It needs Site.mu.
func (f *foreign) noteSilence() (affected []string) {
	d := f.site.directory
	if f.silent || d.now()-f.heard < int64(d.config.Grace.Seconds()) {
		return nil
	}
	f.silent = true
	for _, r := range f.site.book.entries.Scan {
		if r.State == Held {
			affected = append(affected, r.Owner)
		}
	}
	return affected
}

// HasFaults reports whether Fault could find anything wrong with an owner's reservations at a site.
func (d *Directory) HasFaults(site, owner string) bool {
	s := d.Find(site)
	if s == nil {
		return true
	}
	if !s.Foreign() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.foreign.gone() || s.foreign.silent || s.foreign.faulty[owner]
}

// Fault returns the worst that is known of some nodes of a reservation.
func (d *Directory) Fault(site, key string, hosts []string) Fault {
	s := d.Find(site)
	if s == nil {
		return Fault{Reason: fmt.Sprintf("its site, %s, is no longer configured", site), Certain: true}
	}
	if !s.Foreign() {
		return Fault{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.foreign
	if f.gone() {
		return Fault{Reason: fmt.Sprintf("%s is no more: %v", site, f.problem), Certain: true, Gone: true}
	}
	if f.silent {
		return Fault{Reason: fmt.Sprintf("%s has not answered since %s", site, api.FormatTime(f.heard))}
	}
	var worst Fault
	for _, host := range hosts {
		fault := f.faults[key][host]
		if worst.Reason == "" || fault.Certain && !worst.Certain {
			worst = fault
		}
	}
	return worst
}

// Activity returns what is known of the jobs in a reservation, and whether the site answered its last survey.
func (d *Directory) Activity(site, key string) (a Activity, current bool) {
	s := d.Find(site)
	if s == nil {
		return a, false
	}
	if !s.Foreign() {
		return a, true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A survey cannot tell which of a lease's jobs are whose, so each of its tasks counts as busy while any is.
	if r, found := s.book.entries.Get(key); found && r.sublet() {
		var shared Activity
		if backing := s.leased.backingOf(r); backing != nil {
			shared = s.foreign.activity[backing.Key]
		}
		return Activity{Jobs: shared.Jobs, LastBusy: shared.LastBusy}, s.foreign.problem == nil
	}
	return s.foreign.activity[key], s.foreign.problem == nil
}
