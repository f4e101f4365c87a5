package sites

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/negotiation"
)

// Transaction is a set of changes whose room has been claimed. The caller must
// Hold it and then Commit it, or Abort it. If an agreement owns the reservations
// already, the caller has that agreement's turn.
type Transaction struct {
	Changes
	directory *Directory
	recorded  bool // the intent is in the store, so the sites may have heard of it
}

// Hold records the intent, and then asks the foreign sites, all at once. After a
// refusal the caller must Abort. An error is the store's, and nothing more can be done.
func (t *Transaction) Hold(ctx context.Context) ([]Refusal, error) {
	asked := foreignOnly(slices.Collect(t.gaining()))
	if len(asked) == 0 {
		return nil, nil
	}
	t.recorded = true
	if err := t.directory.save(ctx, asked); err != nil {
		return nil, err
	}
	// A site hears that a reservation shrinks only once that can no longer be undone.
	asked = slices.DeleteFunc(asked, (*Reservation).shrinks)

	found := make(chan Refusal, len(asked))
	var calls sync.WaitGroup
	for _, here := range bySite(asked) {
		s := t.directory.siteOf(here[0])
		if s == nil {
			found <- Refusal{Site: here[0].Site, Claim: here[0].wanted(), Err: adapters.ErrGone}
			continue
		}
		calls.Go(func() { s.foreign.caller.hold(here, found) })
	}
	calls.Wait()
	close(found)
	var refusals []Refusal
	for refusal := range found {
		refusals = append(refusals, refusal)
	}
	slices.SortFunc(refusals, func(a, b Refusal) int { return strings.Compare(a.Site, b.Site) })
	return refusals, nil
}

// Commit returns the change that makes the transaction final. If that change is
// refused, its Undo aborts the transaction.
func (t *Transaction) Commit() *negotiation.Change {
	d := t.directory
	change := d.Drop(t.Dropped)
	var stored, shrunk []*Reservation
	for _, r := range t.Made {
		stored = append(stored, r.inState(Held))
	}
	for _, r := range t.Amended {
		next := r.settledOn(*r.Pending)
		if r.Foreign() && r.shrinks() {
			next.Pending = &r.Claim // the site still holds that
			shrunk = append(shrunk, next)
		}
		stored = append(stored, next)
	}
	for _, r := range stored {
		reservations.Put(&change.Writes, r.Key, r)
	}
	change.Merge(&negotiation.Change{
		After: func(ctx context.Context) {
			made, amended := stored[:len(t.Made)], stored[len(t.Made):]
			d.remember(foreignOnly(made)) // the others were entered as Held
			d.remember(amended)
			d.logPending("a change", d.settle(ctx, shrunk))
		},
		Undo: func(ctx context.Context) { d.logPending("an abort", t.Abort(ctx)) },
	})
	return change
}

// Abort gives the transaction up. An error is the store's.
func (t *Transaction) Abort(ctx context.Context) error {
	d := t.directory
	unheard := t.only(func(r *Reservation) bool { return !t.recorded || !r.Foreign() })
	for name := range bySite(slices.Collect(unheard.gaining())) {
		d.unclaim(name, unheard.at(name))
	}
	if !t.recorded {
		return nil
	}
	var tombstones []*Reservation
	for _, r := range foreignOnly(t.Made) {
		tombstones = append(tombstones, r.inState(Releasing))
	}
	if err := d.save(ctx, tombstones); err != nil {
		return err
	}
	d.releaseSoon(tombstones)
	d.logPending("an abort", d.settle(ctx, foreignOnly(t.Amended)))
	return nil
}

// settle makes the sites hold just the Claim of each reservation, and not its Pending one.
func (d *Directory) settle(ctx context.Context, unsettled []*Reservation) error {
	groups := bySite(unsettled)
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		s := d.siteOf(groups[name][0])
		if s == nil {
			errs = append(errs, adapters.ErrGone)
			continue
		}
		var copies []*Reservation
		for _, r := range groups[name] {
			copies = append(copies, r.clone())
		}
		settled, err := s.foreign.caller.restoreClaims(copies)
		for _, r := range settled {
			r.abandonPending()
		}
		errs = append(errs, err, d.save(ctx, settled))
	}
	return errors.Join(errs...)
}

// save stores foreign reservations, and then remembers them.
func (d *Directory) save(ctx context.Context, changed []*Reservation) error {
	if len(changed) == 0 {
		return nil
	}
	if err := d.owners.Apply(ctx, d.changeOf(changed...)); err != nil {
		return fmt.Errorf("record reservations: %w", err)
	}
	return nil
}

// changeOf returns the change that stores reservations.
func (d *Directory) changeOf(changed ...*Reservation) *negotiation.Change {
	change := &negotiation.Change{After: func(context.Context) { d.remember(changed) }}
	for _, r := range changed {
		reservations.Put(&change.Writes, r.Key, r)
	}
	return change
}

// remember brings the sites' books up to reservations that have been stored.
func (d *Directory) remember(changed []*Reservation) {
	for _, r := range changed {
		if s := d.siteOf(r); s != nil {
			s.locked(func() { s.update(r) })
		}
	}
}

// update replaces a reservation with a later state of it. An earlier state, from
// a change whose After was overtaken, is ignored. It needs s.mu.
func (s *Site) update(r *Reservation) {
	was, found := s.book.entries.Get(r.Key)
	if !found || stateOrder[was.State] > stateOrder[r.State] {
		return
	}
	s.book.enter(r)
	if r.State == Released || !r.Covers(was.Claim) {
		s.noteOpening(was.Span)
	}
	if s.Foreign() && (r.State == Held || r.State == Releasing) {
		s.foreign.followUp()
	}
}

// ConfirmHold has the site keep a reservation that it could drop as an overdue hold. Any
// amendment does that. The caller has the turn of the reservation's agreement.
func (s *Site) ConfirmHold(key string) error {
	r := s.Reservation(key)
	if r == nil || !r.Lapses || r.State != Held {
		return nil
	}
	return s.foreign.caller.amend(r.clone(), r.Claim)
}
