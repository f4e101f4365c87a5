package server_test

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"parley.example/parley/metasched/workflow/importer"
)

type parameter = importer.Parameter

// queryParameters are those that do not describe an offer. A name that means something else on one route is listed as "NAME@SUFFIX" of its path.
var queryParameters = []parameter{
	{Name: "after", Meaning: "where the page begins; the last page's next has it"},
	{Name: "after@/events", Meaning: "the id of the last event that you have, or now"},
	{Name: "agreement", Meaning: "only this agreement's events"},
	{Name: "callback", Meaning: "with pending: an address to which the decision is posted"},
	{Name: "counter_offer_to", Meaning: "the id of the offer that this one answers"},
	{Name: "everyone", Kind: importer.Switch, Meaning: "for admins: other clients' too"},
	{Name: "exit_code", Kind: importer.Number, Meaning: "how your work ended; 0 is success"},
	{Name: "extend", Kind: importer.Length, Meaning: "make the last tasks, or those that task names, this much longer"},
	{Name: "for@/holds", Kind: importer.Length, Meaning: "how long the hold lasts, up to 15 minutes"},
	{Name: "from", Kind: importer.Time, Meaning: "the start of the period"},
	{Name: "group", Meaning: "accepting one hold of a group releases the others"},
	{Name: "hold", Kind: importer.Length, Meaning: "back each counter-offer with a hold of this length"},
	{Name: "id", Meaning: "your id for the offer; repeating it gives the same answers"},
	{Name: "key", Meaning: "the key of a calendar's address, in place of a token"},
	{Name: "length", Kind: importer.Length, Meaning: "how long each task is"},
	{Name: "live", Kind: importer.Switch, Meaning: "only those that have not ended"},
	{Name: "named", Meaning: "only those with this name, or whose id ends so"},
	{Name: "newest", Kind: importer.Switch, Meaning: "list the newest first"},
	{Name: "offset", Kind: importer.Number, Meaning: "how many bytes of the file come before those in the body"},
	{Name: "pending", Kind: importer.Switch, Meaning: "answer at once, and decide in the background"},
	{Name: "query", Meaning: "a SPARQL query"},
	{Name: "release", Meaning: "give up the task of this name", Repeats: true},
	{Name: "renegotiates", Meaning: "the id of the agreement that the negotiation is to change"},
	{Name: "reservation", Meaning: "the site's name for a reservation to delete", Repeats: true},
	{Name: "search", Meaning: "only those whose name has each of these words, in any case, or whose id ends so"},
	{Name: "site@/environment", Meaning: "the site whose reservation is meant, if there are several"},
	{Name: "site@/polls", Meaning: "the agent's site"},
	{Name: "site@/answers", Meaning: "the agent's site"},
	{Name: "site@/streams", Meaning: "the agent's site"},
	{Name: "state", Meaning: "the offer's state in the negotiation", Values: []string{"Advisory", "Solicited", "Acceptable", "Rejected"}},
	{Name: "steps", Kind: importer.Number, Meaning: "into how many steps the period is cut; the default is 168"},
	{Name: "stream", Meaning: "the transfer's id, from the command that asked for it"},
	{Name: "subject", Meaning: "only what this caller did"},
	{Name: "task", Meaning: "change only the task of this name", Repeats: true},
	{Name: "task@/environment", Meaning: "the task whose reservation is meant, if there are several"},
	{Name: "to", Kind: importer.Time, Meaning: "the end of the period"},
	{Name: "type", Meaning: "only events whose type starts so", Repeats: true},
	{Name: "weights", Meaning: "how much each criterion counts in ranking the teams' proposals"},
	{Name: "wsdl", Meaning: "asks for the WSDL; it needs no value"},
}

// amendments are the names of the parameters that describe or change an offer.
var amendments = func() string {
	var names strings.Builder
	for _, p := range importer.Parameters {
		names.WriteString(" " + p.Name)
	}
	return names.String()
}()

func queryParameter(t *testing.T, path, name string) *openapi3.Parameter {
	t.Helper()
	all := slices.Concat(queryParameters, importer.Parameters)
	lastWord := path[strings.LastIndexByte(path, '/'):]
	for _, wanted := range []string{name + "@" + lastWord, name} {
		if i := slices.IndexFunc(all, func(p parameter) bool { return p.Name == wanted }); i >= 0 {
			meaning := strings.ToUpper(all[i].Meaning[:1]) + all[i].Meaning[1:] + "."
			return openapi3.NewQueryParameter(name).WithSchema(parameterSchema(all[i])).WithDescription(meaning)
		}
	}
	t.Fatalf("add %s to queryParameters in parameters_test.go", name)
	return nil
}

func parameterSchema(p parameter) *openapi3.Schema {
	s := openapi3.NewStringSchema()
	switch {
	case p.Kind == importer.Switch:
		s = openapi3.NewBoolSchema()
	case p.Kind == importer.Number:
		s = openapi3.NewInt64Schema()
	case p.Kind == importer.Length:
		s.Description = "A length of time: 90s, 1h30m, 2d, 1:30:00, PT90M or a number of seconds."
	case p.Kind == importer.Time && p.Name != "expires": // which may be "never"
		s = openapi3.NewDateTimeSchema()
	}
	for _, value := range p.Values {
		s.Enum = append(s.Enum, value)
	}
	if p.Repeats {
		return openapi3.NewArraySchema().WithItems(s)
	}
	return s
}

// pathParameter describes a variable of a path by the word before it, as in /agreements/{id}.
func pathParameter(collection, name string) *openapi3.Parameter {
	p := openapi3.NewPathParameter(name).WithSchema(openapi3.NewStringSchema())
	switch name {
	case "number":
		return p.WithSchema(openapi3.NewInt64Schema()).WithDescription("The run's number.")
	case "sha256":
		return p.WithSchema(openapi3.NewStringSchema().WithPattern("^[0-9a-f]{64}$")).WithDescription("The SHA-256 of the whole file, in hexadecimal.")
	case "path":
		return p.WithDescription("The output's path, from its task's folder.")
	case "file":
		return p.WithDescription("The file's name.")
	case "task":
		return p.WithDescription("The task's name.")
	case "offer", "member":
		return p.WithDescription(fmt.Sprintf("The %s's id.", name))
	}
	return p.WithDescription(fmt.Sprintf("The %s's %s.", strings.TrimSuffix(collection, "s"), name))
}

func TestEachDescribedParameterOfAnOfferIsRead(t *testing.T) {
	samples := map[importer.Kind]string{
		importer.Switch: "true", importer.Number: "2", importer.Length: "2 hours", importer.Time: "2031-03-03T10:00:00Z",
		"[TYPE:]N": "a100:2", "SIZE": "8GiB", "AMOUNT": "5", "SWEEP": "i=1..3",
	}
	for _, p := range importer.Parameters {
		values := p.Values
		if values == nil {
			values = []string{cmp.Or(samples[p.Kind], "word")}
		}
		for _, value := range values {
			if _, err := importer.ParseOptions(url.Values{p.Name: {value}}); err != nil {
				t.Errorf("%s=%s: %v", p.Name, value, err)
			}
		}
	}
}
