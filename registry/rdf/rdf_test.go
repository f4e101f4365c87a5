package rdf_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"parley.example/parley/registry/rdf"
)

// The readers' results are compared with rdflib's in package sparql.
func TestBrokenDocuments(t *testing.T) {
	const root = `<rdf:RDF xmlns:rdf="` + rdf.RDF + `" xmlns="http://e/">`
	for document, want := range map[string]string{
		"<a> <b> <c>\n<d> <e> <f> .":       `line 2: found "<d>" where "." should be`,
		"<a> <b> <c> .\r\n<a> <b> <c>\r\n": `line 2: the text ends where "." should be`,
		"\n<a> <b> \"open\n.":              `line 2: a string has no closing "`,
		`<a> <b> "C:\data" .`:              `line 1: \d is not an escape`,
		"<a> <b> <c d> .":                  "an IRI holds a space",
		"<a> ex:b <c> .":                   "the prefix ex: is not declared",
		"<a> <b> ?c .":                     `found "?c" where a term should be`,
		"1 <b> <c> .":                      "where a subject should be",
		"#\n<a> <b> \"\xe9\" .":            "line 2: the text is not UTF-8",

		"<a> <b> " + strings.Repeat("(", 1e6):       "nested more than 100",
		root + strings.Repeat("<A><p>", 1e5):        "nested more than 100",
		root + "\n<A>\n</B>":                        "line 3: element <A> closed by </B>",
		root + "\n<A>":                              "line 2: unexpected EOF",
		root + "\n<x:A/></rdf:RDF>":                 "line 2: x:A is in no declared namespace",
		root + "<A>\n<p><B/><C/></p></A></rdf:RDF>": "line 2: the property http://e/p has more than one value",
		root + "<A>text</A></rdf:RDF>":              "is not the value of a property",

		`<!DOCTYPE r [<!ENTITY x SYSTEM "other.txt">]>` + root:           "external or nested",
		`<!DOCTYPE r [<!ENTITY x "a"><!ENTITY y "&x;&x;">]>` + root + "": "external or nested",
	} {
		if _, err := rdf.Read([]byte(document), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", document, err, want)
		}
	}
}

// A map of counts is the graph's naive twin.
func TestGraphAgainstItsTwin(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	term := func() rdf.Term { return rdf.Named(fmt.Sprint(random.IntN(6))) }
	var g rdf.Graph
	twin, claims, held := map[rdf.Triple]int{}, make([]rdf.Claim, 12), make([][]rdf.Triple, 12)
	for range 3000 {
		i := random.IntN(len(claims))
		g.Remove(claims[i])
		for _, triple := range held[i] {
			twin[triple]--
			if twin[triple] == 0 {
				delete(twin, triple)
			}
		}
		held[i] = nil
		for range random.IntN(4) {
			triple := rdf.Triple{term(), term(), term()}
			held[i] = append(held[i], triple)
			twin[triple]++
		}
		claims[i] = g.Add(held[i])
		place, wanted, want, got := random.IntN(3), term(), 0, 0
		for triple := range twin {
			if triple[place] == wanted {
				want++
			}
		}
		var pattern [3]rdf.ID
		pattern[place] = g.ID(wanted)
		for c := g.Match(pattern); pattern[place] != rdf.Any && c.Next(); got++ {
			if twin[rdf.Triple{g.Value(c.Terms[0]).Term, g.Value(c.Terms[1]).Term, g.Value(c.Terms[2]).Term}] == 0 {
				t.Fatalf("%v was removed", c.Terms)
			}
		}
		if got != want || g.Len() != len(twin) || g.Last() > 6 {
			t.Fatalf("%d of %d triples match, not %d of %d; %d terms", got, g.Len(), want, len(twin), g.Last())
		}
	}
}

// So many terms have some twenty hashes in common.
func TestManyTerms(t *testing.T) {
	var g rdf.Graph
	var halves [2][]rdf.Triple
	for i := range 200_000 {
		halves[i%2] = append(halves[i%2], rdf.Triple{rdf.Named(fmt.Sprint(i)), rdf.Type, rdf.Text(fmt.Sprint(i))})
	}
	first := g.Add(halves[0])
	g.Add(halves[1])
	g.Remove(first)
	for i, kept := range halves[1] {
		if id := g.ID(kept[2]); id == rdf.Any || g.Value(id).Term != kept[2] || g.ID(halves[0][i][2]) != rdf.Any {
			t.Fatalf("%v is lost, or the term before it is still there", kept[2])
		}
	}
}
