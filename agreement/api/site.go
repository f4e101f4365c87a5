package api

import "time"

// Stay is a reservation, as its site's admin sees it.
type Stay struct {
	Client      string    `json:"client,omitempty"`
	Agreement   string    `json:"agreement,omitempty"`
	Reservation string    `json:"reservation"`
	State       string    `json:"state"`
	Start       time.Time `json:"start"`
	End         time.Time `json:"end"`
	Cores       int64     `json:"cores"`
	Hours
}

// Hours counts the core-hours of reservations, up to now.
type Hours struct {
	Reserved float64 `json:"reserved_hours"`
	Used     float64 `json:"used_hours"`
	Idle     float64 `json:"idle_hours"`
}

// ClientUse is how much one client has reserved and used at a site.
type ClientUse struct {
	Client string `json:"client"`
	Hours
}
