package sites

import (
	"context"
	"errors"
	"slices"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// mender acts on the differences between a site's survey and Parley's book.
type mender struct {
	site   *Site
	caller *caller

	// busy is held while a survey's findings are acted on. It guards the rest.
	busy       sync.Mutex
	checkpoint checkpoint
	// seenBoot is the Boot of the last survey that was mended, and seenBootAt is when it was first seen.
	seenBoot, seenBootAt int64
}

const checkpoints store.Table[checkpoint] = "checkpoints" // by site

// checkpoint tells a reservation that a crash of the site lost from one that its admin removed.
type checkpoint struct {
	Boot int64 `json:"boot"` // when the scheduler started, as last seen
	// SafeBefore is a time before which all reservations had reached the site's disk.
	SafeBefore int64 `json:"safe_before"`
}

func (m *mender) loadCheckpoint() error {
	stored, err := checkpoints.Get(m.site.directory.config.Store, m.site.Name)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	m.checkpoint = *stored
	return nil
}

func (m *mender) saveCheckpoint(ctx context.Context, c checkpoint) error {
	change := &negotiation.Change{After: func(context.Context) { m.checkpoint = c }}
	checkpoints.Put(&change.Writes, m.site.Name, &c)
	return m.site.directory.owners.Apply(ctx, change)
}

func (m *mender) deleteCheckpoint(ctx context.Context) error {
	change := &negotiation.Change{}
	checkpoints.Delete(&change.Writes, m.site.Name)
	return m.site.directory.owners.Apply(ctx, change)
}

// mendInBackground acts on a comparison. Mending waits for owners, and they may be
// waiting for the next survey, so the watcher must not wait for it.
func (m *mender) mendInBackground(survey *adapters.Survey, found comparison, began int64) {
	if !m.busy.TryLock() {
		m.site.locked(m.site.foreign.followUp)
		return
	}
	d := m.site.directory
	d.work.Go(func(ctx context.Context) {
		defer m.busy.Unlock()
		again, err := m.mend(ctx, survey, found, began)
		d.logPending("a difference at "+m.site.Name, err)
		if again {
			m.site.locked(m.site.foreign.followUp)
		}
	})
}

// mend acts on the comparison with a survey that began at the given time. It reports
// whether the site should be surveyed again soon.
func (m *mender) mend(ctx context.Context, survey *adapters.Survey, found comparison, began int64) (again bool, err error) {
	d := m.site.directory
	// A deleted reservation that a crash brought back may be in the way of one that the crash lost.
	d.release(ctx, found.lingering)
	again = len(found.lingering) > 0

	restarted := survey.Boot != m.checkpoint.Boot
	if survey.Boot != m.seenBoot {
		m.seenBoot = survey.Boot
		m.seenBootAt = d.now()
	}
	var errs []error
	for _, diff := range found.differences {
		forgotten := restarted && diff.Made >= m.checkpoint.SafeBefore
		if !forgotten && diff.Pending == nil && diff.covered && !diff.isLateChange(diff.listed) {
			continue // the site holds more than was asked, which does no harm
		}
		again = true
		errs = append(errs, m.mendFor(ctx, diff.Reservation, func(isHold bool) (*Finding, error) {
			return m.mendDifference(ctx, diff, forgotten, isHold)
		}))
	}
	for _, r := range found.unconfirmed {
		errs = append(errs, m.mendFor(ctx, r, func(isHold bool) (*Finding, error) {
			if isHold || r.Pending != nil || m.site.Reservation(r.Key) != r {
				return nil, nil
			}
			return nil, m.caller.amend(r.clone(), r.Claim) // any amendment confirms a hold
		}))
	}
	err = errors.Join(append(errs, d.purge(ctx, found.expired))...)

	mayForget := func() bool {
		return survey.Forgets > 0 && found.youngest > 0 && found.youngest >= m.checkpoint.SafeBefore
	}
	// A reservation that was being changed has not been mended. Until a survey lists all
	// that the restart may have lost, their absence must not be put down to the admin.
	mayBeLost := func(r *Reservation) bool { return m.checkpoint.SafeBefore <= r.Made && r.Made <= m.seenBootAt }
	switch {
	case err != nil:
	case restarted && slices.ContainsFunc(found.unlisted, mayBeLost):
		again = true
	case restarted:
		err = m.saveCheckpoint(ctx, checkpoint{Boot: survey.Boot, SafeBefore: m.checkpoint.SafeBefore})
	case mayForget():
		err = m.saveCheckpoint(ctx, checkpoint{Boot: survey.Boot, SafeBefore: began - survey.Forgets})
	}
	return again || mayForget(), err
}

// mendFor calls mend while nothing else changes a reservation.
func (m *mender) mendFor(ctx context.Context, r *Reservation, mend func(isHold bool) (*Finding, error)) error {
	if r.Backing != nil {
		return m.site.foreign.keeper.mend(ctx, mend)
	}
	return m.site.directory.owners.Mend(ctx, r.Owner, mend)
}

// endSlack is how many seconds before its end a reservation may be missing from its site
// without being lost. The two clocks may differ, and nobody should pay a penalty for that.
const endSlack = 2 * 60

// mendDifference asks again for what the site forgot in a crash, or never confirmed.
// Anything else is the doing of the site's admin, which is recorded and not undone.
func (m *mender) mendDifference(ctx context.Context, diff difference, forgotten, isHold bool) (*Finding, error) {
	d := m.site.directory
	if m.site.Reservation(diff.Key) != diff.Reservation {
		return nil, nil // it has changed since the survey
	}
	r := diff.clone()
	if !isHold {
		r.HeldUntil = 0
	}
	switch {
	case diff.isListed && r.Pending != nil:
		return nil, d.settle(ctx, []*Reservation{r})
	case r.End <= d.now(): // it has run its course, so nothing is lost
		r.abandonPending()
		r.Kept = 0
		return nil, d.save(ctx, []*Reservation{r})
	case r.isLateChange(diff.listed):
		return m.undoLateChange(ctx, r, diff.listed)
	case diff.isListed && !forgotten:
		return d.lose(r, "was changed at the site"), nil
	case r.Pending != nil && r.Pending.End <= d.now(): // it may have run out in a place that was never agreed
		return m.remade(r, "a change that was cut short", m.caller.reserve(r))
	case !forgotten && r.End-d.now() <= min(endSlack, r.Length()/2):
		return nil, nil // by the site's clock it may have ended
	case !forgotten:
		return d.lose(r, "was removed at the site"), nil
	case diff.isListed:
		return m.remade(r, "a crash of the site", m.caller.amend(r, r.Claim))
	}
	return m.remade(r, "a crash of the site", m.caller.reserve(r))
}

// remade returns the finding for a reservation that was asked for again, given the site's answer.
func (m *mender) remade(r *Reservation, cause string, answer error) (*Finding, error) {
	d := m.site.directory
	switch {
	case answer == nil || errors.Is(answer, errShortGrant): // the next survey judges a short grant
		return d.finding(r.settledOn(r.Claim), "was made again after "+cause), nil
	case answered(answer):
		return d.lose(r, "was lost in "+cause+", and the site did not grant it again"), nil
	}
	return nil, answer
}

// undoLateChange has a site go back to a reservation's Claim. A site that refuses is not asked again.
func (m *mender) undoLateChange(ctx context.Context, r *Reservation, listed adapters.Claim) (*Finding, error) {
	d := m.site.directory
	r.Abandoned = slices.DeleteFunc(slices.Clone(r.Abandoned), listed.Equal)
	err := m.caller.amend(r, r.Claim)
	switch {
	case err == nil:
		return d.finding(r, "was put back as agreed, after a change that came late or was refused"), nil
	case answered(err):
		return nil, d.save(ctx, []*Reservation{r})
	}
	return nil, err
}
