package server

import (
	"net/http"

	"parley.example/parley/market"
	"parley.example/parley/market/fitness"
)

func (s *server) marketRoutes() []route {
	return []route{
		{"POST", "/v1/markets", clients, s.openMarket},
		{"GET", "/v1/markets", clients, func(c *call) error { return answerAll[market.Status](c)(s.Markets.Markets(c.client)) }},
		{"GET", "/v1/markets/{name}", clients, func(c *call) error {
			return answer[market.Status](c, http.StatusOK)(s.Markets.Market(c.client, c.pathValue("name")))
		}},
		{"DELETE", "/v1/markets/{name}", clients, func(c *call) error {
			return answer[market.Status](c, http.StatusOK)(s.Markets.Close(c.context(), c.client, c.pathValue("name")))
		}},
		{"POST", "/v1/markets/{name}/clearings", clients, func(c *call) error {
			return answer[market.Status](c, http.StatusOK)(s.Markets.Clear(c.context(), c.client, c.pathValue("name")))
		}},
		{"GET", "/v1/markets/{name}/clearings", clients, s.listClearings},
		{"GET", "/v1/markets/{name}/book", clients, func(c *call) error {
			return answer[market.Depth](c, http.StatusOK)(s.Markets.Depth(c.pathValue("name")))
		}},
		{"POST", "/v1/markets/{name}/runs", clients, s.addRuns},
		{"GET", "/v1/markets/{name}/information", clients, s.getInformation},
		{"POST", "/v1/markets/{name}/orders", clients, s.postOrder},
		{"GET", "/v1/markets/{name}/orders", clients, s.listOrders},
		{"GET", "/v1/markets/{name}/orders/{id}", clients, func(c *call) error {
			return answer[*market.Order](c, http.StatusOK)(s.Markets.Order(c.client, c.pathValue("name"), c.pathValue("id")))
		}},
	}
}

func (s *server) openMarket(c *call) error {
	var d market.Description
	if err := readJSON(c, &d); err != nil {
		return err
	}
	return answer[market.Status](c, http.StatusCreated)(s.Markets.Open(c.context(), c.client, d))
}

func (s *server) addRuns(c *call) error {
	var runs []fitness.Run
	if err := readJSON(c, &runs); err != nil {
		return err
	}
	return answer[market.Status](c, http.StatusOK)(s.Markets.Measure(c.context(), c.client, c.pathValue("name"), runs))
}

func (s *server) getInformation(c *call) error {
	from, to, err := c.period()
	if err != nil {
		return err
	}
	return answer[market.Information](c, http.StatusOK)(s.Markets.Information(c.pathValue("name"), from, to))
}

func (s *server) listClearings(c *call) error {
	from, to, err := c.period()
	if err != nil {
		return err
	}
	return answerAll[market.Tick](c)(s.Markets.Ticks(c.pathValue("name"), from, to))
}

func (s *server) postOrder(c *call) error {
	var t market.Ticket
	if err := readJSON(c, &t); err != nil {
		return err
	}
	a, err := s.Markets.Post(c.context(), c.client, c.pathValue("name"), &t, c.idempotencyKey())
	if err != nil {
		return err
	}
	c.preferJSON()
	return s.replyCreated(c, a, true)
}

func (s *server) listOrders(c *call) error {
	all, err := s.Markets.Orders(c.client, c.pathValue("name"))
	if err != nil {
		return err
	}
	return answerList(c, all)
}
