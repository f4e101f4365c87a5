package builtin

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/supervisor"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/internal/cgroup"
)

// Executor runs programs on this machine. Each has a supervisor process, so that
// it outlives the service and is still ended on time.
type Executor struct {
	// State is a folder that only the service can read.
	State string
	// Root, if set, holds a folder for each account's runs.
	Root string
	// Supervisor is a command that calls supervisor.Serve.
	Supervisor []string
	Web        *http.Client
	// Rclone is set if rclone may be run for the users.
	Rclone bool
	// Shares, if set, is the control group below which runs get their shares.
	Shares cgroup.Group
	// Tethered has the runs end with this process.
	Tethered bool
	// Board, if set, is shared with other replicas, and Identity is that of the State folder.
	Board    Noticeboard
	Identity string

	wake atomic.Pointer[func()]

	mu   sync.Mutex
	pool *supervisor.Pool
	// started has the runs that this process has started, by key, until a poll has told of their
	// end. Asking after those reads no file.
	started map[string]start
}

type start struct {
	at       time.Time
	deadline int64
	result   *adapters.Progress // nil until it has ended
}

// briefRun is for how long a run that has started is still said to be Waiting. One that
// ends by then costs its agreement one step instead of two.
const briefRun = 40 * time.Millisecond

var _ adapters.Executor = (*Executor)(nil)

func (e *Executor) folder(key string) supervisor.Folder {
	return supervisor.Folder(filepath.Join(e.State, key))
}

func (e *Executor) workspace(r *adapters.Run) (workspace.Workspace, error) {
	account, err := workspace.Lookup(r.User.Name)
	var root string
	switch {
	case e.Root != "":
		root = filepath.Join(e.Root, account.Name)
	case account.Credential == nil:
		root = filepath.Join(e.State, "work")
	default:
		root = account.DefaultRoot()
	}
	return workspace.Workspace{Account: account, Run: r, Root: root, Web: e.Web}, err
}

// Permits implements adapters.Executor. The user with no name is the service's
// own account; any other must be a different one, and not root.
func (e *Executor) Permits(user adapters.User) error {
	account, err := workspace.Lookup(user.Name)
	if err == nil && user.Name != "" && (account.Credential == nil || account.Credential.Uid == 0) {
		return fmt.Errorf("%s could read the service's data", user.Name)
	}
	return err
}

// Timing implements adapters.Executor.
func (e *Executor) Timing() adapters.Timing { return adapters.Timing{Poll: supervisor.WatchInterval} }

// Launch implements adapters.Executor.
func (e *Executor) Launch(ctx context.Context, r *adapters.Run) error {
	w, err := e.workspace(r)
	if err != nil {
		return err
	}
	if err := w.Fetch(ctx); err != nil {
		return err
	}
	order := supervisor.Order{Folder: e.folder(r.Key), Workspace: w}
	if e.Tethered {
		order.Parent = os.Getpid()
	}
	if e.Shares != "" && r.Share != nil {
		order.Group = e.Shares.Child("parley-" + r.Key)
	}
	if err := e.post(ctx, r.Key, nil, time.Until(time.Unix(r.Deadline, 0))+keepNotice); err != nil {
		return err
	}
	started, err := e.noteStart(r).Start(order, func(result *adapters.Progress) { e.noteEnd(r.Key, result) })
	if !started {
		e.noteEnd(r.Key, nil)
	}
	return err
}

// noteStart notes a run that is about to start, and returns the pool for it.
func (e *Executor) noteStart(r *adapters.Run) *supervisor.Pool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pool == nil {
		e.pool = &supervisor.Pool{Command: e.Supervisor}
		e.started = map[string]start{}
	}
	e.started[r.Key] = start{at: time.Now(), deadline: r.Deadline}
	return e.pool
}

// noteEnd keeps a run's result for the next poll. Without one, that poll asks the run's folder.
func (e *Executor) noteEnd(key string, result *adapters.Progress) {
	e.mu.Lock()
	if run, known := e.started[key]; known && result != nil {
		run.result = result
		e.started[key] = run
	} else {
		delete(e.started, key)
	}
	e.mu.Unlock()
	if wake := e.wake.Load(); wake != nil {
		(*wake)()
	}
}

// knownProgress returns how a run stands, if this process knows that without its folder.
func (e *Executor) knownProgress(r *adapters.Run) (adapters.Progress, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	run, known := e.started[r.Key]
	switch {
	case run.result != nil:
		delete(e.started, r.Key)
		return *run.result, true
	case !known || run.deadline != r.Deadline:
		delete(e.started, r.Key) // from now on its folder is asked
		return adapters.Progress{}, false
	case time.Since(run.at) < briefRun:
		return adapters.Progress{Stage: adapters.Waiting}, true
	}
	return adapters.Progress{Stage: adapters.Running}, true
}

// OnEnd implements adapters.Herald.
func (e *Executor) OnEnd(wake func()) { e.wake.Store(&wake) }

// Poll implements adapters.Executor.
func (e *Executor) Poll(ctx context.Context, runs []*adapters.Run) ([]adapters.Progress, error) {
	all := make([]adapters.Progress, len(runs))
	for i, r := range runs {
		p, err := e.progress(r)
		if err == nil && p.Stage == adapters.Absent {
			p, err = e.progressElsewhere(ctx, r)
		}
		if err != nil {
			return nil, err
		}
		if p.Over() {
			p.Folder = e.scriptFolder(ctx, r)
		}
		all[i] = p
	}
	return all, nil
}

// scriptFolder returns where a run's job script ran. It is empty if the run has none, or if its records cannot be read.
func (e *Executor) scriptFolder(ctx context.Context, r *adapters.Run) string {
	if r.Program == nil || r.Program.Script == nil {
		return ""
	}
	w, err := e.workspace(r)
	if err != nil {
		return ""
	}
	record, _ := w.Record(ctx) // how the run ended is known without it
	return record.Folder
}

// progress says how a run stands, and holds one that goes on to its deadline.
func (e *Executor) progress(r *adapters.Run) (adapters.Progress, error) {
	if p, known := e.knownProgress(r); known {
		return p, nil
	}
	p, err := e.folder(r.Key).Progress()
	if p.Stage != adapters.Running {
		return p, err
	}
	if err := e.folder(r.Key).SetDeadline(r.Deadline); err != nil { // the next poll tries again
		p.Reason = fmt.Sprint("its new deadline cannot be noted: ", err)
	}
	return p, nil
}

// Cancel implements adapters.Executor.
func (e *Executor) Cancel(_ context.Context, r *adapters.Run) error { return e.folder(r.Key).Cancel() }

// Files implements adapters.Executor.
func (e *Executor) Files(r *adapters.Run) (adapters.Files, error) {
	w, err := e.workspace(r)
	return files{w, e, r}, err
}
