package sites

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/billing"
)

// Spec is a site as its admin set it up.
type Spec struct {
	Name    string
	Kind    string // the adapter's name
	Adapter adapters.Site
	Speed   float64
	Policy  adapters.Policy
	// Users maps clients to the site's users. No other client books at a foreign
	// site, or has programs run at any site.
	Users map[string]adapters.User
	// Open marks a foreign site that is told clients' names, and maps them to users itself.
	Open bool
	// Clients, if not nil, are the only ones that may book the site.
	Clients []string
	// Owner is the client who may sell the site, is paid its Prices, and pays for its faults.
	Owner  string
	Prices billing.Prices
	// Buys lets the buying agent lease at a foreign site, for the clients that may book it.
	Buys bool
	// Executor, if set, runs programs.
	Executor adapters.Executor
	// Team marks a site whose nodes are other people's machines, each with clients
	// and a wage of its own. It gets only the work that names it.
	Team   bool
	Shares Shares
	// Eviction is how many seconds best-effort work has to leave a standby's capacity.
	Eviction int64
}

// Shares is how a site divides a core, in hundredths. The zero value is a site that does not.
type Shares struct {
	// System is the part that applications never get, and Minimum is the least share of the rest.
	System, Minimum int64
}

// kind is what differs between a built-in site, a foreign one and a team.
type kind interface {
	// open loads what the site needs before its reservations are entered.
	open(ctx context.Context) error
	// watch keeps the site's view up to date until ctx ends.
	watch(ctx context.Context)
	// knows reports whether the site has an identity for the client.
	knows(client string) bool
	// describe adds to a snapshot what is particular to the kind. It needs Site.mu.
	describe(snapshot *Snapshot, client string, now int64)
	// leasePool returns the shape of the site's leases, or nil if it can have none.
	leasePool() *adapters.Pool
}

// Site is one site, with all that Parley knows of it. It takes the lock for its
// parts (book, limits and leasedRoom), which have none of their own.
type Site struct {
	Spec
	directory *Directory
	kind      kind
	foreign   *foreign         // the kind again, if the site has a scheduler of its own
	barred    map[string]error // by client: why the executor will not act as the client's user
	stop      context.CancelFunc
	// survey is the latest, or nil if the site has not answered yet. It is never changed.
	survey atomic.Pointer[adapters.Survey]
	// Openings is the room that has come free, and has not been offered to anybody yet.
	Openings *Openings

	// mu guards the fields below, and those of the kind.
	mu     sync.Mutex
	book   book
	limits *limits
	leased *leasedRoom
	rates  billing.Rates
	paused bool
}

func newSite(d *Directory, spec Spec) *Site {
	s := &Site{
		Spec:      spec,
		directory: d,
		barred:    map[string]error{},
		Openings:  newOpenings(),
		limits:    newLimits(spec.Policy),
		rates:     billing.Rates{Prices: spec.Prices, Owner: spec.Owner},
	}
	s.leased = newLeasedRoom(s)
	s.book = book{limits: s.limits, leased: s.leased}
	if spec.Executor != nil {
		for client, user := range spec.Users {
			s.barred[client] = spec.Executor.Permits(user)
		}
	}
	scheduler, isForeign := spec.Adapter.(adapters.Scheduler)
	if !isForeign {
		s.kind = builtIn{s}
		return s
	}
	s.foreign = newForeign(s, scheduler)
	s.kind = s.foreign
	if spec.Team {
		s.kind = team{s.foreign}
	}
	return s
}

func (s *Site) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Foreign reports whether the site has a scheduler of its own, which has the last word. The site may be nil.
func (s *Site) Foreign() bool { return s != nil && s.foreign != nil }

// Admits reports whether a client may book the site.
func (s *Site) Admits(client string) bool {
	return s.kind.knows(client) && (s.Clients == nil || slices.Contains(s.Clients, client))
}

// mapsClients reports whether the site is told clients' names, rather than users'.
func (s *Site) mapsClients() bool {
	survey := s.survey.Load()
	return s.Open || s.Team || survey != nil && survey.Policy != nil
}

// UserFor returns who a client is at the site.
func (s *Site) UserFor(client string) adapters.User {
	if s.mapsClients() {
		return adapters.User{Name: client}
	}
	return s.Users[client]
}

var errRunsNothing = agreement.Forbidden.Fault("runs no programs: its admin has listed nobody under execute")

// RunsAs returns the user as whom the site runs a client's programs, or a Fault. The site may be nil.
func (s *Site) RunsAs(client string) (adapters.User, error) {
	if s == nil || s.Executor == nil {
		return adapters.User{}, errRunsNothing
	}
	user := s.UserFor(client)
	_, mapped := s.Users[client]
	switch {
	case s.mapsClients():
		return user, s.askPermission(user)
	case !mapped:
		return user, agreement.Forbidden.Fault("does not run programs for the client %s", client)
	case s.barred[client] != nil:
		return user, agreement.Forbidden.Fault("cannot run programs for the client %s (%v)", client, s.barred[client])
	}
	return user, nil
}

// askPermission asks the executor of a site that maps clients itself, and goes by its last survey.
func (s *Site) askPermission(client adapters.User) error {
	err := s.Executor.Permits(client)
	switch {
	case err == nil:
		return nil
	case s.survey.Load() == nil:
		return agreement.Unavailable.Fault("cannot be reached (%v)", s.Problem())
	}
	return agreement.Forbidden.Fault("does not run programs for the client %s (%v)", client.Name, err)
}

// Timing returns how fast the site starts programs. The site may be nil.
func (s *Site) Timing() adapters.Timing {
	if s == nil || s.Executor == nil {
		return adapters.Timing{}
	}
	return s.Executor.Timing()
}

// Reservation returns the book's entry for a key, or nil. The caller must not change it.
func (s *Site) Reservation(key string) *Reservation {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, _ := s.book.entries.Get(key)
	return r
}

// Book returns a copy of the site's reservations, by key. Copying takes constant time.
func (s *Site) Book() *btree.Map[string, *Reservation] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.book.entries.Copy()
}

// View returns a copy of the site's free time, or nil if the site has never answered.
func (s *Site) View() adapters.View {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.book.view == nil {
		return nil
	}
	return s.book.view.Fork()
}

// builtIn is a site that Parley manages itself. Its book is the only record of what is reserved.
type builtIn struct{ site *Site }

func (b builtIn) open(ctx context.Context) error {
	s := b.site
	survey, err := s.Adapter.Survey(ctx)
	if err != nil {
		return err
	}
	s.survey.Store(survey)
	s.book.view = adapters.NewView(survey, s.Policy, nil, nil, s.directory.now())
	return nil
}

func (builtIn) watch(context.Context) {}

func (builtIn) knows(string) bool { return true }

func (builtIn) describe(*Snapshot, string, int64) {}

func (b builtIn) leasePool() *adapters.Pool { return b.site.survey.Load().Pool }
