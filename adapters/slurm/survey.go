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
	"parley.example/parley/adapters/command"
	"parley.example/parley/agreement/api"
)

const (
	// saveInterval is how often the controller writes its state, in seconds.
	saveInterval = 5
	day          = 24 * 60 * 60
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
			return nil, "", command.Unreadable("sinfo", line)
		}
		name, isDefault := strings.CutSuffix(f[1], "*")
		if byDefault && isDefault {
			partition = name
		}
		if name != partition {
			continue
		}
		var number command.Numbers
		n := adapters.Node{Name: f[0], Down: !usableState.MatchString(f[2]), Cores: number.Int(f[3])}
		if mebibytes := number.Int(f[4]); mebibytes > 1 { // 1 means not configured
			n.Memory = mebibytes << 20
		}
		if f[7] != "EXCLUSIVE" {
			n.Grain = number.Int(f[6]) // the threads of one core go to one job
		}
		for _, gpus := range gpuCount.FindAllStringSubmatch(f[5], -1) {
			n.Resources = api.Amounts{"gpus": n.Resources["gpus"] + number.Int(gpus[1])}
		}
		if number.Failed {
			return nil, "", command.Unreadable("sinfo", line)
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
		var number command.Numbers
		r := adapters.Reservation{Name: field("ReservationName")}
		r.Start, r.End = number.Int(field("StartTime")), number.Int(field("EndTime"))
		hosts, err := expandHosts(field("Nodes"))
		if r.Hosts = hosts; r.Name == "" || number.Failed || err != nil {
			return nil, command.Unreadable("scontrol", line)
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
			return nil, nil, command.Unreadable("squeue", line)
		}
		var number command.Numbers
		fewestNodes, _, _ := strings.Cut(f[1], "-")
		j := adapters.Job{Nodes: number.Int(fewestNodes), Cores: number.Int(f[2]), Seconds: timeLeft(&number, f[4]), Submitted: number.Int(f[7])}
		if j.Hosts, err = expandHosts(f[3]); err != nil || number.Failed {
			return nil, nil, command.Unreadable("squeue", line)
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
		case len(queued) < command.MaxQueued && waitsForRoom.MatchString(f[8]) && slices.Contains(strings.Split(f[5], ","), partition):
			queued = append(queued, j)
		}
	}
	return running, queued, nil
}

// timeLeft reads [[days-]hours:]minutes:seconds.
func timeLeft(number *command.Numbers, text string) int64 {
	switch text {
	case "UNLIMITED", "NOT_SET":
		return command.Unlimited
	case "INVALID": // past its limit, and about to be killed
		return 1
	}
	var days int64
	if before, after, ok := strings.Cut(text, "-"); ok {
		days, text = number.Int(before), after
	}
	return max(1, days*day+number.Seconds(text))
}
