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

// causeOfDelay says what keeps each site from taking a late plan's work sooner. It follows
// the tasks that the late one waits for, back to the first that had to wait for a site.
func (e explainer) causeOfDelay(late sketch) api.Delay {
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
			delay := e.obstaclesIn(late, task, readyAt)
			if i != late.Late {
				delay.WaitsFor = task.Name
			}
			if len(delay.Obstacles) > 0 {
				return delay
			}
		}
		i = decisive
	}
	return api.Delay{}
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
func (e explainer) obstacles(task *workflow.Task, readyAt func(site int) int64) api.Delay {
	return e.obstaclesIn(sketch{problem: e.placer.blankProblem(&workflow.Workflow{})}, task, readyAt)
}

func (e explainer) obstaclesIn(s sketch, task *workflow.Task, readyAt func(site int) int64) api.Delay {
	var delay api.Delay
	for i := range s.problem.Sites {
		site := &s.problem.Sites[i]
		length := site.Length(task)
		if length == 0 || site.Leased {
			continue
		}
		if err := site.Admit(task); err != nil {
			delay.Obstacles = append(delay.Obstacles, api.Obstacle{Site: site.Name, Cause: err.Error()})
		} else if start := site.View.Earliest(&task.Demand, readyAt(i), length); start > readyAt(i) {
			wanted := slottable.Span{Start: readyAt(i), End: readyAt(i) + length}
			delay.Obstacles = append(delay.Obstacles, e.delaysAt(e.placer.Sites[i], &task.Demand, wanted, start)...)
		}
	}
	return delay
}

// delaysAt says why a site has room for a demand only from start, and not in the wanted span.
func (e explainer) delaysAt(site *sites.Snapshot, d *adapters.Demand, wanted slottable.Span, start int64) []api.Obstacle {
	p := e.placer
	var obstacles []api.Obstacle
	from, length := wanted.Start, wanted.Length()
	if notice := p.Now + site.Rules.MinNotice; from < notice {
		obstacles = append(obstacles, allows(site, adapters.Policy{MinNotice: site.Rules.MinNotice}, p.Now))
		from = notice
	}
	free := min(start, site.ForAnyClient.Earliest(d, from, length))
	if free > from {
		obstacles = append(obstacles, takenUntil(site, d, slottable.Span{Start: from, End: from + length}, free))
	}
	switch rules := site.Rules; {
	case start == free:
	case d.Job && len(site.RulesAtOnce) > 0 && start < adapters.Idle:
		cause := fmt.Sprintf("would not run it beside the client's other jobs (%s)", strings.Join(site.RulesAtOnce, "; "))
		obstacles = append(obstacles, api.Obstacle{Site: site.Name, Cause: cause, Until: api.Time(start)})
	case rules.Horizon > 0 && (free > p.Now+rules.Horizon-length || rules.CoreHoursPerWeek == 0):
		obstacles = append(obstacles, pastHorizon(site, p.Now))
	case rules.CoreHoursPerWeek > 0:
		obstacles = append(obstacles, api.Obstacle{Site: site.Name, Cause: "allows " + rules.WeeklyRule()})
	}
	return obstacles
}

// allows words a policy that has a single rule.
func allows(site *sites.Snapshot, rule adapters.Policy, now int64) api.Obstacle {
	return api.Obstacle{Site: site.Name, Cause: "allows " + rule.Rules(now)[0]}
}

func pastHorizon(site *sites.Snapshot, now int64) api.Obstacle {
	return api.Obstacle{Site: site.Name, Cause: "has a limit on booking ahead (horizon), and is open only", Until: api.Time(now + site.Rules.Horizon)}
}

// obstacleAt says why a site has no room from a time on: a rule forbids it, or else the site is taken.
func obstacleAt(site *sites.Snapshot, at, now int64) api.Obstacle {
	for _, blackout := range site.Rules.Blackouts {
		if blackout.Start <= at && at < blackout.End {
			return inBlackout(site, blackout)
		}
	}
	if horizon := site.Rules.Horizon; horizon > 0 && at >= now+horizon {
		return pastHorizon(site, now)
	}
	return api.Obstacle{Site: site.Name, Cause: "is taken after it"}
}

func inBlackout(site *sites.Snapshot, blackout slottable.Span) api.Obstacle {
	return api.Obstacle{Site: site.Name, Cause: "is closed (blackouts)", From: api.Time(blackout.Start), Until: api.Time(blackout.End)}
}

// takenUntil says what fills a site until it has room, going by what ends at that time.
func takenUntil(site *sites.Snapshot, d *adapters.Demand, wanted slottable.Span, free int64) api.Obstacle {
	if free >= adapters.Idle {
		return api.Obstacle{Site: site.Name, Cause: "has no free time left"}
	}
	for _, blackout := range site.Rules.Blackouts {
		if blackout.End == free {
			return inBlackout(site, blackout)
		}
	}
	return api.Obstacle{Site: site.Name, Cause: takenBy(site, d, wanted, free), Until: api.Time(free)}
}

func takenBy(site *sites.Snapshot, d *adapters.Demand, wanted slottable.Span, free int64) string {
	if slices.ContainsFunc(site.Hosts, func(n adapters.Node) bool { return n.BootSeconds > 0 && site.SurveyedAt+n.BootSeconds == free }) {
		return "has powered-down nodes, which may be booting"
	}
	if limit := site.Rules.MaxCoresAtOnce; limit > 0 {
		// A view that is limited still names the nodes that are free.
		if claim, _ := site.ForAnyClient.Pick(d, wanted); !site.Foreign || len(claim.Hosts) > 0 {
			return fmt.Sprintf("allows %d cores at once (max_cores_at_once), which are booked", limit)
		}
	}
	return "is taken by " + occupant(site, free)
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
