package api

import (
	"fmt"
	"time"
)

// Machine is what a worker brings or, as a team's needs, the least that it takes.
type Machine struct {
	CPUs     int64    `json:"cpus,omitzero"`
	GHz      float64  `json:"ghz,omitzero"`
	MemoryMB int64    `json:"memory_mb,omitzero"`
	DiskGB   float64  `json:"disk_gb,omitzero"`
	Software []string `json:"software,omitempty"`
}

// Rates prices a machine by comparison with a base one.
type Rates struct {
	Base Machine `json:"base"`
	// What an hour of the base machine's processors, memory and disk costs.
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
	// Hours, such as 23:50-08:15, are those of each day in a Zone. If they are empty, it works all day.
	Hours string    `json:"hours,omitempty"`
	Zone  string    `json:"zone,omitempty"`
	Until time.Time `json:"until"`
	// Allow lists the clients whose programs it runs; "*" is anyone.
	Allow []string `json:"allow"`
	// Wage is for an hour. A call for proposals has none.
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
	// Value is what clients pay for an hour of it.
	Value Money `json:"value"`
	Role  Role  `json:"role,omitempty"`
	Down  bool  `json:"down,omitzero"`
	// Pings and Lost count since the service started, and ReplyMS is the mean of the others.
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
