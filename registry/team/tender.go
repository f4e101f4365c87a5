package team

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

// maxTendered bounds the tasks in all proposals of a tender, which are in memory together.
const maxTendered = 100_000

// Weights says how much each criterion counts in the choice among proposals.
type Weights map[string]float64

// ParseWeights reads such as "price=2,reputation=1" over some defaults, which also say what criteria there are.
func ParseWeights(text string, defaults Weights) (Weights, error) {
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		name, number, _ := strings.Cut(pair, "=")
		weight, err := strconv.ParseFloat(number, 64)
		if _, known := defaults[name]; !known || err != nil || !(weight >= 0) || math.IsInf(weight, 1) {
			return nil, agreement.Malformed.In("weights", "%.40q is not a criterion with a weight of zero or more; the defaults are %v", pair, map[string]float64(defaults))
		}
		defaults[name] = weight
	}
	return defaults, nil
}

// Proposal is how a team would do a job.
type Proposal struct {
	Team       string     `json:"team"`
	Score      float64    `json:"score"`
	Reputation float64    `json:"reputation"`
	Plan       api.Status `json:"plan"`
	// Offer can be booked as it is.
	Offer string `json:"offer"`
}

// Tender is the teams' answers to a call.
type Tender struct {
	Proposals []Proposal `json:"proposals"` // best first
	Refusals  []string   `json:"refusals"`
}

// Tender asks each team for a quote on a job, given its offer for that team's
// site, and ranks them by cost, end and reputation.
func (s *Service) Tender(ctx context.Context, client negotiation.Client, weights string, quote func(ctx context.Context, site string) (agreement.Agreement, error)) (Tender, error) {
	var tender Tender
	w, err := ParseWeights(weights, Weights{"cost": 1, "end": 1, "reputation": 1})
	if err != nil {
		return tender, err
	}
	tasks := 0
	for _, t := range s.Teams(client) {
		a, err := quote(ctx, t.Site)
		if fault, refused := errors.AsType[*agreement.Fault](err); refused {
			tender.Refusals = append(tender.Refusals, fmt.Sprintf("%s: %v", t.Name, fault))
			continue
		}
		if err != nil {
			return tender, err
		}
		offer := string(a.Offer.XML())
		tasks += max(len(a.Status.Tasks), len(offer)/negotiation.BytesPerTask)
		if tasks > maxTendered {
			return tender, agreement.TooLarge.Fault("the proposals have more than %d tasks together: ask single teams for quotes", maxTendered)
		}
		if err := client.Charge(tasks); err != nil {
			return tender, err
		}
		tender.Proposals = append(tender.Proposals, Proposal{Team: t.Name, Reputation: t.Reputation, Plan: a.Status, Offer: offer})
	}
	for i, score := range Rank(tender.Proposals,
		Criterion[Proposal]{w["cost"], func(p Proposal) float64 { return -float64(*cmp.Or(p.Plan.Cost, new(api.Money))) }},
		Criterion[Proposal]{w["end"], func(p Proposal) float64 { return -float64(p.Plan.End.Unix()) }},
		Criterion[Proposal]{w["reputation"], func(p Proposal) float64 { return p.Reputation }},
	) {
		tender.Proposals[i].Score = score
	}
	return tender, nil
}
