package xmltree

import (
	"iter"
	"slices"
	"strings"

	"github.com/beevik/etree"
)

// Namespaces that need no declaration.
const (
	XML   = "http://www.w3.org/XML/1998/namespace"
	XMLNS = "http://www.w3.org/2000/xmlns/"
)

// Name is a name with its namespace's URI.
type Name struct{ Space, Local string }

// Namespace is a URI, and the prefix that Parley declares for it if a document has none.
type Namespace struct{ Prefix, URI string }

// Name returns a name in the namespace.
func (ns Namespace) Name(local string) Name { return Name{ns.URI, local} }

// Is reports whether e is the namespace's element of that name.
func (ns Namespace) Is(e *etree.Element, local string) bool {
	return e.Tag == local && Resolve(e, e.Space) == ns.URI
}

// Has reports whether e is in the namespace.
func (ns Namespace) Has(e *etree.Element) bool { return Resolve(e, e.Space) == ns.URI }

// Children yields the children of parent that have the name. Parent may be nil.
func (ns Namespace) Children(parent *etree.Element, local string) iter.Seq[*etree.Element] {
	return func(yield func(*etree.Element) bool) {
		for e := range Children(parent) {
			if ns.Is(e, local) && !yield(e) {
				return
			}
		}
	}
}

// Find follows a path of names down from e, and returns nil where it ends early.
func (ns Namespace) Find(e *etree.Element, path ...string) *etree.Element {
	for _, local := range path {
		parent := e
		e = nil
		for child := range ns.Children(parent, local) {
			e = child
			break
		}
	}
	return e
}

// Attr returns the value of e's attribute in the namespace, or "".
func (ns Namespace) Attr(e *etree.Element, local string) string {
	for _, a := range e.Attr {
		if a.Key == local && AttrName(e, a).Space == ns.URI {
			return a.Value
		}
	}
	return ""
}

// Attr returns the value of e's attribute that has no namespace, or "".
func Attr(e *etree.Element, local string) string { return Namespace{}.Attr(e, local) }

// Children yields the child elements of parent, which may be nil.
func Children(parent *etree.Element) iter.Seq[*etree.Element] {
	return func(yield func(*etree.Element) bool) {
		if parent == nil {
			return
		}
		for _, token := range parent.Child {
			if e, ok := token.(*etree.Element); ok && !yield(e) {
				return
			}
		}
	}
}

// FirstChild returns the first child element of parent, or nil.
func FirstChild(parent *etree.Element) *etree.Element {
	for e := range Children(parent) {
		return e
	}
	return nil
}

// NameOf returns the name of an element.
func NameOf(e *etree.Element) Name { return Name{Resolve(e, e.Space), e.Tag} }

// AttrName returns the name of one of e's attributes.
func AttrName(e *etree.Element, a etree.Attr) Name {
	switch {
	case IsDeclaration(a):
		return Name{XMLNS, a.Key}
	case a.Space == "":
		return Name{"", a.Key}
	}
	return Name{Resolve(e, a.Space), a.Key}
}

// IsDeclaration reports whether an attribute declares a namespace.
func IsDeclaration(a etree.Attr) bool { return a.Space == "xmlns" || a.Space == "" && a.Key == "xmlns" }

// Resolve returns the URI that prefix stands for at e, or "". The empty prefix
// stands for the default namespace.
func Resolve(e *etree.Element, prefix string) string {
	space := "xmlns"
	key := prefix
	switch prefix {
	case "xml":
		return XML
	case "":
		space = ""
		key = "xmlns"
	}
	for ; e != nil; e = e.Parent() {
		for i := range e.Attr {
			if a := &e.Attr[i]; a.Key == key && a.Space == space {
				return a.Value
			}
		}
	}
	return ""
}

// ResolveQName returns the name that text such as "xs:int" has at e.
func ResolveQName(e *etree.Element, text string) Name {
	prefix, local, ok := strings.Cut(strings.TrimSpace(text), ":")
	if !ok {
		prefix, local = "", prefix
	}
	return Name{Resolve(e, prefix), local}
}

// RawText returns the text directly inside e, which may be nil.
func RawText(e *etree.Element) string {
	if e == nil {
		return ""
	}
	if len(e.Child) == 1 {
		return e.Text()
	}
	var text strings.Builder
	for _, token := range e.Child {
		if data, ok := token.(*etree.CharData); ok {
			text.WriteString(data.Data)
		}
	}
	return text.String()
}

// Text is RawText without the white space around it.
func Text(e *etree.Element) string { return strings.TrimSpace(RawText(e)) }

// Path says where e is, for people: "Terms/All/GuaranteeTerm[deadline]".
func Path(e *etree.Element) string {
	var steps []string
	for ; e != nil && e.Tag != ""; e = e.Parent() {
		step := e.Tag
		if name := e.SelectAttrValue("Name", ""); name != "" {
			step += "[" + name + "]"
		}
		steps = append(steps, step)
	}
	slices.Reverse(steps)
	return strings.Join(steps, "/")
}
