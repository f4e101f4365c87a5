package auction

import "parley.example/parley/agreement/api"

// Bargain is the part of an order that only the fitness auction uses. There an agent moves its
// price from Opening towards the order's limit. An ask has an Area, and a bid has a Service.
type Bargain struct {
	Opening *api.Money `json:"opening,omitzero"` // the limit itself, if nil
	Beta    float64    `json:"beta,omitzero"`    // above 1 concedes early, below 1 late; 1 if zero
	Area    *Area      `json:"area,omitzero"`
	Service *Service   `json:"service,omitzero"`
}

// Area describes a seller's threads, which are all alike.
type Area struct {
	Class string  `json:"class,omitzero"` // the key into services' Fitness
	Speed float64 `json:"speed,omitzero"` // standard units of work a second, for one thread
}

// ServiceType says what a service needs of a thread.
type ServiceType string

// The types, which the literature numbers I to III.
const (
	Interactive ServiceType = "interactive" // all but a share Late of requests answered within Seconds
	Deadline    ServiceType = "deadline"    // each request done within Seconds
	Batch       ServiceType = "batch"       // as fast as it can get, and at no less than Power
)

// Service describes a buyer's load, in standard units of work.
type Service struct {
	Type    ServiceType `json:"type"`
	Work    float64     `json:"work"` // in one request
	Rate    float64     `json:"rate"` // arriving each second
	Seconds float64     `json:"seconds,omitzero"`
	Late    float64     `json:"late,omitzero"`
	Power   float64     `json:"power,omitzero"` // done each second by one thread
	// Fitness says how many times faster the service runs on a class of area
	// than the area's speed suggests. It is 1 for a class that is left out.
	Fitness map[string]float64 `json:"fitness,omitzero"`
}
