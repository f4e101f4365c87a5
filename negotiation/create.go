package negotiation

import (
	"context"
	"errors"
	"fmt"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/templates"
)

// maxName bounds an agreement's name, in bytes.
const maxName = 1000

// Creation is a request for an agreement.
type Creation struct {
	Offer *agreement.Document
	// Key, if set, makes the client's first success the answer to every later
	// call with the same key.
	Key string
	// Pending leaves the decision to the background, and Callback is told of it.
	Pending  bool
	Callback *Callback
	// Hold, if set, makes the agreement lapse unless it is accepted in time.
	Hold *Hold
}

// Quote says how an offer would be met, or gives the refusal that Create would.
// If renegotiates is not empty, the offer would replace that agreement's terms.
func (s *Service) Quote(ctx context.Context, client Client, offer *agreement.Document, renegotiates string) (agreement.Agreement, error) {
	request, template, err := s.admit(client, offer, renegotiates)
	if err != nil {
		return agreement.Agreement{}, err
	}
	status, err := s.provider(request.Record).Quote(ctx, request)
	if err != nil {
		return agreement.Agreement{}, vetAlternative(err, request.Record, template)
	}
	status, err = s.presentPlan(request.Record, status)
	return agreement.Agreement{Status: status, Offer: offer}, err
}

// Counter returns offers near to one that Quote refused, which the template
// allows and the provider could meet.
func (s *Service) Counter(ctx context.Context, client Client, offer *agreement.Document, renegotiates string) ([]Counter, error) {
	request, template, err := s.admit(client, offer, renegotiates)
	if err != nil {
		return nil, err
	}
	all, err := s.provider(request.Record).Counter(ctx, request)
	var allowed []Counter
	for _, c := range all {
		if c.Status = request.Record.quoted(c.Status); template.Comply(c.Offer) == nil {
			allowed = append(allowed, c)
		}
	}
	return allowed, err
}

// Create makes an agreement of an offer, or refuses it and leaves nothing held.
func (s *Service) Create(ctx context.Context, client Client, c Creation) (agreement.Agreement, error) {
	source := c.Offer.Source()
	attempt, err := s.beginAttempt(ctx, client, c.Key, fmt.Appendf(nil, "%t %t %v ", c.Pending, c.Hold != nil, c.Callback), source)
	if err != nil {
		return agreement.Agreement{}, err
	}
	defer attempt.end()
	if attempt.earlier != "" {
		status, err := s.Get(client, attempt.earlier)
		return agreement.Agreement{Status: status, Offer: c.Offer}, err
	}

	giveBack, err := s.takePlace(client)
	if err != nil {
		return agreement.Agreement{}, err
	}
	defer giveBack()
	request, template, err := s.admit(client, c.Offer, "")
	if err != nil {
		return agreement.Agreement{}, err
	}
	r := request.Record
	r.ID, r.PriorEvent = s.config.NewID(), s.latestEvent()
	// A client that hangs up must not leave a commit half done.
	ctx = context.WithoutCancel(ctx)
	var change *Change
	var status api.Status
	switch {
	case c.Hold != nil:
		change, status, err = s.prepareHold(ctx, request, c.Hold)
	case c.Pending:
		change, err = s.postpone(request, c.Callback)
	default:
		change, status, err = s.prepare(ctx, request)
	}
	if err != nil {
		return agreement.Agreement{}, vetAlternative(err, r, template)
	}
	change.Writes.Put(offers, r.ID, source)
	attempt.remember(&change.Writes, r.ID)
	if err := s.Apply(ctx, change); err != nil {
		return agreement.Agreement{}, err
	}
	status, err = s.present(r, status)
	return agreement.Agreement{Status: status, Offer: c.Offer}, err
}

// prepare has the provider take what an offer needs.
func (s *Service) prepare(ctx context.Context, request Request) (*Change, api.Status, error) {
	change, status, err := s.provider(request.Record).Prepare(ctx, request)
	request.Record.decline(status)
	return change, status, err
}

// admit checks an offer against its template. The request is for a new
// agreement, unless renegotiates names one.
func (s *Service) admit(client Client, offer *agreement.Document, renegotiates string) (Request, *templates.Template, error) {
	template, err := s.comply(offer)
	if err != nil {
		return Request{}, nil, err
	}
	if renegotiates != "" {
		r, err := s.record(client, renegotiates)
		if err != nil {
			return Request{}, nil, err
		}
		request, err := s.revision(r, nil, offer, template)
		return request, template, err
	}
	r := &Record{
		State: api.Pending, Owner: client.Name, Template: template.ID, Provider: s.providerName(template, offer),
		Created: s.now(), Due: NotDue,
	}
	return Request{Offer: offer, Record: r}, template, s.adopt(r, offer)
}

func (s *Service) comply(offer *agreement.Document) (*templates.Template, error) {
	if offer.Kind != agreement.OfferKind {
		return nil, agreement.Invalid.Fault("the document is a %s, not an AgreementOffer", offer.Kind)
	}
	template, err := s.config.Templates.For(offer)
	if err != nil {
		return nil, err
	}
	return template, template.Comply(offer)
}

// adopt copies into a record what the lifecycle needs of its offer.
func (s *Service) adopt(r *Record, offer *agreement.Document) error {
	const place = "Context/ExpirationTime"
	r.Name, r.Notes, r.Expires = offer.Name, offer.Context.Notes, 0
	switch expiry := offer.Context.Expiration; {
	case len(offer.Name) > maxName:
		return agreement.Invalid.In("Name", "it is longer than %d bytes", maxName)
	case expiry.IsZero():
	case !expiry.Zoned:
		return agreement.BadWindow.In(place, "%s has no time zone: add Z or an offset (the service's time is %s)", expiry, s.clock())
	case expiry.Time.Unix() <= s.now():
		return agreement.BadWindow.In(place, "%s has passed (the service's time is %s)", expiry, s.clock())
	default:
		r.Expires = expiry.Time.Unix()
	}
	return r.adoptTerms(offer)
}

// quoted is complete for a plan that is not an agreement.
func (r *Record) quoted(s api.Status) api.Status { return r.plan().complete(s) }

func (r *Record) plan() *Record {
	return &Record{State: api.Pending, Owner: r.Owner, Template: r.Template, Name: r.Name, Notes: r.Notes}
}

// vetAlternative completes the alternative of a refusal, or drops it if the
// template would not allow it.
func vetAlternative(err error, r *Record, template *templates.Template) error {
	if fault, ok := errors.AsType[*agreement.Fault](err); ok && fault.Alternative != nil {
		fault.Alternative.Status = r.quoted(fault.Alternative.Status)
		if template.Comply(fault.Alternative.Offer) != nil {
			fault.Alternative = nil
		}
	}
	return err
}
