package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"parley.example/parley/adapters/pilot"
	"parley.example/parley/adapters/supervisor"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/app"
	"parley.example/parley/internal/proctree"
)

const (
	// pollInterval is how often run asks whether its window has moved.
	pollInterval = time.Second
	// endWarning is how long before the end it warns, at most.
	endWarning = 5 * time.Minute
	// stopGrace is how long the command has between SIGTERM and SIGKILL.
	stopGrace = 30 * time.Second
)

// exitStatus is an error that stands for a command's own exit status.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprint("exit status ", int(e)) }

// engine is a client's own command, run inside one reservation.
type engine struct {
	*console
	service    *client.Client
	id         string
	site, task string
	told       sync.Map // what the user has been told
}

func (c *console) newEngine(cmd *cobra.Command) *engine {
	e := &engine{console: c}
	cmd.Flags().StringVar(&e.site, "site", "", "which site's reservation, if the agreement spans several")
	cmd.Flags().StringVar(&e.task, "task", "", "which task's reservation")
	return e
}

// tell says something to the user, once.
func (e *engine) tell(news string) {
	if _, old := e.told.LoadOrStore(news, true); !old && news != "" {
		fmt.Fprintln(e.err, "parley:", printable(news))
	}
}

func (c *console) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run ID -- COMMAND...",
		Short: "Wait for a reservation, run a command in it, and release what is left",
		Long: "Wait for a reservation, run a command with the settings that send its jobs there, wait for those, and release what is left.\n" +
			"The reservation may be moved earlier meanwhile. The exit status is the command's or, if that is 0, a failed job's.",
		Example: "  parley run " + sampleID + " -- sbatch job.sh\n  parley run " + sampleID + " -- snakemake",
		Args:    cobra.MinimumNArgs(2),
	}
	e := c.newEngine(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := exec.LookPath(args[1]); err != nil {
			return badInput{err}
		}
		e.service = connect()
		e.id = args[0]
		return e.run(cmd.Context(), args[1:])
	}
	return cmd
}

func (e *engine) run(ctx context.Context, args []string) error {
	t, err := e.choose(ctx)
	if err != nil {
		return err
	}
	if err := t.checkRunnable(e.id); err != nil {
		return err
	}
	env, err := e.await(ctx, t.Environment)
	if err != nil {
		return err
	}
	t = newTarget(env) // it may have moved
	if err := t.checkRunnable(e.id); err != nil {
		return err
	}
	var jobs *reservedJobs
	if t.scheduler == slurmSite {
		jobs, err = followJobs(ctx, t.Task.Reservation, t.environ())
		if err != nil {
			return err
		}
	}
	if jobs != nil && isBareSnakemake(args) {
		profile, err := t.writeProfile()
		defer os.RemoveAll(profile)
		if err != nil {
			return err
		}
		e.tell("Snakemake is given a profile that sends its jobs into the reservation " + t.Task.Reservation)
		args = slices.Insert(args, 1, "--profile="+profile)
	}
	if _, err := e.service.Attach(ctx, e.id, e.task); err != nil {
		return err
	}
	code, err := e.supervise(ctx, t, jobs, args)
	if err != nil {
		return err
	}
	if _, err := e.service.Finish(context.WithoutCancel(ctx), e.id, e.task, code); err != nil {
		e.tell("the rest of the reservation was not released: " + err.Error())
	} else if code != 0 {
		e.tell(`the work has failed, and the reservation is released. To keep one across tries, use "parley env"`)
	}
	if code != 0 {
		return exitStatus(code)
	}
	return nil
}

// checkRunnable refuses a site at which the command's work would miss the reservation.
func (t target) checkRunnable(id string) error {
	if t.scheduler == builtinSite {
		return nil
	}
	s, err := t.submission()
	switch {
	case err != nil:
		return err
	case t.scheduler != slurmSite:
		return badInput{fmt.Errorf("no variable points %s at a reservation, so the work would miss it: submit with \"%[1]s %s\", or see \"parley env %s\"",
			s.tool, s.options, id)}
	}
	if _, err := exec.LookPath("squeue"); err != nil {
		return badInput{fmt.Errorf("the reservation is at %s, and this machine lacks Slurm's tools: run this on a login node there", t.Task.Site)}
	}
	return nil
}

// environ returns the variables as a process takes them.
func (t target) environ() (env []string) {
	for _, v := range t.Variables {
		env = append(env, v.Name+"="+v.Value)
	}
	return env
}

// placingFlag matches the flags by which a user says where Snakemake's jobs go.
var placingFlag = regexp.MustCompile(`^(--(cluster|cluster-sync|slurm|drmaa|executor|profile|kubernetes|flux)(=|$)|-e$)`)

// isBareSnakemake reports whether a command is Snakemake, left to run its jobs on this machine.
func isBareSnakemake(args []string) bool {
	return filepath.Base(args[0]) == "snakemake" && os.Getenv("SNAKEMAKE_PROFILE") == "" && !slices.ContainsFunc(args, placingFlag.MatchString)
}

// writeProfile returns a new folder that is a profile for any version of Snakemake.
func (t target) writeProfile() (string, error) {
	s, err := t.submission()
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "parley-profile-")
	if err != nil {
		return "", err
	}
	var upTo7, from8 bytes.Buffer
	writeSnakemake7(&upTo7, t, s)
	writeSnakemake8(&from8, t, s)
	return dir, errors.Join(
		os.WriteFile(filepath.Join(dir, "config.yaml"), upTo7.Bytes(), 0o600),
		os.WriteFile(filepath.Join(dir, "config.v8+.yaml"), from8.Bytes(), 0o600))
}

// await returns the settings once the reservation has begun.
func (e *engine) await(ctx context.Context, env api.Environment) (api.Environment, error) {
	e.task = env.Task.Name
	if env.Task.Phase != "" {
		return env, badInput{fmt.Errorf("the task %q has a program of its own, which Parley runs", e.task)}
	}
	if env.Task.State == api.NotReady {
		if _, err := e.service.Renegotiate(ctx, e.id, client.Offer{Parameters: url.Values{"flexible": {"true"}}}); err != nil {
			fmt.Fprintf(e.err, "parley: it will not be moved earlier: %s\n", printable(err.Error()))
		}
	}
	for announced := (time.Time{}); env.Task.State == api.NotReady; {
		if !env.Task.Start.Equal(announced) {
			announced = env.Task.Start
			fmt.Fprintf(e.err, "parley: waiting until %s, at %s\n", fullTime(announced), env.Task.Site)
		}
		select {
		case <-time.After(max(pollInterval/20, min(pollInterval, time.Until(announced)))):
		case <-ctx.Done():
			return env, errors.New("interrupted; the reservation stands")
		}
		// A service that is restarting is no reason to give the reservation up.
		if next, err := e.service.Environment(ctx, e.id, "", e.task); err == nil {
			env = next
		} else if problem, refused := errors.AsType[*agreement.Problem](err); refused && problem.Status < http.StatusInternalServerError {
			return env, err
		}
	}
	return env, nil
}

// supervise runs the command, and then waits for its jobs unless jobs is nil. It gives up when the
// reservation ends. It returns the exit status of the whole.
func (e *engine) supervise(ctx context.Context, t target, jobs *reservedJobs, args []string) (int, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		e.watchEnd(ctx, t.Task)
		stop(errors.New("the reservation has ended"))
	}()
	if jobs == nil {
		return e.execute(ctx, t, args)
	}
	tracking, endTracking := context.WithCancel(ctx)
	var tracker sync.WaitGroup
	tracker.Go(func() { jobs.track(tracking) })
	code, err := e.execute(ctx, t, args)
	endTracking()
	tracker.Wait()
	if err != nil || code != 0 {
		return code, err
	}
	if err := jobs.await(ctx, e.tell); err != nil {
		e.tell(fmt.Sprint("the jobs have not all ended: ", err))
		return 1, nil
	}
	for _, j := range jobs.failures() {
		e.tell(j.describeFailure())
		code = cmp.Or(code, j.code, 1)
	}
	return code, nil
}

// execute runs the command until it ends or ctx does, and returns its exit status.
func (e *engine) execute(ctx context.Context, t target, args []string) (int, error) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin = e.in
	cmd.Stdout = e.out
	cmd.Stderr = e.err
	cmd.Env = append(os.Environ(), t.environ()...)
	cmd.WaitDelay = stopGrace
	cmd.Cancel = func() error {
		proctree.End(cmd.Process.Pid, stopGrace)
		return nil
	}
	if err := errors.Join(proctree.Adopt(), cmd.Start()); err != nil {
		return 0, err
	}
	_ = cmd.Wait() // the exit status says it all
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// watchEnd warns before the reservation ends, and returns when it has.
func (e *engine) watchEnd(ctx context.Context, task api.TaskStatus) {
	var warnedOf time.Time
	for task.State != api.Completed {
		if left := time.Until(task.End); left < min(endWarning, task.End.Sub(task.Start)/4) && !warnedOf.Equal(task.End) {
			warnedOf = task.End
			fmt.Fprintf(e.err, "parley: the reservation ends at %s; for more time: parley extend %s 30m\n", fullTime(task.End), e.id)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return
		}
		status, _ := e.service.Get(ctx, e.id) // while it does not answer, the command goes on
		for _, t := range status.Tasks {
			if t.Name == e.task {
				task = t
			}
		}
		for _, news := range append(status.Warnings, status.Problem) {
			e.tell(news)
		}
	}
	fmt.Fprintln(e.err, "parley: the reservation has ended, so the command is being stopped")
}

// namedOrOnlyTask returns the task that follows an agreement's id or, if none does, the agreement's only one.
func namedOrOnlyTask(ctx context.Context, service *client.Client, args []string) (string, error) {
	if len(args) > 1 {
		return args[1], nil
	}
	status, err := service.Get(ctx, args[0])
	if err != nil {
		return "", err
	}
	if len(status.Tasks) == 0 || status.Bag != nil || status.Standby != nil {
		return "", badInput{fmt.Errorf("say which task: parley logs %s TASK", args[0])}
	}
	if len(status.Tasks) == 1 {
		return status.Tasks[0].Name, nil
	}
	if i := slices.IndexFunc(status.Tasks, hasFailedRun); i >= 0 {
		return "", badInput{fmt.Errorf("say which task, such as %q, which has failed", status.Tasks[i].Name)}
	}
	return "", badInput{fmt.Errorf("say which task, such as %q or %q", status.Tasks[0].Name, status.Tasks[1].Name)}
}

func (c *console) logsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "logs ID [TASK]",
		Short:   "Print what a task's last attempt has printed",
		Example: "  parley logs " + sampleID + " solve",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			service := connect()
			task, err := namedOrOnlyTask(cmd.Context(), service, args)
			if err != nil {
				return err
			}
			log, err := service.Log(cmd.Context(), args[0], task)
			if err != nil {
				return err
			}
			type printed struct {
				Log string `json:"log"`
			}
			return show(c, printed{string(log)}, func(p printed) { fmt.Fprint(c.out, p.Log) })
		},
	}
}

func pilotCommand() *cobra.Command {
	return &cobra.Command{
		Use:    pilot.Command + " FOLDER",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return pilot.Serve(args[0], []string{os.Args[0], app.SuperviseCommand})
		},
	}
}

func superviseCommand() *cobra.Command {
	return &cobra.Command{
		Use:    app.SuperviseCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return supervisor.Serve(os.Stdin, os.Stdout) },
	}
}
