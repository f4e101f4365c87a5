package metasched

import (
	"context"
	"errors"
	"fmt"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// Audit checks the invariants of the workflow agreements in a store that is not
// being written to, and returns every breach:
//
//   - no built-in site is booked past its capacity from now on, and no node twice;
//   - a live agreement has a reservation for each task, or says that it lost one;
//   - each recorded key has a live owner, an open intent or a tombstone.
func Audit(ctx context.Context, r store.Reader, sites []Site, now int64) error {
	a := auditor{
		Provider: New(Config{Store: r, Sites: sites, Now: func() time.Time { return time.Unix(now, 0) }}),
		store:    r, now: now, nodes: map[string]adapters.View{}, used: map[string]bool{},
	}
	if err := a.openSites(ctx, &store.Batch{}); err != nil {
		return err
	}
	if err := negotiation.EachRecord(r, a.agreement); err != nil {
		return err
	}
	if err := reservations.Each(r, store.Range{}, a.reservation); err != nil {
		return err
	}
	return errors.Join(a.breaches...)
}

type auditor struct {
	*Provider // with its lots and leases, but no reservations
	store     store.Reader
	now       int64
	nodes     map[string]adapters.View // of foreign sites, by "site/node"
	used      map[string]bool          // the keys that live agreements point to
	breaches  []error
}

func (a *auditor) breach(format string, args ...any) {
	a.breaches = append(a.breaches, fmt.Errorf(format, args...))
}

func (a *auditor) agreement(record *negotiation.Record) error {
	if record.State.Final() {
		return nil
	}
	all, err := readTasks(a.store, record.ID)
	for _, t := range all {
		if t.Freed {
			continue
		}
		a.used[t.Reservation] = true
		switch r, err := reservations.Get(a.store, t.Reservation); {
		case errors.Is(err, store.ErrNotFound):
			a.breach("%s: the task %q has no reservation", record.ID, t.Name)
		case err != nil:
			return err
		case r.Owner != record.ID || r.Site != t.Site || !r.Covers(t.Claim):
			a.breach("%s: the reservation %s does not serve the task %q", record.ID, r.Key, t.Name)
		case r.State != held && (r.State != lost || record.Problem == ""):
			a.breach("%s: the reservation %s is %s, and the agreement does not say so", record.ID, r.Key, r.State)
		}
	}
	return err
}

func (a *auditor) reservation(_ string, r *reservation) error {
	if (r.State == held || r.State == lost) && !a.used[r.Key] {
		a.breach("the reservation %s is %s, but no live agreement has it", r.Key, r.State)
	}
	if r.State != held || r.End <= a.now {
		return nil
	}
	claim := from(a.now, r.Claim)
	take := func(place string, view adapters.View) {
		if !view.Fits(claim) {
			a.breach("the reservation %s takes %s past its capacity", r.Key, place)
		}
		view.Occupy(claim)
	}
	if s := a.siteOf(r); s != nil && !s.foreign() {
		take(r.Site, s.view)
	}
	for i, host := range r.Hosts {
		place := r.Site + "/" + host
		if claim.Hosts = r.Hosts[i : i+1]; a.nodes[place] == nil {
			node := &adapters.Survey{Nodes: []adapters.Node{{Name: host, Cores: 1}}}
			a.nodes[place] = adapters.NewView(node, adapters.Policy{}, nil, nil, 0)
		}
		take(place, a.nodes[place])
	}
	return nil
}
