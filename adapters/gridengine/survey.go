package gridengine

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
)

// job is a job that waits, or the part of one that runs on one host.
type job struct {
	ID        string   `xml:"JB_job_number"`
	State     string   `xml:"state"`
	Submitted string   `xml:"JB_submission_time"`
	Started   string   `xml:"JAT_start_time"`
	Slots     int64    `xml:"slots"`
	Queues    []string `xml:"hard_req_queue"`
	Requests  []struct {
		Name  string `xml:"name,attr"`
		Value string `xml:",chardata"`
	} `xml:"hard_request"`
	host string
}

// status returns the hosts of the queue, and the jobs that the arguments select.
func (c *cell) status(ctx context.Context, args ...string) ([]adapters.Node, []job, error) {
	var status struct {
		XMLName   xml.Name `xml:"job_info"`
		Instances []struct {
			Name   string `xml:"name"`
			Slots  int64  `xml:"slots_total"`
			State  string `xml:"state"`
			Memory string `xml:"resource"`
			Jobs   []job  `xml:"job_list"`
		} `xml:"queue_info>Queue-List"`
		Waiting []job `xml:"job_info>job_list"`
	}
	if err := c.read(ctx, &status, "qstat", append([]string{"-f", "-F", "mem_total"}, args...)...); err != nil {
		return nil, nil, err
	}
	var nodes []adapters.Node
	var jobs []job
	for _, instance := range status.Instances {
		queue, host, _ := strings.Cut(instance.Name, "@")
		for _, j := range instance.Jobs {
			j.host = host
			jobs = append(jobs, j)
		}
		if queue != c.queue || instance.Slots < 1 {
			continue
		}
		var number command.Numbers
		// Unknown, disabled, disabled by calendar, in error, ambiguous or orphaned.
		down := strings.ContainsAny(instance.State, "udDEco")
		nodes = append(nodes, adapters.Node{Name: host, Cores: instance.Slots, Memory: number.Bytes(instance.Memory), Down: down, Grain: 1})
		if number.Failed {
			return nil, nil, command.Unreadable("qstat", instance.Memory)
		}
	}
	if len(nodes) == 0 {
		return nil, nil, fmt.Errorf("qstat shows no hosts in the queue %s", c.queue)
	}
	return nodes, append(jobs, status.Waiting...), nil
}

func (c *cell) Survey(ctx context.Context) (*adapters.Survey, error) {
	nodes, jobs, err := c.status(ctx, "-r", "-u", "*")
	if err != nil {
		return nil, err
	}
	entries, err := c.reservations(ctx, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	s := &adapters.Survey{Nodes: nodes, Reservations: command.Granted(entries)}
	var within map[string]string
	if len(jobs) > 0 && len(entries) > 0 {
		within, err = c.jobsWithin(ctx, entries)
		if err != nil {
			return nil, err
		}
	}
	for _, j := range jobs {
		shape, err := j.shape(nodes)
		if err != nil {
			return nil, err
		}
		key, inReservation := within[j.ID]
		shape.Reservation = key
		switch {
		case inReservation && key == "": // it is counted with that
		case inReservation || j.host != "":
			s.Running = append(s.Running, shape)
		case j.State == "qw" && len(s.Queued) < command.MaxQueued && j.mayUse(c.queue):
			s.Queued = append(s.Queued, shape)
		}
	}
	return s, nil
}

// jobsWithin maps each job that is in a reservation to that reservation's key.
func (c *cell) jobsWithin(ctx context.Context, entries []command.Entry) (map[string]string, error) {
	var details struct {
		XMLName xml.Name
		Jobs    []struct {
			ID          string `xml:"JB_job_number"`
			Reservation string `xml:"JB_ar"`
		} `xml:"djob_info>element"`
	}
	if err := c.read(ctx, &details, "qstat", "-j", "*"); err != nil {
		return nil, err
	}
	if root := details.XMLName.Local; root != "detailed_job_info" && root != "unknown_jobs" {
		return nil, command.Unreadable("qstat", root)
	}
	keys, within := map[string]string{}, map[string]string{}
	for _, e := range entries {
		keys[e.Name] = e.Key
	}
	for _, j := range details.Jobs {
		if key, ok := keys[j.Reservation]; ok {
			within[j.ID] = key
		}
	}
	return within, nil
}

func (j job) mayUse(queue string) bool {
	return len(j.Queues) == 0 || slices.ContainsFunc(j.Queues, func(wanted string) bool {
		name, _, _ := strings.Cut(wanted, "@")
		return name == queue || strings.Contains(name, "*")
	})
}

func (j job) shape(nodes []adapters.Node) (adapters.Job, error) {
	var number command.Numbers
	since := number.Time(cmp.Or(j.Started, j.Submitted), reportTime)
	shape := adapters.Job{Nodes: command.Fewest(nodes, j.Slots), Cores: j.Slots, Seconds: command.Unlimited, Submitted: since}
	for _, r := range j.Requests {
		var limit command.Numbers // a user may also write INFINITY
		if seconds := limit.Seconds(r.Value); r.Name == "h_rt" && !limit.Failed {
			shape.Seconds = seconds
		}
	}
	if j.host != "" {
		shape.Nodes = 1
		shape.Hosts = []string{j.host}
		shape.Seconds = since + shape.Seconds - time.Now().Unix()
	}
	shape.Seconds = max(1, shape.Seconds)
	if number.Failed {
		return shape, command.Unreadable("qstat", j.Started+j.Submitted)
	}
	return shape, nil
}
