// Package command runs a scheduler's command-line tools. Arguments go to the
// program as they are, never through a shell.
package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"parley.example/parley/adapters"
)

// DefaultTimeout is well above the 9 s after which Slurm's tools give up on a
// controller that is down.
const DefaultTimeout = 30 * time.Second

// Runner runs programs.
type Runner struct {
	Dir     string   // where the programs are; empty to search PATH
	Env     []string // their whole environment
	Timeout time.Duration
	Input   string
	// Strict is for tools that may exit with 0 after an error. One that prints only to
	// standard error has then failed.
	Strict bool
	// Credential, if set, is the account to run as.
	Credential *syscall.Credential
}

// Failure reports that a program ran to its end and exited with an error.
type Failure struct {
	Program string
	Output  string // standard error, then standard output
}

func (f *Failure) Error() string {
	line, _, _ := strings.Cut(f.Output, "\n")
	return fmt.Sprintf("%s: %.200s", f.Program, cmp.Or(line, "failed without a word"))
}

// Says reports whether err is a Failure whose output holds any of the phrases.
func Says(err error, phrases ...string) bool { return saying(err, phrases) != nil }

// saying returns a Failure from the first line that holds one of the phrases, or nil.
func saying(err error, phrases []string) *Failure {
	failure, ok := errors.AsType[*Failure](err)
	for i := 0; ok && i < len(phrases); i++ {
		if before, _, found := strings.Cut(failure.Output, phrases[i]); found {
			return &Failure{failure.Program, failure.Output[strings.LastIndexByte(before, '\n')+1:]}
		}
	}
	return nil
}

// Run returns a program's standard output. If it had to stop the program, the
// error wraps adapters.ErrOutcomeUnknown.
func (r Runner) Run(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.Timeout, DefaultTimeout))
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, filepath.Join(r.Dir, program), args...)
	cmd.Env = r.Env
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.Dir = "/"
	cmd.Stdin = strings.NewReader(r.Input)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: r.Credential}
	cmd.WaitDelay = time.Second // a wrapper script's children may keep the pipes open
	err := cmd.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil && r.Strict && strings.TrimSpace(stdout.String()) == "" && strings.TrimSpace(stderr.String()) != "":
		return "", &Failure{program, strings.TrimSpace(stderr.String())}
	case err == nil:
		return stdout.String(), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s did not answer in time: %w", program, adapters.ErrOutcomeUnknown)
	case exited && exit.Exited():
		return "", &Failure{program, strings.TrimSpace(stderr.String() + stdout.String())}
	}
	return "", fmt.Errorf("run %s: %w", program, err)
}
