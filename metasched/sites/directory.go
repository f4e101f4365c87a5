// Package sites owns what Parley knows of each site: its view of free time, the
// reservations that Parley holds there, and its lots and leases. It knows nothing
// of tasks or terms. To it an agreement is only the id of a reservation's owner.
//
// A booking reads Snapshots, plans on them with no lock held, and then calls Claim.
// The resulting Transaction is held at the foreign sites, and committed or aborted.
//
// No scheduler has a prepare step, so a hold at a foreign site is a real reservation
// under a fresh key, which is recorded before the call. A key that is not committed
// becomes a tombstone, and only tombstoned keys are ever deleted at a site.
//
// The parts, and what each owns:
//
//	Directory   the list of sites, and their background work
//	Guard       whether this service may change any site
//	Leases      the lots that are on sale, and the leases that were sold
//	Site        one site's lock, its users and its latest survey
//	  book        Parley's reservations there, and the free time that they leave
//	  limits      the site's policy, and its tallies of each client
//	  leasedRoom  what each client can book within its leases
//	  Openings    room that has come free
//	foreign     when a site with a scheduler of its own is surveyed, and its health
//	  caller      the calls that change the scheduler's reservations
//	  mender      what is done when a survey differs from the book
//	  keeper      the reservations that back lots and leases
//
// Each site has one lock. It is never held across I/O or a plan, nor together with another site's.
package sites

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/background"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// Config is what a Directory is made of.
type Config struct {
	Store store.Reader
	Sites []Spec
	// Reconcile is how often each foreign site is compared with our records.
	Reconcile time.Duration
	// Grace is how long a site may be silent before what it holds is at risk.
	Grace time.Duration
	// Leadership, if set, returns an error unless this service is still the store's writer.
	Leadership func() error
	// Wanted reports whether an agreement still waits for the lease that it has bid for.
	Wanted func(need string) bool
	Now    func() time.Time
	// NewKey returns random letters and digits for a reservation's key.
	NewKey func() string
	Log    *slog.Logger
}

// Owners is how the directory reaches the agreements that own reservations. The
// directory holds no lock when it calls them.
type Owners interface {
	// Apply makes a change durable.
	Apply(ctx context.Context, change *negotiation.Change) error
	// LeaseEnded adds to a change the record of what a lease's reservation has taken of its client's quota.
	LeaseEnded(change *negotiation.Change, r *Reservation)
	// Notify tells an owner that there is news of its reservations. It must not block.
	Notify(owner string)
	// Mend calls mend while nothing else changes the owner, and stores the Finding,
	// if there is one. IsHold says that the owner has not been accepted yet.
	Mend(ctx context.Context, owner string, mend func(isHold bool) (*Finding, error)) error
	// Attend does the owners' background work at a site, until ctx ends.
	Attend(ctx context.Context, site *Site)
	// SiteGone is called when a site that is gone for good is removed.
	SiteGone(ctx context.Context, name string) error
}

// Directory is all sites. It is safe for concurrent use.
type Directory struct {
	// Guard is asked before each change at a site.
	Guard *Guard

	config  Config
	owners  Owners
	leases  *Leases
	started int64
	work    *background.Group

	sites atomic.Pointer[[]*Site] // the list is replaced, never changed

	mu      sync.Mutex // orders changes to the list
	running bool
}

// New returns a directory of the configured sites, without calling them.
func New(config Config) *Directory {
	d := &Directory{
		Guard:   newGuard(config.Leadership),
		config:  config,
		started: config.Now().Unix(),
		work:    background.NewGroup(),
	}
	d.leases = newLeases(d)
	d.sites.Store(new([]*Site))
	for _, spec := range config.Sites {
		d.Add(spec)
	}
	return d
}

// All returns the sites in the order in which they were added. The caller must not change the list.
func (d *Directory) All() []*Site { return *d.sites.Load() }

// Find returns the site with a name, or nil.
func (d *Directory) Find(name string) *Site {
	for _, s := range d.All() {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// Get is Find for a name that a client gave. Its error is a Fault.
func (d *Directory) Get(name string) (*Site, error) {
	if s := d.Find(name); s != nil {
		return s, nil
	}
	return nil, agreement.NotFound.Fault("there is no site %.60q", name)
}

// Leases returns the door through which markets sell and lease capacity.
func (d *Directory) Leases() *Leases { return d.leases }

// Add adds a site, in place of any that has its name and is gone. After Recover, it must
// be a foreign one at which nothing is booked yet.
func (d *Directory) Add(spec Spec) {
	if gone := d.Find(spec.Name); gone != nil {
		d.remove(gone)
	}
	s := newSite(d, spec)
	d.mu.Lock()
	defer d.mu.Unlock()
	all := append(slices.Clip(d.All()), s)
	d.sites.Store(&all)
	if d.running {
		d.start(s)
	}
}

// remove drops a site that is gone, and ends its background work.
func (d *Directory) remove(s *Site) {
	d.mu.Lock()
	defer d.mu.Unlock()
	rest := slices.DeleteFunc(slices.Clone(d.All()), func(other *Site) bool { return other == s })
	d.sites.Store(&rest)
	if d.running {
		s.stop()
	}
}

// start begins a site's background work. It needs d.mu.
func (d *Directory) start(s *Site) {
	ctx, stop := context.WithCancel(d.work.Context())
	s.stop = stop
	d.work.Go(func(context.Context) { s.kind.watch(ctx) })
	if s.Foreign() && !s.Team {
		d.work.Go(func(context.Context) { s.foreign.keeper.run(ctx) })
	}
	d.work.Go(func(context.Context) { d.owners.Attend(ctx, s) })
}

// Run watches the sites until ctx ends.
func (d *Directory) Run(ctx context.Context) {
	d.mu.Lock()
	d.running = true
	for _, s := range d.All() {
		d.start(s)
	}
	d.mu.Unlock()
	// A crash may have come between the revocation of a lease and the loss of its reservations.
	d.work.Go(d.leases.loseUnleased)
	<-ctx.Done()
	d.work.Stop()
}

// Recover rebuilds the sites from the store. It calls no foreign site: each takes
// bookings once it has answered a survey.
func (d *Directory) Recover(ctx context.Context, owners Owners) error {
	d.owners = owners
	if err := d.Guard.load(d.config.Store, d.config.Log); err != nil {
		return err
	}
	change := &negotiation.Change{}
	if err := d.openSites(ctx, &change.Writes); err != nil {
		return err
	}
	if err := d.recoverReservations(&change.Writes); err != nil {
		return err
	}
	d.leases.findStranded()
	return owners.Apply(ctx, change)
}

// openSites loads all that the sites have besides reservations.
func (d *Directory) openSites(ctx context.Context, b *store.Batch) error {
	for _, s := range d.All() {
		if err := errors.Join(s.loadPause(), s.kind.open(ctx)); err != nil {
			return fmt.Errorf("site %s: %w", s.Name, err)
		}
	}
	return d.leases.recover(b)
}

// recoverReservations enters the stored reservations, and aborts those that were never committed.
func (d *Directory) recoverReservations(aborts *store.Batch) error {
	orphans := map[string]int{}
	err := reservations.Each(d.config.Store, store.Range{}, func(_ string, r *Reservation) error {
		if r.State == Intended {
			r.State = Releasing
			reservations.Put(aborts, r.Key, r)
		}
		if s := d.siteOf(r); s != nil {
			s.locked(func() { s.book.enter(r) })
		} else {
			orphans[r.Site]++
		}
		return nil
	})
	for name, count := range orphans {
		d.config.Log.Warn("there are reservations at a site that is no longer configured", "site", name, "reservations", count)
	}
	return err
}

// siteOf returns the site that holds a reservation, or nil if the configuration no longer has it.
func (d *Directory) siteOf(r *Reservation) *Site {
	s := d.Find(r.Site)
	if s == nil || s.Foreign() != (r.Foreign() || r.sublet()) {
		return nil
	}
	return s
}

// Reservation returns the reservation with a key. The caller must not change it.
func (d *Directory) Reservation(site, key string) (*Reservation, error) {
	if s := d.Find(site); s != nil {
		// An intent may have been committed a moment ago, which the store shows first.
		if r := s.Reservation(key); r != nil && r.State != Intended {
			return r, nil
		}
	}
	return reservations.Get(d.config.Store, key)
}

// NewKey returns a key for a reservation at a foreign site.
func (d *Directory) NewKey() string {
	for {
		key := adapters.KeyPrefix + d.config.NewKey()
		if !d.records(key) {
			return key
		}
	}
}

// notify tells an owner that there is news of its reservations. One that backs a sale has no owner.
func (d *Directory) notify(owner string) {
	if owner != "" {
		d.owners.Notify(owner)
	}
}

func (d *Directory) now() int64 { return d.config.Now().Unix() }

// logPending logs the failure of work that reconciliation will take up again.
func (d *Directory) logPending(what string, err error) {
	if err != nil && d.work.Context().Err() == nil {
		d.config.Log.Warn(what+" is left to reconciliation", "error", err)
	}
}
