package client

import (
	"context"
	"net/url"

	"github.com/google/uuid"
)

// Do calls a route whose types belong to another package, such as those of
// markets and accounts. It sends a new idempotency key.
func Do[T any](ctx context.Context, c *Client, method, path string, query url.Values, body []byte) (T, error) {
	return call[T](ctx, c, request{method: method, path: path, query: query, body: body, key: uuid.NewString()})
}
