package api

import "time"

// Usage is what one client has reserved, used and paid in a period, and how its quotas stand now.
type Usage struct {
	Client string    `json:"client"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	// Sites has those at which the client has had time in the period, or has some booked.
	Sites []SiteUsage `json:"sites"`
	// Money is nil if the client has no account.
	Money  *Spending `json:"money,omitzero"`
	Quotas []Quota   `json:"quotas"`
}

// SiteUsage is a client's core-hours at one site.
type SiteUsage struct {
	Site string `json:"site"`
	Hours
	// Booked is the core-hours that are still to come.
	Booked float64 `json:"booked"`
}

// Spending is what a client has paid for sites and leases in a period, and what its account holds now.
type Spending struct {
	Paid     Money `json:"paid"`
	Escrowed Money `json:"escrowed"`
	Balance  Money `json:"balance"`
}

// Quota is one limit on a client.
type Quota struct {
	// Name is the limit's name in the configuration.
	Name string `json:"name"`
	// Site is set for a limit of a site's policy.
	Site  string  `json:"site,omitempty"`
	Unit  Unit    `json:"unit"`
	Used  float64 `json:"used"`
	Limit float64 `json:"limit"`
	// Renews is when the next period of a weekly limit begins.
	Renews time.Time `json:"renews,omitzero"`
}

// Unit is what a Quota counts.
type Unit string

// The units of quotas.
const (
	UnitAgreements Unit = "agreements"
	UnitTasks      Unit = "tasks"
	UnitCoreHours  Unit = "core-hours"
	UnitBytes      Unit = "bytes"
)
