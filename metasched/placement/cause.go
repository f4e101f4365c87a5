package placement

import (
	"fmt"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// causeOfDelay says what keeps each site from taking a late plan's work sooner, as
// clauses that each begin with a semicolon. It follows the tasks that the late one
// waits for, back to the first that had to wait for a site. It is empty if the
// workflow is simply too long for its window.
func (e explainer) causeOfDelay(late sketch) string {
	tasks := late.problem.Workflow.Tasks
	for i := late.Late; i >= 0; {
		task := &tasks[i]
		readyAt := func(site int) int64 {
			ready, _ := readiness(late, task, site)
			return ready
		}
		ready, decisive := readiness(late, task, late.Placements[i].Site)
		isFixed := late.problem.Fixed != nil && late.problem.Fixed[i] != nil
		if !isFixed && late.Placements[i].Start > ready {
			cause := e.obstaclesIn(late, task, readyAt)
			if cause != "" && i != late.Late {
				return fmt.Sprintf("; it waits for %q%s", task.Name, cause)
			}
			if cause != "" {
				return cause
			}
		}
		i = decisive
	}
	return ""
}

// readiness returns when a task could start at a site, and the predecessor that decides that, or -1.
func readiness(s sketch, task *workflow.Task, site int) (ready int64, decisive int) {
	ready, decisive = max(s.problem.Now, task.NotBefore), -1
	for _, edge := range task.After {
		before := s.Placements[edge.From]
		if at := before.End + s.problem.Lag(edge, before.Site, site); at > ready {
			ready, decisive = at, edge.From
		}
	}
	return ready, decisive
}

// obstacles says what keeps each site from starting a task when it is ready there.
func (e explainer) obstacles(task *workflow.Task, readyAt func(site int) int64) string {
	return e.obstaclesIn(sketch{problem: e.placer.blankProblem(&workflow.Workflow{})}, task, readyAt)
}

func (e explainer) obstaclesIn(s sketch, task *workflow.Task, readyAt func(site int) int64) string {
	var text strings.Builder
	for i := range s.problem.Sites {
		site := &s.problem.Sites[i]
		length := site.Length(task)
		if length == 0 || site.Leased {
			continue
		}
		var clauses []string
		if err := site.Admit(task); err != nil {
			clauses = []string{err.Error()}
		} else if start := site.View.Earliest(&task.Demand, readyAt(i), length); start > readyAt(i) {
			clauses = e.delaysAt(e.placer.Sites[i], &task.Demand, slottable.Span{Start: readyAt(i), End: readyAt(i) + length}, start)
		}
		for _, clause := range clauses {
			fmt.Fprintf(&text, "; %s %s", site.Name, clause)
		}
	}
	return text.String()
}

// delaysAt says why a site has room for a demand only from start, and not in the wanted span.
func (e explainer) delaysAt(site *sites.Snapshot, d *adapters.Demand, wanted slottable.Span, start int64) []string {
	p := e.placer
	var clauses []string
	from, length := wanted.Start, wanted.Length()
	if notice := p.Now + site.Rules.MinNotice; from < notice {
		clauses = append(clauses, allows(adapters.Policy{MinNotice: site.Rules.MinNotice}, p.Now))
		from = notice
	}
	free := min(start, site.Unruled.Earliest(d, from, length))
	if free > from {
		clauses = append(clauses, takenUntil(site, d, slottable.Span{Start: from, End: from + length}, free))
	}
	switch rules := site.Rules; {
	case start == free:
	case d.Job && len(site.RulesAtOnce) > 0 && start < adapters.Idle:
		clauses = append(clauses, fmt.Sprintf("would not run it beside the client's other jobs until %s (%s)", api.FormatTime(start), strings.Join(site.RulesAtOnce, "; ")))
	case rules.Horizon > 0 && (free > p.Now+rules.Horizon-length || rules.CoreHoursPerWeek == 0):
		clauses = append(clauses, allows(adapters.Policy{Horizon: rules.Horizon}, p.Now))
	case rules.CoreHoursPerWeek > 0:
		clauses = append(clauses, "allows "+rules.WeeklyRule())
	}
	return clauses
}

// allows words a policy that has a single rule.
func allows(rule adapters.Policy, now int64) string { return "allows " + rule.Rules(now)[0] }

// ruleAgainst words the rule of a site that forbids any booking during a span. It is empty if none does.
func ruleAgainst(site *sites.Snapshot, span slottable.Span, now int64) string {
	for _, blackout := range site.Rules.Blackouts {
		if blackout.Start < span.End && span.Start < blackout.End {
			return describeBlackout(blackout)
		}
	}
	if horizon := site.Rules.Horizon; horizon > 0 && span.End > now+horizon {
		return allows(adapters.Policy{Horizon: horizon}, now)
	}
	return ""
}

func describeBlackout(blackout slottable.Span) string {
	return fmt.Sprintf("allows nothing from %s to %s (blackouts)", api.FormatTime(blackout.Start), api.FormatTime(blackout.End))
}

// takenUntil says what fills a site until it has room, going by what ends at that time.
func takenUntil(site *sites.Snapshot, d *adapters.Demand, wanted slottable.Span, free int64) string {
	if free >= adapters.Idle {
		return "has no free time left"
	}
	for _, blackout := range site.Rules.Blackouts {
		if blackout.End == free {
			return describeBlackout(blackout)
		}
	}
	until := api.FormatTime(free)
	if slices.ContainsFunc(site.Hosts, func(n adapters.Node) bool { return n.BootSeconds > 0 && site.SurveyedAt+n.BootSeconds == free }) {
		return fmt.Sprintf("has powered-down nodes, which may take until %s to boot", until)
	}
	if limit := site.Rules.MaxCoresAtOnce; limit > 0 {
		// A view that is limited still names the nodes that are free.
		if claim, _ := site.Unruled.Pick(d, wanted); !site.Foreign || len(claim.Hosts) > 0 {
			return fmt.Sprintf("allows %d cores at once (max_cores_at_once), which are booked until %s", limit, until)
		}
	}
	return fmt.Sprintf("is taken by %s until %s", occupant(site, free), until)
}

// occupant names what gives way at a site at the given time.
func occupant(site *sites.Snapshot, at int64) string {
	if !site.Foreign {
		return "other bookings"
	}
	jobEnds := func(j adapters.Job) bool { return j.Reservation == "" && site.SurveyedAt+j.Seconds == at }
	reservationEnds := func(c adapters.Claim) bool {
		for span := range c.Occurrences(adapters.Instant(at - site.Survey.Gap - 1)) {
			return span.End+site.Survey.Gap == at
		}
		return false
	}
	bookingEnds := func(r adapters.Reservation) bool { return r.Key != "" && reservationEnds(r.Claim) }
	switch {
	case slices.ContainsFunc(site.Survey.Running, jobEnds):
		return "others' jobs"
	case slices.ContainsFunc(site.Others, reservationEnds) || slices.ContainsFunc(site.Survey.Floating, reservationEnds):
		return "others' reservations"
	case len(site.Survey.Queued) > 0 && !site.Rules.JumpQueue && !slices.ContainsFunc(site.Survey.Reservations, bookingEnds):
		return "others' queued jobs"
	}
	return "other bookings"
}
