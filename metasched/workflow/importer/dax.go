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
	numbers
}

func fromDAX(root *etree.Element, options Options) (*agreement.Draft, error) {
	d := &dax{Namespace: xmltree.Namespace{URI: xmltree.NameOf(root).Space}}
	g := &graph{name: attr(root, "name"), sizes: map[string]float64{}}
	programs := map[string]*etree.Element{}
	for e := range d.Children(root, "executable") {
		programs[attr(e, "namespace")+"::"+attr(e, "name")] = e
	}
	for e := range xmltree.Children(root) {
		switch e.Tag {
		case "file":
			g.sizes[attr(e, "name")] = d.size(e)
		case "job", "dag", "dax":
			if len(g.nodes) > workflow.MaxTasks {
				return g.draft(options) // which refuses it
			}
			g.nodes = append(g.nodes, d.node(e, programs[attr(e, "namespace")+"::"+attr(e, "name")]))
		case "child":
			for parent := range d.Children(e, "parent") {
				g.links = append(g.links, link{attr(parent, "ref"), attr(e, "ref")})
			}
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	return g.draft(options)
}

func attr(e *etree.Element, name string) string { return strings.TrimSpace(xmltree.Attr(e, name)) }

// node reads a job, whose profiles override those of its program.
func (d *dax) node(job, program *etree.Element) node {
	profile := func(key string) string { return cmp.Or(d.keyed(job, "profile", key), d.keyed(program, "profile", key)) }
	n := node{
		name:    attr(job, "id"),
		kind:    attr(job, "name"),
		cores:   d.number(job, "cores", cmp.Or(attr(job, "cores"), profile("cores"))),
		memory:  d.number(job, "memory", profile("memory")) * (1 << 20),
		command: d.command(job, program),
	}
	if text := cmp.Or(attr(job, "runtime"), profile("runtime")); text != "" {
		n.runtime = new(d.number(job, "runtime", text))
	} else if text := profile("maxwalltime"); text != "" {
		n.runtime = new(60 * d.number(job, "maxwalltime", text))
	}
	for use := range d.Children(job, "uses") {
		n.use(file{cmp.Or(attr(use, "file"), attr(use, "name")), d.size(use)}, attr(use, "link"))
	}
	return n
}

// command returns a job's program and arguments, or nil if it has no argument element.
func (d *dax) command(job, program *etree.Element) []string {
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
	executable := attr(job, "name")
	if location := d.Find(program, "pfn"); location != nil {
		executable = strings.TrimPrefix(attr(location, "url"), "file://")
	}
	return append([]string{executable}, strings.Fields(line.String())...)
}

// keyed returns the text of the profile or metadata entry with that key. An
// "env" profile is a variable for the program, whatever its name.
func (d *dax) keyed(e *etree.Element, kind, key string) string {
	for entry := range d.Children(e, kind) {
		if attr(entry, "key") == key && attr(entry, "namespace") != "env" {
			return xmltree.Text(entry)
		}
	}
	return ""
}

func (d *dax) size(e *etree.Element) float64 {
	return d.number(e, "size", cmp.Or(attr(e, "size"), d.keyed(e, "metadata", "size")))
}

func (d *dax) number(e *etree.Element, what, text string) float64 {
	n := d.read(what, text)
	if fault, ok := errors.AsType[*agreement.Fault](d.err); ok && fault.Place == "" {
		fault.Place = fmt.Sprintf("%s %q", e.Tag, cmp.Or(attr(e, "id"), attr(e, "file"), attr(e, "name")))
	}
	return n
}
