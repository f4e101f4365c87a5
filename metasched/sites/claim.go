package sites

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"parley.example/parley/adapters"
)

// Changes is what one booking does to an agreement's reservations.
type Changes struct {
	Made    []*Reservation
	Amended []*Reservation // each with its new claim as Pending
	Dropped []*Reservation
	// Vacated are dropped by the change that the booking will join. Their room is the booking's to use.
	Vacated []*Reservation
}

// gaining yields the reservations that get a new claim.
func (c Changes) gaining() iter.Seq[*Reservation] { return chain(c.Amended, c.Made) }

// leaving yields the reservations that give up their present claim.
func (c Changes) leaving() iter.Seq[*Reservation] { return chain(c.Amended, c.Dropped, c.Vacated) }

func chain(lists ...[]*Reservation) iter.Seq[*Reservation] {
	return func(yield func(*Reservation) bool) {
		for _, list := range lists {
			for _, r := range list {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// Gains reports whether anything is made or amended at a site, outside leases.
func (c Changes) Gains(site string) bool {
	for r := range c.gaining() {
		if r.Site == site && r.Lessee == "" {
			return true
		}
	}
	return false
}

// Touches reports whether anything is made or amended at a site, or in a lease there.
func (c Changes) Touches(site string) bool {
	for r := range c.gaining() {
		if r.Site == site {
			return true
		}
	}
	return false
}

// at returns the changes at one site.
func (c Changes) at(site string) Changes {
	return c.only(func(r *Reservation) bool { return r.Site == site })
}

// only returns the changes to the chosen reservations.
func (c Changes) only(chosen func(*Reservation) bool) Changes {
	some := func(all []*Reservation) []*Reservation {
		return slices.DeleteFunc(slices.Clone(all), func(r *Reservation) bool { return !chosen(r) })
	}
	return Changes{Made: some(c.Made), Amended: some(c.Amended), Dropped: some(c.Dropped), Vacated: some(c.Vacated)}
}

// ErrStale reports that some of the room that a plan counts on has been taken since its snapshots.
var ErrStale = errors.New("the plan no longer fits the sites")

// PolicyError reports a claim that fits a site, and breaks its policy.
type PolicyError struct {
	Site  string
	Fault error
}

func (e *PolicyError) Error() string { return fmt.Sprint(e.Site, " ", e.Fault) }

// Claim takes the room for some changes in the sites' views, at all sites or at none.
// Until the transaction is committed, the agreement also keeps all that it had.
// The snapshots are those that the changes were planned on. The error is ErrStale or a *PolicyError.
func (d *Directory) Claim(client string, changes Changes, snapshots []*Snapshot) (*Transaction, error) {
	var names []string
	for r := range changes.gaining() {
		if !slices.Contains(names, r.Site) {
			names = append(names, r.Site)
		}
	}
	for i, name := range names {
		err := ErrStale
		if s := d.Find(name); s != nil {
			err = s.claim(client, changes.at(name), snapshots)
		}
		if err == nil {
			continue
		}
		for _, claimed := range names[:i] {
			d.unclaim(claimed, changes.at(claimed))
		}
		return nil, err
	}
	return &Transaction{directory: d, Changes: changes}, nil
}

func (s *Site) claim(client string, changes Changes, snapshots []*Snapshot) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.directory.now()
	if !s.leased.nameSublets(changes) || !s.book.fits(changes, s.viewToFit(snapshots), now) {
		return ErrStale
	}
	for r := range changes.gaining() {
		s.book.enter(r)
	}
	if fault := s.limits.check(client, changes, now); fault != nil {
		s.book.unclaim(changes)
		return &PolicyError{Site: s.Name, Fault: fault}
	}
	return nil
}

// viewToFit returns the view that changes outside leases must fit in. That is the
// site's own, unless they were planned to pass queued jobs and nothing has changed since.
func (s *Site) viewToFit(snapshots []*Snapshot) adapters.View {
	for _, seen := range snapshots {
		if seen.passesQueue != nil && seen.Name == s.Name && seen.Survey == s.survey.Load() && seen.version == s.book.version {
			return seen.passesQueue
		}
	}
	return s.book.view
}

func (d *Directory) unclaim(site string, changes Changes) {
	if s := d.Find(site); s != nil {
		s.locked(func() { s.book.unclaim(changes) })
	}
}
