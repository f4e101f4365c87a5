// Package team lets people's machines work together as a site. Joining a team is
// an agreement, reached by the contract net: a worker calls for proposals by
// negotiating with no wage, and each team answers with one.
//
// Workers only dial out, so they cannot reach each other. The service keeps a
// team's records, carries its pings, and is the one place that says who leads.
package team

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// SitePrefix and a team's name make the name of its site. No configured site has a colon.
const SitePrefix = "team:"

const (
	maxMembers = 1000
	maxAmount  = 1 << 24
)

// Description is what a team's founder decides.
type Description struct {
	Name    string      `json:"name"`
	Needs   api.Machine `json:"needs"`
	Limit   int         `json:"limit"` // of members
	Rates   api.Rates   `json:"rates"`
	Testing Testing     `json:"testing"`
	// MinReputation is the least that a worker's owner must have.
	MinReputation float64 `json:"min_reputation"`
}

// Testing is how members are watched. A test is some pings in a row.
type Testing struct {
	IntervalMS int `json:"interval_ms"`
	MaxReplyMS int `json:"max_reply_ms"` // a later answer counts as lost
	// DownAfter is how many pings in a row a member loses before its work and its role go to others.
	DownAfter int `json:"down_after"`
	Pings     int `json:"pings"`    // in a test
	MaxLoss   int `json:"max_loss"` // in percent, for a test to pass
	// A member is removed once it cannot pass ToPass of its last Tests.
	Tests  int `json:"tests"`
	ToPass int `json:"to_pass"`
}

// Default returns the description of a team that takes any machine and pays nothing.
func Default(name string) Description {
	return Description{
		Name: name, Limit: 100, MinReputation: 0.25, Rates: api.Rates{Base: api.Machine{CPUs: 1, GHz: 1, MemoryMB: 1024, DiskGB: 1}, Share: 0.9},
		Testing: Testing{IntervalMS: 2000, MaxReplyMS: 2000, DownAfter: 5, Pings: 30, MaxLoss: 50, Tests: 8, ToPass: 4},
	}
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

const nameRule = "it must be 1 to 63 letters, digits, '_', '.' and '-'"

func (d *Description) check() error {
	r := d.Rates
	t := d.Testing
	switch {
	case !validName.MatchString(d.Name):
		return agreement.Invalid.In("name", nameRule)
	case d.Limit < 1 || d.Limit > maxMembers:
		return agreement.Invalid.In("limit", "it must be from 1 to %d", maxMembers)
	case !(min(r.Share, d.MinReputation) >= 0 && max(r.Share, d.MinReputation) <= 1):
		return agreement.Invalid.Fault("rates.share and min_reputation must be from 0 to 1")
	case min(r.Processor, r.Memory, r.Disk) < 0 || max(r.Processor, r.Memory, r.Disk) > maxAmount:
		return agreement.Invalid.In("rates", "each must be from 0 to %s", api.Money(maxAmount))
	case !(min(float64(r.Base.CPUs), r.Base.GHz, float64(r.Base.MemoryMB), r.Base.DiskGB) >= 0.01):
		return agreement.Invalid.In("rates.base", "its cpus, ghz, memory_mb and disk_gb must be above zero")
	case t.IntervalMS < 100 || min(t.MaxReplyMS, t.DownAfter, t.Pings, t.Tests) < 1 || max(t.IntervalMS, t.MaxReplyMS, t.Tests) > 60_000:
		return agreement.Invalid.In("testing", "its numbers must be from 1 to 60000, and interval_ms at least 100")
	case t.ToPass < 0 || t.ToPass > t.Tests || t.MaxLoss < 0 || t.MaxLoss > 100:
		return agreement.Invalid.In("testing", "to_pass must be from 0 to tests, and max_loss from 0 to 100")
	}
	if err := checkMachine(d.Needs); err != nil {
		return agreement.Invalid.In("needs", "%v", err)
	}
	return nil
}

func checkMachine(m api.Machine) error {
	amounts := []float64{float64(m.CPUs), m.GHz, float64(m.MemoryMB), m.DiskGB}
	if !(slices.Min(amounts) >= 0 && slices.Max(amounts) <= maxAmount) || len(m.Software) > 64 {
		return fmt.Errorf("its amounts must be from 0 to %d, with at most 64 names of software", maxAmount)
	}
	return nil
}

// meets returns what a machine lacks of some needs, or nil.
func meets(m, needs api.Machine) error {
	var lacking []string
	for _, need := range []struct {
		what       string
		have, want float64
	}{
		{"cpus", float64(m.CPUs), float64(needs.CPUs)},
		{"GHz", m.GHz, needs.GHz},
		{"MB of memory", float64(m.MemoryMB), float64(needs.MemoryMB)},
		{"GB of disk", m.DiskGB, needs.DiskGB},
	} {
		if need.have < need.want {
			lacking = append(lacking, fmt.Sprint(need.want, " ", need.what))
		}
	}
	for _, name := range needs.Software {
		if !slices.ContainsFunc(m.Software, func(have string) bool { return strings.EqualFold(have, name) }) {
			lacking = append(lacking, name)
		}
	}
	if len(lacking) > 0 {
		return errors.New("it needs " + strings.Join(lacking, ", "))
	}
	return nil
}

// Value returns what an hour of a machine is worth: each of its processors, memory
// and disk, over that of the base machine, times what that costs.
func Value(r api.Rates, m api.Machine) api.Money {
	power := func(m api.Machine) float64 { return float64(m.CPUs) * m.GHz }
	return api.Money(min(1<<36, math.Round(power(m)/power(r.Base)*float64(r.Processor)+
		float64(m.MemoryMB)/float64(r.Base.MemoryMB)*float64(r.Memory)+m.DiskGB/r.Base.DiskGB*float64(r.Disk))))
}

// Wage is what a leader offers unless it has a function of its own: the worker's share of the value.
func Wage(r api.Rates, m api.Machine) api.Money {
	return api.Money(math.Round(r.Share * float64(Value(r, m))))
}

// Conduct counts the agreements that somebody has kept and broken.
type Conduct struct {
	Kept   int `json:"kept"`
	Broken int `json:"broken"`
}

// Reputation is the chance that the next is kept, by Laplace's rule of succession.
func (c Conduct) Reputation() float64 { return float64(c.Kept+1) / float64(c.Kept+c.Broken+2) }

func (c *Conduct) count(kept bool) {
	if kept {
		c.Kept++
	} else {
		c.Broken++
	}
}

// Criterion is a measure of a proposal, of which more is better, and its weight.
type Criterion[T any] struct {
	Weight  float64
	Measure func(T) float64
}

// Rank sorts proposals by their weighted scores, best first, and returns those.
// Each measure is scaled to run from 0 to 1 among the proposals.
func Rank[T any](proposals []T, criteria ...Criterion[T]) []float64 {
	type scored struct {
		proposal T
		score    float64
	}
	all := make([]scored, len(proposals))
	weights := 0.0
	for _, c := range criteria {
		least, most := math.Inf(1), math.Inf(-1)
		for _, p := range proposals {
			least, most = min(least, c.Measure(p)), max(most, c.Measure(p))
		}
		for i, p := range proposals {
			part := 1.0
			if most > least {
				part = (c.Measure(p) - least) / (most - least)
			}
			all[i].score += c.Weight * part
		}
		weights += c.Weight
	}
	for i, p := range proposals {
		all[i].proposal = p
	}
	slices.SortStableFunc(all, func(a, b scored) int { return cmp.Compare(b.score, a.score) })
	scores := make([]float64, len(all))
	for i, s := range all {
		proposals[i] = s.proposal
		scores[i] = s.score / cmp.Or(weights, 1)
	}
	return scores
}
