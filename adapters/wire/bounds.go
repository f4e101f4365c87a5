package wire

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// The bounds keep products and sums within 64 bits.
const (
	maxTime   = 1 << 36
	maxCount  = 1 << 24
	maxAmount = 1 << 48
)

// These bound the work and the text that a survey can cause.
const (
	maxPartitions = 1000
	maxBounds     = 200 // of one client in one partition
	maxRecurring  = 2000
	maxNotes      = 20
	maxText       = 1000
)

func tooLong(text string) bool { return len(text) > maxText }

func within(least, most int64, values ...int64) bool {
	return !slices.ContainsFunc(values, func(v int64) bool { return v < least || v > most })
}

// Plausible reports whether a claim's numbers can be reckoned with.
func Plausible(c adapters.Claim) bool {
	return within(1, maxTime, c.Start, c.End) && c.Start <= c.End && within(0, maxCount, c.Cores, c.Processes) && c.Memory >= 0 &&
		(!c.Shared || len(c.Hosts) <= 1) && (c.Repeat == nil || c.Repeat.Check() == nil) &&
		!slices.ContainsFunc(c.Resources, func(r agreement.Resource) bool { return !within(0, maxAmount, r.Amount) })
}

func plausibleAmounts(memory int64, others api.Amounts) bool {
	return within(0, maxAmount, append(slices.Collect(maps.Values(others)), memory)...)
}

// checkSurvey refuses what would mislead or crash the planner.
func checkSurvey(s *adapters.Survey) error {
	if s == nil {
		return errors.New("is missing")
	}
	if err := checkCapacity(s); err != nil {
		return err
	}
	if err := checkPartitions(s.Partitions); err != nil {
		return err
	}
	if len(s.Notes) > maxNotes || slices.ContainsFunc(append([]string{s.Cluster}, s.Notes...), tooLong) {
		return errors.New("has too many notes, or a note or a cluster's name that is too long")
	}
	if slices.ContainsFunc(s.Floating, func(c adapters.Claim) bool { return !Plausible(c) }) {
		return errors.New("has a floating reservation with an impossible time or size")
	}
	recurring := 0
	for _, r := range s.Reservations {
		if r.Repeat != nil {
			recurring++
		}
		if recurring > maxRecurring {
			return fmt.Errorf("has more than %d recurring reservations", maxRecurring)
		}
		if !Plausible(r.Claim) || r.Key != "" && !adapters.IsKey(r.Key) {
			return fmt.Errorf("has a reservation, %.40q, with an impossible time, size or key", r.Name)
		}
	}
	for _, j := range slices.Concat(s.Running, s.Queued) {
		if !within(0, maxCount, j.Nodes, j.Cores, j.GPUs) || !within(0, maxTime, j.Seconds) {
			return errors.New("has a job of an impossible size")
		}
	}
	if p := s.Policy; p != nil {
		if !within(0, maxTime, p.MaxCoresAtOnce, p.MaxDuration, p.MinNotice, p.Horizon, p.CoreHoursPerWeek, p.MaxOpenHolds, p.MaxReservations, p.ApprovalAbove) {
			return errors.New("has an impossible limit in its policy")
		}
		for _, span := range p.Blackouts {
			if !Plausible(adapters.Claim{Span: span}) {
				return errors.New("has an impossible blackout")
			}
		}
	}
	if !within(0, maxCount, s.Forgets, s.Gap) {
		return errors.New("has an impossible forgets or gap")
	}
	return nil
}

func checkCapacity(s *adapters.Survey) error {
	if (s.Pool == nil) == (len(s.Nodes) == 0) {
		return errors.New("must have either a pool or nodes")
	}
	if p := s.Pool; p != nil && (!within(0, maxCount, p.Nodes) || !within(1, maxCount, p.CoresPerNode) || !plausibleAmounts(p.MemoryPerNode, p.Resources)) {
		return errors.New("has a pool of an impossible size")
	}
	seen := make(map[string]bool, len(s.Nodes))
	for _, n := range slices.Concat(s.Nodes, s.Neighbours) {
		if !within(0, maxTime, n.BootSeconds) || !within(0, n.Cores, n.Parts.CoresWithGPUs) || len(n.Partitions) > maxPartitions {
			return fmt.Errorf("has a node, %.40q, with an impossible boot time, part or list of partitions", n.Name)
		}
		if n.Name == "" || seen[n.Name] || !within(1, maxCount, n.Cores) || !within(0, n.Cores, n.Grain) || !plausibleAmounts(n.Memory, n.Resources) {
			return fmt.Errorf("has a node, %.40q, that is listed twice, or has no name or an impossible size", n.Name)
		}
		seen[n.Name] = true
	}
	return nil
}

func checkPartitions(partitions []adapters.Partition) error {
	if len(partitions) > maxPartitions {
		return fmt.Errorf("has more than %d partitions", maxPartitions)
	}
	for _, p := range partitions {
		all := append(slices.Collect(maps.Values(p.Clients)), p.Limits)
		if p.Name == "" || tooLong(p.Name) || slices.ContainsFunc(all, implausibleLimits) {
			return fmt.Errorf("has a partition, %.40q, with no name or an impossible limit", p.Name)
		}
	}
	return nil
}

func implausibleLimits(l adapters.Limits) bool {
	return tooLong(l.Closed) || len(l.Bounds) > maxBounds || slices.ContainsFunc(l.Bounds, func(b adapters.Bound) bool {
		return !slices.Contains(adapters.Scopes, b.Scope) || !within(0, adapters.Idle, b.Amount) || tooLong(b.Rule) || tooLong(b.Resource)
	})
}
