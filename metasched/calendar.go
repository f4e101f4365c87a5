package metasched

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

const (
	maxNamed = 100 // bookings at each site of a calendar
	// A client's Bookings reach so many seconds back, and are joined across pauses of up to feedGap.
	feedPast, feedGap = 30 * 24 * 60 * 60, 60 * 60
	maxFeed           = 5000
)

// diary is what a site has in memory for calendars, which would otherwise decode every reservation. Provider.mu guards it.
type diary struct {
	entries map[string]diaryEntry // by key
	// No stay in the history is longer than longest, once that has been measured.
	longest  int64
	measured bool
}

type diaryEntry struct {
	client, agreement string
	slottable.Span
	cores float64
}

func (d *diary) note(r *reservation) {
	if d.entries == nil {
		d.entries = map[string]diaryEntry{}
	}
	if r.State == held || r.State == intended {
		d.entries[r.Key] = diaryEntry{r.Client, r.Owner, r.Span, float64(r.Cores) - float64(r.Spare)/100}
	}
}

// entriesAt returns the reservations at a site, past and present, that overlap a span.
func (p *Provider) entriesAt(s *site, within slottable.Span) (all []diaryEntry, err error) {
	add := func(e diaryEntry) {
		if e.Start < within.End && within.Start < e.End {
			all = append(all, e)
		}
	}
	p.mu.Lock()
	for _, part := range slices.Concat(append(slices.Collect(maps.Values(p.leased)), []*site{s})...) {
		if part.Name == s.Name {
			for _, e := range part.entries {
				add(e)
			}
		}
	}
	from, to, longest := within.Start-s.longest-1, within.End, int64(0)
	if !s.measured {
		from, to = 0, slottable.Never
	}
	p.mu.Unlock()

	err = p.eachStay(s.Name, from, to, func(past *stay) {
		if length := past.End - past.Start; length > 0 {
			longest = max(longest, length)
			add(diaryEntry{past.Client, past.Agreement, past.Span, float64(past.Reserved) / float64(length)})
		}
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	s.longest, s.measured = max(s.longest, longest), s.measured || err == nil
	return all, err
}

// Calendar returns the sites' use in up to so many steps that cover a span. It calls no site.
func (p *Provider) Calendar(client string, within slottable.Span, steps int64) (api.Calendar, error) {
	step := (within.End - within.Start + steps - 1) / steps
	steps = (within.End - within.Start + step - 1) / step
	within.End = within.Start + steps*step
	calendar := api.Calendar{From: utc(within.Start), Step: step}
	for _, s := range p.sites() {
		p.mu.Lock()
		gone := errors.Is(s.problem, adapters.ErrGone)
		if p.mu.Unlock(); gone {
			continue
		}
		all, err := p.entriesAt(s, within)
		if err != nil {
			return calendar, err
		}
		row := api.SiteCalendar{Name: s.Name, Booked: averages(all, within, step)}
		own := stretchesOf(client, s.Name, all)
		row.Own = averages(slices.DeleteFunc(all, func(e diaryEntry) bool { return e.client != client }), within, step)
		p.addTaken(&row, s, within, step)
		own = join(own, step)
		row.More = max(0, len(own)-maxNamed)
		if row.Bookings, err = p.name(own, maxNamed, func(b stretch) int64 { return b.Start - b.End }); err != nil {
			return calendar, err
		}
		calendar.Sites = append(calendar.Sites, row)
	}
	return calendar, nil
}

// averages returns the mean of the cores that are held in each step.
func averages(entries []diaryEntry, within slottable.Span, step int64) []float64 {
	// A change of level counts for a part of its own step, and for the whole of those after it.
	rises := make([]float64, (within.End-within.Start)/step+2)
	rise := func(at int64, cores float64) {
		i, late := (at-within.Start)/step, float64((at-within.Start)%step)/float64(step)
		rises[i] += cores * (1 - late)
		rises[i+1] += cores * late
	}
	for _, e := range entries {
		rise(max(e.Start, within.Start), e.cores)
		rise(min(e.End, within.End), -e.cores)
	}
	level := 0.0
	for i, by := range rises {
		level += by
		rises[i] = max(0, math.Round(level*100)/100)
	}
	return rises[:len(rises)-2]
}

func (p *Provider) addTaken(row *api.SiteCalendar, s *site, within slottable.Span, step int64) {
	row.Unit, row.Taken = api.Cores, make([]int64, len(row.Booked))
	p.mu.Lock()
	view := s.view
	if view != nil {
		view = view.Fork()
	}
	p.mu.Unlock()
	if view == nil {
		return
	}
	capacity, now := view.Free(adapters.Instant(adapters.Idle)), p.now()
	if capacity[api.Cores] == 0 && len(capacity) > 0 {
		row.Unit = slices.Min(slices.Collect(maps.Keys(capacity)))
	}
	row.Capacity = capacity[row.Unit]
	for i := range row.Taken {
		if end := within.Start + int64(i+1)*step; end > now {
			row.Taken[i] = row.Capacity - view.Free(slottable.Span{Start: max(now, end-step), End: end})[row.Unit]
		}
	}
}

// Bookings returns a client's, from a month ago on. Of very many, it keeps those nearest to now.
func (p *Provider) Bookings(client string) ([]api.Booking, error) {
	var own []stretch
	now := p.now()
	for _, s := range p.sites() {
		all, err := p.entriesAt(s, slottable.Span{Start: now - feedPast, End: slottable.Never})
		if err != nil {
			return nil, err
		}
		own = append(own, stretchesOf(client, s.Name, all)...)
	}
	return p.name(join(own, feedGap), maxFeed, func(b stretch) int64 { return max(b.Start-now, now-b.End) })
}

// stretch is a Booking that has no name yet.
type stretch struct {
	agreement string
	slottable.Span
	sites []string // shared, so never changed
}

func stretchesOf(client, site string, entries []diaryEntry) (own []stretch) {
	sites := []string{site}
	for _, e := range entries {
		if e.client == client {
			own = append(own, stretch{e.agreement, e.Span, sites})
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
	for _, b := range all {
		if n := len(joined); n == 0 || joined[n-1].agreement != b.agreement || b.Start > joined[n-1].End+gap {
			joined = append(joined, b)
			continue
		}
		last := &joined[len(joined)-1]
		if last.End = max(last.End, b.End); !slices.Contains(last.sites, b.sites[0]) {
			last.sites = slices.Concat(last.sites, b.sites)
		}
	}
	return joined
}

// name returns so many stretches of the lowest rank as bookings, by start.
func (p *Provider) name(all []stretch, most int, rank func(stretch) int64) ([]api.Booking, error) {
	slices.SortFunc(all, func(a, b stretch) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Start, b.Start)) })
	var named []api.Booking
	for _, b := range all[:min(len(all), most)] {
		booking := api.Booking{Agreement: b.agreement, Start: utc(b.Start), End: utc(b.End), Sites: b.sites}
		if record, err := negotiation.ReadRecord(p.config.Store, b.agreement); err == nil {
			booking.Name, booking.State = record.Name, record.State
		} else if agreement.CodeOf(err) != agreement.NotFound {
			return nil, err
		}
		named = append(named, booking)
	}
	slices.SortStableFunc(named, func(a, b api.Booking) int { return a.Start.Compare(b.Start) })
	return named, nil
}
