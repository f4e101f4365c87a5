package agreement

import (
	"math"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// genesis holds the extensions of Genesis II.
var genesis = xmltree.Namespace{Prefix: "genii", URI: "http://vcgr.cs.virginia.edu/jsdl/genii"}

// translateJSDL is translate for a JobDefinition or a JobDescription.
func (c *conformer) translateJSDL(description *etree.Element) error {
	if description.Tag == "JobDefinition" {
		description = JSDL.Find(description, "JobDescription")
	}
	if description == nil || description.Tag != "JobDescription" {
		return nil
	}
	if description.SelectAttr("grisu_modules") != nil {
		if field := description.FindElement(".//*[@template]"); field != nil {
			return Invalid.At(field, "this field of a Grisu form is a placeholder that was never filled in")
		}
	}
	c.moveResources(description)
	c.moveWallTime(description)
	for staging := range JSDL.Children(description, "DataStaging") {
		for e := range xmltree.Children(staging) {
			if JSDL.Is(e, "HandleAsArchive") || JSDL.Is(e, "AlwaysStageOut") {
				e.Space = genesis.PrefixAt(e)
				c.repaired(e, "read as an extension of Genesis II")
			}
		}
	}
	return nil
}

// moveResources repairs a job that Grisu wrote. Grisu puts resource totals in the Application
// element, some of them as bare numbers.
func (c *conformer) moveResources(description *etree.Element) {
	application := JSDL.Find(description, "Application")
	if application == nil {
		return
	}
	c.drop(application, "moved to Resources", func(e *etree.Element) bool {
		if !strings.HasPrefix(e.Tag, "Total") || !JSDL.Has(e) {
			return false
		}
		moved := xmltree.Graft(JSDL.Ensure(description, "Resources"), e)
		if xmltree.FirstChild(moved) == nil && xmltree.Text(moved) != "" {
			wrap(moved, JSDL, "Exact")
		}
		return true
	})
}

// moveWallTime reads Genesis II's WallclockTime, which is a range of seconds. The range's
// upper bound, if it has one, becomes the job's limit.
func (c *conformer) moveWallTime(description *etree.Element) {
	e := genesis.Find(JSDL.Find(description, "Resources"), "WallclockTime")
	if e == nil {
		return
	}
	for part := range xmltree.Children(e) {
		if c.element(part) != nil {
			return // the grammar will say why
		}
	}
	seconds := readRange(e).Limit()
	if !(seconds >= 0 && seconds < math.MaxInt64) {
		return
	}
	limit := POSIX.Ensure(JSDL.Ensure(description, "Application"), "POSIXApplication", "WallTimeLimit")
	if xmltree.Text(limit) == "" {
		xmltree.SetText(limit, xsd.FormatDouble(seconds))
	}
	// A WallclockTime that contradicts the limit stays in the job, as a requirement that is not understood.
	if xmltree.Text(limit) == xsd.FormatDouble(seconds) {
		c.repaired(e, "read as a WallTimeLimit of %.0f s", seconds)
		e.Parent().RemoveChild(e)
	}
}
