package server

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/agreement/xmltree"
)

const soapRoot = "/soap/"

// soapCall is a call whose body is an envelope.
type soapCall struct {
	*call
	soap.Message
	id string // of the resource at its address; empty at the factory
}

// soapHandlers is the operations at an address. Each fills in the body of its reply.
type soapHandlers map[soap.Operation]func(c *soapCall, reply *etree.Element) error

func (s *server) soapRoutes() []route {
	return []route{
		{"GET", soapRoot + "factory", anyone, getWSDL},
		{"POST", soapRoot + "factory", clients, s.soapResource(s.factoryDocument, soapHandlers{
			soap.CreateAgreement:        s.soapCreate,
			soap.CreatePendingAgreement: s.soapCreate,
			soap.InitiateNegotiation:    s.soapInitiate,
		})},
		{"POST", soapRoot + "agreements/{id}", holders, s.soapResource(s.agreementDocument, soapHandlers{
			soap.TerminateAgreement: s.soapTerminateAgreement,
			soap.Destroy:            s.soapTerminateAgreement,
		})},
		{"POST", soapRoot + "negotiations/{id}", clients, s.soapResource(s.negotiationDocument, soapHandlers{
			soap.Negotiate:            s.soapNegotiate,
			soap.Advertise:            s.soapAdvertise,
			soap.TerminateNegotiation: s.soapTerminateNegotiation,
			soap.Destroy:              s.soapTerminateNegotiation,
		})},
	}
}

// soapResource serves a resource's own operations, and those that read its properties.
func (s *server) soapResource(document propertyDocument, handlers soapHandlers) func(*call) error {
	maps.Copy(handlers, document.handlers())
	operations := slices.Collect(maps.Keys(handlers))
	answer := func(c *soapCall) error {
		data, err := s.document(c.call)
		if err != nil {
			return err
		}
		if err := c.Read(data); err != nil {
			return err
		}
		operation, err := c.Operation(operations)
		if err != nil {
			return err
		}
		reply := operation.Space.New(operation.Output)
		err = handlers[operation](c, reply)
		if err != nil {
			return err
		}
		c.send(http.StatusOK, c.Version.ContentType(), xmltree.Write(c.Reply(operation.ReplyAction(), reply)))
		return nil
	}
	return func(plain *call) error {
		c := newSOAPCall(plain)
		if err := answer(c); err != nil {
			s.refuseSOAP(c, err)
		}
		return nil
	}
}

// newSOAPCall takes the version from the media type, until the envelope is read.
func newSOAPCall(c *call) *soapCall {
	return &soapCall{c, soap.Message{Version: soap.VersionOf(c.request.Header.Get("Content-Type"))}, c.pathValue("id")}
}

func (s *server) refuseSOAP(c *soapCall, err error) {
	fault, classed := errors.AsType[*soap.Fault](err)
	if !classed {
		fault = &soap.Fault{Cause: s.faultOf(c.call, err)}
	}
	// What the factory does not find is something that the request names, not the factory.
	switch code := fault.Cause.Code; {
	case code == agreement.NotFound && c.request.URL.Path != soapRoot+"factory":
		fault.Space = soap.Resource
		fault.Name = "ResourceUnknownFault"
	case code == agreement.Unavailable:
		fault.Space = soap.Resource
		fault.Name = "ResourceUnavailableFault"
	}
	status := fault.Status(c.Version)
	c.refused(fault.Cause)
	if c.shed { // the request was not read, so this is HTTP's to say
		status = fault.Cause.Code.Status()
	}
	c.send(status, c.Version.ContentType(), xmltree.Write(c.Refuse(fault, s.Now())))
}

// soapAddress returns an address of this service as the client reaches it.
func (c *call) soapAddress(path string) string {
	scheme := "http"
	if c.request.TLS != nil || c.request.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	return scheme + "://" + c.request.Host + soapRoot + path
}

func (s *server) soapCreate(c *soapCall, reply *etree.Element) error {
	request, err := agreement.ReadCreateRequest(c.Body)
	if err != nil {
		return err
	}
	// The header comes first, because toolkits make up a MessageID for each attempt.
	a, err := s.Negotiations.Create(c.context(), c.client, request, cmp.Or(c.idempotencyKey(), c.ID), c.Version)
	if err != nil {
		return err
	}
	agreement.Endpoint{Address: c.soapAddress("agreements/" + a.Status.ID)}.Write(agreement.WSAG.Add(reply, "CreatedAgreementEPR"))
	return nil
}

func (s *server) soapTerminateAgreement(c *soapCall, _ *etree.Element) error {
	_, err := s.Agreements.Terminate(c.context(), c.client, c.id)
	return err
}

func (s *server) soapInitiate(c *soapCall, reply *etree.Element) error {
	terms, err := agreement.ReadNegotiationContext(c.Body)
	if err != nil {
		return err
	}
	n, err := s.Negotiations.Open(c.client, terms)
	if err != nil {
		return err
	}
	agreement.Endpoint{Address: c.soapAddress("negotiations/" + n.ID)}.Write(agreement.Neg.Add(reply, "CreatedNegotiationEPR"))
	return nil
}

func (s *server) soapNegotiate(c *soapCall, reply *etree.Element) error {
	offers, err := agreement.ReadNegotiationOffers(c.Body)
	if err != nil {
		return err
	}
	answers, err := s.Negotiations.Negotiate(c.context(), c.client, c.id, offers)
	if err != nil {
		return err
	}
	return agreement.AddCounterOffers(reply, answers)
}

func (s *server) soapAdvertise(c *soapCall, _ *etree.Element) error {
	offers, err := agreement.ReadNegotiationOffers(c.Body)
	if err != nil {
		return err
	}
	return s.Negotiations.Advertise(c.context(), c.client, c.id, offers)
}

func (s *server) soapTerminateNegotiation(c *soapCall, _ *etree.Element) error {
	return s.Negotiations.Terminate(c.context(), c.client, c.id)
}
