package client

import (
	"context"
	"iter"
	"net/url"
)

// Template is a template that the service offers.
type Template struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	XML  string `json:"xml"`
}

func templatePath(id string) string { return "/v1/templates/" + url.PathEscape(id) }

// Templates yields the templates, in order of id.
func (c *Client) Templates(ctx context.Context) iter.Seq2[Template, error] {
	return list[Template](ctx, c, "/v1/templates", nil)
}

// Template returns one template.
func (c *Client) Template(ctx context.Context, id string) (Template, error) {
	return call[Template](ctx, c, request{method: "GET", path: templatePath(id)})
}

// PublishTemplate adds a template, or replaces the one with that id. Only an admin may.
func (c *Client) PublishTemplate(ctx context.Context, id string, document []byte) (Template, error) {
	return call[Template](ctx, c, request{method: "PUT", path: templatePath(id), body: document})
}

// DeleteTemplate withdraws a published template. Only an admin may.
func (c *Client) DeleteTemplate(ctx context.Context, id string) error {
	_, err := c.send(ctx, request{method: "DELETE", path: templatePath(id)})
	return err
}
