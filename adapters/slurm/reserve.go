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

var refusals = command.Refusals{
	Busy:   []string{"nodes are busy", "overlaps with another", "node configuration is not available"},
	Denied: []string{"Invalid", "invalid", "denied", "already started"},
}

var errCoresReserved = fmt.Errorf("%w: another reservation has some of the cores", adapters.ErrBusy)

// Reserve implements adapters.Scheduler.
func (c *Cluster) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	if err := checkRequest(want); err != nil {
		return adapters.Reservation{}, err
	}
	if err := CheckUser(user); err != nil {
		return adapters.Reservation{}, fmt.Errorf("%w: %w", adapters.ErrDenied, err)
	}
	l, err := c.knownLayout(ctx)
	if err != nil {
		return adapters.Reservation{}, err
	}
	if err := c.allowOverlap(ctx, want.Replaces); err != nil {
		return adapters.Reservation{}, err
	}
	return c.create(ctx, l, want, owners(user))
}

// allowOverlap lets other reservations be made on top of some of ours, which go on keeping jobs out.
func (c *Cluster) allowOverlap(ctx context.Context, keys []string) error {
	for _, key := range keys {
		if err := command.CheckKey(key); err != nil {
			return err
		}
		// If this fails and the reservation is still there, Slurm refuses the new one as busy.
		_, _ = c.tools.Run(ctx, "scontrol", "update", "ReservationName="+key, "Flags+=OVERLAP")
	}
	return nil
}

func checkRequest(want adapters.Reservation) error {
	if want.Shared && (len(want.Hosts) != 1 || want.Cores < 1) {
		return fmt.Errorf("%w: a part of a node needs one node, and some cores", adapters.ErrDenied)
	}
	return command.CheckRequest(want)
}

// CheckUser refuses an entry that names nobody, or that Slurm's tools could misread.
func CheckUser(user adapters.User) error {
	if user.Name == "" && !user.Class() {
		return errors.New("it names no user, account or group")
	}
	if user.WholeAccount && user.Account == "" {
		return errors.New("whole_account needs an account")
	}
	return command.Plain(slices.DeleteFunc([]string{user.Name, user.Account, user.Group, user.QOS}, func(name string) bool { return name == "" })...)
}

// owners returns scontrol's settings for those who may use a user's reservations.
// A job must match all of them.
func owners(user adapters.User) []string {
	var settings []string
	if user.Group != "" {
		settings = append(settings, "Groups="+user.Group)
	}
	if !user.Class() {
		settings = append(settings, "Users="+user.Name)
	}
	if user.Account != "" {
		settings = append(settings, "Accounts="+user.Account)
	}
	return settings
}

// create makes a reservation, and lets a look at the list decide the outcome.
func (c *Cluster) create(ctx context.Context, l *layout, want adapters.Reservation, owners []string) (adapters.Reservation, error) {
	refusal := c.book(ctx, want, l.createArgs(want, owners))
	if want.Shared && adapters.CountGPUs(want.Resources) > 0 && c.needsWholeNode(ctx, l, want, refusal) {
		want.Shared = false
		refusal = c.book(ctx, want, l.createArgs(want, owners))
	}
	all, err := c.readReservations(ctx)
	if err != nil {
		return adapters.Reservation{}, command.Outcome(explain(refusal, owners), err)
	}
	if refusal == nil && !want.Shared && slices.ContainsFunc(l.neighbours(all, want), func(n neighbour) bool { return n.byCore }) {
		if err := c.Release(ctx, want.Key); err != nil {
			return adapters.Reservation{}, fmt.Errorf("%w: take back a reservation that overlaps another: %w", adapters.ErrOutcomeUnknown, err)
		}
		return adapters.Reservation{}, errCoresReserved
	}
	held, err := c.granted(ctx, l, all, want.Key)
	return held, command.Outcome(explain(refusal, owners), err)
}

// needsWholeNode reports whether Slurm has failed to reserve some of a node's GPUs, given
// its answer. It gives only cores that lie beside the GPUs, so it may refuse a part of a
// node that is idle. And if a line of gres.conf lists several GPUs, 24.11 may grant some
// that no job can then use. Such a reservation is deleted.
func (c *Cluster) needsWholeNode(ctx context.Context, l *layout, want adapters.Reservation, refusal error) bool {
	if refusal != nil {
		return command.Says(refusal, "nodes are busy")
	}
	args := []string{
		"--test-only", "--reservation=" + want.Key, "--nodelist=" + want.Host(), "--time=1", "--wrap=true",
		"--begin=" + timestamp(max(want.Start, time.Now().Unix())), fmt.Sprint("--gres=gpu:", adapters.CountGPUs(want.Resources)), "--cpus-per-task=1",
	}
	if partitions := l.offering(want.Host()); len(partitions) > 0 {
		args = append(args, "--partition="+partitions[0].name)
	}
	// Any other failure is about Parley's own account, and says nothing of the client's jobs.
	if _, err := c.tools.Run(ctx, "sbatch", args...); !command.Says(err, "node configuration is not available") {
		return false
	}
	_, err := c.tools.Run(ctx, "scontrol", "delete", "ReservationName="+want.Key)
	return err == nil
}

func explain(refusal error, owners []string) error {
	switch {
	case command.Says(refusal, "Invalid user id"):
		return fmt.Errorf("%w: Slurm does not know %s, or Parley's account may not make reservations", adapters.ErrDenied, strings.Join(owners, " "))
	case command.Says(refusal, "reservation: Unspecified error"): // 26.05 gives no better reason for an unknown user, or for nobody
		return fmt.Errorf("%w: Slurm may not know %s: %w", adapters.ErrDenied, strings.Join(owners, " "), refusal)
	case command.Says(refusal, "Invalid group id"):
		return fmt.Errorf("%w: the controller finds no members for %s", adapters.ErrDenied, strings.Join(owners, " "))
	case command.Says(refusal, "reservation is invalid"):
		return fmt.Errorf("%w: the cluster may hold its limit of 9,999 reservations: %w", adapters.ErrDenied, refusal)
	}
	return refusals.Classify(refusal)
}

func (l *layout) createArgs(want adapters.Reservation, owners []string) []string {
	args := []string{
		"create", "reservation", "ReservationName=" + want.Key,
		"StartTime=" + timestamp(want.Start), "EndTime=" + timestamp(want.End), "Nodes=" + foldHosts(want.Hosts),
	}
	if partitions := l.offering(want.Hosts...); len(partitions) > 0 {
		args = append(args, "PartitionName="+partitions[0].name)
	}
	if n := l.byName[want.Host()]; want.Shared && n != nil {
		args = append(args, fmt.Sprint("CoreCnt=", ceilDiv(want.Cores*l.cpusPerUnit(n), n.cpusPerCore)))
		// Asked for as a total, with TRES, more GPUs than cores bring all of the node's cores.
		if gpus := adapters.CountGPUs(want.Resources); gpus > 0 {
			count := fmt.Sprint("=", gpus)
			args = append(args, "TRESPerNode="+strings.Join(n.gpuTRES(), count+",")+count)
		}
	}
	return append(args, owners...)
}

// book runs a create or an update. A job may have a time limit that reaches past
// the end of its reservation, where it will be killed; such a job, in one of
// ours, must not keep the time after that from being booked.
func (c *Cluster) book(ctx context.Context, want adapters.Reservation, args []string) error {
	_, refusal := c.tools.Run(ctx, "scontrol", args...)
	if !command.Says(refusal, "nodes are busy") {
		return refusal
	}
	ours, others, err := c.jobsInTheWay(ctx, want)
	if err != nil || ours == 0 || others > 0 {
		return refusal
	}
	_, refusal = c.tools.Run(ctx, "scontrol", append(args, "Flags=IGNORE_JOBS")...)
	return refusal
}

// jobsInTheWay counts the jobs on a reservation's nodes whose limits reach past its
// start: those in Parley's reservations, and the others.
func (c *Cluster) jobsInTheWay(ctx context.Context, want adapters.Reservation) (ours, others int, _ error) {
	out, err := c.tools.Run(ctx, "squeue", "--noheader", "--all", "--states=RUNNING,CONFIGURING,SUSPENDED",
		"--nodelist="+foldHosts(want.Hosts), "--format=%e|%v")
	for line := range strings.Lines(out) {
		var number command.Numbers
		end, reservation, _ := strings.Cut(line, "|")
		switch {
		case number.Int(end) <= want.Start && !number.Failed:
		case adapters.IsKey(reservation):
			ours++
		default:
			others++
		}
	}
	return ours, others, err
}

// find returns the reservation under a key, or command.ErrNotFound.
func find(all []listed, key string) (listed, error) {
	i := slices.IndexFunc(all, func(r listed) bool { return r.name == key })
	if i < 0 {
		return listed{}, command.ErrNotFound
	}
	return all[i], nil
}

// granted returns the reservation under key, without the nodes that are down: Slurm
// books those without a word. It wakes those that will soon be needed.
func (c *Cluster) granted(ctx context.Context, l *layout, all []listed, key string) (adapters.Reservation, error) {
	r, err := find(all, key)
	if err != nil {
		return adapters.Reservation{}, err
	}
	claims, err := l.claims(r)
	if err != nil {
		return adapters.Reservation{}, err
	}
	held := adapters.Reservation{Key: key, Name: key, Claim: claims[0]}
	if len(held.Hosts) == 0 {
		return held, nil
	}
	nodes, err := c.currentNodes(ctx, held.Hosts)
	if err != nil {
		return adapters.Reservation{}, err
	}
	up := map[string]*node{}
	for _, n := range nodes {
		if !n.down() {
			up[n.name] = n
		}
	}
	held.Hosts = slices.DeleteFunc(held.Hosts, func(host string) bool { return up[host] == nil })
	c.wake(ctx, l, up, []adapters.Reservation{held})
	return held, nil
}

func (c *Cluster) readBack(ctx context.Context, l *layout, key string) (adapters.Reservation, error) {
	all, err := c.readReservations(ctx)
	if err != nil {
		return adapters.Reservation{}, err
	}
	return c.granted(ctx, l, all, key)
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
		}
		if !command.Says(refusal, "is in use") {
			return true, refusal
		}
		c.watch.noteCancelled(key)
		if _, err := c.tools.Run(ctx, "scancel", "--quiet", "--reservation="+key); err != nil {
			return true, err
		}
		return false, refusal
	})
}
