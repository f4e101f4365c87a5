package sites

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/background"
)

const (
	defaultMaxReservations = 20
	// minGain is the fewest seconds that a move must gain to be worth a call to a site.
	minGain = 2 * 60
	// suspension is how many seconds a site takes no bookings after it has granted less than was asked.
	suspension = 60
)

var errNotHeard = errors.New("it has not answered yet")

// foreign is a site with a scheduler of its own. Parley surveys it, and keeps the two books in step.
type foreign struct {
	site   *Site
	caller *caller
	mender *mender
	keeper *keeper
	// pool is the site's pool as last seen, if Parley leases at the site.
	pool atomic.Pointer[adapters.Pool]

	// Site.mu guards the rest.
	rounds
	health
	problem        error // why the last survey failed
	suspendedUntil int64
	surveyedAt     int64
	others         []adapters.Claim // other people's reservations, as last surveyed
	load           int              // how many jobs, others' reservations and dead nodes the site last had
	forSale        *adapters.Pool   // the cluster as the buying agent sees it, or nil
	unknown        []string         // reservations with Parley's tag that are not in the book
}

func newForeign(s *Site, scheduler adapters.Scheduler) *foreign {
	f := &foreign{site: s, caller: newCaller(s, scheduler), problem: errNotHeard}
	f.wake = background.NewSignal()
	f.mender = &mender{site: s, caller: f.caller}
	f.keeper = &keeper{site: s, caller: f.caller, wake: background.NewSignal()}
	f.heard = s.directory.started
	return f
}

func (f *foreign) open(context.Context) error {
	return errors.Join(f.mender.loadCheckpoint(), f.loadPool())
}

func (f *foreign) knows(client string) bool {
	s := f.site
	if survey := s.survey.Load(); survey != nil && survey.Policy != nil {
		return slices.Contains(survey.Clients, client)
	}
	_, mapped := s.Users[client]
	return mapped || s.Open
}

func (f *foreign) leasePool() *adapters.Pool { return f.pool.Load() }

func (f *foreign) describe(snapshot *Snapshot, client string, now int64) {
	snapshot.Foreign = true
	snapshot.MinGain = minGain
	snapshot.MaxTasks = int(cmp.Or(f.site.limits.rules.MaxReservations, defaultMaxReservations))
	snapshot.Faults = f.faults
	snapshot.SurveyedAt = f.surveyedAt
	snapshot.Others = f.others
	// A price is paid for each task, so nobody would pay for an envelope's idle time.
	if !snapshot.Rates.Priced() {
		snapshot.Nodes = snapshot.Hosts
	}
	if f.forSale != nil && f.knows(client) {
		snapshot.ForSale = f.forSale
	}
	snapshot.Away = f.problem != nil && !f.gone()
	snapshot.leaseClosed = f.unavailable()
	snapshot.Closed = cmp.Or(snapshot.Closed, f.closed(now))
}

// unavailable returns the Fault that closes the site and its leases alike, or nil. It needs Site.mu.
func (f *foreign) unavailable() error {
	switch {
	case f.gone():
		return agreement.NeverFits.Fault("is gone (%v)", f.problem)
	case f.problem != nil:
		return agreement.Unavailable.Fault("cannot be reached (%v)", f.problem)
	case f.site.directory.Guard.unconfirmed():
		return agreement.Unavailable.Fault(awaitsConfirmation)
	case f.site.paused:
		return errPaused
	}
	return nil
}

// closed returns the Fault that keeps clients from booking outside their leases, or nil. It needs Site.mu.
func (f *foreign) closed(now int64) error {
	switch {
	case f.problem == nil && f.site.leasesOnly():
		return agreement.Forbidden.Fault(onlyLeases)
	case f.problem == nil && f.suspendedUntil > now:
		return agreement.Unavailable.Fault("is out of use for a minute, since %v", errShortGrant)
	}
	return f.unavailable()
}

// gone needs Site.mu.
func (f *foreign) gone() bool { return errors.Is(f.problem, adapters.ErrGone) }

// problem returns why the site's last survey failed, or nil. It needs s.mu.
func (s *Site) problem() error {
	if s.foreign == nil {
		return nil
	}
	return s.foreign.problem
}

// Problem returns why the site's last survey failed, or nil.
func (s *Site) Problem() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.problem()
}

// Gone reports whether the site will never answer again.
func (s *Site) Gone() bool { return errors.Is(s.Problem(), adapters.ErrGone) }
