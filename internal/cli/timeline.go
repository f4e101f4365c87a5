package cli

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/agreement/api"
)

const (
	barWidth = 36
	// maxRows is the most tasks that get a row each, unless all are asked for.
	maxRows = 40
)

// timeline maps times to the columns of a bar.
type timeline struct {
	start, end time.Time
	layout     string // of a time, with no more detail than the schedule needs
}

func newTimeline(s api.Status) timeline {
	tl := timeline{s.Start, s.End, "15:04"}
	if slices.ContainsFunc(s.Tasks, func(t api.TaskStatus) bool { return t.Start.Second() != 0 || t.End.Second() != 0 }) {
		tl.layout += ":05"
	}
	if s.Start.Local().Format(time.DateOnly) != s.End.Local().Format(time.DateOnly) {
		tl.layout = "Jan 02 " + tl.layout
	}
	return tl
}

func (tl timeline) format(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(tl.layout)
}

func (tl timeline) column(t time.Time) float64 {
	// Quick programs may all end in the second in which they began.
	return barWidth * float64(t.Unix()-tl.start.Unix()) / float64(max(1, tl.end.Unix()-tl.start.Unix()))
}

func (tl timeline) axis() string {
	from, to := tl.format(tl.start), tl.format(tl.end)
	return from + strings.Repeat(" ", barWidth-len(from)-len(to)) + to
}

func (tl timeline) bar(t api.TaskStatus) string {
	if t.Start.IsZero() {
		return strings.Repeat("·", barWidth)
	}
	first := min(int(math.Round(tl.column(t.Start))), barWidth-1)
	last := max(int(math.Round(tl.column(t.End))), first+1)
	return strings.Repeat("·", first) + strings.Repeat("█", last-first) + strings.Repeat("·", barWidth-last)
}

// load draws how many of the tasks run in each column.
func (tl timeline) load(tasks []api.TaskStatus) string {
	var running [barWidth]float64
	for _, t := range tasks {
		if t.Start.IsZero() {
			continue
		}
		from, to := tl.column(t.Start), tl.column(t.End)
		for i := int(from); i < barWidth && float64(i) < to; i++ {
			running[i] += min(to, float64(i+1)) - max(from, float64(i))
		}
	}
	peak := slices.Max(running[:])
	var bar strings.Builder
	for _, n := range running {
		bar.WriteRune(levelOf(n / max(peak, math.SmallestNonzeroFloat64)))
	}
	return bar.String()
}

// levelOf draws a share from 0 to 1.
func levelOf(share float64) rune {
	levels := []rune("·▁▂▃▄▅▆▇█")
	return levels[int(math.Ceil(share*float64(len(levels)-1)))]
}

// drawTimeline prints an agreement or a quote for people.
func (c *console) drawTimeline(s api.Status, all bool) {
	heading := "Quote (nothing is held)"
	switch held := !s.Expires.IsZero() && s.State == api.Pending; {
	case held && s.NeedsApproval:
		heading = fmt.Sprintf("Agreement %s is Pending, until %s at the latest", s.ID, fullTime(s.Expires))
	case held:
		heading = fmt.Sprintf("Hold %s lasts until %s", s.ID, fullTime(s.Expires))
	case s.ID != "":
		heading = fmt.Sprintf("Agreement %s is %s", s.ID, describeState(s))
	}
	if s.Name != "" {
		heading += ": " + s.Name
	}
	fmt.Fprintln(c.out, printable(heading))
	c.drawSchedule(s, all)
}

// describeState returns an agreement's state and, since Complete says only that the
// work is over, how the work ended if it was not done.
func describeState(s api.Status) string {
	if s.State == api.Complete && s.Progress != api.ProgressDone {
		return fmt.Sprintf("%s (%s)", s.State, s.Progress)
	}
	return string(s.State)
}

// describeTally says how many of an agreement's tasks are over, such as "12 of 40".
func describeTally(s api.Status) string {
	over, all := 0, len(s.Tasks)
	for _, task := range s.Tasks {
		if task.State == api.Completed {
			over++
		}
	}
	if s.Bag != nil {
		over, all = s.Bag.Tasks-s.Bag.Open(), s.Bag.Tasks
	}
	if over == 0 || over == all {
		return strconv.Itoa(all)
	}
	return fmt.Sprintf("%d of %d over", over, all)
}

// asItHappened cuts an agreement that has ended early to the time that it really took. The tasks that never
// began are left with no times. An agreement that ended before its start keeps its plan, since it has nothing else.
func asItHappened(s api.Status) api.Status {
	if s.Ended.IsZero() || !s.Ended.Before(s.End) || s.Ended.Before(s.Start) {
		return s
	}
	s.End = s.Ended
	s.Tasks = slices.Clone(s.Tasks)
	for i := range s.Tasks {
		switch task := &s.Tasks[i]; {
		case task.Outcome == api.OutcomeSkipped || task.Start.After(s.Ended):
			task.Start = time.Time{}
			task.End = time.Time{}
		case task.End.After(s.Ended):
			task.End = s.Ended
		}
	}
	return s
}

func (c *console) drawSchedule(s api.Status, all bool) {
	s = asItHappened(s)
	if len(s.Tasks) > 0 {
		var bound string
		if len(s.Tasks) > 1 && s.Bound.Equal(s.End) {
			bound = "; no plan can end sooner"
		} else if len(s.Tasks) > 1 && !s.Bound.IsZero() {
			bound = "; no plan can end more than " + describeLength(s.End.Sub(s.Bound)) + " sooner"
		}
		if s.Progress != "" {
			fmt.Fprintf(c.out, "%s%s: ", strings.ToUpper(string(s.Progress[:1])), s.Progress[1:])
		}
		fmt.Fprintf(c.out, "%s to %s (%s%s)\n\n", fullTime(s.Start), fullTime(s.End), describeLength(s.End.Sub(s.Start)), bound)
		if tl := newTimeline(s); all || len(s.Tasks) <= maxRows {
			c.drawTasks(tl, s)
		} else {
			c.drawLoad(tl, s.Tasks)
		}
	}
	c.drawRemarks(s)
}

// byStart orders tasks by their start, and puts those that never began last.
func byStart(a, b api.TaskStatus) int {
	if a.Start.IsZero() || b.Start.IsZero() {
		return b.Start.Compare(a.Start)
	}
	return a.Start.Compare(b.Start)
}

func (c *console) drawTasks(tl timeline, s api.Status) {
	heading := "TASK"
	if s.Bag != nil {
		heading = "RESERVATION" // a bag's many tasks run in these
	}
	t := newTable(c.out, heading, "SITE", "SIZE", "START", "END", tl.axis(), "")
	for _, task := range slices.SortedStableFunc(slices.Values(s.Tasks), byStart) {
		var remarks []string
		if len(task.Hosts) > 0 {
			remarks = append(remarks, task.Reservation)
		} else if task.Leased {
			remarks = append(remarks, "leased")
		}
		switch {
		case task.ReservationState == api.Lost || task.ReservationState == api.ReleasePending:
			remarks = append(remarks, string(task.ReservationState))
		case task.Phase != "":
			remarks = append(remarks, string(task.Phase))
		case task.Outcome != "":
			remarks = append(remarks, string(task.Outcome))
		case task.State == api.Ready:
			remarks = append(remarks, string(api.ProgressRunning))
		}
		t.row(task.Name, task.Site, describeAmounts(task.Resources), tl.format(task.Start), tl.format(task.End), tl.bar(task), strings.Join(remarks, " "))
	}
	t.flush()
}

func (c *console) drawLoad(tl timeline, tasks []api.TaskStatus) {
	bySite := map[string][]api.TaskStatus{}
	for _, task := range tasks {
		bySite[task.Site] = append(bySite[task.Site], task)
	}
	t := newTable(c.out, "SITE", "TASKS", "START", "END", tl.axis())
	for _, site := range slices.Sorted(maps.Keys(bySite)) {
		here := bySite[site]
		first := slices.MinFunc(here, byStart)
		last := slices.MaxFunc(here, func(a, b api.TaskStatus) int { return a.End.Compare(b.End) })
		t.row(site, strconv.Itoa(len(here)), tl.format(first.Start), tl.format(last.End), tl.load(here))
	}
	t.flush()
	fmt.Fprintf(c.out, "%d tasks; --all draws each.\n", len(tasks))
}

// guaranteeWords has a plain word for each of the standard's states.
var guaranteeWords = map[api.GuaranteeState]string{api.Fulfilled: "met", api.Violated: "violated", api.NotDetermined: "not decided"}

// folderRemarks says where job scripts have run.
func folderRemarks(tasks []api.TaskStatus) []string {
	const most = 4
	var remarks []string
	seen := map[string]bool{}
	for _, task := range tasks {
		folder := task.Site + ":" + task.Folder
		if task.Folder != "" && !seen[folder] {
			seen[folder] = true
			remarks = append(remarks, "Ran in: "+folder)
		}
	}
	if len(remarks) > most {
		return append(remarks[:most], fmt.Sprintf("Ran in: %d more folders, which --json lists", len(remarks)-most))
	}
	return remarks
}

func (c *console) drawRemarks(s api.Status) {
	remarks := append(s.Remarks(), folderRemarks(s.Tasks)...)
	byState := map[api.GuaranteeState][]string{}
	for _, g := range s.Guarantees {
		byState[g.State] = append(byState[g.State], g.Name)
	}
	for _, state := range []api.GuaranteeState{api.Violated, api.Fulfilled, api.NotDetermined} {
		const named = 4
		if names := byState[state]; len(names) > named && s.ID != "" {
			remarks = append(remarks, fmt.Sprintf("Guarantees %s: %d", guaranteeWords[state], len(names)))
		} else if len(names) > 0 && s.ID != "" {
			remarks = append(remarks, fmt.Sprintf("Guarantees %s: %s", guaranteeWords[state], strings.Join(names, ", ")))
		}
	}
	if s.Cost != nil {
		remarks = append(remarks, "Cost: "+s.Cost.String())
	}
	if len(s.Chosen) > 0 {
		remarks = append(remarks, "Chosen: "+strings.Join(s.Chosen, ", "))
	}
	for _, note := range s.Notes {
		remarks = append(remarks, "Note: "+note)
	}
	for _, warning := range s.Warnings {
		remarks = append(remarks, "Warning: "+warning)
	}
	if s.Problem != "" {
		remarks = append(remarks, "Problem: "+s.Problem)
	}
	if len(remarks) > 0 {
		fmt.Fprintln(c.out)
	}
	for _, remark := range remarks {
		fmt.Fprintln(c.out, printable(localTimes(remark)))
	}
}
