package client

import (
	"context"
	"iter"
	"net/url"
	"strings"

	"github.com/google/uuid"
)

// List yields the items of all pages of a list whose type belongs to another package. The path may have a query.
func List[T any](ctx context.Context, c *Client, path string) iter.Seq2[T, error] {
	path, parameters, _ := strings.Cut(path, "?")
	query, _ := url.ParseQuery(parameters) // the caller has encoded them
	return list[T](ctx, c, path, query)
}

// Do calls a route whose types belong to another package, such as those of
// markets and accounts. It sends a new idempotency key.
func Do[T any](ctx context.Context, c *Client, method, path string, query url.Values, body []byte) (T, error) {
	return call[T](ctx, c, request{method: method, path: path, query: query, body: body, key: uuid.NewString()})
}
