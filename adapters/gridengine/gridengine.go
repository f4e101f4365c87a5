// Package gridengine books whole hosts of one queue at a Grid Engine cell,
// through its command-line tools. The caller must be a manager, or in the
// userset arusers.
package gridengine

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
)

// Config says how to reach a cell.
type Config struct {
	Root    string        `yaml:"root"`    // SGE_ROOT; empty for the tools' default
	Cell    string        `yaml:"cell"`    // SGE_CELL, likewise
	Queue   string        `yaml:"queue"`   // empty for all.q
	PE      string        `yaml:"pe"`      // a parallel environment that spans hosts; empty for mpi
	Bin     string        `yaml:"bin"`     // the tools' folder; empty to search PATH
	Timeout time.Duration `yaml:"timeout"` // for each command
}

type cell struct {
	queue, pe string
	tools     command.Runner
}

// New returns the cell that config names, without calling it.
func New(config Config) (command.Book, error) {
	env := command.Environ("SGE_LONG_QNAMES=-1")
	if config.Root != "" {
		env = append(env, "SGE_ROOT="+config.Root)
	}
	if config.Cell != "" {
		env = append(env, "SGE_CELL="+config.Cell)
	}
	c := &cell{cmp.Or(config.Queue, "all.q"), cmp.Or(config.PE, "mpi"), command.Runner{Dir: config.Bin, Env: env, Timeout: config.Timeout}}
	return command.Book{Desk: c}, command.Plain(c.queue, c.pe)
}

const (
	requestTime = "200601021504.05"
	reportTime  = "2006-01-02T15:04:05"
	tooLate     = "start time is in the past"
)

var refusals = command.Refusals{
	Busy:   []string{"no suitable queues", "in the past"},
	Denied: []string{"denied", "not known as a user", "does not exist", "rejected", "unknown queue", "are allowed", "no access"},
}

// Create asks for all the slots of the hosts, which only all of them can supply.
func (c *cell) Create(ctx context.Context, want adapters.Reservation, user adapters.User) error {
	nodes, _, err := c.status(ctx, "-q", c.queue)
	if err == nil {
		nodes, err = command.Named(nodes, want.Hosts)
	}
	if err != nil {
		return err
	}
	var slots int64
	var instances []string
	for _, n := range nodes {
		slots, instances = slots+n.Cores, append(instances, c.queue+"@"+n.Name)
	}
	args := []string{
		"-N", want.Key, "-u", user.Name, "-e", command.Time(want.End, requestTime),
		"-pe", c.pe, strconv.FormatInt(slots, 10), "-q", strings.Join(instances, ","),
	}
	if user.Account != "" {
		args = append(args, "-A", user.Account)
	}
	_, err = c.tools.Run(ctx, "qrsub", append(args, "-a", command.Time(want.Start, requestTime))...)
	if command.Says(err, tooLate) { // with no start, it begins now
		_, err = c.tools.Run(ctx, "qrsub", args...)
	}
	return refusals.Classify(err)
}

func (c *cell) Delete(ctx context.Context, id string) error {
	_, err := c.tools.Run(ctx, "qrdel", id)
	return err
}

func (c *cell) Find(ctx context.Context, key string) ([]command.Entry, error) {
	return c.reservations(ctx, func(name string) bool { return name == key })
}

// Examine has a reservation verified, which books nothing.
func (c *cell) Examine(ctx context.Context) []adapters.Finding {
	help, err := c.tools.Run(ctx, "qstat", "-help")
	all := []adapters.Finding{command.Found("version", help, err)}
	_, err = c.tools.Run(ctx, "qrsub", "-w", "v", "-d", "600", "-pe", c.pe, "1", "-q", c.queue)
	if command.Says(err, "no suitable queues") {
		err = nil
	}
	return append(all, command.Found("rights", fmt.Sprintf("this account may reserve in %s, with %s", c.queue, c.pe), err))
}

type reservationList struct {
	XMLName xml.Name `xml:"qrstat"`
	All     []struct {
		ID      string `xml:"id"`
		Name    string `xml:"name"`
		Start   string `xml:"start_time"`
		End     string `xml:"end_time"`
		Account string `xml:"account"`
		Users   []struct {
			Name string `xml:"user,attr"`
		} `xml:"acl_list>acl"`
		Granted []struct {
			Instance string `xml:"queue_instance,attr"`
		} `xml:"granted_slots_list>granted_slots"`
	} `xml:"ar_summary"`
}

// reservations tries a second time, since qrstat fails if a reservation goes while it is being read.
func (c *cell) reservations(ctx context.Context, wanted func(name string) bool) ([]command.Entry, error) {
	entries, err := c.readReservations(ctx, wanted)
	if err != nil {
		return c.readReservations(ctx, wanted)
	}
	return entries, nil
}

// readReservations needs two calls, since the list of all has no hosts. One that
// has any slot of a host is taken to have the host.
func (c *cell) readReservations(ctx context.Context, wanted func(name string) bool) ([]command.Entry, error) {
	var brief, full reservationList
	if err := c.read(ctx, &brief, "qrstat", "-u", "*"); err != nil {
		return nil, err
	}
	var ids []string
	for _, r := range brief.All {
		if wanted(r.Name) {
			ids = append(ids, r.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	if err := c.read(ctx, &full, "qrstat", "-ar", strings.Join(ids, ",")); err != nil && !command.Says(err, "do not exist") {
		return nil, err
	}
	var entries []command.Entry
	for _, r := range full.All {
		var number command.Numbers
		e := command.NewEntry(r.ID, r.Name)
		e.Start = number.Time(r.Start, reportTime)
		e.End = number.Time(r.End, reportTime)
		e.User.Account = r.Account
		number.Int(r.ID)
		if number.Failed {
			return nil, command.Unreadable("qrstat", r.ID+" "+r.Start+" "+r.End)
		}
		if len(r.Users) > 0 {
			e.User.Name = r.Users[0].Name
		}
		for _, g := range r.Granted {
			_, host, _ := strings.Cut(g.Instance, "@")
			e.Hosts = append(e.Hosts, host)
		}
		e.Hosts = slices.Compact(slices.Sorted(slices.Values(e.Hosts)))
		entries = append(entries, e)
	}
	return entries, nil
}

func (c *cell) read(ctx context.Context, into any, tool string, args ...string) error {
	out, err := c.tools.Run(ctx, tool, append([]string{"-xml"}, args...)...)
	if err != nil {
		return err
	}
	// Other users' texts, which are in no known encoding, must not spoil the rest.
	decoder := xml.NewDecoder(strings.NewReader(strings.Map(printable, out)))
	decoder.Strict = false
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("%w: %w", command.Unreadable(tool, out), err)
	}
	return nil
}

func printable(r rune) rune {
	if r < ' ' || r > '~' {
		return ' '
	}
	return r
}
