package metasched

import (
	"context"
	"errors"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/negotiation"
)

// Check implements negotiation.Provider.
func (p *Provider) Check(asked negotiation.Request) error {
	_, err := p.reader.offerRequest(asked)
	return err
}

// Quote implements negotiation.Provider.
func (p *Provider) Quote(ctx context.Context, asked negotiation.Request) (api.Status, error) {
	r, err := p.reader.offerRequest(asked)
	if err != nil {
		return api.Status{}, err
	}
	return p.quote(ctx, r)
}

func (p *Provider) quote(ctx context.Context, r *request) (api.Status, error) {
	status, err := p.booker.quote(ctx, &r.Request)
	if err == nil {
		return status, nil
	}
	need, err := p.needOfOffer(r, err)
	if need == nil {
		return api.Status{}, err
	}
	err = withRemark(err, "booking it would bid for "+need.String())
	if remark, ok := errors.AsType[*LeaseRemark](err); ok {
		remark.Fault.MayLease = true
	}
	return api.Status{}, err
}

// Counter implements negotiation.Provider.
func (p *Provider) Counter(ctx context.Context, asked negotiation.Request) ([]negotiation.Counter, error) {
	r, err := p.reader.offerRequest(asked)
	if err != nil {
		return nil, err
	}
	return p.booker.counters(ctx, &r.Request)
}

// Prepare implements negotiation.Provider.
func (p *Provider) Prepare(ctx context.Context, asked negotiation.Request) (*negotiation.Change, api.Status, error) {
	r, err := p.reader.offerRequest(asked)
	if err != nil {
		return nil, api.Status{}, err
	}
	change, status, err := p.prepare(ctx, r)
	r.retainFiles(change)
	return change, status, err
}

func (p *Provider) prepare(ctx context.Context, r *request) (*negotiation.Change, api.Status, error) {
	if r.record.Hold != nil {
		p.sites.ForgetAcceptedHolds(r.Client, func(id string) bool { return isAccepted(p.config.Store, id) })
	}
	b, refusal := p.booker.book(ctx, &r.Request)
	if refusal != nil {
		need, refusal := p.needOfOffer(r, refusal)
		if need == nil {
			return nil, api.Status{}, refusal
		}
		return p.awaitMarket(r, need)
	}
	s := p.newStep(r.record, nil)
	if r.Kind == placement.Renegotiate {
		p.timetables.Remove(r.ID)
		s.table = r.Prior.Timetable
	}
	s.commit(r, b)
	s.dueNow = s.dueNow || r.hasFiles // so that its uploads are on their way at once
	if err := s.flush(); err != nil {
		s.undo(ctx)
		return nil, api.Status{}, err
	}
	status := describe(r.record, &s.table.Schedule, s.table.Tasks, s.now)
	for i := range status.Tasks {
		status.Tasks[i].ReservationState = api.Held
	}
	return s.change, status, nil
}

func isAccepted(records store.Reader, id string) bool {
	record, err := negotiation.ReadRecord(records, id)
	return err == nil && record.Hold == nil
}
