package negotiation

import (
	"context"
	"fmt"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// Renegotiated is the event of an agreement that has new terms.
const Renegotiated api.EventType = "agreement.renegotiated"

// Revision is a request for new terms.
type Revision struct {
	// Revise returns the new offer, given the agreement as it stands.
	Revise func(agreement.Agreement) (*agreement.Document, error)
	// Key is as in a Creation, and Request is the bytes that it must go with.
	Key     string
	Request []byte
}

// Renegotiate replaces the terms of one of the client's live agreements, which
// keeps its id. A refusal alters nothing.
func (s *Service) Renegotiate(ctx context.Context, client Client, id string, revision Revision) (api.Status, error) {
	if _, err := s.record(client, id); err != nil {
		return api.Status{}, err
	}
	attempt, err := s.keys.Begin(ctx, client.Name, revision.Key, keyedRequest(id, revision.Request))
	if err != nil {
		return api.Status{}, err
	}
	defer attempt.End()
	if attempt.Earlier != nil {
		return s.Get(client, id)
	}
	abandoned := ctx.Done()
	ctx = context.WithoutCancel(ctx)
	revised := false
	err = s.Update(ctx, id, func(r *Record) (*Change, error) {
		change, err := s.revise(ctx, client, r, revision, abandoned)
		if err != nil {
			return nil, err
		}
		attempt.Record(&change.Writes, keyResult{id})
		change.Merge(&Change{After: func(context.Context) { revised = true }})
		return change, nil
	})
	if err != nil {
		return api.Status{}, err
	}
	status, err := s.Get(client, id)
	if err == nil && !revised {
		return status, notRenegotiable(id, status.State)
	}
	return status, err
}

func notRenegotiable(id string, state api.State) error {
	return agreement.WrongState.In("agreement "+id, "it is %s, and only one that is Observed can be renegotiated", state)
}

func (s *Service) revise(ctx context.Context, client Client, r *Record, revision Revision, abandoned <-chan struct{}) (*Change, error) {
	if r.State != api.Observed {
		return nil, notRenegotiable(r.ID, r.State)
	}
	status, err := s.describe(r)
	if err != nil {
		return nil, err
	}
	prior, err := ReadOffer(s.config.Store, r.ID)
	if err != nil {
		return nil, err
	}
	offer, err := revision.Revise(agreement.Agreement{Status: r.complete(status), Offer: prior})
	if err != nil {
		return nil, err
	}
	tasks, err := s.intake.weigh(client, offer)
	if err != nil {
		return nil, err
	}
	source := offer.Source()
	was := r.Size
	r.Size = tasks
	r.setSize(api.Status{}, source)
	if err := client.Charge(r.Size); err != nil { // the answer reads as much, and must not be refused after the change
		return nil, err
	}
	release, err := s.reserveTasks(client, r.Size-was)
	if err != nil {
		return nil, err
	}
	defer release()
	template, err := s.intake.comply(offer)
	if err != nil {
		return nil, err
	}
	request, err := s.intake.revision(r, prior, offer, template)
	if err != nil {
		return nil, err
	}
	request.Abandoned = abandoned
	change, plan, err := s.prepare(ctx, request)
	if err != nil {
		return nil, completeAlternative(err, r, template)
	}
	change.Writes.Put(offers, priorOffer(r), prior.Source())
	change.Writes.Put(offers, r.ID, source)
	r.setSize(plan, source)
	r.Revision++
	change.Events = append(change.Events, r.Event(Renegotiated, fmt.Sprint("revision ", r.Revision)))
	return change, nil
}
