package scenario

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/background"
)

// executor runs pretended programs on the fake clock. A program's executable is
// how long it takes, and its arguments are the exit codes of its attempts; those
// past the last succeed.
type executor struct {
	mu        sync.Mutex
	runs      map[string]*pretence
	discarded []string // what UseFolder was asked to delete
	// fault is refuse, hang, block, backdate (a run is said to have taken no time), vanish (a cancelled
	// run is said to be lost), crawl (placing inputs takes 20 minutes) or drop (it keeps failing).
	fault string
}

type pretence struct {
	agreement, task string
	start, end      time.Time
	result          adapters.Progress
}

func (e *executor) Permits(adapters.User) error { return nil }

func (e *executor) Timing() adapters.Timing { return adapters.Timing{Poll: time.Second} }

func (e *executor) Files(*adapters.Run) (adapters.Files, error) { return e, nil }

func (e *executor) Collect(context.Context) error { return nil }

func (e *executor) Log(context.Context) ([]byte, error) { return nil, nil }

func (e *executor) AllowsRclone() bool { return true }

func (e *executor) UseFolder(ctx context.Context, _ *adapters.Run, request adapters.FolderRequest, _ adapters.Stream) (adapters.FolderResponse, error) {
	if request.Op == adapters.PlaceInputs {
		return adapters.FolderResponse{}, e.place(ctx)
	}
	if request.Op != adapters.DiscardTasks {
		return adapters.FolderResponse{}, fmt.Errorf("%w: pretended programs have no files", adapters.ErrStaging)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	before := time.Now().UTC().Add(-time.Duration(request.Age) * time.Second)
	e.discarded = append(e.discarded, fmt.Sprintln(request.Tasks, "and the records from before", before.Format(time.RFC3339)))
	return adapters.FolderResponse{}, nil
}

// place pretends to put a task's inputs in its folder.
func (e *executor) place(ctx context.Context) error {
	e.mu.Lock()
	fault := e.fault
	e.mu.Unlock()
	switch fault {
	case "drop":
		return errors.New("the connection was reset")
	case "crawl":
		background.Sleep(ctx, 20*time.Minute)
	}
	return ctx.Err()
}

func (e *executor) fail(ctx context.Context) error {
	e.mu.Lock()
	fault := e.fault
	e.mu.Unlock()
	if fault == "hang" {
		return hang(ctx)
	}
	return nil
}

func (e *executor) Launch(ctx context.Context, r *adapters.Run) error {
	if err := e.fail(ctx); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	length, err := time.ParseDuration(r.Program.Executable)
	if e.fault == "refuse" {
		err = errors.New("the adapter is broken")
	}
	if err != nil || e.runs[r.Key] != nil {
		return err
	}
	p, earlier := &pretence{agreement: r.Agreement, task: r.Task, start: time.Now(), end: time.Now().Add(length), result: adapters.Progress{Stage: adapters.Exited}}, 0
	for _, other := range e.runs {
		if other.task == r.Task && other.agreement == r.Agreement {
			earlier++
		}
	}
	if earlier < len(r.Program.Arguments) {
		p.result.Code, err = strconv.Atoi(r.Program.Arguments[earlier])
	}
	e.runs[r.Key] = p
	return err
}

func (p *pretence) stop(stage adapters.Stage) {
	if time.Now().Before(p.end) {
		p.end, p.result = time.Now(), adapters.Progress{Stage: stage}
	}
}

func (e *executor) Poll(ctx context.Context, runs []*adapters.Run) ([]adapters.Progress, error) {
	if err := e.fail(ctx); err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	all := make([]adapters.Progress, len(runs))
	for i, r := range runs {
		p := e.runs[r.Key]
		if p != nil && r.Deadline > 0 && time.Now().Unix() >= r.Deadline {
			p.stop(adapters.Killed)
		}
		switch {
		case p != nil && time.Now().Before(p.end) && e.fault == "block":
			all[i] = adapters.Progress{Stage: adapters.Waiting, Blocked: true, Reason: "its job waits in a partition that is down"}
		case p != nil && time.Now().Before(p.end):
			all[i].Stage = adapters.Running
		case p != nil:
			all[i] = p.result
			all[i].Began = p.start.UnixMilli()
			all[i].Ended = p.end.UnixMilli()
			if e.fault == "backdate" {
				all[i].Ended = all[i].Began
			}
		}
	}
	return all, nil
}

func (e *executor) Cancel(_ context.Context, r *adapters.Run) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.fault == "vanish" {
		e.runs[r.Key].stop(adapters.Vanished)
	}
	e.runs[r.Key].stop(adapters.Killed)
	return nil
}

// runLink is one life's connection to an executor.
type runLink struct {
	*executor
	link link
}

func (l runLink) Launch(ctx context.Context, r *adapters.Run) error {
	return l.link.carry(ctx, "launch "+r.Key, "", func() error { return l.executor.Launch(ctx, r) })
}

func (l runLink) Cancel(ctx context.Context, r *adapters.Run) error {
	return l.link.carry(ctx, "cancel "+r.Key, "", func() error { return l.executor.Cancel(ctx, r) })
}

func (l runLink) Poll(ctx context.Context, runs []*adapters.Run) ([]adapters.Progress, error) {
	if l.link.life.dead.Load() {
		return nil, errKilled
	}
	return l.executor.Poll(ctx, runs)
}

// control serves "runs SITE list|count|discarded|lose|cancel|expire|refuse|hang|block|vanish|crawl|drop|work".
func (e *executor) control(action string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	var lines []string
	switch action {
	case "list":
		for p := range maps.Values(e.runs) {
			lines = append(lines, fmt.Sprintln(clockSpan(p.start, p.end), p.task))
		}
		slices.Sort(lines)
	case "count":
		lines = []string{fmt.Sprintln(len(e.runs))}
	case "discarded":
		lines = e.discarded
	case "lose":
		for _, p := range e.runs {
			p.stop(adapters.Vanished)
		}
	case "cancel": // as a user does with the scheduler's own tools
		for _, p := range e.runs {
			p.stop(adapters.Cancelled)
		}
	case "expire": // as a supervisor does while the service is down
		for _, p := range e.runs {
			p.stop(adapters.Killed)
		}
	default:
		e.fault = action
	}
	return strings.Join(lines, "")
}
