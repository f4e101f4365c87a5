package agreement

import (
	"strconv"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Standby asks for runs of an application on demand.
type Standby struct {
	Quality    int64 // the least
	Redundancy api.Redundancy
}

// Standby returns the p:Standby that the term holds, or nil.
func (d *Description) Standby() *Standby {
	e := d.Content()
	if !Parley.Is(e, "Standby") {
		return nil
	}
	s := &Standby{checked(xsd.ParseWhole, xmltree.Attr(e, "quality")), api.Redundancy(xmltree.Attr(e, "redundancy"))}
	if s.Redundancy == "none" {
		s.Redundancy = api.Single
	}
	return s
}

// SetStandby gives the draft a p:Standby, in place of any that it has.
func (d *Draft) SetStandby(s Standby) {
	e := Parley.New("Standby")
	for term := range TermsOf[*Description](d.Terms()) {
		if term.Standby() != nil {
			e = term.Content()
		}
	}
	e.CreateAttr("quality", strconv.FormatInt(s.Quality, 10))
	setOptional(e, "redundancy", string(s.Redundancy))
	if e.Parent() == nil {
		d.AddDescription("standby", e)
	}
}
