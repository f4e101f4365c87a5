package team

import (
	"context"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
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
	site.abandon(&store.Batch{}, m)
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
	site.service.lifecycle, site.Disbanded, site.Testing.IntervalMS, site.Testing.MaxReplyMS = &lifecycle, true, 1, 1
	if site.service.ping(t.Context(), m); len(lifecycle.ids) != 1 {
		t.Errorf("it dismissed %v", lifecycle.ids)
	}
}
