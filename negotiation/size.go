package negotiation

import (
	"context"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// Meter admits one request's work by its cost, which is counted in tasks.
type Meter interface {
	// Charge waits until the request may do work of that many tasks, or refuses it.
	// It returns at once if the request has been charged as much before.
	Charge(tasks int) error
}

// Charge is that of the client's Meter, if it has one.
func (c Client) Charge(tasks int) error {
	if c.Meter == nil {
		return nil
	}
	return c.Meter.Charge(tasks)
}

// Size is what an offer comes to once its series and sweeps are expanded.
type Size struct {
	Tasks int
	// Work is about how many tasks are planned for it, with those that are planned several times.
	Work int
}

// BytesPerTask is how many bytes of a stored offer cost as much to read as a task does.
const BytesPerTask = 1024

// counterPlans is about how many times an offer is planned in the search for counter-offers.
const counterPlans = 10

// AwaitTurn waits until the client may have an offer quoted and countered.
func (s *Service) AwaitTurn(client Client, offer *agreement.Document) error {
	if s.config.SizeOf == nil {
		return nil
	}
	size := s.config.SizeOf(offer)
	return client.Charge(max(size.Work, size.Tasks*counterPlans))
}

// setSize stores what an agreement counts as: the tasks of its plan or, if that lists
// none, those that were expected of its offer. A long offer counts as more.
func (r *Record) setSize(plan api.Status, source []byte) {
	if len(plan.Tasks) > 0 && plan.Bag == nil {
		r.Size = len(plan.Tasks)
	}
	r.Size = max(r.Size, len(source)/BytesPerTask)
}

// A client's pending offers of more than smallOffer tasks are decided one at a time.
// Only maxDeciding wait for that, since each keeps one of the agenda's workers.
const (
	smallOffer  = 100
	maxDeciding = 8
)

// decideInTurn is decide, or a change that puts the decision off for a second.
func (s *Service) decideInTurn(ctx context.Context, r *Record) (*Change, error) {
	if r.Size <= smallOffer {
		return s.decide(ctx, r)
	}
	defer s.live.countDeciding(r.Owner, -1)
	if s.live.countDeciding(r.Owner, 1) > maxDeciding {
		r.Due = s.now() + 1
		return ChangeOf(r), nil
	}
	unlock, err := s.decisions.Lock(ctx, r.Owner)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return s.decide(ctx, r)
}

// reserveTasks holds the client to the limit on its open tasks. The caller must call release.
func (s *Service) reserveTasks(client Client, tasks int) (release func(), err error) {
	if client.Admin || s.config.MaxTasks == 0 || tasks <= 0 {
		return func() {}, nil
	}
	return s.live.reserveTasks(client.Name, tasks, s.config.MaxTasks)
}

// Quotas says how the limits on a client's open work stand.
func (s *Service) Quotas(client Client) []api.Quota {
	agreements, tasks := s.live.countsOf(client.Name)
	var quotas []api.Quota
	if !client.Admin && s.config.MaxOpen > 0 {
		quotas = append(quotas, api.Quota{Name: "open_agreements", Unit: api.UnitAgreements, Used: float64(agreements), Limit: float64(s.config.MaxOpen)})
	}
	if !client.Admin && s.config.MaxTasks > 0 {
		quotas = append(quotas, api.Quota{Name: "open_tasks", Unit: api.UnitTasks, Used: float64(tasks), Limit: float64(s.config.MaxTasks)})
	}
	return quotas
}
