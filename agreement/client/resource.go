package client

import (
	"context"
	"iter"
	"net/url"

	"github.com/google/uuid"
)

// List yields the items of all pages of a list whose type belongs to another package.
func List[T any](ctx context.Context, c *Client, path string) iter.Seq2[T, error] {
	return list[T](ctx, c, path, nil)
}

// Do calls a route whose types belong to another package, such as those of
// markets and accounts. It sends a new idempotency key.
func Do[T any](ctx context.Context, c *Client, method, path string, query url.Values, body []byte) (T, error) {
	return call[T](ctx, c, request{method: method, path: path, query: query, body: body, key: uuid.NewString()})
}
