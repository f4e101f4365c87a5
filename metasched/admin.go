package metasched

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

// maxSkew is how many seconds a site's clock may be off before its admin is told.
const maxSkew = 5

func (p *Provider) findSite(name string) (*site, error) {
	if s := p.site(name); s != nil {
		return s, nil
	}
	return nil, agreement.NotFound.Fault("there is no site %.60q", name)
}

func (s *site) loadPause(r store.Reader) error {
	_, err := pauses.Get(r, s.Name)
	if s.paused = err == nil; errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// SetPaused stops or resumes new bookings at a site. What is booked there stays.
func (p *Provider) SetPaused(ctx context.Context, name string, paused bool) error {
	s, err := p.findSite(name)
	if err != nil {
		return err
	}
	change := &negotiation.Change{After: func(context.Context) {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.paused = paused
	}}
	if paused {
		pauses.Put(&change.Writes, name, &pause{p.now()})
	} else {
		pauses.Delete(&change.Writes, name)
	}
	return p.lifecycle.Apply(ctx, change)
}

func describeSkew(skew int64) string {
	if skew < 0 {
		return fmt.Sprintf("its clock is %d s behind the service's", -skew)
	}
	return fmt.Sprintf("its clock is %d s ahead of the service's", skew)
}

// users returns the site's users, in the order of their clients' names.
func (s *site) users() []adapters.User {
	clients := slices.Sorted(maps.Keys(s.Users))
	if told := s.told.Load(); told != nil {
		clients = told.Clients
	}
	all := make([]adapters.User, len(clients))
	for i, client := range clients {
		all[i] = s.userFor(client)
	}
	return all
}

// CheckSite examines a site's set-up, and changes nothing there.
func (p *Provider) CheckSite(ctx context.Context, name string) ([]adapters.Finding, error) {
	s, err := p.findSite(name)
	if err != nil {
		return nil, err
	}
	p.freshen(ctx, func(other *site) bool { return other == s })
	began := p.config.Now()
	survey, err := s.Adapter.Survey(ctx)
	if err != nil {
		return []adapters.Finding{{Subject: "survey", Detail: err.Error(), Failed: true}}, nil //nolint:nilerr // it is the finding
	}
	all := []adapters.Finding{{Subject: "survey", Detail: fmt.Sprintf("it answered in %v, with %d reservations and %d jobs",
		p.config.Now().Sub(began).Round(time.Millisecond), len(survey.Reservations), len(survey.Running)+len(survey.Queued))}}
	if down := slices.DeleteFunc(slices.Clone(survey.Nodes), func(n adapters.Node) bool { return !n.Down }); survey.Nodes != nil {
		all = append(all, adapters.Finding{Subject: "nodes", Detail: fmt.Sprintf("%d, of which %d are down", len(survey.Nodes), len(down)), Failed: len(down) == len(survey.Nodes)})
	}
	if survey.LeasesOnly {
		all = append(all, adapters.Finding{Subject: "access", Detail: "it " + notOpened, Failed: !s.Buys})
	}
	if survey.Policy != nil {
		all = append(all, adapters.Finding{Subject: "clock", Detail: describeSkew(survey.Skew), Failed: max(survey.Skew, -survey.Skew) > maxSkew})
	}
	if s.foreign() && (!s.Open || survey.Policy != nil) {
		all = append(all, adapters.Finding{Subject: "clients", Detail: fmt.Sprint(len(s.users()), " may book"), Failed: len(s.users()) == 0})
	}
	if checker, ok := s.Adapter.(adapters.Checker); ok {
		all = append(all, checker.Check(ctx, s.users())...)
	}
	return all, nil
}

// TestSite runs the contract kit against a site, as the user of a client or else its first.
func (p *Provider) TestSite(ctx context.Context, name, client string) ([]adapters.Finding, error) {
	s, err := p.findSite(name)
	if err != nil {
		return nil, err
	}
	if err := p.MayChangeSites(); err != nil {
		return nil, err
	}
	user := s.userFor(client)
	if users := s.users(); !s.admits(client) && len(users) > 0 {
		user = users[0]
	}
	var all []adapters.Finding
	for _, result := range sitetest.Check(ctx, s.Adapter, user) {
		if all = append(all, adapters.Finding{Subject: result.Rule, Failed: result.Err != nil}); result.Err != nil {
			all[len(all)-1].Detail = result.Err.Error()
		}
	}
	return all, nil
}

// Strays returns the reservations at a site that have Parley's tag and are not in
// its records. It deletes those among them that are named in remove.
func (p *Provider) Strays(ctx context.Context, name string, remove []string) ([]api.Stay, error) {
	s, err := p.findSite(name)
	if err != nil || !s.foreign() {
		return nil, err
	}
	survey, err := s.Adapter.Survey(ctx)
	if err != nil {
		return nil, agreement.Unavailable.In("site "+name, "it cannot be reached (%v)", err)
	}
	var all []api.Stay
	for _, r := range survey.Reservations {
		// A key is in the book before the site hears of it.
		p.mu.Lock()
		known := r.Key == "" || s.book[r.Key] != nil
		p.mu.Unlock()
		if known || r.End <= p.now() {
			continue
		}
		stray := api.Stay{Reservation: r.Key, State: "unknown", Start: utc(r.Start), End: utc(r.End), Cores: r.Cores}
		if slices.Contains(remove, r.Key) {
			if err := s.scheduler.Release(ctx, r.Key); err != nil {
				return nil, agreement.SiteRefused.In("site "+name, "it did not delete %s: %v", r.Key, err)
			}
			stray.State = "deleted"
			p.config.Log.Info("an admin has deleted a stray reservation", "site", name, "reservation", r.Key)
		}
		all = append(all, stray)
	}
	return all, nil
}
