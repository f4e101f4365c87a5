package registry

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/registry/ontology"
	"parley.example/parley/registry/service"
)

const advertisements store.Table[Advertisement] = "registry-advertisements" // by id

// Limits on advertisements.
const (
	maxName, maxText = 200, 4000 // bytes
	maxOwned         = 10_000    // by a client that is not an admin
	defaultLife      = 24 * time.Hour
	maxLife          = 366 * 24 * time.Hour
)

func tooLong(name string) bool { return len(name) > maxName }

// Kind says what is advertised.
type Kind string

// The kinds.
const (
	Offer       Kind = "offer"
	Request     Kind = "request"
	ThirdParty  Kind = "market" // one where others both offer and request
	Service     Kind = "service"
	Application Kind = "application"
	Team        Kind = "team"
)

// kinds gives, for each kind, its class in the ontology and the role that an agent needs to
// advertise it, if any.
var kinds = map[Kind]struct {
	role               Role
	class, marketClass string
}{
	Offer:       {Provider, "Offer", "ProviderInitiatedMarket"},
	Request:     {Consumer, "Request", "ConsumerInitiatedMarket"},
	ThirdParty:  {"", "Order", "ThirdPartyMarket"},
	Service:     {Provider, "Service", ""},
	Application: {Provider, "Application", ""},
	Team:        {Provider, "Team", ""},
}

// Advertisement is an entry of the registry. docs/registry.md explains it.
type Advertisement struct {
	ID          string    `json:"id,omitempty"`
	Kind        Kind      `json:"kind"`
	Owner       string    `json:"owner,omitempty"` // of a team, its leader
	Revision    int64     `json:"revision,omitzero"`
	Name        string    `json:"name,omitempty"`
	Description string    `json:"description,omitempty"`
	URL         string    `json:"url,omitempty"` // where to deal; a path is one on this service
	Expires     time.Time `json:"expires,omitzero"`

	// Order is the resources that are offered, requested or traded. For a team, it is the team's resources.
	Order
	Market *Market `json:"market,omitzero"`
	// Needs is the smallest machine that a team takes. It is nil if the team is not recruiting.
	Needs *Resource `json:"needs,omitzero"`

	Operations []service.Operation `json:"operations,omitempty"`
	// A service may give these in place of its operations. They are not kept.
	WSDL        string              `json:"wsdl,omitempty"`
	Annotations service.Annotations `json:"annotations,omitzero"`
}

// Market is the properties of the auction in which an order is traded.
type Market struct {
	Location   string    `json:"location,omitempty"`
	Mechanism  string    `json:"mechanism,omitempty"`
	Pricing    string    `json:"pricing,omitempty"`
	Withdrawal *bool     `json:"withdrawal,omitzero"` // whether orders may be withdrawn
	Opens      time.Time `json:"opens,omitzero"`
	Closes     time.Time `json:"closes,omitzero"`
}

func (a *Advertisement) complete(h *ontology.Hierarchy) error {
	kind, known := kinds[a.Kind]
	if !known {
		return agreement.Invalid.In("kind", "it must be offer, request, market, service, application or team")
	}
	if err := a.completeProfile(h); err != nil {
		return err
	}
	if a.Kind == ThirdParty {
		a.Market = cmp.Or(a.Market, &Market{})
	}
	switch lots, _ := a.Lots(); {
	case tooLong(a.Name) || len(a.Description) > maxText || len(a.URL) > maxText:
		return agreement.TooLarge.Fault("a name may have %d bytes, and a description or a url %d", maxName, maxText)
	case lots == nil && (a.Kind == Offer || a.Kind == Request):
		return agreement.Invalid.In("resource", "say what is offered or requested, such as {\"cpus\": 8}")
	case a.Kind == ThirdParty && slices.ContainsFunc(lots, func(l Lot) bool { return l.Price != nil }):
		return agreement.Invalid.In("price", "a third party's market has none: its traders set theirs")
	case a.Market != nil && kind.marketClass == "":
		return agreement.Invalid.In("market", "only an offer, a request or a market has one")
	case a.Needs != nil && a.Kind != Team:
		return agreement.Invalid.In("needs", "only a team has them")
	case a.URL == "" && (a.Market != nil || a.Kind == Service):
		return agreement.Invalid.In("url", "a market or a service needs its address")
	}
	return cmp.Or(a.Market.check(), a.completeNeeds(h), a.Order.complete(h, a.Kind != Request && a.Kind != ThirdParty))
}

func (m *Market) check() error {
	switch {
	case m == nil:
	case slices.ContainsFunc([]string{m.Location, m.Mechanism, m.Pricing}, tooLong):
		return agreement.TooLarge.In("market", "a property may have %d bytes", maxName)
	case !m.Closes.IsZero() && !m.Closes.After(m.Opens):
		return agreement.BadWindow.In("market.closes", "it must be after opens")
	}
	return nil
}

func (a *Advertisement) completeNeeds(h *ontology.Hierarchy) error {
	if a.Needs == nil {
		return nil
	}
	needs := Lot{Resource: *a.Needs}
	a.Needs = &needs.Resource
	return needs.complete(h, false, "needs.")
}

// Advertise adds an advertisement. A request that is repeated with the same key
// returns the first one's advertisement, for as long as that is listed.
func (r *Registry) Advertise(ctx context.Context, client negotiation.Client, a Advertisement, key string) (*Advertisement, error) {
	if key == "" {
		a.ID = r.config.NewID()
		return r.put(ctx, client, a, false, &store.Batch{})
	}
	// An expired advertisement must give up its key first.
	if err := r.sweep(); err != nil {
		return nil, err
	}
	request, err := json.Marshal(a, json.Deterministic(true))
	if err != nil {
		return nil, agreement.Invalid.Fault("%v", err)
	}
	// The id follows from the key and stands in for it, so the key can be dropped with the advertisement.
	a.ID = uuid.NewSHA1(uuid.Nil, []byte(client.Name+"/"+key)).String()
	attempt, err := r.keys.Begin(ctx, keyScope, a.ID, request)
	if err != nil {
		return nil, err
	}
	defer attempt.End()
	if attempt.Earlier != nil {
		return r.current(a.ID)
	}
	var b store.Batch
	attempt.Record(&b, keyResult{a.ID})
	return r.put(ctx, client, a, false, &b)
}

const (
	keysTable = "advertisement-keys"
	keyScope  = "advertisement"
)

// keyResult is the advertisement that a request with an idempotency key made.
type keyResult struct {
	Advertisement string `json:"advertisement"`
}

func (k keyResult) String() string { return "the advertisement " + k.Advertisement }

// Replace changes or renews one of the client's advertisements.
func (r *Registry) Replace(ctx context.Context, client negotiation.Client, id string, a Advertisement) (*Advertisement, error) {
	a.ID = id
	return r.put(ctx, client, a, true, &store.Batch{})
}

// put stores an advertisement, together with the writes in b. If replace is set, it must exist already.
func (r *Registry) put(ctx context.Context, client negotiation.Client, a Advertisement, replace bool, b *store.Batch) (*Advertisement, error) {
	if err := r.sweep(); err != nil {
		return nil, err
	}
	unlock, err := r.lock(ctx, a.ID)
	if err != nil {
		return nil, err
	}
	defer unlock()
	switch old, err := r.owned(client, a.ID); {
	case err == nil:
		a.Revision = old.Revision + 1
	case !replace && agreement.CodeOf(err) == agreement.NotFound:
		a.Revision = 1
	default:
		return nil, err
	}
	a.Owner = client.Name
	if err := cmp.Or(a.complete(r.classes.Load()), a.checkListing(r.config.Now())); err != nil {
		return nil, err
	}
	if err := r.authorize(client, &a); err != nil {
		return nil, err
	}
	advertisements.Put(b, a.ID, &a)
	if err := r.config.Store.Submit(b)(); err != nil {
		return nil, err
	}
	r.enter(&a, false)
	return &a, nil
}

// checkListing makes the checks that apply only to clients' advertisements, and sets the expiry.
func (a *Advertisement) checkListing(now time.Time) error {
	a.Expires = cmp.Or(a.Expires, now.Add(defaultLife)).UTC().Truncate(time.Second)
	if !a.Expires.After(now) || a.Expires.After(now.Add(maxLife)) {
		return agreement.BadWindow.In("expires", "it must be in the next 366 days (the service's time is %s)", now.UTC().Format(time.RFC3339))
	}
	if u, err := url.Parse(a.URL); a.URL != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "") {
		return agreement.Invalid.In("url", "it must be an address that starts with http:// or https://")
	}
	return nil
}

func (r *Registry) authorize(client negotiation.Client, a *Advertisement) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	p := r.parties[client.Name]
	role := kinds[a.Kind].role
	switch {
	case p == nil || p.Roles == nil || role != "" && !slices.Contains(p.Roles, role):
		return agreement.Forbidden.Fault("register as a %[1]s first: parley registry register %[1]s", cmp.Or(role, Provider))
	case p.owned >= maxOwned && a.Revision == 1 && !client.Admin:
		return agreement.TooMany.Fault("you have %d advertisements, which is the limit: withdraw some", maxOwned)
	}
	return nil
}

// owned returns an advertisement that the client may change.
func (r *Registry) owned(client negotiation.Client, id string) (*Advertisement, error) {
	a, err := r.current(id)
	if err == nil && (a.Owner != client.Name || a.Revision == 0) {
		return nil, agreement.Forbidden.Fault("only its owner changes the advertisement %s", id)
	}
	return a, err
}

// Withdraw removes one of the client's advertisements, and returns it.
func (r *Registry) Withdraw(ctx context.Context, client negotiation.Client, id string) (*Advertisement, error) {
	unlock, err := r.lock(ctx, id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	a, err := r.owned(client, id)
	if err != nil {
		return nil, err
	}
	return a, r.drop(&store.Batch{}, id)
}

// drop writes a batch that also deletes advertisements.
func (r *Registry) drop(b *store.Batch, ids ...string) error {
	for _, id := range ids {
		advertisements.Delete(b, id)
		r.keys.Forget(b, keyScope, id)
	}
	if err := r.config.Store.Submit(b)(); err != nil {
		return err
	}
	for _, id := range ids {
		r.leave(id)
	}
	return nil
}

// Advertisement returns the advertisement with an id, unless it has expired.
func (r *Registry) Advertisement(id string) (*Advertisement, error) {
	r.refresh()
	return r.current(id)
}

// current returns an advertisement that has not expired. The service's own advertisements are
// in memory, and any other is read from the store.
func (r *Registry) current(id string) (*Advertisement, error) {
	r.mu.RLock()
	e := r.index.get(id)
	live := e != nil && e.expires > r.now()
	a := r.own[id]
	r.mu.RUnlock()
	if a != nil && live {
		return new(*a), nil
	}
	if live {
		if a, err := advertisements.Get(r.config.Store, id); !errors.Is(err, store.ErrNotFound) {
			return a, err
		}
	}
	return nil, agreement.NotFound.Fault("there is no advertisement %.100q; it may have expired", id)
}

// Advertisements returns up to limit of the client's advertisements, in order of id, from
// after a given id.
func (r *Registry) Advertisements(client negotiation.Client, after string, limit int) (page []*Advertisement, err error) {
	ids := r.idsWhere(func(e *entry) bool { return e.owner.Name == client.Name && e.id > after })
	slices.Sort(ids)
	for _, id := range ids {
		if len(page) == limit {
			break
		}
		a, err := r.current(id)
		if agreement.CodeOf(err) == agreement.NotFound { // it has expired
			continue
		}
		if err != nil {
			return nil, err
		}
		page = append(page, a)
	}
	return page, nil
}
