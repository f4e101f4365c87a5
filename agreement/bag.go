package agreement

import (
	"strconv"

	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Bag asks for a service's job to be run many times: once for each row of a table and each
// combination of some ranges.
type Bag struct {
	Ranges []Sweep
	// Table is comma-separated values, with a line of headings.
	Table      string
	Aim        string
	Heuristic  string
	Compare    bool
	BestEffort bool
	// Uploads are the files that the tasks' inputs name, each under its path with the cells filled in.
	Uploads []InputFile
}

// Sweep is a named range of decimal numbers, with both ends included.
type Sweep struct{ Name, From, To, Step string }

// BagTerm returns the first description that holds a p:Bag, or nil.
func BagTerm(terms *Compositor) *Description {
	for term := range TermsOf[*Description](terms) {
		if Parley.Is(term.Content(), "Bag") {
			return term
		}
	}
	return nil
}

// Bag returns the p:Bag that the term holds.
func (d *Description) Bag() Bag {
	e := d.Content()
	b := Bag{
		Aim: xmltree.Attr(e, "aim"), Heuristic: xmltree.Attr(e, "heuristic"),
		Compare: checked(xsd.ParseBoolean, xmltree.Attr(e, "compare")), BestEffort: checked(xsd.ParseBoolean, xmltree.Attr(e, "bestEffort")),
	}
	if table := Parley.Find(e, "Table"); table != nil {
		b.Table = xmltree.Text(table)
	}
	for r := range Parley.Children(e, "Range") {
		b.Ranges = append(b.Ranges, Sweep{xmltree.Attr(r, "name"), xmltree.Attr(r, "from"), xmltree.Attr(r, "to"), xmltree.Attr(r, "step")})
	}
	for input := range Parley.Children(e, "Input") {
		b.Uploads = append(b.Uploads, readInput(input))
	}
	return b
}

// RemoveTerm removes one of the draft's terms.
func (d *Draft) RemoveTerm(term Term) {
	term.Element().Parent().RemoveChild(term.Element())
	d.services = nil
}

// SetBag makes a bag of a service, in place of any that the draft had.
func (d *Draft) SetBag(service string, b Bag) {
	if old := BagTerm(d.Terms()); old != nil {
		d.RemoveTerm(old)
	}
	term := d.addService(service)
	WSAG.SetAttr(term, "Name", service+"-bag")
	e := Parley.Add(term, "Bag")
	setOptional(e, "aim", b.Aim)
	setOptional(e, "heuristic", b.Heuristic)
	e.CreateAttr("compare", strconv.FormatBool(b.Compare))
	e.CreateAttr("bestEffort", strconv.FormatBool(b.BestEffort))
	for _, s := range b.Ranges {
		r := Parley.Add(e, "Range")
		r.CreateAttr("name", s.Name)
		r.CreateAttr("from", s.From)
		r.CreateAttr("to", s.To)
		setOptional(r, "step", s.Step)
	}
	if b.Table != "" {
		Parley.AddText(e, "Table", b.Table)
	}
	addInputs(e, b.Uploads)
}
