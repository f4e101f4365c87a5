package team

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// logs keeps what successful runs have printed, since their machines come and go.
// Its keys are an agreement's id, a dot and a run's key.
const logs = "team-logs"

const (
	pollInterval = 200 * time.Millisecond
	// pollTime is how long a member that is slow may delay news from the others.
	pollTime = time.Second
)

var _ adapters.Executor = (*Site)(nil)

// Permits implements adapters.Executor. Each member decides for itself.
func (t *Site) Permits(adapters.User) error { return nil }

// Timing implements adapters.Executor.
func (t *Site) Timing() adapters.Timing { return adapters.Timing{StartDelay: 1, Poll: pollInterval} }

var errDown = errors.New("its machine is down, or has left the team")

// ask sends a request about some runs to the member that they are on.
func (t *Site) ask(ctx context.Context, op wire.Op, runs ...*adapters.Run) (wire.Response, error) {
	t.service.mu.Lock()
	m := t.member(runs[0].Claim.Host())
	down := m == nil || m.Down
	t.service.mu.Unlock()
	if down {
		return wire.Response{}, errDown
	}
	return m.link.Ask(ctx, wire.Request{Op: op, Runs: runs})
}

// Launch implements adapters.Executor. A task on several members starts on the first.
func (t *Site) Launch(ctx context.Context, r *adapters.Run) error {
	_, err := t.ask(ctx, wire.Launch, r)
	return err
}

// Cancel implements adapters.Executor.
func (t *Site) Cancel(ctx context.Context, r *adapters.Run) error {
	ctx, cancel := context.WithTimeout(ctx, pollTime)
	defer cancel()
	_, err := t.ask(ctx, wire.Cancel, r)
	return err
}

// Poll implements adapters.Executor. The runs of a member that does not answer
// seem to wait, which is no news, until it is down.
func (t *Site) Poll(ctx context.Context, runs []*adapters.Run) ([]adapters.Progress, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTime)
	defer cancel()
	all := make([]adapters.Progress, len(runs))
	byHost := map[string][]int{}
	for i, r := range runs {
		byHost[r.Claim.Host()] = append(byHost[r.Claim.Host()], i)
	}
	var group sync.WaitGroup
	for _, indexes := range byHost {
		group.Go(func() {
			var asked []*adapters.Run
			for _, i := range indexes {
				asked = append(asked, &adapters.Run{Key: runs[i].Key, Claim: runs[i].Claim, Deadline: runs[i].Deadline})
			}
			answer, err := t.ask(ctx, wire.Poll, asked...)
			for k, i := range indexes {
				all[i].Stage = adapters.Waiting
				switch {
				case errors.Is(err, errDown):
					all[i].Stage = adapters.Vanished
				case err == nil && len(answer.Progress) == len(asked) && answer.Progress[k].Stage >= adapters.Absent && answer.Progress[k].Stage <= adapters.Vanished:
					all[i] = adapters.Progress{Stage: answer.Progress[k].Stage, Code: answer.Progress[k].Code} // its clock is its own
				}
			}
		})
	}
	group.Wait()
	return all, nil
}

// Files implements adapters.Executor.
func (t *Site) Files(r *adapters.Run) (adapters.Files, error) { return files{t, r}, nil }

type files struct {
	*Site
	run *adapters.Run
}

func (f files) key() string { return f.run.Agreement + "." + f.run.Key }

func (f files) Collect(ctx context.Context) error {
	answer, err := f.ask(ctx, wire.Collect, f.run)
	if err != nil {
		return err
	}
	var b store.Batch
	b.Put(logs, f.key(), answer.Log[:min(len(answer.Log), adapters.MaxLog)])
	return f.service.config.Store.Submit(&b)()
}

func (f files) Log(ctx context.Context) ([]byte, error) {
	if text, err := f.service.config.Store.Get(logs, f.key()); !errors.Is(err, store.ErrNotFound) {
		return text, err
	}
	answer, err := f.ask(ctx, wire.Log, f.run)
	if err != nil {
		return nil, agreement.Unavailable.In(fmt.Sprintf("task %q", f.run.Task), "its log is on %s: %v", f.run.Claim.Host(), err)
	}
	return answer.Log, nil
}

// ForgetLogs drops those of the agreements that the lifecycle has forgotten.
func (s *Service) ForgetLogs(ctx context.Context) error {
	return store.Sweep(ctx, s.config.Store, logs, store.Range{}, func(b *store.Batch, e store.Entry) (bool, error) {
		id, _, _ := strings.Cut(e.Key, ".")
		_, err := negotiation.ReadRecord(s.config.Store, id)
		if agreement.CodeOf(err) == agreement.NotFound {
			b.Delete(logs, e.Key)
			return true, nil
		}
		return true, err
	})
}
