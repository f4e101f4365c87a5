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

// limits is a site's policy, and the tallies that it keeps of each client. Reservations
// in leases do not count. Site.mu guards it.
type limits struct {
	rules  adapters.Policy           // the configured policy, within any that the site has set itself
	weekly map[string]adapters.Usage // by client
	holds  map[string]*Reservation   // by key: those that were made for holds that may still be open
}

func newLimits(rules adapters.Policy) *limits {
	return &limits{rules: rules, weekly: map[string]adapters.Usage{}, holds: map[string]*Reservation{}}
}

func (l *limits) usage(client string) adapters.Usage {
	if l.weekly[client] == nil {
		l.weekly[client] = adapters.Usage{}
	}
	return l.weekly[client]
}

// usedBy returns a copy of a client's weekly use. It is empty if no rule asks for it.
func (l *limits) usedBy(client string) adapters.Usage {
	if l.rules.CoreHoursPerWeek == 0 {
		return adapters.Usage{}
	}
	return maps.Clone(l.usage(client))
}

func (l *limits) add(r *Reservation) {
	l.count(r, +1)
	if r.HeldUntil > 0 && r.Lessee == "" && !r.State.tombstone() {
		l.holds[r.Key] = r
	}
}

func (l *limits) remove(r *Reservation) {
	l.count(r, -1)
	delete(l.holds, r.Key)
}

func (l *limits) count(r *Reservation, by int64) {
	if r.State.Live() && r.Lessee == "" {
		used := l.usage(r.Client)
		r.eachClaim(func(c adapters.Claim) { used.Add(c, by) })
	}
}

// holdsOf returns the ids of a client's holds.
func (l *limits) holdsOf(client string) map[string]bool {
	ids := map[string]bool{}
	for _, r := range l.holds {
		if r.Client == client {
			ids[r.Owner] = true
		}
	}
	return ids
}

func (l *limits) openHolds(client string) int64 { return int64(len(l.holdsOf(client))) }

func (l *limits) tooManyHolds() error {
	return agreement.TooMany.Fault("allows a client %d open holds (max_open_holds)", l.rules.MaxOpenHolds)
}

// check returns the Fault for changes that have been entered and take the
// client past a limit of the site, or nil.
func (l *limits) check(client string, changes Changes, now int64) error {
	if l.rules.CoreHoursPerWeek > 0 && l.overQuota(client, changes, now) {
		return agreement.NeverFits.Fault("allows %s", l.rules.WeeklyRule())
	}
	for _, r := range changes.Made {
		if r.HeldUntil > 0 && r.Lessee == "" && l.rules.MaxOpenHolds > 0 && l.openHolds(client) > l.rules.MaxOpenHolds {
			return l.tooManyHolds()
		}
	}
	return nil
}

// overQuota reports whether changes add to a week that is then past the client's quota.
func (l *limits) overQuota(client string, changes Changes, now int64) bool {
	added, returned := adapters.Usage{}, adapters.Usage{}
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
	used, quota := l.usage(client), l.rules.CoreHoursPerWeek*3600
	for week, more := range added {
		if more > returned[week] && used[week]-returned[week] > quota {
			return true
		}
	}
	return false
}

// CountPastUse adds core-seconds that a client has had to the quota of the week in which they started.
func (s *Site) CountPastUse(client string, start, coreSeconds int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limits.usage(client)[adapters.Week(start)] += coreSeconds
}

// ForgetAcceptedHolds takes a client's holds that have become agreements out of the sites' tallies.
func (d *Directory) ForgetAcceptedHolds(client string, accepted func(owner string) bool) {
	for _, s := range d.All() {
		var ids map[string]bool
		s.locked(func() { ids = s.limits.holdsOf(client) })
		maps.DeleteFunc(ids, func(id string, _ bool) bool { return !accepted(id) })
		s.locked(func() {
			maps.DeleteFunc(s.limits.holds, func(_ string, r *Reservation) bool { return ids[r.Owner] })
		})
	}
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
			if limit := s.limits.rules.CoreHoursPerWeek; limit > 0 {
				quotas = append(quotas, api.Quota{
					Name:   "core_hours_per_week",
					Site:   s.Name,
					Unit:   api.UnitCoreHours,
					Used:   float64(s.limits.weekly[client][week]) / 3600,
					Limit:  float64(limit),
					Renews: api.Time(week + secondsPerWeek),
				})
			}
		})
	}
	return quotas
}
