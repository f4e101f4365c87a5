package adapters

import (
	"fmt"
	"slices"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// Policy is what a site's admin lets Parley book. Lengths are in seconds, and the
// zero value has no limits.
type Policy struct {
	// MaxCoresAtOnce caps the cores that all of Parley's bookings hold together.
	MaxCoresAtOnce int64 `json:"max_cores_at_once,omitzero"`
	// MaxDuration caps the length of one reservation.
	MaxDuration int64 `json:"max_duration,omitzero"`
	// A reservation starts no sooner than MinNotice from now, and ends within Horizon.
	MinNotice int64            `json:"min_notice,omitzero"`
	Horizon   int64            `json:"horizon,omitzero"`
	Blackouts []slottable.Span `json:"blackouts,omitempty"`
	// CoreHoursPerWeek caps each client's reservations that start in one Week.
	CoreHoursPerWeek int64 `json:"core_hours_per_week,omitzero"`
	// MaxOpenHolds caps each client's holds, and MaxReservations each agreement's
	// reservations at a foreign site.
	MaxOpenHolds    int64 `json:"max_open_holds,omitzero"`
	MaxReservations int64 `json:"max_reservations,omitzero"`
	// ApprovalAbove is the most core-hours that an agreement gets without an admin's consent.
	ApprovalAbove int64 `json:"approval_above,omitzero"`
	// JumpQueue lets a booking take the room that queued jobs are waiting for.
	JumpQueue bool `json:"jump_queue,omitzero"`
	// WholeNodes forbids reserving a part of a node.
	WholeNodes bool `json:"whole_nodes,omitzero"`
}

// Within returns the policy that a site has set itself, with the limits of p
// added. Neither can loosen the other, and only the site lets its queue be jumped.
func (p Policy) Within(site Policy) Policy {
	least := func(a, b int64) int64 {
		if a == 0 || b == 0 {
			return max(a, b)
		}
		return min(a, b)
	}
	return Policy{
		MaxCoresAtOnce: least(p.MaxCoresAtOnce, site.MaxCoresAtOnce), MaxDuration: least(p.MaxDuration, site.MaxDuration),
		MinNotice: max(p.MinNotice, site.MinNotice), Horizon: least(p.Horizon, site.Horizon), Blackouts: slices.Concat(p.Blackouts, site.Blackouts),
		CoreHoursPerWeek: least(p.CoreHoursPerWeek, site.CoreHoursPerWeek), MaxOpenHolds: least(p.MaxOpenHolds, site.MaxOpenHolds),
		MaxReservations: least(p.MaxReservations, site.MaxReservations), ApprovalAbove: least(p.ApprovalAbove, site.ApprovalAbove),
		JumpQueue: site.JumpQueue, WholeNodes: p.WholeNodes || site.WholeNodes,
	}
}

const (
	hour = 60 * 60
	week = 7 * 24 * hour
	// firstMonday is when the first Week of Unix time began.
	firstMonday = -3 * 24 * hour
	// noticeSlack is how long, at most, a call may have been on its way.
	noticeSlack = 60
)

// Week returns the start of the week that a time is in: Monday, 00:00 UTC.
func Week(at int64) int64 { return at - (at-firstMonday)%week }

// Usage is one client's core-seconds at a site, by the Week in which they start.
type Usage map[int64]int64

// Add counts a claim in if by is 1, and out again if it is -1.
func (u Usage) Add(c Claim, by int64) { u[Week(c.Start)] += by * c.CoreSeconds() }

// CoreSeconds returns how much a claim holds.
func (c Claim) CoreSeconds() int64 { return c.Cores * c.Length() }

// Permits is the site's own check of one reservation, whoever planned it. Was is
// what it replaces, if anything; ours and used leave that out. The error wraps ErrDenied.
func (p Policy) Permits(want Claim, was *Claim, ours []Claim, used Usage, now int64) error {
	if was != nil && was.Covers(want) {
		return nil // giving room back is always allowed
	}
	cores := slottable.New(p.MaxCoresAtOnce)
	for _, c := range ours {
		cores.Occupy(c.Span, slottable.Amounts{c.Cores})
	}
	var rule string
	switch {
	case p.MaxCoresAtOnce > 0 && !cores.Fits(want.Span, slottable.Amounts{want.Cores}):
		rule = fmt.Sprintf("%d cores at once (max_cores_at_once)", p.MaxCoresAtOnce)
	case p.WholeNodes && want.Shared:
		rule = "only whole nodes (whole_nodes)"
	case p.MaxDuration > 0 && want.Length() > p.MaxDuration:
		rule = api.FormatLength(p.MaxDuration) + " at most (max_duration)"
	case p.MinNotice > 0 && (was == nil || want.Start < was.Start) && want.Start < now+p.MinNotice-min(noticeSlack, p.MinNotice/2):
		rule = fmt.Sprintf("a start no sooner than %s from now (min_notice)", api.FormatLength(p.MinNotice))
	case p.Horizon > 0 && want.End > now+p.Horizon+noticeSlack:
		rule = p.horizonRule(now)
	case slices.ContainsFunc(p.Blackouts, func(b slottable.Span) bool { return b.Start < want.End && max(now, want.Start) < b.End }):
		rule = "nothing at that time (blackouts)"
	case !p.Affords(used, want):
		rule = p.WeeklyRule()
	default:
		return nil
	}
	return fmt.Errorf("%w: its policy allows %s", ErrDenied, rule)
}

// Affords reports whether a client may have one more claim in that claim's week.
func (p Policy) Affords(used Usage, c Claim) bool {
	return p.CoreHoursPerWeek == 0 || used[Week(c.Start)]+c.CoreSeconds() <= p.CoreHoursPerWeek*hour
}

// WeeklyRule words CoreHoursPerWeek.
func (p Policy) WeeklyRule() string {
	return fmt.Sprintf("a client %d core-hours a week (core_hours_per_week)", p.CoreHoursPerWeek)
}

func (p Policy) horizonRule(now int64) string {
	return fmt.Sprintf("nothing after %s (horizon)", time.Unix(now+p.Horizon, 0).UTC().Format(time.RFC3339))
}

// Rules words the limits that can put a booking off, or leave no time for it.
func (p Policy) Rules(now int64) (rules []string) {
	if p.MinNotice > 0 {
		rules = append(rules, fmt.Sprintf("nothing sooner than %s from now (min_notice)", api.FormatLength(p.MinNotice)))
	}
	if p.Horizon > 0 {
		rules = append(rules, p.horizonRule(now))
	}
	if slices.ContainsFunc(p.Blackouts, func(b slottable.Span) bool { return b.End > now }) {
		rules = append(rules, "nothing at some times (blackouts)")
	}
	if p.CoreHoursPerWeek > 0 {
		rules = append(rules, p.WeeklyRule())
	}
	return rules
}
