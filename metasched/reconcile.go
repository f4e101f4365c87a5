package metasched

import (
	"context"
	"maps"
	"slices"

	"parley.example/parley/adapters"
)

// findings is how a survey differs from our records.
type findings struct {
	others   []adapters.Claim // what is taken, besides what we count already
	unknown  []string
	affected []string // agreements whose reservations are in new trouble, or out of it

	differences []difference
	unconfirmed []*reservation // held ones that the site takes for holds
	lingering   []*reservation // tombstones that the site has, or may have
	expired     []*reservation // tombstones whose window has ended
	youngest    int64          // when the last of those that are held was made
}

// difference is a held reservation that the site does not list just as we have it.
type difference struct {
	*reservation
	listed, covered bool
	at              adapters.Claim // what the site lists
}

// compare sets a survey against the book. Records that changed after the site's
// clock read since are passed over: the survey may be from before or after.
func compare(survey *adapters.Survey, book map[string]*reservation, since uint64, now int64) findings {
	var f findings
	listed := f.sort(survey, book, since, now)
	for _, key := range slices.Sorted(maps.Keys(book)) {
		r := book[key]
		if r.State == held {
			f.youngest = max(f.youngest, r.Made)
		}
		claim, isListed := listed[key]
		switch covered := isListed && claim.Covers(from(now, r.Claim)); {
		case r.changed > since:
		case r.State.tombstone() && r.reach() <= now:
			f.expired = append(f.expired, r)
		case r.State == releasing || r.State == released && isListed:
			f.lingering = append(f.lingering, r)
		case r.State == held && r.lastEnd() > now && (!covered || r.Pending != nil || !r.Covers(claim)):
			f.differences = append(f.differences, difference{r, isListed, covered, claim})
		}
	}
	return f
}

// sort takes in the site's reservations, and returns those that are in the book, by key.
func (f *findings) sort(survey *adapters.Survey, book map[string]*reservation, since uint64, now int64) map[string]adapters.Claim {
	listed := map[string]adapters.Claim{}
	for _, entry := range survey.Reservations {
		r := book[entry.Key]
		if r != nil {
			if listed[r.Key] = entry.Claim; entry.HeldUntil > 0 && r.State == held && r.changed <= since {
				f.unconfirmed = append(f.unconfirmed, r)
			}
		} else if entry.Key != "" && entry.End > now {
			f.unknown = append(f.unknown, entry.Name)
		}
		if entry.Leased {
			continue
		}
		if r == nil || r.changed <= since && !slices.ContainsFunc(r.claims(), func(c adapters.Claim) bool { return c.Covers(entry.Claim) }) {
			f.others = append(f.others, entry.Claim)
		}
	}
	return listed
}

// reconcile surveys a site, rebuilds its view, and has what differs mended.
func (p *Provider) reconcile(ctx context.Context, s *site) {
	p.mu.Lock()
	since, began, first := s.clock, p.config.Now(), s.view == nil
	p.mu.Unlock()

	survey, err := s.Adapter.Survey(ctx)
	if err == nil && first && s.checkpoint.Boot == 0 {
		err = p.saveCheckpoint(ctx, s, checkpoint{Boot: survey.Boot})
	}
	var f findings
	if err == nil {
		f = p.rebuild(s, survey, since)
	}
	p.mu.Lock()
	if p.finishRound(s, began, err); err != nil {
		f.affected = s.noteSilence(p.now(), p.config.Grace)
	}
	p.mu.Unlock()
	for _, id := range f.affected {
		p.nudge(id)
	}
	if err != nil || p.unconfirmed() {
		return
	}

	followUp := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.surveyBy(p.config.Now().Add(s.followUp()))
	}
	// Mending waits for agreements, and they may be waiting for the next survey.
	if !s.mending.TryLock() {
		followUp()
		return
	}
	p.calls.Go(func() {
		defer s.mending.Unlock()
		again, err := p.mend(ctx, s, survey, f, began.Unix())
		if err != nil && ctx.Err() == nil {
			p.config.Log.Warn("cannot reconcile a site", "site", s.Name, "error", err)
		}
		if again {
			followUp()
		}
	})
}

// rebuild makes the site's view anew. Placing the queue may be slow, so that is
// done on a copy of the book, and what changed meanwhile is added afterwards.
func (p *Provider) rebuild(s *site, survey *adapters.Survey, since uint64) findings {
	p.mu.Lock()
	book := maps.Clone(s.book)
	p.mu.Unlock()

	f := compare(survey, book, since, p.now())
	troubles := assess(survey, book, s.Name, p.now())
	maps.DeleteFunc(book, func(_ string, r *reservation) bool { return r.Lessee != "" }) // each counts in its lease's view
	s.notePool(survey.Pool)
	rules := s.Policy
	if survey.Policy != nil {
		rules = rules.Within(*survey.Policy)
		s.told.Store(survey)
	}
	view := adapters.NewView(survey, rules, f.others, claimsIn(book), p.now())
	load := len(survey.Running) + len(survey.Queued) + len(f.others)
	for _, n := range survey.Nodes {
		if n.Down {
			load++
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for key, r := range book {
		if s.book[key] != r {
			r.each(view.Release)
		}
	}
	for key, r := range s.book {
		if book[key] != r && r.Lessee == "" {
			r.each(view.Occupy)
		}
	}
	if len(f.unknown) > 0 && !slices.Equal(f.unknown, s.unknown) {
		p.config.Log.Warn("a site has reservations with Parley's tag that are not in the records; they are left alone",
			"site", s.Name, "reservations", f.unknown)
	}
	if load < s.load {
		s.opened(adapters.Instant(p.now()), p.now())
	}
	s.view, s.survey, s.others, s.load, s.unknown, s.forgets = view, survey, f.others, load, f.unknown, survey.Forgets
	s.rules = rules
	f.affected = s.noteHealth(survey, troubles, p.now())
	return f
}
