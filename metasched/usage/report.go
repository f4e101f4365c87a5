package usage

import (
	"maps"
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/slottable"
)

// Stays returns a site's reservations, past and present, that start within a span.
func (u *Records) Stays(name string, within slottable.Span) ([]api.Stay, error) {
	site, err := u.sites.Get(name)
	if err != nil {
		return nil, err
	}
	return u.staysAt(site, within, func(string) bool { return true })
}

// staysAt is Stays for the clients that are wanted.
func (u *Records) staysAt(site *sites.Site, within slottable.Span, wanted func(client string) bool) ([]api.Stay, error) {
	var all []api.Stay
	err := u.eachStay(site.Name, within, func(past *stay) {
		if wanted(past.Client) {
			all = append(all, past.describe("ended"))
		}
	})
	if err != nil {
		return nil, err
	}
	now := u.now().Unix()
	used := map[string]map[string]int64{} // by owner and key, so that each owner's tasks are read once
	for _, entry := range site.Book().Scan {
		if entry.State == sites.Released || entry.Backing != nil || entry.Start < within.Start || entry.Start >= within.End || !wanted(entry.Client) {
			continue
		}
		if entry.Start < now && used[entry.Owner] == nil {
			tasks, err := timetable.ReadTasks(u.store, entry.Owner)
			if err != nil {
				return nil, err
			}
			used[entry.Owner] = usedBy(tasks, now)
		}
		r := *entry
		r.Pending = nil
		all = append(all, u.stayOf(&r, used[r.Owner][r.Key], now).describe(string(r.State)))
	}
	slices.SortStableFunc(all, func(a, b api.Stay) int { return a.Start.Compare(b.Start) })
	return all, nil
}

func (s *stay) describe(state string) api.Stay {
	hours := func(seconds int64) float64 { return float64(seconds) / 3600 }
	return api.Stay{
		Client:      s.Client,
		Agreement:   s.Agreement,
		Reservation: s.Reservation,
		State:       state,
		Start:       api.Time(s.Start),
		End:         api.Time(s.End),
		Cores:       s.Cores,
		Hours:       api.Hours{Reserved: hours(s.Reserved), Used: hours(s.Used), Idle: hours(s.Reserved - s.Used)},
	}
}

// Report sums a site's Stays for each client.
func (u *Records) Report(name string, within slottable.Span) ([]api.ClientUse, error) {
	stays, err := u.Stays(name, within)
	if err != nil {
		return nil, err
	}
	sums := map[string]api.Hours{}
	for _, s := range stays {
		sums[s.Client] = sums[s.Client].Plus(s.Hours)
	}
	var all []api.ClientUse
	for _, client := range slices.Sorted(maps.Keys(sums)) {
		all = append(all, api.ClientUse{Client: client, Hours: sums[client]})
	}
	return all, nil
}

// Of returns a client's use of each site, in the reservations that start within a span, and what it has booked there.
func (u *Records) Of(client string, within slottable.Span) ([]api.SiteUsage, error) {
	now := u.now().Unix()
	var all []api.SiteUsage
	for _, site := range u.sites.All() {
		stays, err := u.staysAt(site, within, func(name string) bool { return name == client })
		if err != nil {
			return nil, err
		}
		use := api.SiteUsage{Site: site.Name}
		for _, s := range stays {
			use.Hours = use.Plus(s.Hours)
		}
		for _, r := range site.Book().Scan {
			if r.Client == client && r.State == sites.Held && r.Backing == nil {
				use.Booked += float64(r.CoreSeconds()-r.Elapsed(now)) / 3600
			}
		}
		if len(stays) > 0 || use.Booked > 0 {
			all = append(all, use)
		}
	}
	return all, nil
}
