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

// Plus returns the sum of two Hours.
func (h Hours) Plus(other Hours) Hours {
	return Hours{Reserved: h.Reserved + other.Reserved, Used: h.Used + other.Used, Idle: h.Idle + other.Idle}
}

// Lease is capacity at a site that only its buyer can book.
type Lease struct {
	Site      string    `json:"site"`
	Start     time.Time `json:"start"`
	End       time.Time `json:"end"`
	Resources Amounts   `json:"resources"`
}
