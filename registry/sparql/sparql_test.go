package sparql_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"parley.example/parley/registry/rdf"
	"parley.example/parley/registry/sparql"
)

// The answers follow from the standard's algebra, which evaluates groups from the inside out.
func TestScopes(t *testing.T) {
	g := load(t, "@prefix : <http://e/> . :a :p :b ; :n 1 . :b :q :c ; :n 2 . :c :r :d . :d :r :c .")
	for where, want := range map[string]string{
		"?x :n ?n { FILTER(BOUND(?n)) }":                               "",
		"?x :n ?n { ?x :p ?y FILTER(?n = 1) }":                         "",
		"?x :n ?n OPTIONAL { ?x :p ?y FILTER(?n = 1) }":                "<a> <b>,<b> ",
		"?x :n ?n OPTIONAL { { ?x :p ?y FILTER(?n = 1) } }":            "<a> ,<b> ",
		"?x :p ?y { ?z :q :c OPTIONAL { ?z :q ?y } }":                  "",
		"?x :p ?y OPTIONAL { ?z :q :c OPTIONAL { ?z :q ?x } }":         "<a> <b>",
		"OPTIONAL { ?x :p ?y } ?x :n ?n":                               "<a> <b>",
		"?x :n ?n OPTIONAL { ?x :p ?y } OPTIONAL { ?x :q ?y }":         "<a> <b>,<b> <c>",
		"?x :n ?n FILTER(?y > 0 || ?n = 2) FILTER(!(?y > 0 && false))": "<b> ",
		":c :r+ ?x":         "<c> ,<d> ",
		":absent :none* ?x": "<absent> ",
	} {
		got := strings.Join(ask(t, g, prefix+"SELECT ?x ?y { "+where+" } ORDER BY ?x"), ",")
		got = strings.ReplaceAll(got, "http://e/", "")
		if got != want {
			t.Errorf("%s: got %q, want %q", where, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const all = "SELECT * { ?s ?p ?o "
	for query, want := range map[string]string{
		"ASK { ?s ?p ?o }":                      "ASK is not",
		"insert data { <a> <b> <c> }":           "INSERT is not",
		"SELECT (COUNT(*) AS ?n) {}":            "the function COUNT is not",
		"SELECT * FROM <http://e/> {}":          "FROM is not",
		all + "} GROUP BY ?s":                   "GROUP BY is not",
		all + "} ORDER BY ?s OFFSET 1":          "OFFSET is not",
		all + "} LIMIT 1 OFFSET 1":              "OFFSET is not",
		all + "\nSERVICE <http://e/> {} }":      "line 2: SERVICE is not",
		all + "MINUS {} }":                      "MINUS is not",
		all + "FILTER NOT EXISTS {} }":          "NOT EXISTS is not",
		all + "FILTER(?s IN (1)) }":             "IN is not",
		all + "FILTER(<f>(?s)) }":               "the function <f> is not",
		all + "{ SELECT * {} } }":               "a subquery is not",
		"SELECT * { ?s <a>/<b> ?o }":            "a sequence path (/) is not",
		"SELECT * { ?s <a>? ?o }":               "an optional path (?) is not",
		all + "?s ?p ?o }":                      `found "?s" where "." or "}" should be`,
		all + "FILTER(?o <= \"3\"^<float>) }":   "a datatype follows ^^",
		all + "FILTER(REGEX(?o, \"(\")) }":      "REGEX: error parsing",
		"SELECT * {\n\n?s ex:p ?o }":            "line 3: the prefix ex: is not declared",
		all:                                     "the text ends",
		"":                                      `the text ends where "SELECT"`,
		"SELECT * " + strings.Repeat("{", 9999): "nested more than 100",
	} {
		if _, err := sparql.Parse([]byte(query), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %s", query, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	var text strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&text, "<n%d> <p> %d .\n", i, i*7%2000)
	}
	g := load(t, text.String())
	for query, want := range map[string]string{
		"SELECT * { ?a ?b ?c . ?d ?e ?f }":                                     "rows",
		"SELECT * { ?a ?b ?c . ?d ?e ?f } ORDER BY ?c":                         "MiB",
		"SELECT * { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i FILTER(?c + ?f + ?i < 0) }": "steps",
	} {
		q, err := sparql.Parse([]byte(query), nil)
		if err == nil {
			_, err = q.Run(g, sparql.Limits{Steps: map[bool]int{true: 1e5, false: 1e8}[want == "steps"], Rows: 1000})
		}
		if !errors.Is(err, sparql.ErrLimit) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a limit on %s", query, err, want)
		}
	}
	if got := ask(t, g, "SELECT ?c { ?a ?b ?c } ORDER BY DESC(?c) LIMIT 2"); len(got) != 2 || !strings.HasPrefix(got[1], "1998|") {
		t.Errorf("the best two are %v", got)
	}
}

func Example() {
	triples, _ := rdf.Read([]byte("<ssd> <kindOf> <disk> . <disk> <kindOf> <storage> ."), "")
	var g rdf.Graph
	g.Add(triples)
	q, _ := sparql.Parse([]byte("SELECT ?x { ?x <kindOf>+ <storage> } ORDER BY ?x"), nil)
	results, _ := q.Run(&g, sparql.Limits{Steps: 1000, Rows: 10})
	fmt.Println(results.Rows[0][0].Value, results.Rows[1][0].Value)
	// Output: disk ssd
}
