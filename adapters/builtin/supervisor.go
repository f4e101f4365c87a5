package builtin

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/internal/proctree"
)

const (
	// watchInterval is how often a supervisor looks at its deadline.
	watchInterval = 50 * time.Millisecond
	// killGrace is how long processes have between SIGTERM and SIGKILL.
	killGrace = 2 * time.Second
	// lockDescriptor is the locked order file, as the supervisor inherits it.
	lockDescriptor = 3
)

// Supervise runs the order in a run's state folder, ends all of its processes,
// and writes its result. It must have a process to itself.
func Supervise(dir string) error {
	syscall.CloseOnExec(lockDescriptor)
	var o order
	text, err := os.ReadFile(filepath.Join(dir, orderFile))
	if err == nil {
		err = errors.Join(json.Unmarshal(text, &o), proctree.Adopt(), markStarted(dir))
	}
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.Background(), "/bin/sh")
	o.Account.Become(cmd)
	script, feed := io.Pipe()
	cmd.Stdin, cmd.SysProcAttr.Setpgid, cmd.WaitDelay = script, true, time.Second
	if err := cmd.Start(); err != nil {
		return err
	}
	// The shell does nothing until it has its script, and by then it has its share.
	release, err := o.confine(cmd.Process.Pid)
	defer release()
	if err != nil {
		proctree.End(cmd.Process.Pid, killGrace)
		return err
	}
	began := time.Now().UnixMilli()
	go func() {
		_, err := io.WriteString(feed, o.Script)
		feed.CloseWithError(err)
	}()
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the exit code is all that matters
		close(exited)
	}()

	result := adapters.Progress{Stage: adapters.Killed}
	if o.await(exited, filepath.Join(dir, deadlineFile)) {
		result = adapters.Progress{Stage: adapters.Exited, Code: cmd.ProcessState.ExitCode()}
	} else if o.orphaned() {
		result.Stage = adapters.Vanished
	}
	if result.Code == workspace.StagingFailed && o.Begun != "" && !exists(o.Begun) {
		result = adapters.Progress{Stage: adapters.Vanished, Reason: "its folder could not be made"}
	}
	result.Began = began
	result.Ended = time.Now().UnixMilli()
	proctree.End(cmd.Process.Pid, killGrace)
	return writeResult(filepath.Join(dir, resultFile), result)
}

// resultRoom is more bytes than any result has.
const resultRoom = 256

// makeRoomForResult takes the room for a run's result before it starts, since the disk may be full when it ends.
func makeRoomForResult(path string) error {
	return os.WriteFile(path, bytes.Repeat([]byte(" "), resultRoom), 0o600)
}

// writeResult writes into that room. A file system that copies on write may need more all the
// same, so it waits for as long as the disk is full. The run looks alive meanwhile.
func writeResult(path string, result adapters.Progress) error {
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	for {
		file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
		if err == nil {
			_, err = file.Write(text)
			err = errors.Join(err, file.Close())
		}
		if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
			return err
		}
		time.Sleep(time.Second)
	}
}

// confine gives a process the order's share, and takes that away when its time is up.
func (o order) confine(pid int) (release func(), err error) {
	if o.Group == "" {
		return func() {}, nil
	}
	if err = o.Group.Give(o.Share.Percent); err == nil {
		err = o.Group.Enter(pid)
	}
	// Should either fail, the group is still held to its quota, or is empty.
	expiry := time.AfterFunc(time.Until(o.Share.Until), func() { _ = o.Group.Give(0) })
	return func() {
		expiry.Stop()
		_ = o.Group.Remove()
	}, err
}

// markStarted makes it durable that the program may have run.
func markStarted(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, startedFile), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (o order) orphaned() bool { return o.Parent != 0 && os.Getppid() != o.Parent }

// await reports whether the program exited before its deadline, which may move.
func (o order) await(exited <-chan struct{}, deadlinePath string) bool {
	for {
		if deadline, err := readDeadline(deadlinePath); err != nil || time.Now().Unix() >= deadline || o.orphaned() {
			select {
			case <-exited: // this process was held up
				return true
			default:
				return false
			}
		}
		select {
		case <-exited:
			return true
		case <-time.After(watchInterval):
		}
	}
}
