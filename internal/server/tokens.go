package server

import (
	"net/http"

	"github.com/beevik/etree"
	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/server/identity"
)

// maxJSON bounds a request that is not a document.
const maxJSON = 1 << 20

// readJSON reads a small request strictly.
func readJSON[T any](c *call, into *T) error {
	if err := json.UnmarshalRead(http.MaxBytesReader(c.writer, c.request.Body, maxJSON), into, json.RejectUnknownMembers(true)); err != nil {
		return agreement.Malformed.Fault("the body is not the JSON that this route takes: %v", err)
	}
	return nil
}

type issuedToken struct {
	Secret string `json:"token"`
	identity.Token
}

func (t issuedToken) element() (*etree.Element, error) {
	e := agreement.Parley.New("Token")
	e.CreateAttr("subject", t.Subject)
	e.CreateAttr("role", string(t.Role))
	e.CreateText(t.Secret)
	return e, nil
}

func (s *server) createToken(c *call) error {
	grant := identity.Grant{Role: identity.Client}
	if err := readJSON(c, &grant); err != nil {
		return err
	}
	if grant.Agreement != "" {
		if _, err := s.Agreements.Get(grant.Client(), grant.Agreement); err != nil {
			return err
		}
	}
	issued := issuedToken{Secret: identity.NewToken()}
	if err := s.Tokens.Add(issued.Secret, grant); err != nil {
		return err
	}
	issued.Token, _ = s.Tokens.Find(issued.Secret)
	c.writer.Header().Set("Location", "/v1/tokens/"+issued.ID)
	c.writer.Header().Set("Cache-Control", "no-store")
	c.preferJSON()
	return reply(c, http.StatusCreated, issued, issuedToken.element)
}

func (s *server) listTokens(c *call) error { return answerList(c, s.Tokens.List(&c.caller)) }

func (s *server) listClients(c *call) error { return answerList(c, s.Directory.Clients(&c.caller)) }

func (s *server) revokeToken(c *call) error {
	return answer[identity.Token](c, http.StatusOK)(s.Tokens.Revoke(&c.caller, c.pathValue("id")))
}

func whoami(c *call) error { return answer[identity.Caller](c, http.StatusOK)(c.caller, nil) }

// preferJSON makes JSON the default, on a route that takes nothing else.
func (c *call) preferJSON() {
	c.request.Header.Set("Accept", c.request.Header.Get("Accept")+", "+jsonType)
}
