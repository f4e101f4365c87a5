package server_test

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/builtin"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/app"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/server"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/server/trail"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/sites"
)

// A new route is walked without any change here. If that takes more than the
// tables below have, the test fails and says which to add to.

// specimen is something for a path to name. The first variable of a path is filled with its id.
type specimen struct {
	// make is "METHOD TARGET BODY", sent by alice. The answer's id is the specimen's, unless that is given.
	make, id string
	// shared is set if other clients may know of it. Still, only the routes in sharedChanges let them change it.
	shared bool
}

const (
	booking       = "?cores=1&for=1h&not_before=2100-01-01T00:00:00Z"
	emptySHA256   = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	advertisement = `{"kind": "offer", "name": "cores", "resource": {"cpus": 4}}`
	membership    = `<AgreementOffer xmlns="http://schemas.ggf.org/graap/2007/03/ws-agreement"><Context><TemplateId>team/crew</TemplateId></Context><Terms><All>
		<ServiceDescriptionTerm Name="m" ServiceName="m"><Membership xmlns="urn:parley:terms:1">{"name": "m", "machine": {"cpus": 1}, "allow": ["*"], "wage": "0", "until": "UNTIL"}</Membership>
		</ServiceDescriptionTerm></All></Terms></AgreementOffer>`
	envelope = `<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body><Destroy xmlns="http://docs.oasis-open.org/wsrf/rl-2"/></Body></Envelope>`
)

// specimens are by the path up to its first variable.
var specimens = map[string]specimen{
	"/console/":                    {id: "main.js", shared: true},
	"/v1/agreements/":              {make: "POST /v1/agreements" + booking + " "},
	"/soap/agreements/":            {make: "POST /v1/agreements" + booking + " "},
	"/v1/holds/":                   {make: "POST /v1/holds?for=10m " + `{"not_before": "2100-01-01T00:00:00Z", "tasks": [{"name": "t", "seconds": 60}]}`},
	"/v1/negotiations/":            {make: "POST /v1/negotiations "},
	"/soap/negotiations/":          {make: "POST /v1/negotiations "},
	"/v1/webhooks/":                {make: `POST /v1/webhooks {"url": "http://client.example/hook"}`},
	"/v1/notifications/":           {make: `POST /v1/notifications {"medium": "chat", "address": "http://client.example/hook"}`},
	"/v1/accounts/":                {make: "POST /v1/accounts ", id: "alice"},
	"/v1/tokens/":                  {id: identity.IDOf("spare")},
	"/v1/markets/":                 {make: `POST /v1/markets {"name": "fair", "mechanism": "k-double", "slots": 4}`, id: "fair", shared: true},
	"/v1/applications/":            {make: `PUT /v1/applications/private {"clients": ["carol"], "configurations": [{"site": "here", "seconds": 1, "command": ["true"]}]}`, id: "private"},
	"/v1/registry/agents/":         {make: `POST /v1/registry/agents {"roles": ["provider", "consumer"]}`, id: "alice", shared: true},
	"/v1/registry/advertisements/": {make: "POST /v1/registry/advertisements " + advertisement, shared: true},
	"/v1/registry/choices/":        {make: "POST /v1/registry/advertisements " + advertisement, shared: true},
	"/v1/registry/graphs/":         {id: "resources", shared: true},
	"/v1/teams/":                   {make: "PUT /v1/teams/crew {}", id: "crew", shared: true},
	"/v1/agent/members/":           {make: "POST /v1/agreements " + strings.Replace(membership, "UNTIL", time.Now().Add(time.Hour).Format(time.RFC3339), 1)},
	"/v1/uploads/":                 {id: emptySHA256, shared: true}, // each client has its own file under a checksum
	"/v1/sites/":                   {id: "here", shared: true},
	"/v1/templates/":               {id: "workflow", shared: true},
}

// requests are "QUERY BODY" for the routes that refuse an empty request before they look at whose thing it names.
var requests = map[string]string{
	"POST /v1/agreements/{id}/renegotiation":    "?by=2101-01-01T00:00:00Z ",
	"POST /v1/agreements/{id}/quotes":           "?by=2101-01-01T00:00:00Z ",
	"POST /v1/negotiations/{id}/offers":         booking + " ",
	"POST /v1/negotiations/{id}/advertisements": booking + " ",
	"POST /soap/agreements/{id}":                " " + envelope,
	"POST /soap/negotiations/{id}":              " " + envelope,
	"PUT /v1/accounts/{name}/limits":            " {}",
	"POST /v1/accounts/{name}/deposits":         ` {"amount": "1.00"}`,
	"POST /v1/accounts/{name}/withdrawals":      ` {"amount": "1.00"}`,
	"POST /v1/accounts/{name}/transfers":        ` {"to": "bob", "amount": "1.00"}`,
	"POST /v1/agent/members/{member}/answers":   " {}",
	"PUT /v1/applications/{name}":               ` {"configurations": [{"site": "here", "seconds": 1, "command": ["true"]}]}`,
	"PUT /v1/registry/advertisements/{id:.+}":   " " + advertisement,
	"POST /v1/markets/{name}/runs":              " []",
}

var (
	// public is the routes that need no identity.
	public = []string{"GET /healthz", "GET /readyz", "GET /v1/openapi.json", "GET /", "GET /console/{file:.+}", "GET /soap/factory"}
	// sharedChanges is the routes by which any client may act on a shared specimen.
	sharedChanges = []string{"PUT /v1/uploads/{sha256}", "POST /v1/markets/{name}/orders", "POST /v1/registry/choices/{id:.+}"}
	// guarded matches routes that must be for admins, whatever the table says.
	guarded = regexp.MustCompile(`^(POST /v1/tokens|(PUT|DELETE) /v1/(templates|registry/graphs)/.*|\w+ /v1/(audit|backup|restore/.*|reload|approvals)|\w+ /v1/sites/.*/(check|selftest|pause|audit|report|strays))$`)
)

// admitted says who gets past each access, apart from scoped tokens.
var admitted = map[string]string{
	"anyone":   "nobody forger expired revoked alice bob group admin agent monitor",
	"callers":  "alice bob group admin agent monitor",
	"clients":  "alice bob group admin",
	"holders":  "alice bob group admin",
	"admins":   "admin",
	"agents":   "agent",
	"monitors": "admin monitor",
}

type walk struct {
	*testing.T
	*app.Instance
	ids map[string]string // as specimens
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type nowhere struct{}

func (nowhere) RoundTrip(*http.Request) (*http.Response, error) { return nil, context.Canceled }

// byLength has a specimen made before those at longer paths, which may need it.
func byLength(a, b string) int { return len(a) - len(b) }

func newWalk(t *testing.T) *walk {
	opened, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	pool, err := builtin.New(adapters.Pool{Nodes: 8, CoresPerNode: 1})
	must(t, err)
	allowed, err := egress.NewList([]string{"http://client.example"})
	must(t, err)
	here := sites.Spec{
		Name: "here", Kind: "builtin", Speed: 1, Adapter: pool,
		Executor: &builtin.Executor{State: t.TempDir()}, Users: map[string]adapters.User{"alice": {}, "bob": {}, "team": {}},
	}
	in, err := app.Start(t.Context(), app.Parts{
		Files: files.Settings{Folder: t.TempDir(), Quota: 1 << 20},
		Store: opened, Sites: []sites.Spec{here}, Reconcile: time.Minute, Grace: time.Minute,
		Allowed: allowed, Transport: nowhere{}, Now: time.Now, Log: slog.New(slog.DiscardHandler), Trail: trail.New(opened),
		Identity: identity.Config{Groups: map[string][]string{"team": {"alice", "bob", "admin"}}}, Bandwidth: func(_, _ string) float64 { return 1 },
	})
	must(t, err)
	t.Cleanup(func() {
		in.Stop()
		must(t, opened.Close())
	})
	w, expiry := &walk{t, in, map[string]string{}}, time.Now().Add(time.Second)
	for secret, g := range map[string]identity.Grant{
		"alice": {Subject: "alice", Role: identity.Client}, "spare": {Subject: "alice", Role: identity.Client}, "bob": {Subject: "bob", Role: identity.Client},
		"admin": {Subject: "admin", Role: identity.Admin}, "group": {Subject: "admin", Role: identity.Admin},
		"agent": {Subject: "alice", Role: identity.Agent}, "monitor": {Subject: "alice", Role: identity.Monitor},
		"revoked": {Subject: "admin", Role: identity.Admin}, "expired": {Subject: "admin", Role: identity.Admin, Expires: expiry},
	} {
		must(t, in.Tokens.Add(secret, g))
	}
	w.create("admin", "DELETE /v1/tokens/"+identity.IDOf("revoked")+" ")
	for _, client := range []string{"alice", "bob"} { // a team's founder must be registered
		w.create(client, specimens["/v1/registry/agents/"].make)
	}
	for _, prefix := range slices.SortedFunc(maps.Keys(specimens), byLength) {
		s := specimens[prefix]
		w.ids[prefix] = s.id
		if s.make != "" {
			if id := w.create("alice", s.make); s.id == "" {
				w.ids[prefix] = id
			}
		}
	}
	must(t, in.Tokens.Add("holder", identity.Grant{Subject: "alice", Role: identity.Client, Agreement: w.ids["/v1/agreements/"]}))
	must(t, in.Tokens.Add("elsewhere", identity.Grant{Subject: "admin", Role: identity.Admin, Agreement: w.create("alice", specimens["/v1/agreements/"].make)}))
	time.Sleep(time.Until(expiry))
	return w
}

// send makes the request "METHOD TARGET BODY". The caller group is an admin who acts for a group that alice is in.
func (w *walk) send(caller, request string) (int, string) {
	parts := strings.SplitN(request, " ", 3)
	ctx, hangUp := context.WithCancel(w.Context())
	defer hangUp()
	r := httptest.NewRequestWithContext(ctx, parts[0], parts[1], strings.NewReader(parts[2]))
	r.Header.Set("Accept", "application/json")
	if caller != "nobody" {
		r.Header.Set("Authorization", "Bearer "+caller)
	}
	if caller == "group" {
		r.Header.Set(client.GroupHeader, "team")
	}
	answer := &streamCutter{ResponseRecorder: httptest.NewRecorder(), hangUp: hangUp}
	w.ServeHTTP(answer, r)
	return answer.Code, answer.Body.String()
}

// streamCutter hangs up on a stream once that has had time to send what it has.
type streamCutter struct {
	*httptest.ResponseRecorder
	hangUp func()
}

func (s *streamCutter) Flush() { time.AfterFunc(50*time.Millisecond, s.hangUp) }

func (w *walk) create(caller, request string) string {
	w.Helper()
	var made struct {
		ID string `json:"id"`
	}
	if status, body := w.send(caller, request); status >= 300 || json.Unmarshal([]byte(body), &made) != nil {
		w.Fatalf("%s: %d %s", request, status, body)
	}
	return made.ID
}

var variable = regexp.MustCompile(`\{[^}]*\}`)

// request fills in a route. Variables after the first name parts of its specimen, and are 1.
func (w *walk) request(r server.Route) (request, prefix string) {
	path := r.Path
	if at := variable.FindStringIndex(path); at != nil {
		prefix = path[:at[0]]
		if w.ids[prefix] == "" {
			w.Fatalf("%s %s: add %q to specimens in access_test.go, with a request by which alice makes one", r.Method, r.Path, prefix)
		}
		path = prefix + w.ids[prefix] + variable.ReplaceAllString(path[at[1]:], "1")
	}
	rest, given := requests[r.Method+" "+r.Path]
	if !given {
		rest = " "
	}
	return r.Method + " " + path + rest, prefix
}

var (
	barred  = regexp.MustCompile(`unauthenticated|only (a client|an admin|an agent.*|a monitor or an admin) may do this|reaches only the agreement`)
	refused = regexp.MustCompile(`"(not-found|forbidden)"|>(not-found|forbidden)<`)
)

func (w *walk) checkAdmission(r server.Route, caller string, want bool) (status int, body string) {
	w.Helper()
	request, _ := w.request(r)
	status, body = w.send(caller, request)
	if got := status < 400 || !barred.MatchString(body); got != want {
		w.Errorf("%s %s is for %s, but %s gets %d %.200s", r.Method, r.Path, r.Access, caller, status, body)
	}
	return status, body
}

// checkStranger sees that a client gets nothing of alice's.
func (w *walk) checkStranger(r server.Route, caller string, status int, body string) {
	w.Helper()
	_, prefix := w.request(r)
	name := r.Method + " " + r.Path
	closed := prefix != "" && (!specimens[prefix].shared || r.Method != "GET" && !slices.Contains(sharedChanges, name))
	if closed && (status < 400 || !refused.MatchString(body)) {
		w.Errorf("%s on alice's gives %s %d %.200s\nIt must be not-found or forbidden. If the request is at fault, add a sound one to requests in access_test.go; "+
			"if any client may do this, add it to sharedChanges", name, caller, status, body)
	}
	for other, id := range w.ids {
		if s := specimens[other]; other != prefix && !s.shared && id != "alice" && strings.Contains(body, id) {
			w.Errorf("%s shows %s one of alice's %s", name, caller, other)
		}
	}
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	w, table := newWalk(t), server.Table()
	for _, r := range table {
		name := r.Method + " " + r.Path
		switch {
		case admitted[r.Access] == "":
			t.Fatalf("%s has a new access: name it in export_test.go, and add it to admitted in access_test.go", name)
		case (r.Access == "anyone") != slices.Contains(public, name):
			t.Errorf("%s is for %s: a route that needs no identity is listed in public in access_test.go, and no other is", name, r.Access)
		case guarded.MatchString(name) && r.Access != "admins":
			t.Errorf("%s is for %s", name, r.Access)
		}
		for caller := range strings.FieldsSeq("nobody forger expired revoked agent monitor bob group") {
			want := slices.Contains(strings.Fields(admitted[r.Access]), caller)
			if status, body := w.checkAdmission(r, caller, want); want {
				w.checkStranger(r, caller, status, body)
			}
		}
		w.checkAdmission(r, "elsewhere", r.Access == "anyone" || r.Access == "callers")
	}

	// Those who may change the specimens come last, and what ends one last of all.
	slices.SortStableFunc(table, func(a, b server.Route) int {
		return strings.Count(a.Method, "DELETE") - strings.Count(b.Method, "DELETE")
	})
	reached := map[string]bool{}
	for _, r := range table {
		request, prefix := w.request(r)
		status, _ := w.checkAdmission(r, "alice", slices.Contains(strings.Fields(admitted[r.Access]), "alice"))
		reached[prefix] = reached[prefix] || status < 300
		w.checkAdmission(r, "holder", r.Access == "anyone" || r.Access == "callers" || r.Access == "holders" && strings.Contains(request, w.ids["/v1/agreements/"]))
		w.checkAdmission(r, "admin", r.Access != "agents")
	}
	for prefix, s := range specimens {
		if !s.shared && !reached[prefix] {
			t.Errorf("not even alice reaches her specimen at %s, so that others do not proves nothing", prefix)
		}
	}
}

func TestAScopedTokenFollowsOnlyItsAgreement(t *testing.T) {
	w := newWalk(t)
	own, other := w.ids["/v1/agreements/"], w.ids["/soap/agreements/"]
	if status, body := w.send("holder", "GET /v1/events?agreement="+own+"&agreement="+other+" "); status != 200 || !strings.Contains(body, own) || strings.Contains(body, other) {
		t.Errorf("its own: %d %s", status, body)
	}
	if status, body := w.send("holder", "GET /v1/events?agreement="+other+" "); status != 403 {
		t.Errorf("another of its subject's: %d %s", status, body)
	}
}
