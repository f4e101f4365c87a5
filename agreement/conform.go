package agreement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
)

// maxRepairs bounds the list of repairs, not the repairs.
const maxRepairs = 50

// conformer checks a tree against the grammar. Where a mistake has only one possible meaning,
// it repairs the tree and keeps a note.
type conformer struct {
	repairs []string
	unnamed int // terms that have been given a name
}

func (c *conformer) repaired(e *etree.Element, format string, args ...any) {
	switch {
	case len(c.repairs) < maxRepairs:
		c.repairs = append(c.repairs, xmltree.Path(e)+": "+fmt.Sprintf(format, args...))
	case len(c.repairs) == maxRepairs:
		c.repairs = append(c.repairs, "and more, which are not listed")
	}
}

func (c *conformer) element(e *etree.Element) error {
	r := grammar[xmltree.NameOf(e)]
	if r != nil && !r.anything {
		if err := cmp.Or(c.attributes(e, r), c.content(e, r)); err != nil {
			return err
		}
	}
	for child := range xmltree.Children(e) {
		if err := c.element(child); err != nil {
			return err
		}
	}
	return nil
}

func (c *conformer) content(e *etree.Element, r *rule) error {
	if r.text == nil {
		if text := xmltree.Text(e); text != "" {
			return Invalid.At(e, "%v", cmp.Or(Unfilled(text), fmt.Errorf("the text %.30q does not belong here", text)))
		}
		if len(r.slots) == 0 && len(e.Child) > 0 && xmltree.FirstChild(e) == nil {
			e.Child = nil // the schemas allow not even white space in an empty element
		}
		return c.children(e, r)
	}
	if child := xmltree.FirstChild(e); child != nil {
		return Invalid.At(child, "%s holds only text", e.Tag)
	}
	raw := xmltree.RawText(e)
	text, err := r.text.read(raw)
	if err != nil {
		return Invalid.At(e, "%v", err)
	}
	if text != raw {
		xmltree.SetText(e, text)
	}
	if text != raw && text != strings.TrimSpace(raw) {
		c.repaired(e, "read %q as %q", strings.TrimSpace(raw), text)
	}
	return nil
}

func (c *conformer) children(e *etree.Element, r *rule) error {
	var filled uint64 // a bit for each slot
	ordered := true
	last := 0
	for child := range xmltree.Children(e) {
		i, name := r.slotOf(child)
		switch {
		case i < 0:
			return UnknownTerm.At(child, "%s has no place for <%s>%s", e.Tag, child.FullTag(), r.hint(child))
		case filled&(1<<i) != 0 && !r.slots[i].repeats:
			return Invalid.At(child, "%s takes only one %s", e.Tag, r.slots[i])
		case name != child.Tag:
			c.repaired(child, "read as %s", name)
			child.Tag = name
		}
		filled |= 1 << i
		ordered = ordered && i >= last
		last = i
	}
	if !ordered {
		c.repaired(e, "put the children in the schema's order")
	}
	for i, s := range r.slots {
		if !s.required || filled&(1<<i) != 0 {
			continue
		}
		if !s.supplied {
			return Invalid.At(e, "%s is missing", s)
		}
		if added := r.space.Add(e, s.names[0]); defaults[added.Tag] != "" {
			added.CreateText(defaults[added.Tag])
		}
		c.repaired(e, "supplied the missing %s", s)
		ordered = false
	}
	if !ordered {
		r.sort(e)
	}
	return nil
}

// slotOf returns the index of the slot for child and its proper spelling, or -1.
func (r *rule) slotOf(child *etree.Element) (int, string) {
	space := xmltree.NameOf(child).Space
	for i, s := range r.slots {
		if s.names == nil && space != r.space.URI && space != "" {
			return i, child.Tag
		}
		for _, name := range s.names {
			if len(name) == len(child.Tag) && space == r.space.URI && strings.EqualFold(name, child.Tag) {
				return i, name
			}
		}
	}
	return -1, ""
}

func (r *rule) hint(child *etree.Element) string {
	if xmltree.NameOf(child).Space == "" {
		return ", which has no namespace"
	}
	return ""
}

// sort puts the children of e in the rule's order, and drops the white space
// and comments between them.
func (r *rule) sort(e *etree.Element) {
	bySlot := make([][]etree.Token, len(r.slots))
	for child := range xmltree.Children(e) {
		i, _ := r.slotOf(child)
		bySlot[i] = append(bySlot[i], child)
	}
	e.Child = slices.Concat(bySlot...)
	e.ReindexChildren()
}

func (s slot) String() string {
	if s.names == nil {
		return "element of a term language"
	}
	return strings.Join(s.names, " or ")
}

func (c *conformer) attributes(e *etree.Element, r *rule) error {
	var found uint64 // a bit for each of the rule's attributes
	for i := 0; i < len(e.Attr); i++ {
		name := xmltree.AttrName(e, e.Attr[i])
		own := name.Space == "" || name.Space == r.space.URI
		k := slices.IndexFunc(r.attrs, func(a attrRule) bool { return own && strings.EqualFold(a.name, name.Local) })
		switch {
		case k >= 0 && found&(1<<k) != 0:
			return Invalid.At(e, "the attribute %s is given twice", r.attrs[k].name)
		case k >= 0:
			found |= 1 << k
			if err := c.attribute(e, i, r, r.attrs[k]); err != nil {
				return err
			}
		case name.Space == xmltree.XMLNS || name == XSI.Name("schemaLocation"):
		case own && r.space != WSAG:
			// An unknown attribute may be a misspelt requirement, unless the element is one of WS-Agreement's own.
			return UnknownTerm.At(e, "%s has no attribute %s", e.Tag, name.Local)
		case own || !r.foreignAttr || name.Space == XSI.URI:
			c.repaired(e, "dropped the attribute %s", e.Attr[i].FullKey())
			e.Attr = slices.Delete(e.Attr, i, i+1)
			i--
		}
	}
	for k, a := range r.attrs {
		if a.required && found&(1<<k) == 0 {
			return Invalid.At(e, "the attribute %s is missing", a.name)
		}
	}
	return nil
}

// attribute tidies e's i-th attribute. WS-Agreement's attributes are in its namespace, and the
// other schemas' attributes are in no namespace.
func (c *conformer) attribute(e *etree.Element, i int, r *rule, want attrRule) error {
	given := e.Attr[i]
	value, err := want.value.read(given.Value)
	if err != nil {
		return Invalid.At(e, "%s: %v", want.name, err)
	}
	prefix := ""
	if r.space == WSAG {
		prefix = given.Space
		if prefix == "" {
			prefix = WSAG.PrefixAt(e)
		}
	}
	a := &e.Attr[i]
	a.Space = prefix
	a.Key = want.name
	a.Value = value
	if a.Space != given.Space || a.Key != given.Key {
		c.repaired(e, "read the attribute %s as %s", given.FullKey(), a.FullKey())
	}
	return nil
}
