package negotiation

import (
	"context"
	"errors"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/agenda"
)

// advance handles an agreement's timer.
func (s *Service) advance(ctx context.Context, key string) error {
	_, id := agenda.Split(key)
	return s.Update(ctx, id, func(r *Record) (*Change, error) {
		switch now := s.now(); {
		case r.wakeAt() > now:
			return nil, nil
		case r.State.Terminating():
			return s.finishTermination(ctx, r)
		case r.Hold != nil:
			r.Problem = "the hold lapsed"
			if r.Hold.Approval {
				r.Problem = "no admin approved it in time"
			}
			return s.end(r, api.Rejected)
		case r.Due <= now && r.Undecided:
			return s.decideInTurn(ctx, r)
		case r.Due <= now && (r.Expires == 0 || r.Due <= r.Expires):
			return s.provider(r).Advance(ctx, r)
		case r.State == api.Pending:
			r.Problem = "it expired before it was decided"
			return s.end(r, api.Rejected)
		}
		return s.end(r, api.Complete)
	})
}

// end returns the change that gives an agreement a final state and frees what it holds.
func (s *Service) end(r *Record, final api.State) (*Change, error) {
	r.State = final
	if r.Undecided {
		return ChangeOf(r), nil
	}
	return s.provider(r).End(r)
}

// Terminate asks for the end of one of the client's agreements or holds, and
// says how it then stands. The request is durable before it is acted on, and
// overtakes a decision or a renegotiation that is under way.
func (s *Service) Terminate(ctx context.Context, client Client, id string) (api.Status, error) {
	if _, err := s.record(client, id); err != nil {
		return api.Status{}, err
	}
	ctx = context.WithoutCancel(ctx)
	err := s.updateOutOfTurn(ctx, id, func(r *Record) (*Change, error) {
		if r.State.Terminating() {
			return nil, nil
		}
		if r.Hold != nil && r.Hold.Approval && client.Name != r.Owner {
			r.Problem = refusedByAdmin
		}
		r.State += "AndTerminating"
		r.Ending = s.now()
		return ChangeOf(r), nil
	})
	if err != nil {
		return api.Status{}, err
	}
	err = s.Update(ctx, id, func(r *Record) (*Change, error) { return s.finishTermination(ctx, r) })
	if err != nil {
		return api.Status{}, err
	}
	status, err := s.Get(client, id)
	if err == nil && !status.State.Final() && !status.State.Terminating() {
		return status, agreement.WrongState.In("agreement "+id, "it cannot be terminated: %s", status.Problem)
	}
	return status, err
}

// finishTermination acts on a stored request to terminate. The work may turn out to have ended
// first, and the provider may refuse.
func (s *Service) finishTermination(ctx context.Context, r *Record) (*Change, error) {
	if !r.State.Terminating() {
		return nil, nil
	}
	if r.State.Agreed() && r.Due <= r.Ending {
		// Catch up with what happened before the request, which may be the end.
		change, err := s.provider(r).Advance(ctx, r)
		if err != nil {
			return nil, err
		}
		if err := s.Apply(ctx, change); err != nil || r.State.Final() {
			return nil, err
		}
	}
	ended := *r
	change, err := s.end(&ended, api.Terminated)
	if refusal, ok := errors.AsType[*agreement.Fault](err); ok {
		r.Problem = refusal.Error()
		if r.State.Agreed() {
			r.State = api.Observed
		} else {
			r.State = api.Pending
		}
		return ChangeOf(r), nil
	}
	return change, err
}
