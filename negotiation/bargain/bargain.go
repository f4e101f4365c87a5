// Package bargain is WS-Agreement Negotiation: a tree of offers and
// counter-offers, of which one may become an agreement. An offer binds nobody,
// unless it is backed by a hold.
package bargain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/templates"
)

const (
	negotiations store.Table[record]                     = "negotiations"       // by id
	offers       store.Table[agreement.NegotiationOffer] = "negotiation_offers" // by offerKey
)

// Limits on a negotiation.
const (
	defaultLife = time.Hour
	maxLife     = 7 * 24 * time.Hour
	// offerLife is how long a counter-offer with no hold behind it can be answered.
	offerLife = 5 * time.Minute
	maxOffers = 1000
	// maxBytes is the length of its offers from which it takes no more. Each call reads them all.
	maxBytes = 64 << 20
)

type record struct {
	agreement.Negotiation        // without its offers
	Owner                 string `json:"owner"`
	Count                 int    `json:"count"`              // of offers
	Bytes                 int    `json:"bytes,omitzero"`     // of its offers' terms
	Accepted              string `json:"accepted,omitempty"` // the offer that became its agreement
}

func offerKey(id string, n int) string { return fmt.Sprintf("%s.%04d", id, n) }

// Config is what a Service is made of.
type Config struct {
	Store      store.Store
	Agreements *negotiation.Service
	Templates  *templates.Catalog
	Now        func() time.Time
	NewID      func() string
}

// Service keeps negotiations. It is safe for concurrent use.
type Service struct {
	config Config
	turns  keyed.Locks // by negotiation
}

// New returns the service.
func New(config Config) *Service { return &Service{config: config} }

// Open starts a negotiation. Terms may give its expiry, and an agreement to renegotiate.
func (s *Service) Open(client negotiation.Client, terms *agreement.Negotiation) (*agreement.Negotiation, error) {
	now := s.config.Now().UTC().Truncate(time.Second)
	r := &record{Owner: client.Name, Negotiation: agreement.Negotiation{
		ID: s.config.NewID(), Open: true, Expires: terms.Expires, Renegotiates: terms.Renegotiates,
	}}
	switch {
	case r.Expires.IsZero():
		r.Expires = now.Add(defaultLife)
	case !r.Expires.After(now):
		return nil, agreement.BadWindow.In("ExpirationTime", "it has passed (the service's time is %s)", now.Format(time.RFC3339))
	case r.Expires.After(now.Add(maxLife)):
		r.Expires = now.Add(maxLife)
	}
	if r.Renegotiates != nil {
		if _, err := s.config.Agreements.Get(client, r.Renegotiates.ID()); err != nil {
			return nil, err
		}
	}
	return &r.Negotiation, s.save(r, nil)
}

// save stores a negotiation with the offers that are new to it.
func (s *Service) save(r *record, added []*agreement.NegotiationOffer) error {
	var b store.Batch
	for _, o := range added {
		offers.Put(&b, offerKey(r.ID, r.Count), o)
		r.Count++
		r.Bytes += len(o.Offer)
	}
	bare := *r
	bare.Offers = nil
	negotiations.Put(&b, r.ID, &bare)
	return s.config.Store.Submit(&b)()
}

// load returns one of the client's negotiations, with its offers.
func (s *Service) load(client negotiation.Client, id string) (*record, error) {
	r, err := negotiations.Get(s.config.Store, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && r.Owner != client.Name {
		return nil, agreement.NotFound.Fault("there is no negotiation %.60q", id)
	}
	if err != nil {
		return nil, err
	}
	if err := client.Charge(r.Bytes / negotiation.BytesPerTask); err != nil {
		return nil, err
	}
	r.Open = r.Open && s.config.Now().Before(r.Expires)
	return r, offers.Each(s.config.Store, store.Range{Prefix: id + "."}, func(_ string, o *agreement.NegotiationOffer) error {
		r.Offers = append(r.Offers, o)
		return nil
	})
}

// Get returns one of the client's negotiations, with all its offers.
func (s *Service) Get(client negotiation.Client, id string) (*agreement.Negotiation, error) {
	r, err := s.load(client, id)
	if err != nil {
		return nil, err
	}
	return &r.Negotiation, nil
}

// inTurn calls act with a negotiation that nobody else is changing.
func (s *Service) inTurn(ctx context.Context, client negotiation.Client, id string, act func(*record) error) error {
	// A call that waited for its meter under the lock would hold up the very call that it waits for.
	if r, err := negotiations.Get(s.config.Store, id); err == nil && r.Owner == client.Name {
		if err := client.Charge(r.Bytes / negotiation.BytesPerTask); err != nil {
			return err
		}
	}
	unlock, err := s.turns.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	r, err := s.load(client, id)
	if err != nil {
		return err
	}
	return act(r)
}

// full reports whether the offers, with those that are not stored yet, have reached maxBytes.
func (r *record) full() bool {
	length := 0
	for _, o := range r.Offers {
		length += len(o.Offer)
	}
	return length >= maxBytes
}

func (r *record) requireOpen() error {
	if !r.Open {
		return agreement.Expired.In("negotiation "+r.ID, "it has ended or expired: open another")
	}
	return nil
}

// Terminate ends a negotiation and releases its holds. It stays readable.
func (s *Service) Terminate(ctx context.Context, client negotiation.Client, id string) error {
	return s.inTurn(ctx, client, id, func(r *record) error { return s.close(ctx, r) })
}

func (s *Service) close(ctx context.Context, r *record) error {
	r.Open = false
	return errors.Join(s.save(r, nil), s.config.Agreements.Holds().ReleaseGroup(ctx, r.Owner, r.ID))
}

func (r *record) offer(id string) *agreement.NegotiationOffer {
	for _, o := range r.Offers {
		if o.ID == id {
			return o
		}
	}
	return nil
}

// answers returns our counter-offers to an offer.
func (r *record) answers(id string) []*agreement.NegotiationOffer {
	var children []*agreement.NegotiationOffer
	for _, o := range r.Offers {
		if o.CounterOfferTo == id && o.Creator == agreement.Responder {
			children = append(children, o)
		}
	}
	return children
}

// closed reports whether an offer is rejected, in itself or by the client's answer to it.
func (r *record) closed(o *agreement.NegotiationOffer) bool {
	for _, other := range r.Offers {
		if other.State == agreement.Declined && other.Creator == agreement.Initiator && other.CounterOfferTo == o.ID {
			return true
		}
	}
	return o.State == agreement.Declined
}

func (s *Service) expired(o *agreement.NegotiationOffer) bool {
	return !o.Expires.IsZero() && !s.config.Now().Before(o.Expires)
}
