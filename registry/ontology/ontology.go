// Package ontology holds Parley's resource ontology, and reasons over classes:
// which are narrower than others, and which are equivalent.
package ontology

import (
	_ "embed"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/registry/rdf"
)

// Namespace is the namespace of the resource ontology.
const Namespace = "urn:parley:registry:1#"

// Turtle is the resource ontology.
//
//go:embed resources.ttl
var Turtle []byte

// Class is an IRI or, for a class of the resource ontology, only its local name.
type Class string

// IRI returns the class's full name.
func (c Class) IRI() string {
	if strings.Contains(string(c), ":") {
		return string(c)
	}
	return Namespace + string(c)
}

// Local returns the last part of the class's name.
func (c Class) Local() string { return string(c[strings.LastIndexAny(string(c), "#/:")+1:]) }

func classOf(t rdf.Term) Class { return Class(strings.Clone(strings.TrimPrefix(t.Value, Namespace))) }

// Set is some classes.
type Set map[Class]bool

// Wording is the text with which an ontology describes a class.
type Wording struct{ Labels, Comments []string }

// Hierarchy is the named classes of some ontologies. It does not change.
type Hierarchy struct {
	wording   map[Class]*Wording
	up, down  map[Class][]Class
	spellings map[string][]Class // by their folded local name
}

// New returns the hierarchy that the graphs state together. Classes on a cycle of subclasses
// are equivalent.
func New(graphs ...[]rdf.Triple) *Hierarchy {
	h := &Hierarchy{wording: map[Class]*Wording{}, up: map[Class][]Class{}, down: map[Class][]Class{}, spellings: map[string][]Class{}}
	all := slices.DeleteFunc(slices.Concat(graphs...), func(t rdf.Triple) bool { return t[0].Kind != rdf.IRI })
	for _, t := range all {
		verb := t[1].Value
		object := t[2]
		switch {
		case object.Kind == rdf.Blank && (verb == rdf.RDFS+"subClassOf" || verb == rdf.OWL+"equivalentClass"),
			t[1] == rdf.Type && (object.Value == rdf.OWL+"Class" || object.Value == rdf.RDFS+"Class"):
			h.declare(t[0])
		case object.Kind != rdf.IRI:
		case verb == rdf.RDFS+"subClassOf":
			h.link(h.declare(t[0]), h.declare(object))
		case verb == rdf.OWL+"equivalentClass":
			h.link(h.declare(t[0]), h.declare(object))
			h.link(classOf(object), classOf(t[0]))
		}
	}
	for _, t := range all {
		if w := h.wording[classOf(t[0])]; w != nil && t[1].Value == rdf.RDFS+"label" {
			w.Labels = append(w.Labels, strings.Clone(t[2].Value))
		} else if w != nil && t[1].Value == rdf.RDFS+"comment" {
			w.Comments = append(w.Comments, strings.Clone(t[2].Value))
		}
	}
	return h
}

func (h *Hierarchy) declare(t rdf.Term) Class {
	c := classOf(t)
	if h.wording[c] == nil {
		h.wording[c] = &Wording{}
		h.spellings[fold(c.Local())] = append(h.spellings[fold(c.Local())], c)
	}
	return c
}

func (h *Hierarchy) link(narrow, broad Class) {
	h.up[narrow] = append(h.up[narrow], broad)
	h.down[broad] = append(h.down[broad], narrow)
}

// Classes yields each class, in no order.
func (h *Hierarchy) Classes() iter.Seq2[Class, *Wording] { return maps.All(h.wording) }

// Broader returns classes, their equivalents and all that are above them.
func (h *Hierarchy) Broader(classes ...Class) Set { return closure(h.up, classes) }

// Narrower returns classes, their equivalents and all that are below them.
func (h *Hierarchy) Narrower(classes ...Class) Set { return closure(h.down, classes) }

// Equivalent returns a class and its equivalents.
func (h *Hierarchy) Equivalent(c Class) Set {
	same := h.Broader(c)
	below := h.Narrower(c)
	maps.DeleteFunc(same, func(other Class, _ bool) bool { return !below[other] })
	return same
}

func closure(edges map[Class][]Class, from []Class) Set {
	reached := Set{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		if c := queue[0]; !reached[c] {
			reached[c] = true
			queue = append(queue, edges[c]...)
		}
	}
	return reached
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

// Resolve returns the class that a user names, by its IRI or by a local name
// that only it has. Case and separators in a local name do not matter.
func (h *Hierarchy) Resolve(name Class) (Class, error) {
	if c := classOf(rdf.Named(string(name))); h.wording[c] != nil {
		return c, nil
	}
	found := slices.Sorted(slices.Values(h.spellings[fold(string(name))]))
	switch len(found) {
	case 0:
		return "", fmt.Errorf("there is no type %.100q: use one such as ComputeNode or Cluster, or have an admin upload its ontology", name)
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("%.100q is both %s and %s: write the one that you mean", name, found[0], found[1])
}
