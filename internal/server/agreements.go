package server

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/negotiation"
)

// amendedDocument returns the request's body, and the parameters that are left, which amend it.
func (s *server) amendedDocument(c *call) ([]byte, importer.Options, error) {
	options, err := importer.ParseOptions(c.query)
	if err != nil {
		return nil, options, err
	}
	data, err := s.document(c)
	c.converted = !importer.IsXML(data)
	return data, options, err
}

// offer reads the request as an offer, in any format.
func (s *server) offer(c *call) (*agreement.Document, error) {
	data, options, err := s.amendedDocument(c)
	if err != nil {
		return nil, err
	}
	return importer.Import(data, options)
}

// properties returns how to write a status as XML. It reads the offer, unless
// that is at hand.
func (s *server) properties(c *call, offer *agreement.Document) func(api.Status) (*etree.Element, error) {
	return func(status api.Status) (*etree.Element, error) {
		a := agreement.Agreement{Status: status, Offer: offer}
		if offer == nil {
			var err error
			a.Offer, err = s.Agreements.Offer(c.client, status.ID)
			if err != nil {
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
	a, err := s.Agreements.Quote(c.context(), c.client, offer, "")
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, a.Status, s.properties(c, a.Offer))
}

// message returns the root of a body that is one of the standards' messages with
// one of the given names, or nil. Only a body that mentions a name is parsed.
func message(data []byte, space xmltree.Namespace, names ...string) *etree.Element {
	opening := xmltree.Opening(data)
	if !slices.ContainsFunc(names, func(name string) bool { return bytes.Contains(opening, []byte(name)) }) {
		return nil
	}
	if root, err := xmltree.Read(data); err == nil && space.Has(root) && slices.Contains(names, root.Tag) {
		return root
	}
	return nil
}

// createRequest reads an offer in any format, or the standard's request that holds one.
func (s *server) createRequest(c *call) (*agreement.CreateRequest, error) {
	request := &agreement.CreateRequest{}
	callback := c.take("callback")
	pending, err := c.takeBool("pending")
	if err != nil {
		return nil, err
	}
	data, options, err := s.amendedDocument(c)
	if err != nil {
		return nil, err
	}
	root := message(data, agreement.WSAG, "CreateAgreementInput", "CreatePendingAgreementInput")
	if root == nil {
		request.Offer, err = importer.Import(data, options)
	} else {
		request, err = agreement.ReadCreateRequest(root)
	}
	if err != nil {
		return nil, err
	}
	if root != nil && len(c.query) > 0 {
		return nil, agreement.Malformed.Fault("a %s cannot be amended with parameters", root.Tag)
	}
	request.Pending = request.Pending || pending || callback != ""
	if callback != "" {
		request.Acceptance = &agreement.Endpoint{Address: callback}
	}
	return request, nil
}

func (s *server) createAgreement(c *call) error {
	// An AgreementAcceptanceEPR is called in SOAP, and the callback parameter in JSON.
	version := soap.V11
	if c.query.Has("callback") {
		version = ""
	}
	request, err := s.createRequest(c)
	if err != nil {
		return err
	}
	a, err := s.Negotiations.Create(c.context(), c.client, request, c.idempotencyKey(), version)
	if err != nil {
		return err
	}
	return s.replyCreated(c, a, request.Pending)
}

func (s *server) replyCreated(c *call, a agreement.Agreement, pending bool) error {
	c.writer.Header().Set("Location", "/v1/agreements/"+a.Status.ID)
	status := http.StatusCreated
	if pending || a.Status.State == api.Pending {
		status = http.StatusAccepted
	}
	return reply(c, status, a.Status, s.properties(c, a.Offer))
}

func (s *server) renegotiate(c *call) error {
	change, err := importer.ParseChange(c.query)
	if err != nil {
		return err
	}
	data, err := s.document(c)
	if err != nil {
		return err
	}
	status, err := s.Agreements.Renegotiate(c.context(), c.client, c.pathValue("id"), negotiation.Revision{
		Key: c.idempotencyKey(), Request: append([]byte(c.query.Encode()), data...),
		Revise: func(current agreement.Agreement) (*agreement.Document, error) {
			return importer.Revise(current, data, change)
		},
	})
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, status, s.properties(c, nil))
}

// quoteChange answers with the plan and the cost that a renegotiation would give. It changes nothing.
func (s *server) quoteChange(c *call) error {
	change, err := importer.ParseChange(c.query)
	if err != nil {
		return err
	}
	data, err := s.document(c)
	if err != nil {
		return err
	}
	id := c.pathValue("id")
	status, err := s.Agreements.Get(c.client, id)
	if err != nil {
		return err
	}
	current, err := s.Agreements.Offer(c.client, id)
	if err != nil {
		return err
	}
	offer, err := importer.Revise(agreement.Agreement{Status: status, Offer: current}, data, change)
	if err != nil {
		return err
	}
	quoted, err := s.Agreements.Quote(c.context(), c.client, offer, id)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, quoted.Status, s.properties(c, offer))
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
	query := c.query
	page, more, err := s.Agreements.List(c.client, negotiation.Query{
		After:    query.Get("after"),
		Everyone: query.Get("everyone") == "true",
		Live:     query.Get("live") == "true",
		Newest:   query.Get("newest") == "true",
		Named:    query.Get("named"),
		Search:   query.Get("search"),
	})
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
