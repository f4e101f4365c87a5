package builtin_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/builtin"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/testenv"
)

const supervise = "supervise"

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == supervise {
		_ = builtin.Supervise(os.Args[2]) // the tests see what it has left
		return
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newExecutor(state string) *builtin.Executor {
	return &builtin.Executor{State: state, Supervisor: []string{os.Args[0], supervise}}
}

// gated returns a run that succeeds once open is called.
func gated(t *testing.T, key string) (r *adapters.Run, open func()) {
	dir := t.TempDir()
	script := fmt.Sprintf("echo begun; until [ -e %s/gate ]; do sleep 0.02; done", dir)
	r = &adapters.Run{
		Key: key, Agreement: "a", Task: key, Deadline: time.Now().Unix() + 600,
		Program: &agreement.Program{Executable: "sh", Arguments: []string{"-c", script}},
	}
	return r, func() { testenv.Write(t, dir, "gate", "") }
}

func poll(t *testing.T, e *builtin.Executor, r *adapters.Run) adapters.Progress {
	t.Helper()
	all, err := e.Poll(t.Context(), []*adapters.Run{r})
	must(t, err)
	return all[0]
}

func begin(t *testing.T, e *builtin.Executor, r *adapters.Run) {
	t.Helper()
	must(t, e.Launch(t.Context(), r))
	files, err := e.Files(r)
	must(t, err)
	testenv.Eventually(t, "it has begun", func() bool {
		log, _ := files.Log(t.Context())
		return len(log) > 0
	})
}

func expectEnd(t *testing.T, e *builtin.Executor, r *adapters.Run, want adapters.Stage) {
	t.Helper()
	testenv.Eventually(t, "it has ended", func() bool { return poll(t, e, r).Over() })
	if got := poll(t, e, r); got.Stage != want || got.Code != 0 {
		t.Errorf("%s: got %+v", r.Key, got)
	}
}

func TestAFullDiskLosesNoResult(t *testing.T) {
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=1m"); err != nil {
		testenv.Lacking(t, "a small disk cannot be mounted: %v", err)
	}
	defer func() { must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) }()
	e := newExecutor(disk)
	ending, end := gated(t, "ending")
	moved, endMoved := gated(t, "moved")
	cancelled, _ := gated(t, "cancelled")
	for _, r := range []*adapters.Run{ending, moved, cancelled} {
		begin(t, e, r)
	}
	if os.WriteFile(filepath.Join(disk, "filler"), make([]byte, 2<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	moved.Deadline += 600
	poll(t, e, moved)
	end()
	expectEnd(t, e, ending, adapters.Exited)
	endMoved()
	expectEnd(t, e, moved, adapters.Exited)
	must(t, e.Cancel(t.Context(), cancelled))
	expectEnd(t, e, cancelled, adapters.Killed)
}

func TestAFolderThatCannotBeMadeIsTheSitesFault(t *testing.T) {
	e := newExecutor(t.TempDir())
	e.Root = testenv.Write(t, t.TempDir(), "file", "")
	r, _ := gated(t, "homeless")
	must(t, e.Launch(t.Context(), r))
	expectEnd(t, e, r, adapters.Vanished)
}

type board struct{ notices sync.Map }

func (b *board) Post(_ context.Context, key string, notice []byte, _ time.Duration) error {
	b.notices.Store(key, notice)
	return nil
}

func (b *board) Notice(_ context.Context, key string) ([]byte, error) {
	notice, _ := b.notices.Load(key)
	text, _ := notice.([]byte)
	return text, nil
}

func TestAWriterOnAnotherMachineWaitsForTheRunsReplica(t *testing.T) {
	shared := &board{}
	old, next := newExecutor(t.TempDir()), newExecutor(t.TempDir())
	old.Board, old.Identity = shared, "old"
	next.Board, next.Identity = shared, "next"
	r, end := gated(t, "run")
	begin(t, old, r)
	if got := poll(t, next, r); got.Stage != adapters.Running {
		t.Errorf("the next writer sees %+v", got)
	}
	overdue := *r
	overdue.Deadline = 0
	if got := poll(t, next, &overdue); got.Stage != adapters.Vanished {
		t.Errorf("long past its deadline, the next writer sees %+v", got)
	}
	end()
	must(t, old.Report(t.Context()))
	expectEnd(t, next, &overdue, adapters.Exited)
	files, err := next.Files(r)
	must(t, err)
	if log, err := files.Log(t.Context()); err != nil || !strings.Contains(string(log), "another replica") {
		t.Errorf("its log is %q, %v", log, err)
	}
}
