package server_test

import (
	"net/http"
	"reflect"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/server"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/server/trail"
	"parley.example/parley/market"
	"parley.example/parley/market/fitness"
	"parley.example/parley/market/ledger"
	"parley.example/parley/metasched/standby"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/registry"
	"parley.example/parley/registry/service"
	"parley.example/parley/registry/team"
)

// body is what a request or an answer holds: JSON of a type, other media, or both.
type body struct {
	json  reflect.Type
	media string // separated by spaces
}

func of[T any]() body   { return body{json: reflect.TypeFor[T]()} }
func list[T any]() body { return of[api.Page[T]]() }

func (b body) orXML() body { return body{b.json, "application/xml"} }

// operation is what the table of routes does not say of one.
type operation struct {
	summary, query string
	takes, gives   body
	statuses       []int // of success, if not just 200
}

var (
	none     = body{}
	text     = body{media: "text/plain"}
	octets   = body{media: "application/octet-stream"}
	offer    = body{importer.RequestType, "application/xml application/gzip text/plain"}
	status   = of[api.Status]().orXML()
	soap     = body{media: "text/xml application/soap+xml"}
	graph    = body{media: "text/turtle application/rdf+xml"}
	rows     = body{media: "application/sparql-results+json"}
	siteList = list[api.SiteStatus]().orXML()
	empty    = of[struct{}]()
	created  = []int{http.StatusCreated}
	decided  = []int{http.StatusCreated, http.StatusAccepted}
	replaced = []int{http.StatusOK, http.StatusCreated}
	silent   = []int{http.StatusNoContent}
)

var operations = map[string]operation{
	"GET /":                     {"The console", "", none, body{media: "text/html"}, nil},
	"GET /console/{file}":       {"A file of the console", "", none, body{media: "*/*"}, nil},
	"GET /healthz":              {"The process is up", "", none, text, nil},
	"GET /readyz":               {"It can take requests", "", none, text, nil},
	"GET /metrics":              {"Metrics, for Prometheus", "", none, text, nil},
	"GET /v1/openapi.json":      {"This description", "", none, body{media: "application/json"}, nil},
	"GET /v1/schemas/terms.xsd": {"The schema of Parley's terms", "", none, body{media: "application/xml"}, nil},

	"GET /v1/templates":         {"List the templates", "", none, list[server.TemplateEntry]().orXML(), nil},
	"GET /v1/templates/{id}":    {"Read a template", "", none, of[server.TemplateEntry]().orXML(), nil},
	"PUT /v1/templates/{id}":    {"Publish a template", "", none.orXML(), of[server.TemplateEntry]().orXML(), replaced},
	"DELETE /v1/templates/{id}": {"Withdraw a template", "", none, none, silent},

	"POST /v1/quotes":                              {"Plan an offer, and hold nothing", amendments, offer, status, nil},
	"POST /v1/agreements":                          {"Make an agreement of an offer", "pending callback" + amendments, offer, status, decided},
	"GET /v1/agreements":                           {"List agreements", "after live everyone newest named search", none, list[api.Status]().orXML(), nil},
	"GET /v1/agreements/{id}":                      {"Read an agreement", "", none, status, nil},
	"DELETE /v1/agreements/{id}":                   {"Terminate an agreement", "", none, status, nil},
	"POST /v1/conversions":                         {"Make one offer of a request and the files beside it", amendments, of[api.ConversionRequest](), of[api.Conversion](), nil},
	"POST /v1/agreements/{id}/quotes":              {"Plan new terms for an agreement, and change nothing", "extend release task" + amendments, offer, status, nil},
	"POST /v1/agreements/{id}/renegotiation":       {"Give an agreement new terms", "extend release task" + amendments, offer, status, nil},
	"GET /v1/agreements/{id}/dependencies":         {"List what its tasks wait for", "", none, list[api.Dependency](), nil},
	"GET /v1/agreements/{id}/environment":          {"Get the settings that point an engine at a reservation", "site task", none, of[api.Environment]().orXML(), nil},
	"GET /v1/agreements/{id}/tasks":                {"List a bag's tasks", "after", none, list[api.BagTask](), nil},
	"GET /v1/agreements/{id}/tasks/{task}/log":     {"Read what a task has printed", "", none, text, nil},
	"POST /v1/agreements/{id}/tasks/{task}/attach": {"Say that your own work has begun in a task", "", none, status, nil},
	"POST /v1/agreements/{id}/tasks/{task}/finish": {"Say that it has ended", "exit_code", none, status, nil},
	"POST /v1/agreements/{id}/measurements":        {"Push measurements", "", body{media: "application/json"}, status, nil},
	"GET /v1/agreements/{id}/violations":           {"List violations", "after", none, list[api.Violation]().orXML(), nil},
	"GET /v1/agreements/{id}/assessments":          {"List penalties and rewards", "after", none, list[api.Assessment]().orXML(), nil},

	"POST /v1/holds":             {"Hold an offer for a while", "length group" + amendments, offer, status, created},
	"GET /v1/holds":              {"List open holds", "named", none, list[api.Status]().orXML(), nil},
	"GET /v1/holds/{id}":         {"Read a hold", "", none, status, nil},
	"DELETE /v1/holds/{id}":      {"Release a hold", "", none, status, nil},
	"POST /v1/holds/{id}/accept": {"Make an agreement of a hold", "", none, status, decided},

	"POST /v1/negotiations":                            {"Open a negotiation, perhaps with an offer", "renegotiates hold" + amendments, offer, of[agreement.Negotiation]().orXML(), created},
	"GET /v1/negotiations/{id}":                        {"Read a negotiation", "", none, of[agreement.Negotiation]().orXML(), nil},
	"DELETE /v1/negotiations/{id}":                     {"End a negotiation", "", none, of[agreement.Negotiation]().orXML(), nil},
	"POST /v1/negotiations/{id}/offers":                {"Make an offer, and get counter-offers", "id counter_offer_to state hold" + amendments, offer, list[agreement.NegotiationOffer]().orXML(), nil},
	"POST /v1/negotiations/{id}/advertisements":        {"Tell of an offer, and get no answer", "id counter_offer_to state" + amendments, offer, none, silent},
	"POST /v1/negotiations/{id}/offers/{offer}/accept": {"Make an agreement of a counter-offer", "", none, status, decided},

	"GET /soap/factory":            {"The WSDL", "wsdl", none, body{media: "text/xml application/xml"}, nil},
	"POST /soap/factory":           {"Call the factories, in SOAP", "", soap, soap, nil},
	"POST /soap/agreements/{id}":   {"Call an agreement, in SOAP", "", soap, soap, nil},
	"POST /soap/negotiations/{id}": {"Call a negotiation, in SOAP", "", soap, soap, nil},

	"GET /v1/events":           {"Follow events", "agreement type after everyone", none, body{media: "text/event-stream"}, nil},
	"POST /v1/webhooks":        {"Have events posted to an address", "", of[api.Webhook](), of[api.Webhook]().orXML(), created},
	"GET /v1/webhooks":         {"List webhooks", "", none, list[api.Webhook]().orXML(), nil},
	"DELETE /v1/webhooks/{id}": {"Delete a webhook", "", none, of[api.Webhook]().orXML(), nil},

	"GET /v1/usage":           {"Get what you have reserved, used and paid, and your quotas", "from to", none, of[api.Usage](), nil},
	"GET /v1/calendar":        {"Get each site's load, and your own bookings", "from to steps", none, of[api.Calendar](), nil},
	"GET /v1/calendar.ics":    {"Get your bookings as iCalendar", "key", none, body{media: "text/calendar"}, nil},
	"POST /v1/calendar/key":   {"Get an address for a calendar program", "", none, of[client.Link](), created},
	"DELETE /v1/calendar/key": {"Make that address stop working", "", none, empty, nil},

	"GET /v1/sites":                        {"List the sites", "", none, siteList, nil},
	"GET /v1/leases":                       {"List your leases that have yet to end", "", none, list[api.Lease](), nil},
	"GET /v1/sites/{name}/slots":           {"List what is free at a site", "from to", none, list[api.Slot]().orXML(), nil},
	"GET /v1/sites/{name}/check":           {"Check a site, and change nothing", "", none, list[adapters.Finding](), nil},
	"POST /v1/sites/{name}/selftest":       {"Try the adapters' contract at a site", "", none, list[adapters.Finding](), nil},
	"PUT /v1/sites/{name}/pause":           {"Pause a site", "", none, siteList, nil},
	"DELETE /v1/sites/{name}/pause":        {"Resume a site", "", none, siteList, nil},
	"GET /v1/sites/{name}/audit":           {"List who has reserved what", "from to", none, list[api.Stay](), nil},
	"GET /v1/sites/{name}/report":          {"Sum up each client's hours", "from to", none, list[api.ClientUse](), nil},
	"GET /v1/sites/{name}/strays":          {"List unknown reservations with Parley's tag", "", none, list[api.Stay](), nil},
	"DELETE /v1/sites/{name}/strays":       {"Delete some of those", "reservation", none, list[api.Stay](), nil},
	"GET /v1/approvals":                    {"List what waits for approval", "", none, list[api.Status](), nil},
	"POST /v1/reload":                      {"Read the configuration again", "", none, empty, []int{http.StatusAccepted}},
	"GET /v1/backup":                       {"Get a backup", "", none, body{media: "*/*"}, nil},
	"POST /v1/restore/confirmation":        {"Let a restored service change its sites", "", none, siteList, nil},
	"POST /v1/notifications":               {"Be told by email or in a chat", "", of[api.NotificationRequest](), of[api.Notification](), created},
	"GET /v1/notifications":                {"List where you are told", "", none, list[api.Notification](), nil},
	"POST /v1/notifications/confirmations": {"Confirm an email address", "", of[api.Confirmation](), of[api.Notification](), nil},
	"DELETE /v1/notifications/{id}":        {"Stop the messages to an address", "", none, of[api.Notification](), nil},

	"GET /v1/uploads/{sha256}":                          {"How much the service has of an upload", "", none, of[api.Upload](), nil},
	"PUT /v1/uploads/{sha256}":                          {"Upload a file, or the rest of it from an offset", "offset", octets, of[api.Upload](), nil},
	"GET /v1/agreements/{id}/files":                     {"List the tasks' outputs, and where each is", "after", none, list[api.File](), nil},
	"GET /v1/agreements/{id}/tasks/{task}/files/{path}": {"Download an output, or a range of it", "", none, octets, []int{http.StatusOK, http.StatusPartialContent}},
	"GET /v1/agent/streams":                             {"Get the files that an agent is to receive", "site stream", none, octets, nil},
	"PUT /v1/agent/streams":                             {"Put the files that an agent is to send", "site stream", octets, none, silent},
	"GET /v1/agent/members/{member}/streams":            {"Get the files that a worker is to receive", "stream", none, octets, nil},
	"PUT /v1/agent/members/{member}/streams":            {"Put the files that a worker is to send", "stream", octets, none, silent},

	"POST /v1/agent/polls":                    {"Wait for an agent's next command", "site", of[agent.Poll](), of[agent.Command](), nil},
	"POST /v1/agent/answers":                  {"Answer a command", "site", of[agent.Answer](), none, silent},
	"POST /v1/agent/members/{member}/polls":   {"Wait for a worker's next command", "", of[agent.Poll](), of[agent.Command](), nil},
	"POST /v1/agent/members/{member}/answers": {"Answer a command", "", of[agent.Answer](), none, silent},

	"GET /v1/whoami":         {"Say who is calling", "", none, of[identity.Caller](), nil},
	"POST /v1/tokens":        {"Make a token", "", of[identity.Grant](), of[server.IssuedToken]().orXML(), created},
	"GET /v1/tokens":         {"List tokens", "", none, list[identity.Token](), nil},
	"DELETE /v1/tokens/{id}": {"Revoke a token", "", none, of[identity.Token](), nil},
	"GET /v1/audit":          {"Read the audit trail", "subject from to after", none, list[trail.Entry](), nil},
	"POST /v1/session":       {"Sign in to the console", "", none, of[server.Session](), created},
	"GET /v1/session":        {"Say who is signed in, and the currency", "", none, of[server.SessionView](), nil},
	"GET /v1/clients":        {"List the clients that tokens, certificates and groups name", "", none, list[string](), nil},
	"DELETE /v1/session":     {"Sign out", "", none, empty, nil},
	"POST /v1/session/links": {"Get a link that signs in once", "", none, of[client.Link](), created},

	"POST /v1/accounts": {"Open an account", "", of[struct {
		Name string `json:"name"`
	}](), of[ledger.Account](), created},
	"GET /v1/accounts":                      {"List accounts", "", none, list[ledger.Account](), nil},
	"GET /v1/accounts/{name}":               {"Read an account", "", none, of[ledger.Account](), nil},
	"DELETE /v1/accounts/{name}":            {"Close an account", "", none, of[ledger.Account](), nil},
	"PUT /v1/accounts/{name}/limits":        {"Set its limits", "", of[ledger.Limits](), of[ledger.Account](), nil},
	"POST /v1/accounts/{name}/deposits":     {"Deposit money", "", of[ledger.Payment](), of[ledger.Entry](), created},
	"POST /v1/accounts/{name}/reversals":    {"Take a deposit back", "", of[ledger.ReversalRequest](), of[ledger.Entry](), created},
	"POST /v1/accounts/{name}/withdrawals":  {"Withdraw money", "", of[ledger.Payment](), of[ledger.Entry](), created},
	"POST /v1/accounts/{name}/transfers":    {"Pay another account", "", of[ledger.Payment](), of[ledger.Entry](), created},
	"GET /v1/accounts/{name}/receipts/{id}": {"Read a receipt", "", none, of[ledger.Entry](), nil},
	"GET /v1/accounts/{name}/statement":     {"Get a statement", "from to", none, body{reflect.TypeFor[ledger.Statement](), "text/csv"}, nil},

	"POST /v1/markets":                   {"Open a market", "", of[market.Description](), of[market.Status](), created},
	"GET /v1/markets":                    {"List the markets", "", none, list[market.Status](), nil},
	"GET /v1/markets/{name}":             {"Read a market", "", none, of[market.Status](), nil},
	"DELETE /v1/markets/{name}":          {"Close a market", "", none, of[market.Status](), nil},
	"POST /v1/markets/{name}/clearings":  {"Clear it now", "", none, of[market.Status](), nil},
	"GET /v1/markets/{name}/clearings":   {"List its prices", "from to", none, list[market.Tick](), nil},
	"GET /v1/markets/{name}/book":        {"Get its order book, without names", "", none, of[market.Depth](), nil},
	"POST /v1/markets/{name}/runs":       {"Add measured runs to a fitness auction", "", of[[]fitness.Run](), of[market.Status](), nil},
	"GET /v1/markets/{name}/information": {"Sum up its trading", "from to", none, of[market.Information](), nil},
	"POST /v1/markets/{name}/orders":     {"Post a bid or an ask", "", of[market.Ticket](), status, []int{http.StatusAccepted}},
	"GET /v1/markets/{name}/orders":      {"List your orders", "", none, list[market.Order](), nil},
	"GET /v1/markets/{name}/orders/{id}": {"Read an order", "", none, of[market.Order](), nil},

	"GET /v1/applications":           {"List the applications", "", none, list[standby.Application](), nil},
	"GET /v1/applications/{name}":    {"Read an application", "", none, of[standby.Application](), nil},
	"PUT /v1/applications/{name}":    {"Publish an application", "", of[standby.Application](), of[standby.Application](), replaced},
	"DELETE /v1/applications/{name}": {"Withdraw an application", "", none, of[standby.Application](), nil},
	"POST /v1/agreements/{id}/runs": {"Trigger a run of a standby", "", of[struct {
		Parameters standby.Values `json:"parameters"`
	}](), of[api.Run](), created},
	"GET /v1/agreements/{id}/runs":                 {"List its runs", "after", none, list[api.Run](), nil},
	"GET /v1/agreements/{id}/runs/{number}":        {"Read a run", "", none, of[api.Run](), nil},
	"DELETE /v1/agreements/{id}/runs/{number}":     {"Terminate a run", "", none, of[api.Run](), nil},
	"GET /v1/agreements/{id}/runs/{number}/output": {"Read what it has printed", "", none, text, nil},

	"POST /v1/registry/agents":                {"Register as a provider or a consumer", "", of[registry.Registration](), of[registry.Agent](), nil},
	"GET /v1/registry/agents":                 {"List those who are registered", "", none, list[registry.Agent](), nil},
	"GET /v1/registry/agents/{name}":          {"Read one of them", "", none, of[registry.Agent](), nil},
	"DELETE /v1/registry/agents/{name}":       {"Unregister", "", none, of[registry.Agent](), nil},
	"POST /v1/registry/advertisements":        {"Advertise", "", of[registry.Advertisement](), of[registry.Advertisement](), created},
	"GET /v1/registry/advertisements":         {"List your advertisements", "after", none, list[registry.Advertisement](), nil},
	"GET /v1/registry/advertisements/{id}":    {"Read an advertisement", "", none, of[registry.Advertisement](), nil},
	"PUT /v1/registry/advertisements/{id}":    {"Replace an advertisement", "", of[registry.Advertisement](), of[registry.Advertisement](), nil},
	"DELETE /v1/registry/advertisements/{id}": {"Withdraw an advertisement", "", none, of[registry.Advertisement](), nil},
	"POST /v1/registry/queries":               {"Find markets, partners, services or teams", "", of[registry.Query](), of[registry.Answer](), nil},
	"POST /v1/registry/choices/{id}":          {"Say which match you chose", "", none, of[registry.Agent](), nil},
	"POST /v1/registry/annotations":           {"Get suggested types for a WSDL", "", of[registry.Advertisement](), of[service.Annotations](), nil},
	"GET /v1/registry/graphs":                 {"List the ontologies", "", none, list[registry.Graph](), nil},
	"GET /v1/registry/graphs/{name}":          {"Read an ontology", "", none, graph, nil},
	"PUT /v1/registry/graphs/{name}":          {"Add or replace an ontology", "", graph, of[registry.Graph](), nil},
	"DELETE /v1/registry/graphs/{name}":       {"Delete an ontology", "", none, of[registry.Graph](), nil},
	"GET /v1/registry/sparql":                 {"Answer a SPARQL query", "query", none, rows, nil},
	"POST /v1/registry/sparql":                {"Answer a SPARQL query", "", body{media: "application/sparql-query application/x-www-form-urlencoded"}, rows, nil},

	"GET /v1/teams":           {"List the teams", "", none, list[team.Status](), nil},
	"GET /v1/teams/{name}":    {"Read a team", "", none, of[team.Status](), nil},
	"PUT /v1/teams/{name}":    {"Found a team", "", of[team.Description](), of[team.Status](), nil},
	"DELETE /v1/teams/{name}": {"Disband a team", "", none, of[team.Status](), nil},
	"POST /v1/tenders":        {"Put a job out to the teams", "weights" + amendments, offer, of[team.Tender](), nil},
}
