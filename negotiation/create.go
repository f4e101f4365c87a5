package negotiation

import (
	"context"
	"errors"

	"parley.example/parley/agreement"
	"parley.example/parley/templates"
)

// maxName bounds an agreement's name, in bytes.
const maxName = 1000

// Quote says how an offer would be met, or gives the refusal that Create would.
func (s *Service) Quote(ctx context.Context, client Client, offer *agreement.Document) (agreement.Agreement, error) {
	request, template, err := s.admit(client, offer)
	if err != nil {
		return agreement.Agreement{}, err
	}
	status, err := s.provider(request.Record).Quote(ctx, request)
	if err != nil {
		return agreement.Agreement{}, vetAlternative(err, *request.Record, template)
	}
	return agreement.Agreement{Status: request.Record.complete(status), Offer: offer}, nil
}

// Create makes an agreement of an offer, or refuses it and leaves nothing held.
// If key is not empty, the client's first success with that key is the answer
// to every later call.
func (s *Service) Create(ctx context.Context, client Client, offer *agreement.Document, key string) (agreement.Agreement, error) {
	source := offer.Source()
	attempt, err := s.beginAttempt(ctx, client, key, source)
	if err != nil {
		return agreement.Agreement{}, err
	}
	defer attempt.end()
	if attempt.earlier != "" {
		status, err := s.Get(client, attempt.earlier)
		return agreement.Agreement{Status: status, Offer: offer}, err
	}

	request, template, err := s.admit(client, offer)
	if err != nil {
		return agreement.Agreement{}, err
	}
	r := request.Record
	r.ID = s.config.NewID()
	// A client that hangs up must not leave a commit half done.
	ctx = context.WithoutCancel(ctx)
	change, status, err := s.provider(r).Prepare(ctx, request)
	if err != nil {
		return agreement.Agreement{}, vetAlternative(err, *r, template)
	}
	change.Writes.Put(offers, r.ID, source)
	attempt.remember(&change.Writes, r.ID)
	if err := s.Apply(ctx, change); err != nil {
		return agreement.Agreement{}, err
	}
	return agreement.Agreement{Status: r.complete(status), Offer: offer}, nil
}

// admit checks an offer against its template.
func (s *Service) admit(client Client, offer *agreement.Document) (Request, *templates.Template, error) {
	if offer.Kind != agreement.OfferKind {
		return Request{}, nil, agreement.Invalid.Fault("the document is a %s, not an AgreementOffer", offer.Kind)
	}
	if len(offer.Name) > maxName {
		return Request{}, nil, agreement.Invalid.In("Name", "it is longer than %d bytes", maxName)
	}
	template, err := s.config.Templates.For(offer)
	if err == nil {
		err = template.Comply(offer)
	}
	if err != nil {
		return Request{}, nil, err
	}
	return Request{Offer: offer, Record: &Record{
		State:    agreement.Pending,
		Owner:    client.Name,
		Template: template.ID,
		Provider: s.providerName(template.ID),
		Name:     offer.Name,
		Notes:    offer.Context.Notes,
		Created:  s.now(),
		Due:      NotDue,
	}}, template, nil
}

// vetAlternative completes the alternative of a refusal, or drops it if the
// template would not allow it.
func vetAlternative(err error, r Record, template *templates.Template) error {
	if fault, ok := errors.AsType[*agreement.Fault](err); ok && fault.Alternative != nil {
		r.ID = ""
		fault.Alternative.Status = r.complete(fault.Alternative.Status)
		if template.Comply(fault.Alternative.Offer) != nil {
			fault.Alternative = nil
		}
	}
	return err
}
