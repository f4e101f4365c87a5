package bargain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/negotiation"
)

const maxOfferID = 200

// Negotiate answers each of the client's offers. An offer that can be met comes back as
// Acceptable. Any other gets counter-offers, the nearest first, or a Rejected answer that says
// why there are none. An offer that was sent before gets the same answers.
func (s *Service) Negotiate(ctx context.Context, client negotiation.Client, id string, sent []*agreement.NegotiationOffer) ([]*agreement.NegotiationOffer, error) {
	var all []*agreement.NegotiationOffer
	err := s.receive(ctx, client, id, sent, func(r *record, o *agreement.NegotiationOffer, isNew bool) error {
		answers := r.answers(o.ID)
		if isNew {
			var err error
			answers, err = s.answer(ctx, client, r, o)
			if err != nil {
				return err
			}
			r.Offers = append(r.Offers, answers...)
		}
		all = append(all, answers...)
		return nil
	})
	return all, err
}

// Advertise adds the client's offers to the tree, and answers nothing.
func (s *Service) Advertise(ctx context.Context, client negotiation.Client, id string, sent []*agreement.NegotiationOffer) error {
	return s.receive(ctx, client, id, sent, func(r *record, o *agreement.NegotiationOffer, isNew bool) error {
		if !isNew {
			return nil
		}
		_, _, err := s.examine(ctx, client, r, o)
		return err
	})
}

// receive adds offers to a negotiation, calling handle for each, and stores all
// or none of them.
func (s *Service) receive(ctx context.Context, client negotiation.Client, id string, sent []*agreement.NegotiationOffer,
	handle func(r *record, o *agreement.NegotiationOffer, isNew bool) error,
) error {
	return s.inTurn(ctx, client, id, func(r *record) error {
		if err := r.requireOpen(); err != nil {
			return err
		}
		for _, o := range sent {
			o.ID = cmp.Or(o.ID, offerKey(id, len(r.Offers)))
			o.Creator = agreement.Initiator
			o.State = cmp.Or(o.State, agreement.Advisory)
			earlier := r.offer(o.ID)
			switch {
			case !o.State.Valid():
				return agreement.Invalid.In("State", "%.40q is not Advisory, Solicited, Acceptable or Rejected", o.State)
			case len(o.ID) > maxOfferID || len(o.CounterOfferTo) > maxOfferID || strings.HasPrefix(o.ID, id) && o.ID != offerKey(id, len(r.Offers)):
				return agreement.Invalid.In("OfferId", "it has at most %d bytes, and must not start with the negotiation's id", maxOfferID)
			case earlier != nil && (earlier.Offer != o.Offer || earlier.State != o.State):
				return agreement.Invalid.In("OfferId", "another offer is called %q", o.ID)
			case len(r.Offers) >= maxOffers:
				return agreement.TooMany.Fault("the negotiation has %d offers, which is the limit: open another", maxOffers)
			case earlier == nil && r.full():
				return agreement.TooMany.Fault("the negotiation's offers have %d MiB, which is the limit: open another", maxBytes>>20)
			case earlier == nil:
				r.Offers = append(r.Offers, o)
			}
			if err := handle(r, o, earlier == nil); err != nil {
				return err
			}
		}
		return s.save(r, r.Offers[r.Count:])
	})
}

// examine checks that an offer has a place in the tree and keeps the constraints
// above it. It returns its terms and its own constraints.
func (s *Service) examine(ctx context.Context, client negotiation.Client, r *record, o *agreement.NegotiationOffer) (*agreement.Document, constraints, error) {
	terms, err := agreement.Parse([]byte(o.Offer))
	if err != nil {
		return nil, nil, err
	}
	own, err := compileConstraints(o)
	if err != nil {
		o.Constraints = "" // they are stored to be written back, and must then be valid
		return nil, nil, err
	}
	template, err := s.config.Templates.For(terms)
	if err != nil {
		return nil, nil, err
	}
	if root := template.ID + "-" + template.Name; o.CounterOfferTo == "" || o.CounterOfferTo == template.ID {
		o.CounterOfferTo = root
	} else if o.CounterOfferTo != root {
		if err := s.checkParent(ctx, client, r, o, root); err != nil {
			return nil, nil, err
		}
	}
	if s.expired(o) {
		return nil, nil, agreement.Expired.In("offer "+o.ID, "it has expired")
	}
	return terms, own, template.Comply(terms)
}

func (s *Service) checkParent(ctx context.Context, client negotiation.Client, r *record, o *agreement.NegotiationOffer, root string) error {
	const place = "CounterOfferTo"
	parent := r.offer(o.CounterOfferTo)
	switch {
	case parent == nil || parent == o:
		return agreement.Invalid.In(place, "there is no offer %q; a first offer answers %q", o.CounterOfferTo, root)
	case o.State == agreement.Declined && parent.Hold != "":
		_, err := s.config.Agreements.Holds().Release(ctx, client, parent.Hold)
		return err
	case o.State == agreement.Declined:
		return nil
	case r.closed(parent):
		return agreement.WrongState.In(place, "the offer %q is rejected, so its branch is closed", parent.ID)
	case !parent.State.CanBeAnswered(o.State):
		return agreement.WrongState.In(place, "the offer %q is Solicited, so its answer must be Acceptable or Rejected", parent.ID)
	case s.expired(parent):
		return agreement.Expired.In(place, "the offer %q has expired", parent.ID)
	}
	above, err := compileConstraints(parent)
	if err != nil {
		return err
	}
	broken, _, err := above.check(o)
	if len(broken) > 0 {
		return agreement.NotCompliant.In("offer "+parent.ID, "%s", strings.Join(broken, "; "))
	}
	return err
}

// answer returns our counter-offers to one of the client's offers.
func (s *Service) answer(ctx context.Context, client negotiation.Client, r *record, o *agreement.NegotiationOffer) ([]*agreement.NegotiationOffer, error) {
	terms, own, refusal := s.examine(ctx, client, r, o)
	if refusal == nil {
		// A refusal for load is no answer to the offer, and so must come first.
		if err := s.config.Agreements.AwaitTurn(client, terms); err != nil {
			return nil, err
		}
	}
	if o.State == agreement.Declined {
		return nil, nil
	}
	var options []negotiation.Counter
	if refusal == nil {
		options, refusal = s.options(ctx, client, r, terms)
	}
	if refusal != nil && agreement.CodeOf(refusal) == "" {
		return nil, refusal
	}

	answers, broken, err := s.rank(r, o, options, own)
	if err != nil {
		return nil, err
	}
	if o.HoldFor > 0 {
		answers, err = s.bind(ctx, client, r, answers, o.HoldFor)
		switch {
		case agreement.CodeOf(err) != "":
			refusal = err
		case err != nil:
			return answers, err
		}
	}
	if len(answers) == 0 {
		refusal = cmp.Or[error](refusal, agreement.NotCompliant.Fault("the offer breaks its own constraints"))
		reasons := append([]string{fmt.Sprint(agreement.CodeOf(refusal), ": ", refusal)}, broken...)
		answers = append(answers, &agreement.NegotiationOffer{State: agreement.Declined, Offer: o.Offer, Reason: strings.Join(reasons, "; ")})
	}
	for i, a := range answers {
		a.ID = offerKey(r.ID, len(r.Offers)+i)
		a.CounterOfferTo = o.ID
		a.Creator = agreement.Responder
	}
	return answers, nil
}

// options returns the offer itself if it can be met. Otherwise it returns the
// refusal, and any offers nearby.
func (s *Service) options(ctx context.Context, client negotiation.Client, r *record, terms *agreement.Document) ([]negotiation.Counter, error) {
	quote, refusal := s.config.Agreements.Quote(ctx, client, terms, r.Renegotiates.ID())
	if refusal == nil {
		return []negotiation.Counter{{Agreement: quote}}, nil
	}
	counters, err := s.config.Agreements.Counter(ctx, client, terms, r.Renegotiates.ID())
	if err != nil && agreement.CodeOf(err) == "" {
		return nil, err
	}
	return counters, refusal
}

// rank orders options by the importance of the optional constraints that they
// break, and then by distance. It drops those that break a required one, and
// says how.
func (s *Service) rank(r *record, o *agreement.NegotiationOffer, options []negotiation.Counter, own constraints) ([]*agreement.NegotiationOffer, []string, error) {
	slices.SortStableFunc(options, func(a, b negotiation.Counter) int { return cmp.Compare(a.Distance, b.Distance) })
	expires := s.config.Now().UTC().Add(offerLife).Truncate(time.Second)
	if expires.After(r.Expires) {
		expires = r.Expires
	}
	var answers []*agreement.NegotiationOffer
	var dropped []string
	penalties := map[*agreement.NegotiationOffer]int64{}
	for _, option := range options {
		a := &agreement.NegotiationOffer{
			CounterOfferTo: o.ID, State: agreement.Acceptable, Expires: expires,
			Offer: string(option.Offer.XML()), Plan: &option.Status, Concession: option.Concession, Reason: option.Reason,
		}
		broken, penalty, err := own.check(a)
		if err != nil {
			return nil, nil, err
		}
		dropped = append(dropped, broken...)
		if len(broken) == 0 {
			answers = append(answers, a)
			penalties[a] = penalty
		}
	}
	slices.SortStableFunc(answers, func(a, b *agreement.NegotiationOffer) int { return cmp.Compare(penalties[a], penalties[b]) })
	return answers, dropped, nil
}

// bind holds each answer, and returns those that could be held. If none could,
// it returns the first refusal.
func (s *Service) bind(ctx context.Context, client negotiation.Client, r *record, answers []*agreement.NegotiationOffer, seconds int64) ([]*agreement.NegotiationOffer, error) {
	if r.Renegotiates != nil {
		return nil, agreement.Invalid.In("Hold", "a change to an agreement cannot be held")
	}
	var held []*agreement.NegotiationOffer
	var refusals []error
	for _, a := range answers {
		terms, err := agreement.Parse([]byte(a.Offer))
		if err != nil {
			return nil, err
		}
		hold, err := s.config.Agreements.Create(ctx, client, negotiation.Creation{Offer: terms, Hold: &negotiation.Hold{Seconds: seconds, Group: r.ID}})
		if _, refused := errors.AsType[*agreement.Fault](err); refused {
			refusals = append(refusals, err)
			continue
		}
		if err != nil {
			return nil, err
		}
		a.Hold = hold.Status.ID
		a.Expires = hold.Status.Expires
		a.Plan = &hold.Status
		held = append(held, a)
	}
	if len(held) == 0 && len(refusals) > 0 {
		return nil, refusals[0]
	}
	return held, nil
}
