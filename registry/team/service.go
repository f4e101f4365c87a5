package team

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	charters store.Table[charter]    = "teams"         // by name
	members  store.Table[api.Member] = "team-members"  // by agreement
	rosters  store.Table[struct{}]   = "team-rosters"  // by agreement, while it is live
	bookings store.Table[booking]    = "team-bookings" // by key
	conducts store.Table[Conduct]    = "team-conduct"  // by client
)

// Config is what a Service is made of.
type Config struct {
	Store     store.Store
	Templates *templates.Catalog
	// Registered reports whether a client is a provider in the registry.
	Registered func(client string) bool
	// Founded is told of each team's site, and Changed whenever its workers change.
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
	teams   map[string]*Site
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
	all := store.Range{}
	return s, errors.Join(
		charters.Each(config.Store, all, func(_ string, c *charter) error {
			config.Founded(s.newSite(*c))
			return nil
		}),
		bookings.Each(config.Store, all, func(key string, b *booking) error {
			s.teams[b.Team].book[key] = b
			return nil
		}),
		conducts.Each(config.Store, all, func(client string, c *Conduct) error {
			s.conduct[client] = *c
			return nil
		}),
		rosters.Each(config.Store, all, func(id string, _ *struct{}) error {
			m, err := members.Get(config.Store, id)
			if err == nil {
				s.members[id] = &member{Member: *m, link: agent.NewLink(), active: true}
			}
			return err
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
	} else if !client.Admin && !s.config.Registered(client.Name) {
		return Status{}, errUnregistered(client.Name)
	}
	s.founding.Lock()
	defer s.founding.Unlock()
	var founded *Site
	err := s.change(func(b *store.Batch) error {
		t := s.teams[d.Name]
		if t == nil {
			t = s.newSite(charter{Description: d, Founder: client.Name})
			founded = t
		} else if t.Founder != client.Name && !client.Admin {
			return agreement.Forbidden.Fault("another client has founded a team called %s", d.Name)
		}
		t.Description, t.Disbanded = d, false
		charters.Put(b, d.Name, &t.charter)
		return nil
	})
	if founded != nil {
		s.config.Founded(founded)
	}
	if err == nil {
		_, _, err = s.config.Templates.Put(agreement.TeamFamily+"/"+d.Name, template(d.Name))
	}
	if err != nil {
		return Status{}, err
	}
	return s.Team(client, d.Name)
}

func errUnregistered(client string) error {
	return agreement.Forbidden.Fault("%s is not in the registry: run \"parley registry register provider\"", client)
}

// Disband ends one of the client's teams, and its memberships. Its name stays its founder's, with its reputation.
func (s *Service) Disband(ctx context.Context, client negotiation.Client, name string) (Status, error) {
	s.founding.Lock()
	defer s.founding.Unlock()
	var status Status
	err := s.change(func(b *store.Batch) error {
		t, err := s.team(name)
		if err != nil {
			return err
		} else if t.Founder != client.Name && !client.Admin {
			return agreement.Forbidden.Fault("only its founder may disband %s", name)
		}
		status = t.status(client)
		t.Disbanded, t.Broken = true, t.Broken+len(status.Members)
		charters.Put(b, name, &t.charter)
		return nil
	})
	for _, m := range status.Members {
		err = errors.Join(err, s.dismissDisbanded(ctx, m.ID))
	}
	if err == nil {
		err = s.config.Templates.Delete(agreement.TeamFamily + "/" + name)
	}
	return status, err
}

func (s *Service) dismissDisbanded(ctx context.Context, id string) error {
	return s.dismiss(ctx, id, "its team was disbanded", negotiation.ProviderParty)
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
			shown.ID, shown.Allow, shown.Wage = "", nil, nil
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
	shown.Role, shown.Reputation = api.Worker, t.service.conduct[m.Owner].Reputation()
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

var errDisbanded = fmt.Errorf("its team was disbanded: %w", adapters.ErrGone)
