// Package slurm books whole nodes at a Slurm cluster through its command-line
// tools. The caller must be root, the SlurmUser or an operator.
//
// Nodes are always asked for by name. Asked for a count, Slurm reports success
// after booking fewer, and its choice of nodes could block the rest of a plan.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
)

// Config says how to reach a cluster.
type Config struct {
	Conf      string        `yaml:"conf"`      // slurm.conf; empty for the tools' default
	Partition string        `yaml:"partition"` // empty for the default partition
	Bin       string        `yaml:"bin"`       // the tools' folder; empty to search PATH
	Timeout   time.Duration `yaml:"timeout"`   // for each command
	// WorkDir holds a folder for each user's runs. If it is empty, their homes do.
	WorkDir string `yaml:"work_dir"`
	// StartDelay is added to the length of each task that Parley runs.
	StartDelay time.Duration `yaml:"start_delay"`
}

// Cluster is a Slurm cluster.
type Cluster struct {
	config Config
	tools  command.Runner
}

var _ adapters.Scheduler = (*Cluster)(nil)

// word is what Slurm reads as one plain value: no list, option or second key.
var word = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]*$`)

// New returns the cluster that config names, without calling it.
func New(config Config) (*Cluster, error) {
	if config.Partition != "" && !word.MatchString(config.Partition) {
		return nil, fmt.Errorf("%q is not the name of a partition", config.Partition)
	}
	// These variables change what the tools select or print.
	env := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		tool, _, _ := strings.Cut(setting, "_")
		return slices.Contains([]string{"SINFO", "SQUEUE", "SCANCEL", "SCONTROL", "SBATCH"}, tool) ||
			strings.HasPrefix(setting, "SLURM_CLUSTERS=")
	})
	env = append(env, "TZ=UTC0", "SLURM_TIME_FORMAT=%s", "LC_ALL=C")
	if config.Conf != "" {
		env = append(env, "SLURM_CONF="+config.Conf)
	}
	return &Cluster{config, command.Runner{Dir: config.Bin, Env: env, Timeout: config.Timeout}}, nil
}

// Reserve implements adapters.Scheduler.
func (c *Cluster) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	args, err := c.createArgs(want, user)
	if err != nil {
		return adapters.Reservation{}, fmt.Errorf("%w: %w", adapters.ErrDenied, err)
	}
	refusal := c.book(ctx, want, args)
	// Repeating a create that succeeded fails in any of three ways, so only the
	// name tells what happened.
	held, err := c.readBack(ctx, want.Key)
	switch {
	case err == nil:
		return held, nil
	case !errors.Is(err, errNotFound):
		return held, fmt.Errorf("%w: %w", adapters.ErrOutcomeUnknown, err)
	case command.Says(refusal, "Invalid user id"):
		return held, fmt.Errorf("%w: Slurm has no user %s, or Parley's account may not make reservations", adapters.ErrDenied, user.Name)
	case command.Says(refusal, "reservation is invalid"):
		return held, fmt.Errorf("%w: the cluster may hold its limit of 9,999 reservations: %w", adapters.ErrDenied, refusal)
	}
	return held, classify(cmp.Or(refusal, err))
}

// book runs a create or an update. A job may have a time limit that reaches past
// the end of its reservation, where it will be killed; such a job, in one of
// ours, must not keep the time after that from being booked.
func (c *Cluster) book(ctx context.Context, want adapters.Reservation, args []string) error {
	_, refusal := c.tools.Run(ctx, "scontrol", args...)
	if !command.Says(refusal, "nodes are busy") {
		return refusal
	}
	out, err := c.tools.Run(ctx, "squeue", "--noheader", "--all", "--states=RUNNING,CONFIGURING,SUSPENDED",
		"--nodelist="+foldHosts(want.Hosts), "--format=%e|%v")
	inTheWay := 0
	for line := range strings.Lines(out) {
		var number numbers
		if end, reservation, _ := strings.Cut(line, "|"); number.read(end) > want.Start || number.failed {
			if inTheWay++; !adapters.IsKey(reservation) {
				return refusal
			}
		}
	}
	if err != nil || inTheWay == 0 {
		return refusal
	}
	_, refusal = c.tools.Run(ctx, "scontrol", append(args, "Flags=IGNORE_JOBS")...)
	return refusal
}

// classify says what kind of failure a tool's refusal is.
func classify(refusal error) error {
	kind := adapters.ErrOutcomeUnknown
	if command.Says(refusal, "nodes are busy", "overlaps with another", "node configuration is not available") {
		kind = adapters.ErrBusy
	} else if command.Says(refusal, "Invalid", "invalid", "denied", "already started") {
		kind = adapters.ErrDenied
	}
	return fmt.Errorf("%w: %w", kind, refusal)
}

// Amend implements adapters.Scheduler.
func (c *Cluster) Amend(ctx context.Context, want adapters.Reservation) (adapters.Reservation, error) {
	if err := checkWords(want); err != nil {
		return adapters.Reservation{}, fmt.Errorf("%w: %w", adapters.ErrDenied, err)
	}
	was, err := c.readBack(ctx, want.Key)
	if errors.Is(err, errNotFound) {
		return was, fmt.Errorf("%w: %w", adapters.ErrDenied, err)
	} else if err != nil {
		return was, err
	}
	// Slurm refuses any start for a reservation that has begun, even the same one.
	args := []string{"update", "ReservationName=" + want.Key, "EndTime=" + timestamp(want.End), "Nodes=" + foldHosts(want.Hosts)}
	if want.Start != was.Start {
		args = append(args, "StartTime="+timestamp(want.Start))
	}
	if err := c.book(ctx, want, args); err != nil {
		return was, classify(err)
	}
	return c.readBack(ctx, want.Key)
}

// checkWords refuses a reservation, or another value, that Slurm could misread.
func checkWords(want adapters.Reservation, others ...string) error {
	if len(want.Hosts) == 0 {
		return errors.New("it names no nodes")
	}
	for _, w := range slices.Concat([]string{want.Key}, want.Hosts, others) {
		if !word.MatchString(w) {
			return fmt.Errorf("%q is not a plain name", w)
		}
	}
	return nil
}

func (c *Cluster) createArgs(want adapters.Reservation, user adapters.User) ([]string, error) {
	args := []string{
		"create", "reservation", "ReservationName=" + want.Key, "Users=" + user.Name,
		"StartTime=" + timestamp(want.Start), "EndTime=" + timestamp(want.End), "Nodes=" + foldHosts(want.Hosts),
	}
	words := []string{user.Name}
	if user.Account != "" {
		args, words = append(args, "Accounts="+user.Account), append(words, user.Account)
	}
	if c.config.Partition != "" {
		args = append(args, "PartitionName="+c.config.Partition)
	}
	return args, checkWords(want, words...)
}

// timestamp writes a time as Slurm reads it: with no zone, in the caller's TZ.
func timestamp(unix int64) string { return time.Unix(unix, 0).UTC().Format("2006-01-02T15:04:05") }

var errNotFound = errors.New("the reservation is not there")

// readBack returns the reservation under key, without the nodes that are down:
// Slurm books those without a word.
func (c *Cluster) readBack(ctx context.Context, key string) (adapters.Reservation, error) {
	out, err := c.tools.Run(ctx, "scontrol", "-o", "show", "reservation", key)
	if command.Says(err, "not found") {
		return adapters.Reservation{}, errNotFound
	} else if err != nil {
		return adapters.Reservation{}, err
	}
	found, err := parseReservations(out)
	if err != nil {
		return adapters.Reservation{}, err
	}
	if len(found) == 0 {
		return adapters.Reservation{}, errNotFound
	}
	nodes, _, err := c.nodes(ctx)
	up := make(map[string]bool, len(nodes))
	for _, n := range nodes {
		up[n.Name] = !n.Down
	}
	held := found[0]
	held.Hosts = slices.DeleteFunc(held.Hosts, func(host string) bool { return !up[host] })
	return held, err
}

// Jobs take a moment to leave a reservation after they are cancelled.
const (
	drainAttempts = 20
	drainPause    = 250 * time.Millisecond
)

// Release implements adapters.Scheduler.
func (c *Cluster) Release(ctx context.Context, key string) error {
	if !adapters.IsKey(key) || !word.MatchString(key) {
		return fmt.Errorf("%s is not the key of one of Parley's reservations", strconv.Quote(key))
	}
	for attempt := 1; ; attempt++ {
		_, err := c.tools.Run(ctx, "scontrol", "delete", "ReservationName="+key)
		if err == nil || command.Says(err, "reservation is invalid") {
			return nil
		}
		if !command.Says(err, "is in use") || attempt == drainAttempts {
			return err
		}
		if _, err := c.tools.Run(ctx, "scancel", "--quiet", "--reservation="+key); err != nil {
			return err
		}
		select {
		case <-time.After(drainPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
