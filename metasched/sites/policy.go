package sites

import (
	"maps"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// A site's policy is applied three times. A snapshot's view shows only what the policy
// allows, so no plan offers more. A claim is then checked here against the client's
// tallies, which count concurrent bookings too. Last, an agent checks each change
// again, since it does not trust the service.

// tally is what a site's policy counts for each client. Reservations in leases do not count.
type tally struct {
	weekly map[string]adapters.Usage // by client
	holds  map[string]*Reservation   // by key: those that were made for holds that may still be open
}

func newTally() tally {
	return tally{weekly: map[string]adapters.Usage{}, holds: map[string]*Reservation{}}
}

func (t tally) usage(client string) adapters.Usage {
	if t.weekly[client] == nil {
		t.weekly[client] = adapters.Usage{}
	}
	return t.weekly[client]
}

// usedBy returns a copy of a client's weekly use. It is empty if no rule asks for it.
func (t tally) usedBy(client string, rules adapters.Policy) adapters.Usage {
	if rules.CoreHoursPerWeek == 0 {
		return adapters.Usage{}
	}
	return maps.Clone(t.usage(client))
}

func (t tally) add(r *Reservation) {
	t.count(r, +1)
	if r.HeldUntil > 0 && r.Lessee == "" && !r.State.tombstone() {
		t.holds[r.Key] = r
	}
}

func (t tally) remove(r *Reservation) {
	t.count(r, -1)
	delete(t.holds, r.Key)
}

func (t tally) count(r *Reservation, by int64) {
	if r.State.Live() && r.Lessee == "" {
		used := t.usage(r.Client)
		r.eachClaim(func(c adapters.Claim) { used.Add(c, by) })
	}
}

// holdsOf returns the ids of a client's holds.
func (t tally) holdsOf(client string) map[string]bool {
	ids := map[string]bool{}
	for _, r := range t.holds {
		if r.Client == client {
			ids[r.Owner] = true
		}
	}
	return ids
}

func (t tally) openHolds(client string) int64 { return int64(len(t.holdsOf(client))) }

// CountPastUse adds core-seconds that a client has had to the quota of the week in which they started.
func (s *Site) CountPastUse(client string, start, coreSeconds int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally.usage(client)[adapters.Week(start)] += coreSeconds
}

// ForgetAcceptedHolds takes a client's holds that have become agreements out of the sites' tallies.
func (d *Directory) ForgetAcceptedHolds(client string, accepted func(owner string) bool) {
	for _, s := range d.All() {
		var ids map[string]bool
		s.locked(func() { ids = s.tally.holdsOf(client) })
		maps.DeleteFunc(ids, func(id string, _ bool) bool { return !accepted(id) })
		s.locked(func() {
			maps.DeleteFunc(s.tally.holds, func(_ string, r *Reservation) bool { return ids[r.Owner] })
		})
	}
}

// tooManyHolds needs s.mu.
func (s *Site) tooManyHolds() error {
	return agreement.TooMany.Fault("allows a client %d open holds (max_open_holds)", s.rules.MaxOpenHolds)
}

// checkTallies returns the Fault for changes that have been entered and take the
// client past a limit of the site, or nil. It needs s.mu.
func (s *Site) checkTallies(client string, changes Changes) error {
	if s.rules.CoreHoursPerWeek > 0 && s.overQuota(client, changes) {
		return agreement.NeverFits.Fault("allows %s", s.rules.WeeklyRule())
	}
	for _, r := range changes.Made {
		if r.HeldUntil > 0 && r.Lessee == "" && s.rules.MaxOpenHolds > 0 && s.tally.openHolds(client) > s.rules.MaxOpenHolds {
			return s.tooManyHolds()
		}
	}
	return nil
}

// overQuota reports whether changes add to a week that is then past the client's quota.
func (s *Site) overQuota(client string, changes Changes) bool {
	added, returned := adapters.Usage{}, adapters.Usage{}
	now := s.directory.now()
	for r := range changes.gaining() {
		if r.Lessee == "" {
			added.Add(r.wanted(), +1)
		}
	}
	for r := range changes.leaving() {
		if r.Lessee == "" && r.State.Occupies() {
			returned[adapters.Week(r.Start)] += r.CoreSeconds() - r.Elapsed(now)
		}
	}
	used, quota := s.tally.usage(client), s.rules.CoreHoursPerWeek*3600
	for week, more := range added {
		if more > returned[week] && used[week]-returned[week] > quota {
			return true
		}
	}
	return false
}

// Quotas says how the sites' limits on a client stand.
func (d *Directory) Quotas(client string) []api.Quota {
	const secondsPerWeek = 7 * 24 * 60 * 60
	week := adapters.Week(d.now())
	var quotas []api.Quota
	for _, s := range d.All() {
		if !s.Admits(client) {
			continue
		}
		s.locked(func() {
			if limit := s.rules.CoreHoursPerWeek; limit > 0 {
				quotas = append(quotas, api.Quota{
					Name:   "core_hours_per_week",
					Site:   s.Name,
					Unit:   api.UnitCoreHours,
					Used:   float64(s.tally.weekly[client][week]) / 3600,
					Limit:  float64(limit),
					Renews: api.Time(week + secondsPerWeek),
				})
			}
		})
	}
	return quotas
}
