package supervisor

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
)

// Folder is where one run's state is kept. It outlasts the run's supervisor and whoever ordered the run.
type Folder string

// The files of a Folder.
const (
	lockFile     = "order"    // its supervisor holds a lock on this
	startedFile  = "started"  // made before the program starts
	deadlineFile = "deadline" // when to kill it; empty once it is cancelled
	resultFile   = "result"   // blank until it has ended
	logFile      = "log"      // made if a program that was started without a shell prints anything
)

func (f Folder) file(name string) string { return filepath.Join(string(f), name) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func tryLock(file *os.File, how int) bool {
	return syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB) == nil
}

// IsRun reports whether a supervisor has ever taken the folder.
func (f Folder) IsRun() bool { return exists(f.file(lockFile)) }

// Progress returns how the run stands.
func (f Folder) Progress() (adapters.Progress, error) {
	// A supervisor takes its lock before it notes the start, so this order sees no run without one.
	if _, err := os.Stat(f.file(startedFile)); errors.Is(err, fs.ErrNotExist) {
		return adapters.Progress{Stage: adapters.Absent}, nil
	}
	lock, err := os.Open(f.file(lockFile))
	if err != nil {
		return adapters.Progress{}, err
	}
	defer lock.Close()
	if !tryLock(lock, syscall.LOCK_SH) {
		return adapters.Progress{Stage: adapters.Running}, nil
	}
	result, err := os.ReadFile(f.file(resultFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return adapters.Progress{}, err // a result that cannot be read now is not lost
	}
	var p adapters.Progress
	if json.Unmarshal(result, &p) != nil {
		p = adapters.Progress{Stage: adapters.Vanished}
	}
	return p, nil
}

// deadline returns zero for a run that is cancelled.
func (f Folder) deadline() (int64, error) {
	text, err := os.ReadFile(f.file(deadlineFile))
	if err != nil || len(text) == 0 {
		return 0, err
	}
	return strconv.ParseInt(string(text), 10, 64)
}

// SetDeadline moves the time at which the run is killed. A run that is cancelled stays so.
func (f Folder) SetDeadline(deadline int64) error {
	if was, err := f.deadline(); err == nil && (was == deadline || was == 0) {
		return nil
	}
	// The supervisor must see the whole of one deadline or of the other.
	next := f.file(deadlineFile + ".new")
	if err := os.WriteFile(next, strconv.AppendInt(nil, deadline, 10), 0o600); err != nil {
		return err
	}
	return os.Rename(next, f.file(deadlineFile))
}

// Cancel has the run ended, with all its processes. It needs no room on the disk.
func (f Folder) Cancel() error {
	if !exists(string(f)) {
		return nil
	}
	return os.WriteFile(f.file(deadlineFile), nil, 0o600)
}

// Log returns what the run has printed, if its supervisor has that. A run that went
// through a shell keeps its log in its workspace.
func (f Folder) Log() ([]byte, error) {
	log, err := os.ReadFile(f.file(logFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return log, err
}

// errTaken reports that a run has been started before.
var errTaken = errors.New("it has been started")

// resultRoom is more bytes than any result has.
const resultRoom = 256

// take makes the folder of a run that is about to start. The run looks alive until the lock is closed.
func (f Folder) take(deadline int64) (lock *os.File, err error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, err
	}
	lock, err = os.OpenFile(f.file(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := f.noteStart(lock, deadline); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

func (f Folder) noteStart(lock *os.File, deadline int64) error {
	if !tryLock(lock, syscall.LOCK_EX) || exists(f.file(startedFile)) {
		return errTaken
	}
	if err := os.WriteFile(f.file(deadlineFile), strconv.AppendInt(nil, deadline, 10), 0o600); err != nil {
		return err
	}
	// The room for the result is taken now, since the disk may be full when the run ends.
	if err := os.WriteFile(f.file(resultFile), bytes.Repeat([]byte(" "), resultRoom), 0o600); err != nil {
		return err
	}
	return os.WriteFile(f.file(startedFile), nil, 0o600)
}

// writeResult writes into the room that was taken. A file system that copies on write may need
// more all the same, so it waits for as long as the disk is full. The run looks alive meanwhile.
func (f Folder) writeResult(result adapters.Progress) error {
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	for {
		file, err := os.OpenFile(f.file(resultFile), os.O_CREATE|os.O_WRONLY, 0o600)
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
