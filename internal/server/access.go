package server

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/server/admission"
	"parley.example/parley/internal/server/identity"
)

// access is who may use a route. Whose things they then reach is for the services to say.
type access int

const (
	anyone  access = iota
	callers        // whoever is identified
	clients        // admins are clients too
	holders        // clients, and the tokens that reach only the agreement which the request names
	admins
	agents
	monitors // admins too
)

var audiences = map[access]struct {
	roles []identity.Role
	words string
}{
	callers:  {identity.Roles, ""},
	clients:  {[]identity.Role{identity.Client, identity.Admin}, "a client"},
	holders:  {[]identity.Role{identity.Client, identity.Admin}, "a client"},
	admins:   {[]identity.Role{identity.Admin}, "an admin"},
	agents:   {[]identity.Role{identity.Agent}, `an agent, with a token from "parley token create SITE --role agent",`},
	monitors: {[]identity.Role{identity.Monitor, identity.Admin}, "a monitor or an admin"},
}

// requestTime bounds the work on a request. A booking may wait for several slow schedulers in turn.
const requestTime = 5 * time.Minute

// admit is all that stands between a request and its handler.
func (s *server) admit(c *call, r route) error {
	select {
	case <-s.Failed:
		if r.path != "/healthz" {
			return errRebuilding()
		}
	default:
	}
	if r.access == anyone {
		return nil
	}
	denial := s.identify(c, r)
	if c.caller.Subject == "" {
		return denial
	}
	if denial == nil {
		denial = r.access.permits(c)
	}
	// What is denied counts too, since it is written to the audit trail.
	if err := s.takeTurn(c); err != nil {
		return err
	}
	if denial != nil {
		return denial
	}
	return s.checkFence(c)
}

type certificateKey struct{}

// WithCertificate returns a request as from the holder of a certificate that has been verified.
func WithCertificate(r *http.Request, subject string) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), certificateKey{}, subject))
}

// CertificateOf returns the subject of the verified certificate that a request came with, if any.
func CertificateOf(r *http.Request) string {
	if subject, passedOn := r.Context().Value(certificateKey{}).(string); passedOn {
		return subject
	}
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		return identity.SubjectOf(r.TLS.VerifiedChains[0][0])
	}
	return ""
}

func (s *server) identify(c *call, r route) (err error) {
	claim := identity.Claim{Group: c.request.Header.Get(client.GroupHeader)}
	if scheme, token, _ := strings.Cut(c.request.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		claim.Bearer = strings.TrimSpace(token)
	}
	c.claimPass(r, &claim)
	if claim.Bearer == "" {
		claim.Certificate = CertificateOf(c.request)
	}
	c.caller, err = s.Directory.Identify(c.context(), claim)
	// A browser presents its certificate whichever page makes the request.
	c.client = c.caller.Client()
	if claim.Certificate != "" && new(http.CrossOriginProtection).Check(c.request) != nil {
		return agreement.Forbidden.Fault("a certificate does not count for a request that another site's page makes")
	}
	return err
}

func (a access) permits(c *call) error {
	switch scope := c.caller.Agreement; {
	case !slices.Contains(audiences[a].roles, c.caller.Role):
		return agreement.Forbidden.Fault("only %s may do this", audiences[a].words)
	case scope != "" && a != callers && (a != holders || c.agreementNamed() != scope):
		return agreement.Forbidden.Fault("the token reaches only the agreement %s", scope)
	}
	return nil
}

// agreementNamed returns the id in the path or, if that has none, the parameter agreement.
func (c *call) agreementNamed() string {
	if id := c.pathValue("id"); id != "" {
		return id
	}
	return c.query.Get("agreement")
}

// lane is a person's own even when they act for a group, so that one member cannot starve the others.
func (c *call) lane() admission.Client {
	if c.caller.Role == identity.Agent {
		return admission.Client{Name: "site/" + c.caller.Subject}
	}
	if c.member != "" {
		return admission.Client{Name: "member/" + c.member}
	}
	return admission.Client{Name: c.caller.Subject, Exempt: c.caller.Role == identity.Admin}
}

func (s *server) takeTurn(c *call) (err error) {
	// Bookings that have their turns wait for agents, and overload is when metrics are wanted.
	if c.caller.Role == identity.Agent || c.caller.Role == identity.Monitor || s.isWorker(c) {
		return s.linger(c)
	}
	c.leave, err = s.gate.Enter(c.context(), c.lane())
	if err != nil {
		c.shed = true
		return err
	}
	c.bounded, c.cancel = context.WithTimeout(c.context(), requestTime)
	c.ticket = s.gate.Ticket(c.bounded, c.lane())
	c.client.Meter = c.ticket
	return nil
}

// linger gives up a request's turn and its time limit. A handler calls it before it waits for long.
func (s *server) linger(c *call) (err error) {
	if c.ticket != nil {
		c.ticket.Close()
	}
	if c.leave != nil {
		c.leave()
	}
	c.leave, err = s.gate.Stream(c.lane())
	c.bounded = nil
	c.shed = err != nil
	return err
}
