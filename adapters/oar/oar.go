// Package oar books whole nodes at an OAR cluster through its command-line tools.
//
// OAR gives a reservation to whoever asks for it, so each is a container job of
// the caller's, in which users run inner jobs. The caller must not be root.
package oar

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
)

// Config says how to reach a cluster.
type Config struct {
	Queue   string        `yaml:"queue"`   // empty for the default queue
	Bin     string        `yaml:"bin"`     // the tools' folder; empty to search PATH
	Timeout time.Duration `yaml:"timeout"` // for each command
	// SecurityTime is the cluster's SCHEDULER_JOB_SECURITY_TIME; nil for a minute.
	SecurityTime *time.Duration `yaml:"security_time"`
}

type cluster struct {
	queue string
	gap   int64
	tools command.Runner
}

// defaultTimeout allows for several requests at once, which the packaged
// scheduler answers about 12 s apart.
const defaultTimeout = 2 * time.Minute

// New returns the cluster that config names, without calling it.
func New(config Config) (book command.Book, err error) {
	security := time.Minute
	if config.SecurityTime != nil {
		security = max(0, *config.SecurityTime)
	}
	if config.Timeout == 0 {
		config.Timeout = defaultTimeout
	}
	if config.Queue != "" {
		err = command.Plain(config.Queue)
	}
	tools := command.Runner{Dir: config.Bin, Env: command.Environ(), Timeout: config.Timeout, Strict: true}
	// OAR counts both ends of a job as its own, hence one second more.
	return command.Book{Desk: &cluster{config.Queue, int64(security.Seconds()) + 1, tools}}, err
}

var refusals = command.Refusals{
	Busy:   []string{"not valid --> KO", "not enough resources"},
	Denied: []string{"[ADMISSION RULE] Error", "OAR_JOB_ID=-", "root"},
}

func (c *cluster) Create(ctx context.Context, want adapters.Reservation, user adapters.User) error {
	// OAR would book a node that is absent or suspected.
	nodes, err := c.nodes(ctx)
	if err == nil {
		_, err = command.Named(nodes, want.Hosts)
	}
	if err != nil {
		return err
	}
	length := want.Length()
	args := []string{
		"--name", want.Key, "--type", "container", "--reservation", command.Time(want.Start, time.DateTime),
		"--resource", fmt.Sprintf("{network_address in ('%s')}/network_address=%d,walltime=%d:%d:%d",
			strings.Join(want.Hosts, "','"), len(want.Hosts), length/3600, length/60%60, length%60),
	}
	if user.Account != "" {
		args = append(args, "--project", user.Account)
	}
	if c.queue != "" {
		args = append(args, "--queue", c.queue)
	}
	_, err = c.tools.Run(ctx, "oarsub", args...)
	return refusals.Classify(err)
}

func (c *cluster) Find(ctx context.Context, key string) ([]command.Entry, error) {
	jobs, err := c.jobs(ctx)
	return entries(slices.DeleteFunc(jobs, func(j job) bool { return j.Name != key })), err
}

// Examine can only guess at our rights, since OAR has no dry run.
func (c *cluster) Examine(ctx context.Context) []adapters.Finding {
	version, err := c.tools.Run(ctx, "oarstat", "--version")
	rights := adapters.Finding{Subject: "rights", Detail: "not checked: OAR allows two reservations at once, unless this account is in unlimited_reservation.users"}
	if os.Geteuid() == 0 && c.tools.Dir == "" { // tools elsewhere may be wrappers that change the account
		rights.Detail, rights.Failed = "OAR takes no jobs from root: use another account", true
	}
	return []adapters.Finding{command.Found("version", version, err), rights}
}

// Delete leaves the inner jobs, which belong to others, to OAR.
func (c *cluster) Delete(ctx context.Context, id string) error {
	_, err := c.tools.Run(ctx, "oardel", id)
	return err
}
