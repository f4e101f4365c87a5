package bench

import (
	"fmt"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/agreement/xmltree"
)

const (
	threeSites = "[{name: a, nodes: 64}, {name: b, nodes: 128, speed: 1.5}, {name: c, nodes: 32, speed: 2}]"
	fourLanes  = "[{name: a, nodes: 4, execute: [admin]}]"
	priced     = "[{name: a, nodes: 32, execute: [admin]}, {name: b, nodes: 64, speed: 1.5, execute: [admin], prices: {cores: 0.02}}," +
		" {name: c, nodes: 32, speed: 2, execute: [admin], prices: {cores: 0.05}}]"
)

var subjects = []subject{
	{"workflow", 500, threeSites, (*trial).workflows},
	{"import", 500, threeSites, (*trial).imports},
	{"template", 500, threeSites, (*trial).templates},
	{"negotiation", 500, threeSites, (*trial).negotiations},
	{"bookings", 500, threeSites, (*trial).bookings},
	{"monitoring", 500, threeSites, (*trial).monitoring},
	{"bag", 10_000, priced, (*trial).bags},
	{"programs", 20, fourLanes, (*trial).programs},
	{"standby", 10, fourLanes, (*trial).standbys},
	{"market", 100, "[{name: a, nodes: 100000, owner: seller}]", (*trial).markets},
	{"account", 1000, threeSites, (*trial).accounts},
	{"registry", 500, threeSites, (*trial).registry},
	{"ontology", 3000, threeSites, (*trial).ontologies},
	{"team", 50, threeSites, (*trial).tenders},
}

func (t *trial) workflows() {
	document := t.workflow()
	t.read("quote", t.offering("quote", document))
	id := t.book(document)
	t.read("read", ways{request: "GET /v1/agreements/" + id, xml: true, words: "show --all " + id, soap: func() string {
		return t.soap("agreements/"+id, soap.GetDocument, "")
	}})
	t.each(ways{request: "POST /v1/agreements/" + id + "/renegotiation?extend=10m", xml: true, words: "extend " + id + " 10m"},
		func(via string, call func() string) { t.once("extend", via, func() { call() }) })
	for _, via := range []string{viaXML, viaJSON, viaSOAP, viaCLI} {
		t.each(ways{request: "DELETE /v1/agreements/" + id, xml: true, words: "cancel " + id, soap: func() string {
			return t.soap("agreements/"+id, soap.TerminateAgreement, "")
		}}, func(this string, call func() string) {
			if this == via {
				t.once("cancel", via, func() { call() })
			}
		})
		id = anID.FindString(t.json("POST /v1/agreements?effort=fast", document))
	}
}

func (t *trial) imports() {
	for _, file := range t.imported() {
		t.read(file[0], ways{request: "POST /v1/quotes?effort=fast&default_runtime=60", words: "convert --default-runtime 60 -", body: file[1]})
	}
}

func (t *trial) templates() {
	text := t.rest(viaXML, "GET /v1/templates/workflow", "")
	text, _, _ = strings.Cut(strings.ReplaceAll(text, "workflow", "strict"), "<wsag:CreationConstraints")
	text += constraints + "</wsag:Template>"
	t.fail(os.WriteFile(filepath.Join(t.data, "strict.xml"), []byte(text), 0o600))
	t.json("PUT /v1/templates/strict", text)
	w := t.offering("quote", `{"template": "strict", `+t.workflow()[1:])
	w.request += "?effort=fast"
	w.words = "template check strict.xml -"
	w.body = ""
	t.read("comply", w)
}

func (t *trial) negotiations() {
	// The deadline is too early, so that there are counter-offers to find.
	w := t.offering("negotiate", fmt.Sprintf(`{"deadline": %q, %s`, time.Now().UTC().Add(25*time.Hour).Format(time.RFC3339), t.workflow()[1:]))
	w.request = "POST /v1/negotiations"
	w.soap = func() string {
		id := anID.FindString(t.json("POST /v1/negotiations", ""))
		offer, err := (&agreement.NegotiationOffer{
			ID: "first", CounterOfferTo: "workflow-workflow", Creator: agreement.Initiator, State: agreement.Advisory, Offer: w.offer,
		}).Element("NegotiationOffer")
		t.fail(err)
		if err != nil {
			return ""
		}
		return t.soap("negotiations/"+id, soap.Negotiate, string(xmltree.Write(offer)))
	}
	t.read("counter-offers", w)
}

func (t *trial) bookings() {
	t.once("make", viaJSON, func() {
		t.fill("/v1/agreements", func(int) string {
			return fmt.Sprintf(`{%s, "tasks": [{"cores": %d, "seconds": %d}]}`, tomorrow(), t.random.upTo(16), 60+t.random.upTo(3000))
		})
	})
	t.read("list", ways{request: "GET /v1/agreements", xml: true, words: "list"})
	t.read("slots", ways{request: "GET /v1/sites/b/slots", xml: true})
	t.read("calendar", ways{request: "GET /v1/calendar"})
	t.read("feed", ways{request: "GET /v1/calendar.ics"})
	t.read("backup", ways{request: "GET /v1/backup", words: "backup copy"})
}

func (t *trial) monitoring() {
	offer := strings.NewReplacer("wsag:Template ", "wsag:AgreementOffer ", "wsag:Template>", "wsag:AgreementOffer>", ` wsag:TemplateId="monitored"`, "", "<wsag:CreationConstraints/>", "").
		Replace(t.rest(viaXML, "GET /v1/templates/monitored", ""))
	id := anID.FindString(t.json("POST /v1/agreements", offer))
	batch := "[" + t.list(",", func(int) string { return fmt.Sprintf(`{"latency": %d}`, t.random.upTo(400)) }) + "]"
	t.once("measure", viaJSON, func() { t.json("POST /v1/agreements/"+id+"/measurements", batch) })
	t.json("DELETE /v1/agreements/"+id, "")
	t.read("violations", ways{request: "GET /v1/agreements/" + id + "/violations", xml: true, words: "violations " + id})
	t.often("events", viaJSON, func() { t.follow(id, `"Terminated"`) })
	t.read("events", ways{words: "watch " + id})
}

func (t *trial) fund(name string) {
	t.json("POST /v1/accounts", `{"name": "`+name+`"}`)
	t.json("POST /v1/accounts/"+name+"/deposits", `{"amount": 100000000}`)
}

func (t *trial) bags() {
	t.fund("admin")
	document := t.bag()
	t.read("quote", t.offering("quote", document))
	id := t.book(document)
	// The first reading parses the table for those that follow.
	t.once("first page", viaJSON, func() {
		_, err := t.call(t.ctx, http.MethodGet, "/v1/agreements/"+id+"/tasks", nil)
		t.fail(err)
	})
	t.read("tasks", ways{request: "GET /v1/agreements/" + id + "/tasks", words: "tasks " + id})
}

func (t *trial) programs() {
	var id string
	t.once("run a bag", viaJSON, func() {
		id = anID.FindString(t.json("POST /v1/agreements", fmt.Sprintf(`{"bag": {"ranges": ["i=1..%d"]}, "tasks": [{"runtime": 1, "command": ["echo", "{i}"]}]}`, t.n)))
		t.follow(id, `"Complete"`)
	})
	t.await("GET /v1/agreements/"+id, fmt.Sprintf(`"succeeded":%d`, t.n))
}

func (t *trial) standbys() {
	t.json("PUT /v1/applications/quick", `{"name": "quick", "configurations": [{"site": "a", "seconds": 1, "command": ["true"]}]}`)
	id := anID.FindString(t.cli("app book quick --within 30s --for 1h", ""))
	runs := "/v1/agreements/" + id + "/runs"
	t.once("run", viaJSON, func() {
		for i := range t.n {
			t.json("POST "+runs, "{}")
			t.await(fmt.Sprint("GET ", runs, "/", i+1), `"verdict":"`)
		}
	})
}

func (t *trial) markets() {
	t.fund("admin")
	admin := t.Service
	seller, err := t.as(t.ctx, "seller", "admin")
	t.fail(err)
	for _, mechanism := range []string{"k-double", "combinatorial"} {
		path := "/v1/markets/" + mechanism
		t.json("POST /v1/markets", fmt.Sprintf(`{"name": %q, "mechanism": %[1]q, "slots": 24}`, mechanism))
		order := func(side string, least int64) func(int) string {
			return func(int) string {
				from := t.random.upTo(16)
				goods := ""
				if mechanism != "k-double" {
					goods = `"goods": {"cpu": {"units": 1}}, `
				}
				return fmt.Sprintf(`{%s, %s"units": %d, "from": %d, "to": %d, "price": "0.%d"}`, side, goods, t.random.upTo(4), from, from+t.random.upTo(8), least+t.random.upTo(50))
			}
		}
		t.once(mechanism+" orders", viaJSON, func() {
			t.Token = seller.Token
			t.fill(path+"/orders", order(`"side": "ask", "site": "a"`, 10))
			t.Token = admin.Token
			t.fill(path+"/orders", order(`"side": "bid"`, 30))
		})
		if mechanism == "k-double" {
			t.read("list orders", ways{request: "GET " + path + "/orders", words: "market orders " + mechanism})
		}
		t.once(mechanism+" clearing", viaJSON, func() { t.json("POST "+path+"/clearings", "") })
	}
}

func (t *trial) accounts() {
	t.fund("admin")
	t.fund("bob")
	t.once("transfers", viaJSON, func() {
		t.fill("/v1/accounts/admin/transfers", func(i int) string {
			return fmt.Sprintf(`{"to": "bob", "amount": %d, "memo": "bill %d"}`, t.random.upTo(90), i)
		})
	})
	t.read("statement", ways{request: "GET /v1/accounts/bob/statement", words: "account statement bob"})
}

func (t *trial) registry() {
	t.cli("registry register both", "")
	t.once("advertise", viaJSON, func() {
		t.fill("/v1/registry/advertisements", func(i int) string {
			return fmt.Sprintf(`{"kind": "offer", "url": "https://market.example/%d", "resource": {"cpus": %d, "memory_mb": %d}, "price": "%d.50", "market": {"location": "Athens"}}`,
				i, t.random.upTo(64), 1024*t.random.upTo(64), t.random.upTo(9))
		})
	})
	t.read("list", ways{request: "GET /v1/registry/advertisements", words: "registry list"})
	t.read("query", ways{request: "POST /v1/registry/queries", words: "registry find markets --cpus 8", body: `{"find": "markets", "request": {"resource": {"cpus": 8}}}`})
	t.sparql("SELECT ?offer ?cpus { ?offer a reg:Offer ; reg:resource [ reg:cpus ?cpus ] FILTER (?cpus > 8) } ORDER BY ?cpus")
}

func (t *trial) sparql(query string) {
	t.read("SPARQL", ways{request: "POST /v1/registry/sparql", words: "registry sparql -", body: query})
}

func (t *trial) ontologies() {
	turtle := "@prefix : <urn:lab#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n" +
		t.graph(`:C0 rdfs:label "thing" .`, "\n", `:C%[1]d rdfs:subClassOf :C%[2]d ; rdfs:label "kind %[3]d" .`)
	t.read("put", ways{request: "PUT /v1/registry/graphs/lab", words: "registry graph put lab -", body: turtle})
	t.sparql("SELECT ?class ?label { ?class rdfs:subClassOf* <urn:lab#C0> ; rdfs:label ?label }")
}

func (t *trial) tenders() {
	me, err := user.Current()
	t.fail(err)
	if err != nil {
		return
	}
	t.cli("registry register provider", "")
	for _, name := range []string{"north", "south"} {
		t.cli("team found -", `{"name": "`+name+`"}`)
		worker := t.command("worker", "--name", name, "--team", name, "--cpus=8", "--for=300d", "--allow=admin", "--run-as", me.Username, "--state", name)
		t.fail(worker.Start())
		if t.err != nil {
			return
		}
		defer func() {
			_ = worker.Process.Kill()
			_ = worker.Wait()
		}() // which reports the kill
		t.await("GET /v1/teams/"+name, `"pings":1`)
	}
	t.read("tender", ways{request: "POST /v1/tenders", words: "team tender -", body: `{"tasks": [` +
		t.graph(`{"name": "t0", "seconds": 60}`, ",", `{"name": "t%[1]d", "after": ["t%[2]d"], "seconds": %[4]d0}`) + `]}`})
}
