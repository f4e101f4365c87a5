package negotiation

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation/outbox"
)

// A decision waits this many seconds for a site that is down, and tries again at
// this interval.
const (
	decisionPatience = 10 * 60
	decisionRetry    = 10
)

// Callback is where the initiator of a pending agreement hears the decision.
type Callback struct {
	agreement.Endpoint
	// SOAP is the version in which to call the AgreementAcceptance port type. If
	// it is empty, the decision is posted as JSON.
	SOAP soap.Version `json:"soap,omitempty"`
}

// postpone returns the change that stores an offer for a later decision.
func (s *Service) postpone(request Request, callback *Callback) (*Change, error) {
	if callback != nil {
		if err := s.config.Allowed.Check(callback.Address); err != nil {
			return nil, agreement.Invalid.In("the callback", "%v", err)
		}
	}
	r := request.Record
	r.Undecided = true
	r.Due = r.Created
	r.Callback = callback
	return ChangeOf(r), s.provider(r).Check(request)
}

// decide has the provider prepare a pending offer.
func (s *Service) decide(ctx context.Context, r *Record) (*Change, error) {
	offer, err := ReadOffer(s.config.Store, r.ID)
	if err != nil {
		return nil, err
	}
	prepared := *r
	prepared.Undecided = false
	prepared.Due = NotDue
	change, status, err := s.prepare(context.WithoutCancel(ctx), Request{Offer: offer, Record: &prepared})
	prepared.setSize(status, offer.Source())
	fault, refused := errors.AsType[*agreement.Fault](err)
	switch {
	case !refused || ctx.Err() != nil:
		return change, err
	case fault.Code == agreement.Unavailable && s.now() < r.Created+decisionPatience:
		r.Due = s.now() + decisionRetry
	default:
		r.State = api.Rejected
		r.Problem = string(fault.Code) + ": " + fault.Error()
	}
	return ChangeOf(r), nil
}

// queueCallback adds the callback to b, if a transition decides a pending agreement that has one.
func (s *Service) queueCallback(b *store.Batch, t transition) {
	r := t.record
	decided := !t.from.Agreed() && (r.State.Agreed() || r.State == api.Rejected)
	if decided && r.Callback != nil {
		s.outbox.Put(b, r.ID, r.Callback.message(r))
	}
}

func (c *Callback) message(r *Record) *outbox.Message {
	m := &outbox.Message{Address: c.Address, Header: http.Header{"Content-Type": {"application/json"}}}
	if c.SOAP == "" {
		// Every text in a record was encoded once already.
		m.Body, _ = json.Marshal(struct {
			ID      string    `json:"id"`
			State   api.State `json:"state"`
			Problem string    `json:"problem,omitempty"`
		}{r.ID, r.State, r.Problem})
		return m
	}
	operation := "AcceptAgreement"
	if r.State == api.Rejected {
		operation = "RejectAgreement"
	}
	body := agreement.WSAG.New(operation + "Input")
	decision := agreement.Parley.Add(agreement.WSAG.Add(body, "NoncriticalExtension"), "Decision")
	decision.CreateAttr("agreement", r.ID)
	decision.CreateText(r.Problem)
	m.Header, m.Body = c.SOAP.Request(c.Endpoint, agreement.WSAG.URI+"/"+operation+"Request", "urn:uuid:"+r.ID, body)
	return m
}
