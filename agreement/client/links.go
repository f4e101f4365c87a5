package client

import (
	"context"
	"net/http"
	"time"
)

// Link is an address with a secret in it.
type Link struct {
	URL     string    `json:"url"`
	Expires time.Time `json:"expires,omitzero"`
}

// SignInLink returns an address that opens the console as this client, once.
func (c *Client) SignInLink(ctx context.Context) (Link, error) {
	return c.link(ctx, "/v1/session/links")
}

// CalendarLink returns an address that reads this client's calendar feed and nothing else. Any
// earlier calendar link stops working.
func (c *Client) CalendarLink(ctx context.Context) (Link, error) {
	return c.link(ctx, "/v1/calendar/key")
}

// link asks for a link, and puts the service's address before it. A service does not know the
// name by which it is reached.
func (c *Client) link(ctx context.Context, path string) (Link, error) {
	link, err := Do[Link](ctx, c, http.MethodPost, path, nil, nil)
	if err != nil {
		return link, err
	}
	link.URL = c.base + link.URL
	return link, nil
}
