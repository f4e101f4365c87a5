package oar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/slottable"
)

// whole is a number, which OAR prints in quotes with some databases.
type whole int64

func (w *whole) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	n, err := strconv.ParseInt(strings.Trim(string(text), `"`), 10, 64)
	*w = whole(n)
	return err
}

// resource is OAR's unit of allocation, usually a core.
type resource struct {
	Host  string `json:"network_address"`
	Type  string `json:"type"`
	State string `json:"state"`
	Drain string `json:"drain"`
}

type job struct {
	ID          whole               `json:"Job_Id"`
	Name        string              `json:"name"`
	State       string              `json:"state"`
	Reservation string              `json:"reservation"` // None, toSchedule or Scheduled
	Project     string              `json:"project"`
	Types       []string            `json:"types"`
	Message     string              `json:"message"`
	Request     string              `json:"initial_request"`
	Submitted   whole               `json:"submissionTime"`
	Start       whole               `json:"startTime"`
	Walltime    whole               `json:"walltime"`
	Hosts       []string            `json:"assigned_network_address"`
	Assigned    []whole             `json:"assigned_resources"`
	Reserved    map[string]resource `json:"reserved_resources"`
}

// read returns the records that a tool prints, by their numbers.
func read[T any](ctx context.Context, c *cluster, tool string, args ...string) (records map[string]T, err error) {
	out, err := c.tools.Run(ctx, tool, append(args, "--json")...)
	if err != nil || out == "" { // with no records it prints nothing
		return nil, err
	}
	if err := json.Unmarshal([]byte(out), &records, jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, fmt.Errorf("%w: %w", command.Unreadable(tool, out), err)
	}
	return records, nil
}

func (c *cluster) nodes(ctx context.Context) ([]adapters.Node, error) {
	resources, err := read[resource](ctx, c, "oarnodes")
	if err != nil {
		return nil, err
	}
	nodes := map[string]adapters.Node{}
	for _, r := range resources {
		if n := nodes[r.Host]; r.Type == "default" && r.Host != "" {
			nodes[r.Host] = adapters.Node{Name: r.Host, Cores: n.Cores + 1, Grain: 1, Down: n.Down || r.State != "Alive" || r.Drain == "YES"}
		}
	}
	if len(nodes) == 0 {
		return nil, errors.New("oarnodes shows no nodes")
	}
	return slices.SortedFunc(maps.Values(nodes), func(a, b adapters.Node) int { return cmp.Compare(a.Name, b.Name) }), nil
}

func isOver(state string) bool {
	return slices.Contains([]string{"toError", "Error", "Finishing", "Terminated"}, state)
}

// jobs returns those that have not ended or been refused, oldest first.
func (c *cluster) jobs(ctx context.Context) ([]job, error) {
	all, err := c.listJobs(ctx)
	maps.DeleteFunc(all, func(_ string, j job) bool { return isOver(j.State) })
	return slices.SortedFunc(maps.Values(all), func(a, b job) int { return cmp.Compare(a.ID, b.ID) }), err
}

// listJobs believes an empty list only if the plan has no job either, since oarstat
// prints nothing when there is none.
func (c *cluster) listJobs(ctx context.Context) (map[string]job, error) {
	const tries = 3 // a job may come or go between the two questions
	for range tries {
		all, err := read[job](ctx, c, "oarstat", "--full")
		if err != nil || len(all) > 0 {
			return all, err
		}
		if planned, err := c.plansJobs(ctx); err != nil || !planned {
			return nil, err
		}
	}
	return nil, errors.New("oarstat lists no jobs, though its plan has some")
}

// plansJobs asks for the Gantt chart, which oarstat prints even when it is empty.
func (c *cluster) plansJobs(ctx context.Context) (bool, error) {
	now := time.Now().Unix()
	span := command.Time(now, time.DateTime) + "," + command.Time(now+10*command.Unlimited, time.DateTime)
	chart, err := read[jsontext.Value](ctx, c, "oarstat", "--gantt", span)
	if err != nil {
		return false, err
	}
	if chart["resources"] == nil {
		return false, errors.New("oarstat prints neither jobs nor a plan")
	}
	var jobs map[string]struct {
		State string `json:"state"`
	}
	if text := chart["jobs"]; text != nil {
		if err := json.Unmarshal(text, &jobs, jsontext.AllowInvalidUTF8(true)); err != nil {
			return false, fmt.Errorf("%w: %w", command.Unreadable("oarstat", string(text)), err)
		}
	}
	for _, j := range jobs {
		if !isOver(j.State) {
			return true, nil
		}
	}
	return false, nil
}

func (j job) isReservation() bool { return j.Reservation != "None" }

// container returns the number of the job that this one is inside, if any.
func (j job) container() string {
	for _, t := range j.Types {
		if id, ok := strings.CutPrefix(t, "inner="); ok {
			return id
		}
	}
	return ""
}

// asked finds the times in a request that Create made.
var asked = regexp.MustCompile(`--reservation (\S+ \S+) --resource .*,walltime=([\d:]+)`)

// span returns the times of a reservation. To launch one, OAR first cuts its
// walltime, and then moves its start to a second or two from now. Neither step
// must look like the loss of what was booked.
func (j job) span(now int64) slottable.Span {
	listed := slottable.Span{Start: int64(j.Start), End: int64(j.Start + j.Walltime)}
	if j.State == "Running" {
		listed.Start = min(listed.Start, now)
	} else if found := asked.FindStringSubmatch(j.Request); found != nil && adapters.IsKey(j.Name) {
		var number command.Numbers
		if start, length := number.Time(found[1], time.DateTime), number.Seconds(found[2]); start <= now+launchLead && !number.Failed {
			return slottable.Span{Start: start, End: start + length}
		}
	}
	return listed
}

// launchLead is how many seconds the scheduler's idea of now may be ahead.
const launchLead = 2

func entries(jobs []job) []command.Entry {
	var all []command.Entry
	for _, j := range jobs {
		if !j.isReservation() || j.container() != "" {
			continue
		}
		e := command.NewEntry(fmt.Sprint(j.ID), j.Name)
		e.Span, e.Hosts = j.span(time.Now().Unix()), j.Hosts
		for _, r := range j.Reserved {
			e.Hosts = append(e.Hosts, r.Host)
		}
		e.Hosts = slices.Compact(slices.Sorted(slices.Values(e.Hosts)))
		e.User.Account, e.Undecided = j.Project, j.Reservation != "Scheduled"
		all = append(all, e)
	}
	return all
}

// planned is how the scheduler sums up a job that it has found a place for.
var planned = regexp.MustCompile(`^R=(\d+),W=([\d:]+)`)

func (c *cluster) Survey(ctx context.Context) (*adapters.Survey, error) {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return nil, err
	}
	jobs, err := c.jobs(ctx)
	if err != nil {
		return nil, err
	}
	s := &adapters.Survey{Nodes: nodes, Reservations: command.Granted(entries(jobs)), Gap: c.gap}
	keys := map[string]string{}
	for _, r := range s.Reservations {
		keys[r.Name] = r.Key
	}
	for _, j := range jobs {
		shape := adapters.Job{Submitted: int64(j.Submitted), Reservation: keys[j.container()]}
		if found := planned.FindStringSubmatch(j.Message); len(j.Hosts) > 0 {
			shape.Nodes = int64(len(j.Hosts))
			shape.Cores = int64(len(j.Assigned))
			shape.Hosts = j.Hosts
			shape.Seconds = max(1, int64(j.Start+j.Walltime)-time.Now().Unix()) + c.gap
		} else if found != nil {
			var number command.Numbers
			shape.Cores, shape.Seconds = number.Int(found[1]), number.Seconds(found[2])+c.gap
			shape.Nodes = command.Fewest(nodes, shape.Cores)
		}
		switch {
		case shape.Reservation != "":
			s.Running = append(s.Running, shape)
		case j.isReservation() || j.container() != "": // counted already
		case slices.Contains(j.Types, "besteffort"): // killed to make room
		case len(j.Hosts) > 0:
			s.Running = append(s.Running, shape)
		case j.State == "Waiting" && shape.Cores > 0 && len(s.Queued) < command.MaxQueued:
			s.Queued = append(s.Queued, shape)
		}
	}
	return s, nil
}
