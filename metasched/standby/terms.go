package standby

import (
	"cmp"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/metasched/workflow"
)

// Terms is what a client asks of a standby. Times are Unix seconds.
type Terms struct {
	agreement.Standby
	// From and Until bound the triggers. A From of zero is at once.
	From, Until int64
	// Within is in seconds, and is zero if only the quality matters.
	Within float64
	Budget *api.Money
	// Guarantee names the term that promises Within or, failing that, the window.
	Guarantee string
}

// Offer returns the offer that asks for the terms.
func (t Terms) Offer(application, name string) (*agreement.Document, error) {
	draft := agreement.NewDraft(name, Family+"/"+application)
	draft.AddGuarantee("response", nil, slices.DeleteFunc([]agreement.Relation{t.window(), t.bound()}, func(r agreement.Relation) bool { return r == agreement.Within{} })...)
	draft.SetStandby(t.Standby)
	if t.Budget != nil {
		draft.SetRelation(agreement.Budget{Amount: *t.Budget})
	}
	return draft.Offer()
}

func (t Terms) window() (w agreement.Window) {
	if t.From != 0 {
		w.NotBefore = xsd.At(time.Unix(t.From, 0))
	}
	if t.Until != 0 {
		w.Deadline = xsd.At(time.Unix(t.Until, 0))
	}
	return w
}

func (t Terms) bound() agreement.Within {
	return agreement.Within{Bound: xsd.Duration{Seconds: t.Within}}
}

// amend returns an offer with other terms, and all else as it was.
func (t Terms) amend(offer *agreement.Document) (*agreement.Document, error) {
	draft := offer.Draft()
	draft.SetStandby(t.Standby)
	draft.MoveWindows(func([]string, agreement.Window) agreement.Window { return t.window() })
	for g := range agreement.TermsOf[*agreement.Guarantee](draft.Terms()) {
		for e := range agreement.Parley.Children(g.Objective, "Within") {
			e.CreateAttr("bound", t.bound().Bound.String())
		}
	}
	return draft.Offer()
}

// readTerms returns a Fault for any term that a standby cannot honour.
func readTerms(offer *agreement.Document, now int64) (t Terms, err error) {
	standbys := 0
	for term := range offer.Terms.Leaves() {
		switch term := term.(type) {
		case *agreement.Properties:
		case *agreement.Guarantee:
			err = cmp.Or(err, t.readGuarantee(term))
		case *agreement.Description:
			standbys++
			if term.Standby() == nil {
				return t, agreement.UnknownTerm.At(term.Content(), "a standby is described by p:Standby alone")
			}
			t.Standby = *term.Standby()
		default:
			return t, agreement.UnknownTerm.At(term.Element(), "a standby cannot refer to other services")
		}
	}
	switch expiry := offer.Context.Expiration; {
	case err != nil:
	case standbys != 1 || len(workflow.ChoicePoints(offer)) > 0:
		err = agreement.Invalid.In("Terms", "an offer for an application has one p:Standby, and no choices")
	case t.Redundancy != api.Single && t.Redundancy != api.Backup && t.Redundancy != api.Replica:
		err = agreement.Invalid.In("Standby", "its redundancy must be none, backup or replica")
	case t.Until <= max(now, t.From) || t.Until-max(now, t.From) > workflow.MaxSeconds:
		err = agreement.BadWindow.In("Window", "it needs a deadline, until which runs may be triggered, after its start and the service's time of %s", utc(now).Format(time.RFC3339))
	case !expiry.IsZero():
		err = agreement.Invalid.In("Context/ExpirationTime", "a standby ends with its window and its last run: remove this")
	}
	return t, err
}

func (t *Terms) readGuarantee(g *agreement.Guarantee) error {
	for e := range xmltree.Children(g.Objective) {
		switch r := agreement.ReadRelation(e).(type) {
		case agreement.Window:
			for bound, into := range map[*xsd.DateTime]*int64{&r.NotBefore: &t.From, &r.Deadline: &t.Until} {
				if !bound.IsZero() && (!bound.Zoned || *into != 0) {
					return agreement.BadWindow.At(e, "a standby has one window, whose times carry a zone")
				}
				if !bound.IsZero() {
					*into = bound.Time.Unix()
				}
			}
			t.Guarantee = cmp.Or(t.Guarantee, g.Name)
		case agreement.Within:
			if t.Within != 0 || r.Bound.Months != 0 || !(r.Bound.Seconds > 0 && r.Bound.Seconds <= workflow.MaxSeconds) {
				return agreement.Invalid.At(e, "a standby has one bound, above zero, such as PT30S")
			}
			t.Within = r.Bound.Seconds
			t.Guarantee = g.Name
		case agreement.Budget:
			t.Budget = &r.Amount
		default:
			return agreement.UnknownTerm.At(e, "a standby's guarantees hold p:Window, p:Within and p:Budget")
		}
	}
	return nil
}

func utc(unix int64) time.Time { return time.Unix(unix, 0).UTC() }
