package sites

import (
	"context"
	"errors"
	"time"

	"parley.example/parley/internal/background"
)

const (
	// surveyPatience is how long a survey may delay requests that could do without it.
	surveyPatience = time.Second
	// restPerSurvey keeps surveys on demand to a tenth of a scheduler's time.
	restPerSurvey = 10
	// retryInterval is the pause before a site that failed is tried again.
	retryInterval = 2 * time.Second
)

// rounds says when a foreign site is surveyed. Site.mu guards it.
type rounds struct {
	freshUntil time.Time // until when the view needs no survey
	due        time.Time // when the next survey begins, unless somebody asks sooner
	current    *round    // the survey under way, or nil
	next       *round    // the next survey, if somebody waits for it
	wake       background.Signal
}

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

// Surveys are under way, and can be waited for.
type Surveys []*round

// Await returns once all the surveys are done, or ctx ends.
func (all Surveys) Await(ctx context.Context) {
	for _, r := range all {
		r.await(ctx, nil)
	}
}

// Sites returns the names of the sites that are being surveyed.
func (all Surveys) Sites() []string {
	names := make([]string, len(all))
	for i, r := range all {
		names[i] = r.site
	}
	return names
}

// Freshen has the chosen foreign sites surveyed, unless they just were. It waits
// briefly for the sites that are healthy, and returns the surveys that are not done.
func (d *Directory) Freshen(ctx context.Context, chosen func(*Site) bool) Surveys {
	var awaited, unfinished Surveys
	for _, s := range d.All() {
		if !s.Foreign() || !chosen(s) {
			continue
		}
		switch r, failing := s.foreign.freshRound(); {
		case r == nil:
		case failing:
			unfinished = append(unfinished, r)
		default:
			awaited = append(awaited, r)
		}
	}
	for _, r := range awaited {
		patience := r.asked.Add(surveyPatience).Sub(d.config.Now())
		if !r.await(ctx, time.After(patience)) {
			unfinished = append(unfinished, r)
		}
	}
	return unfinished
}

// Freshen is the directory's, for this site alone.
func (s *Site) Freshen(ctx context.Context) {
	s.directory.Freshen(ctx, func(other *Site) bool { return other == s })
}

// Resurvey has a foreign site surveyed now, since it is known to have changed.
func (d *Directory) Resurvey(name string) {
	if s := d.Find(name); s != nil && s.Foreign() {
		s.locked(func() {
			s.foreign.freshUntil = time.Time{}
			s.foreign.surveyBy(d.config.Now())
		})
	}
}

func (f *foreign) clock() time.Time { return f.site.directory.config.Now() }

// freshRound returns the survey that will make the view fresh, or nil if the view is
// fresh. It also reports whether the last survey failed.
func (f *foreign) freshRound() (r *round, failing bool) {
	f.site.mu.Lock()
	defer f.site.mu.Unlock()
	failing = f.problem != nil && !errors.Is(f.problem, errNotHeard)
	switch {
	case f.clock().Before(f.freshUntil):
		return nil, failing
	case f.current != nil:
		return f.current, failing
	}
	return f.nextRound(), failing
}

// nextRound returns a survey that has not begun yet. It needs Site.mu.
func (f *foreign) nextRound() *round {
	if f.next == nil {
		f.next = &round{site: f.site.Name, asked: f.clock(), done: make(chan struct{})}
		f.surveyBy(f.next.asked)
	}
	return f.next
}

// surveyBy brings the next survey forward. It needs Site.mu.
func (f *foreign) surveyBy(t time.Time) {
	if t.Before(f.due) {
		f.due = t
		f.wake.Raise()
	}
}

// followUp has the site surveyed once a crash can no longer make it forget a
// change that it has just made. It needs Site.mu.
func (f *foreign) followUp() {
	delay := retryInterval
	if survey := f.site.survey.Load(); survey != nil {
		delay += time.Duration(survey.Forgets) * time.Second
	}
	f.surveyBy(f.clock().Add(delay))
}

// watch reconciles the site on a timer and on demand, until ctx ends.
func (f *foreign) watch(ctx context.Context) {
	interval := f.site.directory.config.Reconcile
	for ctx.Err() == nil {
		wait := f.beginRound(interval)
		if wait <= 0 {
			f.reconcile(ctx)
			continue
		}
		select {
		case <-time.After(min(wait, interval)):
		case <-f.wake:
		case <-ctx.Done():
		}
	}
	// Nobody is left to survey the site, so no request may wait for a survey.
	f.site.locked(func() { close(f.nextRound().done) })
}

// beginRound returns how long it is until the next survey, which begins if that is not positive.
func (f *foreign) beginRound(interval time.Duration) time.Duration {
	f.site.mu.Lock()
	defer f.site.mu.Unlock()
	now := f.clock()
	wait := f.due.Sub(now)
	if wait <= 0 {
		f.current = f.nextRound()
		f.next = nil
		f.due = now.Add(interval)
	}
	return wait
}

// finishRound lets go the requests that wait for the survey under way. It needs Site.mu.
func (f *foreign) finishRound(began time.Time, problem error) {
	config, now := f.site.directory.config, f.clock()
	if problem == nil {
		f.freshUntil = now.Add(min(restPerSurvey*now.Sub(began), config.Reconcile))
	} else {
		f.surveyBy(now.Add(retryInterval))
	}
	switch {
	case problem == nil && f.problem != nil:
		config.Log.Info("a site is healthy", "site", f.site.Name)
	case problem != nil && (f.problem == nil || f.problem.Error() != problem.Error()):
		config.Log.Warn("a site cannot be reached", "site", f.site.Name, "error", problem)
	}
	f.problem = problem
	close(f.current.done)
	f.current = nil
}
