package server

import (
	"io"
	"mime"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/registry"
	"parley.example/parley/registry/rdf"
	"parley.example/parley/registry/service"
	"parley.example/parley/registry/sparql"
)

const advertisementsPerPage = 1000

func (s *server) registryRoutes() []route {
	const one, graph = "/v1/registry/advertisements/{id:.+}", "/v1/registry/graphs/{name}"
	r := s.Registry
	return []route{
		{"POST", "/v1/registry/agents", clients, withJSON(http.StatusOK, func(c *call, g registry.Registration) (*registry.Agent, error) {
			return r.Register(c.client, g)
		})},
		{"GET", "/v1/registry/agents", clients, func(c *call) error { return answerList(c, r.Agents(c.client)) }},
		{"GET", "/v1/registry/agents/{name}", clients, func(c *call) error {
			return answer[*registry.Agent](c, http.StatusOK)(r.Agent(c.client, c.pathValue("name")))
		}},
		{"DELETE", "/v1/registry/agents/{name}", clients, func(c *call) error {
			return answer[*registry.Agent](c, http.StatusOK)(r.Unregister(c.client, c.pathValue("name")))
		}},
		{"POST", "/v1/registry/advertisements", clients, withJSON(http.StatusCreated, func(c *call, a registry.Advertisement) (*registry.Advertisement, error) {
			return r.Advertise(c.context(), c.client, a, c.idempotencyKey())
		})},
		{"GET", "/v1/registry/advertisements", clients, s.listAdvertisements},
		{"GET", one, clients, func(c *call) error {
			return answer[*registry.Advertisement](c, http.StatusOK)(r.Advertisement(c.pathValue("id")))
		}},
		{"PUT", one, clients, withJSON(http.StatusOK, func(c *call, a registry.Advertisement) (*registry.Advertisement, error) {
			return r.Replace(c.context(), c.client, c.pathValue("id"), a)
		})},
		{"DELETE", one, clients, func(c *call) error {
			return answer[*registry.Advertisement](c, http.StatusOK)(r.Withdraw(c.context(), c.client, c.pathValue("id")))
		}},
		{"POST", "/v1/registry/queries", clients, withJSON(http.StatusOK, func(c *call, q registry.Query) (registry.Answer, error) {
			return r.Find(c.context(), c.client, q)
		})},
		{"POST", "/v1/registry/choices/{id:.+}", clients, func(c *call) error {
			return answer[*registry.Agent](c, http.StatusOK)(r.Choose(c.client, c.pathValue("id")))
		}},
		{"POST", "/v1/registry/annotations", clients, withJSON(http.StatusOK, func(_ *call, a registry.Advertisement) (service.Annotations, error) {
			return r.Annotate(a.WSDL, a.Annotations)
		})},
		{"GET", "/v1/registry/graphs", clients, func(c *call) error { return answerList(c, r.Graphs()) }},
		{"GET", graph, clients, s.getGraph},
		{"PUT", graph, admins, s.putGraph},
		{"DELETE", graph, admins, func(c *call) error {
			return answer[registry.Graph](c, http.StatusOK)(r.DeleteGraph(c.pathValue("name")))
		}},
		{"GET", "/v1/registry/sparql", clients, s.selectRows},
		{"POST", "/v1/registry/sparql", clients, s.selectRows},
	}
}

// withJSON returns the handler of a route that takes JSON and gives JSON.
func withJSON[In, Out any](status int, handle func(*call, In) (Out, error)) func(*call) error {
	return func(c *call) error {
		var in In
		if err := readJSON(c, &in); err != nil {
			return err
		}
		return answer[Out](c, status)(handle(c, in))
	}
}

func (s *server) listAdvertisements(c *call) error {
	items, err := s.Registry.Advertisements(c.client, c.take("after"), advertisementsPerPage)
	if err != nil {
		return err
	}
	var next url.Values
	if len(items) == advertisementsPerPage {
		next = url.Values{"after": {items[len(items)-1].ID}}
	}
	c.request.Header.Set("Accept", jsonType)
	return replyPage(c, items, next, nil)
}

func (s *server) getGraph(c *call) error {
	document, err := s.Registry.Document(c.pathValue("name"))
	if err != nil {
		return err
	}
	c.send(http.StatusOK, rdf.MediaType(document), document)
	return nil
}

func (s *server) putGraph(c *call) error {
	document, err := s.document(c)
	if err != nil {
		return err
	}
	return answer[registry.Graph](c, http.StatusOK)(s.Registry.PutGraph(c.pathValue("name"), document))
}

// selectRows speaks the SPARQL 1.1 protocol: the query is a parameter, a form's field or the body.
func (s *server) selectRows(c *call) error {
	text, err := io.ReadAll(io.LimitReader(c.request.Body, 3*sparql.MaxBytes+64)) // a form may triple it
	if err != nil {
		return agreement.Malformed.Fault("the body cannot be read: %v", err)
	}
	parameters := c.query
	if kind, _, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type")); kind == "application/x-www-form-urlencoded" {
		if form, _ := url.ParseQuery(string(text)); form.Has("query") || form.Has("update") { // curl calls any body a form
			parameters = form
		}
	}
	for _, name := range []string{"update", "default-graph-uri", "named-graph-uri"} {
		if parameters.Has(name) || c.query.Has(name) {
			return agreement.Malformed.In(name, "it is not supported: the endpoint reads all graphs together, and changes none")
		}
	}
	if parameters.Has("query") {
		text = []byte(parameters.Get("query"))
	}
	results, err := s.Registry.Select(text)
	if err != nil {
		return err
	}
	body, err := json.Marshal(results)
	if err != nil {
		return err
	}
	c.send(http.StatusOK, "application/sparql-results+json", body)
	return nil
}
