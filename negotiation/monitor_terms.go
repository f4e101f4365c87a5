package negotiation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/guarantee"
	"parley.example/parley/templates"
	"parley.example/parley/templates/location"
)

// MonitoredTemplate is the template, and the provider, of the agreements that
// Parley only watches and is no party to.
const MonitoredTemplate = "monitored"

// Watch says what the monitor has to do for an agreement. It is off if no
// guarantee has an expression, a penalty or a reward.
type Watch struct {
	On       bool     `json:"on"`
	Standing bool     `json:"standing,omitzero"` // a guarantee is judged on the agreement itself
	Began    int64    `json:"began,omitzero"`    // when it came into force
	Declined []string `json:"declined,omitempty"`
}

// terms is the compiled guarantees of one revision of an agreement.
type terms struct {
	*guarantee.Set
	offer *agreement.Document
	paths map[*guarantee.Variable]*location.Path
}

// compileTerms returns nil if there is nothing to watch.
func compileTerms(offer *agreement.Document) (*terms, error) {
	set, err := guarantee.Compile(offer)
	if set == nil || err != nil {
		return nil, err
	}
	t := &terms{set, offer, map[*guarantee.Variable]*location.Path{}}
	budget := templates.NewBudget()
	for _, term := range set.Terms {
		for _, v := range term.Variables {
			if v.Pushed() || t.paths[v] != nil {
				continue
			}
			t.paths[v], err = compileLocation(v.Location, offer, budget)
			if err != nil {
				return nil, agreement.Invalid.In(fmt.Sprintf("variable %.60q", v.Name), "its Location: %v", err)
			}
		}
	}
	return t, nil
}

// compileLocation also tries the path on the offer, so that one that costs too much is refused at once.
func compileLocation(element *etree.Element, offer *agreement.Document, budget *location.Budget) (*location.Path, error) {
	path, err := location.Compile(element)
	if err != nil {
		return nil, err
	}
	_, err = path.Select(offer.Root(), budget)
	return path, err
}

// adoptTerms notes in the record what the monitor has to do for an offer. It refuses
// an offer whose guarantees cannot be watched.
func (r *Record) adoptTerms(offer *agreement.Document) (err error) {
	r.terms, err = compileTerms(offer)
	if r.terms == nil {
		r.Watch = Watch{Began: r.Watch.Began}
		return err
	}
	r.Watch = Watch{On: true, Standing: slices.ContainsFunc(r.terms.Terms, (*guarantee.Term).Standing), Began: r.Watch.Began}
	for _, t := range r.terms.Terms {
		if r.Provider != MonitoredTemplate && t.Obligated == api.ConsumerParty && t.Rewarded() {
			return agreement.Invalid.In(fmt.Sprintf("guarantee %.60q", t.Name), "the service pays its clients no rewards")
		}
	}
	r.Notes = slices.Concat(r.Notes, r.terms.Notes)
	return nil
}

// decline notes the guarantees that the provider left out, where the offer gave a choice.
func (r *Record) decline(s api.Status) {
	if r.Watch.On {
		r.Watch.Declined = slices.DeleteFunc(slices.Clone(s.Declined), func(name string) bool { return slices.Contains(s.Chosen, name) })
	}
}

// inForce returns the terms that are part of the agreement.
func (t *terms) inForce(r *Record) []*guarantee.Term {
	return slices.DeleteFunc(slices.Clone(t.Terms), func(term *guarantee.Term) bool { return slices.Contains(r.Watch.Declined, term.Name) })
}

// locate returns the values of the variables that are read from the agreement.
// One that is not there, or is not of its type, is left out.
func (t *terms) locate(status api.Status) guarantee.Values {
	values := guarantee.Values{}
	if len(t.paths) == 0 {
		return values
	}
	root := agreement.Agreement{Status: status, Offer: t.offer}.Element()
	budget := templates.NewBudget()
	for v, path := range t.paths {
		if nodes, _ := path.Select(root, budget); len(nodes) > 0 {
			if value, err := v.Parse(strings.TrimSpace(nodes[0].Value())); err == nil {
				values[v] = value
			}
		}
	}
	return values
}

// maxCached bounds the offers whose terms are kept compiled, in bytes. The cache spares a
// stream of measurements from parsing the offer each time.
const maxCached = 8 << 20

type revisionKey struct {
	id       string
	revision int
}

// terms returns the guarantees of an agreement that is watched.
func (m *Monitor) terms(r *Record) (*terms, error) {
	if r.terms != nil {
		return r.terms, nil
	}
	key := revisionKey{r.ID, r.Revision}
	if t, ok := m.compiled.Get(key); ok {
		return t, nil
	}
	offer, err := ReadOffer(m.store, r.ID)
	// If it has been renegotiated since r was read, r's own offer is now the prior one.
	if prior, err := ReadOffer(m.store, priorOffer(r)); err == nil {
		offer = prior
	}
	if offer == nil {
		return nil, err
	}
	t, err := compileTerms(offer)
	if err != nil {
		return nil, err
	}
	m.compiled.Put(key, t, len(offer.Source()))
	return t, nil
}
