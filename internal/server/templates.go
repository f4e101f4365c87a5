package server

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/templates"
)

// templateEntry is a template in JSON.
type templateEntry struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	XML  string `json:"xml"`

	root *etree.Element
}

func entryOf(t *templates.Template) templateEntry {
	return templateEntry{t.ID, t.Name, string(t.XML()), t.Root()}
}

func (e templateEntry) element() *etree.Element { return e.root.Copy() }

func (s *server) visibleTemplates(c *call) []*templates.Template {
	return slices.DeleteFunc(slices.Clone(s.Templates.List()), func(t *templates.Template) bool { return s.Standbys.Hides(c.client, t.ID) })
}

func (s *server) listTemplates(c *call) error {
	var entries []templateEntry
	for _, t := range s.visibleTemplates(c) {
		entries = append(entries, entryOf(t))
	}
	return replyPage(c, entries, nil, infallible(templateEntry.element))
}

func (s *server) getTemplate(c *call) error {
	t, err := s.Templates.Get(c.pathValue("id"))
	if err != nil {
		return err
	}
	if s.Standbys.Hides(c.client, t.ID) {
		return agreement.NotFound.Fault("there is no template %.60q", t.ID)
	}
	return reply(c, http.StatusOK, entryOf(t), infallible(templateEntry.element))
}

func (s *server) putTemplate(c *call) error {
	data, err := s.document(c)
	if err != nil {
		return err
	}
	t, created, err := s.Templates.Put(c.pathValue("id"), data)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if created {
		status = http.StatusCreated
		c.writer.Header().Set("Location", "/v1/templates/"+url.PathEscape(t.ID))
	}
	return reply(c, status, entryOf(t), infallible(templateEntry.element))
}

func (s *server) deleteTemplate(c *call) error {
	if err := s.Templates.Delete(c.pathValue("id")); err != nil {
		return err
	}
	c.writer.WriteHeader(http.StatusNoContent)
	return nil
}
