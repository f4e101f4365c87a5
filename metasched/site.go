package metasched

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/plan"
)

const defaultMaxReservations = 20

// Site is a site as the admin set it up.
type Site struct {
	Name    string
	Kind    string // the adapter's name
	Adapter adapters.Site
	Speed   float64
	Policy  adapters.Policy
	// Users maps clients to the site's users. Nobody else books at a foreign site, or
	// has programs run at any.
	Users map[string]adapters.User
	// Open lets clients with no user book at a foreign site, unless that names its own.
	Open bool
	// Clients, if not nil, are the only ones that may book it.
	Clients []string
	// Owner is the client who may sell it, and who is paid its Prices.
	Owner  string
	Prices Prices
	// Buys lets the buying agent lease at a foreign site, for the clients that may book it.
	Buys bool
	// Executor, if set, runs the programs of the clients in Users.
	Executor adapters.Executor
	// Volunteers marks a site whose nodes are other people's, each with clients and
	// a price of its own. It gets only the work that names it.
	Volunteers bool
	Shares     Shares
	// Eviction is how many seconds best-effort work has to leave a standby's capacity.
	Eviction int64
}

// site is a site with what we know of it. Provider.mu guards what changes.
type site struct {
	Site
	scheduler adapters.Scheduler // nil at a built-in site
	pool      *adapters.Pool     // nil at a foreign one
	lessee    string             // set if it is what one client has leased of a site
	host      *site              // that site, or else itself
	runner    *runner            // nil if it has no executor
	barred    map[string]error   // by client: why the executor will not act as its user
	view      adapters.View      // nil until the site has answered

	rules  adapters.Policy                 // its Policy, within any that it has told of
	told   atomic.Pointer[adapters.Survey] // the last, if the site has a policy and clients of its own
	paused bool
	tally
	diary

	openings []int64 // times from which room has come free, since the last pass
	opening  chan struct{}

	// At a foreign site only.
	book     map[string]*reservation // by key; an entry is replaced, never changed
	clock    uint64                  // counts the changes to book
	problem  error                   // why the last survey failed
	stinted  int64                   // until when it is out of use for granting less than was asked
	heard    int64                   // when it last answered
	silent   bool                    // that was longer ago than the grace period
	survey   *adapters.Survey        // the last
	others   []adapters.Claim        // what that showed of others' reservations
	troubles map[string]troubles     // by key
	activity map[string]usage        // by key
	load     int                     // how many jobs and others' reservations it last had
	unknown  []string                // keys with our tag that we have no record of
	forgets  int64
	// leasable is its pool as last seen, if it is leased from.
	leasable atomic.Pointer[adapters.Pool]

	unconfirmed func() bool // the store was restored, so the site is only looked at

	mending    sync.Mutex // held while a survey's findings are acted on; guards checkpoint
	checkpoint checkpoint

	fresh   time.Time // until when the view needs no survey
	due     time.Time // of the next survey, if nobody asks sooner
	current *round    // the survey under way, or nil
	wanted  *round    // the next, if somebody waits for it
	wake    chan struct{}
}

var errNotHeard = errors.New("it has not answered yet")

func (p *Provider) newSite(config Site) *site {
	s := &site{Site: config, rules: config.Policy, opening: make(chan struct{}, 1), barred: map[string]error{}, heard: p.started}
	if s.host = s; config.Executor != nil {
		s.runner = newRunner(p, config.Executor)
		for client, user := range config.Users {
			s.barred[client] = config.Executor.Permits(user)
		}
	}
	if scheduler, ok := config.Adapter.(adapters.Scheduler); ok {
		s.scheduler, s.unconfirmed = guardedScheduler{scheduler, p.MayChangeSites}, p.unconfirmed
		s.book, s.problem, s.wake = map[string]*reservation{}, errNotHeard, make(chan struct{}, 1)
	}
	return s
}

func (s *site) foreign() bool { return s.scheduler != nil }

func (s *site) admits(client string) bool {
	_, known := s.Users[client]
	if told := s.told.Load(); told != nil {
		known = slices.Contains(told.Clients, client) || s.Volunteers && slices.Contains(told.Clients, anyone)
	} else if s.Open || !s.foreign() {
		known = true
	}
	return known && (s.Clients == nil || slices.Contains(s.Clients, client))
}

// userFor returns who a client is at a foreign site. One with clients of its own maps them itself.
func (s *site) userFor(client string) adapters.User {
	if s.told.Load() != nil || s.Open {
		return adapters.User{Name: client}
	}
	return s.Users[client]
}

// runsAs returns the user as whom the site, which may be nil, runs a client's
// programs, or a Fault.
func (s *site) runsAs(client string) (adapters.User, error) {
	if s == nil || s.runner == nil {
		return adapters.User{}, errRunsNothing
	}
	user, mapped := s.Users[client]
	if s.Volunteers { // each checks for itself
		user, mapped = adapters.User{Name: client}, true
	}
	if s.Open { // its agent says whose programs it runs
		user = adapters.User{Name: client}
		if err := s.Executor.Permits(user); err != nil {
			return user, agreement.Forbidden.Fault("does not run programs for the client %s (%v)", client, err)
		}
		return user, nil
	}
	if !mapped {
		return user, agreement.Forbidden.Fault("does not run programs for the client %s", client)
	} else if err := s.barred[client]; err != nil {
		return user, agreement.Forbidden.Fault("cannot run programs for the client %s (%v)", client, err)
	}
	return user, nil
}

var errRunsNothing = agreement.Forbidden.Fault("runs no programs: its admin has listed nobody under execute")

func (s *site) timing() adapters.Timing {
	if s == nil || s.runner == nil {
		return adapters.Timing{}
	}
	return s.Executor.Timing()
}

// forPlanning returns the site as a client sees it, on the live view.
func (s *site) forPlanning(client string, now int64) plan.Site {
	ps := plan.Site{Name: s.Name, Speed: s.Speed, View: s.view, StartDelay: s.timing().StartDelay, MinStay: s.timing().MinStay, Leased: s.lessee != "", Unlisted: s.Volunteers}
	if _, ps.NoPrograms = s.runsAs(client); s.foreign() {
		ps.MaxTasks, ps.MinGain = int(cmp.Or(s.rules.MaxReservations, defaultMaxReservations)), foreignGain
		// A price is paid for each task, so nobody would pay for an envelope's idle time.
		if !s.priced() && !s.Volunteers && s.survey != nil {
			ps.Nodes = s.survey.Nodes
		}
	}
	switch {
	case !s.admits(client) && s.Volunteers:
		ps.Closed = agreement.Forbidden.Fault("has no machine that works for the client %s", client)
	case !s.admits(client):
		ps.Closed = agreement.Forbidden.Fault("is not open to the client %s: ask its admin", client)
	case s.host.problem != nil:
		ps.Closed = agreement.Unavailable.Fault("cannot be reached (%v)", s.host.problem)
	case s.leasesOnly():
		ps.Closed = agreement.Forbidden.Fault(notOpened)
	case s.foreign() && s.unconfirmed():
		ps.Closed = agreement.Unavailable.Fault(awaitsConfirmation)
	case s.stinted > now:
		ps.Closed = agreement.Unavailable.Fault("is out of use for a minute, since %v", errShortGrant)
	case s.paused || s.foreign() && s.host.paused:
		ps.Closed = agreement.Unavailable.Fault("is paused by its admin")
	}
	return ps
}

// limit narrows a view of the site to what its rules allow a client now. It needs Provider.mu.
func (s *site) limit(view adapters.View, client string, now int64) adapters.View {
	used := adapters.Usage{}
	if s.rules.CoreHoursPerWeek > 0 {
		maps.Copy(used, s.usage(client))
	}
	return s.rules.For(s.survey.For(s.withoutUnwilling(view, client), client, nil), used, now)
}

// enter adds a reservation to the site's memory.
func (s *site) enter(r *reservation) {
	s.note(r)
	if s.count(r, +1); s.view != nil {
		r.each(s.view.Occupy)
	}
	if s.foreign() {
		s.host.clock++
		entry := *r
		entry.changed = s.host.clock
		s.book[r.Key] = &entry
	}
}

// remove undoes enter.
func (s *site) remove(r *reservation) {
	if s.foreign() {
		key := r.Key
		if r = s.book[key]; r == nil {
			return
		}
		delete(s.book, key)
	}
	delete(s.entries, r.Key)
	if s.count(r, -1); s.view != nil {
		r.each(s.view.Release)
	}
}

func (s *site) replace(was, is *reservation) {
	s.remove(was)
	s.enter(is)
}

// update replaces a foreign reservation with a later state of it. An earlier
// one, from a change whose After was overtaken, is ignored.
func (s *site) update(r *reservation) {
	if was := s.book[r.Key]; was != nil && stateOrder[was.State] <= stateOrder[r.State] {
		s.replace(was, r)
	}
}
