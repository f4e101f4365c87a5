package slurm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/slottable"
)

// wakeEarly is how many seconds before it must a node is woken. It covers the wait for the next survey.
const wakeEarly = 120

// wake powers up the nodes of Parley's reservations that are about to begin. Slurm
// itself wakes a node only for a job, which would then start late. If it refuses, the
// next survey asks again; Check says whether Parley has the right.
func (c *Cluster) wake(ctx context.Context, l *layout, nodes map[string]*node, reservations []adapters.Reservation) {
	now := time.Now().Unix()
	var due []string
	for _, r := range reservations {
		if r.Key == "" || r.End <= now {
			continue
		}
		for _, host := range r.Hosts {
			if n := nodes[host]; n != nil && n.poweredDown() && !n.down() && r.Start-now <= l.bootSeconds(n)+wakeEarly {
				due = append(due, host)
			}
		}
	}
	if len(due) == 0 {
		return
	}
	slices.SortFunc(due, compareHosts)
	_, _ = c.tools.Run(ctx, "scontrol", "update", "NodeName="+foldHosts(slices.Compact(due)), "State=POWER_UP")
}

// shortenBlockedJobs lets the jobs start that wait in one of Parley's reservations
// because their time limits reach into a later one. They would be killed at the end of
// their own anyway, so that becomes their limit.
func (c *Cluster) shortenBlockedJobs(ctx context.Context, s *adapters.Survey, jobs []anyJob) {
	now := time.Now().Unix()
	begun := map[string]adapters.Claim{}
	for _, r := range s.Reservations {
		if r.Key != "" && r.Start <= now && now+minute < r.End {
			begun[r.Key] = r.Claim
		}
	}
	done := map[string]bool{} // the tasks of an array have one number
	for _, j := range jobs {
		own, found := begun[j.Reservation]
		if !found || j.state != "PENDING" || j.id == "" || done[j.id] || j.reason != "Reservation" && !waitsForRoom.MatchString(j.reason) {
			continue
		}
		done[j.id] = true
		overrun := adapters.Claim{Span: slottable.Span{Start: own.End, End: now + j.limit}, Hosts: own.Hosts}
		inTheWay := func(r adapters.Reservation) bool { return !r.Shared && r.Displaces(overrun) }
		if overrun.Length() <= 0 || !slices.ContainsFunc(s.Reservations, inTheWay) {
			continue
		}
		minutes := defaultMinutes(slottable.Span{Start: now, End: own.End}, c.startDelay())
		_, _ = c.tools.Run(ctx, "scontrol", "update", "JobId="+j.id, fmt.Sprint("TimeLimit=", minutes)) // the next survey tries again
	}
}

// defaultMinutes returns the longest time limit with which a job that is submitted at
// the start of a span ends within it.
func defaultMinutes(span slottable.Span, startDelay int64) int64 {
	return max(1, (span.Length()-startDelay)/minute)
}
