package app

import (
	"errors"
	"fmt"
	"time"

	"go.yaml.in/yaml/v4"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/slottable"
)

// maxBlackouts bounds the periods that a site lists.
const maxBlackouts = 1000

type policyConfig struct {
	MaxCoresAtOnce   limit      `yaml:"max_cores_at_once"`
	MaxDuration      length     `yaml:"max_duration"`
	MinNotice        length     `yaml:"min_notice"`
	Horizon          length     `yaml:"horizon"`
	Blackouts        []blackout `yaml:"blackouts"`
	CoreHoursPerWeek limit      `yaml:"core_hours_per_week"`
	MaxOpenHolds     limit      `yaml:"max_open_holds"`
	MaxReservations  limit      `yaml:"max_reservations"`
	ApprovalAbove    limit      `yaml:"approval_above"`
	JumpQueue        bool       `yaml:"jump_queue"`
	WholeNodes       bool       `yaml:"whole_nodes"`
}

type blackout struct {
	From instant `yaml:"from"`
	To   instant `yaml:"to"`
}

// limit is a cap. Zero would read as none, so it is refused.
type limit int64

func (l *limit) UnmarshalYAML(node *yaml.Node) error {
	err := (*count)(l).UnmarshalYAML(node)
	if err == nil && *l == 0 {
		return errors.New("a limit must be at least 1; leave it out for none")
	}
	return err
}

// instant is a time with a zone, in Unix seconds.
type instant int64

func (i *instant) UnmarshalYAML(node *yaml.Node) error {
	at, err := agreement.ParseTime(node.Value)
	*i = instant(at.Time.Unix())
	if err == nil && !at.Zoned {
		return fmt.Errorf("%.40q needs a zone, such as Z or +01:00", node.Value)
	}
	return err
}

func (l length) seconds() int64 { return int64((time.Duration(l) + time.Second - 1) / time.Second) }

func (c policyConfig) build() (adapters.Policy, error) {
	p := adapters.Policy{
		MaxCoresAtOnce: int64(c.MaxCoresAtOnce), MaxDuration: c.MaxDuration.seconds(), MinNotice: c.MinNotice.seconds(), Horizon: c.Horizon.seconds(),
		CoreHoursPerWeek: int64(c.CoreHoursPerWeek), MaxOpenHolds: int64(c.MaxOpenHolds), MaxReservations: int64(c.MaxReservations),
		ApprovalAbove: int64(c.ApprovalAbove), JumpQueue: c.JumpQueue, WholeNodes: c.WholeNodes,
	}
	for _, b := range c.Blackouts {
		if b.From == 0 || b.To <= b.From || len(c.Blackouts) > maxBlackouts {
			return p, fmt.Errorf("policy: each of up to %d blackouts needs a from, and a later to", maxBlackouts)
		}
		p.Blackouts = append(p.Blackouts, slottable.Span{Start: int64(b.From), End: int64(b.To)})
	}
	if p.Horizon > 0 && p.Horizon <= p.MinNotice {
		return p, errors.New("policy: horizon must be longer than min_notice")
	}
	return p, nil
}
