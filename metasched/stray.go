package metasched

import (
	"context"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/negotiation"
)

// maxStrays bounds the claims that a reservation remembers having given up.
const maxStrays = 8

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
