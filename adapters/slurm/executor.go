package slurm

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement/api"
)

// defaultStartDelay covers the scheduler's pass that starts a job, and the polls
// that notice its end.
const defaultStartDelay = 20 * time.Second

// Executor submits programs into reservations, as their users. The service's
// machine and the nodes must share the folders in which they run.
type Executor struct {
	*Cluster
	Web *http.Client
	// Records, if set, reads runs' records for a process that cannot act as their users.
	Records func(context.Context, *adapters.Run) (workspace.Record, error)
}

var (
	_ adapters.Executor    = Executor{}
	_ adapters.Environment = (*Cluster)(nil)
)

// Environment implements adapters.Environment.
func (c *Cluster) Environment(reservation string, user adapters.User) []api.Setting {
	var all []api.Setting
	for _, tool := range []string{"SBATCH", "SALLOC", "SLURM"} {
		all = append(all,
			api.Setting{Name: tool + "_RESERVATION", Value: reservation},
			api.Setting{Name: tool + "_ACCOUNT", Value: user.Account},
			api.Setting{Name: tool + "_PARTITION", Value: c.config.Partition})
	}
	all = append(all, api.Setting{Name: "SLURM_CONF", Value: c.config.Conf})
	return slices.DeleteFunc(all, func(s api.Setting) bool { return s.Value == "" })
}

func (e Executor) workspace(r *adapters.Run) (workspace.Workspace, error) {
	account, err := workspace.Lookup(r.User.Name)
	root := account.DefaultRoot()
	if e.config.WorkDir != "" {
		root = filepath.Join(e.config.WorkDir, account.Name)
	}
	return workspace.Workspace{Account: account, Run: r, Root: root, Web: e.Web}, err
}

// Permits implements adapters.Executor.
func (e Executor) Permits(user adapters.User) error {
	if command.Plain(user.Name) != nil {
		return fmt.Errorf("%q is not a user's name", user.Name)
	}
	_, err := workspace.Lookup(user.Name)
	return err
}

// Timing implements adapters.Executor. Time limits are whole minutes, and a job
// whose limit reaches into the next reservation does not start.
func (e Executor) Timing() adapters.Timing {
	delay := int64(cmp.Or(e.config.StartDelay, defaultStartDelay).Seconds())
	return adapters.Timing{StartDelay: delay, MinStay: delay + 60, Poll: time.Second}
}

// minutesUntil returns a time limit that stops short of a deadline. Poll raises it
// once the job runs.
func (e Executor) minutesUntil(deadline int64) int64 {
	return max(1, (deadline-time.Now().Unix()-e.Timing().StartDelay)/60)
}

// Launch implements adapters.Executor. If a lost answer has it submit twice, the
// script still runs the program once.
func (e Executor) Launch(ctx context.Context, r *adapters.Run) error {
	w, err := e.workspace(r)
	if err == nil {
		err = w.Fetch(ctx)
	}
	if err != nil {
		return err
	}
	defer e.watch.wake(r.User.Name)
	sbatch := e.tools
	sbatch.Credential, sbatch.Input, sbatch.Env = w.Credential, w.Script(), w.Environment()
	for _, s := range e.Environment(r.Reservation, r.User) {
		sbatch.Env = append(sbatch.Env, s.Name+"="+s.Value)
	}
	if r.Claim.Memory > 0 { // it shares its node, all of whose memory a job may take by default
		sbatch.Env = append(sbatch.Env, fmt.Sprint("SBATCH_MEM_PER_NODE=", max(1, r.Claim.Memory>>20)))
	}
	_, err = sbatch.Run(ctx, "sbatch", "--job-name="+r.Key, "--reservation="+r.Reservation, "--no-requeue", "--chdir=/", "--output=/dev/null",
		"--nodelist="+foldHosts(r.Claim.Hosts), fmt.Sprint("--nodes=", len(r.Claim.Hosts)), fmt.Sprint("--ntasks=", r.Claim.Cores),
		fmt.Sprint("--time=", e.minutesUntil(r.Deadline)))
	return err
}

// Cancel implements adapters.Executor.
func (e Executor) Cancel(ctx context.Context, r *adapters.Run) error {
	e.watch.noteCancelled(r.Key)
	defer e.watch.wake(r.User.Name)
	_, err := e.tools.Run(ctx, "scancel", "--quiet", "--user="+r.User.Name, "--name="+r.Key)
	return err
}

// Files implements adapters.Executor.
func (e Executor) Files(r *adapters.Run) (adapters.Files, error) { return e.workspace(r) }
