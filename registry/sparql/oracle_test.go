package sparql_test

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"parley.example/parley/internal/testenv"
	"parley.example/parley/registry/rdf"
	"parley.example/parley/registry/sparql"
)

var graphs = flag.Int("graphs", 6, "how many graphs to generate, each with 25 queries")

const (
	python = "/usr/bin/python3"
	base   = "http://base.example/dir/doc"
	prefix = "PREFIX : <http://e/> "
)

type trial struct {
	Document string   `json:"document"`
	Syntax   string   `json:"syntax"`
	Triples  string   `json:"triples"` // what we read, in N-Triples
	Queries  []string `json:"queries"`
}

type outcome struct {
	Same      bool       `json:"same"`
	Rewritten []string   `json:"rewritten"`
	Answers   [][]string `json:"answers"`
	Seconds   []float64  `json:"seconds"`
}

func rdflib(t testing.TB, trials []trial) (outcomes []outcome) {
	t.Helper()
	if err := exec.CommandContext(t.Context(), python, "-c", "import rdflib").Run(); err != nil {
		testenv.Lacking(t, "python3-rdflib: %v", err)
	}
	input, _ := json.Marshal(trials)
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), python, "testdata/oracle.py")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaints
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &outcomes)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, &complaints)
	}
	return outcomes
}

func load(t testing.TB, document string) *rdf.Graph {
	t.Helper()
	triples, err := rdf.Read([]byte(document), base)
	if err != nil {
		t.Fatalf("%v in\n%s", err, document)
	}
	g := &rdf.Graph{}
	g.Add(triples)
	return g
}

func run(g *rdf.Graph, query string) (*sparql.Results, error) {
	q, err := sparql.Parse([]byte(query), nil)
	if err != nil {
		return nil, err
	}
	return q.Run(g, sparql.Limits{Steps: 20_000_000, Rows: 100_000})
}

// ask returns rows as the oracle spells them.
func ask(t testing.TB, g *rdf.Graph, query string) []string {
	t.Helper()
	results, err := run(g, query)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	rows := []string{}
	for _, row := range results.Rows {
		var cells []string
		for _, term := range row {
			cells = append(cells, [...]string{rdf.Blank: "_", rdf.IRI: "<" + term.Value + ">", rdf.Literal: term.Value + "|" + term.Type}[term.Kind])
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return rows
}

func agree(t testing.TB, g *rdf.Graph, query string, want []string) {
	t.Helper()
	got := ask(t, g, query)
	if !strings.Contains(query, "ORDER BY") {
		slices.Sort(got)
		slices.Sort(want)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s\n(-rdflib +ours)\n%.1500s", query, diff)
	}
}

type generator struct{ *rand.Rand }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) graph() string {
	text := bytes.NewBufferString("@prefix : <http://e/> .\n")
	for range 45 {
		fmt.Fprintf(text, ":n%d %s .\n", g.IntN(10), g.pick(
			fmt.Sprintf(":p :n%d", g.IntN(10)), fmt.Sprintf(":q :n%d", g.IntN(10)), fmt.Sprintf(":p :n%d", g.IntN(10)),
			fmt.Sprint(":size ", g.IntN(9), g.pick("", "", ".5")), ":name "+g.pick(`"ab"`, `"Abc"`, `"b"`, `""`, `"été"`)))
	}
	return text.String()
}

// query makes each optional part and filter depend only on its own group and ?a:
// elsewhere rdflib departs from the standard, which TestScopes covers.
func (g generator) query() string {
	link := func(to string) string {
		return g.pick("?a :p "+to, to+" :q ?a", "?a :q "+to, "?a :p "+to+" . "+to+" :p ?a", "?a :q [ :p "+to+" ]", "?a :p ?a, "+to) + " . "
	}
	number := func() string {
		return g.pick("?n", "?n * 2", "?n -1", "(?n + 1) / 2", "-?n + 8") + g.pick(" < ", " <= ", " = ", " != ", " > ", " >= ") + g.pick("2", "4.5", "6", "3e0")
	}
	text := func() string {
		return g.pick(`REGEX(?s, "^a", "i")`, `CONTAINS(?s, "b")`, `STRLEN(?s) = 3`, `?s < "b"`, `STRSTARTS(LCASE(?s), "ab")`, `STRENDS(STR(?a), "1")`, `isLiteral(?s)`, `LANG(?s) = ""`)
	}
	where := g.pick(link("?b"), link("?b"), link(":n1"), "?a ?b :n2 . ", "{ "+link("?b")+"} UNION { "+link("?c")+"} ")
	distinct := g.pick("", "DISTINCT")
	if g.IntN(3) == 0 { // rdflib repeats some ends of a path
		where, distinct = g.pick("?a :p* ?b", "?a :q+ ?b", ":n1 :p+ ?a", "?a :q* :n3", "?a :p+ ?a", "?a :q ?b . ?b :p* ?c")+" . ", "DISTINCT"
	}
	where += g.pick("", "?a :size ?n FILTER("+number()+") ", "?a :size ?n ; :name ?s FILTER("+number()+g.pick(" && ", " || ", " && !")+"("+text()+")) ",
		"OPTIONAL { ?a :size ?n FILTER("+number()+") } ", "OPTIONAL { ?a :size ?n OPTIONAL { ?a :name ?s } } ",
		"OPTIONAL { ?a :name ?s } FILTER(!BOUND(?s) || "+text()+") ", "{ ?a :size ?n FILTER("+number()+") } UNION { ?a :name ?s } ")
	return prefix + "SELECT " + distinct + " ?a ?b ?c ?n ?s { " + where + "}" +
		g.pick("", "", " ORDER BY DESC(?n) ?a ?b ?c ?s", " ORDER BY ?s DESC(?a) ?n ?b ?c LIMIT "+strconv.Itoa(1+g.IntN(9)))
}

func TestAnswersEqualRdflibs(t *testing.T) {
	g, trials := generator{rand.New(rand.NewPCG(9, 1))}, make([]trial, *graphs)
	for i := range trials {
		trials[i] = trial{Document: g.graph(), Syntax: "turtle"}
		for range 25 {
			trials[i].Queries = append(trials[i].Queries, g.query())
		}
	}
	answered := 0
	for i, o := range rdflib(t, trials) {
		graph := load(t, trials[i].Document)
		for j, want := range o.Answers {
			agree(t, graph, trials[i].Queries[j], want)
			answered += min(1, len(want))
		}
	}
	t.Logf("%d of %d queries have rows", answered, 25*len(trials))
	if answered < 15*len(trials) {
		t.Error("too few to mean much")
	}
}

func ntriples(t *testing.T, document string) string {
	t.Helper()
	triples, err := rdf.Read([]byte(document), base)
	if err != nil {
		t.Fatalf("%v in\n%s", err, document)
	}
	var text strings.Builder
	for _, triple := range triples {
		for _, term := range triple {
			switch quoted := strconv.QuoteToASCII(term.Value); {
			case term.Kind == rdf.Blank:
				fmt.Fprintf(&text, "_:b%x ", term.Value)
			case term.Kind == rdf.IRI:
				fmt.Fprintf(&text, "<%s> ", quoted[1:len(quoted)-1])
			case term.Type == "" || term.Language() != "":
				fmt.Fprintf(&text, "%s%s ", quoted, term.Type)
			default:
				fmt.Fprintf(&text, "%s^^<%s> ", quoted, term.Type)
			}
		}
		text.WriteString(".\n")
	}
	return text.String()
}

// Each document is read by both, and then once more as rdflib writes it in each syntax.
func TestReadersEqualRdflibs(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(9, 2))}
	documents := []string{string(testenv.Read(t, "testdata/all.ttl")), string(testenv.Read(t, "testdata/all.rdf")), g.graph(), g.graph()}
	for range 2 {
		var trials []trial
		for _, document := range documents {
			syntax := map[string]string{"text/turtle": "turtle", "application/rdf+xml": "xml"}[rdf.MediaType([]byte(document))]
			trials = append(trials, trial{Document: document, Syntax: syntax, Triples: ntriples(t, document)})
		}
		documents = nil
		for i, o := range rdflib(t, trials) {
			documents = append(documents, o.Rewritten...)
			if !o.Same {
				t.Errorf("rdflib reads\n%s\notherwise than as\n%s", trials[i].Document, trials[i].Triples)
			}
		}
	}
}

// Both sides parse and answer each query, on a graph that is loaded already.
// rdflib's time is processor time, the best of three; ours is wall time.
func BenchmarkAgainstRdflib(b *testing.B) {
	g, text := generator{rand.New(rand.NewPCG(9, 3))}, &strings.Builder{}
	text.WriteString("@prefix : <http://e/> .\n")
	for i := 1; i < 200; i++ {
		fmt.Fprintf(text, ":c%d :sub :c%d .\n", i, g.IntN(i))
	}
	for i := range 5000 {
		fmt.Fprintf(text, ":o%d :price %d ; :at :m%d ; :sells [ a :c%d ; %s %d ] .\n", i, g.IntN(1000), g.IntN(50), g.IntN(200), g.pick(":cpus", ":disks"), g.IntN(64))
	}
	queries := [][2]string{
		{"lookup", "SELECT ?p ?o { :o77 ?p ?o }"},
		{"path", "SELECT DISTINCT ?o { ?c :sub* :c3 . ?r a ?c ; :cpus ?n . ?o :sells ?r FILTER(?n >= 32) }"},
		{"optional", "SELECT ?o ?n { ?o :at :m7 ; :sells ?r OPTIONAL { ?r :cpus ?n } }"},
		{"union", "SELECT DISTINCT ?m { { ?r :cpus 8 } UNION { ?r :disks 8 } { ?o :sells ?r ; :at ?m } }"},
		{"order", "SELECT ?o ?p { ?o :price ?p FILTER(?p > 100) } ORDER BY ?p ?o LIMIT 10"},
	}
	graph, t := load(b, text.String()), trial{Document: text.String(), Syntax: "turtle"}
	for _, q := range queries {
		t.Queries = append(t.Queries, prefix+q[1], prefix+q[1], prefix+q[1])
	}
	theirs := rdflib(b, []trial{t})[0]
	for i, q := range queries {
		b.Run(q[0], func(b *testing.B) {
			agree(b, graph, prefix+q[1], theirs.Answers[3*i])
			for b.Loop() {
				_, _ = run(graph, prefix+q[1])
			}
			peer := slices.Min(theirs.Seconds[3*i : 3*i+3])
			b.ReportMetric(peer*1000, "rdflib-ms")
			b.ReportMetric(peer/(b.Elapsed()/time.Duration(b.N)).Seconds(), "times-as-fast")
		})
	}
}
