package sites

import (
	"context"
	"errors"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
)

// Refusal is a claim that a site did not grant in full.
type Refusal struct {
	Site  string
	Claim adapters.Claim
	Err   error
}

// Learn takes in the refusals of a transaction that has been aborted, and waits until
// the sites that were merely busy have been surveyed again. It returns the Faults of
// the other sites, by name, which the booking should not ask again. If suspend is set,
// a site that granted less than was asked takes no bookings at all for a while.
func (d *Directory) Learn(ctx context.Context, refusals []Refusal, suspend bool) map[string]error {
	closed := map[string]error{}
	var surveys Surveys
	for _, refusal := range refusals {
		d.config.Log.Warn("a site did not grant a reservation", "site", refusal.Site, "error", refusal.Err)
		suspended := suspend && errors.Is(refusal.Err, errShortGrant)
		var next *round
		if s := d.Find(refusal.Site); s != nil {
			next = s.foreign.noteRefusal(suspended)
		}
		switch {
		case suspended || errors.Is(refusal.Err, adapters.ErrDenied):
			closed[refusal.Site] = agreement.SiteRefused.Fault("refused (%v)", refusal.Err)
		case next == nil || !answered(refusal.Err):
			closed[refusal.Site] = agreement.Unavailable.Fault("did not confirm the reservation (%v)", refusal.Err)
		default:
			surveys = append(surveys, next)
		}
	}
	surveys.Await(ctx)
	return closed
}

// noteRefusal has the site surveyed, since its view did not foresee a refusal.
func (f *foreign) noteRefusal(suspend bool) *round {
	f.site.mu.Lock()
	defer f.site.mu.Unlock()
	if suspend {
		f.suspendedUntil = f.site.directory.now() + suspension
	}
	return f.nextRound()
}
