// Package slurm books nodes, or a part of one, at a Slurm cluster through its
// command-line tools. The caller must be root, the SlurmUser or an operator.
//
// Nodes are always asked for by name. Asked for a count, Slurm reports success
// after booking fewer, and its choice of nodes could block the rest of a plan.
package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/adapters/pilot"
)

// defaultStartDelay covers the scheduler's pass that starts a job, and the polls
// that notice its end.
const defaultStartDelay = 20 * time.Second

// Config says how to reach a cluster.
type Config struct {
	Conf string `yaml:"conf"` // slurm.conf; empty for the tools' default
	// Partition or Partitions names what is on offer. With neither, it is the default partition.
	Partition  string        `yaml:"partition"`
	Partitions []string      `yaml:"partitions"`
	Bin        string        `yaml:"bin"`     // the tools' folder; empty to search PATH
	Timeout    time.Duration `yaml:"timeout"` // for each command
	// WorkDir holds a folder for each user's runs. If it is empty, their homes do.
	WorkDir string `yaml:"work_dir"`
	// StartDelay is added to the length of each task that Parley runs.
	StartDelay time.Duration `yaml:"start_delay"`
	// Pilots, if false, makes each program a job of its own.
	Pilots *bool `yaml:"pilots"`
	// BootTime is how long a powered-down node takes to come up. The default is Slurm's ResumeTimeout.
	BootTime time.Duration `yaml:"boot_time"`
	// Zone is the controller's time zone, in which reservations recur. The default is this machine's.
	Zone string `yaml:"zone"`
	// Users are the site's users, by client. Surveys give the limits of each.
	Users map[string]adapters.User `yaml:"-"`
}

// Cluster is a Slurm cluster. What it keeps between calls only spares the controller questions.
type Cluster struct {
	config Config
	tools  command.Runner

	layout     atomic.Pointer[layout] // as the last survey found it
	partitions memo[map[string]record]
	setAside   memo[map[string]setAside]
	accounting memo[*accounting]
	watch      jobWatch
	nodeReads  nodeReads
	warnings   warnings
	desk       pilot.Desk
	pilotWatch pilotWatch
}

var _ adapters.Scheduler = (*Cluster)(nil)

// New returns the cluster that config names, without calling it.
func New(config Config) (*Cluster, error) {
	if config.Partition != "" && len(config.Partitions) > 0 {
		return nil, errors.New("give partition or partitions, not both")
	}
	if config.Partition != "" {
		config.Partitions = list(config.Partition)
	}
	for i, name := range config.Partitions {
		if command.Plain(name) != nil || slices.Contains(config.Partitions[:i], name) {
			return nil, fmt.Errorf("%q is not the name of a partition, or is given twice", name)
		}
	}
	config.Zone = cmp.Or(config.Zone, adapters.MachineZone()) // a cluster's machines nearly always share one
	if err := (adapters.Recurrence{Every: adapters.Daily, Zone: config.Zone}).Check(); err != nil {
		return nil, fmt.Errorf("zone: %w", err)
	}
	if config.BootTime < 0 || config.StartDelay < 0 {
		return nil, errors.New("boot_time and start_delay cannot be negative")
	}
	// These variables change what the tools select or print.
	env := slices.DeleteFunc(command.Environ("SLURM_TIME_FORMAT=%s"), func(setting string) bool {
		tool, _, _ := strings.Cut(setting, "_")
		return slices.Contains([]string{"SINFO", "SQUEUE", "SCANCEL", "SCONTROL", "SBATCH", "SACCT"}, tool) ||
			strings.HasPrefix(setting, "SLURM_CLUSTERS=")
	})
	// Jobs are submitted with a clean environment, so they need the file's name too.
	config.Conf = cmp.Or(config.Conf, os.Getenv("SLURM_CONF"))
	if config.Conf != "" {
		env = append(env, "SLURM_CONF="+config.Conf)
	}
	return &Cluster{config: config, tools: command.Runner{Dir: config.Bin, Env: env, Timeout: config.Timeout}}, nil
}

// startDelay is in seconds.
func (c *Cluster) startDelay() int64 {
	return int64(cmp.Or(c.config.StartDelay, defaultStartDelay).Seconds())
}
