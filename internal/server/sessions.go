package server

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/server/console"
	"parley.example/parley/internal/server/identity"
)

const (
	sessionPath = "/v1/session"
	csrfHeader  = "Parley-CSRF"
)

func (s *server) consoleRoutes() []route {
	return []route{
		{"GET", "/", anyone, serveConsole},
		{"GET", "/console/{file:.+}", anyone, serveConsole},
		{"POST", sessionPath, clients, s.signIn},
		{"GET", sessionPath, clients, s.describeSession},
		{"DELETE", sessionPath, clients, s.signOut},
		// Browsers keep the part after # to themselves, so no proxy logs the secret.
		{"POST", sessionPath + "/links", clients, s.issueLink(identity.Link, "/#/sign-in/")},
	}
}

func serveConsole(c *call) error { return console.Serve(c.writer, c.request, c.pathValue("file")) }

// claimPass is the one place that says which routes take which kind of pass.
func (c *call) claimPass(r route, claim *identity.Claim) {
	switch cookie, err := c.request.Cookie(c.sessionCookie("").Name); {
	case r.path == sessionPath && r.method == http.MethodPost:
		if strings.HasPrefix(claim.Bearer, identity.Link.Prefix()) {
			claim.Pass = identity.Link
		}
	case r.path == feedPath && c.query.Has("key"):
		claim.Pass = identity.Feed
		claim.Bearer = c.query.Get("key")
	case claim.Bearer == "" && err == nil:
		claim.Pass = identity.Session
		claim.Bearer = cookie.Value
		claim.SignsOut = r.path == sessionPath && r.method == http.MethodDelete
		claim.CSRF = c.request.Header.Get(csrfHeader)
	}
}

// sessionCookie has the port in its name, since a host's services share their cookies.
// Behind a proxy that ends TLS, only the page's origin tells of that.
func (c *call) sessionCookie(secret string) *http.Cookie {
	return &http.Cookie{
		Name: "parley_session" + (&url.URL{Host: c.request.Host}).Port(), Value: secret, Path: "/v1", HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: c.request.TLS != nil || strings.HasPrefix(c.request.Header.Get("Origin"), "https:"),
	}
}

func (s *server) signIn(c *call) error {
	pass, err := s.Tokens.Issue(&c.caller, identity.Session)
	if err != nil {
		return err
	}
	// The new cookie replaces the browser's last one, whose session nobody could then end.
	if err := s.endSession(c); err != nil {
		return err
	}
	cookie := c.sessionCookie(pass.Secret)
	cookie.MaxAge = int(pass.Expires.Sub(s.Now()).Seconds()) + 1
	http.SetCookie(c.writer, cookie)
	c.writer.Header().Set("Cache-Control", "no-store")
	return answer[session](c, http.StatusCreated)(session{pass.CSRF, pass.Expires}, nil)
}

func (s *server) signOut(c *call) error {
	cookie := c.sessionCookie("")
	cookie.MaxAge = -1
	http.SetCookie(c.writer, cookie)
	return answer[struct{}](c, http.StatusOK)(struct{}{}, s.endSession(c))
}

// endSession ends the session whose cookie came with the request, if any.
func (s *server) endSession(c *call) error {
	cookies := c.request.CookiesNamed(c.sessionCookie("").Name)
	if len(cookies) == 0 {
		return nil
	}
	return s.Tokens.EndSession(cookies[0].Value, c.request.Header.Get(csrfHeader))
}

// sessionView is what the console needs before it can draw a page.
type sessionView struct {
	Caller identity.Caller `json:"caller"`
	// Currency is the unit of all the service's amounts of money.
	Currency string `json:"currency"`
}

func (s *server) describeSession(c *call) error {
	return answer[sessionView](c, http.StatusOK)(sessionView{Caller: c.caller, Currency: s.Currency}, nil)
}

// issueLink returns a handler that answers with an address that ends in a new pass.
func (s *server) issueLink(kind identity.Kind, address string) func(*call) error {
	return func(c *call) error {
		pass, err := s.Tokens.Issue(&c.caller, kind)
		c.writer.Header().Set("Cache-Control", "no-store")
		return answer[client.Link](c, http.StatusCreated)(client.Link{URL: address + pass.Secret, Expires: pass.Expires}, err)
	}
}

type session struct {
	CSRF    string    `json:"csrf"`
	Expires time.Time `json:"expires"`
}
