package agreement

import (
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Draft is an offer under construction.
type Draft struct {
	root *etree.Element
	all  *etree.Element // the top compositor, once it is needed

	services map[string][]*Description // an index, once it is needed
}

// NewDraft starts an empty offer on a template.
func NewDraft(name, template string) *Draft {
	root := WSAG.New(string(OfferKind), JSDL, POSIX, Parley)
	if name != "" {
		WSAG.AddText(root, "Name", name)
	}
	context := WSAG.Add(root, "Context")
	WSAG.AddText(context, "ServiceProvider", "AgreementResponder")
	WSAG.AddText(context, "TemplateId", template)
	WSAG.AddText(context, "TemplateName", template)
	WSAG.Add(root, "Terms")
	return &Draft{root: root}
}

// Draft starts an offer from a copy of the document. From a template it keeps
// the terms, as defaults, and leaves out the constraints.
func (d *Document) Draft() *Draft {
	root := d.root.Copy()
	if d.Kind == TemplateKind {
		root.Tag = string(OfferKind)
		root.Attr = slices.DeleteFunc(root.Attr, isTemplateID)
		WSAG.Remove(root, "CreationConstraints")
		xmltree.SetText(WSAG.Ensure(root, "Context", "TemplateId"), d.ID)
		xmltree.SetText(WSAG.Ensure(root, "Context", "TemplateName"), d.Name)
	}
	return &Draft{root: root}
}

// Offer checks the draft, which must not be used afterwards, and returns it as
// a document.
func (d *Draft) Offer() (*Document, error) { return FromTree(d.root, nil) }

// Terms returns the draft's terms as they are now, to read or to pass to the
// methods that change them.
func (d *Draft) Terms() *Compositor { return readCompositor(All, WSAG.Find(d.root, "Terms", "All")) }

// SetName names the offer.
func (d *Draft) SetName(name string) { xmltree.SetText(WSAG.Ensure(d.root, "Name"), name) }

// AddNote records something that was assumed in making the offer.
func (d *Draft) AddNote(text string) { Parley.AddText(WSAG.Find(d.root, "Context"), "Note", text) }

func (d *Draft) addTerm(kind, name string) *etree.Element {
	if d.all == nil {
		d.all = WSAG.Ensure(d.root, "Terms", "All")
	}
	e := WSAG.Add(d.all, kind)
	WSAG.SetAttr(e, "Name", name)
	return e
}

func (d *Draft) addService(name string) *etree.Element {
	e := d.addTerm("ServiceDescriptionTerm", name)
	WSAG.SetAttr(e, "ServiceName", name)
	return e
}

// AddJob adds a service that a job describes.
func (d *Draft) AddJob(name string, job *Job) *Description {
	e := d.addService(name)
	job.write(JSDL.Add(e, "JobDefinition"))
	return &Description{ServiceTerm{place{e}, name, name}}
}

// AddDescription adds a service that a copy of content describes.
func (d *Draft) AddDescription(name string, content *etree.Element) *Description {
	e := d.addService(name)
	xmltree.Graft(e, content)
	return &Description{ServiceTerm{place{e}, name, name}}
}

// SetLength gives a service a fixed length, in place of any that it had.
func (d *Draft) SetLength(service string, seconds int64) {
	described := false
	for _, term := range d.descriptions(service) {
		WSAG4J.Remove(term.Content(), "Duration")
		Advance.Remove(term.Content(), "Duration")
		if JSDL.Is(term.Content(), "JobDefinition") {
			d.AmendJob(term, &Job{WallTime: &seconds})
			described = true
		}
	}
	if !described {
		e := d.addService(service)
		WSAG.SetAttr(e, "Name", service+"-length")
		(&Job{WallTime: &seconds}).write(JSDL.Add(e, "JobDefinition"))
	}
}

func (d *Draft) descriptions(service string) []*Description {
	if d.services == nil {
		d.services = map[string][]*Description{}
		for term := range TermsOf[*Description](d.Terms()) {
			d.services[term.Service] = append(d.services[term.Service], term)
		}
	}
	return d.services[service]
}

// FreeSites lets one of the draft's jobs run at any site.
func (d *Draft) FreeSites(term *Description) {
	JSDL.Remove(JSDL.Find(term.Content(), "JobDescription", "Resources"), "CandidateHosts")
}

// RemoveService removes a service, and every mention of it in the guarantees.
func (d *Draft) RemoveService(service string) {
	remove := func(e *etree.Element) { e.Parent().RemoveChild(e) }
	for term := range d.Terms().Leaves() {
		g, isGuarantee := term.(*Guarantee)
		if WSAG.Attr(term.Element(), "ServiceName") == service || isGuarantee && slices.Equal(slices.Compact(g.Scope), []string{service}) {
			remove(term.Element())
		} else if isGuarantee {
			for _, e := range slices.Concat(g.element.ChildElements(), g.Objective.ChildElements()) {
				if WSAG.Attr(e, "ServiceName") == service || Parley.Is(e, "After") && xmltree.Attr(e, "service") == service {
					remove(e)
				}
			}
		}
	}
	d.services = nil
}

// SetRelation gives the whole offer a relation, in place of any of its kind.
func (d *Draft) SetRelation(r Relation) {
	kind := Parley.New("Kind")
	replaced := false
	r.write(kind)
	tag := xmltree.FirstChild(kind).Tag
	for g := range TermsOf[*Guarantee](d.Terms()) {
		if Parley.Remove(g.Objective, tag) > 0 && len(g.Scope) == 0 && !replaced {
			r.write(g.Objective)
			replaced = true
		}
	}
	if !replaced {
		d.AddGuarantee(d.freeName(strings.ToLower(tag)), nil, r)
	}
}

// AmendOccurrence changes one task of one date of the draft's series, on top of any earlier change to it.
func (d *Draft) AmendOccurrence(o Occurrence) {
	var series *etree.Element
	for g := range TermsOf[*Guarantee](d.Terms()) {
		for e := range xmltree.Children(g.Objective) {
			if Parley.Is(e, "Occurrence") && xmltree.Attr(e, "task") == o.Task {
				o.setAttributes(e)
				return
			}
			if Parley.Is(e, "Repeat") {
				series = g.Objective
			}
		}
	}
	o.write(series)
}

// freeName returns a name that no guarantee of the draft has yet.
func (d *Draft) freeName(stem string) string {
	taken := map[string]bool{}
	for g := range TermsOf[*Guarantee](d.Terms()) {
		taken[g.Name] = true
	}
	name := stem
	for n := 2; taken[name]; n++ {
		name = stem + "-" + strconv.Itoa(n)
	}
	return name
}

// Count returns the Range with which AmendJob sets a size or, for zero, removes it.
func Count(n int64) Range {
	if n == 0 {
		return Range{}
	}
	return Exactly(float64(n))
}

// AmendJob copies the fields that are set in changes into one of the draft's jobs. A Range
// that is empty but not nil removes the field.
func (d *Draft) AmendJob(term *Description, changes *Job) { changes.write(term.Content()) }

// RemoveResources takes the named resources that match out of one of the draft's jobs.
func (d *Draft) RemoveResources(term *Description, matches func(name string) bool) {
	for _, e := range term.Content().FindElements(".//Resource") {
		if Parley.Has(e) && matches(xmltree.Attr(e, "name")) {
			e.Parent().RemoveChild(e)
		}
	}
}

// AddGuarantee adds a guarantee over the services in scope or, if there are
// none, over all.
func (d *Draft) AddGuarantee(name string, scope []string, relations ...Relation) {
	e := d.addTerm("GuaranteeTerm", name)
	WSAG.SetAttr(e, "Obligated", "ServiceProvider")
	for _, service := range scope {
		WSAG.SetAttr(WSAG.Add(e, "ServiceScope"), "ServiceName", service)
	}
	objective := WSAG.Ensure(e, "ServiceLevelObjective", "CustomServiceLevel")
	for _, r := range relations {
		r.write(objective)
	}
	WSAG.Add(e, "BusinessValueList")
}

// SetWindow sets those bounds of the whole offer that are set in w. It leaves alone any window
// that covers only some of the services.
func (d *Draft) SetWindow(w Window) {
	terms := d.Terms()
	found := false
	for g := range TermsOf[*Guarantee](terms) {
		for e := range Parley.Children(g.Objective, "Window") {
			if len(g.Scope) == 0 && g.element.Parent() == terms.element {
				w.setBounds(e)
				found = true
			}
		}
	}
	// The time constraint of a lone service is the window of the whole offer.
	for service := range TermsOf[*Description](terms) {
		d.descriptions(service.Service)
		if len(d.services) == 1 && service.TimeConstraint() != nil {
			w.setBounds(service.Content())
			found = true
		}
	}
	if !found {
		d.AddGuarantee(d.freeName("deadline"), nil, w)
	}
	if e := WSAG.Find(d.root, "Context", "ExpirationTime"); e != nil && w.Deadline.Time.After(checked(xsd.ParseDateTime, xmltree.Text(e)).Time) {
		xmltree.SetText(e, w.Deadline.String())
	}
}

// MoveWindows replaces each window in the offer with what move returns for it.
// That includes time constraints and the expiration time, which is a deadline
// for all services.
func (d *Draft) MoveWindows(move func(scope []string, w Window) Window) {
	for term := range d.Terms().Leaves() {
		switch term := term.(type) {
		case *Description:
			if c := term.TimeConstraint(); c != nil {
				move([]string{term.Service}, c.Window).setBounds(term.Content())
			}
		case *Guarantee:
			for e := range xmltree.Children(term.Objective) {
				if w, ok := ReadRelation(e).(Window); ok {
					move(term.Scope, w).setBounds(e)
				}
			}
		}
	}
	if e := WSAG.Find(d.root, "Context", "ExpirationTime"); e != nil {
		moved := move(nil, Window{Deadline: checked(xsd.ParseDateTime, xmltree.Text(e))})
		xmltree.SetText(e, moved.Deadline.String())
	}
}
