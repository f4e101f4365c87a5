package registry

import (
	"strings"
	"time"

	"parley.example/parley/registry/ontology"
	"parley.example/parley/registry/rdf"
)

// The IRIs of advertisements and agents are these, followed by the id or the name.
const advertisementIRI, agentIRI = "urn:parley:advertisement:", "urn:parley:agent:"

// teamVocabulary is the namespace in which published agent teams state their needs. Using it
// lets their queries work unchanged.
const teamVocabulary = "http://Gridagents.sourceforge.net/Grid#"

// writer collects triples. It leaves out empty values.
type writer struct {
	triples []rdf.Triple
	blanks  int
}

func (w *writer) add(subject rdf.Term, property string, object rdf.Term) {
	w.triples = append(w.triples, rdf.Triple{subject, rdf.Named(ontology.Class(property).IRI()), object})
}

func (w *writer) class(subject rdf.Term, class ontology.Class) {
	if class != "" {
		w.add(subject, rdf.Type.Value, rdf.Named(class.IRI()))
	}
}

func (w *writer) node(subject rdf.Term, property string) rdf.Term {
	w.blanks++
	node := rdf.Anonymous(w.blanks)
	w.add(subject, property, node)
	return node
}

func (w *writer) text(subject rdf.Term, property, text string) {
	if text != "" {
		w.add(subject, property, rdf.Text(text))
	}
}

func (w *writer) number(subject rdf.Term, property string, n float64) {
	if n != 0 {
		w.add(subject, property, rdf.Number(n))
	}
}

func (w *writer) time(subject rdf.Term, property string, t time.Time) {
	if !t.IsZero() {
		w.add(subject, property, rdf.Instant(t))
	}
}

func (w *writer) amount(subject rdf.Term, property string, a Amount) {
	w.number(subject, property, a.Min)
	if a.Max != nil {
		w.add(subject, property+"Max", rdf.Number(*a.Max))
	}
}

func (w *writer) resource(node rdf.Term, r *Resource) {
	w.class(node, r.class())
	for i, a := range (&Lot{Resource: *r}).amounts() {
		w.amount(node, measures[i].property, a)
	}
	for _, name := range r.Software {
		w.text(node, "software", name)
	}
}

func (w *writer) lot(subject rdf.Term, l *Lot) {
	w.resource(w.node(subject, "resource"), &l.Resource)
	w.amount(subject, "quantity", l.Quantity)
	w.time(subject, "from", l.From)
	w.time(subject, "to", l.To)
	w.number(subject, "slots", float64(l.Slots))
	w.number(subject, "slotSeconds", float64(l.SlotSeconds))
	if l.Price != nil {
		w.add(subject, "price", rdf.Typed(l.Price.String(), rdf.XSD+"decimal"))
	}
}

func (w *writer) market(node rdf.Term, m *Market) {
	w.text(node, "location", m.Location)
	w.text(node, "mechanism", m.Mechanism)
	w.text(node, "pricing", m.Pricing)
	w.time(node, "opens", m.Opens)
	w.time(node, "closes", m.Closes)
	if m.Withdrawal != nil {
		w.add(node, "withdrawal", rdf.Boolean(*m.Withdrawal))
	}
}

func (a *Advertisement) triples() []rdf.Triple {
	w := &writer{triples: make([]rdf.Triple, 0, 32)}
	self := rdf.Named(advertisementIRI + a.ID)
	w.class(self, ontology.Class(kinds[a.Kind].class))
	w.add(self, "owner", rdf.Named(agentIRI+a.Owner))
	w.text(self, "name", a.Name)
	w.text(self, "description", a.Description)
	w.text(self, "url", a.URL)
	w.time(self, "expires", a.Expires)
	lots, connective := a.Lots()
	for i := range lots {
		if connective == "" {
			w.lot(self, &lots[i])
		} else {
			w.lot(w.node(self, connective), &lots[i])
		}
	}
	if a.Market != nil {
		node := w.node(self, "market")
		w.class(node, ontology.Class(kinds[a.Kind].marketClass))
		w.market(node, a.Market)
	}
	if a.Needs != nil {
		node := w.node(self, teamVocabulary+"needs")
		w.resource(node, a.Needs)
		w.add(node, teamVocabulary+"hasCPU", rdf.Number(a.Needs.GHz.Min))
		w.add(node, teamVocabulary+"hasMemory", rdf.Number(a.Needs.MemoryMB.Min))
		w.add(node, teamVocabulary+"hasQuota", rdf.Number(a.Needs.DiskGB.Min*1024))
	}
	for _, op := range a.Operations {
		node := w.node(self, "operation")
		w.text(node, "name", op.Name)
		for _, c := range op.Inputs {
			w.add(node, "input", rdf.Named(c.IRI()))
		}
		for _, c := range op.Outputs {
			w.add(node, "output", rdf.Named(c.IRI()))
		}
	}
	return w.triples
}

func (a *Agent) triples() []rdf.Triple {
	w := &writer{}
	self := rdf.Named(agentIRI + a.Name)
	for _, role := range a.Roles {
		w.class(self, ontology.Class(strings.ToUpper(string(role[:1]))+string(role[1:])))
	}
	w.text(self, "location", a.Location)
	return w.triples
}
