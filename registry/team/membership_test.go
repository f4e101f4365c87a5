package team

import (
	"context"
	"errors"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
	"parley.example/parley/templates"
)

// crewOfOne returns a team in memory, and its member.
func crewOfOne() (*Site, *member) {
	m := &member{link: agent.NewLink(), active: true, Member: api.Member{ID: "1", Team: "crew", Owner: "olga", Membership: api.Membership{
		Name: "laptop", Machine: api.Machine{CPUs: 1}, Until: time.Now().Add(time.Hour).Truncate(time.Second), Allow: []string{"alice"},
	}}}
	s := &Service{
		config: Config{Now: time.Now, Registered: func(string) bool { return true }},
		teams:  map[string]*Site{}, members: map[string]*member{m.ID: m},
	}
	return s.newSite(charter{Description: Default("crew"), Leader: m.ID}), m
}

func TestBookedNameStaysItsOwners(t *testing.T) {
	site, m := crewOfOne()
	now := time.Now().Unix()
	claim := adapters.Claim{Span: slottable.Span{Start: now + 60, End: now + 120}, Hosts: []string{m.Name}}
	if err := site.put(&store.Batch{}, &booking{Reservation: adapters.Reservation{Key: "k", Claim: claim}, Client: "alice"}); err != nil {
		t.Fatal(err)
	}
	delete(site.service.members, m.ID)
	site.abandon(&store.Batch{}, m.Member)
	for owner, want := range map[string]bool{"olga": true, "oscar": false} {
		applicant := m.Member
		applicant.ID, applicant.Owner = "2", owner
		if err := site.vet(applicant); (err == nil) != want {
			t.Errorf("%s was told %v", owner, err)
		}
	}
}

// updates is a lifecycle that only notes which agreements it was to change.
type updates struct {
	negotiation.Lifecycle
	ids []string
}

func (u *updates) Update(_ context.Context, id string, _ func(*negotiation.Record) (*negotiation.Change, error)) error {
	u.ids = append(u.ids, id)
	return nil
}

func TestMemberThatDisbandingMissedIsDismissed(t *testing.T) {
	site, m := crewOfOne()
	var lifecycle updates
	site.service.lifecycle = &lifecycle
	site.Disbanded = true
	site.Testing.IntervalMS = 1
	site.Testing.MaxReplyMS = 1
	site.service.ping(t.Context(), m)
	if len(lifecycle.ids) != 1 {
		t.Errorf("it dismissed %v", lifecycle.ids)
	}
}

// reopen returns the service as a start-up builds it from a store.
func reopen(t *testing.T, records store.Store) *Service {
	t.Helper()
	catalog, err := templates.OpenCatalog(records)
	if err != nil {
		t.Fatal(err)
	}
	s, err := Open(Config{
		Store: records, Templates: catalog, Now: time.Now, MaxTeams: 2,
		Registered: func(string) bool { return true }, Founded: func(*Site) {}, Changed: func(string) {},
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func newStore(t *testing.T) store.Store {
	t.Helper()
	records, err := new(store.Memory).Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = records.Close() })
	return records
}

func TestReputationLandsWithTheEndOfTheMembership(t *testing.T) {
	site, m := crewOfOne()
	records := newStore(t)
	change := site.service.end(&negotiation.Record{ID: m.ID, State: api.Complete}, api.ConsumerParty)
	charters.Put(&change.Writes, site.Name, &site.charter)
	if err := records.Submit(&change.Writes)(); err != nil {
		t.Fatal(err)
	}
	// The service is killed before the change's After, and started twice.
	for range 2 {
		if got := reopen(t, records).conduct[m.Owner]; got != (Conduct{Broken: 1}) {
			t.Errorf("the owner's conduct is %+v", got)
		}
	}
}

func TestAFounderHasFewTeamsAndDisbandedOnesTakeNoMemory(t *testing.T) {
	records := newStore(t)
	s := reopen(t, records)
	found := func(founder, name string, want agreement.Code) {
		t.Helper()
		if _, err := s.Found(negotiation.Client{Name: founder}, Default(name)); agreement.CodeOf(err) != want {
			t.Errorf("%s founds %s: %v", founder, name, err)
		}
	}
	found("fay", "one", "")
	found("fay", "two", "")
	found("fay", "three", agreement.TooMany)
	found("fay", "two", "")
	site := s.teams["one"]
	if _, err := s.Disband(t.Context(), negotiation.Client{Name: "fay"}, "one"); err != nil {
		t.Fatal(err)
	}
	if _, err := site.Survey(t.Context()); !errors.Is(err, adapters.ErrGone) {
		t.Errorf("its survey gave %v", err)
	}
	if len(s.teams) != 1 || len(reopen(t, records).teams) != 1 {
		t.Errorf("%d teams are in memory", len(s.teams))
	}
	found("gus", "one", agreement.Forbidden)
	found("fay", "one", "")
}
