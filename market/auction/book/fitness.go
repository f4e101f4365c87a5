package book

import (
	"cmp"
	"maps"

	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/fitness"
)

type fitnessBook struct {
	Auction string `json:"auction"`
	fitness.Config
	Areas []struct {
		bargainer
		auction.Area
	} `json:"areas"`
	Services []struct {
		bargainer
		auction.Service
	} `json:"services"`
	Runs []fitness.Run `json:"runs"`
}

type bargainer struct {
	party
	Units   int64   `json:"units"`
	Price   *int64  `json:"price"`
	Opening *int64  `json:"opening"`
	Beta    float64 `json:"beta"`
}

type fitnessResult struct {
	Summary
	Trades   []threadTrade    `json:"trades"`
	Payments map[string]int64 `json:"payments"`
	Measures fitness.Measures `json:"measures"`
}

type threadTrade struct {
	Service string `json:"service"`
	Area    string `json:"area"`
	Units   int64  `json:"units"`
	Price   int64  `json:"price"` // of them all
}

func (b *fitnessBook) clear() (Result, error) {
	b.Slots = cmp.Or(b.Slots, 1)
	mechanism, err := fitness.New(b.Config)
	if err != nil {
		return nil, err
	}
	var learned fitness.Estimator
	for _, run := range b.Runs {
		if err := learned.Observe(run); err != nil {
			return nil, err
		}
	}
	var orders []auction.Order
	add := func(side auction.Side, who bargainer, area *auction.Area, service *auction.Service) {
		order := who.order(side, auction.Node{Units: who.Units, To: b.Slots, Price: (*api.Money)(who.Price)})
		order.Bargain = &auction.Bargain{Opening: (*api.Money)(who.Opening), Beta: who.Beta, Area: area, Service: service}
		orders = append(orders, order)
	}
	for _, a := range b.Areas {
		a.Class = cmp.Or(a.Class, a.ID)
		a.Speed = cmp.Or(a.Speed, learned.Speed(a.Class))
		add(auction.Ask, a.bargainer, &a.Area, nil)
	}
	for _, s := range b.Services {
		given := s.Fitness
		s.Work = cmp.Or(s.Work, learned.Work(s.ID))
		s.Fitness = learned.Fitness(s.ID)
		maps.Copy(s.Fitness, given)
		add(auction.Bid, s.bargainer, nil, &s.Service)
	}
	run, err := mechanism.Run(orders)
	if err != nil {
		return nil, err
	}
	result := &fitnessResult{Summary: summarise(&run.Outcome), Payments: payments(&run.Outcome, orders), Measures: run.Measures}
	for _, t := range run.Trades {
		result.Trades = append(result.Trades, threadTrade{t.Bid, t.Ask, t.Units, int64(t.Price)})
	}
	return result, nil
}

func (r *fitnessResult) Rows() [][]string {
	rows := [][]string{{"SERVICE", "AREA", "THREADS", "PRICE"}}
	for _, t := range r.Trades {
		rows = append(rows, []string{t.Service, t.Area, itoa(t.Units), itoa(t.Price)})
	}
	return rows
}
