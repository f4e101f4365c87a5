// Package usage answers what clients have had of the sites, for calendars, audits and reports.
//
// It keeps the history of reservations that are over, and reads copies of the sites' books
// for those that are not. Nothing here can delay a booking.
package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// history has an entry for each reservation that had begun, or was at a foreign site,
// when it was given up or cut down. Its keys begin with a historyKey.
const history store.Table[stay] = "history"

// stay is time that a client had at a site.
type stay struct {
	Client      string `json:"client"`
	Agreement   string `json:"agreement"`
	Reservation string `json:"reservation"`
	slottable.Span
	Cores  int64 `json:"cores"`
	Leased bool  `json:"leased,omitzero"`
	// WholeLease is set if it counts only towards the quota. The tasks in a lease have stays of their own.
	WholeLease bool `json:"whole_lease,omitzero"`
	// Reserved and Used are core-seconds.
	Reserved int64 `json:"reserved"`
	Used     int64 `json:"used"`
}

// historyKey sorts a site's entries by their start.
func historyKey(site string, start int64) string { return fmt.Sprintf("%s/%012d", site, max(0, start)) }

// Records is the sites' use, past and present. It is safe for concurrent use.
type Records struct {
	store store.Reader
	sites *sites.Directory
	now   func() time.Time

	mu sync.Mutex
	// longest has, by site, a length that no stay in the history exceeds. It lets a calendar
	// skip the old entries. It is known once measured has the site.
	longest  map[string]int64
	measured map[string]bool
}

// New returns the records of the directory's sites.
func New(r store.Reader, directory *sites.Directory, now func() time.Time) *Records {
	return &Records{store: r, sites: directory, now: now, longest: map[string]int64{}, measured: map[string]bool{}}
}

// Recover tells each site what its clients have had of it this week, if a quota could ask.
func (u *Records) Recover() error {
	thisWeek := slottable.Span{Start: adapters.Week(u.now().Unix()), End: slottable.Never}
	for _, site := range u.sites.All() {
		if !site.Foreign() && site.Policy.CoreHoursPerWeek == 0 {
			continue
		}
		if err := u.eachEntry(site.Name, thisWeek, func(past *stay) { past.countAt(site) }); err != nil {
			return fmt.Errorf("site %s: %w", site.Name, err)
		}
	}
	return nil
}

func (s *stay) countAt(site *sites.Site) {
	if site != nil && !s.Leased {
		site.CountPastUse(s.Client, s.Start, s.Reserved)
	}
}

// usedBy returns the core-seconds that tasks have used so far, by reservation. A
// built-in site cannot see into a bare reservation, so that counts as used.
func usedBy(tasks []*timetable.Task, now int64) map[string]int64 {
	used := map[string]int64{}
	for _, task := range tasks {
		if task.Begun(now) && (task.Runs || !adapters.IsKey(task.Reservation)) {
			seconds := min(now, task.End) - max(task.Start, task.Last.Began)
			used[task.Reservation] += task.Cores * max(0, seconds)
		}
	}
	return used
}

// stayOf says what has become of a reservation so far. Its use is what its tasks used
// or, if that is more, what surveys saw running in it.
func (u *Records) stayOf(r *sites.Reservation, used, now int64) *stay {
	activity, _ := u.sites.Activity(r.Site, r.Key)
	reserved := r.Elapsed(now)
	return &stay{
		Client:      r.Client,
		Agreement:   r.Owner,
		Reservation: cmp.Or(r.Name, r.Key),
		Span:        r.Span,
		Cores:       r.Cores,
		Leased:      r.Lessee != "",
		Reserved:    reserved,
		Used:        min(reserved, max(used, activity.CoreSeconds)),
	}
}

// Archive adds to a change the history of reservations that it drops or amends. The
// tasks are those that were in them, or more.
func (u *Records) Archive(change *negotiation.Change, changed []*sites.Reservation, tasks []*timetable.Task) {
	if len(changed) == 0 {
		return
	}
	clock := u.now()
	now := clock.Unix()
	used := usedBy(tasks, now)
	for _, r := range changed {
		droppedAtForeignSite := r.Foreign() && r.Pending == nil
		if r.Elapsed(now) == 0 && !droppedAtForeignSite {
			continue
		}
		past := u.stayOf(r, used[r.Key], now)
		past.End = max(past.Start, min(past.End, now))
		u.noteLength(r.Site, past.Length())
		key := fmt.Sprint(historyKey(r.Site, r.Start), "/", r.Key, "/", r.Cores, "/", clock.UnixNano())
		history.Put(&change.Writes, key, past)
		change.Merge(&negotiation.Change{After: func(context.Context) { past.countAt(u.sites.Find(r.Site)) }})
	}
}

// ArchiveLease keeps the time of a lease at a cluster in its client's quota, once its reservation is dropped.
func (u *Records) ArchiveLease(change *negotiation.Change, r *sites.Reservation) {
	past := u.stayOf(r, 0, u.now().Unix())
	if past.Reserved == 0 {
		return
	}
	past.WholeLease = true
	history.Put(&change.Writes, historyKey(r.Site, r.Start)+"/"+r.Key, past)
	change.Merge(&negotiation.Change{After: func(context.Context) { past.countAt(u.sites.Find(r.Site)) }})
}

func (u *Records) noteLength(site string, length int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.longest[site] = max(u.longest[site], length)
}

var errEnough = errors.New("read far enough")

// eachStay is eachEntry without the whole leases.
func (u *Records) eachStay(site string, starts slottable.Span, visit func(*stay)) error {
	return u.eachEntry(site, starts, func(past *stay) {
		if !past.WholeLease {
			visit(past)
		}
	})
}

// eachEntry visits the entries of a site's history that start within a span.
func (u *Records) eachEntry(site string, starts slottable.Span, visit func(*stay)) error {
	err := history.Each(u.store, store.Range{Prefix: site + "/", After: historyKey(site, starts.Start)}, func(_ string, past *stay) error {
		if past.Start >= starts.End {
			return errEnough
		}
		visit(past)
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// Forget drops from the history what ended before a time. This week's stays count towards quotas, and are kept.
func (u *Records) Forget(ctx context.Context, s store.Store, before time.Time) error {
	end := min(before.Unix(), adapters.Week(u.now().Unix()))
	// The sweep covers all sites, also those that no longer exist.
	return history.Sweep(ctx, s, store.Range{}, func(b *store.Batch, key string, past *stay) (bool, error) {
		if past.End < end {
			history.Delete(b, key)
		}
		return true, nil
	})
}
