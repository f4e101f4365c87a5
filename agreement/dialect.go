package agreement

import (
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
)

// draftURI is the namespace of WS-Agreement's drafts, which Atos's SLA
// framework and its descendants write.
const draftURI = "http://www.ggf.org/namespaces/ws-agreement"

// synonyms gives the standard name of an element that other systems name differently. Its keys
// are a parent's name and the child's.
var synonyms = map[[2]string]string{
	{"ServiceProperties", "Variables"}:  "VariableSet",
	{"KPITarget", "Target"}:             "CustomServiceLevel",
	{"Penalty", "ValueExpr"}:            "ValueExpression",
	{"Reward", "ValueExpr"}:             "ValueExpression",
	{"BusinessValueList", "Importante"}: "Importance",
}

var periods = map[string]string{"hourly": "PT1H", "daily": "P1D", "weekly": "P7D", "monthly": "P1M", "yearly": "P1Y"}

func (c *conformer) renameNamespace(e *etree.Element) {
	for i, a := range e.Attr {
		if a.Value == draftURI && xmltree.IsDeclaration(a) {
			e.Attr[i].Value = WSAG.URI
			c.repaired(e, "read the namespace %s as %s", draftURI, WSAG.URI)
		}
	}
}

// translate rewrites the habits of other systems, at e and below, in the
// standards' own forms. Whatever it does not recognise is left for the grammar
// to refuse.
func (c *conformer) translate(e *etree.Element) error {
	c.renameNamespace(e)
	switch xmltree.NameOf(e).Space {
	case JSDL.URI:
		return c.translateJSDL(e)
	case WSAG.URI:
	default:
		return nil
	}
	for child := range xmltree.Children(e) {
		c.adopt(e, child)
		if err := c.translate(child); err != nil {
			return err
		}
	}
	switch e.Tag {
	case "Context":
		c.context(e)
	case "All", "ExactlyOne", "OneOrMore":
		c.dropEmpty(e, "ServiceProperties")
	case "ServiceDescriptionTerm", "ServiceReference":
		return c.serviceTerm(e)
	case "ServiceProperties":
		c.variables(e)
	case "GuaranteeTerm":
		c.mergeValues(e)
	case "ServiceScope":
		c.scope(e)
	case "BusinessValueList":
		c.dropEmpty(e, "Penalty", "Reward", "Preference")
	case "TimeInterval":
		if word := xmltree.Text(e); periods[word] != "" {
			xmltree.SetText(e, periods[word])
			c.repaired(e, "read %q as %s", word, periods[word])
		}
	case "Item":
		c.item(e)
	}
	return nil
}

// adopt gives a child of a WS-Agreement element its standard name.
func (c *conformer) adopt(e, child *etree.Element) {
	switch e.Tag {
	case "ServiceProperties", "KPITarget", "Penalty", "Reward", "BusinessValueList", string(TemplateKind), string(OfferKind):
	default:
		return
	}
	given := child.FullTag()
	name := xmltree.NameOf(child)
	switch synonym := synonyms[[2]string{e.Tag, name.Local}]; {
	case synonym != "" && name.Space == WSAG.URI:
		child.Tag = synonym
	case name == xmltree.Name{Local: "Name"}, name == xmltree.Name{Space: "http://sla.atos.eu", Local: "CustomBusinessValue"}:
		child.Space = WSAG.PrefixAt(child)
	default:
		return
	}
	c.repaired(child, "read <%s> as WS-Agreement's %s", given, child.Tag)
}

// context repairs a ServiceProvider element that holds a party's name in place of a role.
func (c *conformer) context(e *etree.Element) {
	providers := slices.Collect(WSAG.Children(e, "ServiceProvider"))
	isRole := func(p *etree.Element) bool {
		_, err := valueTypes["role"].read(xmltree.Text(p))
		return err == nil
	}
	hasRole := slices.ContainsFunc(providers, isRole)
	for _, provider := range slices.DeleteFunc(providers, isRole) {
		name := xmltree.Text(provider)
		roles := slices.DeleteFunc([]string{"AgreementInitiator", "AgreementResponder"}, func(role string) bool {
			return name == "" || xmltree.Text(WSAG.Find(e, role)) != name
		})
		if hasRole {
			c.keepAsNote(provider)
		} else if len(roles) == 1 {
			xmltree.SetText(provider, roles[0])
			c.repaired(provider, "read the name %q as its role, %s", name, roles[0])
		}
	}
	if zone := WSAG.Find(e, "GMTZone"); zone != nil {
		c.keepAsNote(zone)
	}
}

func (c *conformer) keepAsNote(e *etree.Element) {
	c.repaired(e, "kept %.60q as a note", xmltree.Text(e))
	Parley.AddText(e.Parent(), "Note", e.Tag+": "+xmltree.Text(e))
	e.Parent().RemoveChild(e)
}

// serviceTerm makes a term hold one element of another namespace.
func (c *conformer) serviceTerm(e *etree.Element) error {
	text := xmltree.Text(e)
	first := xmltree.FirstChild(e)
	if first == nil {
		if err := Unfilled(text); err != nil {
			return Invalid.At(e, "%v", err)
		}
		if text == "" && e.SelectAttr("Name") == nil && e.SelectAttr("ServiceName") == nil {
			c.unnamed++
			WSAG.SetAttr(e, "Name", "unnamed-"+strconv.Itoa(c.unnamed))
			WSAG.SetAttr(e, "ServiceName", "unnamed-"+strconv.Itoa(c.unnamed))
			c.repaired(e, "named the empty term")
		}
		c.wrapText(e)
		return nil
	}
	for child := range xmltree.Children(e) {
		// A job that has lost its namespace is a mistake, not a dialect.
		if space := xmltree.NameOf(child).Space; space != "" && space != WSAG.URI || child.Tag == "JobDefinition" {
			return nil
		}
	}
	wrap(e, Parley, "Content")
	c.repaired(e, "wrapped the elements, which are of no term language, in p:Content")
	return nil
}

func (c *conformer) wrapText(e *etree.Element) {
	text := xmltree.Text(e)
	e.Child = nil
	Parley.Add(e, "Text").SetText(text)
	c.repaired(e, "wrapped the text %.30q in p:Text", text)
}

// wrap moves all of e's content into a new child.
func wrap(e *etree.Element, space xmltree.Namespace, name string) {
	content := e.Child
	e.Child = nil
	wrapper := space.Add(e, name)
	e.Child = content
	moveChildren(e, wrapper)
	e.Child = []etree.Token{wrapper}
}

// moveChildren appends the children of one element to another, in linear time. The namespaces
// that the children use must be in scope at their new parent.
func moveChildren(from, to *etree.Element) {
	content := slices.Clone(from.Child)
	for i := range slices.Backward(content) {
		from.RemoveChildAt(i)
	}
	for _, token := range content {
		to.AddChild(token)
	}
}

func (c *conformer) scope(e *etree.Element) {
	switch text := xmltree.Text(e); {
	case text == "" || xmltree.FirstChild(e) != nil:
	case e.SelectAttr("ServiceName") != nil:
		c.wrapText(e)
	default:
		e.Child = nil
		WSAG.SetAttr(e, "ServiceName", text)
		c.repaired(e, "read the text %.30q as the ServiceName", text)
	}
}

func (c *conformer) variables(e *etree.Element) {
	c.dropEmpty(e, "VariableSet")
	if WSAG.Find(e, "Variable") != nil && WSAG.Find(e, "VariableSet") == nil {
		wrap(e, WSAG, "VariableSet")
		c.repaired(e, "supplied the missing VariableSet")
	}
}

func (c *conformer) mergeValues(guarantee *etree.Element) {
	first := WSAG.Find(guarantee, "BusinessValueList")
	c.drop(guarantee, "merged with the first", func(list *etree.Element) bool {
		if list == first || !WSAG.Is(list, "BusinessValueList") {
			return false
		}
		for value := range xmltree.Children(list) {
			xmltree.Graft(first, value)
		}
		return xmltree.Text(list) == ""
	})
}

func (c *conformer) dropEmpty(e *etree.Element, names ...string) {
	c.drop(e, "dropped, since it is empty", func(child *etree.Element) bool {
		return slices.Contains(names, child.Tag) && WSAG.Has(child) && xmltree.FirstChild(child) == nil && xmltree.Text(child) == ""
	})
}

func (c *conformer) drop(e *etree.Element, why string, doomed func(*etree.Element) bool) {
	e.Child = slices.DeleteFunc(e.Child, func(token etree.Token) bool {
		child, ok := token.(*etree.Element)
		ok = ok && doomed(child)
		if ok {
			c.repaired(child, "%s", why)
		}
		return ok
	})
	e.ReindexChildren()
}

// item repairs a constraint that the ISA group's tools wrote, and removes Velocity's escapes.
func (c *conformer) item(e *etree.Element) {
	constraint := WSAG.Find(e, "ItemConstraint")
	location := WSAG.Find(e, "Location")
	if XS.Find(constraint, "restriction") != nil {
		wrap(constraint, XS, "simpleType")
		c.repaired(constraint, "supplied the missing simpleType")
	}
	c.unescape(constraint)
	path := xmltree.Text(location)
	if strings.Contains(path, draftURI) {
		xmltree.SetText(location, strings.ReplaceAll(path, draftURI, WSAG.URI))
		c.repaired(location, "read the namespace %s as %s", draftURI, WSAG.URI)
	}
	if name, ok := strings.CutPrefix(path, "/"); ok && name != string(OfferKind) && ncName.MatchString(name) {
		xmltree.SetText(location, "//OfferItem[@name='"+name+"']")
		c.repaired(location, "read %s as %s", path, xmltree.Text(location))
	}
}

func (c *conformer) unescape(e *etree.Element) {
	for child := range xmltree.Children(e) {
		if namespaces := xmltree.Attr(child, "namespace"); strings.Contains(namespaces, `\#`) {
			child.CreateAttr("namespace", strings.ReplaceAll(namespaces, `\#`, "#"))
			c.repaired(child, `read \# as #`)
		}
		c.unescape(child)
	}
}

// StripState turns the root of an AgreementProperties document into that of the
// offer that was agreed. It leaves any other root as it is.
func StripState(root *etree.Element) {
	if !WSAG.Is(root, "AgreementProperties") {
		return
	}
	root.Tag = string(OfferKind)
	WSAG.SetAttr(root, "AgreementId", xmltree.Text(WSAG.Find(root, "AgreementId")))
	new(conformer).drop(root, "", func(e *etree.Element) bool {
		return !WSAG.Is(e, "Name") && !WSAG.Is(e, "Context") && !WSAG.Is(e, "Terms")
	})
}
