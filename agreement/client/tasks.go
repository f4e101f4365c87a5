package client

import (
	"context"
	"net/url"
	"strconv"

	"parley.example/parley/agreement/api"
)

func taskPath(id, task string) string { return agreementPath(id) + "/tasks/" + url.PathEscape(task) }

// Environment returns the variables that make a workflow engine submit to a reservation. Site
// and task choose the reservation, and may be empty if there is no choice.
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

// Attach says that the client has begun work in a task that has no program. The task then
// fails unless the client finishes it in time.
func (c *Client) Attach(ctx context.Context, id, task string) (api.Status, error) {
	return call[api.Status](ctx, c, request{method: "POST", path: taskPath(id, task) + "/attach"})
}
