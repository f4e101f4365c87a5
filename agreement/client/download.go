package client

import (
	"context"
	"io"
)

// Download returns the body at a path, however long it takes to arrive. The caller must close it.
func (c *Client) Download(ctx context.Context, path string) (io.ReadCloser, error) {
	patient := New(c.base, c.token)
	patient.http.HTTPClient.Transport = c.http.HTTPClient.Transport
	patient.http.HTTPClient.Timeout = 0
	response, err := patient.open(ctx, request{method: "GET", path: path})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
