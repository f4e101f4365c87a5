package fitness

import (
	"cmp"
	"math"

	"parley.example/parley/agreement"
)

// Weighting says how an agent mixes its tactics.
type Weighting string

// The weightings.
const (
	Dynamic Weighting = "dynamic" // time's weight is the share of the period that has passed
	Static  Weighting = "static"
)

// Curve is the shape of every tactic.
type Curve string

// The curves.
const (
	Polynomial  Curve = "polynomial"
	Exponential Curve = "exponential"
)

// exponentialStart is kappa-zero, where the exponential curve begins.
const exponentialStart = 0.01

// Weights says how much each of an agent's tactics counts. Only their ratios matter.
type Weights struct {
	Time     float64 `json:"time,omitzero"`     // concede as the period passes
	Partners float64 `json:"partners,omitzero"` // concede as those who could deal grow few
	Vacancy  float64 `json:"vacancy,omitzero"`  // for sellers: concede while threads stand empty
}

// Strategy is how agents set their prices.
type Strategy struct {
	Weighting Weighting `json:"strategy,omitzero"` // Dynamic if empty
	Curve     Curve     `json:"curve,omitzero"`    // Polynomial if empty
	Sellers   Weights   `json:"sellers,omitzero"`  // 3 for time to 1 for partners, if zero
	Buyers    Weights   `json:"buyers,omitzero"`   // 2 to 1, if zero
}

// settle fills in the defaults, and checks the rest.
func (s *Strategy) settle() error {
	s.Weighting = cmp.Or(s.Weighting, Dynamic)
	s.Curve = cmp.Or(s.Curve, Polynomial)
	s.Sellers = cmp.Or(s.Sellers, Weights{Time: 3, Partners: 1})
	s.Buyers = cmp.Or(s.Buyers, Weights{Time: 2, Partners: 1})
	switch {
	case s.Weighting != Dynamic && s.Weighting != Static:
		return agreement.Invalid.In("strategy", "it must be %q or %q", Dynamic, Static)
	case s.Curve != Polynomial && s.Curve != Exponential:
		return agreement.Invalid.In("curve", "it must be %q or %q", Polynomial, Exponential)
	case !s.Sellers.sound() || !s.Buyers.sound() || s.Buyers.Vacancy != 0:
		return agreement.Invalid.Fault("weights cannot be negative, and buyers have none for vacancy")
	}
	return nil
}

func (w Weights) sound() bool {
	return min(w.Time, w.Partners, w.Vacancy) >= 0 && positive(w.Time+w.Partners+w.Vacancy)
}

// situation is the inputs of an agent's tactics, each as a share from 0 to 1.
type situation struct{ elapsed, partners, sold float64 }

// concession returns how far an agent has gone from its opening to its limit.
func (s *Strategy) concession(w Weights, beta float64, now situation) float64 {
	curve := func(x float64) float64 {
		if s.Curve == Exponential {
			return math.Pow(exponentialStart, math.Pow(1-x, beta))
		}
		return math.Pow(x, 1/beta)
	}
	others := w.Partners + w.Vacancy
	if others == 0 {
		return curve(now.elapsed)
	}
	time := now.elapsed
	if s.Weighting == Static {
		time = w.Time / (w.Time + others)
	}
	firmness := w.Partners/others*curve(now.partners) + w.Vacancy/others*curve(now.sold)
	return time*curve(now.elapsed) + (1-time)*(1-firmness)
}
