package metasched

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// history has an entry for each reservation that had begun, or was at a foreign
// site, when it was given up or cut down. Its keys are those of historyKey.
const history store.Table[stay] = "history"

// stay is time that a client had at a site.
type stay struct {
	Client      string `json:"client"`
	Agreement   string `json:"agreement"`
	Reservation string `json:"reservation"`
	slottable.Span
	Cores  int64 `json:"cores"`
	Leased bool  `json:"leased,omitzero"`
	// Reserved and Used are core-seconds.
	Reserved int64 `json:"reserved"`
	Used     int64 `json:"used"`
}

// historyKey sorts a site's entries by their start.
func historyKey(site string, start int64) string { return fmt.Sprintf("%s/%012d", site, max(0, start)) }

// bygone returns the core-seconds of a reservation that have passed, and that what
// it is about to become does not count.
func (r *reservation) bygone(now int64) int64 {
	passed := func(c adapters.Claim) int64 { return c.Cores * max(0, min(now, c.End)-c.Start) }
	switch {
	case r.State != held:
		return 0
	case r.Pending != nil:
		return max(0, passed(r.Claim)-passed(*r.Pending))
	}
	return passed(r.Claim)
}

// stayOf says what has become of a reservation so far. Its use is what its
// programs ran for or, if that is more, what surveys saw running in it. A built-in
// site cannot see into a bare reservation, so that counts as used. It needs p.mu.
func (p *Provider) stayOf(r *reservation, tasks []*task) *stay {
	now := p.now()
	s := &stay{r.Client, r.Owner, cmp.Or(r.Name, r.Key), r.Span, r.Cores, r.Lessee != "", r.bygone(now), 0}
	for _, t := range tasks {
		if t.Reservation == r.Key && t.begun(now) && (t.Runs || !r.foreign()) {
			s.Used += t.Cores * max(0, min(now, t.End)-max(t.Start, t.Last.Began))
		}
	}
	if at := p.site(r.Site); at != nil {
		s.Used = min(s.Reserved, max(s.Used, at.activity[r.Key].coreSeconds))
	}
	return s
}

// archive adds to a change the history of reservations that it drops or amends.
func (p *Provider) archive(change *negotiation.Change, changed []*reservation, tasks []*task) {
	for _, r := range changed {
		if r.bygone(p.now()) == 0 && (!r.foreign() || r.Pending != nil) {
			continue
		}
		p.mu.Lock()
		s := p.stayOf(r, tasks)
		s.End = max(s.Start, min(s.End, p.now()))
		if at := p.site(r.Site); at != nil {
			at.longest = max(at.longest, s.End-s.Start)
		}
		p.mu.Unlock()
		history.Put(&change.Writes, fmt.Sprint(historyKey(r.Site, r.Start), "/", r.Key, "/", r.Cores, "/", p.config.Now().UnixNano()), s)
		if at := p.site(r.Site); at != nil && !s.Leased {
			change.Merge(&negotiation.Change{After: func(context.Context) {
				p.mu.Lock()
				defer p.mu.Unlock()
				at.usage(s.Client)[adapters.Week(s.Start)] += s.Reserved
			}})
		}
	}
}

func (p *Provider) eachStay(site string, from, to int64, visit func(*stay)) error {
	err := history.Each(p.config.Store, store.Range{Prefix: site + "/", After: historyKey(site, from)}, func(_ string, s *stay) error {
		if s.Start >= to {
			return errEnough
		}
		visit(s)
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

var errEnough = errors.New("read far enough")

// recoverWeek counts what each client has had of a site this week, if a quota could ask.
func (p *Provider) recoverWeek(s *site) error {
	if !s.foreign() && s.Policy.CoreHoursPerWeek == 0 {
		return nil
	}
	return p.eachStay(s.Name, adapters.Week(p.now()), slottable.Never, func(past *stay) {
		if !past.Leased {
			s.usage(past.Client)[adapters.Week(past.Start)] += past.Reserved
		}
	})
}

// Stays returns a site's reservations, past and present, that start within a span.
func (p *Provider) Stays(name string, within slottable.Span) ([]api.Stay, error) {
	if _, err := p.findSite(name); err != nil {
		return nil, err
	}
	var all []api.Stay
	add := func(s *stay, state string) {
		all = append(all, api.Stay{
			Client: s.Client, Agreement: s.Agreement, Reservation: s.Reservation, State: state, Start: utc(s.Start), End: utc(s.End),
			Cores: s.Cores, Hours: api.Hours{Reserved: hours(s.Reserved), Used: hours(s.Used), Idle: hours(s.Reserved - s.Used)},
		})
	}
	if err := p.eachStay(name, within.Start, within.End, func(s *stay) { add(s, "ended") }); err != nil {
		return nil, err
	}
	err := reservations.Each(p.config.Store, store.Range{}, func(_ string, r *reservation) (err error) {
		if r.Site != name || r.State == released || r.Start < within.Start || r.Start >= within.End {
			return nil
		}
		var tasks []*task
		if r.Pending = nil; r.Start < p.now() {
			tasks, err = readTasks(p.config.Store, r.Owner)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		add(p.stayOf(r, tasks), string(r.State))
		return err
	})
	slices.SortStableFunc(all, func(a, b api.Stay) int { return a.Start.Compare(b.Start) })
	return all, err
}

func hours(seconds int64) float64 { return float64(seconds) / 3600 }

// Report sums a site's Stays for each client.
func (p *Provider) Report(name string, within slottable.Span) ([]api.ClientUse, error) {
	stays, err := p.Stays(name, within)
	sums := map[string]api.Hours{}
	for _, s := range stays {
		sum := sums[s.Client]
		sums[s.Client] = api.Hours{Reserved: sum.Reserved + s.Reserved, Used: sum.Used + s.Used, Idle: sum.Idle + s.Idle}
	}
	var all []api.ClientUse
	for _, client := range slices.Sorted(maps.Keys(sums)) {
		all = append(all, api.ClientUse{Client: client, Hours: sums[client]})
	}
	return all, err
}
