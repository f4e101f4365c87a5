package agreement

import (
	"errors"
	"slices"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// DefaultTemplate is the template of an offer that names none.
const DefaultTemplate = "workflow"

// Kind is the name of a document's root element.
type Kind string

// The kinds of document that Parse reads. An Agreement root is read as an offer.
const (
	OfferKind    Kind = "AgreementOffer"
	TemplateKind Kind = "Template"
)

// Document is a template or an offer.
type Document struct {
	Kind    Kind
	ID      string // a template's TemplateId, or the AgreementId that an offer proposes
	Name    string
	Context Context
	Terms   *Compositor
	// Repairs lists the mistakes that were repaired to make the document valid.
	Repairs []string

	root   *etree.Element
	source []byte // nil if the document was drafted
}

// Context names the parties and the template.
type Context struct {
	Initiator, Responder     string
	Expiration               xsd.DateTime
	TemplateID, TemplateName string
	Notes                    []string // what an importer assumed
	Effort                   string   // how hard to search for a plan; empty for the default
	Leases                   Leases
}

// Leases says whether tasks must, or must not, run in their client's leases. The empty value
// allows either.
type Leases string

// The choices.
const (
	OnlyLeases Leases = "only"
	NoLeases   Leases = "none"
)

// Parse reads a template or an offer. Its errors are Faults. The document keeps
// data, which must not change afterwards.
func Parse(data []byte) (*Document, error) {
	root, err := ReadXML(data)
	if err != nil {
		return nil, err
	}
	return FromTree(root, data)
}

// ReadXML is xmltree.Read with Faults for errors.
func ReadXML(data []byte) (*etree.Element, error) {
	root, err := xmltree.Read(data)
	if errors.Is(err, xmltree.ErrTooLarge) {
		return nil, TooLarge.Fault("the XML is %v", err)
	}
	if err != nil {
		return nil, Malformed.Fault("not well-formed XML: %v", err)
	}
	return root, nil
}

// FromTree does what Parse does, for a tree that is already read. The document takes the tree
// over. Source is the bytes that the tree was read from, or nil.
func FromTree(root *etree.Element, source []byte) (*Document, error) {
	var c conformer
	c.renameNamespace(root)
	if WSAG.Is(root, "Agreement") {
		root.Tag = string(OfferKind)
	}
	kind := Kind(root.Tag)
	if !WSAG.Has(root) || kind != OfferKind && kind != TemplateKind {
		return nil, Malformed.Fault("the root element is <%s> in the namespace %q, not an AgreementOffer or Template in %q",
			root.Tag, xmltree.NameOf(root).Space, WSAG.URI)
	}
	if err := c.translate(root); err != nil {
		return nil, err
	}
	if err := c.element(root); err != nil {
		return nil, err
	}
	d := &Document{
		Kind:    kind,
		ID:      WSAG.Attr(root, "AgreementId"),
		Name:    xmltree.Text(WSAG.Find(root, "Name")),
		Context: readContext(WSAG.Find(root, "Context")),
		Terms:   readCompositor(All, WSAG.Find(root, "Terms", "All")),
		Repairs: c.repairs,
		root:    root,
		source:  source,
	}
	if kind == TemplateKind {
		d.ID = WSAG.Attr(root, "TemplateId")
	}
	return d, nil
}

func readContext(e *etree.Element) Context {
	text := func(name string) string { return xmltree.Text(WSAG.Find(e, name)) }
	c := Context{
		Initiator:    text("AgreementInitiator"),
		Responder:    text("AgreementResponder"),
		Expiration:   checked(xsd.ParseDateTime, text("ExpirationTime")),
		TemplateID:   text("TemplateId"),
		TemplateName: text("TemplateName"),
	}
	c.Effort = xmltree.Text(Parley.Find(e, "Effort"))
	c.Leases = Leases(xmltree.Text(Parley.Find(e, "Leases")))
	for note := range Parley.Children(e, "Note") {
		c.Notes = append(c.Notes, xmltree.Text(note))
	}
	return c
}

// WithTemplateID returns a copy of a template that has the given id.
func (d *Document) WithTemplateID(id string) *Document {
	named := *d
	named.ID = id
	named.root = d.root.Copy()
	named.source = nil
	named.Terms = readCompositor(All, WSAG.Find(named.root, "Terms", "All"))
	named.root.Attr = slices.DeleteFunc(named.root.Attr, isTemplateID)
	WSAG.SetAttr(named.root, "TemplateId", id)
	return &named
}

func isTemplateID(a etree.Attr) bool { return a.Key == "TemplateId" && !xmltree.IsDeclaration(a) }

// Root returns the document's tree, which the caller must not change.
func (d *Document) Root() *etree.Element { return d.root }

// Source returns bytes from which Parse gives the same document. If the document was read from
// bytes, it returns those.
func (d *Document) Source() []byte {
	if d.source != nil {
		return d.source
	}
	return d.XML()
}

// XML returns the document with its repairs, in UTF-8.
func (d *Document) XML() []byte { return xmltree.Write(d.root) }
