package registry

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/negotiation"
	"parley.example/parley/registry/ontology"
	"parley.example/parley/registry/service"
)

// Limits on an answer.
const (
	defaultLimit = 10
	MaxLimit     = 1000
)

// Target is what a query looks for.
type Target string

// The targets. Providers and Consumers give each agent once, with its best advertisement.
const (
	Markets      Target = "markets"
	Providers    Target = "providers"
	Consumers    Target = "consumers"
	Services     Target = "services"
	Applications Target = "applications"
	Teams        Target = "teams"
)

// Query is a typed question. What it leaves out is not constrained.
type Query struct {
	Find Target `json:"find"`
	// At most one of Request, Offer and Like is set. It describes the resources that the asker
	// wants or has. Like is the id of an advertised offer or request.
	Request *Order `json:"request,omitzero"`
	Offer   *Order `json:"offer,omitzero"`
	Like    string `json:"like,omitempty"`

	Market    *Market          `json:"market,omitzero"`
	Initiator string           `json:"initiator,omitempty"` // of a market: provider, consumer or third-party
	Name      string           `json:"name,omitempty"`
	Family    string           `json:"family,omitempty"` // of the service's own advertisements, such as site or market
	Inputs    []ontology.Class `json:"inputs,omitempty"`
	Outputs   []ontology.Class `json:"outputs,omitempty"`

	Limit int  `json:"limit,omitzero"`
	Peers bool `json:"peers,omitzero"` // ask other Parleys too
}

// Match is an advertisement that answers a query.
type Match struct {
	Score     float64 `json:"score"`
	Degree    string  `json:"degree,omitempty"` // of a service: exact or subsumes
	Operation string  `json:"operation,omitempty"`
	Origin    string  `json:"origin,omitempty"` // the other Parley that holds it
	Advertisement
}

// Answer is the matches of a query, best first.
type Answer struct {
	Items []Match `json:"items"`
	// Unanswered says which peers gave no answer, and why.
	Unanswered []string `json:"unanswered,omitempty"`
}

var initiators = map[string]Kind{string(Provider): Offer, string(Consumer): Request, "third-party": ThirdParty}

// kinds returns the kinds of advertisement that can answer the query.
func (q *Query) kinds() []Kind {
	all := map[Target][]Kind{
		Markets: {Offer, Request, ThirdParty}, Providers: {Offer}, Consumers: {Request}, Services: {Service, Application}, Applications: {Application}, Teams: {Team},
	}[q.Find]
	return slices.DeleteFunc(all, func(k Kind) bool {
		return k == Offer && q.Offer != nil || k == Request && q.Request != nil || q.Initiator != "" && k != initiators[q.Initiator]
	})
}

func (r *Registry) completeQuery(q *Query) (err error) {
	if q.Request != nil && q.Offer != nil || q.Like != "" && cmp.Or(q.Request, q.Offer) != nil {
		return agreement.Invalid.Fault("give only one of request, offer and like")
	}
	if q.Like != "" {
		a, err := r.current(q.Like)
		if err != nil {
			return err
		}
		q.Like = ""
		if a.Kind == Request {
			q.Request = &a.Order
		} else {
			q.Offer = &a.Order
		}
	}
	h := r.classes.Load()
	q.Limit = cmp.Or(q.Limit, defaultLimit)
	switch {
	case (&Query{Find: q.Find}).kinds() == nil:
		return agreement.Invalid.In("find", "it must be markets, providers, consumers, services, applications or teams")
	case q.Initiator != "" && initiators[q.Initiator] == "":
		return agreement.Invalid.In("initiator", "it must be provider, consumer or third-party")
	case len(q.kinds()) == 0:
		return agreement.Invalid.Fault("nothing could match: a request finds providers and their markets, and an offer finds consumers and theirs")
	case q.Limit < 0 || q.Limit > MaxLimit:
		return agreement.Invalid.In("limit", "it must be from 1 to %d", MaxLimit)
	case q.Offer != nil:
		q.Offer = new(*q.Offer)
		err = q.Offer.complete(h, true)
	case q.Request != nil:
		q.Request = new(*q.Request)
		err = q.Request.complete(h, false)
	}
	if err != nil {
		return err
	}
	q.Inputs, q.Outputs, err = resolveSignature(h, q.Inputs, q.Outputs)
	return cmp.Or(err, q.Market.check())
}

// Find answers a query, ranked for the client, who need not be registered.
func (r *Registry) Find(ctx context.Context, client negotiation.Client, q Query) (Answer, error) {
	r.refresh()
	var answer Answer
	if err := r.completeQuery(&q); err != nil {
		return answer, err
	}
	for _, c := range r.search(client.Name, &q) {
		a, err := r.current(c.id)
		if agreement.CodeOf(err) == agreement.NotFound || err == nil && a.Revision != c.revision {
			continue // it has just changed
		}
		if err != nil {
			return answer, err
		}
		m := Match{Score: c.score, Operation: c.operation, Advertisement: *a}
		if c.degree != service.Fail {
			m.Degree = c.degree.String()
		}
		answer.Items = append(answer.Items, m)
	}
	if q.Peers {
		r.askPeers(ctx, q, &answer)
	}
	return answer, nil
}

// sieve is a query, ready for a scan.
type sieve struct {
	*probe
	name      word
	prefix    string // of ids
	market    *venue
	signature *service.Request
}

func (r *Registry) search(asker string, q *Query) []candidate {
	h := r.classes.Load()
	now := r.now()
	s := sieve{name: wordOf(q.Name)}
	if q.Family != "" {
		s.prefix = q.Family + "/"
	}
	if q.Market != nil || q.Find == Markets {
		s.market = new(venueOf(cmp.Or(q.Market, &Market{})))
	}
	if len(q.Inputs)+len(q.Outputs) > 0 {
		s.signature = service.NewRequest(h, q.Inputs, q.Outputs)
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	s.probe = r.index.probe(cmp.Or(q.Request, q.Offer, &Order{}), h, now)
	s.offering = q.Offer != nil
	best := podium{limit: q.Limit, oneEach: q.Find == Providers || q.Find == Consumers}
	for _, kind := range q.kinds() {
		ranking := r.newRanking(asker, kind)
		shelf := r.index.shelves[kind]
		stance := cmp.Or(map[Kind]stance{Request: demands, ThirdParty: trades}[kind], supplies)
		for i := range shelf {
			e := &shelf[i]
			if s.signature == nil && best.full() && ranking.score(e.owner) < best.last().score {
				continue // it could not place, even if it matched
			}
			var c candidate
			if s.passes(e, stance, &c) {
				c.score = ranking.score(e.owner)
				c.owner = e.owner
				c.revision = e.revision
				c.id = e.id
				best.offer(&c)
			}
		}
	}
	return best.ranked
}

// passes reports whether an entry matches, and notes how well.
func (s *sieve) passes(e *entry, as stance, c *candidate) (ok bool) {
	if e.expires <= s.now || e.market.closes <= s.now || s.market != nil && !s.market.admits(&e.market) {
		return false
	}
	if s.name != (word{}) && s.name != e.name || !strings.HasPrefix(e.id, s.prefix) {
		return false
	}
	if s.signature != nil {
		if e.extra == nil {
			return false
		}
		c.degree, c.operation = s.signature.Match(e.extra.operations)
		if c.degree == service.Fail {
			return false
		}
	}
	order := &e.bundle
	if s.offering && as == supplies { // only a team has a use for what is offered
		if e.extra == nil || e.extra.needs == nil {
			return false
		}
		order = e.extra.needs
		as = demands
	}
	if e.market.exists && e.count == 1 && e.first[0].class == 0 && math.IsNaN(e.first[0].rate) {
		as = trades // a market that names no resource and no price takes any
	}
	c.cost, ok = s.meets(order, as)
	if as == demands {
		c.cost = -c.cost
	}
	return ok
}
