package location

import (
	"reflect"
	"strings"

	"github.com/antchfx/xpath"
	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
)

// navigator is a cursor over an etree for the XPath engine. It hides namespace
// declarations, comments and processing instructions.
type navigator struct {
	root   *etree.Element
	token  etree.Token // nil at the document node
	attr   int         // an index into the element's attributes, or -1
	budget *Budget
}

func (n *navigator) element() *etree.Element {
	e, _ := n.token.(*etree.Element)
	return e
}

func (n *navigator) NodeType() xpath.NodeType {
	switch {
	case n.token == nil:
		return xpath.RootNode
	case n.attr >= 0:
		return xpath.AttributeNode
	case n.element() != nil:
		return xpath.ElementNode
	}
	return xpath.TextNode
}

func (n *navigator) LocalName() string {
	switch e := n.element(); {
	case e == nil:
		return ""
	case n.attr >= 0:
		return e.Attr[n.attr].Key
	default:
		return e.Tag
	}
}

// Prefix implements xpath.NodeNavigator. The engine matches an unprefixed name to any node
// with no prefix, so a node in a default namespace must appear to have one.
func (n *navigator) Prefix() string {
	switch e := n.element(); {
	case e == nil:
		return ""
	case n.attr >= 0:
		return e.Attr[n.attr].Space
	case e.Space == "" && n.NamespaceURL() != "":
		return "default"
	default:
		return e.Space
	}
}

func (n *navigator) NamespaceURL() string {
	switch e := n.element(); {
	case e == nil:
		return ""
	case n.attr >= 0:
		return xmltree.AttrName(e, e.Attr[n.attr]).Space
	default:
		return xmltree.NameOf(e).Space
	}
}

func (n *navigator) Value() string {
	if n.attr >= 0 {
		return n.element().Attr[n.attr].Value
	}
	var text strings.Builder
	if n.token == nil {
		n.collect(n.root, &text)
	} else {
		n.collect(n.token, &text)
	}
	return text.String()
}

func (n *navigator) collect(token etree.Token, text *strings.Builder) {
	switch token := token.(type) {
	case *etree.CharData:
		if n.budget.Spend(1 + len(token.Data)/64) {
			text.WriteString(token.Data)
		}
	case *etree.Element:
		for _, child := range token.Child {
			if n.budget.Spend(1) {
				n.collect(child, text)
			}
		}
	}
}

// Identity tells nodes apart. Without it the engine would count each node's
// siblings, which takes quadratic time.
func (n *navigator) Identity() uint64 {
	if n.token == nil {
		return 0
	}
	return uint64(reflect.ValueOf(n.token).Pointer())*(xmltree.MaxAttrs+1) + uint64(n.attr+1)
}

func (n *navigator) Copy() xpath.NodeNavigator { return new(*n) }

func (n *navigator) MoveTo(other xpath.NodeNavigator) bool {
	o, ok := other.(*navigator)
	if ok {
		*n = *o
	}
	return ok
}

func (n *navigator) MoveToRoot() {
	n.token = nil
	n.attr = -1
}

func (n *navigator) MoveToParent() bool {
	switch {
	case n.token == nil || !n.budget.Spend(1):
		return false
	case n.attr >= 0:
		n.attr = -1
	case n.token == n.root:
		n.token = nil
	default:
		n.token = n.token.Parent()
	}
	return true
}

func (n *navigator) MoveToNextAttribute() bool {
	e := n.element()
	for i := n.attr + 1; e != nil && i < len(e.Attr) && n.budget.Spend(1); i++ {
		if !xmltree.IsDeclaration(e.Attr[i]) {
			n.attr = i
			return true
		}
	}
	return false
}

func (n *navigator) MoveToChild() bool {
	if n.token == nil {
		n.token = n.root
		return true
	}
	return n.element() != nil && n.seek(n.element(), 0, +1)
}

func (n *navigator) MoveToFirst() bool { return n.hasSiblings() && n.seek(n.token.Parent(), 0, +1) }

func (n *navigator) MoveToNext() bool {
	return n.hasSiblings() && n.seek(n.token.Parent(), n.token.Index()+1, +1)
}

func (n *navigator) MoveToPrevious() bool {
	return n.hasSiblings() && n.seek(n.token.Parent(), n.token.Index()-1, -1)
}

func (n *navigator) hasSiblings() bool { return n.token != nil && n.token != n.root }

// seek moves to the first element or text among parent's children, from the
// i-th on in the given direction.
func (n *navigator) seek(parent *etree.Element, i, direction int) bool {
	for ; n.attr < 0 && i >= 0 && i < len(parent.Child) && n.budget.Spend(1); i += direction {
		switch token := parent.Child[i].(type) {
		case *etree.Element, *etree.CharData:
			n.token = token
			return true
		}
	}
	return false
}
