package team

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"parley.example/parley/adapters/wire"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// Led is the public event of a team that has a new leader.
const Led api.EventType = "team.leader"

// vigil is how a member's tests stand. It starts afresh with the service.
type vigil struct {
	streak     int    // pings lost in a row
	sent, lost int    // in the test under way
	passed     []bool // its last tests
	watched    bool
}

// Run implements negotiation.Provider: it pings the members.
func (s *Service) Run(ctx context.Context) {
	s.mu.Lock()
	for _, m := range s.members {
		if m.active {
			s.watch(m)
		}
	}
	s.mu.Unlock()
	<-ctx.Done()
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.watchers.Wait()
}

// watch begins to ping a member. It needs the lock.
func (s *Service) watch(m *member) {
	if m.watched || s.running.Err() != nil {
		return
	}
	m.watched = true
	s.watchers.Go(func() {
		for s.ping(s.running, m) {
		}
	})
}

// ping takes one interval, and reports whether to go on.
func (s *Service) ping(ctx context.Context, m *member) bool {
	s.mu.Lock()
	if s.members[m.ID] != m {
		s.mu.Unlock()
		return false
	}
	t := s.teams[m.Team]
	testing := t.Testing
	request := wire.Request{Op: wire.Ping, Role: t.describe(m).Role, Term: t.Term}
	s.mu.Unlock()
	began := time.Now()
	next := time.After(time.Duration(testing.IntervalMS) * time.Millisecond)
	timed, cancel := context.WithTimeout(ctx, time.Duration(testing.MaxReplyMS)*time.Millisecond)
	_, err := m.link.Ask(timed, request)
	cancel()
	if ctx.Err() != nil {
		return false
	}
	s.mu.Lock()
	wasDown := m.Down
	verdict := m.record(testing, time.Since(began), err == nil, Works(m.Membership, slottable.Span{Start: s.now(), End: s.now() + 1}))
	changed := m.Down != wasDown
	led := t.Leader != ""
	disbanded := t.Disbanded
	s.mu.Unlock()
	if disbanded { // it was being admitted just then, or the service stopped half-way
		s.logFailure(s.dismissDisbanded(ctx, m.ID))
	}
	if changed || !led && err == nil {
		s.regroup(ctx, t, func(b *store.Batch) {
			if m.Down {
				t.abandon(b, m.Member)
			}
		})
	}
	if verdict != "" && led { // with no leader, the fault may be the service's own network
		s.logFailure(s.dismiss(ctx, m.ID, verdict, api.ConsumerParty))
	}
	select {
	case <-next:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// record takes in a ping, and returns why the member is to be removed, if it is.
// Outside its hours it may be down, and is not tested.
func (m *member) record(t Testing, took time.Duration, answered, onDuty bool) (verdict string) {
	m.streak++
	if answered {
		m.streak = 0
	}
	m.Down = m.streak >= t.DownAfter
	if !onDuty && !answered {
		return ""
	}
	m.Pings++
	m.sent++
	if answered {
		m.ReplyMS += (took.Seconds()*1000 - m.ReplyMS) / float64(m.Pings-m.Lost)
	} else {
		m.Lost++
		m.lost++
	}
	if m.sent >= t.Pings {
		m.passed = append(m.passed[max(0, len(m.passed)+1-t.Tests):], 100*m.lost <= t.MaxLoss*m.sent)
		m.sent = 0
		m.lost = 0
	}
	if failed := len(slices.DeleteFunc(slices.Clone(m.passed), func(passed bool) bool { return passed })); failed > t.Tests-t.ToPass {
		return fmt.Sprintf("it was removed for failing %d of its last %d tests", failed, len(m.passed))
	}
	return ""
}

// regroup makes a change to a team's members under the lock, and then fills the roles.
func (s *Service) regroup(ctx context.Context, t *Site, edit func(*store.Batch)) {
	var news string
	err := s.change(func(b *store.Batch) error {
		if s.teams[t.Name] != t { // it has retired, and its name may be in use again
			return nil
		}
		edit(b)
		if t.appoint() {
			news = fmt.Sprintf("%s is led by %s in term %d", t.Name, s.members[t.Leader].Name, t.Term)
		}
		charters.Put(b, t.Name, &t.charter)
		t.retire(b)
		return nil
	})
	s.config.Changed(t.SiteName())
	if err != nil || news == "" {
		s.logFailure(err)
		return
	}
	s.logFailure(s.lifecycle.Apply(ctx, &negotiation.Change{Events: []api.Event{{Type: Led, Detail: news}}}))
}

// appoint has the mirror take over from a leader that is gone or down, and recruits
// a mirror from the best reputed. It reports whether there is a new leader.
func (t *Site) appoint() bool {
	up := slices.DeleteFunc(t.crew(), func(m *member) bool { return m.Down })
	standing := func(m *member) float64 {
		switch m.ID {
		case t.Leader:
			return 3
		case t.Mirror:
			return 2
		}
		return t.service.conduct[m.Owner].Reputation()
	}
	slices.SortStableFunc(up, func(a, b *member) int { return cmp.Compare(standing(b), standing(a)) })
	was := t.Leader
	roles := [2]string{}
	for i, m := range up[:min(len(up), len(roles))] {
		roles[i] = m.ID
	}
	t.Leader = roles[0]
	t.Mirror = roles[1]
	if t.Leader == was || t.Leader == "" {
		return false
	}
	t.Term++
	return true
}

func (s *Service) logFailure(err error) {
	if err != nil && s.running.Err() == nil {
		s.config.Log.Warn("a team's step has failed", "error", err)
	}
}
