package server

import (
	"net/http"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

// defaultHold is how long a hold lasts if the request does not say, in seconds.
const defaultHold = 60

func (s *server) createHold(c *call) error {
	hold := &negotiation.Hold{Group: c.take("group")}
	var err error
	hold.Seconds, err = c.takeSeconds("for", defaultHold)
	if err != nil {
		return err
	}
	offer, err := s.offer(c)
	if err != nil {
		return err
	}
	a, err := s.Agreements.Create(c.context(), c.client, negotiation.Creation{Offer: offer, Key: c.idempotencyKey(), Hold: hold})
	if err != nil {
		return err
	}
	c.writer.Header().Set("Location", "/v1/holds/"+a.Status.ID)
	return reply(c, http.StatusCreated, a.Status, s.properties(c, a.Offer))
}

func (s *server) listHolds(c *call) error {
	holds, err := s.Agreements.Holds().Open(c.client)
	if err != nil {
		return err
	}
	if named := c.take("named"); named != "" {
		holds = slices.DeleteFunc(holds, func(hold api.Status) bool { return !negotiation.GoesBy(named, hold.ID, hold.Name) })
	}
	return replyPage(c, holds, nil, s.properties(c, nil))
}

func (s *server) acceptHold(c *call) error {
	status, err := s.Agreements.Holds().Accept(c.context(), c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	return s.replyCreated(c, agreement.Agreement{Status: status}, false)
}

func (s *server) releaseHold(c *call) error {
	status, err := s.Agreements.Holds().Release(c.context(), c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, status, s.properties(c, nil))
}
