package server

import (
	"net/http"
	"net/url"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/negotiation"
)

// offer reads the request as an offer, in any format.
func (s *server) offer(c *call) (*agreement.Document, error) {
	options, err := importer.ParseOptions(c.request.URL.Query())
	if err != nil {
		return nil, err
	}
	data, err := s.document(c)
	if err != nil {
		return nil, err
	}
	return importer.Import(data, options)
}

// properties returns how to write a status as XML. It reads the offer, unless
// that is at hand.
func (s *server) properties(c *call, offer *agreement.Document) func(agreement.Status) (*etree.Element, error) {
	return func(status agreement.Status) (*etree.Element, error) {
		a := agreement.Agreement{Status: status, Offer: offer}
		if offer == nil {
			var err error
			if a.Offer, err = s.Agreements.Offer(c.client, status.ID); err != nil {
				return nil, err
			}
		}
		return a.Element(), nil
	}
}

func (s *server) quote(c *call) error {
	offer, err := s.offer(c)
	if err != nil {
		return err
	}
	a, err := s.Agreements.Quote(c.context(), c.client, offer)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, a.Status, s.properties(c, a.Offer))
}

func (s *server) createAgreement(c *call) error {
	offer, err := s.offer(c)
	if err != nil {
		return err
	}
	a, err := s.Agreements.Create(c.context(), c.client, offer, c.request.Header.Get("Idempotency-Key"))
	if err != nil {
		return err
	}
	c.writer.Header().Set("Location", "/v1/agreements/"+a.Status.ID)
	return reply(c, http.StatusCreated, a.Status, s.properties(c, a.Offer))
}

func (s *server) getAgreement(c *call) error {
	status, err := s.Agreements.Get(c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, status, s.properties(c, nil))
}

func (s *server) terminateAgreement(c *call) error {
	status, err := s.Agreements.Terminate(c.context(), c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, status, s.properties(c, nil))
}

func (s *server) listAgreements(c *call) error {
	query := c.request.URL.Query()
	page, more, err := s.Agreements.List(c.client, negotiation.Query{After: query.Get("after"), Everyone: query.Get("everyone") == "true"})
	if err != nil {
		return err
	}
	var next url.Values
	if more {
		next = query
		next.Set("after", page[len(page)-1].ID)
	}
	return replyPage(c, page, next, s.properties(c, nil))
}
