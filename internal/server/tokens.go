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
	Token string `json:"token"`
	identity.Grant
}

func (t issuedToken) element() (*etree.Element, error) {
	e := agreement.Parley.New("Token")
	e.CreateAttr("subject", t.Subject)
	e.CreateAttr("role", string(t.Role))
	e.CreateText(t.Token)
	return e, nil
}

func (s *server) createToken(c *call) error {
	issued := issuedToken{identity.NewToken(), identity.Grant{Role: identity.Client}}
	if err := readJSON(c, &issued.Grant); err != nil {
		return err
	}
	if err := s.Tokens.Add(issued.Token, issued.Grant); err != nil {
		return err
	}
	c.writer.Header().Set("Cache-Control", "no-store")
	c.preferJSON()
	return reply(c, http.StatusCreated, issued, issuedToken.element)
}

// preferJSON makes JSON the default, on a route that takes nothing else.
func (c *call) preferJSON() {
	c.request.Header.Set("Accept", c.request.Header.Get("Accept")+", "+jsonType)
}
