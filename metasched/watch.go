package metasched

import (
	"context"
	"time"
)

const (
	// surveyPatience is how long a survey may delay requests that could do without it.
	surveyPatience = time.Second
	// restPerSurvey keeps surveys on demand to a tenth of a scheduler's time.
	restPerSurvey = 10
	// retryInterval is the pause before a site that failed is tried again.
	retryInterval = 2 * time.Second
)

// round is one survey of a site, which any number of requests may wait for.
type round struct {
	site  string
	asked time.Time
	done  chan struct{} // closed once the view is rebuilt, or the survey has failed
}

// await reports whether the round was done before the time-out, which may be nil.
func (r *round) await(ctx context.Context, timeout <-chan time.Time) bool {
	select {
	case <-r.done:
		return true
	case <-timeout:
	case <-ctx.Done():
	}
	return false
}

// nextRound returns a survey that has not yet begun. It needs Provider.mu.
func (s *site) nextRound(now time.Time) *round {
	if s.wanted == nil {
		s.wanted = &round{s.Name, now, make(chan struct{})}
		s.surveyBy(now)
	}
	return s.wanted
}

// surveyBy brings the next survey forward. It needs Provider.mu.
func (s *site) surveyBy(t time.Time) {
	if t.Before(s.due) {
		s.due = t
		signal(s.wake)
	}
}

// Resurvey has a foreign site surveyed now, since it is known to have changed.
func (p *Provider) Resurvey(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.site(name); s != nil {
		s.fresh = time.Time{}
		s.surveyBy(p.config.Now())
	}
}

// followUp is how soon after a change the site is surveyed: once it can no
// longer forget it.
func (s *site) followUp() time.Duration { return time.Duration(s.forgets)*time.Second + retryInterval }

// freshen has the chosen foreign sites surveyed, unless they just were. It
// returns the rounds that it did not wait out.
func (p *Provider) freshen(ctx context.Context, chosen func(*site) bool) (pending []*round) {
	var rounds []*round
	for _, s := range p.sites() {
		if !s.foreign() || !chosen(s) {
			continue
		}
		p.mu.Lock()
		r, now := s.current, p.config.Now()
		if now.Before(s.fresh) {
			r = nil
		} else if r == nil {
			r = s.nextRound(now)
		}
		failing := s.problem != nil && s.problem != errNotHeard //nolint:errorlint // never wrapped
		p.mu.Unlock()
		if r != nil && failing {
			pending = append(pending, r)
		} else if r != nil {
			rounds = append(rounds, r)
		}
	}
	for _, r := range rounds {
		if !r.await(ctx, time.After(r.asked.Add(surveyPatience).Sub(p.config.Now()))) {
			pending = append(pending, r)
		}
	}
	return pending
}

// watch reconciles a foreign site on a timer and on demand, until ctx ends.
func (p *Provider) watch(ctx context.Context, s *site) {
	for ctx.Err() == nil {
		p.mu.Lock()
		now := p.config.Now()
		wait := s.due.Sub(now)
		if wait <= 0 {
			s.current, s.wanted, s.due = s.nextRound(now), nil, now.Add(p.config.Reconcile)
		}
		p.mu.Unlock()
		if wait <= 0 {
			p.reconcile(ctx, s)
			continue
		}
		select {
		case <-time.After(min(wait, p.config.Reconcile)):
		case <-s.wake:
		case <-ctx.Done():
		}
	}
	// Nobody is left to survey the site, so no request may wait for that.
	p.mu.Lock()
	defer p.mu.Unlock()
	close(s.nextRound(p.config.Now()).done)
}

// finishRound lets go the requests that wait for the survey under way. It needs p.mu.
func (p *Provider) finishRound(s *site, began time.Time, problem error) {
	now := p.config.Now()
	if problem != nil {
		s.surveyBy(now.Add(retryInterval))
	} else {
		s.fresh = now.Add(min(restPerSurvey*now.Sub(began), p.config.Reconcile))
	}
	if failing := problem != nil; failing && (s.problem == nil || s.problem.Error() != problem.Error()) {
		p.config.Log.Warn("a site cannot be reached", "site", s.Name, "error", problem)
	} else if !failing && s.problem != nil {
		p.config.Log.Info("a site is healthy", "site", s.Name)
	}
	s.problem = problem
	close(s.current.done)
	s.current = nil
}
