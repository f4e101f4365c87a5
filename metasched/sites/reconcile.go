package sites

import (
	"context"
	"errors"
	"slices"

	"parley.example/parley/adapters"
)

// comparison is how a survey differs from the book.
type comparison struct {
	others  []adapters.Claim // what is taken, besides what the view counts already
	unknown []string         // reservations with Parley's tag that are not in the book

	differences []difference
	unconfirmed []*Reservation // held reservations that the site still takes for holds
	lingering   []*Reservation // tombstones that the site has, or may have
	expired     []*Reservation // tombstones whose time has passed
	youngest    int64          // when the last held reservation was made
	unlisted    []*Reservation // held reservations that the survey lacks, even if they have changed since it began
}

// difference is a held reservation that the site does not list just as the book has it.
type difference struct {
	*Reservation
	isListed bool
	listed   adapters.Claim
	covered  bool // the listed claim covers what is left of the reservation's
}

// compare sets a survey against the book. Entries that are newer than version are
// passed over, since the survey may be from before or after they changed.
func compare(survey *adapters.Survey, ours *entries, version uint64, now int64) comparison {
	var c comparison
	listed := c.readSurvey(survey, ours, version, now)
	for key, r := range ours.Scan {
		if r.sublet() {
			continue // the site knows only the reservation that it lies in
		}
		if r.State == Held {
			c.youngest = max(c.youngest, r.Made)
		}
		claim, isListed := listed[key]
		covered := isListed && claim.Covers(remainder(r.Claim, now))
		if r.State == Held && !isListed && r.lastEnd() > now {
			c.unlisted = append(c.unlisted, r)
		}
		switch {
		case r.version > version:
		case r.State.tombstone() && r.reach() <= now:
			c.expired = append(c.expired, r)
		case r.State == Releasing || r.State == Released && isListed:
			c.lingering = append(c.lingering, r)
		case r.State == Held && r.lastEnd() > now && (!covered || r.Pending != nil || !r.Covers(claim)):
			c.differences = append(c.differences, difference{Reservation: r, isListed: isListed, listed: claim, covered: covered})
		}
	}
	return c
}

// readSurvey takes in the site's reservations, and returns those that are in the book, by key.
func (c *comparison) readSurvey(survey *adapters.Survey, ours *entries, version uint64, now int64) map[string]adapters.Claim {
	listed := map[string]adapters.Claim{}
	for _, entry := range survey.Reservations {
		r, known := ours.Get(entry.Key)
		if known {
			listed[entry.Key] = entry.Claim
		} else if entry.Key != "" && entry.End > now {
			c.unknown = append(c.unknown, entry.Name)
		}
		if known && r.version > version {
			continue
		}
		if known && r.State == Held && entry.HeldUntil > 0 {
			c.unconfirmed = append(c.unconfirmed, r)
		}
		switch {
		case entry.Leased || known && r.accountsFor(entry.Claim):
		case known && r.State == Held:
			c.others = append(c.others, entry.Beyond(r.Claim))
		default:
			c.others = append(c.others, entry.Claim)
		}
	}
	return listed
}

// reconcile surveys the site, rebuilds its view, and has what differs mended.
func (f *foreign) reconcile(ctx context.Context) {
	s, d := f.site, f.site.directory
	began := f.clock()
	var version uint64
	s.locked(func() { version = s.book.version })

	survey, err := s.Adapter.Survey(ctx)
	if err == nil && s.survey.Load() == nil && f.mender.checkpoint.Boot == 0 {
		err = f.mender.saveCheckpoint(ctx, checkpoint{Boot: survey.Boot})
	}
	var found comparison
	var affected []string
	if err == nil {
		found, affected = f.rebuild(survey, version)
	}
	s.locked(func() {
		f.finishRound(began, err)
		if err != nil {
			affected = f.noteSilence()
		}
	})
	for _, owner := range affected {
		d.notify(owner)
	}
	switch {
	case d.Guard.unconfirmed():
	case errors.Is(err, adapters.ErrGone):
		d.logPending("the removal of a site", f.retire(ctx))
	case err == nil:
		f.mender.mendInBackground(survey, found, began.Unix())
	}
}

// rebuild makes the site's view anew, and returns the owners for whom the survey has
// news. Placing the queue may be slow, so that is done on a copy of the book, and
// what has changed meanwhile is added afterwards.
func (f *foreign) rebuild(survey *adapters.Survey, version uint64) (comparison, []string) {
	s, now := f.site, f.site.directory.now()
	before := s.Book()
	found := compare(survey, before, version, now)
	found.unknown = slices.DeleteFunc(found.unknown, s.directory.records)
	faults := findFaults(survey, before, s.Name, now)
	rules := s.Policy
	if survey.Policy != nil {
		rules = rules.Within(*survey.Policy)
	}
	view := adapters.NewView(survey, rules, found.others, claimsOutsideLeases(before), now)
	load := len(survey.Running) + len(survey.Queued) + len(found.others) + len(downNodes(survey))
	wages := wagesOf(survey.Nodes)
	f.notePool(survey.Pool)
	var forSale *adapters.Pool
	if !s.Team && survey.Gap == 0 {
		forSale = poolOf(survey.Nodes)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	eachNotIn(before, &s.book.entries, view.Release)
	eachNotIn(&s.book.entries, before, view.Occupy)
	if len(found.unknown) > 0 && !slices.Equal(found.unknown, f.unknown) {
		s.directory.config.Log.Warn("a site has reservations with Parley's tag that are not in the records; they are left alone",
			"site", s.Name, "reservations", found.unknown)
	}
	if load < f.load || s.book.view == nil {
		s.noteOpening(forever) // a survey does not say what has ended, nor when it would have
	}
	if s.book.view == nil && len(s.leased.backings) > 0 {
		f.keeper.wake.Raise() // a crash may have cut its last round short
	}
	s.survey.Store(survey)
	s.book.view = view
	s.limits.rules = rules
	s.rates.Wages = wages
	f.surveyedAt = now
	f.others = found.others
	f.unknown = found.unknown
	f.load = load
	f.forSale = forSale
	s.leased.rebuild()
	return found, f.noteHealth(survey, faults)
}

// claimsOutsideLeases returns what a book counts for in the site's own view.
func claimsOutsideLeases(b *entries) []adapters.Claim {
	var claims []adapters.Claim
	eachNotIn(b, &entries{}, func(c adapters.Claim) { claims = append(claims, c) })
	return claims
}

// eachNotIn visits the claims, outside leases, of the entries that one book has and another does not.
func eachNotIn(b, other *entries, visit func(adapters.Claim)) {
	for key, r := range b.Scan {
		if same, _ := other.Get(key); same != r && r.Lessee == "" {
			r.eachClaim(visit)
		}
	}
}

// retire removes a site that is gone, once the owners have left it. Until then it reminds them.
func (f *foreign) retire(ctx context.Context) error {
	s, d := f.site, f.site.directory
	var tombstones []*Reservation
	inUse := false
	for _, r := range s.Book().Scan {
		if r.State.tombstone() {
			tombstones = append(tombstones, r)
		} else if r.reach() > d.now() {
			inUse = true
			d.notify(r.Owner)
		}
	}
	if err := d.purge(ctx, tombstones); err != nil || inUse {
		return err
	}
	if err := errors.Join(d.owners.SiteGone(ctx, s.Name), f.mender.deleteCheckpoint(ctx)); err != nil {
		return err
	}
	d.remove(s)
	return nil
}
