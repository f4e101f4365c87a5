package team

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/slottable"
)

// horizon is how many seconds ahead a team can be booked.
const horizon = 31 * 24 * 60 * 60

// Site is a team as a scheduler and an executor. Its members are its nodes.
type Site struct {
	service  *Service
	siteName string
	charter
	book map[string]*booking // by key
}

var _ adapters.Scheduler = (*Site)(nil)

func (s *Service) newSite(c charter) *Site {
	s.teams[c.Name] = &Site{s, SitePrefix + c.Name, c, map[string]*booking{}}
	return s.teams[c.Name]
}

// booking is a client's reservation of some members.
type booking struct {
	adapters.Reservation
	Team   string `json:"team"`
	Client string `json:"client"`
	// Failed is set once a member has left it in the lurch.
	Failed bool `json:"failed,omitzero"`
	// Left has the owners of the machines that have left it, by name. Its pay is still theirs.
	Left map[string]string `json:"left,omitempty"`
}

// SiteName returns what clients call it.
func (t *Site) SiteName() string { return t.siteName }

// bookedOn returns a machine's bookings that have not ended. It needs the lock.
func (t *Site) bookedOn(machine string) []*booking {
	return slices.DeleteFunc(slices.Collect(maps.Values(t.book)), func(b *booking) bool {
		return b.End <= t.service.now() || !slices.Contains(b.Hosts, machine)
	})
}

// abandon marks as failed what a member was booked for: all of it if the member has left,
// and what has begun if it is only down. It needs the lock.
func (t *Site) abandon(batch *store.Batch, m api.Member) {
	left := t.service.members[m.ID] == nil
	for _, b := range t.bookedOn(m.Name) {
		if !left && b.Start > t.service.now() {
			continue
		}
		b.Failed = true
		if left {
			owners := map[string]string{m.Name: m.Owner}
			maps.Copy(owners, b.Left)
			b.Left = owners
		}
		bookings.Put(batch, b.Key, b)
	}
}

// close drops a booking, and counts it in the team's conduct if it began or failed. It needs the lock.
func (t *Site) close(batch *store.Batch, b *booking) {
	delete(t.book, b.Key)
	bookings.Delete(batch, b.Key)
	if b.Failed || b.Start <= t.service.now() {
		t.count(!b.Failed)
		charters.Put(batch, t.Name, &t.charter)
	}
}

// Survey implements adapters.Site. Outside its hours, a member looks reserved.
func (t *Site) Survey(context.Context) (*adapters.Survey, error) {
	survey := &adapters.Survey{Policy: &adapters.Policy{Horizon: horizon, MaxReservations: maxMembers}, Clients: []string{}}
	return survey, t.service.change(func(batch *store.Batch) error {
		if t.Disbanded {
			return disbandedError{}
		}
		now := t.service.now()
		listed := map[string]bool{}
		for _, m := range t.crew() {
			listed[m.Name] = true
			survey.Nodes = append(survey.Nodes, t.node(m))
			survey.Clients = append(survey.Clients, m.Allow...)
			shifts, _ := Shifts(m.Membership, now, now+2*horizon)
			off := slottable.Span{Start: now}
			for _, shift := range append(shifts, slottable.Span{Start: now + 3*horizon}) {
				off.End = shift.Start
				if off.Start < off.End {
					survey.Reservations = append(survey.Reservations, adapters.Reservation{Name: "off", Claim: adapters.Claim{Span: off, Hosts: []string{m.Name}}})
				}
				off.Start = shift.End
			}
		}
		for _, key := range slices.Sorted(maps.Keys(t.book)) {
			b := t.book[key]
			if b.End <= now {
				t.close(batch, b)
				continue
			}
			survey.Reservations = append(survey.Reservations, b.Reservation)
			for _, host := range b.Hosts {
				if !listed[host] { // it has left
					listed[host] = true
					survey.Nodes = append(survey.Nodes, adapters.Node{Name: host, Cores: 1, Down: true})
				}
			}
		}
		if len(survey.Nodes) == 0 {
			return errors.New("its team has no member")
		}
		return nil
	})
}

// node prices a member. What it is worth beyond its wage is its leader's.
func (t *Site) node(m *member) adapters.Node {
	leader := t.Founder
	if l := t.service.members[t.Leader]; l != nil {
		leader = l.Owner
	}
	wages := []adapters.Wage{{Payee: m.Owner, Hourly: *m.Wage}, {Payee: leader, Hourly: m.Value - *m.Wage}}
	return adapters.Node{
		Name: m.Name, Cores: m.Machine.CPUs, Memory: m.Machine.MemoryMB << 20, Grain: 1, Down: m.Down, Clients: m.Allow,
		Wages: slices.DeleteFunc(wages, func(w adapters.Wage) bool { return w.Hourly == 0 }),
	}
}

// member returns the one with a machine's name, or nil. It needs the lock.
func (t *Site) member(machine string) *member {
	for _, m := range t.service.members {
		if m.Team == t.Name && m.Name == machine && m.active {
			return m
		}
	}
	return nil
}

// put stores a booking, if its members are there for it. It needs the lock.
func (t *Site) put(batch *store.Batch, b *booking) error {
	if t.Disbanded {
		return disbandedError{}
	}
	span := slottable.Span{Start: min(max(b.Start, t.service.now()), b.End-1), End: b.End}
	for _, host := range b.Hosts {
		switch m := t.member(host); {
		case m != nil && !Allows(m.Membership, b.Client):
			return fmt.Errorf("%w: %s does not work for %s", adapters.ErrDenied, host, b.Client)
		case m == nil || m.Down || !Works(m.Membership, span),
			slices.ContainsFunc(t.bookedOn(host), func(other *booking) bool { return other.Key != b.Key && other.Overlaps(b.Claim) }):
			return adapters.ErrBusy
		}
	}
	t.book[b.Key] = b
	b.HeldUntil = 0
	b.Name = b.Key
	bookings.Put(batch, b.Key, b)
	return nil
}

// Reserve implements adapters.Scheduler. The user is the client.
func (t *Site) Reserve(_ context.Context, want adapters.Reservation, user adapters.User) (held adapters.Reservation, err error) {
	err = t.service.change(func(batch *store.Batch) error {
		if t.book[want.Key] == nil {
			if err := t.put(batch, &booking{Reservation: want, Team: t.Name, Client: user.Name}); err != nil {
				return err
			}
		}
		held = t.book[want.Key].Reservation
		return nil
	})
	return held, err
}

// Amend implements adapters.Scheduler.
func (t *Site) Amend(_ context.Context, want adapters.Reservation) (held adapters.Reservation, err error) {
	err = t.service.change(func(batch *store.Batch) error {
		if t.book[want.Key] == nil {
			return fmt.Errorf("%w: there is no such reservation", adapters.ErrDenied)
		}
		b := *t.book[want.Key]
		b.Claim = want.Claim
		err := t.put(batch, &b)
		held = b.Reservation
		return err
	})
	return held, err
}

// Release implements adapters.Scheduler.
func (t *Site) Release(_ context.Context, key string) error {
	return t.service.change(func(batch *store.Batch) error {
		if b := t.book[key]; b != nil {
			t.close(batch, b)
		}
		return nil
	})
}
