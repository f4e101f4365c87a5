package team

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters/agent"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

const (
	maxTerm = 366 * 24 * time.Hour
	// pricingTime is how long a leader has to name a wage.
	pricingTime = 5 * time.Second
	// promise names what a member promises: to be there in its hours.
	promise = "presence"
)

var _ negotiation.Provider = (*Service)(nil)

// Recover implements negotiation.Provider. Open has read the store, since teams are needed as sites before that.
func (s *Service) Recover(_ context.Context, lifecycle negotiation.Lifecycle) error {
	s.lifecycle = lifecycle
	return nil
}

func (s *Service) read(r negotiation.Request) (m api.Member, err error) {
	m = api.Member{ID: r.Record.ID, Team: strings.TrimPrefix(r.Record.Template, agreement.TeamFamily+"/"), Owner: r.Record.Owner}
	content := r.Offer.SoleTerm("Membership")
	if content == nil {
		return m, agreement.UnknownTerm.In("Terms", "an offer to a team has one term: a description that holds a p:Membership")
	}
	if err := json.Unmarshal([]byte(xmltree.Text(content)), &m.Membership, json.RejectUnknownMembers(true)); err != nil {
		return m, agreement.Invalid.At(content, "%v", err)
	}
	now := s.config.Now()
	shifts, err := Shifts(m.Membership, now.Unix(), now.Add(48*time.Hour).Unix())
	err = errors.Join(err, checkMachine(m.Machine))
	switch {
	case err != nil:
	case !validName.MatchString(m.Name):
		err = errors.New("the machine's name: " + nameRule)
	case m.Machine.CPUs < 1 || len(m.Allow) == 0 || len(m.Allow) > maxMembers || m.Wage != nil && *m.Wage < 0:
		err = errors.New("it needs cpus, and clients to allow, and its wage cannot be negative")
	case len(shifts) == 0 || m.Until.Sub(now) > maxTerm:
		err = fmt.Errorf("it must last into its hours, and for at most 366 days (the service's time is %s)", now.UTC().Format(time.RFC3339))
	case r.Record.Hold != nil:
		err = errors.New("a place in a team cannot be held")
	}
	m.Until = m.Until.UTC().Truncate(time.Second)
	if err != nil {
		return m, agreement.Invalid.In("the membership", "%v", err)
	}
	return m, nil
}

// Check implements negotiation.Provider.
func (s *Service) Check(r negotiation.Request) error {
	_, err := s.read(r)
	return err
}

// vet returns why a team does not take a member. It needs the lock.
func (t *Site) vet(m api.Member) error {
	size := 0
	was := t.service.members[m.ID]
	for _, other := range t.service.members {
		if other.Team != t.Name || other == was {
			continue
		}
		size++
		if other.Name == m.Name {
			return agreement.WrongState.Fault("it has a machine called %s already", m.Name)
		}
	}
	if was != nil {
		return t.vetChange(was, m)
	}
	if slices.ContainsFunc(t.bookedOn(m.Name), func(b *booking) bool { return b.Left[m.Name] != m.Owner }) {
		return agreement.WrongState.Fault("another's machine called %s is still booked: choose another name", m.Name)
	}
	if err := meets(m.Machine, t.Needs); err != nil {
		return agreement.NeverFits.Fault("%v", err)
	}
	if reputation := t.service.conduct[m.Owner].Reputation(); reputation < t.MinReputation {
		return agreement.Forbidden.Fault("it needs a reputation of %.2f, and %s has %.2f", t.MinReputation, m.Owner, reputation)
	}
	if size >= t.Limit {
		return agreement.DoesNotFit.Fault("it has its %d members", t.Limit)
	}
	return nil
}

// vetChange lets a member change its time, but not what clients have booked.
func (t *Site) vetChange(was *member, m api.Member) error {
	if m.Name != was.Name || meets(m.Machine, was.Machine) != nil || meets(was.Machine, m.Machine) != nil {
		return agreement.Invalid.Fault("a member cannot change its name or its machine: leave, and join again")
	}
	for _, b := range t.bookedOn(m.Name) {
		if !Works(m.Membership, slottable.Span{Start: max(b.Start, t.service.now()), End: b.End}) || !Allows(m.Membership, b.Client) {
			return agreement.DoesNotFit.Fault("the machine is booked until %s on its present terms", time.Unix(b.End, 0).UTC().Format(time.RFC3339))
		}
	}
	return nil
}

// Allows reports whether a member runs a client's programs.
func Allows(m api.Membership, client string) bool {
	return slices.Contains(m.Allow, "*") || slices.Contains(m.Allow, client)
}

// propose returns the member of an offer, and the wage that its team would pay.
func (s *Service) propose(ctx context.Context, r negotiation.Request) (m api.Member, wage api.Money, err error) {
	m, err = s.read(r)
	if err != nil {
		return m, 0, err
	}
	if !s.config.Registered(m.Owner) {
		return m, 0, errUnregistered(m.Owner)
	}
	s.mu.Lock()
	t, err := s.team(m.Team)
	if err != nil {
		s.mu.Unlock()
		return m, 0, err
	}
	refusal := t.vet(m)
	rates := t.Rates
	leader := s.members[t.Leader]
	term := t.Term
	if was := s.members[m.ID]; was != nil { // it goes on at its price
		m.Value = was.Value
		wage = *was.Wage
	} else {
		m.Value = Value(rates, m.Machine)
		wage = -1
	}
	s.mu.Unlock()
	switch {
	case refusal != nil:
		return m, 0, agreement.CodeOf(refusal).In("team "+m.Team, "%v", refusal)
	case wage >= 0:
		return m, wage, nil
	case leader == nil:
		return m, Wage(rates, m.Machine), nil
	}
	ctx, cancel := context.WithTimeout(ctx, pricingTime)
	defer cancel()
	applicant := m.Membership
	applicant.Allow = nil
	applicant.Wage = nil // they are for its owner and the founder
	answer, err := leader.link.Ask(ctx, wire.Request{Op: wire.Price, Pricing: &wire.Pricing{Rates: rates, Applicant: applicant}})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || answer.Wage == nil || t.Term != term { // a leader that has been replaced decides nothing
		return m, 0, agreement.Unavailable.In("team "+m.Team, "its leader has named no wage")
	}
	return m, min(max(0, *answer.Wage), m.Value), nil
}

func statusOf(m api.Member, from int64) api.Status {
	return api.Status{Start: time.Unix(from, 0).UTC(), End: m.Until, Member: &m}
}

// Quote implements negotiation.Provider.
func (s *Service) Quote(ctx context.Context, r negotiation.Request) (api.Status, error) {
	m, wage, err := s.propose(ctx, r)
	if err != nil || m.Wage != nil && *m.Wage <= wage {
		return statusOf(m, r.Record.Created), err
	}
	m.Wage = &wage
	fault := agreement.DoesNotFit.In("team "+m.Team, "it pays %s an hour", wage)
	offer, err := agreement.MembershipOffer(m.Membership, m.Team)
	if err != nil {
		return api.Status{}, err
	}
	fault.Alternative = &agreement.Agreement{Offer: offer, Status: statusOf(m, r.Record.Created)}
	return api.Status{}, fault
}

// Counter implements negotiation.Provider. Its counter-offer is the team's proposal.
func (s *Service) Counter(ctx context.Context, r negotiation.Request) ([]negotiation.Counter, error) {
	_, err := s.Quote(ctx, r)
	return negotiation.CounterOf(err, agreement.Priced)
}

// Prepare implements negotiation.Provider.
func (s *Service) Prepare(ctx context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
	status, err := s.Quote(ctx, r)
	if err != nil {
		return nil, status, err
	}
	terms := *status.Member
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.team(terms.Team)
	if err != nil {
		return nil, status, err
	}
	if err := t.vet(terms); err != nil {
		return nil, status, err
	}
	r.Record.State = api.Observed
	r.Record.Due = terms.Until.Unix()
	change := negotiation.ChangeOf(r.Record)
	m := s.members[terms.ID]
	members.Put(&change.Writes, terms.ID, &terms)
	rosters.Put(&change.Writes, terms.ID, &struct{}{})
	if m == nil {
		m = &member{Member: terms, link: agent.NewLink()}
		s.members[m.ID] = m
		change.Undo = func(context.Context) {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.members, m.ID)
		}
	}
	change.After = func(ctx context.Context) {
		s.regroup(ctx, t, func(*store.Batch) {
			m.Membership = terms.Membership
			if !m.active {
				m.active = true
				s.watch(m)
			}
		})
	}
	return change, status, nil
}

// Describe implements negotiation.Provider.
func (s *Service) Describe(r *negotiation.Record) (api.Status, error) {
	stored, err := members.Get(s.config.Store, r.ID)
	if err != nil {
		return api.Status{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.members[r.ID]; m != nil && !r.State.Final() {
		live := s.teams[m.Team].describe(m)
		live.Membership = stored.Membership
		stored = &live
	}
	return statusOf(*stored, r.Created), nil
}

// Advance implements negotiation.Provider. Only the end of the term is ever due.
func (s *Service) Advance(_ context.Context, r *negotiation.Record) (*negotiation.Change, error) {
	r.State = api.Complete
	return s.End(r)
}

// End implements negotiation.Provider. A member that serves its term has kept its
// agreement, and one that leaves while it is booked has broken it.
func (s *Service) End(r *negotiation.Record) (*negotiation.Change, error) {
	return s.end(r, ""), nil
}

// dismiss ends a membership through the fault of the team or of the worker, which is the consumer.
func (s *Service) dismiss(ctx context.Context, id, reason, party string) error {
	return s.lifecycle.Update(ctx, id, func(r *negotiation.Record) (*negotiation.Change, error) {
		r.State = api.Complete
		r.Problem = reason
		change := s.end(r, party)
		change.Verdicts = []negotiation.Verdict{{Record: r, Guarantee: promise, State: api.Violated, Party: party, Evidence: reason}}
		return change, nil
	})
}

// departure is the end of a membership, and what that adds to its owner's conduct. It is
// stored with the end itself. The totals cannot be, since the lifecycle may land two ends in either order.
type departure struct {
	Member  api.Member `json:"member"`
	Conduct Conduct    `json:"conduct"`
}

func (s *Service) end(r *negotiation.Record, atFault string) *negotiation.Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.members[r.ID]
	if m == nil { // another change has just ended it, so this one will be refused as stale
		return negotiation.ChangeOf(r)
	}
	t := s.teams[m.Team]
	d := &departure{Member: m.Member}
	switch {
	case t.Disbanded || atFault == api.ProviderParty: // the worker could not help it
	case atFault == api.ConsumerParty || len(t.bookedOn(m.Name)) > 0:
		d.Conduct.Broken = 1
	case r.State == api.Complete && m.Pings > m.Lost && !m.Down: // a term in which it never answered earns nothing
		d.Conduct.Kept = 1
	}
	change := negotiation.ChangeOf(r)
	rosters.Delete(&change.Writes, r.ID)
	departures.Put(&change.Writes, r.ID, d)
	change.After = func(ctx context.Context) {
		s.regroup(ctx, t, func(b *store.Batch) { s.depart(b, d) })
	}
	return change
}

// depart takes a member off its team, and moves its departure into the totals. It needs the lock.
func (s *Service) depart(b *store.Batch, d *departure) {
	m := d.Member
	delete(s.members, m.ID)
	departures.Delete(b, m.ID)
	s.teams[m.Team].abandon(b, m)
	if d.Conduct == (Conduct{}) {
		return
	}
	conduct := s.conduct[m.Owner]
	conduct.Kept += d.Conduct.Kept
	conduct.Broken += d.Conduct.Broken
	s.conduct[m.Owner] = conduct
	conducts.Put(b, m.Owner, &conduct)
}

// Forget implements negotiation.Forgetter.
func (s *Service) Forget(r *negotiation.Record, b *store.Batch) error {
	members.Delete(b, r.ID)
	return nil
}
