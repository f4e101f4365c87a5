package agent

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

const (
	// runsPerPoll keeps a poll well within wire.MaxMessage.
	runsPerPoll = 5000
	// retryPause is the pause before a collection is asked of an agent that was away.
	retryPause = time.Second
	// longestDelay bounds, in seconds, the delays that an agent may claim.
	longestDelay = 3600
)

var _ adapters.Executor = (*Link)(nil)

// Survey implements adapters.Site. It also learns whose programs the agent runs.
func (l *Link) Survey(ctx context.Context) (*adapters.Survey, error) {
	return wire.Caller(func(ctx context.Context, request wire.Request) (wire.Response, error) {
		response, err := l.call(ctx, request)
		if err == nil && response.Error == nil {
			l.execution.Store(response.Execution)
			l.surveyed.Store(true)
		}
		return response, err
	}).Survey(ctx)
}

// Permits implements adapters.Executor, by the last survey. The user is the client.
// Before the first survey it permits all, so that a restart refuses no run that was agreed.
func (l *Link) Permits(user adapters.User) error {
	execution := l.execution.Load()
	if !l.surveyed.Load() || execution != nil && slices.Contains(execution.Clients, user.Name) {
		return nil
	}
	return errors.New("its agent does not list that client under execute")
}

// Timing implements adapters.Executor, by the last survey.
func (l *Link) Timing() adapters.Timing {
	execution := l.execution.Load()
	if execution == nil {
		return adapters.Timing{Poll: time.Second}
	}
	return adapters.Timing{
		StartDelay: min(max(execution.StartDelay, 0), longestDelay),
		MinStay:    min(max(execution.MinStay, 0), longestDelay),
		Poll:       time.Duration(min(max(execution.PollMS, 100), 60_000)) * time.Millisecond,
		Pilots:     execution.Pilots,
	}
}

// askAbout makes a call about one run, and repeats it for as long as the agent is still at work on it.
func (l *Link) askAbout(ctx context.Context, op wire.Op, r *adapters.Run) (wire.Response, error) {
	for {
		response, err := l.Ask(ctx, wire.Request{Op: op, Runs: []*adapters.Run{r}})
		if err != nil || !response.Pending {
			return response, err
		}
	}
}

// Launch implements adapters.Executor.
func (l *Link) Launch(ctx context.Context, r *adapters.Run) error {
	if r.Lanes > 0 {
		return l.launches.launch(ctx, l.Caller, r)
	}
	_, err := l.askAbout(ctx, wire.Launch, r)
	return err
}

// Cancel implements adapters.Executor.
func (l *Link) Cancel(ctx context.Context, r *adapters.Run) error {
	_, err := l.askAbout(ctx, wire.Cancel, brief(r))
	return err
}

// brief returns as much of a run as names it.
func brief(r *adapters.Run) *adapters.Run {
	return &adapters.Run{
		Key: r.Key, Agreement: r.Agreement, User: r.User, Reservation: r.Reservation,
		Claim: adapters.Claim{Span: r.Claim.Span}, Deadline: r.Deadline, Signal: r.Signal, Lanes: r.Lanes,
	}
}

// Poll implements adapters.Executor, with one call for many runs.
func (l *Link) Poll(ctx context.Context, runs []*adapters.Run) ([]adapters.Progress, error) {
	var all []adapters.Progress
	for batch := range slices.Chunk(runs, runsPerPoll) {
		request := wire.Request{Op: wire.Poll}
		for _, r := range batch {
			request.Runs = append(request.Runs, brief(r))
		}
		response, err := l.Ask(ctx, request)
		if err != nil {
			return nil, err
		}
		if len(response.Progress) != len(batch) || slices.ContainsFunc(response.Progress, adapters.Progress.Implausible) {
			return nil, errors.New("its agent's answer does not say how each run stands")
		}
		for _, p := range response.Progress {
			p.Reason = fmt.Sprintf("%.400s", p.Reason)
			all = append(all, p)
		}
	}
	return all, nil
}

// Files implements adapters.Executor.
func (l *Link) Files(r *adapters.Run) (adapters.Files, error) { return remoteFiles{l, r}, nil }

type remoteFiles struct {
	link *Link
	run  *adapters.Run
}

// Collect waits for an agent that is away, since an error would fail a program that has succeeded.
func (f remoteFiles) Collect(ctx context.Context) error {
	if !slices.ContainsFunc(f.run.Program.Staging, func(t agreement.Transfer) bool { return workspace.IsWeb(t.Target) }) {
		return nil
	}
	for {
		_, err := f.link.askAbout(ctx, wire.Collect, f.run)
		if err == nil || errors.Is(err, adapters.ErrStaging) || errors.Is(err, adapters.ErrDenied) {
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return err
		}
	}
}

func (f remoteFiles) Log(ctx context.Context) ([]byte, error) {
	response, err := f.link.askAbout(ctx, wire.Log, brief(f.run))
	if err != nil {
		return nil, agreement.Unavailable.In(fmt.Sprintf("task %q", f.run.Task), "its log is at its site: %v", err)
	}
	return response.Log[:min(len(response.Log), adapters.MaxLog)], nil
}

// A client's shell gets these settings, so an agent may set only what places a job.
var (
	placingVariable = regexp.MustCompile(`^((SBATCH|SALLOC|SLURM)_(RESERVATION|ACCOUNT|PARTITION|QOS|TIMELIMIT)|SLURM_CONF|` + adapters.SchedulerVariable + `)$`)
	plainValue      = regexp.MustCompile(`^[\w@:,./+-]+$`)
)

// AskEnvironment implements adapters.RemoteEnvironment.
func (l *Link) AskEnvironment(ctx context.Context, r adapters.Reservation, user adapters.User) ([]api.Setting, error) {
	response, err := l.Ask(ctx, wire.Request{Op: wire.Environment, Reservation: r, User: user})
	return slices.DeleteFunc(response.Settings, func(s api.Setting) bool {
		return !placingVariable.MatchString(s.Name) || !plainValue.MatchString(s.Value)
	}), err
}
