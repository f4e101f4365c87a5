package metasched

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/agenda"
	"parley.example/parley/internal/background"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/slottable"
)

// movable has an entry for each agreement with a task that could start sooner, under the
// agenda.Key of the first such start. Its value lists the sites that the agreement may use,
// one to a line, and is empty for any site.
const movable = "movable"

// indexMovable brings the agreement's entry in movable up to its tasks.
func (s *step) indexMovable() {
	table := s.table
	var first int64
	if !s.record.State.Final() {
		first = table.FirstMovable(s.now)
	}
	if first == 0 {
		table.PullAt = 0
	}
	if first == table.Movable && !s.newTerms {
		return
	}
	if table.Movable != 0 {
		s.change.Writes.Delete(movable, agenda.Key(table.Movable, table.ID))
	}
	table.Movable = first
	if first == 0 {
		return
	}
	var named []string
	if !table.Reach.Anywhere {
		named = slices.Sorted(maps.Keys(table.Reach.Named))
	}
	s.change.Writes.Put(movable, agenda.Key(first, table.ID), []byte(strings.Join(named, "\n")))
}

const (
	// In one pass, a sweep offers room to so many agreements, among so many entries of the index.
	offersPerPass  = 16
	entriesPerPass = 1024
	// maxSweeps is how many sweeps of a site go on side by side.
	maxSweeps = 8
	// passPause and restPerPass keep a site's passes to a fifth of one core.
	passPause   = 100 * time.Millisecond
	restPerPass = 4
)

// sweep goes through the agreements that start after an opening, earliest first, until
// the opening is full or every one has been offered it.
type sweep struct {
	opening slottable.Span
	after   string // the key in movable that it has reached
}

// sweeper offers the room that comes free at one site. Each move leaves another opening.
type sweeper struct {
	provider *Provider
	site     *sites.Site
	sweeps   []sweep
}

// run sweeps until ctx ends.
func (sw *sweeper) run(ctx context.Context) {
	// Openings are not stored, so a service that has just started assumes room everywhere.
	sw.add(slottable.Span{Start: sw.provider.now(), End: adapters.Idle})
	for ctx.Err() == nil {
		if len(sw.sweeps) == 0 {
			select {
			case <-sw.site.Openings.Added():
			case <-ctx.Done():
			}
		}
		for _, opening := range sw.site.Openings.Take() {
			sw.add(opening)
		}
		began := sw.provider.config.Now()
		if sw.pass(ctx) {
			background.Sleep(ctx, max(passPause, restPerPass*sw.provider.config.Now().Sub(began)))
		}
	}
}

// add begins a sweep. If there are too many, one takes over the opening of the next, which
// it will overtake in time. The furthest sweep always goes on, so no agreement waits for ever.
func (sw *sweeper) add(opening slottable.Span) {
	sw.sweeps = append(sw.sweeps, sweep{opening: opening, after: agenda.Key(opening.Start+1, "")})
	slices.SortStableFunc(sw.sweeps, func(a, b sweep) int { return cmp.Compare(a.after, b.after) })
	if n := len(sw.sweeps); n > maxSweeps {
		heir, dropped := &sw.sweeps[n-3].opening, sw.sweeps[n-2].opening
		heir.Start = min(heir.Start, dropped.Start)
		heir.End = max(heir.End, dropped.End)
		sw.sweeps = slices.Delete(sw.sweeps, n-2, n-1)
	}
}

// pass takes each sweep a little further, and reports whether it came to any agreement.
func (sw *sweeper) pass(ctx context.Context) bool {
	offered := map[string]bool{}
	var unfinished []sweep
	for _, s := range sw.sweeps {
		if sw.advance(ctx, &s, offered) {
			unfinished = append(unfinished, s)
		}
	}
	sw.sweeps = unfinished
	return len(offered) > 0 || len(unfinished) > 0
}

// advance offers an opening to the next agreements, and reports whether the sweep must go on.
func (sw *sweeper) advance(ctx context.Context, s *sweep, offered map[string]bool) bool {
	p := sw.provider
	offers := 0
	for seen := 0; seen < entriesPerPass; seen += offersPerPass {
		entries, err := p.config.Store.Scan(movable, store.Range{After: s.after, Limit: offersPerPass})
		p.logFailure("", err)
		for _, entry := range entries {
			s.after = entry.Key
			_, id := agenda.Split(entry.Key)
			if offered[id] || !sw.isListed(entry.Value) {
				continue
			}
			offered[id] = true
			offers++
			p.logFailure(id, p.offerRoom(ctx, id))
		}
		if len(entries) < offersPerPass {
			return false
		}
		if offers >= offersPerPass {
			break
		}
	}
	return sw.site.HasRoom(s.opening)
}

func (sw *sweeper) isListed(sites []byte) bool {
	return len(sites) == 0 || slices.Contains(strings.Split(string(sites), "\n"), sw.site.Name)
}
