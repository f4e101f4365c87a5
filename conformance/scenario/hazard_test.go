package scenario

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"parley.example/parley/internal/store"
)

// hazards are the faults of a world's store and clock.
type hazards struct {
	memory   *store.Memory // nil if the store is a file
	shared   bool          // the store has a lease, as Redis does
	skew     atomic.Int64  // how far the service's clock is ahead of the sites'
	deposed  []*life       // which go on running
	trespass atomic.Pointer[string]
}

// now is the service's clock.
func (w *world) now() time.Time { return time.Now().Add(time.Duration(w.skew.Load())) }

func (w *world) openStore() (opened store.Store, lease func() error, err error) {
	if w.memory == nil {
		if w.path == "" {
			w.path = filepath.Join(w.t.TempDir(), "db")
		}
		opened, err = store.OpenBolt(w.path)
		return opened, nil, err
	}
	writer, err := w.memory.Open()
	if w.shared {
		lease = writer.Verify
	}
	return writer, lease, err
}

// endanger runs the commands that bring hazards about. Those that fail the store need one in memory.
func (w *world) endanger(command string, args []string) {
	switch command {
	case "clock": // clock -30s sets the service's clock that far from the sites'
		w.skew.Store(int64(must(time.ParseDuration(args[0]))(w.t)))
	case "store": // store embedded|shared, before the start; store full|unsure|sound
		if w.memory == nil {
			w.memory, w.shared = &store.Memory{}, args[0] == "shared"
		} else {
			w.mishap(args[0])()
		}
	case "fuse": // fuse STEPS kill|depose|full|unsure
		w.life.blow.Store(new(w.mishap(args[1])))
		w.life.fuse.Store(must(strconv.ParseInt(args[0], 10, 64))(w.t))
	case "takeover": // another replica starts, and this one goes on running
		w.mishap("depose")()
		w.deposed, w.life = append(w.deposed, w.life), nil
		w.endanger("boot", []string{"0"})
	case "boot": // boot STEPS is a start that may fail, with a fuse that kills
		w.kill()
		if err := w.boot(must(strconv.ParseInt(args[0], 10, 64))(w.t)); err != nil && !errors.Is(err, store.ErrFailed) {
			w.t.Fatal(err)
		}
	}
}

// mishap returns what makes one happen to the present life.
func (w *world) mishap(name string) func() {
	l := w.life
	return map[string]func(){
		"kill":   func() { l.dead.Store(true) },
		"full":   func() { w.memory.Break(syscall.ENOSPC, false) },
		"unsure": func() { w.memory.Break(syscall.EIO, true) },
		"sound":  func() { w.memory.Break(nil, false) },
		"depose": func() {
			if l.deposed.CompareAndSwap(nil, new(time.Now())) {
				w.memory.Depose()
			}
		},
	}[name]
}

// intact reports whether the life can still change its store.
func (l *life) intact() bool {
	if l == nil {
		return false
	}
	select {
	case <-l.Failed():
		return false
	default:
		return !l.dead.Load()
	}
}

func (w *world) retireDeposed() {
	for _, l := range w.deposed {
		l.dead.Store(true)
		l.Stop()
		_ = l.Close() // which cannot fail in memory
	}
	w.deposed = nil
}

// watchFence notes a call that a life begins after it has lost its lease. One in
// the same instant may have been under way.
func (w *world) watchFence(l *life, call string) {
	if since := l.deposed.Load(); since != nil && time.Now().After(*since) {
		w.trespass.CompareAndSwap(nil, new(fmt.Sprintf("%s, %v after it lost its lease", call, time.Since(*since))))
	}
}

func (w *world) trespassed() error {
	if call := w.trespass.Load(); call != nil {
		return fmt.Errorf("a deposed writer asked a site to %s", *call)
	}
	return nil
}
