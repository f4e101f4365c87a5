package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/registry"
	"parley.example/parley/registry/service"
	"parley.example/parley/registry/sparql"
)

func (c *console) registryCommand() *cobra.Command {
	const all, one, graph = "/v1/registry/advertisements", "/v1/registry/advertisements/{}", "/v1/registry/graphs/{}"
	drawAgent := func(a registry.Agent) { c.drawAgents(a) }
	drawOne := func(a registry.Advertisement) { c.drawAdvertisements(a) }
	return groupCommand("registry", "Advertise and find markets, services and partners",
		c.registerCommand(),
		routeCommand(c, "unregister NAME", "Remove an agent and its advertisements", at("DELETE", "/v1/registry/agents/{}", nil), drawAgent),
		routeCommand(c, "agents", "List the registered agents", at("GET", "/v1/registry/agents", nil), func(page api.Page[registry.Agent]) { c.drawAgents(page.Items...) }),
		routeCommand(c, "advertise FILE", "Advertise an offer, a request or a market, in JSON", c.sendingFile(at("POST", all, nil)), drawOne),
		routeCommand(c, "replace ID FILE", "Change or renew an advertisement of yours", c.sendingFile(at("PUT", one, nil)), drawOne),
		routeCommand(c, "withdraw ID", "Remove an advertisement of yours", at("DELETE", one, nil), func(a registry.Advertisement) { fmt.Fprintln(c.out, "Withdrew", a.ID) }),
		routeCommand(c, "show ID", "Show an advertisement", at("GET", one, nil), drawOne),
		&cobra.Command{Use: "list", Short: "List your advertisements", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			items, err := client.Collect(client.List[registry.Advertisement](cmd.Context(), connect(), all))
			if err != nil {
				return err
			}
			return show(c, api.Page[registry.Advertisement]{Items: items}, func(api.Page[registry.Advertisement]) { c.drawAdvertisements(items...) })
		}},
		c.findCommand(),
		routeCommand(c, "choose ID", "Tell the registry which advertisement you chose, so that it learns", at("POST", "/v1/registry/choices/{}", nil), drawAgent),
		serviceCommand(c, "service WSDL", "Advertise a service", all, drawOne),
		serviceCommand(c, "annotate WSDL", "Suggest types for a service's parts; --json prints the annotation file", "/v1/registry/annotations", c.drawAnnotations),
		groupCommand("graph", "Keep domain ontologies",
			routeCommand(c, "put NAME FILE", "Add or replace one, in Turtle or RDF/XML", func(args []string) (e errand, err error) {
				e, _ = at("PUT", graph, nil)(args)
				e.body, err = c.readFile(args[1])
				return e, err
			}, func(g registry.Graph) { c.drawGraphs(g) }),
			routeCommand(c, "list", "List them", at("GET", "/v1/registry/graphs", nil), func(page api.Page[registry.Graph]) { c.drawGraphs(page.Items...) }),
			routeCommand(c, "delete NAME", "Remove one", at("DELETE", graph, nil), func(g registry.Graph) { fmt.Fprintln(c.out, "Deleted", g.Name) })),
		routeCommand(c, "sparql FILE", "Answer a SPARQL query; - reads it from standard input", c.sendingFile(at("POST", "/v1/registry/sparql", nil)), c.drawBindings),
	)
}

// readJSONFile reads a file into a value, unless the path is empty.
func readJSONFile[T any](c *console, path string, into *T) error {
	if path == "" {
		return nil
	}
	data, err := c.readFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(xmltree.WithoutBOM(data), into, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (c *console) registerCommand() *cobra.Command {
	var g registry.Registration
	var preferences string
	cmd := routeCommand(c, "register ROLE", "Register as a provider, a consumer or both, in place of any earlier registration",
		sending(at("POST", "/v1/registry/agents", nil), func(args []string) (*registry.Registration, error) {
			g.Roles = []registry.Role{registry.Role(args[0])}
			if args[0] == "both" {
				g.Roles = []registry.Role{registry.Provider, registry.Consumer}
			}
			return &g, readJSONFile(c, preferences, &g.Preferences)
		}), func(a registry.Agent) { c.drawAgents(a) })
	cmd.Flags().StringVar(&g.Location, "location", "", "where you are")
	cmd.Flags().StringVar(&preferences, "preferences", "", "a JSON `file` of whom and what you prefer")
	return cmd
}

// serviceCommand returns a command that posts a WSDL with its annotations.
func serviceCommand[T any](c *console, use, short, path string, draw func(T)) *cobra.Command {
	a := registry.Advertisement{Kind: registry.Service}
	var annotations, namespace string
	cmd := routeCommand(c, use, short, sending(at("POST", path, nil), func(args []string) (*registry.Advertisement, error) {
		data, err := c.readFile(args[0])
		if err != nil {
			return nil, err
		}
		// JSON carries only UTF-8, and writing the document anew moves its lines, so faults are found here.
		if _, err := service.ReadWSDL(data); err != nil {
			return nil, fmt.Errorf("%s: %w", args[0], err)
		}
		root, _ := xmltree.Read(data)
		err = readJSONFile(c, annotations, &a.Annotations)
		a.WSDL = string(xmltree.Write(root))
		a.Annotations.Ontology = cmp.Or(namespace, a.Annotations.Ontology)
		return &a, err
	}), draw)
	cmd.Flags().StringVar(&annotations, "annotations", "", "the annotation `file`; parts that it leaves out are annotated automatically")
	cmd.Flags().StringVar(&namespace, "ontology", "", "suggest only classes of this `namespace`")
	cmd.Flags().StringVar(&a.URL, "url", "", "the service's address, if not the one in the WSDL")
	return cmd
}

func (c *console) drawAgents(all ...registry.Agent) {
	t := newTable(c.out, "AGENT", "ROLES", "LOCATION", "SATISFACTION")
	for _, a := range all {
		t.row(a.Name, joined(a.Roles, ", "), cmp.Or(a.Location, "-"), fmt.Sprintf("%.2f", a.Satisfaction))
	}
	t.flush()
}

func joined[T ~string](words []T, separator string) string {
	plain := make([]string, len(words))
	for i, w := range words {
		plain[i] = string(w)
	}
	return strings.Join(plain, separator)
}

func (c *console) drawAdvertisements(all ...registry.Advertisement) {
	t := newTable(c.out, "ID", "KIND", "OWNER", "EXPIRES", "WHAT")
	for _, a := range all {
		t.row(a.ID, string(a.Kind), a.Owner, fullTime(a.Expires), describeAdvertisement(&a))
	}
	t.flush()
}

func (c *console) drawAnnotations(file service.Annotations) {
	t := newTable(c.out, "MESSAGE", "PART", "TYPE", "SUGGESTIONS")
	for _, a := range file.Parts {
		var ranked []string
		for _, s := range a.Suggestions {
			ranked = append(ranked, fmt.Sprintf("%s %.2f", s.Type.Local(), s.Score))
		}
		t.row(a.Message, a.Part, cmp.Or(string(a.Type), "?"), strings.Join(ranked, ", "))
	}
	t.flush()
}

func (c *console) drawGraphs(all ...registry.Graph) {
	t := newTable(c.out, "GRAPH", "TRIPLES")
	for _, g := range all {
		t.row(g.Name, fmt.Sprint(g.Triples))
	}
	t.flush()
}

func (c *console) drawBindings(d sparql.Document) {
	t := newTable(c.out, d.Head.Vars...)
	for _, bindings := range d.Results.Bindings {
		var cells []string
		for _, name := range d.Head.Vars {
			cells = append(cells, bindings[name].Value)
		}
		t.row(cells...)
	}
	t.flush()
}
