// Package script is the exec adapter. For each call it starts a program, which
// reads a wire.Request on standard input and prints a wire.Response.
package script

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/adapters/wire"
)

// Config names the program.
type Config struct {
	Program string        `yaml:"program"` // an absolute path; it runs in its own folder
	Args    []string      `yaml:"args"`
	Timeout time.Duration `yaml:"timeout"` // for each call
}

// New returns the scheduler that the program stands for, without running it.
func New(config Config) (wire.Caller, error) {
	if config.Program == "" || config.Timeout < 0 {
		return nil, errors.New("exec needs a program, and a timeout that is not negative")
	}
	return config.call, nil
}

var (
	errLate  = errors.New("it did not answer in time")
	errFlood = fmt.Errorf("it printed more than %d MiB", wire.MaxMessage>>20)
)

func (c Config) call(ctx context.Context, request wire.Request) (response wire.Response, err error) {
	input, err := json.Marshal(request)
	if err != nil {
		return response, err
	}
	output, err := c.run(ctx, append(input, '\n'))
	if err == nil {
		// A misspelt member, passed over, would show a busy site as idle.
		err = json.Unmarshal(output, &response, json.RejectUnknownMembers(true))
		if err != nil {
			err = fmt.Errorf("it printed %.40q, which is not a response: %w", output, err)
		}
	}
	if err != nil {
		return response, fmt.Errorf("%s: %w: %w", filepath.Base(c.Program), err, adapters.ErrOutcomeUnknown)
	}
	return response, nil
}

func (c Config) run(ctx context.Context, input []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, cmp.Or(c.Timeout, command.DefaultTimeout), errLate)
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stdout, stderr := &output{stop: stop}, &output{stop: stop}
	cmd := exec.CommandContext(ctx, c.Program, c.Args...)
	cmd.Dir = filepath.Dir(c.Program)
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "PARLEY_TOKEN=") })
	// Its children end with it, or they could book after we have given up.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if said := bytes.TrimSpace(stderr.text); err != nil && len(said) > 0 {
		return nil, fmt.Errorf("%w, after %.200q", err, said[bytes.LastIndexByte(said, '\n')+1:])
	}
	return stdout.text, err
}

// output stops the program that prints too much to it.
type output struct {
	text []byte
	stop context.CancelCauseFunc
}

func (o *output) Write(p []byte) (int, error) {
	if len(o.text)+len(p) > wire.MaxMessage {
		o.stop(errFlood)
		return 0, errFlood
	}
	o.text = append(o.text, p...)
	return len(p), nil
}
