package metasched

import (
	"cmp"
	"context"
	"errors"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

// maxAttempts bounds how often one offer is planned and tried at the sites.
const maxAttempts = 3

// Prepare implements negotiation.Provider.
func (p *Provider) Prepare(ctx context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
	o, err := p.newOrder(r)
	if err != nil {
		return nil, api.Status{}, err
	}
	return p.prepare(ctx, o)
}

func (p *Provider) prepare(ctx context.Context, o *order) (*negotiation.Change, api.Status, error) {
	if o.Record.Hold != nil {
		p.forgetAccepted(o.Record.Owner)
	}
	b, err := p.book(ctx, o)
	if err != nil {
		need, err := p.needOfOffer(o, err)
		if need != nil {
			change, status := p.awaitMarket(o, need)
			return change, status, nil
		}
		return nil, api.Status{}, err
	}
	change, s := p.commit(o, b)
	return change, describe(o.Record, s, b.tasks, p.now(), func(*task) api.ReservationState { return api.Held }), nil
}

// book returns a booking that every site holds, or leaves all as it was.
func (p *Provider) book(ctx context.Context, o *order) (*booking, error) {
	var unpaid, refused error
	for attempt := 1; ; attempt++ {
		var b *booking
		err := p.withFreshViews(ctx, o, func() (err error) {
			b, err = p.claim(o)
			return err
		})
		if err != nil {
			return nil, cmp.Or(unpaid, refused, err)
		}
		if name, refusal := p.vet(o, b); refusal != nil {
			if err := p.abort(ctx, b); err != nil {
				return nil, err
			}
			if refused = agreement.CodeOf(refusal).In("site "+name, "it %v", refusal); !o.close(name, refusal) {
				return nil, refused
			}
			continue
		}
		if err := p.escrow(o, b); err != nil {
			if err := cmp.Or(p.abort(ctx, b), unpaid); err != nil {
				return nil, err
			}
			// A client who cannot pay may still fit at the sites that are free of charge.
			unpaid = err
			for _, s := range p.sites() {
				if s.priced() {
					o.close(s.Name, agreement.NeverFits.Fault("has a price"))
				}
			}
			continue
		}
		failures, err := p.hold(ctx, b)
		if err != nil || len(failures) == 0 {
			return b, err
		}
		if err := p.abort(ctx, b); err != nil {
			return nil, err
		}
		if attempt >= maxAttempts {
			return nil, agreement.SiteRefused.In("site "+failures[0].site, "it refused the reservation, and nothing has changed: %v", failures[0].err)
		}
		p.learn(ctx, o, failures)
	}
}

// distrustSeconds is how long a site takes no bookings after a short grant.
const distrustSeconds = 60

func (p *Provider) logFailure(err error, id string) {
	if err != nil && p.stopping.Err() == nil {
		p.config.Log.Warn("a step is left to reconciliation", "agreement", id, "error", err)
	}
}

// learn keeps the next plan from asking for what was just refused.
func (p *Provider) learn(ctx context.Context, o *order, failures []failure) {
	if o.refused == nil {
		o.refused = map[string][]adapters.Claim{}
	}
	var rounds []*round
	for _, f := range failures {
		p.config.Log.Warn("a site did not grant a reservation", "site", f.site, "error", f.err)
		p.mu.Lock()
		next, stinted := p.site(f.site).nextRound(p.config.Now()), errors.Is(f.err, errShortGrant) && o.prior == nil
		if stinted {
			p.site(f.site).stinted = p.now() + distrustSeconds
		}
		p.mu.Unlock()
		switch {
		case errors.Is(f.err, adapters.ErrDenied) || stinted:
			o.close(f.site, agreement.SiteRefused.Fault("refused (%v)", f.err))
		case refused(f.err):
			o.refused[f.site], rounds = append(o.refused[f.site], f.claim), append(rounds, next)
		default:
			o.close(f.site, agreement.Unavailable.Fault("did not confirm the reservation (%v)", f.err))
		}
	}
	for _, r := range rounds {
		r.await(ctx, nil)
	}
}
