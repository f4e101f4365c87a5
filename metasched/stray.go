package metasched

import (
	"context"
	"errors"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/negotiation"
)

// maxStrays bounds the claims that a reservation remembers having given up.
const maxStrays = 8

// goBack asks one site for the Claim of each reservation, and returns those for
// which it has had the last word. If that was a refusal, the next survey finds it.
func (p *Provider) goBack(waiting []*reservation) (settled []*reservation, _ error) {
	for {
		r, err := p.amendAll(waiting, func(r *reservation) adapters.Claim { return r.Claim })
		if err == nil {
			return append(settled, waiting...), nil
		} else if !refused(err) {
			return settled, err
		}
		if !errors.Is(err, adapters.ErrBusy) || !p.inOurOwnWay(r) {
			settled = append(settled, r)
		}
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(other *reservation) bool { return other == r })
	}
}

// inOurOwnWay reports whether the site may have given a reservation's place to
// another part of a change that is being undone.
func (p *Provider) inOurOwnWay(r *reservation) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.site(r.Site).book {
		if other.Key != r.Key && (other.State == releasing && other.Overlaps(r.Claim) || other.Pending != nil && other.State.occupies() && other.Pending.Overlaps(r.Claim)) {
			return true
		}
	}
	return false
}

// giveUpPending settles a reservation on its Claim. A call that asked for its
// Pending may still land, or the site may have refused to go back.
func (r *reservation) giveUpPending() {
	if r.Pending == nil {
		return
	}
	if !r.Covers(*r.Pending) && !slices.ContainsFunc(r.Strays, r.Pending.Equal) {
		r.Strays = append(slices.Clone(r.Strays[max(0, len(r.Strays)-maxStrays+1):]), *r.Pending)
	}
	r.Reach, r.Pending = max(r.Reach, r.lastEnd()), nil
}

// reach returns a time by which the site has let go, whichever of our calls it heard last.
func (r *reservation) reach() int64 { return max(r.lastEnd(), r.Reach) }

// strayed reports whether a listed claim is one that we gave up, and so not the admin's doing.
func (r *reservation) strayed(listed adapters.Claim) bool {
	return r.Kept <= r.End && !r.Equal(listed) && slices.ContainsFunc(r.Strays, listed.Equal)
}

// recall has a site go back to a reservation's Claim. One that refuses is not asked again.
func (p *Provider) recall(ctx context.Context, record *negotiation.Record, r *reservation, listed adapters.Claim) (*negotiation.Change, error) {
	r.Strays = slices.DeleteFunc(slices.Clone(r.Strays), listed.Equal)
	switch err := p.amend(r, r.Claim); {
	case err == nil:
		return p.report(record, r, ReservationRemade, "was put back as agreed, after a change that came late or was refused")
	case refused(err):
		return nil, p.save(ctx, []*reservation{r})
	default:
		return nil, err
	}
}
