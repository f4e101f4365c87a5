package bargain

import (
	"cmp"
	"context"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/negotiation"
)

// Create answers any request for an agreement: plain, pending, or of a
// negotiated offer. Key is its idempotency key, and version is the SOAP in which
// its acceptance endpoint is called; either may be empty.
func (s *Service) Create(ctx context.Context, client negotiation.Client, request *agreement.CreateRequest, key string, version soap.Version) (agreement.Agreement, error) {
	creation := negotiation.Creation{Offer: request.Offer, Key: key, Pending: request.Pending}
	if request.Acceptance != nil {
		creation.Callback = &negotiation.Callback{Endpoint: *request.Acceptance, SOAP: version}
	}
	if request.Negotiated == "" {
		return s.config.Agreements.Create(ctx, client, creation)
	}
	// Our offers' ids start with their negotiation's.
	id, _, _ := strings.Cut(request.Negotiated, ".")
	return s.conclude(ctx, client, cmp.Or(request.Negotiation, id), creation, func(r *record) (*agreement.NegotiationOffer, error) {
		if request.Renegotiates != r.Renegotiates.ID() && request.Renegotiates != "" {
			return nil, agreement.Invalid.In("ResponderAgreementEPR", "the negotiation is not about this agreement")
		}
		// The request may name our offer or, by copying its context, its parent.
		candidates := r.answers(request.Negotiated)
		if named := r.offer(request.Negotiated); named != nil && named.Creator == agreement.Responder {
			candidates = append(candidates, named)
		}
		for _, o := range candidates {
			if terms, err := agreement.Parse([]byte(o.Offer)); err == nil && agreement.SameTerms(terms, request.Offer) {
				return o, nil
			}
		}
		return nil, agreement.Invalid.In("NegotiationExtension", "the terms are not those of the counter-offer %q", request.Negotiated)
	})
}

// Accept makes an agreement of one of our counter-offers, and ends its negotiation.
func (s *Service) Accept(ctx context.Context, client negotiation.Client, id, offerID string) (agreement.Agreement, error) {
	return s.conclude(ctx, client, id, negotiation.Creation{}, func(r *record) (*agreement.NegotiationOffer, error) {
		if o := r.offer(offerID); o != nil && o.Creator == agreement.Responder {
			return o, nil
		}
		return nil, agreement.NotFound.Fault("the negotiation has no counter-offer %.60q", offerID)
	})
}

func (s *Service) conclude(ctx context.Context, client negotiation.Client, id string, creation negotiation.Creation,
	pick func(*record) (*agreement.NegotiationOffer, error),
) (made agreement.Agreement, err error) {
	ctx = context.WithoutCancel(ctx)
	err = s.inTurn(ctx, client, id, func(r *record) error {
		o, err := pick(r)
		if err != nil {
			return err
		}
		made.Offer, err = agreement.Parse([]byte(o.Offer))
		if err != nil {
			return err
		}
		if r.Accepted == o.ID && r.Agreement != "" {
			made.Status, err = s.config.Agreements.Get(client, r.Agreement)
			return err
		}
		if err := s.requireAcceptable(r, o); err != nil {
			return err
		}
		// Every offer of a negotiation has the same key, so that even a crash
		// before it is closed cannot make two agreements of it.
		creation.Offer = made.Offer
		creation.Key = "negotiation " + r.ID
		made.Status, err = s.realise(ctx, client, r, o, creation)
		if err != nil {
			return err
		}
		r.Accepted = o.ID
		r.Agreement = made.Status.ID
		return s.close(ctx, r)
	})
	return made, err
}

func (s *Service) requireAcceptable(r *record, o *agreement.NegotiationOffer) error {
	switch {
	case r.closed(o):
		return agreement.WrongState.In("offer "+o.ID, "it is rejected")
	case s.expired(o):
		return agreement.Expired.In("offer "+o.ID, "it has expired: negotiate again")
	}
	return r.requireOpen()
}

func (s *Service) realise(ctx context.Context, client negotiation.Client, r *record, o *agreement.NegotiationOffer, creation negotiation.Creation) (api.Status, error) {
	switch {
	case creation.Callback != nil && (o.Hold != "" || r.Renegotiates != nil):
		return api.Status{}, agreement.Invalid.Fault("a held offer or a renegotiation is decided at once: use CreateAgreement")
	case o.Hold != "":
		return s.config.Agreements.Holds().Accept(ctx, client, o.Hold)
	case r.Renegotiates != nil:
		return s.config.Agreements.Renegotiate(ctx, client, r.Renegotiates.ID(), negotiation.Revision{
			Key: creation.Key, Request: creation.Offer.Source(),
			Revise: func(agreement.Agreement) (*agreement.Document, error) { return creation.Offer, nil },
		})
	}
	made, err := s.config.Agreements.Create(ctx, client, creation)
	return made.Status, err
}
