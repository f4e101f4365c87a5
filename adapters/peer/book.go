package peer

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

var clientName = regexp.MustCompile(`^[\w.@-]*$`)

// find returns the agreement under a key, or nil.
func (s *Site) find(ctx context.Context, service *client.Client, key string) (*api.Status, error) {
	all, err := s.agreements(ctx, service)
	if i := slices.IndexFunc(all, func(a api.Status) bool { return a.Name == key }); i >= 0 {
		return &all[i], nil
	}
	return nil, err
}

func (s *Site) offer(want adapters.Reservation) client.Offer {
	type task struct {
		Name      string      `json:"name"`
		Sites     []string    `json:"sites"`
		Seconds   int64       `json:"seconds"`
		Cores     int64       `json:"cores,omitzero"`
		Memory    int64       `json:"memory,omitzero"`
		Resources api.Amounts `json:"resources,omitempty"`
	}
	t := task{"block", []string{s.config.Site}, want.Length(), want.Cores, want.Memory, api.Amounts{}}
	for _, r := range want.Resources {
		t.Resources[r.Name] = r.Amount
	}
	document, _ := json.Marshal(struct { // which cannot fail
		Name      string    `json:"name"`
		NotBefore time.Time `json:"not_before"`
		Deadline  time.Time `json:"deadline"`
		Tasks     []task    `json:"tasks"`
	}{want.Key, time.Unix(want.Start, 0).UTC(), time.Unix(want.End, 0).UTC(), []task{t}})
	// All our clients are one to the peer, which must not give one the lease of another.
	leases := agreement.NoLeases
	if want.Leased {
		leases = agreement.OnlyLeases
	}
	return client.Offer{Document: document, Parameters: url.Values{"leases": {string(leases)}}}
}

// Reserve implements adapters.Scheduler.
func (s *Site) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	if !adapters.IsKey(want.Key) || !clientName.MatchString(user.Name) {
		return adapters.Reservation{}, fmt.Errorf("%w: %.40q is not a key, or %.40q not a client's name", adapters.ErrDenied, want.Key, user.Name)
	}
	return call(ctx, s, func(ctx context.Context, service *client.Client) (adapters.Reservation, error) {
		if held, err := s.find(ctx, service, want.Key); err != nil {
			return adapters.Reservation{}, err
		} else if held != nil {
			return reservationOf(*held), nil
		}
		for try := 1; ; try++ {
			want.Start = min(max(want.Start, time.Now().Unix()), want.End-1)
			a, err := service.Book(ctx, s.offer(want))
			if err == nil && !a.State.Agreed() {
				_, err = service.Terminate(ctx, a.ID)
				if err == nil {
					return adapters.Reservation{}, fmt.Errorf("%w: the peer cannot decide on it at once", adapters.ErrDenied)
				}
			}
			if r, err := outcome(a, err); !errors.Is(err, adapters.ErrBusy) || want.Start >= time.Now().Unix() || try == maxTries {
				return r, err
			}
		}
	})
}

func outcome(a api.Status, err error) (adapters.Reservation, error) {
	problem, answered := errors.AsType[*agreement.Problem](err)
	switch {
	case err == nil && len(a.Tasks) == 1:
		return reservationOf(a), nil
	case !answered || problem.Status >= 500:
		err = fmt.Errorf("%w: %w", adapters.ErrOutcomeUnknown, err)
	case problem.Code == agreement.DoesNotFit || problem.Code == agreement.BadWindow:
		err = fmt.Errorf("%w: %s", adapters.ErrBusy, problem.Detail)
	default:
		err = fmt.Errorf("%w: %s", adapters.ErrDenied, problem.Detail)
	}
	return adapters.Reservation{}, err
}

// Amend implements adapters.Scheduler.
func (s *Site) Amend(ctx context.Context, want adapters.Reservation) (adapters.Reservation, error) {
	return call(ctx, s, func(ctx context.Context, service *client.Client) (adapters.Reservation, error) {
		held, err := s.find(ctx, service, want.Key)
		if err != nil {
			return adapters.Reservation{}, err
		} else if held == nil {
			return adapters.Reservation{}, fmt.Errorf("%w: the peer has no such agreement", adapters.ErrDenied)
		}
		if began := held.Start.Unix(); began <= time.Now().Unix() && want.Start <= began {
			want.Start = began
		}
		return outcome(service.Renegotiate(ctx, held.ID, s.offer(want)))
	})
}

// Release implements adapters.Scheduler.
func (s *Site) Release(ctx context.Context, key string) error {
	_, err := call(ctx, s, func(ctx context.Context, service *client.Client) (ended api.Status, err error) {
		all, err := client.Collect(service.LiveAgreements(ctx))
		for _, a := range all {
			if err == nil && a.Name == key && adapters.IsKey(key) {
				ended, err = service.Terminate(ctx, a.ID)
			}
		}
		return ended, err
	})
	return err
}
