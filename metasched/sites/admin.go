package sites

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// pauses has an entry for each site that takes no new bookings.
const pauses store.Table[pause] = "pauses"

type pause struct {
	Since int64 `json:"since"`
}

var errPaused error = agreement.Unavailable.Fault("is paused by its admin")

func (s *Site) loadPause() error {
	_, err := pauses.Get(s.directory.config.Store, s.Name)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	s.paused = true
	return err
}

// SetPaused stops or resumes new bookings at the site. What is booked there stays.
func (s *Site) SetPaused(ctx context.Context, paused bool) error {
	change := &negotiation.Change{After: func(context.Context) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.paused = paused
		if !paused {
			s.noteOpening(forever)
		}
	}}
	if paused {
		pauses.Put(&change.Writes, s.Name, &pause{Since: s.directory.now()})
	} else {
		pauses.Delete(&change.Writes, s.Name)
	}
	return s.directory.owners.Apply(ctx, change)
}

// maxSkew is how many seconds a site's clock may be off before its admin is told.
const maxSkew = 5

func isSkewed(survey *adapters.Survey) bool { return max(survey.Skew, -survey.Skew) > maxSkew }

func describeSkew(skew int64) string {
	if skew < 0 {
		return fmt.Sprintf("its clock is %d s behind the service's", -skew)
	}
	return fmt.Sprintf("its clock is %d s ahead of the service's", skew)
}

// users returns the site's users, in the order of their clients' names.
func (s *Site) users() []adapters.User {
	clients := slices.Sorted(maps.Keys(s.Users))
	if survey := s.survey.Load(); survey != nil && survey.Policy != nil {
		clients = survey.Clients
	}
	all := make([]adapters.User, len(clients))
	for i, client := range clients {
		all[i] = s.UserFor(client)
	}
	return all
}

// Check examines the site's set-up, and changes nothing there.
func (s *Site) Check(ctx context.Context) []adapters.Finding {
	s.Freshen(ctx)
	clock := s.directory.config.Now
	began := clock()
	survey, err := s.Adapter.Survey(ctx)
	if err != nil {
		return []adapters.Finding{{Subject: "survey", Detail: err.Error(), Failed: true}}
	}
	var all []adapters.Finding
	add := func(subject string, failed bool, format string, args ...any) {
		all = append(all, adapters.Finding{Subject: subject, Detail: fmt.Sprintf(format, args...), Failed: failed})
	}
	if s.Foreign() {
		add("survey", false, "it answered in %v, with %d reservations and %d jobs",
			clock().Sub(began).Round(time.Millisecond), len(survey.Reservations), len(survey.Running)+len(survey.Queued))
	} else {
		add("survey", false, "it is built in, and holds %d reservations", s.countHeld())
	}
	if survey.Nodes != nil {
		down := len(downNodes(survey))
		add("nodes", down == len(survey.Nodes), "%d, of which %d are down", len(survey.Nodes), down)
	}
	if survey.LeasesOnly {
		add("access", !s.Buys, "it %s", onlyLeases)
	}
	if survey.Policy != nil {
		add("clock", isSkewed(survey), "%s", describeSkew(survey.Skew))
	}
	users := s.users()
	if s.Foreign() && (!s.Open || survey.Policy != nil) {
		add("clients", len(users) == 0, "%d may book", len(users))
	}
	if checker, ok := s.Adapter.(adapters.Checker); ok {
		all = append(all, checker.Check(ctx, users)...)
	}
	return all
}

// countHeld returns how many of Parley's reservations at the site have yet to end.
func (s *Site) countHeld() int {
	now := s.directory.now()
	held := 0
	for _, r := range s.Book().Scan {
		if r.State.Live() && r.End > now {
			held++
		}
	}
	return held
}

// Test runs the contract kit against the site, as a client's user or else as the site's first user.
func (s *Site) Test(ctx context.Context, client string) ([]adapters.Finding, error) {
	if err := s.directory.Guard.MayChange(); err != nil {
		return nil, err
	}
	user := s.UserFor(client)
	if users := s.users(); !s.Admits(client) && len(users) > 0 {
		user = users[0]
	}
	var all []adapters.Finding
	for _, result := range sitetest.Check(ctx, s.Adapter, user) {
		finding := adapters.Finding{Subject: result.Rule}
		if result.Err != nil {
			finding.Failed = true
			finding.Detail = result.Err.Error()
		}
		all = append(all, finding)
	}
	return all, nil
}

// Strays returns the reservations at the site that have Parley's tag and are not in
// its book. It deletes those among them whose keys are in remove.
func (s *Site) Strays(ctx context.Context, remove []string) ([]api.Stay, error) {
	if !s.Foreign() {
		return nil, nil
	}
	place := "site " + s.Name
	survey, err := s.Adapter.Survey(ctx)
	if err != nil {
		return nil, agreement.Unavailable.In(place, "it cannot be reached (%v)", err)
	}
	var all []api.Stay
	for _, r := range survey.Reservations {
		// A key is in the book before the site hears of it, so no new booking looks like a stray.
		if r.Key == "" || r.End <= s.directory.now() || s.directory.records(r.Key) {
			continue
		}
		stray := api.Stay{Reservation: r.Key, State: "unknown", Start: api.Time(r.Start), End: api.Time(r.End), Cores: r.Cores}
		if slices.Contains(remove, r.Key) {
			if err := s.foreign.caller.release(ctx, r.Key); err != nil {
				return nil, agreement.SiteRefused.In(place, "it did not delete %s: %v", r.Key, err)
			}
			stray.State = "deleted"
			s.directory.config.Log.Info("an admin has deleted a stray reservation", "site", s.Name, "reservation", r.Key)
		}
		all = append(all, stray)
	}
	return all, nil
}
