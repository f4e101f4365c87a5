// Package monitored provides for agreements between others, which Parley only
// watches. It takes any terms and reserves nothing. The lifecycle judges the
// guarantees, and ends the agreement when it expires.
package monitored

import (
	"context"
	"fmt"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/guarantee"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// outlines has the part of each agreement's status that never changes, by id.
const outlines store.Table[outline] = "monitored"

type outline struct {
	// Opaque names the guarantees whose objectives are not expressions.
	Opaque []string `json:"opaque,omitempty"`
}

// Provider implements negotiation.Provider.
type Provider struct{ Store store.Reader }

// Recover implements negotiation.Provider. Nothing is kept in memory.
func (Provider) Recover(context.Context, negotiation.Lifecycle) error { return nil }

// Run implements negotiation.Provider. There is no work of its own.
func (Provider) Run(context.Context) {}

// Check implements negotiation.Provider. Any terms will do.
func (Provider) Check(negotiation.Request) error { return nil }

// Counter implements negotiation.Provider. A monitored offer needs no capacity, so it gets no
// counter-offers.
func (Provider) Counter(context.Context, negotiation.Request) ([]negotiation.Counter, error) {
	return nil, nil
}

// Quote implements negotiation.Provider.
func (Provider) Quote(_ context.Context, r negotiation.Request) (api.Status, error) {
	return outlineOf(r.Offer).status(r.Record), nil
}

// Prepare implements negotiation.Provider.
func (Provider) Prepare(_ context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
	r.Record.State = api.Observed
	change := negotiation.ChangeOf(r.Record)
	o := outlineOf(r.Offer)
	outlines.Put(&change.Writes, r.Record.ID, o)
	return change, o.status(r.Record), nil
}

// Describe implements negotiation.Provider.
func (p Provider) Describe(r *negotiation.Record) (api.Status, error) {
	o, err := outlines.Get(p.Store, r.ID)
	if err != nil {
		return api.Status{}, err
	}
	return o.status(r), nil
}

// Advance implements negotiation.Provider. Nothing is ever due.
func (Provider) Advance(_ context.Context, r *negotiation.Record) (*negotiation.Change, error) {
	r.Due = negotiation.NotDue
	return negotiation.ChangeOf(r), nil
}

// End implements negotiation.Provider.
func (Provider) End(r *negotiation.Record) (*negotiation.Change, error) {
	return negotiation.ChangeOf(r), nil
}

func outlineOf(offer *agreement.Document) *outline {
	o := &outline{}
	for g := range agreement.TermsOf[*agreement.Guarantee](offer.Terms) {
		if !guarantee.IsExpression(g) {
			o.Opaque = append(o.Opaque, g.Name)
		}
	}
	return o
}

func (o *outline) status(r *negotiation.Record) api.Status {
	s := api.Status{Start: time.Unix(r.Created, 0).UTC()}
	if r.Ended != 0 {
		s.End = time.Unix(r.Ended, 0).UTC()
	} else if r.Expires != 0 {
		s.End = time.Unix(r.Expires, 0).UTC()
	}
	for _, name := range o.Opaque {
		s.Guarantees = append(s.Guarantees, api.GuaranteeStatus{Name: name, State: api.NotDetermined})
		s.Warnings = append(s.Warnings, fmt.Sprintf("guarantee %q is never judged or assessed: its objective is not an expression", name))
	}
	return s
}

// Forget implements negotiation.Forgetter.
func (Provider) Forget(r *negotiation.Record, b *store.Batch) error {
	outlines.Delete(b, r.ID)
	return nil
}
