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

	"golang.org/x/sync/errgroup"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
)

const (
	// saveInterval is how often the controller writes its state, in seconds.
	saveInterval = 5
	// unlimited is the length that Slurm itself assumes for a job with no limit.
	unlimited = 365 * day
	day       = 24 * 60 * 60
	// maxQueued bounds the queued jobs for which room is left, as Slurm's own
	// backfill does by default.
	maxQueued = 500
	// recurrences is how many times a repeating reservation is projected.
	recurrences = 60
)

// Survey implements adapters.Site.
func (c *Cluster) Survey(ctx context.Context) (*adapters.Survey, error) {
	// The tools would wait a minute for the file to appear.
	if _, err := os.Stat(c.config.Conf); err != nil && c.config.Conf != "" {
		return nil, err
	}
	boot, shares, err := c.controller(ctx)
	if err != nil {
		return nil, err
	}
	// BOOT_TIME counts seconds, so a restart shows only once that one is over.
	time.Sleep(min(time.Second, time.Until(time.Unix(boot+1, 0))))
	s := &adapters.Survey{Boot: boot, Forgets: saveInterval}
	var group errgroup.Group
	group.Go(func() error {
		out, err := c.tools.Run(ctx, "scontrol", "-o", "show", "reservation")
		if err == nil {
			s.Reservations, err = parseReservations(out)
		}
		return err
	})
	group.Go(func() error {
		nodes, partition, err := c.nodes(ctx)
		if err != nil {
			return err
		}
		out, err := c.tools.Run(ctx, "squeue", "--noheader", "--all", "--array", "--sort=-p,i",
			"--states=all", "--format="+jobFormat)
		if err == nil {
			for i := 0; !shares && i < len(nodes); i++ {
				nodes[i].Grain = 0
			}
			s.Nodes = nodes
			s.Running, s.Queued, err = parseJobs(out, partition)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	// What a restart lost must never be put down to the admin.
	if again, _, err := c.controller(ctx); err != nil || again != boot {
		return nil, cmp.Or(err, errors.New("the controller restarted while it was being read"))
	}
	return s, nil
}

var (
	bootLine = regexp.MustCompile(`(?m)^BOOT_TIME\s*= (\d+)`)
	byCore   = regexp.MustCompile(`(?m)^SelectType\s*= select/cons_.*\n^SelectTypeParameters\s*= .*CR_(CORE|CPU)`)
)

// controller returns when it started, and whether it lets jobs share a node.
func (c *Cluster) controller(ctx context.Context) (boot int64, shares bool, err error) {
	out, err := c.tools.Run(ctx, "scontrol", "show", "config")
	if err != nil {
		return 0, false, err
	}
	found := bootLine.FindStringSubmatch(out)
	if found == nil {
		return 0, false, errors.New("scontrol show config printed no BOOT_TIME")
	}
	boot, err = strconv.ParseInt(found[1], 10, 64)
	return boot, byCore.MatchString(out), err
}

// nodes returns the nodes of the partition, and its name.
func (c *Cluster) nodes(ctx context.Context) ([]adapters.Node, string, error) {
	out, err := c.tools.Run(ctx, "sinfo", "--noheader", "--all", "--Node", "--format=%N|%P|%T|%c|%m|%G|%Z|%h")
	if err != nil {
		return nil, "", err
	}
	return parseNodes(out, c.config.Partition)
}

var (
	// A star marks a node that does not answer. All are unknown just after a restart.
	usableState = regexp.MustCompile(`^unknown|^(idle|alloc|mix|comp|resv|reserved|maint|plan|power)[^*]*$`)
	gpuCount    = regexp.MustCompile(`(?:^|,)gpu(?::[^:,(]+)?:(\d+)`)
)

func parseNodes(out, partition string) ([]adapters.Node, string, error) {
	var nodes []adapters.Node
	byDefault := partition == ""
	for line := range strings.Lines(out) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 8 {
			return nil, "", unreadable("sinfo", line)
		}
		name, isDefault := strings.CutSuffix(f[1], "*")
		if byDefault && isDefault {
			partition = name
		}
		if name != partition {
			continue
		}
		var number numbers
		n := adapters.Node{Name: f[0], Down: !usableState.MatchString(f[2]), Cores: number.read(f[3])}
		if mebibytes := number.read(f[4]); mebibytes > 1 { // 1 means not configured
			n.Memory = mebibytes << 20
		}
		if f[7] != "EXCLUSIVE" {
			n.Grain = number.read(f[6]) // the threads of one core go to one job
		}
		for _, gpus := range gpuCount.FindAllStringSubmatch(f[5], -1) {
			n.Resources = agreement.Amounts{"gpus": n.Resources["gpus"] + number.read(gpus[1])}
		}
		if number.failed {
			return nil, "", unreadable("sinfo", line)
		}
		nodes = append(nodes, n)
	}
	if len(nodes) == 0 {
		return nil, "", fmt.Errorf("sinfo shows no nodes in the partition %s", cmp.Or(partition, "that is the default"))
	}
	return nodes, partition, nil
}

func parseReservations(out string) ([]adapters.Reservation, error) {
	var all []adapters.Reservation
	for line := range strings.Lines(out) {
		if strings.HasPrefix(line, "No reservations") || strings.TrimSpace(line) == "" {
			continue
		}
		field := func(key string) string {
			_, rest, _ := strings.Cut(" "+line, " "+key+"=")
			value, _, _ := strings.Cut(rest, " ")
			return strings.TrimSpace(value)
		}
		var number numbers
		r := adapters.Reservation{Name: field("ReservationName")}
		r.Start, r.End = number.read(field("StartTime")), number.read(field("EndTime"))
		hosts, err := expandHosts(field("Nodes"))
		if r.Hosts = hosts; r.Name == "" || number.failed || err != nil {
			return nil, unreadable("scontrol", line)
		}
		if adapters.IsKey(r.Name) {
			r.Key = r.Name
		}
		all = append(append(all, r), repeats(r, strings.Split(field("Flags"), ","))...)
	}
	return all, nil
}

// repeats returns the next occurrences of a repeating reservation, of which
// Slurm lists only the first.
func repeats(first adapters.Reservation, flags []string) []adapters.Reservation {
	has := func(flag string) bool { return slices.Contains(flags, flag) }
	var period int64
	switch {
	case has("HOURLY"):
		period = 60 * 60
	case has("DAILY"), has("WEEKDAY"), has("WEEKEND"):
		period = day
	case has("WEEKLY"):
		period = 7 * day
	default:
		return nil
	}
	var later []adapters.Reservation
	for r := (adapters.Reservation{Name: first.Name, Claim: first.Claim}); len(later) < recurrences; {
		r.Start, r.End = r.Start+period, r.End+period
		weekday := time.Unix(r.Start, 0).UTC().Weekday()
		if weekend := weekday == time.Saturday || weekday == time.Sunday; weekend && !has("WEEKDAY") || !weekend && !has("WEEKEND") {
			later = append(later, r)
		}
	}
	return later
}

// jobFormat asks for the state, nodes, cores, hosts, time left, partitions,
// reservation, submit time and the reason for waiting: nothing that names a job or its owner.
const jobFormat = "%T|%D|%C|%N|%L|%P|%v|%V|%r"

var waitsForRoom = regexp.MustCompile(`^(None|Priority|Resources|ReqNodeNotAvail|Nodes required)`)

func parseJobs(out, partition string) (running, queued []adapters.Job, err error) {
	for line := range strings.Lines(out) {
		f := strings.SplitN(strings.TrimSpace(line), "|", 9)
		if len(f) != 9 {
			return nil, nil, unreadable("squeue", line)
		}
		var number numbers
		fewestNodes, _, _ := strings.Cut(f[1], "-")
		j := adapters.Job{Nodes: number.read(fewestNodes), Cores: number.read(f[2]), Seconds: number.readTimeLeft(f[4]), Submitted: number.read(f[7])}
		if j.Hosts, err = expandHosts(f[3]); err != nil || number.failed {
			return nil, nil, unreadable("squeue", line)
		}
		inReservation := f[6] != "(null)" && f[6] != ""
		ended := !slices.Contains([]string{"PENDING", "CONFIGURING", "RUNNING", "SUSPENDED"}, f[0])
		switch {
		case inReservation && adapters.IsKey(f[6]):
			if ended { // in the last few minutes, so its reservation was not idle
				j.Seconds = 0
			}
			j.Reservation = f[6]
			running = append(running, j)
		case inReservation || ended: // one in a reservation is counted with that
		case f[0] != "PENDING":
			running = append(running, j)
		case len(queued) < maxQueued && waitsForRoom.MatchString(f[8]) && slices.Contains(strings.Split(f[5], ","), partition):
			queued = append(queued, j)
		}
	}
	return running, queued, nil
}

// numbers reads the numbers of one line, and remembers if any was not one.
type numbers struct{ failed bool }

func (n *numbers) read(text string) int64 {
	value, err := strconv.ParseInt(text, 10, 64)
	n.failed = n.failed || err != nil
	return value
}

// readTimeLeft reads [[days-]hours:]minutes:seconds.
func (n *numbers) readTimeLeft(text string) int64 {
	switch text {
	case "UNLIMITED", "NOT_SET":
		return unlimited
	case "INVALID": // past its limit, and about to be killed
		return 1
	}
	var days, seconds int64
	if before, after, ok := strings.Cut(text, "-"); ok {
		days, text = n.read(before), after
	}
	for part := range strings.SplitSeq(text, ":") {
		seconds = seconds*60 + n.read(part)
	}
	return max(1, days*day+seconds)
}

func unreadable(tool, line string) error {
	return fmt.Errorf("cannot read this line from %s: %.80q", tool, strings.TrimSpace(line))
}
