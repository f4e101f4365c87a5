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
	"parley.example/parley/adapters/supervisor"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/testenv"
)

const supervise = "supervise"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == supervise {
		_ = supervisor.Serve(os.Stdin, os.Stdout) // the tests see what it has left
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

// finish runs a shell command to its end, and returns how it ended and its log.
func finish(t *testing.T, e *builtin.Executor, key string, program *agreement.Program) (adapters.Progress, string) {
	t.Helper()
	r := &adapters.Run{Key: key, Agreement: "a", Task: key, Deadline: time.Now().Unix() + 600, Program: program}
	must(t, e.Launch(t.Context(), r))
	must(t, e.Launch(t.Context(), r))
	testenv.Eventually(t, "it has ended", func() bool { return poll(t, e, r).Over() })
	must(t, e.Launch(t.Context(), r))
	files, err := e.Files(r)
	must(t, err)
	log, err := files.Log(t.Context())
	must(t, err)
	return poll(t, e, r), string(log)
}

func shell(command string) *agreement.Program {
	return &agreement.Program{Executable: "sh", Arguments: []string{"-c", command}}
}

// A program with an input file goes through its script, and one without is started as it is.
func TestAProgramFaresTheSameWithAndWithoutItsScript(t *testing.T) {
	e := newExecutor(t.TempDir())
	for i, command := range []string{
		`echo once >>count; cat count; echo complaint >&2; exit 3`,
		`umask; basename "$PWD" | tr -d 0-9a-z; env | cut -d= -f1 | grep -v 'OLDPWD\|SHLVL\|^_' | sort`,
		`kill -USR1 $$`,
		`head -c 3000000 /dev/zero`,
	} {
		plain, plainLog := finish(t, e, fmt.Sprint("plain", i), shell(command))
		program := shell(command)
		program.Input = os.DevNull
		scripted, scriptedLog := finish(t, e, fmt.Sprint("scripted", i), program)
		scriptedLog = strings.TrimSuffix(scriptedLog, "User defined signal 1\n")
		if plain.Stage != adapters.Exited || plain.Code != scripted.Code || plainLog != scriptedLog {
			t.Errorf("%s: alone %+v %.300q, in its script %+v %.300q", command, plain, plainLog, scripted, scriptedLog)
		}
	}
	missing, log := finish(t, e, "missing", &agreement.Program{Executable: "/no/such/program"})
	if missing.Code != 127 || !strings.Contains(log, "/no/such/program") {
		t.Errorf("a missing program: %+v %q", missing, log)
	}
}

func TestARunTakesItsOwnDaemonsWithItAndNoOthers(t *testing.T) {
	e := newExecutor(t.TempDir())
	const daemon = `(setsid env -i sleep 600 >/dev/null 2>&1 & echo $!)`
	alive := func(log string) bool {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(log) + "/stat")
		return err == nil && !strings.Contains(string(stat), ") Z ")
	}
	long := &adapters.Run{Key: "long", Agreement: "a", Task: "long", Deadline: time.Now().Unix() + 600, Program: shell(daemon + "; sleep 600")}
	begin(t, e, long)
	files, err := e.Files(long)
	must(t, err)
	longs, err := files.Log(t.Context())
	must(t, err)
	if _, shorts := finish(t, e, "short", shell(daemon)); alive(shorts) || !alive(string(longs)) {
		t.Errorf("the short run's daemon lives: %v; the long run's: %v", alive(shorts), alive(string(longs)))
	}
	must(t, e.Cancel(t.Context(), long))
	expectEnd(t, e, long, adapters.Killed)
	if alive(string(longs)) {
		t.Error("the cancelled run's daemon lives")
	}
}
