package slurm

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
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

// job is one of our runs as Slurm lists it.
type job struct {
	id, state string
	end       int64 // zero until it has started
}

// Poll implements adapters.Executor.
func (e Executor) Poll(ctx context.Context, runs []*adapters.Run) ([]adapters.Progress, error) {
	out, err := e.tools.Run(ctx, "squeue", "--noheader", "--all", "--states=all", "--sort=-i", "--format=%i|%T|%e|%u|%j")
	if err != nil {
		return nil, err
	}
	jobs := map[string]job{} // by user and name; the first that was submitted
	for line := range strings.Lines(out) {
		if f := strings.SplitN(strings.TrimSpace(line), "|", 4); len(f) == 4 {
			jobs[f[3]] = job{f[0], f[1], new(command.Numbers).Int(f[2])}
		}
	}
	all := make([]adapters.Progress, len(runs))
	for i, r := range runs {
		if all[i], err = e.progress(ctx, r, jobs[r.User.Name+"|"+r.Key]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (e Executor) progress(ctx context.Context, r *adapters.Run, j job) (adapters.Progress, error) {
	switch j.state {
	case "PENDING", "CONFIGURING":
		return adapters.Progress{Stage: adapters.Waiting}, nil
	case "RUNNING", "SUSPENDED", "STOPPED":
		if time.Now().Unix() >= r.Deadline {
			return adapters.Progress{Stage: adapters.Running}, e.Cancel(ctx, r)
		}
		var err error
		if j.end > 0 && j.end < r.Deadline {
			_, err = e.tools.Run(ctx, "scontrol", "update", "JobId="+j.id, "EndTime="+timestamp(r.Deadline+60))
		}
		if err != nil && strings.Contains(err.Error(), "already finished") {
			err = nil // since it was listed
		}
		return adapters.Progress{Stage: adapters.Running}, err
	}
	// Without accounting, Slurm forgets a job five minutes after its end. The
	// run's own records are still there.
	w, err := e.workspace(r)
	if err != nil {
		return adapters.Progress{}, err
	}
	p, err := w.Outcome(ctx)
	switch {
	case j.state == "COMPLETING" && (p.Stage != adapters.Exited || p.Code != 0): // only its last state tells a failure from a cancellation
		p = adapters.Progress{Stage: adapters.Running}
	case j.state == "" && p.Stage != adapters.Vanished, p.Stage == adapters.Exited && j.state != "CANCELLED" && j.state != "TIMEOUT":
	case time.Now().Unix() >= r.Deadline:
		p.Stage = adapters.Killed
	default:
		p.Stage = adapters.Vanished
	}
	return p, err
}

// Cancel implements adapters.Executor.
func (e Executor) Cancel(ctx context.Context, r *adapters.Run) error {
	_, err := e.tools.Run(ctx, "scancel", "--quiet", "--user="+r.User.Name, "--name="+r.Key)
	return err
}

// Files implements adapters.Executor.
func (e Executor) Files(r *adapters.Run) (adapters.Files, error) { return e.workspace(r) }
