package supervisor

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/internal/proctree"
)

const (
	// WatchInterval is how often a supervisor looks at its run's deadline.
	WatchInterval = 50 * time.Millisecond
	// killGrace is how long processes have between SIGTERM and SIGKILL.
	killGrace = 2 * time.Second
)

// Serve carries out a Pool's orders, one at a time, until the pool hangs up. It must have a process to itself.
func Serve(orders io.Reader, replies io.Writer) error {
	if err := proctree.Adopt(); err != nil {
		return err
	}
	syscall.Umask(0o077)
	// A run goes on when the pool has gone, so a reply that nobody reads must not end this process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	answer := func(r reply) { _ = json.MarshalWrite(replies, r) }
	decoder := jsontext.NewDecoder(orders)
	for {
		var order Order
		err := json.UnmarshalDecode(decoder, &order)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := order.carryOut(answer); err != nil {
			return err
		}
	}
}

func (o *Order) carryOut(answer func(reply)) error {
	lock, err := o.Folder.take(o.Workspace.Run.Deadline)
	if errors.Is(err, errTaken) {
		answer(reply{})
		return nil
	}
	if err != nil {
		answer(reply{Refusal: err.Error()})
		return nil //nolint:nilerr // the pool has been told, and the next order may succeed
	}
	answer(reply{Taken: true})
	result := o.run()
	if err := errors.Join(o.Folder.writeResult(result), lock.Close()); err != nil {
		return err
	}
	answer(reply{Result: &result})
	return nil
}

// run runs the program, ends all of its processes, and says how it went.
func (o *Order) run() adapters.Progress {
	p, err := o.start()
	if err != nil {
		return adapters.Progress{Stage: adapters.Vanished, Reason: "its shell could not be started"}
	}
	result := adapters.Progress{Stage: adapters.Killed, Began: time.Now().UnixMilli()}
	if o.await(p.exited) {
		result.Stage = adapters.Exited
		result.Code = p.code
	} else if o.orphaned() {
		result.Stage = adapters.Vanished
	}
	result.Ended = time.Now().UnixMilli()
	proctree.End(p.pid, killGrace)
	p.finish()
	if result.Code == workspace.StagingFailed && p.inShell && !exists(o.Workspace.BegunFile()) {
		result.Stage = adapters.Vanished
		result.Code = 0
		result.Reason = "its folder could not be made"
	}
	return result
}

func (o *Order) orphaned() bool { return o.Parent != 0 && os.Getppid() != o.Parent }

// await reports whether the program exited before its deadline, which may move.
func (o *Order) await(exited <-chan struct{}) bool {
	watch := time.NewTicker(WatchInterval)
	defer watch.Stop()
	var signalledFor int64 // the deadline of which the program has been warned
	for {
		select {
		case <-exited:
			return true
		case <-watch.C:
		}
		now := time.Now().Unix()
		deadline, err := o.Folder.deadline()
		if err != nil || now >= deadline || o.orphaned() {
			break
		}
		// Without B:, the signal is only for job steps, and there are none here.
		warning := o.Workspace.Run.Signal
		if warning == nil || !warning.Shell || now < deadline-warning.Seconds || signalledFor == deadline {
			continue
		}
		if sent := o.Workspace.SignalScript(); sent {
			signalledFor = deadline
		}
	}
	select {
	case <-exited: // this process was held up
		return true
	default:
		return false
	}
}
