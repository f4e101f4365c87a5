package negotiation

import (
	"context"
	"errors"
	"fmt"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/templates"
)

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
	// Prepare, if set, is called in place of the provider's. It lets a provider that makes
	// an offer in a client's name act on more than the offer says. It does not go with Pending or Hold.
	Prepare PrepareFunc
}

// PrepareFunc does the work of Provider.Prepare.
type PrepareFunc func(context.Context, Request) (*Change, api.Status, error)

func (c *Creation) keyedRequest() []byte {
	if c.Key == "" {
		return nil
	}
	return keyedRequest(fmt.Sprintf("%t %t %v ", c.Pending, c.Hold != nil, c.Callback), c.Offer.Source())
}

// Quote says how an offer would be met, or gives the refusal that Create would.
// If renegotiates is not empty, the offer would replace that agreement's terms.
func (s *Service) Quote(ctx context.Context, client Client, offer *agreement.Document, renegotiates string) (agreement.Agreement, error) {
	request, template, err := s.validate(client, offer, renegotiates)
	if err != nil {
		return agreement.Agreement{}, err
	}
	request.Abandoned = ctx.Done()
	status, err := s.provider(request.Record).Quote(ctx, request)
	if err != nil {
		return agreement.Agreement{}, completeAlternative(err, request.Record, template)
	}
	status, err = s.monitor.presentPlan(request.Record, status)
	return agreement.Agreement{Status: status, Offer: offer}, err
}

// Counter returns offers near to one that Quote refused, which the template
// allows and the provider could meet.
func (s *Service) Counter(ctx context.Context, client Client, offer *agreement.Document, renegotiates string) ([]Counter, error) {
	request, template, err := s.validate(client, offer, renegotiates)
	if err != nil {
		return nil, err
	}
	request.Abandoned = ctx.Done()
	all, err := s.provider(request.Record).Counter(ctx, request)
	var allowed []Counter
	for _, c := range all {
		c.Status = request.Record.quoteStatus(c.Status)
		if template.Comply(c.Offer) == nil {
			allowed = append(allowed, c)
		}
	}
	return allowed, err
}

// Create makes an agreement of an offer, or refuses it and leaves nothing held.
func (s *Service) Create(ctx context.Context, client Client, c Creation) (agreement.Agreement, error) {
	attempt, err := s.keys.Begin(ctx, client.Name, c.Key, c.keyedRequest())
	if err != nil {
		return agreement.Agreement{}, err
	}
	defer attempt.End()
	if attempt.Earlier != nil {
		status, err := s.Get(client, attempt.Earlier.Agreement)
		return agreement.Agreement{Status: status, Offer: c.Offer}, err
	}

	if !client.Admin && s.config.MaxOpen > 0 {
		release, err := s.live.reserve(client.Name, s.config.MaxOpen)
		if err != nil {
			return agreement.Agreement{}, err
		}
		defer release()
	}
	request, template, err := s.validate(client, c.Offer, "")
	if err != nil {
		return agreement.Agreement{}, err
	}
	r := request.Record
	source := c.Offer.Source()
	r.setSize(api.Status{}, source)
	releaseTasks, err := s.reserveTasks(client, r.Size)
	if err != nil {
		return agreement.Agreement{}, err
	}
	defer releaseTasks()
	r.ID = s.config.NewID()
	r.PriorEvent = s.events.Last()
	request.Abandoned = ctx.Done()
	// A client that hangs up must not leave a commit half done.
	ctx = context.WithoutCancel(ctx)
	var change *Change
	var status api.Status
	switch {
	case c.Hold != nil:
		change, status, err = s.Holds().prepare(ctx, request, c.Hold)
	case c.Pending:
		change, err = s.postpone(request, c.Callback)
	case c.Prepare != nil:
		change, status, err = c.Prepare(ctx, request)
	default:
		change, status, err = s.prepare(ctx, request)
	}
	if err != nil {
		return agreement.Agreement{}, completeAlternative(err, r, template)
	}
	r.setSize(status, source)
	change.Writes.Put(offers, r.ID, source)
	attempt.Record(&change.Writes, keyResult{r.ID})
	if err := s.Apply(ctx, change); err != nil {
		return agreement.Agreement{}, err
	}
	status, err = s.monitor.present(r, status)
	return agreement.Agreement{Status: status, Offer: c.Offer}, err
}

// prepare has the provider take what an offer needs.
func (s *Service) prepare(ctx context.Context, request Request) (*Change, api.Status, error) {
	change, status, err := s.provider(request.Record).Prepare(ctx, request)
	request.Record.decline(status)
	return change, status, err
}

// validate checks an offer against its template. The request that it returns is for a new
// agreement, unless renegotiates names one.
func (s *Service) validate(client Client, offer *agreement.Document, renegotiates string) (Request, *templates.Template, error) {
	tasks, err := s.intake.weigh(client, offer)
	if err != nil {
		return Request{}, nil, err
	}
	template, err := s.intake.comply(offer)
	if err != nil {
		return Request{}, nil, err
	}
	if renegotiates != "" {
		r, err := s.record(client, renegotiates)
		if err != nil {
			return Request{}, nil, err
		}
		request, err := s.intake.revision(r, nil, offer, template)
		return request, template, err
	}
	r := &Record{
		State: api.Pending, Owner: client.Name, Template: template.ID, Provider: s.config.providerName(template, offer),
		Created: s.now(), Due: NotDue, Size: tasks,
	}
	return Request{Offer: offer, Record: r}, template, s.intake.adopt(r, offer)
}

// quoteStatus completes the status of a plan. It has no id, since nothing is stored.
func (r *Record) quoteStatus(s api.Status) api.Status { return r.asQuote().complete(s) }

// asQuote returns a copy of the record with only the fields that a quote shows.
func (r *Record) asQuote() *Record {
	return &Record{State: api.Pending, Owner: r.Owner, Template: r.Template, Name: r.Name, Notes: r.Notes}
}

// completeAlternative completes the alternative of a refusal, or drops it if the
// template would not allow it.
func completeAlternative(err error, r *Record, template *templates.Template) error {
	if fault, ok := errors.AsType[*agreement.Fault](err); ok && fault.Alternative != nil {
		fault.Alternative.Status = r.quoteStatus(fault.Alternative.Status)
		if template.Comply(fault.Alternative.Offer) != nil {
			fault.Alternative = nil
		}
	}
	return err
}
