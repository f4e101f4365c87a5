package builtin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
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
	// Supervisor is a command that calls Supervise with one more argument.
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
}

var _ adapters.Executor = (*Executor)(nil)

// The files of a run in the state folder.
const (
	orderFile    = "order"    // what to run; its supervisor holds a lock on it
	startedFile  = "started"  // made before the program starts
	deadlineFile = "deadline" // when to kill it; empty once it is cancelled
	resultFile   = "result"   // blank until it has ended
)

// order is what a supervisor is to run.
type order struct {
	Account workspace.Account
	Script  string
	Begun   string       // a file that the script makes before it does anything of the client's
	Group   cgroup.Group // empty if it has no Share
	Share   adapters.Share
	Parent  int // if set, the process with which it ends
}

func (e *Executor) file(r *adapters.Run, name string) string {
	return filepath.Join(e.State, r.Key, name)
}

func (e *Executor) workspace(r *adapters.Run) (workspace.Workspace, error) {
	account, err := workspace.Lookup(r.User.Name)
	root := account.DefaultRoot()
	if account.Credential == nil {
		root = filepath.Join(e.State, "work")
	}
	if e.Root != "" {
		root = filepath.Join(e.Root, account.Name)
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
func (e *Executor) Timing() adapters.Timing { return adapters.Timing{Poll: watchInterval} }

// Launch implements adapters.Executor.
func (e *Executor) Launch(ctx context.Context, r *adapters.Run) error {
	w, err := e.workspace(r)
	if err == nil {
		err = os.MkdirAll(e.file(r, ""), 0o700)
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(e.file(r, orderFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if !tryLock(file, syscall.LOCK_EX) || exists(e.file(r, startedFile)) {
		return nil
	}
	if err := w.Fetch(ctx); err != nil {
		return err
	}
	o := order{Account: w.Account, Script: w.Script(), Begun: w.BegunFile()}
	if e.Tethered {
		o.Parent = os.Getpid()
	}
	if e.Shares != "" && r.Share != nil {
		o.Group, o.Share = e.Shares.Child("parley-"+r.Key), *r.Share
	}
	if err := errors.Join(file.Truncate(0), json.MarshalWrite(file, o), e.setDeadline(r), makeRoomForResult(e.file(r, resultFile))); err != nil {
		return err
	}
	if err := e.post(ctx, r.Key, nil, time.Until(time.Unix(r.Deadline, 0))+keepNotice); err != nil {
		return err
	}
	// The supervisor inherits the lock, so the run is never seen without one.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), e.Supervisor[0], append(slices.Clone(e.Supervisor[1:]), e.file(r, ""))...)
	cmd.Env, cmd.ExtraFiles, cmd.SysProcAttr = []string{}, []*os.File{file}, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = cmd.Wait() // its result is in a file
		if wake := e.wake.Load(); wake != nil {
			(*wake)()
		}
	}()
	return nil
}

// OnEnd implements adapters.Herald.
func (e *Executor) OnEnd(wake func()) { e.wake.Store(&wake) }

func tryLock(file *os.File, how int) bool {
	return syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB) == nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// replace writes a file so that a reader sees all of it or none.
func replace(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// readDeadline returns zero for a run that is cancelled.
func readDeadline(path string) (int64, error) {
	text, err := os.ReadFile(path)
	if err != nil || len(text) == 0 {
		return 0, err
	}
	return strconv.ParseInt(string(text), 10, 64)
}

// setDeadline leaves a run that is cancelled so.
func (e *Executor) setDeadline(r *adapters.Run) error {
	if was, err := readDeadline(e.file(r, deadlineFile)); err == nil && (was == r.Deadline || was == 0) {
		return nil
	}
	return replace(e.file(r, deadlineFile), strconv.AppendInt(nil, r.Deadline, 10))
}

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
		all[i] = p
	}
	return all, nil
}

// progress is inspect, and also holds a run that goes on to its deadline.
func (e *Executor) progress(r *adapters.Run) (adapters.Progress, error) {
	p, err := e.inspect(r)
	if p.Stage != adapters.Running {
		return p, err
	}
	if err := e.setDeadline(r); err != nil { // the next poll tries again
		p.Reason = fmt.Sprint("its new deadline cannot be noted: ", err)
	}
	return p, nil
}

func (e *Executor) inspect(r *adapters.Run) (adapters.Progress, error) {
	file, err := os.Open(e.file(r, orderFile))
	if errors.Is(err, fs.ErrNotExist) {
		return adapters.Progress{Stage: adapters.Absent}, nil
	}
	if err != nil {
		return adapters.Progress{}, err
	}
	defer file.Close()
	supervised := !tryLock(file, syscall.LOCK_SH)
	started := exists(e.file(r, startedFile))
	switch {
	case supervised && started:
		return adapters.Progress{Stage: adapters.Running}, nil
	case supervised:
		return adapters.Progress{Stage: adapters.Waiting}, nil
	case !started:
		return adapters.Progress{Stage: adapters.Absent}, nil
	}
	result, err := os.ReadFile(e.file(r, resultFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return adapters.Progress{}, err // a result that cannot be read now is not lost
	}
	var p adapters.Progress
	if json.Unmarshal(result, &p) != nil {
		p = adapters.Progress{Stage: adapters.Vanished}
	}
	return p, nil
}

// Cancel implements adapters.Executor.
func (e *Executor) Cancel(_ context.Context, r *adapters.Run) error {
	if !exists(e.file(r, "")) {
		return nil
	}
	return os.WriteFile(e.file(r, deadlineFile), nil, 0o600) // which needs no room on the disk
}

// Files implements adapters.Executor.
func (e *Executor) Files(r *adapters.Run) (adapters.Files, error) {
	w, err := e.workspace(r)
	return files{w, e, r}, err
}
