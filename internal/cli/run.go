package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"parley.example/parley/adapters/builtin"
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
}

func (c *console) newEngine(cmd *cobra.Command) *engine {
	e := &engine{console: c}
	cmd.Flags().StringVar(&e.site, "site", "", "which site's reservation, if the agreement spans several")
	cmd.Flags().StringVar(&e.task, "task", "", "which task's reservation")
	return e
}

func (c *console) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run ID -- COMMAND...",
		Short: "Wait for a reservation, run a command in it, and release what is left",
		Long: "Wait for a reservation, run a command with the settings that send its jobs there, and release what is left.\n" +
			"The reservation may be moved earlier meanwhile. The exit status is the command's.",
		Example: "  parley run " + sampleID + " -- snakemake --slurm --jobs 8",
		Args:    cobra.MinimumNArgs(2),
	}
	e := c.newEngine(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := exec.LookPath(args[1]); err != nil {
			return badInput{err}
		}
		e.service, e.id = connect(), args[0]
		env, err := e.await(cmd.Context())
		if err != nil {
			return err
		}
		if _, err := e.service.Attach(cmd.Context(), e.id, e.task); err != nil {
			return err
		}
		code, err := e.supervise(cmd.Context(), env, args[1:])
		if err != nil {
			return err
		}
		if _, err := e.service.Finish(context.WithoutCancel(cmd.Context()), e.id, e.task, code); err != nil {
			fmt.Fprintf(c.err, "parley: the rest of the reservation was not released: %s\n", printable(err.Error()))
		}
		if code != 0 {
			return exitStatus(code)
		}
		return nil
	}
	return cmd
}

// await returns the settings once the reservation has begun.
func (e *engine) await(ctx context.Context) (api.Environment, error) {
	env, err := e.service.Environment(ctx, e.id, e.site, e.task)
	if err != nil {
		return env, err
	}
	if e.site, e.task = "", env.Task.Name; env.Task.Phase != "" {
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

// supervise runs the command until it ends or the reservation does, and returns
// its exit status.
func (e *engine) supervise(ctx context.Context, env api.Environment, args []string) (int, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env, cmd.WaitDelay = e.in, e.out, e.err, os.Environ(), stopGrace
	cmd.Cancel = func() error {
		proctree.End(cmd.Process.Pid, stopGrace)
		return nil
	}
	for _, v := range usable(env.Variables) {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	if err := errors.Join(proctree.Adopt(), cmd.Start()); err != nil {
		return 0, err
	}
	go func() {
		e.watchEnd(ctx, env.Task)
		stop()
	}()
	_ = cmd.Wait() // the exit status says it all
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// watchEnd warns before the reservation ends, and returns when it has.
func (e *engine) watchEnd(ctx context.Context, task api.TaskStatus) {
	var warnedOf time.Time
	told := map[string]bool{}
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
			if news != "" && !told[news] {
				told[news] = true
				fmt.Fprintln(e.err, "parley:", printable(news))
			}
		}
	}
	fmt.Fprintln(e.err, "parley: the reservation has ended, so the command is being stopped")
}

// usable leaves out the service's slurm.conf, unless this machine has it too.
func usable(all []api.Setting) []api.Setting {
	return slices.DeleteFunc(all, func(s api.Setting) bool {
		if s.Name != "SLURM_CONF" {
			return false
		}
		_, err := os.Stat(s.Value)
		return err != nil
	})
}

func (c *console) logsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "logs ID TASK",
		Short:   "Print what a task's last attempt has printed",
		Example: "  parley logs " + sampleID + " solve",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			log, err := connect().Log(cmd.Context(), args[0], args[1])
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

func superviseCommand() *cobra.Command {
	return &cobra.Command{
		Use: app.SuperviseCommand + " DIR", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return builtin.Supervise(args[0]) },
	}
}
