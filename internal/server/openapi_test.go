package server_test

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"net/http"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/server"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/market/ledger"
	"parley.example/parley/registry"
)

var update = flag.Bool("update", false, "rewrite openapi.json")

// describer makes schemas of Go types, as they are written in JSON.
type describer struct {
	schemas openapi3.Schemas
	// strict allows no property that a type lacks, which a client should not insist on.
	strict  bool
	sources sources
}

var (
	scalar  = &openapi3.Schema{OneOf: openapi3.SchemaRefs{openapi3.NewStringSchema().NewRef(), openapi3.NewFloat64Schema().NewRef(), openapi3.NewBoolSchema().NewRef()}}
	special = map[reflect.Type]*openapi3.Schema{
		reflect.TypeFor[time.Time]():      openapi3.NewDateTimeSchema(),
		reflect.TypeFor[[]byte]():         openapi3.NewBytesSchema(),
		reflect.TypeFor[api.Money]():      openapi3.NewStringSchema().WithPattern(`^-?\d+(\.\d\d?)?$`),
		reflect.TypeFor[jsontext.Value](): {},
		reflect.TypeFor[registry.Amount](): openapi3.NewOneOfSchema(openapi3.NewFloat64Schema(),
			openapi3.NewObjectSchema().WithProperty("min", openapi3.NewFloat64Schema()).WithProperty("max", openapi3.NewFloat64Schema())),
	}
)

func (d describer) schema(t reflect.Type) *openapi3.SchemaRef {
	ownSyntax := reflect.PointerTo(t).Implements(reflect.TypeFor[json.UnmarshalerFrom]())
	switch kind := t.Kind(); {
	case special[t] != nil:
		return special[t].NewRef()
	case kind == reflect.Pointer:
		return d.schema(t.Elem())
	case kind == reflect.Struct && t.Name() != "" && !strings.Contains(t.Name(), "[") && (!ownSyntax || t.Field(0).Tag != ""):
		return d.component(t, openapi3.NewObjectSchema(), func(s *openapi3.Schema) { d.addFields(s, t) })
	case ownSyntax:
		return d.component(t, openapi3.NewSchema(), func(s *openapi3.Schema) { s.OneOf = scalar.OneOf })
	case kind == reflect.String && len(d.sources.of(t).values[t.Name()]) > 1 && !openEnded[t]:
		return d.component(t, openapi3.NewStringSchema(), func(s *openapi3.Schema) {
			var names []string
			for _, value := range d.sources.of(t).values[t.Name()] {
				s.Enum = append(s.Enum, value)
				names = append(names, schemaName(t)+"."+value)
			}
			// Generators name their constants so. Bare values such as "client" would clash with their own names.
			s.Extensions = map[string]any{"x-enum-varnames": names}
		})
	case kind == reflect.Struct:
		return d.addFields(openapi3.NewObjectSchema(), t).NewRef()
	case kind == reflect.Slice || kind == reflect.Array:
		s := openapi3.NewArraySchema()
		s.Items = d.schema(t.Elem())
		return s.NewRef()
	case kind == reflect.Map:
		s := openapi3.NewObjectSchema()
		s.AdditionalProperties.Schema = d.schema(t.Elem())
		return s.NewRef()
	}
	return cmp.Or(map[reflect.Kind]*openapi3.Schema{
		reflect.String: openapi3.NewStringSchema(), reflect.Bool: openapi3.NewBoolSchema(), reflect.Float64: openapi3.NewFloat64Schema(),
	}[t.Kind()], openapi3.NewInt64Schema()).NewRef()
}

// openEnded has the types whose constants are only some of their values.
var openEnded = map[reflect.Type]bool{reflect.TypeFor[api.EventType](): true, reflect.TypeFor[ledger.Purse](): true}

// schemaName keeps the published prefix for the types of package api, since generated clients use these names.
func schemaName(t reflect.Type) string {
	return strings.Replace(path.Base(t.PkgPath())+"."+t.Name(), "api.", "agreement.", 1)
}

// component returns a reference to the schema of a named type. The first call completes the blank one with fill.
func (d describer) component(t reflect.Type, blank *openapi3.Schema, fill func(*openapi3.Schema)) *openapi3.SchemaRef {
	name := schemaName(t)
	if d.schemas[name] == nil {
		d.schemas[name] = blank.NewRef()
		blank.Description = d.sources.of(t).comments[t.Name()]
		fill(blank)
	}
	return openapi3.NewSchemaRef("#/components/schemas/"+name, d.schemas[name].Value)
}

// described returns a field's schema with the field's comment, in which fields have their names in JSON.
func (d describer) described(schema *openapi3.SchemaRef, t reflect.Type, field reflect.StructField) *openapi3.SchemaRef {
	comment := d.sources.of(t).comments[t.Name()+"."+field.Name]
	if comment == "" {
		return schema
	}
	s := *schema.Value
	if schema.Ref != "" { // a reference can have nothing beside it
		s = openapi3.Schema{AllOf: openapi3.SchemaRefs{schema}}
	}
	s.Description = capitalized.ReplaceAllStringFunc(comment, func(word string) string {
		other, found := t.FieldByName(word)
		if name, _, _ := strings.Cut(other.Tag.Get("json"), ","); found && name != "" {
			return "`" + name + "`"
		}
		return word
	})
	return s.NewRef()
}

func (d describer) addFields(s *openapi3.Schema, t reflect.Type) *openapi3.Schema {
	if d.strict {
		s.WithoutAdditionalProperties()
	}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch pointer := field.Type.Kind() == reflect.Pointer; {
		case name == "" && field.Anonymous && pointer:
			d.addFields(s, field.Type.Elem())
		case name == "" && field.Anonymous:
			d.addFields(s, field.Type)
		case name == "-" || !field.IsExported() || s.Properties[name] != nil && field.Anonymous:
		case pointer && options == "":
			nullable := &openapi3.Schema{Nullable: true, AllOf: openapi3.SchemaRefs{d.schema(field.Type)}}
			s.Properties[cmp.Or(name, field.Name)] = d.described(nullable.NewRef(), t, field)
		default:
			s.Properties[cmp.Or(name, field.Name)] = d.described(d.schema(field.Type), t, field)
		}
	}
	return s
}

func (d describer) content(b body) openapi3.Content {
	all := openapi3.Content{}
	for media := range strings.FieldsSeq(b.media) {
		all[media] = openapi3.NewMediaType()
	}
	if b.json != nil {
		all["application/json"] = openapi3.NewMediaType().WithSchemaRef(d.schema(b.json))
	}
	return all
}

var (
	pathPattern  = regexp.MustCompile(`:[^}]*`)
	pathVariable = regexp.MustCompile(`(\w+)/\{(\w+)\}`)
	capitalized  = regexp.MustCompile(`\b[A-Z]\w+`)
	notAWord     = regexp.MustCompile(`\W+`)
	audiences    = map[string]string{
		"anyone": "anyone", "callers": "any caller", "clients": "clients", "holders": "clients, and tokens for that one agreement",
		"admins": "admins", "agents": "agents", "monitors": "monitors and admins",
	}
	// repeatable matches the routes that heed an Idempotency-Key.
	repeatable = regexp.MustCompile(`^POST .*(/agreements|/holds|/renegotiation|/measurements|\{id\}/runs|/orders|/deposits|/withdrawals|/transfers|registry/advertisements)$`)
)

func (d describer) operation(r server.Route, name string, op operation) *openapi3.Operation {
	o := &openapi3.Operation{
		OperationID: strings.Trim(strings.ToLower(notAWord.ReplaceAllString(strings.Replace(name, "/v1", "", 1), "_")), "_"),
		Summary:     op.summary, Description: "For " + audiences[r.Access] + ".", Responses: openapi3.NewResponses(),
		Tags: []string{cmp.Or(strings.Split(strings.TrimPrefix(r.Path, "/v1"), "/")[1], "console")},
	}
	if r.Access == "anyone" {
		o.Security = openapi3.NewSecurityRequirements()
	}
	for _, variable := range pathVariable.FindAllStringSubmatch(name, -1) {
		o.AddParameter(pathParameter(variable[1], variable[2]))
	}
	for parameter := range strings.FieldsSeq(op.query) {
		o.AddParameter(queryParameter(d.sources.t, r.Path, parameter))
	}
	if repeatable.MatchString(name) {
		o.AddParameter(openapi3.NewHeaderParameter("Idempotency-Key").WithSchema(openapi3.NewStringSchema()).
			WithDescription("Any text of your choice. A request that is repeated with the same key has one effect, and gets the same answer."))
	}
	if op.takes != none {
		o.RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithContent(d.content(op.takes))}
	}
	if op.statuses == nil {
		op.statuses = []int{http.StatusOK}
	}
	for _, code := range op.statuses {
		o.AddResponse(code, openapi3.NewResponse().WithDescription(http.StatusText(code)).WithContent(d.content(op.gives)))
	}
	o.Responses.Set("default", &openapi3.ResponseRef{Ref: "#/components/responses/refusal", Value: d.refusal()})
	return o
}

func (d describer) refusal() *openapi3.Response {
	return openapi3.NewResponse().WithDescription("A refusal, with a stable code").WithContent(openapi3.Content{
		"application/problem+json": openapi3.NewMediaType().WithSchemaRef(d.schema(reflect.TypeFor[agreement.Problem]())), "application/xml": openapi3.NewMediaType(),
	})
}

func describe(t *testing.T, strict bool) *openapi3.T {
	t.Helper()
	d := describer{schemas: openapi3.Schemas{}, strict: strict, sources: sources{t, map[string]source{}}}
	doc := &openapi3.T{
		OpenAPI: "3.0.3", Paths: openapi3.NewPaths(), Security: openapi3.SecurityRequirements{{"token": {}}},
		Info: &openapi3.Info{Title: "Parley", Version: "1", Description: "Where a route has both, it answers in XML unless the request has Accept: application/json."},
		Components: &openapi3.Components{
			Schemas: d.schemas, Responses: openapi3.ResponseBodies{"refusal": {Value: d.refusal()}},
			SecuritySchemes: openapi3.SecuritySchemes{"token": {Value: openapi3.NewSecurityScheme().WithType("http").WithScheme("bearer")}},
		},
	}
	for _, r := range server.Table() {
		plain := pathPattern.ReplaceAllString(r.Path, "")
		op, known := operations[r.Method+" "+plain]
		if !known {
			t.Fatalf("add \"%s %s\" to operations in operations_test.go", r.Method, plain)
		}
		doc.AddOperation(plain, r.Method, d.operation(r, r.Method+" "+plain, op))
	}
	if len(operations) != len(server.Table()) {
		t.Error("operations_test.go has a route that is not served")
	}
	return doc
}

func TestOpenAPIIsValidAndCurrent(t *testing.T) {
	want, err := json.Marshal(describe(t, false), jsontext.WithIndent(" "))
	must(t, err)
	if *update {
		testenv.Write(t, ".", "openapi.json", string(want)+"\n")
		return
	}
	_, served := newWalk(t).send("nobody", "GET /v1/openapi.json ")
	if !bytes.Equal(bytes.TrimSpace([]byte(served)), want) {
		t.Fatal("openapi.json is out of date: run this test with -update")
	}
	doc, err := openapi3.NewLoader().LoadFromData([]byte(served))
	must(t, err)
	must(t, doc.Validate(t.Context()))
}

// Every route is called, by a client and by an admin, and each answer must be as described.
func TestAnswersAreAsOpenAPISays(t *testing.T) {
	doc, w, table, succeeded := describe(t, true), newWalk(t), server.Table(), 0
	slices.SortStableFunc(table, func(a, b server.Route) int {
		return strings.Count(a.Method, "DELETE") - strings.Count(b.Method, "DELETE")
	})
	for _, r := range table {
		request, _ := w.request(r)
		for _, caller := range []string{"alice", "admin"} {
			code, answer := w.send(caller, request)
			responses := doc.Paths.Value(pathPattern.ReplaceAllString(r.Path, "")).GetOperation(r.Method).Responses
			if err := conforms(responses, code, answer); err != nil && !strings.HasPrefix(r.Path, "/soap/") {
				t.Errorf("%s %s: %d: %.600v", r.Method, r.Path, code, err)
			} else if code < http.StatusBadRequest {
				succeeded++
			}
		}
	}
	if succeeded < len(table) {
		t.Errorf("only %d calls of %d routes succeeded, which shows too little", succeeded, len(table))
	}
}

func conforms(responses *openapi3.Responses, code int, answer string) error {
	response, media := responses.Status(code), "application/json"
	if code >= http.StatusBadRequest {
		response, media = responses.Default(), "application/problem+json"
	} else if response == nil {
		return fmt.Errorf("the status %d is not described", code)
	}
	content := response.Value.Content[media]
	if content == nil || content.Schema == nil {
		return nil
	}
	var value any // as the validator takes it
	if err := json.Unmarshal([]byte(answer), &value); err != nil {
		return err
	}
	return content.Schema.Value.VisitJSON(value)
}
