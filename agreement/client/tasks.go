package client

import (
	"context"
	"net/url"
	"strconv"

	"parley.example/parley/agreement/api"
)

func taskPath(id, task string) string { return agreementPath(id) + "/tasks/" + url.PathEscape(task) }

// Environment returns the settings that point a workflow engine at a
// reservation. Site and task say which, and may be empty if that is clear.
func (c *Client) Environment(ctx context.Context, id, site, task string) (api.Environment, error) {
	query := url.Values{"site": {site}, "task": {task}}
	return call[api.Environment](ctx, c, request{method: "GET", path: agreementPath(id) + "/environment", query: query})
}

// Log returns what a task's last attempt has printed.
func (c *Client) Log(ctx context.Context, id, task string) ([]byte, error) {
	return c.send(ctx, request{method: "GET", path: taskPath(id, task) + "/log"})
}

// Finish ends a bare task whose work is done, and releases the rest of its time.
func (c *Client) Finish(ctx context.Context, id, task string, exitCode int) (api.Status, error) {
	query := url.Values{"exit_code": {strconv.Itoa(exitCode)}}
	return call[api.Status](ctx, c, request{method: "POST", path: taskPath(id, task) + "/finish", query: query})
}

// Attach says that work has begun in a bare task, which then fails unless it is finished in time.
func (c *Client) Attach(ctx context.Context, id, task string) (api.Status, error) {
	return call[api.Status](ctx, c, request{method: "POST", path: taskPath(id, task) + "/attach"})
}
