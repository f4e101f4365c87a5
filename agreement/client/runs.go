package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"parley.example/parley/agreement/api"
)

func runPath(id string, number int) string { return fmt.Sprint(agreementPath(id), "/runs/", number) }

// Trigger begins a run of a standby. Calls with the same key begin only one run.
func (c *Client) Trigger(ctx context.Context, id, key string, parameters map[string]string) (api.Run, error) {
	body, err := json.Marshal(map[string]map[string]string{"parameters": parameters})
	if err != nil {
		return api.Run{}, err
	}
	return call[api.Run](ctx, c, request{method: http.MethodPost, path: agreementPath(id) + "/runs", body: body, key: cmp.Or(key, uuid.NewString())})
}

// AwaitRun returns a run once it has ended.
func (c *Client) AwaitRun(ctx context.Context, id string, number int) (api.Run, error) {
	for pause := 20 * time.Millisecond; ; pause = min(time.Second, pause*5/4) {
		run, err := call[api.Run](ctx, c, request{method: http.MethodGet, path: runPath(id, number)})
		if err != nil || run.Phase.Final() {
			return run, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// Runs yields the runs of a standby, oldest first.
func (c *Client) Runs(ctx context.Context, id string) iter.Seq2[api.Run, error] {
	return list[api.Run](ctx, c, agreementPath(id)+"/runs", nil)
}

// RunOutput returns what a run has printed.
func (c *Client) RunOutput(ctx context.Context, id string, number int) ([]byte, error) {
	return c.send(ctx, request{method: http.MethodGet, path: runPath(id, number) + "/output"})
}

// BagTasks yields the tasks of a bag.
func (c *Client) BagTasks(ctx context.Context, id string) iter.Seq2[api.BagTask, error] {
	return list[api.BagTask](ctx, c, agreementPath(id)+"/tasks", nil)
}
