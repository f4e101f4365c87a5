package registry_test

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/registry"
)

// world is a registry on a real store and a fake clock.
type world struct {
	*registry.Registry
	t     testing.TB
	store store.Store
	now   time.Time
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, now: time.Date(2007, 3, 26, 8, 0, 0, 0, time.UTC)}
	opened, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	w.check(err)
	w.store = opened
	t.Cleanup(func() { opened.Close() })
	w.restart()
	w.register("alice", "{}")
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) restart() {
	var err error
	w.Registry, err = registry.Open(registry.Config{Store: w.store, Now: func() time.Time { return w.now }, NewID: uuid.NewString, Log: slog.Default()})
	w.check(err)
}

func as(name string) negotiation.Client { return negotiation.Client{Name: name} }

func parse[T any](w *world, text string) (value T) {
	w.t.Helper()
	w.check(json.Unmarshal([]byte(text), &value, json.RejectUnknownMembers(true)))
	return value
}

func (w *world) register(name, preferences string) {
	_, err := w.Register(as(name), parse[registry.Registration](w, `{"roles": ["provider", "consumer"], "preferences": `+preferences+`}`))
	w.check(err)
}

func (w *world) advertise(owner, name, text string) string {
	w.t.Helper()
	a := parse[registry.Advertisement](w, text)
	a.Name = name
	made, err := w.Advertise(w.t.Context(), as(owner), a, "")
	w.check(err)
	return made.ID
}

// ranked returns the names that a query finds for carol, in order.
func (w *world) ranked(query string) (names []string) {
	w.t.Helper()
	answer, err := w.Find(w.t.Context(), as("carol"), parse[registry.Query](w, query))
	w.check(err)
	for _, m := range answer.Items {
		names = append(names, strings.TrimSpace(m.Name+" "+m.Degree))
	}
	return names
}

func (w *world) expect(got []string, want string) {
	w.t.Helper()
	if strings.Join(got, ", ") != want {
		w.t.Errorf("got %q, want %s", got, want)
	}
}

func (w *world) finds(query, want string) {
	w.t.Helper()
	w.expect(slices.Sorted(slices.Values(w.ranked(query))), want)
}

// selects expects the first column of an answer.
func (w *world) selects(query, want string) {
	w.t.Helper()
	results, err := w.Select([]byte(query))
	w.check(err)
	var column []string
	for _, row := range results.Rows {
		column = append(column, row[0].Value)
	}
	w.expect(column, want)
}

// withNearMisses advertises a match, and a copy for each replacement. It returns the match's id.
func (w *world) withNearMisses(match string, misses ...[2]string) string {
	w.t.Helper()
	for _, miss := range misses {
		w.advertise("alice", miss[1], strings.Replace(match, miss[0], miss[1], 1))
	}
	return w.advertise("alice", "match", match)
}

// The market query of Grid4All D2.3, appendix A.4.
func TestMarketQuery(t *testing.T) {
	w := newWorld(t)
	w.withNearMisses(`{"kind": "offer", "url": "http://market.example/1",
		"resource": {"type": "Cluster", "nodes": 4, "cpus": 2, "ghz": 2, "disks": 2, "disk_gb": 60},
		"quantity": 3, "from": "2007-03-26T09:00:00Z", "to": "2007-03-26T19:00:00Z", "slots": 4, "slot_seconds": 1800, "price": "2.00",
		"market": {"location": "Athens", "mechanism": "combinatorial", "pricing": "IC", "withdrawal": true}}`,
		[][2]string{
			{`"offer"`, `"request"`}, {"Cluster", "ComputeNode"}, {`"nodes": 4`, `"nodes": 2`}, {`"nodes": 4`, `"nodes": 6`},
			{`"cpus": 2`, `"cpus": 3`}, {`"ghz": 2`, `"ghz": 1.99`}, {`"disks": 2`, `"disks": 3`}, {"60", "59"}, {`"quantity": 3`, `"quantity": 4`},
			{"T09:00", "T16:01"}, {"T19:00", "T11:59"}, {`"slots": 4`, `"slots": 3`}, {"1800", "1799"}, {"2.00", "2.01"},
			{"Athens", "Patras"}, {"combinatorial", "k-double"}, {"IC", "uniform"}, {"true", "false"},
		}...)
	w.advertise("alice", "third party's", `{"kind": "market", "url": "http://market.example/2",
		"market": {"location": "Athens", "mechanism": "combinatorial", "pricing": "IC", "withdrawal": true}}`)
	for range 2 {
		w.finds(`{"find": "markets", "initiator": "provider", "limit": 99, "request": {
			"resource": {"type": "Cluster", "nodes": {"min": 3, "max": 5}, "cpus": {"max": 2}, "ghz": 2, "disks": {"max": 2}, "disk_gb": 60},
			"quantity": {"min": 1, "max": 3}, "from": "2007-03-26T10:00:00Z", "to": "2007-03-26T18:00:00Z", "slots": 4, "slot_seconds": 1800, "price": 2},
			"market": {"location": "athens", "mechanism": "combinatorial", "pricing": "IC", "withdrawal": true}}`, "match")
		w.selects(`SELECT ?name { ?o a reg:Offer ; reg:name ?name ; reg:quantity ?q ; reg:price ?p ; reg:from ?from ; reg:to ?to ; reg:slots 4 ; reg:slotSeconds 1800 ;
			reg:resource [ a reg:Cluster ; reg:nodes ?n ; reg:cpus ?c ; reg:ghz ?g ; reg:disks ?d ; reg:diskGB 60 ] ;
			reg:market [ a reg:ProviderInitiatedMarket ; reg:location "Athens" ; reg:mechanism "combinatorial" ; reg:pricing "IC" ; reg:withdrawal true ]
			FILTER(?n >= 3 && ?n <= 5 && ?c <= 2 && ?g >= 2 && ?d <= 2 && ?q <= 3 && ?p <= 2)
			FILTER(?from <= "2007-03-26T16:00:00Z"^^xsd:dateTime && ?to >= "2007-03-26T14:00:00+02:00"^^xsd:dateTime) }`, "match")
		w.restart()
	}
}

// The query of the Teams paper, section 3.1, with its datatypes repaired.
func TestTeamQuery(t *testing.T) {
	w := newWorld(t)
	const needs = `"needs": {"ghz": 3.0, "memory_mb": 256, "disk_gb": 20},`
	id := w.withNearMisses(`{"kind": "team", `+needs+` "resource": {"cpus": 4}, "quantity": 5}`,
		[][2]string{{"3.0", "3.1"}, {"256", "257"}, {"20", "20.1"}, {needs, ""}}...)
	w.selects(`PREFIX Grid: <http://Gridagents.sourceforge.net/Grid#>
		SELECT ?team WHERE {
			?team Grid:needs ?machine . ?machine Grid:hasCPU ?cpu ; Grid:hasMemory ?mem ; Grid:hasQuota ?quota .
			FILTER ( ?cpu <= "3.0"^^xsd:float ) . FILTER ( ?mem <= "256"^^xsd:integer ) . FILTER ( ?quota <= "20480"^^xsd:integer ) .
		}`, "urn:parley:advertisement:"+id)
	w.advertise("alice", "software", `{"kind": "team", "needs": {"software": ["blast"]}}`)
	w.advertise("alice", "anyone", `{"kind": "team", "needs": {}, "resource": {"cpus": 8}}`)
	w.finds(`{"find": "teams", "offer": {"resource": {"ghz": 3, "memory_mb": 256, "disk_gb": 20}}}`, "anyone, match")
	w.finds(`{"find": "teams", "offer": {"resource": {"software": ["BLAST"]}}}`, "anyone, software")
	w.finds(`{"find": "teams", "request": {"resource": {"cpus": 5}}}`, "anyone")
}

// The table of Grid4All D2.3, A.1.9. Row 6 needs a Market, which the query does not give.
func TestServiceTable(t *testing.T) {
	w := newWorld(t)
	for i, row := range [][2]string{
		{"Tradeable_Resource", "CPU"}, {"Tradeable_Resource", "Provider_initiated_Market"}, {"Market", "Tradeable_Resource"},
		{"Tradeable_Resource", "Consumer_initiated_Market"}, {"Tradeable_Resource", "Hard_Disk"}, {`Tradeable_Resource", "Market`, "CPU"},
		{"Compute_Node", "Hardware_Resource"},
	} {
		w.advertise("alice", fmt.Sprint(i+1), fmt.Sprintf(`{"kind": "service", "url": "http://s.example/", "operations": [{"inputs": ["%s"], "outputs": ["%s"]}]}`, row[0], row[1]))
	}
	const query = `{"find": "services", "inputs": ["Compute_Node"], "outputs": ["Hardware_Resource"]}`
	w.finds(query, "1 subsumes, 5 subsumes, 7 exact")
	w.expect(w.ranked(query)[:1], "7 exact")
	w.finds(`{"find": "services", "inputs": ["Cluster", "Market"], "outputs": ["CPU"]}`, "1 subsumes, 6 subsumes")
}

func TestCompoundOrders(t *testing.T) {
	w := newWorld(t)
	const small, large, disk = `{"resource": {"cpus": 2}}`, `{"resource": {"cpus": 8}}`, `{"resource": {"disks": 1}}`
	for _, connective := range []string{"and", "or", "xor"} {
		w.advertise("alice", connective, fmt.Sprintf(`{"kind": "offer", "url": "http://m.example/", "market": {}, %q: [%s, %s]}`, connective, large, small))
	}
	for request, want := range map[string]string{
		large:                                    "or, xor",
		`{"and": [` + small + "," + large + "]}": "and, or", // the small one must not take the large lot
		`{"and": [` + large + "," + large + "]}": "",
		`{"and": [` + large + "," + disk + "]}":  "",
		`{"or": [` + small + "," + small + "]}":  "and, or, xor",
		`{"xor": [` + disk + "," + small + "]}":  "or, xor",
	} {
		w.finds(`{"find": "markets", "request": `+request+`}`, want)
	}
	id := w.advertise("alice", "wanted", `{"kind": "request", "resource": {"cpus": {"min": 4, "max": 8}}, "price": 3}`)
	w.advertise("alice", "exchange", `{"kind": "market", "url": "http://m.example/", "resource": {"cpus": {"max": 4}}, "slots": 2}`)
	w.finds(`{"find": "consumers", "offer": {"resource": {"cpus": 8}, "price": 3}}`, "wanted")
	w.finds(`{"find": "consumers", "offer": {"resource": {"cpus": 8}, "price": 3.01}}`, "")
	w.finds(`{"find": "markets", "offer": {"resource": {"cpus": 2}, "slots": 9}}`, "exchange")
	w.finds(`{"find": "markets", "like": "`+id+`"}`, "exchange, or, xor")
}

func TestOntologies(t *testing.T) {
	w := newWorld(t)
	const header = "@prefix : <http://lab.example/#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .\n"
	_, err := w.PutGraph("lab", []byte(header+`:Box owl:equivalentClass <urn:parley:registry:1#ComputeNode> .
		:Blade rdfs:subClassOf :Sled, :Box . :Sled rdfs:subClassOf :Blade .`))
	w.check(err)
	w.advertise("alice", "sled", `{"kind": "offer", "resource": {"type": "Sled"}}`)
	if _, err := w.PutGraph("lab", []byte(header+":A a owl:Class .\n:B :C")); agreement.CodeOf(err) != agreement.Malformed || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("broken Turtle: %v", err)
	}
	for range 2 {
		for class, want := range map[string]string{"ComputeNode": "sled", "http://lab.example/#Blade": "sled", "Resource": "sled", "Cluster": ""} {
			w.finds(`{"find": "providers", "request": {"resource": {"type": "`+class+`"}}}`, want)
		}
		w.selects("SELECT ?n { ?c rdfs:subClassOf+ <http://lab.example/#Box> . [] reg:name ?n ; reg:resource [ a ?c ] }", "sled")
		w.restart()
	}
	_, err = w.DeleteGraph("lab")
	w.check(err)
	w.finds(`{"find": "providers", "request": {"resource": {"type": "ComputeNode"}}}`, "")
}

func TestAKeyIsRefusedForAnotherAdvertisementUntilTheFirstIsGone(t *testing.T) {
	w := newWorld(t)
	post := func(name string) (*registry.Advertisement, error) {
		a := parse[registry.Advertisement](w, `{"kind": "offer", "resource": {"cpus": 1}}`)
		a.Name = name
		return w.Advertise(t.Context(), as("alice"), a, "key")
	}
	first, err := post("first")
	w.check(err)
	w.restart()
	if _, err := post("second"); agreement.CodeOf(err) != agreement.KeyReused {
		t.Errorf("another body under the key gave %v", err)
	}
	again, err := post("first")
	w.check(err)
	if again.ID != first.ID || again.Revision != first.Revision {
		t.Errorf("the repeat gave %+v, not %+v", again, first)
	}
	w.finds(`{"find": "providers"}`, "first")

	w.now = first.Expires
	_, err = post("second")
	w.check(err)
	w.finds(`{"find": "providers"}`, "second")
}

func TestLifeOfAnAdvertisement(t *testing.T) {
	w := newWorld(t)
	w.register("bob", "{}")
	const offer, all, names = `{"kind": "offer", "resource": {"cpus": 1}}`, `{"find": "providers"}`, "SELECT ?n { ?a reg:name ?n } ORDER BY ?n"
	id := w.advertise("alice", "a", offer)
	w.advertise("bob", "b", offer)
	renewed := parse[registry.Advertisement](w, `{"kind": "offer", "name": "a2", "resource": {"cpus": 1}, "expires": "2007-03-28T00:00:00Z"}`)
	for _, other := range []negotiation.Client{as("bob"), {Name: "admin", Admin: true}} {
		_, changed := w.Replace(t.Context(), other, id, renewed)
		if _, removed := w.Withdraw(t.Context(), other, id); agreement.CodeOf(changed) != agreement.Forbidden || agreement.CodeOf(removed) != agreement.Forbidden {
			t.Errorf("%s: %v; %v", other.Name, changed, removed)
		}
	}
	_, err := w.Replace(t.Context(), as("alice"), id, renewed)
	w.check(err)
	w.finds(all, "a2, b")
	w.now = w.now.Add(24 * time.Hour)
	w.finds(all, "a2")
	w.selects(names, "a2")
	w.now = w.now.Add(-time.Hour)
	w.restart()
	w.finds(all, "a2")
	_, err = w.Unregister(as("alice"), "alice")
	w.check(err)
	w.restart()
	w.selects(names, "")
	if _, err := w.Advertise(t.Context(), as("alice"), renewed, ""); agreement.CodeOf(err) != agreement.Forbidden {
		t.Errorf("an agent that has left: %v", err)
	}
}

func TestBadAdvertisements(t *testing.T) {
	w := newWorld(t)
	for fields, want := range map[string]string{
		`"kind": "sale"`:  "kind: it must be",
		`"kind": "offer"`: "say what is offered",
		`"kind": "offer", "resource": {"cpus": {"max": 2}}`:                 "cpus: an offer says what there is",
		`"kind": "request", "or": [{"quantity": {"min": 3, "max": 2}}]`:     "or[0].quantity",
		`"kind": "request", "or": [{"quantity": 1}], "price": 1`:            "with nothing beside it",
		`"kind": "offer", "resource": {"type": "Toaster"}`:                  `there is no type "Toaster"`,
		`"kind": "offer", "quantity": 1, "expires": "2001-01-01T00:00:00Z"`: "expires: it must be",
		`"kind": "market", "price": 1`:                                      "its traders set theirs",
		`"kind": "market"`:                                                  "needs its address",
		`"kind": "market", "url": "javascript:x()"`:                         "url: it must be",
		`"kind": "service", "wsdl": "<a>\n</b>"`:                            "line 2",
	} {
		if _, err := w.Advertise(t.Context(), as("alice"), parse[registry.Advertisement](w, "{"+fields+"}"), ""); agreement.CodeOf(err) == "" || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", fields, err, want)
		}
	}
	w.selects("SELECT ?a { ?a reg:owner ?o }", "")
}

func TestSelection(t *testing.T) {
	w := newWorld(t)
	const offer, query = `{"kind": "offer", "resource": {"cpus": 1}, "expires": "2007-04-26T00:00:00Z"}`, `{"find": "providers"}`
	choose := func(name, id string) {
		_, err := w.Choose(as(name), id)
		w.check(err)
	}
	// Carol prefers Alice, but Bob wants her more, by a little more.
	w.register("carol", `{"agents": {"alice": 0.9, "bob": 0.5, "dave": 0}}`)
	w.register("alice", `{"queries": {"offer": 0.5}}`)
	w.register("bob", `{"agents": {"carol": 0.95}}`)
	w.register("dave", `{"default": 0}`)
	alices, daves := w.advertise("alice", "a", offer), w.advertise("dave", "d", offer)
	w.advertise("bob", "b", offer)
	w.advertise("bob", "b", offer)
	w.expect(w.ranked(query), "b, a, d")

	// Once she has had to take what she dislikes, her preference counts for more.
	choose("carol", daves)
	w.restart()
	w.expect(w.ranked(query), "a, b, d")

	// Load lowers Alice, and fades. A chooser that repeats itself adds none.
	for _, name := range []string{"x", "x", "x", "y"} {
		w.register(name, "{}")
		choose(name, alices)
	}
	if alice, _ := w.Agent(as("x"), "alice"); alice.Load != 2 || alice.Preferences.Queries != nil {
		t.Errorf("others see %+v", alice)
	}
	w.expect(w.ranked(query), "b, a, d")
	w.now = w.now.Add(12 * time.Hour)
	w.expect(w.ranked(query), "a, b, d")

	// With nothing stated, her choices are her preference.
	for _, name := range []string{"alice", "bob", "carol", "dave"} {
		w.register(name, "{}")
	}
	w.expect(w.ranked(`{"find": "providers", "limit": 1}`), "d")
}

func TestSources(t *testing.T) {
	w := newWorld(t)
	listed := []registry.Advertisement{{Kind: registry.Application, Name: "blast"}, {Kind: registry.Application, Name: "fold"}}
	w.Include("application", func() []registry.Advertisement { return listed })
	w.finds(`{"find": "applications"}`, "blast, fold")
	listed = []registry.Advertisement{{Kind: registry.Application, Name: "fold", Owner: "alice"}}
	w.selects("SELECT ?o { ?a a reg:Application ; reg:owner ?o }", "urn:parley:agent:alice")
	if _, err := w.Withdraw(t.Context(), as("alice"), "application/fold"); agreement.CodeOf(err) != agreement.Forbidden {
		t.Errorf("only its source withdraws it, but: %v", err)
	}
}

func TestConcurrentUse(t *testing.T) {
	w := newWorld(t)
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			name := fmt.Sprint("agent", i)
			for range 5 {
				w.register(name, "{}")
				id := w.advertise(name, name, `{"kind": "offer", "quantity": 1}`)
				w.finds(`{"find": "providers", "name": "`+name+`"}`, name)
				w.selects(`SELECT ?n { ?a reg:name ?n FILTER(?n = "`+name+`") }`, name)
				_, chose := w.Choose(as("alice"), id)
				if _, err := w.Withdraw(t.Context(), as(name), id); err != nil || chose != nil {
					t.Error(err, chose)
				}
			}
		})
	}
	group.Wait()
	w.finds(`{"find": "providers"}`, "")
}

// A short answer is the head of a long one, although the scan skips what cannot place.
func TestLimitKeepsTheBest(t *testing.T) {
	w := newWorld(t)
	for i := range 40 {
		owner := fmt.Sprint("agent", i*7%12)
		w.register(owner, fmt.Sprintf(`{"default": 0.%d}`, i*7%12%4))
		w.advertise(owner, fmt.Sprint(i), fmt.Sprintf(`{"kind": "offer", "url": "http://m.example/", "market": {}, "price": %d}`, i*11%40))
	}
	for find, n := range map[string]int{"markets": 40, "providers": 12} {
		all := w.ranked(`{"find": "` + find + `", "limit": 100}`)
		if len(all) != n {
			t.Fatalf("%s: %v", find, all)
		}
		for limit := 1; limit <= n; limit++ {
			w.expect(w.ranked(fmt.Sprintf(`{"find": %q, "limit": %d}`, find, limit)), strings.Join(all[:limit], ", "))
		}
	}
}
