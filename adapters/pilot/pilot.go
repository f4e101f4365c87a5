package pilot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/supervisor"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/internal/proctree"
)

// Command is the hidden command under which Parley's binary calls Serve, with a folder as its argument.
const Command = "pilot"

const (
	// idleFor is how long a pilot with nothing to run keeps its cores. Other jobs may be waiting for them.
	idleFor = 3 * time.Second
	// Orders are looked for after a tenth of the time for which nothing has happened, within these bounds.
	shortestRest, longestRest = 5 * time.Millisecond, 200 * time.Millisecond
	// doubtFor is how long a result is held back if the end of the pilot's job may have caused it.
	doubtFor = time.Second
	// killGrace is how long processes have between SIGTERM and SIGKILL when the pilot ends.
	killGrace = 2 * time.Second
)

var errStopped = errors.New("its job was ended")

// pilot is the process in a pilot's job.
type pilot struct {
	orders *journal[order]
	news   *journal[news]
	pool   *supervisor.Pool
	// template is the workspace of each run, but for its Run.
	template workspace.Workspace
	// scratch is a folder on the node, for what the supervisors keep.
	scratch string

	running map[string]bool // by key
	ends    chan end
	unsent  []news
	// continued is when SIGCONT last came. Slurm sends that just before SIGTERM.
	continued time.Time
	signals   chan os.Signal
}

// end is a supervisor's word that a run is over.
type end struct {
	key    string
	result adapters.Progress
	// waited is set once the result has been held back.
	waited bool
}

// Serve carries out the orders in a pilot's folder, until none has come for a while. Supervise is a
// command that calls supervisor.Serve. Serve must have a process to itself, whose umask
// and environment the programs get.
func Serve(folder string, supervise []string) error {
	if err := proctree.Adopt(); err != nil {
		return err
	}
	p := &pilot{
		orders: ordersIn(folder), news: newsIn(folder), pool: &supervisor.Pool{Command: supervise},
		running: map[string]bool{}, ends: make(chan end), signals: make(chan os.Signal, 8),
	}
	restarted := false
	if err := p.news.read(func(news) { restarted = true }); err != nil || restarted {
		return err // an admin has requeued its job, and the Desk has given its runs up
	}
	if err := p.prepare(folder); err != nil {
		return errors.Join(err, p.news.append(news{State: unfit}))
	}
	defer os.RemoveAll(p.scratch)
	signal.Notify(p.signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGCONT)
	p.tell(news{State: open})
	err := p.work()
	p.tell(news{State: closed})
	err = errors.Join(err, p.send())
	proctree.End(os.Getpid(), killGrace)
	return err
}

func (p *pilot) prepare(folder string) error {
	account, err := workspace.Lookup("")
	if err != nil {
		return err
	}
	// This repeats the pilot's count of CPUs, and srun refuses to start if it differs from a program's.
	if err := os.Unsetenv("SLURM_TRES_PER_TASK"); err != nil {
		return err
	}
	account.Inherited = os.Environ()
	umask := syscall.Umask(0o077)
	p.template = workspace.Workspace{Account: account, Root: workspace.RootOfPilot(folder), Umask: &umask, Slurm: true}
	p.scratch, err = os.MkdirTemp("", "parley-pilot-")
	return err
}

func (p *pilot) work() error {
	lastBusy := time.Now()
	for len(p.running)+len(p.unsent) > 0 || time.Since(lastBusy) < idleFor {
		var orders []order
		// The shared file system may be away for a while. The programs that run go on meanwhile.
		if err := p.orders.read(func(o order) { orders = append(orders, o) }); errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if slices.ContainsFunc(orders, func(o order) bool { return o.Ended != nil }) {
			return errStopped
		}
		for _, o := range orders {
			p.obey(o)
			lastBusy = time.Now()
		}
		_ = p.send() // what is unsent is tried again
		select {
		case received := <-p.signals:
			if err := p.heed(received); err != nil {
				return err
			}
		case e := <-p.ends:
			if err := p.finish(e); err != nil {
				return err
			}
			lastBusy = time.Now()
		case <-time.After(min(max(time.Since(lastBusy)/10, shortestRest), longestRest)):
		}
	}
	return nil
}

func (p *pilot) heed(received os.Signal) error {
	if received != syscall.SIGCONT {
		return errStopped
	}
	p.continued = time.Now()
	return nil
}

func (p *pilot) tell(n news) { p.unsent = append(p.unsent, n) }

func (p *pilot) send() error {
	if len(p.unsent) == 0 {
		return nil
	}
	if err := p.news.append(p.unsent...); err != nil {
		return err
	}
	p.unsent = nil
	return nil
}

func (p *pilot) folder(key string) supervisor.Folder {
	return supervisor.Folder(filepath.Join(p.scratch, filepath.Base(key)))
}

func (p *pilot) obey(o order) {
	switch {
	case o.Run != nil:
		p.start(o.Run)
	case o.Cancel && p.running[o.Key]:
		_ = p.folder(o.Key).Cancel() // if not, its deadline ends it
	case o.Cancel: // of two results, the first counts
		p.tell(news{Key: o.Key, Result: &adapters.Progress{Stage: adapters.Killed}})
	case o.Deadline != 0 && p.running[o.Key]:
		_ = p.folder(o.Key).SetDeadline(o.Deadline) // if not, it keeps the time that it had
	}
}

func (p *pilot) start(r *adapters.Run) {
	w := p.template
	w.Run = r
	w.Inherited = slices.Concat(w.Inherited, shareOf(r))
	err := w.TakeForPilot()
	if errors.Is(err, fs.ErrExist) { // another pilot has it, or it was withdrawn
		return
	}
	if time.Now().Unix() >= r.Deadline {
		p.tell(news{Key: r.Key, Result: &adapters.Progress{Stage: adapters.Killed}})
		return
	}
	if err == nil {
		p.tell(news{Key: r.Key})
		order := supervisor.Order{Folder: p.folder(r.Key), Workspace: w, Parent: os.Getpid(), Log: w.PilotLog()}
		_, err = p.pool.Start(order, func(result *adapters.Progress) {
			if result == nil {
				result = &adapters.Progress{Stage: adapters.Vanished, Reason: "its supervisor was killed"}
			}
			p.ends <- end{key: r.Key, result: *result}
		})
	}
	if err != nil {
		p.tell(news{Key: r.Key, Result: &adapters.Progress{Stage: adapters.Vanished, Reason: fmt.Sprint("its pilot could not start it: ", err)}})
		return
	}
	p.running[r.Key] = true
}

// shareOf returns the variables that show a program its own cores, and not all of the pilot's.
func shareOf(r *adapters.Run) []string {
	settings := []string{"SLURM_OVERLAP=1"} // so that its steps do not wait for those of its neighbours
	for _, name := range []string{"SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "OMP_NUM_THREADS"} {
		settings = append(settings, fmt.Sprint(name, "=", max(1, r.Claim.Cores)))
	}
	return settings
}

// finish reports a run's end. When a job is ended, its programs may die of the signal
// before the pilot has had it. Such a result is not the program's own, and is never told.
func (p *pilot) finish(e end) error {
	for len(p.signals) > 0 {
		if err := p.heed(<-p.signals); err != nil {
			return err
		}
	}
	doubtful := time.Since(p.continued) < doubtFor || e.result.Stage == adapters.Vanished || e.result.Code > 128
	if doubtful && !e.waited {
		e.waited = true
		time.AfterFunc(doubtFor, func() { p.ends <- e })
		return nil
	}
	delete(p.running, e.key)
	_ = os.RemoveAll(string(p.folder(e.key))) // the whole of scratch goes in the end
	p.tell(news{Key: e.key, Result: &e.result})
	return nil
}
