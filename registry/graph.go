package registry

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/registry/ontology"
	"parley.example/parley/registry/rdf"
	"parley.example/parley/registry/sparql"
)

const (
	graphs      = "registry-graphs" // documents as they were uploaded, by name
	graphKey    = "/graphs/"
	builtinName = "resources"
)

var (
	sparqlLimits = sparql.Limits{Steps: 20_000_000, Rows: 100_000}
	// prefixes need not be declared in a query.
	prefixes = map[string]string{"reg": ontology.Namespace, "rdf": rdf.RDF, "rdfs": rdf.RDFS, "owl": rdf.OWL, "xsd": rdf.XSD}
)

// Graph is an ontology, or other RDF, that the registry holds.
type Graph struct {
	Name    string `json:"name"`
	Triples int    `json:"triples"`
}

func readGraph(name string, document []byte) ([]rdf.Triple, error) {
	triples, err := rdf.Read(document, "urn:parley:graph:"+name)
	if err != nil {
		return nil, agreement.Malformed.In(name, "%v", err)
	}
	return triples, nil
}

// readGraphs parses all stored graphs except the named one. Uploads are rare, so no parsed
// copy is kept.
func (r *Registry) readGraphs(except string) (all map[string][]rdf.Triple, err error) {
	all = map[string][]rdf.Triple{}
	all[builtinName], err = readGraph(builtinName, ontology.Turtle)
	if err != nil {
		return nil, err
	}
	for entry, err := range store.All(r.config.Store, graphs, store.Range{}) {
		if err != nil {
			return nil, err
		}
		if entry.Key != except {
			all[entry.Key], err = readGraph(entry.Key, entry.Value)
			if err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

func (r *Registry) loadGraphs() error {
	all, err := r.readGraphs("")
	for name, triples := range all {
		r.link(graphKey+name, triples)
	}
	r.classes.Store(ontology.New(slices.Collect(maps.Values(all))...))
	return err
}

// PutGraph adds or replaces a graph, in Turtle or RDF/XML. A graph can change the meaning of
// every type, so the caller must allow this only to admins.
func (r *Registry) PutGraph(name string, document []byte) (Graph, error) {
	if !agreement.IsName(name, "_.-") || name == builtinName {
		return Graph{}, agreement.Invalid.Fault("a graph's name is 1 to 64 letters, digits, '_', '.' and '-', and not %q", builtinName)
	}
	triples, err := readGraph(name, document)
	if err != nil {
		return Graph{}, err
	}
	if len(triples) == 0 {
		return Graph{}, agreement.Invalid.In(name, "the document has no triples; to remove a graph, delete it")
	}
	var b store.Batch
	b.Put(graphs, name, document)
	return Graph{name, len(triples)}, r.changeGraph(&b, name, triples)
}

// DeleteGraph removes a graph. Advertisements keep its types, which lose their place in the hierarchy.
func (r *Registry) DeleteGraph(name string) (Graph, error) {
	if name == builtinName {
		return Graph{}, agreement.Invalid.Fault("the graph %q is built in", name)
	}
	if _, err := r.Document(name); err != nil {
		return Graph{}, err
	}
	var b store.Batch
	b.Delete(graphs, name)
	return Graph{Name: name}, r.changeGraph(&b, name, nil)
}

func (r *Registry) changeGraph(b *store.Batch, name string, triples []rdf.Triple) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	others, err := r.readGraphs(name)
	if err != nil {
		return err
	}
	if err := r.config.Store.Submit(b)(); err != nil {
		return err
	}
	r.link(graphKey+name, triples)
	r.classes.Store(ontology.New(append(slices.Collect(maps.Values(others)), triples)...))
	return nil
}

// Document returns a graph as it was uploaded.
func (r *Registry) Document(name string) ([]byte, error) {
	if name == builtinName {
		return ontology.Turtle, nil
	}
	document, err := r.config.Store.Get(graphs, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, agreement.NotFound.Fault("there is no graph %.70q", name)
	}
	return document, err
}

// Graphs returns them all, by name.
func (r *Registry) Graphs() (all []Graph) {
	defer r.readTriples()()
	for key, claim := range r.claims {
		if name, ok := strings.CutPrefix(key, graphKey); ok {
			all = append(all, Graph{name, claim.Len()})
		}
	}
	slices.SortFunc(all, func(a, b Graph) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// Select answers a SPARQL query over the graphs, the agents and the advertisements together.
func (r *Registry) Select(text []byte) (*sparql.Results, error) {
	q, err := sparql.Parse(text, prefixes)
	if err != nil {
		return nil, agreement.Malformed.In("query", "%v", err)
	}
	r.refresh()
	if err := r.sweep(); err != nil {
		return nil, err
	}
	defer r.readTriples()()
	results, err := q.Run(&r.graph, sparqlLimits)
	if err != nil {
		return nil, agreement.TooLarge.Fault("%v", err)
	}
	return results, nil
}
