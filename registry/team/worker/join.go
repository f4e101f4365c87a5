// Package worker is a machine's side of a team: it finds one, and works for it.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/registry"
	"parley.example/parley/registry/team"
)

// Worker offers one machine.
type Worker struct {
	// Terms has neither a wage nor an end, which is Term from now.
	Terms api.Membership
	Term  time.Duration
	Renew bool
	// LeastWage is for an hour. The teams are not told it.
	LeastWage api.Money
	// Only, if set, names the teams to ask. It never asks those in Distrust, or with less than MinReputation.
	Only, Distrust []string
	MinReputation  float64
	Weights        team.Weights
	// Pricing, if set, replaces team.Wage while it leads.
	Pricing func(context.Context, api.Rates, api.Membership) (api.Money, error)

	Service *client.Client
	// Channel returns the way to a membership's link.
	Channel  func(id string) agent.Service
	Executor adapters.Executor
	Accounts Accounts
	Log      *slog.Logger
}

// DefaultWeights returns the criteria by which a worker picks a team. A smaller team has more work for each.
func DefaultWeights() team.Weights { return team.Weights{"wage": 2, "reputation": 1, "smallness": 0} }

// proposal is a team's answer to the call.
type proposal struct {
	team               team.Status
	wage               api.Money
	negotiation, offer string
}

// join returns the machine's membership: the one that it has, or else the best that it can get.
func (w *Worker) join(ctx context.Context) (api.Status, error) {
	for status, err := range w.Service.LiveAgreements(ctx) {
		if err != nil {
			return status, err
		}
		if status.Member != nil && status.Member.Name == w.Terms.Name && status.State == api.Observed {
			return w.resume(ctx, status)
		}
	}
	teams, err := w.find(ctx)
	if err != nil {
		return api.Status{}, err
	}
	var proposals []proposal
	var refusals []error
	for _, t := range teams {
		p, err := w.call(ctx, t)
		if err != nil {
			refusals = append(refusals, fmt.Errorf("%s: %w", t.Name, err))
			continue
		}
		w.Log.Info("a team has made a proposal", "team", t.Name, "wage", p.wage, "reputation", t.Reputation)
		proposals = append(proposals, p)
	}
	team.Rank(proposals,
		team.Criterion[proposal]{Weight: w.Weights["wage"], Measure: func(p proposal) float64 { return float64(p.wage) }},
		team.Criterion[proposal]{Weight: w.Weights["reputation"], Measure: func(p proposal) float64 { return p.team.Reputation }},
		team.Criterion[proposal]{Weight: w.Weights["smallness"], Measure: func(p proposal) float64 { return -float64(len(p.team.Members)) }})
	for _, p := range proposals {
		status, err := w.Service.AcceptOffer(ctx, p.negotiation, p.offer)
		if err == nil {
			return status, nil
		}
		refusals = append(refusals, fmt.Errorf("%s: %w", p.team.Name, err))
	}
	if len(teams) == 0 && len(w.Only) > 0 {
		refusals = append(refusals, fmt.Errorf("none of %q exists, has room and needs such a machine: see \"parley team list\"", w.Only))
	} else if len(teams) == 0 {
		refusals = append(refusals, errors.New("none that has room needs such a machine"))
	}
	return api.Status{}, agreement.DoesNotFit.Fault("no team takes %s: %v", w.Terms.Name, errors.Join(refusals...))
}

// resume takes a membership up again, at its wage and until its end. The team is told
// of other changes, or it would book work that the machine then refuses.
func (w *Worker) resume(ctx context.Context, status api.Status) (_ api.Status, err error) {
	was := status.Member
	terms := w.Terms
	terms.Until = was.Until
	terms.Wage = was.Wage
	resumed := status
	switch {
	case slices.Contains(w.Distrust, was.Team) || len(w.Only) > 0 && !slices.Contains(w.Only, was.Team) || *was.Wage < w.LeastWage:
		err = fmt.Errorf("it is in the team %s, for %s an hour", was.Team, *was.Wage)
	case !reflect.DeepEqual(terms, was.Membership):
		resumed, err = amend(ctx, w.Service, status, terms)
	}
	if err != nil {
		return status, fmt.Errorf("%s is a member on other terms: %w; give the flags that it had, or leave with \"parley cancel %s\"", terms.Name, err, status.ID)
	}
	return resumed, nil
}

// find asks the registry for the teams whose needs the machine meets.
func (w *Worker) find(ctx context.Context) (teams []team.Status, err error) {
	query, err := json.Marshal(registry.Query{
		Find:   registry.Teams,
		Offer:  &registry.Order{Lot: registry.Lot{Resource: team.Resource(w.Terms.Machine)}},
		Family: agreement.TeamFamily,
		Limit:  registry.MaxLimit,
	})
	if err != nil {
		return nil, err
	}
	answer, err := client.Do[registry.Answer](ctx, w.Service, "POST", "/v1/registry/queries", nil, query)
	for _, match := range answer.Items {
		if len(w.Only) > 0 && !slices.Contains(w.Only, match.Name) {
			continue
		}
		t, err := client.Do[team.Status](ctx, w.Service, "GET", "/v1/teams/"+url.PathEscape(match.Name), nil, nil)
		if err != nil {
			return nil, err
		}
		teams = append(teams, t)
	}
	return teams, err
}

// call asks a team that it trusts for a proposal, by negotiating with no wage.
func (w *Worker) call(ctx context.Context, t team.Status) (proposal, error) {
	if slices.Contains(w.Distrust, t.Name) || t.Reputation < w.MinReputation {
		return proposal{}, fmt.Errorf("it is not trusted (its reputation is %.2f)", t.Reputation)
	}
	terms := w.Terms
	terms.Until = time.Now().Add(w.Term)
	offer, err := agreement.MembershipOffer(terms, t.Name)
	if err != nil {
		return proposal{}, err
	}
	n, err := w.Service.Negotiate(ctx, client.Offer{Document: offer.XML()})
	if err != nil {
		return proposal{}, err
	}
	answer := n.Offers[len(n.Offers)-1]
	if answer.Plan == nil {
		return proposal{}, errors.New(answer.Reason)
	}
	if wage := *answer.Plan.Member.Wage; wage < w.LeastWage {
		return proposal{}, fmt.Errorf("it pays %s an hour", wage)
	}
	return proposal{t, *answer.Plan.Member.Wage, n.ID, answer.ID}, nil
}
