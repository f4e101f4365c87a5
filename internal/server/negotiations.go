package server

import (
	"bytes"
	"net/http"
	"time"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow/importer"
)

func (s *server) negotiationProperties(c *call) func(*agreement.Negotiation) (*etree.Element, error) {
	return func(n *agreement.Negotiation) (*etree.Element, error) {
		var all []*agreement.Document
		for _, t := range s.visibleTemplates(c) {
			all = append(all, t.Document)
		}
		return n.Element(all)
	}
}

// openNegotiation takes the standard's context, or parameters and perhaps a first offer.
func (s *server) openNegotiation(c *call) error {
	data, err := s.document(c)
	if err != nil {
		return err
	}
	terms, first, err := c.negotiationTerms(data)
	if err != nil {
		return err
	}
	n, err := s.Negotiations.Open(c.client, terms)
	if err != nil {
		return err
	}
	if len(first) > 0 {
		_, err = s.Negotiations.Negotiate(c.context(), c.client, n.ID, first)
		if err != nil {
			return err
		}
		n, err = s.Negotiations.Get(c.client, n.ID)
		if err != nil {
			return err
		}
	}
	c.writer.Header().Set("Location", "/v1/negotiations/"+n.ID)
	return reply(c, http.StatusCreated, n, s.negotiationProperties(c))
}

func (c *call) negotiationTerms(data []byte) (terms *agreement.Negotiation, first []*agreement.NegotiationOffer, err error) {
	if root := message(data, agreement.Neg, "InitiateNegotiationInput", "NegotiationContext"); root != nil {
		terms, err = agreement.ReadNegotiationContext(root)
		return terms, nil, err
	}
	terms = &agreement.Negotiation{}
	if id := c.take("renegotiates"); id != "" {
		terms.Renegotiates = &agreement.Endpoint{Address: "/v1/agreements/" + id}
	}
	expires, err := c.timeParameter("expires", 0)
	if expires != 0 {
		terms.Expires = time.Unix(expires, 0).UTC()
	}
	if err != nil {
		return terms, first, err
	}
	if len(bytes.Trim(data, "{} \r\n")) > 0 || len(c.query) > 0 {
		first, err = c.negotiationOffers(data)
	}
	return terms, first, err
}

// negotiationOffers reads the standard's offers, or one offer in any format
// with its context in parameters.
func (c *call) negotiationOffers(data []byte) ([]*agreement.NegotiationOffer, error) {
	if root := message(data, agreement.Neg, "NegotiateInput", "AdvertiseInput", "NegotiationOffer"); root != nil {
		return agreement.ReadNegotiationOffers(root)
	}
	o := &agreement.NegotiationOffer{ID: c.take("id"), CounterOfferTo: c.take("counter_offer_to"), State: agreement.OfferState(c.take("state"))}
	var err error
	o.HoldFor, err = c.takeSeconds("hold", 0)
	if err != nil {
		return nil, err
	}
	options, err := importer.ParseOptions(c.query)
	if err != nil {
		return nil, err
	}
	offer, err := importer.Import(data, options)
	if err != nil {
		return nil, err
	}
	o.Offer = string(offer.XML())
	return []*agreement.NegotiationOffer{o}, nil
}

func (s *server) readNegotiationOffers(c *call) ([]*agreement.NegotiationOffer, error) {
	data, err := s.document(c)
	if err != nil {
		return nil, err
	}
	return c.negotiationOffers(data)
}

func (s *server) negotiate(c *call) error {
	offers, err := s.readNegotiationOffers(c)
	if err != nil {
		return err
	}
	answers, err := s.Negotiations.Negotiate(c.context(), c.client, c.pathValue("id"), offers)
	if err != nil {
		return err
	}
	type page = api.Page[*agreement.NegotiationOffer]
	return reply(c, http.StatusOK, page{Items: answers}, func(page) (*etree.Element, error) { return agreement.CounterOffersElement(answers) })
}

func (s *server) advertise(c *call) error {
	offers, err := s.readNegotiationOffers(c)
	if err != nil {
		return err
	}
	if err := s.Negotiations.Advertise(c.context(), c.client, c.pathValue("id"), offers); err != nil {
		return err
	}
	c.writer.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *server) acceptOffer(c *call) error {
	a, err := s.Negotiations.Accept(c.context(), c.client, c.pathValue("id"), c.pathValue("offer"))
	if err != nil {
		return err
	}
	return s.replyCreated(c, a, false)
}

func (s *server) getNegotiation(c *call) error {
	n, err := s.Negotiations.Get(c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, n, s.negotiationProperties(c))
}

func (s *server) terminateNegotiation(c *call) error {
	if err := s.Negotiations.Terminate(c.context(), c.client, c.pathValue("id")); err != nil {
		return err
	}
	return s.getNegotiation(c)
}
