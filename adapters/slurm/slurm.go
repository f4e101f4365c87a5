// Package slurm books whole nodes at a Slurm cluster through its command-line
// tools. The caller must be root, the SlurmUser or an operator.
//
// Nodes are always asked for by name. Asked for a count, Slurm reports success
// after booking fewer, and its choice of nodes could block the rest of a plan.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	watch  jobWatch
}

var _ adapters.Scheduler = (*Cluster)(nil)

// New returns the cluster that config names, without calling it.
func New(config Config) (*Cluster, error) {
	if config.Partition != "" && command.Plain(config.Partition) != nil {
		return nil, fmt.Errorf("%q is not the name of a partition", config.Partition)
	}
	// These variables change what the tools select or print.
	env := slices.DeleteFunc(command.Environ("SLURM_TIME_FORMAT=%s"), func(setting string) bool {
		tool, _, _ := strings.Cut(setting, "_")
		return slices.Contains([]string{"SINFO", "SQUEUE", "SCANCEL", "SCONTROL", "SBATCH"}, tool) ||
			strings.HasPrefix(setting, "SLURM_CLUSTERS=")
	})
	if config.Conf != "" {
		env = append(env, "SLURM_CONF="+config.Conf)
	}
	return &Cluster{config: config, tools: command.Runner{Dir: config.Bin, Env: env, Timeout: config.Timeout}}, nil
}

// Reserve implements adapters.Scheduler.
func (c *Cluster) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	if err := command.CheckRequest(want, user); err != nil {
		return adapters.Reservation{}, err
	}
	refusal := c.book(ctx, want, c.createArgs(want, user))
	switch {
	case command.Says(refusal, "Invalid user id"):
		refusal = fmt.Errorf("%w: Slurm has no user %s, or Parley's account may not make reservations", adapters.ErrDenied, user.Name)
	case command.Says(refusal, "reservation is invalid"):
		refusal = fmt.Errorf("%w: the cluster may hold its limit of 9,999 reservations: %w", adapters.ErrDenied, refusal)
	default:
		refusal = refusals.Classify(refusal)
	}
	held, err := c.readBack(ctx, want.Key)
	return held, command.Outcome(refusal, err)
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
		var number command.Numbers
		if end, reservation, _ := strings.Cut(line, "|"); number.Int(end) > want.Start || number.Failed {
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

var refusals = command.Refusals{
	Busy:   []string{"nodes are busy", "overlaps with another", "node configuration is not available"},
	Denied: []string{"Invalid", "invalid", "denied", "already started"},
}

// Amend implements adapters.Scheduler.
func (c *Cluster) Amend(ctx context.Context, want adapters.Reservation) (adapters.Reservation, error) {
	if err := command.CheckRequest(want); err != nil {
		return adapters.Reservation{}, err
	}
	was, err := c.readBack(ctx, want.Key)
	if errors.Is(err, command.ErrNotFound) {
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
		return was, refusals.Classify(err)
	}
	return c.readBack(ctx, want.Key)
}

func (c *Cluster) createArgs(want adapters.Reservation, user adapters.User) []string {
	args := []string{
		"create", "reservation", "ReservationName=" + want.Key, "Users=" + user.Name,
		"StartTime=" + timestamp(want.Start), "EndTime=" + timestamp(want.End), "Nodes=" + foldHosts(want.Hosts),
	}
	if user.Account != "" {
		args = append(args, "Accounts="+user.Account)
	}
	if c.config.Partition != "" {
		args = append(args, "PartitionName="+c.config.Partition)
	}
	return args
}

// timestamp writes a time as Slurm reads it: with no zone, in the caller's TZ.
func timestamp(unix int64) string { return command.Time(unix, "2006-01-02T15:04:05") }

// readBack returns the reservation under key, without the nodes that are down:
// Slurm books those without a word.
func (c *Cluster) readBack(ctx context.Context, key string) (adapters.Reservation, error) {
	out, err := c.tools.Run(ctx, "scontrol", "-o", "show", "reservation", key)
	if command.Says(err, "not found") {
		return adapters.Reservation{}, command.ErrNotFound
	} else if err != nil {
		return adapters.Reservation{}, err
	}
	found, err := parseReservations(out)
	if err != nil {
		return adapters.Reservation{}, err
	}
	if len(found) == 0 {
		return adapters.Reservation{}, command.ErrNotFound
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

// Release implements adapters.Scheduler.
func (c *Cluster) Release(ctx context.Context, key string) error {
	if err := command.CheckKey(key); err != nil {
		return err
	}
	return command.Await(ctx, func() (done bool, err error) {
		_, refusal := c.tools.Run(ctx, "scontrol", "delete", "ReservationName="+key)
		if command.Says(refusal, "reservation is invalid") {
			return true, nil
		} else if !command.Says(refusal, "is in use") {
			return true, refusal
		}
		c.watch.noteCancelled(key)
		if _, err := c.tools.Run(ctx, "scancel", "--quiet", "--reservation="+key); err != nil {
			return true, err
		}
		return false, refusal
	})
}
