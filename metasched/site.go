package metasched

import (
	"errors"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/plan"
)

// maxForeignReservations caps what one agreement may ask of one batch scheduler.
const maxForeignReservations = 20

// Site is a site as the admin set it up.
type Site struct {
	Name    string
	Kind    string // the adapter's name
	Adapter adapters.Site
	Speed   float64
	Policy  adapters.Policy
	// Users maps clients to the site's users. Nobody else books at a foreign site.
	Users map[string]adapters.User
}

// site is a site with what we know of it. Provider.mu guards all but Site and
// scheduler.
type site struct {
	Site
	scheduler adapters.Scheduler // nil at a built-in site
	view      adapters.View      // nil until the site has answered

	// At a foreign site only.
	book    map[string]*reservation // by key; an entry is replaced, never changed
	clock   uint64                  // counts the changes to book
	problem error                   // why the last survey failed
	down    map[string]bool         // nodes
	unknown []string                // keys with our tag that we have no record of
	forgets int64

	mending    sync.Mutex // held while a survey's findings are acted on; guards checkpoint
	checkpoint checkpoint

	fresh   time.Time // until when the view needs no survey
	due     time.Time // of the next survey, if nobody asks sooner
	current *round    // the survey under way, or nil
	wanted  *round    // the next, if somebody waits for it
	wake    chan struct{}
}

var errNotHeard = errors.New("it has not answered yet")

func newSite(config Site) *site {
	s := &site{Site: config}
	if s.scheduler, _ = config.Adapter.(adapters.Scheduler); s.foreign() {
		s.book, s.problem, s.wake = map[string]*reservation{}, errNotHeard, make(chan struct{}, 1)
	}
	return s
}

func (s *site) foreign() bool { return s.scheduler != nil }

func (s *site) admits(client string) bool {
	_, mapped := s.Users[client]
	return mapped || !s.foreign()
}

// forPlanning returns the site as a client sees it, on the live view.
func (s *site) forPlanning(client string) plan.Site {
	ps := plan.Site{Name: s.Name, Speed: s.Speed, View: s.view}
	if s.foreign() {
		ps.MaxTasks = maxForeignReservations
	}
	if !s.admits(client) {
		ps.Closed = agreement.Forbidden.Fault("has no user for the client %s: ask its admin to add one", client)
	} else if s.problem != nil {
		ps.Closed = agreement.Unavailable.Fault("cannot be reached (%v)", s.problem)
	}
	return ps
}

// enter adds a reservation to the site's memory.
func (s *site) enter(r *reservation) {
	if s.view != nil {
		r.each(s.view.Occupy)
	}
	if s.foreign() {
		s.clock++
		entry := *r
		entry.changed = s.clock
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
	if s.view != nil {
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
