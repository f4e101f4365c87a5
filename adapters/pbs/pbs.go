// Package pbs books whole vnodes at an OpenPBS or PBS Professional server through
// its command-line tools.
package pbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
)

// Config says how to reach a server.
type Config struct {
	Conf    string        `yaml:"conf"`    // pbs.conf; empty for the tools' default
	Bin     string        `yaml:"bin"`     // the tools' folder; empty to search PATH
	Timeout time.Duration `yaml:"timeout"` // for each command
}

type server struct {
	tools command.Runner
	wait  string // seconds for the scheduler to decide
}

var _ command.Retimer = (*server)(nil)

// New returns the server that config names, without calling it.
func New(config Config) command.Book {
	env := command.Environ()
	if config.Conf != "" {
		env = append(env, "PBS_CONF_FILE="+config.Conf)
	}
	wait := max(1, int(cmp.Or(config.Timeout, command.DefaultTimeout).Seconds())*2/3)
	return command.Book{Desk: &server{command.Runner{Dir: config.Bin, Env: env, Timeout: config.Timeout, Strict: true}, fmt.Sprint(wait)}}
}

const requestTime = "200601021504.05"

var refusals = command.Refusals{
	Busy:   []string{" DENIED", "Bad time specification"},
	Denied: []string{"Unauthorized", "not authorized", "llegal", "Bad UID", "not empty"},
}

// ask runs a tool that waits for the scheduler, and exits with 0 whatever it says.
func (s *server) ask(ctx context.Context, tool string, args ...string) error {
	out, err := s.tools.Run(ctx, tool, args...)
	if err == nil && !slices.Contains(strings.Fields(out), "CONFIRMED") {
		err = &command.Failure{Program: tool, Output: strings.TrimSpace(out)}
	}
	if command.Says(err, "Bad effective UID") {
		return fmt.Errorf("%w: %w (PBS refuses root unless acl_roots lists it)", adapters.ErrDenied, err)
	}
	return refusals.Classify(err)
}

func (s *server) Create(ctx context.Context, want adapters.Reservation, user adapters.User) error {
	nodes, err := s.nodes(ctx)
	if err == nil {
		nodes, err = command.Named(nodes, want.Hosts)
	}
	if err != nil {
		return err
	}
	var chunks []string
	for _, n := range nodes {
		chunks = append(chunks, fmt.Sprintf("1:vnode=%s:ncpus=%d", n.Name, n.Cores))
	}
	return startingSoon(ctx, want, func(start int64) error {
		// A negative wait withdraws a request that is not decided in time.
		return s.ask(ctx, "pbs_rsub", "-N", want.Key, "-U", user.Name, "-I", "-"+s.wait,
			"-R", command.Time(start, requestTime), "-E", command.Time(want.End, requestTime),
			"-l", "select="+strings.Join(chunks, "+"), "-l", "place=excl")
	})
}

// leastNotice is how many seconds ahead a reservation must start. PBS never confirms one that starts now.
const leastNotice = 5

// startingSoon calls ask with the earliest start that PBS takes. If that is later than was
// wanted, it waits until then, so that the reservation has all of the wanted time that is left.
func startingSoon(ctx context.Context, want adapters.Reservation, ask func(start int64) error) error {
	start := max(want.Start, time.Now().Unix()+leastNotice)
	if start >= want.End {
		return fmt.Errorf("%w: PBS needs %d s of notice", adapters.ErrBusy, leastNotice)
	}
	if err := ask(start); err != nil || start == want.Start {
		return err
	}
	select {
	case <-time.After(time.Until(time.Unix(start, 0))):
	case <-ctx.Done():
	}
	return nil
}

func (s *server) Retime(ctx context.Context, was, want adapters.Reservation) error {
	args := []string{"-I", s.wait, "-E", command.Time(want.End, requestTime)}
	if want.Start == was.Start { // no start is accepted once it runs jobs
		return s.ask(ctx, "pbs_ralter", append(args, was.Name)...)
	}
	return startingSoon(ctx, want, func(start int64) error {
		return s.ask(ctx, "pbs_ralter", append(args, "-R", command.Time(start, requestTime), was.Name)...)
	})
}

func (s *server) Find(ctx context.Context, key string) ([]command.Entry, error) {
	all, err := s.reservations(ctx)
	return slices.DeleteFunc(all, func(e command.Entry) bool { return e.Key != key }), err
}

func (s *server) Examine(ctx context.Context) []adapters.Finding {
	version, err := s.tools.Run(ctx, "qstat", "--version")
	all := []adapters.Finding{command.Found("version", version, err)}
	if os.Geteuid() != 0 || s.tools.Dir != "" { // tools elsewhere may be wrappers that change the account
		return all
	}
	settings, err := s.tools.Run(ctx, "qstat", "-B", "-f")
	if err == nil && !strings.Contains(settings, "acl_roots = ") {
		err = errors.New("PBS takes no reservations from root: use another account, or set the server's acl_roots")
	}
	return append(all, command.Found("rights", "the server has acl_roots, which must list root", err))
}

func (s *server) Delete(ctx context.Context, id string) error {
	_, err := s.tools.Run(ctx, "pbs_rdel", id)
	return err
}
