package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/pilot"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/adapters/workspace"
)

// Executor is one that an agent can use.
type Executor interface {
	adapters.Executor
	// Probe returns why no job could be submitted as the user. It makes only the user's work folder.
	Probe(ctx context.Context, user adapters.User) error
	// Record reads a run's records, as its user.
	Record(ctx context.Context, r *adapters.Run) (workspace.Record, error)
}

// Sudo is an Executor for an agent that is not root. What must be done as a user, it has a
// helper do: one fixed command, which calls Help. The rest is left to the Executor within.
type Sudo struct {
	adapters.Executor
	// Helper is the program's path, its command and the path of the agent's file, as the sudo rule has them.
	Helper [3]string
	// Pilots launches the runs that go into pilots.
	Pilots pilot.Asker
}

var _ Executor = Sudo{}

// The helper's operations, besides wire.Launch, wire.Collect and wire.Log.
const (
	probeOp  wire.Op = "probe"
	recordOp wire.Op = "record"
	pilotsOp wire.Op = "pilots"
)

// helperRequest and helperResponse are the helper's input and output.
type helperRequest struct {
	Op     wire.Op                `json:"op"`
	Run    *adapters.Run          `json:"run"`
	Folder adapters.FolderRequest `json:"folder,omitzero"`
	Pilots pilot.Request          `json:"pilots,omitzero"`
}

type helperResponse struct {
	Error  *wire.Error      `json:"error,omitzero"`
	Log    []byte           `json:"log,omitempty"`
	Record workspace.Record `json:"record,omitzero"`
	Pilots []pilot.Status   `json:"pilots,omitempty"`
}

// ask runs the helper as a run's user. The agent may not signal it, so it closes its input instead.
func (s Sudo) ask(ctx context.Context, op wire.Op, r *adapters.Run) (response helperResponse, err error) {
	request, err := json.Marshal(helperRequest{Op: op, Run: r})
	if err != nil {
		return response, err
	}
	cmd := sudo(ctx, slices.Concat([]string{"--user=" + r.User.Name, "--"}, s.Helper[:])...)
	input, err := cmd.StdinPipe()
	if err != nil {
		return response, err
	}
	var output, complaints bytes.Buffer
	cmd.Stdout = &cappedWriter{&output, wire.MaxMessage}
	cmd.Stderr = &cappedWriter{&complaints, 4096}
	cmd.Cancel = input.Close
	if err := cmd.Start(); err != nil {
		return response, err
	}
	_, _ = input.Write(request) // if sudo has refused, Wait says so
	if err := cmd.Wait(); err != nil {
		return response, fmt.Errorf("cannot act as %s: %w: %.200s", r.User.Name, err, strings.TrimSpace(complaints.String()))
	}
	if err := json.Unmarshal(output.Bytes(), &response); err != nil {
		return response, fmt.Errorf("the answer of the helper for %s: %w", r.User.Name, err)
	}
	if response.Error != nil {
		return response, response.Error
	}
	return response, nil
}

func sudo(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sudo", append([]string{"--non-interactive"}, args...)...)
	cmd.Dir = "/"
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// cappedWriter drops what is past its room. The helper is the user's own process, and may print anything.
type cappedWriter struct {
	into *bytes.Buffer
	room int
}

func (w *cappedWriter) Write(data []byte) (int, error) {
	kept := min(len(data), w.room)
	w.into.Write(data[:kept])
	w.room -= kept
	return len(data), nil
}

// Launch implements adapters.Executor.
func (s Sudo) Launch(ctx context.Context, r *adapters.Run) error {
	if taken, err := pilot.Offer(ctx, s.Pilots, pilot.Launch, r); taken {
		return err
	}
	_, err := s.ask(ctx, wire.Launch, r)
	return err
}

// Record implements Executor.
func (s Sudo) Record(ctx context.Context, r *adapters.Run) (workspace.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	response, err := s.ask(ctx, recordOp, r)
	return response.Record, err
}

// Files implements adapters.Executor.
func (s Sudo) Files(r *adapters.Run) (adapters.Files, error) { return sudoFiles{s, r}, nil }

type sudoFiles struct {
	sudo Sudo
	run  *adapters.Run
}

func (f sudoFiles) Collect(ctx context.Context) error {
	_, err := f.sudo.ask(ctx, wire.Collect, f.run)
	return err
}

func (f sudoFiles) Log(ctx context.Context) ([]byte, error) {
	response, err := f.sudo.ask(ctx, wire.Log, f.run)
	return response.Log, err
}

// Probe implements Executor. It also shows that the sudo rule allows nothing more.
func (s Sudo) Probe(ctx context.Context, user adapters.User) error {
	response, err := s.ask(ctx, probeOp, &adapters.Run{User: user})
	if response.Error != nil { // the helper ran, so the rule is not to blame
		return err
	}
	if err != nil {
		return fmt.Errorf("%w. The rule in sudoers must be: AGENT ALL=(%s) NOPASSWD: %s", err, user.Name, strings.Join(s.Helper[:], " "))
	}
	allows := func(user string, command ...string) bool {
		return sudo(ctx, slices.Concat([]string{"--list", "--user=" + user, "--"}, command)...).Run() == nil
	}
	switch {
	case allows("root", s.Helper[:]...):
		return errors.New("the sudo rule lets the agent act as root: list only the users")
	case allows(user.Name, "/bin/sh"), allows(user.Name, s.Helper[0], s.Helper[1], "/another-file"):
		return fmt.Errorf("the sudo rule lets the agent run other commands as %s: allow only %q", user.Name, strings.Join(s.Helper[:], " "))
	}
	for _, path := range []string{s.Helper[0], filepath.Dir(s.Helper[0]), s.Helper[2], filepath.Dir(s.Helper[2])} {
		const writable = 2
		if syscall.Access(path, writable) == nil {
			return fmt.Errorf("the agent's account can change %s, and so what the sudo rule runs: give that to root", path)
		}
	}
	return nil
}

// Help is the helper. It does one thing as the user who runs it, which must be among
// the users given. It trusts the agent no more than the agent trusts the service.
func Help(ctx context.Context, executor Executor, users []adapters.User, in io.Reader, out io.Writer) error {
	var request helperRequest
	decoder := jsontext.NewDecoder(io.LimitReader(in, wire.MaxMessage))
	if err := json.UnmarshalDecode(decoder, &request); err != nil {
		return fmt.Errorf("this command is for the agent to run: %w", err)
	}
	rest := io.MultiReader(bytes.NewReader(decoder.UnreadBuffer()), in)
	if request.Op == pilotsOp {
		return helpInSession(ctx, executor, users, request, rest, out)
	}
	if request.Op == wire.Folder {
		return helpWithFolder(ctx, executor, users, request, adapters.Stream{In: rest, Out: out})
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, in) // the input ends when the agent gives up
		cancel()
	}()
	response, err := help(ctx, executor, users, request)
	response.Error = wire.ErrorOf(err)
	return json.MarshalWrite(out, response)
}

func help(ctx context.Context, executor Executor, users []adapters.User, request helperRequest) (response helperResponse, err error) {
	r := request.Run
	if r == nil || !slices.Contains(users, r.User) {
		return response, deny("the agent's file does not list that user for execute")
	}
	if request.Op == probeOp {
		return response, executor.Probe(ctx, r.User)
	}
	if err := checkRun(r, request.Op); err != nil {
		return response, err
	}
	files, err := executor.Files(r)
	if err != nil {
		return response, err
	}
	switch request.Op {
	case wire.Launch:
		err = executor.Launch(ctx, r)
	case recordOp:
		response.Record, err = executor.Record(ctx, r)
	case wire.Collect:
		err = files.Collect(ctx)
	case wire.Log:
		response.Log, err = files.Log(ctx)
	default:
		err = deny("the helper does not know %.40q", request.Op)
	}
	return response, err
}
