// Package standby provides for applications that run on demand: any time in a
// window, a run ends within a bound of its trigger, at some quality or better.
//
// All deciding is done when the agreement is made. A trigger only stores a run
// and orders it, in capacity that is held throughout and lent out in between.
package standby

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/idempotency"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
	"parley.example/parley/templates"
)

// Family is the name of the provider, and the start of its templates' ids.
const Family = "application"

const standbys store.Table[standby] = "standbys" // by agreement

// Config is what a Provider is made of.
type Config struct {
	Store     store.Reader
	Templates *templates.Catalog
	Now       func() time.Time
}

// Provider implements negotiation.Provider for standbys, as a tenant of the workflows' provider.
type Provider struct {
	config    Config
	host      *metasched.Provider
	lifecycle negotiation.Lifecycle
	keys      *idempotency.Keys[keyResult]

	publishing sync.Mutex
	mu         sync.Mutex
	published  map[string]*Application // by name; an entry is replaced, never changed
	learned    map[string]experience   // by experienceKey; likewise
}

var _ negotiation.Provider = (*Provider)(nil)

// New returns a provider that books through host.
func New(host *metasched.Provider, config Config) *Provider {
	p := &Provider{config: config, host: host, published: map[string]*Application{}, learned: map[string]experience{}}
	p.keys = idempotency.New[keyResult](config.Store, keysTable)
	host.Host(Family, p)
	return p
}

// Recover implements negotiation.Provider.
func (p *Provider) Recover(ctx context.Context, lifecycle negotiation.Lifecycle) error {
	p.lifecycle = lifecycle
	return errors.Join(
		p.migrateKeys(ctx),
		applications.Each(p.config.Store, store.Range{}, func(name string, a *Application) error {
			p.published[name] = a
			return nil
		}),
		experiences.Each(p.config.Store, store.Range{}, func(key string, e *experience) error {
			p.learned[key] = *e
			return nil
		}))
}

// Run implements negotiation.Provider. There is no work outside the steps.
func (*Provider) Run(context.Context) {}

// Advance implements negotiation.Provider.
func (p *Provider) Advance(ctx context.Context, r *negotiation.Record) (*negotiation.Change, error) {
	return p.host.Advance(ctx, r)
}

// End implements negotiation.Provider.
func (p *Provider) End(r *negotiation.Record) (*negotiation.Change, error) { return p.host.End(r) }

// standby is an agreement, with the application as it was when that was made.
type standby struct {
	Terms       Terms       `json:"terms"`
	Application Application `json:"application"` // without its configurations
	Options     []option    `json:"options"`

	Runs   int `json:"runs"`
	Met    int `json:"met"`
	Missed int `json:"missed"`
	// Open lists the runs that are waiting or under way, oldest first.
	Open []int `json:"open,omitempty"`
}

func (s *standby) complete(blocks api.Status) api.Status {
	t := s.Terms
	blocks.Standby = &api.StandbyStatus{
		Application: s.Application.Name, From: utc(t.From), Until: utc(t.Until), Within: t.Within, Redundancy: t.Redundancy,
		Runs: s.Runs, Met: s.Met, Missed: s.Missed,
	}
	for _, o := range s.Options {
		blocks.Standby.Provisions = append(blocks.Standby.Provisions, o.Provision)
	}
	state := api.NotDetermined
	if s.Missed > 0 {
		state = api.Violated
	} else if s.Met > 0 {
		state = api.Fulfilled
	}
	blocks.Guarantees = []api.GuaranteeStatus{{Name: t.Guarantee, State: state}}
	return blocks
}

// user returns whom a run is made as. A scheduler lets only the client into the
// client's reservation. Elsewhere the client needs no account.
func (p *Provider) user(site string, a *Application, client string) (adapters.User, error) {
	if p.host.Sites().Find(site).Foreign() {
		return p.host.Sites().Find(site).RunsAs(client)
	}
	return p.host.Sites().Find(site).RunsAs(a.Owner)
}

func (p *Provider) read(r negotiation.Request) (*Application, Terms, error) {
	a := p.lookUp(strings.TrimPrefix(r.Record.Template, Family+"/"))
	if a == nil || !a.visibleTo(r.Record.Owner) {
		return nil, Terms{}, agreement.UnknownTemplate.In("Context/TemplateId", "there is no application for the template %q", r.Record.Template)
	}
	t, err := readTerms(r.Offer, p.config.Now().Unix())
	return a, t, err
}

// Check implements negotiation.Provider.
func (p *Provider) Check(r negotiation.Request) (err error) {
	if r.Prior != nil {
		_, _, err = p.extend(r)
	} else {
		_, _, err = p.read(r)
	}
	return err
}

func (p *Provider) newBroker(ctx context.Context, r negotiation.Request) (*broker, Terms, error) {
	a, t, err := p.read(r)
	if err != nil {
		return nil, t, err
	}
	return &broker{
		application: a, snapshots: p.host.Snapshots(ctx, r.Record), now: p.config.Now().Unix(),
		experience: func(c *Configuration) experience { return p.experienceOf(experienceKey(a.Name, c)) },
		barred: func(site string) error {
			_, err := p.user(site, a, r.Record.Owner)
			return err
		},
	}, t, nil
}

// propose returns the standby for some terms, and its blocks.
func (b *broker) propose(t Terms) (*standby, []timetable.Block, error) {
	options, err := b.pick(t)
	s := &standby{Terms: t, Application: *b.application, Options: options}
	s.Terms.From = max(t.From, b.now)
	s.Application.Configurations = nil
	var blocks []timetable.Block
	for _, o := range options {
		blocks = append(blocks, o.block)
	}
	return s, blocks, err
}

// arrange returns the standby that a request asks for, and its blocks.
func (p *Provider) arrange(ctx context.Context, r negotiation.Request) (*standby, []timetable.Block, error) {
	if r.Prior != nil {
		return p.extend(r)
	}
	b, t, err := p.newBroker(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	return b.propose(t)
}

func (p *Provider) quote(ctx context.Context, r negotiation.Request, s *standby, blocks []timetable.Block) (api.Status, error) {
	status, err := p.host.QuoteBlocks(ctx, r, blocks, s.Terms.Budget)
	return s.complete(status), err
}

// Quote implements negotiation.Provider.
func (p *Provider) Quote(ctx context.Context, r negotiation.Request) (status api.Status, err error) {
	s, blocks, err := p.arrange(ctx, r)
	if err != nil {
		return status, p.withAlternative(ctx, r, err)
	}
	status, err = p.quote(ctx, r, s, blocks)
	return status, p.withAlternative(ctx, r, err)
}

// Prepare implements negotiation.Provider.
func (p *Provider) Prepare(ctx context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
	s, blocks, err := p.arrange(ctx, r)
	if err != nil {
		return nil, api.Status{}, p.withAlternative(ctx, r, err)
	}
	change, status, err := p.host.PrepareBlocks(ctx, r, blocks, s.Terms.Budget)
	if err != nil {
		return nil, status, p.withAlternative(ctx, r, err)
	}
	standbys.Put(&change.Writes, r.Record.ID, s)
	return change, s.complete(status), nil
}

// withAlternative adds the nearest counter-offer to a refusal for lack of room or time.
func (p *Provider) withAlternative(ctx context.Context, r negotiation.Request, err error) error {
	if fault, ok := errors.AsType[*agreement.Fault](err); ok && fault.Code == agreement.DoesNotFit {
		if counters, _ := p.Counter(ctx, r); len(counters) > 0 {
			fault.Alternative = &counters[0].Agreement
		}
	}
	return err
}

// Counter implements negotiation.Provider.
func (p *Provider) Counter(ctx context.Context, r negotiation.Request) (all []negotiation.Counter, err error) {
	if r.Prior != nil { // each concession is a change that a live standby cannot make
		return nil, nil
	}
	b, t, err := p.newBroker(ctx, r)
	if err != nil {
		return nil, err
	}
	for _, near := range b.concessions(t) {
		c := negotiation.Counter{Concession: near.kind, Reason: near.reason, Distance: near.distance}
		c.Offer, err = near.amend(r.Offer)
		if err != nil {
			return nil, err
		}
		s, blocks, err := b.propose(near.Terms)
		if err != nil {
			continue
		}
		c.Status, err = p.quote(ctx, r, s, blocks)
		if err != nil {
			continue
		}
		all = append(all, c)
	}
	return all, nil
}

// Describe implements negotiation.Provider.
func (p *Provider) Describe(r *negotiation.Record) (api.Status, error) {
	status, err := p.host.Describe(r)
	s, problem := standbys.Get(p.config.Store, r.ID)
	err = cmp.Or(err, problem)
	if err != nil {
		return status, err
	}
	return s.complete(status), nil
}
