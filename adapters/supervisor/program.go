package supervisor

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/proctree"
)

// program is a run's first process.
type program struct {
	pid     int
	inShell bool
	// exited is closed once code is set.
	exited chan struct{}
	code   int
	// finish cleans up after all of the run's processes have ended.
	finish func()
}

// start starts a run's program. One that needs no more than its folder is started as it is,
// which costs a tenth of what its script does. Any other gets its script, and so
// does one that would not start, since the script's log then says why.
func (o *Order) start() (*program, error) {
	if umask := o.Workspace.Umask; umask != nil {
		defer syscall.Umask(syscall.Umask(*umask))
	}
	if o.Group == "" {
		if cmd := o.Workspace.PlainCommand(); cmd != nil {
			if p, err := o.startPlain(cmd); err == nil {
				return p, nil
			}
		}
	}
	return o.startScript()
}

// logPatience is how long the log waits for a process that could not be killed to close its output.
const logPatience = time.Second

func (o *Order) startPlain(cmd *exec.Cmd) (*program, error) {
	output, into, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer into.Close()
	cmd.Stdout = into
	cmd.Stderr = into
	p, err := launch(cmd)
	if err != nil {
		output.Close()
		return nil, err
	}
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		keepLog(cmp.Or(o.Log, o.Folder.file(logFile)), output)
	}()
	p.finish = func() {
		_ = output.SetReadDeadline(time.Now().Add(logPatience)) // a pipe takes one
		<-logged
		output.Close()
	}
	return p, nil
}

// keepLog writes the start of a program's output to the log, and reads the rest so that the program does not block.
func keepLog(path string, output io.Reader) {
	defer func() { _, _ = io.Copy(io.Discard, output) }()
	first := make([]byte, 1)
	if _, err := io.ReadFull(output, first); err != nil {
		return
	}
	log, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return // a full disk must not fail the program
	}
	defer log.Close()
	_, _ = io.CopyN(log, io.MultiReader(bytes.NewReader(first), output), adapters.MaxLog)
}

func (o *Order) startScript() (*program, error) {
	cmd := exec.CommandContext(context.Background(), o.Workspace.Interpreter())
	o.Workspace.Become(cmd)
	script, feed := io.Pipe()
	cmd.Stdin = script
	cmd.WaitDelay = time.Second
	p, err := launch(cmd)
	if err != nil {
		return nil, err
	}
	p.inShell = true
	// The shell does nothing until it has its script, and by then it has its share.
	p.finish, err = o.confine(p.pid)
	if err != nil {
		feed.Close()
		proctree.End(p.pid, killGrace)
		p.finish()
		return nil, err
	}
	go func() {
		_, err := io.WriteString(feed, o.Workspace.Script())
		feed.CloseWithError(err)
	}()
	return p, nil
}

func launch(cmd *exec.Cmd) (*program, error) {
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &program{pid: cmd.Process.Pid, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the exit code is all that matters
		p.code = exitCode(cmd.ProcessState)
		close(p.exited)
	}()
	return p, nil
}

// exitCode returns a process's exit code as a shell gives it.
func exitCode(state *os.ProcessState) int {
	if state == nil {
		return -1
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// confine gives a process the run's share, and takes that away when its time is up.
func (o *Order) confine(pid int) (release func(), err error) {
	if o.Group == "" {
		return func() {}, nil
	}
	share := o.Workspace.Run.Share
	// Should either call fail, the group is still held to its quota, or is empty.
	expiry := time.AfterFunc(time.Until(share.Until), func() { _ = o.Group.Give(0) })
	release = func() {
		expiry.Stop()
		_ = o.Group.Remove()
	}
	if err := o.Group.Give(share.Percent); err != nil {
		return release, err
	}
	return release, o.Group.Enter(pid)
}
