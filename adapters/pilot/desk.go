package pilot

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
)

// keepLedger is how long a Desk remembers the files of an agreement that it is not asked about.
const keepLedger = time.Minute

// Request is something for a Desk to do, about runs of one agreement and one user.
type Request struct {
	Op   Op              `json:"op"`
	Runs []*adapters.Run `json:"runs"`
	// Ended has the pilots whose jobs are over, by name, and what that means for their runs that are not.
	Ended map[string]adapters.Progress `json:"ended,omitempty"`
}

// Op is what a Request asks for. Each is answered with the Status of each run, and may be repeated.
type Op string

// The operations are those of an adapters.Executor.
const (
	Launch Op = "launch"
	Poll   Op = "poll"
	Cancel Op = "cancel"
)

// Status is how a run stands, as far as the files show.
type Status struct {
	Progress adapters.Progress `json:"progress"`
	// Pilot is the name of the job on which the run depends, unless the run is absent or over.
	Pilot string `json:"pilot,omitzero"`
	// AsJob is set if the run must be a job of its own, since pilots do not work at the site.
	AsJob bool `json:"as_job,omitzero"`
}

// Asker reaches the Desk of a request's user.
type Asker interface {
	AskPilots(ctx context.Context, request Request) ([]Status, error)
}

// Offer launches or cancels a run in a pilot. It reports false if the run is a job of its own.
func Offer(ctx context.Context, desk Asker, op Op, r *adapters.Run) (taken bool, err error) {
	if r.Lanes == 0 {
		return false, nil
	}
	status, err := desk.AskPilots(ctx, Request{Op: op, Runs: []*adapters.Run{r}})
	return err != nil || !status[0].AsJob, err
}

// Scheduler starts and ends pilots' jobs, as a run's user.
type Scheduler interface {
	// SubmitPilot submits a job that has room for the run, and for as many as its Lanes if it may.
	SubmitPilot(ctx context.Context, w workspace.Workspace, name, script string) (Job, error)
	CancelPilot(ctx context.Context, w workspace.Workspace, name string) error
}

// Desk gives runs to pilots, and reads their news. The zero value is ready to use, and is safe for concurrent use.
type Desk struct {
	mu     sync.Mutex
	clerks map[string]*clerk // by the folder of an agreement's pilots
}

// clerk keeps the ledger of one agreement.
type clerk struct {
	used time.Time // guarded by the Desk's lock

	mu     sync.Mutex
	ledger ledger
}

func (d *Desk) clerk(folder string) *clerk {
	d.mu.Lock()
	defer d.mu.Unlock()
	for other, c := range d.clerks {
		if time.Since(c.used) > keepLedger {
			delete(d.clerks, other)
		}
	}
	if d.clerks == nil {
		d.clerks = map[string]*clerk{}
	}
	if d.clerks[folder] == nil {
		d.clerks[folder] = &clerk{ledger: ledger{folder: folder, runs: map[string]*run{}}}
	}
	d.clerks[folder].used = time.Now()
	return d.clerks[folder]
}

// Do carries out a request. The workspace is that of any of its runs.
func (d *Desk) Do(ctx context.Context, scheduler Scheduler, w workspace.Workspace, request Request) ([]Status, error) {
	c := d.clerk(w.PilotsFolder())
	c.mu.Lock()
	defer c.mu.Unlock()
	v := visit{ledger: &c.ledger, scheduler: scheduler, account: w.Account}
	// A launch follows a poll, and a run that is ordered twice still runs once.
	if request.Op != Launch || v.scanned.IsZero() {
		if err := w.As(v.refresh); err != nil {
			return nil, err
		}
	}
	for name, outcome := range request.Ended {
		if err := v.noteEnd(v.find(name), outcome); err != nil {
			return nil, err
		}
	}
	var all []Status
	for _, r := range request.Runs {
		w.Run = r
		if err := v.do(ctx, request.Op, w); err != nil {
			return nil, err
		}
		all = append(all, v.status(r.Key))
	}
	return all, nil
}

// visit is the work of one request.
type visit struct {
	*ledger
	scheduler Scheduler
	account   workspace.Account
}

func (v visit) write(e *entry, orders ...order) error {
	return v.account.As(func() error {
		if err := e.orders.append(orders...); err != nil {
			return err
		}
		return v.read(e)
	})
}

func (v visit) noteEnd(e *entry, outcome adapters.Progress) error {
	if e == nil || e.ended != nil {
		return nil
	}
	err := v.write(e, order{Ended: &outcome})
	if errors.Is(err, fs.ErrNotExist) { // the user has deleted its folder
		e.ended = &outcome
		return nil
	}
	return err
}

func (v visit) do(ctx context.Context, op Op, w workspace.Workspace) error {
	key := w.Run.Key
	status := v.status(key)
	switch {
	case op == Launch && status.Progress.Stage == adapters.Absent && !status.AsJob:
		return v.launch(ctx, w)
	case op == Cancel && status.Progress.Stage == adapters.Absent:
		_ = w.TakeForPilot() // in case a launch that was given up still writes its order
		return nil
	case status.Pilot == "" || v.run(key).cancelled:
		return nil
	case op == Cancel, status.Progress.Stage == adapters.Waiting && time.Now().Unix() >= w.Run.Deadline:
		return v.cancel(ctx, w)
	case op == Poll && w.Run.Deadline != v.run(key).deadline:
		return v.write(v.run(key).pilot(), order{Key: key, Deadline: w.Run.Deadline})
	}
	return nil
}

// launch notes a new pilot only once it is submitted. After a crash between the two, it gets no orders, and ends.
func (v visit) launch(ctx context.Context, w workspace.Workspace) error {
	if e := v.roomFor(w.Run); e != nil {
		return v.write(e, order{Run: w.Run})
	}
	if err := w.MakeRoot(ctx); err != nil {
		return err
	}
	e := v.add(adapters.KeyPrefix + "pilot-" + strings.ToLower(rand.Text()[:10]))
	folder := filepath.Join(v.folder, e.name)
	// Both files are made here, since NFS remembers for a while that a file was missing.
	err := w.As(func() error { return errors.Join(os.MkdirAll(folder, 0o700), e.orders.append(), e.news.append()) })
	if err != nil {
		return err
	}
	job, err := v.scheduler.SubmitPilot(ctx, w, e.name, script(w, folder))
	if err != nil {
		return err
	}
	return v.write(e, order{Job: &job}, order{Run: w.Run})
}

// cancel ends a run, and also a pilot that waits to start for that run alone.
func (v visit) cancel(ctx context.Context, w workspace.Workspace) error {
	key := w.Run.Key
	e := v.run(key).pilot()
	if w.TakeForPilot() != nil { // a pilot has begun it
		return v.write(e, order{Key: key, Cancel: true})
	}
	if err := v.write(e, order{Key: key, Withdrawn: true}); err != nil {
		return err
	}
	if e.state != "" || e.load() > 0 {
		return nil
	}
	if err := v.noteEnd(e, adapters.Progress{Stage: adapters.Killed}); err != nil {
		return err
	}
	return v.scheduler.CancelPilot(ctx, w, e.name)
}
