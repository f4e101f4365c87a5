package fitness

import "parley.example/parley/market/auction"

// Measures say how well a period's threads were allocated. They use the true
// fitness, also when the market was blind to it. Rates are shares, not percent.
type Measures struct {
	DealingRate    float64       `json:"dealing_rate"`    // of the services
	AverageFitness float64       `json:"average_fitness"` // weighted by work; no deal counts as 0
	FitRate        float64       `json:"fit_rate"`        // that, over the best that each service could have
	PremiumRate    float64       `json:"premium_rate"`    // prices over costs
	Interests      int64         `json:"interests"`       // prices less costs, in minor units
	ResourceUse    float64       `json:"resource_use"`    // standard work for each unit of speed rented
	Vacancy        float64       `json:"vacancy"`         // of the speed that interactive services rent, what they do not need
	Areas          []AreaMeasure `json:"areas"`
}

// AreaMeasure is how one ask fared.
type AreaMeasure struct {
	Ask       string  `json:"ask"`
	Threads   int64   `json:"threads"` // sold
	Share     float64 `json:"share"`   // of the work of all services that dealt
	Interests int64   `json:"interests"`
}

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}

func (p *period) measures() (m Measures) {
	var work, bestFit, fit, dealtWork, costs, speed, power, interactive, needed float64
	for _, service := range p.services {
		s := service.Bargain.Service
		best := 0.0
		for _, area := range p.areas {
			best = max(best, fitnessOf(s, area.Bargain.Area))
		}
		work += s.Work
		bestFit += best * s.Work
	}
	m.Areas = make([]AreaMeasure, len(p.areas))
	byAgent := map[*agent]*AreaMeasure{}
	for i, area := range p.areas {
		byAgent[area] = &m.Areas[i]
		m.Areas[i].Ask = area.ID
	}
	for _, d := range p.deals {
		s := d.service.Bargain.Service
		area := d.area.Bargain.Area
		threads := float64(d.threads)
		fitness := fitnessOf(s, area)
		profit := int64(d.price - d.cost())
		fit += fitness * s.Work
		dealtWork += s.Work
		costs += float64(d.cost())
		speed += area.Speed * threads
		power += fitness * area.Speed * threads
		if s.Type == auction.Interactive {
			interactive += area.Speed * threads
			needed += (s.Rate + threads*headroom(s)) / fitness
		}
		m.Interests += profit
		own := byAgent[d.area]
		own.Threads += d.threads
		own.Share += s.Work
		own.Interests += profit
	}
	for i := range m.Areas {
		m.Areas[i].Share = ratio(m.Areas[i].Share, dealtWork)
	}
	m.DealingRate = ratio(float64(len(p.deals)), float64(len(p.services)))
	m.AverageFitness = ratio(fit, work)
	m.FitRate = ratio(fit, bestFit)
	m.PremiumRate = ratio(costs+float64(m.Interests), costs)
	m.ResourceUse = ratio(power, speed)
	m.Vacancy = ratio(interactive-needed, interactive)
	return m
}
