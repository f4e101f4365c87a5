package xmltree

import (
	"bytes"
	"encoding/xml"
	"slices"
	"strconv"

	"github.com/beevik/etree"
)

// Write returns the document whose root is e.
func Write(e *etree.Element) []byte {
	var out bytes.Buffer
	out.WriteString(xml.Header)
	e.WriteTo(&out, &etree.WriteSettings{CanonicalText: true, CanonicalAttrVal: true})
	out.WriteByte('\n')
	return out.Bytes()
}

// Indent lays out the elements below e, one to a line.
func Indent(e *etree.Element) {
	settings := etree.NewIndentSettings()
	settings.Spaces = 2
	settings.PreserveLeafWhitespace = true
	e.IndentWithSettings(settings)
}

// New returns a root element that declares its own namespace and the others.
func (ns Namespace) New(local string, others ...Namespace) *etree.Element {
	e := etree.NewElement(local)
	e.Space = ns.PrefixAt(e)
	for _, other := range others {
		other.PrefixAt(e)
	}
	return e
}

// Add appends an element to parent.
func (ns Namespace) Add(parent *etree.Element, local string) *etree.Element {
	e := parent.CreateElement(local)
	e.Space = ns.PrefixAt(e)
	return e
}

// AddText appends an element that holds text.
func (ns Namespace) AddText(parent *etree.Element, local, text string) *etree.Element {
	e := ns.Add(parent, local)
	e.CreateText(text)
	return e
}

// Ensure returns the element at a path below e, and adds any elements on the path that are missing.
func (ns Namespace) Ensure(e *etree.Element, path ...string) *etree.Element {
	for _, local := range path {
		child := ns.Find(e, local)
		if child == nil {
			child = ns.Add(e, local)
		}
		e = child
	}
	return e
}

// Remove deletes the children of parent that have the name, and counts them.
func (ns Namespace) Remove(parent *etree.Element, local string) int {
	doomed := slices.Collect(ns.Children(parent, local))
	for _, e := range slices.Backward(doomed) {
		parent.RemoveChild(e)
	}
	return len(doomed)
}

// SetAttr sets an attribute of e in the namespace.
func (ns Namespace) SetAttr(e *etree.Element, local, value string) {
	e.CreateAttr(ns.PrefixAt(e)+":"+local, value)
}

// PrefixAt returns a prefix that stands for the namespace at e, and declares
// one there if need be.
func (ns Namespace) PrefixAt(e *etree.Element) string {
	for prefix, n := ns.Prefix, 2; ; prefix, n = ns.Prefix+strconv.Itoa(n), n+1 {
		switch Resolve(e, prefix) {
		case ns.URI:
			return prefix
		case "":
			e.CreateAttr("xmlns:"+prefix, ns.URI)
			return prefix
		}
	}
}

// SetText replaces all that e holds with text.
func SetText(e *etree.Element, text string) {
	e.Child = nil
	e.CreateText(text)
}

// Detach returns a copy of e that stands on its own: it declares the
// namespaces that e inherited.
func Detach(e *etree.Element) *etree.Element { return Graft(nil, e) }

// Graft appends a copy of e to parent, and declares on it the inherited
// namespaces that parent does not supply.
func Graft(parent, e *etree.Element) *etree.Element {
	copied := e.Copy()
	if parent != nil {
		parent.AddChild(copied)
	}
	inherit := func(prefix, key string) {
		if uri := Resolve(e, prefix); uri != Resolve(copied, prefix) {
			copied.CreateAttr(key, uri)
		}
	}
	inherit("", "xmlns")
	for above := e.Parent(); above != nil; above = above.Parent() {
		for _, a := range above.Attr {
			if a.Space == "xmlns" {
				inherit(a.Key, a.FullKey())
			}
		}
	}
	return copied
}
