package pbs

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
)

// record is a heading, and the "name = value" lines that follow it.
type record struct {
	id    string
	attrs map[string]string
}

func (s *server) read(ctx context.Context, heading, tool string, args ...string) ([]record, error) {
	out, err := s.tools.Run(ctx, tool, args...)
	var all []record
	for line := range strings.Lines(strings.ReplaceAll(out, "\n\t", "")) { // a tab continues a line
		name, value, isAttr := strings.Cut(strings.TrimSpace(line), " = ")
		id, isHeading := strings.CutPrefix(name, heading)
		switch {
		case name == "":
		case !isAttr && isHeading && line[0] != ' ':
			all = append(all, record{id, map[string]string{}})
		case len(all) == 0:
			return nil, command.Unreadable(tool, line)
		default:
			all[len(all)-1].attrs[name] = value
		}
	}
	return all, err
}

var (
	chunk    = regexp.MustCompile(`[(+]([^:()+]+)`)
	unusable = regexp.MustCompile(`(?i)down|offline|unknown|stale|unresolvable|maintenance`)
)

// vnodes reads the names in (a:ncpus=1)+(b:ncpus=1+c:mem=1gb).
func vnodes(text string) []string {
	var names []string
	for _, found := range chunk.FindAllStringSubmatch(text, -1) {
		names = append(names, found[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// vnodeRecords fails unless pbsnodes has described some vnode. Any line of an error would pass for a name.
func (s *server) vnodeRecords(ctx context.Context) ([]record, error) {
	records, err := s.read(ctx, "", "pbsnodes", "-av")
	if err == nil && !slices.ContainsFunc(records, func(r record) bool { return r.attrs["state"] != "" }) {
		return nil, errors.New("pbsnodes shows no vnodes")
	}
	return records, err
}

func (s *server) nodes(ctx context.Context) ([]adapters.Node, error) {
	records, err := s.vnodeRecords(ctx)
	if err != nil {
		return nil, err
	}
	var nodes []adapters.Node
	for _, r := range records {
		var number command.Numbers
		n := adapters.Node{
			Name: r.id, Cores: number.Int(cmp.Or(r.attrs["resources_available.ncpus"], "0")), Grain: 1,
			Memory: number.Bytes(r.attrs["resources_available.mem"]), Down: unusable.MatchString(r.attrs["state"]),
		}
		if number.Failed {
			return nil, command.Unreadable("pbsnodes", r.id)
		}
		if n.Cores > 0 && r.attrs["queue"] == "" && r.attrs["resv_enable"] != "False" {
			nodes = append(nodes, n)
		}
	}
	if len(nodes) == 0 {
		return nil, errors.New("pbsnodes shows no vnodes that can be reserved")
	}
	return nodes, nil
}

// listReservations believes an empty list only if no vnode is reserved, since pbs_rstat
// prints nothing both when there is none and when it fails.
func (s *server) listReservations(ctx context.Context) ([]record, error) {
	const tries = 3 // a reservation may come or go between the two questions
	for range tries {
		records, err := s.read(ctx, "Resv ID: ", "pbs_rstat", "-f")
		if err != nil || len(records) > 0 {
			return records, err
		}
		nodes, err := s.vnodeRecords(ctx)
		if err != nil || !slices.ContainsFunc(nodes, func(r record) bool { return r.attrs["resv"] != "" }) {
			return nil, err
		}
	}
	return nil, errors.New("pbs_rstat lists no reservations, though pbsnodes shows some")
}

func (s *server) reservations(ctx context.Context) ([]command.Entry, error) {
	records, err := s.listReservations(ctx)
	var all []command.Entry
	for _, r := range records {
		var number command.Numbers
		e := command.NewEntry(r.id, r.attrs["Reserve_Name"])
		e.Start, e.End = number.Time(r.attrs["reserve_start"], time.ANSIC), number.Time(r.attrs["reserve_end"], time.ANSIC)
		e.Hosts, e.Undecided = vnodes(r.attrs["resv_nodes"]), r.attrs["reserve_state"] == "RESV_UNCONFIRMED"
		e.User.Name, _, _ = strings.Cut(r.attrs["Authorized_Users"], ",")
		if number.Failed {
			return nil, command.Unreadable("pbs_rstat", r.id)
		}
		all = append(all, e)
	}
	return all, err
}

func (s *server) Survey(ctx context.Context) (*adapters.Survey, error) {
	nodes, err := s.nodes(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := s.reservations(ctx)
	if err != nil {
		return nil, err
	}
	jobs, err := s.read(ctx, "Job Id: ", "qstat", "-f", "-t")
	if err != nil {
		return nil, err
	}
	survey, keys := &adapters.Survey{Nodes: nodes, Reservations: command.Granted(entries)}, map[string]string{}
	for _, e := range entries {
		queue, _, _ := strings.Cut(e.Name, ".")
		keys[queue] = e.Key
	}
	for _, r := range jobs {
		j, err := r.job()
		if err != nil {
			return nil, err
		}
		key, inReservation := keys[r.attrs["queue"]]
		j.Reservation = key
		switch {
		case inReservation && key == "", r.attrs["job_state"] == "X": // counted with that, or over
		case inReservation || len(j.Hosts) > 0:
			survey.Running = append(survey.Running, j)
		case r.attrs["job_state"] == "Q" && len(survey.Queued) < command.MaxQueued:
			survey.Queued = append(survey.Queued, j)
		}
	}
	return survey, nil
}

func (r record) job() (adapters.Job, error) {
	var number command.Numbers
	j := adapters.Job{
		Nodes: number.Int(cmp.Or(r.attrs["Resource_List.nodect"], "1")), Cores: number.Int(cmp.Or(r.attrs["Resource_List.ncpus"], "1")),
		Hosts: vnodes(r.attrs["exec_vnode"]), Submitted: number.Time(r.attrs["ctime"], time.ANSIC), Seconds: command.Unlimited,
	}
	if limit := r.attrs["Resource_List.walltime"]; limit != "" {
		j.Seconds = max(1, number.Seconds(limit)-number.Seconds(cmp.Or(r.attrs["resources_used.walltime"], "0")))
	}
	if len(j.Hosts) > 0 {
		j.Nodes = int64(len(j.Hosts))
	}
	if number.Failed {
		return j, command.Unreadable("qstat", r.id)
	}
	return j, nil
}
