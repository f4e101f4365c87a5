// Package server is Parley's HTTP interface. It holds no rules of its own: each
// handler reads a request, calls a service and writes the answer.
package server

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/gorilla/mux"
	"golang.org/x/time/rate"

	"parley.example/parley/adapters/agent"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/fence"
	"parley.example/parley/internal/server/admission"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/server/trail"
	"parley.example/parley/internal/store"
	"parley.example/parley/market"
	"parley.example/parley/market/ledger"
	"parley.example/parley/metasched"
	"parley.example/parley/metasched/bag"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/standby"
	"parley.example/parley/metasched/usage"
	"parley.example/parley/negotiation"
	"parley.example/parley/negotiation/bargain"
	"parley.example/parley/negotiation/notify"
	"parley.example/parley/negotiation/webhook"
	"parley.example/parley/registry"
	"parley.example/parley/registry/team"
	"parley.example/parley/templates"
)

// Services is what the handlers call.
type Services struct {
	Agreements    *negotiation.Service
	Negotiations  *bargain.Service
	Templates     *templates.Catalog
	Sites         *sites.Directory
	Workflows     *metasched.Provider
	Files         *files.Service
	Usage         *usage.Records
	Standbys      *standby.Provider
	Bags          *bag.Provider
	Markets       *market.Exchange
	Ledger        *ledger.Ledger
	Registry      *registry.Registry
	Teams         *team.Service
	Tokens        *identity.Tokens
	Directory     *identity.Directory
	Webhooks      *webhook.Service
	Notifications *notify.Service
	Trail         *trail.Trail // nil if none is kept
	Limits        admission.Limits
	// Currency names the unit of money.
	Currency string
	// Store is what a backup reads, and where other Parleys' epochs are kept.
	Store store.Store
	// Reload, if set, has the configuration read again.
	Reload func() error
	// Agents are the sites that are behind one, by name. Polls ends their polls when it is done.
	Agents map[string]*agent.Link
	Polls  context.Context
	// Streams ends the event streams when it is done.
	Streams context.Context
	// Failed is closed when the store has failed, and memory can no longer be trusted.
	Failed <-chan struct{}
	Now    func() time.Time
	Log    *slog.Logger
}

type server struct {
	Services
	fences       fence.Gate
	gate         *admission.Gate
	metrics      *metrics
	refusalLines *rate.Limiter // how many refusals the log takes that are not audited
}

type route struct {
	method, path string
	access       access
	handle       func(*call) error
}

func (s *server) routes() []route {
	return []route{
		{"GET", "/healthz", anyone, sayOK},
		{"GET", "/readyz", anyone, sayOK},
		{"GET", "/v1/openapi.json", anyone, getOpenAPI},
		{"GET", "/v1/schemas/terms.xsd", clients, getSchema},
		{"GET", "/v1/templates", clients, s.listTemplates},
		{"GET", "/v1/templates/{id:.+}", clients, s.getTemplate},
		{"PUT", "/v1/templates/{id:.+}", admins, s.putTemplate},
		{"DELETE", "/v1/templates/{id:.+}", admins, s.deleteTemplate},
		{"POST", "/v1/quotes", clients, s.quote},
		{"POST", "/v1/conversions", clients, s.convert},
		{"POST", "/v1/agreements", clients, s.createAgreement},
		{"GET", "/v1/agreements", clients, s.listAgreements},
		{"GET", "/v1/agreements/{id}", holders, s.getAgreement},
		{"DELETE", "/v1/agreements/{id}", holders, s.terminateAgreement},
		{"POST", "/v1/agreements/{id}/renegotiation", holders, s.renegotiate},
		{"POST", "/v1/agreements/{id}/quotes", holders, s.quoteChange},
		{"GET", "/v1/agreements/{id}/dependencies", holders, s.own(s.listDependencies)},
		{"GET", "/v1/agreements/{id}/environment", holders, s.getEnvironment},
		{"GET", "/v1/agreements/{id}/tasks/{task}/log", holders, s.getLog},
		{"POST", "/v1/agreements/{id}/tasks/{task}/attach", holders, s.attachTask},
		{"POST", "/v1/agreements/{id}/tasks/{task}/finish", holders, s.finishTask},
		{"POST", "/v1/agreements/{id}/measurements", holders, s.measure},
		{"GET", "/v1/agreements/{id}/violations", holders, s.listViolations},
		{"GET", "/v1/agreements/{id}/assessments", holders, s.listAssessments},
		{"GET", "/v1/events", holders, s.streamEvents},
		{"POST", "/v1/webhooks", clients, s.createWebhook},
		{"GET", "/v1/webhooks", clients, s.listWebhooks},
		{"DELETE", "/v1/webhooks/{id}", clients, s.deleteWebhook},
		{"POST", "/v1/holds", clients, s.createHold},
		{"GET", "/v1/holds", clients, s.listHolds},
		{"GET", "/v1/holds/{id}", clients, s.getAgreement},
		{"DELETE", "/v1/holds/{id}", clients, s.releaseHold},
		{"POST", "/v1/holds/{id}/accept", clients, s.acceptHold},
		{"POST", "/v1/negotiations", clients, s.openNegotiation},
		{"GET", "/v1/negotiations/{id}", clients, s.getNegotiation},
		{"DELETE", "/v1/negotiations/{id}", clients, s.terminateNegotiation},
		{"POST", "/v1/negotiations/{id}/offers", clients, s.negotiate},
		{"POST", "/v1/negotiations/{id}/advertisements", clients, s.advertise},
		{"POST", "/v1/negotiations/{id}/offers/{offer}/accept", clients, s.acceptOffer},
		{"GET", "/v1/sites", clients, s.listSites},
		{"GET", "/v1/sites/{name}/slots", clients, s.listSlots},
		{"GET", "/v1/leases", clients, s.listLeases},
		{"GET", "/v1/clients", admins, s.listClients},
		{"GET", "/v1/whoami", callers, whoami},
		{"POST", "/v1/tokens", admins, s.createToken},
		{"GET", "/v1/tokens", clients, s.listTokens},
		{"DELETE", "/v1/tokens/{id}", clients, s.revokeToken},
		{"GET", "/v1/audit", admins, s.readTrail},
		{"GET", "/metrics", monitors, s.getMetrics},
	}
}

// table is who may do what: no route is served but through it. The test of access walks it.
func (s *server) table() []route {
	return slices.Concat(
		s.routes(),
		s.consoleRoutes(),
		s.calendarRoutes(),
		s.agentRoutes(),
		s.fileRoutes(),
		s.notificationRoutes(),
		s.soapRoutes(),
		s.siteAdminRoutes(),
		s.operationRoutes(),
		s.marketRoutes(),
		s.accountRoutes(),
		s.applicationRoutes(),
		s.registryRoutes(),
		s.teamRoutes(),
	)
}

// New returns the handler for all routes.
func New(services Services) http.Handler {
	s := &server{Services: services, fences: fence.Gate{Store: services.Store}}
	s.gate = admission.New(services.Limits)
	s.refusalLines = rate.NewLimiter(10, 100)
	s.metrics = s.newMetrics()
	router := mux.NewRouter().UseEncodedPath()
	for _, r := range s.table() {
		router.Handle(r.path, s.handler(r)).Methods(r.method)
	}
	router.NotFoundHandler = s.handler(route{access: clients, handle: func(c *call) error {
		return agreement.NotFound.Fault("there is no route %.100q", c.request.URL.Path)
	}})
	router.MethodNotAllowedHandler = s.handler(route{access: clients, handle: func(c *call) error {
		return agreement.WrongMethod.Fault("%.100q does not take %s", c.request.URL.Path, c.request.Method)
	}})
	return router
}

func (s *server) handler(r route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		began := time.Now()
		writer := &statusWriter{ResponseWriter: w}
		c := &call{writer: writer, request: request, query: request.URL.Query(), id: requestID(request)}
		w.Header().Set(requestIDHeader, c.id)
		defer c.finish()
		err := s.admit(c, r)
		if err == nil {
			err = r.handle(c)
		}
		if err != nil {
			s.refuse(c, err)
		}
		s.record(c, r, cmp.Or(writer.status, http.StatusOK), time.Since(began))
	})
}

func sayOK(c *call) error {
	c.send(http.StatusOK, "text/plain; charset=utf-8", []byte("ok\n"))
	return nil
}

func getSchema(c *call) error {
	c.writer.Header().Set("Content-Type", xmlType)
	_, _ = io.WriteString(c.writer, agreement.TermsSchema)
	return nil
}
