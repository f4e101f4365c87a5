package api

import (
	"fmt"
	"time"
)

// Machine describes a worker's computer. In a team's needs, it is the smallest computer that
// the team takes.
type Machine struct {
	CPUs     int64    `json:"cpus,omitzero"`
	GHz      float64  `json:"ghz,omitzero"`
	MemoryMB int64    `json:"memory_mb,omitzero"`
	DiskGB   float64  `json:"disk_gb,omitzero"`
	Software []string `json:"software,omitempty"`
}

// Rates prices a machine by comparing it with a base machine.
type Rates struct {
	Base Machine `json:"base"`
	// Processor, Memory and Disk are the hourly prices of those parts of the base machine.
	Processor Money `json:"processor"`
	Memory    Money `json:"memory"`
	Disk      Money `json:"disk"`
	// Share is the worker's part of a machine's value. The leader gets the rest.
	Share float64 `json:"share"`
}

// Membership is the terms on which a machine works in a team.
type Membership struct {
	Name    string  `json:"name"` // the machine's
	Machine Machine `json:"machine"`
	// Hours, such as 23:50-08:15, is when the machine works each day, in the time zone Zone. If
	// Hours is empty, it works all day.
	Hours string    `json:"hours,omitempty"`
	Zone  string    `json:"zone,omitempty"`
	Until time.Time `json:"until"`
	// Allow lists the clients whose programs it runs; "*" is anyone.
	Allow []string `json:"allow"`
	// Wage is the pay for one hour. It is nil in a call for proposals.
	Wage *Money `json:"wage,omitzero"`
}

// Role is what a member does for its team.
type Role string

// The roles.
const (
	Worker Role = "worker"
	Leader Role = "leader"
	Mirror Role = "mirror"
)

// Member is a membership and how it stands.
type Member struct {
	Membership
	ID    string `json:"id,omitempty"` // of its agreement
	Team  string `json:"team"`
	Owner string `json:"owner"`
	// Value is the price that clients pay for an hour of the machine.
	Value Money `json:"value"`
	Role  Role  `json:"role,omitempty"`
	Down  bool  `json:"down,omitzero"`
	// Pings and Lost count since the service started. ReplyMS is the mean time of the pings that
	// were answered.
	Pings      int     `json:"pings"`
	Lost       int     `json:"lost"`
	ReplyMS    float64 `json:"reply_ms"`
	Reputation float64 `json:"reputation"` // its owner's
}

func (m *Member) remarks() []string {
	if m.Wage == nil {
		return nil
	}
	return []string{fmt.Sprintf("%s works in the team %s for %s an hour, until %s", m.Name, m.Team, *m.Wage, m.Until.Format(time.RFC3339))}
}
