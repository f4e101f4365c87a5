package negotiation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// Limits on holds.
const (
	MaxHoldSeconds = 15 * 60
	MaxOpenHolds   = 10  // for each client
	maxGroup       = 255 // bytes in the name of a group
)

// Hold makes an offer binding for a short time: its agreement has all that it
// needs, but stays Pending until the client accepts it.
type Hold struct {
	Seconds int64 `json:"-"`
	Until   int64 `json:"until"`
	// Group names a set of the client's holds of which at most one is accepted.
	Group string `json:"group,omitempty"`
	// Approval is set by a provider if only an admin may accept it.
	Approval bool `json:"approval,omitzero"`
}

// Holds is the part of the service that makes, accepts and releases holds.
type Holds struct{ service *Service }

// Holds returns the service's holds.
func (s *Service) Holds() Holds { return Holds{service: s} }

func errTooManyHolds() error {
	return agreement.TooMany.Fault("you have %d open holds, which is the limit: accept or release one", MaxOpenHolds)
}

func (h Holds) prepare(ctx context.Context, request Request, hold *Hold) (*Change, api.Status, error) {
	s := h.service
	r := request.Record
	if hold.Seconds < 1 || hold.Seconds > MaxHoldSeconds || len(hold.Group) > maxGroup {
		return nil, api.Status{}, agreement.Invalid.Fault("a hold lasts from 1 to %d s, and its group's name has at most %d bytes", MaxHoldSeconds, maxGroup)
	}
	// This check saves the planning. The limit is enforced when the change is applied.
	if len(s.live.holdsOf(r.Owner)) >= MaxOpenHolds {
		return nil, api.Status{}, errTooManyHolds()
	}
	r.Hold = &Hold{Group: hold.Group}
	change, status, err := s.prepare(ctx, request)
	if err != nil {
		return nil, status, err
	}
	if r.State != api.Observed {
		if change.Undo != nil {
			change.Undo(ctx)
		}
		return nil, status, agreement.WrongState.Fault("this offer cannot be decided at once, so it cannot be held")
	}
	// The clock counts whole seconds, and the client is owed all of them.
	r.State = api.Pending
	r.Hold.Until = s.config.Now().Add(time.Second-1).Unix() + hold.Seconds
	return change, status, nil
}

// Open returns the client's open holds, oldest first.
func (h Holds) Open(client Client) ([]api.Status, error) {
	var all []api.Status
	for _, id := range h.service.live.holdsOf(client.Name) {
		switch status, err := h.service.Get(client, id); {
		case agreement.CodeOf(err) == agreement.NotFound: // it is not durable yet
		case err != nil:
			return nil, err
		default:
			all = append(all, status)
		}
	}
	return all, nil
}

// Approvals returns, to an admin, the agreements that wait for one to accept them.
func (h Holds) Approvals(admin Client) ([]api.Status, error) {
	s := h.service
	var all []api.Status
	for _, id := range s.live.allHolds() {
		if r, err := s.ownRecord(admin, id); err == nil && r.Hold != nil && r.Hold.Approval {
			status, err := s.Get(admin, id)
			if err != nil {
				return nil, err
			}
			all = append(all, status)
		}
	}
	return all, nil
}

// Accept makes an agreement of a hold, and releases the others of its group in
// the same change. Accepting it again changes nothing.
func (h Holds) Accept(ctx context.Context, client Client, id string) (api.Status, error) {
	s := h.service
	if _, err := s.record(client, id); err != nil {
		return api.Status{}, err
	}
	err := s.Update(context.WithoutCancel(ctx), id, func(r *Record) (*Change, error) {
		if r.Hold == nil || r.State != api.Pending || r.Hold.Until <= s.now() {
			return nil, nil
		}
		if r.Hold.Approval && !client.Admin {
			return nil, agreement.Forbidden.Fault("it waits for an admin's approval")
		}
		planned, err := s.provider(r).Describe(r)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(planned.Tasks, func(t api.TaskStatus) bool { return t.End.Unix() <= s.now() }) {
			r.Problem = "the time of a task passed before the hold was accepted"
			return s.end(r, api.Rejected)
		}
		if s.config.ConfirmHold != nil {
			if err := s.config.ConfirmHold(ctx, r); err != nil {
				return nil, err
			}
		}
		r.AcceptedLate = len(planned.Tasks) > 0 && planned.Start.Unix()+1 < s.now()
		change := ChangeOf(r)
		group := r.Hold.Group
		r.State = api.Observed
		r.Hold = nil
		if group == "" {
			return change, nil
		}
		return change, h.releaseGroup(change, r, group)
	})
	if err != nil {
		return api.Status{}, err
	}
	status, err := s.Get(client, id)
	if err == nil && !status.Expires.IsZero() {
		return status, agreement.Expired.In("hold "+id, "%s: make the offer again", cmp.Or(status.Problem, "it has lapsed or was released"))
	}
	return status, err
}

func (h Holds) releaseGroup(change *Change, accepted *Record, group string) error {
	s := h.service
	for _, id := range s.live.holdsOf(accepted.Owner) {
		sibling, err := ReadRecord(s.config.Store, id)
		if agreement.CodeOf(err) == agreement.NotFound {
			continue
		}
		if err != nil {
			return err
		}
		if id == accepted.ID || sibling.State.Final() || sibling.Hold == nil || sibling.Hold.Group != group {
			continue
		}
		sibling.Problem = "another hold of its group was accepted"
		release, err := s.end(sibling, api.Rejected)
		if err != nil {
			return err
		}
		change.Merge(release)
	}
	return nil
}

// ReleaseGroup releases all of the client's open holds in a group.
func (h Holds) ReleaseGroup(ctx context.Context, owner, group string) error {
	for _, id := range h.service.live.holdsOf(owner) {
		err := h.release(ctx, owner, id, func(hold *Hold) bool { return hold.Group == group })
		if err != nil && agreement.CodeOf(err) != agreement.NotFound {
			return err
		}
	}
	return nil
}

// Release gives up one of the client's holds, unless it has been accepted. An admin
// who releases a request that waits for approval refuses it.
func (h Holds) Release(ctx context.Context, client Client, id string) (api.Status, error) {
	if _, err := h.service.record(client, id); err != nil {
		return api.Status{}, err
	}
	if err := h.release(ctx, client.Name, id, func(*Hold) bool { return true }); err != nil {
		return api.Status{}, err
	}
	status, err := h.service.Get(client, id)
	if err == nil && status.Expires.IsZero() {
		return status, agreement.WrongState.In("hold "+id, "it has already been accepted or approved: terminate the agreement instead")
	}
	return status, err
}

func (h Holds) release(ctx context.Context, by, id string, chosen func(*Hold) bool) error {
	return h.service.Update(context.WithoutCancel(ctx), id, func(r *Record) (*Change, error) {
		if r.Hold == nil || !chosen(r.Hold) {
			return nil, nil
		}
		r.Problem = "the hold was released"
		if r.Hold.Approval && by != r.Owner {
			r.Problem = refusedByAdmin
		}
		return h.service.end(r, api.Rejected)
	})
}

// refusedByAdmin is the problem of a request that did not get its approval.
const refusedByAdmin = "an admin refused it"
