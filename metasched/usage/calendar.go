package usage

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

const (
	// maxNamed is how many of a client's bookings a calendar names at each site. It counts the others.
	maxNamed = 100
	// A client's feed reaches feedPast seconds back, joins bookings across pauses of up to
	// feedGap, and has the maxFeed bookings that are nearest to now.
	feedPast = 30 * 24 * 60 * 60
	feedGap  = 60 * 60
	maxFeed  = 5000
)

// entry is a reservation as a calendar shows it.
type entry struct {
	client, agreement string
	slottable.Span
	cores float64
}

// entriesAt returns the reservations at a site, past and present, that overlap a span.
func (u *Records) entriesAt(site *sites.Site, within slottable.Span) ([]entry, error) {
	var all []entry
	overlaps := func(span slottable.Span) bool { return span.Start < within.End && within.Start < span.End }
	for _, r := range site.Book().Scan {
		if r.State.Live() && r.Backing == nil && overlaps(r.Span) {
			all = append(all, entry{client: r.Client, agreement: r.Owner, Span: r.Span, cores: float64(r.Percent()) / 100})
		}
	}

	u.mu.Lock()
	starts := slottable.Span{End: slottable.Never}
	if u.measured[site.Name] {
		starts = slottable.Span{Start: within.Start - u.longest[site.Name] - 1, End: within.End}
	}
	u.mu.Unlock()
	var longest int64
	err := u.eachStay(site.Name, starts, func(past *stay) {
		longest = max(longest, past.Length())
		if past.Length() > 0 && overlaps(past.Span) {
			cores := float64(past.Reserved) / float64(past.Length())
			all = append(all, entry{client: past.Client, agreement: past.Agreement, Span: past.Span, cores: cores})
		}
	})
	if err != nil {
		return nil, err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.longest[site.Name] = max(u.longest[site.Name], longest)
	u.measured[site.Name] = true
	return all, nil
}

// Calendar returns the sites' use during a span, in at most the given number of equal steps. It calls no site.
func (u *Records) Calendar(client string, within slottable.Span, steps int64) (api.Calendar, error) {
	step := (within.Length() + steps - 1) / steps
	within.End = within.Start + (within.Length()+step-1)/step*step
	calendar := api.Calendar{From: api.Time(within.Start), Step: step}
	for _, site := range u.sites.All() {
		if site.Gone() {
			continue
		}
		row, err := u.calendarOf(site, client, within, step)
		if err != nil {
			return calendar, err
		}
		calendar.Sites = append(calendar.Sites, row)
	}
	return calendar, nil
}

func (u *Records) calendarOf(site *sites.Site, client string, within slottable.Span, step int64) (api.SiteCalendar, error) {
	all, err := u.entriesAt(site, within)
	if err != nil {
		return api.SiteCalendar{}, err
	}
	row := api.SiteCalendar{Name: site.Name, Booked: averages(all, within, step)}
	own := slices.DeleteFunc(all, func(e entry) bool { return e.client != client })
	row.Own = averages(own, within, step)
	addTaken(&row, site.View(), within, step, u.now().Unix())
	stretches := join(stretchesOf(client, site.Name, own), step)
	row.More = max(0, len(stretches)-maxNamed)
	longestFirst := func(s stretch) int64 { return -s.Length() }
	row.Bookings, err = u.name(stretches, maxNamed, longestFirst)
	return row, err
}

// averages returns the mean of the cores that are held in each step.
func averages(entries []entry, within slottable.Span, step int64) []float64 {
	// A change of level counts for a part of its own step, and for the whole of those after it.
	rises := make([]float64, within.Length()/step+2)
	rise := func(at int64, cores float64) {
		i := (at - within.Start) / step
		late := float64((at-within.Start)%step) / float64(step)
		rises[i] += cores * (1 - late)
		rises[i+1] += cores * late
	}
	for _, e := range entries {
		rise(max(e.Start, within.Start), e.cores)
		rise(min(e.End, within.End), -e.cores)
	}
	levels := make([]float64, len(rises)-2)
	level := 0.0
	for i := range levels {
		level += rises[i]
		levels[i] = max(0, math.Round(level*100)/100)
	}
	return levels
}

// addTaken adds what is not free in each step that is still to come, whoever has it.
func addTaken(row *api.SiteCalendar, view adapters.View, within slottable.Span, step, now int64) {
	row.Unit = api.Cores
	row.Taken = make([]int64, len(row.Booked))
	if view == nil {
		return
	}
	capacity := view.Free(adapters.Instant(adapters.Idle))
	if capacity[api.Cores] == 0 && len(capacity) > 0 {
		row.Unit = slices.Min(slices.Collect(maps.Keys(capacity)))
	}
	row.Capacity = capacity[row.Unit]
	for i := range row.Taken {
		if end := within.Start + int64(i+1)*step; end > now {
			free := view.Free(slottable.Span{Start: max(now, end-step), End: end})
			row.Taken[i] = row.Capacity - free[row.Unit]
		}
	}
}

// Bookings returns a client's bookings for a calendar feed.
func (u *Records) Bookings(client string) ([]api.Booking, error) {
	now := u.now().Unix()
	var own []stretch
	for _, site := range u.sites.All() {
		all, err := u.entriesAt(site, slottable.Span{Start: now - feedPast, End: slottable.Never})
		if err != nil {
			return nil, err
		}
		own = append(own, stretchesOf(client, site.Name, all)...)
	}
	distanceFromNow := func(s stretch) int64 { return max(s.Start-now, now-s.End) }
	return u.name(join(own, feedGap), maxFeed, distanceFromNow)
}

// stretch is a Booking that has no name yet.
type stretch struct {
	agreement string
	slottable.Span
	sites []string // shared among stretches, so never changed
}

func stretchesOf(client, site string, entries []entry) []stretch {
	here := []string{site}
	var own []stretch
	for _, e := range entries {
		if e.client == client {
			own = append(own, stretch{agreement: e.agreement, Span: e.Span, sites: here})
		}
	}
	return own
}

// join merges an agreement's stretches that are no further apart than gap.
func join(all []stretch, gap int64) []stretch {
	slices.SortFunc(all, func(a, b stretch) int {
		return cmp.Or(cmp.Compare(a.agreement, b.agreement), cmp.Compare(a.Start, b.Start))
	})
	joined := all[:0]
	for _, next := range all {
		n := len(joined)
		if n == 0 || joined[n-1].agreement != next.agreement || next.Start > joined[n-1].End+gap {
			joined = append(joined, next)
			continue
		}
		last := &joined[n-1]
		last.End = max(last.End, next.End)
		if !slices.Contains(last.sites, next.sites[0]) {
			last.sites = slices.Concat(last.sites, next.sites)
		}
	}
	return joined
}

// name returns the stretches of the lowest rank as bookings, at most limit of them, by start.
func (u *Records) name(all []stretch, limit int, rank func(stretch) int64) ([]api.Booking, error) {
	slices.SortFunc(all, func(a, b stretch) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Start, b.Start)) })
	var named []api.Booking
	for _, s := range all[:min(len(all), limit)] {
		booking := api.Booking{Agreement: s.agreement, Start: api.Time(s.Start), End: api.Time(s.End), Sites: s.sites}
		record, err := negotiation.ReadRecord(u.store, s.agreement)
		if err == nil {
			booking.Name = record.Name
			booking.State = record.State
		} else if agreement.CodeOf(err) != agreement.NotFound {
			return nil, err
		}
		named = append(named, booking)
	}
	slices.SortStableFunc(named, func(a, b api.Booking) int { return a.Start.Compare(b.Start) })
	return named, nil
}
