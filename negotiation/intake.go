package negotiation

import (
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/templates"
)

// maxName bounds an agreement's name, in bytes.
const maxName = 1000

// intake checks an offer, for a new agreement or for new terms, before any provider sees it.
type intake struct{ config *Config }

// weigh waits until the client may have an offer planned, and returns its tasks.
func (in intake) weigh(client Client, offer *agreement.Document) (tasks int, err error) {
	if in.config.SizeOf == nil {
		return 0, nil
	}
	size := in.config.SizeOf(offer)
	return size.Tasks, client.Charge(size.Work)
}

// comply returns the template of an offer, and a Fault if the offer breaks it.
func (in intake) comply(offer *agreement.Document) (*templates.Template, error) {
	if offer.Kind != agreement.OfferKind {
		return nil, agreement.Invalid.Fault("the document is a %s, not an AgreementOffer", offer.Kind)
	}
	template, err := in.config.Templates.For(offer)
	if err != nil {
		return nil, err
	}
	return template, template.Comply(offer)
}

// adopt copies into a record what the lifecycle needs of its offer.
func (in intake) adopt(r *Record, offer *agreement.Document) error {
	const place = "Context/ExpirationTime"
	r.Name = offer.Name
	r.Notes = offer.Context.Notes
	r.Expires = 0
	switch expiry := offer.Context.Expiration; {
	case len(offer.Name) > maxName:
		return agreement.Invalid.In("Name", "it is longer than %d bytes", maxName)
	case expiry.IsZero():
	case !expiry.Zoned:
		return agreement.BadWindow.In(place, "%s has no time zone: add Z or an offset (the service's time is %s)", expiry, formatClock(in.config.Now()))
	case expiry.Time.Unix() <= in.config.Now().Unix():
		return agreement.BadWindow.In(place, "%s has passed (the service's time is %s)", expiry, formatClock(in.config.Now()))
	default:
		r.Expires = expiry.Time.Unix()
	}
	return r.adoptTerms(offer)
}

// revision returns the request that would give an agreement new terms. If prior is nil, it
// reads the current terms from the store.
func (in intake) revision(r *Record, prior, offer *agreement.Document, template *templates.Template) (_ Request, err error) {
	if r.State != api.Observed {
		return Request{}, notRenegotiable(r.ID, r.State)
	}
	if template.ID != r.Template {
		return Request{}, agreement.Invalid.In("Context/TemplateId", "the agreement is on the template %q, and cannot move to %q", r.Template, template.ID)
	}
	if claimant := in.config.claimantOf(offer); claimant != "" && claimant != r.Provider {
		return Request{}, agreement.WrongState.In("agreement "+r.ID, "it cannot become a %s: book one instead", claimant)
	}
	if prior == nil {
		prior, err = ReadOffer(in.config.Store, r.ID)
		if err != nil {
			return Request{}, err
		}
	}
	return Request{Offer: offer, Record: r, Prior: prior}, in.adopt(r, offer)
}
