// Package peer books at one site of another Parley, as one of its clients.
//
// Each reservation is an agreement there, whose name is the key. The site is
// seen as a pool, so on a cluster the peer may refuse what the counts allow.
package peer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/fence"
	"parley.example/parley/slottable"
)

// Config says how to reach the site.
type Config struct {
	URL        string `yaml:"url"`
	TokenFile  string `yaml:"token_file"`
	Site       string `yaml:"site"`
	client.TLS `yaml:",inline"`
}

// Site is another Parley's site.
type Site struct {
	config Config
	id     string // tells it apart along a chain of peers
	fence  fence.Token
	beyond atomic.Pointer[[]string]
}

var (
	_ adapters.Scheduler = (*Site)(nil)
	_ adapters.Fenced    = (*Site)(nil)
	_ adapters.Relay     = (*Site)(nil)
)

const (
	timeout = 30 * time.Second
	// maxSlots bounds a survey. Nothing is booked past the last that is read.
	maxSlots = 20_000
	// reach is how many years ahead a survey looks.
	reach = 500
	// maxHops bounds a chain of peers.
	maxHops = 8
	// maxTries is how often a booking that starts at once is made anew, as seconds pass.
	maxTries = 3
)

// New returns the site that config names, without calling it.
func New(config Config) (*Site, error) {
	if u, err := url.Parse(config.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || config.TokenFile+config.CertFile == "" || config.Site == "" {
		return nil, errors.New("parley needs a url that starts with http:// or https://, a token_file or a cert_file, and a site")
	}
	return &Site{config: config, id: rand.Text()}, nil
}

// Route implements adapters.Relay.
func (s *Site) Route() []string {
	if beyond := s.beyond.Load(); beyond != nil {
		return append([]string{s.id}, *beyond...)
	}
	return []string{s.id}
}

// SetFence implements adapters.Fenced.
func (s *Site) SetFence(token fence.Token) { s.fence = token }

// call connects anew, so that the token and the certificate can be replaced.
func call[T any](ctx context.Context, s *Site, work func(context.Context, *client.Client) (T, error)) (none T, err error) {
	var token []byte
	trust, err := s.config.Load()
	if err == nil && s.config.TokenFile != "" {
		token, err = os.ReadFile(s.config.TokenFile)
	}
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	service := client.New(s.config.URL, strings.TrimSpace(string(token))).UseTLS(trust)
	defer service.Close()
	service.Header.Set(fence.Header, string(s.fence))
	result, err := work(ctx, service)
	return result, egress.Explain(err)
}

// Visit has work call the peer as the client that books there.
func (s *Site) Visit(ctx context.Context, work func(context.Context, *client.Client) error) error {
	_, err := call(ctx, s, func(ctx context.Context, service *client.Client) (struct{}, error) {
		return struct{}{}, work(ctx, service)
	})
	return err
}

// Survey implements adapters.Site.
func (s *Site) Survey(ctx context.Context) (*adapters.Survey, error) {
	return call(ctx, s, func(ctx context.Context, service *client.Client) (*adapters.Survey, error) {
		status, err := s.describe(ctx, service)
		if err != nil {
			return nil, err
		}
		survey := &adapters.Survey{Pool: poolOf(status), LeasesOnly: !status.Bookable}
		ours, err := s.agreements(ctx, service)
		if err != nil {
			return nil, err
		}
		for _, a := range ours {
			survey.Reservations = append(survey.Reservations, reservationOf(a))
		}
		others, err := s.others(ctx, service, survey)
		survey.Reservations = append(survey.Reservations, others...)
		return survey, err
	})
}

func (s *Site) describe(ctx context.Context, service *client.Client) (api.SiteStatus, error) {
	sites, err := client.Collect(service.Sites(ctx))
	if err != nil {
		return api.SiteStatus{}, err
	}
	i := slices.IndexFunc(sites, func(site api.SiteStatus) bool { return site.Name == s.config.Site })
	if i < 0 {
		return api.SiteStatus{}, fmt.Errorf("the peer has no site %q", s.config.Site)
	}
	status := sites[i]
	if at := slices.Index(status.Route, s.id); at >= 0 || len(status.Route) >= maxHops {
		s.beyond.Store(new(status.Route[:max(0, at)]))
		return status, errors.New("it is part of a loop of peers, or of a chain that is too long")
	}
	s.beyond.Store(&status.Route)
	if !status.Healthy {
		return status, fmt.Errorf("the peer cannot reach it: %.200s", status.Problem)
	}
	return status, nil
}

func poolOf(status api.SiteStatus) *adapters.Pool {
	pool := &adapters.Pool{CoresPerNode: max(1, status.CoresPerNode), Resources: api.Amounts{}}
	pool.Nodes = status.Capacity[api.Cores] / pool.CoresPerNode
	pool.MemoryPerNode = status.Capacity[api.Memory] / max(1, pool.Nodes)
	for _, r := range claimOf(slottable.Span{}, status.Capacity).Resources {
		pool.Resources[r.Name] = r.Amount
	}
	return pool
}

func claimOf(span slottable.Span, amounts api.Amounts) adapters.Claim {
	c := adapters.Claim{Span: span, Cores: amounts[api.Cores], Memory: amounts[api.Memory]}
	for name, amount := range amounts {
		if name != api.Cores && name != api.Memory && name != api.Nodes && amount > 0 {
			c.Resources = append(c.Resources, agreement.Resource{Name: name, Amount: amount})
		}
	}
	slices.SortFunc(c.Resources, func(a, b agreement.Resource) int { return strings.Compare(a.Name, b.Name) })
	return c
}

// others returns what is taken beyond the survey's reservations, as more of them.
func (s *Site) others(ctx context.Context, service *client.Client, survey *adapters.Survey) ([]adapters.Reservation, error) {
	var ours []adapters.Claim
	for _, r := range survey.Reservations {
		if !r.Leased { // a whole lease shows as taken, booked or not
			ours = append(ours, r.Claim)
		}
	}
	now := time.Now()
	view := adapters.NewView(survey, adapters.Policy{}, nil, ours, now.Unix())
	var all []adapters.Reservation
	take := func(span slottable.Span, free api.Amounts) {
		// One slot may span a change in what is ours.
		for span.Start < span.End {
			part := slottable.Span{Start: span.Start, End: min(span.End, view.NextChange(span.Start))}
			taken := view.Free(part)
			for name := range taken {
				taken[name] = max(0, taken[name]-free[name])
			}
			if c := claimOf(part, taken); len(c.Amounts()) > 0 {
				all = append(all, adapters.Reservation{Claim: c})
			}
			span.Start = part.End
		}
	}
	read := 0
	for slot, err := range service.Slots(ctx, s.config.Site, now, now.AddDate(reach, 0, 0)) {
		if err != nil {
			return nil, err
		}
		take(slottable.Span{Start: slot.Start.Unix(), End: slot.End.Unix()}, slot.Free)
		read++
		if read == maxSlots {
			take(slottable.Span{Start: slot.End.Unix(), End: now.AddDate(reach, 0, 0).Unix()}, nil)
			break
		}
	}
	return all, nil
}

// agreements returns those of ours at the site that hold something.
func (s *Site) agreements(ctx context.Context, service *client.Client) ([]api.Status, error) {
	all, err := client.Collect(service.LiveAgreements(ctx))
	return slices.DeleteFunc(all, func(a api.Status) bool {
		return !adapters.IsKey(a.Name) || !a.State.Agreed() || len(a.Tasks) != 1 || a.Tasks[0].Site != s.config.Site || a.Tasks[0].ReservationState != api.Held
	}), err
}

func reservationOf(a api.Status) adapters.Reservation {
	t := a.Tasks[0]
	return adapters.Reservation{
		Key:    a.Name,
		Name:   a.ID,
		Leased: t.Leased,
		Claim:  claimOf(slottable.Span{Start: t.Start.Unix(), End: t.End.Unix()}, t.Resources),
	}
}
