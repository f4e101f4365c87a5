package api

import "time"

// Calendar is the use of every site over equal steps of time. It names only its client's bookings.
type Calendar struct {
	From  time.Time      `json:"from"`
	Step  int64          `json:"step"` // seconds
	Sites []SiteCalendar `json:"sites"`
}

// SiteCalendar has a number for each step in each of its series.
type SiteCalendar struct {
	Name string `json:"name"`
	// Unit names the resource that is counted: cores or, at a site with no cores, its first other resource.
	Unit     string `json:"unit"`
	Capacity int64  `json:"capacity"`
	// Booked is the cores that Parley's reservations hold on average, and Own is the client's part of that.
	Booked []float64 `json:"booked"`
	Own    []float64 `json:"own"`
	// Taken is the capacity that is not free throughout a future step, for any reason.
	Taken []int64 `json:"taken"`
	// Bookings are the client's longest bookings, in order of start. More counts those that are left out.
	Bookings []Booking `json:"bookings"`
	More     int       `json:"more"`
}

// Booking is a stretch of time for which an agreement has reservations.
type Booking struct {
	Agreement string    `json:"agreement"`
	Name      string    `json:"name,omitempty"`
	State     State     `json:"state,omitempty"` // empty once the agreement is forgotten
	Start     time.Time `json:"start"`
	End       time.Time `json:"end"`
	Sites     []string  `json:"sites"`
}

// Dependency says which tasks must end before one starts.
type Dependency struct {
	Task  string   `json:"task"`
	After []string `json:"after"`
}
