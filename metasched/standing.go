package metasched

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

// A standing series has no end, so its timetable has only some of its dates: those that
// are booked ahead, and the last few that are over. It rolls on by booking one date at a time.

// The events of a standing series. Their details start with the date.
const (
	DateBooked = "series.booked"
	DateMissed = "series.missed"
)

const (
	// keptDates is how many dates that are over stay in a standing series, with their logs.
	keptDates = 7
	// missedRetry is how many seconds later a date that did not fit is tried again.
	missedRetry = 15 * 60
	// clockMargin is how many seconds the times of a site's files may be behind.
	clockMargin = 6 * 60 * 60
)

// outlook is the dates that a standing series should have booked now.
type outlook struct {
	dates []string
	// next is the date after those, and changesAt when to look again. Both are zero if there is none.
	next      string
	changesAt int64
}

// lookAhead returns a series' next dates, as far as its terms and the sites' horizons allow.
func (reader *offerReader) lookAhead(w *workflow.Workflow, client string) outlook {
	now := reader.config.Now().Unix()
	// A date must end within the horizon, and its tasks may have to wait for each other's room.
	reach := reader.horizonFor(w, client) - cmp.Or(w.Series.Within, 2*w.LongestChain())
	var o outlook
	var first int64
	for start := range w.Series.Starts() {
		if start.Unix() < now {
			continue
		}
		first = cmp.Or(first, start.Unix())
		if len(o.dates) < w.Series.Ahead && start.Unix()-now <= reach {
			o.dates = append(o.dates, workflow.DateOf(start))
			continue
		}
		o.next = workflow.DateOf(start)
		o.changesAt = first + 1
		if len(o.dates) < w.Series.Ahead {
			o.changesAt = min(o.changesAt, start.Unix()-reach)
		}
		break
	}
	return o
}

// horizonFor returns how many seconds ahead each of a workflow's tasks can be booked at some site.
func (reader *offerReader) horizonFor(w *workflow.Workflow, client string) int64 {
	snapshots := reader.sites.Snapshots(sites.Query{Client: client, Uses: func(*sites.Site) bool { return false }})
	horizon := adapters.Idle
	for i := range w.Tasks {
		var furthest int64
		for _, site := range snapshots {
			if site.Length(&w.Tasks[i]) > 0 && agreement.CodeOf(site.Closed) != agreement.Forbidden {
				furthest = max(furthest, cmp.Or(site.Rules.Horizon, adapters.Idle))
			}
		}
		horizon = min(horizon, cmp.Or(furthest, horizon))
	}
	return horizon
}

// selectStanding chooses the dates with which a client's offer of a standing series is booked.
func (reader *offerReader) selectStanding(r *request, w *workflow.Workflow, selection workflow.Selection) workflow.Selection {
	ahead := reader.lookAhead(w, r.Client)
	selection.Standing = true
	selection.Dates = ahead.dates
	if r.Prior != nil {
		// A date that the series has missed must not keep its terms from changing.
		for _, missed := range r.Prior.Missed {
			selection.Dates = slices.DeleteFunc(selection.Dates, func(date string) bool { return date == missed.Date })
		}
		selection.Dates = append(selection.Dates, datesOf(r.Prior.Tasks)...)
		slices.Sort(selection.Dates)
		selection.Dates = slices.Compact(selection.Dates)
	}
	if len(selection.Dates) == 0 {
		selection.Dates = []string{ahead.next} // its refusal names the horizon
	}
	return selection
}

// datesOf returns the dates that some tasks belong to, in order.
func datesOf(tasks []*timetable.Task) []string {
	var dates []string
	for _, task := range tasks {
		if date := task.Date(); date != "" {
			dates = append(dates, date)
		}
	}
	return slices.Compact(dates)
}

// roller books the next dates of a standing series, in one of its steps.
type roller struct{ step *step }

func (ro *roller) run(ctx context.Context) error {
	s := ro.step
	ahead := s.provider.reader.lookAhead(s.table.Workflow, s.record.Owner)
	var missed []timetable.MissedDate
	for _, date := range ahead.dates {
		if slices.Contains(ro.bookedDates(), date) {
			continue
		}
		refusal, err := ro.addDate(ctx, date)
		if err != nil {
			return err
		}
		if refusal != nil {
			missed = append(missed, timetable.MissedDate{Date: date, Cause: refusal.Error()})
		}
	}
	for _, m := range missed {
		told := slices.ContainsFunc(s.table.Missed, func(earlier timetable.MissedDate) bool { return earlier.Date == m.Date })
		if !told {
			s.announce(DateMissed, m.String())
		}
	}
	s.table.Missed = missed
	s.table.RollAt = ahead.changesAt
	if len(missed) > 0 {
		retry := s.now + missedRetry
		s.table.RollAt = min(retry, cmp.Or(ahead.changesAt, retry))
	}
	s.table.Bars = slices.DeleteFunc(s.table.Bars, func(bar timetable.Bar) bool { return bar.End <= s.now })
	return ro.payOwed()
}

func (ro *roller) bookedDates() []string {
	selection := ro.step.table.Selection
	return slices.DeleteFunc(slices.Clone(selection.Dates), func(date string) bool { return slices.Contains(selection.Skipped, date) })
}

// addDate books a date, and drops the oldest that are over. If the date does not fit, it returns the refusal.
func (ro *roller) addDate(ctx context.Context, date string) (*agreement.Fault, error) {
	s := ro.step
	if err := s.save(ctx); err != nil {
		return nil, err
	}
	r, b, err := ro.book(ctx, date)
	if refusal, refused := errors.AsType[*agreement.Fault](err); refused {
		return refusal, nil
	}
	if err != nil {
		return nil, err
	}
	earlier := s.table.Tasks
	s.commit(r, b)
	ro.discardFolders(earlier)
	s.announce(DateBooked, date+" is booked")
	return nil, s.save(ctx)
}

// discardFolders has the sites delete the logs and inputs of the dates that were just dropped. Each place that
// the series has used is given all their tasks, since a task that has moved has left a folder behind.
func (ro *roller) discardFolders(earlier []*timetable.Task) {
	s, p := ro.step, ro.step.provider
	leftover := files.Leftover{Agreement: s.record.ID, Before: s.now, Dropped: s.now}
	kept := map[string]bool{}
	for _, task := range s.table.Tasks {
		kept[task.Date()] = true
		leftover.Before = min(leftover.Before, task.Start-StagingLead-clockMargin)
	}
	places := map[files.Place]bool{}
	for _, task := range earlier {
		if !task.Runs {
			continue
		}
		if !kept[task.Date()] {
			leftover.Tasks = append(leftover.Tasks, task.Name)
		}
		if task.Attempts > 0 {
			places[p.placeOfFiles(task.Last.Site, task.Claim, task.Last.User, &agreement.Program{})] = true
		} else if user, err := p.sites.Find(task.Site).RunsAs(s.record.Owner); err == nil {
			places[p.placeOfFiles(task.Site, task.Claim, user, &agreement.Program{})] = true
		}
	}
	for place := range places {
		leftover.Place = place
		p.config.Files.Discard(&s.change.Writes, leftover)
	}
}

func (ro *roller) book(ctx context.Context, date string) (*request, *booking, error) {
	s, p := ro.step, ro.step.provider
	r, err := s.requestAgain(ctx, placement.Roll)
	if err != nil {
		return nil, nil, err
	}
	offer, err := negotiation.ReadOffer(p.config.Store, s.record.ID)
	if err != nil {
		return nil, nil, err
	}
	selection := s.table.Selection
	selection.Dates = append(ro.datesToKeep(), date)
	selection.Skipped = nil
	slices.Sort(selection.Dates)
	r.Reading, err = p.reader.read(r, offer, selection)
	if err != nil {
		return nil, nil, err
	}
	b, err := p.booker.book(ctx, &r.Request)
	return r, b, err
}

// datesToKeep returns the booked dates without the oldest that are over. A large
// workflow keeps fewer of those, to leave room for the next date's tasks.
func (ro *roller) datesToKeep() []string {
	s := ro.step
	open := map[string]bool{}
	for _, task := range s.table.Tasks {
		open[task.Date()] = open[task.Date()] || !task.Over(s.now)
	}
	tasksPerDate := len(s.table.Tasks) / len(open)
	room := min(keptDates, workflow.MaxTasks/tasksPerDate-s.table.Workflow.Series.Ahead-1)
	var kept []string
	for _, date := range slices.Backward(ro.bookedDates()) {
		if open[date] {
			kept = append(kept, date)
		} else if room > 0 {
			kept = append(kept, date)
			room--
		}
	}
	return kept
}

// payOwed pays the sites for the dates that were dropped, since the agreement may never end.
func (ro *roller) payOwed() error {
	s := ro.step
	if len(s.table.Account.Owed) == 0 {
		return nil
	}
	payments, account := s.table.Account.PayOwed()
	payment, err := s.provider.config.Ledger.Disburse(s.record.ID, s.record.Owner, payments)
	if err != nil {
		return err
	}
	s.change.Merge(payment)
	s.table.Account = account
	return nil
}
