package importer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/metasched/workflow"
)

// dax reads Pegasus DAX 2 and 3.
type dax struct {
	xmltree.Namespace
	*pegasusSizer
	known *catalogs
}

func fromDAX(root *etree.Element, options Options) (*agreement.Draft, error) {
	d := &dax{xmltree.Namespace{URI: xmltree.NameOf(root).Space}, newPegasusSizer(), newCatalogs()}
	for e := range d.Children(root, "executable") {
		d.addExecutable(e)
	}
	if err := d.known.readBeside(options.Local); err != nil {
		return nil, err
	}
	g := &graph{name: attr(root, "name"), sizes: map[string]float64{}}
	subWorkflows := map[string]bool{}
	for e := range xmltree.Children(root) {
		switch e.Tag {
		case "file":
			g.sizes[attr(e, "name")] = d.fileSize(e)
		case "job", "dag", "dax":
			if len(g.nodes) > workflow.MaxTasks {
				return g.draft(options) // which refuses it
			}
			g.nodes = append(g.nodes, d.node(e))
			if e.Tag != "job" {
				subWorkflows[attr(e, "id")] = true
			}
		case "child":
			for parent := range d.Children(e, "parent") {
				g.links = append(g.links, link{parent: attr(parent, "ref"), child: attr(e, "ref")})
			}
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	d.known.addNotes(g)
	d.addNotes(g)
	g.noteNames(subWorkflowNote, subWorkflows)
	return g.draft(options)
}

func attr(e *etree.Element, name string) string { return strings.TrimSpace(xmltree.Attr(e, name)) }

func xmlProgramID(e *etree.Element) programID {
	return programID{attr(e, "namespace"), attr(e, "name"), attr(e, "version")}
}

func xmlProfiles(e *etree.Element) profiles {
	p := profiles{}
	for child := range xmltree.Children(e) {
		if child.Tag == "profile" {
			p.set(attr(child, "namespace"), attr(child, "key"), xmltree.Text(child))
		}
	}
	return p
}

func (d *dax) addExecutable(e *etree.Element) {
	if d.Find(e, "pfn") == nil {
		d.known.addProgram(xmlProgramID(e), program{profiles: xmlProfiles(e)})
	}
	for location := range d.Children(e, "pfn") {
		d.known.addProgram(xmlProgramID(e), program{attr(location, "site"), attr(location, "url"), layered(xmlProfiles(e), xmlProfiles(location))})
	}
}

// node reads a job. Generators and simulators give it the attributes runtime and cores, which override its profiles.
func (d *dax) node(job *etree.Element) node {
	executable, profiles := d.known.resolve(xmlProgramID(job), xmlProfiles(job))
	n := node{name: attr(job, "id"), kind: attr(job, "name"), command: d.command(job, executable)}
	d.size(&n, profiles)
	d.locate(job)
	if text := attr(job, "cores"); text != "" {
		n.cores = d.amount(job, "cores", text)
		n.oneProcess = false
	}
	if text := attr(job, "runtime"); text != "" {
		n.runtime = new(d.amount(job, "runtime", text))
	}
	for use := range d.Children(job, "uses") {
		n.use(file{cmp.Or(attr(use, "file"), attr(use, "name")), d.fileSize(use)}, attr(use, "link"))
	}
	return n
}

// command returns a job's program and arguments, or nil if it has no argument element.
func (d *dax) command(job *etree.Element, executable string) []string {
	arguments := d.Find(job, "argument")
	if arguments == nil {
		return nil
	}
	var line strings.Builder
	for _, token := range arguments.Child {
		switch token := token.(type) {
		case *etree.CharData:
			line.WriteString(token.Data)
		case *etree.Element:
			line.WriteString(cmp.Or(attr(token, "name"), attr(token, "file")))
		}
	}
	return append([]string{executable}, strings.Fields(line.String())...)
}

func (d *dax) fileSize(e *etree.Element) float64 {
	text := attr(e, "size")
	for entry := range d.Children(e, "metadata") {
		if text == "" && attr(entry, "key") == "size" {
			text = xmltree.Text(entry)
		}
	}
	return d.amount(e, "size", text)
}

func (d *dax) amount(e *etree.Element, what, text string) float64 {
	n := d.read(what, text)
	d.locate(e)
	return n
}

// locate names the element in an error that has just arisen.
func (d *dax) locate(e *etree.Element) {
	if fault, ok := errors.AsType[*agreement.Fault](d.err); ok && fault.Place == "" {
		fault.Place = fmt.Sprintf("%s %q", e.Tag, cmp.Or(attr(e, "id"), attr(e, "file"), attr(e, "name")))
	}
}
