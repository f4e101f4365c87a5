package team

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/templates"
)

// The package's tables.
const (
	charters   store.Table[charter]    = "teams"           // by name
	members    store.Table[api.Member] = "team-members"    // by agreement
	rosters    store.Table[struct{}]   = "team-rosters"    // by agreement, while it is live
	bookings   store.Table[booking]    = "team-bookings"   // by key
	conducts   store.Table[Conduct]    = "team-conduct"    // by client
	departures store.Table[departure]  = "team-departures" // by agreement, until it is counted
)

// Config is what a Service is made of.
type Config struct {
	Store     store.Store
	Templates *templates.Catalog
	// Registered reports whether a client is a provider in the registry.
	Registered func(client string) bool
	// MaxTeams bounds the teams of each founder but an admin, unless it is zero.
	MaxTeams int
	// Founded is told of each team's site, and again if the team is founded anew. Changed is
	// told whenever its workers change, and when it is disbanded.
	Founded func(*Site)
	Changed func(site string)
	Now     func() time.Time
	Log     *slog.Logger
}

// Service keeps the teams, and is the negotiation.Provider of their memberships.
type Service struct {
	config    Config
	lifecycle negotiation.Lifecycle
	// running ends with Run, and takes the pings with it.
	running  context.Context
	stop     context.CancelFunc
	watchers sync.WaitGroup

	founding sync.Mutex
	// mu guards all teams. Their own batches are queued under it, so those land in order.
	mu      sync.Mutex
	teams   map[string]*Site   // one that is disbanded stays until its last member has left
	members map[string]*member // by agreement; also those that are being admitted
	conduct map[string]Conduct // by client
}

// charter is a team's own record.
type charter struct {
	Description
	Founder   string `json:"founder"`
	Disbanded bool   `json:"disbanded,omitzero"`
	// Leader and Mirror are memberships, and Term counts the leaders that it has had.
	Leader string `json:"leader,omitempty"`
	Mirror string `json:"mirror,omitempty"`
	Term   int    `json:"term"`
	Conduct
}

// member is a live membership.
type member struct {
	api.Member
	link *agent.Link
	// active is unset while it is being admitted, or is only held.
	active bool
	vigil
}

// Open reads the teams, and tells Founded of each.
func Open(config Config) (*Service, error) {
	s := &Service{config: config, teams: map[string]*Site{}, members: map[string]*member{}, conduct: map[string]Conduct{}}
	s.running, s.stop = context.WithCancel(context.Background())
	if err := s.load(); err != nil {
		return nil, err
	}
	err := s.change(func(b *store.Batch) error {
		// The service stopped before it had counted these.
		err := departures.Each(config.Store, store.Range{}, func(_ string, d *departure) error {
			s.depart(b, d)
			return nil
		})
		for _, t := range s.teams {
			t.retire(b)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(s.teams)) {
		config.Founded(s.teams[name])
	}
	return s, nil
}

func (s *Service) load() error {
	all := store.Range{}
	return errors.Join(
		charters.Each(s.config.Store, all, func(_ string, c *charter) error {
			s.newSite(*c)
			return nil
		}),
		bookings.Each(s.config.Store, all, func(key string, b *booking) error {
			s.teams[b.Team].book[key] = b
			return nil
		}),
		conducts.Each(s.config.Store, all, func(client string, c *Conduct) error {
			s.conduct[client] = *c
			return nil
		}),
		rosters.Each(s.config.Store, all, func(id string, _ *struct{}) error {
			m, err := members.Get(s.config.Store, id)
			if err != nil {
				return err
			}
			s.members[id] = &member{Member: *m, link: agent.NewLink(), active: true}
			return nil
		}))
}

func (s *Service) now() int64 { return s.config.Now().Unix() }

// change runs edit under the lock, and waits until what it has written is durable.
func (s *Service) change(edit func(*store.Batch) error) error {
	var b store.Batch
	s.mu.Lock()
	err := edit(&b)
	receipt := s.config.Store.Submit(&b)
	s.mu.Unlock()
	return cmp.Or(receipt(), err)
}

// team needs s.mu.
func (s *Service) team(name string) (*Site, error) {
	if t := s.teams[name]; t != nil && !t.Disbanded {
		return t, nil
	}
	return nil, agreement.NotFound.Fault("there is no team %.64q", name)
}

// template needs no escaping, since a team's name is a plain word.
func template(name string) []byte {
	return templates.Simple(agreement.TeamFamily+"/"+name, "membership",
		`<p:Membership>{"name": "machine", "machine": {"cpus": 1}, "until": "2031-03-10T00:00:00Z", "allow": ["*"]}</p:Membership>`, "")
}

// Found makes a team, or gives one of the client's a new description. Its members keep their terms.
func (s *Service) Found(client negotiation.Client, d Description) (Status, error) {
	if err := d.check(); err != nil {
		return Status{}, err
	}
	if !client.Admin && !s.config.Registered(client.Name) {
		return Status{}, errUnregistered(client.Name)
	}
	s.founding.Lock()
	defer s.founding.Unlock()
	// A disbanded team's charter is read from the store, which must have its last change.
	if err := s.config.Store.Submit(&store.Batch{})(); err != nil {
		return Status{}, err
	}
	var founded *Site
	err := s.change(func(b *store.Batch) error {
		c, err := s.charterFor(client, d.Name)
		if err != nil {
			return err
		}
		t := s.teams[d.Name]
		if t == nil {
			t = s.newSite(c)
		}
		if t.Disbanded {
			founded = t
		}
		t.Description = d
		t.Disbanded = false
		charters.Put(b, d.Name, &t.charter)
		return nil
	})
	if founded != nil {
		s.config.Founded(founded)
	}
	if err != nil {
		return Status{}, err
	}
	_, _, err = s.config.Templates.Put(agreement.TeamFamily+"/"+d.Name, template(d.Name))
	if err != nil {
		return Status{}, err
	}
	return s.Team(client, d.Name)
}

// charterFor returns the charter of a team that the client may found or describe. That of
// a team which never was is marked as disbanded. It needs s.mu.
func (s *Service) charterFor(client negotiation.Client, name string) (charter, error) {
	c := charter{Description: Description{Name: name}, Founder: client.Name, Disbanded: true}
	if t := s.teams[name]; t != nil {
		c = t.charter
	} else if stored, err := charters.Get(s.config.Store, name); err == nil {
		c = *stored
	} else if !errors.Is(err, store.ErrNotFound) {
		return c, err
	}
	switch {
	case client.Admin:
	case c.Founder != client.Name:
		return c, agreement.Forbidden.Fault("another client has founded a team called %s", name)
	case c.Disbanded && s.config.MaxTeams > 0 && s.foundedBy(client.Name) >= s.config.MaxTeams:
		return c, agreement.TooMany.Fault("you have %d teams, which is the limit: disband one", s.config.MaxTeams)
	}
	return c, nil
}

// foundedBy counts a client's teams. It needs s.mu.
func (s *Service) foundedBy(client string) (teams int) {
	for _, t := range s.teams {
		if t.Founder == client && !t.Disbanded {
			teams++
		}
	}
	return teams
}

func errUnregistered(client string) error {
	return agreement.Forbidden.Fault("%s is not in the registry: run \"parley registry register provider\"", client)
}

// Disband ends one of the client's teams, with its memberships and bookings, which count as
// broken by the team. Its site then reports adapters.ErrGone. Its name stays its founder's, with its reputation.
func (s *Service) Disband(ctx context.Context, client negotiation.Client, name string) (Status, error) {
	s.founding.Lock()
	defer s.founding.Unlock()
	var status Status
	err := s.change(func(b *store.Batch) error {
		t, err := s.team(name)
		if err != nil {
			return err
		}
		if t.Founder != client.Name && !client.Admin {
			return agreement.Forbidden.Fault("only its founder may disband %s", name)
		}
		status = t.status(client)
		t.Disbanded = true
		t.Broken += len(status.Members)
		charters.Put(b, name, &t.charter)
		t.retire(b)
		return nil
	})
	if err != nil {
		return Status{}, err
	}
	s.config.Changed(status.Site)
	ctx = context.WithoutCancel(ctx)
	for _, m := range status.Members {
		err = errors.Join(err, s.dismissDisbanded(ctx, m.ID))
	}
	if err != nil {
		return status, err
	}
	err = s.config.Templates.Delete(agreement.TeamFamily + "/" + name)
	return status, err
}

// retire breaks off the bookings of a team that is disbanded. Once it has no member
// either, only the store remembers it. It needs the lock.
func (t *Site) retire(batch *store.Batch) {
	if !t.Disbanded {
		return
	}
	for _, b := range t.book {
		b.Failed = b.Failed || b.End > t.service.now()
		t.close(batch, b)
	}
	for _, m := range t.service.members {
		if m.Team == t.Name {
			return
		}
	}
	if t.service.teams[t.Name] == t {
		delete(t.service.teams, t.Name)
	}
}

func (s *Service) dismissDisbanded(ctx context.Context, id string) error {
	return s.dismiss(ctx, id, disbandedError{}.Error(), api.ProviderParty)
}

// Status is a team as others see it.
type Status struct {
	Description
	Site    string `json:"site"`
	Founder string `json:"founder"`
	Term    int    `json:"term"`
	Conduct
	Reputation float64      `json:"reputation"`
	Members    []api.Member `json:"members"`
}

// Leader returns the member that leads, or nil.
func (s Status) Leader() *api.Member {
	if i := slices.IndexFunc(s.Members, func(m api.Member) bool { return m.Role == api.Leader }); i >= 0 {
		return &s.Members[i]
	}
	return nil
}

// status needs the lock. Whom a machine works for, and for how much, is for its owner and the founder.
func (t *Site) status(client negotiation.Client) Status {
	s := Status{Description: t.Description, Site: t.SiteName(), Founder: t.Founder, Term: t.Term, Conduct: t.Conduct, Reputation: t.Reputation()}
	for _, m := range t.crew() {
		shown := t.describe(m)
		if !client.Admin && client.Name != m.Owner && client.Name != t.Founder {
			shown.ID = ""
			shown.Allow = nil
			shown.Wage = nil
		}
		s.Members = append(s.Members, shown)
	}
	return s
}

// crew returns the members, oldest first. It needs the lock.
func (t *Site) crew() []*member {
	all := slices.DeleteFunc(slices.Collect(maps.Values(t.service.members)), func(m *member) bool { return m.Team != t.Name || !m.active })
	slices.SortFunc(all, func(a, b *member) int { return strings.Compare(a.ID, b.ID) })
	return all
}

func (t *Site) describe(m *member) api.Member {
	shown := m.Member
	shown.Role = api.Worker
	shown.Reputation = t.service.conduct[m.Owner].Reputation()
	switch m.ID {
	case t.Leader:
		shown.Role = api.Leader
	case t.Mirror:
		shown.Role = api.Mirror
	}
	return shown
}

// Team returns one team.
func (s *Service) Team(client negotiation.Client, name string) (Status, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.team(name)
	if err != nil {
		return Status{}, err
	}
	return t.status(client), nil
}

// Teams returns all, by name.
func (s *Service) Teams(client negotiation.Client) (all []Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.teams)) {
		if t := s.teams[name]; !t.Disbanded {
			all = append(all, t.status(client))
		}
	}
	return all
}

// Link returns the channel to the worker of one of the client's memberships.
func (s *Service) Link(client negotiation.Client, id string) (*agent.Link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.members[id]; m != nil && m.Owner == client.Name {
		return m.link, nil
	}
	return nil, agreement.NotFound.Fault("%s has no live membership %.60q", client.Name, id)
}

// disbandedError is an adapters.ErrGone whose words are only the reason.
type disbandedError struct{}

func (disbandedError) Error() string { return "its team was disbanded" }
func (disbandedError) Unwrap() error { return adapters.ErrGone }
