package slurm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/adapters/pilot"
	"parley.example/parley/adapters/workspace"
)

// Executor submits programs into reservations, as their users. The service's
// machine and the nodes must share the folders in which they run.
type Executor struct {
	*Cluster
	Web *http.Client
	// Rclone is set if rclone may be run for the users.
	Rclone bool
	// Records, if set, reads runs' records for a process that cannot act as their users.
	Records func(context.Context, *adapters.Run) (workspace.Record, error)
	// Pilots, if set, reaches their pilots for such a process.
	Pilots pilot.Asker
}

var _ adapters.Executor = Executor{}

func (e Executor) workspace(r *adapters.Run) (workspace.Workspace, error) {
	account, err := workspace.Lookup(r.User.Name)
	root := account.DefaultRoot()
	if e.config.WorkDir != "" {
		root = filepath.Join(e.config.WorkDir, account.Name)
	}
	return workspace.Workspace{Account: account, Run: r, Root: root, Web: e.Web, LoginUmask: true, Slurm: true}, err
}

// Permits implements adapters.Executor.
func (e Executor) Permits(user adapters.User) error {
	if user.Name == "" && user.Class() {
		return errors.New("its entry in users is for a class, and names no user to run them as")
	}
	if command.Plain(user.Name) != nil {
		return fmt.Errorf("%q is not a user's name", user.Name)
	}
	_, err := workspace.Lookup(user.Name)
	return err
}

// Timing implements adapters.Executor. Time limits are whole minutes, and a job
// whose limit reaches into the next reservation does not start.
func (e Executor) Timing() adapters.Timing {
	pilots := e.config.Pilots == nil || *e.config.Pilots
	return adapters.Timing{StartDelay: e.startDelay(), MinStay: e.startDelay() + minute, Poll: time.Second, Pilots: pilots}
}

// Launch implements adapters.Executor. If a lost answer has it submit twice, the
// script still runs the program once.
func (e Executor) Launch(ctx context.Context, r *adapters.Run) error {
	if taken, err := pilot.Offer(ctx, e, pilot.Launch, r); taken {
		return err
	}
	q, err := e.requestFor(ctx, r)
	if err != nil {
		return err
	}
	w, err := e.workspace(r)
	if err != nil {
		return err
	}
	if err := w.Fetch(ctx); err != nil {
		return err
	}
	return e.submit(ctx, w, q, w.Script())
}

func (e Executor) requestFor(ctx context.Context, r *adapters.Run) (request, error) {
	if err := errors.Join(CheckUser(r.User), command.Plain(r.Claim.Hosts...)); err != nil {
		return request{}, err
	}
	l, err := e.layoutFor(ctx, r)
	if err != nil {
		return request{}, err
	}
	return l.requestFor(r)
}

// submit submits a batch script as the workspace's account.
func (e Executor) submit(ctx context.Context, w workspace.Workspace, q request, script string) error {
	sbatch := e.tools
	sbatch.Credential = w.Credential
	sbatch.Input = script
	sbatch.Env = w.Environment()
	// The job inherits these, so what it submits itself goes to the same place.
	for _, s := range e.settings(q.Reservation, q.partition.name, q.User) {
		sbatch.Env = append(sbatch.Env, s.Name+"="+s.Value)
	}
	defer e.watch.wake(q.User.Name)
	_, err := sbatch.Run(ctx, "sbatch", q.args(time.Now().Unix())...)
	return err
}

// Cancel implements adapters.Executor.
func (e Executor) Cancel(ctx context.Context, r *adapters.Run) error {
	if taken, err := pilot.Offer(ctx, e, pilot.Cancel, r); taken {
		return err
	}
	return e.cancelJob(ctx, r)
}

func (e Executor) cancelJob(ctx context.Context, r *adapters.Run) error {
	e.watch.noteCancelled(r.Key)
	defer e.watch.wake(r.User.Name)
	_, err := e.tools.Run(ctx, "scancel", "--quiet", "--user="+r.User.Name, "--name="+r.Key)
	return err
}

// Files implements adapters.Executor.
func (e Executor) Files(r *adapters.Run) (adapters.Files, error) { return e.workspace(r) }
